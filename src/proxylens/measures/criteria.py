"""The thresholds by which `proxies/decide.py` rules. The two modes differ only here."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from proxylens.comparisons.proportions import ALPHA
from proxylens.groups.attribute import Attribute
from proxylens.groups.estimated import judged_bounds
from proxylens.measures.association import Association
from proxylens.measures.influence import Influence
from proxylens.options import GAMMA, TAU, Estimator, Mode

T = TypeVar("T")
Shares = float | np.ndarray


@dataclass(frozen=True)
class Criteria:
    epsilon: float
    delta: float
    mode: Mode
    gamma: float = GAMMA
    tau: float = TAU
    estimator: Estimator = "both"
    rarity: float = 1.0
    """What `delta` is scaled by, since a rare decision can only be changed rarely."""

    def for_decisions(self, decided: np.ndarray) -> "Criteria":
        """For a model that gives each outcome to `decided` rows, of shape (outcomes,)."""
        if not (self._robust and len(decided)):
            return self
        return replace(self, rarity=min(1.0, 5 * (1 - decided.max() / decided.sum())))

    @property
    def _robust(self) -> bool:
        return self.mode == "robust"

    @property
    def beyond_syntax(self) -> bool:
        """Whether whole columns, sets of them, and pieces taken together are candidates too."""
        return self._robust

    @property
    def least_influence(self) -> float:
        return self.delta * self.rarity

    def least_carried(self, rate: float) -> float:
        """The part of a gap that counts, between two groups whose favorable rate together is `rate`."""
        return self.gamma * min(rate, 2.5 * (1 - rate))

    def bounds(self, weighted: T, regressed: T | None) -> list[T]:
        return judged_bounds(self.estimator, weighted, regressed)

    def level(self, association: Association, surely: bool = False) -> float:
        """The figure that is compared with epsilon: the higher bound, or if `surely` the lower."""
        bounds = self.bounds(association, association.regressed)
        return (min if surely else max)(b.strength if self._robust else b.nmi for b in bounds)

    def associated(self, association: Association, surely: bool = False) -> bool:
        return self.level(association, surely) >= self.epsilon

    def significant(self, p_value: float) -> bool:
        return p_value < ALPHA or not self._robust

    def groups_measured(self, attribute: Attribute) -> np.ndarray:
        """The groups within which influence counts, beside that over all rows."""
        return attribute.large if self._robust else attribute.large[:0]

    def larger(self, overall: Shares, in_group: Shares) -> Shares:
        """The figure that is compared with delta. Takes numbers or arrays."""
        return np.maximum(overall, in_group) if self._robust else overall

    def reaches(self, overall: Shares, in_group: Shares = 0.0) -> Any:
        """Whether these figures are influential. Takes numbers or arrays."""
        # The slack keeps rounding from deciding an influence that equals the threshold.
        figure, least = self.larger(overall, in_group), self.least_influence * (1 - 1e-12)
        return (figure > 0) & (figure >= least) if self._robust else figure >= least

    def influential(self, influence: Influence) -> bool:
        return bool(self.reaches(influence.overall, influence.in_group))

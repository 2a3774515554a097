"""The rule for evidence: how much of a column's gap the outcomes bear out, and what that is called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.proportions import NORMAL
from proxylens.results.audit import Evidence

_HALF, _NOTABLE = 0.5, 0.25
_SURELY = 3.3
"""In standard errors: one time in a thousand."""
_WITHIN, _OVERALL, _MODELLED = np.eye(3)
"""Each picks one of a column's three gaps."""


class Support(NamedTuple):
    """What the outcomes say of some columns' part in a group's gap. Figures are shares of that part."""

    evidence: Evidence | None = "open"
    supported: float = nan
    supported_low: float = nan
    supported_high: float = nan
    standing_in: float = nan
    """What they bear out only as long as the group is ignored."""


NO_LABEL = Support(None)


@dataclass(frozen=True)
class Weighing:
    """Three gaps for each column and group that were tested, in the units of the label's link.

    The outcomes give the first within groups, and the second with the group ignored. The third is
    the model's own.
    """

    tests: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """The place of each in the arrays. Columns that were taken as one share theirs."""
    gaps: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    """Shape (3, tests), turned so that the model's is positive."""
    covariance: np.ndarray = field(default_factory=lambda: np.empty((3, 0, 3, 0)))

    def support(self, columns: Sequence[str], group: int | None) -> Support:
        """That of these columns together. They cannot be said to predict unless all were tested."""
        keys = [] if group is None else [(name, group) for name in columns]
        places = sorted({self.tests[key] for key in keys if key in self.tests})
        if not places:
            return Support()
        covariance = self.covariance[:, places][..., places].sum(axis=(1, 3))
        support = _support(self.gaps[:, places].sum(axis=1), covariance)
        is_partial = support.evidence == "predicts" and not all(key in self.tests for key in keys)
        return Support() if is_partial else support

    def evidence(self, columns: Sequence[str], group: int | None) -> Evidence | None:
        return self.support(columns, group).evidence

    def notable(self, column: str) -> list[int]:
        """The groups in whose gaps the model gives this column a large part, beside its largest."""
        gaps = {of: self.gaps[2, at] for (name, of), at in self.tests.items() if name == column}
        return [group for group, gap in gaps.items() if gap >= _NOTABLE * max(gaps.values())]


def _support(gaps: np.ndarray, covariance: np.ndarray) -> Support:
    """The whole is the larger of the model's gap and that which the outcomes give with the group ignored."""

    def error(mix: np.ndarray) -> float:
        return float(np.sqrt(max(mix @ covariance @ mix, 0)))

    def positive(mix: np.ndarray, errors: float = NORMAL) -> bool:
        """Whether this mix of the three gaps is above 0, beyond chance."""
        return bool(mix @ gaps > errors * error(mix))

    whole = _OVERALL if _OVERALL @ gaps > _MODELLED @ gaps else _MODELLED
    standing_in = _OVERALL - _WITHIN
    # Against a gap of the model's that is lost in the noise, luck alone would give a verdict.
    is_lost = _MODELLED @ gaps < NORMAL * error(_WITHIN)
    is_plain = positive(_OVERALL, _SURELY) or positive(standing_in, _SURELY)
    if (is_lost and not is_plain) or not positive(whole):
        return Support()
    low, high = _ratio_limits(np.array([_WITHIN, whole]), gaps, covariance)
    evidence: Evidence = "predicts" if low >= _HALF else "open"
    if high < _HALF:
        notable = (standing_in - _NOTABLE * whole) @ gaps >= 0
        stands_in = notable and positive(_OVERALL) and positive(standing_in)
        evidence = "stands_in" if stands_in else "unsupported"
    within, overall = gaps[:2] / (whole @ gaps)
    supported, low, high, overall = np.clip([within, low, high, overall], 0, 1).tolist()
    return Support(evidence, supported, low, high, max(overall - supported, 0.0))


def _ratio_limits(
    mixes: np.ndarray, gaps: np.ndarray, covariance: np.ndarray
) -> tuple[float, float]:
    """Fieller's 95% limits for one mix of the gaps over another, which must be above 0 beyond chance."""
    values = mixes @ gaps
    form = np.outer(values, values) - NORMAL**2 * mixes @ covariance @ mixes.T
    margin = np.sqrt(max(form[0, 1] ** 2 - form[0, 0] * form[1, 1], 0))
    return (form[0, 1] - margin) / form[1, 1], (form[0, 1] + margin) / form[1, 1]

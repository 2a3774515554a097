"""The options that `audit` and `repair` share, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from proxylens.disparity.outcomes import thresholds_in
from proxylens.errors import InputError, check_seed, check_share, listing, quote
from proxylens.files import PathLike, paths_among
from proxylens.formats import ModelOptions
from proxylens.groups import GroupOptions, PopulationOptions, attribute_names
from proxylens.measures.criteria import GAMMA, Criteria, Mode
from proxylens.policy import Policy, read_policy, reviewed
from proxylens.proxies.judge import Oracle
from proxylens.streams.opening import StreamOptions

EPSILON = 0.02
DELTA = 0.01


@dataclass(frozen=True, kw_only=True)
class Settings(ModelOptions, GroupOptions, PopulationOptions, StreamOptions):
    """What to audit for, and how to read the data.

    Args:
        favorable: The outcome that people want. With it, findings say whom they help.
        label: The column of true outcomes. With it, the gap table says what each column is worth.
        label_favorable: The label's value that deserves the favorable outcome, if the label is spelt
            or coded otherwise than the model's outcomes. For an amount, "high" or "low".
        threshold: Decide for the second class when its probability is at least this. For a scorecard,
            it can be in points. With a list, as for price tiers, the decision at each is audited.
        epsilon: The least association that counts: the policy's, or else 0.02.
        delta: The least influence that counts: the policy's, or else 0.01.
        gamma: The least part of the favorable rate by which columns must move a group's gap to count.
        intersections: Also search each pair of the attributes.
        mode: "paper" for the method as published, with no test of significance.
        policy: A policy file, whose [review] table gives the options that are not given here; or
            a function from a witness to whether it is acceptable.
        seed: For whatever is sampled or shuffled.
        offset: A column that is added to the model's score in deployment, or 0 if nothing is.
        exposure: The column that a count or cost model's output is multiplied by.
    """

    favorable: Any = None
    label: str | None = None
    label_favorable: Any = None
    threshold: float | Sequence[float] | None = None
    epsilon: float | None = None
    delta: float | None = None
    gamma: float = GAMMA
    intersections: bool = True
    mode: Mode = "robust"
    policy: PathLike | Oracle | None = None
    seed: int = 0
    offset: str | Literal[0] | None = None
    exposure: str | None = None

    def __post_init__(self) -> None:
        policy, offset = self.policy, self.offset
        if self.mode not in ("robust", "paper"):
            raise InputError(
                f"mode={quote(self.mode)} is not one of {listing(['robust', 'paper'])}."
            )
        thresholds_in(self.threshold)
        self.population_columns()
        check_seed(self.seed)
        if not (policy is None or callable(policy) or paths_among(policy)):
            raise InputError(
                f"policy must be the path of a policy file or a function, not {policy!r}."
            )
        if not (offset is None or isinstance(offset, str) or offset == 0):
            raise InputError(f"offset={offset!r} must name a column, or be 0 if there is none.")

    @property
    def thresholds(self) -> list[float]:
        return thresholds_in(self.threshold)

    def stored_policy(self) -> Policy:
        """What the policy file says. Without a file, an empty policy."""
        return (
            Policy() if self.policy is None or callable(self.policy) else read_policy(self.policy)
        )

    def criteria(self, stored: Policy) -> Criteria:
        """An argument wins over the policy file."""

        def first(name: str, *values: float | None) -> float:
            return check_share(name, next(value for value in values if value is not None))

        return Criteria(
            epsilon=first("epsilon", self.epsilon, stored.epsilon, EPSILON),
            delta=first("delta", self.delta, stored.delta, DELTA),
            mode=self.mode,
            gamma=check_share("gamma", self.gamma),
            tau=self.tau,
        )


def requested(protected: Any, options: dict[str, Any]) -> tuple[list[str], Settings]:
    """The names of the known attributes, and the settings. An argument wins over the policy file."""
    taken = ["protected", *(field.name for field in fields(Settings))]
    merged = reviewed(options | {"protected": protected}, taken)
    protected, settings = merged.pop("protected", None), Settings(**merged)
    if protected is None and settings.probability_columns:
        return [], settings
    return attribute_names(protected), settings

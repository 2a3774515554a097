"""Outcomes by group: the result of `impact`, which an audit holds too."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Literal, Protocol

from proxylens.options import Estimator
from proxylens.privacy import OfBothGroups, OfGroup, Private, Public
from proxylens.results.record import (
    DataRecord,
    Inline,
    Occasional,
    RowAccount,
    Scope,
    Summary,
    Verdict,
    scope_text,
)
from proxylens.text import Label, Text, say
from proxylens.words import group_name

FloorStatus = Literal["holds", "caution", "broken", "open"]
MAY_EXCLUDE = "under 2% of the data: the auditor may exclude it"


@dataclass(frozen=True, kw_only=True)
class GroupRow:
    """A row of figures about one group."""

    protected: Public[str]
    group: Public[Label]
    scope: Public[Inline[Scope]] = Scope()
    excused: Private[bool] = False
    """Whether it fails and an acceptance covers that. A report works this out from its audit."""


class ComparedRow(Protocol):
    """A row that sets a group against a reference."""

    @property
    def protected(self) -> str: ...
    @property
    def reference(self) -> Label | None: ...


@dataclass(frozen=True)
class RegressedRatio:
    """For estimated groups: the ratio by regression on the probabilities."""

    ratio_regressed: OfBothGroups[float]
    ratio_regressed_low: OfBothGroups[float]
    ratio_regressed_high: OfBothGroups[float]


@dataclass(frozen=True, kw_only=True)
class Ratio(GroupRow):
    """A group's rate of the favorable outcome, against its reference group's."""

    n: Public[float]
    """A count of people, or a sum of weights or probabilities."""
    selected: OfGroup[float]
    rate: OfGroup[float]
    ratio: OfBothGroups[float] = nan
    ratio_low: OfBothGroups[float] = nan
    ratio_high: OfBothGroups[float] = nan
    p_value: OfBothGroups[float] = nan
    shortfall: OfBothGroups[float] = nan
    below_four_fifths: OfGroup[bool | None] = None
    status: OfGroup[Verdict | None]
    reference: OfBothGroups[Label | None]
    rate_low: OfGroup[float]
    rate_high: OfGroup[float]
    denial_odds_ratio: OfBothGroups[float] = nan
    test: OfGroup[Literal["z", "exact"] | None] = None
    reason: OfBothGroups[Text | None] = None
    effective_n: Public[float]
    ratio_to_highest: OfBothGroups[float] = nan
    """Against the highest rate among groups of 30, which is the screen of 29 CFR 1607.4(D)."""
    rival: OfGroup[Label | None] = None
    """The group that it is surely under tau of, if its status comes from that and not the reference."""
    regressed: Public[Inline[RegressedRatio | None]] = None


@dataclass(frozen=True, kw_only=True)
class OutputRatio:
    """The ratio of a regression's outputs or of a score, turned so that under 1 is worse.

    It is that of the means if every output is positive, and else that of the shares past the median.
    """

    ratio: OfBothGroups[float]
    ratio_low: OfBothGroups[float]
    ratio_high: OfBothGroups[float]
    ratio_to_highest: OfBothGroups[float]
    status: OfGroup[Verdict | None]
    reason: OfBothGroups[Text | None]
    rival: OfGroup[Label | None]
    regressed: Public[Inline[RegressedRatio | None]] = None


@dataclass(frozen=True, kw_only=True)
class FloorCheck(GroupRow):
    """A group's ratio against the least that the policy approves."""

    reference: Public[Label | None]
    floor: Public[float]
    ratio: OfBothGroups[float] = nan
    ratio_low: OfBothGroups[float] = nan
    ratio_high: OfBothGroups[float] = nan
    status: Public[FloorStatus] = "open"
    """It is "open" for a group that is too small to show, and so tells nothing of its people."""
    reason: Public[Text | None] = None
    """Why it has that status."""
    approval: Public[str]
    """The policy's own reason."""
    reviewer: Public[str | None]
    expires: Public[str | None]
    regressed: Public[Inline[RegressedRatio | None]] = None


def floor_sentences(rows: Sequence[FloorCheck], *statuses: FloorStatus) -> list[Text]:
    return [
        say(
            "The policy sets a floor of {:g} for {}{}. {}",
            row.floor,
            group_name(row.protected, row.group),
            scope_text(row.scope),
            row.reason,
        )
        for row in rows
        if row.reason and row.status in statuses
    ]


@dataclass(frozen=True, kw_only=True)
class StratifiedRatio(GroupRow):
    """The ratio among people of the same segment."""

    reference: OfBothGroups[Label | None]
    segments: OfGroup[int | None]
    ratio: OfBothGroups[float]
    ratio_low: OfBothGroups[float]
    ratio_high: OfBothGroups[float]
    p_value: OfBothGroups[float]
    status: OfGroup[Verdict | None]


@dataclass(frozen=True, kw_only=True)
class ScoreGap(GroupRow):
    """A group's mean score and its share above the median."""

    mean: OfGroup[float]
    above_median: OfGroup[float]
    above_median_ratio: OfBothGroups[float]
    standardised_difference: OfBothGroups[float]
    effective_n: Public[float]
    reference: OfBothGroups[Label | None]
    gap: OfBothGroups[float]
    gap_low: OfBothGroups[float]
    gap_high: OfBothGroups[float]
    p_value: OfBothGroups[float]
    mean_ratio: OfBothGroups[float]
    gap_regressed: OfBothGroups[Occasional[float | None]] = None
    compared: Public[Inline[OutputRatio | None]] = None
    """For a positive score that nothing cuts, such as a price."""


@dataclass(frozen=True, kw_only=True)
class SweepRatio(GroupRow):
    """A group's ratio if the score were cut at `cutoff`."""

    cutoff: Public[float]
    overall_rate: OfGroup[float]
    rate: OfGroup[float]
    ratio: OfBothGroups[float]
    ratio_low: OfBothGroups[float]
    ratio_high: OfBothGroups[float]
    status: OfGroup[Verdict | None]
    reference: OfBothGroups[Label | None]
    n: Public[float]
    effective_n: Public[float]
    regressed: Public[Inline[RegressedRatio | None]] = None


@dataclass(frozen=True, kw_only=True)
class ErrorRates(GroupRow):
    """Positive means favorable: a false negative is someone wrongly denied."""

    n: Public[float]
    accuracy: OfGroup[float]
    false_negative_rate: OfGroup[float]
    false_positive_rate: OfGroup[float]
    precision: OfGroup[float]
    effective_n: Public[float]


@dataclass(frozen=True, kw_only=True)
class NycRow:
    """A row of New York City's tables. They are whole, since 6 RCNY 5-301 asks for every rate."""

    table: Public[str]
    category: Public[Label]
    applicants: Public[float]
    selected: Public[float | None]
    rate: Public[float]
    impact_ratio: Public[float]
    note: Public[str]
    scoring_rate: Public[Occasional[float | None]] = None
    """With a score, the share past the median of the whole sample."""
    scoring_impact_ratio: Public[Occasional[float | None]] = None
    scope: Public[Inline[Scope]] = Scope()


@dataclass(frozen=True, kw_only=True)
class AdjustedGap(GroupRow):
    """A gap among people with the same controls, and with `raw_` the same gap without them."""

    reference: Public[Label]
    n: Public[float]
    effective_n: Public[float]
    odds_ratio: OfBothGroups[float] = nan
    odds_ratio_low: OfBothGroups[float] = nan
    odds_ratio_high: OfBothGroups[float] = nan
    marginal_effect: OfBothGroups[float] = nan
    marginal_effect_low: OfBothGroups[float] = nan
    marginal_effect_high: OfBothGroups[float] = nan
    gap: OfBothGroups[float] = nan
    gap_low: OfBothGroups[float] = nan
    gap_high: OfBothGroups[float] = nan
    p_value: OfBothGroups[float] = nan
    gap_p_value: OfBothGroups[float] = nan
    raw_odds_ratio: OfBothGroups[float] = nan
    raw_odds_ratio_low: OfBothGroups[float] = nan
    raw_odds_ratio_high: OfBothGroups[float] = nan
    raw_marginal_effect: OfBothGroups[float] = nan
    raw_marginal_effect_low: OfBothGroups[float] = nan
    raw_marginal_effect_high: OfBothGroups[float] = nan
    raw_gap: OfBothGroups[float] = nan
    raw_gap_low: OfBothGroups[float] = nan
    raw_gap_high: OfBothGroups[float] = nan
    raw_p_value: OfBothGroups[float] = nan
    raw_gap_p_value: OfBothGroups[float] = nan
    controls: Public[tuple[str, ...] | None] = None
    """Those that the odds and the marginal effect are adjusted for."""
    gap_controls: Public[tuple[str, ...] | None] = None
    gap_people: Private[float] = nan
    """The effective size of the group or its reference in the regression of the score, if less."""


@dataclass(frozen=True, kw_only=True)
class Ungrouped:
    """An attribute, and how many rows have no value for it."""

    name: Public[str]
    rows_without_group: Public[int]


@dataclass(frozen=True, kw_only=True)
class ImpactRequest:
    """The options of `impact` itself. The ratios in an audit have none of these."""

    weights: Public[str | None] = None
    counts: Public[str | None] = None
    probabilities: Public[tuple[str, ...] | None] = None
    estimator: Public[Estimator | None] = None
    score: Public[str | None] = None
    label: Public[str | None] = None
    controls: Public[tuple[str, ...] | None] = None
    score_controls: Public[Occasional[tuple[str, ...] | None]] = None
    stages: Public[Occasional[tuple[str, ...] | None]] = None
    favorable_name: Public[Occasional[str | None]] = None
    under_two_percent: Public[Occasional[str | None]] = None
    reference_named: Public[bool | None] = None
    unknown: Public[tuple[str, ...] | None] = None
    missing: Public[tuple[str, ...] | None] = None
    unfavorable: Public[tuple[Label, ...] | None] = None


@dataclass(frozen=True, kw_only=True)
class ImpactSettings:
    selected: Public[str]
    """Who counts toward a rate, in words."""
    by: Public[str | None]
    tau: Public[float]
    request: Public[Inline[ImpactRequest | None]] = None


@dataclass(frozen=True, kw_only=True)
class ImpactSummary(Summary):
    result: Public[Literal["impact"]] = "impact"
    verdict: Public[Verdict]
    pairs: Public[Occasional[tuple[Ratio, ...] | None]] = None
    """In an audit, the ratios of each pair of attributes."""
    data: Public[DataRecord]
    rows: Public[Occasional[RowAccount | None]] = None
    settings: Public[ImpactSettings]
    attributes: Public[tuple[Ungrouped, ...]]
    segments_not_judged: Public[Occasional[tuple[Text, ...] | None]] = None
    notes: Public[tuple[Text, ...]]
    table: Public[tuple[Ratio, ...]]
    segments: Public[tuple[Ratio, ...]] = ()
    stratified: Public[tuple[StratifiedRatio, ...]] = ()
    stages: Public[tuple[Ratio, ...]] = ()
    scores: Public[tuple[ScoreGap, ...]] = ()
    sweep: Public[tuple[SweepRatio, ...]] = ()
    errors: Public[tuple[ErrorRates, ...]] = ()
    nyc: Public[tuple[NycRow, ...]] = ()
    median: Public[Occasional[float | None]] = None
    """That of the score, over all rows."""
    floors: Public[tuple[FloorCheck, ...]] = ()
    """An audit has them in its own summary, since a regression has no rates."""
    adjusted: OfBothGroups[tuple[AdjustedGap, ...]] = ()
    rests_on_withheld: Public[bool] = False
    """Whether no row that is shown has the status that the whole has."""

    @property
    def request(self) -> ImpactRequest:
        """The options of `impact`. Those that were not given are None."""
        return self.settings.request or ImpactRequest()

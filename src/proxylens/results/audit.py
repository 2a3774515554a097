"""What an audit finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Literal

from proxylens.options import Estimator, Mode
from proxylens.privacy import (
    ByRule,
    OfBothGroups,
    OfColumn,
    OfEveryone,
    OfGroup,
    OfRows,
    Private,
    Public,
)
from proxylens.results.impact import FloorCheck, GroupRow, ImpactSummary, OutputRatio
from proxylens.results.record import (
    DataRecord,
    Inline,
    InputFile,
    Json,
    Occasional,
    Scope,
    Summary,
    Verdict,
)
from proxylens.text import Expression, Label, Text

Kind = Literal["guard", "branch", "term", "sum", "model", "column", "joint", "set"]
Evidence = Literal["stands_in", "unsupported", "open", "predicts"]
"""In the order in which findings are listed."""
Status = Literal["clear", "witness", "unconfirmed", "accepted", "slight"]
GapStatus = Literal["witness", "accepted", "driver", "slight", "clear"]
Measure = Literal["rate", "rate within segments", "mean", "share past the median"]
"""What a ratio compares."""
Extent = Literal["full", "bound", "partial"]
Movement = Literal[
    "new", "helps another", "stronger", "not audited", "regrouped", "unconfirmed", "accepted",
    "slight", "clear", "gone", "weaker", "same",
]  # fmt: skip
"""In the order in which they are listed."""


@dataclass(frozen=True, kw_only=True)
class CandidateRow:
    """A piece of the model at some of its places, as one search measured it."""

    id: Public[str]
    kind: Public[Kind]
    expression: Public[Expression]
    columns: OfColumn[tuple[str, ...]]
    places: Public[int]
    protected: Public[str]
    proxy_for: OfRows[Label | None]
    nmi: Public[float]
    association: Public[float]
    p_value: Public[float]
    influence: Public[float]
    group_influence: Public[float]
    influence_error: Public[float]
    status: Public[Status]
    where: Public[str]
    nodes: Public[int]
    direct: Public[bool]
    reason: Public[str | None]
    """Why it is not confirmed, or the policy's words for why it is accepted."""
    parts: Public[tuple[str, ...]]
    scope: Public[Inline[Scope]]
    association_regressed: Public[Occasional[float | None]] = None
    singled_out: Private[int | None] = None
    """How many rows it tells from the rest. A stored result does not say."""


@dataclass(frozen=True, kw_only=True)
class Closest:
    """A piece on a finding's columns that tracks the group far more closely than its lead does."""

    expression: Public[Expression]
    association: Public[float]
    influence: Public[float]


@dataclass(frozen=True, kw_only=True)
class Finding(CandidateRow):
    """The candidates on one set of columns, under the one that reads best."""

    witnesses: Public[int]
    marker: Public[Expression | None]
    """The rows that `shares` counts: a condition, an outcome, "true", "high" or "unfavorable"."""
    shares: OfRows[Mapping[Label, float] | None]
    """By group. Once disclosed or stored, by the group's label as text."""
    helps: OfRows[Label | None]
    column_influence: Public[float]
    closest: Public[Closest | None]
    group: OfRows[Label | None]
    reference: Public[Label | None]
    carried: OfRows[float]
    low: OfRows[float]
    high: OfRows[float]
    balanced_association: Public[float]
    gap_p_value: Public[float]
    size: OfRows[float] = nan
    """The larger of `carried`, without its sign, and `turned`, for the group where that is largest."""
    turned: OfRows[float] = nan
    evidence: OfRows[Evidence | None] = None
    """None without a label."""
    supported: OfRows[float] = nan
    supported_low: OfRows[float] = nan
    supported_high: OfRows[float] = nan
    standing_in: OfRows[float] = nan
    carried_regressed: OfRows[Occasional[float | None]] = None
    shares_regressed: OfRows[Occasional[Mapping[Label, float] | None]] = None


@dataclass(frozen=True, kw_only=True)
class GapRow(GroupRow):
    """A column's part in one group's gap."""

    reference: Public[Label]
    column: OfColumn[str]
    share: OfBothGroups[float]
    carried: ByRule[float]
    low: ByRule[float]
    high: ByRule[float]
    association: Public[float]
    status: Public[GapStatus]
    worth: Public[float]
    worth_within_groups: Public[float]
    evidence: OfBothGroups[Evidence | None] = None
    """None without a label."""
    supported: OfBothGroups[float] = nan
    """The share of the column's gap that the outcomes bear out among people of one group."""
    supported_low: OfBothGroups[float] = nan
    supported_high: OfBothGroups[float] = nan
    standing_in: OfBothGroups[float] = nan
    """The share that they bear out only as long as the group is ignored."""
    carried_regressed: OfBothGroups[Occasional[float | None]] = None
    association_regressed: Public[Occasional[float | None]] = None


@dataclass(frozen=True, kw_only=True)
class UnjudgedRatio(GroupRow):
    """A failing ratio that no accepted column accounts for."""

    reference: Public[Label]
    outcome: Public[Label]
    ratio: OfBothGroups[float]
    drivers: OfColumn[tuple[str, ...]]
    measure: Public[Measure] = "rate"


@dataclass(frozen=True, kw_only=True)
class AcceptanceRow:
    """An entry of the policy that has not expired."""

    protected: Public[str]
    columns: OfColumn[tuple[str, ...]]
    id: Public[str | None]
    reason: Public[str]
    reviewer: Public[str | None]
    expires: Public[str | None]
    direct: Public[bool]
    proxies: Public[bool]
    used: Public[bool]
    """Whether it excused a piece, or a part of a gap."""
    while_predicts: Public[bool] = False
    lapsed: Public[bool] = False
    """Whether it was to hold only while its columns predict, and one no longer does."""
    unchecked: Public[bool] = False
    """Whether it holds only while its columns predict, and the outcomes cannot show that one does."""


@dataclass(frozen=True, kw_only=True)
class GroupMean(GroupRow):
    """A regression's mean output for a group, and with a label its actual against expected."""

    reference: OfBothGroups[Label | None]
    n: Public[float]
    effective_n: Public[float]
    exposure: OfGroup[float]
    mean: OfGroup[float]
    gap: OfBothGroups[float]
    mean_ratio: OfBothGroups[float]
    actual: OfGroup[float]
    expected: OfGroup[float]
    actual_to_expected: OfGroup[float]
    mean_regressed: OfGroup[Occasional[float | None]] = None
    compared: Public[Inline[OutputRatio | None]] = None
    """None in a result from before 0.5.0."""
    measure: Public[Occasional[Measure | None]] = None


@dataclass(frozen=True, kw_only=True)
class CalibrationBin:
    """The means among a group's people with much the same score."""

    expected: Public[float]
    actual: Public[float]


@dataclass(frozen=True, kw_only=True)
class GroupValidity(GroupRow):
    """How well the model predicts the label in one group. Its p-values are corrected."""

    reference: Public[Label]
    outcome: Public[Label | None]
    """The one whose rate `actual` and `expected` are. None for an amount."""
    labelled: Public[float]
    auc: OfGroup[float]
    auc_low: OfGroup[float]
    auc_high: OfGroup[float]
    auc_p_value: OfBothGroups[float]
    actual: OfGroup[float]
    expected: OfGroup[float]
    expected_by: Public[Literal["model", "score"]]
    relative: OfBothGroups[float]
    """Actual over expected, as a multiple of the reference's."""
    relative_low: OfBothGroups[float]
    relative_high: OfBothGroups[float]
    relative_p_value: OfBothGroups[float]
    calibration: Public[tuple[CalibrationBin, ...]]


@dataclass(frozen=True, kw_only=True)
class CoverageRow:
    """What was searched, how far, and in what way."""

    protected: Public[str]
    what: Public[str]
    extent: Public[Extent]
    count: Public[int]
    how: Public[str]
    scope: Public[Inline[Scope]]


@dataclass(frozen=True, kw_only=True)
class ProfileBin:
    label: Public[str]
    """No bin is made for a rare value, so none names one."""
    shares: ByRule[tuple[float, ...]]
    """Of each of the profile's groups."""
    effect: Public[float]
    points: Public[Occasional[float | None]] = None
    outcomes: Public[Occasional[tuple[float, ...] | None]] = None
    """With a label, its mean for everyone and then for each group. NaN where too few have one."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A column's values by group, beside what each does to the score."""

    protected: Public[str]
    scope: Public[Inline[Scope]]
    column: OfColumn[str]
    groups: Public[tuple[Label, ...]]
    people: Private[tuple[float, ...]] = ()
    """Each group's effective size among the rows that were studied."""
    bins: Public[tuple[ProfileBin, ...]]


@dataclass(frozen=True, kw_only=True)
class FindingChange:
    """A finding of this audit or of its baseline."""

    change: Public[Movement]
    protected: Public[str]
    columns: OfColumn[tuple[str, ...]]
    expression: Public[Expression]
    association_before: Public[float]
    association: Public[float]
    influence_before: Public[float]
    influence: Public[float]
    helps_before: Public[Label | None]
    helps: OfRows[Label | None]
    singled_out: Private[int | None] = None
    """As for this audit's finding, if it has one."""


@dataclass(frozen=True, kw_only=True)
class RatioChange(GroupRow):
    reference_before: Public[Label | None]
    reference: Public[Label | None]
    ratio_before: OfBothGroups[float]
    ratio: OfBothGroups[float]


@dataclass(frozen=True, kw_only=True)
class Unlisted:
    """How many pieces of a column single out too few rows to be listed."""

    column: Public[str]
    pieces: Public[int]


RATING_TABLE = "rating table"
"""The `type` of a model whose profiles have relativities for `points`."""


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    file: Public[str | None]
    sha256: Public[str | None]
    type: Public[str]
    columns: OfColumn[tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class AuditedModel(ModelRecord):
    nodes: Public[int]
    rows_checked: Public[int]
    score_unit: Public[str | None]
    by_columns: Public[Occasional[bool | None]] = None
    """True if nothing inside it could be searched."""
    times: Public[Occasional[InputFile | None]] = None
    """A second model that multiplies it. One in memory has the hash of the two together."""
    cutoff: Public[Occasional[str | None]] = None
    """In words, where it decides if no threshold is given. None for a regression."""


@dataclass(frozen=True, kw_only=True)
class OutcomeCount:
    outcome: Public[Label]
    rows: OfEveryone[int | None]
    """None if a person's decision would follow from it and the groups' counts."""


@dataclass(frozen=True, kw_only=True)
class GroupSize:
    group: Public[Label]
    rows: Public[float]


@dataclass(frozen=True, kw_only=True)
class AttributeRecord:
    """The groups of an attribute, of a pair of them, or of an attribute in one segment."""

    name: Public[str]
    groups: Public[tuple[GroupSize, ...]]
    rows_without_group: Public[int]
    segment: Public[Occasional[Label | None]] = None


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    favorable: Public[Label | None]
    threshold: Public[float | tuple[float, ...] | None]
    epsilon: Public[float]
    delta: Public[float]
    delta_in_force: Public[float]
    gamma: Public[float | None]
    tau: Public[float]
    probabilities: Public[tuple[str, ...] | None] = None
    estimator: Public[Estimator | None] = None
    weights: Public[str | None] = None
    by: Public[tuple[str, ...] | None]
    reference: Public[Mapping[str, Label] | None] = None
    mode: Public[Mode]
    policy: Public[str | None]
    seed: Public[int]
    label: Public[str | None]
    label_favorable: Public[Json] = None
    unknown: Public[tuple[str, ...] | None] = None
    missing: Public[tuple[str, ...] | None] = None
    offset: Public[str | int | None] = None
    exposure: Public[str | None] = None
    unrecorded: Private[tuple[str, ...]] = ()
    """Those that a stored result does not give."""


@dataclass(frozen=True, kw_only=True)
class AuditSummary(Summary):
    result: Public[Literal["audit"]] = "audit"
    verdict: Public[Verdict]
    reason: Public[Text]
    model: Public[AuditedModel]
    data: Public[DataRecord]
    outcomes: Public[tuple[OutcomeCount, ...]]
    attributes: Public[tuple[AttributeRecord, ...]]
    intersections: Public[tuple[AttributeRecord, ...]]
    segments: Public[tuple[AttributeRecord, ...]]
    settings: Public[AuditSettings]
    profiles: OfColumn[tuple[Profile, ...]]
    notes: Public[tuple[Text, ...]]
    changes: Public[tuple[FindingChange, ...] | None] = None
    ratio_changes: OfBothGroups[tuple[RatioChange, ...] | None] = None
    impact: Public[ImpactSummary | None]
    findings: Public[tuple[Finding, ...]]
    accepted: Public[tuple[Finding, ...]]
    unconfirmed: Public[tuple[Finding, ...]]
    slight: Public[tuple[Finding, ...]] = ()
    gap: OfColumn[tuple[GapRow, ...]]
    """Whose gap a rare column carries would tell the group of the few who have it."""
    unjudged: OfBothGroups[tuple[UnjudgedRatio, ...]]
    acceptances: Public[tuple[AcceptanceRow, ...]] = ()
    floors: Public[tuple[FloorCheck, ...]] = ()
    means: Public[tuple[GroupMean, ...]]
    validity: OfBothGroups[tuple[GroupValidity, ...]] = ()
    coverage: Public[tuple[CoverageRow, ...]]
    witnesses: Public[tuple[CandidateRow, ...]]
    candidates: Public[tuple[CandidateRow, ...]]
    unlisted: Public[tuple[Unlisted, ...]] = ()

    @property
    def searched(self) -> list[str]:
        """The names of its attributes and of their pairs."""
        return [attribute.name for attribute in (*self.attributes, *self.intersections)]

"""What a repair and a search for alternatives find."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Literal

from proxylens.privacy import ByRule, OfBothGroups, OfColumn, OfEveryone, OfGroup, Private, Public
from proxylens.results.audit import AuditSummary, Kind
from proxylens.results.impact import GroupRow, Ratio
from proxylens.results.record import Inline, Occasional, Verdict, WritingSummary
from proxylens.text import Expression, Label, Text


@dataclass(frozen=True, kw_only=True)
class EditRow:
    """One change, and then the witness that called for it."""

    step: Public[int]
    description: Public[Text]
    protected: Public[str]
    kind: Public[Kind]
    expression: Public[Expression]
    columns: OfColumn[tuple[str, ...]]
    association: Public[float]
    influence: Public[float]
    removes_columns: Public[Occasional[bool | None]] = None
    """True if it removed all use of its columns."""


@dataclass(frozen=True, kw_only=True)
class Performance:
    """One measure of the model on the held-out rows."""

    measure: Public[str]
    before: ByRule[float]
    after: ByRule[float]
    after_at_equal_volume: ByRule[float]


@dataclass(frozen=True, kw_only=True)
class RateChange(GroupRow):
    """A group's rate, or its mean output, on the held-out rows."""

    n: Public[int]
    before: OfGroup[float]
    after: OfGroup[float]
    after_at_equal_volume: OfGroup[float]


@dataclass(frozen=True, kw_only=True)
class QualityChange:
    """How a model's AUC, or a regression's loss, differs from the original's on the same rows.

    The limits are those of a 95% interval. There are no figures without a label.
    """

    auc_change: Public[Occasional[float | None]] = None
    auc_change_low: Public[Occasional[float | None]] = None
    auc_change_high: Public[Occasional[float | None]] = None
    loss_change: Public[Occasional[float | None]] = None
    loss_change_low: Public[Occasional[float | None]] = None
    loss_change_high: Public[Occasional[float | None]] = None


@dataclass(frozen=True, kw_only=True)
class SwapSet(GroupRow):
    """The people of a group whom the model called `name` decides otherwise than the original does."""

    name: Public[str]
    n: Public[int]
    gained: OfGroup[int | None]
    lost: OfGroup[int | None]
    gained_bad_rate: OfGroup[float]
    lost_bad_rate: OfGroup[float]
    labelled: Private[tuple[float, float]] = (0, 0)
    """How many people each of the two bad rates is of."""


@dataclass(frozen=True, kw_only=True)
class Price:
    """What removing one finding's columns alone would cost and gain."""

    protected: Public[str]
    columns: OfColumn[tuple[str, ...]]
    lift_lost: Public[float]
    group: OfBothGroups[Label | None]
    reference: OfBothGroups[Label | None]
    ratio_before: OfBothGroups[float]
    ratio: OfBothGroups[float]


@dataclass(frozen=True, kw_only=True)
class ClassifierFigures:
    accuracy: Public[float]
    auc: Public[float]
    approval_rate: OfEveryone[float]
    accuracy_at_equal_volume: Public[float]


@dataclass(frozen=True, kw_only=True)
class RegressionFigures:
    loss: Public[float]
    r2: Public[float]
    mean_output: OfEveryone[float]
    loss_at_equal_volume: Public[float]


@dataclass(frozen=True, kw_only=True)
class FrontierPoint:
    """The repair at one epsilon. The original has none."""

    epsilon: Public[float | None]
    edits: Public[int]
    constant: Public[bool]
    too_costly: Public[bool]
    classifier: Public[Inline[ClassifierFigures | None]] = None
    regression: Public[Inline[RegressionFigures | None]] = None
    rates: ByRule[Mapping[str, Mapping[Label, float]]]
    """By attribute, and then by group."""
    rates_at_equal_volume: ByRule[Mapping[str, Mapping[Label, float]]]
    strongest_proxy: Public[Expression | None]
    strongest_association: Public[float]


@dataclass(frozen=True, kw_only=True)
class RepairSettings:
    label: Public[str | None]
    refit: Public[bool]
    holdout: Public[float]
    outcome: Public[Label | None]
    rows_sampled: Public[int | None] = None
    rows_fitted: Public[int]
    max_loss: Public[float | None] = None
    keep_volume: Public[bool | None]
    test: Public[bool | None]
    rows_reported: Public[int]
    rows_rated: Public[int | None]
    threshold_at_equal_volume: Public[float | None]


@dataclass(frozen=True, kw_only=True)
class NewModelSummary(WritingSummary):
    """That of a repair or of a search for alternatives."""

    swaps: OfGroup[tuple[SwapSet, ...]] = ()
    before: Public[AuditSummary]


@dataclass(frozen=True, kw_only=True)
class RepairSummary(QualityChange, NewModelSummary):
    result: Public[Literal["repair"]] = "repair"
    verdict: Public[Verdict]
    constant: Public[bool]
    too_costly: Public[bool]
    lift_lost: Public[float]
    prices: Public[tuple[Price, ...]]
    written_back: Public[bool]
    warnings: Public[tuple[Text, ...]]
    settings: Public[RepairSettings]
    edits: Public[tuple[EditRow, ...]]
    performance: Public[tuple[Performance, ...]]
    rates: OfGroup[tuple[RateChange, ...]]
    frontier: Public[tuple[FrontierPoint, ...] | None] = None
    after: Public[AuditSummary]


@dataclass(frozen=True, kw_only=True)
class TriedModel(QualityChange):
    """A model of a search for alternatives, with its figures on the rows that are reported on."""

    name: Public[str]
    columns_removed: OfColumn[tuple[str, ...]] = ()
    auc: Public[float] = nan
    approval_rate: OfEveryone[float] = nan
    bad_rate: Public[float] = nan
    loss: Public[Occasional[float | None]] = None
    lift_lost: Public[float] = nan
    ratio: ByRule[float] = nan
    ratio_at_lower_volume: Public[float] = nan
    ratio_at_higher_volume: Public[float] = nan
    findings: Public[int | None] = None
    """None if it was ruled out before it came to be audited."""
    compensates: Public[bool] = False
    harms: Public[bool] = False
    reason: Public[Text | None] = None
    """Why it is set aside whatever it costs, or could not be made or judged."""
    choice_auc: Public[float] = nan
    choice_lift_lost: Public[float] = nan
    choice_ratio: Public[float] = nan
    allowed: Public[bool] = False
    qualifies: Public[bool] = False
    confirmed: Public[bool] = False
    challenger: Public[bool] = False


@dataclass(frozen=True, kw_only=True)
class ModelRatio(Ratio):
    """A group's ratio under the model that is called `name`. A regression's `rate` is its mean."""

    name: Public[str]
    all_rows: Public[bool] = False
    """Whether the group is measured on all rows, since too few of the reported ones are its own."""
    held_out: Private[float] = 0
    """If so, how many are."""


@dataclass(frozen=True, kw_only=True)
class AlternativesSettings:
    ratio: Public[float]
    max_auc_loss: Public[float | None]
    max_loss: Public[float | None] = None
    test: Public[bool]
    permitted: Public[Occasional[tuple[str, ...] | None]] = None
    """The attributes and pairs whose ratios were no goal, since the policy permits them."""
    groups_not_measured: Public[tuple[str, ...]] = ()
    """Before 0.5.0, a group with too few held-out rows was left out."""
    rows_audited: Public[int]
    rows_fitted: Public[int]
    rows_choosing: Public[int]
    rows_reported: Public[int]


@dataclass(frozen=True, kw_only=True)
class AlternativesSummary(NewModelSummary):
    result: Public[Literal["alternatives"]] = "alternatives"
    verdict: Public[Literal["reached", "not_reached"]]
    chosen: Public[str]
    command: Public[tuple[str, ...] | None] = None
    """What was typed, without the options that choose a model or name an output."""
    settings: Public[AlternativesSettings]
    table: Public[tuple[TriedModel, ...]]
    ratios: Public[tuple[ModelRatio, ...]]

"""What the commands that study a table's columns find, from `certify` to `estimate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Literal

from proxylens.privacy import ByRule, OfBothGroups, OfColumn, Public
from proxylens.results.audit import ModelRecord
from proxylens.results.impact import GroupRow
from proxylens.results.record import (
    DataRecord,
    Json,
    Occasional,
    RowAccount,
    Summary,
    Verdict,
    WritingSummary,
)
from proxylens.text import Label, Text

DECISIONS = "decisions"
"""The predictor that reads no column: it guesses the group from the decision alone."""


@dataclass(frozen=True, kw_only=True)
class Predictability(GroupRow):
    """How well a group can be told from its reference, against what disparate impact needs."""

    reference: Public[Label]
    n: Public[int]
    beta: OfBothGroups[float]
    beta_low: OfBothGroups[float]
    beta_high: OfBothGroups[float]
    ber: OfBothGroups[float]
    ber_low: OfBothGroups[float]
    ber_high: OfBothGroups[float]
    predictor: OfBothGroups[str | None]
    ber_threshold: OfBothGroups[float]
    ber_needed: OfBothGroups[float]
    ratio_bound: OfBothGroups[float]
    status: Public[Verdict]
    reason: OfBothGroups[Text | None]
    reference_n: OfBothGroups[int | None]


@dataclass(frozen=True, kw_only=True)
class PredictorError(GroupRow):
    """The balanced error with which one predictor guesses the group."""

    reference: Public[Label]
    predictor: Public[str]
    ber: OfBothGroups[float]
    ber_low: OfBothGroups[float]
    ber_high: OfBothGroups[float]


@dataclass(frozen=True, kw_only=True)
class Leak(GroupRow):
    """The balanced error with which one column alone guesses the group."""

    reference: Public[Label]
    column: OfColumn[str]
    ber: OfBothGroups[float]
    ber_low: OfBothGroups[float]
    ber_high: OfBothGroups[float]


@dataclass(frozen=True, kw_only=True)
class CertificateSettings:
    decision: Public[str]
    favorable: Public[Json]
    tau: Public[float]
    features: OfColumn[tuple[str, ...] | None]
    seed: Public[int]
    unknown: Public[tuple[str, ...] | None] = None
    missing: Public[tuple[str, ...] | None] = None
    unfavorable: Public[tuple[Label, ...] | None] = None


@dataclass(frozen=True, kw_only=True)
class CertificateSummary(Summary):
    """Its own four figures are those of the group that stands worst."""

    result: Public[Literal["certificate"]] = "certificate"
    verdict: Public[Verdict]
    ber: ByRule[float]
    beta: ByRule[float]
    ber_threshold: ByRule[float]
    ratio_bound: ByRule[float]
    data: Public[DataRecord]
    rows: Public[Occasional[RowAccount | None]] = None
    settings: Public[CertificateSettings]
    notes: Public[tuple[Text, ...]]
    table: Public[tuple[Predictability, ...]]
    predictors: OfBothGroups[tuple[PredictorError, ...]]
    leaks: OfColumn[tuple[Leak, ...]]
    """How well a rare column guesses the group would tell the group of its few rows."""


@dataclass(frozen=True, kw_only=True)
class ColumnMovement:
    column: OfColumn[str]
    changed: Public[float]
    mean_shift: Public[float]
    mean_shift_in_deviations: Public[float]


@dataclass(frozen=True, kw_only=True)
class Guessing:
    """The balanced error with which the best predictor guesses a group, before and after the repair."""

    group: Public[Label]
    reference: Public[Label]
    ber_before: Public[float]
    ber_after: Public[float]
    ber_after_low: Public[float] = nan
    ber_after_high: Public[float] = nan


@dataclass(frozen=True, kw_only=True)
class RepairCurvePoint:
    classifier: Public[str]
    level: Public[float]
    ratio: Public[float]
    utility: Public[float]


@dataclass(frozen=True, kw_only=True)
class DataRepairSummary(WritingSummary):
    result: Public[Literal["data_repair"]] = "data_repair"
    verdict: Public[None] = None
    changed: Public[bool]
    data: Public[DataRecord]
    rows: Public[Occasional[RowAccount | None]] = None
    settings: Public[Mapping[str, Json]]
    """The remover's parameters, as they were given."""
    notes: Public[tuple[Text, ...]]
    movement: Public[tuple[ColumnMovement, ...]]
    guessing: Public[tuple[Guessing, ...]]
    curves: Public[tuple[RepairCurvePoint, ...]]

    @property
    def level(self) -> float:
        return float(str(self.settings["level"]))

    @property
    def method(self) -> str:
        return str(self.settings["method"])

    @property
    def protected(self) -> list[str]:
        given = self.settings["protected"]
        return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]


@dataclass(frozen=True, kw_only=True)
class FeatureInfluence:
    feature: OfColumn[str]
    indirect: Public[float]
    direct: Public[float]
    noise_floor: Public[float]


@dataclass(frozen=True, kw_only=True)
class InfluenceCurvePoint:
    feature: OfColumn[str]
    level: Public[float]
    score: Public[float]


@dataclass(frozen=True, kw_only=True)
class InfluenceSettings:
    label: Public[str | None]
    label_favorable: Public[Json] = None
    metric: Public[str]
    levels: Public[int]
    bins: Public[str | int]
    seed: Public[int]


@dataclass(frozen=True, kw_only=True)
class InfluenceSummary(Summary):
    result: Public[Literal["indirect_influence"]] = "indirect_influence"
    verdict: Public[None] = None
    baseline: Public[float]
    model: Public[ModelRecord]
    data: Public[DataRecord]
    rows: Public[Occasional[RowAccount | None]] = None
    settings: Public[InfluenceSettings]
    notes: Public[tuple[Text, ...]]
    table: Public[tuple[FeatureInfluence, ...]]
    curves: Public[tuple[InfluenceCurvePoint, ...]]


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How many rows of one column were found in one table of names or places."""

    column: Public[str]
    kind: Public[str]
    file: Public[str | None]
    matched: Public[int]
    unmatched: Public[int]
    """With those in an area that has no adults, or that is in Puerto Rico."""
    blank: Public[int]
    like_a_blank: Public[int]
    """Matched rows whose name is also a word for a missing value."""


@dataclass(frozen=True, kw_only=True)
class EstimateSummary(WritingSummary):
    result: Public[Literal["estimate"]] = "estimate"
    verdict: Public[None] = None
    data: Public[DataRecord]
    settings: Public[Mapping[str, Json]]
    notes: Public[tuple[Text, ...]]
    coverage: Public[tuple[Coverage, ...]]
    sources: Public[Mapping[str, int]]
    """The rows with each value of `estimated_from`."""
    shares: Public[Mapping[str, float]]
    """The mean of each column of probabilities. NaN if under 10 rows have one."""


TableSummary = CertificateSummary | DataRepairSummary | InfluenceSummary | EstimateSummary

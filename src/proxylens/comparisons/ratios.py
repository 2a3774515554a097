"""Rates by group, each set against a reference group's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from proxylens.comparisons import proportions
from proxylens.comparisons.proportions import ALPHA, Rate
from proxylens.groups import Groups, Membership, is_large
from proxylens.groups.estimated import Regressed
from proxylens.groups.options import TAU
from proxylens.measures.criteria import NORMAL
from proxylens.words import tau_text

Row = dict[str, Any]
_FAR_UNDER = 0.1
"""An estimated group passes only if a ratio this far under tau is ruled out."""
TABLE_COLUMNS = (
    "protected",
    "group",
    "n",
    "selected",
    "rate",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p_value",
    "shortfall",
    "below_four_fifths",
    "status",
    "reference",
    "rate_low",
    "rate_high",
    "denial_odds_ratio",
    "test",
    "reason",
    "effective_n",
)
STRATIFIED_COLUMNS = (
    "protected",
    "group",
    "reference",
    "segments",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p_value",
    "status",
)


def rates_of(sums: np.ndarray) -> list[Rate]:
    """From `Membership.sums`, of shape (4, groups). Only weights or probabilities make those floats."""
    n, hits, squares, _ = sums
    if sums.dtype.kind == "i":
        return list(map(Rate, n.tolist(), hits.tolist(), n.tolist()))
    # Kish's effective size. Probabilities count as weights.
    effective = n**2 / np.maximum(squares, 1e-300)
    sides = map(tuple, _side_weights(sums).T.tolist())
    return list(map(Rate, n.tolist(), hits.tolist(), effective.tolist(), sides))


def _side_weights(sums: np.ndarray) -> np.ndarray:
    """Shape (2, groups): `Rate.side_weights`. A set of rows is as heavy as Σw² / Σw.

    A group may have few rows with one outcome, or none, and those say little of how heavy such rows
    are. So each side gets one more row, as heavy as that outcome's rows are over all groups. And it
    counts as lighter than its group only as far as those are.
    """
    n, hits, squares, hit_squares = sums
    sizes = np.array([hits, n - hits]).clip(0)
    squared = np.array([hit_squares, squares - hit_squares]).clip(0)
    if not (sizes.sum(axis=1) > 1e-9 * n.sum()).all():
        return np.ones(sizes.shape)
    usual = squared.sum(axis=1) / sizes.sum(axis=1)
    with np.errstate(all="ignore"):
        added = np.outer(usual, squares / (usual @ sizes))
        weights = (squared + added**2) / (sizes + added) / (squares / n)
        weights = np.maximum(weights, (added / (squares / n)).clip(max=1))
    return np.where(weights > 0, weights, 1.0)


class Selection(NamedTuple):
    """Who was selected in each group of one attribute. It adds over blocks."""

    sums: np.ndarray
    """As `Membership.sums`."""
    products: np.ndarray | None = None
    """As `Membership.products`."""
    fourth_moments: np.ndarray | None = None
    """As `Membership.fourth_moments`."""

    @classmethod
    def of(cls, membership: Membership, selected: np.ndarray, among: np.ndarray) -> "Selection":
        return cls(
            membership.sums(selected, among),
            membership.products(selected, among),
            membership.fourth_moments(selected, among),
        )

    @property
    def rates(self) -> list[Rate]:
        return rates_of(self.sums)

    @property
    def regressed(self) -> Regressed | None:
        return None if self.products is None else Regressed.of(self.products, self.fourth_moments)


@dataclass(frozen=True)
class Yardstick:
    """How the groups of one attribute are compared."""

    named: int | None = None
    """The reference group, if the user named one."""
    tau: float = TAU
    tables: int = 1
    """How many tables of rates share the error rate."""

    def shared(self, tables: int) -> "Yardstick":
        return replace(self, tables=self.tables * tables)


def highest(rates: Sequence[Rate]) -> int:
    """The group with the highest rate among those that are not small, or among all if all are."""
    present = [i for i, rate in enumerate(rates) if rate.n]
    large = [i for i in present if is_large(rates[i].effective)]
    return max(large or present or [0], key=lambda i: (rates[i].value, rates[i].n))


def comparisons(groups: int, named: bool) -> int:
    """A reference that was picked for being highest could have been any group."""
    return 1 if named else max(groups * (groups - 1) // 2, 1)


def status_of(ratio: float, below: bool | None, p_value: float) -> str:
    if isnan(ratio):
        return "inconclusive"
    if not below:
        return "none_found"
    return "found" if p_value < ALPHA else "inconclusive"


def compare(
    groups: Groups, rates: Sequence[Rate], yardstick: Yardstick, regressed: Regressed | None = None
) -> list[Row]:
    """A row for each group that has people. For estimated groups, `rates` are the milder bound."""
    named, tau = yardstick.named, yardstick.tau
    reference = highest(rates) if named is None else named
    present = [i for i, rate in enumerate(rates) if rate.n]
    tests = comparisons(len(present), named is not None) * yardstick.tables
    rows = []
    for i in present:
        rate = rates[i]
        low, high = proportions.exact_interval(rate)
        row: Row = dict.fromkeys(TABLE_COLUMNS, nan) | {
            "protected": groups.name,
            "group": groups.labels[i],
            "reference": groups.labels[reference],
            "n": rate.n,
            "effective_n": rate.effective,
            "selected": rate.selected,
            "rate": rate.value,
            "rate_low": low,
            "rate_high": high,
            "below_four_fifths": None,
            "test": None,
            "reason": _undefined(rates, reference, len(present)),
        }
        if not row["reason"]:
            row |= _against(rate, rates[reference], tests, i == reference, tau)
        row["status"] = status_of(row["ratio"], row["below_four_fifths"], row["p_value"])
        if row["status"] == "inconclusive" and not row["reason"]:
            row["reason"] = f"The ratio is below {tau_text(tau)}, but the gap could be chance."
        if regressed is not None:
            row |= _other_bound(row, _regressed_ratio(regressed, rates, [i, reference]), tau)
        rows.append(row)
    # A group too small to be the reference can still be plainly favoured over it.
    if named is None and any(row["ratio"] > 1 / tau and row["p_value"] < ALPHA for row in rows):
        reason = (
            f"The reference group's rate is under {tau_text(tau)} of a small group's. "
            "Name that one as the reference."
        )
        rows[present.index(reference)].update(status="inconclusive", reason=reason)
    return rows


def _regressed_ratio(
    regressed: Regressed, rates: Sequence[Rate], pair: list[int]
) -> tuple[float, float, float]:
    """A group's ratio to its reference by regression, and its limits. `pair` has those two.

    The sandwich estimate is too small where a group has few rows with one outcome. So each mean
    reaches at least as far as the exact interval of as many people of known group would.
    """
    means, covariance = regressed.means[pair], regressed.covariance[np.ix_(pair, pair)]
    if isnan(means[0]) or not means[1] > 0:
        return nan, nan, nan
    if pair[0] == pair[1]:
        return 1.0, 1.0, 1.0
    ratio, errors = max(means[0] / means[1], 0.0), np.sqrt(np.diag(covariance).clip(0))
    correlation = np.clip(covariance[0, 1] / (errors.prod() or 1), -1, 1)
    reaches = []
    for i, mean, error in zip(pair, means.clip(0, 1), errors, strict=True):
        known = Rate(1, mean, regressed.informed[i], rates[i].side_weights)
        reaches.append(np.abs(proportions.exact_interval(known) - mean).clip(NORMAL * error))
    # The ratio is lowest where the group's mean is low and the reference's is high.
    down, up = (
        sqrt(max(top**2 + bottom**2 - 2 * correlation * top * bottom, 0)) / means[1]
        for top, bottom in zip(reaches[0], ratio * reaches[1][::-1], strict=True)
    )
    return ratio, max(ratio - down, 0.0), ratio + up


def _other_bound(row: Row, regressed: tuple[float, float, float], tau: float) -> Row:
    """The ratio by regression, and what it means for the row's status. Both bounds must agree."""
    (ratio, low, high), reason = regressed, None
    if row["group"] == row["reference"] or isnan(row["ratio"]):
        pass
    elif isnan(ratio):
        reason = "The probabilities do not tell these two groups apart."
    elif row["status"] == "found":
        reason = (
            None
            if ratio < tau
            else f"Regressing the outcome on the probabilities gives {ratio:.2f}."
        )
    elif row["status"] == "none_found" and ratio < tau:
        reason = (
            "Weighting by probabilities pulls the ratio toward 1. Regressing the outcome on them "
            f"gives {ratio:.2f}, which is below {tau_text(tau)}."
        )
    elif row["status"] == "none_found" and low < tau - _FAR_UNDER:
        reason = (
            f"The probabilities say too little about this group to rule out a ratio of {low:.2f}. "
            "More rows would help, and so would adding its column to another group's."
        )
    bounds = {
        "ratio_regressed": ratio,
        "ratio_regressed_low": low,
        "ratio_regressed_high": high,
    }
    return bounds | ({"status": "inconclusive", "reason": reason} if reason else {})


def _undefined(rates: Sequence[Rate], reference: int, present: int) -> str | None:
    if not any(rate.selected for rate in rates):
        return "The ratio is undefined: nobody was selected."
    if not rates[reference].n or present < 2:
        return "The ratio is undefined: there is no other group to compare with."
    if not rates[reference].selected:
        return "The ratio is undefined: nobody in the reference group was selected."
    return None


def _against(rate: Rate, reference: Rate, tests: int, itself: bool, tau: float) -> Row:
    low, high = (1.0, 1.0) if itself else proportions.ratio_interval(rate, reference, ALPHA / tests)
    test = "z" if proportions.is_large(rate, reference) else "exact"
    return {
        "ratio": rate.selected * reference.n / (reference.selected * rate.n),
        "ratio_low": low,
        "ratio_high": high,
        "p_value": 1.0 if itself else min(proportions.gap_p_value(rate, reference) * tests, 1.0),
        "shortfall": max(rate.n * reference.selected / reference.n - rate.selected, 0.0),
        "below_four_fifths": proportions.is_below(rate, reference, tau),
        "denial_odds_ratio": proportions.denial_odds_ratio(rate, reference),
        "test": None if itself else test,
    }


def compare_within(
    groups: Groups, segments: Sequence[Sequence[Rate]], yardstick: Yardstick
) -> list[Row]:
    """Each group against the reference, among people in the same segment.

    The group that is highest overall need not be so within segments, so the reference is the one
    with the most selected for the number that its segments' rates would give it.
    """
    indices, named = range(len(groups.labels)), yardstick.named
    pooled = [sum(r.selected for r in rates) / (sum(r.n for r in rates) or 1) for rates in segments]
    standing = [
        Rate(
            sum(rates[g].n * rate for rates, rate in zip(segments, pooled, strict=True)),
            sum(rates[g].selected for rates in segments),
            sum(rates[g].effective for rates in segments),
        )
        for g in indices
    ]
    reference = highest(standing) if named is None else named
    tests, rows = comparisons(len(indices), named is not None) * yardstick.tables, []
    for group in indices:
        pairs = [
            (rates[group], rates[reference])
            for rates in segments
            if rates[group].n and rates[reference].n
        ]
        if group != reference:
            ratio, low, high, p_value = proportions.stratified(pairs, ALPHA / tests)
            p_value = min(p_value * tests, 1.0)
            status = status_of(ratio, ratio < yardstick.tau - 1e-12, p_value)
            labels = groups.labels[group], groups.labels[reference]
            values = (groups.name, *labels, len(pairs), ratio, low, high, p_value, status)
            rows.append(dict(zip(STRATIFIED_COLUMNS, values, strict=True)))
    return rows


def segment_tables(
    groups: Groups, segments: Mapping[Any, Selection], yardstick: Yardstick
) -> dict[str, list[Row]]:
    """By name: the table of ratios in each segment, and that over all segments."""
    each = yardstick.shared(len(segments))
    rows = [
        row | {"segment": label}
        for label, own in segments.items()
        for row in compare(groups, own.rates, each, own.regressed)
    ]
    rates = [own.rates for own in segments.values()]
    return {
        "segments": rows,
        "stratified": compare_within(groups, rates, yardstick) if rates else [],
    }

"""Rates by group, each set against a reference group's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from proxylens.comparisons import proportions
from proxylens.comparisons.proportions import ALPHA, NORMAL, Rate
from proxylens.comparisons.references import reference_of_rates
from proxylens.groups import Groups, Membership
from proxylens.groups.estimated import Regressed
from proxylens.options import TAU
from proxylens.results.impact import Ratio, RegressedRatio, StratifiedRatio
from proxylens.results.record import Scope, Verdict
from proxylens.text import Label, Text, say
from proxylens.words import tau_text

_FAR_UNDER = 0.1
"""An estimated group passes only if a ratio this far under tau is ruled out."""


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
    scope: Scope = Scope()

    def shared(self, tables: int) -> "Yardstick":
        return replace(self, tables=self.tables * tables)


def count_of_tests(groups: int, named: bool) -> int:
    """A reference that was picked for being highest could have been any group."""
    return 1 if named else max(groups * (groups - 1) // 2, 1)


def status_of(ratio: float, below: bool | None, p_value: float) -> Verdict:
    """A ratio fails if it is `below` tau by more than chance."""
    if isnan(ratio):
        return "inconclusive"
    if not below:
        return "none_found"
    return "found" if p_value < ALPHA else "inconclusive"


def gravest(statuses: Iterable[Verdict | None]) -> Verdict:
    """The verdict over several comparisons."""
    present = set(statuses)
    if "found" in present:
        return "found"
    return "inconclusive" if "inconclusive" in present else "none_found"


def compare(
    groups: Groups, rates: Sequence[Rate], yardstick: Yardstick, regressed: Regressed | None = None
) -> list[Ratio]:
    """A row for each group that has people. For estimated groups, `rates` are the milder bound."""
    named, tau = yardstick.named, yardstick.tau
    reference = reference_of_rates(rates, named)
    present = [i for i, rate in enumerate(rates) if rate.n]
    tests = count_of_tests(len(present), named is not None) * yardstick.tables
    undefined, rows = _undefined(rates, reference, len(present)), []
    for group in present:
        rate = rates[group]
        low, high = proportions.exact_interval(rate)
        row = Ratio(
            protected=groups.name,
            group=groups.labels[group],
            reference=groups.labels[reference],
            scope=yardstick.scope,
            n=rate.n,
            effective_n=rate.effective,
            selected=rate.selected,
            rate=rate.value,
            rate_low=low,
            rate_high=high,
            status="inconclusive",
            reason=undefined,
        )
        if not undefined:
            row = _against(row, rate, rates[reference], tests, tau)
        if regressed is not None:
            row = _with_other_bound(
                row, _regressed_ratio(regressed, rates, [group, reference]), tau
            )
        rows.append(row)
    # A group too small to be the reference can still be plainly favoured over it.
    if named is None and any(row.ratio > 1 / tau and row.p_value < ALPHA for row in rows):
        reason = say(
            "The reference group's rate is under {} of a small group's. Name that one as the reference.",
            tau_text(tau),
        )
        position = present.index(reference)
        rows[position] = replace(rows[position], status="inconclusive", reason=reason)
    return rows


def _undefined(rates: Sequence[Rate], reference: int, present: int) -> Text | None:
    if not any(rate.selected for rate in rates):
        return say("The ratio is undefined: nobody was selected.")
    if not rates[reference].n or present < 2:
        return say("The ratio is undefined: there is no other group to compare with.")
    if not rates[reference].selected:
        return say("The ratio is undefined: nobody in the reference group was selected.")
    return None


def _against(row: Ratio, rate: Rate, reference: Rate, tests: int, tau: float) -> Ratio:
    """The row, with its ratio and status. `tests` is how many comparisons share the error rate."""
    itself = row.group == row.reference
    low, high = (1.0, 1.0) if itself else proportions.ratio_interval(rate, reference, ALPHA / tests)
    ratio = rate.selected * reference.n / (reference.selected * rate.n)
    p_value = 1.0 if itself else min(proportions.gap_p_value(rate, reference) * tests, 1.0)
    below = proportions.is_below(rate, reference, tau)
    status = status_of(ratio, below, p_value)
    chance = say("The ratio is below {}, but the gap could be chance.", tau_text(tau))
    return replace(
        row,
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
        p_value=p_value,
        shortfall=max(rate.n * reference.selected / reference.n - rate.selected, 0.0),
        below_four_fifths=below,
        denial_odds_ratio=proportions.denial_odds_ratio(rate, reference),
        test=None if itself else "z" if proportions.is_large(rate, reference) else "exact",
        status=status,
        reason=chance if status == "inconclusive" else None,
    )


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


def _with_other_bound(row: Ratio, figures: tuple[float, float, float], tau: float) -> Ratio:
    """The row, with the ratio by regression. It keeps its status only if both bounds agree."""
    ratio, low, high = figures
    bound = RegressedRatio(
        ratio_regressed=ratio, ratio_regressed_low=low, ratio_regressed_high=high
    )
    if (
        row.group != row.reference
        and not isnan(row.ratio)
        and (why := _disagreement(row, bound, tau))
    ):
        row = replace(row, status="inconclusive", reason=why)
    return replace(row, regressed=bound)


def _disagreement(row: Ratio, bound: RegressedRatio, tau: float) -> Text | None:
    """Why the regression does not bear out the row's status, if it does not."""
    ratio, low = bound.ratio_regressed, bound.ratio_regressed_low
    if isnan(ratio):
        return say("The probabilities do not tell these two groups apart.")
    if row.status == "found" and ratio >= tau:
        return say("Regressing the outcome on the probabilities gives {:.2f}.", ratio)
    if row.status == "none_found" and ratio < tau:
        return say(
            "Weighting by probabilities pulls the ratio toward 1. Regressing the outcome on them "
            "gives {:.2f}, which is below {}.",
            ratio,
            tau_text(tau),
        )
    if row.status == "none_found" and low < tau - _FAR_UNDER:
        return say(
            "The probabilities say too little about this group to rule out a ratio of {:.2f}. "
            "More rows would help, and so would adding its column to another group's.",
            low,
        )
    return None


def compare_in_segments(
    groups: Groups, segments: Mapping[Label, Selection], yardstick: Yardstick
) -> list[Ratio]:
    """The table of ratios in each segment."""
    rows = []
    for label, selection in segments.items():
        scope = Scope(label, yardstick.scope.threshold, segmented=True)
        in_segment = replace(yardstick.shared(len(segments)), scope=scope)
        rows += compare(groups, selection.rates, in_segment, selection.regressed)
    return rows


def compare_across_segments(
    groups: Groups, selections: Iterable[Selection], yardstick: Yardstick
) -> list[StratifiedRatio]:
    """Each group against the reference, among people in the same segment."""
    segments, named = [selection.rates for selection in selections], yardstick.named
    if not segments:
        return []
    reference = reference_of_rates(_standings(segments), named)
    tests, rows = count_of_tests(len(groups.labels), named is not None) * yardstick.tables, []
    for group, label in enumerate(groups.labels):
        if group == reference:
            continue
        pairs = [(rates[group], rates[reference]) for rates in segments]
        pairs = [(rate, other) for rate, other in pairs if rate.n and other.n]
        ratio, low, high, p_value = proportions.stratified(pairs, ALPHA / tests)
        p_value = min(p_value * tests, 1.0)
        rows.append(
            StratifiedRatio(
                protected=groups.name,
                group=label,
                reference=groups.labels[reference],
                scope=yardstick.scope,
                segments=len(pairs),
                ratio=ratio,
                ratio_low=low,
                ratio_high=high,
                p_value=p_value,
                status=status_of(ratio, ratio < yardstick.tau - 1e-12, p_value),
            )
        )
    return rows


def _standings(segments: Sequence[Sequence[Rate]]) -> list[Rate]:
    """For each group, those selected over the number that its segments' rates would give it.

    The group that is highest overall need not be so within segments.
    """
    pooled = [sum(r.selected for r in rates) / (sum(r.n for r in rates) or 1) for rates in segments]
    return [
        Rate(
            sum(rate.n * overall for rate, overall in zip(of_group, pooled, strict=True)),
            sum(rate.selected for rate in of_group),
            sum(rate.effective for rate in of_group),
        )
        for of_group in zip(*segments, strict=True)
    ]

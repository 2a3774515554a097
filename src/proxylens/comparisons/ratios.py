"""Rates or means by group, each set against a reference group's, and what fails."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan, sqrt
from typing import Generic, TypedDict

import numpy as np
from scipy.special import ndtr

from proxylens.comparisons import proportions
from proxylens.comparisons.proportions import ALPHA, NORMAL, Mean, Rate, Standing
from proxylens.comparisons.references import Reference, has_least_share, highest
from proxylens.groups.attribute import is_large
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Groups
from proxylens.options import TAU
from proxylens.results.impact import Ratio, RegressedRatio
from proxylens.results.record import Scope, Verdict
from proxylens.text import Text, say
from proxylens.words import group_name, tau_text

_FAR_UNDER = 0.1
"""An estimated group passes only if a ratio this far under tau is ruled out."""
_RIVALS_TESTED = 3
"""An exact test is slow, so a group is tested against those that it is most surely under."""


@dataclass(frozen=True)
class Yardstick:
    """How the groups of one attribute are compared."""

    reference: Reference
    tau: float = TAU
    tables: int = 1
    """How many tables of rates share the error rate."""
    scope: Scope = Scope()

    def shared(self, tables: int) -> "Yardstick":
        return replace(self, tables=self.tables * tables)


def count_of_tests(groups: int, named: bool) -> int:
    """Each group is tested against a named reference, and else against every other group."""
    return max(groups - 1 if named else groups * (groups - 1) // 2, 1)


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
    groups: Groups,
    standings: Sequence[Standing],
    yardstick: Yardstick,
    regressed: Regressed | None = None,
) -> list[Ratio]:
    """A row for each group that has people. For estimated groups, `standings` are the milder bound."""
    table = _Table(groups, standings, yardstick, regressed)
    return [table.row(group) for group in table.present]


class _Table(Generic[Standing]):
    """The groups of one attribute, in one scope."""

    def __init__(
        self,
        groups: Groups,
        standings: Sequence[Standing],
        yardstick: Yardstick,
        regressed: Regressed | None,
    ) -> None:
        self._groups, self._yardstick, self._regressed = groups, yardstick, regressed
        self._standings: Sequence[Standing] = standings
        self._reference = groups.labels.index(yardstick.reference.group)
        self._highest = standings[highest(standings)].value
        self.present = [group for group, standing in enumerate(standings) if standing.n]
        self._tests = (
            count_of_tests(len(self.present), yardstick.reference.named) * yardstick.tables
        )

    def row(self, group: int) -> Ratio:
        """Its figures are against the reference. Its status can also come from another group."""
        row = self._against(group, self._reference)
        named, base = self._yardstick.reference.named, self._standings[self._reference]
        settles = named and is_large(base.effective)
        if row.status == "found" or (settles and group != self._reference):
            return row
        for rival in self._rivals(group):
            if found := self._under(group, rival, row):
                return found
        return row

    def _against(self, group: int, other: int) -> Ratio:
        """One comparison, with the status that it alone gives."""
        standing, base, tau = self._standings[group], self._standings[other], self._yardstick.tau
        row = Ratio(
            protected=self._groups.name,
            group=self._groups.labels[group],
            reference=self._groups.labels[other],
            scope=self._yardstick.scope,
            n=standing.n,
            effective_n=standing.effective,
            ratio_to_highest=standing.value / self._highest if self._highest else nan,
            status="inconclusive",
            reason=self._undefined(base),
            **_own_figures(standing),
        )
        if not row.reason:
            row = _tested(row, standing, base, self._tests, tau)
        if self._regressed is None:
            return row
        bound = regressed_ratio(self._regressed, self._standings, [group, other])
        row = replace(row, regressed=bound)
        if group == other or isnan(row.ratio) or self._groups.estimator == "weighted":
            return row
        if self._groups.estimator == "regressed":
            row = _by_regression(row, bound, self._tests, tau)
        why = _disagreement(row, bound, tau)
        return replace(row, status="inconclusive", reason=why) if why else row

    def _undefined(self, reference: Standing) -> Text | None:
        if not any(self._standings[group].value for group in self.present):
            return say("The ratio is undefined: nobody was selected.")
        if not reference.n or len(self.present) < 2:
            return say("The ratio is undefined: there is no other group to compare with.")
        if not reference.value:
            return say("The ratio is undefined: nobody in the reference group was selected.")
        return None

    def _rivals(self, group: int) -> list[int]:
        """The other groups that it is under tau of, by either bound. The surest come first."""
        standing, tau, regressed = self._standings[group], self._yardstick.tau, self._regressed

        def is_under(other: int) -> bool:
            if standing.is_below(self._standings[other], tau):
                return True
            pair = [group, other]
            return (
                regressed is not None
                and regressed_ratio(regressed, self._standings, pair).ratio_regressed_high < tau
            )

        def sureness(other: int) -> tuple[bool, float]:
            rival = self._standings[other]
            lead = (rival.value - standing.value) / sqrt(rival.variance + standing.variance)
            return is_large(rival.effective), lead

        others = (other for other in self.present if other not in (group, self._reference))
        return sorted(filter(is_under, others), key=sureness, reverse=True)[:_RIVALS_TESTED]

    def _under(self, group: int, rival: int, row: Ratio) -> Ratio | None:
        """The group's `row` in the light of a rival, or None if that changes nothing."""
        other = self._against(group, rival)
        is_sure, is_named = other.status == "found", self._yardstick.reference.named
        under = say(
            "It is under {} of {}",
            tau_text(self._yardstick.tau),
            group_name(row.protected, self._groups.labels[rival]),
        )
        if not is_large(self._standings[rival].effective):
            # It is not named, since it may be of so few people that this would give their decisions away.
            reason = say(
                "It is under {} of a small group's. To test that, name that one as the reference.",
                tau_text(self._yardstick.tau),
            )
            open_ = is_sure and not is_named and group == self._reference
            return replace(row, status="inconclusive", reason=reason) if open_ else None
        if is_sure and is_named:
            reason = say("{}, a gap that the named reference hides.", under)
            return replace(row, status="inconclusive", reason=reason, rival=other.reference)
        if is_sure:
            reason = say("{}, by more than chance.", under)
            return replace(row, status="found", reason=reason, rival=other.reference)
        if row.status != "none_found" or other.reason is None:
            return None
        bound = other.regressed if self._groups.estimator == "both" else None
        if bound and bound.ratio_regressed_high < self._yardstick.tau:
            reason = say("{} by regression on the probabilities, but not by weighting.", under)
            return replace(row, status="inconclusive", reason=reason, rival=other.reference)
        if is_named or not has_least_share(self._standings, rival):
            return None
        return replace(
            row, status="inconclusive", reason=say("{}, but that could be chance.", under)
        )


class _OwnFigures(TypedDict):
    selected: float
    rate: float
    rate_low: float
    rate_high: float


def _own_figures(standing: Rate | Mean) -> _OwnFigures:
    if isinstance(standing, Mean):
        return _OwnFigures(selected=nan, rate=standing.mean, rate_low=nan, rate_high=nan)
    low, high = proportions.exact_interval(standing)
    return _OwnFigures(
        selected=standing.selected, rate=standing.value, rate_low=low, rate_high=high
    )


def _tested(row: Ratio, standing: Standing, reference: Standing, tests: int, tau: float) -> Ratio:
    """The row, with its ratio and status. `tests` is how many comparisons share the error rate."""
    itself = row.group == row.reference
    low, high = (1.0, 1.0) if itself else standing.limits(reference, ALPHA / tests)
    ratio, below = standing.over(reference), standing.is_below(reference, tau)
    p_value = 1.0 if itself else min(standing.p_value(reference) * tests, 1.0)
    status = status_of(ratio, below, p_value)
    chance = say("The ratio is below {}, but the gap could be chance.", tau_text(tau))
    row = replace(
        row,
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
        p_value=p_value,
        below_four_fifths=below,
        status=status,
        reason=chance if status == "inconclusive" else None,
    )
    if isinstance(standing, Mean):
        return row
    return replace(
        row,
        shortfall=max(standing.n * reference.selected / reference.n - standing.selected, 0.0),
        denial_odds_ratio=proportions.denial_odds_ratio(standing, reference),
        test=None if itself else "z" if proportions.is_large(standing, reference) else "exact",
    )


def regressed_ratio(
    regressed: Regressed, standings: Sequence[Standing], pair: list[int]
) -> RegressedRatio:
    """A group's ratio to its reference by regression, and its limits. `pair` has those two.

    The sandwich estimate is too small where a group has few rows with one outcome. So each mean
    reaches at least as far as the exact interval of as many people of known group would.
    """
    if isinstance(first := standings[pair[0]], Mean) and first.sign < 0:
        pair = pair[::-1]
    means, covariance = regressed.means[pair], regressed.covariance[np.ix_(pair, pair)]
    if isnan(means[0]) or not means[1] > 0:
        return RegressedRatio(nan, nan, nan)
    if pair[0] == pair[1]:
        return RegressedRatio(1.0, 1.0, 1.0)
    ratio, errors = max(means[0] / means[1], 0.0), np.sqrt(np.diag(covariance).clip(0))
    correlation = np.clip(covariance[0, 1] / (errors.prod() or 1), -1, 1)
    reaches = []
    for group, mean, error in zip(pair, means.clip(0, 1), errors, strict=True):
        standing, reach = standings[group], np.zeros(2)
        if isinstance(standing, Rate):
            known = Rate(1, mean, regressed.informed[group], standing.side_weights)
            reach = np.abs(proportions.exact_interval(known) - mean)
        reaches.append(reach.clip(NORMAL * error))
    # The ratio is lowest where the group's mean is low and the reference's is high.
    down, up = (
        sqrt(max(top**2 + bottom**2 - 2 * correlation * top * bottom, 0)) / means[1]
        for top, bottom in zip(reaches[0], ratio * reaches[1][::-1], strict=True)
    )
    return RegressedRatio(ratio, max(ratio - down, 0.0), ratio + up)


def _by_regression(row: Ratio, bound: RegressedRatio, tests: int, tau: float) -> Ratio:
    """The row, with the test and the status that the regressed ratio alone gives."""
    ratio = bound.ratio_regressed
    reach = bound.ratio_regressed_high - ratio if ratio < 1 else ratio - bound.ratio_regressed_low
    p_value = min(float(2 * ndtr(-NORMAL * abs(1 - ratio) / max(reach, 1e-12))) * tests, 1.0)
    status = status_of(ratio, ratio < tau, p_value)
    chance = say("") if status == "found" else say(", but the gap could be chance")
    reason = say("By regression it is {:.2f}{}.", ratio, chance) if ratio < tau else None
    return replace(
        row, p_value=p_value, below_four_fifths=bool(ratio < tau), status=status, reason=reason
    )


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

"""Each column's part in each group's gap, and the columns and sets that are proxies by that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.errors import MixedRowsError
from proxylens.gaps.panel import Effect, Estimate, Panel
from proxylens.gaps.tracking import Sides, chosen_sum_p_value, column_p_values
from proxylens.groups import Attribute
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence

_TESTS = 2
"""Single columns and chosen sums share the error rate."""
_LEANING = 1.5
"""A column with this standard score may join a set that is then tested as a whole."""
_SMALL_MEMBER = 0.15
"""A member with less than this part of the mean member's gap is left out, if that changes little."""
_LITTLE, _CLEARLY_MORE = 0.1, 1.15


class Request(NamedTuple):
    """What a study is told of the whole table, and of the search of the pieces."""

    names: Sequence[str]
    """The columns that the model reads."""
    whole: Attribute
    groups: Sequence[int]
    """Those that are compared with the reference."""
    reference: int
    exact: Mapping[str, Influence]
    """The influences of columns, where they are known without error."""
    settled: frozenset[str]
    """Columns that are witnesses or accepted already, and so join no set."""
    known: frozenset[str] | None = None
    """If given, only the drivers are described, unless some proxy has none of these columns."""


@dataclass(frozen=True)
class Proxy:
    """Columns whose contribution tracks a group, carries enough of its gap, and is not chance."""

    columns: tuple[str, ...]
    group: int
    effect: Effect
    association: float
    p_value: float
    shares: np.ndarray
    """Shape (groups,): the share of each that is on the unfavorable side of the best cut."""
    singled_out: int
    """How many studied rows are on the smaller side of it."""
    sure: bool = True
    """For estimated groups: false if the probabilities can neither confirm it nor rule it out."""
    regressed: float | None = None
    """For those, the other bound on `association`."""


@dataclass(frozen=True)
class GroupGap:
    """One group against the reference. Arrays have shape (columns,)."""

    shares: np.ndarray
    associations: np.ndarray
    """Shape (columns, bounds): for estimated groups, weighted and then regressed."""
    score_gaps: np.ndarray
    """Where it is not chance, the reference's lead in the mean contribution, in deviations of the score."""
    drivers: frozenset[str]


@dataclass(frozen=True)
class Study:
    effects: dict[str, Effect]
    gaps: dict[int, GroupGap]
    proxies: list[Proxy]


def study_gaps(panel: Panel, request: Request) -> Study:
    """It is empty for a model that reads nothing, and in the paper's mode where it cannot be made."""
    try:
        return _study(panel, request) if request.names else Study({}, {}, [])
    except MixedRowsError:
        if panel.context.criteria.beyond_syntax:
            raise
        return Study({}, {}, [])


def _study(panel: Panel, request: Request) -> Study:
    names, spread = request.names, panel.context.totals.spread
    # The search of the pieces gives no regressed gains.
    exact = request.exact if request.whole.certain else {}

    @cache
    def effect_of(name: str) -> Effect:
        effect = panel.effect([name], request.whole, name not in exact)
        if name not in exact:
            return effect
        return effect._replace(gain=exact[name].gain * spread, influence=exact[name])

    contributions = np.empty((len(names), len(panel.studied.own)))
    for i, name in enumerate(names):
        contributions[i] = panel.studied.contributions(name)
        if request.known is None:
            # Now, while the table of this column's swaps is at hand.
            effect_of(name)
    pairs = [_Pair(panel, request, contributions, effect_of, group) for group in request.groups]
    columns = _strongest([one for pair in pairs for one in pair.columns_alone()], request.reference)
    settled = request.settled.union(*(one.columns for one in columns if one.sure))
    sets = _strongest([one for pair in pairs for one in pair.sets(settled)], request.reference)
    kept, known = list(range(len(names))), request.known
    if known is not None and not any(known.isdisjoint(one.columns) for one in columns + sets):
        kept = [i for i in kept if any(names[i] in pair.drivers for pair in pairs)]
    effects = {names[i]: effect_of(names[i]) for i in kept}
    panel.studied.rest()
    return Study(effects, {pair.group: pair.gap(kept) for pair in pairs}, columns + sets)


def _strongest(proxies: list[Proxy], reference: int) -> list[Proxy]:
    """Each column or set once, for the group of whose gap it carries most."""
    by_carried = sorted(
        proxies, key=lambda one: (one.sure, abs(one.effect.carried(one.group, reference).value))
    )
    return list({one.columns: one for one in by_carried}.values())


class _Pair:
    """One group and the reference. `contributions` has shape (columns, studied rows)."""

    def __init__(
        self,
        panel: Panel,
        request: Request,
        contributions: np.ndarray,
        effect_of: Callable[[str], Effect],
        group: int,
    ) -> None:
        self._panel, self._request, self._effect_of, self.group = panel, request, effect_of, group
        self._names, self._contributions = np.array(request.names, object), contributions
        pair, brief, copies = [group, request.reference], panel.context.brief, panel.studied.copies
        if panel.people.certain:
            members = np.array([panel.people.members(i) for i in pair])
            self._sides = Sides(members[None] / members.sum(axis=1)[:, None].clip(1), copies, 0)
        else:
            # By weighting, a third group's gap shows in these two. So the regression is tested.
            self._sides = Sides(panel.parts[:, pair], copies, brief.criteria.bounds(0, 1)[-1])
        self._smaller = float(panel.effective[pair].min())
        self._leads, self._z = self._sides.lead(contributions), self._sides.z(contributions)
        self._rivals = _TESTS * len(request.groups) * brief.gap_searches
        self._p_values = column_p_values(self._z, self._smaller) * self._rivals
        self._needed = self._least_carried()
        self.drivers: set[str] = set()

    def _least_carried(self) -> float:
        context, studied = self._panel.context, self._panel.studied
        if context.task.regression:
            return context.criteria.gamma * float(studied.run.decisions[studied.donors].std())
        decided = context.totals.decided[[self.group, self._request.reference]]
        return context.criteria.least_carried(decided[:, context.task.target].sum() / decided.sum())

    def _carried(self, members: np.ndarray) -> tuple[Effect, float, float]:
        """Their effect, and the least and the most that it carries by the bounds that are judged."""
        names = self._names[members].tolist()
        if len(names) == 1:
            effect = self._effect_of(names[0])
        else:
            effect = self._panel.effect(names, self._request.whole)
        pair = self.group, self._request.reference
        regressed = effect.regressed and effect.carried_regressed(*pair)
        bounds = np.nan_to_num(
            self._panel.context.criteria.bounds(effect.carried(*pair).value, regressed)
        )
        return effect, max(bounds.min(), -bounds.max(), 0.0), np.abs(bounds).max()

    def _proxy(self, members: np.ndarray, p_value: float) -> Proxy | None:
        """These columns as one, if they pass all three tests. Notes them as drivers if they nearly matter."""
        if not p_value < ALPHA:
            return None
        effect, carried, at_most = self._carried(members)
        if at_most >= self._needed / 2:
            self.drivers.update(self._names[members])
        least, criteria = max(self._needed * (1 - 1e-9), 1e-12), self._panel.context.criteria
        if at_most < least:
            return None
        total = self._contributions[members].sum(axis=0)
        (association, cut), *others = self._sides.associations(total)
        regressed = others[0].association if others else None
        judged = reach = criteria.bounds(association, regressed)[-1]
        if others:
            # Its upper limit, since an association grows about as the square of the lead.
            reach *= (1 + NORMAL / abs(float(self._sides.z(total)))) ** 2
        if reach < criteria.epsilon:
            return None
        sure, under = carried >= least and judged >= criteria.epsilon, total <= cut
        fewer = min(len(np.unique(self._panel.studied.own[side])) for side in (under, ~under))
        columns, shares = tuple(sorted(self._names[members])), self._panel.means(under)[:-1]
        return Proxy(
            columns, self.group, effect, association, p_value, shares, fewer, bool(sure), regressed
        )

    def columns_alone(self) -> list[Proxy]:
        found = (self._proxy(np.array([i]), float(p)) for i, p in enumerate(self._p_values))
        return [one for one in found if one]

    def sets(self, settled: frozenset[str]) -> list[Proxy]:
        """At most one that works against the group, and one that works for it."""
        free = np.array([name not in settled for name in self._names])
        found = (self._set(free & (sign * self._z >= _LEANING)) for sign in (1, -1))
        return [one for one in found if one]

    def _set(self, leaning: np.ndarray) -> Proxy | None:
        """Those that differ beyond doubt; or all that lean one way, if they carry clearly more."""
        sure, members = np.flatnonzero(leaning & (self._p_values < ALPHA)), np.flatnonzero(leaning)
        found, to_beat = None, 0.0
        if len(sure) > 1 and len(kept := self._without_small(sure)) > 1:
            found = self._proxy(kept, min(self._p_values[kept].max(), self._sum_p_value(kept)))
            to_beat = _CLEARLY_MORE * self._carried(kept)[1] if found and found.sure else 0.0
        if len(members) <= max(len(sure), 1) or not self._sum_p_value(members) < ALPHA:
            return found
        kept = self._without_small(members)
        if len(kept) > 1 and self._carried(kept)[1] > to_beat:
            return self._proxy(kept, self._sum_p_value(kept)) or found
        return found

    def _sum_p_value(self, members: np.ndarray) -> float:
        z = float(self._sides.z(self._contributions[members].sum(axis=0)))
        return chosen_sum_p_value(z, len(self._names), self._smaller) * self._rivals

    def _without_small(self, members: np.ndarray) -> np.ndarray:
        leads = np.abs(self._leads[members])
        large = members[leads >= _SMALL_MEMBER * leads.mean()]
        if len(large) == len(members):
            return members
        whole, without = self._carried(members)[1], self._carried(large)[1]
        still_matters = without >= self._needed or whole < self._needed
        return large if without >= (1 - _LITTLE) * whole and still_matters else members

    def gap(self, columns: list[int]) -> GroupGap:
        """For some of the columns. Call this after the searches, which find the drivers."""
        studied = self._panel.studied
        associations = [
            [bound.association for bound in self._sides.associations(self._contributions[i])]
            for i in columns
        ]
        return GroupGap(
            _shares(self._leads, float(self._sides.lead(studied.scores)) / studied.score_scale)[
                columns
            ],
            np.array(associations or np.empty((0, 1))),
            np.where(self._p_values < ALPHA, self._leads, 0.0)[columns],
            frozenset(self.drivers),
        )


def _shares(leads: np.ndarray, gap: float) -> np.ndarray:
    """Each column's part of the gap in the mean score.

    In a sum the columns' `leads` add up to the gap. Where columns interact, what is over or short is
    shared in proportion to the size of each one's lead.
    """
    sizes = np.abs(leads) if leads.any() else np.ones(len(leads))
    parts = leads + (gap - leads.sum()) * sizes / sizes.sum()
    return parts / gap if abs(gap) > 1e-9 else np.full(len(leads), np.nan)


@dataclass(frozen=True)
class Gaps:
    context: SearchContext
    panel: Panel
    study: Study

    def effect(self, columns: Sequence[str]) -> Effect:
        """That of swapping these columns together."""
        known = {one.columns: one.effect for one in self.study.proxies}
        known |= {(name,): effect for name, effect in self.study.effects.items()}
        if (key := tuple(sorted(columns))) in known:
            return known[key]
        return self.context.on_sample(Panel.effect, self.panel, key, self.context.attribute)

    def proxy(self, columns: tuple[str, ...]) -> Proxy | None:
        return next((one for one in self.study.proxies if one.columns == columns), None)

    def most_carried(self, columns: tuple[str, ...]) -> tuple[int, Estimate] | None:
        """The group of whose gap these columns carry most, and how much. None if no group is compared."""
        if not self.study.gaps:
            return None
        effect, reference, proxy = self.effect(columns), self.context.reference, self.proxy(columns)
        groups = [proxy.group] if proxy else list(self.study.gaps)
        carried = [(group, effect.carried(group, reference)) for group in groups]
        # The near end of the interval keeps a small group's noise from leading.
        return max(carried, key=lambda one: 2 * abs(one[1].value) - (one[1].high - one[1].low))

"""Each column's part in each group's gap, and the columns and sets that are proxies by that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.errors import MixedRowsError
from proxylens.gaps.panel import Effect, Estimate, Panel
from proxylens.gaps.size import Sizes, least_carried
from proxylens.gaps.tracking import Sides, chosen_sum_p_value, column_p_values
from proxylens.groups.attribute import Attribute
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import NEAR, Influence
from proxylens.results.audit import Evidence

_TESTS = 2
"""Single columns and chosen sums share the error rate."""
_LEANING = 1.5
"""A column with this standard score may join a set that is then tested as a whole."""
_SMALL_MEMBER = 0.15
"""A member with less than this part of the mean member's gap is left out, if that changes little."""
_LITTLE, _CLEARLY_MORE = 0.1, 1.15
_TINY = 1e-12


class StudyRequest(NamedTuple):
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
    evidence: Callable[[Sequence[str], int], Evidence | None] | None = None
    """With a label, that of some columns in a group's gap."""

    def stands_in(self, columns: Sequence[str], group: int) -> bool:
        return self.evidence is not None and self.evidence(columns, group) == "stands_in"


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


def study_gaps(panel: Panel, request: StudyRequest) -> Study:
    """It is empty for a model that reads nothing, and in the paper's mode where it cannot be made."""
    try:
        return _study(panel, request) if request.names else Study({}, {}, [])
    except MixedRowsError:
        if panel.context.criteria.beyond_syntax:
            raise
        return Study({}, {}, [])


def _study(panel: Panel, request: StudyRequest) -> Study:
    """Try each column alone, and then sets of those that are left, for each group."""
    names, known = request.names, request.known
    contributions = np.empty((len(names), len(panel.studied.own)))
    for i, name in enumerate(names):
        contributions[i] = panel.studied.contributions(name)
        if known is None:
            # Now, while the table of this column's swaps is at hand.
            _effect(panel, request, [name])
    pairs = [_Pair(panel, request, names, contributions, group) for group in request.groups]
    alone = (pair.alone(i) for i in range(len(names)) for pair in pairs)
    columns = _strongest(list(filter(None, alone)), request)
    settled = request.settled.union(*(proxy.columns for proxy in columns if proxy.sure))
    together = (pair.together(settled, sign) for pair in pairs for sign in (1, -1))
    sets = _strongest(list(filter(None, together)), request)
    if request.evidence:
        columns, sets = _by_evidence(request, pairs, columns, sets)
    kept = list(range(len(names)))
    if known is not None and not any(known.isdisjoint(proxy.columns) for proxy in columns + sets):
        kept = [i for i in kept if any(names[i] in pair.drivers for pair in pairs)]
    effects = {names[i]: _effect(panel, request, [names[i]]) for i in kept}
    effects |= {proxy.columns[0]: proxy.effect for proxy in columns if proxy.columns[0] in effects}
    panel.rest()
    return Study(effects, {pair.group: pair.gap(kept) for pair in pairs}, columns + sets)


def _effect(panel: Panel, request: StudyRequest, names: Sequence[str]) -> Effect:
    # The search of the pieces gives no regressed gains.
    exact = request.exact.get(names[0]) if len(names) == 1 and request.whole.certain else None
    effect = panel.effect(names, request.whole, exact is None)
    if exact is None:
        return effect
    gain = exact.gain * panel.context.totals.spread
    return effect._replace(gain=gain, influence=exact, noise=0 * gain)


def _strongest(proxies: list[Proxy], request: StudyRequest) -> list[Proxy]:
    """Each column or set once: for a group that it stands in for, and of whose gap it carries most."""

    def strength(proxy: Proxy) -> tuple[bool, bool, float]:
        carried = proxy.effect.carried(proxy.group, request.reference).value
        return proxy.sure, request.stands_in(proxy.columns, proxy.group), abs(carried)

    return list({proxy.columns: proxy for proxy in sorted(proxies, key=strength)}.values())


def _by_evidence(
    request: StudyRequest, pairs: list["_Pair"], columns: list[Proxy], sets: list[Proxy]
) -> tuple[list[Proxy], list[Proxy]]:
    """The sets split by their members' evidence, and the columns with those added that stand in."""
    of_group = {pair.group: pair for pair in pairs}
    parts = [part for proxy in sets for part in of_group[proxy.group].split(proxy)]
    standing = [part for part in parts if part.sure and request.stands_in(part.columns, part.group)]
    named = {name for part in standing for name in part.columns}
    added = (
        pair.alone(i, stands_in=True)
        for pair in pairs
        for i, name in enumerate(request.names)
        if name not in named and request.stands_in([name], pair.group)
    )
    proxies = _strongest([*columns, *parts, *filter(None, added)], request)
    return [p for p in proxies if len(p.columns) == 1], [p for p in proxies if len(p.columns) > 1]


class _Pair:
    """One group and the reference. `values` are the contributions of `names`, by studied rows."""

    def __init__(
        self,
        panel: Panel,
        request: StudyRequest,
        names: Sequence[str],
        values: np.ndarray,
        group: int,
    ) -> None:
        """Test each of the columns `names`, whose contributions are the rows of `values`."""
        self._panel, self._request, self.group = panel, request, group
        self._names, self._contributions = np.array(names, object), values
        pair, brief, copies = [group, request.reference], panel.context.brief, panel.studied.copies
        if panel.people.certain:
            members = np.array([panel.people.members(i) for i in pair])
            self._sides = Sides(members[None] / members.sum(axis=1)[:, None].clip(1), copies, 0)
        else:
            # By weighting, a third group's gap shows in these two. So the regression is tested.
            self._sides = Sides(panel.parts[:, pair], copies, brief.criteria.bounds(0, 1)[-1])
        self._smaller = float(panel.effective[pair].min())
        self._leads, self._z = self._sides.lead(values), self._sides.z(values)
        self._rivals = _TESTS * len(request.groups) * brief.gap_searches
        self._p_values = column_p_values(self._z, len(request.names), self._smaller) * self._rivals
        variances = 1 / panel.effective[pair].clip(1)
        self._z_noise = float(np.average(panel.unseen[pair], weights=variances) ** 0.5) + _TINY
        """The error that a sample of the rows gives a standard score."""
        self._margins: list[float] = []
        """For each proxy that was tried, by how many sampling errors it passes its worst test."""
        self._needed = least_carried(panel, group, request.reference, panel.context.task.target)
        self.drivers: set[str] = set()

    def _carried(self, members: np.ndarray) -> tuple[Effect, float, float]:
        """Their effect, and the least and the most that it carries by the bounds that are judged."""
        effect = _effect(self._panel, self._request, self._names[members].tolist())
        pair = self.group, self._request.reference
        regressed = effect.regressed and effect.carried_regressed(*pair)
        bounds = np.nan_to_num(
            self._panel.context.criteria.bounds(effect.carried(*pair).value, regressed)
        )
        return effect, max(bounds.min(), -bounds.max(), 0.0), np.abs(bounds).max()

    def _proxy(self, members: np.ndarray, p_value: float, stands_in: bool = False) -> Proxy | None:
        """These columns as one, if they pass three tests: of chance, of the gap carried and of association.

        A column that `stands_in` need only carry half as much, whatever its association. Columns are
        noted as drivers if they nearly matter.
        """
        tests = self._rivals * len(self._request.names)
        by_chance = (ndtri(ALPHA / tests) - ndtri(min(p_value / tests, 1))) / self._z_noise
        if by_chance < -NEAR:
            return None
        effect, carried, at_most = self._carried(members)
        if p_value < ALPHA and at_most >= self._needed / 2:
            self.drivers.update(self._names[members])
        least = max(self._needed * (0.5 if stands_in else 1) * (1 - 1e-9), _TINY)
        noise = np.hypot(*effect.noise[[self.group, self._request.reference]]) + _TINY
        if (by_carried := (at_most - least) / noise) < -NEAR:
            return None
        proxy, criteria = self._described(members, p_value), self._panel.context.criteria
        judged = criteria.bounds(proxy.association, proxy.regressed)[-1]
        reach, by_association = (np.inf, np.inf) if stands_in else self._reach(members, judged)
        self._margins.append(min(by_chance, by_carried, by_association))
        if not (p_value < ALPHA and at_most >= least and reach >= criteria.epsilon):
            return None
        return replace(
            proxy, sure=bool(carried >= least and (stands_in or judged >= criteria.epsilon))
        )

    def _total(self, members: np.ndarray) -> np.ndarray:
        """Shape (studied rows,): what these columns contribute, as its association is measured.

        Where only decisions are known, a swap shows nothing of most people, which hides how closely
        the columns track the group. So it is also taken by the values that people have.
        """
        total, studied = self._contributions[members].sum(axis=0), self._panel.studied
        if not studied.pool.has_only_decisions:
            return total
        by_value = np.sum(
            [studied.by_value(self._names[i], self._contributions[i]) for i in members], axis=0
        )
        return max(total, by_value, key=lambda x: self._sides.associations(x)[-1].association)

    def _reach(self, members: np.ndarray, association: float) -> tuple[float, float]:
        """The most that their association may be, and by how many sampling errors that is over epsilon."""
        total = self._total(members)
        z, epsilon = abs(float(self._sides.z(total))), self._panel.context.criteria.epsilon
        if not self._panel.people.certain:
            # Its upper limit, since an association grows about as the square of the lead.
            association *= (1 + NORMAL / z) ** 2
        # The root of an association is about the lead, in deviations, over the root of 8.
        error = abs(self._sides.lead(total)) / z / total.std() * self._z_noise
        return association, (np.sqrt(8 * association) - np.sqrt(8 * epsilon)) / (error + _TINY)

    def _described(self, members: np.ndarray, p_value: float) -> Proxy:
        """These columns as one, whether or not they pass the tests."""
        total = self._total(members)
        (association, cut), *others = self._sides.associations(total)
        under, once = total <= cut, 1 / self._panel.studied.copies
        return Proxy(
            columns=tuple(sorted(self._names[members])),
            group=self.group,
            effect=self._carried(members)[0],
            association=association,
            p_value=p_value,
            shares=self._panel.means(under)[:-1],
            singled_out=min(round(once[side].sum()) for side in (under, ~under)),
            regressed=others[0].association if others else None,
        )

    def split(self, proxy: Proxy) -> list[Proxy]:
        """A set's members by their evidence, so that a stand-in cannot hide among real predictors.

        Each part is a proxy as the set was. Members that are open alone are weighed together.
        """
        evidence, parts = self._request.evidence, dict[Evidence | None, list[str]]()
        assert evidence is not None
        for name in proxy.columns:
            parts.setdefault(evidence([name], self.group), []).append(name)
        if undecided := parts.pop("open", None):
            parts.setdefault(evidence(undecided, self.group), []).extend(undecided)
        if len(parts) == 1:
            return [proxy]
        members = (np.flatnonzero(np.isin(self._names, names)) for names in parts.values())
        return [replace(self._described(some, proxy.p_value), sure=proxy.sure) for some in members]

    def _closer(self, columns: np.ndarray, fragile: bool) -> "_Pair | None":
        """A closer look at these columns, if a proxy was near a limit, or possible and `fragile`."""
        margins, self._margins = np.array(self._margins), []
        fragile |= self._panel.effort == 1 and not self._panel.people.certain
        near = (margins > -NEAR) & ((margins < NEAR) | fragile)
        if not (near.any() and (panel := self._panel.closer)):
            return None
        values = np.array(list(map(panel.studied.contributions, self._names[columns])))
        return _Pair(panel, self._request, self._names[columns].tolist(), values, self.group)

    def alone(self, column: int, stands_in: bool = False) -> Proxy | None:
        found = self._proxy(members := np.array([column]), float(self._p_values[column]), stands_in)
        if self._names[column] in self._request.settled:
            self._margins.clear()
        return closer.alone(0, stands_in) if (closer := self._closer(members, False)) else found

    def together(self, settled: frozenset[str], sign: int) -> Proxy | None:
        """A set that works against the group; or with a `sign` of -1, for it."""
        lean = np.where([name in settled for name in self._names], -np.inf, sign * self._z)
        found, leaning = self._set(lean >= _LEANING), np.flatnonzero(lean >= _LEANING)
        # Many small things choose the members, so a seeded look never does, nor one unsure who is small.
        leads = np.abs(self._leads[leaning])
        spare = np.abs(leads - _SMALL_MEMBER * leads.sum() / max(len(leads), 1)) * lean[leaning]
        fragile = self._panel.effort == 1 or bool((spare < NEAR * self._z_noise * leads).any())
        closer = self._closer(np.flatnonzero(lean >= _LEANING - NEAR * self._z_noise), fragile)
        return closer.together(settled, sign) if closer else found

    def _set(self, leaning: np.ndarray) -> Proxy | None:
        """Those that differ beyond doubt; or all that lean one way, if they carry clearly more."""
        sure, members = np.flatnonzero(leaning & (self._p_values < ALPHA)), np.flatnonzero(leaning)
        found, to_beat = None, 0.0
        if len(sure) > 1 and len(kept := self._without_small(sure)) > 1:
            found = self._proxy(kept, min(self._p_values[kept].max(), self._sum_p_value(kept)))
            to_beat = _CLEARLY_MORE * self._carried(kept)[1] if found and found.sure else 0.0
        if len(members) <= max(len(sure), 1):
            return found
        if not (p_value := self._sum_p_value(members)) < ALPHA:
            return self._proxy(members, p_value) or found
        kept = self._without_small(members)
        if len(kept) > 1 and self._carried(kept)[1] > to_beat:
            return self._proxy(kept, self._sum_p_value(kept)) or found
        return found

    def _sum_p_value(self, members: np.ndarray) -> float:
        z = float(self._sides.z(self._contributions[members].sum(axis=0)))
        return chosen_sum_p_value(z, len(self._request.names), self._smaller) * self._rivals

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
            [bound.association for bound in self._sides.associations(self._total(np.array([i])))]
            for i in columns
        ]
        return GroupGap(
            _shares(
                self._leads, float(self._sides.lead(studied.scores)) / studied.pool.score_scale
            )[columns],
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
    sizes: Sizes

    def effect(self, columns: Sequence[str]) -> Effect:
        """That of swapping these columns together."""
        known = {proxy.columns: proxy.effect for proxy in self.study.proxies}
        known |= {(name,): effect for name, effect in self.study.effects.items()}
        if (key := tuple(sorted(columns))) in known:
            return known[key]
        return self.context.on_sample(Panel.effect, self.panel, key, self.context.attribute)

    def proxy(self, columns: tuple[str, ...]) -> Proxy | None:
        return next((proxy for proxy in self.study.proxies if proxy.columns == columns), None)

    def most_carried(self, columns: tuple[str, ...]) -> tuple[int, Estimate] | None:
        """The group of whose gap these columns carry most, and how much. None if no group is compared."""
        if not self.study.gaps:
            return None
        effect, reference, proxy = self.effect(columns), self.context.reference, self.proxy(columns)
        groups = [proxy.group] if proxy else list(self.study.gaps)
        carried = [(group, effect.carried(group, reference)) for group in groups]
        # The near end of the interval keeps a small group's noise from leading.
        return max(
            carried, key=lambda entry: 2 * abs(entry[1].value) - (entry[1].high - entry[1].low)
        )

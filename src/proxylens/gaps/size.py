"""How much some columns matter to the groups: the gap that they carry, or the decisions that they turn."""

from collections.abc import Callable, Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.proportions import NORMAL
from proxylens.gaps.panel import Effect, Panel
from proxylens.groups.attribute import Attribute
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import NEAR

_ROWS_OF_ALL_GROUPS, _FEWEST_ROWS, _MOST_ROWS = 2_000, 100, 500
_FEW_COLUMNS = 3
"""In a piece of more, as in a hidden unit, the luck is mostly that of columns which track nothing."""
_RAREST = 0.1
_HOLDERS, _PROBES, _FEW_KEPT = 1_000, 8, 0.25
"""The values of so many of each group are tried on so many people, of whom few may keep their outcome."""
_DONORS = 16
"""At a first look, how many donors each row meets from each half of a group."""


class Size(NamedTuple):
    """Arrays have shape (groups,), and hold 0 for a group that is not compared with the reference."""

    by_group: np.ndarray
    """The larger of what the columns carry, without its sign, and `turned`."""
    turned: np.ndarray
    """The share of people whose decision depends on which of the two the columns come from."""
    part_of_bar: float
    """The most that any group's size could be, over its bar. Infinite if it cannot be under 1."""
    tracked: frozenset[int]
    """The groups for which `part_of_bar` also allows for the luck of who is in the table."""


class Sizes:
    """Measures the sizes of columns in one search, each once."""

    def __init__(self, context: SearchContext, accepted: Set[str]) -> None:
        self.panel, self.accepted = Panel(context), accepted
        self._known: dict[frozenset[str], Size] = {}

    def of(self, columns: Iterable[str], tracked: Set[int] = frozenset()) -> Size:
        """That of these columns together. Accepted ones do not count, unless all of them are.

        To judge it against the bar, give the groups that the columns track. Else one look is taken.
        """
        context, key = self.panel.context, frozenset(columns)
        if key not in self._known or (tracked and not tracked <= self._known[key].tracked):
            accepted = frozenset() if key <= self.accepted else self.accepted
            arguments = context.attribute, sorted(key), accepted, frozenset(tracked)
            self._known[key] = context.on_sample(_size_of, self.panel, *arguments)
        return self._known[key]

    def rest(self) -> None:
        """Free the memory that measuring took."""
        if "studied" in vars(self.panel):
            self.panel.rest()


def _size_of(
    panel: Panel,
    whole: Attribute,
    columns: Sequence[str],
    accepted: Set[str],
    tracked: frozenset[int],
) -> Size:
    """The size of `columns`, beyond that of the `accepted` ones among them. `whole` is the whole table's.

    It is taken again from more pairs for as long as sampling could put it on either side of the bar.
    """
    reference = panel.context.reference
    groups = [group for group in whole.large.tolist() if group != reference]
    by_group, turned = np.zeros((2, len(whole.labels)))
    if not groups:
        return Size(by_group, turned, np.inf, tracked)
    free = [name for name in columns if name not in accepted]
    bars = np.array([_bar(panel, group, reference) for group in groups]).clip(1e-300)
    is_wary = np.isin(groups, list(tracked)) & (len(columns) <= _FEW_COLUMNS)

    def measured(measure: Callable[[Panel], np.ndarray], look: Panel, closely: bool) -> np.ndarray:
        """Shape (2, groups): a figure, and the most that it could be."""
        value, with_luck, noise = measure(look)
        most = np.where(is_wary, with_luck, value) + NEAR * noise
        is_near = (value - NEAR * noise < bars).all() and (most >= bars).any()
        if closely and is_near and look.closer:
            return measured(measure, look.closer, closely)
        return np.array([value, most])

    is_judged = bool(tracked) and tracked.issubset(groups)
    carried = measured(
        lambda look: _carried(look, whole, columns, accepted, groups), panel, is_judged
    )
    is_open = is_judged and bool((carried[1] < bars).all())
    turning = measured(lambda look: _turned(look, whole, free, groups), panel, is_open)
    (by_group[groups], most), turned[groups] = np.maximum(carried, turning), turning[0]
    part_of_bar = float((most / bars).max()) if is_open else np.inf
    if part_of_bar < 1 and is_wary.any() and _shuts_out(panel, free, tracked):
        part_of_bar = np.inf
    return Size(by_group, turned, part_of_bar, tracked)


def _shuts_out(panel: Panel, columns: Sequence[str], groups: Set[int]) -> bool:
    """Whether some values take an outcome from most who have it, and mostly one group holds them.

    A rule that refuses one small area is no slight use, however few of the group live there.
    """
    studied, context = panel.studied, panel.context
    task, decisions = context.task, panel.run.decisions[studied.numbers[studied.own]]
    mixed = panel.rows.mixing(studied.numbers[studied.own], 5)
    most = _FEWEST_ROWS if panel.program.slow else _HOLDERS
    sides = [*groups, context.reference]
    places = np.unique(
        np.concatenate([mixed[panel.people.members(side)[mixed] > 0][:most] for side in sides])
    )
    shares = np.array([panel.people.members(side)[places] for side in sides], float)
    for outcome in [task.target] if task.named and task.outcomes else range(len(task.outcomes)):
        holders = mixed[decisions[mixed] == outcome]
        if not len(holders):
            continue
        holders = holders[np.argsort(studied.scores[holders].round(9), kind="stable")]
        probes = studied.own[holders[(2 * np.arange(_PROBES) + 1) * len(holders) // (2 * _PROBES)]]
        pairs = probes.repeat(len(places)), np.tile(studied.own[places], _PROBES)
        kept = (studied.pool.swaps.of(columns).decisions(*pairs) == outcome).reshape(_PROBES, -1)
        *held, usual = shares @ (kept.mean(axis=0) <= _FEW_KEPT) / shares.sum(axis=1).clip(1e-12)
        if max(held) >= 2 * usual + context.criteria.delta:
            return True
    return False


def least_carried(panel: Panel, group: int, reference: int, outcome: int) -> float:
    """The bar: the part of the gap between two groups that counts, in the rate of this outcome."""
    context, rows = panel.context, panel.rows
    if context.task.regression:
        outputs = rows.run.decisions[rows.even_rows]
        # A few huge prices must not raise the bar past what matters to everyone else.
        usual = outputs.mean() / 2 if context.totals.span[0] > 0 else np.inf
        return context.criteria.gamma * float(min(outputs.std(), usual))
    decided = context.totals.decided[[group, reference]]
    return context.criteria.least_carried(decided[:, outcome].sum() / decided.sum())


def _bar(panel: Panel, group: int, reference: int) -> float:
    """If nobody said which outcome is the favorable one, the lowest bar of any that the groups get."""
    task, decided = panel.context.task, panel.context.totals.decided[[group, reference]]
    outcomes = [] if task.named else np.flatnonzero(decided.any(axis=0)).tolist()
    return min(least_carried(panel, group, reference, i) for i in outcomes or [task.target])


def _carried(
    panel: Panel, whole: Attribute, columns: Sequence[str], accepted: Set[str], groups: list[int]
) -> np.ndarray:
    """Shape (3, groups): what is carried, its upper limit over people, and its error over donors.

    It is the most by any bound that is judged, and of any outcome.
    """
    reference, criteria = panel.context.reference, panel.context.criteria

    def figures(effect: Effect) -> np.ndarray:
        """Shape (bounds, 3, groups), with the errors squared."""
        variance, noise = effect.variance, effect.noise**2
        weighted = [
            effect.gain[groups] - effect.gain[reference],
            variance[groups] + variance[reference],
            noise[groups] + noise[reference],
        ]
        if effect.regressed is None:
            return np.array([weighted])
        # The regression tells as much as fewer people of known group would.
        means, wider = (
            effect.regressed.means,
            panel.effective[:-1] / effect.regressed.informed.clip(1),
        )
        errors = (
            x[groups] * wider[groups] + x[reference] * wider[reference] for x in (variance, noise)
        )
        return np.array(criteria.bounds(weighted, [means[groups] - means[reference], *errors]))

    def of_outcomes(names: Sequence[str]) -> np.ndarray:
        effect = panel.effect(names, whole)
        return np.concatenate([figures(each) for each in effect.by_outcome or [effect]])

    gap, variance, noise = of_outcomes(columns).swapaxes(0, 1)
    if excused := [name for name in columns if name in accepted]:
        # The rest of the gap, so that a column which works only beside an accepted one counts.
        excused_gap, _, excused_noise = of_outcomes(excused).swapaxes(0, 1)
        gap, noise = gap - excused_gap, noise + excused_noise
    return np.max([np.abs(gap), np.abs(gap) + NORMAL * variance**0.5, noise**0.5], axis=1)


def _turned(
    panel: Panel, whole: Attribute, columns: Sequence[str], groups: list[int]
) -> np.ndarray:
    """Shape (3, groups): the share that is turned, the same with noise counted as size, and their error.

    The first takes each row's sign from one half of the donors and its value from the other, so it
    errs low where the second errs high. Each is the larger by any bound that is judged.
    """
    context, reference = panel.context, panel.context.reference
    needed = [*groups, reference] if whole.certain else list(range(len(whole.labels)))
    chances = _chances(panel, whole, columns, needed)
    sizes = whole.sizes[:-1]
    regressed = None if whole.certain else whole.regressed(chances * sizes) / sizes
    # With outcomes, whoever leaves one of them joins another.
    scale, found = 1.0 if context.task.regression else 0.5, []
    for bound in context.criteria.bounds(chances, regressed):
        first, second = bound[..., groups] - bound[..., [reference]]
        crossed = scale * (np.sign(first) * second + np.sign(second) * first).sum(axis=1) / 2
        inflated, rows = scale * np.abs(first + second).sum(axis=1) / 2, len(first)
        # Neighbours in score show the error. But if few rows can be turned, none may be among them.
        unmet = (context.totals.spread if context.task.regression else 0.5) / rows
        error = np.sqrt((np.diff(crossed, axis=0) ** 2).mean(axis=0) / 2 / rows + unmet**2)
        found.append([crossed.mean(axis=0).clip(0), inflated.mean(axis=0), error])
    return np.max(found, axis=0)


def _effort(panel: Panel, groups: int) -> tuple[int, int]:
    """How many rows are tried, and how many donors each meets from each half of a group."""
    rows = np.clip(_ROWS_OF_ALL_GROUPS // groups, _FEWEST_ROWS, _MOST_ROWS)
    rows, closeness = _FEWEST_ROWS if panel.program.slow else rows, round(panel.effort**0.5)
    # Few rows are near a rare decision, so each closer look makes up for half of that.
    scarcity = max(panel.context.criteria.rarity, _RAREST) ** (-np.log2(closeness) / 2)
    return int(rows * closeness * scarcity), _DONORS * closeness


def _chances(
    panel: Panel, whole: Attribute, columns: Sequence[str], groups: list[int]
) -> np.ndarray:
    """Shape (2, rows, outcomes, all groups): each one's chance with donors from each half of `groups`.

    The rows are evenly spaced in their scores. A regression has one outcome: its mean output.
    """
    studied, task = panel.studied, panel.context.task
    swap, random = studied.pool.swaps.of(columns), np.random.default_rng(panel.effort)
    count, each = _effort(panel, len(groups))
    weights, people = panel.stands_for(whole.sizes), np.unique(studied.own)
    people = people[panel.rows.mixing(studied.numbers[people], 4)]

    def evenly(among: np.ndarray, shares: np.ndarray, places: np.ndarray) -> np.ndarray:
        running = np.bincount(studied.own, shares)[among].cumsum()
        return among[np.searchsorted(running, places * running[-1])]

    scores = np.bincount(studied.own, studied.scores / studied.copies)[people]
    by_score = people[np.argsort(scores.round(9), kind="stable")]
    rows = evenly(by_score, weights, (np.arange(count) + 0.5) / count)
    # Donors that are evenly spaced in their effect on a score give a far steadier mean than random ones.
    probes = rows[count // 2 :][:2]
    effects = np.sum([swap.toward_target(np.full_like(people, row), people) for row in probes], 0)
    outcomes = max(len(task.outcomes), 1)
    chances = np.zeros((2, count, outcomes, len(whole.labels)))
    for half in (0, 1):
        places = (np.arange(each) + 1 - random.random((count, 1))) / each
        for group in groups:
            shares = weights * panel.people.members(group)
            members = np.flatnonzero(np.bincount(studied.own, shares)[people])
            members = members[half::2] if len(members) > 1 else members
            if not len(members):
                continue
            ordered = people[members[np.argsort(effects[members].round(9), kind="stable")]]
            new = swap.decisions(rows.repeat(each), evenly(ordered, shares, places.ravel()))
            if task.regression:
                moves = panel.compare(studied.numbers[rows].repeat(each), new)[1]
                given = moves[:, None] * panel.context.totals.spread
            else:
                given = new[:, None] == np.arange(outcomes)
            chances[half, ..., group] = given.reshape(count, each, outcomes).mean(axis=1)
    return chances

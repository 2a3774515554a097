"""The rows on which gaps are studied, and what swapping columns does to each of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import NORMAL
from proxylens.gaps.studied import Pool, Studied
from proxylens.groups.attribute import Attribute
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Membership
from proxylens.groups.population import Population
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import CLOSER, Influence, influences
from proxylens.measures.reader import Reader
from proxylens.program import TreeRun
from proxylens.tables.codes import representatives

WHOLE_TABLE = 20_000
"""A table with no more rows is studied whole."""
ALL_PAIRS = 600
"""In a table with no more rows, every row is tried with every donor."""
_PANEL_ROWS, _FEWEST_OF_A_GROUP, _MOST_OF_A_GROUP = 16_000, 400, 8_000
_PAIRS, _EXACT_PAIRS = 40_000, 60_000
_DONORS = 8_000
_GOLDEN = (5**0.5 - 1) / 2
"""Steps of this size spread the copies of a row most evenly over the turns."""
_SLOW_ROWS = 1_500
"""For a model that is slow to run, the most rows, and pairs, of a group."""


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


class Effect(NamedTuple):
    """What swapping some columns together does. Arrays have shape (groups,)."""

    gain: np.ndarray
    """How each group's favorable rate moves; for a regression, its mean output, the favorable way."""
    variance: np.ndarray
    """Of `gain`, over samples of such people and of donors."""
    influence: Influence
    regressed: Regressed | None = None
    """For estimated groups, the other bound on `gain`, which then comes from weighting."""
    past_median: Sequence["Effect"] = ()
    """For a regression that is not positive, the effects on the shares below and above the median."""
    noise: np.ndarray = np.zeros(1)
    """The standard error of `gain` as an estimate of what every row with every donor would give."""
    by_outcome: Sequence["Effect"] = ()
    """With over two outcomes, the effect on the rate of each."""

    def reversed(self) -> "Effect":
        """That on the other of two outcomes."""
        regressed = self.regressed and self.regressed._replace(means=-self.regressed.means)
        return self._replace(gain=-self.gain, regressed=regressed)

    def carried_regressed(self, group: int, reference: int) -> float:
        if self.regressed is None:
            return np.nan
        return float(self.regressed.means[group] - self.regressed.means[reference])

    def carried(self, group: int, reference: int) -> Estimate:
        """By how much the swap shrinks the reference's lead over the group."""
        value = float(self.gain[group] - self.gain[reference])
        margin = NORMAL * float(np.sqrt(self.variance[group] + self.variance[reference]))
        return Estimate(value, value - margin, value + margin)


class Panel(Reader):
    """All the rows of a small table. Of a large one, a sample with enough of every group.

    It runs the model on its own rows, and on an even sample of the table as donors. With weights,
    it is the panel of the table with its rows repeated.
    """

    def __init__(self, context: SearchContext, coarser: "Panel | None" = None) -> None:
        super().__init__(context)
        self._coarser, self._effects = coarser, dict[tuple[str, ...], Effect]()
        self.effort: int = coarser.effort * CLOSER if coarser else 1

    @cached_property
    def closer(self) -> "Panel | None":
        """One with more rows and pairs, for a figure that is near its limit."""
        most = CLOSER if self.program.slow else CLOSER**2
        return Panel(self.context, self) if self.effort < most else None

    def _mixing(self, rows: np.ndarray, purpose: int) -> np.ndarray:
        """An order for these numbers of rows, the same for every column. Only a first look is seeded."""
        random = np.random.default_rng([self.context.brief.seed, purpose])
        return self.rows.mixing(rows, purpose) if self._coarser else random.permutation(len(rows))

    def rest(self) -> None:
        """Free the memory of the swaps and of closer looks."""
        self.studied.pool.rest()
        vars(self).pop("closer", None)

    @cached_property
    def unseen(self) -> np.ndarray:
        """Shape (groups + 1,): the share of each group's rows that is not studied."""
        return 1 - 1 / self.means(self.stands_for(self.population.sizes)).clip(1)

    @cached_property
    def studied(self) -> Studied:
        """The rows, and their donors. All attributes of the whole table share one pool of them."""
        rows, shared, even = self._chosen(self.population), self.rows.shared, self.rows.even_rows
        coarser = self._coarser
        if coarser and max(len(rows), len(even)) <= coarser.effort * self._few:
            return coarser.studied
        whole = [population for population in shared.populations if population.segment is None]
        if self.population.segment is not None:
            whole = []
        # The swaps of deep trees take so long to prepare that they are kept for one attribute too.
        keep = len(whole) > 1 or (isinstance(self.run, TreeRun) and self.run.cells.are_deep)

        def pool() -> Pool:
            others = (self._chosen(other) for other in whole if other is not self.population)
            is_all = len(even) <= self.effort * self._few
            donors = (
                even if is_all else np.sort(even[self._mixing(even, 1)[: self.effort * _DONORS]])
            )
            return Pool(self, np.concatenate([rows, *others]), donors, keep)

        return Studied(shared.once(("pool", self.effort), pool) if keep and whole else pool(), rows)

    @property
    def _few(self) -> int:
        """The most rows that a first look takes whole."""
        return 2 * _SLOW_ROWS if self.program.slow else WHOLE_TABLE

    def _chosen(self, population: Population) -> np.ndarray:
        """Rising numbers of rows. Each group takes its first in one order, so that attributes overlap."""
        strata = list(map(population.repeated, population.strata()))
        if sum(map(len, strata)) <= self.effort * self._few:
            return np.sort(np.concatenate(strata))
        most = np.clip(_PANEL_ROWS // len(population.labels), _FEWEST_OF_A_GROUP, _MOST_OF_A_GROUP)
        most = self.effort * (min(most, _SLOW_ROWS) if self.program.slow else most)
        count = len(self.run.frame)
        turns = self.rows.shared.once(
            ("turns", self.effort > 1),
            lambda: np.argsort(self._mixing(np.arange(count), 0)) / count,
        )

        def first(rows: np.ndarray) -> np.ndarray:
            copy = (
                np.arange(len(rows)) - np.searchsorted(rows, rows)
                if population.weights() is not None
                else 0
            )
            keys = (turns[rows] + copy * _GOLDEN) % 1
            return rows if len(rows) <= most else rows[np.argpartition(keys, most)[:most]]

        return np.sort(np.concatenate(list(map(first, strata))))

    @cached_property
    def people(self) -> Population:
        """Who the studied rows are, with each counted once."""
        return self.population.among(self.studied.numbers[self.studied.own]).unweighted()

    @cached_property
    def effective(self) -> np.ndarray:
        """Shape (groups + 1,): each group's effective size, which is less where rows are repeated."""
        copies, by_group = self.studied.copies, self.people.sum_by_group
        return by_group(np.ones(len(copies))) ** 2 / by_group(copies).clip(1)

    def stands_for(self, sizes: np.ndarray) -> np.ndarray:
        """Shape (studied rows,): how many rows each stands for, in a table with these groups' `sizes`."""
        if not self.people.certain:
            sizes = replace(self.population, _chances=None).alone().sizes
        return self.people.for_each_row(sizes / self.people.held.clip(1))

    def means(self, values: np.ndarray) -> np.ndarray:
        """From shape (studied rows,) to (groups + 1,). Estimated groups have the weighted bound."""
        people = self.people
        weights = np.ones(len(values)) if people.certain else self.stands_for(people.sizes)
        return people.sum_by_group(values * weights) / people.sum_by_group(weights).clip(1e-12)

    @cached_property
    def parts(self) -> np.ndarray:
        """Shape (2, groups, studied rows): each one's part in each weighted mean, and in each regressed."""
        chances = Membership.of(self.people).shares()
        weighted = chances.T * self.stands_for(self.people.sizes)
        sizes = weighted.sum(axis=1)
        studied = replace(self.people, sizes=np.append(sizes, 0), products=weighted @ chances)
        return np.array([weighted, studied.regressed(weighted.T).T]) / sizes[:, None].clip(1e-12)

    def effect(self, names: Sequence[str], whole: Attribute, exact: bool = True) -> Effect:
        """`whole` is the whole table's. Without `exact`, even a tiny table is only sampled."""
        key = tuple(sorted(names))
        if key not in self._effects:
            self._effects[key] = self._measured(key, whole, exact)
        return self._effects[key]

    def closest_effect(self, names: Sequence[str], whole: Attribute) -> Effect:
        closer = self.closer
        return closer.closest_effect(names, whole) if closer else self.effect(names, whole)

    def _measured(self, names: Sequence[str], whole: Attribute, exact: bool) -> Effect:
        """Swap the columns for each pair of a row and a donor, and add up what that changes."""
        studied, totals, sizes = self.studied, self.context.totals, whole.sizes
        every_pair = self._every_pair(names, exact)
        position, donors, weights = every_pair or self._some_pairs
        rows = studied.own[position]
        old, new = (
            self.run.decisions[studied.numbers][rows],
            studied.pool.swaps.of(names).decisions(rows, donors),
        )
        moved = np.flatnonzero(new != old)

        def by_row(moves: np.ndarray) -> np.ndarray:
            return np.bincount(position[moved], weights[moved] * moves, len(studied.own))

        def of_moves(moves: np.ndarray) -> Effect:
            effect = self._of_gains(by_row(moves), whole, influence)
            squares = by_row(0.0 * moves if every_pair else weights[moved] * moves**2)
            of_pairs = (self.means(squares) / self.effective.clip(1))[:-1]
            return effect._replace(noise=np.sqrt(of_pairs + effect.variance * self.unseen[:-1]))

        changes, gains = self.compare(studied.numbers[rows[moved]], new[moved])
        change, gain = self.means(by_row(changes)), self.means(by_row(gains))
        (influence,) = influences(whole, (change * sizes)[:, None], (gain * sizes)[:, None])
        if not every_pair or len(studied.own) < sizes.sum():
            people = self.people.held.clip(1)
            error = NORMAL * float(np.sqrt(((sizes / sizes.sum()) ** 2 * change / people).sum()))
            influence = replace(influence, error=error, ceiling=influence.most + error)
        effect = of_moves(gains * totals.spread)
        if (outcomes := len(self.context.task.outcomes)) > 2:
            arrivals = (1.0 * (new[moved] == i) - (old[moved] == i) for i in range(outcomes))
            return effect._replace(by_outcome=list(map(of_moves, arrivals)))
        if not self.context.task.regression or totals.span[0] > 0:
            return effect
        crossings = (
            1.0 * totals.past_median(new[moved], side) - totals.past_median(old[moved], side)
            for side in (0, 1)
        )
        return effect._replace(past_median=list(map(of_moves, crossings)))

    def _of_gains(self, gained: np.ndarray, whole: Attribute, influence: Influence) -> Effect:
        """From what each studied row gains, of shape (studied rows,)."""
        if not whole.certain:
            return self._of_estimated(gained, whole.sizes, influence)
        population, people = self.people, self.people.held.clip(1)
        gain = population.sum_by_group(gained) / people
        # The copies of a row that its weight makes are one observation, so their errors add up.
        errors = gained - population.for_each_row(gain)
        spread = population.sum_by_group(errors * self.studied.over_copies(errors))
        variance = spread * (self.effective / people) / (self.effective - 1).clip(1) / people
        return Effect(gain[:-1], variance[:-1], influence)

    def _of_estimated(self, gained: np.ndarray, sizes: np.ndarray, influence: Influence) -> Effect:
        """With means that are weighted by the probabilities, and regressed on them."""
        everyone = np.ones(len(gained), bool)
        membership = Membership.of(self.people, self.stands_for(sizes))
        people, summed = membership.totals(everyone), self.studied.over_copies(gained)
        gain = membership.totals(gained) / people
        squares, linear, constant = (
            membership.totals(x, 2) for x in (gained * summed, summed, self.studied.copies)
        )
        variance = (squares - 2 * gain * linear + gain**2 * constant).clip(0) / people**2
        products = membership.products(gained, everyone)
        assert products is not None
        return Effect(gain, variance, influence, Regressed.of(products))

    def _every_pair(self, names: Sequence[str], exact: bool) -> "Pairs | None":
        """Each row with each distinct donor, if those are few."""
        studied, count = self.studied, len(self.studied.own)
        if self.program.slow:
            return None
        most = count if exact and count <= ALL_PAIRS else self.effort * _EXACT_PAIRS // count
        patterns = np.zeros(len(studied.pool.donors), np.int64)
        for name in names:
            codes, values = studied.pool.donor_codes(name)
            if values > most:
                return None
            patterns = pd.factorize(patterns * values + codes)[0]
            if patterns.max() >= most:
                return None
        shares = np.bincount(patterns) / len(patterns)
        donors = studied.pool.donors[representatives(patterns, len(shares))]
        return Pairs(
            np.tile(np.arange(count), len(shares)), donors.repeat(count), shares.repeat(count)
        )

    @cached_property
    def _some_pairs(self) -> "Pairs":
        """About as many pairs for each group. Each row meets a stretch of the shuffled donors, or all."""
        studied, most = self.studied, _SLOW_ROWS if self.program.slow else _MOST_OF_A_GROUP
        wanted, parts = self.effort * min(_PAIRS // len(self.population.labels), most), []
        pool = studied.pool.donors[self._mixing(studied.numbers[studied.pool.donors], 2)]
        for members in filter(len, self.people.strata()):
            each = min(-(-wanted // len(members)), len(pool))
            order = self._mixing(studied.numbers[studied.own[members]], 3)
            donors = np.resize(pool, each * len(members))
            parts.append(Pairs(members[order].repeat(each), donors, np.full(len(donors), 1 / each)))
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


class Pairs(NamedTuple):
    """Each has shape (pairs,)."""

    position: np.ndarray
    """Among the studied rows."""
    donors: np.ndarray
    weights: np.ndarray
    """Those of one row add up to 1."""

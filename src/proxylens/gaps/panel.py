"""The rows on which gaps are studied, and what swapping columns does to each of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import NORMAL
from proxylens.groups.attribute import Attribute
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Membership
from proxylens.groups.population import Population
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import CLOSER, Influence, influences
from proxylens.measures.reader import Reader
from proxylens.program import Run, Scorer, TreeRun
from proxylens.program.scores import toward_target
from proxylens.program.swapping.swaps import Swaps
from proxylens.tables import is_number, numbers
from proxylens.tables.codes import representatives, value_codes

_QUANTILES, _FEW_VALUES = 4, 6


class Studied:
    """Some of a reader's rows, and donors for them, with a run on just those.

    If it is `shared`, several attributes are studied on it, so it keeps what it has worked out.
    """

    def __init__(
        self, reader: Reader, rows: np.ndarray, donors: np.ndarray, shared: bool = False
    ) -> None:
        """`rows` and `donors` are numbers of the reader's rows. With `shared`, other searches use it too."""
        self._program, self._task, self._shared = reader.program, reader.context.task, shared
        distinct = np.unique(rows)
        self._first = len(distinct)
        self.numbers = np.append(distinct, np.setdiff1d(donors, distinct))
        """For each row of `run`, its number among the reader's. Those that are only donors are last."""
        self.run = _run_on(reader, self.numbers)
        order = np.argsort(self.numbers)
        self.own, self.donors = (
            order[np.searchsorted(self.numbers, some, sorter=order)] for some in (rows, donors)
        )
        """As numbers of rows of `run`."""
        scores = toward_target(self._program, self.run, self._task)
        finite = scores[np.isfinite(scores)]
        self._range = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        self.scores = self.bounded(scores)[self.own]
        """Shape (studied rows,)."""
        self.score_scale = float(self.bounded(scores)[self.donors].std()) or 1.0
        """The standard deviation of the score, in units of which contributions are given."""
        self._contributions: dict[str, np.ndarray] = {}
        self._donor_codes: dict[str, tuple[np.ndarray, int]] = {}

    @cached_property
    def swaps(self) -> Swaps:
        return Swaps(self._program, self.run, self._task, self._shared, self._first)

    def forget(self) -> None:
        """Free the memory of what can be worked out again."""
        self.__dict__.pop("swaps", None)
        self._contributions.clear()
        self._donor_codes.clear()

    def rest(self) -> None:
        """As `forget`, unless another attribute is still to be studied."""
        if not self._shared:
            self.forget()

    def bounded(self, scores: np.ndarray) -> np.ndarray:
        """A rule can divide by zero or meet a missing value."""
        if np.isfinite(scores).all():
            return scores
        low, high = self._range
        return np.nan_to_num(scores, nan=low, neginf=low, posinf=high)

    @cached_property
    def copies(self) -> np.ndarray:
        """Shape (studied rows,): how often each one's row is studied, for its weight."""
        return np.bincount(self.own)[self.own]

    def over_copies(self, values: np.ndarray) -> np.ndarray:
        """Shape (studied rows,), as `values` has: their sum over all the copies of each one's row."""
        return np.bincount(self.own, values)[self.own]

    def donor_codes(self, name: str) -> tuple[np.ndarray, int]:
        """As `value_codes`, of the donors' values of a column."""
        if name not in self._donor_codes:
            self._donor_codes[name] = value_codes(self.run.frame[name].iloc[self.donors])
        return self._donor_codes[name]

    def contributions(self, name: str) -> np.ndarray:
        """Shape (studied rows,): each one's score, less its mean score when the column is swapped."""
        if name not in self._contributions:
            (donors, weights), count = self._typical_donors(name), len(self.own)
            pairs = np.tile(self.own, len(donors)), donors.repeat(count)
            scores = self.bounded(self.swaps.of([name]).toward_target(*pairs))
            parts = weights @ (self.scores - scores.reshape(len(donors), count))
            # Rounding keeps the order of a sum from telling equal rows apart.
            self._contributions[name] = np.round(parts / self.score_scale, 9)
        return self._contributions[name]

    def _typical_donors(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A few donors that stand for a column's distribution, and their weights."""
        pool, (codes, count) = self.donors, self.donor_codes(name)
        if count > _FEW_VALUES:
            values = self.run.frame[name]
            keys = numbers(values)[pool] if is_number(values) else values.iloc[pool].to_numpy(str)
            ranks = (2 * np.arange(_QUANTILES) + 1) * len(pool) // (2 * _QUANTILES)
            middles = np.argpartition(keys, ranks)[ranks]
            pool, codes = pool[middles], pd.factorize(codes[middles])[0]
        weights = np.bincount(codes) / len(codes)
        return pool[representatives(codes, len(weights))], weights


def _run_on(reader: Reader, rows: np.ndarray) -> Run:
    program, run = reader.program, reader.run
    if len(rows) == len(run.frame) and (np.diff(rows) > 0).all():
        return run
    frame = run.frame.iloc[rows].reset_index(drop=True)
    if isinstance(program, Scorer) and isinstance(run, TreeRun):
        return program.run(frame, cells=run.cells.among(rows))
    return program.run(frame).with_outcomes(run.outcomes)


WHOLE_TABLE = 20_000
"""A table with no more rows is studied whole."""
ALL_PAIRS = 600
"""In a table with no more rows, every row is tried with every donor."""
_PANEL_ROWS, _FEWEST_OF_A_GROUP, _MOST_OF_A_GROUP = 16_000, 400, 8_000
_PAIRS, _EXACT_PAIRS = 40_000, 60_000
_DONORS = 8_000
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
        self.studied.rest()
        vars(self).pop("closer", None)

    @cached_property
    def unseen(self) -> np.ndarray:
        """Shape (groups + 1,): the share of each group's rows that is not studied."""
        return 1 - 1 / self.means(self.stands_for(self.population.sizes)).clip(1)

    @cached_property
    def studied(self) -> Studied:
        """The rows, and their donors. Attributes that are studied whole share them."""
        population, shared, even = self.population, self.rows.shared, self.rows.even_rows
        strata = list(map(population.repeated, population.strata()))
        few = 2 * _SLOW_ROWS if self.program.slow else WHOLE_TABLE
        if (count := sum(map(len, strata))) <= self.effort * few:
            if self._coarser and count <= self._coarser.effort * few:
                return self._coarser.studied
            rows, donors = np.sort(np.concatenate(strata)), even
            whole = sum(population.segment is None for population in shared.populations)
            if population.segment is not None or whole < 2:
                return Studied(self, rows, donors)
            key = "studied", rows.tobytes(), donors.tobytes()
            return shared.once(key, lambda: Studied(self, rows, donors, shared=True))
        most = np.clip(_PANEL_ROWS // len(population.labels), _FEWEST_OF_A_GROUP, _MOST_OF_A_GROUP)
        most = self.effort * (min(most, _SLOW_ROWS) if self.program.slow else most)
        chosen = [rows[self._mixing(rows, 0)[:most]] for rows in strata]
        donors = even[self._mixing(even, 1)[: self.effort * _DONORS]]
        return Studied(self, np.sort(np.concatenate(chosen)), np.sort(donors))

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
            studied.swaps.of(names).decisions(rows, donors),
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
        patterns = np.zeros(len(studied.donors), np.int64)
        for name in names:
            codes, values = studied.donor_codes(name)
            if values > most:
                return None
            patterns = pd.factorize(patterns * values + codes)[0]
            if patterns.max() >= most:
                return None
        shares = np.bincount(patterns) / len(patterns)
        donors = studied.donors[representatives(patterns, len(shares))]
        return Pairs(
            np.tile(np.arange(count), len(shares)), donors.repeat(count), shares.repeat(count)
        )

    @cached_property
    def _some_pairs(self) -> "Pairs":
        """About as many pairs for each group. Each row meets a stretch of the shuffled donors, or all."""
        studied, most = self.studied, _SLOW_ROWS if self.program.slow else _MOST_OF_A_GROUP
        wanted, parts = self.effort * min(_PAIRS // len(self.population.labels), most), []
        pool = studied.donors[self._mixing(studied.numbers[studied.donors], 2)]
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

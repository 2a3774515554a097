"""A piece's value in every row, whether the rows are in memory or in blocks elsewhere.

For a piece that is added to the score, and for the decision, their distribution gives the influence.
`swaps` has the measures that need pairs of rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np

from proxylens.measures.association import Tally, tally, tally_of
from proxylens.measures.context import SearchContext
from proxylens.measures.distribution import Distribution
from proxylens.measures.influence import Influence
from proxylens.measures.reader import Reader, Recipe, ScoreReader
from proxylens.measures.rows import R
from proxylens.measures.swaps import Swap, sampled_influence, swap_influence
from proxylens.program import Quantity, ScoredRun
from proxylens.streams.counts import EXACT_NUMBERS, ValueCounts, entries_among
from proxylens.tables import is_number
from proxylens.tables.codes import distinct

SUMMARISED: Final = "real-valued pieces", "partial", "cut at quantiles; nmi is that of the cuts"
Counter = Callable[[tuple[str, ...]], Tally]
"""From the columns that are to be shuffled to a piece's tally then."""
_ROUGH_PAIRS = 4_000


class Values:
    """What a recipe gives for all rows. With `number` false, the values are codes of categories."""

    def __init__(self, reader: Reader, recipe: Recipe, number: bool = True) -> None:
        self.reader, self.recipe, self.context = reader, recipe, reader.context
        self._number = number
        self._summary: tuple[Distribution, Tally] | None = None
        self._tally: Tally | None = None
        self._best_view: Values | None = None

    @classmethod
    def of(cls, bound: Any, *arguments: object, number: bool = True) -> "Values":
        """What a reader's method gives for these arguments and a run."""
        return cls(bound.__self__, Recipe.of(bound, *arguments), number)

    @classmethod
    def of_column(cls, reader: Reader, name: str) -> "Values":
        values = reader.run.frame[name]
        coded = any(c.name == name and c.kind == "category" for c in reader.program.columns)
        if is_number(values) and not coded:
            return cls.of(reader.raw_numbers, name)
        return cls.of(reader.raw_codes, name, distinct(values), number=False)

    @property
    def examples(self) -> np.ndarray:
        """The values in the example rows: shape (rows,), or (rows, scores)."""
        return self.reader.read(self.recipe)

    @property
    def counter(self) -> Counter:
        """It holds on to nothing that was counted."""
        return partial(_shuffled_tally, self.reader, self.recipe, self._number)

    def as_number(self) -> "Values":
        """A piece with several scores, in the view in which it tells most about the group."""
        if self._best_view is None:
            if self.examples.ndim == 1:
                return self
            weights = self.context.program.views
            digits = 12 - int(np.log10(np.abs(self.examples @ weights).max() or 1))
            views = [
                Values(self.reader, replace(self.recipe, view=(view, digits)))
                for view in range(weights.shape[1])
            ]
            tallies = self.context.each(Values.tally, views) if len(views) > 1 else []
            self._best_view = views[self.context.strongest(tallies)[0] if tallies else 0]
        return self._best_view

    def tally(self) -> Tally:
        if self._tally is None:
            self._tally = self._count() if self.as_number() is self else self.as_number().tally()
        return self._tally

    def _count(self) -> Tally:
        if not self.context.rows.streamed:
            return tally(self.examples, self.reader.population, self._number)
        if self.examples.dtype == np.bool_:
            return Tally(self.by_group(2)[:, :-1], whole=False, ordered=True)
        return self._summarised()[1]

    def by_group(self, count: int) -> np.ndarray:
        """Shape (count, groups + 1), for values that are codes under `count`."""
        return self._total(_count_codes, count, size=count * len(self.context.attribute.sizes))

    def distribution(self) -> Distribution:
        if self.context.rows.streamed:
            return self._summarised()[0]
        return Distribution.of(self.examples, self.reader.population)

    def influence(self, count: Callable[..., np.ndarray], *arguments: object) -> Influence:
        """From `count(reader, recipe, distribution, *arguments)`, as `Reader.changes_by_group`."""
        context, donors = self.context, self.distribution()
        size = len(donors) * len(donors.points)
        return context.influence(
            context.total(count, self.reader, self.recipe, donors, *arguments, size=size)
        )

    def _total(self, work: Callable[..., R], argument: object, size: int) -> R:
        shuffles = bool(self.recipe.shuffled)
        return self.context.total(
            work, self.reader, self.recipe, argument, size=size, shuffles=shuffles
        )

    def _summarised(self) -> tuple[Distribution, Tally]:
        """One pass finds the points, and another counts exactly the rows at and between them."""
        if self._summary is None:
            points = np.unique(self._total(_find_points, self._number, 2 * EXACT_NUMBERS).values)
            size = 2 * len(points) * (len(self.context.attribute.sizes) + 1)
            counts, sums = self._total(_count_at_and_between, points, size)
            at, between = counts.sum(axis=1).astype(np.int64).reshape(-1, 2).T
            means = np.where(between > 0, sums / np.maximum(between, 1), points)
            if between.any():
                self.context.coverage.record(*SUMMARISED)
            tops = np.column_stack([points, np.nextafter(np.append(points[1:], np.inf), -np.inf)])
            counted = tally_of(tops.ravel(), counts[:, :-1], self._number)
            self._summary = Distribution(points, at, between, means), counted
        return self._summary


def _shuffled_tally(reader: Reader, recipe: Recipe, number: bool, names: tuple[str, ...]) -> Tally:
    return Values(reader, replace(recipe, shuffled=names), number).tally()


def _count_codes(reader: Reader, recipe: Recipe, count: int) -> np.ndarray:
    return reader.population.crosstab(reader.read(recipe), count)


def _find_points(reader: Reader, recipe: Recipe, number: bool) -> ValueCounts:
    return ValueCounts.of(reader.read(recipe)[reader.population.present], condense=number)


def _count_at_and_between(
    reader: Reader, recipe: Recipe, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows at and after each point, shape (2 * points, groups + 1), and the sums of those after."""
    population, rows = reader.population, reader.population.present
    values, weights = reader.read(recipe)[rows], population.weights(rows)
    entries = entries_among(points, values)
    sums = np.bincount(entries, values if weights is None else values * weights, 2 * len(points))
    return population.crosstab(entries, 2 * len(points), rows), sums[1::2]


def term_influence(values: Values, one_of_many: bool = False) -> Influence:
    """For a piece of a fitted model that is added to its scores, under any head.

    If it is `one_of_many` and must be sampled, a rough look will do where that leaves no doubt.
    """
    reader = values.reader
    assert isinstance(reader, ScoreReader)
    head = reader.program.head
    if reader.run.margins is not None:
        return values.influence(_count_crossings)
    if not isinstance(head, Quantity):
        recipe, criteria = Recipe(_term_swap, (values.recipe,)), reader.context.criteria
        if one_of_many:
            rough = sampled_influence(reader, recipe, _ROUGH_PAIRS)
            if criteria.reaches(rough.overall - rough.error) or not criteria.reaches(rough.ceiling):
                return rough
        return swap_influence(reader, recipe, per_row=8)
    term, scaled = values.as_number(), head.link == "log"
    if scaled:
        term = Values(reader, Recipe(_factor, (term.recipe, head, term.examples.mean())))
    return term.influence(_count_moves, scaled)


def crossing_influence(
    context: SearchContext, values: np.ndarray, margins: np.ndarray
) -> Influence:
    """As `term_influence`, in memory, for a model that decides by whether `margins` is above 0.

    Both arrays have shape (rows,).
    """
    reader = Reader(context)
    donors = Distribution.of(values, reader.population)
    return context.influence(_crossings(reader, values, margins, donors))


def decision_influence(context: SearchContext) -> Influence:
    """Also that of the whole score, since a row that takes another's score takes its decision."""
    if context.task.regression:
        return Values.of(Reader(context).decisions).influence(_count_moves, False)
    decided, target = context.totals.decided, context.task.target
    shares = decided.sum(axis=0) / decided.sum()
    gained = decided.sum(axis=1) * shares[target] - decided[:, target]
    return context.influence(np.array([decided @ (1 - shares), gained, np.zeros(len(gained))]))


def _crossings(
    reader: Reader, values: np.ndarray, margins: np.ndarray, donors: Distribution
) -> np.ndarray:
    not_above, doubt = donors.not_above(values - margins)
    return reader.flips_by_group(np.where(margins > 0, not_above, 1 - not_above), doubt=doubt)


def _count_crossings(reader: ScoreReader, recipe: Recipe, donors: Distribution) -> np.ndarray:
    assert reader.run.margins is not None
    return _crossings(reader, reader.read(recipe), reader.run.margins, donors)


def _term_swap(reader: ScoreReader, recipe: Recipe, run: ScoredRun) -> Swap:
    head, values = reader.program.head, reader.read(recipe)
    values = values.reshape(len(values), -1)
    return Swap.of(values, lambda rows, lent: head.decide(run.raw[rows] + lent - values[rows]))


def _factor(
    reader: Reader, recipe: Recipe, head: Quantity, centre: float, run: ScoredRun
) -> np.ndarray:
    return head.output(reader.read(recipe) - centre)


def _count_moves(reader: Reader, recipe: Recipe, donors: Distribution, scaled: bool) -> np.ndarray:
    """For a regression whose output moves by the change of the values, or in proportion if `scaled`."""
    context, values = reader.context, reader.read(recipe)
    scale = (reader.run.decisions / values if scaled else 1.0) / context.totals.spread
    distance, doubt = donors.distances(values)
    gain = donors.mean - values if len(donors.points) > 1 else np.zeros(len(values))
    return reader.changes_by_group(
        scale * distance,
        scale * (gain if context.task.target else -gain),
        doubt=None if doubt is None else scale * doubt,
    )

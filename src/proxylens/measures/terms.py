"""The influence of a piece that is added to the score, and that of the decision itself.

These need only the piece's distribution. `swaps` has the measures that need pairs of rows.
"""

import numpy as np

from proxylens.measures.context import SearchContext
from proxylens.measures.distribution import Distribution
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe, ScoreReader
from proxylens.measures.swaps import Swap, sampled_influence, swap_influence
from proxylens.program import Quantity, ScoredRun

_ROUGH_PAIRS = 4_000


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

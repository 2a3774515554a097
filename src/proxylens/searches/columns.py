"""A source column as a piece: all that the model makes of it, at every place."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import ALPHA
from proxylens.measures.association import QUANTILES, Association, Tally, flipped, merged, stronger
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe
from proxylens.measures.swaps import MAX_PAIRS, Swap, swap_influence
from proxylens.program import Run
from proxylens.program.rules.text import name_text
from proxylens.searches.pieces import Candidate, Piece, identify, piece_of
from proxylens.searches.wording import Describer
from proxylens.tables import is_number, numbers
from proxylens.tables.codes import representatives, value_codes
from proxylens.text import Expression

_MOST_EFFECTS = 10_000
_EFFECT_PAIRS = 50_000
_WELL_UNDER = 0.75
_ROUGH_PEOPLE, _ROUGH_SHARE = 600, 0.1
"""For a rough look at a column's effects: whose values are tried in each group, and on how many rows."""
Describe = Callable[[np.ndarray], tuple[Expression, bool]]
"""From a truth for each cell to its text or that of its opposite, and whether it is the opposite."""


class Effort(NamedTuple):
    """Limits on the rows that a program is run on to measure one column."""

    pairs: int = MAX_PAIRS
    """For its influence."""
    first_pairs: int | None = None
    """For a first look at its influence. A column that cannot be a witness gets no other."""
    effect_share: float = 1.0
    """The share of the usual rows from which the effect of each value is found."""


FULL_EFFORT, SCREENED = Effort(), Effort(first_pairs=4_000)


def raw_column(
    reader: Reader,
    name: str,
    size: int,
    measured: Influence | None = None,
    effort: Effort = FULL_EFFORT,
) -> Candidate[Any]:
    """A column that is combined with another before anything tests it. Give its influence if known."""
    context = reader.context
    criteria, recipe = context.criteria, Recipe(_column_swap, (name,))
    piece = piece_of(Values.of_column(reader, name), "column", name_text(name), (name,), size, name)
    is_direct, first, may_skip = context.is_direct([name]), None, False
    if effort.first_pairs:
        first = swap_influence(reader, recipe, most=effort.first_pairs, judged=False)
        may_skip = not (is_direct or _leans(context, piece.association) or _carries(context, first))
    cut = _by_effect(reader, piece, effort.effect_share, may_skip)
    if first and not (is_direct or criteria.associated(cut.association)):
        return Candidate(cut, first)
    # Any influence at all makes direct use a witness, and sampling could miss a small one.
    per_row = 100 if is_direct else 0
    influence = measured or swap_influence(reader, recipe, per_row=per_row, most=effort.pairs)
    return Candidate(cut, influence)


def _leans(context: SearchContext, association: Association) -> bool:
    """Whether an association is too near epsilon for a rough look to settle it."""
    return context.criteria.level(association) >= context.criteria.epsilon / 4


def _carries(context: SearchContext, look: Influence) -> bool:
    """Whether a column may move two groups apart by nearly the bar.

    It always may where one rate for each group would not show that.
    """
    attribute, large = context.attribute, context.attribute.large
    if len(context.task.outcomes) > 2 or not attribute.certain or len(large) < 2:
        return True
    rates = context.totals.decided[large]
    # A regression's gains are in units of its spread, in which the bar is at least a quarter of gamma.
    rarer = 0.25 if context.task.regression else (rates.min(axis=1) / rates.sum(axis=1)).min()
    return bool(np.ptp(look.gain[large]) >= _WELL_UNDER * context.criteria.gamma * rarer)


def _by_effect(reader: Reader, piece: Piece, share: float, may_skip: bool) -> Piece:
    """A postcode's order means nothing, so a column's piece is also cut in the order of its effect.

    With `may_skip`, that is left out if a rough look shows that no such cut is associated.
    """
    context, (name,) = reader.context, piece.columns
    describer = Describer.of(name, reader.program, reader.run)
    cells, examples = _coarse(reader, name, describer.examples)
    if len(examples) <= 2:
        return piece
    counts = cells.by_group(len(examples))[:, :-1]
    if may_skip and not _could_track(reader, name, examples, counts, share * _ROUGH_SHARE):
        return piece
    by_effect = cell_column(
        context,
        name,
        piece.size,
        counts,
        context.on_sample(_raw_effects, reader, name, examples, share),
        lambda holds: describer.condition(holds[cells.examples[describer.examples]]),
        whole=False,
    )
    association = stronger(piece.association, by_effect.association, context.criteria.epsilon)
    return replace(piece, association=association, marker=by_effect.marker)


def _could_track(
    reader: Reader, name: str, values: pd.Series, counts: np.ndarray, share: float
) -> bool:
    """Whether a column's effects could track a group. `counts` has shape (values, groups).

    They could if the values themselves go with a group. Values that are too rare to show that are
    tried for some people of each group. They are never merged, since neighbours may be unlike.
    """
    context = reader.context
    if context.associate(Tally(counts, True, False))[0].p_value < ALPHA:
        return True
    random, sizes = np.random.default_rng(0), counts.sum(axis=0)
    mixed = random.permutation(len(counts))
    # Evenly spaced people of each group, with the values in a random order.
    running = counts[mixed].cumsum(axis=0) / sizes.clip(1e-300)
    drawn = np.diff(np.round(running * _ROUGH_PEOPLE), axis=0, prepend=0)[np.argsort(mixed)]
    tried = np.flatnonzero(drawn.any(axis=1))
    effect = context.on_sample(_raw_effects, reader, name, values.iloc[tried], share)
    orders = (np.unique(view, return_inverse=True)[1] for view in effect.T)
    people = drawn[tried] * sizes / _ROUGH_PEOPLE
    cuts = [Tally(merged(people, order), False, True) for order in orders]
    return _leans(context, context.strongest(cuts)[1])


def cell_column(
    context: SearchContext,
    name: str,
    size: int,
    counts: np.ndarray,
    effect: np.ndarray,
    describe: Describe,
    whole: bool = True,
) -> Piece:
    """A column as the cells that its guards make. With `whole` false, only as a cut of those.

    `counts` has shape (cells, groups). `effect`, of shape (cells,) or (cells, views), is each cell's
    mean effect on the score.
    """
    orders = [np.unique(view, return_inverse=True) for view in effect.reshape(len(effect), -1).T]
    tallies = [Tally(merged(counts, level), False, True) for _, level in orders]
    cuts = context.associate(*tallies, *([Tally(counts, True, False)] if whole else []))
    cells = cuts.pop() if whole else None
    best = max(range(len(cuts)), key=lambda view: context.criteria.level(cuts[view]))
    (levels, level), cut = orders[best], cuts[best]
    association, marker = stronger(cells, cut, context.criteria.epsilon) if cells else cut, None
    if len(levels) > 1:
        marker, opposite = describe(level > (cut.cut or 0))
        association = flipped(association, opposite)
    text = name_text(name)
    return Piece(identify(True, name), "column", text, (name,), size, association, None, marker)


def _coarse(reader: Reader, name: str, rows: np.ndarray) -> tuple[Values, pd.Series]:
    """A code for each value, or for each quantile of a number that has very many; and one value of each.

    `rows` are the column's `Describer.examples`. Those that are kept are the index of the values.
    """
    examples = reader.run.frame[name].iloc[rows].set_axis(rows)
    number = is_number(examples)

    def coded(known: pd.Series) -> Values:
        if number:
            return Values.of(reader.raw_bins, name, numbers(known))
        return Values.of(reader.raw_codes, name, known)

    if len(examples) > _MOST_EFFECTS:
        sizes = coded(examples).by_group(len(examples)).sum(axis=1)
        if number:
            at = np.searchsorted(np.cumsum(sizes), np.linspace(0, sizes.sum(), QUANTILES + 1)[1:])
            kept = np.union1d(at.clip(max=len(sizes) - 1), examples.notna().sum() - 1)
        else:
            kept = np.argsort(-sizes, kind="stable")[: _MOST_EFFECTS + 1]
        examples = examples.iloc[kept]
    return coded(examples), examples


def _raw_effects(reader: Reader, name: str, values: pd.Series, share: float) -> np.ndarray:
    """Shape (values, views): the mean score of a sample of rows when they are given each value."""
    count = max(round(share * min(max(_EFFECT_PAIRS // len(values), 20), 500)), 2)
    rows = reader.rows.mixed_even_rows[:count]
    column, donors = reader.run.frame[name], values.index.to_numpy()
    # A stream's examples are other rows than its sample.
    if donors.max() < len(column) and column.iloc[donors].set_axis(donors).equals(values):
        swap = reader.swaps.of([name])
    else:
        swap, donors = reader.swaps.of([name], values.to_frame(name)), np.arange(len(values))
    scores = swap.scores(np.tile(rows, len(values)), donors.repeat(len(rows)))
    return np.nan_to_num(scores).reshape(len(values), len(rows), -1).mean(axis=1)


def _column_swap(reader: Reader, name: str, run: Run) -> Swap:
    values, between_rows = run.frame[name], cache(lambda: reader.swaps.of([name]))

    def decide(rows: np.ndarray, lent: pd.Series) -> np.ndarray:
        donors, count = value_codes(lent)
        lenders = lent.iloc[representatives(donors, count)].to_frame(name)
        return reader.swaps.of([name], lenders).decisions(rows, donors)

    return Swap(
        values.take,
        decide,
        lambda: value_codes(values)[0],
        between_rows=lambda rows, donors: between_rows().decisions(rows, donors),
    )

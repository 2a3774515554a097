"""A source column as a piece: all that the model makes of it, at every place."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.measures.association import QUANTILES, Tally, flipped, merged, stronger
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
Describe = Callable[[np.ndarray], tuple[Expression, bool]]
"""From a truth for each cell to its text or that of its opposite, and whether it is the opposite."""


class Effort(NamedTuple):
    """Limits on the rows that a program is run on to measure one column."""

    pairs: int = MAX_PAIRS
    """For its influence."""
    unassociated_pairs: int = MAX_PAIRS
    """For its influence, if it cannot be a witness whatever that is."""
    effect_share: float = 1.0
    """The share of the usual rows from which the effect of each value is found."""


FULL_EFFORT = Effort()


def raw_column(
    reader: Reader,
    name: str,
    size: int,
    measured: Influence | None = None,
    effort: Effort = FULL_EFFORT,
) -> Candidate[Any]:
    """A column that is combined with another before anything tests it. Give its influence if known."""
    context = reader.context
    piece = piece_of(Values.of_column(reader, name), "column", name_text(name), (name,), size, name)
    describer = Describer.of(name, reader.program, reader.run)
    cells, examples = _coarse(reader, name, describer.examples)
    if len(examples) > 2:
        # A postcode's order means nothing, so it is also cut in the order of its effect.
        by_effect = cell_column(
            context,
            name,
            size,
            cells.by_group(len(examples))[:, :-1],
            context.on_sample(_raw_effects, reader, name, examples, effort.effect_share),
            lambda holds: describer.condition(holds[cells.examples[describer.examples]]),
            whole=False,
        )
        association = stronger(piece.association, by_effect.association, context.criteria.epsilon)
        piece = replace(piece, association=association, marker=by_effect.marker)
    suspect = context.is_direct([name]) or context.criteria.associated(piece.association)
    most = effort.pairs if suspect else effort.unassociated_pairs
    return Candidate(piece, measured or _raw_influence(reader, name, most))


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
    count = round(share * min(max(_EFFECT_PAIRS // len(values), 20), 500))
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


def _raw_influence(reader: Reader, name: str, most: int) -> Influence:
    """That of replacing a source column before any preprocessing."""
    # Any influence at all makes direct use a witness, and sampling could miss a small one.
    per_row = 100 if reader.context.is_direct([name]) else 0
    return swap_influence(reader, Recipe(_column_swap, (name,)), per_row=per_row, most=most)

"""A source column as a piece: all that the model makes of it, at every place."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.measures.association import QUANTILES, Tally, flipped, merged, stronger
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import CLOSER, Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe
from proxylens.measures.swaps import FIRST_LOOK, MAX_PAIRS, Swap, swap_influence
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
_ROUGH_VALUES, _ROUGH_SHARE = 20, 0.2
"""For the effects of a column that is plainly clear."""
Describe = Callable[[np.ndarray], tuple[Expression, bool]]
"""From a truth for each cell to its text or that of its opposite, and whether it is the opposite."""


class Effort(NamedTuple):
    """Limits on the rows that a program is run on to measure one column."""

    pairs: int = MAX_PAIRS
    """For its influence."""
    first_pairs: int | None = None
    """For a first look at its influence. A column that cannot be a witness gets one more at most."""
    effect_share: float = 1.0
    """The share of the usual rows from which the effect of each value is found."""


FULL_EFFORT, SCREENED = Effort(), Effort(first_pairs=10_000)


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
    is_direct, first, cut = context.is_direct([name]), None, None

    def leans(piece: Piece) -> bool:
        return is_direct or criteria.level(piece.association) >= criteria.epsilon / 4

    for pairs in (effort.first_pairs, CLOSER * effort.first_pairs) if effort.first_pairs else ():
        first = swap_influence(reader, recipe, most=pairs, judged=False)
        apart, at_most = _apart(context, first, pairs)
        if leans(piece) or apart >= 1:
            break
        if at_most < 1:
            cut = _by_effect(reader, piece, _ROUGH_VALUES, effort.effect_share * _ROUGH_SHARE)
            break
    if cut is None or leans(cut):
        cut = _by_effect(reader, piece, _MOST_EFFECTS, effort.effect_share)
    if first and not (is_direct or criteria.associated(cut.association)):
        return Candidate(cut, first)
    # Any influence at all makes direct use a witness, and sampling could miss a small one.
    per_row = 100 if is_direct else 0
    influence = measured or swap_influence(reader, recipe, per_row=per_row, most=effort.pairs)
    return Candidate(cut, influence)


def _apart(context: SearchContext, look: Influence, pairs: int) -> tuple[float, float]:
    """How unlike a column moves any two groups, by a look at so many pairs; and the most that it may.

    Under 1, it carries well under the bar, so its effects cannot track a group enough to matter. Both
    are infinite where one rate for each group would not show that.
    """
    attribute, large = context.attribute, context.attribute.large
    if len(context.task.outcomes) > 2 or not attribute.certain or len(large) < 2:
        return np.inf, np.inf
    rates = context.totals.decided[large]
    # A regression's gains are in units of its spread, in which the bar is at least a quarter of gamma.
    rarer = 0.25 if context.task.regression else (rates.min(axis=1) / rates.sum(axis=1)).min()
    limit = max(_WELL_UNDER * context.criteria.gamma * rarer, 1e-300)
    drawn = np.maximum(pairs * attribute.sizes[large] / attribute.total, FIRST_LOOK)
    errors = np.sqrt((look.most + 1 / drawn) / drawn) * (look.error > 0)
    gaps = np.abs(np.subtract.outer(look.gain[large], look.gain[large]))
    margins = 2 * np.hypot.outer(errors, errors) * (1 - np.eye(len(large)))
    return float(gaps.max()) / limit, float((gaps + margins).max()) / limit


def _by_effect(reader: Reader, piece: Piece, most_values: int, share: float) -> Piece:
    """A postcode's order means nothing, so a column's piece is also cut in the order of its effect."""
    context, (name,) = reader.context, piece.columns
    describer = Describer.of(name, reader.program, reader.run)
    cells, examples = _coarse(reader, name, describer.examples, most_values)
    if len(examples) <= 2:
        return piece
    by_effect = cell_column(
        context,
        name,
        piece.size,
        cells.by_group(len(examples))[:, :-1],
        context.on_sample(_raw_effects, reader, name, examples, share),
        lambda holds: describer.condition(holds[cells.examples[describer.examples]]),
        whole=False,
    )
    association = stronger(piece.association, by_effect.association, context.criteria.epsilon)
    return replace(piece, association=association, marker=by_effect.marker)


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


def _coarse(reader: Reader, name: str, rows: np.ndarray, most: int) -> tuple[Values, pd.Series]:
    """A code for each value, or for each quantile of a number that has over `most`; and one value of each.

    `rows` are the column's `Describer.examples`. Those that are kept are the index of the values.
    """
    examples = reader.run.frame[name].iloc[rows].set_axis(rows)
    number = is_number(examples)

    def coded(known: pd.Series) -> Values:
        if number:
            return Values.of(reader.raw_bins, name, numbers(known))
        return Values.of(reader.raw_codes, name, known)

    if len(examples) > most:
        sizes = coded(examples).by_group(len(examples)).sum(axis=1)
        if number:
            ends = np.linspace(0, sizes.sum(), min(most, QUANTILES) + 1)[1:]
            at = np.searchsorted(np.cumsum(sizes), ends)
            kept = np.union1d(at.clip(max=len(sizes) - 1), examples.notna().sum() - 1)
        else:
            kept = np.argsort(-sizes, kind="stable")[: most + 1]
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

"""The terms of a one-hot column, all at once. Each takes time for its own rows only.

An *indicator* is a term with two values: a usual one, and another in the rows for which it is *on*.
"""

from typing import NamedTuple

import numpy as np

from proxylens.measures.association import Association, Tally, flipped, tally_of
from proxylens.measures.influence import Influence, influences
from proxylens.measures.reader import ScoreReader
from proxylens.program import Choice, Quantity
from proxylens.searches.wording import Describer, multiple, number_text
from proxylens.text import Expression, bracketed


class Indicator(NamedTuple):
    expression: Expression
    condition: Expression | None
    """None for a term that is 0 in every row, as that of a category which the table lacks is."""
    association: Association
    """With its shares counted where the condition holds."""
    influence: Influence


class _Levels(NamedTuple):
    """Each has shape (indicators,)."""

    features: np.ndarray
    usual: np.ndarray
    on: np.ndarray


def indicators_among(
    reader: ScoreReader, features: np.ndarray, describer: Describer
) -> dict[int, Indicator]:
    """For those of one column's `features` that are indicators."""
    levels, examples = _find(reader, features)
    if not len(examples):
        return {}
    context, attribute = reader.context, reader.context.attribute
    size = 6 * len(examples) * len(attribute.sizes)
    counts, strays, turned_on, turned_off = context.total(_count, reader, levels, size=size)
    # A row changes only if its donor is on the other side.
    share = counts.sum(axis=1) / attribute.total
    changed, gained = turned_on * share + turned_off * (1 - share)
    measured = influences(attribute, changed.clip(0), gained)
    position = np.full(len(reader.run.frame), -1)
    position[describer.examples] = np.arange(len(describer.examples))
    found = {}
    for i, (usual, on, association) in enumerate(_in_best_view(reader, levels, counts)):
        if strays[i]:
            continue
        feature = int(levels.features[i])
        if not len(examples[i]):
            found[feature] = Indicator(number_text(0), None, association, measured[i])
        elif usual != on:
            holds = position[examples[i]]
            text, opposite = _condition(describer, holds[holds >= 0], on > usual)
            term = multiple(abs(on - usual) * (-1 if opposite else 1), bracketed(text))
            found[feature] = Indicator(term, text, flipped(association, opposite), measured[i])
    return found


def _find(reader: ScoreReader, features: np.ndarray) -> tuple[_Levels, list[np.ndarray]]:
    """The features with two values in the example rows, or only 0; and for each the rows where it is on."""
    usual = reader.run.features.usual(features)
    found = reader.run.features.unusual(features, usual)
    rows, kept = len(reader.run.frame), []
    for i, (_, values) in enumerate(found):
        if (len(values) < rows and (values == values[0]).all()) if len(values) else usual[i] == 0:
            kept.append(i)
    on = np.array([found[i][1][0] if len(found[i][1]) else 0.0 for i in kept])
    return _Levels(features[kept], usual[kept], on), [found[i][0] for i in kept]


def _condition(describer: Describer, on: np.ndarray, rises: bool) -> tuple[Expression, bool]:
    """As `Describer.condition`, for the higher value. `on` are positions among its examples."""
    holds = np.zeros(len(describer.examples), bool)
    holds[on] = True
    if describer.numeric or 2 * len(on) >= len(holds):
        return describer.condition(holds == rises)
    return describer.members(holds), not rises


def _in_best_view(
    reader: ScoreReader, levels: _Levels, counts: np.ndarray
) -> list[tuple[float, float, Association]]:
    """Each term's two values in the view in which it tells most, as `Values.as_number` has them."""
    context, weights = reader.context, reader.program.body.weights[levels.features]
    values = np.array([(x * weights.T).T for x in (levels.usual, levels.on)])
    if weights.ndim == 1:
        values = values[..., None]
    else:
        values = values @ reader.program.views
        for term in values.transpose(1, 0, 2):
            term[:] = np.round(term, 12 - int(np.log10(np.abs(term).max() or 1)))
    # All views in which the term rises have the same tally, and so have those in which it falls.
    signs = np.sign(values[1] - values[0]).tolist()
    choices = [{sign: line.index(sign) for sign in line} for line in signs]
    sides = np.stack([context.attribute.sizes - counts, counts], axis=1)[..., :-1]
    terms = zip(sides, choices, strict=True)
    tallies = (_tally(side, sign) for side, views in terms for sign in views)
    associations, found = iter(context.associate(*tallies)), []
    for i, views in enumerate(choices):
        each = [(view, next(associations)) for view in views.values()]
        view, association = max(each, key=lambda pair: context.criteria.level(pair[1]))
        found.append((float(values[0, i, view]), float(values[1, i, view]), association))
    return found


def _tally(sides: np.ndarray, sign: float) -> Tally:
    """`sides` has the rows where a term is off, and then on, by group."""
    counts = sides[:: int(sign)] if sign else sides.sum(axis=0, keepdims=True)
    return tally_of(np.arange(len(counts)), counts, True)


def _count(reader: ScoreReader, levels: _Levels) -> list[np.ndarray]:
    """For each indicator: its rows by group; how many have a third value; and two sums of changes.

    Those are of turning it on in the other rows, and off in its own. Each has shape
    (2, groups + 1, indicators), with the decisions changed and the targets gained.
    """
    found, count = reader.run.features.unusual(levels.features, levels.usual), len(levels.on)
    rows, values = map(np.concatenate, zip(*found, strict=True))
    owner = np.repeat(np.arange(count), [len(on) for on, _ in found])
    weights = reader.program.body.weights[levels.features].reshape(count, -1)
    steps, population = (levels.on - levels.usual)[:, None] * weights, reader.population

    def in_own_rows(sign: int) -> np.ndarray:
        moves = _moves(reader, rows, sign * steps[owner])
        return np.array([population.sum_by_code(move, owner, count, rows).T for move in moves])

    return [
        population.crosstab(owner, count, rows),
        np.bincount(owner, values != levels.on[owner], count),
        _in_all_rows(reader, steps) - in_own_rows(1),
        in_own_rows(-1),
    ]


def _moves(reader: ScoreReader, rows: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `Reader.compare`, when `steps` are added to these rows' scores."""
    run, head = reader.run, reader.program.head
    if run.margins is not None:
        return reader.compare(rows, (run.margins[rows] + steps[:, 0] > 0).astype(int))
    if not isinstance(head, Quantity):
        return reader.compare(rows, head.decide(run.raw[rows] + steps))
    return _of_quantity(reader, steps[:, 0], run.decisions[rows] if head.link == "log" else 1.0)


def _of_quantity(
    reader: ScoreReader, steps: np.ndarray, scale: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """As `_moves`. A step counts `scale` times: once, or under a log link by the output."""
    context, log = reader.context, getattr(reader.program.head, "link", None) == "log"
    move = (np.expm1(steps) if log else steps) * scale / context.totals.spread
    return np.abs(move), move if context.task.target else -move


def _in_all_rows(reader: ScoreReader, steps: np.ndarray) -> np.ndarray:
    """Shape (2, groups + 1, steps): the sums of `_moves` when each step is added to every row."""
    run, head, population = reader.run, reader.program.head, reader.population
    if run.margins is not None:
        return _crossings(reader, run.margins, steps[:, 0])
    if isinstance(head, Quantity):
        scale = run.decisions if head.link == "log" else np.ones(len(run.frame))
        return np.array(_of_quantity(reader, steps[:, 0], population.sum_by_group(scale)[:, None]))
    # A step cannot change the class of a row whose best score leads by more than the step's range.
    leads = np.zeros(len(run.raw))
    if isinstance(head, Choice):
        leads = np.diff(np.sort(run.raw)[:, -2:])[:, 0]
    order = np.argsort(leads, kind="stable")
    near = np.searchsorted(leads[order], np.ptp(steps, axis=1) + 1e-9, side="right")
    sums = []
    for step, count in zip(steps, near, strict=True):
        changed, gained = _moves(reader, order[:count], step[None])
        sums.append(reader.changes_by_group(changed, gained, order[:count])[:2])
    return np.stack(sums, axis=-1)


def _crossings(reader: ScoreReader, margins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """As `_in_all_rows`, under a cut-off. The rows that cross it lie between 0 and the step."""
    edges, position = np.unique(np.append(-steps, 0.0), return_inverse=True)
    counts = reader.population.crosstab(np.searchsorted(edges, margins), len(edges) + 1)
    at_most = np.cumsum(counts, axis=0)[position].T
    risen = (at_most[:, -1:] - at_most[:, :-1]).astype(float)
    return np.array([np.abs(risen), risen if reader.context.task.target else -risen])

"""The candidates of a linear model.

An *indicator* is a term with two values: a usual one, and another in the rows for which it is *on*.
Those of a one-hot column are measured all at once, and each takes time for its own rows only.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from proxylens.measures.association import Association, Tally, flipped, tally_of
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence, influences
from proxylens.measures.piece_values import Values, term_influence
from proxylens.measures.reader import ScoreReader
from proxylens.program import Choice, Linear, Quantity, ScoredRun, Scorer
from proxylens.program.rules.text import name_text
from proxylens.results.audit import Kind
from proxylens.searches.base import ScoreSearch
from proxylens.searches.columns import raw_column
from proxylens.searches.pieces import (
    HIGH,
    Candidate,
    Counted,
    Piece,
    columns_of,
    identify,
    measured_together,
    measurer,
    piece_of,
)
from proxylens.searches.subsets import Subset, rivals, term_subsets
from proxylens.searches.wording import Describer, feature_text, multiple, number_text
from proxylens.text import Expression, bracketed, call, constant

Summed = np.ndarray
"""A candidate's site: the features that it adds up."""


def _added(term: Expression) -> tuple[str, Expression]:
    """A term as it follows another in a sum, where the minus of its weight replaces the plus."""
    if not term.startswith("-"):
        return " + ", term
    weight, *rest = term.parts
    return " - ", Expression(constant(weight.removeprefix("-")), *rest, form=term.form)


class LinearReader(ScoreReader):
    program: Scorer[Linear]

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.by_sources: dict[tuple[str, ...], list[int]] = {}
        """The used features, by the columns that they are made of."""
        for feature in self.program.body.used.tolist():
            self.by_sources.setdefault(self.program.inputs.sources[feature], []).append(feature)
        self.parts = [
            np.array(part)
            for sources, features in self.by_sources.items()
            for part in ([features] if len(sources) == 1 else [[f] for f in features])
        ]
        """What sums are made of: all the features of one column, or one feature of several columns."""
        self._kept: dict[int, np.ndarray] = {}

    def values(self, features: Summed, run: ScoredRun | None = None) -> np.ndarray:
        """Shape (rows,) or (rows, scores): the sum of these features' terms."""
        weights = self.program.body.weights
        return (run or self.run).features.weighted_sum(features, weights[features])

    def sum_of_parts(self, subset: Subset, run: ScoredRun) -> np.ndarray:
        kept = self._kept if run is self.run else {}
        kept.update({i: self.values(self.parts[i], run) for i in subset if i not in kept})
        return np.asarray(sum(kept[i] for i in subset))


class LinearSearch(ScoreSearch[Summed]):
    reader: LinearReader

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.reader = reader = LinearReader(context)
        self._weights, self._sources = reader.program.body.weights, reader.program.inputs.sources
        self._mixed = columns_of(sources for sources in reader.by_sources if len(sources) > 1)
        alone = [sources[0] for sources in reader.by_sources if len(sources) == 1]
        self._describers = {name: Describer.of(name, reader.program, reader.run) for name in alone}

    def _inside(self) -> list[Candidate[Summed]]:
        """Each term, the sums of terms, the decision and the columns."""
        context, reader, with_columns = self.context, self.reader, self.criteria.beyond_syntax
        used = [feature for part in reader.parts for feature in part.tolist()]
        several = [part for part in reader.parts if len(part) > 1]
        known = dict(context.gathered(self._indicators, several))
        sites = [np.array([feature]) for feature in used if feature not in known] + several
        singles = [*known.values(), *context.each(self._single, sites, "Measuring terms")]
        by_site = {tuple(single.located.tolist()): single for single in singles}
        terms = [by_site[feature,] for feature in used]
        self.coverage.record("terms", "full", "measured", len(terms))
        parts = [by_site[tuple(part)] for part in reader.parts]
        alone = {part.piece.columns: part for part in parts}
        names = columns_of(reader.by_sources) if with_columns else ()
        self.coverage.record("columns", "full", "measured", len(names))

        def column(name: str) -> Candidate[Summed]:
            if name not in self._mixed:
                return self._column(name, alone[name,])
            return raw_column(reader, name, 1 + sum(name in self._sources[i] for i in used))

        found = terms + context.together(
            lambda: self._sums(parts),
            lambda: [self.score_decision(columns_of(reader.by_sources), self._weights)],
            lambda: context.each(column, names, "Measuring columns"),
        )
        # Any other sum of one column's terms is that column.
        plain = set(names) - set(self._mixed)
        sums = [part for part in parts if part.piece.kind == "sum"]
        return found + [part for part in sums if part.piece.columns[0] not in plain]

    def _indicators(self, part: Summed) -> list[tuple[int, Candidate[Summed]]]:
        """As `_single`, for each of one column's features that has only two values."""
        sources = self._sources[part[0]]

        def candidate(feature: int, term: Indicator) -> Candidate[Summed]:
            text, site = term.expression, np.array([feature])
            plain, marker = self._weights.ndim == 1 and term.condition, term.condition or HIGH
            name = identify(False, text if plain else (text, [feature]))
            measure = measurer(self.context, Values.of(self.reader.values, site).counter)
            piece = Piece(name, "term", text, sources, 1, term.association, measure, marker)
            return Candidate(piece, term.influence, site)

        found = indicators_among(self.reader, part, self._describers[sources[0]])
        return [(feature, candidate(feature, term)) for feature, term in found.items()]

    def _single(self, features: Summed) -> Candidate[Summed]:
        """Terms that all come from the same source columns."""
        values, sources = Values.of(self.reader.values, features), self._sources[features[0]]
        kind: Kind = "term" if len(features) == 1 else "sum"
        columns, condition, opposite = columns_of([sources]), None, False
        if len(sources) == 1:
            describer = self._describers[sources[0]]
            text, condition, opposite = describer.function(values.as_number().examples)
            only_term = len(self.reader.by_sources[sources]) == 1
            plain = values.examples.ndim == 1 and (condition or only_term)
        else:
            weight = max(np.ravel(self._weights[features[0]]), key=abs)
            text, plain = multiple(weight, feature_text(features[0], sources)), True
        meaning = text if plain else (text, features.tolist())
        piece = piece_of(values, kind, text, columns, len(features), meaning)
        if condition:
            association = flipped(piece.association, opposite)
            piece = replace(piece, association=association, marker=condition)
        return Candidate(piece, term_influence(values), features)

    def _column(self, name: str, part: Candidate[Summed]) -> Candidate[Summed]:
        features, describer = part.located, self._describers[name]
        values = Values.of(self.reader.values, features)
        piece = piece_of(values, "column", name_text(name), (name,), len(features) + 1, name)
        tops = values.tally().tops
        assert tops is not None
        high = values.as_number().examples[describer.examples] > tops[piece.association.cut]
        marker, opposite = describer.condition(high)
        piece = replace(piece, marker=marker, association=flipped(piece.association, opposite))
        return Candidate(piece, part.influence, places=len(features))

    def _sums(self, parts: list[Candidate[Summed]]) -> list[Candidate[Summed]]:
        """The sums of two or more of `parts`, which are the candidates of `LinearReader.parts`."""
        reader = self.reader
        associated = [self.criteria.associated(part.piece.association) for part in parts]
        texts = [
            part.piece.expression
            if len(part.located) == 1
            else call("effect", name_text(part.piece.columns[0]))
            for part in parts
        ]
        added = list(map(_added, texts))

        def candidate(subset: Subset, counted: Counted, influence: Influence) -> Candidate[Summed]:
            later = (words for i in subset[1:] for words in added[i])
            text = Expression(texts[subset[0]], *later, form="+")
            # Ids are made of a text in which this replacement reached into quoted values too.
            piece_id = identify(False, text.replace("+ -", "- "))
            features = np.concatenate([reader.parts[i] for i in subset])
            columns = columns_of(parts[i].piece.columns for i in subset)
            piece = Piece(piece_id, "sum", text, columns, len(features), *counted)
            ids = tuple(parts[i].piece.id for i in subset) if len(subset) in (2, len(parts)) else ()
            piece = replace(piece, rivals=rivals(len(parts), len(subset)), parts=ids)
            return Candidate(piece, influence, features)

        values = [Values.of(reader.values, part) for part in reader.parts]
        subsets = term_subsets(reader, values, associated, "sums of terms")
        summed, task = partial(Values.of, reader.sum_of_parts), "Measuring sums of terms"
        measured = measured_together(self.context, subsets, summed, term_influence, task)
        return [candidate(subset, *both) for subset, both in zip(subsets, measured, strict=True)]

    def joint(self, members: Sequence[Candidate[Summed]]) -> Influence:
        features = np.concatenate([member.located for member in members])
        return term_influence(Values.of(self.reader.values, features))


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

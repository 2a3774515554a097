"""The candidates of a linear model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proxylens.measures.association import flipped
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import ScoreReader
from proxylens.measures.terms import term_influence
from proxylens.program import Linear, ScoredRun, Scorer
from proxylens.program.rules.text import name_text
from proxylens.results.audit import Kind
from proxylens.searches.base import ScoreSearch
from proxylens.searches.columns import describer_of, raw_column
from proxylens.searches.indicators import Indicator, indicators_among
from proxylens.searches.pieces import (
    HIGH,
    Candidate,
    Counted,
    Piece,
    columns_of,
    counted_piece,
    identify,
    measured_together,
    measurer,
    piece_of,
)
from proxylens.searches.subsets import Subset, rivals, term_subsets
from proxylens.searches.wording import feature_text, multiple
from proxylens.text import Expression, call, constant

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
        self._describers = {name: describer_of(reader, name) for name in alone}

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
            meaning = text.replace("+ -", "- ")
            features = np.concatenate([reader.parts[i] for i in subset])
            columns = columns_of(parts[i].piece.columns for i in subset)
            piece = counted_piece(
                self.context, "sum", text, columns, len(features), counted, meaning
            )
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

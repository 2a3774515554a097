"""The candidates of a neural network: its hidden units, its columns and its output."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Recipe, ScoreReader
from proxylens.measures.swaps import Swap, swap_influence
from proxylens.program import Network, ScoredRun, Scorer
from proxylens.program.network import ACTIVATIONS
from proxylens.searches.base import ScoreSearch
from proxylens.searches.columns import raw_column
from proxylens.searches.pieces import Candidate, columns_of, piece_of
from proxylens.searches.subsets import UNASSOCIATED
from proxylens.text import Expression

_CHUNK_VALUES = 2_000_000


class HiddenUnit(NamedTuple):
    """A candidate's site. Both count from 0."""

    layer: int
    number: int


class NetworkReader(ScoreReader):
    program: Scorer[Network]

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._network = self.program.body
        self._hidden = self._network.hidden(self.run.features)
        self._sums = [
            values @ onward.weights + onward.intercept
            for values, onward in zip(self._hidden, self._network.layers[1:], strict=True)
        ]
        """What each hidden layer hands to the next one, shape (rows, units of the next)."""

    def values(self, unit: HiddenUnit, run: ScoredRun) -> np.ndarray:
        hidden = self._hidden if run is self.run else self._network.hidden(run.features)
        return hidden[unit.layer][:, unit.number]

    def swap(self, swapped: Sequence[HiddenUnit], run: ScoredRun) -> Swap:
        """These units together."""
        layers, first = self._network.layers, min(unit.layer for unit in swapped)
        units = [[n for at, n in swapped if at == layer] for layer in range(len(self._hidden))]
        held = np.hstack([hidden[:, at] for hidden, at in zip(self._hidden, units, strict=True)])
        ends = np.cumsum(list(map(len, units)))

        def decide(rows: np.ndarray, lent: np.ndarray) -> np.ndarray:
            given = np.split(lent, ends, axis=1)
            change = given[first] - held[rows, : ends[first]]
            sums = self._sums[first][rows] + change @ layers[first + 1].weights[units[first]]
            for layer in range(first + 1, len(self._hidden)):
                values = ACTIVATIONS[self._network.activation](sums)
                values[:, units[layer]] = given[layer]
                sums = values @ layers[layer + 1].weights + layers[layer + 1].intercept
            return self.program.head.decide(sums)

        def in_chunks(rows: np.ndarray, lent: np.ndarray) -> np.ndarray:
            parts = 1 + len(rows) * max(s.shape[1] for s in self._sums[first:]) // _CHUNK_VALUES
            chunks = np.array_split(rows, parts), np.array_split(lent, parts)
            return np.concatenate(list(map(decide, *chunks)))

        return Swap.of(held, in_chunks)


class NetworkSearch(ScoreSearch[HiddenUnit]):
    reader: NetworkReader

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.reader = NetworkReader(context)
        self._network, sources = self.reader.program.body, self.reader.program.inputs.sources
        self._names = columns_of(sources[feature] for feature in self._network.used)

    def _inside(self) -> list[Candidate[HiddenUnit]]:
        """The hidden units, the whole score, the columns and the decision."""
        context, names = self.context, self._names if self.criteria.beyond_syntax else ()
        decision = self.score_decision(self._names, self._network.layers[0].weights)

        def score() -> list[Candidate[HiddenUnit]]:
            if context.task.regression or not self._names:
                return []
            return [Candidate(self.whole_score(decision, context.program.size), decision.influence)]

        column = partial(raw_column, self.reader, size=1)
        found = context.together(
            self._hidden_units, score, lambda: context.each(column, names, "Measuring columns")
        )
        how = "only those that a unit or the output computes"
        self.coverage.record("sums of a network's inputs or units", "partial", how)
        self.coverage.record("columns", "full", "measured", len(names))
        return [*found, decision]

    def _hidden_units(self) -> list[Candidate[HiddenUnit]]:
        live = enumerate(self._network.live())
        units = [
            HiddenUnit(layer, number) for layer, numbers in live for number in numbers.tolist()
        ]
        found = self.context.gathered(self._hidden_unit, units, "Measuring hidden units")
        self.coverage.record("hidden units", "full", "measured", len(found), kind="term")
        left_out = len(units) - len(found)
        self.coverage.record("hidden units", "bound", UNASSOCIATED, left_out, kind="term")
        return found

    def _hidden_unit(self, unit: HiddenUnit) -> list[Candidate[HiddenUnit]]:
        text = Expression(f"hidden_unit({unit.layer + 1}, {unit.number + 1})")
        meaning = text, self._network.layers[unit.layer].weights[:, unit.number].tolist()
        size, values = len(self._names) + 2 + unit.layer, Values.of(self.reader.values, unit)
        piece = piece_of(values, "term", text, self._names, size, meaning)
        if self.context.small or self.criteria.associated(piece.association):
            return [Candidate(piece, self._influence([unit]), unit)]
        return []

    def _influence(self, units: Sequence[HiddenUnit]) -> Influence:
        return swap_influence(self.reader, Recipe.of(self.reader.swap, units))

    def joint(self, members: Sequence[Candidate[HiddenUnit]]) -> Influence:
        return self._influence([member.located for member in members])

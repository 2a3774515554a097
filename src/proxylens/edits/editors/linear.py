"""Edits of weighted sums: weights become zero, and their constant joins the intercept.

In a network, that holds an input or a hidden unit at its mean.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from proxylens.edits.editors.base import (
    Option,
    Remeasured,
    columns_removed,
    made_constant,
    of_decision,
    of_term,
    with_margins,
)
from proxylens.edits.editors.scored import ScoreEditor, best_constant
from proxylens.program import Linear, Network
from proxylens.searches.linear import LinearSearch, Summed
from proxylens.searches.network import HiddenUnit
from proxylens.searches.pieces import Candidate
from proxylens.text import Text


class LinearEditor(ScoreEditor[Summed, Linear]):
    search: LinearSearch

    def without_columns(self, names: Sequence[str]) -> Option[Summed]:
        features, noun = self.features_of(names), "term" if self.searches_locally else "input"
        return self._without_features(features, columns_removed(names, len(features), noun))

    def without(self, candidate: Candidate[Summed]) -> Option[Summed]:
        words = made_constant(candidate.piece.expression)
        return self._without_features(self._features(candidate), words)

    def local_options(self, witness: Candidate[Summed]) -> Iterator[Option[Summed]]:
        inside = set(self._features(witness).tolist())
        for other in self.detection.candidates:
            if other.piece.kind in ("term", "sum") and inside > set(other.located.tolist()):
                yield self.without(other)

    def _features(self, candidate: Candidate[Summed]) -> Summed:
        return self.program.body.used if candidate.site is None else candidate.site

    def _without_features(self, features: Summed, words: Text) -> Option[Summed]:
        body = self.program.body
        if self.run.margins is None:
            return self.run_again(body.without(features, self.means_of(features)), words)
        constant, margins = self._at_best_constant(features)
        weights = body.weights.copy()
        weights[features] = 0
        edited = replace(self.program, body=Linear(weights, body.intercept + constant))
        return Option(
            words,
            self.goal.utility(margins > 0),
            len(features),
            lambda: edited,
            lambda candidate: self._remeasured(candidate, features),
        )

    def _at_best_constant(self, features: Summed) -> tuple[float, np.ndarray]:
        """The best constant for these features' sum, and the margins that it gives, shape (rows,)."""
        margins, fit, values = self.run.margins, self.goal.fit, self.search.reader.values(features)
        assert margins is not None
        constant = float(best_constant(values[fit], margins[fit], self.goal.truth[fit]))
        return constant, margins - values + constant

    def _remeasured(self, candidate: Candidate[Summed], removed: Summed) -> Remeasured | None:
        # The margins are computed again, since a thousand options cannot each keep theirs.
        _, margins = self._at_best_constant(removed)
        context = with_margins(self.context, margins)
        if candidate.piece.kind == "model":
            return of_decision(context, margins)
        rest = np.setdiff1d(candidate.located, removed)
        return of_term(context, self.search.reader.values(rest), margins) if len(rest) else None


class NetworkEditor(ScoreEditor[HiddenUnit, Network]):
    def without_columns(self, names: Sequence[str]) -> Option[HiddenUnit]:
        features = self.features_of(names)
        network = self._holding(0, features, self.means_of(features))
        return self.run_again(network, columns_removed(names, len(features), "input"))

    def without(self, candidate: Candidate[HiddenUnit]) -> Option[HiddenUnit]:
        layer, number = candidate.located
        mean = self.program.body.hidden(self.run.features)[layer][self.goal.fit, number].mean()
        network = self._holding(layer + 1, np.array([number]), [mean])
        return self.run_again(network, made_constant(candidate.piece.expression))

    def _holding(self, layer: int, inputs: np.ndarray, constants: Sequence[float]) -> Network:
        """The network with some of one layer's inputs held at constants."""
        layers = list(self.program.body.layers)
        layers[layer] = layers[layer].without(inputs, constants)
        return replace(self.program.body, layers=tuple(layers))

"""Swaps in a weighted sum, and in a network, whose first layer is one: only some terms change."""

from collections.abc import Callable

import numpy as np

from proxylens.kernels.layers import add_pairs
from proxylens.program import Features, Linear, Network, ScoredRun, Scorer
from proxylens.program.network import ACTIVATIONS
from proxylens.program.scorer import Output

Mix = Callable[[np.ndarray, np.ndarray], Output]
"""From the numbers of some rows, and of a donor for each, to what the model gives those pairs."""
_CACHED_VALUES = 50_000
"""A layer with no more values stays in the processor's cache."""


def _terms(layer: Linear, features: np.ndarray, given: Features) -> np.ndarray:
    """Rows by scores: the part of a sum that comes from these features."""
    terms = given.weighted_sum(features, layer.weights[features])
    return np.ascontiguousarray(terms.reshape(len(terms), -1), float)


def in_sum(program: Scorer[Linear], run: ScoredRun, features: np.ndarray, lenders: Features) -> Mix:
    """`features` are taken from the donors' rows of `lenders`."""
    own = _terms(program.body, features, run.features)
    lent = own if lenders is run.features else _terms(program.body, features, lenders)

    def mix(rows: np.ndarray, donors: np.ndarray) -> Output:
        change = lent.take(donors, axis=0) - own.take(rows, axis=0)
        raw = run.raw.take(rows, axis=0) + change
        if run.margins is None:
            return Output(raw, program.head.decide(raw))
        margins = run.margins[rows] + change[:, 0]
        return Output(raw, (margins > 0).astype(int), margins)

    return mix


def in_network(
    program: Scorer[Network],
    run: ScoredRun,
    first_layer: np.ndarray,
    features: np.ndarray,
    lenders: Features,
) -> Mix:
    """As `in_sum`. `first_layer`, rows by units, has the sums that the first hidden layer takes."""
    (first, *later), activation = program.body.layers, ACTIVATIONS[program.body.activation]
    own = _terms(first, features, run.features)
    lent = own if lenders is run.features else _terms(first, features, lenders)
    others, relu = np.ascontiguousarray(first_layer - own), program.body.activation == "relu"
    size = max(_CACHED_VALUES // max(layer.score_count for layer in (first, *later)), 256)

    def mix(rows: np.ndarray, donors: np.ndarray) -> Output:
        raw = np.empty((len(rows), program.body.score_count))
        for start in range(0, len(rows), size):
            span = slice(start, start + size)
            values = add_pairs(others, lent, rows[span], donors[span], 0.0 if relu else -np.inf)
            values = values if relu else activation(values)
            for layer in later[:-1]:
                values = activation(values @ layer.weights + layer.intercept)
            raw[span] = values @ later[-1].weights + later[-1].intercept
        return Output(raw, program.head.decide(raw))

    return mix

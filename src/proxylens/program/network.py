"""Weighted sums, alone and in layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from proxylens.program.features import Features

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": expit,
}


@dataclass(frozen=True)
class Linear:
    """A score that is `intercept` plus each feature times its weight; or several, side by side."""

    weights: np.ndarray
    """Shape (features,) or (features, scores)."""
    intercept: Any
    """A number, or shape (scores,)."""

    @cached_property
    def used(self) -> np.ndarray:
        """The features that have a weight."""
        return np.flatnonzero(self.weights.reshape(len(self.weights), -1).any(axis=1))

    @property
    def size(self) -> int:
        return 1 + int(np.count_nonzero(self.weights))

    @property
    def score_count(self) -> int:
        return self.weights.shape[1] if self.weights.ndim > 1 else 1

    def scores(self, features: Features) -> np.ndarray:
        """Shape (rows,), or (rows, scores) if there are several."""
        with np.errstate(all="ignore"):
            return features.weighted_sum(self.used, self.weights[self.used]) + self.intercept

    def without(self, features: np.ndarray | list[int], constants: Sequence[float]) -> "Linear":
        """The same sum, with each of these features held at its constant."""
        weights = self.weights.copy()
        weights[features] = 0
        return Linear(weights, self.intercept + np.array(constants) @ self.weights[features])

    def shifted(self, shift: np.ndarray) -> "Linear":
        """With `shift`, of shape (scores,), added to every row's scores."""
        return Linear(self.weights, self.intercept + (shift if self.weights.ndim > 1 else shift[0]))

    def plus(self, other: "Linear", width: int) -> "Linear":
        """The sum of two with one score each. The other's features come after this one's `width`."""
        return Linear(np.append(self.weights, other.weights), self.intercept + other.intercept)

    def apart(self, first: "Linear", second: "Linear", width: int) -> list["Linear"]:
        """The two that `plus` made this of, with the edits that it has had since."""
        rest = self.intercept - first.intercept
        return [Linear(self.weights[:width], first.intercept), Linear(self.weights[width:], rest)]


@dataclass(frozen=True)
class Network:
    layers: tuple[Linear, ...]
    activation: str

    @property
    def used(self) -> np.ndarray:
        return self.layers[0].used

    @property
    def size(self) -> int:
        return 1 + sum(layer.size - 1 for layer in self.layers)

    @property
    def score_count(self) -> int:
        return self.layers[-1].score_count

    def scores(self, features: Features) -> np.ndarray:
        """Shape (rows, scores)."""
        last = self.layers[-1]
        return self.hidden(features)[-1] @ last.weights + last.intercept

    def hidden(self, features: Features) -> list[np.ndarray]:
        """Each hidden layer's values, as rows by units."""
        found = [ACTIVATIONS[self.activation](self.layers[0].scores(features))]
        for layer in self.layers[1:-1]:
            found.append(ACTIVATIONS[self.activation](found[-1] @ layer.weights + layer.intercept))
        return found

    def shifted(self, shift: np.ndarray) -> "Network":
        """With `shift`, of shape (scores,), added to every row's scores."""
        return replace(self, layers=(*self.layers[:-1], self.layers[-1].shifted(shift)))

    def live(self) -> list[np.ndarray]:
        """For each hidden layer, the units that both read an input and reach the output."""
        fed = [self.layers[0].weights.any(axis=0)]
        for layer in self.layers[1:-1]:
            fed.append(layer.weights[fed[-1]].any(axis=0))
        onward: Any = np.ones(self.layers[-1].weights.shape[1], bool)
        for depth in reversed(range(len(fed))):
            onward = self.layers[depth + 1].weights[:, onward].any(axis=1)
            fed[depth] &= onward
        return [np.flatnonzero(units) for units in fed]

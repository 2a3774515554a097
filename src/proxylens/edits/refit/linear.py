"""Refitting weighted sums: a linear model, or all the layers of a network."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from proxylens.edits.refit.losses import Loss
from proxylens.program import Linear, Network, ScoredRun, Scorer
from proxylens.program.network import ACTIVATIONS

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_RIDGE, _STEPS = 5.0, 200
_NETWORK_RIDGE, _NETWORK_STEPS = 50.0, 40
_DERIVATIVES = {
    "identity": lambda output: 1.0,
    "relu": lambda output: output > 0,
    "tanh": lambda output: 1 - output**2,
    "logistic": lambda output: output * (1 - output),
}


def refit_weights(
    program: Scorer[Linear | Network], run: ScoredRun, rows: np.ndarray, loss: Loss
) -> Scorer[Linear | Network]:
    """Minimise the loss, drawn lightly toward no change. A weight of zero stays zero.

    `run` is the program's. It and `loss` are of all rows at hand, of which `rows` are fitted.
    """
    fit = _Fit(program, run, rows, loss.of_rows(rows))
    steps = _STEPS if isinstance(program.body, Linear) else _NETWORK_STEPS
    found = minimize(
        fit.objective, np.zeros(len(fit.units)), (), "L-BFGS-B", True, options={"maxiter": steps}
    )
    layers = fit.layers(found.x)
    body = program.body
    return replace(
        program, body=layers[0] if isinstance(body, Linear) else replace(body, layers=tuple(layers))
    )


class _Fit:
    """A layer's change is an array of shape (inputs + 1, outputs), with that of the intercept last.

    The first layer's inputs are standardised. A `step` holds all changes, in units of like effect.
    """

    def __init__(
        self, program: Scorer[Linear | Network], run: ScoredRun, rows: np.ndarray, loss: Loss
    ) -> None:
        body, self._loss = program.body, loss
        if isinstance(body, Linear):
            self._layers, self._activation, self._ridge = [body], "identity", _RIDGE
            self._sums = run.raw[rows]
        else:
            self._layers, self._activation = list(body.layers), body.activation
            self._sums, self._ridge = body.layers[0].scores(run.features)[rows], _NETWORK_RIDGE
        self._free = body.used if program.freedom != "intercept" else body.used[:0]
        self._x = np.empty((len(rows), 0))
        if len(self._free):
            self._x = run.features.matrix(self._free)[rows]
        self._mean, spread, self._scale = standardised(self._x)
        weights = [layer.weights.reshape(len(layer.weights), -1) for layer in self._layers]
        weights[0] = weights[0][self._free]
        units = [np.vstack([part != 0, np.ones(part.shape[1])]) for part in weights]
        units[0][:-1] /= np.sqrt((spread / self._scale) ** 2 + self._ridge / len(rows))[:, None]
        self._shapes = [part.shape for part in units]
        self.units = np.concatenate([part.ravel() for part in units]) / np.sqrt(len(rows))

    def _changes(self, step: np.ndarray) -> list[np.ndarray]:
        """In the model's own units."""
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        parts = np.split(step * self.units, ends[:-1])
        changes = [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]
        changes[-1] *= self._loss.unit
        changes[0][:-1] /= self._scale[:, None]
        changes[0][-1] -= self._mean @ changes[0][:-1]
        return changes

    def layers(self, step: np.ndarray) -> list[Linear]:
        moved: list[Linear] = []
        for layer, change in zip(self._layers, self._changes(step), strict=True):
            weights = layer.weights.copy()
            inputs = slice(None) if moved else self._free
            weights[inputs] += change[:-1].reshape(weights[inputs].shape)
            moved.append(Linear(weights, layer.intercept).shifted(change[-1]))
        return moved

    def objective(self, step: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and the ridge, and their gradient by back-propagation."""
        first, later, unit = self._changes(step)[0], self.layers(step)[1:], self._loss.unit
        sums, hidden = self._sums + self._x @ first[:-1] + first[-1], []
        for layer in later:
            hidden.append(ACTIVATIONS[self._activation](sums))
            sums = hidden[-1] @ layer.weights + layer.intercept
        losses, by_row, _ = self._loss.at(sums)
        by_row, gradients = by_row / unit**2, list[np.ndarray]()
        for layer, given in zip(later[::-1], hidden[::-1], strict=True):
            gradients.insert(0, np.vstack([given.T @ by_row, by_row.sum(axis=0)]))
            by_row = by_row @ layer.weights.T * _DERIVATIVES[self._activation](given)
        total = by_row.sum(axis=0)
        centred = self._x.T @ by_row - np.outer(self._mean, total)
        gradients.insert(0, np.vstack([centred / self._scale[:, None], total]))
        gradients[-1] *= unit
        change, gradient = step * self.units, np.concatenate([part.ravel() for part in gradients])
        value = losses.sum() / unit**2 + self._ridge * change @ change / 2
        return value, (gradient + self._ridge * change) * self.units


def standardised(x: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's mean, its standard deviation, and what it is divided by."""
    squared = x**2 if isinstance(x, np.ndarray) else x.multiply(x)
    mean, squares = (np.asarray(power.mean(axis=0)).ravel() for power in (x, squared))
    spread = np.sqrt((squares - mean**2).clip(0))
    # An indicator keeps its own scale, so that a rare category is not freed from the ridge.
    return mean, spread, np.where(np.isclose(squares, mean) | (spread < 1e-12), 1.0, spread)

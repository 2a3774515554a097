"""Refitting a weighted sum: a linear model, or the last layer of a network.

`x` has shape (rows, features) and may be sparse. `scores` have shape (rows, scores), and `score`
says which of them is fitted.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, lsqr

from proxylens.edits.refit.losses import Loss
from proxylens.program import Linear, Network, ScoredRun, Scorer

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Change = tuple[np.ndarray, float]
"""Of the weights, shape (features,), and of the intercept."""


def refit_linear(
    program: Scorer[Linear], run: ScoredRun, rows: np.ndarray, loss: Loss
) -> Scorer[Linear]:
    """`run` is the program's, and `loss` is that of `rows`."""
    body = program.body
    free = body.used if program.freedom == "free" else body.used[:0]
    x = run.features.matrix(free)[rows] if len(free) else np.empty((len(rows), 0))
    return replace(program, body=_refitted(body, free, x, run.raw[rows], loss))


def refit_last_layer(
    program: Scorer[Network], run: ScoredRun, rows: np.ndarray, loss: Loss
) -> Scorer[Network]:
    """As `refit_linear`."""
    network = program.body
    *hidden, last = network.layers
    x = network.hidden(run.features)[-1][rows][:, last.used]
    last = _refitted(last, last.used, x, run.raw[rows], loss)
    return replace(program, body=replace(network, layers=(*hidden, last)))


def _refitted(body: Linear, free: np.ndarray, x: Matrix, scores: np.ndarray, loss: Loss) -> Linear:
    """`x` holds the `free` features. A weight of zero stays zero. `scores` are overwritten."""
    weights = body.weights.reshape(len(body.weights), -1).copy()
    intercept = np.broadcast_to(body.intercept, body.score_count).astype(float)
    steps = loss.schedule.scoring_steps
    solve = to_minimum if steps is None else _scoring_step
    for _ in range(steps or 1):
        for score in range(body.score_count):
            nonzero = np.flatnonzero(weights[free, score])
            part = x if len(nonzero) == len(free) else x[:, nonzero]
            change, shift = solve(part, scores, score, loss)
            weights[free[nonzero], score] += change
            intercept[score] += shift
            scores[:, score] += part @ change + shift
    if body.weights.ndim == 1:
        return Linear(weights[:, 0], float(intercept[0]))
    return Linear(weights, intercept)


def to_minimum(x: Matrix, scores: np.ndarray, score: int, loss: Loss) -> Change:
    """The change that minimises the loss, drawn lightly toward no change."""
    mean, scale = _mean_and_scale(x, np.ones(len(scores)))
    # The search is in units in which the ridge is 1.
    unit = loss.schedule.weight_ridge**-0.5

    def change_of(step: np.ndarray) -> Change:
        change = unit * step[:-1] / scale
        return change, float(unit * step[-1] - mean @ change)

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        change, shift = change_of(step)
        moved = scores.copy()
        moved[:, score] += x @ change + shift
        by_row = loss.gradient_and_curvature(moved)[0][:, score]
        gradient = np.append((x.T @ by_row - mean * by_row.sum()) / scale, by_row.sum())
        return loss.value(moved) + step @ step / 2, unit * gradient + step

    return change_of(minimize(objective, np.zeros(len(mean) + 1), jac=True, method="L-BFGS-B").x)


def best_level(scores: np.ndarray, score: int, loss: Loss) -> float:
    """The shift of every row's score that minimises the loss."""
    return to_minimum(np.empty((len(scores), 0)), scores, score, loss)[1]


def _scoring_step(x: Matrix, scores: np.ndarray, score: int, loss: Loss) -> Change:
    """One step of Fisher's scoring."""
    gradient, curvature = (by_row[:, score] for by_row in loss.newton_terms(scores))
    wanted = np.divide(-gradient, curvature, out=np.zeros(len(scores)), where=curvature > 0)
    change, shift = _least_squares(x, wanted, curvature, loss.schedule.weight_ridge)
    excess = max(1.0, np.abs(x @ change + shift).max() / loss.schedule.largest_row_move)
    return change / excess, shift / excess


def _least_squares(x: Matrix, target: np.ndarray, weight: np.ndarray, ridge: float) -> Change:
    """Weighted, and without making a sparse `x` dense. `target` and `weight` have shape (rows,)."""
    level = float(np.average(target, weights=weight))
    if not x.shape[1]:
        return np.empty(0), level
    (mean, scale), root = _mean_and_scale(x, weight), np.sqrt(weight)
    centred = LinearOperator(
        x.shape,
        lambda step: root * (x @ (step / scale) - mean @ (step / scale)),
        lambda rest: (x.T @ (root * rest) - mean * (root @ rest)) / scale,
        dtype=float,
    )
    change = lsqr(centred, root * (target - level), damp=np.sqrt(ridge))[0] / scale
    return change, level - float(mean @ change)


def _mean_and_scale(x: Matrix, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What standardises each feature, both of shape (features,)."""
    squared = x**2 if isinstance(x, np.ndarray) else x.multiply(x)
    mean, squares = (power.T @ weight / weight.sum() for power in (x, squared))
    spread = np.sqrt(np.maximum(squares - mean**2, 0))
    # An indicator keeps its own scale, so that a rare category is not freed from the ridge.
    return mean, np.where(np.isclose(squares, mean) | (spread < 1e-12), 1.0, spread)

"""Refits that stay near a model's scores while each group's rate is walked toward the overall one.

A rate is made smooth as the mean of sigmoid((score - cut) / width). The cut is solved for at every
step, so that the volume stays. Scores here are log-odds that rise toward the favorable outcome. For a
regression, each group's mean is walked toward the overall mean instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, minimize
from scipy.special import expit
from sklearn.linear_model import Ridge

from proxylens.edits.goal import Goal
from proxylens.edits.refit.linear import Matrix, standardised
from proxylens.kernels.bitsets import leaves_reached
from proxylens.program import Cutoff, Ensemble, Linear, Network, ScoredRun, Scorer, Task, TreeRun

_LEAF_RIDGE, _WEIGHT_RIDGE = 4.0, 0.5
_SHARE_RIDGE = 20.0
"""For each tree, where a row's group is guessed from its leaves."""
_WIDTH = 0.1
"""In standard deviations of the score."""
_POINTS, _STEPS = 10, 8
_STIFFNESS = 20.0
_FULL_GROUP = 500
"""A group with fewer rows is pulled less, since its rate in these rows is partly chance."""
Gradient = Callable[[np.ndarray], np.ndarray]
"""From a weight for each group to the gradient, by row, of the weighted sum of their rates."""


class Dials(NamedTuple):
    """The numbers that a refit may turn. The matrix times their change is the score's change."""

    matrix: Matrix
    """Shape (rows, dials). It may be sparse."""
    ridge: float
    """What holds each dial back, on the scale of the log-odds."""
    turned: Callable[[np.ndarray], Scorer]
    """From a change of each dial to the program with it."""


def dials_of(program: Scorer, run: ScoredRun, rows: np.ndarray) -> Dials | None:
    """For some rows of the program's run. None if its library would let no such number change."""
    body = program.body
    if program.freedom not in ("free", "averaged") or not len(body.used):
        return None
    if isinstance(body, Ensemble):
        assert isinstance(run, TreeRun)
        return _leaves(program, run, rows)
    if isinstance(body, Linear):
        x = run.features.matrix(body.used)[rows]
        return _weights(body, x, lambda last: replace(program, body=last))
    assert isinstance(body, Network)
    *hidden, last = body.layers
    x = body.hidden(run.features)[-1][rows][:, last.used]
    return _weights(
        last, x, lambda new: replace(program, body=replace(body, layers=(*hidden, new)))
    )


def _leaves(program: Scorer[Ensemble], run: TreeRun, rows: np.ndarray) -> Dials:
    trees, cells = program.body, run.cells
    reached = leaves_reached(cells.layout, trees.roots[:-1], cells.codes, rows)
    starts = np.arange(len(rows) + 1) * trees.tree_count
    starts = starts.astype(np.int32) if reached.size < 2**31 else starts
    matrix = sparse.csr_array(
        (np.ones(reached.size), reached.T.ravel(), starts), (len(rows), trees.size)
    )

    def turned(change: np.ndarray) -> Scorer:
        return replace(
            program, body=replace(trees, value=trees.value + change.reshape(trees.value.shape))
        )

    return Dials(matrix, _LEAF_RIDGE, turned)


def _weights(layer: Linear, x: Matrix, rebuilt: Callable[[Linear], Scorer]) -> Dials:
    """Each feature is centred, unless `x` is sparse, and scaled, unless it is an indicator."""
    mean, _, scale = standardised(x)
    centre = np.zeros(len(mean)) if sparse.issparse(x) else mean
    matrix = x @ sparse.diags_array(1 / scale) if sparse.issparse(x) else (x - centre) / scale

    def turned(change: np.ndarray) -> Scorer:
        weights = layer.weights.copy()
        weights[layer.used] += (change / scale).reshape(weights[layer.used].shape)
        return rebuilt(Linear(weights, layer.intercept - float(centre @ (change / scale))))

    return Dials(matrix, _WEIGHT_RIDGE, turned)


def path_from(
    program: Scorer,
    run: ScoredRun,
    dials: Dials,
    goal: Goal,
    rows: np.ndarray,
    shares: np.ndarray,
    task: Task,
) -> Iterator[np.ndarray]:
    """The change of the dials at each point, fitted on some `rows` of the program's run.

    Leaves are many enough to learn who happens to be near the cut-off in these rows. So for trees, a
    row counts toward each group by what its leaves say of it.
    """
    head, scores, matrix, quantity = program.head, run.raw[rows, 0], dials.matrix, goal.quantity
    if isinstance(program.body, Ensemble):
        guess = Ridge(_SHARE_RIDGE * program.body.tree_count, solver="lsqr", max_iter=20)
        shares = guess.fit(matrix, shares).predict(matrix).reshape(shares.shape).clip(1e-9, 1)
    # A score that is not in log-odds is given their usual spread.
    slope, centre = 2 / (float(goal.original.scores.std()) or 1.0), float(np.median(scores))
    if isinstance(head, Cutoff):
        slope, centre = (head.slope, 0.0) if head.link == "logit" else (slope, head.score)
    slope = slope if task.target else -slope
    scores = slope * (scores - centre)
    if task.regression and run.decisions.min() > 0:
        level = None if quantity and quantity.link == "log" else centre
        path: PenalisedPath = PathOfMeans(
            matrix, dials.ridge, scores, shares, goal.exposure[rows], 1 / slope, level
        )
    else:
        volume = 0.5 if task.regression else (goal.original.decisions[rows] == task.target).mean()
        path = PenalisedPath(matrix, dials.ridge, scores, shares, float(volume))
    return (change / slope for change in path.points())


class PenalisedPath:
    """From a model's `scores`, of shape (rows,).

    `matrix` has shape (rows, dials), and `shares`, each row's in each group, (rows, groups).
    """

    def __init__(
        self,
        matrix: Matrix,
        ridge: float,
        scores: np.ndarray,
        shares: np.ndarray,
        volume: float,
    ) -> None:
        self._matrix, self._ridge, self._scores, self._volume = matrix, ridge, scores, volume
        self._chances, sizes = expit(scores), shares.sum(axis=0)
        self._means = shares / sizes
        self._stiffness = _STIFFNESS * np.minimum(sizes / _FULL_GROUP, 1)
        curvature = (matrix * matrix).T @ (self._chances * (1 - self._chances))
        self._unit = 1 / np.sqrt(curvature + 2 * ridge)

    def points(self) -> Iterator[np.ndarray]:
        """The change of the dials at each point. Multipliers carry over, as in an augmented Lagrangian."""
        step, start = np.zeros(len(self._unit)), self._rates(self._scores)[0]
        multipliers = np.zeros(len(start))
        for point in range(1, _POINTS + 1):
            goals = start + (self._volume - start) * point / _POINTS
            step = minimize(
                self._objective,
                step,
                (goals, multipliers),
                "L-BFGS-B",
                True,
                options={"maxiter": _STEPS},
            ).x
            change = step * self._unit
            missed = self._rates(self._scores + self._matrix @ change)[0] - goals
            multipliers = multipliers + 2 * self._stiffness * missed
            yield change

    def _distance(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The log loss against the probabilities at the start, and its gradient."""
        loss = np.logaddexp(0, scores) - self._chances * scores
        return loss.sum(), expit(scores) - self._chances

    def _rates(self, scores: np.ndarray) -> tuple[np.ndarray, Gradient]:
        width = _WIDTH * (float(scores.std()) or 1.0)
        low, high = scores.min() - 40 * width, scores.max() + 40 * width
        cut = brentq(
            lambda at: expit((scores - at) / width).mean() - self._volume, low, high, xtol=1e-9
        )
        distance = (scores - cut) / width
        selected = expit(distance)

        def gradient(weights: np.ndarray) -> np.ndarray:
            slope = selected * (1 - selected)
            pull = (self._means @ weights) * slope
            # The cut moves with the scores, and so does the width.
            pull -= slope * pull.sum() / max(slope.sum(), 1e-300)
            widening = _WIDTH**2 * (scores - scores.mean()) / (len(scores) * width)
            return (pull - (pull @ distance) * widening) / width

        return selected @ self._means, gradient

    def _objective(
        self, step: np.ndarray, goals: np.ndarray, multipliers: np.ndarray
    ) -> tuple[float, np.ndarray]:
        change = step * self._unit
        scores, rows = self._scores + self._matrix @ change, len(self._scores)
        (value, by_row), (rates, gradient) = self._distance(scores), self._rates(scores)
        missed = rates - goals
        value += (
            self._ridge * change @ change + rows * (multipliers + self._stiffness * missed) @ missed
        )
        by_row += rows * gradient(multipliers + 2 * self._stiffness * missed)
        return value, (self._matrix.T @ by_row + 2 * self._ridge * change) * self._unit


class PathOfMeans(PenalisedPath):
    """For a regression. A group's rate is its mean output over everyone's, so the level is free.

    The output is `centre` plus `scale` times the score; or with no centre, the exponential of that.
    """

    def __init__(
        self,
        matrix: Matrix,
        ridge: float,
        scores: np.ndarray,
        shares: np.ndarray,
        exposure: np.ndarray,
        scale: float,
        centre: float | None,
    ) -> None:
        self._exposure, self._scale, self._centre = exposure / exposure.mean(), scale, centre
        super().__init__(matrix, ridge, scores, shares * self._exposure[:, None], 1.0)

    def _distance(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Squared, and as steep as the log loss is at even odds."""
        gradient = self._exposure * (scores - self._scores) / 4
        return gradient @ (scores - self._scores) / 2, gradient

    def _rates(self, scores: np.ndarray) -> tuple[np.ndarray, Gradient]:
        if self._centre is None:
            outputs = np.exp((self._scale * scores).clip(max=50))
            slope = self._scale * outputs
        else:
            outputs, slope = self._centre + self._scale * scores, np.array(self._scale)
        everyone = self._exposure / len(scores)
        rates = outputs @ self._means / (mean := outputs @ everyone)
        return (
            rates,
            lambda weights: (self._means @ weights - everyone * (rates @ weights)) * slope / mean,
        )

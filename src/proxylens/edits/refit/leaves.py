"""Refitting the leaves of trees."""

from dataclasses import replace

import numpy as np

from proxylens.edits.refit.losses import Loss
from proxylens.kernels.bitsets import leaves_reached
from proxylens.kernels.fitting import leaf_sums, move_rows
from proxylens.program import Ensemble, ScoredRun, Scorer, TreeRun

_PASSES = (1, 1, 2, 4, 8, 12, 16, 16)
"""For each pass, how many whole steps the trees of one score share."""
_ROWS_PER_CHECK = 7
"""A prime, so that it cannot fall in step with rows that were thinned out."""
_RIDGE = 30.0
_LONGEST_MOVE = 2.0
"""Of a row's score in one pass, under a link that bends."""


def kept_back(rows: np.ndarray) -> np.ndarray:
    """Which of these rows no leaf is fitted on, so that they show what a fit is worth."""
    return rows % _ROWS_PER_CHECK == 0


def refit_leaves(
    program: Scorer[Ensemble], run: ScoredRun, rows: np.ndarray, loss: Loss
) -> Scorer[Ensemble]:
    """Go through the trees a few times, and give each tree's leaves part of a Newton step.

    It stops once the rows that are kept back gain nothing. Leaves that went on would learn single
    people's scores, and an audit of the same rows would then blame innocent columns.
    `run` is the program's. It and `loss` are of all rows at hand, of which `rows` are fitted.
    """
    assert isinstance(run, TreeRun)
    trees, cells, scores, loss = program.body, run.cells, run.raw[rows], loss.of_rows(rows)
    reached = leaves_reached(cells.layout, trees.roots[:-1], cells.codes, rows)
    value = trees.value.reshape(trees.size, -1).copy()
    bounds = value[trees.feature < 0].min(), value[trees.feature < 0].max()
    checked = kept_back(rows)
    best, lowest = value, np.inf
    _, gradient, curvature = loss.at(scores)
    for whole_steps in _PASSES:
        rates = (whole_steps / trees.feeds.sum(axis=0).clip(1)).clip(max=1)
        if loss.link != "identity":
            curvature = np.maximum(curvature, np.abs(gradient) / _LONGEST_MOVE)
        gradient[checked] = curvature[checked] = 0
        for tree, leaves in enumerate(reached):
            nodes, fed = slice(*trees.roots[tree : tree + 2]), np.flatnonzero(trees.feeds[tree])
            old = value[nodes, fed]
            pull, stiffness = leaf_sums(leaves, nodes.start, len(old), fed, gradient, curvature)
            new = old - rates[fed] * pull / (stiffness + _RIDGE)
            if program.freedom == "averaged":
                new = np.where(trees.feature[nodes, None] < 0, _as_means(new, old, *bounds), 0)
            value[nodes, fed] = new
            steps = np.ascontiguousarray(new - old)
            move_rows(leaves, nodes.start, steps, fed, curvature, scores, gradient)
        losses, gradient, curvature = loss.at(scores)
        if (now := losses[checked].sum()) >= lowest:
            break
        best, lowest = value.copy(), now
    return replace(program, body=replace(trees, value=best.reshape(trees.value.shape)))


def _as_means(new: np.ndarray, old: np.ndarray, low: float, high: float) -> np.ndarray:
    """A forest's leaves stay in their range, and the probabilities of many classes keep their sum."""
    new = new.clip(low, high)
    if new.shape[1] < 2:
        return new
    return new * (old.sum(axis=1) / new.sum(axis=1).clip(1e-300))[:, None]

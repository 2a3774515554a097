"""Refitting the leaves of trees.

`reached` has shape (trees, rows), and gives the leaf that each row comes to. Leaf values and their
steps have shape (nodes, scores), and `scores` have shape (rows, scores).
"""

from dataclasses import replace

import numpy as np

from proxylens.edits.refit.linear import best_level
from proxylens.edits.refit.losses import LogLoss, Loss
from proxylens.kernels.fitting import newton_pass
from proxylens.kernels.routes import leaves_reached
from proxylens.program import Ensemble, ScoredRun, Scorer, TreeRun
from proxylens.threads import ordered_map


def refit_leaves(
    program: Scorer[Ensemble], run: ScoredRun, rows: np.ndarray, loss: Loss
) -> Scorer[Ensemble]:
    """`run` is the program's, and `loss` is that of `rows`."""
    assert isinstance(run, TreeRun)
    trees, cells = program.body, run.cells
    kept_back = np.zeros(len(rows), bool)
    if every := loss.schedule.check_every:
        kept_back[every - 1 :: every] = True
    order = np.argsort(kept_back, kind="stable")
    rows, loss = rows[order], loss.of_rows(order)
    by_tree = ordered_map(
        lambda root: leaves_reached(cells.layout, root, cells.codes, rows),
        trees.roots[:-1].tolist(),
        "Refitting leaves",
    )
    reached = np.array(list(by_tree))
    value = trees.value.reshape(trees.size, -1)
    if program.freedom == "averaged":
        value = _averaged(trees, reached, loss)
    else:
        value = value + _boosted(trees, reached, run.raw[rows], loss, int((~kept_back).sum()))
    value = np.where(trees.feature[:, None] < 0, value, 0.0)
    return replace(program, body=replace(trees, value=value.reshape(trees.value.shape)))


def _averaged(trees: Ensemble, reached: np.ndarray, loss: Loss) -> np.ndarray:
    """Each leaf becomes the mean of its rows, with its old value counted as one more row."""
    value, sharing = trees.value.reshape(trees.size, -1).copy(), trees.feeds.sum(axis=0)
    totals, weights = loss.totals_and_weights()
    for tree, score in np.argwhere(trees.feeds):
        first, last = trees.roots[tree : tree + 2]
        total, weight = (
            np.bincount(reached[tree] - first, by_row[:, score], last - first)
            for by_row in (totals, weights)
        )
        leaves = value[first:last, score]
        leaves[:] = (total / sharing[score] + leaves) / (weight + 1)
    return value


def _boosted(
    trees: Ensemble, reached: np.ndarray, scores: np.ndarray, loss: Loss, learning: int
) -> np.ndarray:
    """The steps that come of boosting on through the same trees.

    The first `learning` rows decide the steps. The others say when to stop, if the loss asks for that.
    """
    schedule, steps = loss.schedule, np.zeros((trees.size, trees.score_count))
    if schedule.level_first:
        for score, first_tree in enumerate(trees.feeds.argmax(axis=0)):
            shift = best_level(scores, score, loss)
            scores[:, score] += shift
            steps[trees.tree == first_tree, score] = shift
    check = loss.of_rows(np.arange(learning, len(scores)))
    best, lowest = steps.copy(), check.value(scores[learning:])
    for _ in range(schedule.passes):
        # A subclass has another gradient than the one that is compiled.
        if type(loss) is LogLoss:
            compiled_pass(trees, reached, scores, loss, learning, steps)
        else:
            boosting_pass(trees, reached, scores, loss, learning, steps)
        now = check.value(scores[learning:])
        if schedule.check_every and not now < lowest:
            break
        best, lowest = steps.copy(), now
    return best


def boosting_pass(
    trees: Ensemble,
    reached: np.ndarray,
    scores: np.ndarray,
    loss: Loss,
    learning: int,
    steps: np.ndarray,
) -> None:
    """Add one damped Newton step for each tree's leaves to `steps`, and to `scores`."""
    schedule, sharing = loss.schedule, trees.feeds.sum(axis=0)
    learnt, largest = loss.of_rows(np.arange(learning)), schedule.largest_leaf_step
    for tree, (first, last) in enumerate(zip(trees.roots[:-1], trees.roots[1:], strict=True)):
        leaves, terms = reached[tree] - first, learnt.newton_terms(scores[:learning])
        for score in np.flatnonzero(trees.feeds[tree]):
            gradient, curvature = (
                np.bincount(leaves[:learning], by_row[:, score], last - first) for by_row in terms
            )
            step = (-gradient / (curvature + schedule.leaf_ridge)).clip(-largest, largest)
            step *= schedule.rate(sharing[score])
            steps[first:last, score] += step
            scores[:, score] += step[leaves]


def compiled_pass(
    trees: Ensemble,
    reached: np.ndarray,
    scores: np.ndarray,
    loss: LogLoss,
    learning: int,
    steps: np.ndarray,
) -> None:
    """As `boosting_pass`, but faster, for the commonest loss. The kernel works in log-odds."""
    log_odds, moves = loss.log_odds(scores[:, 0]), np.zeros(trees.size)
    rate, ridge = loss.schedule.rate(trees.tree_count), loss.schedule.leaf_ridge / loss.slope**2
    targets = np.ascontiguousarray(loss.targets[:, 0])
    newton_pass(reached, trees.roots, log_odds, targets, learning, rate, ridge, moves)
    steps[:, 0] += moves / loss.slope
    scores[:, 0] = (log_odds - loss.offset) / loss.slope

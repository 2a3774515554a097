"""Kernels that choose constants for the guards of an ensemble, and refit its leaves."""

import numpy as np

from proxylens.kernels.bitsets import NO, YES, TreeLayout
from proxylens.kernels.compile import kernel
from proxylens.kernels.routes import leaf_below


@kernel
def choose_children(
    layout: TreeLayout,
    value: np.ndarray,
    end: np.ndarray,
    places: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    margins: np.ndarray,
    right: np.ndarray,
    by_accuracy: bool,
) -> np.ndarray:
    """For each of the places of one tree, top down, the child that all its rows are to take.

    That is the child that gets more rows right, if `by_accuracy`; else, and among equals, the one
    that more rows take anyway. `leaves` and `margins`, which are those of `rows`, follow along.
    """
    chosen = np.empty(len(places), np.int64)
    reaching = np.empty(len(rows), np.int64)
    options = np.empty((2, len(rows)), np.int64)
    for k, place in enumerate(places):
        count = 0
        for i in range(len(rows)):
            reaching[count] = i
            count += place <= leaves[i] < end[place]
        correct, usual = np.zeros(2, np.int64), np.zeros(2, np.int64)
        for side in range(2):
            child = layout.links[place, YES if side else NO]
            for j in range(count):
                i = reaching[j]
                stays = child <= leaves[i] < end[child]
                leaf = leaves[i] if stays else leaf_below(layout, codes, rows[i], child, None)
                options[side, j] = leaf
                usual[side] += stays
                correct[side] += (margins[i] + value[leaf] - value[leaves[i]] > 0) == right[i]
        decisive = (by_accuracy and correct[0] != correct[1]) and usual.min() > 0
        side = int(np.argmax(correct) if decisive else np.argmax(usual))
        chosen[k] = layout.links[place, YES if side else NO]
        for j in range(count):
            i = reaching[j]
            margins[i] += value[options[side, j]] - value[leaves[i]]
            leaves[i] = options[side, j]
    return chosen


@kernel
def leaf_sums(
    leaves: np.ndarray,
    root: int,
    nodes: int,
    fed: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> np.ndarray:
    """Shape (2, nodes, fed scores): the sums of both over the rows in each leaf of one tree."""
    sums = np.zeros((2, nodes, len(fed)))
    for k in range(len(fed)):
        score = np.uint64(fed[k])
        for row in range(len(leaves)):
            leaf = np.uint64(leaves[row] - root)
            sums[0, leaf, k] += gradient[row, score]
            sums[1, leaf, k] += curvature[row, score]
    return sums


@kernel
def move_rows(
    leaves: np.ndarray,
    root: int,
    steps: np.ndarray,
    fed: np.ndarray,
    curvature: np.ndarray,
    scores: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Move `scores` and `gradient` as one tree's leaves move by `steps`, of shape (nodes, fed scores)."""
    for k in range(len(fed)):
        score = np.uint64(fed[k])
        for row in range(len(leaves)):
            step = steps[np.uint64(leaves[row] - root), k]
            scores[row, score] += step
            gradient[row, score] += curvature[row, score] * step

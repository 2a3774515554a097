"""What a change of scores does to the output of a regression, or of a model with many classes.

A change is an array of scores by the rows of a batch, and each function here leaves it all zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from proxylens.kernels.compile import allocating, helper, summing
from proxylens.kernels.rowsets import SPARE, aligned

IDENTITY, LOG, CHOICE = range(3)
_HALVINGS = 7
_SERIES = tuple(1 / math.factorial(power) for power in range(12, 0, -1))


class Outputs(NamedTuple):
    """A model's head and leaves, and what it gives each row of a table."""

    link: int
    target: int
    """For a CHOICE, the class whose gains are counted."""
    least: float
    """For a regression, a smaller move of the output counts as none."""
    value: np.ndarray
    """Scores by nodes."""
    feeds: np.ndarray
    """For each tree, the first score that it adds to, and the one after the last."""
    scores: np.ndarray
    """Rows by scores, of which the first highest is chosen. A regression has its output here."""


class Batch(NamedTuple):
    """`Outputs.scores` for some rows, as scores by rows; the class of each; and room to work."""

    scores: np.ndarray
    decisions: np.ndarray
    best: np.ndarray
    chosen: np.ndarray


@allocating
def new_change(scores: int, size: int) -> np.ndarray:
    return aligned(np.zeros(scores * size + SPARE), scores, size)


@allocating
def new_batch(outputs: Outputs, size: int) -> Batch:
    whole = aligned(np.empty(2 * size + SPARE, np.int64), 2, size)
    return Batch(new_change(len(outputs.value), size), whole[0], new_change(1, size)[0], whole[1])


@helper
def load(outputs: Outputs, batch: Batch, rows: np.ndarray) -> None:
    for i in range(len(rows)):
        start, top = outputs.scores[rows[i]], 0
        for k in range(len(start)):
            batch.scores[k, i] = start[k]
            top = k if start[k] > start[top] else top
        batch.decisions[i] = top


@summing
def growth(x: float) -> float:
    """exp(x) - 1. A call to the library's would keep a loop from using vector instructions."""
    small, series = min(max(x, -60.0), 700.0) * 0.5**_HALVINGS, 0.0
    for term in _SERIES:
        series = series * small + term
    grown = series * small
    for _ in range(_HALVINGS):
        grown *= grown + 2
    return grown


@summing
def settle(
    outputs: Outputs, batch: Batch, count: int, change: np.ndarray, keep: bool
) -> tuple[float, float]:
    """Over the first `count` rows: the decisions changed and the targets gained.

    For a regression, the sums of the moves' sizes and of the moves. With `keep`, `change` stays.
    """
    changed, gained, least = 0.0, 0.0, outputs.least
    start, line = batch.scores[0], change[0]
    if outputs.link == CHOICE:
        changed, gained = _choose(outputs.target, batch, count, change)
    elif outputs.link == LOG:
        for row in range(count):
            move = start[row] * growth(line[row])
            move = 0.0 if abs(move) < least else move
            changed, gained = changed + abs(move), gained + move
    else:
        for row in range(count):
            move = 0.0 if abs(line[row]) < least else line[row]
            changed, gained = changed + abs(move), gained + move
    if not keep:
        clear(change, count)
    return changed, gained


@helper
def _choose(target: int, batch: Batch, count: int, change: np.ndarray) -> tuple[float, float]:
    best, chosen, decisions = batch.best, batch.chosen, batch.decisions
    for row in range(count):
        best[row], chosen[row] = batch.scores[0, row] + change[0, row], 0
    for k in range(1, len(change)):
        start, line = batch.scores[k], change[k]
        for row in range(count):
            score, top, leader = start[row] + line[row], best[row], chosen[row]
            best[row], chosen[row] = max(score, top), leader + (k - leader) * (score > top)
    changed, gained = 0, 0
    for row in range(count):
        changed += chosen[row] != decisions[row]
        gained += int(chosen[row] == target) - int(decisions[row] == target)
    return float(changed), float(gained)


@summing
def furthest(outputs: Outputs, batch: Batch, count: int, down: np.ndarray, up: np.ndarray) -> float:
    """As the first figure of `settle`, at the worst for each row between these two changes."""
    most, least = 0.0, outputs.least
    start, falls, rises = batch.scores[0], down[0], up[0]
    if outputs.link == CHOICE:
        for row in range(count):
            up[batch.decisions[row], row] = down[batch.decisions[row], row]
        most = _choose(outputs.target, batch, count, up)[0]
    elif outputs.link == LOG:
        for row in range(count):
            move = start[row] * max(-growth(falls[row]), growth(rises[row]))
            most += 0.0 if move < least else move
    else:
        for row in range(count):
            move = max(-falls[row], rises[row])
            most += 0.0 if move < least else move
    clear(down, count)
    clear(up, count)
    return most


@helper
def clear(change: np.ndarray, count: int) -> None:
    for k in range(len(change)):
        line = change[k]
        for row in range(count):
            line[row] = 0

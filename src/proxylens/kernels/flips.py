"""Kernels that follow single rows when a guard is flipped at some of its places."""

import numpy as np

from proxylens.kernels.bitsets import TreeLayout
from proxylens.kernels.compile import kernel
from proxylens.kernels.routes import leaf_below

_SWEEPS = 6


@kernel
def climb(
    start: np.ndarray,
    row: np.ndarray,
    change: np.ndarray,
    slack: np.ndarray,
    weight: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Add or drop one place at a time while that helps.

    The early sweeps also reward bringing a row nearer to its flip, since it may take many places.
    """
    total = np.zeros(len(slack), np.int64)
    for place in range(len(chosen)):
        for k in range(start[place], start[place + 1]):
            total[row[k]] += change[k] * chosen[place]
    for sweep in range(_SWEEPS):
        nearness = max(0.0, 0.5 - 0.25 * sweep)
        for place in range(len(chosen)):
            sign, gain = -1 if chosen[place] else 1, 0.0
            for k in range(start[place], start[place + 1]):
                need, old = slack[row[k]], total[row[k]]
                new = old + sign * change[k]
                nearer = min(max(new / need, 0.0), 1.0) - min(max(old / need, 0.0), 1.0)
                gain += weight[row[k]] * (int(new >= need) - int(old >= need) + nearness * nearer)
            if gain > 1e-15:
                chosen[place] = not chosen[place]
                for k in range(start[place], start[place + 1]):
                    total[row[k]] += sign * change[k]


@kernel
def flip_sums(
    layout: TreeLayout,
    value: np.ndarray,
    tree: np.ndarray,
    leaf_of: np.ndarray,
    order: np.ndarray,
    span: np.ndarray,
    places: np.ndarray,
    swapped: np.ndarray,
    codes: np.ndarray,
    slot: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that reach `places`, how their scores move, and the sum of just the rises."""
    most = min((span[places, 1] - span[places, 0]).sum(), len(slot))
    rows, count = np.empty(most, np.int64), 0
    change, up = np.zeros((most, value.shape[1])), np.zeros((most, value.shape[1]))
    for place in places:
        for row in order[span[place, 0] : span[place, 1]]:
            if slot[row] < 0:
                slot[row], rows[count] = count, row
                count += 1
            new, old = leaf_below(layout, codes, row, place, swapped), leaf_of[tree[place], row]
            for k in range(value.shape[1]):
                change[slot[row], k] += value[new, k] - value[old, k]
                up[slot[row], k] += max(value[new, k] - value[old, k], 0.0)
    slot[rows[:count]] = -1
    return rows[:count], change[:count], up[:count]

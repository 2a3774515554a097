"""Kernels that work out an ensemble's shape, and sort values into its bins."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import GUARD, NO, YES, TreeLayout
from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.rowsets import doubled


class TreePlan(NamedTuple):
    tree: np.ndarray
    end: np.ndarray
    parent: np.ndarray
    low: np.ndarray
    """The smallest leaf under each node, and in `high` the largest."""
    high: np.ndarray
    nested: np.ndarray
    """Whether a node's guard occurs again below it, and in `inner` above it."""
    inner: np.ndarray
    span_start: np.ndarray
    """With `spans`: for each node, the cells of its parent's column that lead to it, as toggles."""
    spans: np.ndarray
    place_start: np.ndarray
    """With `places`: the nodes of each guard."""
    places: np.ndarray
    copy_start: np.ndarray
    """With `copies`: the nodes of each distinct branch."""
    copies: np.ndarray
    width: np.ndarray
    """The range of each distinct branch's leaves."""


@helper
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def upward(links: np.ndarray, leaves: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, ...]:
    parent = np.full(len(links), -1, np.int64)
    low, high = leaves.copy(), leaves.copy()
    prints = np.empty(len(links), np.uint64)
    for node in range(len(links) - 1, -1, -1):
        guard, no, yes = links[node, GUARD], links[node, NO], links[node, YES]
        if guard < 0:
            prints[node] = _mix(np.uint64(leaves[node]) + np.uint64(1))
        else:
            parent[no] = parent[yes] = node
            low[node], high[node] = min(low[no], low[yes]), max(high[no], high[yes])
            prints[node] = _mix(_mix(hashes[guard] + prints[no]) + prints[yes])
    return parent, low, high, prints


@kernel
def downward(layout: TreeLayout, parent: np.ndarray) -> tuple[np.ndarray, ...]:
    """From each node's way down from its root: `nested`, `inner`, `span_start` and `spans`."""
    links = layout.links
    nested, inner = np.zeros(len(links), np.bool_), np.zeros(len(links), np.bool_)
    start = np.zeros(len(links) + 1, np.int64)
    spans = np.empty(1024, np.int64)
    count = 0
    for node in range(len(links)):
        above = parent[node]
        if above >= 0:
            guard = links[above, GUARD]
            column = layout.guard_column[guard]
            # `outer` is the last step taken at an earlier guard on the same column.
            outer, step = -1, above
            while parent[step] >= 0:
                other = links[parent[step], GUARD]
                if other == guard:
                    nested[parent[step]] = inner[above] = True
                if outer < 0 and layout.guard_column[other] == column:
                    outer = step
                step = parent[step]
            i, i_end = layout.toggle_start[guard], layout.toggle_start[guard + 1]
            j, j_end = (start[outer], start[outer + 1]) if outer >= 0 else (0, 0)
            while count + (i_end - i) + (j_end - j) + 1 > len(spans):
                spans = doubled(spans)
            cells = layout.cell_start[column + 1] - layout.cell_start[column]
            on_side, on_path, inside, cell = links[above, NO] == node, outer < 0, False, 0
            while cell < cells:
                if i < i_end and layout.toggles[i] == cell:
                    on_side, i = not on_side, i + 1
                if j < j_end and spans[j] == cell:
                    on_path, j = not on_path, j + 1
                if inside != (on_side and on_path):
                    inside, spans[count] = not inside, cell
                    count += 1
                cell = min(
                    layout.toggles[i] if i < i_end else cells, spans[j] if j < j_end else cells
                )
        start[node + 1] = count
    return nested, inner, start, spans[:count].copy()


@kernel
def preorder(
    starts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    stand_in: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The reachable nodes in preorder, their right children and the roots. None if malformed."""
    order = np.empty(len(left), np.int64)
    new_right = np.full(len(left), -1, np.int64)
    roots = np.zeros(len(starts), np.int64)
    seen = np.zeros(len(left), np.bool_)
    stack = np.empty((len(left) + 2, 2), np.int64)
    count = 0
    for tree in range(len(starts) - 1):
        stack[0, 0], stack[0, 1], top = starts[tree], -1, 1
        while top:
            top -= 1
            node, parent = stack[top, 0], stack[top, 1]
            if node < starts[tree] or node >= starts[tree + 1] or seen[node]:
                return order[:0], new_right[:0], roots
            while stand_in[node] != node:
                node = stand_in[node]
            seen[node] = True
            order[count] = node
            if parent >= 0:
                new_right[parent] = count
            if feature[node] >= 0:
                stack[top, 0], stack[top, 1] = right[node], count
                stack[top + 1, 0], stack[top + 1, 1] = left[node], -1
                top += 2
            count += 1
        roots[tree + 1] = count
    return order[:count], new_right[:count], roots


@kernel
def bins_of(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of `edges` lie under each value; for NaN, one more than there are.

    All values take each step of the bisection together, which leaves no branch to mispredict.
    """
    bins = np.zeros(len(values), np.int64)
    for first in range(0, len(values), 512):
        x, at, left = values[first : first + 512], bins[first : first + 512], len(edges)
        while left:
            half = (left + 1) >> 1
            for i in range(len(x)):
                at[i] += half * (edges[np.uint64(at[i] + half - 1)] < x[i])
            left -= half
        for i in range(len(x)):
            at[i] = len(edges) + 1 if np.isnan(x[i]) else at[i]
    return bins

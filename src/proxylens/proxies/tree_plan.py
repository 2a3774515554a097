"""Facts about an ensemble's shape that the kernels need, worked out once for each table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.program import Ensemble
from proxylens.program.bitsets import GUARD, NO, YES, Layout
from proxylens.program.cells import tokens
from proxylens.program.jit import helper, kernel


class Plan(NamedTuple):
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
    """With `spans`: for each node, the cells of its parent's unit that lead to it, as toggles."""
    spans: np.ndarray
    place_start: np.ndarray
    """With `places`: the nodes of each guard."""
    places: np.ndarray
    copy_start: np.ndarray
    """With `copies`: the nodes of each distinct branch."""
    copies: np.ndarray
    width: np.ndarray
    """The range of each distinct branch's leaves."""


def fingerprints(layout: Layout, leaves: np.ndarray, words: np.ndarray) -> np.ndarray:
    """A word for each node's subtree, given one for each guard."""
    return _upward(layout.links, leaves, words)[-1]


def make_plan(trees: Ensemble, layout: Layout, leaves: np.ndarray) -> Plan:
    parent, low, high, prints = _upward(layout.links, leaves, tokens(len(layout.guard_unit)))
    nested, inner, span_start, spans = _downward(layout, parent)
    splits = np.flatnonzero(layout.links[:, GUARD] >= 0)
    places = _listed(splits, layout.links[splits, GUARD], len(layout.guard_unit))
    branch, distinct = pd.factorize(prints[splits])
    copies = _listed(splits, branch, len(distinct))
    return Plan(
        trees.tree,
        trees.end,
        parent,
        low,
        high,
        nested,
        inner,
        span_start,
        spans,
        *places,
        *copies,
        (high - low)[copies[1][copies[0][:-1]]],
    )


def _listed(nodes: np.ndarray, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.append(0, np.cumsum(np.bincount(keys, minlength=count)))
    return starts, nodes[np.argsort(keys, kind="stable")]


@helper
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _upward(links: np.ndarray, leaves: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, ...]:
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
            prints[node] = _mix(_mix(words[guard] + prints[no]) + prints[yes])
    return parent, low, high, prints


@kernel
def _downward(layout: Layout, parent: np.ndarray) -> tuple[np.ndarray, ...]:
    links = layout.links
    nested, inner = np.zeros(len(links), np.bool_), np.zeros(len(links), np.bool_)
    start = np.zeros(len(links) + 1, np.int64)
    spans = np.empty(1024, np.int64)
    count = 0
    for node in range(len(links)):
        above = parent[node]
        if above >= 0:
            guard = links[above, GUARD]
            unit = layout.guard_unit[guard]
            # `outer` is the last step taken at an earlier guard on the same unit.
            outer, step = -1, above
            while parent[step] >= 0:
                other = links[parent[step], GUARD]
                if other == guard:
                    nested[parent[step]] = inner[above] = True
                if outer < 0 and layout.guard_unit[other] == unit:
                    outer = step
                step = parent[step]
            i, i_end = layout.toggle_start[guard], layout.toggle_start[guard + 1]
            j, j_end = (start[outer], start[outer + 1]) if outer >= 0 else (0, 0)
            while count + (i_end - i) + (j_end - j) + 1 > len(spans):
                spans = np.concatenate((spans, spans))
            cells = layout.cell_start[unit + 1] - layout.cell_start[unit]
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

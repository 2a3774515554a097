"""Where the rows of one batch go in each tree."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import GUARD, NO, YES, Layout, fill_first, list_rows
from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.rowsets import WORDS, everyone_if, get, occupied, put


class Routes(NamedTuple):
    cells: np.ndarray
    guards: np.ndarray
    reach: np.ndarray
    stamp: np.ndarray
    """A node's `reach` holds rows only if its stamp is the current batch's."""
    own: np.ndarray
    """The value of each row's leaf in each tree."""


@kernel
def new_routes(layout: Layout, batch: int) -> Routes:
    return Routes(
        np.empty((layout.cell_start[-1], WORDS), np.uint64),
        np.empty((layout.guard_start[-1], WORDS), np.uint64),
        np.empty((len(layout.links), WORDS), np.uint64),
        np.full(len(layout.links), -1, np.int32),
        np.empty((len(layout.roots) - 1, batch), np.int64),
    )


@helper
def route(
    layout: Layout,
    end: np.ndarray,
    value: np.ndarray,
    routes: Routes,
    index: np.ndarray,
    tree: int,
    rows: int,
    now: int,
) -> None:
    """Send the batch through one tree. `routes.guards` must be filled."""
    links, reach, stamp, own = layout.links, routes.reach, routes.stamp, routes.own[tree]
    node = layout.roots[tree]
    fill_first(reach, node, rows)
    stamp[node] = now
    while node < layout.roots[tree + 1]:
        if stamp[node] != now:
            node = end[node]
            continue
        guard, no, yes = links[node, GUARD], links[node, NO], links[node, YES]
        if guard < 0:
            leaf = value[node]
            for j in range(list_rows(reach, node, index, 0)):
                own[index[j]] = leaf
        else:
            go_yes = get(reach, node) & get(routes.guards, guard)
            go_no = get(reach, node) ^ go_yes
            if occupied(go_yes):
                put(reach, yes, go_yes)
                stamp[yes] = now
            if occupied(go_no):
                put(reach, no, go_no)
                stamp[no] = now
        node += 1


@helper
def find_rows_at(
    links: np.ndarray,
    parent: np.ndarray,
    guards: np.ndarray,
    node: int,
    rows: int,
    sets: np.ndarray,
) -> None:
    """Set `sets[0]` to those of a batch's `rows` that reach one node."""
    fill_first(sets, 0, rows)
    reach = get(sets, 0)
    while parent[node] >= 0 and occupied(reach):
        node, is_no = parent[node], links[parent[node], NO] == node
        reach = reach & (get(guards, links[node, GUARD]) ^ everyone_if(is_no))
    put(sets, 0, reach)


@helper
def count_at_most(ordered: np.ndarray, limit: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        if ordered[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def leaf_below(
    layout: Layout, codes: np.ndarray, row: int, node: int, swapped: np.ndarray | None
) -> int:
    """One row's leaf under `node`. It takes the other child at the nodes that are `swapped`."""
    while layout.links[node, GUARD] >= 0:
        guard = layout.links[node, GUARD]
        cell, holds = codes[row, layout.guard_column[guard]], False
        if swapped is not None:
            holds = swapped[node]
        for k in range(layout.toggle_start[guard], layout.toggle_start[guard + 1]):
            holds ^= layout.toggles[k] <= cell
        node = layout.links[node, YES if holds else NO]
    return node


@kernel
def leaves_reached(layout: Layout, root: int, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    leaves = np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        leaves[i] = leaf_below(layout, codes, rows[i], root, None)
    return leaves

"""Where the rows of one batch go in each tree."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import GUARD, NO, YES, TreeLayout, list_rows, most_leaves
from proxylens.kernels.compile import allocating, helper, kernel
from proxylens.kernels.rowsets import (
    everyone_if,
    first_rows,
    get,
    new_sets,
    occupied,
    prefetch,
    put,
)


class Routes(NamedTuple):
    cells: np.ndarray
    guards: np.ndarray
    reach: np.ndarray
    stamp: np.ndarray
    """A node's `reach` holds rows only if its stamp is the current batch's."""
    slot: np.ndarray
    """Trees by rows: the place of each row's leaf in `leaves`. Small numbers stay in the cache."""
    leaves: np.ndarray
    """For each tree, the values of the leaves that the batch reaches."""


@allocating
def new_routes(layout: TreeLayout, batch: int) -> Routes:
    trees, leaves = len(layout.roots) - 1, most_leaves(layout)
    return Routes(
        new_sets(layout.cell_start[-1]),
        new_sets(layout.guard_start[-1]),
        new_sets(len(layout.links)),
        np.full(len(layout.links), -1, np.int32),
        np.empty((trees, batch), np.uint16),
        np.empty((trees, min(leaves, batch)), np.int64),
    )


@helper
def route(
    layout: TreeLayout,
    end: np.ndarray,
    value: np.ndarray,
    routes: Routes,
    index: np.ndarray,
    tree: int,
    rows: int,
    now: int,
) -> None:
    """Send the batch through one tree. `routes.guards` must be filled."""
    links, reach, stamp, slot = layout.links, routes.reach, routes.stamp, routes.slot[tree]
    node, reached = layout.roots[tree], 0
    put(reach, node, first_rows(rows))
    stamp[node] = now
    while node < layout.roots[tree + 1]:
        if stamp[node] != now:
            node = end[node]
            continue
        prefetch(routes.guards, links[min(node + 12, len(links) - 1), GUARD], 2)
        guard, no, yes = links[node, GUARD], links[node, NO], links[node, YES]
        if guard < 0:
            routes.leaves[tree, reached] = value[node]
            for j in range(list_rows(reach, node, index, 0)):
                slot[index[j]] = reached
            reached += 1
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
def own_leaf(routes: Routes, tree: int, row: int) -> int:
    """The value of a row's leaf in one tree."""
    return routes.leaves[tree, routes.slot[tree, row]]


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
    reach = first_rows(rows)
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
    layout: TreeLayout, codes: np.ndarray, row: int, node: int, swapped: np.ndarray | None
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

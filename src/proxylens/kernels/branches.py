"""The kernels for the few branches and guards that the main pass cannot rule out."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import (
    GUARD,
    LISTED,
    NO,
    YES,
    TreeLayout,
    descend,
    fill_guards,
    list_rows,
)
from proxylens.kernels.compile import kernel
from proxylens.kernels.routes import count_at_most, find_rows_at, new_routes, own_leaf, route
from proxylens.kernels.rowsets import (
    BATCH,
    WORDS,
    doubled,
    everyone_if,
    first_rows,
    get,
    new_sets,
    occupied,
    popcount,
    put,
)
from proxylens.kernels.structure import TreePlan

_SWEEPS = 6


class Spread(NamedTuple):
    """The values that some branches take over all rows."""

    branches: np.ndarray
    start: np.ndarray
    values: np.ndarray
    """Each branch's distinct values, rising."""
    above: np.ndarray
    """The rows in which it takes each of those values or a larger one."""


@kernel
def count_leaves(
    layout: TreeLayout,
    starts: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Run all rows from each of `starts`, and count them at `slots[offsets[i] + leaf]`."""
    cells = new_sets(layout.cell_start[-1])
    guards = new_sets(layout.guard_start[-1])
    nodes = np.empty(layout.depth + 2, np.int64)
    sets = new_sets(layout.depth + 2)
    for first in range(0, len(rows), BATCH):
        batch = rows[first : first + BATCH]
        fill_guards(layout, codes, batch, cells, guards)
        for i in range(len(starts)):
            nodes[0] = starts[i]
            put(sets, 0, first_rows(len(batch)))
            top = descend(layout.links, guards, nodes, sets, 0)
            while top >= 0:
                here = 0
                for w in range(WORDS):
                    here += popcount(sets[top, w])
                counts[slots[offsets[i] + nodes[top]]] += here
                top = descend(layout.links, guards, nodes, sets, top - 1)


@kernel
def count_branch_flips(
    layout: TreeLayout,
    plan: TreePlan,
    value: np.ndarray,
    trees: np.ndarray,
    spread: Spread,
    codes: np.ndarray,
    rows: np.ndarray,
    slacks: np.ndarray,
    single: np.ndarray,
    everywhere: np.ndarray,
) -> None:
    """Count the (row, donor) pairs that flip: for each copy of each branch, and for all copies."""
    routes = new_routes(layout, np.int64(BATCH))
    index = np.empty(LISTED, np.uint32)
    times, current = np.zeros(BATCH, np.int64), np.empty(BATCH, np.int64)
    for now in range(0, len(rows), BATCH):
        slack = slacks[now : now + BATCH]
        fill_guards(layout, codes, rows[now : now + BATCH], routes.cells, routes.guards)
        for tree in trees:
            route(layout, plan.end, value, routes, index, tree, len(slack), now)
        slot = -1
        for i in range(len(spread.branches)):
            values = spread.values[spread.start[i] : spread.start[i + 1]]
            above = spread.above[spread.start[i] : spread.start[i + 1]]
            branch = spread.branches[i]
            first, last = plan.copy_start[branch], plan.copy_start[branch + 1]
            hopeless = (values[-1] - values[0]) * (last - first) < slack[0]
            for node in plan.copies[first:last]:
                slot += 1
                if hopeless or routes.stamp[node] != now:
                    continue
                for j in range(list_rows(routes.reach, node, index, 0)):
                    row = index[j]
                    current[row] = own_leaf(routes, plan.tree[node], row)
                    times[row] += 1
                    if current[row] + slack[row] <= values[-1]:
                        single[slot] += above[count_at_most(values, current[row] + slack[row] - 1)]
            for row in range(0 if hopeless else len(slack)):
                if times[row] and (values[-1] - current[row]) * times[row] >= slack[row]:
                    short = (slack[row] - 1) // times[row]
                    everywhere[i] += above[count_at_most(values, current[row] + short)]
                times[row] = 0


@kernel
def place_changes(
    layout: TreeLayout,
    parent: np.ndarray,
    value: np.ndarray,
    places: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    slacks: np.ndarray,
) -> np.ndarray:
    """How scores move when a guard is flipped at one place, as (place, row, change) triples.

    Only rows that some subset of the places could flip are listed.
    """
    links = layout.links
    found, count = np.empty((4 * BATCH, 3), np.int64), 0
    cells = new_sets(layout.cell_start[-1])
    guards = new_sets(layout.guard_start[-1])
    nodes, index = np.empty(layout.depth + 2, np.int64), np.empty(LISTED, np.uint32)
    sets, change = new_sets(layout.depth + 2), np.zeros(BATCH, np.int64)
    for first in range(0, len(rows), BATCH):
        batch, adverse, kept = rows[first : first + BATCH], np.zeros(BATCH, np.int64), count
        fill_guards(layout, codes, batch, cells, guards)
        for i in range(len(places)):
            find_rows_at(links, parent, guards, places[i], len(batch), sets)
            reach = get(sets, 0)
            for case in range(4 if occupied(reach) else 0):
                answer, child = case & 1, case >> 1
                answering = get(guards, links[places[i], GUARD]) ^ everyone_if(not answer)
                put(sets, 0, reach & answering)
                nodes[0] = links[places[i], YES if child else NO]
                top = descend(links, guards, nodes, sets, 0)
                while top >= 0:
                    leaf = value[nodes[top]] * (-1 if answer == child else 1)
                    for j in range(list_rows(sets, top, index, 0)):
                        change[index[j]] += leaf
                    top = descend(links, guards, nodes, sets, top - 1)
            if count + BATCH > len(found):
                found = doubled(found)
            put(sets, 0, reach)
            for j in range(list_rows(sets, 0, index, 0)):
                row = index[j]
                found[count, 0], found[count, 1], found[count, 2] = i, row, change[row]
                count += change[row] != 0
                adverse[row] += max(change[row], 0)
                change[row] = 0
        for k in range(kept, count):
            at = found[k, 1]
            found[kept, 0], found[kept, 1], found[kept, 2] = found[k, 0], batch[at], found[k, 2]
            kept += adverse[at] >= slacks[first + at]
        count = kept
    return found[:count].copy()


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

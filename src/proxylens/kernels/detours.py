"""Sending the rows at a node down the child that they do not take. Both sweeps are built on this.

Those that then follow their own answers show the effect of flipping the guard. Following both
children at every further guard on the same column shows the effect of each of that column's cells.
"""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import GUARD, LISTED, NO, YES, TreeLayout, list_rows, most_leaves
from proxylens.kernels.compile import allocating, helper
from proxylens.kernels.routes import Routes
from proxylens.kernels.rowsets import (
    everyone_if,
    get,
    mark,
    new_marks,
    new_sets,
    occupied,
    prefetch,
    put,
)
from proxylens.kernels.structure import TreePlan

MARKS = 256
"""The most ends that are listed together."""
_AHEAD = 4


class Detours(NamedTuple):
    """Where the rows of one node end up, and the room to find that out."""

    ends: np.ndarray
    """For each end: its leaf, and the last node on the way that narrowed the column's cells."""
    rows: np.ndarray
    """Two sets for each end: the rows that the flip brings there, and those that only some cell does."""
    listed: np.ndarray
    marks: np.ndarray
    """For each row that is listed, which of the listed ends it is at."""
    stack: np.ndarray
    moved: np.ndarray
    flipped: np.ndarray
    live_start: np.ndarray
    """With `live`: for each guard, those of its places in `TreePlan.places` that the batch reaches."""
    live: np.ndarray


@allocating
def new_detours(layout: TreeLayout) -> Detours:
    leaves = most_leaves(layout)
    return Detours(
        np.empty((leaves, 2), np.uint64),
        new_sets(2 * leaves),
        np.empty(LISTED, np.uint32),
        new_marks(),
        np.empty((layout.depth + 2, 2), np.uint64),
        new_sets(layout.depth + 2),
        new_sets(layout.depth + 2),
        np.zeros(layout.guard_start[-1] + 1, np.int64),
        np.zeros(len(layout.links) // 2 + _AHEAD + 1, np.int64),
    )


@helper
def list_live(plan: TreePlan, routes: Routes, work: Detours, now: int) -> None:
    """Set `work.live`, once the batch has been routed. In deep trees it reaches few of the places."""
    count = 0
    for guard in range(len(plan.place_start) - 1):
        for place in range(plan.place_start[guard], plan.place_start[guard + 1]):
            work.live[count] = place
            count += routes.stamp[np.uint64(plan.places[place])] == now
        work.live_start[guard + 1] = count


@helper
def look_ahead(
    layout: TreeLayout, plan: TreePlan, value: np.ndarray, routes: Routes, live: np.ndarray, at: int
) -> None:
    """Fetch what the places after `live[at]` will read. They lie in other trees, which no cache foresees."""
    node = plan.places[live[at + _AHEAD]]
    prefetch(routes.reach, node, 2)
    prefetch(layout.links, node, 4)
    prefetch(value, node, 3)
    prefetch(plan.span_start, node, 3)
    prefetch(plan.tree, node, 1)
    prefetch(plan.end, node, 1)
    prefetch(plan.inner, node, 1)
    node = plan.places[live[at + 1]]
    prefetch(routes.slot, plan.tree[node], 32)
    prefetch(routes.leaves, plan.tree[node], 4)
    prefetch(plan.spans, plan.span_start[node], 3)
    for below in range(node + 1, min(plan.end[node], node + 32)):
        prefetch(routes.guards, layout.links[below, GUARD], 2)


@helper
def take_detours(layout: TreeLayout, routes: Routes, work: Detours, node: int, answer: int) -> int:
    """Send the rows that give `answer` at `node` the other way. Returns how many ends they reach.

    `moved` are the rows that some cell of the column brings here, and `flipped` those among them
    that the flip of the guard does.
    """
    links, guards, stack = layout.links, routes.guards, work.stack
    guard = links[node, GUARD]
    moved = get(routes.reach, node) & (get(guards, guard) ^ everyone_if(answer == 0))
    if not occupied(moved):
        return 0
    column = layout.guard_column[guard]
    low, high = layout.guard_start[column], layout.guard_start[column + 1]
    here = span = np.uint64(links[node, NO if answer else YES])
    flipped, top, count = moved, 0, 0
    while True:
        test, no, yes = links[here, GUARD], np.uint64(links[here, NO]), np.uint64(links[here, YES])
        if test < 0:
            work.ends[count, 0], work.ends[count, 1] = here, span
            put(work.rows, 2 * count, flipped)
            put(work.rows, 2 * count + 1, moved ^ flipped)
            count += 1
            if top == 0:
                return count
            top -= 1
            here, span = stack[top, 0], stack[top, 1]
            moved, flipped = get(work.moved, top), get(work.flipped, top)
        elif low <= test < high:
            go_yes = flipped & (get(guards, test) ^ everyone_if(test == guard))
            stack[top, 0] = stack[top, 1] = no
            put(work.moved, top, moved)
            put(work.flipped, top, flipped ^ go_yes)
            here, span, flipped, top = yes, yes, go_yes, top + 1
        elif occupied(moved & get(guards, test)):
            go_yes = moved & get(guards, test)
            go_no = moved ^ go_yes
            stack[top, 0], stack[top, 1] = no, span
            put(work.moved, top, go_no)
            put(work.flipped, top, flipped & go_no)
            here, moved, flipped = yes, go_yes, flipped & go_yes
            top += occupied(go_no) != 0
        else:
            here = no


@helper
def list_ends(work: Detours, first: int, ends: int) -> tuple[int, np.uint64, np.uint64]:
    """List the rows at the ends from `first` on to which the same cells lead. No row is at two.

    Returns the next end, how many rows the flip brings, which come first, and how many in all.
    """
    end, flipped, others = first, everyone_if(False), everyone_if(False)
    while end < min(ends, first + MARKS) and work.ends[end, 1] == work.ends[first, 1]:
        mark(work.marks, get(work.rows, 2 * end) | get(work.rows, 2 * end + 1), end - first)
        flipped, others = flipped | get(work.rows, 2 * end), others | get(work.rows, 2 * end + 1)
        end += 1
    put(work.flipped, 0, flipped)
    put(work.moved, 0, others)
    by_flip = list_rows(work.flipped, 0, work.listed, 0)
    return end, by_flip, list_rows(work.moved, 0, work.listed, by_flip)


@helper
def add_to_cells(
    plan: TreePlan, span: int, index: np.ndarray, change: np.ndarray, count: int, steps: np.ndarray
) -> None:
    """Give the first `count` rows of `index` their `change` in the cells that lead to node `span`.

    `steps` is cells by rows: how a row's change differs from that in the cell before.
    """
    last = plan.span_start[span + np.uint64(1)]
    for k in range(plan.span_start[span], last, 2):
        opens = steps[plan.spans[k]]
        if k + 1 < last:
            closes = steps[plan.spans[k + 1]]
            for j in range(count):
                row, amount = index[j], change[j]
                opens[row] += amount
                closes[row] -= amount
        else:
            for j in range(count):
                opens[index[j]] += change[j]

"""The main kernel: every guard and every column of an ensemble, in one pass over the rows.

All rows of one call have the same group and the same decision. Leaf values are signed so that a
row's decision changes when its score rises by its `slack` or more, and each batch is in order of slack.
Every result is a whole number that adds over calls.
"""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import NONE, TreeLayout, fill_guards, list_rows
from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.detours import (
    MARKS,
    Detours,
    add_to_cells,
    list_ends,
    list_live,
    look_ahead,
    new_detours,
    take_detours,
)
from proxylens.kernels.routes import Routes, count_at_most, new_routes, own_leaf, route
from proxylens.kernels.rowsets import SPARE, WORDS, aligned, first_rows, popcount, put
from proxylens.kernels.structure import TreePlan

EFFECT_SHIFT = 20
"""Bits dropped from each row's change of score, so that their sum over all rows fits a word."""
_LIFT = 1 << 53
"""Makes every change positive, since only an unsigned shift has a vector instruction."""


class SweepSums(NamedTuple):
    """Rows whose decision changes. A last axis of two splits them by the guard's own answer.

    In `sweep_outputs`, the first four have a first axis for the two figures of `settle`.
    """

    everywhere: np.ndarray
    """For each guard flipped at all its places."""
    bound: np.ndarray
    """For each detailed guard, flipped in just the trees that push toward the other decision."""
    single: np.ndarray
    """For each place of a detailed guard, flipped alone."""
    cell: np.ndarray
    """For each cell, when every row is put in it."""
    effect: np.ndarray
    """Under a cut-off, for each cell, the sum of the changes of score."""
    near: np.ndarray
    """For each distinct branch, the rows that reach it and that its range of values could change."""


class _Work(NamedTuple):
    """The trees that `sweep` was given, and its room to work."""

    layout: TreeLayout
    plan: TreePlan
    value: np.ndarray
    best: np.ndarray
    routes: Routes
    detours: Detours
    lent: np.ndarray
    change: np.ndarray
    total: np.ndarray
    adverse: np.ndarray
    steps: np.ndarray
    """Cells by rows: how the change of score differs from that in the cell before."""


@helper
def _count_near(work: _Work, slack: np.ndarray, now: int, near: np.ndarray) -> None:
    """Add to `near`, for each distinct branch, the rows that reach it and that it could change."""
    plan, routes, index, nearest = work.plan, work.routes, work.detours.listed, work.detours.moved
    for branch in range(len(near)):
        first, last = plan.copy_start[branch], plan.copy_start[branch + 1]
        width = plan.width[branch]
        if width * min(last - first, len(routes.slot)) < slack[0]:
            continue
        if last - first == 1:
            if routes.stamp[plan.copies[first]] == now:
                put(nearest, 0, first_rows(count_at_most(slack, width)))
                for w in range(WORDS):
                    near[branch] += popcount(nearest[0, w] & routes.reach[plan.copies[first], w])
            continue
        for node in plan.copies[first:last]:
            if routes.stamp[node] == now:
                for j in range(list_rows(routes.reach, node, index, 0)):
                    row = index[j]
                    near[branch] += work.total[row] < slack[row] <= work.total[row] + width
                    work.total[row] += width
        for k in range(len(slack)):
            work.total[k] = 0


@helper
def _add_ends(work: _Work, slack: np.ndarray, node: int, ends: int, detailed: bool) -> int:
    """Add the changes of the rows on a node's detours. Returns how many its flip alone changes."""
    plan, value, routes = work.plan, work.value, work.routes
    detours, lent, change, total = work.detours, work.lent, work.change, work.total
    index, marks, slot = detours.listed, detours.marks, routes.slot[plan.tree[node]]
    leaves = routes.leaves[plan.tree[node]]
    first, alone, outermost = 0, 0, not plan.inner[node]
    while first < ends:
        last, by_flip, count = list_ends(detours, first, ends)
        for end in range(first, last):
            lent[end - first] = value[detours.ends[end, 0]]
        counted = by_flip if outermost else np.uint64(0)
        for j in range(counted):
            row = index[j]
            amount = lent[marks[row]] - leaves[slot[row]]
            change[j] = amount
            total[row] += amount
        for j in range(counted, count):
            change[j] = lent[marks[index[j]]] - leaves[slot[index[j]]]
        if detailed and not plan.nested[node]:
            for j in range(by_flip):
                alone += change[j] >= slack[index[j]]
                work.adverse[index[j]] += max(change[j], 0) * outermost
        add_to_cells(plan, detours.ends[first, 1], index, change, count, work.steps)
        first = last
    return alone


@helper
def _settle(sums: np.ndarray, slack: np.ndarray, holds: np.ndarray, counts: np.ndarray) -> None:
    """Count the rows that `sums` flips, by whether the guard holds for them, and clear it."""
    flips = 0
    for row in range(len(slack)):
        flips += sums[row] >= slack[row]
    # Most guards flip no row of most batches.
    for w in range((len(slack) + 63) >> 6 if flips else 0):
        word, base = NONE, np.uint64(64 * w)
        for bit in range(np.uint64(min(64, len(slack) - 64 * w))):
            word |= np.uint64(sums[base + bit] >= slack[base + bit]) << bit
        counts[0] += popcount(word & ~holds[w])
        counts[1] += popcount(word & holds[w])
    for row in range(len(slack)):
        sums[row] = 0


@helper
def _settle_column(work: _Work, slack: np.ndarray, column: int, counts: SweepSums) -> None:
    running, first = work.total, work.layout.cell_start[column]
    for cell in range(first, work.layout.cell_start[column + 1]):
        line, flips, effect = work.steps[cell - first], 0, np.int64(0)
        for row in range(len(slack)):
            change = running[row] + line[row]
            running[row], line[row] = change, 0
            flips += change >= slack[row]
            effect += np.int64(np.uint64(change + _LIFT) >> np.uint64(EFFECT_SHIFT))
        counts.cell[cell] += flips
        counts.effect[cell] += effect - len(slack) * (_LIFT >> EFFECT_SHIFT)
    for row in range(len(slack)):
        running[row] = 0


@kernel
def sweep(
    layout: TreeLayout,
    plan: TreePlan,
    value: np.ndarray,
    best: np.ndarray,
    detailed: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    slacks: np.ndarray,
    batch: int,
    steps: np.ndarray,
    counts: SweepSums,
) -> None:
    """Add to `counts`. `best` is the largest signed leaf under each node; `steps` is all zeros."""
    routes, detours = new_routes(layout, batch), new_detours(layout)
    lines = aligned(np.zeros(4 * batch + SPARE, np.int64), 4, batch)
    lent, change, total, adverse = np.empty(MARKS, np.int64), lines[0], lines[1], lines[2]
    work = _Work(layout, plan, value, best, routes, detours, lent, change, total, adverse, steps)
    for now in range(0, len(rows), batch):
        slack = lines[3, : min(batch, len(rows) - now)]
        for row in range(len(slack)):
            slack[row] = slacks[now + row]
        fill_guards(layout, codes, rows[now : now + batch], routes.cells, routes.guards)
        for tree in range(len(layout.roots) - 1):
            route(layout, plan.end, value, routes, detours.listed, tree, len(slack), now)
        list_live(plan, routes, detours, now)
        _count_near(work, slack, now, counts.near)
        for column in range(len(layout.guard_start) - 1):
            for guard in range(layout.guard_start[column], layout.guard_start[column + 1]):
                if detours.live_start[guard] < detours.live_start[guard + 1]:
                    _flip(work, slack, guard, detailed[guard], counts)
            _settle_column(work, slack, column, counts)


@helper
def _flip(work: _Work, slack: np.ndarray, guard: int, detailed: bool, counts: SweepSums) -> None:
    """Add to `counts` what flipping one guard changes: at each place, at all, and at worst."""
    layout, plan, routes = work.layout, work.plan, work.routes
    index, live = work.detours.listed, work.detours.live
    for at in range(work.detours.live_start[guard], work.detours.live_start[guard + 1]):
        k, node = live[at], plan.places[live[at]]
        look_ahead(layout, plan, work.value, routes, live, at)
        for answer in range(2):
            ends = take_detours(layout, routes, work.detours, node, answer)
            counts.single[k, answer] += _add_ends(work, slack, node, ends, detailed)
        if detailed and plan.nested[node] and not plan.inner[node]:
            # Some subset of the places below could lead to any leaf, so assume the worst one.
            for j in range(list_rows(routes.reach, node, index, 0)):
                leaf = own_leaf(routes, plan.tree[node], index[j])
                work.adverse[index[j]] += work.best[node] - leaf
    _settle(work.total, slack, routes.guards[guard], counts.everywhere[guard])
    if detailed:
        _settle(work.adverse, slack, routes.guards[guard], counts.bound[guard])

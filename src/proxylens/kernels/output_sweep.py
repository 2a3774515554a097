"""As `sweep`, for a regression or many classes: every guard and column in one pass over the rows."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import TreeLayout, fill_guards, list_rows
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
from proxylens.kernels.outputs import (
    CHOICE,
    LOG,
    Batch,
    Outputs,
    clear,
    furthest,
    growth,
    load,
    new_batch,
    new_change,
    settle,
)
from proxylens.kernels.routes import Routes, new_routes, route
from proxylens.kernels.rowsets import everyone_if, get, new_sets, put
from proxylens.kernels.structure import TreePlan
from proxylens.kernels.sweep import SweepSums


class Limits(NamedTuple):
    """How far scores can move, for the bounds. Each has a last axis of scores."""

    widths: np.ndarray
    """For each distinct branch, the range of its leaves."""
    loose: np.ndarray
    """For each guard, what to allow beyond its places' own changes, if one lies under another."""


class _Work(NamedTuple):
    """The trees that `sweep_outputs` was given, and its room to work."""

    layout: TreeLayout
    plan: TreePlan
    outputs: Outputs
    routes: Routes
    detours: Detours
    batch: Batch
    lent: np.ndarray
    change: np.ndarray
    reached: np.ndarray
    total: np.ndarray
    """This and the next three are scores by rows, and are zeros between uses."""
    alone: np.ndarray
    down: np.ndarray
    up: np.ndarray
    steps: np.ndarray
    """Scores by cells by rows."""


@kernel
def sweep_outputs(
    layout: TreeLayout,
    plan: TreePlan,
    outputs: Outputs,
    limits: Limits,
    detailed: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    sums: SweepSums,
) -> None:
    """Add to `sums`. `steps` is all zeros, and its last axis gives the size of a batch."""
    shape = len(steps), steps.shape[2]
    routes, detours = new_routes(layout, shape[1]), new_detours(layout)
    room = new_batch(outputs, shape[1]), np.empty(MARKS), np.empty(shape[1]), new_sets(1)
    changes = new_change(*shape), new_change(*shape), new_change(*shape), new_change(*shape)
    work = _Work(layout, plan, outputs, routes, detours, *room, *changes, steps)
    numbers = np.arange(len(layout.links))
    for now in range(0, len(rows), shape[1]):
        these = rows[now : now + shape[1]]
        count = len(these)
        load(outputs, work.batch, these)
        fill_guards(layout, codes, these, routes.cells, routes.guards)
        for tree in range(len(layout.roots) - 1):
            route(layout, plan.end, numbers, routes, detours.listed, tree, count, now)
        list_live(plan, routes, detours, now)
        for branch in range(len(sums.near)):
            sums.near[branch] += _bound_branch(work, limits.widths[branch], count, now, branch)
        for column in range(len(layout.guard_start) - 1):
            for case in range(2 * layout.guard_start[column], 2 * layout.guard_start[column + 1]):
                guard, answer = case >> 1, case & 1
                if _flip(work, count, case, detailed[guard], sums):
                    if detailed[guard]:
                        sums.bound[0, guard, answer] += _bound_guard(
                            work, limits.loose[guard], count
                        )
                    changed, gained = settle(outputs, work.batch, count, work.total, False)
                    sums.everywhere[0, guard, answer] += changed
                    sums.everywhere[1, guard, answer] += gained
            _settle_column(work, count, column, sums.cell)


@helper
def _bound_branch(work: _Work, width: np.ndarray, count: int, now: int, branch: int) -> float:
    """The most that any value of a branch can change, summed over the rows."""
    plan, outputs, routes, index = work.plan, work.outputs, work.routes, work.detours.listed
    copies = plan.copies[plan.copy_start[branch] : plan.copy_start[branch + 1]]
    reached = False
    for node in copies:
        if routes.stamp[node] != now:
            continue
        listed, reached = list_rows(routes.reach, node, index, 0), True
        if len(copies) == 1 and outputs.link != CHOICE:
            return _bound_moves(outputs, work.batch.scores[0], index, listed, width[0])
        for k in range(outputs.feeds[plan.tree[node], 0], outputs.feeds[plan.tree[node], 1]):
            for j in range(listed):
                work.down[k, index[j]] -= width[k]
                work.up[k, index[j]] += width[k]
    return furthest(outputs, work.batch, count, work.down, work.up) if reached else 0.0


@helper
def _bound_moves(
    outputs: Outputs, levels: np.ndarray, index: np.ndarray, listed: int, width: float
) -> float:
    """As `furthest`, for a regression in which the listed rows can all move equally far."""
    if outputs.link != LOG:
        return listed * width
    total = 0.0
    for j in range(listed):
        total += levels[index[j]]
    return total * growth(width)


@helper
def _flip(work: _Work, count: int, case: int, detailed: bool, sums: SweepSums) -> bool:
    """Flip guard `case >> 1` for the rows that answer `case & 1`. Returns whether any reaches it."""
    layout, plan, routes, detours = work.layout, work.plan, work.routes, work.detours
    guard, answer, reached = case >> 1, case & 1, False
    put(work.reached, 0, everyone_if(False))
    for at in range(detours.live_start[guard], detours.live_start[guard + 1]):
        place, node = detours.live[at], plan.places[detours.live[at]]
        look_ahead(layout, plan, work.outputs.value[0], routes, detours.live, at)
        first, ends = 0, take_detours(layout, routes, detours, node, answer)
        while first < ends:
            first = _add_ends(work, node, first, ends, detailed)
        for end in range(ends if detailed else 0):
            put(work.reached, 0, get(work.reached, 0) | get(detours.rows, 2 * end))
        if ends and detailed and not plan.nested[node]:
            changed, gained = settle(work.outputs, work.batch, count, work.alone, False)
            sums.single[0, place, answer] += changed
            sums.single[1, place, answer] += gained
        reached |= ends > 0
    return reached


@helper
def _add_ends(work: _Work, node: int, first: int, ends: int, detailed: bool) -> int:
    """Add the changes of the rows that `list_ends` gives. Returns the next end."""
    plan, outputs, routes, detours = work.plan, work.outputs, work.routes, work.detours
    last, by_flip, listed = list_ends(detours, first, ends)
    tree, index, marks = plan.tree[node], detours.listed, detours.marks
    slot, leaves, lent, change = routes.slot[tree], routes.leaves[tree], work.lent, work.change
    for k in range(outputs.feeds[tree, 0], outputs.feeds[tree, 1]):
        value, total, up, alone = outputs.value[k], work.total[k], work.up[k], work.alone[k]
        for end in range(first, last):
            lent[end - first] = value[detours.ends[end, 0]]
        for j in range(listed):
            change[j] = lent[marks[index[j]]] - value[np.uint64(leaves[slot[index[j]]])]
        if not plan.inner[node]:
            for j in range(by_flip):
                total[index[j]] += change[j]
        if detailed and not plan.inner[node]:
            for j in range(by_flip):
                up[index[j]] += max(change[j], 0.0)
        if detailed and not plan.nested[node]:
            for j in range(by_flip):
                alone[index[j]] = change[j]
        add_to_cells(plan, detours.ends[first, 1], index, change, listed, work.steps[k])
    return last


@helper
def _bound_guard(work: _Work, loose: np.ndarray, count: int) -> float:
    """The most that any subset of the places just flipped can change, summed over the rows."""
    index = work.detours.listed
    for k in range(len(loose)):
        down, up, total = work.down[k], work.up[k], work.total[k]
        for row in range(count):
            down[row] = total[row] - up[row]
        for j in range(list_rows(work.reached, 0, index, 0) if loose[k] else np.uint64(0)):
            down[index[j]] -= loose[k]
            up[index[j]] += loose[k]
    return furthest(work.outputs, work.batch, count, work.down, work.up)


@helper
def _settle_column(work: _Work, count: int, column: int, sums: np.ndarray) -> None:
    first = work.layout.cell_start[column]
    for cell in range(first, work.layout.cell_start[column + 1]):
        for k in range(len(work.total)):
            running, line = work.total[k], work.steps[k, cell - first]
            for row in range(count):
                running[row], line[row] = running[row] + line[row], 0.0
        changed, gained = settle(work.outputs, work.batch, count, work.total, True)
        sums[0, cell] += changed
        sums[1, cell] += gained
    clear(work.total, count)

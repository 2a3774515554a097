"""What the trees give each row in each cell of one column, from one walk of that column's nodes."""

import numpy as np

from proxylens.kernels.bitsets import GUARD, LISTED, NO, YES, TreeLayout, fill_guards, list_rows
from proxylens.kernels.compile import allocating, helper, kernel
from proxylens.kernels.detours import add_to_cells
from proxylens.kernels.rowsets import (
    BATCH,
    WORDS,
    first_rows,
    get,
    new_sets,
    occupied,
    prefetch,
    put,
)
from proxylens.kernels.structure import TreePlan

_AHEAD = 64


@kernel
def answers_of(layout: TreeLayout, codes: np.ndarray) -> np.ndarray:
    """Batches by guards: the set of the rows for which each holds."""
    batches, guards = -(-len(codes) // BATCH), layout.guard_start[-1]
    answers = new_sets(batches * guards).reshape(batches, guards, WORDS)
    cells = new_sets(layout.cell_start[-1])
    for batch in range(len(answers)):
        rows = np.arange(batch * BATCH, min((batch + 1) * BATCH, len(codes)))
        fill_guards(layout, codes, rows, cells, answers[batch])
    return answers


@allocating
def _ways_to(layout: TreeLayout, plan: TreePlan, column: int) -> np.ndarray:
    """Shape (nodes,): whether each is a guard on the column, or lies over one."""
    low, high = layout.guard_start[column], layout.guard_start[column + 1]
    leads = np.zeros(len(layout.links), np.bool_)
    for node in plan.places[plan.place_start[low] : plan.place_start[high]]:
        while node >= 0 and not leads[node]:
            leads[node], node = True, plan.parent[node]
    return leads


@kernel
def fill_table(
    layout: TreeLayout,
    plan: TreePlan,
    value: np.ndarray,
    column: int,
    answers: np.ndarray,
    rows: int,
    table: np.ndarray,
) -> None:
    """Set `table`, of shape (batches, scores, cells, BATCH), to the sums of the leaves under a column.

    `value` is scores by nodes, in whole numbers. Trees in which a row meets no guard on the column
    are left out of its sums, so only the differences between a row's cells mean anything.
    """
    links, low, high = layout.links, layout.guard_start[column], layout.guard_start[column + 1]
    leads, roots = _ways_to(layout, plan, column), layout.roots
    stack, sets = np.empty((layout.depth + 2, 2), np.int64), new_sets(layout.depth + 2)
    index, change = np.empty(LISTED, np.uint32), np.empty(BATCH, np.int64)
    for batch in range(len(answers)):
        guards, steps = answers[batch], table[batch]
        steps.fill(0)
        for tree in range(len(roots) - 1):
            later = roots[min(tree + 2, len(roots) - 2)]
            for ahead in range(later, min(plan.end[later], later + _AHEAD) if leads[later] else 0):
                prefetch(guards, links[ahead, GUARD], 2)
            # Beside each node stands the last one on the way that narrowed the column's cells, or -1.
            stack[0, 0], stack[0, 1], top = roots[tree], -1, 0
            put(sets, 0, first_rows(rows - batch * BATCH))
            while top >= 0:
                node, span, here = np.uint64(stack[top, 0]), stack[top, 1], get(sets, top)
                test, no, yes = links[node, GUARD], links[node, NO], links[node, YES]
                if span < 0 and not leads[node]:
                    top -= 1
                elif test < 0:
                    count = list_rows(sets, top, index, 0)
                    _add_leaf(plan, value, node, np.uint64(span), count, index, change, steps)
                    top -= 1
                elif low <= test < high:
                    stack[top, 0] = stack[top, 1] = no
                    stack[top + 1, 0] = stack[top + 1, 1] = yes
                    put(sets, top + 1, here)
                    top += 1
                else:
                    go_yes = here & get(guards, test)
                    stack[top, 0] = no
                    put(sets, top, here ^ go_yes)
                    top += occupied(here ^ go_yes) != 0
                    stack[top, 0], stack[top, 1] = yes, span
                    put(sets, top, go_yes)
                    top -= occupied(go_yes) == 0
        _accumulate(steps)


@helper
def _add_leaf(
    plan: TreePlan,
    value: np.ndarray,
    leaf: int,
    span: int,
    count: int,
    index: np.ndarray,
    change: np.ndarray,
    steps: np.ndarray,
) -> None:
    for score in range(len(value)):
        amount = value[score, leaf]
        if amount:
            for j in range(count):
                change[j] = amount
            add_to_cells(plan, span, index, change, count, steps[score])


@helper
def _accumulate(steps: np.ndarray) -> None:
    for score in range(len(steps)):
        for cell in range(1, steps.shape[1]):
            before, line = steps[score, cell - 1], steps[score, cell]
            for row in range(len(line)):
                line[row] += before[row]


@kernel
def outside_table(table: np.ndarray, totals: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The part of each row's `totals`, rows by scores, that the table lacks in its own `cell`."""
    rest = totals.copy()
    for row in range(len(cell)):
        for score in range(rest.shape[1]):
            rest[row, score] -= table[row // BATCH, score, cell[row], row % BATCH]
    return rest


@kernel
def look_up(table: np.ndarray, rest: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Pairs by scores: the totals of `rows` in `cells`. `rest` is from `outside_table`."""
    found = np.empty((len(rows), rest.shape[1]), np.int64)
    for score in range(rest.shape[1]):
        for i in range(len(rows)):
            row, later = rows[i], min(i + 16, len(rows) - 1)
            prefetch(table[rows[later] // BATCH, score, cells[later]], rows[later] % BATCH, 1)
            found[i, score] = rest[row, score] + table[row // BATCH, score, cells[i], row % BATCH]
    return found

"""What the trees give each row in each cell of one column, from one walk of that column's nodes."""

import numpy as np

from proxylens.kernels.bitsets import GUARD, LISTED, NO, YES, TreeLayout, fill_guards, list_rows
from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.detours import add_to_cells
from proxylens.kernels.routes import find_rows_at
from proxylens.kernels.rowsets import BATCH, WORDS, get, new_sets, occupied, prefetch, put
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


@helper
def _is_outermost(layout: TreeLayout, parent: np.ndarray, node: int, column: int) -> bool:
    while parent[node] >= 0:
        node = parent[node]
        if layout.guard_column[layout.links[node, GUARD]] == column:
            return False
    return True


@kernel
def _guards_asked(
    layout: TreeLayout, plan: TreePlan, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The guards over each of `starts`, and the first ones under it; and where each one's begin."""
    asked = np.empty(len(starts) * (layout.depth + _AHEAD), np.int64)
    ends, count = np.zeros(len(starts) + 1, np.int64), 0
    for i, start in enumerate(starts):
        for node in range(start, min(plan.end[start], start + _AHEAD)):
            asked[count] = layout.links[node, GUARD]
            count += asked[count] >= 0
        node = plan.parent[start]
        while node >= 0:
            asked[count], node = layout.links[node, GUARD], plan.parent[node]
            count += 1
        ends[i + 1] = count
    return asked, ends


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
    places = plan.places[plan.place_start[low] : plan.place_start[high]]
    starts = np.array([node for node in places if _is_outermost(layout, plan.parent, node, column)])
    stack, sets = np.empty((layout.depth + 2, 2), np.uint64), new_sets(layout.depth + 2)
    index, change = np.empty(LISTED, np.uint32), np.empty(BATCH, np.int64)
    asked, ends = _guards_asked(layout, plan, starts)
    for batch in range(len(answers)):
        guards, steps = answers[batch], table[batch]
        steps.reshape(-1)[:] = 0
        for i, start in enumerate(starts):
            for k in range(ends[min(i + 2, len(starts))], ends[min(i + 3, len(starts))]):
                prefetch(guards, asked[k], 2)
            find_rows_at(links, plan.parent, guards, start, rows - batch * BATCH, sets)
            # Beside each node stands the last one on the way that narrowed the column's cells.
            stack[0, 0], stack[0, 1], top = start, start, 0 if occupied(get(sets, 0)) else -1
            while top >= 0:
                node, span, here = stack[top, 0], stack[top, 1], get(sets, top)
                test, no, yes = links[node, GUARD], links[node, NO], links[node, YES]
                if test < 0:
                    count = list_rows(sets, top, index, 0)
                    _add_leaf(plan, value, node, span, count, index, change, steps)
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

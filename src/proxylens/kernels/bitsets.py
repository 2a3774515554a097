"""Sending a batch of rows through trees, 64 rows to a machine word."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.rowsets import (
    BATCH,
    everyone_if,
    first_rows,
    get,
    lowest_bit,
    mark,
    new_marks,
    new_sets,
    occupied,
    popcount,
    prefetch,
    put,
)
from proxylens.threads import ordered_map

ONE = np.uint64(1)
NONE = np.uint64(0)
GUARD, NO, YES = range(3)
LISTED = BATCH + 8
"""The room that `list_rows` needs."""
_COLUMNS = 24
"""The cells of this many columns stay in the cache."""
_THREADED_VISITS = 500_000


class TreeLayout(NamedTuple):
    """An ensemble in terms of guards and cells (see `cells`), as the kernels read it."""

    roots: np.ndarray
    links: np.ndarray
    """For each node: its GUARD (-1 at a leaf), and its children for NO and for YES."""
    cell_start: np.ndarray
    guard_start: np.ndarray
    guard_column: np.ndarray
    toggle_start: np.ndarray
    toggles: np.ndarray
    depth: int


@helper
def most_leaves(layout: TreeLayout) -> int:
    """Of any one tree."""
    nodes = 0
    for tree in range(len(layout.roots) - 1):
        nodes = max(nodes, layout.roots[tree + 1] - layout.roots[tree])
    return nodes // 2 + 1


@helper
def fill_guards(
    layout: TreeLayout, codes: np.ndarray, rows: np.ndarray, cells: np.ndarray, guards: np.ndarray
) -> None:
    """Set `guards[g]` to those of `rows` for which guard g holds. `cells` is scratch space."""
    for first in range(0, codes.shape[1], _COLUMNS):
        last = min(first + _COLUMNS, codes.shape[1])
        _fill_columns(layout, codes[:, first:last], rows, first, cells, guards)


@helper
def _fill_columns(
    layout: TreeLayout,
    codes: np.ndarray,
    rows: np.ndarray,
    first: int,
    cells: np.ndarray,
    guards: np.ndarray,
) -> None:
    """As `fill_guards`, for the columns from `first` on, which are those of `codes`."""
    starts, width = layout.cell_start[first:], codes.shape[1]
    for cell in range(starts[width] - starts[0]):
        put(cells, cell, everyone_if(False))
    for i in range(len(rows)):
        prefetch(codes, rows[min(i + 16, len(rows) - 1)], 2)
        line, word, bit = codes[rows[i]], np.uint64(i >> 6), ONE << np.uint64(i & 63)
        for column in range(width):
            cells[np.uint64(starts[column] - starts[0] + line[column]), word] |= bit
    for column in range(width):
        low, onward = starts[column] - starts[0], everyone_if(False)
        for cell in range(starts[column + 1] - starts[0] - 1, low - 1, -1):
            onward = onward | get(cells, cell)
            put(cells, cell, onward)
        for guard in range(
            layout.guard_start[first + column], layout.guard_start[first + column + 1]
        ):
            holds = everyone_if(False)
            for k in range(layout.toggle_start[guard], layout.toggle_start[guard + 1]):
                holds = holds ^ get(cells, low + layout.toggles[k])
            put(guards, guard, holds)


@helper
def list_rows(sets: np.ndarray, which: int, index: np.ndarray, listed: int) -> np.uint64:
    """Append the rows of one set to the first `listed` entries of `index`. Returns the new count."""
    words, count = occupied(get(sets, which)), np.uint64(listed)
    while words:
        w = lowest_bit(words)
        words &= words - ONE
        word, at = sets[np.uint64(which), w], count
        count += np.uint64(popcount(word))
        # Four at a time, needed or not: a mispredicted end of loop costs more than spare writes.
        while word:
            for _ in range(4):
                index[at] = (w << np.uint64(6)) + lowest_bit(word)
                word &= word - ONE
                at += ONE
    return count


@helper
def descend(
    links: np.ndarray, guards: np.ndarray, nodes: np.ndarray, sets: np.ndarray, top: int
) -> int:
    """Advance a depth-first walk until a leaf is on top. Returns that position, or -1 at the end.

    The stack is `nodes` and `sets`, the rows at each. Subtrees that no row reaches are skipped.
    """
    if top < 0:
        return top
    node, rows = np.uint64(nodes[top]), get(sets, top)
    while links[node, GUARD] >= 0:
        yes = rows & get(guards, links[node, GUARD])
        no = rows ^ yes
        if occupied(yes):
            nodes[top] = links[node, NO]
            put(sets, top, no)
            top += occupied(no) != 0
            node, rows = np.uint64(links[node, YES]), yes
        else:
            node = np.uint64(links[node, NO])
    nodes[top] = node
    put(sets, top, rows)
    return top


@helper
def _add_marked(marks: np.ndarray, marked: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        totals[row] += marked[marks[row]]
    mark(marks, everyone_if(True), 0)


@kernel
def add_to_totals(
    layout: TreeLayout,
    value: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    borrowed: np.ndarray,
    lending: np.ndarray,
    totals: np.ndarray,
) -> None:
    """As `add_leaves`, on one thread. `lending` are the columns of the `borrowed` guards.

    It adds to `totals`, which has a line for each of `starts`, or one for them all.
    """
    cells = new_sets(layout.cell_start[-1])
    guards = new_sets(layout.guard_start[-1])
    lent = new_sets(len(guards))
    nodes = np.empty(layout.depth + 2, np.int64)
    marks, marked = new_marks(), np.zeros(256, np.int64)
    sets = new_sets(layout.depth + 2)
    for first in range(0, len(rows), BATCH):
        batch = rows[first : first + BATCH]
        fill_guards(layout, codes, batch, cells, guards)
        for j in range(len(lending)):
            lenders = np.arange(first, first + len(batch))
            _fill_columns(layout, donors[:, j : j + 1], lenders, lending[j], cells, lent)
        for guard in borrowed:
            put(guards, guard, get(lent, guard))
        for i in range(len(starts)):
            nodes[0], out = starts[i], totals[i % len(totals)][first : first + BATCH]
            put(sets, 0, first_rows(len(batch)))
            top, count = descend(layout.links, guards, nodes, sets, 0), 0
            while top >= 0:
                # Marking rows with their leaf's number takes no branch, as listing them would.
                count += 1
                marked[count] = value[nodes[top]]
                mark(marks, get(sets, top), count)
                top = descend(layout.links, guards, nodes, sets, top - 1)
                if top < 0 or count == len(marked) - 1:
                    _add_marked(marks, marked, out)
                    count = 0


def add_leaves(
    layout: TreeLayout,
    value: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray | None = None,
    donors: np.ndarray | None = None,
    borrowed: np.ndarray | None = None,
) -> np.ndarray:
    """For each of `rows`, the sum of the whole-number `value` of its leaf under each of `starts`.

    The guards listed in `borrowed` are answered by the matching row of `donors`. That is like
    `codes`, but has only the columns of those guards.
    """
    chosen = np.arange(len(codes)) if rows is None else np.ascontiguousarray(rows, np.int64)
    other = codes[:0] if donors is None else donors
    lent = np.array(() if borrowed is None else borrowed, np.int64)
    starts, lending = np.array(starts, np.int64), np.unique(layout.guard_column[lent])

    def part(span: slice) -> np.ndarray:
        totals = np.zeros((1, len(chosen[span])), np.int64)
        add_to_totals(
            layout, value, starts, codes, chosen[span], other[span], lent, lending, totals
        )
        return totals[0]

    if len(chosen) * len(starts) < _THREADED_VISITS:
        return part(slice(None))
    return np.concatenate(list(ordered_map(part, _spans(len(chosen)), "Scoring rows")))


def leaves_reached(
    layout: TreeLayout, roots: np.ndarray, codes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Shape (roots, rows): the leaf that each of `rows` comes to, from each of `roots`."""
    reached = np.empty((len(roots), len(rows)), np.int32)
    model = layout, np.arange(len(layout.links)), np.array(roots, np.int64), codes
    none_borrowed = codes[:0], np.empty(0, np.int64), np.empty(0, np.int64)

    def part(span: slice) -> None:
        leaves = np.zeros(reached[:, span].shape, np.int64)
        add_to_totals(*model, np.array(rows[span], np.int64), *none_borrowed, leaves)
        reached[:, span] = leaves

    threads = 1 if reached.size < _THREADED_VISITS else None
    list(ordered_map(part, _spans(len(rows) if len(roots) else 0), None, threads=threads))
    return reached


def _spans(rows: int) -> list[slice]:
    """Enough for the threads to end at about the same time."""
    size = BATCH * min(-(-rows // (8 * BATCH)), 8) or 1
    return [slice(first, first + size) for first in range(0, rows, size)]

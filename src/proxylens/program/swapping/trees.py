"""Swaps in trees. Those of one column are looked up in a table of every row in every cell."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from proxylens.kernels.bitsets import Layout
from proxylens.kernels.cell_tables import answers_of, fill_table, look_up, outside_table
from proxylens.kernels.rowsets import BATCH
from proxylens.kernels.structure import Plan
from proxylens.program import Ensemble, Scorer
from proxylens.program.cells import Cells
from proxylens.program.plan import make_plan
from proxylens.program.scorer import Output
from proxylens.program.swapping.sums import Mix
from proxylens.threads import ordered_map, thread_count

_LARGEST_TABLE = 2**24
_KEPT_NUMBERS = 2**25
_THREADED_TABLE = 2**20
_Table = tuple[np.ndarray, np.ndarray]
"""As `fill_table` and `outside_table` make them."""


class TreeSwaps:
    """For the `first` rows of `cells`, with any as donors. `again` is as for `Swaps`."""

    def __init__(
        self,
        program: Scorer[Ensemble],
        cells: Cells,
        offset: np.ndarray | float,
        first: int,
        again: bool,
    ) -> None:
        self._program, self._all, self._cells = program, cells, cells.among(slice(first))
        self._offset = np.broadcast_to(offset, len(cells.codes)) if np.ndim(offset) else None
        self._leaves = program.leaves.numbers
        self._room = _KEPT_NUMBERS if again else 0
        self._kept: dict[int, _Table] = {}
        self._last: dict[int, _Table] = {}
        self._spare = np.empty(0, np.int64)

    def mixer(self, features: np.ndarray) -> tuple[Mix, int]:
        """The swap of these features' columns, and how many numbers it needs for each pair."""
        codes = self._all.codes
        moved = [self._column_of[one] for one in features.tolist() if one in self._column_of]
        if len(moved) == 1 and math.prod(self._shape(moved[0])) <= _LARGEST_TABLE:
            own = self._all.columns[moved[0]].codes.astype(np.uint32)

            def looked_up(rows: np.ndarray, donors: np.ndarray) -> Output:
                return self._output(look_up(*self._table(moved[0]), rows, own[donors]), rows)

            return looked_up, len(self._leaves)

        def scored(rows: np.ndarray, donors: np.ndarray) -> Output:
            mixed = codes.take(rows, axis=0)
            mixed[:, moved] = codes[donors[:, None], np.array(moved, int)]
            cells = replace(self._cells, codes=mixed)
            return self._output(self._program.body.totals(self._leaves, cells), rows)

        return scored, max(codes.shape[1], len(self._leaves))

    def _output(self, totals: np.ndarray, rows: np.ndarray) -> Output:
        return self._program.of_totals(totals, 0.0 if self._offset is None else self._offset[rows])

    @cached_property
    def _column_of(self) -> dict[int, int]:
        """By the feature that orders its cells."""
        return {column.feature: i for i, column in enumerate(self._cells.columns)}

    @cached_property
    def _totals(self) -> np.ndarray:
        return self._program.body.totals(self._leaves, self._cells)

    @cached_property
    def _answers(self) -> np.ndarray:
        return answers_of(self._cells.layout, self._cells.codes)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self._program.body, self._cells.layout, self._leaves[0])

    def _shape(self, column: int) -> tuple[int, int, int, int]:
        batches = -(-len(self._cells.codes) // BATCH)
        return batches, len(self._leaves), self._cells.columns[column].cells, BATCH

    def _table(self, column: int) -> _Table:
        if known := self._kept.get(column) or self._last.get(column):
            return known
        shape = self._shape(column)
        if (size := math.prod(shape)) <= self._room:
            self._room -= size
            self._kept[column] = self._filled(np.empty(shape, np.int64), column)
            return self._kept[column]
        # Memory that is used again is much quicker than new memory.
        self._last = {}
        if len(self._spare) < size:
            self._spare = np.empty(size, np.int64)
        self._last[column] = self._filled(self._spare[:size].reshape(shape), column)
        return self._last[column]

    def _filled(self, table: np.ndarray, column: int) -> _Table:
        model, answers = (self._cells.layout, self._plan, self._leaves, column), self._answers
        threads = thread_count() if table.size > _THREADED_TABLE else 1
        size = -(-len(table) // threads)

        def fill(first: int) -> None:
            span, rows = slice(first, first + size), len(self._cells.codes) - first * BATCH
            fill_table(*model, answers[span], rows, table[span])

        list(ordered_map(fill, range(0, len(table), size), None, threads=threads))
        own = self._cells.columns[column].codes.astype(np.uint32)
        return table, outside_table(table, self._totals, own)


def mean_table(
    layout: Layout, plan: Plan, leaves: np.ndarray, column: int, codes: np.ndarray
) -> np.ndarray:
    """Cells by scores: the mean of `fill_table` over some rows, less that in the first cell."""
    cells = layout.cell_start[column + 1] - layout.cell_start[column]
    size = int(np.clip(_LARGEST_TABLE // (len(leaves) * cells), 1, min(len(codes), BATCH)))
    table, sums = np.empty((1, len(leaves), cells, size), np.int64), np.zeros((len(leaves), cells))
    for first in range(0, len(codes), size):
        these = codes[first : first + size]
        fill_table(layout, plan, leaves, column, answers_of(layout, these), len(these), table)
        sums += (table[0] - table[0, :, :1]).sum(axis=-1, dtype=float)
    return sums.T / len(codes)

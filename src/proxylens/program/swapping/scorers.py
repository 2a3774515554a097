"""Swaps in a fitted model.

In a weighted sum, and in a network, whose first layer is one, only some terms change. In trees, the
swaps of one column are looked up in a table of every row in every cell.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from proxylens.kernels.bitsets import TreeLayout
from proxylens.kernels.cell_tables import answers_of, fill_table, look_up, outside_table
from proxylens.kernels.layers import add_pairs
from proxylens.kernels.rowsets import BATCH
from proxylens.kernels.structure import TreePlan
from proxylens.program import Ensemble, Features, Linear, Network, ScoredRun, Scorer
from proxylens.program.cells import Cells, make_plan
from proxylens.program.network import ACTIVATIONS
from proxylens.program.scorer import Decided
from proxylens.threads import ordered_map, thread_count

Mix = Callable[[np.ndarray, np.ndarray], Decided]
"""From the numbers of some rows, and of a donor for each, to what the model gives those pairs."""
Once = Callable[[str, Callable[[], Any]], Any]
"""From a key and what makes a thing, to that thing. It may have been made before."""
_CACHED_VALUES = 50_000
"""A layer with no more values stays in the processor's cache."""
_LARGEST_TABLE = 2**24
_KEPT_NUMBERS = 2**25
_THREADED_TABLE = 2**20
_USES = 4
_TABLE_COST = 64
"""The table of a column that every node reads takes about as long as scoring each row this often."""
_Table = tuple[np.ndarray, np.ndarray]
"""As `fill_table` and `outside_table` make them."""


def _terms(layer: Linear, features: np.ndarray, given: Features) -> np.ndarray:
    """Rows by scores: the part of a sum that comes from these features."""
    terms = given.weighted_sum(features, layer.weights[features])
    return np.ascontiguousarray(terms.reshape(len(terms), -1), float)


def in_sum(program: Scorer[Linear], run: ScoredRun, features: np.ndarray, lenders: Features) -> Mix:
    """`features` are taken from the donors' rows of `lenders`."""
    held = _terms(program.body, features, run.features)
    lent = held if lenders is run.features else _terms(program.body, features, lenders)

    def mix(rows: np.ndarray, donors: np.ndarray) -> Decided:
        change = lent.take(donors, axis=0) - held.take(rows, axis=0)
        raw = run.raw.take(rows, axis=0) + change
        if run.margins is None:
            return Decided(raw, program.head.decide(raw))
        margins = run.margins[rows] + change[:, 0]
        return Decided(raw, (margins > 0).astype(int), margins)

    return mix


def in_network(
    program: Scorer[Network],
    run: ScoredRun,
    first_layer: np.ndarray,
    features: np.ndarray,
    lenders: Features,
) -> Mix:
    """As `in_sum`. `first_layer`, rows by units, has the sums that the first hidden layer takes."""
    (first, *later), activation = program.body.layers, ACTIVATIONS[program.body.activation]
    held = _terms(first, features, run.features)
    lent = held if lenders is run.features else _terms(first, features, lenders)
    others, relu = np.ascontiguousarray(first_layer - held), program.body.activation == "relu"
    size = max(_CACHED_VALUES // max(layer.score_count for layer in (first, *later)), 256)

    def mix(rows: np.ndarray, donors: np.ndarray) -> Decided:
        raw = np.empty((len(rows), program.body.score_count))
        for start in range(0, len(rows), size):
            span = slice(start, start + size)
            values = add_pairs(others, lent, rows[span], donors[span], 0.0 if relu else -np.inf)
            values = values if relu else activation(values)
            for layer in later[:-1]:
                values = activation(values @ layer.weights + layer.intercept)
            raw[span] = values @ later[-1].weights + later[-1].intercept
        return Decided(raw, program.head.decide(raw))

    return mix


class TreeSwaps:
    """For the `first` rows of `cells`, with any as donors. `again` and `once` are as for `Swaps`."""

    def __init__(
        self,
        program: Scorer[Ensemble],
        cells: Cells,
        offset: np.ndarray | float,
        first: int,
        again: bool,
        once: Once,
    ) -> None:
        self._program, self._all, self._once = program, cells, once
        order = np.argsort(cells.likeness[:first]) if cells.are_deep else None
        self._cells = cells.among(slice(first) if order is None else order)
        """The rows of the tables."""
        self._place = None if order is None else np.argsort(order)
        self._offset = np.broadcast_to(offset, len(cells.codes)) if np.ndim(offset) else None
        self._leaves = program.leaves.numbers
        self._room = _KEPT_NUMBERS if again else 0
        self._kept: dict[int, _Table] = {}
        self._last: dict[int, _Table] = {}
        self._spare = np.empty(0, np.int64)

    def mixer(self, features: np.ndarray) -> tuple[Mix, int]:
        """The swap of these features' columns, and how many numbers it needs for each pair."""
        codes = self._all.codes
        moved = [self._column_of[i] for i in features.tolist() if i in self._column_of]

        @self._all.alike_together
        def totals(rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
            mixed = codes.take(rows, axis=0)
            mixed[:, moved] = codes[donors[:, None], np.array(moved, int)]
            return self._program.body.totals(self._leaves, replace(self._cells, codes=mixed))

        def scored(rows: np.ndarray, donors: np.ndarray) -> Decided:
            return self._output(totals(rows, donors), rows)

        if len(moved) != 1 or math.prod(self._shape(moved[0])) > _LARGEST_TABLE:
            return scored, max(codes.shape[1], len(self._leaves))
        cell_of = self._all.columns[moved[0]].codes.astype(np.uint32)
        places = self._plan.place_start[self._cells.layout.guard_start[moved[0] : moved[0] + 2]]
        table_cost = _TABLE_COST * len(self._cells.codes) * np.ptp(places) / len(self._plan.places)

        def looked_up(rows: np.ndarray, donors: np.ndarray) -> Decided:
            # A table that is kept will be read many times over.
            uses = _USES if math.prod(self._shape(moved[0])) <= self._room else 1
            if uses * len(rows) < table_cost and moved[0] not in self._last | self._kept:
                return scored(rows, donors)
            lines = rows if self._place is None else self._place[rows]
            return self._output(look_up(*self._table(moved[0]), lines, cell_of[donors]), rows)

        return looked_up, len(self._leaves)

    def _output(self, totals: np.ndarray, rows: np.ndarray) -> Decided:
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
    def _plan(self) -> TreePlan:
        """A table reads only its shape, so one that was made for other leaves will do."""
        trees, layout = self._program.body, self._cells.layout
        return self._once("shape", lambda: make_plan(trees, layout, self._leaves[0]))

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
        threads = thread_count() if table.size > _THREADED_TABLE or self._cells.are_deep else 1
        size = -(-len(table) // threads)

        def fill(first: int) -> None:
            span, rows = slice(first, first + size), len(self._cells.codes) - first * BATCH
            fill_table(*model, answers[span], rows, table[span])

        list(ordered_map(fill, range(0, len(table), size), None, threads=threads))
        cell_of = self._cells.columns[column].codes.astype(np.uint32)
        return table, outside_table(table, self._totals, cell_of)


def mean_table(
    layout: TreeLayout, plan: TreePlan, leaves: np.ndarray, column: int, codes: np.ndarray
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

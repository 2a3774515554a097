"""Segments, such as products: the combinations of the `by` columns' values that occur."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.groups.attribute import MAX_GROUPS, how_many
from proxylens.privacy import FEWEST_ROWS
from proxylens.streams.counts import Total, ValueCounts
from proxylens.tables import Table
from proxylens.tables.labels import categories_of, label_codes
from proxylens.text import Label, Text, column_names, public, run_on, say

MAX_COLUMNS = 4
_BLANK = "(missing)"


@dataclass(frozen=True)
class Segments:
    """A blank is a value like any other here, so every row is in one segment."""

    columns: tuple[str, ...]
    values: tuple[tuple[Label, ...], ...]
    """Those of each column."""
    cells: np.ndarray
    """Shape (segments,): a number for each combination that occurs, rising."""
    rows: np.ndarray
    """Shape (segments,)."""

    @classmethod
    def of(cls, columns: Sequence[str], total: Total, most: int = MAX_GROUPS) -> "Segments":
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"by names {len(columns)} columns; the limit is {MAX_COLUMNS}.")
        values = []
        for name, counted in zip(columns, total(_count_values, columns), strict=True):
            values.append(categories_of(counted.values, name, counted.counts)[1])
            _check_count([name], values[-1], most)
        unplaced = cls(tuple(columns), tuple(values), np.empty(0), np.empty(0))
        cells = total(unplaced._count_cells)
        _check_count(columns, cells.values, most)
        order = np.argsort(cells.values.to_numpy())
        return replace(unplaced, cells=cells.values.to_numpy()[order], rows=cells.counts[order])

    @property
    def labels(self) -> list[Label]:
        """With one column, its values. With several, those joined by " & "."""
        indices = np.unravel_index(self.cells, self._shape)
        parts = [
            [(*values, _BLANK)[i] for i in of_column]
            for values, of_column in zip(self.values, indices, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        return [" & ".join(map(str, cell)) for cell in zip(*parts, strict=True)]

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows,): the index of each row's segment."""
        return np.searchsorted(self.cells, self._cell_of(frame))

    def spelt(self, indices: Sequence[int]) -> Text:
        """Some segments in words, with their columns. The name of a rare one could point to a person."""
        labels = self.labels
        named = [labels[i] for i in indices if self.rows[i] >= FEWEST_ROWS]
        words = [public(listing(named))] if named else []
        if rare := len(indices) - len(named):
            words.append(say("{:,} with under {} rows", rare, FEWEST_ROWS))
        return say("of {}: {}", column_names(self.columns), run_on(words, ", and "))

    @property
    def _shape(self) -> list[int]:
        return [len(of_column) + 1 for of_column in self.values]

    def _cell_of(self, frame: pd.DataFrame) -> np.ndarray:
        codes = map(label_codes, (frame[name] for name in self.columns), self.values)
        return np.asarray(np.ravel_multi_index(list(codes), self._shape))

    def _count_cells(self, table: Table) -> ValueCounts:
        return ValueCounts.of(self._cell_of(table.frame))


def _count_values(table: Table, columns: Sequence[str]) -> list[ValueCounts]:
    return [ValueCounts.of(table.frame[name], condense=True) for name in columns]


def _check_count(columns: Sequence[str], labels: Sized, most: int) -> None:
    if len(labels) > most:
        raise InputError(
            f"by={listing(columns)} has {how_many(labels)} segments; the limit is {most}."
        )

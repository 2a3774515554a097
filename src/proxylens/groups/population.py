"""Who the rows are. All counting by group goes through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.groups.attribute import MAX_ESTIMATED, MAX_GROUPS, Attribute, group_values
from proxylens.tables import Table
from proxylens.tables.labels import label_codes

EVERY_ROW = slice(None)
_MOST_REPEATED = 200_000
_STEPS, _BANDS = 2**20, 10
Rows = np.ndarray | slice
"""Some of a population's rows: their numbers, a mask, or a slice."""


@dataclass(frozen=True, kw_only=True)
class Population(Attribute):
    """An attribute, and the group of each of the rows at hand: a whole table, a block or a sample.

    Arrays by group have one more entry than there are groups. The last is for rows with no group.
    """

    _codes: np.ndarray
    """Shape (rows,): an index into `labels`, or `len(labels)` for a row with no group.

    Unless groups are `certain` it is only the group that a row says most about, for taking samples.
    """

    _weights: np.ndarray | None = None
    """Shape (rows,): whole numbers. A row with 0 is as good as absent, and has no group."""
    _chances: np.ndarray | None = None
    """Unless groups are `certain`, shape (rows, groups): each row's probability of being in each."""

    def of_block(self, table: Table) -> "Population":
        """The same attribute, for other rows of its table."""
        values = group_values(self.name, table, self.unknown, self.groups)
        return replace(self, _codes=label_codes(values, self.labels, self.absent))

    def among(self, rows: Rows) -> "Population":
        """Some of the rows at hand. `sizes` stay those of the whole table."""
        weights, chances = (None if x is None else x[rows] for x in (self._weights, self._chances))
        return replace(self, _codes=self._codes[rows], _weights=weights, _chances=chances)

    def alone(self) -> "Population":
        """As if the rows at hand were all that there are."""
        sizes = self.crosstab(np.zeros_like(self._codes), 1)[0]
        if self._weights is None or self.real is None:
            return replace(self, sizes=sizes)
        people = self.unweighted().crosstab(self._weights > 0, 2)[1]
        real = self.real._replace(people=people, squares=self.sum_by_group(self._weights))
        return replace(self, sizes=sizes, real=real)

    def unweighted(self) -> "Population":
        """With each row at hand counted once. `sizes` stay as they are."""
        return replace(self, _weights=None)

    def weights(self, rows: Rows = EVERY_ROW) -> np.ndarray | None:
        """Those of some rows, or None if all rows count once."""
        return None if self._weights is None else self._weights[rows]

    def given_weights(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Shape (rows,): the weights as the user gave them. `frame` has the rows at hand."""
        return None

    def repeated(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """These numbers of rows, each as often as its weight; or in proportion, if that is over `most`."""
        if self._weights is None:
            return rows
        weights = self._weights[rows]
        most = most or max(_MOST_REPEATED, 2 * int(np.count_nonzero(weights)))
        return rows.repeat(weights) if weights.sum() <= most else _spread(rows, weights, most)

    def layers(self, rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """For code that counts rows: a few sets of these rows, each with what its count is multiplied by."""
        if self._weights is None:
            return [(1, rows)]
        weights = self._weights[rows]
        distinct, bits = np.unique(weights).tolist(), int(weights.max(initial=0)).bit_length()
        if len(distinct) <= 2 * bits:
            return [(weight, rows[weights == weight]) for weight in distinct]
        return [(1 << bit, rows[weights >> bit & 1 == 1]) for bit in range(bits)]

    @property
    def present(self) -> Rows:
        """The rows at hand that count."""
        return EVERY_ROW if self._weights is None else self._weights > 0

    @cached_property
    def held(self) -> np.ndarray:
        """Shape (groups + 1,): the rows at hand in each group, each counted once."""
        return np.bincount(self._codes[self.present], minlength=len(self.sizes))

    @cached_property
    def _fractions(self) -> np.ndarray:
        """Shape (groups + 1, rows): `_chances`, in steps whose sums are exact in any order of the rows."""
        assert self._chances is not None
        running = np.column_stack([self._chances, ~self.grouped]).cumsum(axis=1)
        steps = np.diff(np.rint(running / running[:, -1:] * _STEPS), prepend=0)
        return np.ascontiguousarray(steps.T / _STEPS)

    def members(self, group: int | np.integer) -> np.ndarray:
        """Shape (rows,): whether each row is in this group, or its probability of being so."""
        return self._codes == group if self._chances is None else self._fractions[group]

    def pools(self) -> list[np.ndarray]:
        """As `strata`, with each row as often as it counts toward the group, or in proportion."""
        if self._chances is None:
            return list(map(self.repeated, self.strata()))
        rows, most = np.arange(len(self._codes)), _MOST_REPEATED
        counted = self._fractions * (1 if self._weights is None else self._weights)
        return [_spread(rows, weights, most if weights.any() else 0) for weights in counted]

    @property
    def banded(self) -> "Population":
        """For code that needs each row in one group: bands of rows with much the same probabilities."""
        # Caching `self` would make a cycle, and keep every block's rows until a full collection.
        return self if self._chances is None else self._bands

    @cached_property
    def _bands(self) -> "Population":
        chance = self._fractions[self._codes, np.arange(len(self._codes))]
        bands, codes = np.unique(
            self._codes * (_BANDS + 1) + np.ceil(_BANDS * np.sqrt(chance)), return_inverse=True
        )
        sizes = np.bincount(codes, self._weights, len(bands) + 1)
        return replace(self, labels=tuple(bands), sizes=sizes, _codes=codes, _chances=None)

    def from_bands(self, sums: np.ndarray) -> np.ndarray:
        """From sums by group of `banded`, of shape (bands + 1, ...), to shape (groups + 1, ...)."""
        if self._chances is None:
            return sums
        mixed = self.crosstab(self.banded._codes, len(sums))
        return np.tensordot(mixed.T / self.banded.sizes.clip(1), sums, 1)

    @property
    def grouped(self) -> np.ndarray:
        """Shape (rows,): whether each row has a group."""
        return self._codes < len(self.labels)

    def strata(self) -> list[np.ndarray]:
        """The numbers of each group's rows, rising, and last those of the rows with no group."""
        order = np.argsort(self._codes.astype(np.uint16), kind="stable")
        if self._weights is not None:
            order = order[self._weights[order] > 0]
        return np.split(order, np.cumsum(self.held)[:-1])

    def for_each_row(self, by_group: np.ndarray) -> np.ndarray:
        """From shape (groups + 1, ...) to (rows, ...): each row's entry."""
        return by_group[self._codes]

    def sum_by_group(self, values: np.ndarray, rows: Rows = EVERY_ROW) -> np.ndarray:
        """Shape (groups + 1,): the weighted sums of `values`, which has one number for each of `rows`."""
        if (weights := self.weights(rows)) is not None:
            values = np.where(weights > 0, values, 0.0) * weights
        if self._chances is not None:
            return self._fractions[:, rows] @ values
        return np.bincount(self._codes[rows], values, len(self.sizes))

    def sum_by_code(
        self, values: np.ndarray | int, codes: np.ndarray, count: int, rows: Rows
    ) -> np.ndarray:
        """Shape (count, groups + 1): as `sum_by_group`, for each of the `codes` that the rows have."""
        width, weights = len(self.sizes), self.weights(rows)
        values = values if weights is None else values * weights
        if self._chances is not None:
            parts = (values * fractions[rows] for fractions in self._fractions)
            return np.column_stack([np.bincount(codes, part, count) for part in parts])
        cells = codes * width + self._codes[rows]
        return np.bincount(cells, values, count * width).reshape(count, width)

    def crosstab(self, codes: np.ndarray, count: int, rows: Rows = EVERY_ROW) -> np.ndarray:
        """Shape (count, groups + 1): rows by code and group. `codes` has one for each of `rows`."""
        if self._chances is not None:
            return self.sum_by_code(1, codes, count, rows)
        width = len(self.sizes)
        cells = codes.astype(np.int64) * width + self._codes[rows]
        counts = np.bincount(cells, self.weights(rows), count * width)
        return counts.astype(np.int64, copy=False).reshape(count, width)

    def sparse_crosstab(self, codes: np.ndarray, rows: Rows = EVERY_ROW) -> np.ndarray:
        """The counts of `crosstab` that are not zero, for codes too many to tabulate."""
        if self._chances is not None:
            return self.crosstab(codes, codes.max() + 1, rows).ravel()
        cells = codes * len(self.sizes) + self._codes[rows]
        if self._weights is None:
            return np.unique(cells, return_counts=True)[1]
        return np.bincount(np.unique(cells, return_inverse=True)[1], self._weights[rows])


def _spread(rows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """`count` of these rows, each in proportion to its weight."""
    places = (np.arange(count) + 0.5) * (weights.sum() / max(count, 1))
    return rows[np.searchsorted(np.cumsum(weights), places)]


def combined_codes(parts: Sequence[Population]) -> np.ndarray:
    """Shape (rows,): a number for each combination of groups; -1 for a row that lacks any."""
    complete = np.all([part.grouped for part in parts], axis=0)
    shape = [len(part.sizes) for part in parts]
    return np.where(complete, np.ravel_multi_index([part._codes for part in parts], shape), -1)


@dataclass(frozen=True, kw_only=True)
class Intersection(Population):
    """The groups that several attributes make together. A row that lacks any of them has none."""

    cells: np.ndarray
    """Shape (groups,): each group's `combined_codes`, rising."""

    def of_block(self, table: Table) -> "Intersection":
        parts = [part.of_block(table) for part in self.parts]
        codes = _positions(combined_codes(parts), self.cells)
        if self.certain:
            return replace(self, _codes=codes)
        groups = np.unravel_index(self.cells, [len(part.sizes) for part in parts])
        known, estimated = parts
        assert estimated._chances is not None
        chances = estimated._chances[:, groups[1]] * (known._codes[:, None] == groups[0])
        return replace(self, _codes=codes, _chances=chances)


def _positions(combined: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.where(combined < 0, len(cells), np.searchsorted(cells, combined))


def intersection(parts: Sequence[Population], cells: np.ndarray | None = None) -> Intersection:
    """For a block of a table, `cells` are the `combined_codes` that occur in the whole."""
    combined = combined_codes(parts)
    cells = np.setdiff1d(combined if cells is None else cells, -1)
    name = intersection_name([part.name for part in parts])
    if len(cells) > MAX_GROUPS:
        raise InputError(f"{quote(name)} has {len(cells):,} groups; the limit is {MAX_GROUPS}.")
    codes = _positions(combined, cells)
    labels = tuple(
        intersection_name([part.labels[i] for part, i in zip(parts, cell, strict=True)])
        for cell in np.transpose(np.unravel_index(cells, [len(part.sizes) for part in parts]))
    )
    return Intersection(
        name=name,
        labels=labels,
        sizes=np.bincount(codes, minlength=len(cells) + 1),
        columns=frozenset().union(*(part.columns for part in parts)),
        _codes=codes,
        parts=tuple(part.among(slice(0)) for part in parts),
        certain=all(part.certain for part in parts),
        cells=cells,
    )


def intersection_name(parts: Sequence[object]) -> str:
    """From the names of attributes, or from a label of each."""
    return " & ".join(map(str, parts))


def count_pairs(table: Table, populations: Sequence[Population]) -> list[np.ndarray]:
    """For each two of these in turn, a block's rows by both groups. Only the last may be estimated."""
    blocks = [population.of_block(table) for population in populations]
    return [
        second.crosstab(first._codes, len(first.sizes)) for first, second in combinations(blocks, 2)
    ]


def pairs_of(
    populations: Sequence[Population], counted: Sequence[np.ndarray]
) -> list[Intersection]:
    """The intersection of each two, from the whole table's `count_pairs`.

    A pair with too many groups, or with under two, is left out.
    """
    pairs = []
    for two, counts in zip(combinations(populations, 2), counted, strict=True):
        cells = np.flatnonzero(np.pad(counts[:-1, :-1], (0, 1)))
        if 2 <= len(cells) <= (MAX_GROUPS if two[1].certain else MAX_ESTIMATED):
            sizes = np.append(counts.flat[cells], counts.sum() - counts.flat[cells].sum())
            pairs.append(replace(intersection(two, cells), sizes=sizes))
    return pairs

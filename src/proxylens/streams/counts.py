"""Results that add over blocks, and whose size does not grow with the rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import union_categoricals

from proxylens.errors import InputError, quote
from proxylens.tables import Table, is_number, numbers
from proxylens.tables.codes import representatives, value_codes

T = TypeVar("T")
EXACT_NUMBERS = 10_000
"""A number with more values than this is summarised by quantiles."""
MOST_CATEGORIES = 250_000
_QUANTILES = 4_000
Total = Callable[..., Any]
"""`total(work, *arguments)` adds up `work(table, *arguments)` over the blocks of a table."""
Read = Callable[[Table], tuple[np.ndarray, np.ndarray | None]]
"""From a block to finite numbers, and their weights if they have any."""


def add(left: Any, right: Any) -> Any:
    """The result for two blocks together. Of two labels, and of nothing, the first stands."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, str):
        return left
    if isinstance(left, dict):
        return {key: add(left.get(key), right.get(key)) for key in left | right}
    if isinstance(left, list | tuple):
        parts = [add(*pair) for pair in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(parts)
    return pd.concat([left, right]) if isinstance(left, pd.DataFrame) else left + right


def added_up(results: Iterable[T], combine: Callable[[T, T], T] = add) -> T | None:
    """Add results in order, as a balanced tree, so that a summary is condensed only a few times."""
    waiting: list[tuple[int, T]] = []
    for result in results:
        level = 0
        while waiting and waiting[-1][0] == level:
            level, result = level + 1, combine(waiting.pop()[1], result)
        waiting.append((level, result))
    if not waiting:
        return None
    total = waiting.pop()[1]
    while waiting:
        total = combine(waiting.pop()[1], total)
    return total


@lru_cache(maxsize=16)
def _ranks(rows: float, quantiles: int) -> np.ndarray:
    tail = np.geomspace(1, max(rows / quantiles, 1), 24)
    return np.concatenate([np.linspace(0, rows, quantiles + 1), tail, rows - tail])


def cut_points(sizes: np.ndarray, ends_missing: bool, quantiles: int) -> np.ndarray:
    """Quantiles, on both sides of a tie, and finer steps in the tails, where small groups sit.

    `sizes`, of shape (values,), has the rows with each value in order. Gives indices into it.
    """
    below = np.cumsum(sizes)
    at = np.searchsorted(below, _ranks(below[-1].item(), quantiles)).clip(max=len(sizes) - 1)
    return np.unique(
        np.concatenate([at, at[sizes[at] > 1] - 1, [len(sizes) - 1 - ends_missing]]).clip(0)
    )


@dataclass(frozen=True)
class ValueCounts:
    """The distinct values of one column, and the rows that have each."""

    values: pd.Series
    counts: np.ndarray
    """Shape (values,)."""
    condense: bool
    """Whether this is a number that may be summarised."""
    complete: bool = True
    """If not, the values are quantiles, each counted with the rows between it and the one before."""

    @classmethod
    def of(
        cls,
        values: pd.Series | np.ndarray,
        condense: bool = False,
        weights: np.ndarray | None = None,
    ) -> "ValueCounts":
        values = pd.Series(values, copy=False)
        if weights is None and isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
            found, counts = np.unique(values.to_numpy(), return_counts=True)
            distinct = pd.Series(found, name=values.name, copy=False)
            return cls(distinct, counts, condense)._condensed()
        codes, count = value_codes(values)
        rows, counts = representatives(codes, count), np.bincount(codes, weights).astype(np.int64)
        distinct = values.iloc[rows]
        condense = condense and not isinstance(values.dtype, pd.CategoricalDtype)
        if condense and count > EXACT_NUMBERS and is_number(distinct):
            order = np.argsort(numbers(distinct))
            return cls(distinct.iloc[order], counts[order], condense)._condensed()
        return cls(distinct.reset_index(drop=True), counts, condense)

    def _condensed(self) -> "ValueCounts":
        """For numbers that are in order."""
        if not self.condense or len(self.values) <= EXACT_NUMBERS:
            return self
        x = numbers(self.values)
        finite_ends = np.searchsorted(x, -np.inf, "right"), np.searchsorted(x, np.inf) - 1
        kept = np.union1d(cut_points(self.counts, np.isnan(x[-1]), _QUANTILES), finite_ends)
        counts = np.add.reduceat(self.counts, np.append(0, kept[:-1] + 1))
        quantiles = self.values.iloc[kept].reset_index(drop=True)
        return ValueCounts(quantiles, counts, True, complete=False)

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        pair = [self.values, other.values]
        coded = all(isinstance(part.dtype, pd.CategoricalDtype) for part in pair)
        if coded and pair[0].dtype != pair[1].dtype and not any(part.isna().all() for part in pair):
            values = pd.Series(union_categoricals(pair, ignore_order=True), name=pair[0].name)
        else:
            values = pd.concat(_blanks_retyped(*pair), ignore_index=True)
        both = ValueCounts.of(values, self.condense, np.append(self.counts, other.counts))
        if len(both.values) > MOST_CATEGORIES:
            raise InputError(
                f"Column {quote(values.name)} has over {MOST_CATEGORIES:,} different values, which "
                "is the limit for categories and text in a table that is read in blocks."
            )
        complete = both.complete and self.complete and other.complete
        return ValueCounts(both.values, both.counts, self.condense, complete)


def _blanks_retyped(left: pd.Series, right: pd.Series) -> list[pd.Series]:
    """The type of a block in which a column is all blank says nothing about the column."""
    return [
        other[:0].reindex(part.index) if part.isna().all() and other.dtype != bool else part
        for part, other in ((left, right), (right, left))
    ]


def entries_among(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """2i for a value that is point i, and 2i + 1 for one between that and the next.

    `points` are sorted, and begin with the least of `values`.
    """
    at = np.searchsorted(points, values, side="right").clip(1) - 1
    return 2 * at + (points[at] < values)


@dataclass(frozen=True)
class Extremes:
    """The least and the greatest number that goes with each key."""

    table: pd.DataFrame

    @classmethod
    def of(cls, keys: np.ndarray, low: ArrayLike, high: ArrayLike | None = None) -> "Extremes":
        both = pd.DataFrame({"low": low, "high": low if high is None else high})
        return cls(both.groupby(pd.Index(keys), sort=False).agg({"low": "min", "high": "max"}))

    def __add__(self, other: "Extremes") -> "Extremes":
        both = pd.concat([self.table, other.table])
        return Extremes.of(both.index.to_numpy(), both["low"].array, both["high"].array)

    @property
    def overlap(self) -> bool:
        ordered = self.table.dropna().sort_values("low").to_numpy()
        return bool((ordered[1:, 0] < ordered[:-1, 1]).any())

    @property
    def values(self) -> pd.Series:
        return pd.concat([self.table["low"], self.table["high"]]).drop_duplicates()


def at_ranks(total: Total, read: Read, ranks: np.ndarray) -> np.ndarray:
    """Shape (ranks,): for each rank, the least value with that much weight at or under it.

    Each round narrows every rank down to the gap between two quantiles of the gap before, so two or
    three rounds do for any table.
    """
    points = np.unique(total(_find_points, read, None, None).values)
    while True:
        lines = np.searchsorted(np.cumsum(total(_weigh, read, points)), ranks * (1 - 1e-12))
        if not (gaps := lines[lines % 2 == 1]).size:
            return points[lines // 2]
        points = np.union1d(points, total(_find_points, read, points, gaps).values)


def _find_points(
    block: Table, read: Read, points: np.ndarray | None, gaps: np.ndarray
) -> ValueCounts:
    values = read(block)[0]
    within = values if points is None else values[np.isin(entries_among(points, values), gaps)]
    return ValueCounts.of(within, condense=True)


def _weigh(block: Table, read: Read, points: np.ndarray) -> np.ndarray:
    values, weights = read(block)
    return np.bincount(entries_among(points, values), weights, 2 * len(points))[:-1]

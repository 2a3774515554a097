"""How much each row counts: its sampling weight, and whether it is in a segment."""

import math
from dataclasses import dataclass

import numpy as np

from proxylens.errors import InputError, quote
from proxylens.groups.segments import Segments
from proxylens.streams.blocks import MAX_ROWS
from proxylens.streams.counts import Total
from proxylens.tables import Table, numbers

MAX_SIZE = 1e100
"""Of a score or a weight, whose squares are summed."""
MAX_COUNT = 10**10
_FINEST = 1024
"""The mean weight is never rounded to fewer steps than this, unless the table is huge."""
_DECIMALS = 10**4


def amounts(table: Table, name: str, what: str) -> np.ndarray:
    """Shape (rows,): "weights" or "counts". All are present, not negative, and fit to be summed."""
    given = numbers(table.frame[name])
    if what == "counts":
        good = (given >= 0) & (given <= MAX_COUNT) & (given == np.rint(given))
        expected = f"whole numbers, 0 or more, and at most {MAX_COUNT:,}"
    else:
        good = (given == 0) | ((given >= 1 / MAX_SIZE) & (given <= MAX_SIZE))
        expected = f"numbers, 0 or more, and if not 0, from {1 / MAX_SIZE:g} to {MAX_SIZE:g}"
    if not good.all():
        row = int(good.argmin())
        place = table.where(row)
        raise InputError(
            f"The {what} in {quote(name)} must be {expected}. {place[0].upper()}{place[1:]} "
            f"has {'none' if np.isnan(given[row]) else repr(given[row].item()).removesuffix('.0')}."
        )
    return given.astype(np.int64) if what == "counts" else given


@dataclass(frozen=True)
class Weighting:
    """The searches count in whole numbers, so each weight is taken as a number of units."""

    column: str | None = None
    unit: float = 1.0
    heaviest: int = 1
    segments: Segments | None = None
    segment: int | None = None
    """The index of the only segment whose rows count."""

    @classmethod
    def of(cls, column: str | None, total: Total) -> "Weighting":
        """The unit is the weights' common divisor, so that none is rounded; or else a small one."""
        if column is None:
            return cls()
        seen = total(_Seen.of, column)
        if not seen.rows:
            raise InputError(f"The weights in {quote(column)} are all 0.")
        # Rounding can add one unit to each row.
        finest = seen.total / max(MAX_ROWS - seen.rows, 1)
        unit = seen.divisor / _DECIMALS
        if unit < finest:
            unit = max(seen.total / seen.rows / _FINEST, finest)
        return cls(column, unit, max(round(seen.largest / unit), 1))

    @property
    def even(self) -> bool:
        """Whether every row counts once."""
        return self.column is None and self.segment is None

    def units(self, table: Table) -> np.ndarray:
        """Shape (rows,)."""
        units = np.ones(len(table.frame), np.int64)
        if self.column is not None:
            given = amounts(table, self.column, "weights")
            units = np.where(given > 0, np.rint(given / self.unit).clip(1), 0).astype(np.int64)
        if self.segments is None or self.segment is None:
            return units
        return np.where(self.segments.codes(table.frame) == self.segment, units, 0)


@dataclass(frozen=True)
class _Seen:
    """The weights of some blocks."""

    rows: int
    """Those with a weight above 0."""
    total: float
    largest: float
    divisor: int
    """Their greatest common one, in steps of 1 / `_DECIMALS`; 0 if they have more decimals."""

    @classmethod
    def of(cls, table: Table, column: str) -> "_Seen":
        given = amounts(table, column, "weights")
        steps = given[given > 0] * _DECIMALS
        whole = (steps < 2**53).all() and np.allclose(steps, np.rint(steps), rtol=1e-13, atol=0)
        divisor = int(np.gcd.reduce(np.rint(steps).astype(np.int64))) if whole else 0
        return cls(len(steps), float(given.sum()), float(given.max()), divisor)

    def __add__(self, other: "_Seen") -> "_Seen":
        divisors = [summary.divisor for summary in (self, other) if summary.rows]
        return _Seen(
            self.rows + other.rows,
            self.total + other.total,
            max(self.largest, other.largest),
            math.gcd(*divisors) if all(divisors) else 0,
        )

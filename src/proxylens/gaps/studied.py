"""Some rows of a table and donors for them, with what each column contributes to each row's score."""

from functools import cached_property

import numpy as np
import pandas as pd

from proxylens.measures.reader import Reader
from proxylens.program import Opaque, Run, Scorer, TreeRun
from proxylens.program.scores import toward_target
from proxylens.program.swapping.swaps import Swaps
from proxylens.tables import is_number, numbers
from proxylens.tables.codes import representatives, value_codes

_QUANTILES, _FEW_VALUES = 4, 6
_BINS = 16


class Pool:
    """The rows that one search or several study, each once, and their donors; with a run on just those."""

    def __init__(
        self, reader: Reader, rows: np.ndarray, donors: np.ndarray, keep: bool = False
    ) -> None:
        """`rows` and `donors` are numbers of the reader's rows. With `keep`, it does not `rest`."""
        self._program, self._task, self._keep = reader.program, reader.context.task, keep
        self._once = reader.rows.shared.once
        is_studied, lends = (
            np.bincount(some, minlength=len(reader.run.frame)) > 0 for some in (rows, donors)
        )
        self.count = int(is_studied.sum())
        self.numbers = np.append(np.flatnonzero(is_studied), np.flatnonzero(lends & ~is_studied))
        """For each row of `run`, its number among the reader's. Those that are only donors are last."""
        self.run = _run_on(reader, self.numbers)
        order = np.argsort(self.numbers, kind="stable")
        self.donors = order[np.searchsorted(self.numbers, donors, sorter=order)]
        """As numbers of rows of `run`."""
        scores = toward_target(self._program, self.run, self._task)
        finite = scores[np.isfinite(scores)]
        self._range = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        self.scores = self.bounded(scores)[: self.count]
        self.score_scale = float(self.bounded(scores)[self.donors].std()) or 1.0
        """The standard deviation of the score, in units of which contributions are given."""
        self.has_only_decisions = isinstance(self._program, Opaque) and len(np.unique(finite)) <= 2
        """Whether a score says no more than who gets the target outcome."""
        self._contributions: dict[str, np.ndarray] = {}
        self._donor_codes: dict[str, tuple[np.ndarray, int]] = {}

    @cached_property
    def swaps(self) -> Swaps:
        return Swaps(self._program, self.run, self._task, self._once, self._keep, self.count)

    def forget(self) -> None:
        """Free the memory of what can be worked out again."""
        self.__dict__.pop("swaps", None)
        self._contributions.clear()
        self._donor_codes.clear()

    def rest(self) -> None:
        """As `forget`, unless it is to keep all for a later step."""
        if not self._keep:
            self.forget()

    def bounded(self, scores: np.ndarray) -> np.ndarray:
        """A rule can divide by zero or meet a missing value."""
        if np.isfinite(scores).all():
            return scores
        low, high = self._range
        return np.nan_to_num(scores, nan=low, neginf=low, posinf=high)

    def donor_codes(self, name: str) -> tuple[np.ndarray, int]:
        """As `value_codes`, of the donors' values of a column."""
        if name not in self._donor_codes:
            self._donor_codes[name] = value_codes(self.run.frame[name].iloc[self.donors])
        return self._donor_codes[name]

    def contributions(self, name: str) -> np.ndarray:
        """Shape (count,): each row's score, less its mean score when the column is swapped."""
        if name not in self._contributions:
            (donors, weights), count = self._typical_donors(name), self.count
            pairs = np.tile(np.arange(count), len(donors)), donors.repeat(count)
            scores = self.bounded(self.swaps.of([name]).toward_target(*pairs))
            parts = weights @ (self.scores - scores.reshape(len(donors), count))
            # Rounding keeps the order of a sum from telling equal rows apart.
            self._contributions[name] = np.round(parts / self.score_scale, 9)
        return self._contributions[name]

    def _typical_donors(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A few donors that stand for a column's distribution, and their weights."""
        pool, (codes, count) = self.donors, self.donor_codes(name)
        if count > _FEW_VALUES:
            values = self.run.frame[name]
            keys = numbers(values)[pool] if is_number(values) else values.iloc[pool].to_numpy(str)
            ranks = (2 * np.arange(_QUANTILES) + 1) * len(pool) // (2 * _QUANTILES)
            middles = np.argpartition(keys, ranks)[ranks]
            pool, codes = pool[middles], pd.factorize(codes[middles])[0]
        weights = np.bincount(codes) / len(codes)
        return pool[representatives(codes, len(weights))], weights


def _run_on(reader: Reader, rows: np.ndarray) -> Run:
    program, run = reader.program, reader.run
    if len(rows) == len(run.frame) and (np.diff(rows) > 0).all():
        return run
    frame = run.frame.iloc[rows].reset_index(drop=True)
    if isinstance(program, Scorer) and isinstance(run, TreeRun):
        return program.run(frame, cells=run.cells.among(rows))
    return program.run(frame).with_outcomes(run.outcomes)


class Studied:
    """The rows of a pool that one search studies. With weights, a row is studied several times."""

    def __init__(self, pool: Pool, rows: np.ndarray) -> None:
        """`rows` are numbers of the reader's rows, as the pool's are."""
        self.pool, self.run, self.numbers = pool, pool.run, pool.numbers
        self.own = np.searchsorted(pool.numbers[: pool.count], rows)
        """As numbers of rows of `run`."""
        self.scores = pool.scores[self.own]

    @cached_property
    def copies(self) -> np.ndarray:
        """Shape (studied rows,): how often each one's row is studied, for its weight."""
        return np.bincount(self.own)[self.own]

    def over_copies(self, values: np.ndarray) -> np.ndarray:
        """Shape (studied rows,), as `values` has: their sum over all the copies of each one's row."""
        return np.bincount(self.own, values)[self.own]

    def contributions(self, name: str) -> np.ndarray:
        """Shape (studied rows,), as `Pool.contributions`."""
        return self.pool.contributions(name)[self.own]

    def by_value(self, name: str, contributions: np.ndarray) -> np.ndarray:
        """Shape (studied rows,): the mean of a column's `contributions` among those with much its value."""
        values = self.run.frame[name].iloc[self.own]
        if is_number(values) and values.nunique() > 2 * _BINS:
            amounts = numbers(values)
            cuts = np.nanquantile(amounts, np.arange(1, _BINS) / _BINS, method="lower")
            values = pd.Series(np.where(np.isnan(amounts), -1, np.searchsorted(cuts, amounts)))
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        return (np.bincount(codes, contributions) / np.bincount(codes))[codes].round(9)

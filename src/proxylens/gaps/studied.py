"""The rows on which gaps are studied, apart from who is in which group."""

from functools import cached_property

import numpy as np
import pandas as pd

from proxylens.groups import Population
from proxylens.measures.reader import Reader
from proxylens.program import Run, Scorer, TreeRun
from proxylens.program.scores import toward_target
from proxylens.program.swapping.swaps import Swaps
from proxylens.tables import is_number, numbers
from proxylens.tables.codes import representatives, value_codes

_QUANTILES, _FEW_VALUES = 4, 6


class Studied:
    """Some of a reader's rows, and donors for them, with a run on just those.

    If it is `shared`, several attributes are studied on it, so it keeps what it has worked out.
    """

    def __init__(
        self, reader: Reader, rows: np.ndarray, donors: np.ndarray, shared: bool = False
    ) -> None:
        self._program, self._task, self._shared = reader.program, reader.context.task, shared
        own = np.unique(rows)
        self._first = len(own)
        self.numbers = np.append(own, np.setdiff1d(donors, own))
        """For each row of `run`, its number among the reader's. Those that are only donors are last."""
        self.run = _run_on(reader, self.numbers)
        order = np.argsort(self.numbers)
        self.own, self.donors = (
            order[np.searchsorted(self.numbers, some, sorter=order)] for some in (rows, donors)
        )
        """As numbers of rows of `run`."""
        scores = toward_target(self._program, self.run, self._task)
        finite = scores[np.isfinite(scores)]
        self._range = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        self.scores = self.bounded(scores)[self.own]
        """Shape (studied rows,)."""
        self.score_scale = float(self.bounded(scores)[self.donors].std()) or 1.0
        """The standard deviation of the score, in units of which contributions are given."""
        self._contributions: dict[str, np.ndarray] = {}
        self._donor_codes: dict[str, tuple[np.ndarray, int]] = {}

    @cached_property
    def swaps(self) -> Swaps:
        return Swaps(self._program, self.run, self._task, self._shared, self._first)

    def forget(self) -> None:
        """Free the memory of what can be worked out again."""
        self.__dict__.pop("swaps", None)
        self._contributions.clear()
        self._donor_codes.clear()

    def rest(self) -> None:
        """As `forget`, unless another attribute is still to be studied."""
        if not self._shared:
            self.forget()

    def bounded(self, scores: np.ndarray) -> np.ndarray:
        """A rule can divide by zero or meet a missing value."""
        if np.isfinite(scores).all():
            return scores
        low, high = self._range
        return np.nan_to_num(scores, nan=low, neginf=low, posinf=high)

    def effective(self, population: Population) -> np.ndarray:
        """Shape (groups + 1,): each group's effective size, which is less where rows are repeated."""
        return population.held**2 / population.sum_by_group(self.copies).clip(1)

    @cached_property
    def copies(self) -> np.ndarray:
        """Shape (studied rows,): how often each one's row is studied, for its weight."""
        return np.bincount(self.own)[self.own]

    def over_copies(self, values: np.ndarray) -> np.ndarray:
        """Shape (studied rows,), as `values` has: their sum over all the copies of each one's row."""
        return np.bincount(self.own, values)[self.own]

    def donor_codes(self, name: str) -> tuple[np.ndarray, int]:
        """As `value_codes`, of the donors' values of a column."""
        if name not in self._donor_codes:
            self._donor_codes[name] = value_codes(self.run.frame[name].iloc[self.donors])
        return self._donor_codes[name]

    def contributions(self, name: str) -> np.ndarray:
        """Shape (studied rows,): each one's score, less its mean score when the column is swapped."""
        if name not in self._contributions:
            (donors, weights), count = self._typical_donors(name), len(self.own)
            pairs = np.tile(self.own, len(donors)), donors.repeat(count)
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
            keys = numbers(values)[pool] if is_number(values) else codes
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

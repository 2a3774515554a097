"""The values that a piece can be lent, exactly or by quantiles."""

from typing import Literal, NamedTuple

import numpy as np

from proxylens.groups.population import Population
from proxylens.streams.counts import entries_among

_FEW_POINTS = 64


def _positions(
    rising: np.ndarray, values: np.ndarray, side: Literal["left", "right"]
) -> np.ndarray:
    """As `np.searchsorted`, which is several times quicker for values that are in order."""
    if len(rising) <= _FEW_POINTS:
        return np.searchsorted(rising, values, side)
    order, found = np.argsort(values), np.empty(len(values), np.int64)
    found[order] = np.searchsorted(rising, values[order], side)
    return found


class Distribution(NamedTuple):
    """Rows at each of some values, and strictly between it and the next. Exact if none is between."""

    points: np.ndarray
    at: np.ndarray
    between: np.ndarray
    means: np.ndarray
    """The mean of the values between."""

    @classmethod
    def of(cls, values: np.ndarray, population: Population) -> "Distribution":
        """`values` has one for each of the population's rows at hand."""
        values, weights = values[population.present], population.weights(population.present)
        points, counts = np.unique(values, return_counts=True)
        if weights is not None:
            counts = np.bincount(np.searchsorted(points, values), weights).astype(np.int64)
        return cls(points, counts, np.zeros_like(counts), points)

    @property
    def mean(self) -> float:
        rows = self.at.sum() + self.between.sum()
        return float(self.points @ (self.at / rows) + self.means @ (self.between / rows))

    @property
    def spread(self) -> float:
        """The mean distance between two rows."""
        weighted = (
            self.distances(self.points)[0] @ self.at + self.distances(self.means)[0] @ self.between
        )
        return float(weighted / (self.at.sum() + self.between.sum()))

    def not_above(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The share of rows that is at most each limit, and by how much that can be wrong."""
        running = np.append(0, np.cumsum(self.at + self.between))
        passed = _positions(self.points, limits, "right")
        if not self.between.any():
            return running[passed] / running[-1], None
        unsure = np.append(0, self.between / 2)[passed]
        return (running[passed] - unsure) / running[-1], unsure / running[-1]

    def distances(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean distance of all rows from each value, and by how much that can be too low."""
        centre, rows = self.mean, self.at.sum() + self.between.sum()
        atoms = np.column_stack([self.points, self.means]).ravel() - centre
        shares = np.column_stack([self.at, self.between]).ravel() / rows
        under = _positions(atoms, values - centre, "left")
        share, amount = (np.append(0, np.cumsum(part))[under] for part in (shares, shares * atoms))
        distance = ((values - centre) * (2 * share - 1) - 2 * amount).clip(0)
        if not self.between.any():
            return distance * (len(self.points) > 1), None
        widths = np.diff(self.points, append=self.points[-1])
        return distance, (self.between * widths / rows)[entries_among(self.points, values) // 2]

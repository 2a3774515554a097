"""A column as a few numbers for each row: how it tracks the groups, and what the model makes of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csc_array
from scipy.special import chdtrc

from proxylens.tables import is_number, numbers

_QUANTILES = 16
_FEW_BINS, _ROWS_IN_A_LARGE_BIN = 20, 250
_TAIL = 0.005
"""The share of the rows at each end of an amount that is drawn in, so that none has too much say."""
_CHANCE = 1e-3


@dataclass(frozen=True)
class Binned:
    """A column in bins: its quantiles or its categories, with blanks apart. Arrays have shape (rows,)."""

    codes: np.ndarray
    weights: np.ndarray
    amounts: np.ndarray | None = None

    @classmethod
    def of(cls, values: pd.Series, weights: np.ndarray) -> "Binned":
        if not is_number(values) or isinstance(values.dtype, pd.CategoricalDtype):
            return cls(pd.factorize(values, use_na_sentinel=False)[0], weights)
        amounts = numbers(values)
        if not (known := np.isfinite(amounts)).any():
            return cls(np.zeros(len(amounts), int), weights)
        points, places = np.unique(amounts[known], return_inverse=True)
        shares = np.bincount(places, weights[known]) / weights[known].sum()
        # A value that most people have, such as 0, must leave some bins to the others.
        capped = shares.clip(max=1 / _QUANTILES)
        bins = (_QUANTILES * (capped.cumsum() - capped / 2) / capped.sum()).astype(int)
        codes = np.full(len(amounts), -1)
        codes[known] = bins[places] if len(points) > _QUANTILES else places
        amounts = amounts.clip(*points[np.searchsorted(shares.cumsum(), [_TAIL, 1 - _TAIL])])
        filled = np.where(known, amounts, np.average(amounts[known], weights=weights[known]))
        return cls(pd.factorize(codes)[0], weights, filled)

    def crossed(self, other: "Binned") -> "Binned":
        codes = self.codes * len(other._sizes) + other.codes
        return Binned(pd.factorize(codes)[0], self.weights)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.codes, self.weights)

    @property
    def is_fine(self) -> bool:
        """Whether the bins are so small that a figure for one would echo its own rows."""
        return len(self._sizes) > max(_FEW_BINS, len(self.codes) / _ROWS_IN_A_LARGE_BIN)

    def tracking(self, contrasts: np.ndarray) -> dict[int, np.ndarray]:
        """For each group that the bins tell apart beyond chance, how far each row's bin leans from it.

        `contrasts` has shape (rows, groups): each row's part in the reference's lead over each group.
        """
        rows, sizes = len(self.codes), self._sizes
        sums = csc_array((np.ones(rows), self.codes, np.arange(rows + 1))) @ contrasts
        luck = np.einsum("ij,ij->j", contrasts, contrasts) * sizes[:, None] / sizes.sum()
        statistics, freedom = (sums**2 / luck.clip(1e-300)).sum(axis=0), max(len(sizes) - 1, 1)
        leanings = {}
        for group in np.flatnonzero(chdtrc(freedom, statistics) < _CHANCE).tolist():
            if not self.is_fine:
                leanings[group] = (sums[:, group] / sizes)[self.codes]
                continue
            # Each row is left out of its own bin, and a small bin is drawn toward the mean.
            explained = min((statistics[group] - freedom) / rows, 0.9)
            others = sizes[self.codes] - self.weights + self.weights.mean() * (1 / explained - 1)
            leanings[group] = (sums[self.codes, group] - contrasts[:, group]) / others
        return leanings

    def shapes(self, probed: np.ndarray, contributions: np.ndarray) -> list[np.ndarray]:
        """The amount itself, and the mean in each bin of the `contributions` of the `probed` rows.

        A model that was trained on these rows knows the labels in a small bin, so those get no mean.
        """
        shapes = [] if self.amounts is None else [self.amounts]
        if not self.is_fine:
            codes, count = self.codes[probed], len(self._sizes)
            sums, rows = np.bincount(codes, contributions, count), np.bincount(codes, None, count)
            shapes.append((sums / rows.clip(1))[self.codes])
        return shapes


def basis_of(shapes: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Shape (rows, terms): uncorrelated terms with a mean of 0 and a variance of 1 that span the `shapes`."""
    shares = weights / weights.sum()
    stacked = np.reshape(shapes, (len(shapes), len(weights)))
    largest = np.abs(stacked).max(axis=1, keepdims=True).clip(1e-300)
    centred = (stacked - (stacked @ shares)[:, None]) / largest
    variances, directions = np.linalg.eigh((centred * shares) @ centred.T)
    kept = variances > 1e-9
    return ((directions[:, kept] / np.sqrt(variances[kept])).T @ centred).T

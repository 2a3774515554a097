"""What lies between a table and a model's final estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.tables import Column
from proxylens.text import Expression


class Features:
    """The numbers that a final estimator sees, by column, however they are stored.

    `matrix` is a 2-D array, a sparse matrix or a sequence of columns. `absent` is what a sparse
    matrix means by a gap. With `single`, values are rounded to float32, as some libraries do
    before they compare.
    """

    def __init__(self, matrix: Any, *, absent: float = 0.0, single: bool = False) -> None:
        self._absent, self._single = absent, single
        self._sparse = sparse.csc_array(matrix) if sparse.issparse(matrix) else None
        self._columns: Any = matrix.T if isinstance(matrix, np.ndarray) else matrix

    def column(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self._sparse is None:
            values = self._columns[index]
        else:
            stored = slice(*self._sparse.indptr[index : index + 2])
            values = np.full(self._sparse.shape[0], self._absent)
            values[self._sparse.indices[stored]] = self._sparse.data[stored]
        with np.errstate(over="ignore"):
            picked = np.asarray(values[rows], dtype=np.float32 if self._single else np.float64)
        return picked.astype(np.float64, copy=False)

    def weighted_sum(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum of the given columns, each times its weight. Gaps count as zero."""
        if self._sparse is not None:
            return self._sparse[:, indices] @ weights
        if weights.ndim > 1 and len(indices):
            return self.matrix(indices) @ weights
        total = np.zeros((len(self._columns[0]), *weights.shape[1:]))
        for index, weight in zip(indices, weights, strict=True):
            total += weight * self.column(index)
        return total

    def usual(self, indices: np.ndarray) -> np.ndarray:
        """For each of these columns, the value that most rows have, if there is one."""
        if self._sparse is not None:
            return np.zeros(len(indices))
        return np.array([np.quantile(self.column(i), 0.5, method="lower") for i in indices])

    def unusual(
        self, indices: np.ndarray, usual: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of these columns, the rows that lack its `usual` value, and what they have instead."""
        found, stored = [], self._sparse
        for index, value in zip(indices.tolist(), usual.tolist(), strict=True):
            if stored is None or value:
                values = self.column(index)
                rows = np.flatnonzero(values != value)
                found.append((rows, values[rows]))
            else:
                span = slice(stored.indptr[index], stored.indptr[index + 1])
                kept = stored.data[span] != 0
                found.append((stored.indices[span][kept], stored.data[span][kept].astype(float)))
        return found

    def dense(self, indices: np.ndarray) -> np.ndarray:
        return np.array([self.column(index) for index in indices]).T

    def matrix(self, indices: np.ndarray) -> np.ndarray | sparse.csr_array:
        """The given columns as a matrix, which is sparse if the features are."""
        if self._sparse is not None:
            return self._sparse[:, indices].tocsr().astype(np.float64)
        return self.dense(indices)


class Offset(NamedTuple):
    """A column whose value, less `base`, is added to each row's score."""

    column: str
    base: float = 0.0


@dataclass(frozen=True)
class Inputs:
    columns: tuple[Column, ...]
    """The source columns that the model takes."""
    sources: tuple[tuple[str, ...], ...]
    """For each feature, the source columns that it is computed from."""
    encode: Callable[[pd.DataFrame], Features]
    """Runs the model's own preprocessing on a frame that holds `columns`, and maybe others."""
    conditions: Mapping[int, Expression] = field(default_factory=dict)
    """Rule text for features that are 1 where a condition on several columns holds, else 0."""
    offset: Offset | None = None
    preprocessing: object = ()
    """The fitted steps behind `encode`. They are only hashed."""

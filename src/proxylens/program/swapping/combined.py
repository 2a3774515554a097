"""Swaps in trees of a column that some feature combines with another.

Such a swap gives the feature values that no row of the table has, and which fall in none of its
cells. So here each feature has a cell for every answer that the trees could tell apart.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from proxylens.kernels.structure import bins_of
from proxylens.program import Ensemble, Features
from proxylens.program.cells import Cells, column_nodes


def _edges(trees: Ensemble, nodes: np.ndarray) -> np.ndarray:
    """The greatest value of each stretch that these splits on one feature treat alike."""
    sets = trees.category_set[nodes]
    codes = np.concatenate([[], *(trees.sets[index] for index in sets[sets >= 0])])
    # A value is cut toward zero to give its code.
    ends = np.append(codes, codes - 1)
    ends = np.where(ends < 0, ends, np.nextafter(ends + 1, -np.inf))
    return np.union1d(trees.threshold[nodes[sets < 0]], ends)


class EveryCell:
    """The cells of any rows at all, with a column for each feature that the trees use."""

    def __init__(self, trees: Ensemble) -> None:
        """Sort into cells a made-up table that holds a value from each stretch between `_edges`."""
        apart = tuple((str(feature),) for feature in range(trees.used.max() + 1))
        self._edges = {
            feature: _edges(trees, nodes)
            for column in column_nodes(trees, apart)
            for feature, nodes in column.items()
        }
        values = {
            feature: np.append(edges, [np.inf, np.nan]) for feature, edges in self._edges.items()
        }
        rows = max(map(len, values.values()))
        made_up = Features({feature: np.resize(some, rows) for feature, some in values.items()})
        self._cells = Cells.of(trees, apart, made_up, pd.DataFrame(index=range(rows)))
        self._place = {column.feature: i for i, column in enumerate(self._cells.columns)}

    def of(self, features: Features, rows: int) -> np.ndarray:
        """As `Cells.codes`, for so many rows."""
        codes = np.empty((rows, len(self._place)), self._cells.codes.dtype)
        return self.changed(codes, features, list(self._place)).codes

    def changed(self, codes: np.ndarray, features: Features, which: list[int]) -> Cells:
        """Cells for scoring, with the `codes` of these features set from their values in `features`."""
        new = np.empty((len(which), len(codes)), codes.dtype)
        for line, feature in zip(new, which, strict=True):
            example = bins_of(self._edges[feature], np.ascontiguousarray(features.column(feature)))
            line[:] = self._cells.columns[self._place[feature]].codes.take(example)
        codes[:, [self._place[feature] for feature in which]] = new.T
        return replace(self._cells, codes=codes)

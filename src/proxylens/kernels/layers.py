"""The first hidden layer of a network, for rows that take some of their inputs from donors."""

import numpy as np

from proxylens.kernels.compile import kernel


@kernel
def add_pairs(
    kept: np.ndarray, lent: np.ndarray, rows: np.ndarray, donors: np.ndarray, floor: float
) -> np.ndarray:
    """Pairs by units: `kept[rows] + lent[donors]`, raised to `floor`. NaN stays."""
    sums = np.empty((len(rows), kept.shape[1]))
    for i in range(len(rows)):
        first, second, line = kept[rows[i]], lent[donors[i]], sums[i]
        for unit in range(len(line)):
            total = first[unit] + second[unit]
            line[unit] = floor if total < floor else total
    return sums

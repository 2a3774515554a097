"""Whether a contribution tracks one group against its reference, and whether that could be chance."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr


class Balanced(NamedTuple):
    association: float
    cut: float
    """The largest contribution under the best cut."""


def _entropies(shares: np.ndarray) -> np.ndarray:
    """Those of choices between two, with these chances of the first."""
    first, second = shares.clip(1e-300), (1 - shares).clip(1e-300)
    return -(first * np.log(first) + second * np.log(second))


class Sides:
    """A group and its reference. All values have shape (..., studied rows).

    `parts`, of shape (bounds, 2, studied rows), has each row's part in the mean of each. Estimated
    groups have two bounds, of which one is `tested`. `copies` is `Studied.copies`.
    """

    def __init__(self, parts: np.ndarray, copies: np.ndarray, tested: int) -> None:
        self._rows, self._tested = np.flatnonzero(parts.any(axis=(0, 1))), tested
        self._parts, self._copies = parts.take(self._rows, axis=-1), copies[self._rows]

    def lead(self, values: np.ndarray) -> np.ndarray:
        """The reference's, in the mean by the first bound."""
        return values.take(self._rows, axis=-1) @ (self._parts[0, 1] - self._parts[0, 0])

    def z(self, values: np.ndarray) -> np.ndarray:
        """The reference's lead over its standard error: the larger of the pooled and the separate one.

        Either alone raises false alarms for a small group.
        """
        values, parts = values.take(self._rows, axis=-1), self._parts[self._tested]
        weights, means = parts**2 * self._copies, [values @ side for side in parts]
        counts = 1 / weights.sum(axis=1).clip(1e-300)
        squares = [
            np.square(values - mean[..., None]) @ side * n**2
            for mean, side, n in zip(means, weights, counts, strict=True)
        ]
        pooled = sum(squares) / max(sum(counts) - 2, 1) * sum(1 / counts)
        separate = sum(side / max(n - 1, 1) / n for side, n in zip(squares, counts, strict=True))
        # The means of estimated groups share their rows, and so their errors.
        shared = (parts[1] - parts[0]) ** 2 @ self._copies / sum(1 / counts)
        return (means[1] - means[0]) / np.sqrt((np.maximum(pooled, separate) * shared).clip(1e-16))

    def associations(self, values: np.ndarray) -> list[Balanced]:
        """For each bound, I(X; Z) / H(X, Z) at the best cut X, with the two groups weighted equally."""
        order = np.argsort(values[self._rows])
        rising, found = values[self._rows][order], []
        ends = np.flatnonzero(np.append(rising[1:] != rising[:-1], True))
        for parts in self._parts:
            under = parts.take(order, axis=1).cumsum(axis=1).take(ends, axis=1).clip(0, 1)
            joint = _entropies(under).mean(axis=0) + np.log(2)
            levels = (_entropies(under.mean(axis=0)) + np.log(2) - joint) / joint
            best = int(levels.round(12).argmax())
            found.append(Balanced(max(float(levels[best]), 0.0), float(rising[ends[best]])))
        return found


def column_p_values(z: np.ndarray, columns: int, smaller_group: float) -> np.ndarray:
    """One for each standard score, corrected for the number of columns."""
    return 2 * stdtr(max(smaller_group - 1, 1), -np.abs(z)) * columns


def chosen_sum_p_value(z: float, columns: int, smaller_group: float) -> float:
    """For a sum of contributions that was chosen by looking at the groups. This is Scheffé's bound."""
    return float(fdtrc(columns, max(smaller_group - 1, 1), z**2 / columns))

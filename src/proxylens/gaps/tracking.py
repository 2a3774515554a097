"""Whether a contribution tracks one group against its reference, and whether that could be chance."""

from collections.abc import Sequence
from functools import lru_cache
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


@lru_cache(maxsize=64)
def _half_entropies(size: int) -> np.ndarray:
    """For each number of a group's rows under a cut, the group's part of the joint entropy."""
    return (_entropies(np.arange(size + 1) / size) + np.log(2)) / 2


def balanced_association(group: np.ndarray, reference: np.ndarray) -> Balanced:
    """I(X; Z) / H(X, Z) at the best cut X of two groups' values, with the groups weighted equally."""
    both = np.concatenate([group, reference])
    order = np.argsort(both)
    rising = both[order]
    ends = np.flatnonzero(np.append(rising[1:] != rising[:-1], True))
    cuts, own = rising[ends], np.cumsum(order < len(group))[ends]
    others = ends + 1 - own
    entropy = _half_entropies(len(group))[own] + _half_entropies(len(reference))[others]
    return _best_cut(cuts, (own / len(group) + others / len(reference)) / 2, entropy)


def _best_cut(cuts: np.ndarray, low: np.ndarray, entropy: np.ndarray) -> Balanced:
    """For each cut, `low` is the mean of the two groups' shares under it, and `entropy` the joint one."""
    information = _entropies(low) + np.log(2) - entropy
    best = int((information / entropy).argmax())
    return Balanced(max(float(information[best] / entropy[best]), 0.0), float(cuts[best]))


class KnownSides(NamedTuple):
    """A group and its reference among the studied rows. Values have shape (..., studied rows)."""

    rows: Sequence[np.ndarray]
    copies: np.ndarray
    """As `Studied.copies`."""

    def lead(self, values: np.ndarray) -> np.ndarray:
        """The reference's, in the mean."""
        group, reference = (values.take(side, axis=-1).mean(axis=-1) for side in self.rows)
        return reference - group

    def z(self, values: np.ndarray) -> np.ndarray:
        group, reference = (values.take(side, axis=-1) for side in self.rows)
        return standard_scores(group, reference, [1.0 * self.copies[side] for side in self.rows])

    def associations(self, values: np.ndarray) -> list[Balanced]:
        return [balanced_association(*(values[side] for side in self.rows))]


class EstimatedSides(NamedTuple):
    """As `KnownSides`, where each row has a part in both groups' means."""

    parts: np.ndarray
    """Shape (2, 2, studied rows): weighted and then regressed, for the group and the reference."""
    copies: np.ndarray
    tested: int
    """The bound that is tested. By weighting, a third group's gap shows in these two."""

    def lead(self, values: np.ndarray) -> np.ndarray:
        return values @ (self.parts[0, 1] - self.parts[0, 0])

    def z(self, values: np.ndarray) -> np.ndarray:
        """With the larger of the pooled and the sandwich error."""
        contrast = self.parts[self.tested, 1] - self.parts[self.tested, 0]
        centred, squares = values - values.mean(axis=-1, keepdims=True), contrast**2 * self.copies
        variance = np.maximum(centred**2 @ squares, centred.var(axis=-1) * squares.sum())
        return centred @ contrast / np.sqrt(variance.clip(1e-16))

    def associations(self, values: np.ndarray) -> list[Balanced]:
        """One for each bound."""
        cuts, codes = np.unique(values, return_inverse=True)
        under = np.array([[np.bincount(codes, side) for side in bound] for bound in self.parts])
        return [
            _best_cut(cuts, shares.mean(axis=0), _entropies(shares).mean(axis=0) + np.log(2))
            for shares in under.cumsum(axis=-1).clip(0, 1)
        ]


def standard_scores(
    group: np.ndarray, reference: np.ndarray, copies: Sequence[np.ndarray]
) -> np.ndarray:
    """The reference's lead in the mean, over its standard error. From shape (..., rows) to (...).

    The error is the larger of the pooled and the separate one. Either alone raises false alarms for a
    small group. `copies` has `Studied.copies` for each of the two.
    """
    counts = [len(repeats) ** 2 / max(repeats.sum(), 1) for repeats in copies]
    squares = [
        np.square(x - x.mean(axis=-1, keepdims=True)) @ repeats / repeats.sum() * n
        for x, repeats, n in zip((group, reference), copies, counts, strict=True)
    ]
    pooled = sum(squares) / max(sum(counts) - 2, 1) * sum(1 / n for n in counts)
    separate = sum(own / max(n - 1, 1) / n for own, n in zip(squares, counts, strict=True))
    lead = reference.mean(axis=-1) - group.mean(axis=-1)
    return lead / np.sqrt(np.maximum(np.maximum(pooled, separate), 1e-16))


def column_p_values(z: np.ndarray, smaller_group: float) -> np.ndarray:
    """Shape (columns,), corrected for the number of columns."""
    return 2 * stdtr(max(smaller_group - 1, 1), -np.abs(z)) * len(z)


def chosen_sum_p_value(z: float, columns: int, smaller_group: float) -> float:
    """For a sum of contributions that was chosen by looking at the groups. This is Scheffé's bound."""
    return float(fdtrc(columns, max(smaller_group - 1, 1), z**2 / columns))

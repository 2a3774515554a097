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
    low = (own / len(group) + others / len(reference)) / 2
    information = _entropies(low) + np.log(2) - entropy
    best = int((information / entropy).argmax())
    return Balanced(max(float(information[best] / entropy[best]), 0.0), float(cuts[best]))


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

"""Influence: the chance that a decision changes when a piece takes its value from another row."""

from dataclasses import dataclass, replace

import numpy as np

from proxylens.comparisons.proportions import NORMAL
from proxylens.groups.attribute import Attribute

NEAR, CLOSER = 3.0, 4
"""A figure within `NEAR` sampling errors of its limit is taken again, from `CLOSER` times as much."""


@dataclass(frozen=True, slots=True)
class Influence:
    overall: float
    in_group: float
    """The largest within a group that is not small; 0 if there is none."""
    gain: np.ndarray
    """Shape (groups,): how each group's share with the target outcome moves when the piece is swapped."""
    error: float = 0.0
    ceiling: float = 0.0
    """With an error, an upper limit on either figure: certain if summarised, at 95% if sampled."""
    regressed_ceiling: float = 0.0
    """For estimated groups, whose `in_group` is by weighting: its upper limit by regression."""

    @property
    def most(self) -> float:
        return max(self.overall, self.in_group)


def shares(attribute: Attribute, changed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The overall share and the largest group's, from counts of shape (groups + 1, ...)."""
    sizes, large = attribute.sizes, attribute.large
    in_group = (changed[large].T / sizes[large]).max(axis=-1, initial=0.0)
    return changed.sum(axis=0) / sizes.sum(), in_group


def influences(attribute: Attribute, changed: np.ndarray, gained: np.ndarray) -> list[Influence]:
    """From the expected rows changed and gained, each of shape (groups + 1, pieces)."""
    overall, in_group = shares(attribute, changed)
    gains = gained[:-1].T / attribute.sizes[:-1]
    found = list(map(Influence, overall.tolist(), in_group.tolist(), gains))
    if attribute.products is None:
        return found
    sizes, squares = attribute.sizes[:-1], attribute.squares[:-1]
    regressed = (attribute.regressed(changed[:-1].T) / sizes).clip(0)
    variances = np.diag(np.linalg.pinv(attribute.products, 1e-10, hermitian=True)) * squares / sizes
    ceilings = (regressed + NORMAL * np.sqrt(regressed * variances))[:, attribute.large]
    each = zip(found, ceilings.max(axis=1, initial=0.0).tolist(), strict=True)
    return [replace(influence, regressed_ceiling=ceiling) for influence, ceiling in each]

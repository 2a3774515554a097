"""Groups that are known only as each person's probability of being in them, as BISG gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.population import Population
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.tables import Table, numbers

ESTIMATED = "estimated group"
"""The name of the attribute. Its groups are named as their columns are."""
_ROUNDING = 0.03
_MOST_GROUPS = 50
"""The sums behind a regressed ratio's limits grow as the fourth power of this."""


def group_probabilities(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Shape (rows, groups). A row's add up to 1, or are all 0 if it has none."""
    if len(columns) < 2:
        raise InputError("probabilities must name a column for each of at least two groups.")
    if len(columns) > _MOST_GROUPS:
        raise InputError(
            f"probabilities names {len(columns):,} columns; the limit is {_MOST_GROUPS}. Add the "
            "smallest groups' columns together."
        )
    given = np.column_stack([numbers(table.frame[name]) for name in columns])
    empty = (np.isnan(given) | (given == 0)).all(axis=1)
    if (bad := ~empty[:, None] & ~((given >= 0) & (given <= 1 + 1e-6))).any():
        row, column = divmod(int(bad.argmax()), len(columns))
        value = "none" if np.isnan(given[row, column]) else format(given[row, column], "g")
        raise InputError(
            f"The probabilities in {quote(columns[column])} must be from 0 to 1, unless all of a "
            f"row's are missing. There is {value} at {table.where(row)}."
        )
    sums = np.where(empty, 1, given.sum(axis=1))
    if (off := np.abs(sums - 1) > _ROUNDING).any():
        row = int(off.argmax())
        advice = " Name a column for every group; one can hold all others." if sums[row] < 1 else ""
        raise InputError(
            f"In each row, the probabilities {listing(columns)} must add up to 1. They add up to "
            f"{sums[row]:.2f} at {table.where(row)}.{advice}"
        )
    return np.nan_to_num(given) / sums[:, None]


@dataclass(frozen=True, kw_only=True)
class Estimated(Population):
    """Each row is given a group by lot. The lot depends only on the seed and the row's number."""

    seed: int

    @classmethod
    def of(cls, columns: Sequence[str], table: Table, seed: int) -> "Estimated":
        """With no rows at hand, and no sizes yet."""
        return cls(
            name=ESTIMATED,
            labels=tuple(columns),
            sizes=np.zeros(len(columns) + 1, np.int64),
            columns=table.aliases(columns),
            certain=False,
            seed=seed,
            _codes=np.empty(0, np.int64),
        )

    def of_block(self, table: Table) -> "Estimated":
        chances = group_probabilities(table, self.labels)
        rows = np.arange(len(chances)) if table.numbers is None else table.numbers
        lots = pd.util.hash_array(rows.astype(np.uint64) + np.uint64(self.seed << 32)) / 2.0**64
        running = chances.cumsum(axis=1)
        # A row with no probabilities passes every group.
        codes = (running <= (lots * (1 - 1e-12) * running[:, -1])[:, None]).sum(axis=1)
        return replace(self, _codes=codes, _chances=chances)


class Regressed(NamedTuple):
    """Each group's mean of something, by regressing that on the probabilities.

    Weighting by probabilities mixes the groups, and so pulls their means together. This does not.
    """

    means: np.ndarray
    """Shape (groups,). NaN where the probabilities cannot tell a group from the others."""
    covariance: np.ndarray
    """Shape (groups, groups): the sandwich estimate. NaN without the fourth moments."""
    informed: np.ndarray
    """Shape (groups,): how many people known to be in a group would tell as much of its mean."""

    @classmethod
    def of(cls, products: np.ndarray, fourth_moments: np.ndarray | None = None) -> "Regressed":
        """From `Membership.products` and `Membership.fourth_moments`."""
        plain, squared = products
        inverse = np.linalg.pinv(plain[:-1, :-1], rcond=1e-10, hermitian=True)
        means = inverse @ plain[:-1, -1]
        covariance = np.full(inverse.shape, np.nan)
        if fourth_moments is not None:
            covariance = inverse @ _residual_products(fourth_moments, means) @ inverse
        spread = inverse @ squared[:-1, :-1] @ inverse
        told_apart = np.diag(inverse @ plain[:-1, :-1]) > 1 - 1e-4
        informed = np.where(told_apart, 1 / np.diag(spread).clip(1e-300), 0)[:-1]
        # A mean that rests on fewer rows is theirs, and says nothing of a group.
        means = np.where(informed >= FEWEST_PEOPLE, means[:-1], np.nan)
        return cls(means, covariance[:-1, :-1], informed)


def _residual_products(fourth_moments: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Shape (terms, terms): the sums of products of two terms, times each row's squared residual."""
    residual = np.append(-means, 1)
    first, second = np.triu_indices(len(residual))
    squared = residual[first] * residual[second] * np.where(first == second, 1, 2)
    sums = np.empty((len(residual), len(residual)))
    sums[first, second] = sums[second, first] = fourth_moments @ squared
    return sums[:-1, :-1]

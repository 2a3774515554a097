"""Groups that are known only as each person's probability of being in them, as BISG gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import MAX_ESTIMATED
from proxylens.groups.population import Population
from proxylens.options import Estimator
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.tables import Table, numbers
from proxylens.text import Text, say

T = TypeVar("T")
ESTIMATED = "estimated group"
"""The name of the attribute. Its groups are named as their columns are."""
_ROUNDING = 0.03


def group_probabilities(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Shape (rows, groups). A row's add up to 1, or are all 0 if it has none."""
    if len(columns) < 2:
        raise InputError("probabilities must name a column for each of at least two groups.")
    if len(columns) > MAX_ESTIMATED:
        raise InputError(
            f"probabilities names {len(columns):,} columns; the limit is {MAX_ESTIMATED}. Add the "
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


def judged_bounds(estimator: Estimator, weighted: T, regressed: T | None) -> list[T]:
    """Those of a figure that are judged. For known groups there is no `regressed` one."""
    if regressed is None or estimator == "weighted":
        return [weighted]
    return [regressed] if estimator == "regressed" else [weighted, regressed]


def bounds_note(estimator: Estimator) -> Text:
    """What a result says of its two bounds, and of those that it was judged by."""
    judged = {
        "both": say("What the two leave open is neither found nor passed."),
        "weighted": say("As asked, the verdict rests on the weighted bound alone."),
        "regressed": say("As asked, the verdict rests on the regressed bound alone."),
    }
    return say(
        "Groups are known only as probabilities. Figures by group have two bounds: weighted by "
        "them, which understates a gap, and regressed on them, which can overstate it. {}",
        judged[estimator],
    )


@dataclass(frozen=True, kw_only=True)
class Estimated(Population):
    """Each row counts toward every group, by its probability of being in it."""

    @classmethod
    def of(cls, columns: Sequence[str], table: Table) -> "Estimated":
        """With no rows at hand, and no sizes yet."""
        return cls(
            name=ESTIMATED,
            labels=tuple(columns),
            sizes=np.zeros(len(columns) + 1, np.int64),
            columns=table.aliases(columns),
            certain=False,
            _codes=np.empty(0, np.int64),
        )

    def of_block(self, table: Table) -> "Estimated":
        chances = group_probabilities(table, list(map(str, self.labels)))
        codes = np.where(chances.any(axis=1), chances.argmax(axis=1), len(self.labels))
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

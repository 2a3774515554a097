"""The combinations of groups that several attributes make together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.groups.attribute import MAX_GROUPS, SMALL_GROUP, group_values
from proxylens.groups.population import Population, combined_codes
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Spellings, Table
from proxylens.tables.labels import label_positions, unknown_among


def enough(sizes: np.ndarray) -> np.ndarray:
    """Shape (groups,), like `sizes`: whether each group has the rows to show a distribution."""
    return (sizes >= SMALL_GROUP) | ((sizes > 1) & (100 * sizes >= sizes.max(initial=0)))


def members_of(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """For each code under `count`, the numbers of its rows. `codes` has shape (rows,)."""
    sizes = np.bincount(codes, minlength=count + 1)
    return np.split(np.argsort(codes.astype(np.uint16), kind="stable"), np.cumsum(sizes))[:count]


def count_combinations(populations: Sequence[Population]) -> ValueCounts:
    """The combinations in one block. Added over all blocks, the values are for `intersection`."""
    return ValueCounts.of(combined_codes(populations))


def outcome_strata(population: Population, favorable: np.ndarray) -> np.ndarray:
    """Shape (rows,), like `favorable`: a number from 0 for each pair of a group and an outcome."""
    return pd.factorize(2 * combined_codes([population]) + favorable)[0]


@dataclass(frozen=True)
class Combinations:
    """The combinations that occur in one table, as plain lists that can be stored for another.

    A combination is a list with an index into `labels` for each attribute.
    """

    labels: list[list[Any]]
    """For each attribute, its groups."""
    large: list[list[int]]
    """The combinations that have `enough` rows."""
    small: list[list[int]]

    @classmethod
    def of(cls, populations: Sequence[Population]) -> "Combinations":
        labels = [list(population.labels) for population in populations]
        _, found, sizes = _occurring([population._codes for population in populations], labels)
        if len(found) > MAX_GROUPS:
            raise InputError(
                f"The attributes make {len(found):,} joint groups; the limit is {MAX_GROUPS}."
            )
        return cls(labels, found[enough(sizes)].tolist(), found[~enough(sizes)].tolist())

    def named(self, combinations: Iterable[Sequence[int]]) -> list[Any]:
        """For each combination, a tuple of labels; or the label, if there is only one attribute."""
        named = [
            tuple(labels[index] for labels, index in zip(self.labels, combination, strict=True))
            for combination in combinations
        ]
        return named if len(self.labels) > 1 else [only for (only,) in named]

    def members(self, populations: Sequence[Population]) -> list[np.ndarray]:
        """For each large combination, its rows among the populations that it was found in."""
        return self._members([population._codes for population in populations])

    def members_in(self, table: Table, names: Sequence[str], unknown: Any) -> list[np.ndarray]:
        """For each large combination, its rows in another table. A new group there is an error."""
        return self._members(
            [
                _codes_among(labels, group_values(name, table, unknown), unknown)
                for name, labels in zip(names, self.labels, strict=True)
            ]
        )

    def _members(self, codes: Sequence[np.ndarray]) -> list[np.ndarray]:
        index, found, _ = _occurring(codes, self.labels)
        known, left_alone = self.large + self.small, len(self.large)
        position = {tuple(population): i for i, population in enumerate(known)}
        if unseen := [cell for cell in found.tolist() if tuple(cell) not in position]:
            raise _unseen(self.named(unseen), self.named(known))
        positions = [min(position[tuple(cell)], left_alone) for cell in found.tolist()]
        return members_of(np.array([*positions, left_alone])[index], len(self.large))


def _occurring(
    codes: Sequence[np.ndarray], labels: list[list[Any]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The combinations in `codes`, which has an array of shape (rows,) for each attribute.

    Returns:
        Shape (rows,): each row's combination, or -1 if it lacks any group.
        Shape (combinations, attributes): the combinations.
        Shape (combinations,): their sizes.
    """
    shape = [len(known) + 1 for known in labels]
    complete = np.all(
        [column < len(known) for column, known in zip(codes, labels, strict=True)],
        axis=0,
    )
    index = np.full(len(complete), -1)
    index[complete], flat = pd.factorize(
        np.ravel_multi_index([column[complete] for column in codes], shape), sort=True
    )
    return index, np.column_stack(np.unravel_index(flat, shape)), np.bincount(index[complete])


def _codes_among(labels: list[Any], values: pd.Series, unknown: Any) -> np.ndarray:
    """Shape (rows,): the index of each value in `labels`, or `len(labels)` for no group."""
    codes, distinct = pd.factorize(values)
    spellings, absent = Spellings(labels), unknown_among(distinct.tolist(), unknown, labels)
    found = [spellings.find(value) for value in distinct]
    indices = [
        alike if label is None else labels.index(label)
        for label, alike in zip(found, label_positions(distinct, labels, absent), strict=True)
    ]
    if unseen := [x for x, index in zip(distinct.tolist(), indices, strict=True) if index is None]:
        raise _unseen(unseen, labels)
    return np.array([*indices, len(labels)])[codes]


def _unseen(groups: Sequence[Any], known: Sequence[Any]) -> InputError:
    return InputError(
        f"The repair was not fitted on the group {listing(groups)}. It knows {listing(known)}."
    )

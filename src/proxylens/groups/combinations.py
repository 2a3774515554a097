"""The combinations of groups that several attributes make together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.groups.attribute import SMALL_GROUP, group_values
from proxylens.groups.population import Population, intersection
from proxylens.options import GroupRules
from proxylens.tables import Spellings, Table
from proxylens.tables.labels import label_positions, unknown_among
from proxylens.text import Label


def enough(sizes: np.ndarray) -> np.ndarray:
    """Shape (groups,), like `sizes`: whether each group has the rows to show a distribution."""
    return (sizes >= SMALL_GROUP) | ((sizes > 1) & (100 * sizes >= sizes.max(initial=0)))


def members_of(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """For each code under `count`, the numbers of its rows. `codes` has shape (rows,)."""
    sizes = np.bincount(codes, minlength=count + 1)
    return np.split(np.argsort(codes.astype(np.uint16), kind="stable"), np.cumsum(sizes))[:count]


@dataclass(frozen=True)
class Combinations:
    """The combinations that occur in one table, as plain lists that can be stored for another.

    A combination is a list with an index into `labels` for each attribute.
    """

    labels: list[list[Label]]
    """For each attribute, its groups."""
    large: list[list[int]]
    """The combinations that have `enough` rows."""
    small: list[list[int]]

    @classmethod
    def of(cls, populations: Sequence[Population]) -> "Combinations":
        labels = [list(population.labels) for population in populations]
        joint = intersection(populations)
        found = np.column_stack(np.unravel_index(joint.cells, [len(known) + 1 for known in labels]))
        is_large = enough(joint.sizes[:-1])
        return cls(labels, found[is_large].tolist(), found[~is_large].tolist())

    def named(self, combinations: Iterable[Sequence[int]]) -> list[Label | tuple[Label, ...]]:
        """For each combination, a tuple of labels; or the label, if there is only one attribute."""
        named = [
            tuple(labels[index] for labels, index in zip(self.labels, combination, strict=True))
            for combination in combinations
        ]
        return [labels if len(labels) > 1 else labels[0] for labels in named]

    def members(self, populations: Sequence[Population]) -> list[np.ndarray]:
        """For each large combination, its rows among the populations that it was found in."""
        return self._members([population._codes for population in populations])

    def members_in(
        self, table: Table, names: Sequence[str], unknown: object, groups: GroupRules | None
    ) -> list[np.ndarray]:
        """For each large combination, its rows in another table. A new group there is an error."""
        return self._members(
            [
                _codes_among(labels, group_values(name, table, unknown, groups), unknown)
                for name, labels in zip(names, self.labels, strict=True)
            ]
        )

    def _members(self, codes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """`codes` has an array of shape (rows,) for each attribute, as `_codes_among` gives it."""
        shape = [len(labels) + 1 for labels in self.labels]
        index, cells = pd.factorize(np.ravel_multi_index(codes, shape), sort=True)
        found = np.column_stack(np.unravel_index(cells, shape))
        known, left_alone = self.large + self.small, len(self.large)
        complete = found[(found + 1 < shape).all(axis=1)].tolist()
        if unseen := [cell for cell in complete if cell not in known]:
            raise _unseen(self.named(unseen), self.named(known))
        position = {tuple(cell): i for i, cell in enumerate(self.large)}
        positions = [position.get(tuple(cell), left_alone) for cell in found.tolist()]
        return members_of(np.array(positions, int)[index], len(self.large))


def _codes_among(labels: list[Label], values: pd.Series, unknown: object) -> np.ndarray:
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


def _unseen(groups: Sequence[object], known: Sequence[object]) -> InputError:
    return InputError(
        f"The repair was not fitted on the group {listing(groups)}. It knows {listing(known)}."
    )

"""The group that the others are compared with. Nothing else picks one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proxylens.comparisons.proportions import Rate
from proxylens.errors import InputError, listing, quote
from proxylens.groups import is_large
from proxylens.groups.attribute import Attribute
from proxylens.groups.membership import Groups
from proxylens.tables import Spellings


def reference_of_rates(rates: Sequence[Rate], named: int | None) -> int:
    """The named group; else that with the highest rate among those that are not small, if any is."""
    if named is not None:
        return named
    present = [i for i, rate in enumerate(rates) if rate.n]
    large = [i for i in present if is_large(rates[i].effective)]
    return max(large or present or [0], key=lambda i: (rates[i].value, rates[i].n))


def reference_of_gaps(sizes: np.ndarray, named: int | None) -> int:
    """The named group, or else the largest. `sizes` has shape (groups,)."""
    return int(sizes.argmax()) if named is None else named


def named_references(reference: Any, attributes: Sequence[Attribute | Groups]) -> list[int | None]:
    """For each attribute, the index of its named reference group, if it has one.

    `reference` is the user's option: a group, a list of groups, or a group for each attribute's name.
    """
    found: list[int | None] = [None for _ in attributes]
    for name, group in _pairs_in(reference):
        among = [(i, one) for i, one in enumerate(attributes) if name in (None, one.name)]
        matches = [
            (i, one.labels.index(label))
            for i, one in among
            if (label := Spellings(one.labels).find(group)) is not None
        ]
        if not matches:
            groups = listing(
                label for _, one in among or enumerate(attributes) for label in one.labels
            )
            whose = f" of {quote(name)}" if name else ""
            raise InputError(
                f"reference={quote(group)} is not a group{whose}. The groups are {groups}."
            )
        for i, index in matches:
            found[i] = index
    return found


def _pairs_in(reference: Any) -> list[tuple[str | None, Any]]:
    """Each named group, after the name of its attribute if that was given."""
    if reference is None:
        return []
    if isinstance(reference, dict):
        return list(reference.items())
    groups = reference if isinstance(reference, list | tuple) else [reference]
    return [(None, group) for group in groups]

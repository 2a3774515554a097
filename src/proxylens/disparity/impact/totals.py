"""A published table with a row for each category: how many applied, and how many were selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.groups.weighting import amounts
from proxylens.tables import Table, fold_text

SELECTED = "selected"
_EVERYONE = (
    "all",
    "total",
    "totals",
    "subtotal",
    "grand total",
    "overall",
    "all applicants",
    "any",
)


@dataclass(frozen=True)
class Totals:
    """The names of the two columns."""

    applicants: str
    selected: str

    def as_decisions(self, table: Table, categories: Sequence[str]) -> Table:
        """Two rows for each, in which `selected` is a decision and `applicants` its count.

        `categories` are the columns that say whom a row counts.
        """
        applied, chosen = (
            amounts(table, one, "counts") for one in (self.applicants, self.selected)
        )
        if (chosen > applied).any():
            raise InputError(
                f"At {table.where(int((chosen > applied).argmax()))}, {quote(self.selected)} is more "
                f"than {quote(self.applicants)}. Check that the two columns are not swapped."
            )
        _refuse_subtotals(table, [name for name in categories if name in table.frame], applied)
        frame, rows = pd.concat([table.frame] * 2, ignore_index=True), len(applied)
        frame[self.applicants] = np.append(chosen, applied - chosen)
        frame[self.selected] = np.repeat([SELECTED, "not selected"], rows)
        return replace(table, frame=frame, where=lambda row: table.where(row % rows))

    def row_by_row(self, decisions: Table) -> Table:
        """From `as_decisions`, a table with the rows that were read, for saying which were left out."""
        counts = decisions.frame[self.applicants].to_numpy().reshape(2, -1)
        frame = decisions.frame[: counts.shape[1]].copy()
        frame[self.applicants] = counts.sum(axis=0)
        return replace(decisions, frame=frame)


def _refuse_subtotals(table: Table, names: list[str], applied: np.ndarray) -> None:
    """A bias audit prints its tables by sex, by race and by both. Together they count people thrice."""
    labels = table.frame[names].astype("string").fillna("").map(fold_text)
    repeats = labels.isin(_EVERYONE).any(axis=1).to_numpy(copy=True)
    for blank, other in [*combinations(names, 2), *combinations(names[::-1], 2)]:
        empty, keys = (labels[blank] == "").to_numpy(), labels[other]
        rest = pd.Series(applied * ~empty).groupby(keys).transform("sum").to_numpy()
        named = (keys != "").to_numpy()
        # People whose race is unknown do not outnumber the others in every sex, as a total does.
        if (empty & named).any() and (applied >= rest)[empty & named].all():
            repeats |= empty & named
    if repeats.any():
        raise InputError(
            f"The data has what looks like a total of other rows at {table.where(int(repeats.argmax()))}. "
            'Keep only the finest table, in which each person counts once, with "Unknown" for no answer.'
        )

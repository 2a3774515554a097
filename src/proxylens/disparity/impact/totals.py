"""A published table with a row for each category: how many applied, and how many were selected."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.groups.weighting import amounts
from proxylens.tables import Table, fold_text, is_number

SELECTED = "selected"
_EVERYONE = re.compile(r"all(?! other)( \S+)?|(grand |sub ?-?)?totals?\b.*|overall|any")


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
            amounts(table, name, "counts") for name in (self.applicants, self.selected)
        )
        if (chosen > applied).any():
            raise InputError(
                f"At {table.where(int((chosen > applied).argmax()))}, {quote(self.selected)} is more "
                f"than {quote(self.applicants)}. Check that the two columns are not swapped."
            )
        named = [name for name in categories if name in table.frame]
        _require_each_once(
            table, named or list(table.frame)[:1], np.column_stack([applied, chosen])
        )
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


def _require_each_once(table: Table, names: list[str], counts: np.ndarray) -> None:
    """A bias audit prints its tables by sex, by race and by both. Together they count people thrice.

    `counts` has shape (rows, 2).
    """
    texts = [name for name, values in table.frame.items() if name in names or not is_number(values)]
    labels = table.frame[texts].astype("string").fillna("").map(fold_text)
    for name in names:
        if (blank := labels[name].str.strip("- ") == "").any():
            raise InputError(
                f"The data has no {quote(name)} at {table.where(int(blank.argmax()))}. Name the category "
                'in every row, with "Unknown" for no answer, and remove rows that are totals.'
            )
    alike = pd.DataFrame(counts).groupby([labels[name] for name in names])
    is_half = (2 * counts == alike.transform("sum")).all(axis=1) & (counts[:, 0] > 0)
    repeats = is_half & (alike[0].transform(np.count_nonzero) > 2)
    repeats |= labels.map(lambda text: bool(_EVERYONE.fullmatch(text))).any(axis=1)
    if repeats.any():
        raise InputError(
            f"The data has what looks like a total of other rows at {table.where(int(repeats.argmax()))}. "
            "Keep only the finest table, in which each person counts once."
        )

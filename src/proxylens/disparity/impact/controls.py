"""Control columns as the terms of a regression, once it is sure that one can be fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.tables import is_number, numbers
from proxylens.tables.labels import categories_of, common_listing, unknown_among
from proxylens.text import Text, column_names, run_on, say

MAX_TERMS = 500
_MOST_CELLS = 200_000_000
_MOST_CODES, _ROWS_PER_CODE = 15, 4


class Control(NamedTuple):
    name: str
    values: np.ndarray
    """Shape (rows,): numbers, or the codes of categories. NaN for a blank."""
    labels: tuple[object, ...] | None
    """Those of the categories, or None for a number."""

    @classmethod
    def of(cls, name: str, values: pd.Series, numeric: bool | None) -> "Control":
        """`numeric` is the user's choice, if there is one. Without it, a few whole numbers are codes."""
        if numeric is None:
            stored = is_number(values) and not isinstance(values.dtype, pd.CategoricalDtype)
            numeric = stored and not _could_be_codes(numbers(values))
            amounts = np.unique(numbers(values.dropna())).tolist() if numeric else []
            if apart := unknown_among(sorted({*amounts[:8], *amounts[-8:]}), None):
                raise InputError(
                    f"The control {quote(name)} has {apart[0]:g}, apart from its other numbers. "
                    "Name a code with --missing. If it is an amount, give --numeric-controls."
                )
        if not numeric:
            codes, labels, _ = categories_of(values, name, None)
            return cls(name, np.where(codes < len(labels), codes, np.nan), labels)
        if not is_number(values):
            raise InputError(
                f"The control {quote(name)} has text, so it cannot be among numeric_controls. If "
                "that text stands for a missing number, name it with --missing."
            )
        if np.isinf(numbers(values)).any():
            raise InputError(f"The control {quote(name)} has an infinite value.")
        return cls(name, numbers(values), None)

    def among(self, rows: np.ndarray) -> "Control":
        return self._replace(values=self.values[rows])

    @property
    def width(self) -> int:
        return 1 if self.labels is None else len(np.unique(self.values)) - 1

    def terms(self) -> np.ndarray:
        """Shape (rows, width): the number standardised, or a term for each category but the first."""
        if self.labels is None:
            return ((self.values - self.values.mean()) / self.values.std())[:, None]
        return (self.values[:, None] == np.unique(self.values)[1:]).astype(float)

    def varies(self, rows: np.ndarray) -> bool:
        return bool(np.ptp(self.values[rows]))

    def settled(self, selected: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Shape (rows,): those of `rows` in a category where all have one outcome. No odds express that."""
        if self.labels is None:
            return np.zeros(len(rows), bool)
        one_sided = np.setxor1d(self.values[rows & selected], self.values[rows & ~selected])
        return rows & np.isin(self.values, one_sided)

    def spelt(self, rows: np.ndarray, counts: np.ndarray) -> Text:
        """The categories of some rows in words. `counts` has how many people each row stands for."""
        assert self.labels is not None
        people = np.bincount(self.values[rows].astype(int), counts[rows])
        return common_listing([self.labels[i] for i in np.flatnonzero(people)], people[people > 0])

    def check_overlap(self, selected: np.ndarray) -> None:
        """Raise if a cut of this number alone settles the outcome."""
        yes, no = self.values[selected], self.values[~selected]
        if self.labels is None and (yes.min() >= no.max() or no.min() >= yes.max()):
            raise InputError(
                f"The control {quote(self.name)} separates the outcomes: every row on one side "
                "of some value has the same one. Leave out the column, or those rows."
            )


def _could_be_codes(values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    few = len(distinct) <= min(_MOST_CODES, len(present) / _ROWS_PER_CODE)
    return few and all(value.is_integer() for value in distinct.astype(float).tolist())


def entry_note(controls: Sequence[Control]) -> Text:
    """How each control entered the regressions."""
    lines = [control.name for control in controls if control.labels is None]
    categories = [control.name for control in controls if control.labels is not None]
    ways = (lines, say("a straight line")), (categories, say("categories"))
    entered = [
        say("{} as {}", column_names(names, len(names)), way) for names, way in ways if names
    ]
    return say(
        "How the controls entered: {}. The options numeric_controls and categorical_controls "
        "change that.",
        run_on(entered, "; "),
    )


def checked_widths(controls: Sequence[Control], rows: int) -> list[int]:
    """How many terms each control makes. Raises if they are too many."""
    widths = [control.width for control in controls]
    if sum(widths) > min(MAX_TERMS, _MOST_CELLS // rows, rows // 2):
        widest = controls[int(np.argmax(widths))]
        raise InputError(
            f"The controls make {sum(widths):,} terms, too many for {rows:,} rows. Most come "
            f"from {quote(widest.name)}. If it is a number, name any text in it with --missing."
        )
    return widths


def design_of(fixed: np.ndarray, controls: Sequence[Control], attribute: str) -> np.ndarray:
    """Shape (rows, terms): `fixed`, which is the intercept and the groups, and then the controls."""
    for control in controls:
        if control.values.min() == control.values.max():
            raise InputError(f"The control {quote(control.name)} has one value in every row used.")
    widths = checked_widths(controls, len(fixed))
    design = np.column_stack([fixed, *(control.terms() for control in controls)])
    products = design.T @ design
    scale = np.sqrt(np.diag(products))
    products /= np.outer(scale, scale)
    owners = np.repeat(
        [attribute, *(control.name for control in controls)], [fixed.shape[1], *widths]
    )
    for control, end in zip(controls, fixed.shape[1] + np.cumsum(widths, dtype=int), strict=True):
        sizes, directions = np.linalg.eigh(products[:end, :end])
        if sizes[0] < 1e-10:
            involved = owners[1:end][np.abs(directions[1:, 0]) > 1e-4].tolist()
            others = [name for name in dict.fromkeys(involved) if name != control.name]
            raise InputError(
                f"The control {quote(control.name)} is collinear with "
                f"{listing(others or [attribute])}, so their "
                "effects cannot be told apart. Leave one of them out."
            )
    return design

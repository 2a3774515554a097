"""Control columns as the terms of a regression, once it is sure that one can be fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.errors import InputError, quote
from proxylens.tables import is_number, numbers
from proxylens.tables.labels import categories_of, common_listing, distinct_labels, unknown_among
from proxylens.tables.spellings import listed_text
from proxylens.tables.values import missing_words
from proxylens.text import Text, column_name, column_names, run_on, say

MAX_TERMS = 500
_MOST_CELLS = 200_000_000
_MOST_CODES, _ROWS_PER_CODE = 15, 4
_BLANKS = ("NA", "N/A", "#N/A", "NULL")


class UnusableControlError(InputError):
    """A regression cannot be fitted with this control. `why` is a sentence that a note may hold."""

    def __init__(self, name: str, why: Text, advice: str = "Leave it out.") -> None:
        super().__init__(f"{why} {advice}")
        self.name, self.why = name, why


class Control(NamedTuple):
    name: str
    values: np.ndarray
    """Shape (rows,): numbers, or the codes of categories. NaN for a blank."""
    labels: tuple[object, ...] | None
    """Those of the categories, or None for a number."""

    @classmethod
    def of(cls, name: str, values: pd.Series, numeric: bool | None, missing: object) -> "Control":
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
            words = [label for label in distinct_labels(values) if isinstance(label, str)]
            blanks = missing_words(words, [*_BLANKS, *listed_text(missing)])
            codes, labels, _ = categories_of(values, name, None, blanks)
            return cls(name, np.where(codes < len(labels), codes, np.nan), labels)
        if np.isinf(numbers(values)).any():
            raise InputError(f"The control {quote(name)} has an infinite value.")
        return cls(name, numbers(values), None)

    def among(self, rows: np.ndarray) -> "Control":
        return self._replace(values=self.values[rows])

    @property
    def width(self) -> int:
        return 1 if self.labels is None else len(np.unique(self.values)) - 1

    def terms(self) -> sparse.csr_array:
        """Shape (rows, width): the number standardised, or a term for each category but the first."""
        if self.labels is None:
            return sparse.csr_array(
                ((self.values - self.values.mean()) / self.values.std())[:, None]
            )
        rows, codes = len(self.values), np.unique(self.values, return_inverse=True)[1]
        return sparse.csr_array((np.ones(rows), (np.arange(rows), codes)))[:, 1:]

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
            why = say(
                "The control {} separates the outcomes: every row on one side of some value has the "
                "same one.",
                column_name(self.name),
            )
            raise UnusableControlError(self.name, why, "Leave out the column, or those rows.")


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


def widest(controls: Sequence[Control]) -> str:
    """The name of the last of those with most terms."""
    return max(reversed(controls), key=lambda control: control.width).name if controls else ""


def check_width(controls: Sequence[Control], rows: int) -> None:
    terms, name = sum(control.width for control in controls), widest(controls)
    if terms > min(MAX_TERMS, _MOST_CELLS // rows, rows // 2):
        why = say("The controls make {:,} terms, too many for {:,} rows.", terms, rows)
        why = say("{} Most come from {}.", why, column_name(name))
        raise UnusableControlError(name, why, "If it is a number, name its text with --missing.")


def design_of(fixed: np.ndarray, controls: Sequence[Control], attribute: str) -> sparse.csr_array:
    """Shape (rows, terms): `fixed`, which is the intercept and the groups, and then the controls.

    A category that other controls' terms add up to gets no term, which changes no group's estimate.
    """
    for control in controls:
        if not np.ptp(control.values):
            why = say("The control {} has one value in every row used.", column_name(control.name))
            raise UnusableControlError(control.name, why)
    check_width(controls, len(fixed))
    blocks = [sparse.csr_array(fixed), *(control.terms() for control in controls)]
    design = sparse.hstack(blocks, format="csr")
    names = [attribute, *(control.name for control in controls)]
    owners = np.repeat(names, [block.shape[1] for block in blocks])
    repeated = _repeated_terms((design.T @ design).toarray())
    for term, parts in repeated.items():
        name, others = str(owners[term]), dict.fromkeys(owners[parts[parts > 0]].tolist())
        if attribute in others or repeated.keys() >= set(np.flatnonzero(owners == name)):
            why = say(
                "The control {} is collinear with {}, so their effects cannot be told apart.",
                column_name(name),
                column_names([other for other in others if other != name] or [attribute]),
            )
            raise UnusableControlError(name, why, "Leave one of them out.")
    return design[:, [term for term in range(len(owners)) if term not in repeated]]


def _repeated_terms(products: np.ndarray) -> dict[int, np.ndarray]:
    """Each term that is a sum of multiples of earlier ones, with those. By Gauss-Jordan elimination."""
    scale = np.sqrt(np.diag(products))
    left, repeated = products / np.outer(scale, scale), {}
    for term in range(len(left)):
        if left[term, term] < 1e-10:
            repeated[term] = np.flatnonzero(np.abs(left[:term, term]) > 1e-4)
            continue
        pivot = left[term] / left[term, term]
        left -= np.outer(left[:, term], pivot)
        left[term] = pivot
    return repeated

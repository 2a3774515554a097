"""How many people must stand behind what a report shows, and which values are too rare to be named."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

if TYPE_CHECKING:  # The command line imports the views even for --help.
    import pandas as pd

FEWEST_ROWS = 10
"""A value that fewer rows hold is rare, and so is a piece that singles out fewer."""
FEWEST_PEOPLE = 5
"""A group with fewer people shows only its size."""


class Need(Enum):
    """What must hold before a report shows a field of a result. A field with no mark is withheld.

    On a field that holds a table, the mark says which of its rows are listed at all.
    """

    NOTHING = "It is no one's own. Texts and rows inside it are still judged by their own marks."
    GROUP = "The row's group has enough people."
    BOTH_GROUPS = "The row's group and its reference both have enough people."
    ROWS = "The row's piece singles out enough rows."
    COLUMN = "The column is not rare. A rare one goes by its position in the data."
    TOTAL = "No person's figure follows from this total and the groups' figures."
    RULE = "What the rule for its kind of result says, in `report.disclosure`."
    NEVER = "Only the program reads it."


T = TypeVar("T")
Public = Annotated[T, Need.NOTHING]
OfGroup = Annotated[T, Need.GROUP]
OfBothGroups = Annotated[T, Need.BOTH_GROUPS]
OfRows = Annotated[T, Need.ROWS]
OfColumn = Annotated[T, Need.COLUMN]
OfEveryone = Annotated[T, Need.TOTAL]
ByRule = Annotated[T, Need.RULE]
Private = Annotated[T, Need.NEVER]


def too_few(people: float) -> bool:
    """Whether figures about so many people are withheld. With weights, give the effective size."""
    # The slack keeps rounding from deciding.
    return people + 1e-9 < FEWEST_PEOPLE


@dataclass(frozen=True)
class Census:
    common: Mapping[str, pd.Index] = field(default_factory=dict)
    """For each column, the values that are not rare. Any other is, even if no row holds it."""
    rare_texts: frozenset[str] = frozenset()
    """The rare texts that some row holds, for places where a text's column is not known."""
    rare_columns: Mapping[str, str] = field(default_factory=dict)
    """What to show instead of each name that stands for a rare value, as `zip_02134` does."""

    @classmethod
    def of(
        cls,
        table: Any,
        attributes: Iterable[Any] = (),
        outcomes: Iterable[object] = (),
        counts: Iterable[tuple[str, pd.Series]] | None = None,
    ) -> Census:
        """The census of a `Table`.

        A report names its `attributes`, their groups and the `outcomes` in any case. `counts` are
        the rows by value of each column, if the table does not hold all rows.
        """
        if counts is None:
            counts = ((name, values.value_counts()) for name, values in table.frame.items())
        positions = {title: number for number, title in enumerate(table.header, 1)}
        public = {
            *outcomes,
            *(word for attribute in attributes for word in (*attribute.columns, *attribute.labels)),
        }
        common: dict[str, pd.Index] = {}
        texts: set[str] = set()
        columns: dict[str, str] = {}
        for name, counted in counts:
            rows = counted[counted > 0]
            common[name] = rows.index[rows >= FEWEST_ROWS]
            if rows.index.dtype.kind not in "biuf":
                texts.update(v for v in rows.index[rows < FEWEST_ROWS] if isinstance(v, str))
            if name not in public and _marks_rare_value(rows):
                # A column that has no title in the data is numbered after those that have.
                title = table.matched.get(name, name)
                number = positions.get(title, len(table.header) + len(columns) + 1)
                columns[name] = f"<rare column {number}>"
        return cls(common, frozenset(texts - public - common.keys()), columns)


def _marks_rare_value(rows: pd.Series) -> bool:
    """Whether a column is like a one-hot column of a rare value, scaled or not."""
    if not 0 < len(rows) <= 2 or not all(isinstance(v, int | float) for v in rows.index.tolist()):
        return False
    by_value = dict(zip(rows.index.tolist(), rows.tolist(), strict=True))
    if len(by_value) == 1:
        return 0 in by_value
    return by_value[max(by_value)] < FEWEST_ROWS

"""What is expected of a column, and finding it in a header."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.files import data_hash, data_name
from proxylens.results.record import DataRecord
from proxylens.tables.numerals import is_numeral
from proxylens.tables.spellings import fold_text, listed_text
from proxylens.text import Text

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Column:
    """A column that a model or an option names.

    `categories` are the values that the model names, in their own types. `closed` says that they
    are all that it knows, as with a fitted encoder; a rule names only the values that it tests.
    A "count" is a number that cannot be a fraction, so that "1,200" is plainly over a thousand.
    """

    name: str
    kind: Literal["number", "count", "category", "any"] = "any"
    categories: tuple[Any, ...] = ()
    closed: bool = False
    missing: tuple[str, ...] = ()
    """Further spellings of a missing number, such as "n.d." or "-999"."""


def with_missing(columns: Iterable[Column], missing: object) -> list[Column]:
    """The same columns, with the user's option `missing`: nothing, one spelling or several."""
    spellings = listed_text(missing)
    return [
        replace(column, missing=tuple(dict.fromkeys((*column.missing, *spellings))))
        for column in columns
    ]


def row_number(row: int) -> str:
    return f"row {row + 1:,}"


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """The requested columns, under the requested names, with rows numbered from 0."""
    header: tuple[str, ...]
    """Every column that the data has."""
    matched: Mapping[str, str]
    """The data's own spelling of each requested name."""
    notes: tuple[Text, ...] = ()
    """What a reader of the result should know about how the data was read."""
    doubts: Mapping[Text, str] = field(default_factory=dict)
    """Reasons why finding nothing in this data would prove little, each with its column's name."""

    path: Path | None = None
    from_text: bool = False
    """Whether the types of its columns had to be inferred."""
    where: Callable[[int], str] = row_number
    """Names the place of a row, such as "line 7", for messages."""
    blanked: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each of the data's columns, how many rows had each special spelling of a missing number."""
    numbers: np.ndarray | None = None
    """For a block or a sample, shape (rows,): each row's number in the whole table."""
    respelt: Mapping[str, pd.Series] = field(default_factory=dict)
    """As they were stored, the columns in which some value was matched to another spelling."""
    misspelt: frozenset[str] = frozenset()
    """The columns in which `doubts.checked` found a text that the model spells otherwise."""
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For a specimen, by the data's own names: how many rows each value stands for."""

    def as_stored(self, name: str) -> pd.Series:
        """A column before its values were matched to the model's spelling."""
        return self.respelt.get(name, self.frame[name])

    @cached_property
    def record(self) -> DataRecord:
        """The hash is the file's, or else that of the columns that were read."""
        if self.path:
            digest = data_hash(self.path)
        else:
            words = pd.util.hash_pandas_object(self.frame, index=False).to_numpy()
            digest = hashlib.sha256(repr(list(self.frame)).encode() + words.tobytes()).hexdigest()
        file = data_name(self.path) if self.path else None
        return DataRecord(file=file, rows=len(self.frame), sha256=digest)

    def doubts_about(self, names: Iterable[str]) -> list[Text]:
        wanted = set(names)
        return [doubt for doubt, name in self.doubts.items() if name in wanted]

    def aliases(self, names: Iterable[str]) -> frozenset[str]:
        """Every requested name that stands for the same column of the data as one of `names`."""
        wanted = {self.matched[name] for name in names}
        return frozenset(name for name, actual in self.matched.items() if actual in wanted)


def fold_name(name: str) -> str:
    # LightGBM stores a space in a name as an underscore.
    return re.sub(r"[\s_-]+", "_", fold_text(name))


def locate(names: Iterable[str], header: Sequence[str]) -> dict[str, int]:
    """The position in `header` of each name. Messages do not quote what may be a person's row."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"The data has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    alike: dict[str, list[int]] = {}
    for position, title in enumerate(header):
        alike.setdefault(fold_name(title), []).append(position)
    found, absent = {}, []
    for name in names:
        near = alike.get(fold_name(name), [])
        positions = [position for position in near if header[position] == name] or near
        if len(positions) > 1:
            raise InputError(
                f"The data has {len(positions)} columns that could be {quote(name)}: "
                f"{listing(header[position] for position in positions)}. Rename all but one."
            )
        if positions:
            found[name] = positions[0]
        else:
            absent.append(name)
    if absent and not found and 0 < sum(map(is_numeral, header)) < len(header):
        raise InputError(
            f"The data has no column {listing(absent)}. Its titles include numbers, so they may be "
            "its first row. Give it a header that names the columns."
        )
    if absent:
        spare = [title for i, title in enumerate(header) if i not in found.values()]
        hint = next(filter(None, (suggestion(name, spare) for name in absent)), "")
        raise InputError(
            f"The data has no {'columns' if len(absent) > 1 else 'column'} {listing(absent)}."
            + (hint or suggestion(absent[0], header) or f" Its columns are {listing(header, 25)}.")
        )
    return found


def with_columns(frame: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """As `DataFrame.assign`, which cannot take a column that is named "self"."""
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame

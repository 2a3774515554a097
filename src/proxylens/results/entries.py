"""Typed rows as the entries of JSON and the columns of DataFrames, and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ForwardRef,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
import pandas as pd

from proxylens.errors import readable
from proxylens.privacy import Need
from proxylens.results.record import Scope, Stored
from proxylens.text import Expression, Text

Row = TypeVar("Row")
Entries = dict[str, Any]
"""An object of JSON, or a row of a DataFrame."""


@dataclass(frozen=True)
class Field:
    """A field of a result or of one of its rows, as its annotation describes it."""

    name: str
    kinds: tuple[Any, ...]
    """The types that its value may have."""
    need: Need | None
    stored: Stored | None


@cache
def fields_of(row_type: type) -> tuple[Field, ...]:
    hints, found = get_type_hints(row_type, include_extras=True), []
    for field in fields(row_type):
        hint = hints[field.name]
        hint, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        need = next((mark for mark in marks if isinstance(mark, Need)), None)
        stored = next((mark for mark in marks if isinstance(mark, Stored)), None)
        found.append(Field(field.name, _kinds(hint), need, stored))
    return tuple(found)


def _kinds(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def filled_from(source: object, row_type: type[Row], /, **given: object) -> Row:
    """A dataclass with the `given` fields. Each other field is that of the same name in `source`."""
    names = {field.name for field in fields(row_type)} - given.keys()  # type: ignore[arg-type]
    return row_type(**given, **{name: getattr(source, name) for name in names})


def entries_of(row: object) -> Entries:
    """A row's fields by name. One that is private, or has no mark, is left out."""
    if isinstance(row, Scope):
        segment = {"segment": row.segment} if row.segmented or row.segment is not None else {}
        others = {"threshold": row.threshold, "stage": row.stage}
        return segment | {name: value for name, value in others.items() if value is not None}
    entries: Entries = {}
    scope: Entries = {}
    for field in fields_of(type(row)):  # type: ignore[arg-type]
        value = getattr(row, field.name)
        if field.need in (None, Need.NEVER) or (field.stored and value is None):
            continue
        if isinstance(value, Scope):
            scope = entries_of(value)
        elif field.stored is Stored.INLINE:
            entries |= entries_of(value)
        else:
            entries[field.name] = value
    return entries | scope


def _table_entries(rows: Sequence[object]) -> list[Entries]:
    """Every row gets each entry that some row has."""
    table = [entries_of(row) for row in rows]
    blank = dict.fromkeys(name for row in table for name in row)
    return [blank | row for row in table]


def plain(value: Any) -> Any:
    """The same value in JSON's own types. What is not a finite number becomes None."""
    if isinstance(value, str):
        return readable(str.__str__(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        is_table = value and is_dataclass(value[0])
        return [plain(item) for item in (_table_entries(value) if is_table else value)]
    if isinstance(value, Mapping):
        return {readable(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return plain(value.item())
    return plain(entries_of(value)) if is_dataclass(value) else value


def frame_of(rows: Sequence[Row], row_type: type[Row], first: Sequence[str] = ()) -> pd.DataFrame:
    """A table for Python, with nothing withheld. The columns `first` come before the others."""
    declared = {field.name: field for field in fields_of(row_type)}  # type: ignore[arg-type]
    table = _table_entries(rows)
    usual = (
        name for name, field in declared.items() if not field.stored and field.need != Need.NEVER
    )
    names = list(dict.fromkeys([*first, *(table[0] if table else usual)]))
    if not table:
        return pd.DataFrame(np.empty((0, len(names))), columns=names, dtype=object)

    def column(name: str) -> pd.Series:
        # A group such as 1 must not turn into 1.0 beside a missing one, nor None into NaN.
        cells = [_cell(row[name]) for row in table]
        kinds = declared[name].kinds if name in declared else (float,)
        is_label = name == "segment" or (name != "outcome" and {str, int} <= set(kinds))
        keeps_none = float not in kinds or name == "selected"
        has_none = keeps_none and any(cell is None for cell in cells)
        return pd.Series(cells, dtype=object if is_label or has_none else None)

    return pd.DataFrame({name: column(name) for name in names})


def _cell(value: object) -> object:
    if isinstance(value, Text):
        return str.__str__(value)
    return cells_of(value) if is_dataclass(value) else value


def cells_of(row: object) -> Entries:
    """A row as a DataFrame holds it."""
    return {name: _cell(entry) for name, entry in entries_of(row).items()}


class RowReader:
    """Makes typed rows of JSON. An entry that is lacking or of another type is a `TypeError`."""

    def __init__(self, expression_of: Callable[[str], Expression]) -> None:
        self._expression_of = cache(expression_of)

    def row(self, row_type: type[Row], entries: Entries) -> Row:
        if row_type is Scope:
            entries = entries | {"segmented": "segment" in entries}
        values = {}
        for field in fields_of(row_type):  # type: ignore[arg-type]
            if field.stored is Stored.INLINE:
                inner = field.kinds[0]
                given = any(entries.get(part.name) is not None for part in fields_of(inner))
                named = all(part.name in entries for part in fields_of(inner))
                if given or named or inner is Scope:
                    values[field.name] = self.row(inner, entries)
            elif field.name in entries:
                values[field.name] = self._value(field.kinds, entries[field.name], field)
        return row_type(**values)

    def _value(self, kinds: tuple[Any, ...], value: Any, field: Field) -> Any:
        """`value` as the first of `kinds` that fits it."""
        if value is None:
            # An occasional figure that is there, and null, was withheld or could not be worked out.
            if float in kinds and (NoneType not in kinds or (field.stored and str not in kinds)):
                return math.nan
            if NoneType in kinds:
                return None
        for kind in kinds:
            origin, inner = get_origin(kind), get_args(kind)
            if isinstance(kind, ForwardRef) or (origin is Literal and value in inner):
                return value
            if origin in (tuple, list) and isinstance(value, list):
                return origin(self._value(_kinds(inner[0]), item, field) for item in value)
            if origin in (Mapping, dict) and isinstance(value, dict):
                return {key: self._value(_kinds(inner[1]), value[key], field) for key in value}
            if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
                return self.row(kind, value)
            if kind in (Text, Expression) and isinstance(value, str):
                return Text(value) if kind is Text else self._expression_of(value)
            if kind is type(value) or (kind is float and type(value) is int):
                return value
        raise TypeError(f"The entry {field.name} cannot be {value!r}.")

"""The one walk over a result, which keeps of each field what its mark allows."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from proxylens.errors import readable
from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS, Census, Need
from proxylens.report.disclosure.cells import Hidden, Key
from proxylens.report.disclosure.names import Names
from proxylens.results.audit import CandidateRow, Finding, FindingChange
from proxylens.results.entries import Field, fields_of, plain
from proxylens.results.impact import FloorCheck, GroupRow, OutputRatio
from proxylens.results.record import InputFile
from proxylens.results.repair import Price
from proxylens.text import Expression, Figure, Text, Unmarked

Row = TypeVar("Row")
_Unmet = Mapping[Need | None, Literal["all", "figures"]]
"""The needs that a row does not meet, and what it loses of the fields that have them."""
_NO_GROUP: _Unmet = {Need.GROUP: "all", Need.BOTH_GROUPS: "all", Need.ROWS: "all"}

TOO_FEW = Text(f"A group of under {FEWEST_PEOPLE} people shows only its size.")
SECOND = Text(
    "Its own figures are withheld, since with a total they would give away those of under "
    f"{FEWEST_PEOPLE} people."
)
_REASONS = {
    (Need.GROUP, "all"): TOO_FEW,
    (Need.GROUP, "figures"): SECOND,
    (Need.BOTH_GROUPS, "all"): Text(
        f"The reference group has under {FEWEST_PEOPLE} people, so no ratio is shown."
    ),
    (Need.BOTH_GROUPS, "figures"): Text(
        "The reference group's figures are withheld, so no ratio is shown."
    ),
}


def key_of(row: GroupRow | Finding | Price, side: str = "group") -> Key:
    """That of a row's group, or of its reference."""
    segment = None if isinstance(row, Price) else row.scope.segment
    return row.protected, str(getattr(row, side, None)), segment


class Walk:
    """Copies the rows of one result. With no census they are stored ones, whose names stay."""

    def __init__(self, census: Census | None) -> None:
        self.census = census
        self.names = Names(census or Census())
        self.rare_columns = census.rare_columns if census else {}

    def is_rare(self, piece: CandidateRow | FindingChange) -> bool:
        """Whether it singles out too few rows. A new candidate that does not say is taken to."""
        if piece.singled_out is None:
            return self.census is not None and isinstance(piece, CandidateRow)
        return piece.singled_out < FEWEST_ROWS

    def row(self, row: Row, hidden: Hidden, unmet: _Unmet = _NO_GROUP, **tables: Hidden) -> Row:
        """The copy that may be shown. `tables` are fields with hidden groups of their own.

        A row that is about no group or piece meets what the row around it does, which is `unmet`.
        """
        if isinstance(row, CandidateRow | FindingChange):
            unmet = _NO_GROUP if self.is_rare(row) else {}
        elif isinstance(row, GroupRow | Price):
            unmet = _unmet(row, hidden)
        elif isinstance(row, InputFile) and row.text:
            row = replace(row, text=self.names.quoted(row.text))
        values = {}
        for field, blank, is_text in _plan(type(row)):  # type: ignore[arg-type]
            value, need = getattr(row, field.name), field.need
            among, lost = tables.get(field.name, hidden), unmet.get(need)
            if need is None or need is Need.NEVER:
                # A stored result has no secret left, and says privately what it does not know.
                value = value if need and self.census is None else blank
            elif isinstance(value, tuple | list) and all(map(is_dataclass, value)):
                listed = (item for item in value if self._is_listed(item, need, among))
                value = tuple(self.row(item, among, unmet) for item in listed)
            elif value is None:
                value = None if NoneType in field.kinds else blank
            elif _is_lost(field, lost) or (need is Need.TOTAL and hidden.total):
                value = blank
            else:
                value = self._value(value, need, is_text, among, unmet)
                value = blank if value is math.nan else value
            values[field.name] = value
        is_compared = isinstance(row, GroupRow | OutputRatio) and not isinstance(row, FloorCheck)
        if "reason" in values and is_compared:
            reasons = (text for (need, lost), text in _REASONS.items() if unmet.get(need) == lost)
            values["reason"] = next(reasons, values["reason"])
        return type(row)(**values)

    def _is_listed(self, row: Any, need: Need, hidden: Hidden) -> bool:
        if need is Need.COLUMN:
            return row.column not in self.rare_columns
        if need in (Need.GROUP, Need.BOTH_GROUPS):
            return _unmet(row, hidden).get(need) != "all"
        return need is Need.NOTHING

    def _value(self, value: Any, need: Need, is_text: bool, hidden: Hidden, unmet: _Unmet) -> Any:
        """A value that may be shown, as it would be read back from JSON."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str):
            if is_text:
                text = _without_figures(value, hidden)
                text = self.names.text(text) if self.census else text
                if readable(text) == text:
                    return text
                return (Expression if isinstance(text, Expression) else Text)(readable(text))
            return readable(self.names.column(value) if need is Need.COLUMN else str.__str__(value))
        if isinstance(value, float):
            return value if math.isfinite(value) else math.nan
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, tuple | list):
            return tuple(self._value(item, need, is_text, hidden, unmet) for item in value)
        if isinstance(value, Mapping):
            return {
                readable(str(key)): plain(item)
                if isinstance(item, tuple | list)
                else self._value(item, need, is_text, hidden, unmet)
                for key, item in value.items()
            }
        return self.row(value, hidden, unmet) if is_dataclass(value) else value


def _unmet(row: GroupRow | Price, hidden: Hidden) -> _Unmet:
    """A small group loses all that is marked, and a second cell only its figures."""
    group, reference = key_of(row), key_of(row, "reference")
    unmet: dict[Need | None, Literal["all", "figures"]] = {Need.ROWS: "all"}
    if group in hidden:
        unmet[Need.GROUP] = "all" if group in hidden.small else "figures"
    if group in hidden or reference in hidden:
        is_small = group in hidden.small or reference in hidden.small
        unmet[Need.BOTH_GROUPS] = "all" if is_small else "figures"
    return unmet


def _is_lost(field: Field, lost: str | None) -> bool:
    """A label can be a number too, but is no figure."""
    if lost == "figures":
        return str not in field.kinds and (float in field.kinds or int in field.kinds)
    return lost == "all"


def _without_figures(text: str, hidden: Hidden) -> Text:
    if not isinstance(text, Text):
        return Unmarked(text)
    if isinstance(text, Figure):
        about = text.about
        if (about[0], str(about[1]), about[2]) in hidden if about else hidden.total:
            return Text("withheld")
    elif type(text) is not Text:
        return text
    return Text(*(_without_figures(p, hidden) if isinstance(p, Text) else p for p in text.parts))


@cache
def _plan(row_type: type) -> list[tuple[Field, object, bool]]:
    """Each field, what stands for it when it is withheld, and whether it holds texts."""
    plan = []
    for field, declared in zip(fields_of(row_type), fields(row_type), strict=True):
        kinds = field.kinds
        blank: object = () if get_origin(kinds[0]) is tuple and NoneType not in kinds else None
        if field.need is Need.NEVER:
            blank = declared.default
        elif float in kinds and (NoneType not in kinds or (field.stored and str not in kinds)):
            blank = math.nan
        held = [*kinds, *(inner for kind in kinds for inner in get_args(kind))]
        plan.append((field, blank, Text in held or Expression in held))
    return plan

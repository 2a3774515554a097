"""A table whose values are still as stored, and what text files and workbooks share in making one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxylens.errors import InputError, listing, quote
from proxylens.tables.columns import fold_name, locate, row_number
from proxylens.tables.numerals import BLANKS, is_numeral
from proxylens.text import Text, public, say

HEADER_WITHIN = 50
MAX_UNPACKED_BYTES = 2 * 10**9
MAX_PACKING = 100
"""How many times its own size a compressed file may unpack to, once past `_ALWAYS_UNPACKED`."""
_ALWAYS_UNPACKED = 50 * 10**6
_TOTAL = re.compile(r"((?:grand |sub ?-?)?(?:totals?|sum|summe|gesamt))\b.{0,20}", re.IGNORECASE)

Record = tuple[int, list[str]]
"""The number of a line or of a sheet's row, and its cells."""
Batch = tuple[pa.Array, np.ndarray]
"""The cells of some records, one record after another, and the number of each record."""


@dataclass(frozen=True)
class Raw:
    header: list[str]
    positions: dict[str, int]
    column: Callable[[int], pd.Series]
    where: Callable[[int], str] = row_number
    """Names the place of a row, for messages."""
    separator: str | None = None
    """Set for delimited text, in which every value is text."""
    typed_by_hand: bool = False
    """Whether the source can hold titles, totals and stray spaces."""
    notes: tuple[Text, ...] = ()
    lines: np.ndarray | Sequence[int] = ()
    """For each row, the line of the text or the row of the sheet where it starts, from 1."""
    sheet: str = ""
    passed_over: Sequence[list[str]] = ()
    """The rows above the header, and the first rows of a workbook's other sheets."""

    @classmethod
    def of(
        cls, header: list[str], names: Sequence[str], column: Callable[[int], pd.Series]
    ) -> "Raw":
        return cls(header, locate(names, header), column)


class Opening(NamedTuple):
    """The first rows of a file or a sheet, and which of them is the header."""

    rows: list[list[str]]
    skip: int
    """How many rows are above the header."""
    fit: tuple[int, int]
    """How many of the wanted names the header has, and how many titles in all."""

    @classmethod
    def of(cls, rows: list[list[str]], names: Sequence[str]) -> "Opening":
        """The header is the first row with the most `names` in it, and then the most titles."""
        wanted = set(map(fold_name, names))
        titles = [set(map(fold_name, row)) - {""} for row in rows]
        fits = [(len(row & wanted), len(row)) for row in titles]
        return cls(rows, fits.index(max(fits)), max(fits))

    @property
    def header(self) -> list[str]:
        return [cell.strip() for cell in self.rows[self.skip]]

    def positions(self, names: Sequence[str], unit: str) -> dict[str, int]:
        """As `locate`, whose errors list the titles. A person's row must not pass for those."""
        folded = set(map(fold_name, self.header))
        absent = [name for name in names if fold_name(name) not in folded]
        if absent and self._is_record(sure=self.fit[0] == 0):
            raise InputError(
                f"The data has no column {listing(absent)}. Its {unit} {self.skip + 1:,} looks like "
                "a record and not a header. Give it a header that names the columns."
            )
        return locate(names, self.header)

    def _is_record(self, sure: bool) -> bool:
        """Whether the header has numbers, or values that the rows around it have as well."""
        others = [row for row in self.rows if row != self.rows[self.skip]]
        alike = sum(
            is_numeral(title) or any(row[i].strip() == title for row in others if i < len(row))
            for i, title in enumerate(self.header)
            if title
        )
        return alike > 0 if sure else 2 * alike > self.fit[1]

    def notes(self, unit: str) -> list[Text]:
        """A title above the header is passed over. What is as full as a record gets a note."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in self.rows[: self.skip]]
        if not (full := sum(count >= max(self.fit[1] - 1, 2) for count in filled)):
            return []
        line = say("{} {:,}", public(unit), self.skip + 1)
        return [say("Full rows above the header at {}, not read: {:,}.", line, full)]


def is_blank(cells: str) -> bool:
    """Whether a row's cells, joined, say nothing. Dashes alone are a rule, or units that are not given."""
    return not cells.strip().strip("- \t")


def holds_any(texts: pa.ChunkedArray, letters: str) -> bool:
    """False if no text has any of these ASCII letters. It is far quicker than a search of each."""
    stored = (bytes(chunk.buffers()[2] or b"") for chunk in texts.chunks)
    return any(letter in content for content in stored for letter in letters.encode())


def check_unpacked(path: Path, unpacked: int, packed: int) -> None:
    """Refuse a compressed file that would fill the memory. The sizes are in bytes."""
    if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED, MAX_PACKING * packed)):
        raise InputError(
            f"{path} unpacks to more than the limit, which is {MAX_PACKING} times its size and at "
            f"most {MAX_UNPACKED_BYTES // 10**9} GB. Save the table as Parquet or as plain CSV."
        )


def batch_of(records: Iterable[Record]) -> Batch:
    # One flat list, since the garbage collector would walk a list for each row again and again.
    cells: list[str] = []
    numbers = []
    for number, row in records:
        numbers.append(number)
        cells += row
    return pa.array(cells, pa.string()), np.array(numbers, np.int64)


def typed_raw(
    opening: Opening, names: Sequence[str], batches: Iterable[Batch], width: int, unit: str
) -> tuple[Raw, list[pa.ChunkedArray]]:
    """The table of which `batches` hold the header and the rows, and its columns.

    `unit` is "line" or "row".
    """
    positions = opening.positions(names, unit)
    header = opening.header + [""] * (width - len(opening.header))
    parts = [
        ([cells.take(np.arange(i, len(cells), width)) for i in range(width)], numbers)
        for cells, numbers in batches
    ]
    columns = [pa.chunked_array([part[i] for part, _ in parts])[1:] for i in range(width)]
    lines = np.concatenate([numbers for _, numbers in parts])[1:]

    def where(row: int) -> str:
        return f"{unit} {lines[row]:,}"

    raw = Raw(header, positions, lambda i: columns[i].to_pandas(), where, typed_by_hand=True)
    notes = (*opening.notes(unit), *_check_records(raw, columns))
    return replace(raw, notes=notes, lines=lines, passed_over=opening.rows[: opening.skip]), columns


def _check_records(raw: Raw, columns: list[pa.ChunkedArray]) -> list[Text]:
    """Refuse a repeated header, and a last row that is a total or a footnote. Returns notes."""
    trimmed, where = pc.utf8_trim_whitespace, raw.where
    titled = [pc.equal(trimmed(columns[i]), raw.header[i]) for i in raw.positions.values()]
    if titled and (repeat := pc.index(reduce(pc.and_, titled), True).as_py()) >= 0:
        raise InputError(f"The header is repeated at {where(repeat)}. Remove it.")
    if not (count := len(columns[0])):
        return []
    last = [values[count - 1].as_py().strip() for values in columns]
    said = [i for i, cell in enumerate(last) if cell] or [0]
    total = _TOTAL.fullmatch(first := last[said[0]])
    if not (total or (len(said) == 1 and len(columns) > 2 and " " in first)):
        return []
    pairs = zip(columns, last, strict=True)
    shared = [pc.sum(pc.equal(trimmed(values), cell)).as_py() > 1 for values, cell in pairs]
    if shared[said[0]]:
        return []
    ending = f"The data ends at {where(count - 1)} with {quote(total[1]) if total else 'one cell'}"
    # Someone who works at "Total Foods" has values that others have, and only gaps that others have.
    usual_gaps = all(shared[i] for i, cell in enumerate(last) if not cell)
    if usual_gaps and any(shared[i] for i in said if last[i].lower() not in BLANKS):
        note = say("That row is otherwise like the rest, and was read as one of them.")
        return [say("{}. {}", public(ending), note)]
    raise InputError(
        f"{ending}, which looks like a total or a footnote and not a person. Remove that row, or "
        "move it up if it is a person."
    )

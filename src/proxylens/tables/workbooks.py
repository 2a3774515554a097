"""Reading the sheet of an Excel workbook that holds the wanted columns."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.tables.raw import (
    HEADER_WITHIN,
    Opening,
    Raw,
    Record,
    batch_of,
    check_unpacked,
    is_blank,
    typed_raw,
)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 50_000_000
"""In the rectangle from a sheet's first cell to its furthest value."""


def workbook_header(path: Path, names: Sequence[str]) -> list[str]:
    with _opened(path) as book:
        return max(_openings(book, names).values(), key=lambda sheet: sheet.fit).header


def read_workbook(path: Path, names: Sequence[str]) -> Raw:
    """A formula that was never computed is an error once its column is asked for."""
    with _opened(path) as book:
        openings = _openings(book, names)
        title = max(openings, key=lambda title: (openings[title].fit, -openings[title].skip))
        opening = openings[title]
        opening.positions(names, "row")  # An absent column is the first thing to say.
        rivals = [other for other, sheet in openings.items() if sheet.fit[0] == opening.fit[0]]
        if len(rivals) > 1:
            raise InputError(f"The sheets {listing(rivals)} all hold these columns. Keep only one.")
        records, suspects = _records(book[title], opening.skip + 1, _awaits_computing(path))
    uncomputed = _formulas_among(path, title, suspects) if suspects else {}
    width = max([len(opening.header), *(len(row) for _, row in records)])
    records.insert(0, (opening.skip + 1, opening.header))
    padded = ((number, row + [""] * (width - len(row))) for number, row in records)
    raw, _ = typed_raw(opening, names, [batch_of(padded)], width, "row")

    def column(position: int) -> pd.Series:
        if position in uncomputed:
            raise InputError(
                f"Cell {uncomputed[position]} has a formula that was never computed. Open the "
                "workbook in a spreadsheet program, recalculate it and save it."
            )
        return raw.column(position)

    elsewhere = [row for other in openings if other != title for row in openings[other].rows]
    return replace(raw, column=column, sheet=title, passed_over=[*raw.passed_over, *elsewhere])


@contextmanager
def _opened(path: Path, formulas: bool = False) -> Iterator[Any]:
    """The workbook, to be read only: with its cells' results, or else their `formulas`."""
    try:
        import openpyxl
    except ImportError as error:
        raise InputError("Reading .xlsx needs openpyxl: pip install openpyxl") from error
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        check_unpacked(path, unpacked, path.stat().st_size)
        book = openpyxl.load_workbook(
            path, read_only=True, data_only=not formulas, keep_links=False
        )
        with closing(book):
            for sheet in book.worksheets:
                # The size that a sheet states can be too small, and rows would be lost.
                sheet.reset_dimensions()
            yield book
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the zip and XML readers.
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}.") from error


def _openings(book: Any, names: Sequence[str]) -> dict[str, Opening]:
    """The opening of each sheet that has anything in it."""
    openings = {}
    for sheet in book.worksheets:
        rows = [_texts(row) for row in islice(sheet.rows, HEADER_WITHIN)]
        if any(rows):
            openings[sheet.title] = Opening.of(rows, names)
    if not openings:
        raise InputError("The data file is empty.")
    return openings


def _records(sheet: Any, skipped: int, stale: bool) -> tuple[list[Record], set[tuple[int, int]]]:
    """The rows that are not blank; and the row and column of each cell that may lack its result."""
    # For the result of a formula, openpyxl stores nothing and XlsxWriter stores 0.
    stand_ins = (None, 0) if stale else (None,)
    records: list[Record] = []
    suspects: set[tuple[int, int]] = set()
    width = seen = 0
    for number, cells in enumerate(islice(sheet.rows, skipped, None), skipped + 1):
        if not cells:
            continue
        row = _texts(cells)
        width, seen = max(width, len(row)), seen + len(cells)
        if seen > MAX_CELLS or (row and number * width > MAX_CELLS):
            raise InputError(
                f"The sheet reaches row {number:,} and column {max(width, len(cells)):,}; the limit "
                f"is {MAX_CELLS:,} cells. Delete the rows and columns beyond the table."
            )
        if not is_blank("".join(row)):
            records.append((number, row))
        suspects.update(
            (number, cell.column)
            for cell in cells
            if cell.value in stand_ins and cell.data_type == "n" and hasattr(cell, "column")
        )
    return records, suspects


def _awaits_computing(path: Path) -> bool:
    """Whether it has formulas, and asks the program that opens it to compute them all."""
    with zipfile.ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        asks = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
        return bool(asks) and any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts)


def _formulas_among(path: Path, title: str, suspects: set[tuple[int, int]]) -> dict[int, str]:
    """By the position of its column, the first of these cells that has a formula."""
    found: dict[int, str] = {}
    with _opened(path, formulas=True) as book:
        for cells in islice(book[title].rows, max(suspects)[0]):
            for cell in cells:
                if cell.data_type == "f" and (cell.row, cell.column) in suspects:
                    found.setdefault(cell.column - 1, cell.coordinate)
    return found


def _texts(cells: Sequence[Any]) -> list[str]:
    """A row as text, without the empty cells at its end."""
    texts = ["" if cell.value is None else _text(cell.value) for cell in cells]
    while texts and not texts[-1].strip():
        texts.pop()
    return texts


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value).removesuffix(" 00:00:00")
    if value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    # With an exponent, a number that Excel holds as such cannot pass for 1.234 thousand.
    return repr(value) if "e" in repr(value) else f"{value!r}e0"

"""Writing a table in the format that its file name says."""

import gzip
import io
import re
from collections.abc import Mapping
from itertools import accumulate, chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxylens.errors import InputError
from proxylens.files import PathLike
from proxylens.tables.parquet import PARQUET_SUFFIXES
from proxylens.tables.raw import Raw, holds_any
from proxylens.tables.spellings import as_text
from proxylens.tables.workbooks import WORKBOOK_SUFFIXES

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", *PARQUET_SUFFIXES)
_ROWS_AT_ONCE = 10_000


def is_delimited(path: PathLike) -> bool:
    return Path(path).suffix.lower() not in (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)


def check_table_name(path: PathLike) -> None:
    if not Path(path).name.lower().endswith(_SUFFIXES):
        raise InputError(
            f"Cannot tell the format of {path}. End it in {', '.join(_SUFFIXES[:-1])}."
        )


def table_bytes(frame: pd.DataFrame, name: str, separator: str = ",") -> bytes:
    """The content of a file with this name, or this suffix."""
    if not name.endswith((".xlsx", *PARQUET_SUFFIXES)):
        content = _delimited(frame, "\t" if ".tsv" in name else separator)
        return gzip.compress(content) if name.endswith(".gz") else content
    try:
        return _workbook(frame) if name.endswith(".xlsx") else frame.to_parquet(index=False)
    except Exception as error:  # The libraries' own messages quote cells, which may be names.
        raise InputError(
            f"Cannot write {name}; try CSV. Parquet needs a title and one type for each column. A "
            "workbook needs openpyxl, at most 1,048,575 rows, no time zone and no control character."
        ) from error


def _delimited(frame: pd.DataFrame, separator: str) -> bytes:
    """What `to_csv` gives, several times as fast. Arrow's own writer would quote every cell."""
    join, columns = pc.binary_join_element_wise, []
    for title, values in frame.items():
        parts = (part.astype("string[pyarrow]") for part in (pd.Series([title]), values))
        cells = pa.table([pd.concat(parts)], [""])[0].cast(pa.string()).fill_null("")
        if holds_any(cells, special := f'"\r\n{separator}'):
            quoted = join('"', pc.replace_substring(cells, '"', '""'), '"', "")
            cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
        columns.append(cells)
    blocks = pa.table(columns, names=[""] * len(columns)).to_batches(_ROWS_AT_ONCE)
    lines = (join(*block.columns, separator).to_pylist() for block in blocks)
    return b"".join("\n".join([*block, ""]).encode() for block in lines)


def _workbook(frame: pd.DataFrame) -> bytes:
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        frame.to_excel(book, index=False)
        for cell in chain.from_iterable(book.book.active.iter_rows()):
            # Text that starts with "=" would become a formula, and Excel keeps only 15 digits.
            if cell.data_type == "f" or (isinstance(cell.value, int) and abs(cell.value) >= 1e15):
                cell.value, cell.data_type = str(cell.value), "s"
    return file.getvalue()


def edited_text(text: str, raw: Raw, cells: Mapping[tuple[int, int], float], mark: str) -> str:
    """The text that `raw` was read from, with new numbers by row and column, and this decimal mark."""
    starts = [0, *accumulate(map(len, io.StringIO(text, newline="")))]
    separator = re.escape(raw.separator or ",")
    field = rf'(?:"(?:[^"]|"")*"|[^{separator}\r\n]*)'
    # From the end, so that the lines before it stay where they start.
    for (row, position), value in sorted(cells.items(), reverse=True):
        pattern = re.compile(rf"(?: *{field}{separator}){{{position}}} *({field})")
        old = pattern.match(text, starts[raw.lines[row] - 1])
        assert old is not None
        padded = raw.column(position).str.contains(rf"\{mark}\d*0$").any()
        decimals = len(old[1].strip('" ').partition(mark)[2]) if padded else 0
        new = f"{value:.{decimals}f}" if round(value, decimals) == value else as_text(value)
        new = new.replace(".", mark)
        new = f'"{new}"' if old[1].startswith('"') or mark == raw.separator else new
        text = text[: old.start(1)] + new + text[old.end(1) :]
    return text


def edited_workbook(content: bytes, raw: Raw, cells: Mapping[tuple[int, int], float]) -> bytes:
    """The workbook that `raw` was read from, with new numbers by row and column."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content))
    sheet = book[raw.sheet]
    # openpyxl keeps a formula or its result, and the table cannot be read without the results.
    for results in openpyxl.load_workbook(io.BytesIO(content), data_only=True)[raw.sheet].rows:
        for result in results:
            if (cell := sheet[result.coordinate]).data_type == "f":
                cell.value, cell.data_type = result.value, result.data_type
    for (row, position), value in cells.items():
        sheet.cell(raw.lines[row], position + 1, value)
    book.save(file := io.BytesIO())
    return file.getvalue()

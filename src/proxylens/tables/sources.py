"""Getting the named columns out of a file or a table, with their values still as stored."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from proxylens.errors import InputError, listing, quote
from proxylens.tables.columns import fold_name, locate
from proxylens.tables.parquet import ParquetFiles, is_parquet

HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"(grand |sub ?-?)?(totals?|sum|summe|gesamt)\b.{0,20}", re.IGNORECASE)


@dataclass(frozen=True)
class Raw:
    header: list[str]
    positions: dict[str, int]
    column: Callable[[int], pd.Series]
    where: Callable[[int], str]
    """Names the place of a row, for messages."""
    separator: str | None = None
    """Set for delimited text, in which every value is text."""
    typed_by_hand: bool = False
    """Whether the source can hold titles, totals and stray spaces."""
    notes: tuple[str, ...] = ()


def is_dask_frame(data: Any) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def read_raw(data: Any, names: Sequence[str], encoding: str) -> Raw:
    if is_parquet(data):
        return _read_parquet(ParquetFiles(data), names)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        return _read_file(Path(data), names, encoding)
    if isinstance(data, pd.DataFrame):
        header = [str(title) for title in data.columns]
        return Raw(header, locate(names, header), lambda i: data.iloc[:, i], _row_number)
    if is_dask_frame(data):
        raise InputError("Only audit, repair and impact take a Dask DataFrame. Compute it first.")
    table = narwhals.from_native(data, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"data must be a pandas, polars or Arrow table, or a path, not {type(data).__name__}. "
            "Columns are matched by name, so it needs a header."
        )
    header = table.columns
    return Raw(header, locate(names, header), lambda i: table[header[i]].to_pandas(), _row_number)


def _row_number(row: int) -> str:
    return f"row {row + 1:,}"


def _read_file(path: Path, names: Sequence[str], encoding: str) -> Raw:
    if not path.is_file():
        raise InputError(f"There is no data file {path}.")
    with reading(path, encoding):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, names)
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
        return _read_text(content.decode(encoding).removeprefix("\ufeff"), names)


@contextmanager
def reading(path: Path, encoding: str = "utf-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as CSV in UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except (OSError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _read_parquet(files: ParquetFiles, names: Sequence[str]) -> Raw:
    def column(position: int) -> pd.Series:
        return files.column(files.header[position]).to_pandas()

    return Raw(files.header, locate(names, files.header), column, files.where, notes=files.notes)


def _fit(cells: Iterable[str], names: Sequence[str]) -> tuple[int, int]:
    """How well a row would serve as the header: by the names in it, then by its width."""
    folded = {fold_name(cell) for cell in cells} - {""}
    return len(folded & set(map(fold_name, names))), len(folded)


def _read_text(text: str, names: Sequence[str]) -> Raw:
    if "\0" in text:
        raise UnicodeError
    opening = list(islice(io.StringIO(text, newline=""), HEADER_WITHIN))
    rows = [
        (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), skip, separator)
        for skip, line in enumerate(opening)
        for separator in _SEPARATORS
    ]
    if not text.strip():
        raise InputError("The data file is empty.")
    cells, skip, separator = max(rows, key=lambda row: _fit(row[0], names))
    header = [cell.strip() for cell in cells]
    positions = locate(names, header)
    body = text[sum(map(len, opening[: skip + 1])) :]

    def records() -> Iterable[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(body, newline=""), delimiter=separator, skipinitialspace=True
        )
        return ((skip + 1 + reader.line_num, row) for row in reader if "".join(row).strip())

    def where(row: int) -> str:
        return f"line {next(islice(records(), row, None))[0]:,}"

    try:
        columns = _split_regular(body, separator, len(header))
    except pa.ArrowInvalid:
        columns = _split_ragged(records(), len(header))
    return _grid(header, positions, columns, where, separator)


def _split_regular(body: str, separator: str, width: int) -> list[pa.Array]:
    if f'{separator} "' in body:
        raise pa.ArrowInvalid  # Arrow would take a quote after a space for part of the value.
    titles = [str(i) for i in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=titles),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(titles, pa.string())),
    ).columns


def _split_ragged(records: Iterable[tuple[int, list[str]]], width: int) -> list[pa.Array]:
    rows = []
    for line, row in records:
        if len(row) < width or "".join(row[width:]).strip():
            raise InputError(
                f"Line {line:,} of the data has {len(row)} field{'s' * (len(row) > 1)} where the "
                f"header has {width}. It starts with {quote(row[0][:40])}. Mend or remove it."
            )
        rows.append(row)
    return [pa.array([row[i] for row in rows], pa.string()) for i in range(width)]


def _read_workbook(path: Path, names: Sequence[str]) -> Raw:
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    except ImportError as error:
        raise InputError("Reading .xlsx needs openpyxl: pip install openpyxl") from error
    except Exception as error:  # A damaged workbook can fail anywhere in the zip and XML readers.
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}.") from error
    best = {
        title: max(
            (_fit(map(str, sheet.iloc[i]), names), -i) for i in range(len(sheet[:HEADER_WITHIN]))
        )
        for title, sheet in sheets.items()
        if len(sheet)
    }
    if not best:
        raise InputError("The data file is empty.")
    title = max(best, key=lambda title: best[title])
    sheet, skip = sheets[title], -best[title][1]
    header = [str(cell).strip() for cell in sheet.iloc[skip]]
    positions = locate(names, header)
    if len(rivals := [other for other in best if best[other][0][0] == best[title][0][0]]) > 1:
        raise InputError(f"The sheets {listing(rivals)} all hold these columns. Keep only one.")
    body = sheet[skip + 1 :].map(_cell_text)
    filled = np.flatnonzero((body != "").any(axis=1))
    columns = [pa.array(body[i].tolist(), pa.string()) for i in body.columns]
    return _grid(header, positions, columns, lambda row: f"row {filled[row] + skip + 2:,}", None)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        # With an exponent, a number that Excel holds as such cannot pass for 1.234 thousand.
        return "" if np.isnan(cell) else repr(cell) + "e0" * ("e" not in repr(cell))
    return str(cell).strip().removesuffix(" 00:00:00")


def _grid(
    header: list[str],
    positions: dict[str, int],
    columns: list[pa.Array],
    where: Callable[[int], str],
    separator: str | None,
) -> Raw:
    """Trim a grid of text, drop its blank rows, and refuse rows that are not records."""
    columns = [pc.utf8_trim_whitespace(values) for values in columns]
    filled = sum(pc.not_equal(values, "").to_numpy(zero_copy_only=False) for values in columns)
    if not np.all(filled):
        columns = [values.filter(np.asarray(filled) > 0) for values in columns]
    repeats = np.logical_and.reduce(
        [pc.equal(columns[i], header[i]).to_numpy(zero_copy_only=False) for i in positions.values()]
    )
    if positions and repeats.any():
        raise InputError(f"The header is repeated at {where(int(repeats.argmax()))}. Remove it.")
    if count := len(columns[0]):
        last = [values[count - 1].as_py() for values in columns]
        said = [(cell, values) for cell, values in zip(last, columns, strict=True) if cell]
        cell, values = said[0]
        alone = len(said) == 1 and len(columns) > 2 and " " in cell
        if (alone or _TOTAL.fullmatch(cell)) and pc.sum(pc.equal(values, cell)).as_py() == 1:
            raise InputError(
                f"The data ends at {where(count - 1)} with {quote(cell[:60])}, which looks like a "
                "total or a footnote and not a person. Remove that row."
            )
    return Raw(header, positions, lambda i: columns[i].to_pandas(), where, separator, True)

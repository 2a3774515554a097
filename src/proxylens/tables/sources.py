"""Getting the named columns out of a file or a table, with their values still as stored."""

import csv
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import narwhals
import pandas as pd
import pyarrow as pa

from proxylens.errors import InputError
from proxylens.files import paths_among
from proxylens.tables.columns import locate, row_number
from proxylens.tables.delimited import read_delimited, text_header
from proxylens.tables.parquet import ParquetFiles, is_parquet
from proxylens.tables.raw import Raw
from proxylens.tables.workbooks import read_workbook, workbook_header


def is_dask_frame(data: object) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def read_header(data: Any, names: Sequence[str], encoding: str) -> list[str]:
    """The titles of the data's columns. In a file, `names` help to tell which line has them."""
    if is_parquet(data):
        return ParquetFiles(data).header
    if not paths_among(data):
        return [str(title) for title in getattr(data, "column_names", getattr(data, "columns", ()))]
    with _reading(path := Path(data), encoding):
        if _is_workbook(path):
            return workbook_header(path, names)
        return text_header(path, names, encoding)


def read_raw(data: Any, names: Sequence[str], encoding: str) -> Raw:
    """Open a file or a table of any kind, and find the columns with these `names` in it."""
    if is_parquet(data):
        return _read_parquet(ParquetFiles(data), names)
    if paths_among(data):
        with _reading(path := Path(data), encoding):
            if _is_workbook(path):
                return read_workbook(path, names)
            return read_delimited(path, names, encoding)
    if isinstance(data, pd.DataFrame):
        header = [str(title) for title in data.columns]
        return Raw(header, locate(names, header), lambda i: data.iloc[:, i], row_number)
    if is_dask_frame(data):
        raise InputError("Only audit, repair and impact take a Dask DataFrame. Compute it first.")
    table = narwhals.from_native(data, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"data must be a pandas, polars or Arrow table, or a path, not {type(data).__name__}. "
            "Columns are matched by name, so it needs a header."
        )
    header = table.columns
    return Raw(header, locate(names, header), lambda i: table[header[i]].to_pandas(), row_number)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def _reading(path: Path, encoding: str) -> Iterator[None]:
    """Turns whatever goes wrong in reading a file into an error that names it."""
    try:
        if not path.is_file():
            raise InputError(f"There is no data file {path}.")
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as CSV in UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except MemoryError:
        raise
    except (OSError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _read_parquet(files: ParquetFiles, names: Sequence[str]) -> Raw:
    def column(position: int) -> pd.Series:
        return files.column(files.header[position]).to_pandas()

    return Raw(files.header, locate(names, files.header), column, files.where, notes=files.notes)

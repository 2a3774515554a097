"""Writing a table in the format that its file name says."""

import gzip
import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from proxylens.errors import InputError
from proxylens.files import PathLike, Written, write_whole
from proxylens.tables.parquet import PARQUET_SUFFIXES

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", *PARQUET_SUFFIXES)


def is_delimited(path: PathLike) -> bool:
    return Path(path).suffix.lower() not in (".xlsx", ".xlsm", *PARQUET_SUFFIXES)


def check_table_name(path: PathLike) -> None:
    if not Path(path).name.lower().endswith(_SUFFIXES):
        raise InputError(
            f"Cannot tell the format of {path}. End it in {', '.join(_SUFFIXES[:-1])}."
        )


def write_table(frame: pd.DataFrame, path: PathLike, inputs: Iterable[PathLike]) -> Written:
    return write_whole(path, table_bytes(frame, Path(path).name.lower()), inputs)


def table_bytes(frame: pd.DataFrame, name: str) -> bytes:
    """The content of a file with this name, or this suffix."""
    if name.endswith(PARQUET_SUFFIXES):
        content = frame.to_parquet(index=False)
    elif name.endswith(".xlsx"):
        content = _workbook(frame)
    else:
        content = frame.to_csv(
            index=False, sep="\t" if ".tsv" in name else ",", lineterminator="\n"
        ).encode()
    return gzip.compress(content) if name.endswith(".gz") else content


def _workbook(frame: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    try:
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            frame.to_excel(book, index=False)
            for row in book.book.active.iter_rows():
                for cell in row:
                    # openpyxl would turn text that starts with "=" into a formula.
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    except Exception as error:  # A missing openpyxl, too many rows, or a character that Excel bars.
        raise InputError(f"Cannot write this table as .xlsx: {error}") from error
    return file.getvalue()

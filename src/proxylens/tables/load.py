"""From a file or a table to the columns that a model and the options name."""

import csv
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa

from proxylens.errors import InputError, listing
from proxylens.files import paths_among
from proxylens.tables.columns import Column, Table, locate, with_missing
from proxylens.tables.delimited import opening_of, read_delimited
from proxylens.tables.doubts import Known, checked
from proxylens.tables.parquet import ParquetFiles, is_parquet
from proxylens.tables.raw import Raw
from proxylens.tables.spellings import as_texts
from proxylens.tables.statistical import PROGRAMS, read_statistical
from proxylens.tables.values import Converter, missing_notes
from proxylens.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook, workbook_header


def load_table(
    data: object,
    columns: Sequence[Column],
    *,
    encoding: str = "utf-8",
    missing: object = None,
    tidy: bool = True,
    everything: bool = False,
    partial: bool = False,
    weights: Mapping[str, np.ndarray] | None = None,
    where: Callable[[int], str] | None = None,
) -> Table:
    """Read `columns` from `data`. Where a name comes twice, the first says what is expected.

    Categories are respelt as the model knows them. With `tidy`, there are notes and doubts on them.
    `missing` is the user's option, and holds for every column that is read.
    With `everything`, the data's other columns are read too, and all keep the data's order.
    With `partial`, the data is one block of a table, and nothing is reported or guessed from it.
    `weights` has, for each of the data's columns, how many rows each value stands for.
    `where` names the place of a row, for a table that was itself read from a file.
    """
    wanted = list({column.name: column for column in reversed(columns)}.values())[::-1]
    raw = read_raw(data, [column.name for column in wanted], encoding)
    if where:
        raw = replace(raw, where=where)
    if everything:
        raw = replace(raw, positions=_with_others(raw))
        named = {column.name: column for column in wanted}
        wanted = [named.get(name, Column(name)) for name in raw.positions]
    rows = len(raw.column(next(iter(raw.positions.values()), 0)))
    if not rows:
        raise InputError("The data has no rows.")
    wanted = with_missing(wanted, missing)
    converter = Converter(raw, wanted, partial)
    converted = {column.name: converter.convert(column) for column in wanted}
    frame = pd.DataFrame(converted, index=pd.RangeIndex(rows), copy=False)
    if raw.typed_by_hand:
        _refuse_totals(frame, raw)
    matched = {name: raw.header[position] or name for name, position in raw.positions.items()}
    table = Table(
        frame,
        tuple(raw.header),
        matched,
        (*raw.notes, *(() if weights else missing_notes(converter.blanked, matched))),
        path=next(iter(paths_among(data)), None),
        from_text=raw.typed_by_hand,
        where=raw.where,
        blanked=converter.blanked,
        respelt=converter.respelt,
        weights=weights or {},
    )
    if partial or not tidy:
        return table
    return checked(table, {column.name: Known.of(column) for column in wanted})


def _with_others(raw: Raw) -> dict[str, int]:
    taken = set(raw.positions.values())
    others = locate([t for i, t in enumerate(raw.header) if t and i not in taken], raw.header)
    # A column with values and no title, such as a saved index, is named by its position.
    untitled = (i for i, title in enumerate(raw.header) if not title)
    others |= {f"column {i + 1}": i for i in untitled if any(as_texts(raw.column(i)).str.strip())}
    return dict(sorted((raw.positions | others).items(), key=lambda item: item[1]))


def _refuse_totals(frame: pd.DataFrame, raw: Raw) -> None:
    """Catch a last row of sums that has no label to give it away."""
    above, last = frame[:-1], frame[-1:]
    summed = [
        name
        for name, values in frame.select_dtypes("number").items()
        if (values[:-1] > 0).sum() > 4
        and values.min() >= 0
        and np.isclose(values[:-1].sum(), values.iloc[-1], rtol=1e-4)
    ]
    if not summed:
        return
    # In a sparse column one person can have as much as all the others. That person's group and
    # decision are then ones that others have too.
    dense = any((above[name] > 0).sum() > max(len(above) / 2, 20) for name in summed)
    ordinary = any(
        above[name].isin(last[name].dropna()).any() and above[name].nunique() > 1
        for name in frame
        if name not in summed
    )
    if dense or not ordinary:
        raise InputError(
            f"The data ends at {raw.where(len(frame) - 1)} with the sum of {listing(summed, 3)}, "
            "which looks like a total and not a person. Remove that row."
        )


def is_dask_frame(data: object) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def read_header(data: Any, names: Sequence[str], encoding: str) -> list[str]:
    """The titles of the data's columns. In a file, `names` help to tell which line has them."""
    if is_parquet(data):
        return ParquetFiles(data).header
    if not paths_among(data):
        return [str(title) for title in getattr(data, "column_names", getattr(data, "columns", ()))]
    with _reading(path := Path(data), encoding):
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return workbook_header(path, names)
        if path.suffix.lower() in PROGRAMS:
            return read_statistical(path, (), encoding).header
        return opening_of(path, names, encoding)[0].header


def read_raw(data: Any, names: Sequence[str], encoding: str, keep_empty: bool = False) -> Raw:
    """Open a file or a table of any kind, and find the columns with these `names` in it.

    With `keep_empty`, a text file's rows of empty cells are rows.
    """
    if is_parquet(data):
        files = ParquetFiles(data)
        raw = Raw.of(files.header, names, lambda i: files.column(files.header[i]).to_pandas())
        return replace(raw, where=files.where, notes=files.notes)
    if paths_among(data):
        with _reading(path := Path(data), encoding):
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                return read_workbook(path, names)
            if path.suffix.lower() in PROGRAMS:
                return read_statistical(path, names, encoding)
            return read_delimited(path, names, encoding, keep_empty)
    if isinstance(data, pd.DataFrame):
        return Raw.of(list(map(str, data.columns)), names, lambda i: data.iloc[:, i])
    if is_dask_frame(data):
        raise InputError("Only audit, repair and impact take a Dask DataFrame. Compute it first.")
    table = narwhals.from_native(data, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"data must be a pandas, polars or Arrow table, or a path, not {type(data).__name__}. "
            "Columns are matched by name, so it needs a header."
        )
    return Raw.of(table.columns, names, lambda i: table[table.columns[i]].to_pandas())


def stored_frame(data: object, raw: Raw) -> pd.DataFrame:
    """Every column of the data that `raw` was read from, as it is there."""
    if isinstance(data, pd.DataFrame):
        return data
    if is_parquet(data):
        files = ParquetFiles(data)
        table = pa.table({title: files.column(title) for title in files.header})
        # Arrow's types keep whole numbers beside gaps. pandas cannot read its other ones back.
        kinds = filter(pa.types.is_primitive, table.schema.types)
        return table.to_pandas(types_mapper={kind: pd.ArrowDtype(kind) for kind in kinds}.get)
    columns = [raw.column(position) for position in range(len(raw.header))]
    if raw.sheet:
        # Without the exponent that marks a workbook's own numbers.
        columns = [c.str.replace(r"^(-?\d+\.\d+)e0$", r"\1", regex=True) for c in columns]
    return pd.concat(columns, axis=1).set_axis(raw.header, axis=1)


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

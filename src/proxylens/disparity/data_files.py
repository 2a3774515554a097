"""Repairing a data file, and leaving the columns that are not repaired as they were written."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from proxylens.disparity import data_repair
from proxylens.disparity.remover import DisparateImpactRemover
from proxylens.errors import InputError, listing, quote
from proxylens.folders import is_pattern
from proxylens.groups import attribute_columns, attribute_names, intersection, read_attribute
from proxylens.tables import Column, is_number, load_table, numbers
from proxylens.tables.parquet import PARQUET_SUFFIXES
from proxylens.tables.write import is_delimited, write_table


class RepairedFile:
    def __init__(
        self, remover: DisparateImpactRemover, path: Path, label: str | None, encoding: str
    ) -> None:
        self._remover, self._path, self._label, self._encoding = remover, path, label, encoding
        if path.is_dir() or is_pattern(path):
            raise InputError(
                f"repair-data takes one file, and {path} stands for several. Fit it on one with "
                "--save, and give that to the others with --load."
            )
        self._names = attribute_names(remover.protected)
        fitted = getattr(remover, "columns_", None)
        named = [
            Column(name)
            for name in (label, remover.row_id, *([] if fitted else remover.keep or ()))
            if name
        ]
        known = [
            Column(
                one.name,
                "any" if one.categories is None else "category",
                tuple(one.categories or ()),
            )
            for one in fitted or ()
        ]
        self._columns = [*known, *attribute_columns(self._names, path), *named]
        self._table = load_table(path, self._columns, encoding=encoding, everything=True)
        frame = self._table.frame
        # A gap must not turn a column of whole numbers into one of fractions.
        whole = [
            name
            for name in frame.select_dtypes(float)
            if frame[name].isna().any() and (frame[name].dropna() % 1 == 0).all()
        ]
        self._frame = frame.astype(dict.fromkeys(whole, "Int64"))
        if fitted is None:
            remover.keep = [*(remover.keep or ()), *_index_columns(path)]
            remover.fit(self._frame)
        self._repaired = [column.name for column in remover.columns_]
        if label and not self._table.aliases([label]).isdisjoint(self._repaired):
            raise InputError(
                f"This fitted repair changes {quote(label)}, so that cannot be the label. "
                "Fit it again with --label."
            )
        if not self._repaired:
            raise InputError("Every column is protected or kept, so there is nothing to repair.")
        self._after = remover.transform(self._frame)

    def write(self, output: Path) -> None:
        table = self._table
        kept = self._as_stored(is_delimited(output))
        columns = {
            table.matched[name]: self._tidied(name)
            if name in self._repaired
            else kept[table.matched[name]]
            for name in self._frame
        }
        write_table(pd.DataFrame(columns), output, [self._path])

    def _as_stored(self, to_text: bool) -> dict[str, pd.Series]:
        """Each column as the file has it, as far as the output's format allows."""
        table = self._table
        if not table.from_text:
            stored = pyarrow.parquet.read_table(self._path)
            return dict(stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True).items())
        verbatim = [
            Column(title, "category") for title in table.matched.values() if title in table.header
        ]
        raw = load_table(self._path, verbatim, encoding=self._encoding, everything=True).frame
        columns = {}
        for name, typed in self._frame.items():
            text = raw[table.matched[name]]
            # Text keeps its spelling, unless its decimal mark would clash with the repaired columns'.
            same = (
                to_text
                and is_delimited(self._path)
                and not (is_number(typed) and text.astype(str).str.contains(",").any())
            )
            too_long = is_number(typed) and (np.abs(numbers(typed)) >= 2**53).any()
            columns[table.matched[name]] = text if same or too_long else typed
        return columns

    def _tidied(self, name: str) -> pd.Series:
        """A repaired column without the rounding noise of a midpoint, such as 75.41499999999999."""
        values = self._after[name]
        if values.dtype != "float64":
            return values
        moved = values != self._frame[name]
        return values.mask(moved, values[moved].map(lambda number: float(f"{number:.15g}")))

    def report(self, favorable: Any) -> data_repair.DataRepair:
        """With `favorable`, the report has the fairness and utility curves."""
        remover, table = self._remover, self._table
        before, after = self._frame[self._repaired], self._after[self._repaired]
        attributes = [read_attribute(name, table, compared=False) for name in self._names]
        attribute = intersection(attributes) if len(attributes) > 1 else attributes[0]
        tables = {
            "movement": data_repair.movement(before, after),
            "guessing": data_repair.guessing(before, after, attribute, remover.random_state),
        }
        if favorable is not None and self._label:
            tables["curves"] = data_repair.curves(
                remover, self._frame, attribute, self._label, favorable
            )
        notes = [*table.notes, *(note for one in attributes for note in one.notes)]
        if remover.small_groups_:
            notes.append(
                f"Too few rows to repair, so left as they are: {listing(remover.small_groups_)}."
            )
        if attribute.sizes[-1]:
            notes.append(f"Rows with no group, left as they are: {attribute.sizes[-1]:,}.")
        if not remover.keep:
            notes.append(
                "No --label or --keep was given, so every other column "
                "was repaired, an outcome or an id included."
            )
        if others := [name for name in self._frame if name not in self._repaired]:
            notes.append(f"Left as they are: {', '.join(map(quote, others))}.")
        settings = {
            key: value for key, value in remover.get_params().items() if key != "drop_protected"
        }
        result = data_repair.DataRepair(
            tables, {"data": table.summary(), "settings": settings, "notes": notes}
        )
        result._inputs = (self._path,)
        return result


def _index_columns(path: Path) -> list[str]:
    """The columns of a Parquet file that pandas saved as its index. They identify rows."""
    stored = (
        pyarrow.parquet.read_schema(path).pandas_metadata
        if path.suffix.lower() in PARQUET_SUFFIXES
        else None
    )
    names = (stored or {}).get("index_columns", ())
    return [
        name for name in names if isinstance(name, str) and not name.startswith("__index_level_")
    ]

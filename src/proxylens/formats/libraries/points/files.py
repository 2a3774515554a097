"""Tables of points as CSV files, workbooks and DataFrames."""

import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.errors import InputError
from proxylens.formats.libraries.points.bins import bin_text
from proxylens.formats.model_file import Files, ModelFile
from proxylens.formats.options import ModelOptions
from proxylens.tables import Column, load_table
from proxylens.tables.columns import locate
from proxylens.tables.write import table_bytes

_COLUMNS = (Column("variable", "category"), Column("bin", "category"), Column("points", "number"))
_HEADER = re.compile(
    rb"^"
    + b"".join(
        rb"(?=(.*[,;\t|])?\W*%b[\"' ]*([,;\t|\r]|$))" % one.name.encode() for one in _COLUMNS
    ),
    re.IGNORECASE | re.MULTILINE,
)


def titles_in(table: pd.DataFrame) -> dict[str, Any]:
    """The table's own titles of the columns "variable", "bin" and "points"."""
    try:
        positions = locate([one.name for one in _COLUMNS], list(map(str, table)))
    except InputError as error:
        raise InputError(
            "A DataFrame that is given as the model must be a table of points, with the columns "
            "variable, bin and points. The model comes first, and then the data."
        ) from error
    return {name: table.columns[position] for name, position in positions.items()}


def read_points(table: pd.DataFrame) -> pd.DataFrame:
    """Just the columns "variable", "bin" and "points", with rows numbered from 0."""
    own = pd.DataFrame({name: table[title].to_numpy() for name, title in titles_in(table).items()})
    return own.assign(points=load_table(own, _COLUMNS[2:]).frame["points"])


def joined(model: Any) -> Any:
    """scorecardpy's scorecard, a mapping with a table for each variable, as one table."""
    parts = list(model.values()) if isinstance(model, dict) else []
    if parts and all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, ignore_index=True)
    return model


def _load(suffix: str, content: bytes, options: ModelOptions) -> ModelFile:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"points{suffix}").write_bytes(content)
        try:
            table = load_table(
                path, _COLUMNS, encoding=options.encoding, everything=True, tidy=False
            )
        except InputError as error:
            reason = re.sub(r"\b([Tt]he) data( file)?\b", r"\1 table", str(error))
            raise InputError(
                f"Cannot read the model as a table of points. {reason.replace(str(path), 'It')}"
            ) from error
    # A saved index has no title.
    titles = [
        title if title in table.header else "" for title in map(table.matched.get, table.frame)
    ]
    return ModelFile(table.frame.set_axis(titles, axis=1))


def _dump(suffix: str, table: pd.DataFrame, original: ModelFile | None) -> bytes:
    written, title = table.copy(), titles_in(table)["bin"]
    written[title] = list(map(bin_text, table[title]))
    return table_bytes(written, suffix)


TEXT = Files(
    name="a table of points",
    suffixes=(".csv",),
    is_kind_of=lambda content: _HEADER.search(content[:10_000].replace(b"\0", b"")),
    load=partial(_load, ".csv"),
    dump=partial(_dump, ".csv"),
)
WORKBOOK = Files(
    name="a table of points",
    suffixes=(".xlsx",),
    is_kind_of=lambda content: content.startswith(b"PK") and b"xl/workbook" in content,
    load=partial(_load, ".xlsx"),
    dump=partial(_dump, ".xlsx"),
    extra="excel",
)

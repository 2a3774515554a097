"""Tables of points as CSV files, workbooks and DataFrames."""

import re
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.libraries.points.bins import bin_text
from proxylens.formats.model_file import Files, ModelFile
from proxylens.options import ModelOptions
from proxylens.tables import Column, fold_name, is_number, load_table
from proxylens.tables.load import read_header, read_raw
from proxylens.tables.numerals import marks_shown
from proxylens.tables.write import edited_text, edited_workbook, table_bytes
from proxylens.text import say

_TITLES = {
    "variable": "variable variable_name var var_name feature feature_name characteristic "
    "predictor predictors name",
    "bin": "bin bins binning bin_label attribute value range interval band bucket category map",
    "points": "points point score scores scorecard_points score_points partial_score",
}
"""The titles that each column goes by."""
_HEADER = re.compile(
    b"^"
    + b"".join(
        rb"(?=(.*[,;\t|])?\W*(%b)[\"' ]*([,;\t|\r]|$))"
        % titles.replace(" ", "|").replace("_", "[ _-]").encode()
        for titles in _TITLES.values()
    ),
    re.IGNORECASE | re.MULTILINE,
)
_BASE_POINTS = re.compile(r"(base|start)[\s_-]?(points?|score)\b", re.IGNORECASE)
_BASE = re.compile(rf"{_BASE_POINTS.pattern}|base|\(?intercept\)?|const(ant)?", re.IGNORECASE)


def titles_in(header: Iterable[Any]) -> dict[str, Any]:
    """A table's own titles of the columns "variable", "bin" and "points". Those very names win."""
    found, folded = {}, {title: fold_name(str(title)) for title in header}
    for name, known in _TITLES.items():
        fits = [title for title in folded if folded[title] in known.split()]
        fits = [title for title in fits if folded[title] == name] or fits
        if len(fits) != 1:
            cause = f"Each of {listing(fits)} could be" if fits else "No column is titled as"
            raise InputError(
                f"A table of points has the columns variable, bin and points. {cause} {quote(name)}: "
                "give the right one that title. The model comes first, and then the data."
            )
        found[name] = fits[0]
    return found


def read_points(table: pd.DataFrame, passed_over: Iterable[str] = ()) -> pd.DataFrame:
    """The texts "variable" and "bin", the "points" and "is_base", with rows numbered from 0.

    `passed_over` has the cells of the file that are outside the table.
    """
    titles = titles_in(table)
    given = table[list(titles.values())].set_axis(list(titles), axis=1)
    names, bins = (pd.Series(map(bin_text, given[name])) for name in ("variable", "bin"))
    names = names.mask((names == "") & bins.map(_BASE_POINTS.fullmatch).notna(), bins)
    # A spreadsheet often names a variable only in its first row.
    names = names.mask(names == "").ffill().fillna("")
    names = names.groupby(names.map(fold_name)).transform("first")
    is_base = names.map(_BASE.fullmatch).notna() & ~names.duplicated(keep=False)
    apart = [*filter(_BASE.fullmatch, map(str, table)), *filter(_BASE_POINTS.match, passed_over)]
    if apart and not is_base.any():
        raise InputError(
            f"The table of points has {quote(apart[0][:40])} outside its rows. Add a row "
            '"basepoints" with the points that everyone gets, or with 0 if the bins include them.'
        )
    points = load_table(given, [Column("points", "number")]).frame["points"]
    return pd.DataFrame({"variable": names, "bin": bins, "points": points, "is_base": is_base})


def joined(model: Any) -> Any:
    """scorecardpy's scorecard, a mapping with a table for each variable, as one table."""
    parts = list(model.values()) if isinstance(model, dict) else []
    if parts and all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, ignore_index=True)
    return model


def _load(suffix: str, content: bytes, options: ModelOptions) -> ModelFile:
    """The table under its own titles, with the file kept so that a repair can keep its form."""
    encoding = options.encoding
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"points{suffix}").write_bytes(content)
        try:
            header = read_header(path, list(_TITLES), encoding)
            if not set(_TITLES) <= set(map(fold_name, header)):
                header = read_header(path, " ".join(_TITLES.values()).split(), encoding)
            *texts, points = titles_in(header).values()
            columns = [*(Column(title, "category") for title in texts), Column(points, "number")]
            table = load_table(path, columns, encoding=encoding, everything=True, tidy=False)
            raw = read_raw(path, [*texts, points], encoding)
        except InputError as error:
            reason = re.sub(r"(?<!then )\b([Tt]he) data( file)?\b", r"\1 table", str(error))
            reason = re.sub(", or [a-z ]+ --missing .*", ".", reason)
            raise InputError(
                f"Cannot read the model as a table of points. {reason.replace(str(path), 'It')}"
            ) from error
    # A saved index has no title.
    titles = [
        title if title in table.header else "" for title in map(table.matched.get, table.frame)
    ]
    frame = table.frame.set_axis(titles, axis=1)
    read_points(frame, (cell for row in raw.passed_over for cell in row))
    notes = [say("In the table of points: {}", note) for note in table.notes]
    return ModelFile(frame, notes, document=(content, raw), encoding=encoding)


def _dump(suffix: str, table: pd.DataFrame, original: ModelFile | None) -> bytes:
    if original and original.stored_as == suffix and (content := _edited(original, table)):
        return content
    written, title = table.copy(), titles_in(table)["bin"]
    written[title] = list(map(bin_text, table[title]))
    content = table_bytes(written, suffix)
    return content.decode().encode(original.encoding) if original and suffix == ".csv" else content


def _edited(original: ModelFile, table: pd.DataFrame) -> bytes | None:
    """The original's own file with the numbers of `table`. None if more than numbers differ."""
    old, (content, raw) = original.model, original.document
    numeric = [title for title in old if title and is_number(old[title])]
    texts, old_texts = (frame.drop(columns=numeric, errors="ignore") for frame in (table, old))
    if list(table) != list(old) or not texts.equals(old_texts):
        return None
    cells = {
        (row, raw.header.index(title)): value
        for title in numeric
        for row, value in table[title][table[title] != old[title]].dropna().items()
    }
    if raw.sheet:
        return edited_workbook(content, raw, cells)
    marks = marks_shown(text for title in numeric for text in raw.column(raw.header.index(title)))
    text = edited_text(content.decode(original.encoding), raw, cells, max(marks or "."))
    return text.encode(original.encoding)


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

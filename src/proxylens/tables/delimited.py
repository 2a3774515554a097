"""Reading CSV and other delimited text, strictly: every line is a record, blank, or an error."""

import csv
import gzip
import re
from _csv import Reader
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxylens.errors import InputError
from proxylens.tables.raw import (
    HEADER_WITHIN,
    Batch,
    Opening,
    Raw,
    Record,
    batch_of,
    check_unpacked,
    holds_any,
    is_blank,
    typed_raw,
)
from proxylens.text import public, say

_SEPARATORS = ",;\t|"
_HEADER_LINES = 5
_CELLS_AT_ONCE = 100_000
_QUOTE_ADVICE = 'Close it, or put the value in quotes and write each quote inside it as "".'


def read_delimited(path: Path, names: Sequence[str], encoding: str, keep_empty: bool) -> Raw:
    """With `keep_empty`, a row of empty cells is a row."""
    opening, separator = opening_of(path, names, encoding)
    width, lines = len(opening.header), islice(_lines(path, encoding), opening.skip, None)
    batches = _batches(lines, opening.skip, separator, width, keep_empty)
    raw, columns = typed_raw(opening, names, batches, width, "line")
    where, notes = raw.where, list(raw.notes)
    for row, breaks in _values_like_rows(columns, separator):
        if breaks > 1:
            raise InputError(
                f"A quote that opens at {where(row)} takes in the next {breaks:,} lines, which look "
                f"like rows of their own. {_QUOTE_ADVICE} If they are one value, save as .xlsx."
            )
        line = public(where(row))
        notes.append(say("A value in quotes at {} takes in the next line. Is that a row?", line))
    return replace(raw, separator=separator, notes=tuple(notes))


def _lines(path: Path, encoding: str) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding, newline="") as file:
        yield file.readline().removeprefix("\ufeff")
        yield from file


def _check_packing(path: Path) -> None:
    """Unpack the file once and keep nothing, since the size that it states need not be true."""
    with path.open("rb") as packed, gzip.open(packed) as file:
        while file.read(2**22):
            check_unpacked(path, file.tell(), packed.tell())


def _reader(lines: Iterable[str], separator: str, skip_spaces: bool = True) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces, strict=True)


def _first_cells(lines: list[str], separator: str) -> list[str]:
    """A candidate for the header. What is wrong with a line is reported when it is read as a record."""
    try:
        return next(_reader(lines, separator), [])
    except csv.Error:
        return []


def opening_of(path: Path, names: Sequence[str], encoding: str) -> tuple[Opening, str]:
    """The first lines, split at the separator that gives the best header; and that separator."""
    if path.suffix.lower() == ".gz":
        _check_packing(path)
    lines = list(islice(_lines(path, encoding), HEADER_WITHIN))
    if any("\0" in line for line in lines):
        raise UnicodeError
    # Each line is tried as the start of the header, so a stray quote in a title hides nothing.
    starts = [lines[skip : skip + _HEADER_LINES] for skip in range(len(lines))]
    options = [
        (Opening.of([_first_cells(start, mark) for start in starts], names), mark)
        for mark in _SEPARATORS
    ]
    best = max(options, key=lambda option: (option[0].fit, -option[0].skip))
    if not best[0].fit[1]:
        raise InputError("The data file is empty.")
    return best


def _batches(
    lines: Iterator[str], before: int, separator: str, width: int, keep_empty: bool
) -> Iterator[Batch]:
    """The records of `lines`, which come after `before` others. Lines with no quote are simply split."""
    while chunk := list(islice(lines, max(_CELLS_AT_ONCE // width, 100))):
        texts = pc.utf8_rtrim(pa.array(chunk), "\r\n")
        rows, text = pc.split_pattern(texts, separator), "".join(chunk)
        blank = pc.match_substring_regex(texts, rf"^[\s\pZ\pC{separator}-]*$")
        regular = (
            pc.list_value_length(rows).unique().to_pylist() == [width] and not blank.true_count
        )
        if regular and '"' not in text and "\0" not in text:
            yield rows.flatten(), before + 1 + np.arange(len(chunk))
            before += len(chunk)
            continue
        # A quote after a space opens a value only if such spaces are skipped.
        spaced = ' "' in text and re.search(rf'(^|[\r\n{separator}]) +"', text)
        reader = _reader(chain(chunk, lines), separator, skip_spaces=bool(spaced))
        yield batch_of(_records(reader, before, len(chunk), width, keep_empty))
        before += reader.line_num


def _records(
    reader: Reader, before: int, lines: int, width: int, keep_empty: bool
) -> Iterator[Record]:
    """Each record that starts within so many `lines` and is not blank, with the line where it does."""
    start = before + 1
    try:
        for row in reader:
            if not is_blank(text := "".join(row)) or (keep_empty and len(row) == width):
                if "\0" in text:
                    raise InputError(
                        f"Line {start:,} of the data has a NUL byte. Mend or remove it."
                    )
                if len(row) != width:
                    if len(row) < width or "".join(row[width:]).strip():
                        raise _ragged(start, before + reader.line_num, len(row), width)
                    del row[width:]
                yield start, row
            if reader.line_num >= lines:
                return
            start = before + reader.line_num + 1
    except csv.Error as error:
        too_long = f", or a value of over {csv.field_size_limit():,} characters"
        raise InputError(
            f"The data has a quote at line {start:,} that does not close at the end of its value"
            f"{too_long if 'limit' in str(error) else ''}. {_QUOTE_ADVICE}"
        ) from error


def _ragged(start: int, end: int, fields: int, width: int) -> InputError:
    quoted = f" A quote in it runs on to line {end:,}." if end > start else ""
    return InputError(
        f"Line {start:,} of the data has {fields} field{'s' if fields > 1 else ''} where the header "
        f"has {width}.{quoted} Mend or remove it."
    )


def _values_like_rows(columns: list[pa.ChunkedArray], separator: str) -> Iterator[tuple[int, int]]:
    """For each column, the row of its longest value that holds whole rows, and its line breaks.

    Two stray quotes in one column make valid CSV, in which the rows between them are one value.
    """
    last = len(columns) - 1
    for position, values in enumerate(columns):
        if not holds_any(values, "\r\n"):
            continue
        broken = pc.match_substring_regex(values, r"[\r\n]")
        found = []
        for row, value in zip(broken.to_numpy().nonzero()[0], values.filter(broken), strict=True):
            first, *middle, final = value.as_py().splitlines()
            ends = first.count(separator) >= last - position and final.count(separator) >= position
            if ends and all(line.count(separator) >= last for line in middle if line.strip()):
                found.append((int(row), 1 + sum(bool(line.strip()) for line in middle)))
        if found:
            yield max(found, key=lambda pair: pair[1])

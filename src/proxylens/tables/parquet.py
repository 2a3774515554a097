"""A table that is stored as one Parquet file, a folder of them, or those that a pattern matches."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from proxylens.errors import InputError, quote
from proxylens.files import files_at, is_hidden, is_pattern, paths_among, root_of
from proxylens.tables.columns import fold_name, locate
from proxylens.text import Unmarked, at_most, public, say

PARQUET_SUFFIXES = (".parquet", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_MANAGED = {"a Delta": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.metadata.json"}
_SEALED_BYTES = 2**16


def is_parquet(data: object) -> bool:
    return any(
        path.is_dir() or is_pattern(path) or path.suffix.lower() in PARQUET_SUFFIXES
        for path in paths_among(data)
    )


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    groups: tuple[int, ...]
    """The rows of each row group."""
    types: dict[str, pa.DataType]
    constants: dict[str, object]
    """Columns that only the names of its folders hold, as in `year=2024/`."""
    seal: tuple[int, int]

    def title(self, name: str) -> str:
        """This file's own spelling of a column's name."""
        header = list(self.types)
        try:
            return name if name in self.types else header[locate([name], header)[name]]
        except InputError as error:
            raise InputError(f"In {self.name}: {error}") from None

    def is_blank(self, title: str) -> bool:
        if title in self.constants:
            return self.constants[title] is None
        with _opened(self.path) as file:
            return all(not len(b.column(0).drop_null()) for b in file.iter_batches(columns=[title]))

    def tables(self, schema: pa.Schema, groups: range, rows: int) -> Iterator[pa.Table]:
        """Some row groups, at most `rows` at a time, in the given names and types."""
        titles = [self.title(name) for name in schema.names]
        stored = [title for title in titles if title not in self.constants]
        with _opened(self.path) as file:
            if _seal(self.path) != self.seal:
                raise InputError(f"{self.path} has changed since this run began. Run it again.")
            for batch in file.iter_batches(rows, list(groups), stored):
                columns = [
                    pa.repeat(self.constants[t], len(batch)) if t in self.constants else batch[t]
                    for t in titles
                ]
                yield pa.table(list(map(_as_type, columns, schema.types)), schema=schema)


def _as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.null_count == len(values) and values.type != kind:
        return pa.nulls(len(values), kind)
    return values.cast(kind, safe=False)


@contextmanager
def _opened(path: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        # Without a buffer, Arrow reads a row group whole, however large it is.
        with pyarrow.parquet.ParquetFile(
            path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Cannot read {path} as Parquet: {reason}.") from error


def _seal(path: Path) -> tuple[int, int]:
    """The size, and a checksum of the end, where the footer is. Copies of a file share both."""
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(size - _SEALED_BYTES, 0))
        return size, zlib.crc32(file.read())


def _folder_values(folders: Sequence[Sequence[str]]) -> list[dict[str, object]]:
    """For each file, the columns that the names of its folders give."""
    found: list[dict[str, Any]] = []
    for names in folders:
        pairs = (name.split("=", 1) for name in names if "=" in name)
        found.append({unquote(key): unquote(value) for key, value in pairs})
    for key in {key for values in found for key in values}:
        having = [values for values in found if key in values]
        read = _reading({values[key] for values in having} - {_NO_VALUE})
        for values in having:
            values[key] = None if values[key] == _NO_VALUE else read(values[key])
    return found


def _reading(texts: set[str]) -> Callable[[str], object]:
    """Only a reading that loses nothing will do: 02134 and 1.10 stay text."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts):
        return int
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.(0|\d{0,16}[1-9]))?", text) for text in texts):
        return float
    if set(map(str.lower, texts)) <= {"true", "false"}:
        return lambda text: text.lower() == "true"
    return str


def _refuse_managed(files: Sequence[Path]) -> None:
    """Such a table keeps deleted rows in its files, and a log says which ones count."""
    for folder in {folder for file in files for folder in file.parents}:
        for kind, mark in _MANAGED.items():
            if any(folder.glob(mark)):
                raise InputError(
                    f"{folder} is {kind} table, whose files also hold rows that were deleted. Export "
                    "it to plain Parquet, or read it with its own library and pass the table."
                )


def _family(kind: pa.DataType) -> str | int:
    """Types of one family can be joined without changing what a value means."""
    if pa.types.is_integer(kind) or kind == pa.float64():
        return "number"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return "text"
    return kind.id


def _describe(path: Path, name: Path, constants: dict[str, object]) -> File:
    with _opened(path) as file:
        types = {
            field.name: field.type
            for field in file.schema_arrow
            if not field.name.startswith("__index_level_")
        }
        if len(set(file.schema_arrow.names)) < len(file.schema_arrow):
            raise InputError(f"{path} has two columns of the same name. Rename one.")
        groups = tuple(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
        seal = _seal(path)
    constants = {key: value for key, value in constants.items() if key not in types}
    types |= {key: pa.scalar(value).type for key, value in constants.items()}
    return File(path, str(name), groups, types, constants, seal)


class ParquetFiles:
    """Reads every footer at once, so that most faults show before any work is done."""

    def __init__(self, data: Any) -> None:
        """`data` is the path of a file or a folder, or a pattern."""
        self.path = Path(data).absolute()
        root, found = root_of(self.path), files_at(self.path, hidden=True)
        names = [path.relative_to(root) for path in found if not is_hidden(path, self.path)]
        if not names:
            what = "matches" if is_pattern(self.path) else "is in the folder"
            raise InputError(
                f"No Parquet file {what} {data}."
                if is_pattern(self.path) or self.path.is_dir()
                else f"There is no data file {data}."
            )
        paths, above = [root / name for name in names], []
        if not self.path.is_file():
            _refuse_managed(paths)
            above = list(takewhile(lambda part: "=" in part, reversed(root.parts)))
        constants = _folder_values([[*above, *name.parent.parts] for name in names])
        files = list(map(_describe, paths, names, constants))
        self._types: dict[str, pa.DataType] = {}
        self.paths = [file.path for file in files]
        # A file with no rows is often written with no types, or no columns.
        self.files = [file for file in files if sum(file.groups)] or files[:1]
        self.rows = sum(sum(file.groups) for file in files)
        skipped = [
            str(path.relative_to(root))
            for path in found
            if is_hidden(path, self.path) and path.suffix.lower() in PARQUET_SUFFIXES
        ]
        if unsure := [path for path in skipped if re.search(r"^([^_.][^/]*/)*_[^/]*$", path)]:
            raise InputError(f'Is {unsure[0]} data? If so, drop the "_". If not, move it away.')
        # A folder such as "name=Aaberg" holds a column's value.
        shown = [(Unmarked if "=" in path else public)(quote(path)) for path in skipped]
        note = say(
            'Not read, since a name that starts with "_" or "." is not data: {}.', at_most(shown, 5)
        )
        self.notes = (note,) if skipped else ()

    @cached_property
    def header(self) -> list[str]:
        header = list(self.files[0].types)
        known = set(map(fold_name, header))
        for title in dict.fromkeys(title for file in self.files for title in file.types):
            if fold_name(title) not in known:
                header.append(title)
                known.add(fold_name(title))
        return header

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """For each column, the one type that holds its values in every file."""
        self._types |= {name: self._common_type(name) for name in names if name not in self._types}
        return pa.schema([(name, self._types[name]) for name in names])

    def _common_type(self, name: str) -> pa.DataType:
        """The type that holds a column's values in every file that has any. Or refuses."""
        kinds = [(file, file.types[file.title(name)]) for file in self.files]
        if len({kind for _, kind in kinds}) == 1:
            return kinds[0][1]
        kinds = [(file, kind) for file, kind in kinds if not file.is_blank(file.title(name))]
        plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for _, kind in kinds]
        common = pa.null()
        for (file, _), kind in zip(kinds, plain, strict=True):
            try:
                if _family(kind) != _family(plain[0]):
                    raise pa.ArrowTypeError
                schemas = [pa.schema([(name, part)]) for part in (common, kind)]
                common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except pa.ArrowException:
                raise InputError(
                    f"Column {quote(name)} has the type {kind} in {file.name}, but {plain[0]} in "
                    f"{kinds[0][0].name}. Write all files with the same types."
                ) from None
        coded = kinds and all(pa.types.is_dictionary(kind) for _, kind in kinds)
        return pa.dictionary(pa.int32(), common, kinds[0][1].ordered) if coded else common

    def column(self, name: str) -> pa.ChunkedArray:
        schema = self.schema([name])
        tables = (
            table
            for file in self.files
            for table in file.tables(schema, range(len(file.groups)), max(self.rows, 1))
        )
        return pa.concat_tables([schema.empty_table(), *tables]).column(0)

    def where(self, row: int) -> str:
        for file in self.files:
            if row < sum(file.groups):
                break
            row -= sum(file.groups)
        place = f"row {row + 1:,}"
        return f"{place} of {file.name}" if len(self.paths) > 1 else place

"""A table as a sequence of blocks of rows, and one pass over them on this machine's threads."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from proxylens.errors import InputError, UnreadableError
from proxylens.files import data_hash, data_name
from proxylens.results.record import DataRecord
from proxylens.streams.counts import added_up
from proxylens.tables import Column, Table, load_table
from proxylens.tables.columns import locate
from proxylens.tables.parquet import File, ParquetFiles
from proxylens.text import Text
from proxylens.threads import ordered_map, single_threaded

R = TypeVar("R")
MAX_ROWS = 2_000_000_000
"""Counts of pairs of rows must fit a machine word."""
ROW_NUMBER = "\x00row"
"""The title under which a sample keeps the numbers of its rows."""
Types = Mapping[str, np.dtype | pd.api.extensions.ExtensionDtype]
_SALT = 0x70726F78796C656E


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"The data has {rows:,} rows; the limit is {MAX_ROWS:,}.")


@dataclass(frozen=True)
class Block:
    stored: pd.DataFrame
    """Some columns, with their values as stored."""
    first: int
    """The number of its first row in the whole table."""
    origins: tuple[tuple[str, int], ...]
    """In words, where each run of its rows is from; and how many rows that is."""
    types: Types = field(default_factory=dict)
    """The type that each column has in the table as a whole, where that is known."""

    def table(self, columns: Sequence[Column]) -> Table:
        stored = self.stored.copy(deep=False)
        for name, kind in self.types.items():
            if name in stored and not _same_type(stored[name].dtype, kind):
                stored[name] = stored[name].astype(object).astype(kind)
        return replace(load_table(stored, columns, partial=True), numbers=self.numbers)

    @property
    def numbers(self) -> np.ndarray:
        """Shape (rows,): each row's number in the whole table."""
        if ROW_NUMBER in self.stored:
            return self.stored[ROW_NUMBER].to_numpy()
        return self.first + np.arange(len(self.stored))

    def draws(self, seed: int, purpose: int = 0) -> np.ndarray:
        """Shape (rows,): numbers from 0 to 1. Each depends only on its row's place in the whole table."""
        # Without the salt, these would be the very numbers that a simulation with this seed put in the data.
        bits = np.random.PCG64([seed, purpose, _SALT]).advance(self.first)
        return np.random.Generator(bits).random(len(self.stored))

    def runs(self) -> Iterator["Block"]:
        start = 0
        for origin in self.origins:
            rows = self.stored.iloc[start : start + origin[1]].reset_index(drop=True)
            yield replace(self, stored=rows, first=self.first + start, origins=(origin,))
            start += origin[1]


def origin_text(source: str, start: int) -> str:
    """For `Block.origins`: rows that begin `start` rows into a file or a partition."""
    return f"{source}, counting from its row {start + 1:,}" if start else source


def _same_type(here: Any, whole: Any) -> bool:
    # Categorical types compare as equal whatever the order of their categories, which fixes the codes.
    coded = isinstance(whole, pd.CategoricalDtype)
    return here == whole and (not coded or here.categories.equals(whole.categories))


Work = Callable[..., object]
"""Takes a block, and gives something that `counts.add` can add up."""


def on_block(work: Callable[..., R], block: Block, *arguments: object) -> R:
    """Do `work` on one thread. Bad input is reported with the file that holds it."""
    try:
        with single_threaded():
            return work(block, *arguments)
    except UnreadableError:
        raise  # No file is to blame.
    except InputError as error:
        for run in block.runs() if len(block.origins) > 1 else ():
            on_block(work, run, *arguments)
        raise InputError(f"In {block.origins[0][0]}: {error}") from error


def _on_table(
    block: Block, columns: Sequence[Column], work: Callable[..., R], *arguments: object
) -> R:
    return work(block.table(columns), *arguments)


class Stream(ABC):
    """Rows that are read anew for each pass."""

    header: list[str]
    notes: tuple[Text, ...] = ()

    def __init__(self, block_rows: int) -> None:
        self.block_rows = block_rows
        self.types: Types = {}
        self._passes = itertools.count(1)

    @abstractmethod
    def _total(
        self, work: Work, titles: list[str], arguments: tuple[object, ...], task: str
    ) -> Any: ...

    @property
    @abstractmethod
    def record(self) -> DataRecord:
        """As `Table.record`, after a first pass."""

    def titles(self, columns: Sequence[Column]) -> list[str]:
        positions = locate([column.name for column in columns], self.header).values()
        return [self.header[position] for position in dict.fromkeys(positions)]

    def _task(self) -> str:
        return f"Reading the data, pass {next(self._passes)}"

    def total(self, work: Work, columns: Sequence[Column], *arguments: object) -> Any:
        """One pass: the sum of `work(block, *arguments)` over all blocks, with these columns."""
        result = self._total(work, self.titles(columns), arguments, self._task())
        if result is None:
            raise InputError("The data has no rows.")
        return result

    def of_tables(self, columns: Sequence[Column], work: Work, *arguments: object) -> Any:
        """As `total`, for work that takes each block as a `Table`."""
        return self.total(_on_table, columns, columns, work, *arguments)

    def keep(self, work: Work, columns: Sequence[Column], *arguments: object) -> Any:
        """As `total`, but the result stays where the rows are. It can be an argument of later work."""
        return self.total(work, columns, *arguments)

    def share(self, value: object) -> object:
        """A large argument of many passes, in the form in which it is best handed to them."""
        return value

    def call(self, work: Callable[..., R], *arguments: object) -> R:
        """`work(*arguments)`, done where the rows are."""
        return work(*arguments)


class _Span(NamedTuple):
    file: File
    groups: range


@dataclass(frozen=True)
class Portion:
    """Whole row groups that are read together: one of any size, or several that fit in a block."""

    spans: list[_Span]
    first: int
    rows: int
    schema: pa.Schema
    block_rows: int
    types: Types

    @property
    def count(self) -> int:
        return -(-self.rows // self.block_rows)

    def blocks(self) -> Iterator[Block]:
        # Blocks of equal size keep the threads equally busy.
        size, first = -(-self.rows // self.count), self.first
        tables: list[pa.Table] = []
        origins: list[tuple[str, int]] = []
        for file, groups in self.spans:
            row = sum(file.groups[: groups.start])
            for table in file.tables(self.schema, groups, size):
                tables.append(table)
                origins.append((origin_text(file.name, row), len(table)))
                row += len(table)
                held = sum(map(len, tables))
                if held >= size or first + held == self.first + self.rows:
                    stored = pa.concat_tables(tables).to_pandas(split_blocks=True)
                    block = Block(stored, first, tuple(origins), self.types)
                    tables, origins, first = [], [], first + held
                    yield block


class ParquetStream(Stream):
    def __init__(self, files: ParquetFiles, block_rows: int) -> None:
        super().__init__(block_rows)
        check_rows(files.rows)
        self._files = files
        self.header, self.notes = files.header, files.notes

    def portions(self, titles: list[str]) -> list[Portion]:
        schema = self._files.schema(titles)
        batches: list[list[_Span]] = []
        sizes: list[int] = []
        for file in self._files.files:
            for index, rows in enumerate(file.groups):
                if not sizes or sizes[-1] + rows > self.block_rows:
                    batches.append([])
                    sizes.append(0)
                spans = batches[-1]
                start = spans.pop().groups.start if spans and spans[-1].file is file else index
                spans.append(_Span(file, range(start, index + 1)))
                sizes[-1] += rows
        portions, first = [], 0
        for spans, rows in zip(batches, sizes, strict=True):
            if rows:
                portions.append(Portion(spans, first, rows, schema, self.block_rows, self.types))
            first += rows
        return portions

    def _total(
        self, work: Work, titles: list[str], arguments: tuple[object, ...], task: str
    ) -> Any:
        portions = self.portions(titles)
        blocks = (block for portion in portions for block in portion.blocks())
        count = sum(portion.count for portion in portions)
        # Only one more block than there are threads is held at a time.
        results = ordered_map(
            lambda block: on_block(work, block, *arguments), blocks, task, count=count, quiet=True
        )
        return added_up(results)

    @cached_property
    def record(self) -> DataRecord:
        files = self._files
        digest = data_hash(files.path, files.paths)
        return DataRecord(file=data_name(files.path), rows=files.rows, sha256=digest)

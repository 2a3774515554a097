"""Parquet files as a stream."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from proxylens.files import data_hash
from proxylens.folders import data_name
from proxylens.results.record import DataRecord
from proxylens.streams.blocks import Block, Stream, Work, check_rows, in_threads, origin_text
from proxylens.tables.parquet import File, ParquetFiles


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
    types: Mapping[str, Any]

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

    def _total(self, work: Work, titles: list[str], arguments: tuple[Any, ...], task: str) -> Any:
        portions = self.portions(titles)
        blocks = (block for portion in portions for block in portion.blocks())
        return in_threads(work, blocks, arguments, task, sum(one.count for one in portions))

    @cached_property
    def record(self) -> DataRecord:
        files = self._files
        digest = data_hash(files.path, files.paths)
        return DataRecord(file=data_name(files.path), rows=files.rows, sha256=digest)

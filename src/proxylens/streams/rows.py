"""Counting over all rows of a table, whether it is held in memory or read in blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from proxylens.results.record import DataRecord
from proxylens.streams.blocks import Total
from proxylens.streams.opening import opened
from proxylens.streams.options import StreamOptions
from proxylens.streams.specimen import survey
from proxylens.tables import Column, Table, load_table


class OpenRows(NamedTuple):
    table: Table
    """The table if it is in memory, and else its specimen. Take names and notes from it, no counts."""
    total: Total
    record: DataRecord
    """As `Table.record`, of all rows."""

    @classmethod
    def of(cls, table: Table, record: DataRecord) -> "OpenRows":
        """For a table in memory."""
        return cls(table, lambda work, *arguments: work(table, *arguments), record)


@contextmanager
def open_rows(
    data: Any, columns: list[Column], encoding: str, options: StreamOptions
) -> Iterator[OpenRows]:
    """These columns of `data`. A table in memory is counted as one block."""
    with opened(data, options.scheduler, options.block_rows) as stream:
        if stream is None:
            table = load_table(data, columns, encoding=encoding)
            yield OpenRows.of(table, table.record)
        else:
            specimen = survey(stream, columns, partial(load_table, columns=columns)).specimen
            yield OpenRows(specimen, partial(stream.of_tables, columns), stream.record)

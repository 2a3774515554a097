"""Opening a table for counting over all its rows: whole, or in blocks here or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from proxylens.errors import InputError, check_count
from proxylens.options import StreamOptions
from proxylens.results.record import DataRecord
from proxylens.streams.blocks import ParquetStream, Stream
from proxylens.streams.counts import Total
from proxylens.streams.samples import survey
from proxylens.tables import Column, Table, load_table
from proxylens.tables.load import is_dask_frame
from proxylens.tables.parquet import ParquetFiles, is_parquet


@contextmanager
def opened(data: object, scheduler: object, block_rows: int) -> Iterator[Stream | None]:
    """The stream of `data`, or None if it is to be held in memory."""
    check_count("block_rows", block_rows)
    files = ParquetFiles(data) if is_parquet(data) else None
    if scheduler is None and not is_dask_frame(data):
        yield ParquetStream(files, block_rows) if files and files.rows > block_rows else None
        return
    if not (files or is_dask_frame(data)):
        raise InputError(
            "A cluster reads Parquet files or a Dask DataFrame. Convert the data, or leave out scheduler."
        )
    try:
        from proxylens.streams import cluster
    except ImportError as error:
        raise InputError('This needs Dask: pip install "dask[dataframe,distributed]"') from error
    with cluster.connected(scheduler) as client:
        yield (
            cluster.ParquetOnCluster(ParquetStream(files, block_rows), client)
            if files and client
            else cluster.DaskFrame(data, block_rows, client)
        )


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
    data: object, columns: list[Column], encoding: str, options: StreamOptions
) -> Iterator[OpenRows]:
    """These columns of `data`. A table in memory is counted as one block."""
    with opened(data, options.scheduler, options.block_rows) as stream:
        if stream is None:
            table = load_table(data, columns, encoding=encoding)
            yield OpenRows.of(table, table.record)
        else:
            specimen = survey(stream, columns, partial(load_table, columns=columns)).specimen
            yield OpenRows(specimen, partial(stream.of_tables, columns), stream.record)

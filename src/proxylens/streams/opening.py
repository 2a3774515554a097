"""Whether a table is read whole or in blocks, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proxylens.errors import InputError, check_count
from proxylens.streams.blocks import Stream
from proxylens.streams.parquet_stream import ParquetStream
from proxylens.tables.parquet import ParquetFiles, is_parquet
from proxylens.tables.sources import is_dask_frame


@contextmanager
def opened(data: Any, scheduler: Any, block_rows: int) -> Iterator[Stream | None]:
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

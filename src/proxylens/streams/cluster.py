"""Passes as Dask graphs. Dask schedules them, and does again whatever a lost worker held."""

import pickle
import queue
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import cloudpickle
import dask
import distributed
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import Future

from proxylens.errors import InputError, quote
from proxylens.progress import say, track
from proxylens.results.record import DataRecord
from proxylens.streams.blocks import (
    Block,
    ParquetStream,
    Portion,
    R,
    Stream,
    Types,
    Work,
    check_rows,
    on_block,
    origin_text,
)
from proxylens.streams.counts import add, added_up
from proxylens.tables import Column
from proxylens.threads import single_threaded

WAIT_SECONDS = 30
_CHECK_SECONDS = 0.5


@contextmanager
def connected(scheduler: object) -> Iterator[distributed.Client | None]:
    """The client for an address; else the one that was given, or the current one, if any."""
    if not isinstance(scheduler, str):
        try:
            client = distributed.default_client() if scheduler is None else scheduler
        except ValueError:
            client = None
        if client is not None and not isinstance(client, distributed.Client):
            raise InputError(f"scheduler must be an address or a Dask Client, not {scheduler!r}.")
        if client is not None and client.status != "running":
            raise InputError("The Dask Client is closed.")
        yield client
        return
    try:
        client = distributed.Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {quote(scheduler)}: {error}") from error
    with client:
        yield client


def _as_completed(client: distributed.Client, futures: Sequence[Future]) -> Iterator[Future]:
    """Each future as it ends. Dask's own way would wait for ever on a cluster with no workers.

    Workers are looked for only once there is work, since an adaptive cluster starts none before.
    """
    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left = len(futures)
    while left:
        try:
            future = ended.get(timeout=_CHECK_SECONDS)
        except queue.Empty:
            _require_worker(client)
        else:
            left -= 1
            yield future


def _require_worker(client: distributed.Client) -> None:
    # A client that has lost its scheduler cancels its futures by itself.
    if client.status != "running" or client.nthreads():
        return
    address = client.scheduler.address
    fault = f"The scheduler at {address} has no workers."
    say(f"{fault} Waiting {WAIT_SECONDS} seconds for one.")
    try:
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except TimeoutError as error:
        raise InputError(f"{fault} Start one: dask worker {address}") from error


def _unpacked(packed: bytes, sender: str) -> object:
    if (here := version("proxylens")) != sender:
        raise InputError(
            f"A worker has proxylens {here}, and this machine {sender}. Install one version."
        )
    return pickle.loads(packed)


def _on_portion(portion: "Portion | _Partition", work: Work, *arguments: object) -> object:
    return added_up(on_block(work, block, *arguments) for block in portion.blocks())


def _on_one_thread(work: Callable[..., R], *arguments: object) -> R:
    with single_threaded():
        return work(*arguments)


def _finished(result: object) -> None:
    """Stands for a task in the progress bar, without holding on to its result."""


class _DaskStream(Stream):
    def __init__(self, block_rows: int, client: distributed.Client | None) -> None:
        super().__init__(block_rows)
        self._client = client

    @abstractmethod
    def _portions(self, titles: list[str]) -> list[Delayed]:
        """Delayed things that have `blocks()`."""

    def share(self, value: object) -> Any:
        # As part of the graph, and not scattered, it outlives any worker.
        if dask.is_dask_collection(value):
            return value
        return dask.delayed(_unpacked)(cloudpickle.dumps(value), version("proxylens"))

    def _graph(
        self, work: Work, titles: list[str], arguments: tuple[object, ...]
    ) -> tuple[Delayed, list[Delayed]]:
        shared = [self.share(part) for part in (work, *arguments)]
        leaves = [dask.delayed(_on_portion)(rows, *shared) for rows in self._portions(titles)]
        total = added_up(leaves, dask.delayed(add))
        return dask.delayed(add)(total, None), [dask.delayed(_finished)(leaf) for leaf in leaves]

    def _computed(self, result: Delayed, steps: Sequence[Delayed] = (), task: str = "") -> Any:
        """`result`, after each of `steps`."""
        if self._client is None:
            return result.compute(scheduler="threads")
        with _cluster_faults():
            future, *marks = self._client.compute([result, *steps], optimize_graph=False)
            for mark in track(_as_completed(self._client, marks), task, len(marks)):
                mark.result()
            return next(_as_completed(self._client, [future])).result()

    def _total(
        self, work: Work, titles: list[str], arguments: tuple[object, ...], task: str
    ) -> Any:
        return self._computed(*self._graph(work, titles, arguments), task)

    def keep(self, work: Work, columns: Sequence[Column], *arguments: object) -> Any:
        if self._client is None:
            return self.total(work, columns, *arguments)
        with _cluster_faults():
            return self._client.persist(self._graph(work, self.titles(columns), arguments)[0])

    def call(self, work: Callable[..., R], *arguments: object) -> R:
        return self._computed(dask.delayed(_on_one_thread)(*map(self.share, (work, *arguments))))


@contextmanager
def _cluster_faults() -> Iterator[None]:
    """Turns a lost worker or scheduler into an error which says that there is no verdict."""
    try:
        with warnings.catch_warnings():
            # The graph holds the model, on purpose.
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    except distributed.KilledWorker as error:
        raise InputError(
            "Several workers ended on the same block, so there is no verdict. They may lack memory: "
            "give them more, or lower block_rows."
        ) from error
    except distributed.CancelledError as error:
        raise InputError(
            "The scheduler was lost or the work was cancelled, so there is no verdict."
        ) from error
    except (ImportError, OSError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The cluster could not finish, so there is no verdict: {reason}"
        ) from error


class ParquetOnCluster(_DaskStream):
    def __init__(self, local: ParquetStream, client: distributed.Client) -> None:
        super().__init__(local.block_rows, client)
        self._local = local
        self.header, self.notes = local.header, local.notes

    def _portions(self, titles: list[str]) -> list[Delayed]:
        self._local.types = self.types
        return list(map(self.share, self._local.portions(titles)))

    @property
    def record(self) -> DataRecord:
        return self._local.record


@dataclass(frozen=True)
class _Partition:
    frame: pd.DataFrame
    number: int
    first: int
    expected: int
    block_rows: int
    types: Types

    def blocks(self) -> Iterator[Block]:
        if len(self.frame) != self.expected:
            raise InputError(
                f"Partition {self.number} has other rows each time that it is computed. Write the "
                "table to Parquet, or persist it."
            )
        for start in range(0, len(self.frame), self.block_rows):
            rows = self.frame.iloc[start : start + self.block_rows].reset_index(drop=True)
            origin = origin_text(f"partition {self.number}", start)
            yield Block(
                rows.rename(columns=str), self.first + start, ((origin, len(rows)),), self.types
            )


def _size_and_hash(frame: pd.DataFrame) -> tuple[int, int]:
    words = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return len(frame), int(words.sum())


class DaskFrame(_DaskStream):
    def __init__(self, frame: Any, block_rows: int, client: distributed.Client | None) -> None:
        super().__init__(block_rows, client)
        self._frame = frame
        self.header = [str(title) for title in frame.columns]
        self._parts: list[Delayed] = []
        self._sizes: list[int] = []

    def _portions(self, titles: list[str]) -> list[Delayed]:
        if not self._parts:
            # Dask cuts a table otherwise for other columns. The first pass reads all that any needs.
            labels = [self._frame.columns[self.header.index(title)] for title in titles]
            self._parts = self._frame[labels].to_delayed()
            self._measure(self._parts, titles)
        firsts = np.cumsum([0, *self._sizes]).tolist()
        types = self.share(self.types)
        return [
            dask.delayed(_Partition)(part, i, firsts[i], self._sizes[i], self.block_rows, types)
            for i, part in enumerate(self._parts)
        ]

    def _measure(self, parts: list[Delayed], titles: list[str]) -> None:
        measures = [dask.delayed(_size_and_hash)(part) for part in parts]
        try:
            found = self._computed(dask.delayed(list)(measures), measures, self._task())
        except InputError:
            raise
        except Exception as error:  # The user's own graph makes the table, and can fail in any way.
            raise InputError(f"The Dask DataFrame cannot be computed: {error}") from error
        self._sizes = [size for size, _ in found]
        check_rows(sum(self._sizes))
        self._digest = sha256(repr((titles, sum(word for _, word in found) % 2**64)).encode())

    @property
    def record(self) -> DataRecord:
        return DataRecord(file=None, rows=sum(self._sizes), sha256=self._digest.hexdigest())

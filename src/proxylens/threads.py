"""Running work on several threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from typing import TypeVar

import joblib

from proxylens import progress

T = TypeVar("T")
R = TypeVar("R")

_alone: ContextVar[bool] = ContextVar("alone", default=False)

_cores = cache(joblib.cpu_count)


def thread_count() -> int:
    """All cores, unless the environment variable NUMBA_NUM_THREADS says otherwise."""
    return 1 if _alone.get() else int(os.environ.get("NUMBA_NUM_THREADS") or _cores())


@contextmanager
def single_threaded() -> Iterator[None]:
    """For work that is one of many, each of which has a thread already."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def ordered_map(
    work: Callable[[T], R],
    items: Iterable[T],
    task: str | None,
    *,
    count: int | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> Iterator[R]:
    """The results of `work` for each item, in order.

    Args:
        items: Those of a list are all handed out at once. Those of an iterator may be large, so
            only one more than there are threads is held at a time.
        task: What the progress bar calls the work. With None, no bar is shown.
        count: How many items an iterator has, for the progress bar.
        threads: The default is `thread_count()`.
        quiet: Run `work` outside the caller's context, where nobody listens to its own progress.
    """
    threads = threads or thread_count()
    context = Context() if quiet else copy_context()

    def run(item: T) -> R:
        return context.copy().run(work, item)

    if threads == 1:
        yield from map(run, progress.track(items, task, count) if task else items)
        return
    most_ahead = threads
    if isinstance(items, Sized):
        most_ahead = count = len(items)
    pool = ThreadPoolExecutor(threads)

    def results() -> Iterator[R]:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(run, item))
            if len(running) > most_ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    try:
        yield from progress.track(results(), task, count) if task else results()
    finally:
        pool.shutdown(cancel_futures=True)

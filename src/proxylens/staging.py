"""Putting several output files in place together, or none of them."""

import os
import signal
import stat
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple

from proxylens.errors import InputError

_OWNER_ONLY = 0o600
_ENDING_SIGNALS = [
    ending for ending in signal.Signals if ending.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


class Pending(NamedTuple):
    path: Path
    content: bytes
    private: bool


# Outputs wait in memory, so a run that is killed before its end has put nothing on disk.
_waiting: ContextVar[list[Pending] | None] = ContextVar("waiting", default=None)


@contextmanager
def staged() -> Iterator[None]:
    """Hold outputs back until `put_in_place`, or the end. An error discards those that wait."""
    if _waiting.get() is not None:
        yield  # They wait with those of the block around this one.
        return
    token = _waiting.set([])
    try:
        yield
        put_in_place()
    finally:
        _waiting.reset(token)


def submit(output: Pending) -> None:
    """Write an output: at once, unless outputs are being staged."""
    waiting = _waiting.get()
    if waiting is None:
        _write_all([output])
    else:
        waiting.append(output)


def put_in_place() -> None:
    """Write the outputs that have been staged so far."""
    if waiting := _waiting.get():
        _write_all(waiting)
        waiting.clear()


def _write_all(outputs: Sequence[Pending]) -> None:
    """Write every draft before any takes its name, and undo the renaming if it fails part-way."""
    with _signals_deferred(), ExitStack() as cleanup, ExitStack() as undo:

        def spare_name(beside: Path) -> Path:
            name = beside.with_name(f".{uuid.uuid4().hex}.part")
            cleanup.callback(name.unlink, missing_ok=True)
            return name

        privately = partial(os.open, mode=_OWNER_ONLY)
        drafts = [spare_name(output.path) for output in outputs]
        for output, draft in zip(outputs, drafts, strict=True):
            with _blaming(output), open(draft, "xb", opener=privately) as file:
                file.write(output.content)
        for output, draft in zip(outputs, drafts, strict=True):
            with _blaming(output):
                draft.chmod(_final_mode(output))
                if not output.path.exists():
                    undo.callback(output.path.unlink, missing_ok=True)
                elif output is not outputs[-1]:
                    old = output.path.replace(spare_name(output.path))
                    undo.callback(old.replace, output.path)
                draft.replace(output.path)
        undo.pop_all()


def _final_mode(output: Pending) -> int:
    """A file that is not private keeps the mode that it had, or gets that of any new file."""
    if output.private:
        return _OWNER_ONLY
    if output.path.exists():
        return stat.S_IMODE(output.path.stat().st_mode)
    # The only way to read the mask is to set it.
    mask = os.umask(0o077)
    os.umask(mask)
    return 0o666 & ~mask


@contextmanager
def _blaming(output: Pending) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {output.path}: {error.strerror}. No output was changed."
        ) from error


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Let a signal that would end the process take effect only once no draft is left."""
    received: list[int] = []
    handlers = {}
    # Python lets only the main thread set a handler, and cannot restore one that it did not set.
    if threading.current_thread() is threading.main_thread():
        for ending in _ENDING_SIGNALS:
            if signal.getsignal(ending) is not None:
                handlers[ending] = signal.signal(ending, lambda number, _: received.append(number))
    try:
        yield
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
        for number in received:
            signal.raise_signal(number)

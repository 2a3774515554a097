"""What the commands share: result files, progress, messages and exit statuses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from proxylens import progress
from proxylens.files import check_output
from proxylens.report.terminal import ProgressBar, make_console, show, text
from proxylens.staging import put_in_place

if TYPE_CHECKING:
    from proxylens.results.result import Result, S

STATUSES = {"none_found": 0, "found": 1, "inconclusive": 3}
ERROR = 2
typed: ContextVar[list[str]] = ContextVar("typed")
"""The arguments of the command that is running."""


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Reports:
    json: Path | None = None
    """Write the result to this JSON file."""
    html: Path | None = None
    """Write a page to read, print and sign to this file."""

    def check(self, inputs: list[Path | None], others: tuple[Path | None, ...] = ()) -> None:
        """Refuse, before any work, an output that would overwrite an input or another output."""
        taken = [path for path in inputs if path]
        for path in filter(None, [self.json, self.html, *others]):
            check_output(path, taken)
            taken.append(path)

    def deliver(self, result: "Result[S]") -> int:
        """Put all of the command's files in place, then print. A run that fails shows no verdict."""
        if self.json:
            result.to_json(self.json)
        if self.html:
            result.to_html(self.html)
        report = result._report()
        put_in_place()
        show(report, make_console())
        return STATUSES.get(result._whole.verdict or "", 0)


def command_without(*options: str) -> list[str]:
    """The words of the command that is running, but for these options, each of which takes a value."""
    kept, words = ["proxylens"], iter(typed.get())
    for word in words:
        if word in options:
            next(words)
        elif word.partition("=")[0] not in options:
            kept.append(word)
    return kept


@contextmanager
def working() -> Iterator[None]:
    bar = ProgressBar(make_console(stderr=True))
    # Dask logs a traceback for each lost connection, which the command reports in its own words.
    logging.disable(logging.ERROR)
    try:
        with progress.listening(bar):
            yield
    finally:
        logging.disable(logging.NOTSET)
        bar.close()


def say(*lines: str, end: str = "\n") -> None:
    """Print each argument as one line, whatever it holds."""
    make_console().print(*map(text, lines), sep="\n", soft_wrap=True, end=end)


def complain(message: str, trace: str = "") -> None:
    """Print an error, after any traceback. With nowhere to print it, the status still tells."""
    lines = [*map(text, trace.splitlines()), text("Error: ", "bold red") + text(message)]
    with suppress(OSError):
        make_console(stderr=True).print(*lines, sep="\n", soft_wrap=True)

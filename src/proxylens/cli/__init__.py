"""The command line. Heavy imports wait until a command runs, so that --help is quick."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from typing import TextIO

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from proxylens.cli import data, models
from proxylens.cli.demo import demo
from proxylens.cli.output import ERROR, complain, typed
from proxylens.cli.report import report
from proxylens.errors import InputError, readable
from proxylens.staging import staged

app = App(
    name="proxylens",
    help="Find where a model uses a proxy for sex, race or age, judge it, and edit it out.\n\n"
    "Exit status: 0 none found (or finished), 1 found, 2 error, 3 inconclusive.",
    version=lambda: version("proxylens"),
    default_parameter=Parameter(negative=()),
)
for command in (
    demo,
    models.audit,
    models.repair,
    models.alternatives,
    data.estimate,
    data.impact,
    data.preset,
    data.certify,
    data.repair_data,
    models.influence,
    report,
):
    app.command(command, sort_key=len(list(app)))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Status 0 and 1 mean that it reached its end, and that its report was printed."""
    # Searching the libraries' own objects for garbage, again and again, is a fifth of a small audit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if sys.stdout is None:
        complain("Standard output is closed. To discard the report, send it to /dev/null.")
        status = ERROR
    else:
        status = _status_of(arguments)
    printed = _flushed(sys.stdout)
    _flushed(sys.stderr)
    return status if printed else ERROR


def _status_of(arguments: Sequence[str] | None) -> int:
    """Run the command, and turn whatever goes wrong into a message and the status of an error."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        options = {name: _decoded(value) for name, value in bound.kwargs.items()}
        typed.set([readable(word) for word in (sys.argv[1:] if arguments is None else arguments)])
        with staged():
            return command(*bound.args, **options) or 0
    except CycloptsError as error:
        error.verbose = False
        several = isinstance(error, UnusedCliTokensError) and ".parquet" in str(error).lower()
        hint = ' Put a pattern in quotes, as in "loans/*.parquet".' if several else ""
        complain(f"{error}{hint} See proxylens --help.")
    except InputError as error:
        complain(str(error))
    except KeyboardInterrupt:
        complain("Interrupted.")
    except MemoryError:
        complain("Out of memory.")
    except BrokenPipeError:
        pass
    except OSError as error:
        complain(f"The system could not read or write: {error}.")
    except SystemExit:
        # rich exits with 1 when the pipe that it prints help to is closed. A model's code can exit too.
        complain("The command was ended before it finished.")
    except BaseException:
        # Python's own status for a crash is 1, which would read as "found".
        complain("This is a fault in proxylens. No verdict was reached.", traceback.format_exc())
    return ERROR


def _decoded(option: object) -> object:
    """An option with its text as it was typed, in any locale. A path keeps the system's spelling."""
    if isinstance(option, str):
        return readable(option)
    if isinstance(option, list):
        return [_decoded(word) for word in option]
    return option


def _flushed(stream: TextIO | None) -> bool:
    """Whether all that was printed has gone out.

    If not, the rest is discarded. Python would try again as it exits, and turn the status into 120.
    """
    if stream is None or stream.closed:
        return False
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            complain(f"Cannot print the report: {error.strerror}.")
        return False
    return True

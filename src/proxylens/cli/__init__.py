"""The command line. Heavy imports wait until a command runs, so that --help is quick."""

import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from proxylens.cli import data, models
from proxylens.cli.demo import demo
from proxylens.cli.output import ERROR, complain
from proxylens.errors import InputError

app = App(
    name="proxylens",
    help="Find where a model uses a stand-in for sex, race or age, judge it, and edit it out.\n\n"
    "Exit status: 0 none found (or finished), 1 found, 2 error, 3 inconclusive.",
    version=lambda: version("proxylens"),
    default_parameter=Parameter(negative=()),
)
for command in (
    demo,
    models.audit,
    models.repair,
    data.impact,
    data.certify,
    data.repair_data,
    models.influence,
):
    app.command(command, sort_key=len(list(app)))


def main(arguments: Sequence[str] | None = None) -> int:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        return command(*bound.args, **bound.kwargs) or 0
    except CycloptsError as error:
        error.verbose = False
        several = isinstance(error, UnusedCliTokensError) and ".parquet" in str(error).lower()
        hint = ' Put a pattern in quotes, as in "loans/*.parquet".' * several
        complain(f"{error}{hint} See proxylens --help.")
    except InputError as error:
        complain(str(error))
    except (KeyboardInterrupt, EOFError):
        complain("Interrupted.")
    except MemoryError:
        complain("Out of memory.")
    except BrokenPipeError:
        pass
    except Exception:
        # Python's own status for a crash is 1, which would read as "found".
        traceback.print_exc()
        complain("This is a fault in proxylens. No verdict was reached.")
    return ERROR

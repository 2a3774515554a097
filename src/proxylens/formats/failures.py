"""Turning another library's failures into errors that a user can act on."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from proxylens.errors import InputError, UnreadableError
from proxylens.formats.adapter import UnwritableError
from proxylens.formats.model_file import Estimator
from proxylens.formats.registry import FORMATS, package_of
from proxylens.text import Unmarked, public, say


@contextmanager
def library_code(problem: str = "The model cannot score this data") -> Iterator[None]:
    """Run another library's code, which may warn or fail in any way on input that is not ours."""
    try:
        # Warning filters are global, and only one thread may change them safely.
        main = threading.current_thread() is threading.main_thread()
        with warnings.catch_warnings(action="ignore") if main else nullcontext():
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{problem}: {_first_line(error)}") from error


@contextmanager
def adapter_code(estimator: Estimator, untrusted: bool = False) -> Iterator[None]:
    """Run an adapter. It reads private state, which any release of a library can change.

    In an `untrusted` file, only a part that is absent is put down to the release. Numbers that do
    not fit together are damage, which could crash the library if it were asked to predict.
    """
    try:
        yield
    except (InputError, UnwritableError):
        raise
    except Exception as error:
        damaged = untrusted and not isinstance(error, AttributeError | KeyError)
        if damaged or not hasattr(estimator, "predict"):
            raise
        raise UnreadableError(
            say(
                "proxylens cannot read this {} ({}: {}).",
                public(with_version(estimator)),
                public(type(error).__name__),
                Unmarked(_first_line(error)),
            )
        ) from error


def with_version(estimator: Estimator) -> str:
    """Its class and the installed version of its library, as in "Ridge with sklearn 1.6.0"."""
    known = {library.package for library in FORMATS if library.adapters}
    package = next(name for name in map(package_of, type(estimator).__mro__) if name in known)
    version = getattr(sys.modules[package], "__version__", "(version unknown)")
    return f"{type(estimator).__name__} with {package} {version}"


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]

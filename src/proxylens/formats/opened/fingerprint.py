"""A hash of a model or a function that proxylens knows nothing about."""

import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np
import pandas as pd
from scipy import sparse

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_INDEXES = ("KDTree", "BallTree")
"""These count their own calls, and hold nothing that their estimator does not."""


def fingerprint(model: object) -> str:
    """It covers fitted state, private or not, and the user's own code with the values that it names.

    What the model reads from a file or a service while it predicts is not covered.
    """
    digest, waiting = sha256(), [model]
    # The objects are kept, so that no id is used twice.
    met: dict[int, object] = {}
    while waiting:
        value = waiting.pop()
        content = _content(value)
        if content is None and id(value) not in met:
            met[id(value)] = value
            parts = list(_parts(value))
            waiting += parts
            content = str(len(parts)).encode()
        for part in (type(value).__name__.encode(), content or b""):
            digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


def record(kind: str, **fields: object) -> object:
    """What is hashed in place of a scorer of our own, whose attributes are then free to change.

    Policy files store the ids that come of this, so a record's kind, and the names, order and values
    of its fields, are fixed for good. They are those that the scorer had in release 0.4.0.
    """
    made = type(kind, (), {})()
    vars(made).update(estimator=made, notes=[], categories={})
    vars(made).update(fields)
    return made


def _content(value: object) -> bytes | None:
    """The bytes of a value that has no parts; otherwise None."""
    if value is None or isinstance(value, str | int | float | complex | slice | range | np.generic):
        return repr(value).encode()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
        return repr(value.shape).encode() + value.tobytes()
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value))).encode()
    return None


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, np.ndarray):
        # Field by field, since the padding between them holds stray bytes.
        fields = value.dtype.names
        yield from (value[name] for name in fields) if fields else value.ravel().tolist()
    elif isinstance(value, pd.DataFrame | pd.Series):
        yield from (value.to_numpy(), *(axis.to_numpy() for axis in value.axes))
    elif sparse.issparse(value):
        yield from sparse.find(value)
    elif isinstance(value, ModuleType | type | FunctionType | CodeType | MethodType | partial):
        yield from _code_parts(value)
    elif type(value).__name__ not in _INDEXES:
        yield from (type(value), getattr(value, "__name__", None))
        with suppress(Exception):  # A lock or a connection refuses to give its state.
            yield value.__getstate__() or value.__reduce__()[1:]


def _code_parts(value: object) -> Iterator[object]:
    """The parts of a function, a class or a module. Only the user's own code is followed."""
    if isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, FunctionType):
        yield from (value.__qualname__, value.__defaults__, value.__kwdefaults__)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet.
                yield cell.cell_contents
        if _is_users(value):
            yield value.__code__
            yield [value.__globals__.get(name) for name in _names_in(value.__code__)]
    elif isinstance(value, ModuleType | type):
        yield value.__name__
        if isinstance(value, type):
            members = (member for kind in value.__mro__ for member in vars(kind).values())
            yield [
                member
                for member in members
                if isinstance(member, FunctionType) and _is_users(member)
            ]


def _is_users(function: FunctionType) -> bool:
    """Following an installed library's code would take in the whole library, and its caches."""
    return not function.__code__.co_filename.startswith((*_INSTALLED, "<frozen"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)

"""The part of Universal Binary JSON that XGBoost writes.

XGBoost's own reader crashes the process on a damaged file, so files are read here first.
"""

import io
import struct
from collections.abc import Sized
from typing import Any

import numpy as np

from proxylens.formats.model_file import Document

_NUMBERS = {
    b"i": ">i1",
    b"U": ">u1",
    b"I": ">i2",
    b"l": ">i4",
    b"L": ">i8",
    b"d": ">f4",
    b"D": ">f8",
}
_WORDS = {b"T": True, b"F": False, b"Z": None}


def loads(content: bytes) -> Document:
    """The document in a file. Any length or marker that cannot be right is an error."""
    stream = io.BytesIO(content)

    def take(count: int) -> bytes:
        if not 0 <= count <= len(content) - stream.tell():
            raise ValueError("it ends too soon")
        return stream.read(count)

    def numbers(marker: bytes, count: int) -> list[int]:
        kind = np.dtype(_NUMBERS[marker])
        return np.frombuffer(take(count * kind.itemsize), kind).tolist()

    def length(marker: bytes) -> int:
        if marker != b"L" or not 0 <= (count := numbers(marker, 1)[0]) <= len(content):
            raise ValueError("a length is impossible")
        return count

    def value(marker: bytes) -> Any:
        if marker == b"{":
            return {take(length(m)).decode(): value(take(1)) for m in iter(lambda: take(1), b"}")}
        if marker == b"[":
            item, marker = (take(1), take(1)) if (marker := take(1)) == b"$" else (None, marker)
            if marker != b"#":
                raise ValueError("an array has no length")
            count = length(take(1))
            return numbers(item, count) if item else [value(take(1)) for _ in range(count)]
        if marker == b"S":
            return take(length(take(1))).decode()
        return _WORDS[marker] if marker in _WORDS else numbers(marker, 1)[0]

    return value(take(1))


def dumps(value: object) -> bytes:
    """Every item of an array states its own type, which each version of XGBoost accepts."""
    if isinstance(value, dict):
        return b"{%b}" % b"".join(_text(key) + dumps(item) for key, item in value.items())
    if isinstance(value, list):
        return b"[#" + _length(value) + b"".join(map(dumps, value))
    if isinstance(value, str):
        return b"S" + _text(value)
    if value is None or isinstance(value, bool):
        return next(marker for marker, word in _WORDS.items() if word is value)
    if isinstance(value, float):
        return b"d" + struct.pack(">f", value)
    assert isinstance(value, int)
    return b"i" + struct.pack(">b", value) if abs(value) < 128 else b"L" + struct.pack(">q", value)


def _length(sized: Sized) -> bytes:
    return b"L" + struct.pack(">q", len(sized))


def _text(text: str) -> bytes:
    return _length(text.encode()) + text.encode()

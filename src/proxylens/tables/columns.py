"""What is expected of a column, and finding it in a header."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.files import data_hash
from proxylens.folders import data_name

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Column:
    """A column that a model or an option names.

    `categories` are the values that the model names, in their own types. `closed` says that they
    are all that it knows, as with a fitted encoder; a rule names only the values that it tests.
    """

    name: str
    kind: Literal["number", "category", "any"] = "any"
    categories: tuple[Any, ...] = ()
    closed: bool = False


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """The requested columns, under the requested names, with rows numbered from 0."""
    header: tuple[str, ...]
    """Every column that the data has."""
    matched: Mapping[str, str]
    """The data's own spelling of each requested name."""
    notes: tuple[str, ...] = ()
    """What a reader of the result should know about how the data was read."""
    doubts: tuple[str, ...] = ()
    """Reasons why finding nothing in this data would prove little."""

    path: Path | None = None
    from_text: bool = False
    """Whether the types of its columns had to be inferred."""

    def summary(self) -> dict[str, Any]:
        """The hash is the file's, or else that of the columns that were read."""
        if self.path:
            digest = data_hash(self.path)
        else:
            words = pd.util.hash_pandas_object(self.frame, index=False).to_numpy()
            digest = hashlib.sha256(repr(list(self.frame)).encode() + words.tobytes()).hexdigest()
        return {
            "file": self.path and data_name(self.path),
            "rows": len(self.frame),
            "sha256": digest,
        }

    def aliases(self, names: Iterable[str]) -> frozenset[str]:
        """Every requested name that stands for the same column of the data as one of `names`."""
        wanted = {self.matched[name] for name in names}
        return frozenset(name for name, actual in self.matched.items() if actual in wanted)


def fold_text(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing, accent encoding."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def fold_name(name: str) -> str:
    # LightGBM stores a space in a name as an underscore.
    return re.sub(r"[\s_-]+", "_", fold_text(name))


def locate(names: Iterable[str], header: Sequence[str]) -> dict[str, int]:
    """The position in `header` of each name."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"The data has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    alike: dict[str, list[int]] = {}
    for position, title in enumerate(header):
        alike.setdefault(fold_name(title), []).append(position)
    found, absent = {}, []
    for name in names:
        near = alike.get(fold_name(name), [])
        positions = [position for position in near if header[position] == name] or near
        if len(positions) > 1:
            raise InputError(
                f"The data has {len(positions)} columns that could be {quote(name)}: "
                f"{listing(header[position] for position in positions)}. Rename all but one."
            )
        if positions:
            found[name] = positions[0]
        else:
            absent.append(name)
    if absent:
        spare = [title for i, title in enumerate(header) if i not in found.values()]
        hint = next(filter(None, (suggestion(name, spare) for name in absent)), "")
        raise InputError(
            f"The data has no column{'s' * (len(absent) > 1)} {listing(absent)}."
            + (hint or suggestion(absent[0], header) or f" Its columns are {listing(header, 25)}.")
        )
    return found

"""A model as it came from a file, what its user adds to that, and the ways of storing one."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.options import ModelOptions
from proxylens.tables import fold_name
from proxylens.tables.spellings import listed_text
from proxylens.text import Label, Text, public, say

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
Estimator: TypeAlias = Any
"""Another library's model, or a part of one. They share no class, and each adapter knows its own."""
Document = dict[str, Any]
"""A parsed JSON object."""


@dataclass(frozen=True)
class ModelFile:
    """The loaded model, and what its file says that the installed library does not keep."""

    model: Estimator
    notes: Sequence[Text] = ()
    classes: Sequence[Label] | None = None
    """The labels of the classes 0, 1, ..., if the file has them and the model does not."""
    document: Any = None
    """The parsed content of the file, so that a repaired model can be written in its layout."""
    encoding: str = "utf-8"
    suffix: str | None = None
    """That of the file's name."""
    stored_as: str | None = None
    """The usual suffix of the kind of file that it turned out to be."""


def versions_note(library: str, written: str, installed: str) -> Text:
    facts = public(library), public(written), public(installed)
    return say("The model was saved by {} {}, and version {} is installed.", *facts)


Load = Callable[[bytes, ModelOptions], ModelFile]
Dump = Callable[[Estimator, ModelFile | None], bytes]
"""From a model, and the file that it was made from."""


@dataclass(frozen=True, kw_only=True)
class Files:
    """One way of storing models."""

    name: str
    """As a message gives it."""
    suffixes: tuple[str, ...]
    """The most usual comes first. They say how to write a model, and what a damaged file was."""
    is_kind_of: Callable[[bytes], object]
    """Whether some content is of this kind. That does not say that it is whole."""
    load: Load
    dump: Dump | None = None
    """None for models that are never repaired."""
    can_hold: Callable[[Estimator, ModelFile | None], bool] = lambda model, original: True
    """Whether a model, which was made from the given file, can be written in this way."""
    load_own: Load | None = None
    """For content that proxylens has just written, if `load` could refuse to trust it."""
    extra: str | None = None
    """The extra of proxylens that installs what reading it needs."""


def missing_elsewhere(options: ModelOptions) -> list[str]:
    """`missing`, for columns that the model does not read. In a label or a group, 0 is a value."""
    return [spelling for spelling in listed_text(options.missing) if spelling != "0"]


def categories_of(options: ModelOptions, names: Sequence[str]) -> dict[str, list[Label]]:
    """The option `categories`, checked, under the model's own `names` for its columns."""
    if not isinstance(options.categories or {}, Mapping):
        raise InputError('categories must map columns to values, as in {"area": [1, 2, 3]}.')
    folded, found = {fold_name(name): name for name in names}, {}
    for given, values in (options.categories or {}).items():
        name = given if given in names else folded.get(fold_name(str(given)))
        if name is None:
            raise InputError(
                f"categories names {quote(given)}, which the model does not take."
                + (suggestion(str(given), names) or f" It takes {listing(names)}.")
            )
        listed = [] if isinstance(values, str) or not np.iterable(values) else list(values)
        if not listed or len(set(listed)) < len(listed):
            raise InputError(
                f"categories must list each value of {quote(given)} once, in the order that "
                "they had in training."
            )
        found[name] = typed_values(listed)
    return found


def typed_values(values: Sequence[Any]) -> list[Label]:
    """Plain Python values. Texts become integers if all are written as integers are: not "01"."""
    if all(isinstance(value, str) and _INTEGER.fullmatch(value) for value in values):
        return [int(value) for value in values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]

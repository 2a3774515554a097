"""A model as it came from a file, and the ways of storing one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from proxylens.options import ModelOptions
from proxylens.text import Label, Text, public, say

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
    words = "The model was saved by {} {}, and version {} is installed."
    return say(words, public(library), public(written), public(installed))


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

"""A model as proxylens holds it: what it decides, its hash, and the outcome of running it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.tables import Column, Spellings, load_table
from proxylens.text import Label, Text

DIRECTIONS = ("low", "high")
"""What `favorable` can be for a regression."""


@dataclass(frozen=True)
class Run:
    """A program's decisions for the rows of one table."""

    frame: pd.DataFrame
    outcomes: tuple[Label, ...]
    decisions: np.ndarray
    """Shape (rows,): an index into `outcomes`. A regression has no outcomes, and this is its output."""
    scores: np.ndarray
    """Shape (rows,), where higher scores lead to later outcomes; with many classes, (rows, views)."""

    @property
    def labels(self) -> np.ndarray:
        """Shape (rows,): the decisions as the model spells them."""
        if not self.outcomes:
            return self.decisions
        text = any(isinstance(outcome, str) for outcome in self.outcomes)
        return np.array(self.outcomes, dtype=object if text else None)[self.decisions]

    def with_outcomes(self, outcomes: tuple[Label, ...]) -> "Run":
        """With decisions that index another run's `outcomes`, or are -1 where those lack them.

        A rule's outcomes are those that occur, which can differ between tables.
        """
        if outcomes == self.outcomes:
            return self
        if not outcomes:
            return replace(self, outcomes=outcomes, decisions=self.labels.astype(float))
        decisions = pd.Index(outcomes, dtype=object).get_indexer(self.labels.astype(object))
        return replace(self, outcomes=outcomes, decisions=decisions)


class Use(NamedTuple):
    """What a program makes of some source columns, on one table."""

    columns: tuple[str, ...]
    places: int
    varies: bool
    """Whether it tells any rows apart."""


class Program(ABC):
    """A model in a form that can be taken apart."""

    @property
    def kind(self) -> type:
        """What searches and editors are looked up by: its own type, or that of a fitted model's body."""
        return type(self)

    @property
    @abstractmethod
    def columns(self) -> tuple[Column, ...]:
        """The source columns that the program takes."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of nodes."""

    @property
    def views(self) -> np.ndarray:
        """Shape (scores, views): the ways in which a piece with several scores is taken as one number."""
        return np.ones((1, 1))

    @property
    def notes(self) -> list[Text]:
        """What a reader of the result should know about how its output was taken."""
        return []

    @property
    def slow(self) -> bool:
        """Whether it costs so much to run that measures should sample fewer rows."""
        return False

    @abstractmethod
    def run(self, frame: pd.DataFrame) -> Run: ...

    @abstractmethod
    def uses(self, run: Run) -> list[Use]: ...

    def used_columns(self, run: Run) -> tuple[str, ...]:
        """The columns that its decisions can depend on, in alphabetical order."""
        return tuple(sorted({name for use in self.uses(run) for name in use.columns}))

    @abstractmethod
    def digest(self) -> str:
        """A SHA-256 of all that the program's decisions depend on."""

    @abstractmethod
    def with_threshold(self, threshold: float) -> "Program":
        """The same program, deciding for its second outcome from `threshold` up."""

    def predict(self, data: object) -> np.ndarray:
        """The decision for each row of a table or a file. Columns are matched by name."""
        return self.run(load_table(data, self.columns, tidy=False).frame).labels


def digest_of(model: object) -> str:
    """The same for equal models in any process, which a hash of a pickle is not."""
    digest = sha256()
    for part in _parts(model, ()):
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


def _parts(value: object, inside: tuple[int, ...]) -> Iterator[bytes]:
    """`inside` are the ids of the objects that hold this one, which it may point back to."""
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (repr(value.shape).encode(), value.tobytes())
    elif value is None or isinstance(value, str | bytes | int | float | slice | np.generic):
        yield repr(value).encode()
    elif id(value) not in inside:
        for part in _contents(value):
            yield from _parts(part, (*inside, id(value)))


def _contents(value: object) -> list[object]:
    if hasattr(value, "__qualname__"):
        return [value.__qualname__]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if hasattr(value, "tolist"):
        return [value.tolist()]
    # An estimator's private attributes are caches, which its use can fill.
    return sorted(pair for pair in getattr(value, "__dict__", {}).items() if pair[0][0] != "_")


@dataclass(frozen=True)
class Task:
    outcomes: tuple[Label, ...]
    """None at all for a regression."""
    target: int
    """The outcome whose rate is compared, as an index into `outcomes`, or else into `DIRECTIONS`."""
    named: bool
    """Whether the user named the target as favorable. If not, it is the last outcome."""

    @classmethod
    def of(cls, outcomes: tuple[Label, ...], favorable: object) -> "Task":
        choices = outcomes or DIRECTIONS
        if favorable is None or len(choices) == 1:
            return cls(outcomes, len(choices) - 1, favorable is not None)
        if (match := Spellings(choices).find(favorable)) is None:
            raise InputError(
                f"favorable={quote(favorable)} is not an outcome of "
                f"{'this model' if outcomes else 'a regression'}. Its outcomes are {listing(choices)}."
            )
        return cls(outcomes, choices.index(match), True)

    @property
    def regression(self) -> bool:
        return not self.outcomes

    @property
    def favorable(self) -> Label | None:
        """The user's `favorable` as the model spells it, or None."""
        return (self.outcomes or DIRECTIONS)[self.target] if self.named else None


def class_names(labels: tuple[Label, ...], classes: Sequence[Any] | None) -> tuple[Label, ...]:
    """The model's own `labels`, or the option `classes` in place of 0, 1, ..."""
    if classes is None or tuple(classes) == labels:
        return labels
    if isinstance(classes, str) or len(set(classes)) != len(labels) or len(classes) != len(labels):
        raise InputError(
            f"classes={classes!r} must name {len(labels)} different outcomes, in order."
        )
    if labels != tuple(range(len(labels))):
        raise InputError(
            f"This model names its own outcomes, {listing(labels)}. Leave out classes."
        )
    return tuple(classes)

"""What a model decides, what its outcomes are called, and which way is good for a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from proxylens.errors import InputError, listing, quote
from proxylens.tables import Spellings

DIRECTIONS = ("low", "high")
"""What `favorable` can be for a regression."""


@dataclass(frozen=True)
class Task:
    outcomes: tuple[Any, ...]
    """None at all for a regression."""
    target: int
    """The outcome whose rate is compared, as an index into `outcomes`, or else into `DIRECTIONS`."""
    named: bool
    """Whether the user named the target as favorable. If not, it is the last outcome."""

    @classmethod
    def of(cls, outcomes: tuple[Any, ...], favorable: Any) -> "Task":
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
    def favorable(self) -> Any:
        """The user's `favorable` as the model spells it, or None."""
        return (self.outcomes or DIRECTIONS)[self.target] if self.named else None


def class_names(own: tuple[Any, ...], classes: Sequence[Any] | None) -> tuple[Any, ...]:
    """The model's `own` labels, or the option `classes` in place of 0, 1, ..."""
    if classes is None or tuple(classes) == own:
        return own
    if isinstance(classes, str) or len(set(classes)) != len(own) or len(classes) != len(own):
        raise InputError(f"classes={classes!r} must name {len(own)} different outcomes, in order.")
    if own != tuple(range(len(own))):
        raise InputError(f"This model names its own outcomes, {listing(own)}. Leave out classes.")
    return tuple(classes)

"""How well a group can be guessed. Summaries hold the balanced error, and reports its complement."""

from proxylens.report.parts import Scale
from proxylens.words import percent

GUESSING = (
    "Guesses are counted as if both groups were the same size, so a coin toss is right 50% of "
    "the time."
)


def guessed(balanced_error: float | None) -> str:
    """How often the guess is right."""
    return percent(None if balanced_error is None else 1 - balanced_error)


def guessing_scale(limit: float | None = 0.5) -> Scale:
    return Scale(0, 1, limit)

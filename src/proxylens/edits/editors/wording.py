"""An edit, in words."""

from collections.abc import Sequence

from proxylens.text import joined
from proxylens.words import plural, shorten


def made_constant(expression: str, places: int = 1, value: str | None = None) -> str:
    at = f" at {plural(places, 'place')}" if places > 1 else ""
    return f"Replaced `{shorten(expression, 120)}` by {value or 'a constant'}{at}."


def columns_removed(names: Sequence[str], count: int, noun: str) -> str:
    """`count` says how many of the model's parts, each called a `noun`, went with the columns."""
    return f"Removed all use of {joined(names)} ({plural(count, noun)})."

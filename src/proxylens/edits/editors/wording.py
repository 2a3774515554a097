"""An edit, in words."""

from collections.abc import Sequence

from proxylens.text import Expression, Text, column_name, joined, say, start_of
from proxylens.words import plural

_LONGEST = 120
_CUT = " ..."


class Removal(Text):
    """The words for an edit that removes all use of some columns."""


def made_constant(expression: Expression, places: int = 1, value: Text | None = None) -> Text:
    if len(expression) > _LONGEST:
        expression = start_of(expression, _LONGEST - len(_CUT), _CUT)
    at = say(" at {:,} places", places) if places > 1 else Text()
    return say("Replaced `{}` by {}{}.", expression, value or say("a constant"), at)


def made_constants_under(expression: Expression, what: Text, places: int) -> Text:
    """For parts under a piece that differ from place to place."""
    start = start_of(expression, _LONGEST) if len(expression) > _LONGEST else expression
    return say("Replaced {} under `{}` by constants at {} places.", what, start, places)


def columns_removed(names: Sequence[str], count: int, noun: str) -> Text:
    """`count` says how many of the model's parts, each called a `noun`, went with the columns."""
    columns = joined([column_name(name, name) for name in names])
    return Removal(say("Removed all use of {} ({}).", columns, plural(count, noun)))

"""Which of a column's values a message may name. One that few rows hold can point to a person."""

import re
from collections.abc import Sequence
from typing import Any

from proxylens.errors import listing, quote
from proxylens.privacy import FEWEST_ROWS
from proxylens.tables.spellings import as_text, fold_text

FEWEST_NAMED = FEWEST_ROWS
OPPOSITES = (
    (0, 1),
    ("no", "yes"),
    ("n", "y"),
    ("denied", "approved"),
    ("rejected", "accepted"),
    ("fail", "pass"),
    ("bad", "good"),
)
"""The usual pairs of outcomes."""
_COMMONPLACE = re.compile("|".join([r"\d|true|false", *(f"{a}|{b}" for a, b in OPPOSITES)]))


def may_name(value: Any, rows: float) -> bool:
    """A single digit, or a word such as "yes", is nobody's own, however few rows hold it."""
    return rows >= FEWEST_NAMED or _COMMONPLACE.fullmatch(fold_text(as_text(value))) is not None


def common_listing(values: Sequence[Any], counts: Any, most: int = 12) -> str:
    """As `listing`, but values that few rows hold are only counted: `"a", "b" and 3 rare values`."""
    named = [value for value, rows in zip(values, counts, strict=False) if may_name(value, rows)]
    shown, others = named[:most], len(values) - len(named[:most])
    if not others:
        return listing(shown, most)
    rare = "rare value" if others == 1 else "rare values"
    rest = "more" if len(named) > most else rare
    return " and ".join(filter(None, [", ".join(map(quote, shown)), f"{others:,} {rest}"]))

"""Figures, names and lists as a report writes them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from proxylens.text import joined

K = TypeVar("K")
Summary = dict[str, Any]
"""A result, or a part of one, in the plain values of its JSON."""


def percent(share: float | None) -> str:
    """A share, never rounded to look like none or all."""
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def figure(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    if 0 < value < 1e-4:
        return "under 0.0001"
    return f"{value:.1g}" if 0 < abs(value) < 10**-digits else f"{value:.{digits}f}"


def amount(value: float | None) -> str:
    """A figure in the data's own units, of any size."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def alike(values: Iterable[float | None]) -> Callable[[float | None], str]:
    """As `amount`, with the same decimals for all figures that are compared with these."""
    largest = max((abs(one) for one in values if one), default=1)
    if not 1e-4 <= largest < 1e15:
        return amount
    digits = max(2 - math.floor(math.log10(largest)), 0)
    return lambda value: "-" if value is None else f"{round(value, digits) + 0.0:,.{digits}f}"


def p_text(p: float | None) -> str:
    if p is None:
        return "-"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def tau_text(tau: float) -> str:
    """The least acceptable ratio, as in "a ratio under four-fifths"."""
    return "four-fifths" if tau == 0.8 else f"{tau:g}"


def place_text(row: Summary) -> str:
    """For a row about one segment or one of several thresholds: words that follow a claim."""
    segment, threshold = row.get("segment"), row.get("threshold")
    text = "" if segment is None else f" in the segment {segment}"
    return text if threshold is None else f"{text} at the threshold {threshold:g}"


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "h")) else "s"
    return f"{count:,} {noun}{ending}"


def shorten(text: str, most: int = 160) -> str:
    return text if len(text) <= most else f"{text[: most - 4]} ..."


def group_name(attribute: str, group: Any) -> str:
    """A group as people say it. A number or a truth means nothing without its attribute."""
    if isinstance(group, bool):
        return f"those with {attribute}" if group else f"those without {attribute}"
    if not isinstance(group, str):
        return f"{attribute} {group}"
    names, labels = attribute.split(" & "), group.split(" & ")
    if not 1 < len(names) == len(labels):
        return group
    truths = {"True": "with", "False": "without"}
    parts = zip(names, labels, strict=True)
    return " & ".join(f"{truths[one]} {name}" if one in truths else one for name, one in parts)


def row_name(row: Summary, key: str = "group") -> str:
    """The group of a table's row, or with `key` its reference."""
    return "-" if row[key] is None else group_name(row["protected"], row[key])


def group_label(row: Summary) -> str:
    """For a table whose title names the attribute."""
    return row_name(row) if isinstance(row["group"], bool) else str(row["group"])


def count_text(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def range_text(low: float | None, high: float | None, text: Callable[[Any], str]) -> str:
    return "-" if low is None else f"{text(low)} to {text(high)}"


def verb(count: int, one: str, several: str) -> str:
    """The form of a verb that goes with a count."""
    return one if count == 1 else several


def some_of(names: Sequence[str], most: int) -> str:
    """A list that says how many it leaves out."""
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return joined(shown)


def grouped(rows: Iterable[Summary], key: Callable[[Summary], K]) -> dict[K, list[Summary]]:
    """In the order in which the keys first occur."""
    groups: dict[K, list[Summary]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def two_digits(value: float | None) -> str:
    return figure(value, 2)


def ratio_text(ratio: float | None, tau: float) -> str:
    """Rounded so that a ratio under tau never prints as tau."""
    if ratio is None:
        return "-"
    return two_digits(min(ratio, tau - 0.01) if is_under(ratio, tau) else ratio)


def is_under(ratio: float | None, tau: float) -> bool:
    return ratio is not None and ratio < tau - 1e-12


def title_of(row: Summary) -> str:
    """Of the table that a row is in."""
    return row["protected"] + place_text(row)


def same_group(row: Summary) -> tuple[str, object]:
    """What a row has in common with those of its group in other tables."""
    return title_of(row), row["group"]

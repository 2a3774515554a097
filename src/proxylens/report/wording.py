"""How views write figures, lists and the names of rows. An unknown figure is written "-"."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from proxylens.privacy import too_few
from proxylens.report.parts import Record, Status, Words, spaced
from proxylens.results.audit import CandidateRow, Finding, GapRow, Profile, UnjudgedRatio
from proxylens.results.data import Predictability
from proxylens.results.impact import ComparedRow, GroupRow, Ratio
from proxylens.results.record import scope_text
from proxylens.results.repair import Price
from proxylens.text import Label, joined
from proxylens.words import amount, figure, group_name, grouped, is_known, members_name, percent

Grouped = TypeVar("Grouped", bound=GroupRow)
GUESSING = (
    "Guesses are counted as if both groups were the same size, so a coin toss is right 50% of "
    "the time."
)


def or_zero(value: float) -> float:
    """Zero for an unknown figure, and for minus zero."""
    return value if value and is_known(value) else 0.0


def is_under(ratio: float, tau: float) -> bool:
    """An unknown ratio is not."""
    return ratio < tau - 1e-12


def alike(values: Iterable[float]) -> Callable[[float | None], str]:
    """As `amount`, with the same decimals for all figures that are compared with these."""
    largest = max((abs(value) for value in values if or_zero(value)), default=1)
    if not 1e-4 <= largest < 1e15:
        return amount
    digits = max(2 - math.floor(math.log10(largest)), 0)
    return lambda value: f"{round(value, digits) + 0.0:,.{digits}f}" if is_known(value) else "-"


def missing_status(people: float) -> Status:
    """For a group that has no figure to show."""
    return Status("Too few to show" if too_few(people) else "Withheld")


def two_digits(value: float | None) -> str:
    return figure(value, 2)


def ratio_text(ratio: float, tau: float, unknown: str = "-") -> str:
    """Rounded so that a ratio under tau never prints as tau."""
    if not is_known(ratio):
        return unknown
    return two_digits(min(ratio, tau - 0.01) if is_under(ratio, tau) else ratio)


def p_text(p: float) -> str:
    if not is_known(p):
        return "-"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def count_text(value: float | None) -> str:
    return f"{value:,.0f}" if is_known(value) else "-"


def range_text(low: float, high: float, text: Callable[[float], str]) -> str:
    return f"{text(low)} to {text(high)}" if is_known(low) else "-"


def guessed(balanced_error: float) -> str:
    """How often a guess of the group is right."""
    return percent(1 - balanced_error)


def verb(count: int, singular: str, several: str) -> str:
    """The form of a verb that goes with a count."""
    return singular if count == 1 else several


def some_of(names: Sequence[str], most: int) -> str:
    """A list that says how many it leaves out."""
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return joined(shown)


def some_links(links: Sequence[Words], most: int) -> Words:
    """As `some_of`, for words that are not plain text."""
    shown = links if len(links) <= most + 1 else [*links[:most], f"{len(links) - most:,} more"]
    return spaced([spaced(shown[:-1], ", "), shown[-1]], " and ")


def signed(reason: str, reviewer: str | None, expires: str | None) -> str:
    """The words of a policy's entry."""
    details = ", ".join(filter(None, [reviewer, expires and f"until {expires}"]))
    return f"{reason} ({details})" if details else reason


def reference_rule(exceptions: Sequence[str]) -> str:
    """`exceptions` say where else a reference came from, in the order in which they apply."""
    usual = "the largest group, unless another with 2% of the people does significantly better"
    return (
        f"Each attribute has one reference group: {'; or else '.join([*exceptions, usual])}. Unless it "
        "was named, a group can also fail against any other group of 30 people."
    )


def row_name(row: GroupRow | Finding | Price) -> str:
    """The group of a table's row."""
    return "-" if row.group is None else group_name(row.protected, row.group)


def members_of(row: GroupRow, group: Label | None = None) -> str:
    """The people of a row's group, or of another of its attribute, as in "7% of women"."""
    return members_name(row.protected, row.group if group is None else group)


def scoped_name(row: GroupRow) -> str:
    """The group of a row, with its segment and threshold."""
    return row_name(row) + scope_text(row.scope)


def reference_name(row: ComparedRow) -> str:
    return "-" if row.reference is None else group_name(row.protected, row.reference)


def pair_name(row: Predictability | GapRow | Price) -> str:
    return f"{row_name(row)}, against {reference_name(row)}"


def ratio_name(row: Ratio | UnjudgedRatio) -> str:
    return f"ratio of {row_name(row)} to {reference_name(row)}{scope_text(row.scope)}"


def group_label(row: GroupRow) -> str:
    """For a table whose title names the attribute."""
    needs_words = isinstance(row.group, bool) or " & " in row.protected
    return row_name(row) if needs_words else str(row.group)


def title_of(row: GroupRow | CandidateRow | Profile) -> str:
    """Of the table that a row is in."""
    return row.protected + scope_text(row.scope)


def overall_title(row: GroupRow) -> str:
    """Of the table that has the same figures for all segments together."""
    return row.protected + scope_text(replace(row.scope, segment=None))


def same_group(row: GroupRow | Finding) -> tuple[str, Label | None]:
    """What a row has in common with those of its group in other tables."""
    return title_of(row), row.group


def by_attribute(
    rows: Sequence[Grouped],
    record: Callable[[Grouped], Record],
    heading: Callable[[Sequence[Grouped]], str] = lambda rows: title_of(rows[0]),
) -> list[Record | str]:
    """Each group's name and `record`, under the `heading` of its attribute's rows."""
    lines: list[Record | str] = []
    for table in grouped(rows, title_of).values():
        lines += [heading(table), *({"Group": group_label(row), **record(row)} for row in table)]
    return lines

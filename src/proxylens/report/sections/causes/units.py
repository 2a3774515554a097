"""What an audit's gaps are measured in: percentage points of a rate, or a regression's own units."""

from collections.abc import Callable

from proxylens.errors import quote
from proxylens.words import Summary, alike

_NOTABLE_SHARE = 0.1


def gap_writer(audit: Summary) -> Callable[[float | None], str]:
    """What writes each of an audit's gaps, without its unit."""
    if not audit["outcomes"]:
        return alike(row["carried"] for row in audit["gap"])
    return lambda value: "-" if value is None else f"{round(100 * value, 1) + 0.0:.1f}"


def gap_size(value: float, audit: Summary) -> str:
    return gap_writer(audit)(value) + (" percentage points" if audit["outcomes"] else "")


def carries_gap(row: Summary) -> bool:
    """For a row of the gap table: whether its column's part is neither chance nor trifling."""
    notable = row["status"] == "driver" or abs(row["share"] or 0) >= _NOTABLE_SHARE
    return notable and not row["low"] <= 0 <= row["high"]


def gap_subject(audit: Summary) -> str:
    """What the groups differ in."""
    if not audit["outcomes"]:
        return "the mean output"
    if audit["settings"]["favorable"] is not None:
        return "the rate of the favorable outcome"
    return f"how often the outcome is {quote(audit['outcomes'][-1]['outcome'])}"


def upward(audit: Summary) -> str:
    """What an effect above zero does, as a finding's picture shows it."""
    favorable = audit["settings"]["favorable"]
    if audit["outcomes"]:
        last = f"the outcome {quote(audit['outcomes'][-1]['outcome'])}"
        return f"makes {last if favorable is None else 'the favorable outcome'} likelier"
    if favorable is None:
        return "raises the output"
    return f"raises the output, which is {'favorable' if favorable == 'high' else 'unfavorable'}"

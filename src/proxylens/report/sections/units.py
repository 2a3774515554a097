"""What an audit's gaps are measured in: percentage points of a rate, or a regression's own units."""

from proxylens.errors import quote
from proxylens.report.words import Summary


def gap_number(value: float, audit: Summary) -> str:
    return f"{round(100 * value, 1) + 0.0:.1f}" if audit["outcomes"] else f"{value + 0.0:.3g}"


def gap_size(value: float, audit: Summary) -> str:
    return gap_number(value, audit) + (" percentage points" if audit["outcomes"] else "")


def gap_subject(audit: Summary) -> str:
    """What the groups differ in."""
    if not audit["outcomes"]:
        return "the mean output"
    if audit["settings"]["favorable"] is not None:
        return "the rate of the favorable outcome"
    return f"how often the outcome is {quote(audit['outcomes'][-1]['outcome'])}"


def upward(audit: Summary) -> str:
    """What a higher score does."""
    favorable = audit["settings"]["favorable"]
    if audit["outcomes"]:
        last = f"the outcome {quote(audit['outcomes'][-1]['outcome'])}"
        return f"makes {last if favorable is None else 'the favorable outcome'} likelier"
    return (
        "raises the output"
        if favorable is None
        else f"makes the output {favorable}er, which is favorable"
    )

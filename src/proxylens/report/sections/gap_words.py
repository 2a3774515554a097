"""How the gaps that columns carry are written, and which are worth a mention."""

from collections.abc import Callable

from proxylens.errors import quote
from proxylens.report.wording import alike
from proxylens.results.audit import AuditSummary, GapRow
from proxylens.words import is_known

_NOTABLE_SHARE = 0.1


def gap_writer(audit: AuditSummary) -> Callable[[float | None], str]:
    """What writes each of an audit's gaps, without its unit."""
    if not audit.outcomes:
        return alike(row.carried for row in audit.gap)
    return lambda value: f"{round(100 * value, 1) + 0.0:.1f}" if is_known(value) else "-"


def gap_size(value: float, audit: AuditSummary) -> str:
    return gap_writer(audit)(value) + (" percentage points" if audit.outcomes else "")


def carries_gap(row: GapRow) -> bool:
    """For a row of the gap table: whether its column's part is neither chance nor trifling."""
    notable = row.status == "driver" or abs(row.share) >= _NOTABLE_SHARE
    return notable and not row.low <= 0 <= row.high


def gap_subject(audit: AuditSummary) -> str:
    """What the groups differ in."""
    if not audit.outcomes:
        return "the mean output"
    if audit.settings.favorable is not None:
        return "the rate of the favorable outcome"
    return f"how often the outcome is {quote(audit.outcomes[-1].outcome)}"

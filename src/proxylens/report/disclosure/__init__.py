"""What a result may show. Every summary passes through `shown`, and every report is made from one.

A result's own summary holds everything. Under "census" it says which values are rare, and an audit
says under "singled_out" how many rows each piece tells from the rest. Neither is passed on.
"""

from collections.abc import Callable

from proxylens.report.disclosure.audits import shown_alternatives, shown_audit, shown_repair
from proxylens.report.disclosure.columns import shown_data_repair, shown_influence
from proxylens.report.disclosure.groups import is_small, shown_certificate, shown_impact
from proxylens.report.disclosure.texts import PLACEHOLDER, Summary

__all__ = ["PLACEHOLDER", "is_small", "shown"]

_RULES: dict[str, Callable[[Summary], Summary]] = {
    "audit": shown_audit,
    "repair": shown_repair,
    "alternatives": shown_alternatives,
    "impact": shown_impact,
    "certificate": shown_certificate,
    "data_repair": shown_data_repair,
    "indirect_influence": shown_influence,
}


def shown(summary: Summary) -> Summary:
    """A copy of the summary, without what could point to a person."""
    return _RULES[summary["result"]](summary)

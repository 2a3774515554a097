"""What each command finds, as typed and frozen rows. Every field says what a report needs to show it.

A figure that is unknown or withheld is NaN here, and null in JSON. The names of the fields are those
of the JSON's entries and of the DataFrames' columns, so stored files depend on them.
"""

from typing import get_args

from proxylens.results.audit import AuditSummary
from proxylens.results.data import TableSummary
from proxylens.results.impact import ImpactSummary
from proxylens.results.repair import AlternativesSummary, RepairSummary

AnySummary = AuditSummary | RepairSummary | AlternativesSummary | ImpactSummary | TableSummary
KINDS: dict[str, type[AnySummary]] = {kind.result: kind for kind in get_args(AnySummary)}

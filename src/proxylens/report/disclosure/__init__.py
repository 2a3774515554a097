"""What a result may show. Every report is made from the copy that `disclose` gives.

`walk` follows the marks of the fields, `cells` chooses the groups to hide, and `names` withholds rare
names. `impacts`, `audits` and `changes` hold the rules that are particular to one kind of result.
"""

from dataclasses import replace
from math import nan
from typing import TypeVar

from proxylens.privacy import too_few
from proxylens.report.disclosure.audits import disclose_audit, hidden_in
from proxylens.report.disclosure.cells import Hidden, hidden_among
from proxylens.report.disclosure.changes import disclose_alternatives, disclose_repair
from proxylens.report.disclosure.impacts import disclose_impact, ratio_cells, rows_without_group
from proxylens.report.disclosure.walk import Walk, key_of
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary
from proxylens.results.data import CertificateSummary
from proxylens.results.impact import ImpactSummary
from proxylens.results.repair import AlternativesSummary, RepairSummary

S = TypeVar("S", bound=AnySummary)


def disclose(summary: S, *, stored: bool = False) -> S:
    """A copy of a whole summary, without what could point to a person.

    A summary that an early release `stored` has no census, so only its groups' figures are judged.
    """
    whole: AnySummary = summary
    audit = whole.before if isinstance(whole, RepairSummary | AlternativesSummary) else whole
    walk = Walk(None if stored else audit.census)
    shown: AnySummary
    if isinstance(whole, AuditSummary):
        shown = disclose_audit(whole, walk, hidden_in(whole))
    elif isinstance(whole, ImpactSummary):
        hidden = hidden_among(ratio_cells(whole), rows_without_group(whole))
        shown = disclose_impact(whole, walk, hidden)
    elif isinstance(whole, RepairSummary):
        shown = disclose_repair(whole, walk)
    elif isinstance(whole, AlternativesSummary):
        shown = disclose_alternatives(whole, walk)
    elif isinstance(whole, CertificateSummary):
        shown = _certificate(whole, walk)
    else:
        shown = walk.row(whole, Hidden())
        shown = replace(shown, notes=(*shown.notes, *walk.names.notes()))
    return shown  # type: ignore[return-value]


def _certificate(whole: CertificateSummary, walk: Walk) -> CertificateSummary:
    """No reference's rate is given, so no total gives a group's away."""
    small = {key_of(row) for row in whole.table if too_few(min(row.n, row.reference_n or 0))}
    worst = [row for row in whole.table if (row.ber, row.beta) == (whole.ber, whole.beta)]
    if not worst or key_of(worst[0]) in small:
        whole = replace(whole, ber=nan, beta=nan, ber_threshold=nan, ratio_bound=nan)
    shown = walk.row(whole, Hidden(small))
    return replace(shown, notes=(*shown.notes, *walk.names.notes()))

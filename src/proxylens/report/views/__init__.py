"""A view for each kind of result. It turns the result's summary into a `Report`."""

from dataclasses import replace

from proxylens.report.parts import Report, settled
from proxylens.report.sections.record import record_section, stamp_of
from proxylens.report.views.alternatives import alternatives_view
from proxylens.report.views.audit import audit_view
from proxylens.report.views.certificate import certificate_view
from proxylens.report.views.data_repair import data_repair_view
from proxylens.report.views.impact import impact_view
from proxylens.report.views.influence import influence_view
from proxylens.report.views.repair import repair_view
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary
from proxylens.results.data import CertificateSummary, DataRepairSummary, InfluenceSummary
from proxylens.results.impact import ImpactSummary
from proxylens.results.repair import AlternativesSummary, RepairSummary

_SYNTHETIC = (
    "This is a demonstration on synthetic data. No row is a real person, and no real model was "
    "audited."
)


def report_of(summary: AnySummary) -> Report:
    report, stamp = _view(summary), stamp_of(summary)
    sections = [section for section in [*report.sections, record_section(summary)] if section.parts]
    notice = _SYNTHETIC if stamp.synthetic else None
    return settled(replace(report, sections=sections, date=stamp.created, notice=notice))


def _view(summary: AnySummary) -> Report:
    match summary:
        case AuditSummary():
            return audit_view(summary)
        case RepairSummary():
            return repair_view(summary)
        case AlternativesSummary():
            return alternatives_view(summary)
        case ImpactSummary():
            return impact_view(summary)
        case CertificateSummary():
            return certificate_view(summary)
        case DataRepairSummary():
            return data_repair_view(summary)
        case InfluenceSummary():
            return influence_view(summary)

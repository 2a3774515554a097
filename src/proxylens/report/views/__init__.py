"""A view for each kind of result. It turns the result's summary into a `Report`."""

from collections.abc import Callable
from dataclasses import replace

from proxylens.report.parts import Grid, Report, settled
from proxylens.report.sections.record import record_section, stamp_of, subject_line
from proxylens.report.views.alternatives import alternatives_view
from proxylens.report.views.audit import audit_view
from proxylens.report.views.certificate import certificate_view
from proxylens.report.views.data_repair import data_repair_view
from proxylens.report.views.estimate import estimate_view
from proxylens.report.views.impact import impact_view
from proxylens.report.views.influence import influence_view
from proxylens.report.views.repair import repair_view
from proxylens.results import AnySummary

_VIEWS: dict[str, Callable[..., Report]] = {
    "audit": audit_view,
    "repair": repair_view,
    "alternatives": alternatives_view,
    "impact": impact_view,
    "certificate": certificate_view,
    "data_repair": data_repair_view,
    "estimate": estimate_view,
    "indirect_influence": influence_view,
}
_SYNTHETIC = (
    "This is a demonstration on synthetic data. No row is a real person, and no real model was "
    "audited."
)


def report_of(summary: AnySummary) -> Report:
    """Empty tables are left out, and so is a section that has nothing else."""
    report, stamp = _VIEWS[summary.result](summary), stamp_of(summary)
    filled = (
        replace(section, parts=[p for p in section.parts if not isinstance(p, Grid) or p.rows])
        for section in [*report.sections, record_section(summary)]
    )
    sections = [section for section in filled if section.parts]
    notice = _SYNTHETIC if stamp.synthetic else None
    report = replace(report, sections=sections, subject=subject_line(summary))
    return settled(replace(report, date=stamp.created, notice=notice))

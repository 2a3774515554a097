"""A view for each kind of result. It turns the result's summary into a `Report`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from proxylens.report.parts import Bullets, Grid, OnPage, Paragraph, Part, Report, Section, settled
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

_Holder = TypeVar("_Holder", Section, OnPage)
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
    """Empty parts are left out, and so is a section that has nothing else."""
    report, stamp = _VIEWS[summary.result](summary), stamp_of(summary)
    filled = map(_filled, [*report.sections, record_section(summary)])
    sections = [section for section in filled if section.parts]
    notice = _SYNTHETIC if stamp.synthetic else None
    report = replace(report, sections=sections, subject=subject_line(summary))
    return settled(replace(report, date=stamp.created, notice=notice))


def _filled(whole: _Holder) -> _Holder:
    kept: list[Part] = []
    for part in whole.parts:
        match part:
            case Grid(rows=[]) | Bullets(items=[]) | Paragraph(words="" | []):
                pass
            case OnPage():
                kept.append(_filled(part))
            case _:
                kept.append(part)
    return replace(whole, parts=kept)

"""Filling the template. Jinja escapes every text, and the page's policy forbids any request."""

import base64
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2

from proxylens.errors import visible
from proxylens.report.page import geometry
from proxylens.report.parts import Bar, Grid, Report, Words, spaced
from proxylens.report.sections.record import data_of, files_of, model_of, written_by
from proxylens.report.views import report_of
from proxylens.results import AnySummary
from proxylens.results.repair import RepairSummary
from proxylens.text import joined


def page(summary: AnySummary) -> str:
    return joint_page(None, [summary], [report_of(summary)])


def joint_page(
    overview: Report | None, summaries: Sequence[AnySummary], reports: Sequence[Report]
) -> str:
    """After an `overview`, the anchors of the first of `reports` start with "r1-", and so on."""
    chapters = [("", overview or reports[0])]
    if overview:
        chapters += [(f"r{number}-", report) for number, report in enumerate(reports, 1)]
    script, template = _asset("page.js"), _templates().get_template("page.html")
    models = [model.name for model in map(model_of, summaries) if model]
    models += filter(None, map(_new_model_name, summaries))
    names = models or [data_of(summary).name for summary in summaries]
    return template.render(
        chapters=chapters,
        signed=_signed(summaries, reports),
        decided=joined(list(dict.fromkeys(names))),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
    )


def _new_model_name(summary: AnySummary) -> str | None:
    if written := written_by(summary):
        return written.file
    if isinstance(summary, RepairSummary) and summary.edits and not summary.too_costly:
        return "the new model, which was not yet saved"
    return None


def _signed(summaries: Sequence[AnySummary], reports: Sequence[Report]) -> list[tuple[str, Words]]:
    """Each result's verdict and date, and then each model and table once."""
    facts: list[tuple[str, Words]] = []
    users: dict[tuple[str, Words], list[str]] = {}
    for number, (summary, report) in enumerate(zip(summaries, reports, strict=True), 1):
        said = f"{report.title} ({report.date or 'date not recorded'}): {report.banner.label}."
        facts.append(
            (f"Result {number}" if reports[1:] else "Result", spaced([said, report.notice]))
        )
        for file in files_of(summary):
            users.setdefault(file, []).append(str(number))
    return facts + [
        (f"{role}, in {joined(numbers)}" if reports[1:] else role, words)
        for (role, words), numbers in users.items()
    ]


def _column_classes(table: Grid) -> list[str]:
    drawn = {i for row in table.rows for i, cell in enumerate(row) if isinstance(cell, Bar)}
    return [
        ("drawn" if i in drawn else "number" if is_figure else "text")
        + (" more" if i >= table.main else "")
        for i, is_figure in enumerate(table.figures)
    ]


def _longest_bar(table: Grid) -> int:
    """The most letters before a bar. All get as much room, so that bars start in one place."""
    cells = (cell for row in table.rows for cell in row)
    return max((len(cell.text) for cell in cells if isinstance(cell, Bar)), default=0)


def _shown(value: object) -> object:
    """Every text passes through here on its way to the page. Markup is the template's own."""
    return value if hasattr(value, "__html__") else visible(str(value))


@cache
def _asset(name: str) -> str:
    return (files("proxylens.report.page") / name).read_text(encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.globals |= {
        "geometry": geometry,
        "column_classes": _column_classes,
        "longest_bar": _longest_bar,
    }
    return templates

"""Filling the template. Jinja escapes every text, and the page's policy forbids any request."""

import base64
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2

from proxylens.errors import visible
from proxylens.report.page import geometry
from proxylens.report.parts import Bar, Grid, Report, Words
from proxylens.report.sections.record import decided_on, signed_facts
from proxylens.report.views import report_of
from proxylens.results import AnySummary


def page(summary: AnySummary) -> str:
    report = report_of(summary)
    return filled_page([report], signed_facts([summary], [report]), decided_on([summary]))


def filled_page(
    reports: Sequence[Report],
    signed: Sequence[tuple[str, Words]],
    decided: Sequence[str],
    is_memo: bool = False,
) -> str:
    """The first report, the signature sheet, and then the others, whose anchors start "r1-" and so on."""
    script = _asset("page.js")
    template = _templates().get_template("page.html")
    return template.render(
        chapters=[(f"r{i}-" if i else "", report) for i, report in enumerate(reports)],
        signed=signed,
        decided=decided,
        is_memo=is_memo,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
    )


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

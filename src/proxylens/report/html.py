"""A result as one page that needs no network."""

import base64
import json
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2
import vl_convert

from proxylens.report.charts import specification
from proxylens.report.parts import Chart, Grid, Heading, Part
from proxylens.report.views import parts_of
from proxylens.report.words import Summary

_TITLES = {
    "audit": "Proxy audit",
    "repair": "Model repair",
    "alternatives": "Alternative models",
    "impact": "Disparate impact",
    "certificate": "Could a rule on this data have disparate impact?",
    "data_repair": "Data repair",
    "indirect_influence": "Indirect influence",
}


def _asset(name: str) -> str:
    return (files("proxylens.report") / "page" / name).read_text(encoding="utf-8")


@cache
def _script() -> str:
    bundle: Any = vl_convert.javascript_bundle
    return f"{bundle()}\n{_asset('page.js')}".replace("</script", "<\\/script")


def _record(summary: Summary) -> Iterator[Part]:
    """What it takes to run this again, and to tell that the inputs were the same."""
    audit = summary.get("before", summary)
    lines = [["proxylens", summary["proxylens_version"]], *map(list, summary["versions"].items())]
    for role in ("model", "data"):
        if digest := audit.get(role, {}).get("sha256"):
            lines.append([f"{role} SHA-256", f"{digest} ({audit[role]['file'] or 'in memory'})"])
    for name, value in (audit["settings"] | summary["settings"]).items():
        if value is not None:
            lines.append(
                [
                    name.replace("_", " "),
                    value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
                ]
            )
    lines += [
        [f"rows with no {one['name']}", f"{one['rows_without_group']:,}"]
        for one in audit.get("attributes", ())
    ]
    yield Heading("Settings, versions and inputs")
    yield Grid([], lines, left=2)


def page(summary: Summary) -> str:
    parts = [*parts_of(summary), *_record(summary)]
    parts = [part for part in parts if not isinstance(part, Chart) or part.rows]
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(_asset("page.html"))
    return template.render(
        title=_TITLES[summary["result"]],
        parts=[(type(part).__name__, part) for part in parts],
        specification=specification,
        style=_asset("page.css"),
        script=_script(),
        script_hash=base64.b64encode(sha256(_script().encode()).digest()).decode(),
    )

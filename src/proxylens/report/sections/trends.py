"""Audits of several periods: each group's ratio, and each finding, over time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from proxylens.report.parts import (
    CAUTION,
    Axis,
    Curves,
    Heading,
    Paragraph,
    Part,
    Plot,
    Point,
    Section,
    Status,
    Table,
    Words,
    rows_of,
    spaced,
)
from proxylens.report.sections.causes.columns import whole_columns
from proxylens.report.sections.causes.findings import STATUSES
from proxylens.report.sections.causes.units import gap_writer
from proxylens.report.sections.people.ratios import Ratios
from proxylens.text import joined
from proxylens.words import Summary, grouped, percent, row_name, same_group, title_of

_LETTERS_ON_AN_AXIS = 16
_COMPARED = (
    "reference",
    "favorable",
    "threshold",
    "epsilon",
    "delta",
    "gamma",
    "tau",
    "mode",
    "by",
    "weights",
)


class _Reading(NamedTuple):
    """Of one group or finding, in one period."""

    value: float | None
    status: Status
    words: Words


_ABSENT = _Reading(None, Status(""), "not audited")
_Series = dict[str, list[_Reading]]


def trends_section(summaries: Sequence[Summary]) -> Section:
    """It is empty unless some attribute was audited on different data."""
    audits = {number: one for number, one in enumerate(summaries, 1) if one["result"] == "audit"}
    tables = [
        {one["data"]["sha256"] for one in audits.values() if name in _attributes(one)}
        for audit in audits.values()
        for name in _attributes(audit)
    ]
    periods = any(len(own) > 1 for own in tables)
    return Section(
        "trends", "What has changed over time?", list(_trends(audits)) if periods else []
    )


def _attributes(audit: Summary) -> list[str]:
    return [one["name"] for one in (*audit["attributes"], *audit["intersections"])]


def _trends(numbered: dict[int, Summary]) -> Iterator[Part]:
    audits = list(numbered.values())
    stems = [PurePath(one["data"]["file"] or "").stem for one in audits]
    header = [f"Result {number}" for number in numbered]
    x = Axis("Result", names=list(map(str, numbered)))
    if all(stems) and len(set(stems)) == len(stems):
        if sum(map(len, _tails(stems))) <= _LETTERS_ON_AN_AXIS:
            header, x = stems, Axis("", names=_tails(stems))
        else:
            header = [f"{name}, {stem}" for name, stem in zip(header, stems, strict=True)]
    yield Paragraph(
        "Each audit is taken as one period, in the order in which the results were given."
    )
    if unlike := [
        key for key in _COMPARED if len({repr(one["settings"].get(key)) for one in audits}) > 1
    ]:
        words = (
            f"The audits differ in the options {joined(unlike)}, so a change may be due to that."
        )
        yield Paragraph(words, CAUTION)
    if ratios := _ratios(audits):
        tau = audits[-1]["settings"]["tau"]
        note = f"The dashed line is the limit of {tau:g}. A red dot fails, and an amber one could be chance."
        yield Heading("Each group's ratio")
        yield from _drawn(ratios, ["Group", *header], x, Axis("Ratio", [0, 1], tau), note)
    yield from _finding_parts(audits, ["Finding", *header], x)


def _finding_parts(audits: Sequence[Summary], header: list[str], x: Axis) -> Iterator[Part]:
    """By the gap that each carries; or by its influence, if some audit did not measure gaps."""
    by_gap = all(one["gap"] for one in audits) and len({not one["outcomes"] for one in audits}) == 1
    if not (series := _findings(audits, by_gap)):
        return
    what = "Each finding's influence: the share of decisions that rest on its columns."
    if by_gap:
        unit = " in percentage points" if audits[0]["outcomes"] else ""
        what = f"The gap that each finding's columns carry{unit}, for the group that the finding first named."
    note = f"{what} A red dot is a proxy in that period, and a hollow one is no finding of its own."
    yield Heading("Each finding")
    y = Axis("Gap carried" if by_gap else "Influence", [0], percent=not by_gap)
    yield from _drawn(series, header, x, y, note)


def _tails(stems: Sequence[str]) -> list[str]:
    """Without the words that all of them start with, such as the year."""
    starts = (stems[0][: found.end()] for found in re.finditer(r"[\W_]", stems[0]))
    shared = ["", *(start for start in starts if all(one.startswith(start) for one in stems))]
    return [stem.removeprefix(shared[-1]) for stem in stems]


def _drawn(series: _Series, header: list[str], x: Axis, y: Axis, note: str) -> Iterator[Part]:
    values = [
        one.value for readings in series.values() for one in readings if one.value is not None
    ]
    y = replace(y, values=[*y.values, *values])
    plots = []
    for name, readings in series.items():
        points = [
            Point(
                i, one.value, tone=one.status.tone, style="ordinary" if one.status.text else "faint"
            )
            for i, one in enumerate(readings)
            if one.value is not None
        ]
        plots += [Plot(points, x, y, name)] if points else []
    yield Curves(plots, note)
    lines = ([name, *(one.words for one in readings)] for name, readings in series.items())
    yield Table(header, rows_of(lines), main=1)


def _ratios(audits: Sequence[Summary]) -> _Series:
    series: _Series = {}
    tables = {i: Ratios.of(one["impact"]) for i, one in enumerate(audits) if one["impact"]}
    by_title = grouped((row for one in tables.values() for row in one.rows), title_of)
    for period, ratios in tables.items():
        for row in ratios.rows:
            status, against = ratios.status(row), f"against {row['reference']}"
            steady = all(one["reference"] == row["reference"] for one in by_title[title_of(row)])
            alarm = None if status.tone == "plain" else status
            words: Words = spaced([ratios.text(row), alarm, None if steady else against])
            if row["ratio"] is None or row["group"] == row["reference"]:
                words = status
            name = f"{title_of(row)}: {row['group']}"
            name += (
                f", {against}" if steady and row["reference"] not in (None, row["group"]) else ""
            )
            readings = series.setdefault(name, [_ABSENT] * len(audits))
            readings[period] = _Reading(row["ratio"], status, words)
    return series


def _findings(audits: Sequence[Summary], by_gap: bool) -> _Series:
    """They are matched by attribute and columns, as with a baseline."""
    series: _Series = {}
    for first, *_ in grouped((row for audit in audits for row in _listed(audit)), _key).values():
        whose = f" ({row_name(first)})" if by_gap and first["group"] is not None else ""
        name = f"{joined(first['columns'])}, for {first['protected']}{whose}"
        series[name] = [_reading(audit, first, by_gap) for audit in audits]
    return series


def _listed(audit: Summary) -> list[Summary]:
    return [*audit["findings"], *audit["unconfirmed"], *audit["accepted"]]


def _key(row: Summary) -> tuple[str, tuple[str, ...]]:
    return row["protected"], tuple(row["columns"])


def _reading(audit: Summary, first: Summary, by_gap: bool) -> _Reading:
    """What one audit says of the columns of the finding `first`."""
    attribute, columns = _key(first)
    if attribute not in _attributes(audit):
        return _ABSENT
    own = [row for row in _listed(audit) if row["protected"] == attribute]
    found = [row for row in own if _key(row) == _key(first)]
    status = STATUSES[found[0]["status"]] if found else Status("")
    shared = any(set(columns) & set(row["columns"]) for row in own)
    said = status if found else "(in another finding)" if shared else "(no finding)"
    if by_gap:
        rows = [*(row for row in audit["gap"] if (row["column"],) == columns), *found]
        alike = (
            r
            for r in rows
            if same_group(r) == same_group(first) and r["reference"] == first["reference"]
        )
        value = next((row["carried"] for row in alike), None)
        if value is None:
            return _Reading(None, status, said)
        drawn = 100 * value if audit["outcomes"] else value
        return _Reading(drawn, status, spaced([gap_writer(audit)(value), said]))
    # The part that leads a finding changes from one audit to the next, and all use of its column does not.
    rows = [*(row for row in whole_columns(audit) if tuple(row["columns"]) == columns), *found]
    value = rows[0]["influence"] if rows else None
    return _Reading(value, status, spaced([None if value is None else percent(value), said]))

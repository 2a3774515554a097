"""What has changed: since a baseline audit, and over the audits of several periods."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan
from pathlib import PurePath
from typing import NamedTuple

from proxylens.report.parts import (
    CAUTION,
    Axis,
    Curves,
    Grid,
    Heading,
    Paragraph,
    Part,
    Point,
    Record,
    Section,
    Status,
    Words,
    spaced,
)
from proxylens.report.sections.answers import with_excuses
from proxylens.report.sections.columns import whole_columns
from proxylens.report.sections.findings import STATUSES, all_findings, gap_writer
from proxylens.report.sections.ratios import Ratios, is_second_cell
from proxylens.report.wording import (
    grouped,
    ratio_text,
    row_name,
    scoped_name,
    title_of,
)
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary, Finding, FindingChange, GapRow, RatioChange
from proxylens.results.impact import Ratio
from proxylens.text import Label, joined
from proxylens.words import figure, group_name, is_known, percent

_GRAVE = ("new", "stronger", "helps another", "not audited", "regrouped", "unconfirmed")
_LIMITS = ("epsilon", "delta", "gamma", "tau")
_OPTIONS = ("reference", "favorable", "threshold", *_LIMITS, "mode", "by", "weights")
"""Those that could move a figure."""
_LETTERS_ON_AN_AXIS = 16


def changes_section(audit: AuditSummary) -> Section:
    """It is empty if the audit had no baseline."""
    parts: list[Part] = [_finding_changes(audit.changes or ())]
    if audit.changes is not None and not audit.changes:
        parts = [Paragraph("Neither audit has a finding.")]
    parts.append(_ratio_changes(audit.ratio_changes or (), audit.settings.tau))
    return Section("changes", "What has changed since the baseline?", parts)


def _finding_changes(rows: Sequence[FindingChange]) -> Grid:
    """A row for each finding of either audit."""
    records: list[Record] = [
        {
            "Columns": ", ".join(row.columns),
            "Attribute": row.protected,
            "Change": Status(row.change, "caution" if row.change in _GRAVE else "plain"),
            "Influence": f"{percent(row.influence_before)}, now {percent(row.influence)}",
            "Association": f"{figure(row.association_before)}, now {figure(row.association)}",
            "Helps": _succession(row.protected, [row.helps_before, row.helps]),
        }
        for row in rows
    ]
    return Grid.of(records, title="Findings")


def _ratio_changes(rows: Sequence[RatioChange], tau: float) -> Grid:
    records: list[Record] = [
        {
            "Group": scoped_name(row),
            "Ratio then": ratio_text(row.ratio_before, tau),
            "Ratio now": ratio_text(row.ratio, tau),
            "Against": _succession(row.protected, [row.reference_before, row.reference], "-"),
        }
        for row in rows
    ]
    return Grid.of(records, title="Ratios")


def _succession(attribute: str, groups: Sequence[Label | None], unknown: str = "") -> str:
    """The baseline's group, and then this audit's if that is another."""
    names = (unknown if group is None else group_name(attribute, group) for group in groups)
    return ", then ".join(filter(None, dict.fromkeys(names)))


class _Period(NamedTuple):
    """Of one group or finding, in one period."""

    value: float
    status: Status
    words: Words

    def point(self, position: int) -> Point:
        point = Point(position, self.value, tone=self.status.tone)
        return point if self.status.text else replace(point, style="faint")


_ABSENT = _Period(nan, Status(""), "not audited")
_Series = dict[str, list[_Period]]


def trends_section(summaries: Sequence[AnySummary]) -> Section:
    """It is empty unless some attribute was audited on different data."""
    numbered = enumerate(summaries, 1)
    audits = {number: audit for number, audit in numbered if isinstance(audit, AuditSummary)}
    audited = {(name, audit.data.sha256) for audit in audits.values() for name in audit.searched}
    has_periods = len(audited) > len({name for name, _ in audited})
    parts = list(_trends(audits)) if has_periods else []
    return Section("trends", "What has changed over time?", parts)


def _trends(by_number: dict[int, AuditSummary]) -> Iterator[Part]:
    """Each group's ratio and each finding, for audits by their number among the results."""
    audits = list(map(with_excuses, by_number.values()))
    stems = [PurePath(audit.data.file or "").stem for audit in audits]
    header = [f"Result {number}" for number in by_number]
    x = Axis("Result", names=list(map(str, by_number)))
    if all(stems) and len(set(stems)) == len(stems):
        if sum(map(len, _tails(stems))) <= _LETTERS_ON_AN_AXIS:
            header, x = stems, Axis("", names=_tails(stems))
        else:
            header = [f"{name}, {stem}" for name, stem in zip(header, stems, strict=True)]
    yield Paragraph(
        "Each audit is taken as one period, in the order in which the results were given."
    )
    values = {name: {repr(getattr(audit.settings, name)) for audit in audits} for name in _OPTIONS}
    if unlike := [name for name in _OPTIONS if len(values[name]) > 1]:
        words = (
            f"The audits differ in the options {joined(unlike)}, so a change may be due to that."
        )
        yield Paragraph(words, CAUTION)
    if ratios := _ratios(audits):
        tau = audits[-1].settings.tau
        note = f"The dashed line is the limit of {tau:g}. A red dot fails. Amber is accepted or in doubt."
        yield Heading("Each group's ratio")
        yield from _drawn(ratios, ["Group", *header], x, Axis("Ratio", [0, 1], tau), note)
    yield from _finding_parts(audits, ["Finding", *header], x)


def _finding_parts(audits: Sequence[AuditSummary], header: list[str], x: Axis) -> Iterator[Part]:
    """By the gap that each carries; or by its influence, if some audit did not measure gaps."""
    by_gap = (
        all(audit.gap for audit in audits) and len({not audit.outcomes for audit in audits}) == 1
    )
    if not (series := _findings(audits, by_gap)):
        return
    what = "Each finding's influence: the share of decisions that rest on its columns."
    if by_gap:
        unit = " in percentage points" if audits[0].outcomes else ""
        what = f"The gap that each finding's columns carry{unit}, for the group that the finding first named."
    note = f"{what} A red dot is a proxy in that period, and a hollow one is no finding of its own."
    yield Heading("Each finding")
    y = Axis("Gap carried" if by_gap else "Influence", [0], percent=not by_gap)
    yield from _drawn(series, header, x, y, note)


def _tails(stems: Sequence[str]) -> list[str]:
    """Without the words that all of them start with, such as the year."""
    starts = (stems[0][: found.end()] for found in re.finditer(r"[\W_]", stems[0]))
    shared = ["", *(start for start in starts if all(stem.startswith(start) for stem in stems))]
    return [stem.removeprefix(shared[-1]) for stem in stems]


def _drawn(series: _Series, header: list[str], x: Axis, y: Axis, note: str) -> Iterator[Part]:
    """A plot for each series, and a table of them all."""
    lines = []
    for name, periods in series.items():
        points = [period.point(i) for i, period in enumerate(periods) if is_known(period.value)]
        lines += [(name, points)] if points else []
    yield Curves(lines, x, y, note)
    rows = [[name, *(point.words for point in periods)] for name, periods in series.items()]
    yield Grid(header, rows, main=1)


def _rebased(row: Ratio, table: Sequence[Ratio], references: Sequence[Ratio]) -> Ratio:
    """Against the first of `references`, if its rate in this `table` is shown. The status stays."""
    bases = [other for first in references[:1] for other in table if other.group == first.group]
    base = next((other for other in bases if other.rate > 0 and not is_second_cell(other)), None)
    if base is None or base.group == row.reference:
        return row
    rival = row.reference if row.rival is None and row.status == "found" else row.rival
    return replace(row, reference=base.group, ratio=row.rate / base.rate, rival=rival)


def _ratios(audits: Sequence[AuditSummary]) -> _Series:
    """Each group's ratio in each period. Cells name the reference if the earliest cannot be kept."""
    series: _Series = {}
    tables = {i: Ratios.of(audit.impact) for i, audit in enumerate(audits) if audit.impact}
    every = (row for table in tables.values() for row in table.rows)
    references = grouped((row for row in every if row.group == row.reference), title_of)
    for number, ratios in tables.items():
        rows = [
            _rebased(row, table, references.get(title, ()))
            for title, table in ratios.tables_by_title.items()
            for row in table
        ]
        if rows != list(ratios.rows):
            tables[number] = Ratios(rows, ratios.tau)
    by_title = grouped((row for table in tables.values() for row in table.rows), title_of)
    for number, ratios in tables.items():
        for row in ratios.rows:
            status, against = ratios.status(row), f"against {row.reference}"
            steady = all(other.reference == row.reference for other in by_title[title_of(row)])
            alarm = None if status.tone == "plain" else status
            words: Words = spaced([ratios.text(row), alarm, None if steady else against])
            if not is_known(row.ratio) or row.group == row.reference:
                words = status
            name = f"{title_of(row)}: {row.group}"
            name += f", {against}" if steady and row.reference not in (None, row.group) else ""
            periods = series.setdefault(name, [_ABSENT] * len(audits))
            periods[number] = _Period(row.ratio, status, words)
    return series


def _findings(audits: Sequence[AuditSummary], by_gap: bool) -> _Series:
    """They are matched by attribute and columns, as with a baseline."""
    series: _Series = {}
    every = (row for audit in audits for row in all_findings(audit))
    for first, *_ in grouped(every, lambda row: (row.protected, row.columns)).values():
        whose = f" ({row_name(first)})" if by_gap and first.group is not None else ""
        name = f"{joined(first.columns)}, for {first.protected}{whose}"
        series[name] = [_period(audit, first, by_gap) for audit in audits]
    return series


def _period(audit: AuditSummary, first: Finding, by_gap: bool) -> _Period:
    """What one audit says of the columns of the finding `first`."""
    if first.protected not in audit.searched:
        return _ABSENT
    listed = [row for row in all_findings(audit) if row.protected == first.protected]
    found = [row for row in listed if row.columns == first.columns]
    status = STATUSES[found[0].status] if found else Status("")
    shared = any(set(first.columns) & set(row.columns) for row in listed)
    said = status if found else "(in another finding)" if shared else "(no finding)"
    if by_gap:
        carried = _carried(audit, first, found)
        value, text = 100 * carried if audit.outcomes else carried, gap_writer(audit)(carried)
    else:
        # The part that leads a finding changes between audits, and all use of its column does not.
        rows = [*(row for row in whole_columns(audit) if row.columns == first.columns), *found]
        value = rows[0].influence if rows else nan
        text = percent(value)
    return _Period(value, status, spaced([text, said]) if is_known(value) else said)


def _carried(audit: AuditSummary, first: Finding, found: Sequence[Finding]) -> float:
    """The gap that the columns of `first` carry in one audit, between the same two groups."""
    rows: list[GapRow | Finding] = [row for row in audit.gap if (row.column,) == first.columns]
    for table in (rows, found):
        here = [row for row in table if title_of(row) == title_of(first)]
        # Each figure is against this audit's reference, so two of them differ by the gap between theirs.
        carried = {row.reference: 0.0 for row in here} | {row.group: row.carried for row in here}
        if first.group in carried and first.reference in carried:
            return carried[first.group] - carried[first.reference]
    return nan

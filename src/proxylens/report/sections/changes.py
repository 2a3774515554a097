"""What has changed: since a baseline audit, and over the audits of several periods."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from proxylens.report.sections.findings import STATUSES, all_findings
from proxylens.report.sections.gap_words import gap_writer
from proxylens.report.sections.ratios import Ratios, is_second_cell
from proxylens.report.sections.record import results_text
from proxylens.report.wording import or_zero, ratio_text, row_name, scoped_name, title_of
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary, Finding, FindingChange, RatioChange
from proxylens.results.impact import Ratio
from proxylens.text import Label, joined
from proxylens.words import figure, group_name, grouped, is_known, percent

_GRAVE = ("new", "stronger", "helps another", "not audited", "regrouped", "unconfirmed")
_LIMITS = ("epsilon", "delta", "gamma", "tau")
_OPTIONS = ("reference", "favorable", "threshold", *_LIMITS, "mode", "by", "weights")
"""Those that could move a figure."""
_LONGEST_NAME, _PERIODS_ACROSS = 12, 6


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
            "Tracks the group": f"{figure(row.association_before)}, now {figure(row.association)}",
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


def periods_among(summaries: Sequence[AnySummary]) -> list[dict[int, AuditSummary]]:
    """The audits of each model that had some attribute audited on different data, by their numbers.

    A model that is trained again has another fingerprint, so it is known by its outcomes and columns.
    """
    families: list[dict[int, AuditSummary]] = []
    for number, audit in enumerate(summaries, 1):
        if isinstance(audit, AuditSummary):
            related = (family for family in families if _is_like(audit, family[max(family)]))
            if (family := next(related, None)) is None:
                families.append(family := {})
            family[number] = audit

    def has_periods(audits: Iterable[AuditSummary]) -> bool:
        audited = {(name, audit.data.sha256) for audit in audits for name in audit.searched}
        return len(audited) > len({name for name, _ in audited})

    return [family for family in families if has_periods(family.values())]


def _is_like(audit: AuditSummary, other: AuditSummary) -> bool:
    outcomes, others = ({count.outcome for count in side.outcomes} for side in (audit, other))
    is_alike = outcomes == others and _overlap(audit.model.columns, other.model.columns) > 0.5
    return is_alike or audit.model.sha256 == other.model.sha256


def _overlap(columns: Iterable[str], others: Iterable[str]) -> float:
    """The share of all their columns that both have."""
    return len({*columns} & {*others}) / max(len({*columns, *others}), 1)


def trends_section(summaries: Sequence[AnySummary], names: Sequence[str]) -> Section:
    """`names` are those of the results' own files, for periods whose data files have one name."""
    parts = [part for audits in periods_among(summaries) for part in _trends(audits, names)]
    return Section("trends", "What has changed over time?", parts)


def _trends(by_number: dict[int, AuditSummary], names: Sequence[str]) -> Iterator[Part]:
    """Each group's ratio and each finding, for audits by their number among the results."""
    audits = list(map(with_excuses, by_number.values()))
    stems = [PurePath(audit.data.file or "").stem for audit in audits]
    header = [f"Result {number}" for number in by_number]
    x = Axis("Result", names=list(map(str, by_number)))
    for short in map(tails, ([names[number - 1] for number in by_number], stems)):
        if all(short) and len(set(short)) == len(short) and max(map(len, short)) <= _LONGEST_NAME:
            header, x = short, Axis("", names=short)
    yield Paragraph(f"Each of {results_text(list(by_number))} is one period, in the order given.")
    if len({audit.model.sha256 for audit in audits}) > 1:
        words = "The model is not the same in every period, though it reads much the same columns."
        yield Paragraph(words, CAUTION)
    values = {name: {repr(getattr(audit.settings, name)) for audit in audits} for name in _OPTIONS}
    if unlike := [name for name in _OPTIONS if len(values[name]) > 1]:
        words = f"The audits differ in the options {joined(unlike)}"
        yield Paragraph(f"{words}, so a change may be due to that.", CAUTION)
    if ratios := _ratios(audits):
        tau = audits[-1].settings.tau
        note = f"The dashed line is the limit of {tau:g}. A red dot fails. Amber is accepted or in doubt."
        yield Heading("Each group's ratio")
        yield from _drawn(ratios, ["Group", *header], x, Axis("Ratio", [0, 1], tau), note)
    yield from _finding_parts(audits, ["Finding", *header], x)


def _finding_parts(audits: Sequence[AuditSummary], header: list[str], x: Axis) -> Iterator[Part]:
    """By the gap that each carries; or by its influence, if some audit did not measure gaps."""
    have_one_unit = len({bool(audit.outcomes) for audit in audits}) == 1
    by_gap = have_one_unit and all(audit.gap for audit in audits)
    if not (series := _findings(audits, by_gap)):
        return
    what = "Each finding's influence: the share of decisions that rest on its columns."
    if by_gap:
        unit = " in percentage points" if audits[0].outcomes else ""
        what = f"The gap that each finding's columns carry{unit}, against the group in brackets."
        what += " For several columns it is the sum of each one's, so that periods can be compared."
    note = f"{what} A red dot is a proxy in that period, and a hollow one is no finding of its own."
    yield Heading("Each finding")
    y = Axis("Gap carried" if by_gap else "Influence", [0], percent=not by_gap)
    yield from _drawn(series, header, x, y, note)


def tails(stems: Sequence[str]) -> list[str]:
    """Without the words that all of them start or end with. A date such as 2026-01 is one word."""
    words = [re.split(r"((?<!\d)[\W_]|[\W_](?!\d))", stem) for stem in stems]
    for end in (0, -1):
        while all(len(split) > 1 and split[end] == words[0][end] for split in words):
            words = [split[:-1] if end else split[1:] for split in words]
    return ["".join(split) for split in words]


def _drawn(series: _Series, header: list[str], x: Axis, y: Axis, note: str) -> Iterator[Part]:
    """A plot for each series, and their figures in tables that are as wide as paper."""
    lines = []
    for name, periods in series.items():
        points = [period.point(i) for i, period in enumerate(periods) if is_known(period.value)]
        is_reference = all(period.status.text == "Reference" for period in periods)
        lines += [(name, points)] if points and not is_reference else []
    yield Curves(lines, x, y, note)
    for start in range(0, len(x.names), _PERIODS_ACROSS):
        span = slice(start, start + _PERIODS_ACROSS)
        rows = [[name, *(cell.words for cell in periods[span])] for name, periods in series.items()]
        yield Grid([header[0], *header[1:][span]], rows, main=1)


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
        tables[number] = replace(ratios, rows=rows)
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
    """They are matched by attribute and columns. A set may gain and lose some members."""
    lines: list[list[Finding]] = []
    for row in (row for audit in audits for row in all_findings(audit)):
        if (line := next((line for line in lines if _is_same(line[0], row)), None)) is None:
            lines.append(line := [])
        line.append(row)
    series: _Series = {}
    for line in lines:
        # At its largest it is clearest whom it works against. Seen from there, a growing proxy rises.
        peak = max(line, key=lambda row: abs(or_zero(row.carried)))
        if peak.carried < 0:
            peak = replace(peak, group=peak.reference, reference=peak.group)
        whose = f" ({row_name(peak)})" if by_gap and peak.group is not None else ""
        varies = ", or a set like it" * any(row.columns != line[0].columns for row in line)
        name = f"{joined(line[0].columns)}{varies}, for {peak.protected}{whose}"
        first = replace(peak, columns=line[0].columns)
        series[name] = [_period(audit, first, by_gap) for audit in audits]
    return series


def _is_same(first: Finding, row: Finding) -> bool:
    are_sets = len(first.columns) > 1 and len(row.columns) > 1
    is_like = are_sets and _overlap(first.columns, row.columns) >= 0.5
    return first.protected == row.protected and (first.columns == row.columns or is_like)


def _period(audit: AuditSummary, first: Finding, by_gap: bool) -> _Period:
    """What one audit says of the columns of the finding `first`."""
    if first.protected not in audit.searched:
        return _ABSENT
    listed = [row for row in all_findings(audit) if row.protected == first.protected]
    found = [row for row in listed if _is_same(first, row)]
    status = STATUSES[found[0].status] if found else Status("")
    shared = any(set(first.columns) & set(row.columns) for row in listed)
    said = status if found else "(in another finding)" if shared else "(no finding)"
    if by_gap:
        carried = sum(_carried(audit, first, name) for name in first.columns)
        value, text = 100 * carried if audit.outcomes else carried, gap_writer(audit)(carried)
    else:
        # The part that leads a finding changes between audits, and all use of its column does not.
        rows = [*(row for row in whole_columns(audit) if row.columns == first.columns), *found]
        value = rows[0].influence if rows else nan
        text = percent(value)
    return _Period(value, status, spaced([text, said]) if is_known(value) else said)


def _carried(audit: AuditSummary, first: Finding, column: str) -> float:
    """The gap that a column carries in one audit, between the two groups of the finding `first`."""
    here = [row for row in audit.gap if row.column == column and title_of(row) == title_of(first)]
    # Each figure is against this audit's reference, so two of them differ by the gap between theirs.
    carried: dict[Label | None, float] = {row.reference: 0.0 for row in here}
    carried |= {row.group: row.carried for row in here}
    return carried.get(first.group, nan) - carried.get(first.reference, nan)

"""What a memo keeps of each report: its short answers and findings, and whatever fails or is in doubt.

A view marks as `in_memo` what else belongs there. Nothing that is red or amber needs a mark.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

from proxylens.report.parts import (
    Card,
    Cell,
    Curves,
    Grid,
    Heading,
    Link,
    OnPage,
    Paragraph,
    Part,
    Plot,
    Report,
    Section,
    alarms,
    calmed,
    inside,
    mapped,
    text_of,
)
from proxylens.report.sections.answers import NEXT
from proxylens.report.sections.record import results_text

_DESCRIBED = 10
"""Later findings have only their titles."""
_LONGEST_CHART = 20
"""A longer one keeps only the rows that fail or are in doubt."""


def abridged(
    reports: Sequence[Report], in_trend: Container[int], linked: bool
) -> Iterator[Section]:
    """A section for each result. What an earlier one has shown is not repeated.

    A trend has the ratios and findings of the results whose numbers are `in_trend`. Links lead to the
    appendix if they are to be `linked`, and else become plain words.
    """
    shown_by: dict[str, int] = {}
    for number, report in enumerate(reports, 1):
        parts: list[Part] = [Paragraph(report.subject, quiet=True)]
        parts += [report.banner] if reports[1:] else []
        parts += _answers(report, number, number in in_trend, shown_by)
        parts = mapped(parts, partial(_relinked, number, linked))
        yield Section(f"m{number}", f"{number}. {report.title}", parts, page_only=True)


def _answers(
    report: Report, number: int, in_trend: bool, shown_by: dict[str, int]
) -> Iterator[Part]:
    """The leading chart, and then each question. `shown_by` has the first result to show each part."""
    glance = [part for part in report.glance if isinstance(part, Grid)]
    for chart in () if in_trend else glance:
        shortened = replace(chart, title=f"{chart.title}: those that fail or are in doubt")
        yield from [chart] if len(chart.rows) <= _LONGEST_CHART else _kept([shortened], ())
    earlier = set[int]()
    for section in report.sections:
        answer = "" if in_trend or section.anchor == NEXT.anchor else section.answer or ""
        kept, new = section.parts if section.in_memo else list(_kept(section.parts, glance)), []
        for part in kept:
            is_said = isinstance(part, Paragraph) and text_of(part.words) in text_of(answer)
            if is_said or (in_trend and isinstance(part, Card)):
                continue
            if (first := shown_by.setdefault(repr(part), number)) < number:
                earlier.add(first)
            else:
                shown_by.setdefault(repr(calmed(part)), number)
                new.append(part)
        is_repeated = kept and all(shown_by.get(repr(part), number) < number for part in kept)
        if new or (answer and not is_repeated):
            yield from (Heading(section.title), *([Paragraph(answer)] if answer else []), *new)
    if earlier:
        same = f"Findings, entries and notes that are as in {results_text(sorted(earlier))}"
        yield Paragraph(f"{same} are not repeated.", quiet=True)


def _relinked(number: int, linked: bool, part: object) -> object:
    """So that no anchor occurs twice in the document, and no link leads nowhere."""
    match part:
        case Link(text, anchor):
            return Link(text, f"r{number}-{anchor}") if linked else text
        case Card(anchor=anchor):
            return replace(part, anchor=f"m{number}-{anchor}")
    return replace(part, anchors=()) if isinstance(part, Grid) else part


def _kept(parts: Sequence[Part], glance: Sequence[Grid], among: str = "") -> Iterator[Part]:
    """Each finding without its pictures and measures, each marked table, and every other alarm."""
    for part in parts:
        match part:
            case OnPage(fold=fold):
                yield from _kept(part.parts, glance, f"From: {fold}" if fold else "")
            case Card():
                words = [inner for inner in part.parts if not isinstance(inner, OnPage)]
                yield replace(part, parts=words if part.number <= _DESCRIBED else [])
            case Grid(in_memo=True) | Paragraph(in_memo=True):
                yield part
            case Grid():
                if rows := _alarming_rows(part, glance):
                    yield replace(part, rows=rows, title=part.title or among)
            case _ if alarms(part) and not isinstance(part, Plot | Curves):
                yield part


def _alarming_rows(table: Grid, glance: Sequence[Grid]) -> list[Sequence[Cell]]:
    """With their titles. Left out are those that only point to a finding, or that the glance has."""
    glanced = [set(map(text_of, row)) for chart in glance for row in chart.rows if alarms(row)]
    kept, title = list[Sequence[Cell]](), list[Sequence[Cell]]()
    for row in table.rows:
        anchors = (part.anchor for part in inside(row) if isinstance(part, Link))
        leading = {text_of(cell) for cell in (*row[:2], *filter(alarms, row))}
        is_finding = any(anchor.startswith("finding-") for anchor in anchors)
        if alarms(row) and not is_finding and not any(leading <= shown for shown in glanced):
            kept, title = [*kept, *title, row], []
        elif len(row) == 1:
            title = [row]
    return kept

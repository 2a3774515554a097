"""Stepping through findings in a terminal, and recording each acceptance."""

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from proxylens.cli.output import say
from proxylens.errors import InputError, readable
from proxylens.policy import Acceptance, Approval, Floor, append_entry, read_date
from proxylens.report.disclosure.names import is_withheld
from proxylens.report.parts import Bar, Card, Cell, Code, Grid, Paragraph, Part, Status
from proxylens.report.sections.evidence import caveat
from proxylens.report.sections.findings import NumberedFinding
from proxylens.report.sections.means import output_ratios
from proxylens.report.terminal import make_console, show
from proxylens.results.audit import AuditSummary
from proxylens.staging import put_in_place
from proxylens.text import Label, joined
from proxylens.words import group_name, is_known

if TYPE_CHECKING:  # --help must not import pandas.
    from proxylens.proxies.result import Audit

_BLOCKS = 10
_ANSWERS = ("y", "yes", "n", "no", "q", "quit")


class _Question(NamedTuple):
    approval: Approval
    """What a yes would record, still without its reason."""
    prompt: str
    shown: Part


def _acceptance(
    protected: str, columns: tuple[str, ...], piece: str | None, shown: Part
) -> _Question:
    """Without `columns`, it goes by the id of the `piece`."""
    subject = f"all use of {joined(columns)}" if columns else "this part"
    entry = Acceptance(protected=protected, columns=columns, id=piece, reason="")
    return _Question(entry, f"Accept {subject}?", shown)


def review(audit: Callable[[], "Audit"], policy: Path, inputs: list[Path]) -> "Audit":
    """Returns the audit under the policy as it stands at the end."""
    result, reviewer = audit(), None
    asked: set[Approval] = set()
    while True:
        questions = _questions(result._shown(), len(asked) + 1)
        question = next((waiting for waiting in questions if waiting.approval not in asked), None)
        if question is None:
            return result
        asked.add(question.approval)
        show(question.shown, make_console())
        try:
            answer = _ask(f"{question.prompt} [y]es, [n]o, [q]uit:", _ANSWERS)
            if answer.startswith("q"):
                return result
            if answer.startswith("n"):
                continue
            reason = _ask("Reason:")
            reviewer = _ask("Reviewer:") if reviewer is None else reviewer
            expires = _ask_date()
        except EOFError:
            say("")
            return result
        entry = replace(question.approval, reason=reason, reviewer=reviewer, expires=expires)
        append_entry(policy, entry, inputs)
        put_in_place()
        say(f"Added to {policy}.", "")
        result = audit()


def _questions(summary: AuditSummary, number: int) -> Iterator[_Question]:
    """The findings; once none is left the columns that drive a failing ratio; and then floors."""
    for row in summary.findings:
        # Accepting the columns of a wide piece would also accept every other use of each of them.
        # A rare column's name must not reach the policy file, so its piece goes by id too.
        whole = len(row.columns) == 1 or row.kind == "set"
        if not row.direct:
            by_columns = whole and not any(map(is_withheld, row.columns))
            columns, piece = (row.columns, None) if by_columns else ((), row.id)
            shown = _with_its_rule(NumberedFinding(number, row, summary))
            yield _acceptance(row.protected, columns, piece, shown)
    if summary.findings:
        return
    for gap in summary.gap:
        failing = (ratio for ratio in summary.unjudged if ratio.protected == gap.protected)
        if any(gap.column in ratio.drivers for ratio in failing):
            claim = f"{gap.column} drives a failing ratio of {gap.protected}"
            loosely = f"It tracks the groups only loosely (association {gap.association:.3f})."
            shown = Card(number, "", claim, Status("Carries gap"), [Paragraph(loosely)])
            yield _acceptance(gap.protected, (gap.column,), None, shown)
    for floor in _floors(summary):
        assert floor.reference is not None
        group = group_name(floor.protected, floor.group)
        other = group_name(floor.protected, floor.reference)
        claim = f"The ratio of {group} to {other} fails, and could sink unseen"
        limit = Paragraph(f"What drives it is accepted. Its lower limit is {floor.ratio:g}.")
        shown = Card(number, "", claim, Status("No floor", "caution"), [limit])
        yield _Question(floor, f"Set a floor of {floor.ratio:g} for {group}?", shown)


def _floors(summary: AuditSummary) -> Iterator[Floor]:
    """One for each failing ratio that is excused and has none, at its lowest limit at any threshold."""
    rates = (*summary.impact.table, *(summary.impact.pairs or ())) if summary.impact else ()
    overall = [row for row in summary.means if row.scope.segment is None]
    ratios = [*rates, *output_ratios(overall, summary.settings.tau).rows]
    settled = {(row.protected, row.group) for row in (*summary.floors, *summary.unjudged)}
    lows, failing = defaultdict[tuple[str, Label], list[float]](list), {}
    for row in ratios if summary.settings.favorable is not None else ():
        key, other = (row.protected, row.group), row.regressed
        limits = [row.ratio_low, *([other.ratio_regressed_low] if other else [])]
        lows[key] += filter(is_known, limits)
        fails = row.status == "found" or (other and other.ratio_regressed < summary.settings.tau)
        if fails and key not in settled and row.reference not in (None, row.group):
            failing[key] = row.reference
    for (protected, group), reference in failing.items():
        if low := min(math.floor(100 * min(lows[protected, group], default=0)) / 100, 1.0):
            yield Floor(protected=protected, group=group, reference=reference, ratio=low, reason="")


def _with_its_rule(finding: NumberedFinding) -> Card:
    """Whoever accepts a part of the model must see which it is, and its evidence."""
    card, pictures = finding.card(), map(_with_blocks, finding.outcome_tables)
    warning = Paragraph(caveat(finding.audit), quiet=True)
    return replace(card, parts=[Code(finding.row.expression), *card.parts, *pictures, warning])


def _with_blocks(table: Grid) -> Grid:
    """With its bars drawn in characters."""

    def drawn(cell: Cell) -> Cell:
        if not isinstance(cell, Bar):
            return cell
        share = (cell.value - cell.scale.low) / (cell.scale.high - cell.scale.low or 1)
        return f"{'#' * round(_BLOCKS * share):{_BLOCKS}} {cell.text:>4}"

    return replace(table, rows=[list(map(drawn, row)) for row in table.rows])


def _read(prompt: str) -> str:
    say(prompt, end=" ")
    return readable(input()).strip()


def _ask(prompt: str, choices: tuple[str, ...] = ()) -> str:
    while True:
        answer = _read(prompt)
        if answer.lower() in choices or (answer and not choices):
            return answer.lower() if choices else answer


def _ask_date() -> datetime.date | None:
    while answer := _read("Expires (year-month-day, or nothing for never):"):
        try:
            if (day := read_date(answer, "The date")) >= datetime.date.today():
                return day
            say("That day is past.")
        except InputError as error:
            say(str(error))
    return None

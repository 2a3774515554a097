"""Stepping through findings in a terminal, and recording each acceptance."""

import datetime
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from proxylens.cli.output import say
from proxylens.errors import InputError, readable
from proxylens.policy import Acceptance, append_entry, read_date
from proxylens.report.disclosure.names import is_withheld
from proxylens.report.parts import Card, Code, Paragraph, Part, Status
from proxylens.report.sections.findings import NumberedFinding
from proxylens.report.terminal import make_console, show
from proxylens.results.audit import AuditSummary
from proxylens.staging import put_in_place
from proxylens.text import joined

if TYPE_CHECKING:  # --help must not import pandas.
    from proxylens.proxies.result import Audit


class _Question(NamedTuple):
    protected: str
    columns: tuple[str, ...]
    """Those that are accepted with it. If there are none, it goes by its `id`."""
    id: str | None
    shown: Part


def review(audit: Callable[[], "Audit"], policy: Path, inputs: list[Path]) -> "Audit":
    """Returns the audit under the policy as it stands at the end."""
    result, reviewer = audit(), None
    asked: set[tuple[object, ...]] = set()
    while True:
        questions = _questions(result._shown(), len(asked) + 1)
        question = next((waiting for waiting in questions if waiting[:3] not in asked), None)
        if question is None:
            return result
        asked.add(question[:3])
        show(question.shown, make_console())
        subject = f"all use of {joined(question.columns)}" if question.columns else "this part"
        try:
            answer = _ask(
                f"Accept {subject}? [y]es, [n]o, [q]uit:", ("y", "yes", "n", "no", "q", "quit")
            )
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
        entry = Acceptance(
            question.protected, reason, question.columns, question.id, reviewer, expires
        )
        append_entry(policy, entry, inputs)
        put_in_place()
        say(f"Added to {policy}.", "")
        result = audit()


def _questions(summary: AuditSummary, number: int) -> Iterator[_Question]:
    """The findings, and once none is left the columns that drive a failing ratio."""
    for row in summary.findings:
        # Accepting the columns of a wide piece would also accept every other use of each of them.
        # A rare column's name must not reach the policy file, so its piece goes by id too.
        whole = len(row.columns) == 1 or row.kind == "set"
        if not row.direct:
            by_columns = whole and not any(map(is_withheld, row.columns))
            columns, piece = (row.columns, None) if by_columns else ((), row.id)
            yield _Question(
                row.protected, columns, piece, _with_its_rule(NumberedFinding(number, row, summary))
            )
    if summary.findings:
        return
    for gap in summary.gap:
        failing = (ratio for ratio in summary.unjudged if ratio.protected == gap.protected)
        if any(gap.column in ratio.drivers for ratio in failing):
            claim = f"{gap.column} drives a failing ratio of {gap.protected}"
            loosely = f"It tracks the groups only loosely (association {gap.association:.3f})."
            shown = Card(number, "", claim, Status("Carries gap"), [Paragraph(loosely)])
            yield _Question(gap.protected, (gap.column,), None, shown)


def _with_its_rule(finding: NumberedFinding) -> Card:
    """Whoever accepts a part of the model must see which it is."""
    card = finding.card()
    return replace(card, parts=[Code(finding.row.expression), *card.parts])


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

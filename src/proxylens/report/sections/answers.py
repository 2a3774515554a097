"""Short answers about an audit: its verdict, the causes, what was decided, and what could be done."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import TypeVar

from proxylens.report.parts import Grid, Link, Status, Words, spaced
from proxylens.report.sections.columns import column_link
from proxylens.report.sections.evidence import gap_splits
from proxylens.report.sections.findings import NumberedFinding, leading_causes, with_status
from proxylens.report.sections.means import MEASURES, TURNED
from proxylens.report.wording import (
    or_zero,
    ratio_name,
    ratio_text,
    reference_name,
    scoped_name,
    signed,
    some_links,
    some_of,
    verb,
)
from proxylens.results.audit import AuditSummary, Finding
from proxylens.results.impact import FloorCheck, FloorStatus, GroupRow, floor_sentences
from proxylens.results.record import Scope
from proxylens.text import Label, joined
from proxylens.words import plural

_OPAQUE = "proxylens cannot look inside this model, so only its columns were searched."
NEXT = Link("What could be done?", "next")
CAUSES = Link("What causes it?", "causes")
_NAMED = 4
_COUNTED = {
    "stands_in": ("stands in for a group", "stand in for a group"),
    "unsupported": ("is unsupported", "are unsupported"),
    "open": ("is open", "are open"),
    "predicts": ("predicts the outcome", "predict the outcome"),
}
_Row = TypeVar("_Row", bound=GroupRow)


def verdict_sentences(audit: AuditSummary) -> list[str]:
    """The audit's own `reason`, unless a report can say it better."""
    opaque = [_OPAQUE] if audit.model.by_columns else []
    if audit.verdict == "found":
        return [*_found_sentences(audit), *opaque]
    if audit.unjudged and (audit.impact or (audit.settings.favorable and not audit.older_rules)):
        unjudged = "No proxy was confirmed. But nobody has judged the columns behind a gap."
        return [unjudged, *_rests_on(audit), *opaque]
    return [audit.reason, *_rests_on(audit)]


def _rests_on(audit: AuditSummary) -> list[str]:
    """The lowest ratio that nobody has judged."""
    if audit.older_rules or not audit.unjudged:
        return []
    row = min(audit.unjudged, key=lambda row: or_zero(row.ratio) or 1)
    turned = f" {TURNED}" if row.measure == "mean" and row.outcome == "low" else ""
    ratio = ratio_text(row.ratio, audit.settings.tau, "withheld")
    return [
        f"The verdict rests on the {ratio_name(row)}, by {MEASURES[row.measure]}: {ratio}.{turned}"
    ]


def floor_headline(rows: Sequence[FloorCheck], status: FloorStatus) -> list[str]:
    return [
        f"{sentence} It is {ratio_text(row.ratio, row.floor, 'withheld')}, against {reference_name(row)}."
        for row in rows
        for sentence in floor_sentences([row], status)
    ]


def grounds(audit: AuditSummary, protected: str | None = None) -> list[str]:
    """The reasons for what was accepted for an attribute or pair, or for any."""
    if audit.older_rules or audit.settings.mode == "paper":
        return []
    reasons = [(row.protected, row.reason) for row in audit.acceptances if row.used]
    if audit.settings.policy == "function":
        rows = (row for row in audit.gap if row.status == "accepted")
        reasons = [(row.protected, "The policy function accepts it.") for row in rows]
    if protected:
        reasons = [(name, why) for name, why in reasons if f" & {name} & " in f" & {protected} & "]
    return list(dict.fromkeys(why for _, why in reasons))


def _key(row: GroupRow) -> tuple[str, Label, Scope]:
    return row.protected, row.group, row.scope


def with_excuses(audit: AuditSummary) -> AuditSummary:
    """With `excused` set on each failing ratio that is not among those that nobody has judged."""
    waiting = set(map(_key, audit.unjudged))
    # A common ratio is not listed again if its group is, in any segment.
    anywhere = {(name, group, replace(scope, segment=None)) for name, group, scope in waiting}

    def marked(rows: Sequence[_Row], unjudged: Container[object] = waiting) -> tuple[_Row, ...]:
        return tuple(
            replace(row, excused=bool(grounds(audit, row.protected)))
            if getattr(getattr(row, "compared", row), "status", None) == "found"
            and _key(row) not in unjudged
            and (getattr(row, "reference", None) is not None or audit.verdict == "none_found")
            else row
            for row in rows
        )

    impact = audit.impact and replace(
        audit.impact,
        table=marked(audit.impact.table),
        pairs=marked(audit.impact.pairs or ()),
        segments=marked(audit.impact.segments),
        stratified=marked(audit.impact.stratified, anywhere),
    )
    return replace(audit, impact=impact, means=marked(audit.means))


def excuse_sentences(audit: AuditSummary) -> list[str]:
    """For an audit `with_excuses`: what fails and is accepted, why, and what has no floor."""
    tables: list[Sequence[GroupRow]] = [audit.means]
    if impact := audit.impact:
        tables = [impact.table, impact.pairs or (), impact.stratified, impact.segments]
    rows = {scoped_name(row): row for table in tables for row in table if row.excused}
    reasons = dict.fromkeys(why for row in rows.values() for why in grounds(audit, row.protected))
    floored = set(map(_key, audit.floors))
    bare = [name for name, row in rows.items() if _key(row) not in floored]
    said = [
        f"The ratio for {some_of(list(rows), _NAMED)} fails, and the columns behind it are accepted: "
        + " ".join(reasons),
        f"No floor is set for {some_of(bare, _NAMED)}, so a lower ratio would be accepted too.",
    ]
    return said[: bool(rows) + bool(bare)]


def acceptance_table(audit: AuditSummary) -> Grid:
    lines = []
    for row in audit.acceptances:
        what = [*row.columns, row.id, "direct use" * row.direct, "every proxy" * row.proxies]
        what.append("while it predicts" * row.while_predicts)
        reason, needed = signed(row.reason, row.reviewer, row.expires), "yes" if row.used else "no"
        state: Words = needed
        if row.lapsed or row.unchecked:
            state = Status("Lapsed" if row.lapsed else "The labels cannot check this", "caution")
        lines.append([", ".join(filter(None, what)), row.protected, state, reason])
    header = ["Accepts", "For", "Needed", "Reason"]
    return Grid(header, lines, title="The policy's entries", in_memo=True)


def _found_sentences(audit: AuditSummary) -> list[str]:
    direct = [row for row in audit.findings if row.direct]
    others = [row for row in audit.findings if not row.direct]
    sentences = floor_headline(audit.floors, "broken")
    if direct:
        sentences.append(f"The model reads {_attributes(direct)} directly.")
    if others:
        changes = "decisions" if audit.outcomes else "the output"
        sentences.append(
            f"The model {'also ' if direct else ''}uses columns that track {_attributes(others)} and "
            f"change {changes} ({plural(len(others), 'finding')})."
        )
    if counts := Counter(row.evidence for row in others if row.evidence):
        kinds = [f"{count:,} {verb(count, *_COUNTED[kind])}" for kind, count in counts.items()]
        sentences.append(f"Judged by the outcomes, {joined(kinds)}.")
    return sentences


def direct_use(findings: Sequence[NumberedFinding]) -> list[str]:
    """Accepted direct use is never left to a later page."""
    return [
        f"{finding.claim}. Accepted: {finding.row.reason}"
        for finding in findings
        if finding.row.direct
        and finding.row.status == "accepted"
        and finding.row.scope.segment is None
    ]


def _attributes(rows: Sequence[Finding]) -> str:
    return joined(list(dict.fromkeys(row.protected for row in rows)))


def causes_answer(audit: AuditSummary, findings: Sequence[NumberedFinding]) -> Words:
    """The leading proxies or, with none, whatever else is behind a gap."""
    if proxies := with_status(findings, "witness"):
        return leading_causes(proxies)
    sentences: list[Words] = []
    if drivers := _drivers(audit):
        links = some_links([column_link(name, audit) for name in drivers], _NAMED)
        track = verb(len(drivers), "It tracks", "They track")
        loosely = f"{track} the groups too loosely to count as a proxy."
        sentences.append(["The gap is carried by ", links, f". {loosely}"])
    elif audit.unjudged:
        sentences.append("No one column carries the gap.")
    if unconfirmed := with_status(findings, "unconfirmed"):
        sentences.append(["Not ruled out: ", _links(unconfirmed), "."])
    if accepted := with_status(findings, "accepted"):
        sentences.append(["Accepted, and still at work: ", _links(accepted), "."])
    if slight := list(dict.fromkeys(name for row in audit.slight for name in row.columns)):
        names = some_of(slight, _NAMED)
        sentences.append(f"Slight use is made of {names}: too little for a finding.")
    sentences += gap_splits(audit)
    return spaced(sentences) or "No proxy was found: no column that tracks a group and matters."


def decided_answer(audit: AuditSummary, findings: Sequence[NumberedFinding]) -> Words:
    accepted, waiting = with_status(findings, "accepted"), len(audit.findings)
    excused = sorted({row.column for row in audit.gap if row.status == "accepted"})
    sentences: list[Words] = ["Nothing has been accepted as justified."]
    if accepted or excused:
        what = _links(accepted) if accepted else some_of(excused, _NAMED)
        sentences = [["Accepted as justified: ", what, "."]]
    if waiting:
        awaits = verb(waiting, "awaits", "await")
        sentences.append(f"{plural(waiting, 'finding')} {awaits} a decision.")
    return spaced([*sentences, "The model was not changed."])


def next_steps(audit: AuditSummary) -> list[str]:
    """The most pressing first."""
    steps = ["Find why a ratio is under its floor. Then change the model, or approve a new floor."]
    steps *= any(row.status == "broken" for row in audit.floors)
    if audit.findings:
        steps += [
            "Decide whether each finding is justified. If one is not, remove it from the model, or look "
            "for a model with a smaller gap.",
            "To accept a finding with a reason, run the audit again with --review and a --policy file.",
            "To remove the others, and see what that costs, run proxylens repair.",
        ]
    elif drivers := _drivers(audit):
        steps.append(
            f"Decide whether the use of {some_of(drivers, _NAMED)} is justified, and record that in the "
            "policy file."
        )
    if audit.unconfirmed:
        steps.append("More rows would settle the findings that are not confirmed.")
    if audit.impact and audit.impact.verdict == "found":
        steps.append("To search for a model with a smaller gap, run proxylens alternatives.")
    return steps


def _drivers(audit: AuditSummary) -> list[str]:
    return list(dict.fromkeys(name for row in audit.unjudged for name in row.drivers))


def _links(findings: Sequence[NumberedFinding]) -> Words:
    links = [
        Link(f"{finding.short_name} for {finding.row.protected}", finding.anchor)
        for finding in findings
    ]
    return some_links(links, _NAMED)

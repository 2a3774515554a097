"""Short answers about an audit: its verdict, the causes, what was decided, and what could be done."""

from collections.abc import Sequence

from proxylens.report.parts import Link, Words, spaced
from proxylens.report.sections.columns import column_link
from proxylens.report.sections.findings import NumberedFinding, leading_causes, with_status
from proxylens.report.wording import some_of, verb
from proxylens.results.audit import AuditSummary, Finding
from proxylens.results.impact import floor_sentences
from proxylens.text import joined
from proxylens.words import plural

_OPAQUE = "proxylens cannot look inside this model, so only its columns were searched."
NEXT = Link("What could be done?", "next")
_NAMED = 4


def verdict_sentences(audit: AuditSummary) -> list[str]:
    """The audit's own `reason`, unless a report can say it better."""
    opaque = [_OPAQUE] if audit.model.by_columns else []
    if audit.verdict == "found":
        return [*_found_sentences(audit), *opaque]
    if audit.impact and audit.unjudged:
        return [
            "No proxy, or stand-in for a group, was confirmed. But nobody has judged the columns "
            "behind a gap.",
            *opaque,
        ]
    return [audit.reason]


def _found_sentences(audit: AuditSummary) -> list[str]:
    direct = [row for row in audit.findings if row.direct]
    others = [row for row in audit.findings if not row.direct]
    sentences: list[str] = [*floor_sentences(audit.floors, "broken")]
    if direct:
        sentences.append(f"The model reads {_attributes(direct)} directly.")
    if others:
        changes = "decisions" if audit.outcomes else "the output"
        sentences.append(
            f"The model {'also ' if direct else ''}uses proxies for {_attributes(others)}: columns "
            f"that stand in for a person's group, and change {changes} ({plural(len(others), 'finding')})."
        )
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
        links = spaced((column_link(name, audit) for name in drivers[:_NAMED]), ", ")
        rest = f" and {len(drivers) - _NAMED} more" if len(drivers) > _NAMED else ""
        loosely = (
            f"{verb(len(drivers), 'It tracks', 'They track')} the groups too loosely to count "
            "as a proxy."
        )
        sentences.append(["The gap is carried by ", links, f"{rest}. {loosely}"])
    elif audit.unjudged:
        sentences.append("No one column carries the gap.")
    if unconfirmed := with_status(findings, "unconfirmed"):
        sentences.append(["Not ruled out: ", _links(unconfirmed), "."])
    if accepted := with_status(findings, "accepted"):
        sentences.append(["Accepted, and still at work: ", _links(accepted), "."])
    return spaced(sentences) or "No proxy was found: no column that stands in for a person's group."


def decided_answer(audit: AuditSummary, findings: Sequence[NumberedFinding]) -> Words:
    accepted, waiting = with_status(findings, "accepted"), len(audit.findings)
    excused = sorted({row.column for row in audit.gap if row.status == "accepted"})
    sentences: list[Words] = []
    if accepted:
        sentences.append(["Accepted as justified: ", _links(accepted), "."])
    elif excused:
        sentences.append(f"Accepted as justified: {some_of(excused, _NAMED)}.")
    else:
        sentences.append("Nothing has been accepted as justified.")
    if waiting:
        sentences.append(
            f"{plural(waiting, 'finding')} {verb(waiting, 'awaits', 'await')} a decision."
        )
    return spaced([*sentences, "The model was not changed."])


def next_steps(audit: AuditSummary) -> list[str]:
    """The most pressing first."""
    steps = []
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
    links: list[Words] = [
        Link(f"{finding.short_name} for {finding.row.protected}", finding.anchor)
        for finding in findings[:_NAMED]
    ]
    return spaced(
        [*links, f"{len(findings) - _NAMED} more" if len(findings) > _NAMED else None], ", "
    )

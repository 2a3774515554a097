"""Short answers about an audit's causes: what they are, what was decided, and what could be done."""

from collections.abc import Sequence

from proxylens.report.parts import Link, Words, spaced
from proxylens.report.sections.causes.columns import column_link
from proxylens.report.sections.causes.findings import Finding, leading_causes, with_status
from proxylens.words import Summary, plural, some_of, verb

NEXT = Link("What could be done?", "next")
_NAMED = 4


def causes_answer(audit: Summary, findings: Sequence[Finding]) -> Words:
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
    elif audit["unjudged"]:
        sentences.append("No one column carries the gap.")
    if unconfirmed := with_status(findings, "unconfirmed"):
        sentences.append(["Not ruled out: ", _links(unconfirmed), "."])
    if accepted := with_status(findings, "accepted"):
        sentences.append(["Accepted, and still at work: ", _links(accepted), "."])
    return spaced(sentences) or "No proxy was found: no column that stands in for a person's group."


def decided_answer(audit: Summary, findings: Sequence[Finding]) -> Words:
    accepted, waiting = with_status(findings, "accepted"), len(audit["findings"])
    excused = sorted({row["column"] for row in audit["gap"] if row["status"] == "accepted"})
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


def next_steps(audit: Summary) -> list[str]:
    """The most pressing first."""
    steps = []
    if audit["findings"]:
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
    if audit["unconfirmed"]:
        steps.append("More rows would settle the findings that are not confirmed.")
    if audit["impact"] and audit["impact"]["verdict"] == "found":
        steps.append("To search for a model with a smaller gap, run proxylens alternatives.")
    return steps


def _drivers(audit: Summary) -> list[str]:
    return list(dict.fromkeys(name for row in audit["unjudged"] for name in row["drivers"]))


def _links(findings: Sequence[Finding]) -> Words:
    links: list[Words] = [
        Link(f"{one.short_name} for {one.row['protected']}", one.anchor)
        for one in findings[:_NAMED]
    ]
    return spaced(
        [*links, f"{len(findings) - _NAMED} more" if len(findings) > _NAMED else None], ", "
    )

"""Is there a problem: an audit's verdict, in sentences for a banner."""

from collections.abc import Sequence

from proxylens.report.sections.causes.findings import Finding
from proxylens.text import joined
from proxylens.words import Summary, plural

_OPAQUE = "proxylens cannot look inside this model, so only its columns were searched."


def verdict_sentences(audit: Summary) -> list[str]:
    """The audit's own `reason`, unless a report can say it better."""
    opaque = [_OPAQUE] if _OPAQUE in audit["reason"] else []
    if audit["verdict"] == "found":
        return [*found_sentences(audit), *opaque]
    if audit["impact"] and audit["unjudged"]:
        return [
            "No proxy, or stand-in for a group, was confirmed. But nobody has judged the columns "
            "behind a gap.",
            *opaque,
        ]
    return [audit["reason"]]


def found_sentences(audit: Summary) -> list[str]:
    rows, sentences = audit["findings"], []
    direct, others = ([row for row in rows if row["direct"] == way] for way in (True, False))
    if direct:
        sentences.append(f"The model reads {_attributes(direct)} directly.")
    if others:
        changes = "decisions" if audit["outcomes"] else "the output"
        sentences.append(
            f"The model {'also ' if direct else ''}uses proxies for {_attributes(others)}: columns "
            f"that stand in for a person's group, and change {changes} ({plural(len(others), 'finding')})."
        )
    return sentences


def direct_use(findings: Sequence[Finding]) -> list[str]:
    """Accepted direct use is never left to a later page."""
    return [
        f"{one.claim}. Accepted: {one.row['reason']}"
        for one in findings
        if one.row["direct"] and one.row["status"] == "accepted" and one.row.get("segment") is None
    ]


def _attributes(rows: Sequence[Summary]) -> str:
    return joined(list(dict.fromkeys(row["protected"] for row in rows)))

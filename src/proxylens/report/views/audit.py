"""An audit: is there a problem, for whom, what causes it, what was decided, and what could be done."""

from collections.abc import Sequence

from proxylens.report.parts import VERDICTS, Banner, Bullets, Grid, Paragraph, Part, Report, Section
from proxylens.report.sections.answers import (
    CAUSES,
    NEXT,
    acceptance_table,
    causes_answer,
    decided_answer,
    direct_use,
    excuse_sentences,
    next_steps,
    verdict_sentences,
    with_excuses,
)
from proxylens.report.sections.changes import changes_section
from proxylens.report.sections.columns import cause_parts, columns_section
from proxylens.report.sections.conditions import condition_words
from proxylens.report.sections.findings import association_of, cards, numbered, with_status
from proxylens.report.sections.method import method_section
from proxylens.report.sections.people import (
    WHO,
    people_answer,
    people_glance,
    people_headline,
    people_parts,
)
from proxylens.report.sections.record import notes_section
from proxylens.report.sections.validity import validity_section
from proxylens.report.wording import some_of
from proxylens.results.audit import AuditSummary, CandidateRow
from proxylens.words import figure, percent

_NEAREST = 3


def audit_view(audit: AuditSummary, more: Sequence[Section] = ()) -> Report:
    """`more` go after what was decided, and can have their own advice on what could be done."""
    audit = with_excuses(audit)
    findings, excuses = numbered(audit), excuse_sentences(audit)
    accepted, steps = with_status(findings, "accepted"), next_steps(audit)
    sentences = [*verdict_sentences(audit), *direct_use(findings), *people_headline(audit)]
    causes = [*cause_parts(audit, findings, accepted=False)]
    causes += [] if audit.findings else [_nearest(audit)]
    decided = decided_answer(audit, findings)
    decisions: list[Part] = [Paragraph(decided), acceptance_table(audit), *cards(accepted)]
    advice = Section.under(NEXT, [Bullets(steps)], next(iter(steps), None))
    sections = [
        Section.under(WHO, people_parts(audit), people_answer(audit)),
        Section.under(CAUSES, causes, causes_answer(audit, findings)),
        validity_section(audit),
        changes_section(audit),
        Section("decided", "What was decided?", decisions, decided),
        *more,
        *([] if any(section.anchor == NEXT.anchor for section in more) else [advice]),
        notes_section(audit.notes),
        columns_section(audit, findings),
        method_section(audit, findings),
    ]
    banner = Banner(*VERDICTS[audit.verdict], [*sentences, *excuses])
    if excuses and audit.verdict == "none_found":
        banner = Banner("caution", "NONE FOUND, WITH AN ACCEPTED FAILURE", banner.sentences)
    return Report("Proxy audit", banner, people_glance(audit), sections)


def _nearest(audit: AuditSummary) -> Grid:
    """With nothing found, the reader needs to see how near anything came."""
    least, needed = audit.settings.epsilon, audit.settings.delta_in_force

    def nearness(row: CandidateRow) -> float:
        influence = max(row.influence, row.group_influence)
        return min(association_of(row, audit) / (least or 1), influence / (needed or 1))

    rows: dict[str, CandidateRow] = {}
    for row in sorted(audit.candidates, key=nearness, reverse=True):
        if row.status == "clear" and len(rows) < _NEAREST:
            rows.setdefault(_name(row), row)
    header = ["Part of the model", "Association", "Influence", "Attribute"]
    lines = [
        [name, figure(association_of(row, audit)), percent(row.influence), row.protected]
        for name, row in rows.items()
    ]
    note = (
        f"A proxy needs both an association of {least:g} and an influence of {100 * needed:.2g}%."
    )
    return Grid(header, lines, title="What came nearest to being a proxy", note=note)


def _name(row: CandidateRow) -> str:
    columns = some_of(row.columns, 4)
    if row.kind == "model":
        return "The whole model"
    if row.kind in ("column", "set"):
        return f"All use of {columns}"
    return condition_words(row.expression) or f"A part that reads {columns or 'no column'}"

"""A repair: what it achieved, for whom, what was changed, and at what cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxylens.report.parts import (
    CAUTION,
    IN_DOUBT,
    Banner,
    Bullets,
    Code,
    Heading,
    OnPage,
    Paragraph,
    Part,
    Report,
    Section,
    calmed,
    spaced,
)
from proxylens.report.sections.answers import (
    NEXT,
    acceptance_table,
    causes_answer,
    direct_use,
    excuse_sentences,
    floor_headline,
    next_steps,
    verdict_sentences,
    with_excuses,
)
from proxylens.report.sections.columns import cause_parts, columns_section
from proxylens.report.sections.costs import (
    cost_parts,
    cost_sentence,
    frontier_parts,
    measured_on,
    price_table,
)
from proxylens.report.sections.findings import NumberedFinding, numbered
from proxylens.report.sections.method import method_section
from proxylens.report.sections.moves import Moves
from proxylens.report.sections.people import (
    WHO,
    people_answer,
    people_glance,
    people_headline,
    people_parts,
)
from proxylens.report.sections.record import notes_section, written_sentence
from proxylens.report.views.audit import audit_view
from proxylens.report.wording import some_of
from proxylens.results.audit import AuditSummary
from proxylens.results.repair import RepairSummary
from proxylens.words import plural

_TITLE = "Model repair"
_SHOWN_EDITS = 20
_NAMED = 6


def repair_view(repair: RepairSummary) -> Report:
    if repair.constant or repair.too_costly:
        return _refused(repair)
    return _repaired(repair) if repair.edits else _unchanged(repair)


def _unchanged(repair: RepairSummary) -> Report:
    """With no edit, there is only the audit to show."""
    sections = [
        Section("cautions", "Cautions", list(_cautions(repair.warnings))),
        Section("frontier", "What would other limits do?", list(frontier_parts(repair))),
    ]
    report = audit_view(repair.after, sections)
    said = ["Nothing was edited.", *report.banner.sentences]
    return replace(report, title=_TITLE, banner=Banner(report.banner.tone, "UNCHANGED", said))


def _refused(repair: RepairSummary) -> Report:
    """The original stays in use, so the report is its audit, with what was tried."""
    accept = "Accept some findings as justified, or allow a higher cost, and repair again."
    steps = [accept]
    if len(repair.before.outcomes) in (0, 2):
        steps.append("To search for a model that costs less, run proxylens alternatives.")
    options = [Bullets(steps), price_table(repair), *frontier_parts(repair)]
    sections = [Section.under(NEXT, options, accept)]
    if repair.edits:
        tried = spaced([_edits_answer(repair, "would remove"), cost_sentence(repair)])
        sections.insert(0, Section("done", "What was tried?", list(_attempt(repair)), tried))
    report = audit_view(repair.before, sections)
    said = [repair.warnings[0], *report.banner.sentences]
    return replace(report, title=_TITLE, banner=Banner("fails", "NOT REPAIRED", said))


def _attempt(repair: RepairSummary) -> Iterator[Part]:
    yield Paragraph("These edits were tried and then discarded. The original model is unchanged.")
    yield from _edits(repair)
    if moves := Moves.of(repair.before, repair.after):
        yield calmed(moves.table())
    yield from (*cost_parts(repair), *_cautions(repair.warnings[1:]))


def _repaired(repair: RepairSummary) -> Report:
    """The report of the new model, with what was removed from the original and what that cost."""
    repair = replace(repair, after=with_excuses(repair.after))
    before, after = repair.before, repair.after
    removed = numbered(before)[: len(before.findings)]
    left = numbered(after, after=len(removed))
    moves, steps = Moves.of(before, after), [*next_steps(after), *_volume_step(repair)]
    glance = people_glance(after, before)
    affected = spaced(["Under the new model:" if glance else None, people_answer(after)])
    people: list[Part] = [Heading("Under the new model, on all rows"), *people_parts(after)]
    written = written_sentence(repair)
    done = spaced([_edits_answer(repair, "removed"), written])
    harms = repair.warnings or ["No group is worse off by more than chance."]
    cost = spaced([*harms, f"The cost was measured on {measured_on(repair)}."])
    costs = [*_cautions(repair.warnings), *cost_parts(repair)]
    original: list[Part] = [Paragraph("All of this section is about the original model.")]
    original += cause_parts(before, removed)
    sections = [
        Section.under(WHO, [moves.table(), *people] if moves else people, affected),
        Section("causes", "What caused it?", calmed(original), causes_answer(before, removed)),
        Section("done", "What was done?", [*_edits(repair), Paragraph(written)], done),
        Section("cost", "What did it cost?", costs, cost),
        Section("left", "What is left?", list(_left(after, left)), causes_answer(after, left)),
        Section.under(NEXT, [Bullets(steps), *frontier_parts(repair)]),
        notes_section(after.notes),
        columns_section(after, left, before),
        method_section(after, left, list(_how_audited(repair))),
    ]
    return Report(_TITLE, _banner(repair, left, moves), glance, sections)


def _banner(repair: RepairSummary, left: Sequence[NumberedFinding], moves: Moves | None) -> Banner:
    after, edits = repair.after, plural(len(repair.edits), "edit")
    rest = [*direct_use(left), *people_headline(after), *(moves.headline() if moves else [])]
    rest += floor_headline(after.floors, "broken")
    rest += [*excuse_sentences(after), cost_sentence(repair)]
    if after.findings:
        still = f"After {edits}, the new model still has {plural(len(after.findings), 'finding')}."
        return Banner("fails", "NOT REPAIRED", [still, *rest])
    if after.verdict == "inconclusive" and not (after.impact and after.unjudged):
        rest += verdict_sentences(after)
    attributes = " or ".join(attribute.name for attribute in after.attributes)
    but = " but those accepted" if after.accepted else ""
    clean = f"After {edits}, a fresh audit finds no proxy for {attributes}{but}."
    return Banner("passes", "REPAIRED", [clean, *rest])


def _cautions(warnings: Sequence[str]) -> Iterator[Part]:
    return (Paragraph(warning, CAUTION) for warning in warnings)


def _edits_answer(repair: RepairSummary, removed: str) -> str:
    gone = [edit for edit in repair.edits if edit.removes_columns]
    columns = list(dict.fromkeys(name for edit in gone for name in edit.columns))
    others = len(repair.edits) - len(gone)
    done = [f"all use of {some_of(columns, _NAMED)}"] if columns else []
    done += [f"{plural(others, 'smaller part')} of the model"] if others else []
    return f"The repair {removed} {', and '.join(done)}."


def _edits(repair: RepairSummary) -> Iterator[Part]:
    """A line for each edit. The rule text that an edit replaced is folded away."""
    lines, rules = [], list[Part]()
    for edit in repair.edits:
        words: str = edit.description
        if not edit.removes_columns:
            reads = some_of(edit.columns, _NAMED)
            rules += [Paragraph(f"Edit {edit.step}"), Code(words.replace("`", ""))]
            rules.append(Code(edit.expression))
            words = f"Replaced a part of the model by a constant, to remove a use of {reads}."
        lines.append(f"Edit {edit.step}, for {edit.protected}: {words}")
    yield Bullets(lines[:_SHOWN_EDITS])
    if rest := lines[_SHOWN_EDITS:]:
        instead = f"The page (--html) has the other {len(rest):,} edits."
        yield OnPage([Bullets(rest)], instead=instead)
    if rules:
        yield OnPage(rules, fold="What was replaced, and the proxy that called for it")
    if repair.settings.refit:
        yield Paragraph("Wherever a column was removed, the rest of the model was fitted again.")


def _left(after: AuditSummary, left: Sequence[NumberedFinding]) -> Iterator[Part]:
    status = IN_DOUBT if after.verdict == "inconclusive" else None
    yield Paragraph(spaced(verdict_sentences(after)), status)
    yield from (acceptance_table(after), *cause_parts(after, left))


def _volume_step(repair: RepairSummary) -> list[str]:
    settings = repair.settings
    if settings.keep_volume or not (threshold := settings.threshold_at_equal_volume):
        return []
    return [
        f"A threshold of {threshold:.4g} would give the outcome to as many people as before. Audit the "
        "new model at that threshold before deploying it so."
    ]


def _how_audited(repair: RepairSummary) -> Iterator[Part]:
    yield Paragraph("The new model was audited afresh. This section describes that audit.")
    if sampled := repair.settings.rows_sampled:
        yield Paragraph(
            f"The edits were chosen, and their cost measured, on a sample of {plural(sampled, 'row')} "
            f"(seed {repair.after.settings.seed}). The audits before and after are of all rows."
        )

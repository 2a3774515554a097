"""Who is affected by an audited model: by its rates, or by its means if it gives an amount."""

from collections.abc import Iterator

from proxylens.report.parts import FAILS, IN_DOUBT, Lines, Link, Paragraph, Part, Status, Words
from proxylens.report.sections.means import mean_parts, means_glance, widest_gaps
from proxylens.report.sections.ratios import Ratios
from proxylens.report.sections.subgroups import (
    left_out_parts,
    pair_parts,
    pair_sentences,
    segment_parts,
    segment_sentences,
)
from proxylens.report.wording import ratio_text, reference_name, row_name
from proxylens.results.audit import AuditSummary, UnjudgedRatio
from proxylens.results.impact import ImpactSummary
from proxylens.results.record import scope_text
from proxylens.words import is_known

WHO = Link("Who is affected?", "who")


def people_headline(audit: AuditSummary) -> list[Words]:
    impact = audit.impact
    return [*Ratios.of(impact).headline(), *_within(impact)] if impact else []


def _within(impact: ImpactSummary) -> list[str]:
    return [*segment_sentences(impact), *pair_sentences(impact)]


def rates_answer(impact: ImpactSummary) -> Words:
    overall, within = Ratios.of(impact).affected(), _within(impact)
    return Lines([overall, *within]) if within else overall


def people_answer(audit: AuditSummary) -> Words:
    if audit.impact:
        return rates_answer(audit.impact)
    if audit.means:
        return widest_gaps(audit)
    if not audit.outcomes:
        return "This result does not hold the groups' mean outputs."
    return "Nobody said which outcome people want, so no ratio can be judged. Name it with --favorable."


def people_glance(audit: AuditSummary) -> list[Part]:
    if impact := audit.impact:
        return [Ratios.of(impact).glance(favorable_meaning(impact))]
    return [means_glance(audit)] if audit.means else []


def favorable_meaning(impact: ImpactSummary) -> str:
    return (
        f"Here the favorable outcome is that {impact.settings.selected}, and a group's rate is "
        "the share of it that gets this outcome."
    )


def people_parts(audit: AuditSummary) -> Iterator[Part]:
    if impact := audit.impact:
        yield from rate_parts(impact)
    elif audit.means:
        yield from mean_parts(audit)
    else:
        yield Paragraph(people_answer(audit))
        yield from (_unjudged(row, audit) for row in audit.unjudged)


def rate_parts(impact: ImpactSummary) -> Iterator[Part]:
    yield Paragraph(favorable_meaning(impact))
    yield from Ratios.of(impact).tables()
    yield from left_out_parts(impact)
    yield from pair_parts(impact)
    yield from segment_parts(impact)
    if impact.rests_on_withheld and impact.verdict != "none_found":
        status = FAILS if impact.verdict == "found" else IN_DOUBT
        yield Paragraph("A group or segment that is too small for its figures to be shown.", status)


def _unjudged(row: UnjudgedRatio, audit: AuditSummary) -> Part:
    tau = audit.settings.tau
    ratio = f"of {ratio_text(row.ratio, tau)}" if is_known(row.ratio) else f"under {tau:g}"
    words = (
        f"If people want the outcome {row.outcome}, {row_name(row)} has a ratio {ratio} against "
        f"{reference_name(row)}{scope_text(row.scope)}."
    )
    return Paragraph(words, Status("May fail", "caution"))

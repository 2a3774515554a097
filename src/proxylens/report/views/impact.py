"""An impact: whose decisions differ, and whether that holds in scores, errors and like-for-like."""

from collections.abc import Callable, Iterator

from proxylens.report.parts import (
    VERDICTS,
    Banner,
    Cell,
    Grid,
    Paragraph,
    Part,
    Record,
    Report,
    Section,
    Status,
    Words,
)
from proxylens.report.sections.answers import CAUSES, NEXT, floor_headline
from proxylens.report.sections.means import output_ratios, output_sentences
from proxylens.report.sections.people import (
    WHO,
    estimator_sentences,
    favorable_meaning,
    rate_parts,
    rates_answer,
    segment_sentences,
)
from proxylens.report.sections.ratios import Ratios, falls_short, is_second_cell, regressed_ratio
from proxylens.report.sections.record import notes_section
from proxylens.report.sections.scores import (
    is_significant,
    request_of,
    score_parts,
    score_sentences,
)
from proxylens.report.wording import (
    by_attribute,
    count_text,
    grouped,
    is_under,
    or_zero,
    p_text,
    range_text,
    reference_name,
    reference_rule,
    row_name,
    scoped_name,
    some_of,
    two_digits,
)
from proxylens.results.impact import (
    AdjustedGap,
    ErrorRates,
    ImpactSummary,
    Ratio,
)
from proxylens.results.record import scope_text
from proxylens.text import joined
from proxylens.words import amount, figure, is_known, percent, tau_text

_ERRORS = (
    "Refused, of those with a good outcome",
    "Selected, of those with a bad outcome",
    "Good outcome, of those selected",
    "Decided rightly",
)
_NO_MODEL = (
    "This compares decisions only. It does not look at a model, so it cannot say why they differ."
)
_REMAINS = Status("Gap remains", "caution")
_NO_GAP = "No gap in the mean score is shown to be more than chance."
_AUDIT = (
    "To find the columns behind a gap, audit the model that made these decisions: proxylens audit."
)


def impact_view(impact: ImpactSummary) -> Report:
    """The ratios lead. Scores, errors and adjusted gaps follow, if they were asked for."""
    ratios, scores = Ratios.of(impact), score_sentences(impact)
    request = request_of(impact)
    prices = output_sentences(output_ratios(impact.scores, ratios.tau), f"the mean {request.score}")
    sentences: list[Words] = [*floor_headline(impact.floors, "broken"), *prices, *_doubts(impact)]
    sentences += [words for words in ratios.headline() if words not in sentences]
    sentences += segment_sentences(impact)
    sentences += [ratios.compared(row) for row in ratios.under[:1]]
    sentences += [
        *floor_headline(impact.floors, "caution"),
        *estimator_sentences(request.estimator),
    ]
    if impact.verdict == "none_found":
        # The screen of rates says nothing about a price, so a headline that passes must.
        sentences += [*(impact.segments_not_judged or ()), *scores]
    step = None if impact.verdict == "none_found" else _AUDIT
    causes = _causes(impact)
    differ = (" ".join([*prices, *scores]) or _NO_GAP) if impact.scores else None
    sections = [
        Section.under(WHO, rate_parts(impact), rates_answer(impact)),
        Section.under(CAUSES, [Paragraph(causes), *_adjusted(impact)], causes),
        Section("scores", "Do the scores differ?", list(score_parts(impact)), differ),
        Section("errors", "Do the mistakes differ?", [_errors(impact)]),
        Section("nyc", "New York City's bias-audit tables", list(_nyc(impact))),
        Section.under(NEXT, [Paragraph(step)] if step else [], step),
        notes_section(impact.notes),
        Section("method", "How was this checked?", [Paragraph(_method(impact))]),
    ]
    banner = Banner(*VERDICTS[impact.verdict], sentences)
    glance = [ratios.glance(favorable_meaning(impact))]
    return Report("Disparate impact", banner, glance, sections)


def _doubts(impact: ImpactSummary) -> list[str]:
    """The reason for the verdict, where that is not a ratio under tau."""
    if any(row.status == "broken" for row in impact.floors):
        return []
    prices = output_ratios(impact.scores, impact.settings.tau).rows
    tables = impact.table, impact.stratified, impact.segments, prices
    rows = [row for table in tables for row in table if row.status == impact.verdict]
    if impact.verdict == "none_found" or any(falls_short(row, impact.settings.tau) for row in rows):
        return []
    if rows:
        row = min(rows, key=lambda row: or_zero(regressed_ratio(row)) or 1)
        has_ratio = is_known(regressed_ratio(row)) or is_known(row.ratio)
        whose = f"For {scoped_name(row)}: " if has_ratio else ""
        reason = row.reason if isinstance(row, Ratio) else None
        return [whose + (reason or f"No ratio can be given within {impact.settings.by}.")]
    if impact.rests_on_withheld:
        return [
            "The verdict rests on a group or segment that is too small for its figures to be shown."
        ]
    return list(impact.notes[:1])


def _causes(impact: ImpactSummary) -> str:
    if not impact.adjusted:
        return _NO_MODEL
    rows = [row for row in impact.adjusted if is_significant(row.p_value, row.gap_p_value)]
    names = list(dict.fromkeys(row_name(row) for row in rows))
    hidden = {
        (row.protected, row.group): row_name(row) for row in impact.table if is_second_cell(row)
    }
    withheld = f" Gaps that involve {joined(list(hidden.values()))} are withheld." if hidden else ""
    remains = "no gap is shown to be more than chance"
    if names:
        remains = f"a gap remains for {some_of(names, 4)}"
    return f"Among people with the same {joined(request_of(impact).controls or ())}, {remains}.{withheld}"


def _adjusted(impact: ImpactSummary) -> Iterator[Part]:
    """A table for each measure of the gap among people with the same controls, if a group has it."""
    request = request_of(impact)
    measures: list[tuple[str, Callable[[float], str]]] = [
        ("Gap in the rate, in percentage points", lambda gap: figure(100 * gap, 1)),
        ("Odds of being selected, as a multiple of the reference's", two_digits),
        (f"Gap in {request.score}", amount),
    ]
    for position, (title, text) in enumerate(measures):
        lines: list[list[Cell]] = []
        for row in impact.adjusted:
            value, low, high, raw, p_value = _measures(row)[position]
            if is_known(value):
                name, interval = scoped_name(row), range_text(low, high, text)
                status = _REMAINS if is_significant(p_value) else Status("Could be chance")
                against = reference_name(row)
                lines.append(
                    [name, text(value), status, text(raw), against, interval, p_text(p_value)]
                )
        header = ["Group", "Adjusted", "Result", "Not adjusted", "Against", "95% range", "p"]
        yield Grid(header, lines, title=title)
    if impact.adjusted:
        yield Paragraph(
            f"Adjusted for {joined(request.controls or ())}: such a figure compares people who are alike "
            "in these. If one of them is itself a proxy, it hides a gap, so the verdict rests "
            "on the plain rates.",
            quiet=True,
        )


def _measures(row: AdjustedGap) -> list[tuple[float, float, float, float, float]]:
    """The gap in the rate, the odds and the score: each with its range, its raw value and its p-value."""
    rate = row.marginal_effect, row.marginal_effect_low, row.marginal_effect_high
    return [
        (*rate, row.raw_marginal_effect, row.p_value),
        (row.odds_ratio, row.odds_ratio_low, row.odds_ratio_high, row.raw_odds_ratio, row.p_value),
        (row.gap, row.gap_low, row.gap_high, row.raw_gap, row.gap_p_value),
    ]


def _errors(impact: ImpactSummary) -> Grid:
    def cells(row: ErrorRates) -> list[Cell]:
        rates = row.false_negative_rate, row.false_positive_rate, row.precision, row.accuracy
        return [percent(rate) for rate in rates]

    note = (
        "A good or bad outcome is what really happened, by the column "
        f"{request_of(impact).label}. These rates are not judged against any limit."
    )
    return Grid(["Group", *_ERRORS], by_attribute(impact.errors, cells), note=note)


def _nyc(impact: ImpactSummary) -> Iterator[Part]:
    """The tables that New York City asks for, with every category's rate."""
    tau = impact.settings.tau
    under = Status(f"Under {tau:g}", "caution")
    scored = any(row.scoring_rate is not None for row in impact.nyc)
    note = f"The scoring rate is the share past the whole sample's median score, {amount(impact.median)}."
    for title, rows in grouped(impact.nyc, lambda row: row.table + scope_text(row.scope)).items():
        records: list[Record] = [
            {
                "Category": str(row.category),
                "Impact ratio": figure(row.impact_ratio),
                "Note": under if is_under(row.impact_ratio, tau) else row.note,
                "Rate": percent(row.rate),
                "Applicants": count_text(row.applicants),
                "Selected": count_text(row.selected),
                "Scoring rate": percent(row.scoring_rate) if scored else None,
                "Its impact ratio": figure(row.scoring_impact_ratio) if scored else None,
            }
            for row in rows
        ]
        yield Grid.of(records, title=title, note=note * scored)


def _method(impact: ImpactSummary) -> str:
    request = request_of(impact)
    reference = (
        "The reference group was named."
        if request.reference_named
        else "The reference is the group with the highest rate, among those of at least 30 people. Ranges "
        "and p-values allow for its being the highest of several."
    )
    if not impact.older_rules:
        exceptions = ["the one that New York City's rule asks for"] * bool(impact.nyc)
        reference = reference_rule(
            exceptions or ["the one that was named"] * bool(request.reference_named)
        )
    weighted = " The numbers of people are weighted too." if request.weights else ""
    return (
        f"A group fails when its ratio is under {tau_text(impact.settings.tau)} and the gap is unlikely "
        f"to be chance. {reference}{weighted} Four-fifths is a screen from US employment guidelines, not "
        "a finding on lawfulness."
    )

"""An impact: whose decisions differ, and whether that holds in scores, errors and like-for-like."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from proxylens.report.parts import (
    VERDICTS,
    Banner,
    Cell,
    Grid,
    Lines,
    Paragraph,
    Part,
    Record,
    Report,
    Section,
    Status,
    Words,
    spaced,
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
    stage_sentences,
)
from proxylens.report.sections.ratios import Ratios, falls_short, is_second_cell, regressed_ratio
from proxylens.report.sections.record import notes_section
from proxylens.report.sections.scores import (
    is_significant,
    score_parts,
    score_sentences,
)
from proxylens.report.wording import (
    alike,
    by_attribute,
    count_text,
    is_under,
    members_of,
    or_zero,
    p_text,
    range_text,
    reference_name,
    reference_rule,
    row_name,
    scoped_name,
    some_of,
    title_of,
    two_digits,
)
from proxylens.results.impact import (
    MAY_EXCLUDE,
    AdjustedGap,
    ErrorRates,
    ImpactSummary,
    NycRow,
    Ratio,
)
from proxylens.results.record import scope_text
from proxylens.text import joined
from proxylens.words import amount, figure, grouped, is_known, percent, tau_text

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
_ADJUSTED = (
    "An adjusted figure compares people who are alike in the controls. If one of those is itself a proxy, "
    "it hides a gap, so the verdict rests on the plain rates. Each gap is tested alone: where there is "
    "none, one in twenty still seems to remain."
)
_CHOICE = (
    "The auditor may exclude a category under 2% from the ratios, and must then give the reason. Until "
    "--under-two-percent says which, it has a ratio but does not count as the highest rate."
)
_AUDIT = (
    "To find the columns behind a gap, audit the model that made these decisions: proxylens audit."
)


def impact_view(impact: ImpactSummary) -> Report:
    """The ratios lead. Scores, errors and adjusted gaps follow, if they were asked for."""
    ratios, scores = Ratios.of(impact), score_sentences(impact)
    request = impact.request
    prices = output_sentences(output_ratios(impact.scores, ratios.tau), f"the mean {request.score}")
    sentences: list[Words] = [*floor_headline(impact.floors, "broken"), *prices, *_doubts(impact)]
    sentences += [words for words in ratios.headline() if words not in sentences]
    sentences += [*stage_sentences(impact), *segment_sentences(impact)]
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
        _stages(impact),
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
    tables = impact.table, impact.stages, impact.stratified, impact.segments, prices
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


def _stages(impact: ImpactSummary) -> Section:
    ratios = Ratios.of(impact, impact.stages)
    is_clear = all(row.status in (None, "none_found") for row in impact.stages)
    answer = "No group that can be shown fails at any one stage." if is_clear else ratios.affected()
    rule = Paragraph(
        "At each stage, a group's rate is the share that passed, of those who reached it."
    )
    return Section(
        "stages", "At which stage?", [rule, *ratios.tables()] if impact.stages else [], answer
    )


class _Gap(NamedTuple):
    """One measure of a group's adjusted gap."""

    row: AdjustedGap
    value: float
    low: float
    high: float
    raw: float
    p_value: float
    controls: Sequence[str]


def _gaps(impact: ImpactSummary) -> tuple[list[_Gap], list[_Gap], list[_Gap]]:
    """Those that are known: in the rate, in the odds and in the score."""

    def measure(name: str) -> list[_Gap]:
        fields = name, f"{name}_low", f"{name}_high", f"raw_{name}"
        gaps = []
        for row in impact.adjusted:
            p_value, controls = (
                (row.gap_p_value, row.gap_controls)
                if name == "gap"
                else (row.p_value, row.controls)
            )
            value, low, high, raw = (getattr(row, field) for field in fields)
            gaps.append(
                _Gap(row, value, low, high, raw, p_value, controls or impact.request.controls or ())
            )
        return [gap for gap in gaps if is_known(gap.value)]

    return measure("marginal_effect"), measure("odds_ratio"), measure("gap")


def _causes(impact: ImpactSummary) -> Words:
    """For the decision and for the score: which gaps the controls leave, and which way they run."""
    if not (impact.adjusted or impact.request.controls):
        return _NO_MODEL
    rates, _, scores = _gaps(impact)
    outcome = Ratios.of(impact).outcome
    clauses = [
        *_remaining(rates, f"the rate of {outcome}", lambda gap: f"{_points(gap)} points"),
        *_remaining(scores, f"the mean {impact.request.score}", alike(gap.value for gap in scores)),
    ]
    sentences = [
        f"Among people with the same {some_of(controls, 3)}, {'; '.join(words for _, words in alike_in)}."
        for controls, alike_in in grouped(clauses, lambda clause: clause[0]).items()
    ] or ["No adjusted gap can be given. The notes say why."]
    if hidden := dict.fromkeys(row_name(row) for row in impact.table if is_second_cell(row)):
        sentences.append(f"Gaps that involve {joined(list(hidden))} are withheld.")
    return Lines(sentences)


def _remaining(
    gaps: Sequence[_Gap], outcome: str, text: Callable[[float], str]
) -> Iterator[tuple[Sequence[str], str]]:
    """For each set of controls, what is left of one outcome's gaps, with the surest gaps first."""
    for controls, some in grouped(gaps, lambda gap: gap.controls).items():
        sure = sorted(
            (gap for gap in some if is_significant(gap.p_value)), key=lambda gap: gap.p_value
        )
        ways = [
            f"{text(abs(gap.value))} {'higher' if gap.value > 0 else 'lower'} for "
            f"{members_of(gap.row)}{scope_text(gap.row.scope)} than for "
            f"{members_of(gap.row, gap.row.reference)}"
            for gap in sure
        ]
        attributes = joined(list(dict.fromkeys(gap.row.protected for gap in some)))
        chance = f"no gap in {outcome} by {attributes} is shown to be more than chance"
        yield controls, f"{outcome} is {some_of(ways, 3)}" if ways else chance


def _against(rows: Sequence[AdjustedGap]) -> str:
    return f"{title_of(rows[0])}, against {reference_name(rows[0])}"


def _points(gap: float) -> str:
    return figure(100 * gap, 1)


def _adjusted(impact: ImpactSummary) -> Iterator[Part]:
    """A table for each measure of the gap among people with the same controls, if a group has it."""
    measures: list[tuple[str, Callable[[float], str]]] = [
        ("Gap in the rate, in percentage points", _points),
        ("Odds of being selected, as a multiple of the reference's", two_digits),
        (f"Gap in {impact.request.score}", amount),
    ]
    header = ["Group", "Adjusted", "Result", "Not adjusted", "95% range", "p"]
    for (title, text), gaps in zip(measures, _gaps(impact), strict=True):
        for controls, some in grouped(gaps, lambda gap: gap.controls).items():
            cells: dict[AdjustedGap, list[Cell]] = {
                row: [
                    text(value),
                    _REMAINS if is_significant(p_value) else Status("Could be chance"),
                    text(raw),
                    range_text(low, high, text),
                    p_text(p_value),
                ]
                for row, value, low, high, raw, p_value, _ in some
            }
            lines = by_attribute(list(cells), cells.__getitem__, _against)
            yield Grid(header, lines, title=title, note=f"Adjusted for {joined(controls)}.")
    if impact.adjusted:
        yield Paragraph(_ADJUSTED, quiet=True)


def _errors(impact: ImpactSummary) -> Grid:
    def cells(row: ErrorRates) -> list[Cell]:
        rates = row.false_negative_rate, row.false_positive_rate, row.precision, row.accuracy
        return [percent(rate) for rate in rates]

    note = (
        "A good or bad outcome is what really happened, by the column "
        f"{impact.request.label}. These rates are not judged against any limit."
    )
    return Grid(["Group", *_ERRORS], by_attribute(impact.errors, cells), note=note)


def _nyc(impact: ImpactSummary) -> Iterator[Part]:
    """The tables that New York City asks for, in its own terms: of selection rates, and scoring rates."""
    scored = any(row.scoring_rate is not None for row in impact.nyc)
    # Where the median is all that selects, nobody was in fact selected.
    selects = any(row.scoring_rate != row.rate for row in impact.nyc if is_known(row.rate))
    median = f"The scoring rate is the share past the whole sample's median score, {impact.median or 0:.10g}."
    for title, rows in grouped(impact.nyc, lambda row: row.table + scope_text(row.scope)).items():
        if selects:
            records = [_nyc_record(row, False, impact.settings.tau) for row in rows]
            yield Grid.of(records, title=f"Selection rates by {title}")
        if scored:
            records = [_nyc_record(row, True, impact.settings.tau) for row in rows]
            yield Grid.of(records, title=f"Scoring rates by {title}", note=median)
    if any(row.note == MAY_EXCLUDE for row in impact.nyc):
        yield Paragraph(_CHOICE, quiet=True)


def _nyc_record(row: NycRow, scoring: bool, tau: float) -> Record:
    ratio = row.scoring_impact_ratio if scoring else row.impact_ratio
    under = is_known(ratio) and is_under(ratio, tau)
    return {
        "Category": str(row.category),
        # A ratio under tau must never print as tau.
        "Impact ratio": figure(min(ratio, tau - 0.001) if under and ratio else ratio),
        "Note": spaced([Status(f"Under {tau:g}", "caution") if under else None, row.note]),
        "Scoring rate": percent(row.scoring_rate) if scoring else None,
        "Selection rate": None if scoring else percent(row.rate),
        "Applicants": count_text(row.applicants),
        "Selected": None if scoring else count_text(row.selected),
    }


def _method(impact: ImpactSummary) -> str:
    request = impact.request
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
    staged = " The stages and the whole share one error rate." if impact.stages else ""
    weighted = " The numbers of people are weighted too." if request.weights else ""
    return (
        f"A group fails when its ratio is under {tau_text(impact.settings.tau)} and the gap is unlikely "
        f"to be chance. {reference}{staged}{weighted} Four-fifths is a screen from US employment "
        "guidelines, not a finding on lawfulness."
    )

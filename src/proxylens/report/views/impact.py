"""An impact: whose decisions differ, and whether that holds in scores, errors and like-for-like."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from proxylens.comparisons.proportions import ALPHA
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
from proxylens.report.sections.answers import CAUSES, floor_headline
from proxylens.report.sections.means import output_ratios, output_sentences
from proxylens.report.sections.people import (
    WHO,
    estimator_sentences,
    favorable_meaning,
    rate_parts,
    rates_answer,
    segment_sentences,
    under_sentences,
)
from proxylens.report.sections.ratios import Ratios, falls_short, is_second_cell, regressed_ratio
from proxylens.report.sections.record import last_sections
from proxylens.report.sections.scores import score_parts, score_sentences
from proxylens.report.wording import (
    alike,
    by_attribute,
    count_text,
    group_label,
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
from proxylens.words import figure, grouped, is_known, percent, tau_text

_NO_MODEL = (
    "This compares decisions only. It does not look at a model, so it cannot say why they differ."
)
_REMAINS, _MAY_REMAIN = Status("Gap remains", "caution"), Status("May remain", "caution")
_NO_GAP = "No gap in the mean score is shown to be more than chance."
_ADJUSTED = (
    "An adjusted figure compares people who are alike in the controls. If one of those is itself a proxy, "
    "it hides a gap, so the verdict rests on the plain rates. Each range and p is of one gap alone. A "
    'gap "may remain" if it could be luck among all those in its table.'
)
_CHOICE = (
    "The auditor may exclude a category under 2% from the ratios, and must then give the reason. Until "
    "--under-two-percent says which, it has a ratio but does not count as the highest rate."
)
_STAGE_RATE = "At each stage, a group's rate is the share that passed, of those who reached it."
_NO_STAGE = "No group that can be shown fails at any one stage."
_AUDIT = "If a model made these decisions, proxylens audit finds the columns behind a gap."


def impact_view(impact: ImpactSummary) -> Report:
    """The ratios lead. Scores, errors and adjusted gaps follow, if they were asked for."""
    ratios, scores = Ratios.of(impact), score_sentences(impact)
    request = impact.request
    prices = output_sentences(output_ratios(impact.scores, ratios.tau), f"the mean {request.score}")
    sentences: list[Words] = [*floor_headline(impact.floors, "broken"), *prices, *_doubts(impact)]
    sentences += [words for words in ratios.headline() if words not in sentences]
    sentences += under_sentences(impact, impact.stages, "Stage by stage")
    sentences += segment_sentences(impact)
    sentences += [ratios.compared(row) for row in ratios.under[:1]]
    sentences += floor_headline(impact.floors, "caution") + estimator_sentences(request.estimator)
    if impact.verdict == "none_found":
        # The screen of rates says nothing about a price, so a headline that passes must.
        sentences += [*(impact.segments_not_judged or ()), *scores]
    step = "" if impact.verdict == "none_found" else _AUDIT
    causes = _causes(impact)
    differ = (" ".join([*prices, *scores]) or _NO_GAP) if impact.scores else None
    sections = [
        Section.under(WHO, rate_parts(impact), rates_answer(impact)),
        _stages(impact),
        Section.under(CAUSES, [Paragraph(causes), *_adjusted(impact)], causes),
        Section("scores", "Do the scores differ?", list(score_parts(impact)), differ),
        Section("errors", "Do the mistakes differ?", [_errors(impact)]),
        Section("nyc", "New York City's bias-audit tables", list(_nyc(impact))),
        *last_sections(step, impact.notes, _method(impact)),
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
    parts = [Paragraph(_STAGE_RATE), *ratios.tables()] if impact.stages else []
    return Section("stages", "At which stage?", parts, _NO_STAGE if is_clear else ratios.affected())


class _Gap(NamedTuple):
    """One measure of a group's adjusted gap."""

    row: AdjustedGap
    value: float
    low: float
    high: float
    raw: float
    p_value: float


def _gaps(impact: ImpactSummary, name: str) -> dict[Sequence[str], list[_Gap]]:
    """The known figures of one measure, such as "odds_ratio", by the controls that they have."""
    prefix, gaps = "gap_" if name == "gap" else "", dict[Sequence[str], list[_Gap]]()
    fields = name, f"{name}_low", f"{name}_high", f"raw_{name}", f"{prefix}p_value"
    for row in (row for row in impact.adjusted if is_known(getattr(row, name))):
        controls = getattr(row, f"{prefix}controls") or impact.request.controls or ()
        gaps.setdefault(controls, []).append(_Gap(row, *attrgetter(*fields)(row)))
    return gaps


def _causes(impact: ImpactSummary) -> Words:
    """For the decision and for the score: which gaps the controls leave, and which way they run."""
    if not (impact.adjusted or impact.request.controls):
        return _NO_MODEL
    rate = f"rate of {Ratios.of(impact).outcome}"
    outcomes: list[tuple[str, str, Callable[[float], str]]] = [
        ("marginal_effect", rate, lambda gap: f"{_points(gap)} points"),
        ("gap", f"mean {impact.request.score}", alike(row.gap for row in impact.adjusted)),
    ]
    clauses: dict[Sequence[str], list[str]] = {}
    for name, outcome, text in outcomes:
        for controls, gaps in _gaps(impact, name).items():
            clauses.setdefault(controls, []).append(_remaining(gaps, outcome, text))
    sentences = [
        f"Among people with the same {some_of(controls, 3)}, {'; '.join(said)}."
        for controls, said in clauses.items()
    ] or ["No adjusted gap can be given. The notes say why."]
    if hidden := dict.fromkeys(row_name(row) for row in impact.table if is_second_cell(row)):
        sentences.append(f"Gaps that involve {joined(list(hidden))} are withheld.")
    return Lines(sentences)


def _remaining(gaps: Sequence[_Gap], outcome: str, text: Callable[[float], str]) -> str:
    """Those gaps that are more than chance, the surest first."""
    ways = []
    for row, value, *_, p_value in sorted(gaps, key=lambda gap: gap.p_value):
        if p_value < ALPHA:
            way = f"{text(abs(value))} {'higher' if value > 0 else 'lower'} for {members_of(row)}"
            way += f"{scope_text(row.scope)} than for {members_of(row, row.reference)}"
            luck = f" (perhaps by luck, among {len(gaps)} comparisons)"
            ways.append(way if p_value * len(gaps) < ALPHA else way + luck)
    if ways:
        return f"the {outcome} is {some_of(ways, 3)}"
    attributes = joined(list(grouped(gaps, lambda gap: gap.row.protected)))
    return f"no gap in the {outcome} by {attributes} is shown to be more than chance"


def _points(gap: float) -> str:
    return figure(100 * gap, 1)


def _adjusted(impact: ImpactSummary) -> Iterator[Part]:
    """A table for each measure of the gap among people with the same controls, if a group has it."""
    measures: list[tuple[str, str, Callable[[float], str]]] = [
        ("marginal_effect", "Gap in the rate, in percentage points", _points),
        ("odds_ratio", "Odds of being selected, as a multiple of the reference's", two_digits),
        ("gap", f"Gap in {impact.request.score}", alike(row.gap for row in impact.adjusted)),
    ]
    header = ["Group", "Adjusted", "Result", "Not adjusted", "95% range", "p"]
    for name, title, text in measures:
        for controls, gaps in _gaps(impact, name).items():
            lines: list[list[Cell]] = []
            for heading, some in grouped(gaps, lambda gap: title_of(gap.row)).items():
                lines.append([f"{heading}, against {reference_name(some[0].row)}"])
                for row, value, low, high, raw, p_value in some:
                    status = _MAY_REMAIN if p_value < ALPHA else Status("Could be chance")
                    status = _REMAINS if p_value * len(gaps) < ALPHA else status
                    figures = text(raw), range_text(low, high, text), p_text(p_value)
                    lines.append([group_label(row), text(value), status, *figures])
            yield Grid(header, lines, title=title, note=f"Adjusted for {joined(controls)}.")
    if impact.adjusted:
        yield Paragraph(_ADJUSTED, quiet=True)


def _errors(impact: ImpactSummary) -> Grid:
    def record(row: ErrorRates) -> Record:
        return {
            "Refused, of those with a good outcome": percent(row.false_negative_rate),
            "Selected, of those with a bad outcome": percent(row.false_positive_rate),
            "Good outcome, of those selected": percent(row.precision),
            "Decided rightly": percent(row.accuracy),
        }

    note = (
        "A good or bad outcome is what really happened, by the column "
        f"{impact.request.label}. These rates are not judged against any limit."
    )
    return Grid.of(by_attribute(impact.errors, record), note=note)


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
        "Scoring rate": percent(row.scoring_rate) if scoring else "",
        "Selection rate": "" if scoring else percent(row.rate),
        "Applicants": count_text(row.applicants),
        "Selected": "" if scoring else count_text(row.selected),
    }


def _method(impact: ImpactSummary) -> str:
    request = impact.request
    exceptions = ["the one that was named"] * bool(request.reference_named)
    if impact.nyc:
        exceptions = ["the one that New York City's rule asks for"]
    reference = "" if impact.older_rules else f" {reference_rule(exceptions)}"
    staged = " The stages and the whole share one error rate." if impact.stages else ""
    weighted = " The numbers of people are weighted too." if request.weights else ""
    return (
        f"A group fails when its ratio is under {tau_text(impact.settings.tau)} and the gap is unlikely "
        f"to be chance.{reference}{staged}{weighted} Four-fifths is a screen from US employment "
        "guidelines, not a finding on lawfulness."
    )

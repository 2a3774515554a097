"""Who is affected: overall, within segments, and by pairs of attributes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from proxylens.report.parts import (
    CAUTION,
    FAILS,
    IN_DOUBT,
    Cell,
    Grid,
    Lines,
    Link,
    OnPage,
    Paragraph,
    Part,
    Status,
    Words,
    rows_of,
)
from proxylens.report.sections.means import mean_parts, means_glance, widest_gaps
from proxylens.report.sections.ratios import (
    Ratios,
    falls_short,
    is_second_cell,
    judged,
    regressed_ratio,
    size_title,
)
from proxylens.report.wording import (
    count_text,
    p_text,
    range_text,
    ratio_text,
    reference_name,
    row_name,
    title_of,
    two_digits,
    verb,
)
from proxylens.results.audit import AuditSummary, UnjudgedRatio
from proxylens.results.impact import ImpactSummary, Ratio, StratifiedRatio
from proxylens.results.record import scope_text
from proxylens.words import is_known, percent, plural, tau_text

WHO = Link("Who is affected?", "who")
_SHOWN = 25
_ORDER = ("found", "inconclusive", "none_found")
_MANY_LEFT_OUT = 0.2
_COLUMNS = ("Ratio", "Result", "Against", "Rate")
_POOLED = (
    'Some figures would give away those of a few people. They are withheld, or marked "about" if they '
    "count those people in. Each result is that of the group alone."
)
_COMMON = (
    'A ratio that would give away a few people\'s outcomes is withheld. One marked "about" is then of '
    "the segments whose rates are shown. Each result is of all segments."
)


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


def segment_sentences(impact: ImpactSummary) -> list[str]:
    """For a headline: the ratios that fail within segments, and the worst of them."""
    tau, ratios = impact.settings.tau, Ratios(impact.segments, impact.settings.tau)
    rows: list[Ratio | StratifiedRatio] = [*impact.segments, *impact.stratified]
    under = [row for row in rows if falls_short(row, tau)]
    under.sort(key=_worst_first)
    low = list(ratios.low_references())[:1]
    if not under:
        return low
    return [
        f"Among people with the same {impact.settings.by}, {plural(len(under), 'ratio')} under "
        f"{tau_text(tau)} {verb(len(under), 'was', 'were')} found, {_such_as(under[0], ratios)}.",
        *low,
    ]


def pair_sentences(impact: ImpactSummary) -> list[str]:
    """For a headline: the ratios that fail where two attributes are taken together."""
    pairs = Ratios(impact.pairs or [], impact.settings.tau)
    count = len(pairs.under)
    return [
        f"With two attributes together, {plural(count, 'ratio')} {verb(count, 'is', 'are')} under "
        f"{tau_text(pairs.tau)}, {_such_as(worst, pairs)}."
        for worst in pairs.under[:1]
    ]


def _worst_first(row: Ratio | StratifiedRatio, is_plain: bool = False) -> tuple[float, ...]:
    return _ORDER.index(row.status), is_plain, row.ratio if is_known(row.ratio) else inf


def _such_as(row: Ratio | StratifiedRatio, ratios: Ratios) -> str:
    ratio = ratios.text(row) if isinstance(row, Ratio) else ratio_text(row.ratio, ratios.tau)
    where = ("" if isinstance(row, Ratio) else " over all segments") + scope_text(row.scope)
    doubt = "" if row.status == "found" else ", which could be chance"
    whose = f"for {row_name(row)} against {reference_name(row)}{where}{doubt}"
    return f"such as {ratio if is_known(row.ratio) else 'the withheld one'} {whose}"


def segment_parts(impact: ImpactSummary) -> Iterator[Part]:
    """Each group's ratio over all segments, and then its ratio in each segment."""
    if not impact.segments:
        return
    tau, by = impact.settings.tau, impact.settings.by
    ratios, common = Ratios(impact.segments, tau), [row for row in impact.stratified if row.status]
    lines = rows_of(
        [
            row_name(row) + scope_text(row.scope),
            _common_text(row, ratios),
            judged(row, tau),
            reference_name(row),
            "-" if _is_withheld(row) else range_text(row.ratio_low, row.ratio_high, two_digits),
            p_text(row.p_value),
        ]
        for row in common
    )
    header = ["Group", "Ratio", "Result", "Against", "95% range", "p"]
    title = f"Among people with the same {by}, over all segments"
    yield Grid(header, lines, title=title, note=_COMMON * any(map(_is_withheld, common)))
    rows = [
        row
        for row in ratios.rows
        if row.reference is not None
        and ratios.text(row) != "undefined"
        and (row.group != row.reference or ratios.status(row).tone != "plain")
    ]
    rows.sort(key=lambda row: _worst_first(row, ratios.status(row).tone == "plain"))
    header = ["Segment and group", *_COLUMNS, size_title(ratios.rows), "p"]
    lines = rows_of([*_cells(row, ratios), p_text(row.p_value)] for row in rows)
    note = _POOLED * any(map(is_second_cell, ratios.rows))
    yield Grid(header, lines[:_SHOWN], title=f"In each {by}, the worst first", note=note)
    if rest := lines[_SHOWN:]:
        words = f"The other {len(rest):,}"
        yield OnPage([Grid(header, rest)], words, f"{words} are on the page (--html).")


def _is_withheld(row: StratifiedRatio) -> bool:
    return row.segments is None


def _common_text(common: StratifiedRatio, ratios: Ratios) -> str:
    """For one that is withheld, Mantel and Haenszel's ratio over the segments whose rates are shown."""
    if not _is_withheld(common):
        return ratio_text(common.ratio, ratios.tau)
    selected = expected = 0.0
    for table in ratios.tables_by_title.values():
        shown: dict[object, Ratio] = {row.group: row for row in table if is_known(row.rate)}
        row, reference = shown.get(common.group), shown.get(common.reference)
        if row and reference and title_of(_unsegmented(row)) == title_of(common):
            weight = row.n * reference.n / (row.n + reference.n)
            selected, expected = selected + weight * row.rate, expected + weight * reference.rate
    return f"about {two_digits(selected / expected)}" if expected else "withheld"


def _unsegmented(row: Ratio) -> Ratio:
    return replace(row, scope=replace(row.scope, segment=None))


def _cells(row: Ratio, ratios: Ratios) -> list[Cell]:
    """For a group in a segment, or a group of two attributes."""
    ratio, segment = ratios.text(row), row.scope.segment
    if segment is not None and is_known(regressed := regressed_ratio(row)):
        ratio += f" ({ratio_text(regressed, ratios.tau)} by regression)"
    name = row_name(row) + scope_text(_unsegmented(row).scope)
    name = name if segment is None else f"{segment}: {name}"
    return [
        name,
        ratio,
        ratios.status(row),
        reference_name(row),
        percent(row.rate),
        count_text(row.n),
    ]


def pair_parts(impact: ImpactSummary) -> Iterator[Part]:
    """The groups under the limit are shown, and the others are folded away."""
    pairs = Ratios(impact.pairs or [], impact.settings.tau)

    def table(rows: Sequence[Ratio], title: str) -> Grid:
        lines = rows_of(_cells(row, pairs) for row in rows)
        note = _POOLED * any(map(is_second_cell, rows))
        return Grid(["Group", *_COLUMNS, size_title(rows)], lines, title=title, note=note)

    if pairs.under:
        yield table(pairs.under, "Two attributes together: the groups under the limit")
    if rest := [row for row in pairs.rows if row not in pairs.under]:
        words = f"{plural(len(rest), 'group')} of two attributes together, not under the limit"
        yield OnPage([table(rest, "")], words, f"The page has {words}.")


def left_out_parts(impact: ImpactSummary) -> Iterator[Part]:
    """A ratio says little if many people are in none of its groups."""
    for attribute in impact.attributes:
        if rows := attribute.rows_without_group:
            # With a table of counts, these are people and the table's size is in rows.
            counted = impact.settings.request and impact.settings.request.counts
            groups = (row for row in impact.table if row.protected == attribute.name)
            sizes = {row.group: row.n for row in groups}
            total = rows + sum(sizes.values()) if counted else impact.data.rows
            people = f"{rows:,} people ({percent(rows / total)})"
            words = f"{people} have no {attribute.name}, and are in none of its rates."
            yield Paragraph(words, CAUTION if rows >= _MANY_LEFT_OUT * total else None)

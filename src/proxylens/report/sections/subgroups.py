"""Whom the overall ratios do not speak for: segments, pairs of attributes, and rows with no group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxylens.report.parts import CAUTION, Cell, OnPage, Paragraph, Part, Status, Table, rows_of
from proxylens.report.sections.ratios import Ratios, judged, regressed_ratio, size_title
from proxylens.report.wording import (
    count_text,
    is_under,
    p_text,
    range_text,
    ratio_text,
    reference_name,
    row_name,
    two_digits,
)
from proxylens.results.impact import ImpactSummary, Ratio, StratifiedRatio
from proxylens.results.record import scope_text
from proxylens.words import is_known, percent, plural, tau_text

_SHOWN = 25
_ORDER = ("found", "inconclusive", "none_found")
_MANY_LEFT_OUT = 0.2


def segment_sentences(impact: ImpactSummary) -> list[str]:
    """For a headline: the ratios that fail within segments, and the worst of them."""
    tau, by = impact.settings.tau, impact.settings.by
    rows: list[Ratio | StratifiedRatio] = [*impact.segments, *impact.stratified]
    under = [row for row in rows if is_under(row.ratio, tau)]
    low = list(Ratios(impact.segments, tau).low_references())[:1]
    if not under:
        return low
    worst = min(under, key=lambda row: (_ORDER.index(row.status), row.ratio))
    where = ("" if isinstance(worst, Ratio) else " over all segments") + scope_text(worst.scope)
    doubt = "" if worst.status == "found" else ", which could be chance"
    return [
        f"Among people with the same {by}, {plural(len(under), 'ratio')} under {tau_text(tau)} "
        f"{'was' if len(under) == 1 else 'were'} found, such as {ratio_text(worst.ratio, tau)} for "
        f"{row_name(worst)} against {reference_name(worst)}{where}{doubt}.",
        *low,
    ]


def segment_parts(impact: ImpactSummary) -> Iterator[Part]:
    """Each group's ratio over all segments, and then its ratio in each segment."""
    if not impact.segments:
        return
    tau, by = impact.settings.tau, impact.settings.by
    yield Table(
        ["Group", "Ratio", "Result", "Against", "95% range", "p"],
        rows_of(
            [
                row_name(row) + scope_text(row.scope),
                ratio_text(row.ratio, tau),
                judged(row, tau),
                reference_name(row),
                range_text(row.ratio_low, row.ratio_high, two_digits),
                p_text(row.p_value),
            ]
            for row in impact.stratified
            if row.status is not None
        ),
        title=f"Among people with the same {by}, over all segments",
    )
    ratios = Ratios(impact.segments, tau)
    rows = [
        row
        for row in ratios.rows
        if is_known(row.ratio)
        and (row.group != row.reference or ratios.status(row).tone != "plain")
    ]
    rows.sort(
        key=lambda row: (
            _ORDER.index(row.status),
            ratios.status(row).tone == "plain",
            row.ratio,
        )
    )
    header = [
        "Segment and group",
        "Ratio",
        "Result",
        "Against",
        "Rate",
        size_title(ratios.rows),
        "p",
    ]
    lines = rows_of(_line(row, ratios.status(row), tau) for row in rows)
    yield Table(header, lines[:_SHOWN], title=f"In each {by}, the worst first")
    if rest := lines[_SHOWN:]:
        words = f"The other {len(rest):,}"
        yield OnPage([Table(header, rest)], words, f"{words} are on the page (--html).")


def _line(row: Ratio, status: Status, tau: float) -> list[Cell]:
    regressed = regressed_ratio(row)
    return [
        f"{row.scope.segment}: {row_name(row)}{scope_text(replace(row.scope, segment=None))}",
        ratio_text(row.ratio, tau)
        + (f" ({ratio_text(regressed, tau)} by regression)" if is_known(regressed) else ""),
        status,
        reference_name(row),
        percent(row.rate),
        count_text(row.n),
        p_text(row.p_value),
    ]


def _pairs(impact: ImpactSummary) -> Ratios:
    return Ratios(impact.pairs or [], impact.settings.tau)


def pair_sentences(impact: ImpactSummary) -> list[str]:
    """For a headline: the ratios that fail where two attributes are taken together."""
    pairs = _pairs(impact)
    if not pairs.under:
        return []
    worst, count = pairs.under[0], len(pairs.under)
    doubt = "" if worst.status == "found" else ", which could be chance"
    return [
        f"With two attributes together, {plural(count, 'ratio')} {'is' if count == 1 else 'are'} under "
        f"{tau_text(pairs.tau)}, such as {pairs.text(worst)} for {row_name(worst)} against "
        f"{reference_name(worst)}{scope_text(worst.scope)}{doubt}."
    ]


def pair_parts(impact: ImpactSummary) -> Iterator[Part]:
    """The groups under the limit are shown, and the others are folded away."""
    pairs = _pairs(impact)

    def table(rows: Sequence[Ratio], title: str) -> Table:
        header = ["Group", "Ratio", "Result", "Against", "Rate", size_title(rows)]
        lines = rows_of(
            [
                row_name(row) + scope_text(row.scope),
                pairs.text(row),
                pairs.status(row),
                reference_name(row),
                percent(row.rate),
                count_text(row.n),
            ]
            for row in rows
        )
        return Table(header, lines, title=title)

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

"""Whom the overall ratios do not speak for: segments, pairs of attributes, and rows with no group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from proxylens.report.parts import CAUTION, Cell, OnPage, Paragraph, Part, Table, rows_of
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
from proxylens.results.impact import ImpactSummary, Ratio, StratifiedRatio
from proxylens.results.record import scope_text
from proxylens.words import is_known, percent, plural, tau_text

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
            range_text(row.ratio_low, row.ratio_high, two_digits),
            p_text(row.p_value),
        ]
        for row in common
    )
    header = ["Group", "Ratio", "Result", "Against", "95% range", "p"]
    title = f"Among people with the same {by}, over all segments"
    yield Table(header, lines, title=title, note=_COMMON * any(map(_is_withheld, common)))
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
    yield Table(header, lines[:_SHOWN], title=f"In each {by}, the worst first", note=note)
    if rest := lines[_SHOWN:]:
        words = f"The other {len(rest):,}"
        yield OnPage([Table(header, rest)], words, f"{words} are on the page (--html).")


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

    def table(rows: Sequence[Ratio], title: str) -> Table:
        lines = rows_of(_cells(row, pairs) for row in rows)
        note = _POOLED * any(map(is_second_cell, rows))
        return Table(["Group", *_COLUMNS, size_title(rows)], lines, title=title, note=note)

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

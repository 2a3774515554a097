"""Who is affected: overall, within segments, and by pairs of attributes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from proxylens.comparisons.proportions import ALPHA
from proxylens.options import Estimator
from proxylens.report.parts import (
    CAUTION,
    FAILS,
    IN_DOUBT,
    Grid,
    Lines,
    Link,
    OnPage,
    Paragraph,
    Part,
    Record,
    Status,
    Words,
)
from proxylens.report.sections.answers import floor_headline, grounds
from proxylens.report.sections.means import (
    mean_parts,
    means_glance,
    measure_of,
    output_ratios,
    output_sentences,
    widest_gaps,
)
from proxylens.report.sections.moves import Moves
from proxylens.report.sections.ratios import ACCEPTED, Ratios, falls_short, judged, ratio_range
from proxylens.report.wording import (
    overall_title,
    p_text,
    ratio_name,
    ratio_text,
    reference_name,
    row_name,
    scoped_name,
    signed,
    some_of,
    title_of,
    two_digits,
    verb,
)
from proxylens.results.audit import AuditSummary, UnjudgedRatio
from proxylens.results.impact import (
    FloorCheck,
    ImpactSummary,
    Ratio,
    StratifiedRatio,
    floor_sentences,
)
from proxylens.results.record import scope_text
from proxylens.words import is_known, percent, plural, tau_text

WHO = Link("Who is affected?", "who")
_SHOWN = 25
_ORDER = ("found", "inconclusive", "none_found")
_MANY_LEFT_OUT = 0.2
_FLOORS = {
    "holds": Status("Holds"),
    "caution": Status("Under it, could be chance", "caution"),
    "broken": Status("Under its floor", "fails"),
    "open": IN_DOUBT,
}
_COMMON = (
    'A ratio that would give away a few people\'s outcomes is withheld. One marked "about" is then of '
    "the segments whose rates are shown. Each result is of all segments."
)


def people_headline(audit: AuditSummary) -> list[Words]:
    impact = audit.impact
    said = [*Ratios.of(impact).headline(), *_within(impact)] if impact else _outputs(audit)
    if not impact and audit.unjudged and audit.verdict == "inconclusive":
        said = []  # The verdict's own sentences give the lowest ratio.
    floors = floor_headline(audit.floors, "caution")
    return [*said, *floors, *estimator_sentences(audit.settings.estimator)]


def _outputs(audit: AuditSummary) -> list[str]:
    ratios = output_ratios(audit.means, audit.settings.tau)
    return output_sentences(ratios, measure_of(audit)) if ratios.rows else []


def estimator_sentences(estimator: Estimator | None) -> list[str]:
    alone = estimator in ("weighted", "regressed")
    return [f"Of the two estimates for each group, only the {estimator} one is judged."] * alone


def _floor_table(rows: Sequence[FloorCheck]) -> Grid:
    records: list[Record] = [
        {
            "Group": scoped_name(row),
            "Ratio": ratio_text(row.ratio, row.floor),
            "Result": _FLOORS[row.status],
            "Floor": f"{row.floor:g}",
            "Against": reference_name(row),
            "Reason": signed(row.approval, row.reviewer, row.expires),
        }
        for row in rows
    ]
    notes = ["A floor is the least ratio that was approved.", *floor_sentences(rows, "open")]
    return replace(Grid.of(records, 4, "Floors", " ".join(notes)), in_memo=True)


def _within(impact: ImpactSummary) -> list[str]:
    pairs = under_sentences(impact, impact.pairs or (), "With two attributes together")
    return [*segment_sentences(impact), *pairs]


def rates_answer(impact: ImpactSummary) -> Words:
    overall, within = Ratios.of(impact).affected(), _within(impact)
    return Lines([overall, *within]) if within else overall


def people_answer(audit: AuditSummary) -> Words:
    if audit.impact:
        return rates_answer(audit.impact)
    if audit.means:
        return " ".join([*_outputs(audit), widest_gaps(audit)])
    if not audit.outcomes:
        return "This result does not hold the groups' mean outputs."
    return "Nobody said which outcome people want, so no ratio can be judged. Name it with --favorable."


def people_glance(audit: AuditSummary, before: AuditSummary | None = None) -> list[Part]:
    """With an audit from `before` a repair, the figures of both."""
    if impact := audit.impact:
        ratios = (before and Moves.of(before, audit)) or Ratios.of(impact)
        return [ratios.glance(favorable_meaning(impact))]
    return [means_glance(audit, before)] if audit.means else []


def favorable_meaning(impact: ImpactSummary) -> str:
    name = impact.request.favorable_name
    subject = f"{name} means" if name else "the favorable outcome is"
    return (
        f"Here {subject} that {impact.settings.selected}, and a group's rate is the share of it "
        "that gets this outcome."
    )


def people_parts(audit: AuditSummary) -> Iterator[Part]:
    if impact := audit.impact:
        yield from rate_parts(impact, audit.verdict == "none_found" and bool(grounds(audit)))
    elif audit.means:
        yield from mean_parts(audit)
    else:
        yield Paragraph(people_answer(audit))
        yield from (_unjudged(row, audit) for row in audit.unjudged)
    yield _floor_table(audit.floors)


def rate_parts(impact: ImpactSummary, excused: bool = False) -> Iterator[Part]:
    """`excused` is whether a failure that cannot be shown is accepted."""
    yield Paragraph(favorable_meaning(impact))
    yield from Ratios.of(impact).tables()
    yield from _left_out_parts(impact)
    yield from _pair_parts(impact)
    yield from _segment_parts(impact)
    yield _floor_table(impact.floors)
    if impact.rests_on_withheld and impact.verdict != "none_found":
        status = (ACCEPTED if excused else FAILS) if impact.verdict == "found" else IN_DOUBT
        yield Paragraph("A group or segment that is too small for its figures to be shown.", status)


def _unjudged(row: UnjudgedRatio, audit: AuditSummary) -> Part:
    tau = audit.settings.tau
    ratio = ratio_text(row.ratio, tau, f"under {tau:g}")
    words = f"If people want the outcome {row.outcome}, the {ratio_name(row)} is {ratio}."
    return Paragraph(words, Status("May fail", "caution"))


def segment_sentences(impact: ImpactSummary) -> list[str]:
    where = f"Among people with the same {impact.settings.by}"
    return under_sentences(impact, impact.segments, where, impact.stratified)


def under_sentences(
    impact: ImpactSummary, rows: Sequence[Ratio], where: str, common: Sequence[StratifiedRatio] = ()
) -> list[str]:
    """For a headline: how many of these ratios fail, and the worst of them."""
    ratios = Ratios.of(impact, rows)
    under: list[Ratio | StratifiedRatio] = [*map(ratios.decisive, ratios.under)]
    under += [row for row in common if falls_short(row, ratios.tau)]
    return [
        f"{where}, {plural(len(under), 'ratio')} {verb(len(under), 'is', 'are')} under "
        f"{tau_text(ratios.tau)}, {_such_as(worst, ratios)}."
        for worst in sorted(under, key=_worst_first)[:1]
    ]


def _worst_first(row: Ratio | StratifiedRatio, is_plain: bool = False) -> tuple[float, ...]:
    return _ORDER.index(row.status), is_plain, row.ratio if is_known(row.ratio) else inf


def _such_as(row: Ratio | StratifiedRatio, ratios: Ratios) -> str:
    ratio = ratios.text(row) if isinstance(row, Ratio) else ratio_text(row.ratio, ratios.tau)
    where = ("" if isinstance(row, Ratio) else " over all segments") + scope_text(row.scope)
    doubt = "" if row.status == "found" or row.p_value < ALPHA else ", which could be chance"
    whose = f"for {row_name(row)} against {reference_name(row)}{where}{doubt}"
    return f"such as {ratio if is_known(row.ratio) else 'the withheld one'} {whose}"


def _segment_parts(impact: ImpactSummary) -> Iterator[Part]:
    """Each group's ratio over all segments, and then its ratio in each segment."""
    if not impact.segments:
        return
    tau, by = impact.settings.tau, impact.settings.by
    ratios = Ratios.of(impact, impact.segments)
    common = [row for row in impact.stratified if row.status]
    records: list[Record] = [
        {
            "Group": scoped_name(row),
            "Ratio": _common_text(row, ratios),
            "Result": judged(row, tau),
            "Against": reference_name(row),
            "95% range": "-" if _is_withheld(row) else ratio_range(row),
            "p": p_text(row.p_value),
        }
        for row in common
    ]
    title = f"Among people with the same {by}, over all segments"
    yield Grid.of(records, title=title, note=_COMMON * any(map(_is_withheld, common)))
    rows = [
        row
        for row in ratios.rows
        if row.reference is not None
        and ratios.text(row) != "undefined"
        and (row.group != row.reference or ratios.status(row).tone != "plain")
    ]
    rows.sort(key=lambda row: _worst_first(row, ratios.status(row).tone == "plain"))
    worst = ratios.listing(rows[:_SHOWN], f"In each {by}, the worst first")
    yield replace(worst, note=" ".join([worst.note, *_own_references(impact)]).strip())
    if rest := rows[_SHOWN:]:
        words = f"The other {len(rest):,}"
        yield OnPage([ratios.listing(rest)], words, f"{words} are on the page (--html).")


def _own_references(impact: ImpactSummary) -> list[str]:
    overall = {(row.protected, row.reference) for row in impact.table}
    names = [
        row_name(row) + scope_text(replace(row.scope, threshold=None))
        for row in impact.segments
        if row.group == row.reference and (row.protected, row.group) not in overall
    ]
    if impact.older_rules or not names:
        return []
    listed = some_of(list(dict.fromkeys(names)), _SHOWN)
    return [f"A segment with too few rows of the usual reference has its own: {listed}."]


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
        if row and reference and overall_title(row) == title_of(common):
            weight = row.n * reference.n / (row.n + reference.n)
            selected, expected = selected + weight * row.rate, expected + weight * reference.rate
    return f"about {two_digits(selected / expected)}" if expected else "withheld"


def _pair_parts(impact: ImpactSummary) -> Iterator[Part]:
    """The groups under the limit are shown, and the others are folded away."""
    pairs = Ratios.of(impact, impact.pairs or ())
    yield pairs.listing(pairs.under, "Two attributes together: the groups under the limit")
    if rest := [row for row in pairs.rows if row not in pairs.under]:
        words = f"{plural(len(rest), 'group')} of two attributes together, not under the limit"
        yield OnPage([pairs.listing(rest)], words, f"The page has {words}.")


def _left_out_parts(impact: ImpactSummary) -> Iterator[Part]:
    """A ratio says little if many people are in none of its groups."""
    for attribute in impact.attributes:
        if rows := attribute.rows_without_group:
            # With a table of counts, these are people and the table's size is in rows.
            groups = (row for row in impact.table if row.protected == attribute.name)
            sizes = {row.group: row.n for row in groups}
            total = rows + sum(sizes.values()) if impact.request.counts else impact.data.rows
            people = f"{rows:,} people ({percent(rows / total)})"
            words = f"{people} have no known {attribute.name}, and are in none of its rates."
            yield Paragraph(words, CAUTION if rows >= _MANY_LEFT_OUT * total else None)

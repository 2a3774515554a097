"""What an impact result may show, and the tables of ratios in other results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isnan, nan
from typing import TypeVar

from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS, too_few
from proxylens.report.disclosure.cells import Cell, Hidden, Key, hidden_among
from proxylens.report.disclosure.walk import SECOND, Walk, key_of
from proxylens.results.audit import AuditSummary, GroupMean
from proxylens.results.impact import (
    AdjustedGap,
    ErrorRates,
    ImpactSummary,
    Ratio,
    ScoreGap,
    StratifiedRatio,
    SweepRatio,
)
from proxylens.text import Label, Text, say
from proxylens.words import grouped

R = TypeVar("R", bound=Ratio)
Judged = TypeVar("Judged", bound=Ratio | StratifiedRatio)
Output = TypeVar("Output", GroupMean, ScoreGap)
SUBTRACTION = Text(
    "Some totals or figures of larger groups are withheld, or count a few other people in, since those "
    f"of under {FEWEST_PEOPLE} people would follow from them by subtraction. No status depends on this."
)


def cell_of(
    row: Ratio | SweepRatio | ErrorRates | ScoreGap | GroupMean, listed: bool = True
) -> Cell:
    size = row.effective_n if isinstance(row, ScoreGap) else row.n
    compared = getattr(row, "compared", None) or row
    fails = getattr(compared, "status", "none_found") != "none_found"
    is_highest = getattr(compared, "ratio_to_highest", nan) == 1
    worth = 2 if key_of(row) == key_of(row, "reference") else max(fails, is_highest / 2)
    people = size if isnan(row.effective_n) else row.effective_n
    return Cell(key_of(row), size, people, worth, listed)


def rows_without_group(whole: AuditSummary | ImpactSummary) -> dict[str, int]:
    return {attribute.name: attribute.rows_without_group for attribute in whole.attributes}


def _rare_segments(impact: ImpactSummary) -> set[tuple[str, Label | None]]:
    """By attribute. The groups in a segment such as a postcode with one resident are not listed."""
    people: dict[tuple[str, Label | None, float | None], float] = defaultdict(float)
    for row in impact.segments:
        people[row.protected, row.scope.segment, row.scope.threshold] += cell_of(row).people + 1e-9
    return {(name, segment) for (name, segment, _), count in people.items() if count < FEWEST_ROWS}


def every_ratio(impact: ImpactSummary) -> tuple[Ratio, ...]:
    return *impact.table, *(impact.pairs or ()), *impact.segments


def ratio_cells(impact: ImpactSummary) -> list[Cell]:
    rare = _rare_segments(impact)
    return [
        cell_of(row, (row.protected, row.scope.segment) not in rare) for row in every_ratio(impact)
    ]


def disclose_impact(whole: ImpactSummary, walk: Walk, hidden: Hidden) -> ImpactSummary:
    """Blank scores or labels can leave fewer of a group in one table than in another."""
    rare, ungrouped = _rare_segments(whole), rows_without_group(whole)
    score_cells = [*map(cell_of, whole.sweep), *map(cell_of, whole.scores)]
    scored = hidden_among(score_cells, ungrouped, hidden.second)
    # Error rates give the number selected, and so the decisions of a few rows with no label.
    people = {key_of(row): cell_of(row).people for row in whole.table}
    unlabelled = {
        key_of(row): people.get(key_of(row), 0) - cell_of(row).people for row in whole.errors
    }
    few = {key for key, count in unlabelled.items() if count > 1e-6 and too_few(count)}
    labelled = hidden_among(map(cell_of, whole.errors), ungrouped, few | set(hidden.second))
    listed = replace(
        whole,
        segments=tuple(r for r in whole.segments if (r.protected, r.scope.segment) not in rare),
        sweep=_with_overall_rates(whole.sweep, scored),
        adjusted=tuple(
            _without_few_scores(row) for row in whole.adjusted if not too_few(row.effective_n)
        ),
        stages=(),
    )
    common = Hidden(hidden.small, _telling_common_ratios(whole, hidden, rare) - set(hidden.small))
    floored = scored if any(row.compared for row in whole.scores) else hidden
    shown = walk.row(
        listed,
        hidden,
        scores=scored,
        sweep=scored,
        errors=labelled,
        stratified=common,
        floors=floored,
    )
    shown = replace(shown, stages=tuple(_stages(whole, walk, hidden)))
    subtracted = any(table.second for table in (hidden, scored, labelled, common))
    notes = [*shown.notes, *[SUBTRACTION] * subtracted]
    if rare:
        notes.append(
            say(
                "Segments of under {} people, which count toward the verdict and the common ratio "
                "but are not named: {:,}.",
                FEWEST_ROWS,
                len({segment for _, segment in rare}),
            )
        )
    rows, tau = every_ratio(whole), whole.settings.tau
    return replace(
        shown,
        table=with_pooled_rates(shown.table, rows, hidden, tau),
        pairs=shown.pairs and with_pooled_rates(shown.pairs, rows, hidden, tau),
        segments=with_pooled_rates(shown.segments, rows, hidden, tau),
        scores=without_hidden_highest(shown.scores),
        stratified=tuple(map(partial(_with_doubt, tau=tau), shown.stratified, whole.stratified)),
        rests_on_withheld=_gives_verdict(whole) and not _gives_verdict(shown),
        notes=(*notes, *walk.names.notes()),
    )


def _without_few_scores(row: AdjustedGap) -> AdjustedGap:
    """Of a group that has enough decisions, only a few people may have a price."""
    names = {name for name in vars(row) if name.startswith(("gap", "raw_gap"))} - {"gap_controls"}
    return replace(row, **dict.fromkeys(names, nan)) if too_few(row.gap_people) else row  # type: ignore[arg-type]


def _stages(whole: ImpactSummary, walk: Walk, hidden: Hidden) -> Iterator[Ratio]:
    """Whoever reaches a stage passed the one before, so a hidden group has no size at later ones."""
    small, unlisted, unsized = set(hidden.small), set[Key](), set[Key]()
    for stage in grouped(whole.stages, lambda row: row.scope.stage).values():
        small |= {key_of(row) for row in stage if too_few(row.effective_n)}
        here = Hidden(small, set(hidden.second) - small)
        rows = [
            walk.row(replace(row, n=nan, effective_n=nan) if key_of(row) in unsized else row, here)
            for row in stage
            if key_of(row) not in unlisted
        ]
        yield from with_pooled_rates(rows, stage, here, whole.settings.tau)
        unlisted, unsized = set(small), set(hidden.second)


def _telling_common_ratios(
    whole: ImpactSummary, hidden: Hidden, rare: set[tuple[str, Label | None]]
) -> set[Key]:
    """A common ratio is one more equation in the hidden cells, and could solve for a few of them."""
    unknown: dict[Key, dict[Label | None, bool]] = defaultdict(dict)
    for row in whole.segments:
        name, group, segment = key = key_of(row)
        unknown[name, group, None][segment] = key in hidden or (name, segment) in rare
    telling = set()
    for common in whole.stratified:
        group_cells, reference_cells = unknown[key_of(common)], unknown[key_of(common, "reference")]
        shared = group_cells.keys() & reference_cells.keys()
        if 0 < sum(group_cells[s] + reference_cells[s] for s in shared) < FEWEST_ROWS:
            telling.add(key_of(common))
    return telling


def _gives_verdict(impact: ImpactSummary) -> bool:
    scores = (row.compared for row in impact.scores if row.compared)
    tables = (every_ratio(impact), impact.stages, impact.stratified, scores)
    statuses = {row.status for table in tables for row in table}
    floors = {"broken": "found", "open": "inconclusive"}
    return impact.verdict in statuses | {floors.get(row.status) for row in impact.floors}


def without_hidden_highest(rows: Sequence[Output]) -> tuple[Output, ...]:
    """A group's figure over its `ratio_to_highest` is the highest group's, so that must be shown."""
    highest = (row for row in rows if row.compared and row.compared.ratio_to_highest == 1)
    shown = {(row.protected, row.scope) for row in highest}
    return tuple(
        replace(row, compared=replace(row.compared, ratio_to_highest=nan))
        if row.compared and (row.protected, row.scope) not in shown
        else row
        for row in rows
    )


def _with_overall_rates(sweep: Sequence[SweepRatio], hidden: Hidden) -> tuple[SweepRatio, ...]:
    """Overall rates without the hidden groups, whose scores would otherwise follow by subtraction."""
    affected = {row.protected for row in sweep if key_of(row) in hidden}
    sums: dict[tuple[str, float], tuple[float, float]] = {}
    for row in sweep:
        if row.protected in affected and key_of(row) not in hidden:
            size, selected = sums.get((row.protected, row.cutoff), (0, 0))
            sums[row.protected, row.cutoff] = size + row.n, selected + row.n * row.rate
    rates = {table: selected / size for table, (size, selected) in sums.items()}
    return tuple(
        replace(row, overall_rate=rates.get((row.protected, row.cutoff), row.overall_rate))
        for row in sweep
    )


def _with_doubt(row: Judged, original: Ratio | StratifiedRatio, tau: float) -> Judged:
    """A withheld range that reaches under `tau` starts at 0, so a doubtful pass stays doubtful."""
    is_withheld = isnan(row.ratio) and row.reference is not None
    return replace(row, ratio_low=0.0) if is_withheld and original.ratio_low < tau else row


def with_pooled_rates(
    shown: Sequence[R], whole: Iterable[Ratio], hidden: Hidden, tau: float
) -> tuple[R, ...]:
    """Give a second cell the rate and ratio that it has together with the people whom it hides."""
    originals = {(key_of(row), row.scope.threshold): row for row in whole}
    highest_shown = {(row.protected, row.scope) for row in shown if row.ratio_to_highest == 1}

    def pooled(row: R) -> R:
        """The row as it is, unless a total less the other groups gives a rate for it."""

        def found(keys: Iterable[Key]) -> list[Ratio]:
            places = ((key, row.scope.threshold) for key in keys)
            return [originals[place] for place in places if place in originals]

        (original,) = found([key_of(row)])
        row = _with_doubt(row, original, tau)
        if (row.protected, row.scope) not in highest_shown:
            row = replace(row, ratio_to_highest=nan)
        sides = hidden.together.get(key_of(row), ([], []))
        total, others = map(found, sides)
        if not total or len(total + others) < sum(map(len, sides)):
            return row
        size = sum(part.n for part in total) - sum(part.n for part in others)
        rate = (sum(part.selected for part in total) - sum(part.selected for part in others)) / size
        against = found({key_of(original, "reference")} - hidden.small - hidden.second)
        ratio = rate / against[0].rate if against and against[0].rate else nan
        reason = say(
            "{} The rate and ratio shown are of this group together with others who are withheld, "
            "{:,.10g} in all.",
            SECOND,
            size,
        )
        return replace(row, rate=rate, ratio=ratio, reason=reason)

    return tuple(map(pooled, shown))

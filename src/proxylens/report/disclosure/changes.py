"""What a repair or a search for alternatives may show of its held-out rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import nan

from proxylens.privacy import too_few
from proxylens.report.disclosure.audits import disclose_audit, hidden_in
from proxylens.report.disclosure.cells import Cell, Hidden, hidden_among
from proxylens.report.disclosure.impacts import (
    SUBTRACTION,
    cell_of,
    rows_without_group,
    with_pooled_rates,
)
from proxylens.report.disclosure.walk import Walk, key_of
from proxylens.results.audit import AuditSummary
from proxylens.results.repair import AlternativesSummary, ModelRatio, RepairSummary, SwapSet
from proxylens.text import Label


def _hidden_held_out(cells: list[Cell], rows: int, audit: AuditSummary, audited: Hidden) -> Hidden:
    """For the tables of `rows` held-out rows. If they are all the rows, the audit's choice holds."""
    grouped = {cell.key: cell.people for cell in cells if cell.key and cell.key[2] is None}
    ungrouped = {
        name: min(count, round(rows - sum(n for key, n in grouped.items() if key[0] == name)))
        for name, count in rows_without_group(audit).items()
    }
    hidden = hidden_among(cells, ungrouped)
    same = rows == audit.data.rows and hidden.small <= audited.small
    return audited if same and (audited.second or audited.total) else hidden


def _without_few_labels(swaps: Sequence[SwapSet]) -> tuple[SwapSet, ...]:
    """A bad rate of a few people is withheld, with the next smallest until a total gives none away."""
    sizes: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row in swaps:
        sizes[row.name, row.protected] += filter(None, row.labelled)
    withheld = {}
    for table, counts in sizes.items():
        counts.sort()
        few = [count for count in counts if too_few(count)]
        more = bool(few) and too_few(sum(few))
        withheld[table] = max(counts[: len(few) + more], default=0)

    def shown(row: SwapSet) -> SwapSet:
        most_withheld, (gainers, losers) = withheld[row.name, row.protected], row.labelled
        gained = row.gained_bad_rate if gainers > most_withheld else nan
        lost = row.lost_bad_rate if losers > most_withheld else nan
        return replace(row, gained_bad_rate=gained, lost_bad_rate=lost)

    return tuple(map(shown, swaps))


def disclose_repair(whole: RepairSummary, walk: Walk) -> RepairSummary:
    """The rates of a group with too few held-out rows are left out."""
    audited = hidden_in(whole.before, whole.after)
    ratios = whole.before.impact.table if whole.before.impact else ()
    worth = {key_of(row): cell_of(row).worth for row in ratios}
    cells = [Cell(key_of(row), row.n, row.n, worth.get(key_of(row), 0)) for row in whole.rates]
    rows = whole.settings.rows_rated or whole.settings.rows_reported
    hidden = _hidden_held_out(cells, rows, whole.before, audited)
    rated = {key_of(row) for row in whole.rates} - set(hidden.small)
    # At equal volume the total is the one before, so one group's rate must stand in for it.
    levelled = Hidden(second=hidden.second | hidden.spared)

    def by_group(
        rates: Mapping[str, Mapping[Label, float]], hidden: Hidden
    ) -> dict[str, dict[Label, float]]:
        kept: dict[str, dict[Label, float]] = defaultdict(dict)
        for name in rates:
            for group, rate in rates[name].items():
                if (key := (name, str(group), None)) in rated:
                    kept[name][group] = nan if key in hidden else rate
        return kept

    listed = replace(
        whole,
        swaps=_without_few_labels(whole.swaps),
        rates=tuple(
            replace(row, after_at_equal_volume=nan) if key_of(row) in levelled else row
            for row in whole.rates
        ),
        performance=tuple(
            replace(row, before=nan, after=nan, after_at_equal_volume=nan)
            if hidden.total and row.measure in ("approval_rate", "mean_output")
            else row
            for row in whole.performance
        ),
        prices=tuple(
            row
            if rated >= {key_of(row), key_of(row, "reference")}
            and not any(column in walk.rare_columns for column in row.columns)
            else replace(row, group=None, reference=None, ratio_before=nan, ratio=nan)
            for row in whole.prices
        ),
        frontier=whole.frontier
        and tuple(
            replace(
                point,
                rates=by_group(point.rates, hidden),
                rates_at_equal_volume=by_group(point.rates_at_equal_volume, levelled),
            )
            for point in whole.frontier
        ),
    )
    before = disclose_audit(whole.before, Walk(walk.census), audited)
    after = disclose_audit(whole.after, Walk(walk.census), audited)
    shown = walk.row(replace(listed, before=None, after=None), hidden)  # type: ignore[arg-type]
    subtracted = [SUBTRACTION] * bool(hidden.second or hidden.total)
    return replace(shown, before=before, after=after, warnings=(*shown.warnings, *subtracted))


def disclose_alternatives(whole: AlternativesSummary, walk: Walk) -> AlternativesSummary:
    """A model's lowest ratio is some group's, so it is shown as that group's is."""
    audited, rows = hidden_in(whole.before), whole.settings.rows_reported
    few = {key_of(row) for row in whole.ratios if row.all_rows}
    cells = [
        Cell(key_of(row), row.held_out * row.n / row.effective_n, row.held_out)
        if row.all_rows
        else cell_of(row)
        for row in whole.ratios
        if row.held_out or not row.all_rows
    ]
    held = _hidden_held_out(cells, rows, whole.before, audited)
    # A group that is measured on all rows is shown as the audit shows it. A mean cannot be pooled.
    hidden = replace(
        held,
        small=(held.small - few) | (audited.small & few),
        second=(held.second - few) | (audited.second & few),
        together={
            key: (added, taken)
            for key, (added, taken) in held.together.items()
            if whole.before.outcomes and few.isdisjoint([key, *added, *taken])
        },
    )
    either = Hidden(
        hidden.small | audited.small, hidden.second | audited.second, held.total or audited.total
    )
    listed = replace(whole, before=None, swaps=_without_few_labels(whole.swaps))  # type: ignore[arg-type]
    shown = walk.row(listed, hidden, table=either, swaps=held)
    table, ratios = [], list[ModelRatio]()
    for model in shown.table:
        originals = [row for row in whole.ratios if row.name == model.name]
        of_model = [row for row in shown.ratios if row.name == model.name]
        pooled = with_pooled_rates(of_model, originals, hidden, whole.before.settings.tau)
        if audited.small or audited.second:
            model = replace(model, choice_ratio=nan)
        lowest = [
            row.ratio if was.ratio == model.ratio else row.ratio_to_highest
            for row, was in zip(pooled, originals, strict=True)
            if model.ratio in (was.ratio, was.ratio_to_highest)
        ]
        table.append(replace(model, ratio=lowest[0]) if lowest else model)
        ratios += pooled
    before = disclose_audit(whole.before, Walk(walk.census), audited)
    return replace(shown, table=tuple(table), ratios=tuple(ratios), before=before)

"""`impact`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from proxylens.comparisons.ratios import Row, Yardstick, compare, segment_tables
from proxylens.comparisons.references import highest, named_references
from proxylens.disparity.accounting import account, left_out_notes, total_notes
from proxylens.disparity.impact import adjusted
from proxylens.disparity.impact import scores as extra
from proxylens.disparity.impact.counts import Counts, Gaps, Plan, Request
from proxylens.disparity.impact.options import ImpactOptions, requested
from proxylens.disparity.impact.planning import make_plan
from proxylens.disparity.impact.result import TABLES, Impact, ungrouped_row
from proxylens.errors import InputError, quote
from proxylens.files import paths_among
from proxylens.groups import SMALL_GROUP, Groups, attribute_columns, is_large
from proxylens.options import takes
from proxylens.policy import unused_notes
from proxylens.streams.blocks import Total
from proxylens.streams.rows import OpenRows, open_rows
from proxylens.tables import Column, load_table, with_missing
from proxylens.tables.spellings import listed
from proxylens.text import joined
from proxylens.words import group_name

Tallies = Sequence[tuple[Groups, Counts]]


@takes(ImpactOptions)
def impact(
    data: Any,
    decision: str | None = None,
    favorable: Any = None,
    protected: str | Sequence[str] | None = None,
    **options: Any,
) -> Impact:
    """Compare each group's rate of the favorable outcome with a reference group's.

    Args:
        data: A pandas, polars, Arrow or Dask table; the path of a CSV or xlsx file; or a Parquet
            file, a folder of them or a pattern such as "loans/*.parquet".
        decision: The column of decisions.
        favorable: The decision, or list of them, that people want. With only a score, "high"
            or "low".
        protected: A column, a rule such as "age <= 25", or a list of these.
    """
    own = {"decision": decision, "favorable": favorable, "protected": protected}
    given, request = requested(own | options)
    grouping = attribute_columns(request.names, data, given.encoding)
    columns = with_missing([*given.columns(request), *grouping], given.missing)
    with _opened(data, columns, given, request) as (table, total, summary):
        if request.controls and summary["rows"] > adjusted.MAX_ROWS:
            raise InputError(
                f"The data has {summary['rows']:,} rows; the limit with controls is "
                f"{adjusted.MAX_ROWS:,}. Give a sample."
            )
        plan = make_plan(request, table, total)
        counter = _Counter(plan, total, given)
    tallies, gaps = counter.tallies, counter.gaps
    if given.totals:
        gaps = plan.count(given.totals.row_by_row(table))[1]
    left_out = plan.decision.left_out("outcome") if plan.decision else {"no outcome": gaps.outcome}
    left_out["a weight or count of 0"] = gaps.weight
    accounted = account(summary["rows"], left_out | {"no group": gaps.group})
    notes = [*table.notes, *left_out_notes(left_out), *_notes(plan, tallies, gaps)]
    notes += [*dict.fromkeys(counter.notes), *total_notes(accounted)]
    unused = ["weights", "probabilities", "label", "threshold"] if given.totals else []
    notes += unused_notes(given.policy, [*unused, "offset", "exposure"])
    settings = {
        "selected": f"a person is counted in {given.selected}"
        if given.totals
        else _selection(plan),
        "by": " & ".join(request.by) or None,
        "weights": given.weights,
        "counts": given.counts,
        "probabilities": request.shares or None,
        "score": given.score,
        "label": given.label,
        "controls": request.controls or None,
        "tau": given.tau,
        "reference_named": given.reference is not None,
        **given.settings(),
    }
    facts: dict[str, Any] = {
        "data": summary,
        "rows": accounted,
        "settings": settings,
        "attributes": [ungrouped_row(groups.name, own.ungrouped) for groups, own in tallies],
        "segments_not_judged": _segments_not_judged(plan, tallies),
    }
    notes += facts["segments_not_judged"]
    doubts = table.doubts_about(column.name for column in grouping)
    if lost := _without_outcomes(tallies):
        doubts.insert(0, f"Nobody has an outcome among {joined(lost)}, so no ratio covers them.")
    unseen = [
        group_name(groups.name, label)
        for groups, own in tallies
        for label, size in zip(groups.labels, own.outcome.sums[0], strict=True)
        if given.weights and groups.certain and not size
    ]
    if unseen := [name for name in unseen if name not in lost]:
        doubts.insert(
            0, f"Nobody has a weight above 0 among {joined(unseen)}, so no ratio covers them."
        )
    inputs = (*paths_among(data), *paths_among(given.policy))
    return Impact(counter.tables, facts, notes, inputs, doubts)


def _opened(
    data: Any, columns: list[Column], given: ImpactOptions, request: Request
) -> AbstractContextManager[OpenRows]:
    """A table of counts is small, and is always read whole."""
    if not given.totals:
        return open_rows(data, columns, given.encoding, given)
    read = load_table(data, columns, encoding=given.encoding, everything=True)
    table = given.totals.as_decisions(read, [*request.names, *request.by, *request.controls])
    return nullcontext(OpenRows.of(table, read.summary()))


class _Counter:
    """Makes every table, with one pass for each threshold. `tallies` and `gaps` are those of the first."""

    def __init__(self, plan: Plan, total: Total, given: ImpactOptions) -> None:
        self.tables: dict[str, list[Row]] = {name: [] for name in TABLES}
        self.notes: list[str] = []
        thresholds: Sequence[float | None] = plan.request.thresholds or [None]
        self._yardsticks = [
            Yardstick(named, given.tau, len(thresholds))
            for named in named_references(given.reference, plan.groups)
        ]
        for threshold in thresholds[::-1]:
            own: dict[str, list[Row]] = {name: [] for name in TABLES}
            for name, rows in self._at(replace(plan, threshold=threshold), total, given.nyc):
                tier = {"threshold": threshold} if len(thresholds) > 1 else {}
                own[name] += [row | tier for row in rows]
            self.tables = {name: own[name] + later for name, later in self.tables.items()}
        for (groups, counts), yardstick in zip(self.tallies, self._yardsticks, strict=True):
            if plan.request.score:
                self.tables["scores"] += extra.score_rows(groups, counts, plan, yardstick.named)
                alone = replace(yardstick, tables=1)
                self.tables["sweep"] += extra.sweep_rows(groups, counts, plan, alone)

    def _at(self, plan: Plan, total: Total, nyc: bool) -> Iterator[tuple[str, list[Row]]]:
        """The rows that depend on the threshold, by their table's name."""
        counted, self.gaps, segment_rows = total(plan.count)
        self.tallies = list(zip(plan.groups, counted, strict=True))
        labels, references = plan.segments.labels if plan.segments else [], []
        for (groups, counts), yardstick in zip(self.tallies, self._yardsticks, strict=True):
            rates = counts.outcome.rates
            if not any(rate.n for rate in rates):
                raise InputError(
                    f"No row has both an outcome and a value for {quote(groups.name)}."
                )
            yield "table", compare(groups, rates, yardstick, counts.outcome.regressed)
            within = {labels[i]: counts.segments[i] for i in np.flatnonzero(segment_rows)}
            yield from segment_tables(groups, within, yardstick).items()
            if plan.label:
                yield "errors", extra.error_rows(groups, counts)
            if nyc and groups.certain:
                yield "nyc", extra.nyc_rows(groups, counts)
            references.append(highest(rates) if yardstick.named is None else yardstick.named)
        if plan.request.controls:
            rows, notes = adjusted.adjusted_rows(plan, total, references)
            tier = (
                f"At the threshold {plan.threshold:g}: " if len(plan.request.thresholds) > 1 else ""
            )
            self.notes += [tier + note for note in notes]
            yield "adjusted", rows


def _selection(plan: Plan) -> str:
    """Who counts as selected, in words."""
    request = plan.request
    if plan.decision:
        return f"{request.decision} is {' or '.join(map(str, listed(request.favorable)))}"
    if not request.thresholds:
        return f"{request.score} is {'above' if plan.sign > 0 else 'below'} the median"
    limit = f"{request.thresholds[0]:g}" if len(request.thresholds) == 1 else "the threshold"
    return f"{request.score} is at {'least' if plan.sign > 0 else 'most'} {limit}"


def _segments_not_judged(plan: Plan, tallies: Tallies) -> list[str]:
    sentences = []
    for groups, counts in tallies:
        sizes = [[rate.effective for rate in own.rates if rate.n] for own in counts.segments]
        small = [i for i, own in enumerate(sizes) if own and sum(map(is_large, own)) < 2]
        if small and plan.segments:
            sentences.append(
                f"Some segments lack two groups of {groups.name} with {SMALL_GROUP} people each, so a "
                f"gap there could go unseen. They are those {plan.segments.spelt(small)}."
            )
    return sentences


def _without_outcomes(tallies: Tallies) -> list[str]:
    """The groups that have people, none of whom has an outcome."""
    return [
        group_name(groups.name, label)
        for groups, own in tallies
        for label, seen, lost in zip(
            groups.labels, own.outcome.sums[0], own.without_outcome, strict=True
        )
        if lost and not seen
    ]


def _notes(plan: Plan, tallies: Tallies, gaps: Gaps) -> list[str]:
    """How values were taken, and the rows that some tables leave out."""
    notes = [note for one in (plan.decision, plan.label) if one for note in one.notes()]
    notes += [note for one in plan.populations for note in one.notes]
    if plan.decision and plan.cutoffs:
        side = "Higher" if plan.sign > 0 else "Lower"
        notes.append(
            f"{side} values of {plan.request.score} count as better, since the selected have them."
        )
    if plan.request.score and gaps.score:
        notes.append(f"Rows with no score, left out of the tables of scores: {gaps.score:,}.")
    if gaps.label:
        notes.append(f"Rows with no label, left out of the error rates: {gaps.label:,}.")
    for one, own in tallies:
        if own.ungrouped:
            notes.append(
                f"Rows with no value for {one.name}, left out of its rates: {own.ungrouped:,}."
            )
    return notes

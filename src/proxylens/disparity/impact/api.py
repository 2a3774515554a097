"""`impact`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from proxylens.arguments import takes
from proxylens.comparisons.policy import AnyStandings, Standings, bound_to, check_floors
from proxylens.comparisons.ratios import Yardstick, compare
from proxylens.comparisons.references import (
    Reference,
    chosen_reference,
    named_references,
    new_york_reference,
)
from proxylens.comparisons.segments import (
    compare_across_segments,
    compare_in_part,
    compare_in_segments,
)
from proxylens.comparisons.sums import rates_of
from proxylens.disparity.impact import adjusted
from proxylens.disparity.impact import scores as extra
from proxylens.disparity.impact.counts import Counts, Lacking, Plan
from proxylens.disparity.impact.options import (
    absent_controls,
    columns_of,
    requested,
    settled,
    totals_of,
)
from proxylens.disparity.impact.planning import make_plan
from proxylens.disparity.impact.result import Impact, judged
from proxylens.disparity.outcomes import Outcome, account, left_out_notes, row_settings, total_notes
from proxylens.errors import InputError, quote
from proxylens.files import paths_among
from proxylens.groups.attribute import SMALL_GROUP, attribute_columns, is_large
from proxylens.groups.estimated import bounds_note
from proxylens.groups.membership import Groups
from proxylens.options import ImpactCall
from proxylens.policy import Policy, preset_file, read_policy, unused_notes
from proxylens.results.entries import filled_from
from proxylens.results.impact import (
    AdjustedGap,
    ErrorRates,
    ImpactRequest,
    ImpactSettings,
    ImpactSummary,
    NycRow,
    Ratio,
    ScoreGap,
    StratifiedRatio,
    SweepRatio,
    Ungrouped,
)
from proxylens.results.record import Scope, policy_record
from proxylens.streams.counts import Total
from proxylens.streams.opening import OpenRows, open_rows
from proxylens.tables import Column, load_table, with_missing
from proxylens.tables.spellings import listed
from proxylens.text import Text, column_name, column_names, joined, public, say
from proxylens.words import group_name

Tallies = Sequence[tuple[Groups, Counts]]


@takes(ImpactCall, settled)
def impact(given: ImpactCall) -> Impact:
    """Compare each group's rate of the favorable outcome with a reference group's."""
    data, totals, absent = given.data, totals_of(given), absent_controls(given)
    request = requested(given, absent)
    grouping = attribute_columns(request.names, data, given.encoding, given.groups)
    columns = with_missing([*columns_of(given, request), *grouping], given.missing)
    with _opened(data, columns, given) as (table, total, record):
        if request.every_control and record.rows > adjusted.MAX_ROWS:
            raise InputError(
                f"The data has {record.rows:,} rows; the limit with controls is "
                f"{adjusted.MAX_ROWS:,}. Give a sample."
            )
        plan = make_plan(request, table, total)
        stored = Policy() if given.policy is None else read_policy(given.policy)
        # A table of decisions need not have the columns that acceptances name.
        policy = bound_to(replace(stored, entries=()), table, plan.groups)
        counter = _Counter(plan, total, given)
    tallies, gaps = counter.tallies, counter.gaps
    if totals:
        gaps = plan.count(totals.row_by_row(table))[1]
    left_out = {say("no outcome"): gaps.outcome}
    if plan.decision:
        left_out = plan.decision.left_out(say("outcome"))
    left_out[say("a weight or count of 0")] = gaps.weight
    accounted = account(record.rows, left_out | {say("no group"): gaps.group})
    notes = [*table.notes, *left_out_notes(left_out), *_notes(plan, tallies, gaps)]
    if skipped := [request.score, *absent] if request.score and not plan.request.score else absent:
        notes.append(
            say("Absent or blank in the data, and so not used: {}.", column_names(skipped))
        )
    notes += [*dict.fromkeys(counter.notes), *total_notes(accounted)]
    unused = ["weights", "probabilities", "label", "threshold"] if totals else []
    notes += unused_notes(given.policy, [*unused, "offset", "exposure"])
    floors, floor_notes = check_floors(policy.floors, counter.standings)
    median = plan.sign * plan.median + 0.0 if plan.request.score else None
    if given.nyc and median is not None:
        side = say("above") if plan.sign > 0 else say("below")
        notes.append(
            say("The median score is {:.10g}. A scoring rate is the share {} it.", median, side)
        )
    not_judged, preset = (
        _segments_not_judged(plan, tallies),
        given.preset and preset_file(given.preset),
    )
    summary = ImpactSummary(
        verdict="none_found",
        data=record,
        inputs=policy_record(preset) + policy_record(given.policy),
        rows=accounted,
        settings=_settings(plan, given),
        attributes=tuple(
            Ungrouped(name=groups.name, rows_without_group=counts.ungrouped)
            for groups, counts in tallies
        ),
        segments_not_judged=tuple(not_judged),
        notes=(*notes, *floor_notes, *not_judged),
        table=tuple(counter.table),
        segments=tuple(counter.segments),
        stratified=tuple(counter.stratified),
        stages=tuple(counter.stages),
        scores=tuple(counter.scores),
        sweep=tuple(counter.sweep),
        errors=tuple(counter.errors),
        nyc=tuple(counter.nyc),
        median=median,
        floors=floors,
        adjusted=tuple(counter.adjusted),
    )
    doubts = [*_uncovered(tallies, weighted=bool(given.weights)), *counter.doubts]
    if given.skip_unusable and isinstance(plan.decision, Outcome) and not plan.decision.unfavorable:
        doubts.insert(0, say("Nobody in this data was refused, so its rates cannot show a gap."))
    doubts += table.doubts_about(column.name for column in grouping)
    return Impact(judged(summary, doubts, counter.segment_means), paths_among(data))


def _opened(
    data: object, columns: list[Column], given: ImpactCall
) -> AbstractContextManager[OpenRows]:
    """A table of counts is small, and is always read whole."""
    if not (totals := totals_of(given)):
        return open_rows(data, columns, given.encoding, given)
    read = load_table(data, columns, encoding=given.encoding, everything=True)
    counts = totals.applicants, totals.selected
    table = totals.as_decisions(read, [c.name for c in columns if c.name not in counts])
    return nullcontext(OpenRows.of(table, read.record))


class _Counter:
    """Makes every table, with one pass for each threshold. `tallies` and `gaps` are those of the first."""

    def __init__(self, plan: Plan, total: Total, given: ImpactCall) -> None:
        self.table, self.segments, self.segment_means = list[Ratio](), list[Ratio](), list[Ratio]()
        self.stratified, self.adjusted = list[StratifiedRatio](), list[AdjustedGap]()
        self.scores, self.sweep = list[ScoreGap](), list[SweepRatio]()
        self.errors, self.nyc, self.stages = list[ErrorRates](), list[NycRow](), list[Ratio]()
        self.standings, self.doubts = list[AnyStandings](), list[Text]()
        self.notes = [bounds_note(given.estimator)] if plan.request.shares else []
        thresholds: Sequence[float | None] = plan.request.thresholds or [None]
        self._given = given
        self._yardsticks: list[Yardstick] = []
        passes = [self._add(replace(plan, threshold=at), total) for at in thresholds]
        self.tallies, self.gaps = passes[0]
        for (groups, counts), yardstick in zip(self.tallies, self._yardsticks, strict=True):
            if plan.request.score:
                self.scores += extra.score_rows(groups, counts, plan, yardstick)
                self.sweep += extra.sweep_rows(groups, counts, plan, yardstick)
        if plan.request.stages:
            self._add_stages(plan, total)

    def _add_stages(self, plan: Plan, total: Total) -> None:
        """The stages share the error rate with each other, and with the table from start to end."""
        names, counted = plan.request.stages, total(plan.count_stages)
        for groups, stages, alone in zip(plan.groups, counted, self._yardsticks, strict=True):
            for name, selection in zip(names, stages, strict=True):
                yardstick = replace(alone.shared(1 + len(names)), scope=Scope(stage=name))
                self.stages += compare_in_part(groups, selection, yardstick)
        if plan.segments or plan.request.controls:
            self.notes.append(say("Segments and controls apply overall, not at each stage."))

    def _chosen(self, tallies: Tallies) -> list[Yardstick]:
        """Each attribute's reference, which then holds at every threshold and in every table."""
        given, yardsticks = self._given, []
        named = named_references(given.reference, [groups for groups, _ in tallies])
        for groups, counts in tallies:
            rates = counts.outcome.rates
            reference = named.get(groups.name) or chosen_reference(groups, rates)
            if given.nyc and groups.certain:
                small = given.under_two_percent == "include"
                required = groups.labels[new_york_reference(rates, counts.ungrouped, small)]
                if reference.named and reference.group != required:
                    self.notes.append(
                        say(
                            "New York's rule compares with the highest rate, so the reference is "
                            "{} and not {}.",
                            group_name(groups.name, required),
                            group_name(groups.name, reference.group),
                        )
                    )
                reference = Reference(required)
            yardsticks.append(Yardstick(reference, given.tau))
        return yardsticks

    def _add(self, plan: Plan, total: Total) -> tuple[Tallies, Lacking]:
        """Add the rows that depend on the plan's threshold."""
        counted, gaps, segment_rows = total(plan.count)
        tallies = list(zip(plan.groups, counted, strict=True))
        self._yardsticks = self._yardsticks or self._chosen(tallies)
        tiers = len(plan.request.thresholds) or 1
        scope = Scope(threshold=plan.threshold if tiers > 1 else None)
        labels, references = plan.segments.labels if plan.segments else [], []
        for (groups, counts), alone in zip(tallies, self._yardsticks, strict=True):
            rates = counts.outcome.rates
            yardstick = replace(alone.shared(tiers + len(plan.request.stages)), scope=scope)
            if not any(rate.n for rate in rates):
                raise InputError(
                    f"No row has both an outcome and a value for {quote(groups.name)}."
                )
            self.table += (ratios := compare(groups, rates, yardstick, counts.outcome.regressed))
            if plan.decision and gaps.outcome:
                harsher = compare(groups, rates_of(counts.of_everyone), yardstick)
                self.doubts += _undecided(ratios, harsher)
            if counts.amounts and not counts.not_positive:
                amounts, *parts = counts.amounts
                priced = {labels[i]: parts[i] for i in np.flatnonzero(segment_rows)}
                self.segment_means += compare_in_segments(groups, priced, yardstick, plan.sign)
                means = amounts.means(plan.sign)
                self.standings.append(Standings(groups, means, amounts.regressed, yardstick))
            else:
                self.standings.append(Standings(groups, rates, counts.outcome.regressed, yardstick))
            within = {labels[i]: counts.segments[i] for i in np.flatnonzero(segment_rows)}
            self.segments += compare_in_segments(groups, within, yardstick)
            self.stratified += compare_across_segments(
                groups, [selection.rates for selection in within.values()], yardstick
            )
            if plan.label:
                self.errors += extra.error_rows(groups, counts, scope)
            if self._given.nyc and groups.certain:
                self.nyc += extra.nyc_rows(groups, counts, self._given.under_two_percent)
            references.append(groups.labels.index(yardstick.reference.group))
        if plan.request.every_control:
            rows, notes = adjusted.adjusted_rows(plan, total, references, scope)
            if scope.threshold is not None:
                notes = [say("At the threshold {:g}: {}", scope.threshold, note) for note in notes]
            self.notes = notes + self.notes
            self.adjusted += rows
        return tallies, gaps


def _settings(plan: Plan, given: ImpactCall) -> ImpactSettings:
    return ImpactSettings(
        selected=f"a person is counted in {given.selected}" if given.selected else _selection(plan),
        by=" & ".join(plan.request.by) or None,
        tau=given.tau,
        request=filled_from(
            given,
            ImpactRequest,
            probabilities=tuple(plan.request.shares) or None,
            estimator=given.estimator if plan.request.shares else None,
            controls=tuple(plan.request.controls) or None,
            score=plan.request.score,
            score_controls=tuple(plan.request.score_controls) if given.score_controls else None,
            stages=tuple(plan.request.stages) or None,
            reference_named=bool(listed(given.reference)),
            **row_settings(given),
        ),
    )


def _selection(plan: Plan) -> str:
    """Who counts as selected, in words."""
    request = plan.request
    favorable = " or ".join(map(str, listed(request.favorable)))
    if request.stages:
        return f"each of {joined(request.stages)} is {favorable}"
    if plan.decision:
        return f"{request.decision} is {favorable}"
    if not request.thresholds:
        return f"{request.score} is {'above' if plan.sign > 0 else 'below'} the median"
    limit = f"{request.thresholds[0]:g}" if len(request.thresholds) == 1 else "the threshold"
    return f"{request.score} is at {'least' if plan.sign > 0 else 'most'} {limit}"


def _segments_not_judged(plan: Plan, tallies: Tallies) -> list[Text]:
    sentences = []
    for groups, counts in tallies:
        sizes = [[rate.effective for rate in part.rates if rate.n] for part in counts.segments]
        small = [i for i, held in enumerate(sizes) if held and sum(map(is_large, held)) < 2]
        if small and plan.segments:
            sentences.append(
                say(
                    "Some segments lack two groups of {} with {} people each, so a gap there could "
                    "go unseen. They are those {}.",
                    public(groups.name),
                    SMALL_GROUP,
                    plan.segments.spelt(small),
                )
            )
    return sentences


def _uncovered(tallies: Tallies, weighted: bool) -> list[Text]:
    """Doubts about the groups that have people, none of whom counts toward a rate."""
    lacking = defaultdict(list)
    for groups, counts in tallies:
        for i in np.flatnonzero(counts.outcome.sums[0] == 0):
            if counts.of_everyone[0, i] or (weighted and groups.certain):
                what = say("an outcome") if counts.of_everyone[0, i] else say("a weight above 0")
                lacking[what].append(group_name(groups.name, groups.labels[i]))
    return [
        say("Nobody has {} among {}, so no ratio covers them.", what, joined(names))
        for what, names in lacking.items()
    ]


def _undecided(ratios: Sequence[Ratio], harsher: Sequence[Ratio]) -> Iterator[Text]:
    """Doubts about groups that pass only because their rows without a decision are left out."""
    passing = {row.group for row in ratios if row.status != "found" and is_large(row.effective_n)}
    for row in harsher:
        if row.status == "found" and row.group in passing:
            name = group_name(row.protected, row.group)
            yield say("If those with no decision count as refused, the ratio for {} fails.", name)


def _notes(plan: Plan, tallies: Tallies, gaps: Lacking) -> list[Text]:
    """How values were taken, and the rows that some tables leave out."""
    notes = [note for column in (plan.decision, plan.label) if column for note in column.notes()]
    notes += [note for population in plan.populations for note in population.notes]
    if plan.decision and plan.cutoffs and (score := plan.request.score):
        side, column = say("Higher") if plan.sign > 0 else say("Lower"), column_name(score, score)
        notes.append(
            say("{} values of {} count as better, since the selected have them.", side, column)
        )
    lacking = {say("no score"): gaps.score if plan.request.score else 0}
    notes += left_out_notes(lacking, say("left out of the tables of scores"))
    notes += left_out_notes({say("no label"): gaps.label}, say("left out of the error rates"))
    for groups, counts in tallies:
        reason = say("no value for {}", public(groups.name))
        notes += left_out_notes({reason: counts.ungrouped}, say("left out of its rates"))
    return notes

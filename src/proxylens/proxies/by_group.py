"""What the model gives each group: its rates of the favorable outcome, or its mean output."""

from dataclasses import replace
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.policy import AnyStandings, Standings, check_floors
from proxylens.comparisons.ratios import compare
from proxylens.comparisons.segments import compare_across_segments, compare_in_segments
from proxylens.comparisons.sums import Selection
from proxylens.disparity.impact.result import judged
from proxylens.errors import quote
from proxylens.gaps.screen import count_selected, groups_of, screen_of, selection_of, yardstick_of
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Membership
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.policy import Policy
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.results.audit import GroupMean
from proxylens.results.entries import filled_from
from proxylens.results.impact import (
    FloorCheck,
    ImpactSettings,
    ImpactSummary,
    OutputRatio,
    Ratio,
    StratifiedRatio,
    Ungrouped,
)
from proxylens.results.record import Scope
from proxylens.tables import Spellings
from proxylens.text import Text, say


def impact_of(auditor: Auditor, examined: Examination) -> ImpactSummary | None:
    """The rates of the favorable outcome by group, if there is one and it was named."""
    task, settings, compared = examined.task, auditor.settings, auditor.data.compared
    if task.regression or not task.named:
        return None
    # A model that gives every row the same outcome may not have the favorable one at all.
    nobody = Spellings(task.outcomes).find(settings.favorable) is None
    table, in_segments, stratified = list[Ratio](), list[Ratio](), list[StratifiedRatio]()
    pairs, segments = list[Ratio](), compared.weighting.segments
    contexts = (found.context for found in examined.detections)
    for context in (context for context in contexts if context.attribute.segment is None):
        groups, selection = groups_of(context), selection_of(context, task.target)
        if context.attribute.parts:
            pairs += compare(groups, selection.rates, yardstick_of(context), selection.regressed)
            continue
        yardstick = replace(yardstick_of(context), scope=Scope(threshold=context.scope.threshold))
        if nobody:
            selection = Selection(selection.sums * [[1], [0], [1], [0]])
        table += compare(groups, selection.rates, yardstick, selection.regressed)
        if segments and not nobody:
            counted = context.total(count_selected, Reader(context), task.target, segments)
            by_label = dict(zip(segments.labels, counted, strict=True))
            in_segments += compare_in_segments(groups, by_label, yardstick)
            stratified += compare_across_segments(
                groups, [within.rates for within in counted], yardstick
            )
    summary = ImpactSummary(
        verdict="none_found",
        table=tuple(table),
        segments=tuple(in_segments),
        stratified=tuple(stratified),
        pairs=() if nobody else tuple(pairs),
        data=auditor.data.record,
        settings=ImpactSettings(
            selected=f"the model gives {quote(settings.favorable)}",
            by=" & ".join(settings.segment_columns) or None,
            tau=settings.tau,
        ),
        attributes=tuple(
            Ungrouped(name=attribute.name, rows_without_group=int(attribute.people[-1]))
            for attribute in compared.attributes
        ),
        notes=(),
    )
    return judged(summary)


def floors_of(auditor: Auditor, examined: Examination) -> tuple[tuple[FloorCheck, ...], list[Text]]:
    """As `check_floors`, for each attribute and pair at each threshold."""
    if not (isinstance(auditor.policy, Policy) and auditor.policy.floors):
        return (), []
    tables: list[AnyStandings] = []
    for context in examined.contexts:
        if context.attribute.segment is not None:
            continue
        screen, obstacle = screen_of(context, context.task.target, auditor.labels), None
        if not context.task.named:
            obstacle = say("It cannot be checked until the favorable outcome is named.")
        elif context.sole_decision:
            obstacle = say("It cannot be checked: every row gets the same decision.")
        groups, yardstick = groups_of(context), yardstick_of(context)
        tables.append(Standings(groups, screen.standings, screen.regressed, yardstick, obstacle))  # type: ignore[type-var, arg-type]
    return check_floors(auditor.policy.floors, tables)


class _Sums(NamedTuple):
    """Weighted, each of shape (groups,)."""

    people: np.ndarray
    squares: np.ndarray
    exposure: np.ndarray
    output: np.ndarray
    """Times the exposure."""
    actual: np.ndarray
    expected: np.ndarray
    """Over the rows that have a label."""
    products: np.ndarray | None


def mean_rows(auditor: Auditor, examined: Examination) -> list[GroupMean]:
    """For a regression: a row for each group, in the whole table and in each segment."""
    if not examined.task.regression:
        return []
    deployment, labels = auditor.deployment, auditor.labels
    labels = Labels() if deployment.lacking else deployment.comparable(labels, examined.level)
    contexts = [detection.context for detection in examined.detections]
    return examined.context.gathered(
        partial(_means, labels=labels, exposed=auditor.labels), contexts
    )


def _means(context: SearchContext, labels: Labels, exposed: Labels) -> list[GroupMean]:
    """A row for each group of one attribute, in one scope. `exposed` are the labels as given."""
    sums: _Sums = context.total(_add_up, Reader(context), labels)
    attribute, reference = context.attribute, context.reference
    with np.errstate(all="ignore"):
        mean, effective = sums.output / sums.exposure, sums.people.astype(float) ** 2 / sums.squares
        ratio, against_expected = mean / mean[reference], sums.actual / sums.expected
    regressed = None if sums.products is None else Regressed.of(sums.products).means
    screen = screen_of(context, context.task.target, exposed)
    ratios = {row.group: row for row in screen.rows}
    return [
        GroupMean(
            protected=attribute.name,
            group=label,
            reference=attribute.labels[reference],
            scope=context.scope,
            n=sums.people[i].item(),
            effective_n=effective[i],
            exposure=sums.exposure[i] if labels.exposure else nan,
            mean=mean[i],
            gap=mean[i] - mean[reference],
            mean_ratio=ratio[i] if (mean > 0).all() else nan,
            actual=sums.actual[i] if labels.column else nan,
            expected=sums.expected[i] if labels.column else nan,
            actual_to_expected=against_expected[i],
            mean_regressed=None if regressed is None else regressed[i],
            compared=filled_from(ratios[label], OutputRatio) if label in ratios else None,
            measure=screen.measure,
        )
        for i, label in enumerate(attribute.labels)
    ]


def _add_up(reader: Reader, labels: Labels) -> _Sums:
    run, population = reader.run, reader.population
    weights, exposure = (
        population.given_weights(run.frame),
        labels.exposures(run.frame) / labels.scale,
    )
    everyone, members = np.ones(len(exposure), bool), Membership.of(population, weights)
    actual = labels.truth(reader.program, run) if labels.column else exposure * np.nan
    exposed = Membership.of(population, exposure if weights is None else exposure * weights)
    return _Sums(
        members.totals(everyone),
        members.totals(everyone, 2),
        members.totals(exposure),
        members.totals(run.decisions * exposure),
        members.totals(np.nan_to_num(actual)),
        members.totals(np.where(np.isnan(actual), 0, run.decisions * exposure * labels.scale)),
        exposed.products(run.decisions, everyone),
    )

"""What the model gives each group: its rates of the favorable outcome, or its mean output."""

from typing import Any, NamedTuple

import numpy as np

from proxylens.disparity.impact.result import Impact, ungrouped_row
from proxylens.comparisons.ratios import Row, Selection, compare, segment_tables
from proxylens.errors import quote
from proxylens.gaps.screen import count_selected, groups_of, selection_of, yardstick_of
from proxylens.groups import Membership
from proxylens.groups.estimated import Regressed
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.tables import Spellings

MEAN_COLUMNS = (
    "protected",
    "group",
    "reference",
    "n",
    "effective_n",
    "exposure",
    "mean",
    "gap",
    "mean_ratio",
    "actual",
    "expected",
    "actual_to_expected",
)


def impact_of(auditor: Auditor, examined: Examination) -> Impact | None:
    task, settings, compared = examined.task, auditor.settings, auditor.data.compared
    if task.regression or not task.named:
        return None
    # A model that gives every row the same outcome may not have the favorable one at all.
    nobody = Spellings(task.outcomes).find(settings.favorable) is None
    tables: dict[str, list[Row]] = {"table": [], "segments": [], "stratified": []}
    segments = compared.weighting.segments
    for context in (one.context for one in examined.detections if not one.context.is_part):
        selection = selection_of(context, task.target)
        if nobody:
            selection = Selection(selection.sums * [[1], [0], [1], [0]])
        own = {"table": _ratio_rows(context, selection)}
        if segments and not nobody:
            counted = context.total(count_selected, Reader(context), task.target, segments)
            own |= segment_tables(
                groups_of(context),
                dict(zip(segments.labels, counted, strict=True)),
                yardstick_of(context),
            )
        tier = {key: value for key, value in context.place.items() if key != "segment"}
        for name, rows in own.items():
            tables[name] += [row | tier for row in rows]
    facts = {
        "pairs": [] if nobody else _pair_rows(examined),
        "data": auditor.data.summary,
        "settings": {
            "selected": f"the model gives {quote(settings.favorable)}",
            "by": " & ".join(settings.segment_columns) or None,
            "tau": settings.tau,
        },
        "attributes": [ungrouped_row(one.name, int(one.people[-1])) for one in compared.attributes],
    }
    return Impact(tables, facts, [], tuple(auditor.paths.values()))


def _ratio_rows(context: SearchContext, selection: Selection) -> list[Row]:
    return compare(groups_of(context), selection.rates, yardstick_of(context), selection.regressed)


def _pair_rows(examined: Examination) -> list[Row]:
    """The ratios of each pair of attributes, for reports. They count toward no verdict."""
    rows = []
    for context in (one.context for one in examined.detections):
        if context.attribute.parts and context.attribute.segment is None:
            own = _ratio_rows(context, selection_of(context, examined.task.target))
            rows += [row | context.place for row in own]
    return rows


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


def mean_rows(auditor: Auditor, examined: Examination) -> list[Row]:
    """For a regression: a row for each group, in the whole table and in each segment."""
    if not examined.task.regression:
        return []
    deployment, labels = auditor.deployment, auditor.labels
    labels = Labels() if deployment.lacking else deployment.comparable(labels, examined.level)
    contexts = [one.context for one in examined.detections if not one.context.attribute.parts]
    return examined.context.gathered(lambda one: _means(one, labels), contexts)


def _means(context: SearchContext, labels: Labels) -> list[Row]:
    sums: _Sums = context.total(_add_up, Reader(context), labels)
    attribute, reference = context.attribute, context.reference
    with np.errstate(all="ignore"):
        mean, unknown = sums.output / sums.exposure, np.full(len(sums.people), np.nan)
        columns: dict[str, Any] = {
            "n": sums.people,
            "effective_n": sums.people.astype(float) ** 2 / sums.squares,
            "exposure": sums.exposure if labels.exposure else unknown,
            "mean": mean,
            "gap": mean - mean[reference],
            "mean_ratio": mean / mean[reference] if (mean > 0).all() else unknown,
            "actual": sums.actual if labels.column else unknown,
            "expected": sums.expected if labels.column else unknown,
            "actual_to_expected": sums.actual / sums.expected,
        }
    if sums.products is not None:
        columns["mean_regressed"] = Regressed.of(sums.products).means
    return [
        {"protected": attribute.name, "group": label, "reference": attribute.labels[reference]}
        | {name: values[i].item() for name, values in columns.items()}
        | context.place
        for i, label in enumerate(attribute.labels)
    ]


def _add_up(reader: Reader, labels: Labels) -> _Sums:
    run, population = reader.run, reader.population
    weights, exposure = (
        population.given_weights(run.frame),
        labels.exposures(run.frame) / labels.scale,
    )
    everyone, own = np.ones(len(exposure), bool), Membership.of(population, weights)
    actual = labels.truth(reader.program, run) if labels.column else exposure * np.nan
    exposed = Membership.of(population, exposure if weights is None else exposure * weights)
    return _Sums(
        own.totals(everyone),
        own.totals(everyone, 2),
        own.totals(exposure),
        own.totals(run.decisions * exposure),
        own.totals(np.nan_to_num(actual)),
        own.totals(np.where(np.isnan(actual), 0, run.decisions * exposure * labels.scale)),
        exposed.products(run.decisions, everyone),
    )

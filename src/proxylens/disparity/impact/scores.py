"""The tables that need more than the decisions: scores, true outcomes, and New York's audit."""

from math import nan

import numpy as np
from scipy.special import stdtr, stdtrit

from proxylens.comparisons.proportions import ALPHA, Rate
from proxylens.comparisons.ratios import Yardstick, compare, count_of_tests
from proxylens.comparisons.references import has_least_share, new_york_reference
from proxylens.comparisons.sums import rates_of
from proxylens.disparity.impact.counts import Counts, Plan
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Groups
from proxylens.results.entries import filled_from
from proxylens.results.impact import (
    MAY_EXCLUDE,
    ErrorRates,
    NycRow,
    OutputRatio,
    ScoreGap,
    SweepRatio,
)
from proxylens.results.record import Scope

_SMALL = {
    None: MAY_EXCLUDE,
    "include": "under 2% of the data: included",
    "exclude": "under 2% of the data: left out of the ratios",
}


def score_rows(groups: Groups, counts: Counts, plan: Plan, yardstick: Yardstick) -> list[ScoreGap]:
    """Each group's mean score and share above the median, against the reference group's."""
    assert counts.above_median is not None
    assert counts.moments is not None
    rates = rates_of(counts.above_median)
    reference = groups.labels.index(yardstick.reference.group)
    n, size = np.array([[rate.n, rate.effective] for rate in rates], float).T
    tests = count_of_tests(int(np.count_nonzero(n)), yardstick.reference.named)
    with np.errstate(all="ignore"):
        mean = counts.moments[0] / n
        squares = (counts.moments[1] / n - mean**2).clip(0) * size
        pooled = np.sqrt((squares + squares[reference]) / (size + size[reference] - 2))
        difference = (mean - mean[reference]) / pooled
        ratio = np.array([rate.value for rate in rates]) / rates[reference].value
        means, gap = mean + plan.centre, mean - mean[reference]
        # Welch's test, which lets the two groups' scores vary differently.
        # The variance is the linearised one, in which a row counts by its squared weight.
        first, second = counts.moments[2:] / counts.above_median[2] * [[plan.unit], [plan.unit**2]]
        variance = (second - first**2 + (first - mean) ** 2).clip(0) * size / (size - 1) / size
        error = np.sqrt(variance + variance[reference])
        freedom = error**4 / (variance**2 / (size - 1) + (variance**2 / (size - 1))[reference])
        margin = stdtrit(freedom, 1 - ALPHA / tests / 2) * error
        p_value = 2 * stdtr(freedom, -np.abs(gap) / error)
        margin[reference], p_value[reference] = 0, 1
        of_means = means / means[reference] if (means[n > 0] > 0).all() else means * nan
    products = counts.score_products
    regressed = None if products is None else Regressed.of(products).means
    ratios = {}
    if (amounts := counts.amounts) and not counts.not_positive:
        rows = compare(groups, amounts[0].means(plan.sign), yardstick, amounts[0].regressed)
        ratios = {row.group: filled_from(row, OutputRatio) for row in rows}
    return [
        ScoreGap(
            protected=groups.name,
            group=groups.labels[i],
            reference=groups.labels[reference],
            mean=means[i],
            above_median=rates[i].value,
            above_median_ratio=ratio[i],
            standardised_difference=difference[i],
            effective_n=size[i],
            gap=gap[i],
            gap_low=gap[i] - margin[i],
            gap_high=gap[i] + margin[i],
            p_value=np.minimum(p_value[i] * tests, 1.0),
            mean_ratio=of_means[i],
            gap_regressed=None if regressed is None else regressed[i] - regressed[reference],
            compared=ratios.get(groups.labels[i]),
        )
        for i in np.flatnonzero(n)
    ]


def sweep_rows(
    groups: Groups, counts: Counts, plan: Plan, yardstick: Yardstick
) -> list[SweepRatio]:
    """The comparison at each cut-off that selects another twentieth of people."""
    rows = []
    for cutoff, selection in zip(plan.cutoffs, counts.sweep, strict=True):
        rates = selection.rates
        overall = sum(rate.selected for rate in rates) / (sum(rate.n for rate in rates) or nan)
        rows += [
            filled_from(row, SweepRatio, cutoff=cutoff, overall_rate=overall)
            for row in compare(groups, rates, yardstick, selection.regressed)
        ]
    return rows


def error_rows(groups: Groups, counts: Counts, scope: Scope) -> list[ErrorRates]:
    """Positive means favorable: a false negative is someone wrongly denied."""
    columns = map(rates_of, counts.errors)
    return [
        ErrorRates(
            protected=groups.name,
            group=label,
            scope=scope,
            n=right.n,
            accuracy=right.value,
            false_negative_rate=denied.value,
            false_positive_rate=granted.value,
            precision=deserving.value,
            effective_n=right.effective,
        )
        for label, right, denied, granted, deserving in zip(groups.labels, *columns, strict=True)
        if right.n
    ]


def _nyc_ratios(rates: list[Rate], unknown: int, choice: str | None) -> list[tuple[float, str]]:
    """Each category's ratio to the highest rate that counts, and a note. `choice` is `under_two_percent`."""
    top = rates[new_york_reference(rates, unknown, choice == "include")].value if rates else 0
    ratios = []
    for group, rate in enumerate(rates):
        is_small = not has_least_share(rates, group, unknown)
        note = _SMALL[choice] if is_small else "" if top else "undefined: nobody was selected"
        ratios.append(
            (rate.value / top if top and not (is_small and choice == "exclude") else nan, note)
        )
    return ratios


def nyc_rows(groups: Groups, tallied: Counts, choice: str | None) -> list[NycRow]:
    """One table of the bias audit in 6 RCNY 5-301, with scoring rates if there is a score."""
    rates, unknown = tallied.outcome.rates, tallied.ungrouped
    scoring = [] if tallied.above_median is None else rates_of(tallied.above_median)
    scoring_ratios, rows = _nyc_ratios(scoring, unknown, choice), []
    for group, (ratio, note) in enumerate(_nyc_ratios(rates, unknown, choice)):
        label, rate = groups.labels[group], rates[group]
        rows.append(
            NycRow(
                table=groups.name,
                category=label,
                applicants=rate.n,
                selected=rate.selected,
                rate=rate.value,
                impact_ratio=ratio,
                note=note,
                scoring_rate=scoring[group].value if scoring else None,
                scoring_impact_ratio=scoring_ratios[group][0] if scoring else None,
            )
        )
    ungrouped = NycRow(
        table=groups.name,
        category="unknown",
        applicants=unknown if isinstance(rates[0].n, int) else float(unknown),
        selected=None,
        rate=nan,
        impact_ratio=nan,
        note="in an unknown category: not in the rates",
        scoring_rate=nan if scoring else None,
        scoring_impact_ratio=nan if scoring else None,
    )
    return [*rows, ungrouped]

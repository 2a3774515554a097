"""The tables that need more than the decisions: scores, true outcomes, and New York's audit."""

from math import nan
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from proxylens.comparisons.ratios import Row, Yardstick, compare, comparisons, rates_of
from proxylens.comparisons.references import highest
from proxylens.disparity.impact.counts import Counts, Plan
from proxylens.groups import Groups
from proxylens.groups.estimated import Regressed

SCORE_COLUMNS = (
    "protected",
    "group",
    "mean",
    "above_median",
    "above_median_ratio",
    "standardised_difference",
    "effective_n",
    "reference",
    "gap",
    "gap_low",
    "gap_high",
    "p_value",
    "mean_ratio",
)
SWEEP_COLUMNS = (
    "cutoff",
    "overall_rate",
    "protected",
    "group",
    "rate",
    "ratio",
    "ratio_low",
    "ratio_high",
    "status",
    "reference",
    "n",
    "effective_n",
)
ERROR_COLUMNS = (
    "protected",
    "group",
    "n",
    "accuracy",
    "false_negative_rate",
    "false_positive_rate",
    "precision",
    "effective_n",
)
NYC_COLUMNS = ("table", "category", "applicants", "selected", "rate", "impact_ratio", "note")
NYC_SMALL_SHARE = 0.02


def score_rows(groups: Groups, counts: Counts, plan: Plan, named: int | None) -> list[Row]:
    """Each group's mean score and share above the median, against the reference group's."""
    assert counts.above_median is not None
    assert counts.moments is not None
    rates = rates_of(counts.above_median)
    reference = highest(counts.outcome.rates) if named is None else named
    n, size = np.array([[rate.n, rate.effective] for rate in rates], float).T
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
        margin, p_value = stdtrit(freedom, 0.975) * error, 2 * stdtr(freedom, -np.abs(gap) / error)
        margin[reference], p_value[reference] = 0, 1
        of_means = means / means[reference] if (means[n > 0] > 0).all() else means * nan
    tests = comparisons(int(np.count_nonzero(n)), named is not None)
    columns: dict[str, Any] = {
        "mean": means,
        "above_median": [rate.value for rate in rates],
        "above_median_ratio": ratio,
        "standardised_difference": difference,
        "effective_n": size,
        "gap": gap,
        "gap_low": gap - margin,
        "gap_high": gap + margin,
        "p_value": (p_value * tests).clip(max=1),
        "mean_ratio": of_means,
    }
    if counts.score_products is not None:
        regressed = Regressed.of(counts.score_products).means
        columns["gap_regressed"] = regressed - regressed[reference]
    return [
        {"protected": groups.name, "group": groups.labels[i], "reference": groups.labels[reference]}
        | {name: float(values[i]) for name, values in columns.items()}
        for i in np.flatnonzero(n)
    ]


def sweep_rows(groups: Groups, counts: Counts, plan: Plan, yardstick: Yardstick) -> list[Row]:
    """The comparison at each cut-off that selects another twentieth of people."""
    rows = []
    for cutoff, own in zip(plan.cutoffs, counts.sweep, strict=True):
        rates = own.rates
        overall = sum(rate.selected for rate in rates) / (sum(rate.n for rate in rates) or nan)
        rows += [
            row | {"cutoff": cutoff, "overall_rate": overall}
            for row in compare(groups, rates, yardstick, own.regressed)
        ]
    return rows


def error_rows(groups: Groups, counts: Counts) -> list[Row]:
    """Positive means favorable: a false negative is someone wrongly denied."""
    columns = map(rates_of, counts.errors)
    return [
        dict(
            zip(
                ERROR_COLUMNS,
                (groups.name, label, rates[0].n, *(r.value for r in rates), rates[0].effective),
                strict=True,
            )
        )
        for label, *rates in zip(groups.labels, *columns, strict=True)
        if rates[0].n
    ]


def nyc_rows(groups: Groups, tallied: Counts) -> list[Row]:
    """One table of the bias audit in 6 RCNY 5-301. Its reference is the highest rate that counts."""
    rates, unknown = tallied.outcome.rates, tallied.ungrouped
    total = sum(rate.n for rate in rates) + unknown
    counted = [rate.n >= NYC_SMALL_SHARE * total * (1 - 1e-12) for rate in rates]
    top = max(
        (rate.value for rate, counts in zip(rates, counted, strict=True) if counts), default=0
    )
    rows: list[tuple[object, ...]] = []
    for label, rate, counts in zip(groups.labels, rates, counted, strict=True):
        note = "" if top else "undefined: nobody was selected"
        note = note if counts else "under 2% of the data: left out of the ratios"
        rows.append(
            (label, rate.n, rate.selected, rate.value, nan if note else rate.value / top, note)
        )
    rows.append(("unknown", unknown, None, nan, nan, "in an unknown category: not in the rates"))
    return [dict(zip(NYC_COLUMNS, (groups.name, *row), strict=True)) for row in rows]

"""Whether the model predicts as well for each group as for the reference. It changes no verdict."""

from math import nan
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr

from proxylens.comparisons.proportions import NORMAL
from proxylens.groups.attribute import SMALL_GROUP, is_large
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels, auc_with_errors, expected_labels, quantity_of
from proxylens.measures.reader import Reader
from proxylens.program import Task
from proxylens.program.scores import toward_target
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.results.audit import CalibrationBin, GroupValidity

_FEWEST_OF_AN_OUTCOME, _BINS = 10, 10
_SIDES = np.array([-NORMAL, NORMAL])


class _Labelled(NamedTuple):
    """Rows with a label, in the order of their scores. Each array has shape (rows,)."""

    weights: np.ndarray
    scores: np.ndarray
    exposure: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    usual_variance: np.ndarray
    """That of `actual` among all people with such a score, at the level of `expected`."""


class _Group(NamedTuple):
    """What one group's labels show. A figure that they cannot give is NaN."""

    labelled: float
    actual: float
    expected: float
    log_ratio: float
    log_variance: float
    auc: float
    auc_log_odds: float
    auc_variance: float
    """Of `auc_log_odds`."""
    calibration: tuple[CalibrationBin, ...]


def validity_rows(auditor: Auditor, examined: Examination) -> list[GroupValidity]:
    """With a label: a row for each group that has enough labelled rows, if its reference has."""
    if (level := examined.level) is None or auditor.deployment.lacking:
        return []
    labels, task = auditor.deployment.comparable(auditor.labels, level), examined.task
    # Odds that are wrong for everyone would seem wrong by more for the groups with lower scores.
    is_off = level.is_far() or auditor.original.fitting.class_weighted
    by_score = level.scale == "none" or (level.scale == "odds" and is_off)
    # As is usual, the bad one of two outcomes is counted.
    outcome: int | None = 1 - task.target if task.named and len(task.outcomes) == 2 else task.target
    outcome = None if quantity_of(examined.program, examined.run) else outcome
    contexts = [found.context for found in examined.tiers[0] if not found.context.is_part]

    def measure(context: SearchContext) -> dict[int, _Group]:
        arguments = labels, context.attribute.sizes, outcome, by_score
        return context.on_sample(_groups, Reader(context), *arguments)

    measured = examined.context.each(measure, contexts)
    tests = sum(len(groups) - 1 for groups in measured if groups) * (1 if outcome is None else 2)
    return [
        _row(context, groups, group, tests, outcome, by_score)
        for context, groups in zip(contexts, measured, strict=True)
        for group in (groups if context.reference in groups else ())
    ]


def _groups(
    reader: Reader, labels: Labels, sizes: np.ndarray, outcome: int | None, by_score: bool
) -> dict[int, _Group]:
    """On all rows, or on a sample of a table whose groups have these `sizes`. An amount has no `outcome`.

    With `by_score`, a row is expected to fare as all rows with much the same score do.
    """
    program, run, population = reader.program, reader.run, reader.population
    truth, exposure = labels.truth(program, run), labels.exposures(run.frame)
    weights = population.for_each_row(sizes / population.sizes.clip(1))
    if (given := population.given_weights(run.frame)) is not None:
        weights = weights * given
    scores = toward_target(
        program, run, Task(run.outcomes, 1 if outcome is None else outcome, True)
    )
    rows = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores) & (exposure * weights > 0))
    rows = rows[np.argsort(scores[rows], kind="stable")]
    weights, scores, exposure = weights[rows], scores[rows], exposure[rows]
    alike = _bins(scores, np.ones(len(rows)), round(len(rows) ** 0.5))

    def as_alike(values: np.ndarray) -> np.ndarray:
        sums = (np.bincount(alike, weights * summed)[alike] for summed in (values, exposure))
        return np.divide(*sums) * exposure

    actual = truth[rows] if outcome is None else 1.0 * (truth[rows] == outcome)
    means = expected_labels(program, run)[1][rows]
    expected = as_alike(actual) if by_score else (1 - means if outcome == 0 else means) * exposure
    usual = as_alike((actual * (weights @ expected) / (weights @ actual or nan) - expected) ** 2)
    found = {}
    for group in range(len(population.labels)):
        shares = weights * population.members(group)[rows]
        members = np.flatnonzero(shares)
        if is_large(_effective(shares[members])):
            columns = shares, scores, exposure, actual, expected, usual
            found[group] = _group(_Labelled(*(values[members] for values in columns)), outcome)
    return found


def _effective(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def _bins(scores: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """For rising `scores`: each one's bin, of about `count` that weigh the same. Ties stay together."""
    before = (weights.cumsum() - weights)[np.searchsorted(scores, scores)]
    return (before / weights.sum() * count).astype(int)


def _group(rows: _Labelled, outcome: int | None) -> _Group:
    """A few rows can agree by luck, and so seem to vary too little. Each variance allows for that."""
    weights, scores, exposure, actual, expected, usual_variance = rows
    auc = log_odds = auc_variance = log_ratio = log_variance = nan
    rarer = min(_effective(weights[side]) for side in (actual == 1, actual != 1))
    if outcome is not None and rarer >= _FEWEST_OF_AN_OUTCOME:
        auc, errors = auc_with_errors(scores, actual == 1, weights)
        assert errors is not None
        inside = np.clip(auc, 1 / rarer**2, 1 - 1 / rarer**2)
        variance = errors @ errors + (1 - inside) / rarer**2
        log_odds, auc_variance = logit(inside), variance / (inside * (1 - inside)) ** 2
    total, due, labelled = weights @ actual, weights @ expected, _effective(weights)
    if due > 0 and actual.min() >= 0:
        # Half an event is added, so that a group with none has an interval.
        half = (weights**2 @ actual**2 / total if total else weights.mean()) / 2
        seen = (weights**2 @ (actual - expected * total / due) ** 2 + half**2) / (total + half) ** 2
        log_ratio = np.log((total + half) / due)
        log_variance = np.fmax(seen, weights**2 @ usual_variance / due**2)
    bins = _bins(scores, weights, min(_BINS, int(labelled / SMALL_GROUP)))
    size, squares, exposed, happened, awaited = (
        np.bincount(bins, weights * values) for values in (1, weights, exposure, actual, expected)
    )
    calibration = tuple(
        CalibrationBin(
            expected=float(awaited[i] / exposed[i]), actual=float(happened[i] / exposed[i])
        )
        for i in np.flatnonzero(size**2 > squares * SMALL_GROUP / 2)
    )
    means = total / exposed.sum(), due / exposed.sum()
    return _Group(
        labelled, *means, log_ratio, log_variance, auc, log_odds, auc_variance, calibration
    )


def _row(
    context: SearchContext,
    groups: dict[int, _Group],
    index: int,
    tests: int,
    outcome: int | None,
    by_score: bool,
) -> GroupValidity:
    """One group against its reference. `tests` is how many such comparisons share the error rate."""
    group, reference = groups[index], groups[context.reference]
    gaps = np.array(
        [group.log_ratio - reference.log_ratio, group.auc_log_odds - reference.auc_log_odds]
    )
    variances = (
        group.log_variance + reference.log_variance,
        group.auc_variance + reference.auc_variance,
    )
    errors = np.sqrt(variances) * (nan if index == context.reference else 1)
    relative_p_value, auc_p_value = np.minimum(2 * ndtr(-np.abs(gaps / errors)) * tests, 1)
    low, high = np.exp(gaps[0] + _SIDES * errors[0])
    auc_low, auc_high = expit(group.auc_log_odds + _SIDES * group.auc_variance**0.5)
    times = group.actual * reference.expected / (group.expected * reference.actual or nan)
    return GroupValidity(
        protected=context.attribute.name,
        group=context.attribute.labels[index],
        reference=context.attribute.labels[context.reference],
        outcome=None if outcome is None else context.task.outcomes[outcome],
        labelled=group.labelled,
        auc=group.auc,
        auc_low=auc_low,
        auc_high=np.maximum(auc_high, group.auc),
        auc_p_value=auc_p_value,
        actual=group.actual,
        expected=group.expected,
        expected_by="score" if by_score else "model",
        relative=nan if np.isnan(gaps[0]) else times,
        relative_low=np.minimum(low, times),
        relative_high=np.maximum(high, times),
        relative_p_value=relative_p_value if np.isfinite(times) else nan,
        calibration=group.calibration,
    )

"""A column's values by group, beside what each does to the score. Pages draw one for each finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.formats.adapter import Fitting
from proxylens.formats.libraries.points.bins import Variable
from proxylens.gaps.panel import Panel
from proxylens.gaps.studied import Studied
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels, quantity_of
from proxylens.privacy import FEWEST_ROWS
from proxylens.program import Blend, Program, Quantity, Scorer
from proxylens.proxies.detect import Detection
from proxylens.results.audit import Finding, Profile, ProfileBin
from proxylens.searches.wording import between
from proxylens.tables import is_number, numbers

_MOST_COLUMNS = 3
"""Of one finding, those that carry most of a gap."""
_MOST_VALUES, _NAMED_IN_BIN = 10, 4
_QUANTILES = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.96])
_LEEWAY = 0.03
"""How far a cut may move from its quantile, to be a round number."""
_PEOPLE, _PEOPLE_IF_SLOW = 150, 30
"""How many rows are tried with each bin's values."""


class _Bin(NamedTuple):
    label: str
    members: np.ndarray
    """Shape (studied rows,)."""
    points: float | None = None


def profiles(
    detection: Detection,
    findings: Sequence[Finding],
    binnings: Mapping[str, Variable],
    labels: Labels,
) -> list[Profile]:
    """One for each leading column of those `findings` that are this search's."""
    context, gaps = detection.context, detection.gaps
    assert gaps is not None
    effects, names = gaps.study.effects, list[str]()
    for finding in findings:
        if (finding.protected, finding.scope) == (context.attribute.name, context.scope):
            studied = (name for name in finding.columns if name in effects)
            names += sorted(studied, key=lambda name: -np.ptp(effects[name].gain))[:_MOST_COLUMNS]
    if not names:
        return []
    found = context.on_sample(_profiles, gaps.panel, list(dict.fromkeys(names)), binnings, labels)
    return [replace(profile, scope=context.scope) for profile in found]


def score_unit(context: SearchContext, fitting: Fitting) -> str | None:
    """The unit of a profile's `effect`. None if the model's score has none that a reader knows."""
    if fitting.total:
        return "points"
    program: Program = context.program
    head = program.head if isinstance(program, Scorer) else None
    if context.task.regression:
        logged = isinstance(head, Quantity) and head.link == "log"
        return "the logarithm of the output" if logged else "the output's units"
    if isinstance(head, Blend):
        return "log-odds"
    has_odds = getattr(head, "link", None) in ("logit", "probability", "softmax")
    return "log-odds" if has_odds and getattr(head, "slope", 1) == 1 else None


def _profiles(
    panel: Panel, names: Sequence[str], binnings: Mapping[str, Variable], labels: Labels
) -> list[Profile]:
    """From the rows on which gaps were studied, which are few however large the table is."""
    studied, population = panel.studied, panel.people
    random = np.random.default_rng(panel.context.brief.seed)
    # A small group has more than its share of the studied rows.
    stands_for = panel.stands_for(population.sizes)
    count = _PEOPLE_IF_SLOW if panel.program.slow else _PEOPLE
    people = random.choice(studied.own, count, p=stands_for / stands_for.sum())
    labelled = None if labels.column is None else _Labelled(panel, labels)
    found = []
    for name in names:
        binning = binnings.get(name)
        bins = _own_bins(studied, name, binning) if binning else _bins(panel, name)
        # A rare bin is left out of the baseline too, or its effect could be worked out from the others.
        bins = [bin_ for bin_ in bins if len(np.unique(studied.own[bin_.members])) >= FEWEST_ROWS]
        if not bins:
            continue
        effects = _effects(studied, name, bins, people, stands_for, random)
        rows = [
            ProfileBin(
                label=bin_.label,
                shares=tuple(panel.means(bin_.members)[:-1].tolist()),
                effect=effect,
                points=bin_.points,
                outcomes=labelled.means(bin_.members) if labelled else None,
            )
            for bin_, effect in zip(bins, effects, strict=True)
        ]
        if not _is_amount(studied.run.frame[name]):
            rows.sort(key=lambda row: -round(row.effect, 9))
        found.append(
            Profile(
                protected=population.name,
                scope=panel.context.scope,
                column=name,
                groups=tuple(population.labels),
                people=tuple(panel.effective.tolist()[: len(population.labels)]),
                bins=tuple(rows),
            )
        )
    studied.pool.rest()
    return found


class _Labelled:
    """The labels of the studied rows: whether each has the target outcome, or else its amount."""

    def __init__(self, panel: Panel, labels: Labels) -> None:
        studied, population = panel.studied, panel.people
        truth, exposure = (
            labels.truth(panel.program, studied.run),
            labels.exposures(studied.run.frame),
        )
        known = (~np.isnan(truth) & (exposure > 0))[studied.own]
        if quantity_of(panel.program, studied.run) is None:
            truth = truth == panel.context.task.target
        weights = known * panel.stands_for(population.sizes)
        self._population = population
        self._parts = (
            known / studied.copies,
            weights * np.nan_to_num(truth[studied.own]),
            weights * exposure[studied.own],
        )

    def means(self, members: np.ndarray) -> tuple[float, ...]:
        """As `ProfileBin.outcomes`. Estimated groups have none, since each is a mix of the true ones."""
        sums = np.array([self._population.sum_by_group(part * members) for part in self._parts])
        shown = (sums[0] > SMALL_GROUP - 0.5) & self._population.certain
        # A few people's outcomes would follow from everyone's, less those of the groups shown.
        counted = shown if sums[0, ~shown].sum() < FEWEST_ROWS else slice(None)
        people, total, exposure = np.column_stack(
            [sums[:, counted].sum(axis=1), (sums * shown)[:, :-1]]
        )
        means = total / np.where(people > SMALL_GROUP - 0.5, exposure, np.nan)
        return tuple(float(f"{mean:.3g}") for mean in means.tolist())


def _effects(
    studied: Studied,
    name: str,
    bins: list[_Bin],
    people: np.ndarray,
    stands_for: np.ndarray,
    random: np.random.Generator,
) -> list[float]:
    """The mean score of `people` with values from each bin, less that with values from any.

    `stands_for` has, for each studied row, how many of the table's it stands for.
    """
    donors = [random.choice(_typical(studied, name, bin_), len(people)) for bin_ in bins]
    scores = studied.pool.swaps.of([name]).toward_target(
        np.tile(people, len(bins)), np.concatenate(donors)
    )
    means = studied.pool.bounded(scores).reshape(len(bins), -1).mean(axis=1)
    return (
        means - np.average(means, weights=[stands_for @ bin_.members for bin_ in bins])
    ).tolist()


def _typical(studied: Studied, name: str, bin_: _Bin) -> np.ndarray:
    """A bin's rows, without the few at each end of an amount: one extreme value would show in a mean."""
    rows, values = studied.own[bin_.members], studied.run.frame[name]
    if not _is_amount(values) or values.iloc[rows].isna().all():
        return rows
    amounts, cut = numbers(values), FEWEST_ROWS // 2 - 1
    ordered = np.sort(amounts[np.unique(rows)])
    return rows[~((amounts[rows] < ordered[cut]) | (amounts[rows] > ordered[-1 - cut]))]


def _is_amount(values: pd.Series) -> bool:
    return is_number(values) and not isinstance(values.dtype, pd.CategoricalDtype)


def _bins(panel: Panel, name: str) -> list[_Bin]:
    """Every studied row is in one."""
    values = panel.studied.run.frame[name].iloc[panel.studied.own]
    many = values.nunique() > _MOST_VALUES
    bins = _ranges(numbers(values)) if _is_amount(values) and many else _commonest(values, panel)
    return [*bins, _Bin("(missing)", values.isna().to_numpy())]


def _own_bins(studied: Studied, name: str, binning: Variable) -> list[_Bin]:
    """Those of a table of points. A bin of categories goes by its commonest, and never by a rare one."""
    values = studied.run.frame[name].iloc[studied.own]
    places, once = binning.places(values), np.unique(studied.own, return_index=True)[1]
    bins = []
    for index, (text, points) in enumerate(
        zip(binning.ranges, binning.points.tolist(), strict=True)
    ):
        counts = values.iloc[once][places[once] == index].value_counts(dropna=False)
        common = counts[counts >= FEWEST_ROWS].index[:_NAMED_IN_BIN]
        named = ["(missing)" if pd.isna(value) else _value_text(value) for value in common]
        others = ["(other values)"] if (counts > 0).sum() > len(named) else []
        bins.append(_Bin(text or ", ".join([*named, *others]), places == index, points))
    return bins


def _commonest(values: pd.Series, panel: Panel) -> list[_Bin]:
    """The values that most of some group has, and then all others. A rare value is never named."""
    codes, distinct = pd.factorize(values)
    population, once = panel.people, np.unique(panel.studied.own, return_index=True)[1]
    rows = np.bincount(codes[once] + 1, minlength=len(distinct) + 1)[1:]
    counts = population.crosstab(codes + 1, len(distinct) + 1)
    shares = counts[1:] / counts.sum(axis=0).clip(1)
    order = np.argsort(-shares.max(axis=1), kind="stable")
    named = [code for code in order.tolist() if rows[code] >= FEWEST_ROWS][:_MOST_VALUES]
    if _is_amount(values):
        named.sort(key=lambda code: distinct[code])
    bins = [_Bin(_value_text(distinct[code]), codes == code) for code in named]
    return [*bins, _Bin("(other values)", (codes >= 0) & ~np.isin(codes, named))]


def _value_text(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _ranges(values: np.ndarray) -> list[_Bin]:
    """Cut at round numbers near some quantiles, so that no cut is one person's amount."""
    known = values[np.isfinite(values)]
    lows, highs = (
        np.quantile(known, _QUANTILES + side, method="nearest").tolist()
        for side in (-_LEEWAY, _LEEWAY)
    )
    cuts = np.array([float(between(low, high)) for low, high in zip(lows, highs, strict=True)])
    cuts = np.unique(np.floor(cuts) if (known % 1 == 0).all() else cuts)
    texts = [f"{cut + 0.0:,.15g}" for cut in cuts]
    inner = (f"over {low}, up to {high}" for low, high in pairwise(texts))
    labels = [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]
    codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    return [_Bin(label, codes == code) for code, label in enumerate(labels)]

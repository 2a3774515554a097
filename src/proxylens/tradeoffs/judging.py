"""How even a model is, and the grounds on which it is set aside whatever it costs."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, product
from math import isnan, nan, sqrt
from typing import Any

import numpy as np

from proxylens.comparisons.policy import AnyStandings, Standings
from proxylens.comparisons.ratios import compare
from proxylens.comparisons.sums import Amounts, Selection
from proxylens.edits.costs import CostRows
from proxylens.gaps.panel import Estimate
from proxylens.gaps.screen import groups_of, screen_of, yardstick_of
from proxylens.gaps.size import least_carried
from proxylens.groups.attribute import is_large
from proxylens.measures.context import SearchContext, Whose
from proxylens.measures.labels import Labels
from proxylens.proxies.auditor import Examination
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import clusters
from proxylens.results.impact import Ratio
from proxylens.results.record import scope_text
from proxylens.results.repair import ModelRatio
from proxylens.text import Label, Text, column_names, group_figure, say
from proxylens.words import amount, group_name

_ENOUGH = 100
"""With fewer held-out rows, chance alone often moves a group's ratio by over 0.1."""
Tables = Mapping[Whose, AnyStandings]
"""How the groups fare under one model: of each attribute, each in each segment, and each pair."""


def on_all_rows(contexts: Sequence[SearchContext], labels: Labels) -> Tables:
    """As an audit of the model would find. `contexts` are the model's."""
    screens = contexts[0].each(
        lambda context: screen_of(context, context.task.target, labels), contexts
    )
    return {
        context.whose: Standings(  # type: ignore[type-var, misc]
            groups_of(context), screen.standings, screen.regressed, yardstick_of(context)
        )
        for context, screen in zip(contexts, screens, strict=True)
    }


def on_rows(rows: CostRows, given: np.ndarray, by_means: bool) -> Tables:
    """`given` is as in `Figures`. A regression is compared `by_means`, or else by who is past its median."""
    task, everyone = rows.contexts[0].task, np.ones(len(given), bool)
    sign = 2 * task.target - 1
    if task.regression and not by_means:
        given = sign * given > np.median(sign * given)
    tables: dict[Whose, AnyStandings] = {}
    for context, membership in zip(rows.contexts, rows.memberships, strict=True):
        groups, yardstick = groups_of(context), yardstick_of(context)
        if by_means:
            sums = Amounts.of(membership, given, rows.exposure, everyone)
            tables[context.whose] = Standings(groups, sums.means(sign), sums.regressed, yardstick)
        else:
            counts = Selection.of(membership, given, everyone)
            tables[context.whose] = Standings(groups, counts.rates, counts.regressed, yardstick)
    return tables


def ratios_of(name: str, held_out: Tables, whole: Tables) -> list[ModelRatio]:
    """Every comparison, on the held-out rows. A group with too few of them is measured on all rows."""
    found = []
    for whose, table in {**whole, **held_out}.items():
        held, everyone = (_by_label(tables.get(whose)) for tables in (held_out, whole))
        people = {label: standing.effective for label, standing in held.items()}
        few = {
            label: standing
            for label, standing in everyone.items()
            if people.get(label, 0) < min(_ENOUGH, standing.effective)
        }
        standings, regressed = held | few, table.regressed
        if few and regressed is not None:
            # One regression gives the bounds of all its groups together.
            standings, few, regressed = everyone, everyone, whole[whose].regressed
        groups = replace(table.groups, labels=tuple(standings))
        for row in compare(groups, list(standings.values()), table.yardstick, regressed):
            row = replace(row, selected=row.rate * row.n) if isnan(row.selected) else row
            is_few, count = row.group in few, people.get(row.group, 0)
            found.append(ModelRatio(name=name, all_rows=is_few, held_out=count, **vars(row)))
    return found


def _by_label(table: AnyStandings | None) -> dict[Label, Any]:
    return dict(zip(table.groups.labels, table.standings, strict=True)) if table else {}


def lowest_by_group(ratios: Sequence[Ratio], tables: Tables) -> Iterator[tuple[Ratio, float]]:
    """The ratio that counts, for each group of the `tables` that is large or surely fails.

    It is against the best-off group, or against a reference that the user named, which is then held
    to the ratio itself. An estimated group has its lower bound. Where nobody is selected, none lags.
    """
    highest: dict[Whose, float] = {}
    for row in (row for row in ratios if row.regressed and is_large(row.effective_n)):
        whose = row.protected, row.scope.segment
        highest[whose] = np.fmax(highest.get(whose, nan), _bound(row))
    for row in (row for row in ratios if (row.protected, None) in tables):
        whose = row.protected, row.scope.segment
        table = tables.get(whose) or tables[row.protected, None]
        both = row.ratio_to_highest, _bound(row) / (highest.get(whose) or nan)
        if table.yardstick.reference.named and row.group != row.reference:
            both = row.ratio, _bound(row)
        ratio = both[0] if table.groups.estimator == "weighted" else float(np.fmin(*both))
        if not isnan(ratio) and (is_large(row.effective_n) or row.status == "found"):
            yield row, ratio


def _bound(row: Ratio) -> float:
    return row.regressed.ratio_regressed if row.regressed else nan


def lowest(held_out: Tables, whole: Tables) -> float:
    """The lowest of all `ratios_of` that count. NaN if none does."""
    counted = lowest_by_group(ratios_of("", held_out, whole), whole)
    return min((ratio for _, ratio in counted), default=nan)


def for_choice(choosing: Tables, whole: Tables) -> float:
    """The lowest ratio on all rows, or on those that choose if they say that it is less.

    A refit can learn the luck of its own rows. But the rows that choose are few, so each ratio there
    is taken halfway to its upper limit. Else their bad luck would drive a refit far past its aim.
    """
    counted = lowest_by_group(ratios_of("", choosing, whole), whole)
    doubted = (
        ratio * sqrt(row.ratio_high / row.ratio) if row.ratio > 0 else ratio
        for row, ratio in counted
    )
    return min([lowest({}, whole), *doubted])


def harm(candidate: Tables, original: Tables, tau: float) -> Text | None:
    """In words, if on all rows a group that passed now fails beyond chance."""
    passed = {
        (row.protected, row.scope, row.group)
        for row, ratio in lowest_by_group(ratios_of("", {}, original), original)
        if ratio >= tau and is_large(row.effective_n)
    }
    for row, ratio in lowest_by_group(ratios_of("", {}, candidate), candidate):
        if (
            ratio < tau
            and row.status == "found"
            and (row.protected, row.scope, row.group) in passed
        ):
            figure = say("{:.2f}", ratio)
            for group in (row.group, row.rival or row.reference or row.group):
                figure = group_figure(row.protected, group, figure, row.scope.segment)
            return say(
                "It harms {}{}, who passed before and now have a ratio of {}.",
                group_name(row.protected, row.group),
                scope_text(row.scope),
                figure,
            )
    return None


def compensation(candidate: Examination, original: Examination, before: Tables) -> Text | None:
    """In words, the largest finding that is a proxy in reverse, if the candidate has one.

    Its columns favor a worse-off group beyond chance, and by at least the bar for a finding more than
    they did in the original. It may be accepted, but not slight.
    """
    earlier = {found.context.whose: found for found in reversed(original.detections)}
    vetoes = []
    for found in (found for found in candidate.detections if found.context.whose in before):
        context, standings = found.context, before[found.context.whose].standings
        large = [i for i in context.attribute.large.tolist() if standings[i].n]
        if len(large) < 2 or not found.gaps:
            continue
        values = [standings[i].value for i in large]
        best = large[int(np.argmax(values))]
        overall = np.average(values, weights=context.attribute.sizes[large])
        every = (clusters(found.candidates, status) for status in ("witness", "accepted"))
        worse_off = (group for group in large if standings[group].value < overall)
        for cluster, group in product(chain(*every), worse_off):
            now, then = (
                _favor(search, cluster.columns, group, best)
                for search in (found, earlier.get(context.whose))
            )
            bar = least_carried(found.gaps.panel, group, best, context.task.target)
            if now.low > 0 and now.value - max(then.value, 0) >= bar:
                vetoes.append((now.value, _veto(context, cluster.columns, group, now, then)))
    return max(vetoes, key=lambda veto: veto[0])[1] if vetoes else None


def _favor(search: Detection | None, columns: Set[str], group: int, best: int) -> Estimate:
    """By how much these columns lift a group against the best-off one. A swap takes their help away."""
    if not (search and search.gaps):
        return Estimate(0, 0, 0)
    if not (read := sorted(columns & {column.name for column in search.context.program.columns})):
        return Estimate(0, 0, 0)
    effect = search.gaps.effect(read)
    favor = effect.carried(best, group)
    regressed = effect.carried_regressed(best, group) if effect.regressed else None
    return favor._replace(value=search.context.criteria.bounds(favor.value, regressed)[-1])


def _veto(
    context: SearchContext, columns: Set[str], group: int, now: Estimate, then: Estimate
) -> Text:
    def size(value: float) -> Text:
        return amount(value) if context.task.regression else say("{:.1f} points", 100 * value)

    attribute = context.attribute
    name, label = attribute.name, attribute.labels[group]
    earlier = say("against {} in the original", size(then.value))
    return say(
        "It compensates: its use of {} favors {}{} by {}, {}.",
        column_names(sorted(columns)),
        group_name(name, label),
        scope_text(context.scope),
        group_figure(name, label, size(now.value), attribute.segment),
        group_figure(name, label, earlier, attribute.segment)
        if then.value > 0
        else say("which the original's did not"),
    )

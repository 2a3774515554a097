"""The first passes of `impact`, which settle the groups, outcomes, segments and cut-offs."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from proxylens.disparity.impact.counts import Plan, Request
from proxylens.disparity.outcomes import REST, Funnel, Outcome
from proxylens.errors import InputError, listing, quote
from proxylens.groups.reading import read_population
from proxylens.groups.segments import Segments
from proxylens.measures.labels import Labels, agreement, beyond_luck
from proxylens.streams.counts import Total, at_ranks
from proxylens.tables import Spellings, Table
from proxylens.tables.spellings import listed

_TELLING = 0.25
"""In standard deviations of the score."""


def make_plan(request: Request, table: Table, total: Total) -> Plan:
    """All counts come from `total`. `table` may be a specimen, and only says how names match."""
    groups, counted, filled = total(request.first_look)
    for key in (key for key, rows in filled.items() if not rows):
        if key == "probabilities":
            raise InputError(f"The probabilities in {listing(request.shares)} are empty.")
        raise InputError(f"The {key} in {quote(request.weighting[key])} are all 0.")
    populations = [
        read_population(name, table, unknown=request.unknown, counted=seen, groups=request.groups)
        for name, seen in zip(request.names, groups, strict=True)
    ]
    decision: Outcome | Funnel | None = None
    if request.stages:
        decision = Funnel.of(request.stages, request.favorable, request.unfavorable, total)
    elif request.decision:
        seen, refusals = counted[request.decision], listed(request.unfavorable)
        may_lack = request.skip_unusable and refusals not in ([], [REST])
        lacks = may_lack and all(Spellings(refusals).find(value) is None for value in seen.values)
        decision = Outcome.of(seen, request.favorable, REST if lacks else refusals)
        decision = replace(decision, unfavorable=[]) if lacks else decision
    elif str(request.favorable).lower() not in ("high", "low"):
        raise InputError(
            'With a score and no decision, favorable must be "high" or "low", not '
            f"{quote(request.favorable)}."
        )
    label, wanted = None, request.label_favorable
    if request.label:
        wanted = request.favorable if wanted is None and decision else wanted
        label = Outcome.of(counted[request.label], wanted, REST, "label_favorable")
    segments = Segments.of(request.by, total) if request.by else None
    sign = 1 if decision or str(request.favorable).lower() == "high" else -1
    plan = Plan(request, populations, decision, label, segments, sign)
    if request.label and request.label_favorable is None:
        weights, squares = total(_decisions_by_label, plan)
        found = agreement(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), weights, squares)
        Labels(request.label).direction_notes(beyond_luck([found]))
    sizes = range(2, len(populations) + 1) if request.crossed else ()
    sets = [some for size in sizes for some in combinations(range(len(populations)), size)]
    if not (sets or request.score):
        return plan
    cells, sums = total(plan.second_look, sets)
    plan = replace(
        plan,
        crossings={some: seen.values.to_numpy() for some, seen in zip(sets, cells, strict=True)},
    )
    if sums[0, 0]:
        return _with_scores(plan, sums, total)
    if request.score and not (request.skip_unusable and decision):
        raise InputError(f"The scores in {quote(request.score)} are empty.")
    return replace(plan, request=replace(request, score=None, score_controls=()))


def _decisions_by_label(table: Table, plan: Plan) -> np.ndarray:
    """Shape (2, 4): the sums of the weights and of their squares, by decision and then by label."""
    assert plan.label is not None
    (selected, known), (deserved, judged) = plan.decided(table), plan.label.rows(table.frame)
    amounts, cells = plan.request.amounts(table), 2 * selected + deserved
    people, weights = (known & judged) * amounts.get("counts", 1.0), amounts.get("weights", 1.0)
    return np.array([np.bincount(cells, people * weights**power, 4) for power in (1, 2)])


def _weight(table: Table, plan: Plan) -> float:
    scores, weights = plan.weighted_scores(table, 1, weighted=True)
    return len(scores) if weights is None else weights.sum()


def _with_scores(plan: Plan, sums: np.ndarray, total: Total) -> Plan:
    """The median is that of the whole sample, rows with no group included."""
    rows, means = sums[:, 0], sums[:, 1] / sums[:, 0].clip(1)
    # Decisions show which way is favorable only if they go with the score, as they need not with a price.
    spread = np.sqrt(max(sums[0, 2] / rows[0] - means[0] ** 2, 0))
    directed = not plan.decision or (rows.all() and abs(means[1] - means[2]) > _TELLING * spread)
    sign = -1 if plan.decision and directed and means[1] < means[2] else plan.sign
    half = (total(_weight, plan) if plan.request.weighting else rows[0]) / 2
    # The two differ where exactly half of the people are on each side of a gap.
    middle = half * np.array([1, 1 + 1e-11])
    lower, upper = at_ranks(total, partial(plan.weighted_scores, sign=sign, weighted=True), middle)
    median = float(lower / 2 + upper / 2)
    # Each cut-off selects another twentieth of the rows.
    ranks = 1 + np.around((rows[0] - 1) * np.linspace(0.05, 0.95, 19))
    cutoffs = at_ranks(total, partial(plan.weighted_scores, sign=1, weighted=False), ranks)
    swept = np.unique(cutoffs).tolist() if directed else []
    unit = 2.0 ** int(np.frexp(np.sqrt(sums[0, 2] / rows[0]))[1])
    return replace(plan, sign=sign, centre=means[0], unit=unit, median=median, cutoffs=swept)

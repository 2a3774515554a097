"""`repair`: at one value of epsilon, or at several side by side."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import NamedTuple

from proxylens.arguments import takes
from proxylens.edits.conclusion import result_of
from proxylens.edits.costs import CostRows
from proxylens.edits.goal import Goal
from proxylens.edits.loop import repaired
from proxylens.edits.promises import require_movable_level
from proxylens.edits.result import Repair
from proxylens.edits.start import Start
from proxylens.errors import InputError, check_share
from proxylens.options import RepairCall
from proxylens.progress import track
from proxylens.proxies.auditor import Examination, open_auditor
from proxylens.results.repair import (
    ClassifierFigures,
    FrontierPoint,
    RegressionFigures,
    RepairSummary,
)
from proxylens.text import Expression, Label

USUAL_EPSILONS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01)


@takes(RepairCall)
def repair(given: RepairCall) -> Repair:
    """Edit every witness out of a copy of `model`. Without a label, the original decisions are the goal."""
    check_share("max_loss", given.max_loss)
    if given.test is not None:
        given = replace(given, holdout=0)
    if check_share("holdout", given.holdout) == 1:
        raise InputError("holdout=1 leaves no rows to fit on.")
    epsilons = epsilons_of(given.frontier)
    with open_auditor(given, given.test) as auditor:
        start = Start.of(auditor, given, bool(given.keep_volume))
        if start.keep_volume:
            require_movable_level(start.at_hand.program)
        goal = Goal.of(start.at_hand.context, start.auditor.labels, given.holdout)
        rows = CostRows.of(start, goal, given.test)
        if epsilons:
            return swept(start, goal, rows, given, epsilons)
        return result_of(start, repaired(start, goal), goal, rows, given)


class _Strongest(NamedTuple):
    """The most associated piece that is influential, could not be chance and is not accepted."""

    expression: Expression | None
    association: float


class _Point(NamedTuple):
    repair: Repair
    strongest: _Strongest
    """Only this is kept of the last search, which is large."""


def epsilons_of(frontier: bool | Sequence[float]) -> Sequence[float]:
    """Those that the option asks for."""
    if frontier is True:
        return USUAL_EPSILONS
    return [check_share("frontier", epsilon) for epsilon in frontier or ()]


def swept(
    start: Start, goal: Goal, costed: CostRows, settings: RepairCall, epsilons: Sequence[float]
) -> Repair:
    """The repair at the start's own epsilon, with a frontier over that and the others."""
    points = {start.epsilon: _point(start, goal, costed, settings)}
    for epsilon in track(sorted(set(epsilons) - {start.epsilon}), "Sweeping epsilon"):
        points[epsilon] = _point(start.at_epsilon(epsilon), goal, costed, settings)
    repair = points[start.epsilon].repair
    rows = [_row(_as_if_unrepaired(repair._whole), None, _strongest(start.on_all))]
    rows += [
        _row(points[epsilon].repair._whole, epsilon, points[epsilon].strongest)
        for epsilon in sorted(points, reverse=True)
    ]
    repair._whole = replace(repair._whole, frontier=tuple(rows))
    repair._others = {key: point.repair for key, point in points.items() if key != start.epsilon}
    return repair


def _point(start: Start, goal: Goal, costed: CostRows, settings: RepairCall) -> _Point:
    end = repaired(start, goal)
    return _Point(result_of(start, end, goal, costed, settings), _strongest(end.on_all))


def _as_if_unrepaired(repair: RepairSummary) -> RepairSummary:
    """With the original's figures in place of the repaired model's."""
    performance = (
        replace(row, after=row.before, after_at_equal_volume=row.before)
        for row in repair.performance
    )
    rates = (
        replace(row, after=row.before, after_at_equal_volume=row.before) for row in repair.rates
    )
    return replace(
        repair,
        edits=(),
        constant=False,
        too_costly=False,
        performance=tuple(performance),
        rates=tuple(rates),
    )


def _row(repair: RepairSummary, epsilon: float | None, strongest: _Strongest) -> FrontierPoint:
    """A repair's figures, at its own volume and at the original's."""
    rates: dict[str, dict[Label, float]] = {}
    at_equal_volume: dict[str, dict[Label, float]] = {}
    for row in repair.rates:
        rates.setdefault(row.protected, {})[row.group] = row.after
        at_equal_volume.setdefault(row.protected, {})[row.group] = row.after_at_equal_volume
    point = FrontierPoint(
        epsilon=epsilon,
        edits=len(repair.edits),
        constant=repair.constant,
        too_costly=repair.too_costly,
        rates=rates,
        rates_at_equal_volume=at_equal_volume,
        strongest_proxy=strongest.expression,
        strongest_association=strongest.association,
    )
    fit, ranking, volume = (measure.after for measure in repair.performance)
    equal = repair.performance[0].after_at_equal_volume
    if repair.before.outcomes:
        figures = ClassifierFigures(
            accuracy=fit, auc=ranking, approval_rate=volume, accuracy_at_equal_volume=equal
        )
        return replace(point, classifier=figures)
    amounts = RegressionFigures(
        loss=fit, r2=ranking, mean_output=volume, loss_at_equal_volume=equal
    )
    return replace(point, regression=amounts)


def _strongest(examination: Examination) -> _Strongest:
    ranked = []
    for detection in examination.detections:
        criteria = detection.context.criteria
        ranked += [
            (criteria.level(one.piece.association), -one.piece.size, one.piece.expression)
            for one in detection.candidates
            if one.status != "accepted"
            and criteria.influential(one.influence)
            and criteria.significant(one.p_value)
        ]
    level, _, expression = max(ranked, default=(nan, 0, None))
    return _Strongest(expression, level)

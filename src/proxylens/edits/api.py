"""`repair`: at one value of epsilon, or at several side by side."""

from collections.abc import Iterable
from dataclasses import replace
from math import nan
from typing import TypeVar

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
    Performance,
    RateChange,
    RegressionFigures,
    RepairSummary,
)
from proxylens.text import Expression, Label

USUAL_EPSILONS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01)
Row = TypeVar("Row", Performance, RateChange)


@takes(RepairCall)
def repair(given: RepairCall) -> Repair:
    """Edit every witness out of a copy of `model`. Without a label, the original decisions are the goal."""
    check_share("max_loss", given.max_loss)
    if given.test is not None:
        given = replace(given, holdout=0)
    if check_share("holdout", given.holdout) == 1:
        raise InputError("holdout=1 leaves no rows to fit on.")
    listed = USUAL_EPSILONS if given.frontier is True else given.frontier or ()
    epsilons = [check_share("frontier", epsilon) for epsilon in listed]
    with open_auditor(given, given.test) as auditor:
        start = Start.of(auditor, given, bool(given.keep_volume))
        if start.keep_volume:
            require_movable_level(start.at_hand.program)
        goal = Goal.of(start.at_hand.context, start.auditor.labels, given.holdout)
        rows = CostRows.of(start, goal, given.test)
        if epsilons:
            return _swept(start, goal, rows, given, epsilons)
        return result_of(start, repaired(start, goal), goal, rows, given)


def _swept(
    start: Start, goal: Goal, rows: CostRows, given: RepairCall, epsilons: Iterable[float]
) -> Repair:
    """The repair at the start's own epsilon, with a frontier over that and the others."""
    repairs, points = dict[float, Repair](), dict[float, FrontierPoint]()
    for epsilon in track(
        [start.epsilon, *sorted({*epsilons} - {start.epsilon})], "Sweeping epsilon"
    ):
        begun = start if epsilon == start.epsilon else start.at_epsilon(epsilon)
        end = repaired(begun, goal)
        repairs[epsilon] = result_of(begun, end, goal, rows, given)
        points[epsilon] = _point(repairs[epsilon]._whole, epsilon, end.on_all)
        del begun, end  # Their searches are large.
    result = repairs.pop(start.epsilon)
    frontier = [_point(_as_if_unrepaired(result._whole), None, start.on_all)]
    frontier += [points[epsilon] for epsilon in sorted(points, reverse=True)]
    result._whole, result._others = replace(result._whole, frontier=tuple(frontier)), repairs
    return result


def _as_if_unrepaired(repair: RepairSummary) -> RepairSummary:
    """With the original's figures in place of the repaired model's."""
    unedited = replace(repair, edits=(), constant=False, too_costly=False)
    return replace(unedited, performance=_unmoved(repair.performance), rates=_unmoved(repair.rates))


def _unmoved(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple(replace(row, after=row.before, after_at_equal_volume=row.before) for row in rows)


def _point(repair: RepairSummary, epsilon: float | None, searched: Examination) -> FrontierPoint:
    """A repair's figures, at its own volume and at the original's."""
    rates: dict[str, dict[Label, float]] = {}
    at_equal_volume: dict[str, dict[Label, float]] = {}
    for row in repair.rates:
        rates.setdefault(row.protected, {})[row.group] = row.after
        at_equal_volume.setdefault(row.protected, {})[row.group] = row.after_at_equal_volume
    expression, association = _strongest(searched)
    point = FrontierPoint(
        epsilon=epsilon,
        edits=len(repair.edits),
        constant=repair.constant,
        too_costly=repair.too_costly,
        rates=rates,
        rates_at_equal_volume=at_equal_volume,
        strongest_proxy=expression,
        strongest_association=association,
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


def _strongest(examination: Examination) -> tuple[Expression | None, float]:
    """The most associated piece that is influential, could not be chance and is not accepted."""
    ranked = []
    for detection in examination.detections:
        criteria = detection.context.criteria
        ranked += [
            (
                criteria.level(candidate.piece.association),
                -candidate.piece.size,
                candidate.piece.expression,
            )
            for candidate in detection.candidates
            if candidate.status != "accepted"
            and criteria.influential(candidate.influence)
            and criteria.significant(candidate.p_value)
        ]
    level, _, expression = max(ranked, default=(nan, 0, None))
    return expression, level

"""`repair`."""

from dataclasses import replace

from proxylens.arguments import takes
from proxylens.edits.conclusion import result_of
from proxylens.edits.frontier import epsilons_of, swept
from proxylens.edits.goal import Goal
from proxylens.edits.loop import repaired
from proxylens.edits.pricing import CostRows
from proxylens.edits.promises import require_movable_level
from proxylens.edits.result import Repair
from proxylens.edits.start import Start
from proxylens.errors import InputError, check_share
from proxylens.options import RepairCall
from proxylens.proxies.auditor import open_auditor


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

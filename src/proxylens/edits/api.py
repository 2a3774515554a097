"""`repair`."""

from collections.abc import Sequence
from typing import Any

from proxylens.edits.conclusion import result_of
from proxylens.edits.frontier import epsilons_of, swept
from proxylens.edits.goal import Goal
from proxylens.edits.loop import repaired
from proxylens.edits.pricing import CostRows
from proxylens.edits.promises import require_movable_level
from proxylens.edits.result import Repair
from proxylens.edits.settings import MAX_LOSS, RepairOptions
from proxylens.edits.start import Start
from proxylens.options import takes
from proxylens.proxies.auditor import open_auditor
from proxylens.proxies.settings import Settings, requested
from proxylens.streams import SAMPLE_ROWS


@takes(Settings)
def repair(
    model: Any,
    data: Any,
    protected: str | Sequence[str] | None = None,
    *,
    refit: bool = True,
    holdout: float = 0.25,
    frontier: bool | Sequence[float] = False,
    sample: int = SAMPLE_ROWS,
    max_loss: float = MAX_LOSS,
    test: Any = None,
    keep_volume: bool = False,
    **options: Any,
) -> Repair:
    """Edit every witness out of a copy of `model`. Without a label, the original decisions are the goal.

    Args:
        model, data, protected: As for `audit`.
        refit: After each edit, re-estimate the leaf values or coefficients that are left.
        holdout: The share of rows that chooses nothing, and on which the cost is reported.
        frontier: Also repair at several values of epsilon: a usual range, or those listed.
        sample: For a table that is read in blocks, about how many rows the edits are chosen on.
            The audits before and after are of all rows.
        max_loss: With a label, the share of the model's lift over chance that may be lost. Past it,
            no model is handed over, and `prices` says what each finding costs. 1 allows any loss.
        test: A separate table on which the cost is measured. No rows are then held out.
        keep_volume: Move the intercept so that the model's own cut-off selects as many as before.
    """
    names, settings = requested(protected, options)
    own = RepairOptions(
        refit=bool(refit),
        holdout=holdout if test is None else 0,
        sample=sample,
        max_loss=max_loss,
        keep_volume=bool(keep_volume),
    )
    epsilons = epsilons_of(frontier)
    with open_auditor(model, data, names, settings, test) as auditor:
        start = Start.of(auditor, own.sample)
        if own.keep_volume:
            require_movable_level(start.at_hand.program)
        goal = Goal.of(start.at_hand.context, start.auditor.labels, own.holdout)
        rows = CostRows.of(start, goal, test)
        if epsilons:
            return swept(start, goal, rows, own, epsilons)
        return result_of(start, repaired(start, goal, own), goal, rows, own)

"""From where a repair began and ended, to its result."""

from typing import Any

import numpy as np

from proxylens.edits.costs import PERFORMANCE_COLUMNS, RATE_COLUMNS
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Edit, Repaired, Reviser
from proxylens.edits.pricing import PRICE_COLUMNS, CostRows
from proxylens.edits.result import Repair
from proxylens.edits.settings import RepairSettings
from proxylens.edits.start import Start
from proxylens.edits.writing import FileWriter
from proxylens.errors import quote
from proxylens.program import Program
from proxylens.proxies.conclusion import accepted_directly, concluded
from proxylens.report.result import table_of


def result_of(
    start: Start, end: Repaired, goal: Goal, rows: CostRows, settings: RepairSettings
) -> Repair:
    original, auditor, task = start.at_hand, start.hand_auditor, start.at_hand.task
    model = end.at_hand.model.model if end.edits else original.model.copy()
    costs = rows.costs(end.at_hand.program, end.at_hand.run)
    warnings = costs.warnings(task.named)
    if sole := end.on_all.context.sole_decision:
        warnings.insert(0, _constant_warning(sole[0], edited=bool(end.edits)))
    written_back = isinstance(model, Program) == isinstance(original.model.model, Program)
    if not written_back:
        warnings.append(
            f"A {original.model.kind} cannot hold this repair. The model that is returned is a "
            "proxylens Program, which predicts in Python and cannot be saved."
        )
    before = concluded(start.auditor, start.on_all)
    after = concluded(start.auditor, end.on_all) if end.edits else before
    warnings += filter(None, [accepted_directly(after.accepted), *rows.notes])
    if goal.misleading and end.refitted and end.edits:
        warnings.append("The label leans against the model, so the refit kept to its own scores.")
    limited = goal.labelled and settings.max_loss < 1 and bool(end.edits) and not sole
    too_costly, prices = limited and bool(costs.lost > settings.max_loss), []
    if too_costly:
        prices = rows.prices(
            before.findings, Reviser(start, goal, settings), original.detections[0]
        )
        warnings.insert(0, _cost_warning(costs.lost, settings.max_loss, rows.goal is goal))
    elif limited and np.isnan(costs.lost):
        warnings.append(
            "The limit on the cost (--max-loss) could not be checked: on these rows the "
            "original does no better than chance. See that the label has both outcomes."
        )
    edits = [{"step": step} | edit._asdict() for step, edit in enumerate(end.edits, 1)]
    return Repair(
        model=None if too_costly else model,
        edits=table_of(edits, ("step", *Edit._fields)),
        before=before,
        after=after,
        performance=table_of(costs.performance, PERFORMANCE_COLUMNS),
        rates=table_of(costs.rates, RATE_COLUMNS),
        warnings=warnings,
        constant=bool(sole),
        too_costly=too_costly,
        lift_lost=costs.lost if goal.labelled else float("nan"),
        prices=table_of(prices, PRICE_COLUMNS),
        written_back=written_back,
        _epsilon=start.epsilon,
        _settings=_shown_settings(start, end, goal, rows, settings)
        | {"threshold_at_equal_volume": costs.threshold},
        _writer=FileWriter(auditor, end.at_hand.model, end.at_hand.run),
        _inputs=tuple(auditor.paths.values()),
    )


def _cost_warning(lost: float, most: float, same_table: bool) -> str:
    warning = (
        f"Removing every proxy loses {lost:.1%} of the model's predictive power, and at most "
        f"{most:.1%} may be lost. No model is handed over. Accept a finding in the policy, or raise "
        "that limit (--max-loss)."
    )
    flattered = (
        " If the model was trained on these rows, the loss is overstated: give a test table."
    )
    return warning + flattered if same_table else warning


def _constant_warning(decision: object, edited: bool) -> str:
    fault = f"gives every row {quote(decision)}. That is not a usable model."
    if not edited:
        return f"The model {fault}"
    return (
        f"The repair could only end in a model that {fault} Accept a proxy in the policy, "
        "or count only stronger ones (--epsilon, --delta)."
    )


def _shown_settings(
    start: Start, end: Repaired, goal: Goal, rows: CostRows, settings: RepairSettings
) -> dict[str, Any]:
    task, at_hand = start.at_hand.task, len(start.at_hand.run.frame)
    return {
        "label": start.auditor.settings.label,
        "refit": end.refitted,
        "holdout": settings.holdout,
        "outcome": None if task.regression else task.outcomes[task.target],
        "rows_sampled": None if at_hand == start.auditor.data.summary["rows"] else at_hand,
        "rows_fitted": len(goal.fit),
        "max_loss": settings.max_loss,
        "keep_volume": settings.keep_volume,
        "test": rows.goal is not goal,
        "rows_reported": len(rows.goal.held),
        "rows_rated": len(rows.goal.rated),
    }

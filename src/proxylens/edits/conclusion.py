"""From where a repair began and ended, to its result."""

from dataclasses import replace
from math import isnan, nan

from proxylens.edits.costs import CostRows
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Repaired, Reviser
from proxylens.edits.promises import missed_volumes
from proxylens.edits.result import Repair
from proxylens.edits.start import FileWriter, Start
from proxylens.errors import InputError, quote
from proxylens.options import RepairCall
from proxylens.program import Program
from proxylens.proxies.conclusion import accepted_directly, concluded
from proxylens.results.repair import RepairSettings, RepairSummary
from proxylens.text import Label, Text, public, run_on, say

_MISLEADING = say("The label leans against the model, so the refit kept to its own scores.")


def result_of(
    start: Start, end: Repaired, goal: Goal, rows: CostRows, options: RepairCall
) -> Repair:
    """The repaired model, with both audits and what the repair cost. A costly one is not handed over."""
    original, auditor = start.at_hand, start.hand_auditor
    model = end.at_hand.model.model if end.edits else original.model.copy()
    costs = rows.costs(end.at_hand.program, end.at_hand.run)
    warnings = costs.warnings(original.task.named)
    if sole := end.on_all.context.sole_decision:
        warnings.insert(0, _constant_warning(sole[0], edited=bool(end.edits)))
    written_back = isinstance(model, Program) == isinstance(original.model.model, Program)
    if not written_back:
        warnings.append(
            say(
                "A {} cannot hold this repair. The model that is returned is a proxylens Program, "
                "which predicts in Python and cannot be saved.",
                public(original.model.kind),
            )
        )
    before = concluded(start.auditor, start.on_all)
    after = concluded(start.auditor, end.on_all) if end.edits else before
    warnings += [*accepted_directly(after.accepted), *rows.notes]
    if goal.misleading and end.refitted and end.edits:
        warnings.append(_MISLEADING)
    warnings += missed_volumes(start.on_all, end.on_all) if start.keep_volume else []
    limited = goal.labelled and options.max_loss < 1 and bool(end.edits) and not sole
    too_costly, prices = limited and bool(costs.lost > options.max_loss), []
    if too_costly:
        prices = rows.prices(before.findings, Reviser(start, goal), original.detections[0])
        warnings.insert(0, _cost_warning(costs.lost, options.max_loss, rows.goal is goal))
    elif limited and isnan(costs.lost):
        raise InputError(
            "The limit on the cost could not be checked: on the held-out rows the original does no "
            "better than chance. See that the label has both outcomes, or give --max-loss 1."
        )
    task, at_hand = start.at_hand.task, len(start.at_hand.run.frame)
    settings = RepairSettings(
        label=start.auditor.settings.label,
        refit=end.refitted,
        holdout=options.holdout,
        outcome=None if task.regression else task.outcomes[task.target],
        rows_sampled=None if at_hand == start.auditor.data.record.rows else at_hand,
        rows_fitted=len(goal.fit),
        max_loss=options.max_loss,
        keep_volume=start.keep_volume,
        test=rows.goal is not goal,
        rows_reported=len(rows.goal.held),
        rows_rated=len(rows.goal.rated),
        threshold_at_equal_volume=costs.threshold,
    )
    summary = RepairSummary(
        verdict=after.verdict,
        edits=tuple(replace(edit, step=step) for step, edit in enumerate(end.edits, 1)),
        before=before,
        after=after,
        performance=tuple(costs.performance),
        rates=tuple(costs.rates),
        warnings=tuple(warnings),
        constant=bool(sole),
        too_costly=too_costly,
        lift_lost=costs.lost if goal.labelled else nan,
        prices=tuple(prices),
        written_back=written_back,
        settings=settings,
        inputs=rows.inputs,
        census=before.census,
    )
    writer = FileWriter(auditor, end.at_hand.model, end.at_hand.run)
    return Repair(summary, None if too_costly else model, writer, list(auditor.paths.values()))


def _cost_warning(lost: float, most: float, same_table: bool) -> Text:
    warning = say(
        "Removing every proxy loses {:.1%} of the model's predictive power, and at most {:.1%} may "
        "be lost. No model is handed over. Accept a finding in the policy, or raise that limit "
        "(--max-loss).",
        lost,
        most,
    )
    flattered = say(
        "If the model was trained on these rows, the loss is overstated: give a test table."
    )
    return run_on([warning, flattered]) if same_table else warning


def _constant_warning(decision: Label, edited: bool) -> Text:
    fault = say("gives every row {}. That is not a usable model.", public(quote(decision)))
    if not edited:
        return say("The model {}", fault)
    return say(
        "The repair could only end in a model that {} Accept a proxy in the policy, or count only "
        "stronger ones (--epsilon, --delta).",
        fault,
    )

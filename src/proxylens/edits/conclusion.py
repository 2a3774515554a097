"""From where a repair began and ended, to its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from math import isnan, nan

from proxylens.edits.costs import CostRows, Figures
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Repaired, Reviser
from proxylens.edits.promises import missed_volumes
from proxylens.edits.result import NewModel, Repair
from proxylens.edits.start import Start
from proxylens.errors import InputError, quote
from proxylens.options import RepairCall
from proxylens.privacy import too_few
from proxylens.program import Program, Task
from proxylens.proxies.conclusion import accepted_directly, concluded, ranked_findings
from proxylens.results.audit import Finding
from proxylens.results.repair import Performance, Price, RateChange, RepairSettings, RepairSummary
from proxylens.text import Label, Text, at_most, group_figure, public, run_on, say, total_figure
from proxylens.words import group_name, percent

_NAMED_GROUPS = 6
_MOST_PRICED = 10
_MISLEADING = say("The label leans against the model, so the refit kept to its own scores.")


def result_of(
    start: Start, end: Repaired, goal: Goal, rows: CostRows, options: RepairCall
) -> Repair:
    """The repaired model, with both audits and what the repair cost. A costly one is not handed over."""
    original, task = start.at_hand, start.at_hand.task
    new = NewModel.of(start, end.at_hand, copy=not end.edits)
    figures = rows.figures(end.at_hand.program, end.at_hand.run if rows.goal is goal else None)
    performance, rates = _performance(rows, figures), rows.rates(figures)
    lost, warnings = rows.lift_lost(figures), list(_moves(task, performance[2], rates))
    if sole := end.on_all.context.sole_decision:
        warnings.insert(0, _constant_warning(sole[0], edited=bool(end.edits)))
    written_back = isinstance(new.model, Program) == isinstance(original.model.model, Program)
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
    too_costly, prices = limited and bool(lost > options.max_loss), []
    if too_costly:
        alone = islice(each_finding_alone(start, Reviser(start, goal)), _MOST_PRICED)
        prices = [_price(finding, rows, rows.figures(program)) for finding, program in alone]
        warnings.insert(0, _cost_warning(lost, options.max_loss, rows.goal is goal))
    elif limited and isnan(lost):
        raise InputError(
            "The limit on the cost could not be checked: on the held-out rows the original does no "
            "better than chance. See that the label has both outcomes, or give --max-loss 1."
        )
    at_hand = len(original.run.frame)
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
        threshold_at_equal_volume=figures.threshold,
    )
    summary = RepairSummary(
        verdict=after.verdict,
        edits=tuple(replace(edit, step=step) for step, edit in enumerate(end.edits, 1)),
        before=before,
        after=after,
        performance=tuple(performance),
        **vars(rows.change(figures)),
        rates=tuple(rates),
        swaps=tuple(rows.swaps("repair", figures)),
        warnings=tuple(warnings),
        constant=bool(sole),
        too_costly=too_costly,
        lift_lost=lost if goal.labelled else nan,
        prices=tuple(prices),
        written_back=written_back,
        settings=settings,
        inputs=rows.inputs,
        census=before.census,
    )
    return Repair(summary, None if too_costly else new, list(start.auditor.paths.values()))


def each_finding_alone(start: Start, reviser: Reviser) -> Iterator[tuple[Finding, Program]]:
    """The original with all use of one finding's columns removed, and refitted. The largest is first."""
    by_columns: dict[tuple[str, ...], Finding] = {}
    for finding in ranked_findings(start.on_all, "witness"):
        by_columns.setdefault(finding.columns, finding)
    for columns, finding in by_columns.items():
        if (program := reviser.without(start.at_hand.detections[0], columns)) is not None:
            yield finding, program


def _price(finding: Finding, rows: CostRows, figures: Figures) -> Price:
    rates = {row.group: row for row in rows.rates(figures) if row.protected == finding.protected}
    group, reference = (rates.get(label) for label in (finding.group, finding.reference))  # type: ignore[arg-type]
    return Price(
        protected=finding.protected,
        columns=finding.columns,
        lift_lost=rows.lift_lost(figures),
        group=finding.group,
        reference=finding.reference,
        ratio_before=group.before / (reference.before or nan) if group and reference else nan,
        ratio=group.after / (reference.after or nan) if group and reference else nan,
    )


def _performance(rows: CostRows, repaired: Figures) -> Sequence[Performance]:
    goal = rows.goal
    names = ["accuracy" if goal.labelled else "agreement", "auc", "approval_rate"]
    if goal.quantity and not goal.original.outcomes:
        names = [goal.quantity.loss_name, "r2", "mean_output"]
    old, new = ((model.fit, model.ranking, model.volume) for model in (rows.original, repaired))
    return [
        Performance(measure=name, before=before, after=after, after_at_equal_volume=equal)
        for name, (before, _), (after, equal) in zip(names, old, new, strict=True)
    ]


def _moves(task: Task, volume: Performance, rates: Mapping[RateChange, bool]) -> Iterator[Text]:
    """Warnings on a large change of volume, and on the groups that are or may be worse off."""
    subject = say("mean output") if task.regression else say("approval rate")
    if not (task.regression or task.named):
        subject = say("share with the outcome {}", public(quote(task.outcomes[task.target])))

    def move(row: Performance | RateChange) -> Text:
        if task.regression:
            return say("{:.4g} to {:.4g}", row.before, row.after)
        return say("{} to {}", percent(row.before), percent(row.after))

    def loss(row: RateChange) -> float:
        lost = (row.before - row.after) * row.n * (-1 if task.regression and not task.target else 1)
        return lost if task.named else abs(lost)

    if abs(volume.after - volume.before) > abs(volume.before) / 5:
        yield say("The {} moves by over a fifth, from {}.", subject, total_figure(move(volume)))
    moved = (row for row, is_sure in rates.items() if is_sure and loss(row) > 0)
    changes = [
        say(
            "{} ({})",
            group_name(row.protected, row.group),
            group_figure(row.protected, row.group, move(row)),
        )
        for row in sorted(moved, key=loss, reverse=True)
        if not too_few(row.n)
    ]
    if changes and task.named:
        yield say("Worse off, by the {}: {}.", subject, at_most(changes, _NAMED_GROUPS))
    elif changes:
        yield say(
            "A group may be worse off: the {} moves for {}. Name the favorable outcome to be told "
            "which.",
            subject,
            at_most(changes, _NAMED_GROUPS),
        )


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

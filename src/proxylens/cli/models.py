"""The commands that look inside a model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import proxylens
from proxylens.cli.options import (
    Auditing,
    DataFile,
    DataFiles,
    Editing,
    Favorable,
    Label,
    LabelFavorable,
    ModelFile,
    PolicyFile,
    Reading,
    Seed,
    given,
    names,
)
from proxylens.cli.output import STATUSES, Outputs, command_without, say, working
from proxylens.errors import InputError
from proxylens.files import check_output

_AUDITING, _EDITING = Auditing(), Editing()


def audit(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    auditing: Auditing = _AUDITING,
    review: bool = False,
    baseline: Path | None = None,
    outputs: Outputs = Outputs(),
) -> int:
    """Find the parts of a model that stand in for a protected attribute.

    DATA holds the model's inputs and the protected attribute. With --favorable, findings say whom
    they help. With --label, the model's level is checked against that of the true outcomes.

    Parameters
    ----------
    review
        Step through the findings, and add each one that you accept to the --policy file.
    baseline
        The --json of an earlier audit. Shows which findings are new, gone or stronger.
    """
    policy = auditing.criteria.policy
    outputs.check([model, data, policy, baseline])
    options = auditing.options()

    def run() -> Any:
        unwritten = review and policy and not policy.exists()
        with working():
            return proxylens.audit(
                model,
                data,
                baseline=baseline,
                **options | ({"policy": None} if unwritten else {}),
            )

    if not review:
        return outputs.report(run())
    if policy is None:
        raise InputError("--review needs --policy FILE to record judgements in. It may be new.")
    from proxylens.cli.review import review as step_through

    check_output(policy, [model, data])
    return outputs.report(step_through(run, policy, [model, data]))


def repair(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    auditing: Auditing = _AUDITING,
    editing: Editing = _EDITING,
    holdout: float = 0.25,
    frontier: bool = False,
    max_loss: float | None = None,
    keep_volume: bool = False,
    outputs: Outputs = Outputs(),
) -> int:
    """Edit the proxies out of a model, and write it back in its own format.

    DATA holds the model's inputs and the protected attribute. Without --label, the original
    decisions are the goal. With --favorable, the report says who is worse off.

    Parameters
    ----------
    holdout
        The share of rows that chooses nothing, and on which the cost is reported.
    frontier
        Also repair at several values of epsilon, and tabulate what each costs.
    max_loss
        With --label, the share of the model's lift over chance that may be lost. Past it, no model is
        written. The default is a third, and 1 allows any loss.
    keep_volume
        Move the intercept so that the model's own cut-off selects as many people as before.
    """
    output, options = editing.output, _checked_options(model, data, auditing, editing, outputs)
    with working():
        result = proxylens.repair(
            model,
            data,
            holdout=holdout,
            frontier=frontier,
            keep_volume=keep_volume,
            **given(max_loss=max_loss),
            **options,
        )
        usable = result.written_back and not (result.constant or result.too_costly)
        if output and usable:
            result.save(output)
    outputs.report(result)
    if not usable:
        say("No model was written.")
        return STATUSES["inconclusive"]
    say(
        f"Wrote {output}, after reloading and checking it."
        if output
        else "No model was written: name one with --output."
    )
    return 0


def _checked_options(
    model: Path, data: Path, auditing: Auditing, editing: Editing, outputs: Outputs
) -> dict[str, Any]:
    """Those of a command that writes a model, once its outputs are known to be allowed."""
    # Imported here, so that --help loads no library.
    from proxylens.formats.storage import FITTED_SUFFIXES

    output = editing.output
    outputs.check([model, data, auditing.criteria.policy, editing.test], (output,))
    if output and output.suffix.lower() not in (model.suffix.lower(), *FITTED_SUFFIXES):
        raise InputError(f'The repaired model keeps its format. End --output in "{model.suffix}".')
    return auditing.options() | editing.options()


def alternatives(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    auditing: Auditing = _AUDITING,
    ratio: float | None = None,
    max_auc_loss: float | None = None,
    editing: Editing = _EDITING,
    choose: str | None = None,
    outputs: Outputs = Outputs(),
) -> int:
    """Search for a model that is nearly as good and has a smaller gap.

    It needs --label and --favorable. The status is 3 if no model reaches the ratio.

    Parameters
    ----------
    ratio
        The ratio that every group is to reach. The default is --tau.
    max_auc_loss
        The most AUC that the chosen model may lose. The default is 0.02.
    choose
        The name of a model in the report, to be written even if it does not qualify.
    """
    output, options = editing.output, _checked_options(model, data, auditing, editing, outputs)
    options |= given(ratio=ratio, max_auc_loss=max_auc_loss)
    with working():
        result = proxylens.alternatives(model, data, **options)
        result = result.at(choose) if choose else result
        # The page has a command for each model. A cluster's address is no part of the result.
        command = command_without("--choose", "--output", "--json", "--html", "--scheduler")
        result._whole = replace(result._whole, command=tuple(command))
        reached = result.verdict == "reached"
        if written := output if reached or choose else None:
            result.save(written)
    outputs.report(result)
    say(
        f"Wrote {written}, after reloading and checking it."
        if written
        else "No model was written. To write one, give --output and --choose."
    )
    return 0 if reached else STATUSES["inconclusive"]


def influence(
    model: Path,
    data: DataFile,
    /,
    *,
    label: Label = None,
    favorable: Favorable = None,
    label_favorable: LabelFavorable = None,
    policy: PolicyFile = None,
    columns: list[str] | None = None,
    metric: Literal["accuracy", "balanced_accuracy"] = "accuracy",
    levels: int = 10,
    bins: Literal["deciles", "paper"] = "deciles",
    seed: Seed = None,
    jobs: int | None = None,
    reading: Reading = Reading(),
    outputs: Outputs = Outputs(),
) -> int:
    """Measure, from the outside, how much any model relies on each column or its traces.

    DATA holds the model's inputs and any other columns to audit. Without --label, the score is
    agreement with the model.

    Parameters
    ----------
    model
        A file with anything that predicts.
    columns
        The columns to audit, separated by commas. The default is all but the label.
    metric
        How predictions are scored.
    levels
        How many steps each curve takes from no obscuring to full.
    bins
        paper bins numbers as published, which has a much higher noise floor.
    jobs
        How many columns to audit at once. The default is one for each core.
    """
    outputs.check([model, data, policy])
    options = given(metric=metric, levels=levels, bins=bins, seed=seed, **reading.options())
    options |= given(favorable=favorable, label_favorable=label_favorable, policy=policy)
    with working():
        result = proxylens.indirect_influence(
            model, data, label, columns=names(columns), jobs=jobs, **options
        )
    return outputs.report(result)

"""The commands that look inside a model."""

from pathlib import Path
from typing import Any, Literal

import proxylens
from proxylens.cli.options import (
    Criteria,
    DataFile,
    DataFiles,
    Deployment,
    Favorable,
    Label,
    ModelFile,
    Output,
    Population,
    Protected,
    Reading,
    Refit,
    Sample,
    Seed,
    Streaming,
    Test,
    audit_options,
    given,
    names,
)
from proxylens.cli.output import STATUSES, Outputs, command_without, say, working
from proxylens.errors import InputError
from proxylens.files import check_output
from proxylens.streams import SAMPLE_ROWS


def audit(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    protected: Protected = None,
    favorable: Favorable = None,
    label: Label = None,
    review: bool = False,
    baseline: Path | None = None,
    criteria: Criteria = Criteria(),
    reading: Reading = Reading(),
    deployment: Deployment = Deployment(),
    population: Population = Population(),
    streaming: Streaming = Streaming(),
    outputs: Outputs = Outputs(),
) -> int:
    """Find the pieces of a model that stand in for a protected attribute.

    DATA holds the model's inputs and the protected attribute. With --favorable, findings say whom
    they help. With --label, the model's level is checked against that of the true outcomes.

    Parameters
    ----------
    review
        Step through the findings, and add each one that you accept to the --policy file.
    baseline
        The --json of an earlier audit. Shows which findings are new, gone or stronger.
    """
    outputs.check([model, data, criteria.policy, baseline])
    options = audit_options(favorable, label, criteria, reading, deployment, population, streaming)

    def run() -> Any:
        unwritten = review and criteria.policy and not criteria.policy.exists()
        with working():
            return proxylens.audit(
                model,
                data,
                names(protected),
                baseline=baseline,
                **options | ({"policy": None} if unwritten else {}),
            )

    if not review:
        return outputs.report(run())
    if criteria.policy is None:
        raise InputError("--review needs --policy FILE to record judgements in. It may be new.")
    from proxylens.cli.review import review as step_through

    check_output(criteria.policy, [model, data])
    return outputs.report(step_through(run, criteria.policy, [model, data]))


def repair(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    protected: Protected = None,
    label: Label = None,
    favorable: Favorable = None,
    output: Output = None,
    refit: Refit = True,
    holdout: float = 0.25,
    frontier: bool = False,
    sample: Sample = SAMPLE_ROWS,
    max_loss: float | None = None,
    test: Test = None,
    keep_volume: bool = False,
    criteria: Criteria = Criteria(),
    reading: Reading = Reading(),
    deployment: Deployment = Deployment(),
    population: Population = Population(),
    streaming: Streaming = Streaming(),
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
    outputs.check([model, data, criteria.policy, test], (output,))
    _check_ending(model, output)
    options = audit_options(favorable, label, criteria, reading, deployment, population, streaming)
    with working():
        result = proxylens.repair(
            model,
            data,
            names(protected),
            refit=refit,
            holdout=holdout,
            frontier=frontier,
            sample=sample,
            keep_volume=keep_volume,
            **given(max_loss=max_loss, test=test),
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


def _check_ending(model: Path, output: Path | None) -> None:
    # Imported here, so that --help loads no library.
    from proxylens.formats.storage import FITTED_SUFFIXES

    if output and output.suffix.lower() not in (model.suffix.lower(), *FITTED_SUFFIXES):
        raise InputError(f'The repaired model keeps its format. End --output in "{model.suffix}".')


def alternatives(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    protected: Protected = None,
    label: Label = None,
    favorable: Favorable = None,
    ratio: float | None = None,
    max_auc_loss: float | None = None,
    output: Output = None,
    choose: str | None = None,
    test: Test = None,
    refit: Refit = True,
    sample: Sample = SAMPLE_ROWS,
    criteria: Criteria = Criteria(),
    reading: Reading = Reading(),
    deployment: Deployment = Deployment(),
    population: Population = Population(),
    streaming: Streaming = Streaming(),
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
    outputs.check([model, data, criteria.policy, test], (output,))
    _check_ending(model, output)
    options = audit_options(favorable, label, criteria, reading, deployment, population, streaming)
    options |= given(ratio=ratio, max_auc_loss=max_auc_loss, test=test, refit=refit, sample=sample)
    with working():
        result = proxylens.alternatives(model, data, names(protected), **options)
        result = result.at(choose) if choose else result
        # The page has a command for each model. A cluster's address is no part of the result.
        result._remark(
            command=command_without("--choose", "--output", "--json", "--html", "--scheduler")
        )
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
    outputs.check([model, data])
    options = given(metric=metric, levels=levels, bins=bins, seed=seed, **reading.options())
    with working():
        result = proxylens.indirect_influence(
            model, data, label, columns=names(columns), jobs=jobs, **options
        )
    return outputs.report(result)

"""The commands that look inside a model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import proxylens
from proxylens.cli.flags import DataFile, DataFiles, ModelFile, offers
from proxylens.cli.output import STATUSES, Reports, command_without, say, working
from proxylens.errors import InputError
from proxylens.files import check_output
from proxylens.options import AlternativesCall, AuditCall, InfluenceCall, RepairCall

if TYPE_CHECKING:
    from proxylens.proxies.result import Audit

NewModel = Annotated[
    Path | None, Parameter(help="Where to write the new model. Without it, there is only a report.")
]


@offers(AuditCall)
def audit(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    review: bool = False,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Find the parts of a model that stand in for a protected attribute.

    DATA holds the model's inputs and the protected attribute. With --favorable, findings say whom
    they help. With --label, the model's level is checked against that of the true outcomes.

    Parameters
    ----------
    review
        Step through the findings, and add each one that you accept to the --policy file.
    """
    policy = options.pop("policy", None)
    reports.check([model, data, policy, options.get("baseline")])

    def run() -> "Audit":
        unwritten = review and not policy.exists()
        with working():
            return proxylens.audit(model, data, policy=None if unwritten else policy, **options)

    if not review:
        return reports.deliver(run())
    if policy is None:
        raise InputError("--review needs --policy FILE to record judgements in. It may be new.")
    from proxylens.cli.review import review as step_through

    check_output(policy, [model, data])
    return reports.deliver(step_through(run, policy, [model, data]))


@offers(RepairCall)
def repair(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    output: NewModel = None,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Edit the proxies out of a model, and write it back in its own format.

    DATA holds the model's inputs and the protected attribute. Without --label, the original
    decisions are the goal. With --favorable, the report says who is worse off.
    """
    reports.check([model, data, options.get("policy"), options.get("test")], (output,))
    _check_format(model, output)
    with working():
        result = proxylens.repair(model, data, **options)
        usable = result.written_back and not (result.constant or result.too_costly)
        if output and usable:
            result.save(output)
    reports.deliver(result)
    if not usable:
        say("No model was written.")
        return STATUSES["inconclusive"]
    say(
        f"Wrote {output}, after reloading and checking it."
        if output
        else "No model was written: name one with --output."
    )
    return 0


def _check_format(model: Path, output: Path | None) -> None:
    # Imported here, so that --help loads no library.
    from proxylens.formats.storage import FITTED_SUFFIXES

    if output and output.suffix.lower() not in (model.suffix.lower(), *FITTED_SUFFIXES):
        raise InputError(f'The repaired model keeps its format. End --output in "{model.suffix}".')


@offers(AlternativesCall)
def alternatives(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    output: NewModel = None,
    choose: str | None = None,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Search for a model that is nearly as good and has a smaller gap.

    It needs --label and --favorable. The status is 3 if no model reaches the ratio.

    Parameters
    ----------
    choose
        The name of a model in the report, to be written even if it does not qualify.
    """
    reports.check([model, data, options.get("policy"), options.get("test")], (output,))
    _check_format(model, output)
    with working():
        result = proxylens.alternatives(model, data, **options)
        result = result.at(choose) if choose else result
        # The page has a command for each model. A cluster's address is no part of the result.
        command = command_without("--choose", "--output", "--json", "--html", "--scheduler")
        result._whole = replace(result._whole, command=tuple(command))
        reached = result.verdict == "reached"
        if written := output if reached or choose else None:
            result.save(written)
    reports.deliver(result)
    say(
        f"Wrote {written}, after reloading and checking it."
        if written
        else "No model was written. To write one, give --output and --choose."
    )
    return 0 if reached else STATUSES["inconclusive"]


@offers(InfluenceCall)
def influence(
    model: Path, data: DataFile, /, *, reports: Reports = Reports(), **options: Any
) -> int:
    """Measure, from the outside, how much any model relies on each column or its traces.

    DATA holds the model's inputs and any other columns to audit. Without --label, the score is
    agreement with the model.

    Parameters
    ----------
    model
        A file with anything that predicts.
    """
    reports.check([model, data, options.get("policy")])
    with working():
        result = proxylens.indirect_influence(model, data, **options)
    return reports.deliver(result)

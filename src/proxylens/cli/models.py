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
from proxylens.options import BLOCK_ROWS, AlternativesCall, AuditCall, InfluenceCall, RepairCall

if TYPE_CHECKING:
    from proxylens.proxies.result import Audit

NewModel = Annotated[
    Path | None, Parameter(help="Where to write the new model. Without it, there is only a report.")
]
SecondModel = Annotated[
    Path | None, Parameter(help="With --times and --output, where to write the second new model.")
]
ChangedRows = Annotated[
    Path | None,
    Parameter(
        help="With --output, where to list the rows whose decision the new model changes, counted "
        "from 1. Only you can read this file."
    ),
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
    """Find the parts of a model that track a protected attribute.

    DATA holds the model's inputs and the protected attribute. With --favorable, findings say whom
    they help. With --label, the model's level is checked against that of the true outcomes.

    Parameters
    ----------
    review
        Step through the findings, and add each one that you accept to the --policy file.
    """
    policy = options.pop("policy", None)
    inputs = [model, data, *filter(None, [options.get("times")])]
    reports.check([*inputs, policy, options.get("baseline")])

    def run() -> "Audit":
        unwritten = review and not policy.exists()
        with working():
            return proxylens.audit(model, data, policy=None if unwritten else policy, **options)

    if not review:
        return reports.deliver(run())
    if policy is None:
        raise InputError("--review needs --policy FILE to record judgements in. It may be new.")
    from proxylens.cli.review import review as step_through

    check_output(policy, inputs)
    return reports.deliver(step_through(run, policy, inputs))


@offers(RepairCall)
def repair(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    output: NewModel = None,
    times_output: SecondModel = None,
    changed: ChangedRows = None,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Edit the proxies out of a model, and write it back in its own format.

    DATA holds the model's inputs and the protected attribute. Without --label, the original
    decisions are the goal. With --favorable, the report says who is worse off.
    """
    _check_outputs([model], data, options, (output, times_output, changed), reports)
    with working():
        result = proxylens.repair(model, data, **options)
        usable = result.written_back and not (result.constant or result.too_costly)
        if written := output if usable else None:
            result.save(written, changed, times_output)
    reports.deliver(result)
    _say_written(written, times_output, "Name one with --output." if usable else "")
    return 0 if usable else STATUSES["inconclusive"]


def _check_outputs(
    models: list[Path],
    data: Path,
    options: dict[str, Any],
    outputs: tuple[Path | None, Path | None, Path | None],
    reports: Reports,
) -> None:
    """Refuse, before any work, an --output, --times-output or --changed that could not be written."""
    # Imported here, so that --help loads no library.
    from proxylens.edits.result import NOT_READ_WHOLE
    from proxylens.formats.storage import FITTED_SUFFIXES
    from proxylens.streams.opening import opened

    (output, second, changed), times = outputs, options.get("times")
    reports.check([*models, times, data, options.get("policy"), options.get("test")], outputs)
    if bool(second) != bool(times and output):
        raise InputError("With --times, give both --output and --times-output, or neither.")
    for flag, new, old in (("--output", output, models), ("--times-output", second, [times])):
        suffixes = [model.suffix.lower() for model in old if model]
        if new and len(set(suffixes)) > 1 and new.suffix.lower() != ".skops":
            raise InputError(f'The formats differ. End {flag} in ".skops", or give --choose.')
        if new and new.suffix.lower() not in (*suffixes, *FITTED_SUFFIXES):
            raise InputError(f'The new model keeps its format. End {flag} in "{suffixes[0]}".')
    if changed and not output:
        raise InputError("--changed is of the model that is written. Name that with --output.")
    if changed:
        with opened(data, None, options.get("block_rows", BLOCK_ROWS)) as stream:
            if stream or options.get("scheduler"):
                raise InputError(NOT_READ_WHOLE)


def _say_written(model: Path | None, second: Path | None, advice: str) -> None:
    unwritten = f"No model was written. {advice}".strip()
    files, them = (f"{model} and {second}", "them") if second else (model, "it")
    say(f"Wrote {files}, after reloading and checking {them}." if model else unwritten)


@offers(AlternativesCall)
def alternatives(
    model: ModelFile,
    data: DataFiles,
    /,
    *,
    output: NewModel = None,
    times_output: SecondModel = None,
    changed: ChangedRows = None,
    choose: str | None = None,
    challenger: Annotated[list[Path] | None, Parameter(negative=())] = None,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Search for a model that is nearly as good and has a smaller gap.

    It needs --label and --favorable. The status is 3 if no model reaches the ratio.

    Parameters
    ----------
    choose
        The name of a model in the report, to be written even if it does not qualify.
    challenger
        A model file of your own, to be judged as the others are. Repeat it for several.
    """
    files, outputs = challenger or [], (output, times_output, changed)
    challengers = {file.name: file for file in files}
    reports.check([model, *files], outputs)
    possible = [challengers.get(choose, model)] if choose else [model, *files]
    _check_outputs(possible, data, options, outputs, reports)
    if len(challengers) < len(files):
        raise InputError("Two challengers' files have the same name. Rename one.")
    with working():
        result = proxylens.alternatives(model, data, challengers=challengers, **options)
        result = result.at(choose) if choose else result
        # The page has a command for each model. A cluster's address is no part of the result.
        flags = "--output", "--times-output", "--changed", "--json", "--html"
        command = command_without("--choose", "--scheduler", *flags)
        result._whole = replace(result._whole, command=tuple(command))
        reached = result.verdict == "reached"
        # A challenger is the whole price, in one file.
        second = None if result.chosen in challengers else times_output
        if written := output if (reached or choose) and result.writable else None:
            result.save(written, changed, second)
    reports.deliver(result)
    advice = "To write one, give --output and --choose."
    _say_written(written, second, advice if result.writable else f"Use {result.chosen} as it is.")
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

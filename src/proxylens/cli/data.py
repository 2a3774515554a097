"""The commands that need only a table."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import proxylens
from proxylens.cli.flags import DataFile, DataFiles, offers, split_names
from proxylens.cli.output import Reports, say, working
from proxylens.errors import InputError
from proxylens.options import CertifyCall, EstimateCall, ImpactCall, Preset
from proxylens.policy import preset_file, reviewed

_FITTING = ("protected", "groups", "unknown", "missing")
"""The options of a data repair that a policy can give."""


@offers(ImpactCall)
def impact(
    data: DataFiles, /, *, csv: Path | None = None, reports: Reports = Reports(), **options: Any
) -> int:
    """Compare each group's rate of the favorable outcome with a reference group's.

    Parameters
    ----------
    csv
        Write the table of ratios, or with --nyc those tables, to this CSV file.
    """
    reports.check([data, options.get("policy")], (csv,))
    if len(options.get("favorable", ())) == 1:
        (options["favorable"],) = options["favorable"]
    if "cutoff" in options:
        options["threshold"] = options.get("threshold", []) + options.pop("cutoff")
    with working():
        result = proxylens.impact(data, **options)
    if csv:
        result.to_csv(csv)
    return reports.deliver(result)


@offers(EstimateCall)
def estimate(
    data: DataFiles, /, *, output: Path, reports: Reports = Reports(), **options: Any
) -> int:
    """Estimate each row's race from its surname and place (BISG), and its sex from its first name.

    Parameters
    ----------
    output
        Where to write the same rows, with a column of probabilities for each group.
    """
    from proxylens.tables.write import check_table_name

    check_table_name(output)
    tables = [path for name in options if name.endswith("_table") for path in options[name]]
    reports.check([data, *tables], (output,))
    with working():
        result = proxylens.estimate_groups(data, **options)
        result.save(output)
    return reports.deliver(result)


def preset(name: Preset, /) -> int:
    """Print the options of a --preset, as a policy file that you can edit and give to --policy."""
    say(*preset_file(name).read_text(encoding="utf-8").splitlines())
    return 0


@offers(CertifyCall)
def certify(data: DataFile, /, *, reports: Reports = Reports(), **options: Any) -> int:
    """Test whether the data hides each group well enough to rule out disparate impact."""
    reports.check([data, options.get("policy")])
    with working():
        result = proxylens.certify(data, **options)
    return reports.deliver(result)


@offers(ImpactCall, *_FITTING, "unfavorable", "encoding", "policy")
def repair_data(
    data: DataFile,
    /,
    *,
    output: Path | None = None,
    label: str | None = None,
    keep: list[str] | None = None,
    amounts: list[str] | None = None,
    level: float | None = None,
    method: Literal["auto", "geometric", "combinatorial"] | None = None,
    row_id: str | None = None,
    seed: int | None = None,
    save: Path | None = None,
    load: Path | None = None,
    sweep: bool = False,
    favorable: Annotated[str | None, Parameter(name=["--favorable", "--label-favorable"])] = None,
    reports: Reports = Reports(),
    **options: Any,
) -> int:
    """Repair a table so that its columns no longer tell the groups apart.

    Several --protected attributes are taken jointly. The --label is left as it is.

    Parameters
    ----------
    output
        Where to write the repaired table.
    label
        The column of true outcomes.
    keep
        Other columns to leave as they are, separated by commas.
    amounts
        Columns to repair as amounts although they look like ids or codes, separated by commas.
    level
        From 0 (no change) to 1 (full repair, the default).
    method
        The default is auto. The other two are the paper's, and can expose the group.
    row_id
        A column that identifies each row, so that it gets the same result in any file.
    seed
        The seed for whatever is sampled or shuffled. The default is 0.
    save
        Write the fitted repair to this JSON file.
    load
        Apply a repair that --save wrote, instead of fitting one.
    sweep
        Train classifiers at each level from 0 to 1. Needs --label and --favorable.
    favorable
        The outcome that people want.
    """
    from proxylens.disparity.removal.file import RepairedFile
    from proxylens.tables.write import check_table_name

    reports.check([data, load, options.get("policy")], (output, save))
    if output:
        check_table_name(output)
    if sweep and not (label and favorable):
        raise InputError("--sweep needs --label and --favorable.")
    unfavorable, encoding = options.pop("unfavorable", None), options.pop("encoding", "utf-8")
    fitting = {"level": level, "method": method, "row_id": row_id, "random_state": seed}
    options |= {name: value for name, value in fitting.items() if value is not None}
    options |= {"amounts": split_names(amounts)} if amounts else {}
    if load and (options or keep):
        raise InputError(
            "A repair from --load has its own settings. Leave out --protected, --groups, --policy, "
            "--keep, --amounts, --unknown, --missing, --level, --method, --row-id and --seed."
        )
    options |= reviewed(options, _FITTING)
    options.pop("policy", None)
    if not (load or options.keys() & {"protected", "groups"}):
        raise InputError(
            "Name the protected attribute with --protected, or a fitted repair with --load."
        )
    kept = [name for name in (label, *split_names(keep or [])) if name]
    remover = (
        proxylens.DisparateImpactRemover.load(load)
        if load
        else proxylens.DisparateImpactRemover(keep=kept, **options)
    )
    with working(), warnings.catch_warnings(action="ignore", category=UserWarning):
        repaired = RepairedFile(remover, data, label, encoding)
        result = repaired.report(favorable if sweep else None, unfavorable, load)
        if save:
            remover.save(save, [data])
        if output:
            result.record(repaired.write(output))
    reports.deliver(result)
    say(f"Wrote {output}." if output else "No table was written: name one with --output.")
    return 0

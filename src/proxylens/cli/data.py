"""The commands that need only a table."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import proxylens
from proxylens.cli.options import (
    DataFile,
    DataFiles,
    Decision,
    Encoding,
    Favorable,
    Favorables,
    Intersections,
    Label,
    LabelFavorable,
    Missing,
    OptionalDecision,
    OptionalFavorables,
    PolicyFile,
    Population,
    Protected,
    Reference,
    Seed,
    Streaming,
    Tau,
    Threshold,
    Unfavorable,
    Unknown,
    given,
    names,
)
from proxylens.cli.output import Outputs, say, working
from proxylens.errors import InputError


def impact(
    data: DataFiles,
    /,
    *,
    favorable: OptionalFavorables = None,
    decision: OptionalDecision = None,
    protected: Protected = None,
    unfavorable: Unfavorable = None,
    unknown: Unknown = None,
    missing: Missing = None,
    reference: Reference = None,
    intersections: Intersections = False,
    counts: str | None = None,
    applicants: str | None = None,
    selected: str | None = None,
    score: str | None = None,
    threshold: Annotated[Threshold, Parameter(name=["--threshold", "--cutoff"])] = None,
    controls: list[str] | None = None,
    numeric_controls: list[str] | None = None,
    categorical_controls: list[str] | None = None,
    label: Label = None,
    label_favorable: LabelFavorable = None,
    nyc: bool = False,
    csv: Path | None = None,
    policy: PolicyFile = None,
    population: Population = Population(),
    encoding: Encoding = "utf-8",
    streaming: Streaming = Streaming(),
    outputs: Outputs = Outputs(),
) -> int:
    """Compare each group's rate of the favorable outcome with a reference group's.

    Repeat --favorable for several decisions. With only a --score, give it as high or low. With
    --label, the report has error rates.

    Parameters
    ----------
    counts
        A column that says how many people each row stands for.
    applicants
        With --selected, for a table of counts: the column of how many applied.
    selected
        The column of how many of them were selected. It takes the place of --decision.
    score
        A column of scores or prices. With no --decision and no --threshold, those past the median
        count as selected.
    controls
        Columns of legitimate factors to adjust the gaps for, separated by commas.
    numeric_controls
        Those of them that enter as a straight line, however few their values.
    categorical_controls
        Those that enter as categories, although they are many numbers.
    nyc
        Add New York City's bias-audit tables. Give sex and race/ethnicity as --protected.
    csv
        Write the table of ratios, or with --nyc those tables, to this CSV file.
    """
    outputs.check([data, policy], (csv,))
    with working():
        result = proxylens.impact(
            data,
            decision,
            favorable[0] if favorable and len(favorable) == 1 else favorable,
            names(protected),
            unfavorable=unfavorable,
            unknown=unknown,
            missing=missing,
            reference=reference,
            intersections=intersections or None,
            counts=counts,
            applicants=applicants,
            selected=selected,
            score=score,
            threshold=threshold,
            controls=names(controls),
            numeric_controls=names(numeric_controls),
            categorical_controls=names(categorical_controls),
            policy=policy,
            label=label,
            label_favorable=label_favorable,
            nyc=nyc,
            encoding=encoding,
            **population.options(),
            **asdict(streaming),
        )
    if csv:
        result.to_csv(csv)
    return outputs.report(result)


def certify(
    data: DataFile,
    /,
    *,
    decision: Decision,
    favorable: Favorables,
    protected: Protected,
    unfavorable: Unfavorable = None,
    unknown: Unknown = None,
    missing: Missing = None,
    features: list[str] | None = None,
    tau: Tau = None,
    reference: Reference = None,
    seed: Seed = None,
    encoding: Encoding = "utf-8",
    outputs: Outputs = Outputs(),
) -> int:
    """Test whether the data hides each group well enough to rule out disparate impact.

    Repeat --favorable for several decisions.

    Parameters
    ----------
    features
        The columns that a rule may use, separated by commas. The default is all the others.
    """
    outputs.check([data])
    options = given(
        features=names(features),
        tau=tau,
        reference=reference,
        seed=seed,
        unfavorable=unfavorable,
        unknown=unknown,
        missing=missing,
    )
    with working():
        result = proxylens.certify(
            data, decision, favorable, names(protected) or [], encoding=encoding, **options
        )
    return outputs.report(result)


def repair_data(
    data: DataFile,
    /,
    *,
    protected: Protected = None,
    output: Path | None = None,
    label: Label = None,
    keep: list[str] | None = None,
    amounts: list[str] | None = None,
    unknown: Unknown = None,
    missing: Missing = None,
    level: float | None = None,
    method: Literal["auto", "geometric", "combinatorial"] | None = None,
    row_id: str | None = None,
    seed: Seed = None,
    save: Path | None = None,
    load: Path | None = None,
    sweep: bool = False,
    favorable: Annotated[Favorable, Parameter(name=["--favorable", "--label-favorable"])] = None,
    unfavorable: Unfavorable = None,
    encoding: Encoding = "utf-8",
    outputs: Outputs = Outputs(),
) -> int:
    """Repair a table so that its columns no longer tell the groups apart.

    Several --protected attributes are taken jointly. The --label is left as it is.

    Parameters
    ----------
    output
        Where to write the repaired table.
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
    save
        Write the fitted repair to this JSON file.
    load
        Apply a repair that --save wrote, instead of fitting one.
    sweep
        Train classifiers at each level from 0 to 1. Needs --label and --favorable.
    """
    from proxylens.disparity.removal.file import RepairedFile
    from proxylens.tables.write import check_table_name

    outputs.check([data, load], (output, save))
    if output:
        check_table_name(output)
    if sweep and not (label and favorable):
        raise InputError("--sweep needs --label and --favorable.")
    options = given(
        protected=names(protected),
        level=level,
        method=method,
        row_id=row_id,
        random_state=seed,
        amounts=names(amounts),
        unknown=unknown,
        missing=missing,
    )
    if load and (options or keep):
        raise InputError(
            "A repair from --load has its own settings. Leave out --protected, "
            "--keep, --amounts, --unknown, --missing, --level, --method, --row-id and --seed."
        )
    if not load and not protected:
        raise InputError(
            "Name the protected attribute with --protected, or a fitted repair with --load."
        )
    kept = [name for name in (label, *(names(keep) or ())) if name]
    remover = (
        proxylens.DisparateImpactRemover.load(load)
        if load
        else proxylens.DisparateImpactRemover(keep=kept, **options)
    )
    with working(), warnings.catch_warnings(action="ignore", category=UserWarning):
        repaired = RepairedFile(remover, data, label, encoding)
        result = repaired.report(favorable if sweep else None, unfavorable)
        if save:
            remover.save(save, [data])
        if output:
            result.record(repaired.write(output))
    outputs.report(result)
    say(f"Wrote {output}." if output else "No table was written: name one with --output.")
    return 0

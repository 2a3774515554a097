"""`indirect_influence`: the gradient feature audit of Adler et al., for anything that predicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.disparity.accounting import account, left_out_notes
from proxylens.disparity.indirect.metrics import Metric, read_label, scorer
from proxylens.disparity.indirect.obscuring import Bins, Obscurer
from proxylens.disparity.indirect.result import CURVE_COLUMNS, TABLE_COLUMNS, IndirectInfluence
from proxylens.disparity.orders import ordered_columns
from proxylens.errors import InputError, check_seed, quote
from proxylens.files import PathLike, file_hash, paths_among
from proxylens.formats import ModelOptions
from proxylens.formats.black_box import BlackBox
from proxylens.measures.labels import Labels
from proxylens.options import takes
from proxylens.policy import reviewed, unused_notes
from proxylens.privacy import Census
from proxylens.tables import Column
from proxylens.threads import ordered_map


@takes(ModelOptions)
def indirect_influence(
    model: Any,
    data: Any,
    label: str | None = None,
    *,
    favorable: Any = None,
    label_favorable: Any = None,
    policy: PathLike | None = None,
    columns: Sequence[str] | None = None,
    metric: str | Metric = "accuracy",
    levels: int = 10,
    bins: Bins = "deciles",
    seed: int = 0,
    jobs: int | None = None,
    **options: Any,
) -> IndirectInfluence:
    """Measure how much a model relies on each column, directly or through other columns.

    Args:
        model: Anything with `predict`, a function from a DataFrame to decisions, or a model file.
        data: A pandas, polars or Arrow table, or the path of a CSV, Parquet or xlsx file.
        label: The column of true outcomes. Without one, the score is agreement with the model.
        favorable, label_favorable: As for `audit`. Together they say how to read the label.
        policy: A policy file, whose [review] table can give those three options, and `missing`.
        columns: The columns to audit, read by the model or not. The default is all but the label.
        metric: "accuracy", "balanced_accuracy", or a function of the truth and the predictions
            for which higher is better.
        levels: How many steps each curve takes from no obscuring to full.
        bins: "paper" bins numbers by Freedman and Diaconis's rule and repairs toward the median
            distribution, which has a much higher noise floor.
        seed: For shuffles and ties.
        jobs: How many columns to audit at once. Give 1 if the model is not safe to call from
            several threads.
    """
    check_seed(seed)
    if bins not in ("deciles", "paper"):
        raise InputError(f'bins={quote(bins)} is not "deciles" or "paper".')
    if not (isinstance(levels, int) and 1 <= levels <= 100) or (jobs is not None and jobs < 1):
        raise InputError("levels must be a whole number from 1 to 100, and jobs at least 1.")
    chosen = [columns] if isinstance(columns, str) else list(columns or ())
    named = {"label": label, "label_favorable": label_favorable, "favorable": favorable}
    merged = reviewed(named | options | {"policy": policy}, [*named, "missing"])
    label, label_favorable, favorable, _ = (merged.pop(key, None) for key in (*named, "policy"))
    given, labels = ModelOptions(**merged), Labels(label, None, label_favorable, favorable)
    box = BlackBox(model, given)
    table = box.load(data, [Column(name) for name in (*chosen, label) if name], label)
    frame, own = table.frame, box.predict(table.frame)
    doubts = box.doubts(table)
    if own.ndim == 1 and len(pd.unique(own)) == 1:
        raise InputError(
            "The model gives every row the same decision, so no column can show influence."
            + "".join(f" {doubt}" for doubt in doubts[:1])
        )
    truth, label_notes = read_label(labels, frame, own) if label else (pd.Series(list(own)), [])
    score = scorer(metric, truth, own, label)
    baseline, steps = score(own), [step / levels for step in range(1, levels + 1)]
    obscurer = Obscurer(box, frame, score, bins, seed)
    audited = chosen or [
        name for name in frame if name not in table.aliases([label] if label else [])
    ]
    ordered, notes = ordered_columns(table, audited, given.missing_elsewhere)
    left_out = {"no label": int(truth.isna().sum())}
    notes += [*doubts, *left_out_notes(left_out, "left out of the score")]
    notes += label_notes + unused_notes(
        policy, ["weights", "threshold", "offset", "exposure", "by"]
    )
    rows, curves = [], []
    results = ordered_map(
        lambda name: obscurer.scores(ordered[name], steps),
        audited,
        "Obscuring each column",
        threads=jobs,
        quiet=True,
    )
    for name, (curve, shuffled, placebo) in zip(audited, results, strict=True):
        falls = baseline - curve[-1], baseline - shuffled, abs(baseline - placebo)
        rows.append(dict(zip(TABLE_COLUMNS, (name, *falls), strict=True)))
        curves += [
            dict(zip(CURVE_COLUMNS, (name, *point), strict=True))
            for point in zip([0.0, *steps], [baseline, *curve], strict=True)
        ]
    measure = (
        getattr(metric, "__name__", str(metric)) if label or metric != "accuracy" else "agreement"
    )
    facts = {
        "baseline": baseline,
        "census": Census.of(table),
        "model": {
            "file": next((Path(p).name for p in paths_among(model)), None),
            "sha256": next(map(file_hash, paths_among(model)), None),
            "type": box.kind,
            "columns": box.inputs,
        },
        "data": table.summary(),
        "rows": account(len(frame), left_out),
        "settings": {
            "label": label,
            "label_favorable": label_favorable,
            "metric": measure,
            "levels": levels,
            "bins": bins,
            "seed": seed,
        },
        "notes": [*table.notes, *notes],
    }
    return IndirectInfluence(rows, curves, facts, paths_among(model, data, policy))

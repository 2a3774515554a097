"""`indirect_influence`: the gradient feature audit of Adler et al., for anything that predicts."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from proxylens.arguments import takes
from proxylens.disparity.indirect.obscuring import Obscurer
from proxylens.disparity.orders import ordered_columns
from proxylens.disparity.outcomes import account, left_out_notes
from proxylens.errors import InputError, check_seed, listing, quote
from proxylens.files import file_hash, paths_among
from proxylens.formats.api import BlackBox
from proxylens.formats.model_file import missing_elsewhere
from proxylens.measures.labels import Labels, runs_against
from proxylens.options import InfluenceCall, Metric
from proxylens.policy import unused_notes
from proxylens.privacy import Census
from proxylens.program.model import DIRECTIONS
from proxylens.results.audit import ModelRecord
from proxylens.results.data import (
    FeatureInfluence,
    InfluenceCurvePoint,
    InfluenceSettings,
    InfluenceSummary,
)
from proxylens.results.entries import filled_from, plain
from proxylens.results.record import policy_record
from proxylens.results.result import Frame, Result, SummaryField
from proxylens.tables import Column, Spellings, is_number, numbers
from proxylens.tables.labels import common_listing
from proxylens.text import Text, say
from proxylens.threads import ordered_map

_MOST_CLASSES = 50


class IndirectInfluence(Result[InfluenceSummary]):
    """How much a model's score falls when a feature, and every trace of it, is hidden.

    table: for each feature, the fall when it is obscured in all columns (`indirect`), when it
        alone is shuffled (`direct`), and when a shuffled copy is obscured (`noise_floor`).
    curves: the score at each level of obscuring. baseline: the score with nothing hidden.
    """

    verdict = SummaryField[None]()
    baseline = SummaryField[float]()
    table = Frame[pd.DataFrame]()
    curves = Frame[pd.DataFrame]()


@takes(InfluenceCall)
def indirect_influence(given: InfluenceCall) -> IndirectInfluence:
    """Measure how much a model relies on each column, directly or through other columns."""
    model, data, label, columns = given.model, given.data, given.label, given.columns
    metric, levels, bins = given.metric, given.levels, given.bins
    seed, jobs, policy = given.seed, given.jobs, given.policy
    check_seed(seed)
    if bins not in ("deciles", "paper"):
        raise InputError(f'bins={quote(bins)} is not "deciles" or "paper".')
    if not (isinstance(levels, int) and 1 <= levels <= 100) or (jobs is not None and jobs < 1):
        raise InputError("levels must be a whole number from 1 to 100, and jobs at least 1.")
    chosen = [columns] if isinstance(columns, str) else list(columns or ())
    labels = Labels(label, None, given.label_favorable, given.favorable)
    box = BlackBox(model, given)
    table = box.load(data, [Column(name) for name in (*chosen, label) if name], label)
    frame, predictions = table.frame, box.predict(table.frame)
    doubts = box.doubts(table)
    if predictions.ndim == 1 and len(pd.unique(predictions)) == 1:
        raise InputError(
            "The model gives every row the same decision, so no column can show influence."
            + "".join(f" {doubt}" for doubt in doubts[:1])
        )
    truth, label_notes = (
        _read_label(labels, frame, predictions) if label else (pd.Series(list(predictions)), [])
    )
    score = _scorer(metric, truth, predictions, label)
    baseline, steps = score(predictions), [step / levels for step in range(1, levels + 1)]
    obscurer = Obscurer(box, frame, score, bins, seed)
    audited = chosen or [
        name for name in frame if name not in table.aliases([label] if label else [])
    ]
    ordered, notes = ordered_columns(table, audited, missing_elsewhere(given))
    left_out = {say("no label"): int(truth.isna().sum())}
    notes += [*doubts, *left_out_notes(left_out, say("left out of the score"))]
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
        rows.append(
            FeatureInfluence(
                feature=name,
                indirect=baseline - curve[-1],
                direct=baseline - shuffled,
                noise_floor=abs(baseline - placebo),
            )
        )
        curves += [
            InfluenceCurvePoint(feature=name, level=level, score=reached)
            for level, reached in zip([0.0, *steps], [baseline, *curve], strict=True)
        ]
    measure = (
        getattr(metric, "__name__", str(metric)) if label or metric != "accuracy" else "agreement"
    )
    summary = InfluenceSummary(
        baseline=baseline,
        census=Census.of(table),
        model=ModelRecord(
            file=next((path.name for path in paths_among(model)), None),
            sha256=next(map(file_hash, paths_among(model)), None),
            type=box.kind,
            columns=tuple(box.inputs),
        ),
        data=table.record,
        inputs=policy_record(policy),
        rows=account(len(frame), left_out),
        settings=filled_from(
            given, InfluenceSettings, label_favorable=plain(given.label_favorable), metric=measure
        ),
        notes=(*table.notes, *notes),
        table=tuple(sorted(rows, key=lambda row: -row.indirect)),
        curves=tuple(curves),
    )
    return IndirectInfluence(summary, paths_among(model, data))


def _read_label(
    labels: Labels, frame: pd.DataFrame, predictions: np.ndarray
) -> tuple[pd.Series, list[Text]]:
    """The label in the spelling of the model's `predictions`, and `Labels.direction_notes`."""
    decisions, distinct = pd.factorize(
        predictions.argmax(axis=1) if predictions.ndim > 1 else predictions
    )
    by_amount = len(distinct) > _MOST_CLASSES or Spellings(DIRECTIONS).find(labels.favorable)
    outcomes = () if by_amount and predictions.dtype.kind in "fiu" else tuple(distinct.tolist())
    labels.require_favorable(outcomes, frame)
    values, spellings = labels.spelt_as(outcomes, frame), Spellings(outcomes)
    if outcomes:
        indices = {outcome: i for i, outcome in enumerate(outcomes[:_MOST_CLASSES])}
        found = {value: indices.get(spellings.find(value)) for value in values.dropna().unique()}
        truth = values.astype(object).map(found).to_numpy(float)
        scores = [(decisions == i) * 1.0 for i in indices.values()]
    else:
        truth = numbers(values) if is_number(values) else np.full(len(predictions), np.nan)
        scores = [distinct[decisions]]
    return values, labels.direction_notes(runs_against(scores, truth, np.ones(len(predictions))))


def _scorer(
    metric: str | Metric, truth: pd.Series, predictions: np.ndarray, label: str | None
) -> Callable[[np.ndarray], float]:
    """A function from predictions to their score. `predictions` are the model's, with one for each row."""
    known = truth.notna().to_numpy()
    if not known.any():
        raise InputError(f"The label {quote(label)} is empty.")
    if callable(metric):
        return lambda predicted: float(metric(truth.to_numpy()[known], predicted[known]))
    if metric not in ("accuracy", "balanced_accuracy"):
        raise InputError(
            f'metric={quote(metric)} is not "accuracy", "balanced_accuracy" or a function.'
        )
    if predictions.ndim > 1 or len(outputs := pd.unique(predictions)) > _MOST_CLASSES:
        raise InputError(
            "The model gives scores and not decisions. Cut them in a "
            "function, or give a metric that takes scores."
        )
    codes, classes = pd.factorize(truth[known])
    spellings = Spellings(classes.tolist())
    position = {value: i for i, value in enumerate(classes.tolist())}
    if any(spellings.find(value) is None for value in outputs.tolist()):
        raise InputError(
            f"The model predicts {listing(outputs.tolist())}, but the label {quote(label)} has the values "
            f"{common_listing(classes.tolist(), np.bincount(codes))}. Give --favorable and "
            "--label-favorable; or, if the model stores no class names, give them with --classes."
        )
    sizes = np.bincount(codes)
    weights = 1 / sizes[codes] if metric == "balanced_accuracy" else None

    def score(predicted: np.ndarray) -> float:
        found, distinct = pd.factorize(predicted[known])
        guesses = np.array(
            [*(position.get(spellings.find(value), -1) for value in distinct.tolist()), -1]
        )
        return float(np.average(guesses[found] == codes, weights=weights))

    return score

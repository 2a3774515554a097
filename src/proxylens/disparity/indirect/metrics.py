"""Scoring a model's predictions against the truth."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.measures.labels import Labels, runs_against
from proxylens.program.task import DIRECTIONS
from proxylens.tables import Spellings, is_number, numbers
from proxylens.tables.labels import common_listing

Metric = Callable[[np.ndarray, np.ndarray], float]


MOST_CLASSES = 50


def read_label(labels: Labels, frame: pd.DataFrame, own: np.ndarray) -> tuple[pd.Series, list[str]]:
    """The label in the spelling of the model's `own` predictions, and `Labels.direction_notes`."""
    decisions, distinct = pd.factorize(own.argmax(axis=1) if own.ndim > 1 else own)
    by_amount = len(distinct) > MOST_CLASSES or Spellings(DIRECTIONS).find(labels.favorable)
    outcomes = () if by_amount and own.dtype.kind in "fiu" else tuple(distinct.tolist())
    labels.require_favorable(outcomes, frame)
    values, spellings = labels.spelt_as(outcomes, frame), Spellings(outcomes)
    if outcomes:
        indices = {outcome: i for i, outcome in enumerate(outcomes[:MOST_CLASSES])}
        found = {value: indices.get(spellings.find(value)) for value in values.dropna().unique()}
        truth = values.astype(object).map(found).to_numpy(float)
        scores = [(decisions == i) * 1.0 for i in indices.values()]
    else:
        truth = numbers(values) if is_number(values) else np.full(len(own), np.nan)
        scores = [distinct[decisions]]
    return values, labels.direction_notes(runs_against(scores, truth, np.ones(len(own))))


def scorer(
    metric: str | Metric, truth: pd.Series, own: np.ndarray, label: str | None
) -> Callable[[np.ndarray], float]:
    """A function from predictions to their score. `own` are the model's, with one for each row."""
    known = truth.notna().to_numpy()
    if not known.any():
        raise InputError(f"The label {quote(label)} is empty.")
    if callable(metric):
        return lambda predicted: float(metric(truth.to_numpy()[known], predicted[known]))
    if metric not in ("accuracy", "balanced_accuracy"):
        raise InputError(
            f'metric={quote(metric)} is not "accuracy", "balanced_accuracy" or a function.'
        )
    if own.ndim > 1 or len(outputs := pd.unique(own)) > MOST_CLASSES:
        raise InputError(
            "The model gives scores and not decisions. Cut them in a "
            "function, or give a metric that takes scores."
        )
    codes, classes = pd.factorize(truth[known])
    spellings, position = (
        Spellings(classes.tolist()),
        {value: i for i, value in enumerate(classes.tolist())},
    )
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

"""Training a model again without some columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from proxylens.edits.goal import Goal
from proxylens.edits.promises import constraints_of
from proxylens.edits.refit.losses import Loss
from proxylens.errors import InputError, listing
from proxylens.formats import OpenModel, open_model
from proxylens.formats.adapter import Training
from proxylens.formats.failures import library_code
from proxylens.formats.model_file import Estimator
from proxylens.options import ModelOptions
from proxylens.program import Ensemble, Linear, Network, ScoredRun, Scorer
from proxylens.proxies.auditor import Examination

Train = Callable[..., Estimator]
"""The user's function from inputs and labels to a model. With an exposure, the labels are rates and
it also gets `sample_weight`. With an offset to a classifier, it also gets `offset`."""


def retrained(
    original: Examination, goal: Goal, without: Sequence[str], train: Train | None = None
) -> OpenModel:
    """The original, trained again on the goal's fitting rows and labels without these columns.

    It takes the same table as the original, and is saved in the same form, unless `train` makes it.
    If it cannot be trained, an InputError says why.
    """
    if not goal.labelled:
        raise InputError("A model cannot be trained again without a label.")
    rows = goal.fit
    labels = goal.levelled if goal.quantity else goal.truth
    frame, training = original.run.frame.iloc[rows], _training(original, goal, rows, labels[rows])
    if train:
        return _by_user(original, frame, training, without, train)
    return _trained(original.model, frame, training, without)


def imitation(
    original: Examination, goal: Goal, without: Sequence[str], rows: np.ndarray, loss: Loss
) -> OpenModel:
    """As `retrained`, for a model with one score, but on the targets of `loss` in place of labels."""
    targets = loss.targets[rows, 0]
    if goal.quantity:
        training = _training(original, goal, rows, targets)
    elif loss.link == "logit":
        # Each row comes once with each label, weighted by its chance.
        rows, labels = np.tile(rows, 2), np.repeat([0, 1], len(rows))
        weights = np.append(1 - targets, targets)
        training = replace(_training(original, goal, rows, labels), weights=weights)
    else:
        raise InputError("The model gives no probabilities to train on.")
    frame = original.run.frame.iloc[rows]
    return _trained(original.model, frame, replace(training, are_labels=False), without)


def _training(original: Examination, goal: Goal, rows: np.ndarray, targets: np.ndarray) -> Training:
    """A regression's offset and exposure are taken out of its targets, which suits every library."""
    program, run = original.program, original.run
    signs = constraints_of(program) if isinstance(program, Scorer) else {}
    offsets = run.offset if isinstance(run, ScoredRun) else 0.0
    offset = offsets[rows] if isinstance(offsets, np.ndarray) else None
    if goal.quantity is None:
        offset = None if offset is None else offset + original.model.fitting.replaced_base
        return Training(targets, offset=offset, signs=signs)
    known = 0.0 if offset is None else offset
    if goal.quantity.link != "log":
        return Training(targets - known, signs=signs)
    weights = (goal.exposure[rows] * np.exp(known)) ** (2 - goal.quantity.power)
    return Training(targets / np.exp(known), weights if np.ptp(weights) else None, signs=signs)


def _trained(
    original: OpenModel, frame: pd.DataFrame, training: Training, without: Sequence[str]
) -> OpenModel:
    """An input that was always zero can keep a weight, such as a network's first. That goes too."""
    model = original.reopen(original.trained(frame, training, without))
    program = model.program(model.lineage(frame))
    assert isinstance(program, Scorer)
    body, sources = program.body, program.inputs.sources
    left = [feature for feature in body.used if set(sources[feature]) & set(without)]
    if not left:
        return model
    if isinstance(body, Ensemble):
        raise InputError(f"The model that was trained again still reads {listing(without)}.")
    if isinstance(body, Network):
        body = replace(
            body, layers=(body.layers[0].without(left, [0] * len(left)), *body.layers[1:])
        )
    elif isinstance(body, Linear):
        body = body.without(left, [0] * len(left))
    return model.reopen(model.export(replace(program, body=body)))


def _by_user(
    original: Examination,
    frame: pd.DataFrame,
    training: Training,
    without: Sequence[str],
    train: Train,
) -> OpenModel:
    """`train` gets the model's other columns, and the labels as the model names them."""
    names = [column.name for column in original.model.columns if column.name not in without]
    outcomes = () if training.targets.dtype.kind == "f" else original.run.outcomes
    labels = np.array(outcomes)[training.targets] if outcomes else training.targets
    given = {"sample_weight": training.weights, "offset": training.offset}
    with library_code("The train function failed"):
        fitted = train(
            frame[names],
            pd.Series(labels, frame.index),
            **{name: values for name, values in given.items() if values is not None},
        )
    try:
        model = open_model(fitted)
    except InputError:  # It does not record the names of its inputs.
        model = open_model(fitted, ModelOptions(features=names))
    model.load(original.run.frame[names])
    return model

"""Estimating a model's numbers again after an edit, and which loss that is done by."""

import numpy as np
from scipy.special import expit, logit

from proxylens.edits.goal import Goal
from proxylens.edits.refit.linear import best_level, to_minimum
from proxylens.edits.refit.losses import (
    LogLoss,
    Loss,
    Pinball,
    ScoreDistance,
    SquaredError,
    Tweedie,
)
from proxylens.program import Cutoff, Head, Quantity, ScoredRun


def loss_for(head: Head, goal: Goal) -> Loss:
    """The loss on the goal's fitting rows, for the original model's head."""
    original = goal.original
    assert isinstance(original, ScoredRun)
    scores, to_label = original.raw[goal.fit], goal.labelled and not goal.misleading
    if goal.quantity:
        return _own_loss(goal.quantity, goal) if to_label else ScoreDistance(scores)
    if not isinstance(head, Cutoff) or original.margins is None:
        return ScoreDistance(scores)
    if to_label:
        return _against_labels(head, scores, goal.truth[goal.fit, None].astype(float))
    if head.link == "margin":
        slope = 4 / (scores.std() or 1)
        return LogLoss(expit(slope * (scores - head.score)), slope, -slope * head.score)
    return LogLoss(head.probability(scores), head.slope)


def _own_loss(quantity: Quantity, goal: Goal) -> Loss:
    targets = goal.levelled[goal.fit, None]
    if quantity.link == "log":
        return Tweedie(targets, quantity, goal.exposure[goal.fit, None])
    return Pinball(targets, quantity) if quantity.absolute else SquaredError(targets)


def _against_labels(cutoff: Cutoff, scores: np.ndarray, labels: np.ndarray) -> LogLoss:
    """Log loss that keeps the original model's offset from the labels. Both have shape (rows, 1).

    A model trained with class weights, or one that gives only a margin, thus keeps its cut-off.
    """
    plain = LogLoss(labels)
    if cutoff.link == "margin":
        return _of_margins(scores, labels)
    is_chance = cutoff.link == "probability"
    log_odds = logit(scores.clip(0.02, 0.98)) if is_chance else cutoff.slope * scores
    return LogLoss(labels, cutoff.slope, best_level(log_odds, 0, plain))


def _of_margins(scores: np.ndarray, labels: np.ndarray) -> LogLoss:
    """With the line from a margin on any scale, such as points, to the labels' log-odds."""
    mean, spread = float(scores.mean()), float(scores.std()) or 1.0
    (slope,), level = to_minimum(
        (scores - mean) / spread, np.zeros_like(scores), 0, LogLoss(labels)
    )
    slope = max(float(slope), 1e-3) / spread
    return LogLoss(labels, slope, level - slope * mean)

"""One group against its reference: bounds on the error of guessing it, and what they show."""

from math import nan
from typing import TypedDict

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import ALPHA, Rate, exact_interval
from proxylens.disparity.guessing import FOLDS, Guesser, bounded
from proxylens.results.data import DECISIONS, Leak, Predictability, PredictorError
from proxylens.results.record import Verdict
from proxylens.text import Label, say

_FEWEST_ROWS = 2 * FOLDS


class Pair(TypedDict):
    """Whom a row is about."""

    protected: str
    group: Label
    reference: Label


def threshold(beta: float, tau: float) -> float:
    """A rule that selects `beta` of a group, at a ratio under `tau`, guesses it with less error."""
    return 0.5 - beta * (1 / tau - 1) / 2


def _judged(
    pair: Pair, rates: list[Rate], scores: list[PredictorError], tau: float, trained: bool
) -> Predictability:
    """The best predictor's error, set against the threshold that the group's rate gives."""
    rate, reference = rates
    beta_low, beta_high = exact_interval(rate, 2 * ALPHA)
    best = min(scores, key=lambda row: row.ber)
    low, high = min(row.ber_low for row in scores), min(row.ber_high for row in scores)
    status: Verdict = "inconclusive"
    reason = say("The bounds on the error and on the threshold overlap.")
    if high < threshold(beta_high, tau):
        status = "found"
        reason = say("The group can be guessed well enough for some rule to have disparate impact.")
    elif not trained:
        reason = say("There are too few rows to train predictors.")
    elif not rate.selected:
        reason = say("Nobody in the group was selected, so the bound says nothing.")
    elif low > threshold(beta_low, tau):
        status, reason = "none_found", say("No predictor guesses the group well enough.")
    elif rate.n < (needed := 50 / rate.value**2):
        reason = say(
            "{} At this rate, about {:,.0f} rows a group are needed to tell.", reason, needed
        )
    return Predictability(
        **pair,
        n=int(rate.n),
        beta=rate.value,
        beta_low=beta_low,
        beta_high=beta_high,
        ber=best.ber,
        ber_low=low,
        ber_high=high,
        predictor=best.predictor,
        ber_threshold=threshold(rate.value, tau),
        ber_needed=threshold(beta_low, tau),
        ratio_bound=beta_low / (beta_low + max(1 - 2 * low, 1e-12)) if trained else nan,
        status=status,
        reason=reason,
        reference_n=int(reference.n),
    )


def certify_group(
    pair: Pair,
    inputs: pd.DataFrame,
    masks: list[np.ndarray],
    rates: list[Rate],
    tau: float,
    seed: int,
    groups: int,
) -> tuple[Predictability, list[PredictorError], list[Leak]]:
    """The group's row of the certificate, a row for each predictor, and one for each column alone.

    `masks`, of shape (rows,), and `rates` are the group's and then the reference's. `groups` is how
    many groups share the error rate.
    """
    low, high = sorted(rates, key=lambda rate: rate.value)
    # The decisions are a rule too, and they can show a pattern that no predictor learns.
    errors = {DECISIONS: np.array([[low.selected, low.n], [high.n - high.selected, high.n]])}
    leaks = []
    if trained := min(rate.n for rate in rates) >= _FEWEST_ROWS:
        guesser = Guesser(inputs, masks[0], masks[1], seed)
        errors |= guesser.by_predictor()
        for i, name in enumerate(inputs):
            leaks.append(Leak(**pair, column=name, **bounded(guesser.column(i), inputs.shape[1])))
    scores = [
        PredictorError(**pair, predictor=name, **bounded(wrong, len(errors) * groups))
        for name, wrong in errors.items()
    ]
    return _judged(pair, rates, scores, tau, trained), scores, leaks

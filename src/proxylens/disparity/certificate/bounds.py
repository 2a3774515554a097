"""One group against its reference: bounds on the error of guessing it, and what they show."""

from math import hypot, nan

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import ALPHA, Rate, exact_interval
from proxylens.comparisons.ratios import Row
from proxylens.disparity.guessing import FOLDS, Guesser, balanced_error

_FEWEST_ROWS = 2 * FOLDS


def threshold(beta: float, tau: float) -> float:
    """A rule that selects `beta` of a group, at a ratio under `tau`, guesses it with less error."""
    return 0.5 - beta * (1 / tau - 1) / 2


def _bounded(errors: np.ndarray, tests: int) -> Row:
    """The balanced error, with a lower bound on its own and an upper bound shared among `tests`.

    A certificate needs every lower bound, but any one upper bound is enough to find a leak.
    `errors` has shape (2, 2), as in `Guesser.errors`.
    """
    rates = [Rate(n, wrong, n) for wrong, n in errors.tolist()]
    below = [rate.value - exact_interval(rate, 2 * ALPHA)[0] for rate in rates]
    above = [exact_interval(rate, 2 * ALPHA / tests)[1] - rate.value for rate in rates]
    ber = balanced_error(errors)
    return {
        "ber": ber,
        "ber_low": float(ber - hypot(*below) / 2),
        "ber_high": float(ber + hypot(*above) / 2),
    }


def _judged(rate: Rate, scores: list[Row], tau: float, trained: bool) -> Row:
    beta_low, beta_high = exact_interval(rate, 2 * ALPHA)
    best = min(scores, key=lambda row: row["ber"])
    low, high = (min(row[key] for row in scores) for key in ("ber_low", "ber_high"))
    status, reason = "inconclusive", "The bounds on the error and on the threshold overlap."
    if high < threshold(beta_high, tau):
        status, reason = (
            "found",
            "The group can be guessed well enough for some rule to have disparate impact.",
        )
    elif not trained:
        reason = "There are too few rows to train predictors."
    elif not rate.selected:
        reason = "Nobody in the group was selected, so the bound says nothing."
    elif low > threshold(beta_low, tau):
        status, reason = "none_found", "No predictor guesses the group well enough."
    elif rate.n < 50 / rate.value**2:
        reason += f" At this rate, about {50 / rate.value**2:,.0f} rows a group are needed to tell."
    return {
        "n": rate.n,
        "beta": rate.value,
        "beta_low": beta_low,
        "beta_high": beta_high,
        "ber": best["ber"],
        "ber_low": low,
        "ber_high": high,
        "predictor": best["predictor"],
        "ber_threshold": threshold(rate.value, tau),
        "ber_needed": threshold(beta_low, tau),
        "ratio_bound": beta_low / (beta_low + max(1 - 2 * low, 1e-12)) if trained else nan,
        "status": status,
        "reason": reason,
    }


def certify_group(
    inputs: pd.DataFrame,
    masks: list[np.ndarray],
    rates: list[Rate],
    tau: float,
    seed: int,
    groups: int,
) -> tuple[Row, list[Row], list[Row]]:
    """The group's row of the certificate, a row for each predictor, and one for each column alone.

    `masks`, of shape (rows,), and `rates` are the group's and then the reference's. `groups` is how
    many groups share the error rate.
    """
    low, high = sorted(rates, key=lambda rate: rate.value)
    # The decisions are a rule too, and they can show a pattern that no predictor learns.
    errors = {"decisions": np.array([[low.selected, low.n], [high.n - high.selected, high.n]])}
    leaks = []
    if trained := min(rate.n for rate in rates) >= _FEWEST_ROWS:
        guesser = Guesser(inputs, masks[0], masks[1], seed)
        errors |= {
            "linear": guesser.linear(),
            "naive Bayes": guesser.naive_bayes(),
            "boosted trees": guesser.boosted_trees(),
        }
        leaks = [
            {"column": name, **_bounded(guesser.column(i), inputs.shape[1])}
            for i, name in enumerate(inputs)
        ]
    scores = [
        {"predictor": name, **_bounded(one, len(errors) * groups)} for name, one in errors.items()
    ]
    return _judged(rates[0], scores, tau, trained), scores, leaks

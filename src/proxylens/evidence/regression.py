"""Regressing the label on the columns' terms, with errors that do not rely on the fit being right."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, softmax

Link = Literal["logit", "log", "identity"]
_RIDGE = 0.1
"""As if each coefficient were known beforehand to about 3 either way. Where the rows cannot tell two
terms apart, that is all that is known, and the errors say so."""
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 30, 2.0, 0.3
_LEAST_SPREAD = 0.1
"""Of a term's variance, the least that is taken to lie within groups."""


class Fit(NamedTuple):
    design: np.ndarray
    """Shape (rows, terms), in single precision, which halves the time and is ample."""
    coefficients: np.ndarray
    residuals: np.ndarray
    """Shape (rows,), weighted."""
    information: np.ndarray
    """Shape (rows,): how much each row tells."""
    curvature: np.ndarray
    """Shape (terms, terms)."""

    def errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `contrasts` of shape (figures, last terms), errors whose products sum to their covariance.

        The first has shape (rows, figures), and the second, which is the ridge's, (terms, figures).
        """
        inverse = np.linalg.inv(self.curvature)
        spread = (inverse[:, -contrasts.shape[1] :] @ contrasts.T).astype(np.float32)
        # A row that the fit bends to, such as one huge claim, has a residual that is too small.
        pulls = np.einsum("ij,ij->i", self.design @ inverse.astype(np.float32), self.design)
        residuals = self.residuals / (1 - self.information * pulls).clip(0.01)
        return (self.design @ spread) * residuals[:, None].astype(np.float32), _RIDGE**0.5 * spread


def fit(
    design: np.ndarray, labels: np.ndarray, weights: np.ndarray, link: Link, start: np.ndarray
) -> Fit | None:
    """By Newton's steps from `start`. The labels must be of about unit size. None if it does not settle."""
    coefficients, scores = start, (design @ start.astype(np.float32)).astype(float)
    for _ in range(_MOST_STEPS):
        means = expit(scores) if link == "logit" else np.exp(scores) if link == "log" else scores
        slopes = means * (1 - means) if link == "logit" else means if link == "log" else 1.0
        residuals, information = weights * (labels - means), weights * slopes
        scaled = design * np.sqrt(information, dtype=np.float32)[:, None]
        curvature = scaled.T @ scaled + _RIDGE * np.eye(len(start))
        gradient = residuals.astype(np.float32) @ design - _RIDGE * coefficients
        step = np.linalg.solve(curvature, gradient)
        if abs(gradient @ step) < _SETTLED:
            return Fit(design, coefficients + step, residuals, information, curvature)
        moves = design @ step.astype(np.float32)
        # An exponential overshoots, so its steps are kept short.
        length = min(_LONGEST_STEP / moves.max(initial=1e-9), 1.0) if link == "log" else 1.0
        coefficients, scores = coefficients + length * step, scores + length * moves
    return None


def posterior(
    chances: np.ndarray, means: np.ndarray, terms: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Shape (rows, groups), as `chances` has: each row's chance of each group, given its `terms` too.

    It takes the terms to be normal within groups, about the `means`, of shape (groups, terms).
    """
    shares = weights / weights.sum()
    variances, directions = np.linalg.eigh((terms.T * shares) @ terms)
    whitening = directions[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
    centres = means @ whitening
    between, axes = np.linalg.eigh((centres.T * (shares @ chances)) @ centres)
    slopes = centres @ (axes / (1 - between).clip(_LEAST_SPREAD)) @ axes.T
    with np.errstate(divide="ignore"):
        prior = np.log(chances)
    return softmax(prior + terms @ (whitening @ slopes.T) - (slopes * centres).sum(1) / 2, axis=1)

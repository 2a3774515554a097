"""What a refit minimises: the distance from the original model's outputs.

Those hold all that the original learnt, from however many rows, and much less noise than labels do.
The nearest that a model without a column can come is their mean given the other columns, which is
also what training again would estimate. Scores and targets have shape (rows, scores).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit

from proxylens.comparisons.proportions import NORMAL
from proxylens.edits.goal import Goal
from proxylens.program import Cutoff, Head, ScoredRun


@dataclass(frozen=True)
class Loss:
    """The deviance whose minimum keeps the mean output: squared error, log loss or Poisson's.

    It is scaled so that a usual row has a curvature of 1, which makes a ridge a number of rows.
    """

    wanted: np.ndarray
    """The scores whose outputs are the targets."""
    weights: np.ndarray
    """Shape (rows, 1)."""
    link: Literal["identity", "logit", "log"] = "identity"
    slope: float = 1.0
    """What a score is multiplied by before the link."""

    def of_rows(self, rows: np.ndarray) -> "Loss":
        return replace(self, wanted=self.wanted[rows], weights=self.weights[rows])

    @cached_property
    def targets(self) -> np.ndarray:
        return self._terms(self.wanted)[1]

    @cached_property
    def unit(self) -> float:
        """A sizeable change of score."""
        return float(self.wanted.std() or 1) if self.link == "identity" else 1 / self.slope

    @cached_property
    def _scale(self) -> np.ndarray:
        return self.weights / (self.weights * self._terms(self.wanted)[2]).mean().clip(1e-12)

    def _terms(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The output's integral, the output, and its derivative."""
        if self.link == "identity":
            return scores**2 / 2, scores, np.ones_like(scores)
        if self.link == "log":
            return (np.exp(scores.clip(max=100)),) * 3
        chances = expit(self.slope * scores)
        integral = np.logaddexp(0, self.slope * scores) / self.slope
        return integral, chances, self.slope * chances * (1 - chances)

    def at(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's loss, which is 0 at the wanted scores, with its gradient and its curvature."""
        integral, output, curvature = self._terms(scores)
        losses = integral - self._least - self.targets * (scores - self.wanted)
        return self._scale * losses, self._scale * (output - self.targets), self._scale * curvature

    @cached_property
    def _least(self) -> np.ndarray:
        return self._terms(self.wanted)[0]


def loss_toward(wanted: np.ndarray, head: Head, goal: Goal) -> Loss:
    """The loss of all rows at hand, for the original's head."""
    loss = Loss(wanted, goal.exposure[:, None])
    if goal.quantity:
        return replace(loss, link=goal.quantity.link)
    if isinstance(head, Cutoff) and head.link == "logit":
        return replace(loss, link="logit", slope=head.slope)
    return loss


def wanted_after(edited: ScoredRun, goal: Goal) -> np.ndarray:
    """The scores that an edited model is to come near to: as a rule, the original's.

    If the labels follow what was removed clearly less than half as much as what is left, the
    original's use of it was stale. The other columns then take up only the share that is borne out.
    """
    assert isinstance(goal.original, ScoredRun)
    left, removed = edited.raw, goal.original.raw - edited.raw
    if not goal.labelled or left.shape[1] > 1:
        return goal.original.raw
    rows = np.unique(goal.fit)
    labels = (goal.truth if goal.amounts is None else goal.amounts)[rows]
    design = np.column_stack([left[rows], removed[rows], np.ones(len(rows))])
    design *= goal.exposure[rows, None]
    solver = np.linalg.pinv(design)
    slopes = solver @ labels
    lead = solver[1] - solver[0] / 2
    error = np.linalg.norm(lead * (labels - design @ slopes))
    if slopes[0] > 0 and lead @ labels < -NORMAL * error:
        return left + max(slopes[1] / slopes[0], 0.0) * removed
    return goal.original.raw

"""How a model's scores become its output.

A `Cutoff` takes one score, and has the fastest exact measures. The others take rows by scores.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, Protocol

import numpy as np
from scipy.special import expit, logit, softmax, xlogy

from proxylens.errors import InputError
from proxylens.text import Label

_PAIRED_CLASSES = 5


class _OneScore(ABC):
    """A head whose output never falls as its one score rises."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray: ...

    def views(self, count: int) -> np.ndarray:
        return np.ones((1, 1))

    def extremes(self, low: np.ndarray, high: np.ndarray, now: np.ndarray) -> list[np.ndarray]:
        """Outputs among which is the furthest from `now` that scores in this box can give."""
        return [self.decide(low), self.decide(high)]


@dataclass(frozen=True)
class Quantity(_OneScore):
    """A regression: the output is the score, or its exponential."""

    link: Literal["identity", "log"] = "identity"
    power: float = 0.0
    """The loss is Tweedie's deviance with this power: 0 squared error, 1 Poisson, 2 gamma."""
    absolute: bool = False
    """The loss is the absolute error instead."""
    quantile: float = 0.5
    """With `absolute`, the quantile that the model aims at."""
    classes: tuple[Label, ...] = ()

    def lean(self, residual: np.ndarray) -> np.ndarray:
        """The weight of each error: 1 on both sides, unless a quantile tilts it."""
        return 2 * np.where(residual > 0, self.quantile, 1 - self.quantile)

    def output(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores.clip(max=700)) if self.link == "log" else scores

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.output(scores[:, 0])

    shown = decide

    def at_threshold(self, threshold: float) -> "Cutoff":
        if self.link == "log" and threshold <= 0:
            raise InputError(f"This model's output is always above threshold={threshold}.")
        score = np.log(threshold) if self.link == "log" else threshold
        return Cutoff((0, 1), "margin", float(score), inclusive=True, quantity=self)

    @property
    def loss_name(self) -> str:
        names = {0.0: "mean squared error", 1.0: "Poisson deviance", 2.0: "gamma deviance"}
        if self.quantile != 0.5:
            return f"twice the pinball loss at {self.quantile:g}"
        return "mean absolute error" if self.absolute else names.get(self.power, "Tweedie deviance")

    def losses(self, truth: np.ndarray, output: np.ndarray) -> np.ndarray:
        p = self.power
        if self.absolute or p == 0:
            return np.abs(truth - output) ** (1 if self.absolute else 2) * self.lean(truth - output)
        if p == 1:
            return 2 * (xlogy(truth, truth / output) - truth + output)
        if p == 2:
            return 2 * (np.log(output / truth) + truth / output - 1)
        return 2 * (
            truth ** (2 - p) / ((1 - p) * (2 - p))
            - truth * output ** (1 - p) / (1 - p)
            + output ** (2 - p) / (2 - p)
        )


class TotalPoints(Quantity):
    """A table of points. Its total is no estimate of anything, and decides only at a threshold."""

    def at_threshold(self, threshold: float) -> "Cutoff":
        return Cutoff((0, 1), "margin", threshold, inclusive=True)


@dataclass(frozen=True)
class Cutoff(_OneScore):
    """How a score becomes a decision: the second class above `score`, or at it if `inclusive`."""

    classes: tuple[Label, ...]
    link: Literal["logit", "probability", "margin"]
    """The second class has probability sigmoid(slope * score), or the score itself, or none."""
    score: float
    inclusive: bool = False
    slope: float = 1.0
    quantity: Quantity | None = None
    """The regression that this cuts, if it does."""

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * scores) if self.link == "logit" else scores

    def shown(self, scores: np.ndarray) -> np.ndarray:
        """What the library reports for these scores."""
        return self.probability(scores[:, 0])

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return _above(scores[:, 0], self.score, self.inclusive)

    def at_threshold(self, threshold: float, inclusive: bool = True) -> "Cutoff":
        if self.quantity:
            return self.quantity.at_threshold(threshold)
        if self.link == "margin":
            raise InputError(
                "threshold is a probability, and this model gives none. Leave it out, or wrap the "
                "model in scikit-learn's FixedThresholdClassifier to cut its margin elsewhere."
            )
        _check_probability(threshold)
        score = logit(threshold) / self.slope if self.link == "logit" else threshold
        return replace(self, score=float(score), inclusive=inclusive)


@dataclass(frozen=True)
class Choice:
    """More than two classes: the first of those with the highest score."""

    classes: tuple[Label, ...]
    link: Literal["softmax", "probability", "margin"]

    def shown(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=1) if self.link == "softmax" else scores

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.untied(scores).argmax(axis=1)

    def untied(self, scores: np.ndarray) -> np.ndarray:
        """With earlier classes a little ahead, since the order of a sum must not decide a tie."""
        return scores - 1e-12 * np.arange(scores.shape[1])

    def views(self, count: int) -> np.ndarray:
        """Scores by the contrasts that matter: each class against all, and against each other."""
        unit = np.eye(count)
        pairs = combinations(range(count), 2) if count <= _PAIRED_CLASSES else ()
        return np.column_stack([unit - 1 / count, *(unit[a] - unit[b] for a, b in pairs)])

    def extremes(self, low: np.ndarray, high: np.ndarray, now: np.ndarray) -> list[np.ndarray]:
        return [self.decide(np.where(np.arange(low.shape[1]) == now[:, None], low, high))]

    def at_threshold(self, threshold: float) -> "Choice":
        raise _too_many(self.classes)


class Calibration(Protocol):
    """From one model's scores, shape (rows, scores), to probabilities, shape (rows, classes)."""

    def __call__(self, scores: np.ndarray) -> np.ndarray: ...

    def fitted_to(self, scores: np.ndarray, chances: np.ndarray) -> "Calibration":
        """One of the same kind that comes nearest to giving `chances` for `scores`."""


@dataclass(frozen=True)
class Blend:
    """The mean of several calibrated models' probabilities. Each has its own run of the scores."""

    classes: tuple[Label, ...]
    members: tuple[tuple[slice, Calibration], ...]
    """Each model's scores, and the function from them to rows by classes of probabilities."""
    threshold: float = 0.5
    inclusive: bool = False

    def shown(self, scores: np.ndarray) -> np.ndarray:
        chances = np.mean([calibrate(scores[:, span]) for span, calibrate in self.members], axis=0)
        return chances[:, 1] if len(self.classes) == 2 else chances

    def calibrated_again(self, scores: np.ndarray, before: np.ndarray) -> "Blend":
        """For an edited model's `scores`, on the rows to which the original gave `before`.

        Each score gets the mean of the original probabilities of the rows that have it. Labels would
        flatter a model that was trained on these rows.
        """
        members = tuple(
            (span, member.fitted_to(scores[:, span], member(before[:, span])))
            for span, member in self.members
        )
        return replace(self, members=members)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        if not len(scores):
            return np.empty(0, int)
        shown = self.shown(scores)
        if len(self.classes) == 2:
            return _above(shown, self.threshold, self.inclusive)
        return shown.argmax(axis=1)

    def views(self, count: int) -> np.ndarray:
        width = count // len(self.members)
        member = np.ones((1, 1)) if width == 1 else Choice(self.classes, "margin").views(width)
        return np.tile(member, (len(self.members), 1)) / len(self.members)

    def extremes(self, low: np.ndarray, high: np.ndarray, now: np.ndarray) -> list[np.ndarray]:
        if len(self.classes) > 2 or not len(now):
            return [np.where((low == high).all(axis=1), now, -1)]
        ends = np.array(
            [[f(end[:, span])[:, 1] for span, f in self.members] for end in (low, high)]
        )
        least, most = ends.min(axis=0).mean(axis=0), ends.max(axis=0).mean(axis=0)
        return [_above(chances, self.threshold, self.inclusive) for chances in (least, most)]

    def at_threshold(self, threshold: float, inclusive: bool = True) -> "Blend":
        if len(self.classes) > 2:
            raise _too_many(self.classes)
        _check_probability(threshold)
        return replace(self, threshold=threshold, inclusive=inclusive)


Head = Cutoff | Choice | Quantity | Blend


def with_own_cutoff(edited: Head, original: Head) -> Head:
    """The model's `original` head, which no threshold has moved, with what a repair fitted again."""
    if isinstance(edited, Blend) and isinstance(original, Blend):
        return replace(original, members=edited.members)
    return original


def _above(values: np.ndarray, cut: float, inclusive: bool) -> np.ndarray:
    return (values >= cut if inclusive else values > cut).astype(int)


def _too_many(classes: tuple[Label, ...]) -> InputError:
    return InputError(f"threshold needs two classes, and this model has {len(classes)}.")


def _check_probability(threshold: float) -> None:
    if not 0 < threshold < 1:
        raise InputError(f"threshold={threshold} must be a probability above 0 and below 1.")

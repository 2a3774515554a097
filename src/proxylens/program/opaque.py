"""A model of which only the predictions are known."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import logit

from proxylens.errors import InputError, listing
from proxylens.program.heads import Choice, Cutoff
from proxylens.program.model import Program, Run, Use, class_names, digest_of
from proxylens.program.rules.rule import MOST_OUTCOMES
from proxylens.tables import Column, Spellings, is_number
from proxylens.tables.doubts import MANY_USES
from proxylens.text import Label, Text, public, say

_MOST_TEXTS = 100
"""A model that gives more different texts than this is not giving decisions."""
_LEAST_PROBABILITY = 1e-6
"""Probabilities are kept this far from 0 and 1, so that their logarithms are finite."""
_PROBED_ROWS = 1_000

Method = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A model's own methods. Each takes a frame that holds its columns, and gives no gaps."""

    predict: Method
    """Shape (rows,), of anything; or (rows, classes), of probabilities."""
    identity: Callable[[], tuple[str, tuple[Column, ...]]]
    """A hash of the model, and its columns as a piece's id counts them."""
    words: frozenset[str] = frozenset()
    """For a plain function, those in its code. It does not mean to ignore a column that it names."""
    classes: tuple[Label, ...] = ()
    """Those that it says it was fitted on."""
    probabilities: Method | None = None
    """Shape (rows, classes)."""
    margins: Method | None = None
    """For two classes, shape (rows,): higher for the second."""
    regression: bool = False
    """Whether it says that it is one."""
    gives_labels: bool = False
    """Whether `predict` is known to give labels, even if it lists no classes."""
    slow: bool = False
    """Whether it compares each row with stored rows, as kernels and nearest neighbours do."""


@dataclass(frozen=True)
class Predictions:
    """What a model's `predict` gives on some rows. These add over blocks."""

    values: tuple[Any, ...] = ()
    """The least of the distinct values, in order: all, or one more than `_MOST_TEXTS`."""
    greatest: Any = None
    classes: int = 0
    """If it gives a probability for each class instead, how many."""

    @classmethod
    def of(cls, predicted: np.ndarray) -> "Predictions":
        if predicted.ndim > 1:
            return cls(classes=predicted.shape[1])
        distinct = pd.unique(predicted) if predicted.dtype == object else np.unique(predicted)
        return cls._of_values(distinct.tolist())

    @classmethod
    def _of_values(cls, values: list[Label]) -> "Predictions":
        ordered = sorted(dict.fromkeys(values), key=lambda value: (isinstance(value, str), value))
        return cls(tuple(ordered[: _MOST_TEXTS + 1]), ordered[-1])

    def __add__(self, other: "Predictions") -> "Predictions":
        if self.classes or other.classes:
            return self
        return self._of_values([*self.values, self.greatest, *other.values, other.greatest])

    @property
    def numeric(self) -> bool:
        return not any(isinstance(value, str | bool) for value in (*self.values, self.greatest))


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Program):
    """It can be run once it is `settled`. Its outcomes are then the same for any rows."""

    predictor: Predictor
    inputs: tuple[Column, ...]
    names: tuple[Hashable, ...] | None = None
    """The user's names for the outcomes 0, 1, ..."""
    regression: bool = False
    """Whether any numbers that it gives are amounts, however few and whatever their range."""
    threshold: float | None = None
    seen: Predictions | None = None
    """What it gives on the whole table."""

    def __repr__(self) -> str:
        return f"<Program: predictions from {len(self.columns)} columns>"

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.inputs

    @property
    def size(self) -> int:
        return 1

    @property
    def views(self) -> np.ndarray:
        return np.eye(len(self.outcomes) if len(self.outcomes) > 2 else 1)

    @property
    def slow(self) -> bool:
        return self.predictor.slow

    def digest(self) -> str:
        model_hash, columns = self.predictor.identity()
        return digest_of((model_hash, (columns, self.names, self.regression, self.threshold)))

    def with_threshold(self, threshold: float) -> "Opaque":
        return replace(self, threshold=threshold)

    def outputs(self, frame: pd.DataFrame) -> Predictions:
        return Predictions.of(self.predictor.predict(frame))

    def settled(self, seen: Predictions) -> "Opaque":
        """The same program, with the outcomes that follow from its `outputs` on the whole table."""
        program = replace(self, seen=seen)
        if not program._classes and not seen.numeric and len(seen.values) > _MOST_TEXTS:
            raise InputError(
                f"The model gives over {_MOST_TEXTS} different texts. It should give a decision "
                "or a score for each row."
            )
        if self.threshold is not None:
            program._check_threshold(self.threshold)
        return program

    def _check_threshold(self, threshold: float) -> None:
        if self._meaning == "amounts":
            return
        if self._meaning == "decisions" and not self._classes:
            raise InputError("A threshold needs a score, but this model gives only decisions.")
        # The heads that such a model would have say what is wrong, if anything is.
        outcomes = self._own_outcomes
        if len(outcomes) > 2:
            Choice(outcomes, "softmax").at_threshold(threshold)
        has_probabilities = self._meaning == "probabilities" or self.predictor.probabilities
        Cutoff(outcomes, "logit" if has_probabilities else "margin", 0.0).at_threshold(threshold)

    @property
    def _seen(self) -> Predictions:
        assert self.seen is not None, "An opaque program must be settled on the whole table first."
        return self.seen

    @cached_property
    def _classes(self) -> tuple[Label, ...]:
        """The model's own, if they are what it predicts. With a custom objective, they may not be."""
        classes, seen = self.predictor.classes, self._seen
        known = Spellings(classes)
        predicted = not seen.classes and all(known.find(value) is not None for value in seen.values)
        return classes if predicted else ()

    @cached_property
    def _meaning(self) -> Literal["decisions", "probabilities", "amounts"]:
        """What `predict` gives."""
        seen = self._seen
        if seen.classes:
            return "probabilities"
        if self._classes or self.predictor.gives_labels or not seen.numeric:
            return "decisions"
        if self.regression or self.predictor.regression:
            return "amounts"
        if len(seen.values) > 2 and seen.values[0] >= 0 and seen.greatest <= 1:
            return "probabilities"
        many = len(seen.values) > MOST_OUTCOMES
        return "amounts" if many or self.threshold is not None else "decisions"

    @cached_property
    def _own_outcomes(self) -> tuple[Label, ...]:
        """As `outcomes`, before they are given the user's names."""
        if self._meaning == "amounts":
            return () if self.threshold is None else (0, 1)
        if self._meaning == "probabilities":
            return tuple(range(self._seen.classes or 2))
        numbered = tuple(range(len(self.names or ())))
        if not self._classes and set(self._seen.values) < set(numbered):
            return numbered
        return self._classes or self._seen.values

    @cached_property
    def outcomes(self) -> tuple[Label, ...]:
        """None at all for a regression."""
        return class_names(self._own_outcomes, self.names)

    @property
    def gives_probabilities(self) -> bool:
        """Whether its numbers are taken as those of the second of two outcomes."""
        return self._meaning == "probabilities" and len(self.outcomes) <= 2

    @property
    def could_give_amounts(self) -> bool:
        """Whether nothing but their range says that its numbers are probabilities, to be cut at a half."""
        unnamed = self.threshold is None and self.names is None
        return self.gives_probabilities and unnamed and not self._seen.classes

    @property
    def notes(self) -> list[Text]:
        """How numbers were taken that could also have meant something else."""
        if self._meaning == "amounts" and self.outcomes and len(self._seen.values) <= 2:
            note = say(
                "The model gives only {}, and threshold was compared with these. If they are "
                "labels, leave it out, or audit the score that they come from.",
                public(listing(self._seen.values)),
            )
            return [note]
        if not self.gives_probabilities:
            return []
        cut = say("above 0.5") if self.threshold is None else say("from {:g} up", self.threshold)
        return [
            say(
                "The model gives numbers from 0 to 1. They were taken as probabilities, with the "
                "decision {} {}. Give threshold for another cut-off, or "
                'favorable="high" or "low" if they are amounts.',
                public(listing(self.outcomes[1:])),
                cut,
            )
        ]

    def run(self, frame: pd.DataFrame) -> Run:
        if self._asked_apart:
            decisions = self._decisions(frame)
            return Run(frame, self.outcomes, decisions, self._best_scores(frame, lambda: decisions))
        if self._meaning == "amounts":
            scores = self._numbers(frame)
            decisions = scores if self.threshold is None else (scores >= self.threshold).astype(int)
            return Run(frame, self.outcomes, decisions, scores)
        probabilities = self._probabilities(frame)
        if self.threshold is None:
            decisions = probabilities.argmax(axis=1)
        else:
            decisions = (probabilities[:, 1] >= self.threshold).astype(int)
        return Run(frame, self.outcomes, decisions, _log_scores(probabilities))

    @property
    def _asked_apart(self) -> bool:
        """Whether its decisions and its scores may come from two of the model's methods."""
        return self._meaning == "decisions" and self.threshold is None

    def decisions(self, frame: pd.DataFrame) -> np.ndarray:
        """As `Run.decisions`, without asking the model for scores too."""
        return self._decisions(frame) if self._asked_apart else self.run(frame).decisions

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """As `Run.scores`, without asking the model for decisions too."""
        if self._asked_apart:
            return self._best_scores(frame, lambda: self._decisions(frame))
        return self.run(frame).scores

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        predicted = self.predictor.predict(frame)
        if predicted.dtype.kind not in "fiub":
            raise InputError("The model gives numbers for some rows, and text for others.")
        return predicted.astype(float)

    def _decisions(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows,): an index into `outcomes`, or -1 for one that no row of the table gets."""
        codes, values = pd.factorize(self.predictor.predict(frame))
        known, index = Spellings(self._own_outcomes), self._own_outcomes.index
        found = map(known.find, values.tolist())
        return np.array([-1 if match is None else index(match) for match in found])[codes]

    def _probabilities(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows, outcomes)."""
        if self._classes and self.predictor.probabilities:
            return self.predictor.probabilities(frame)
        given = self._numbers(frame)
        return given if given.ndim > 1 else np.column_stack([1 - given, given])

    def _best_scores(self, frame: pd.DataFrame, decisions: Callable[[], np.ndarray]) -> np.ndarray:
        """As `Run.scores`: from probabilities, else from margins, else from the decisions alone."""
        count = len(self.outcomes)
        if self._classes and self.predictor.probabilities:
            return _log_scores(self._probabilities(frame))
        if count > 2:
            return (decisions()[:, None] == np.arange(count)) - 1 / count
        if self._classes and self.predictor.margins:
            return self.predictor.margins(frame)
        return (decisions() == 1).astype(float)

    def used_columns(self, run: Run) -> tuple[str, ...]:
        return tuple(sorted(column.name for column in self.columns))

    def uses(self, run: Run) -> list[Use]:
        """A column varies if shuffling it moves a score, on a sample of the rows."""
        random = np.random.default_rng(0)
        rows = random.permutation(len(run.frame))[:_PROBED_ROWS]
        sample = run.frame.iloc[rows].reset_index(drop=True)
        scores, uses = self.scores(sample), []
        for column in self.columns:
            mixed = sample.copy(deep=False)
            mixed[column.name] = run.frame[column.name].array[np.roll(rows, 1)]
            varies = not np.array_equal(self.scores(mixed), scores)
            # A model may well ignore a column that it takes. But if it reads text and does not list
            # its categories, silence is the only sign that the data spells them otherwise.
            named = column.name in self.predictor.words and not is_number(sample[column.name])
            needed = varies or named or (column.kind == "category" and not column.closed)
            uses.append(Use((column.name,), MANY_USES if needed else 0, varies))
        return uses


def _log_scores(probabilities: np.ndarray) -> np.ndarray:
    """From shape (rows, classes): the second of two's log-odds, or each one's centred logarithm."""
    clipped = probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if clipped.shape[1] == 2:
        return logit(clipped[:, 1])
    logarithms = np.log(clipped)
    return logarithms - logarithms.mean(axis=1, keepdims=True)

"""A rule as a program."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.program.model import Program, Run, Use
from proxylens.program.rules.evaluate import Evaluator, expected_columns, tested_codes
from proxylens.program.rules.nodes import Node
from proxylens.program.rules.parse import parse
from proxylens.program.rules.text import rule_text
from proxylens.tables import Column, is_number, numbers
from proxylens.tables.doubts import MANY_USES
from proxylens.text import Label

MOST_OUTCOMES = 32
"""A rule that gives more numbers than this is a regression."""


@dataclass(frozen=True)
class RuleRun(Run):
    evaluator: Evaluator
    levels: np.ndarray
    """The evaluator's value for each of `outcomes`."""


class Vocabulary(NamedTuple):
    """What a rule meets and gives in a whole table, for running it on one block."""

    words: Sequence[str]
    levels: np.ndarray | None = None
    """The evaluator's value for each outcome; none for a regression."""
    outcomes: tuple[Label, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Rule(Program):
    root: Node
    threshold: float | None = None
    vocabulary: Vocabulary | None = None
    regression: bool = False
    """Whether it is a regression however few different numbers it gives."""
    kept: tuple[Label, ...] = ()
    """Outcomes that it has even if no row gets them, such as a favorable one that an edit removed."""

    def __str__(self) -> str:
        return str(rule_text(self.root))

    def __repr__(self) -> str:
        return f"parse_rule({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Rule) and self.root.key == other.root.key
        return same and self.threshold == getattr(other, "threshold", None)

    def __hash__(self) -> int:
        return hash(self.root.key)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return expected_columns(self.root)

    @property
    def size(self) -> int:
        return self.root.size

    def uses(self, run: Run) -> list[Use]:
        """A code that no row has may have been given another number, as a word may be respelt."""
        frame, codes = run.frame, tested_codes(self.root)
        unmet = {
            name
            for name, tested in codes.items()
            if is_number(frame[name]) and not np.isin(numbers(frame[name]), tested).any()
        }
        return [
            Use((name,), MANY_USES, False)
            if name in unmet
            else Use((name,), 1, frame[name].nunique(dropna=False) > 1)
            for name in self.root.columns
        ]

    def digest(self) -> str:
        cut = "" if self.threshold is None else f" >= {self.threshold!r}"
        return sha256(f"{self}{cut}".encode()).hexdigest()

    def with_threshold(self, threshold: float) -> "Rule":
        return replace(self, threshold=threshold)

    def run(self, frame: pd.DataFrame) -> RuleRun:
        kept_words = [outcome for outcome in self.kept if isinstance(outcome, str)]
        words = self.vocabulary.words if self.vocabulary else kept_words
        return self.run_with(Evaluator(self.root, frame, words), frame)

    def run_with(self, evaluator: Evaluator, frame: pd.DataFrame) -> RuleRun:
        """`evaluator` was made for this rule and these rows."""
        known, values = self.vocabulary, evaluator.values(self.root)
        if self.threshold is not None:
            if evaluator.is_text(self.root):
                raise InputError("A threshold needs a number, but this rule gives text.")
            decisions = (values >= self.threshold).astype(int)
            return RuleRun(frame, (0, 1), decisions, values, evaluator, np.array([False, True]))
        _, levels, outcomes = known or self.vocabulary_of(evaluator, np.unique(values))
        scores = values.astype(float)
        if levels is None:
            return RuleRun(frame, (), scores, scores, evaluator, scores[:0])
        decisions = pd.Index(levels, dtype=float).get_indexer(scores)
        return RuleRun(frame, outcomes, decisions, scores, evaluator, levels)

    def vocabulary_of(self, evaluator: Evaluator, levels: np.ndarray) -> Vocabulary:
        """`levels` are the distinct values that the rule gives, in order."""
        text = evaluator.is_text(self.root)
        if self.kept:
            levels = np.union1d(levels, [evaluator.encode(outcome) for outcome in self.kept])
        elif not text and (self.regression or len(levels) > MOST_OUTCOMES):
            return Vocabulary(evaluator.words)
        outcomes = tuple(math.nan if np.isnan(v) else evaluator.decode(v, text) for v in levels)
        return Vocabulary(evaluator.words, levels, outcomes)


def parse_rule(text: str) -> Rule:
    """Read a rule such as `1 if zip in ("a", "b") and income > 30 else 0`. It is never executed."""
    if not isinstance(text, str):
        raise InputError(f"A rule is text, not {type(text).__name__}.")
    return Rule(parse(text))

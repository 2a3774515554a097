"""The true outcomes beside a model's, and whether the model's direction and level are theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from proxylens.errors import InputError, listing, quote
from proxylens.measures.reader import Reader
from proxylens.program import Program, Quantity, Run, ScoredRun, Scorer, Task
from proxylens.program.model import DIRECTIONS
from proxylens.program.scores import toward_target
from proxylens.tables import Column, Spellings, is_number, numbers
from proxylens.tables.labels import common_listing, without_undecided
from proxylens.tables.spellings import listed
from proxylens.text import Label, Text, public, say

_FAR_ODDS, _FAR_TOTAL, _STANDARD_ERRORS = 2.0, 1.25, 4.0
_LUCK = 1e-4
"""How often a label that has nothing to do with a model may be said to run against it."""


def quantity_of(program: Program, run: Run) -> Quantity | None:
    """The regression that a program is, or that its threshold cuts."""
    if isinstance(program, Scorer):
        return program.quantity
    return None if run.outcomes else Quantity()


@dataclass(frozen=True)
class Labels:
    """The columns that the options `label` and `exposure` name, and which way the label runs."""

    column: str | None = None
    exposure: str | None = None
    label_favorable: object = None
    favorable: object = None
    scale: float = 1.0
    """What the exposure is multiplied by, where it takes the place of the model's base score."""

    @property
    def columns(self) -> list[Column]:
        named = ((self.column, "any"), (self.exposure, "number"))
        return [Column(name, kind) for name, kind in named if name is not None]  # type: ignore[arg-type]

    def exposures(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows,). Ones if no exposure is named."""
        if self.exposure is None:
            return np.ones(len(frame))
        values = numbers(frame[self.exposure])
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(
                f"The exposure {quote(self.exposure)} must be zero or more in every row, and never "
                "blank. If it is a logarithm, give it as the offset."
            )
        return values * self.scale

    def spelt_as(self, outcomes: tuple[Label, ...], frame: pd.DataFrame) -> pd.Series:
        """The label as a model with these `outcomes` would give it. A regression has none."""
        wanted = listed(self.label_favorable)
        values = without_undecided(frame[self.column], [*outcomes, *wanted])
        if not wanted:
            return values
        # A regression that a threshold cuts has the outcomes 0 and 1.
        cut = not outcomes and Spellings((0, 1)).find(self.favorable) is not None
        target = Task.of((0, 1) if cut else outcomes, self.favorable).target
        choices = outcomes or DIRECTIONS
        by_amount = not outcomes and is_number(values) and Spellings(DIRECTIONS).find(wanted[0])
        if len(choices) > 2 or by_amount:
            if [Spellings(choices).find(value) for value in wanted] != [choices[target]]:
                raise InputError(
                    f"label_favorable={quote(self.label_favorable)} is not the model's favorable "
                    f"{quote(choices[target])}. Only a label with two outcomes can be turned round: "
                    f"recode {quote(self.column)} as the model gives it."
                )
            return values
        codes, distinct = pd.factorize(values)
        spellings, spelt = Spellings(wanted), outcomes or (0, 1)
        found = [spelt[target - (spellings.find(value) is None)] for value in distinct]
        return pd.Series(found).reindex(codes).set_axis(values.index)

    def require_favorable(self, outcomes: tuple[Label, ...], frame: pd.DataFrame) -> None:
        """Check `label_favorable` on a `frame` with all the label's values, which a block may lack."""
        values, wanted = frame[self.column], listed(self.label_favorable)
        if wanted and self.favorable is None:
            raise InputError("With label_favorable, give favorable: the model's outcome for it.")
        amounts = not outcomes and is_number(values)
        if not wanted or (amounts and Spellings(DIRECTIONS).find(wanted[0])):
            return
        counts = values.value_counts()
        if amounts and len(counts) > 2:
            raise InputError(
                f'For the amounts in {quote(self.column)}, label_favorable is "high" or "low".'
            )
        if any(Spellings(counts.index.tolist()).find(value) is None for value in wanted):
            raise InputError(
                f"label_favorable={quote(self.label_favorable)} is not a value of the label "
                f"{quote(self.column)}, which has {common_listing(counts.index.tolist(), counts)}."
            )

    def direction_notes(self, against: bool, editing: bool = False) -> list[Text]:
        """How the label was read. Stops if it runs `against` the model, unless that was meant."""
        fault = say(
            "The label {} runs against the model's decisions, beyond chance.",
            public(quote(self.column)),
        )
        if against and (editing or self.label_favorable is None):
            raise InputError(
                f"{fault} Name the label's value that deserves the favorable outcome with "
                '--label-favorable (label_favorable=...); for an amount, "high" or "low". With over '
                "two classes, see that the label codes them as the model does."
                + " No model is edited by such a label, which could turn it upside down."
                * editing
            )
        if self.label_favorable is None:
            return []
        deserving = listing(listed(self.label_favorable))
        reading = say(
            "In {}, only {} counted as favorable.", public(quote(self.column)), public(deserving)
        )
        return [reading, fault] if against else [reading]

    def truth(self, program: Program, run: Run) -> np.ndarray:
        """Shape (rows,): each label as an amount or as an outcome's index, and NaN where there is none."""
        if quantity := quantity_of(program, run):
            return self.amounts(run.frame, quantity)
        indices = self.indices(run)
        return np.where(indices < 0, np.nan, indices)

    def amounts(self, frame: pd.DataFrame, quantity: Quantity) -> np.ndarray:
        """Shape (rows,): a regression's labels, with NaN where there is none."""
        values = self.spelt_as((), frame)
        if not is_number(values) or np.isinf(numbers(values)).any():
            raise InputError(
                f"The model is a regression, so the label {quote(self.column)} must be finite numbers."
            )
        amounts = numbers(values)
        if quantity.power and (amounts <= 0 if quantity.power >= 2 else amounts < 0).any():
            raise InputError(
                f"The label {quote(self.column)} has values too low for the model's {quantity.loss_name}."
            )
        return amounts

    def indices(self, run: Run) -> np.ndarray:
        """Shape (rows,): each label as an index into the run's outcomes; -1 where it is missing."""
        codes, distinct = pd.factorize(self.spelt_as(run.outcomes, run.frame))
        spellings = Spellings(run.outcomes)
        found = [spellings.find(value) for value in distinct]
        # A model that makes one decision on this data is reported as such, whatever the label says.
        if None in found and len(run.outcomes) > 1:
            values = common_listing(distinct.tolist(), np.bincount(codes[codes >= 0]))
            raise InputError(
                f"The label {quote(self.column)} has the values {values}, "
                f"but the model's classes are {listing(run.outcomes)}. Name the value that deserves "
                "the favorable outcome with --label-favorable (label_favorable=...). Or, if the model "
                "stores no class names, give them in order with --classes (classes=[...])."
            )
        known = [1 if match is None else run.outcomes.index(match) for match in found]
        return np.array([*known, -1])[codes]


def agreement(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, squares: np.ndarray
) -> float:
    """By how many standard errors `truth` rises with the rank of the `scores`. Negative if it falls.

    Each has shape (rows,). `squares` are the squared weights, or their sums where a row is a cell.
    """
    if not weights.any() or np.ptp(truth) == 0:
        return 0.0
    level = np.unique(scores, return_inverse=True)[1]
    shares = np.bincount(level, weights) / weights.sum()
    ranks = (np.cumsum(shares) - shares / 2 - 0.5)[level]
    excess = truth - np.average(truth, weights=weights)
    # Either variance alone is too small where an outcome or a decision is rare.
    shuffled = squares @ excess**2 * np.average(ranks**2, weights=weights)
    variance = max(shuffled, squares @ (ranks * excess) ** 2)
    return float(weights @ (ranks * excess) / np.sqrt(variance)) if variance else 0.0


def beyond_luck(agreements: Sequence[float]) -> bool:
    """Whether any of these values of `agreement` is too far under 0 to be chance."""
    return bool(ndtr(min(agreements, default=0)) * max(len(agreements), 1) < _LUCK)


def runs_against(scores: Sequence[np.ndarray], truth: np.ndarray, weights: np.ndarray) -> bool:
    """Whether labels fall as a model's score rises. `truth` is as from `Labels.truth`.

    With one score for each of many classes, whether any two classes are the wrong way round.
    """

    def among(rows: np.ndarray, score: np.ndarray) -> float:
        rows = rows & ~np.isnan(truth) & ~np.isnan(score)
        return agreement(score[rows], truth[rows], weights[rows], weights[rows] ** 2)

    if len(scores) == 1:
        return beyond_luck([among(weights > 0, scores[0])])
    pairs = combinations(range(len(scores)), 2)
    return beyond_luck([among(np.isin(truth, (i, j)), scores[j] - scores[i]) for i, j in pairs])


def label_opposes(reader: Reader, labels: Labels, sizes: np.ndarray) -> bool:
    """`runs_against` on a sample, or on all rows. `sizes` are those of the whole table's groups."""
    run, population = reader.run, reader.population
    truth, exposure = labels.truth(reader.program, run), labels.exposures(run.frame)
    given = population.weights()
    weights = population.for_each_row(sizes / population.sizes.clip(1)) * exposure
    targets = range(len(run.outcomes)) if len(run.outcomes) > 2 else [1]
    scores = [toward_target(reader.program, run, Task(run.outcomes, i, True)) for i in targets]
    rates = truth / np.where(exposure > 0, exposure, np.nan)
    if (quantity := quantity_of(reader.program, run)) and quantity.quantile != 0.5:
        # A quantile can fall where the mean rises.
        rates = np.sign(rates - pd.Series(rates).quantile(quantity.quantile))
    return runs_against(scores, rates, weights if given is None else weights * given)


class Level(NamedTuple):
    """Sums over the labelled rows, of what the model expects and of what happened."""

    scale: str
    """How the two compare: by "odds", as a "ratio" or by "difference". "none" if the model gives no mean."""
    rows: float
    expected: float
    actual: float
    squares: float
    """Of each row's difference between the two."""
    unexposed: float
    """What it expects without the exposure."""
    given_target: float
    """Those of the `rows` to which the model gives the target outcome."""

    def is_far(self) -> bool:
        """Whether the two totals are far apart, and by more than chance."""
        gap = abs(self.expected - self.actual)
        chance = _STANDARD_ERRORS * np.sqrt(max(self.squares - gap**2 / self.rows, 0.0))
        if self.scale == "none" or gap <= chance:
            return False
        low, high = sorted((self.expected, self.actual))
        if self.scale == "odds":
            return high * (self.rows - low) > _FAR_ODDS * low * (self.rows - high)
        if self.scale == "ratio":
            return high > _FAR_TOTAL * low
        # An amount has no natural zero, so the gap is set against the errors' own size.
        return gap**2 / self.rows > self.squares / 5


def count_level(reader: Reader, labels: Labels) -> Level:
    run = reader.run
    actual = labels.truth(reader.program, run)
    scale, means = expected_labels(reader.program, run)
    known = ~np.isnan(actual)
    expected, actual = (means * labels.exposures(run.frame))[known], actual[known]
    whole, weights = reader.context.attribute, reader.population.weights(known)
    weights = np.ones(len(actual)) if weights is None else weights * (whole.rows / whole.total)
    given_target = run.decisions[known] == reader.context.task.target
    summed = expected, actual, (expected - actual) ** 2, means[known], given_target
    return Level(scale, weights.sum(), *(weights @ values for values in summed))


def expected_labels(program: Program, run: Run) -> tuple[str, np.ndarray]:
    """`Level.scale`, and shape (rows,): the mean label that the model expects of each row."""
    if isinstance(program, Scorer) and isinstance(run, ScoredRun):
        quantity, head = program.quantity, program.head
        if quantity and not quantity.absolute:
            return "ratio" if quantity.link == "log" else "difference", quantity.output(run.scores)
        if len(head.classes) == 2 and getattr(head, "link", None) != "margin":
            return "odds", head.shown(run.raw)
    return "none", np.zeros(len(run.frame))


def auc_of(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return auc_with_errors(scores, truth == 1, weights)[0]


def auc_with_errors(
    scores: np.ndarray, good: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray | None]:
    """By DeLong's method: a row's error is how far it outranks the other kind beyond the mean."""
    level = np.unique(scores, return_inverse=True)[1]
    goods, bads = (np.bincount(level, weights * side) for side in (good, ~good))
    if not (goods.any() and bads.any()):
        return np.nan, None
    goods_under, bads_under = ((np.cumsum(at) - at / 2) / at.sum() for at in (goods, bads))
    auc = float(goods @ bads_under / goods.sum())
    parts = (bads_under - auc) / goods.sum(), (1 - goods_under - auc) / bads.sum()
    return auc, weights * np.where(good, parts[0][level], parts[1][level])

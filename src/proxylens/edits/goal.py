"""What a repair tries to keep: the right decisions, on the rows that it may learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxylens.errors import InputError
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels, agreement, quantity_of
from proxylens.program import Cutoff, Quantity, Run, Scorer

MAX_FIT_ROWS = 200_000


@dataclass(frozen=True)
class Goal:
    original: Run
    truth: np.ndarray
    """Shape (rows,): each label, or else the original decision, as an index into the original outcomes."""
    labelled: bool
    fit: np.ndarray
    """The rows on which constants and refits are chosen. With weights, a resample: rows can repeat."""
    held: np.ndarray
    """The rows on which the cost is reported."""
    rated: np.ndarray
    """`held`, and the same share of the rows with no label. Often only the approved have one."""
    everyone: np.ndarray
    """`fit`, and likewise the other rows with no label. Volumes and rates are set on these."""
    exposure: np.ndarray
    """Shape (rows,): what each output is multiplied by to give the label. Ones without an exposure."""
    weights: np.ndarray
    """Shape (rows,): the sampling weights, or ones."""

    quantity: Quantity | None = None
    """For a regression, also one that a threshold cuts."""
    amounts: np.ndarray | None = None
    """For a regression, shape (rows,): each row's label, or else its original output times its exposure."""

    @classmethod
    def of(cls, given: SearchContext, labels: Labels, holdout: float) -> "Goal":
        """`given` is the original model's context, on rows that are in memory."""
        program, run, population = given.program, given.examples.run, given.examples.population
        quantity, exposure = quantity_of(program, run), labels.exposures(run.frame)
        amounts, truth = None, run.decisions
        if quantity is None:
            truth = labels.indices(run) if labels.column else truth
        elif labels.column:
            amounts = labels.amounts(run.frame, quantity)
            truth = np.zeros(len(amounts), int)
            if isinstance(program, Scorer) and isinstance(program.head, Cutoff):
                cut = quantity.output(np.array(program.head.score))
                truth = (amounts >= cut * exposure).astype(int)
            truth[np.isnan(amounts)] = -1
        else:
            amounts = quantity.output(run.scores) * exposure
            truth = truth if run.outcomes else np.zeros(len(amounts), int)
        weights = population.given_weights(run.frame)
        weights = np.ones(len(truth)) if weights is None else weights
        usable = np.flatnonzero((truth >= 0) & (exposure > 0) & (weights > 0))
        fit, held = split_rows(usable, holdout, given.brief.seed)
        blank = np.flatnonzero((truth < 0) & (exposure > 0) & (weights > 0))
        blank, count = (
            np.random.default_rng(given.brief.seed).permutation(blank),
            round(holdout * len(blank)),
        )
        rated = np.union1d(held, blank[:count] if holdout else blank)
        kept = round(len(blank) * len(fit) / len(usable))
        everyone = np.union1d(fit, blank[count:][:kept])
        fit, everyone = (population.repeated(rows, len(rows)) for rows in (fit, everyone))
        rows = fit, held, rated, everyone
        return cls(
            run, truth, labels.column is not None, *rows, exposure, weights, quantity, amounts
        )

    def aligned(self, run: Run) -> np.ndarray:
        """A run's decisions as indices into the original outcomes, which an edited rule may lack."""
        if not self.original.outcomes:
            return run.labels.astype(float)
        known = {outcome: i for i, outcome in enumerate(self.original.outcomes)}
        return np.array([known.get(outcome, -2) for outcome in run.outcomes])[run.decisions]

    @cached_property
    def misleading(self) -> bool:
        """Whether the label leans against the model, if only by luck. A refit to it would invert that."""
        if not self.labelled or self.original.scores.ndim > 1 or len(self.original.outcomes) > 2:
            return False
        rows, exposure = self.fit, self.exposure[self.fit]
        truth = (self.truth if self.amounts is None else self.amounts)[rows] / exposure
        return agreement(self.original.scores[rows], truth, exposure, exposure**2) < 0

    @cached_property
    def levelled(self) -> np.ndarray:
        """Shape (rows,): `amounts` for each unit of exposure, moved to the original model's level.

        A price is loaded over its cost, and a repair must not undo that.
        """
        assert self.quantity is not None and self.amounts is not None
        quantity, rows = self.quantity, self.fit
        rates = self.amounts / np.where(self.exposure > 0, self.exposure, np.nan)
        output = quantity.output(self.original.scores[rows])
        if quantity.absolute:
            return rates - np.quantile(rates[rows] - output, quantity.quantile)
        ours, theirs = (np.average(x, weights=self.exposure[rows]) for x in (output, rates[rows]))
        return rates * ours / (theirs or ours) if quantity.link == "log" else rates + ours - theirs

    def merits(self, decisions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of `rows`, whether its decision is right; for a regression, minus its loss."""
        if self.original.outcomes or self.quantity is None:
            return decisions == self.truth[rows]
        return -np.nan_to_num(self._losses(decisions, rows), nan=1e100) / self._usual_loss

    def _losses(self, output: np.ndarray, rows: np.ndarray) -> np.ndarray:
        assert self.quantity is not None
        exposure = self.exposure[rows]
        return self.quantity.losses(self.levelled[rows] * exposure, output * exposure)

    @cached_property
    def _usual_loss(self) -> float:
        """That of guessing the mean. It puts a regression's utility on the scale of an accuracy."""
        mean = np.average(self.levelled[self.fit], weights=self.exposure[self.fit])
        return float(self._losses(mean, self.fit).mean()) or 1.0

    def utility(self, decisions: np.ndarray) -> float:
        """The mean merit on the fitting rows. `decisions` are `aligned`, of shape (rows,)."""
        return float(self.merits(decisions[self.fit], self.fit).mean())


def split_rows(usable: np.ndarray, holdout: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit on and those to report on. With no holdout, all are reported on."""
    order = np.random.default_rng(seed).permutation(usable)
    count = round(holdout * len(order))
    if count == len(order) or (holdout and not count):
        raise InputError(f"{len(order):,} labelled rows are too few for holdout={holdout}.")
    return np.sort(order[count:][:MAX_FIT_ROWS]), np.sort(order[:count] if count else order)

"""How any model does beside the original, on held-out rows or a test table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.comparisons.sums import Amounts
from proxylens.edits.goal import Goal
from proxylens.edits.start import Start
from proxylens.errors import InputError, listing
from proxylens.groups.membership import Membership
from proxylens.groups.population import Population
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import auc_with_errors
from proxylens.program import Program, Quantity, Run, ScoredRun, Scorer
from proxylens.proxies.blind_spots import column_remarks
from proxylens.proxies.data.held import Data
from proxylens.results.record import InputFile, input_record
from proxylens.results.repair import QualityChange, RateChange, SwapSet
from proxylens.text import Text, say

_LEAST_LIFT, _LEAST_EXPLAINED = 0.02, 0.002
"""A useful model of claims explains only a few percent of their deviance."""


class Figures(NamedTuple):
    """One model on some rows. Each pair is at its own volume, and then at the original's.

    For a classifier that is as many rows, from the top of the scores. For a regression it is the
    same total, as when prices are rebalanced.
    """

    given: tuple[np.ndarray, np.ndarray]
    """Each row's chance of the target outcome, or its output."""
    fit: tuple[float, float]
    """Accuracy, or a regression's loss."""
    ranking: tuple[float, float]
    """AUC, or the share of a regression's variation that is explained."""
    volume: tuple[float, float]
    """The share with the target outcome, or the mean output."""
    lift: float
    """How much better than chance it is: Gini, explained deviance, or else accuracy."""
    errors: np.ndarray | None = None
    """Each row's part in the sampling error of the AUC, or of a regression's loss."""
    scores: np.ndarray | None = None
    """With two outcomes, they rise toward the target."""
    threshold: float | None = None
    """The probability from which it selects as many as the original."""


@dataclass(frozen=True)
class CostRows:
    """Some rows of the goal's table, on which every model is judged alike."""

    goal: Goal
    contexts: Sequence[SearchContext]
    """The original model's, for each attribute, each in each segment, and each pair."""
    rows: np.ndarray
    notes: Sequence[Text] = ()
    """On a test table."""
    inputs: tuple[InputFile, ...] = ()
    """The test table, for the record."""

    @classmethod
    def of(cls, start: Start, goal: Goal, test: object = None) -> "CostRows":
        """The goal's held-out rows, or all those of a test table."""
        auditor = start.hand_auditor
        if test is None:
            original = start.at_hand
            idle = [
                context for context in original.unsearched if context.program is original.program
            ]
            return cls(goal, [*(found.context for found in original.tiers[0]), *idle], goal.rated)
        try:
            auditor = replace(auditor, data=auditor.other_table(test))
            contexts = auditor.read(auditor.original)[0]
            notes = _checked_notes(start, auditor.data, contexts[0])
            auditor.check_label(contexts[0])
            goal = Goal.of(contexts[0], auditor.labels, holdout=0)
            _require_groups(
                start.hand_auditor.data.compared.attributes, auditor.data.compared.attributes
            )
        except InputError as error:
            raise InputError(f"In the test table: {error}") from error
        inputs = input_record("Test table", test, auditor.data.record.sha256)
        return cls(goal, contexts, goal.rated, notes, inputs)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.goal.weights[self.rows]

    @cached_property
    def exposure(self) -> np.ndarray:
        return self.goal.exposure[self.rows]

    @cached_property
    def _labelled(self) -> np.ndarray:
        """The weights, with 0 for a row that counts only toward rates."""
        return self.weights * (self.goal.truth[self.rows] >= 0)

    @cached_property
    def memberships(self) -> list[Membership]:
        """One for each of the contexts."""
        weights = None if (self.weights == 1).all() else self.weights
        populations = (context.examples.population for context in self.contexts)
        return [Membership.of(population.among(self.rows), weights) for population in populations]

    @cached_property
    def original(self) -> Figures:
        return self.figures(self.contexts[0].program, self.goal.original)

    def figures(self, program: Program, run: Run | None = None) -> Figures:
        """`run` is the program's on the whole of the goal's table, if there is one already."""
        run = run or program.run(self.goal.original.frame)
        if self.goal.original.outcomes:
            return self._of_classifier(program, run)
        return self._of_regression(self.goal.aligned(run)[self.rows])

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._labelled))

    def _of_classifier(self, program: Program, run: Run) -> Figures:
        """With many classes there is no one score, and so no AUC and no equal volume."""
        goal, rows, target = self.goal, self.rows, self.contexts[0].task.target
        truth, decisions = goal.truth[rows], goal.aligned(run)[rows]
        given, accuracy = decisions == target, self._mean(decisions == truth)
        volume = np.average(given, weights=self.weights)
        if len(goal.original.outcomes) != 2:
            lift = accuracy - max(self._mean(truth == label) for label in np.unique(truth))
            unknown = np.full(len(rows), nan)
            return Figures((given, unknown), (accuracy, nan), (nan, nan), (volume, nan), lift)
        scores = _oriented(program, run, goal)[rows] * (1 if target else -1)
        selected = self.weights @ (goal.original.decisions[rows] == target)
        levelled, good = top_chances(scores, self.weights, selected), truth == target
        auc, errors = auc_with_errors(scores, good, self._labelled)
        second = levelled if target else 1 - levelled
        return Figures(
            given=(given, levelled),
            fit=(accuracy, self._mean(np.where(good, levelled, 1 - levelled))),
            ranking=(auc, auc),
            volume=(volume, np.average(levelled, weights=self.weights)),
            lift=2 * auc - 1,
            errors=errors,
            scores=scores,
            threshold=_least_probability(program, run, rows[second >= 0.5]),
        )

    def _of_regression(self, output: np.ndarray) -> Figures:
        """Its loss is the one that the original was trained by."""
        quantity, exposure, mean = self.goal.quantity, self.exposure, self._mean
        assert quantity is not None and self.goal.amounts is not None
        truth = self.goal.amounts[self.rows]
        truth = np.nan_to_num(truth, nan=np.nanmean(truth))
        outputs = self.goal.original.decisions[self.rows], output
        old, new = (np.average(values, weights=exposure * self.weights) for values in outputs)
        given = output, (output * old / new if quantity.link == "log" else output + old - new)
        losses, levelled = (quantity.losses(truth, values * exposure) for values in given)
        spread = mean((truth - mean(truth)) ** 2) or nan
        r2, levelled_r2 = (1 - mean((truth - values * exposure) ** 2) / spread for values in given)
        unexplained, left = (
            mean(quantity.losses(truth, self._at_level(quantity, expected, truth)))
            for expected in (exposure, output * exposure)
        )
        return Figures(
            given=given,
            fit=(mean(losses), mean(levelled)),
            ranking=(r2, levelled_r2),
            volume=(new, old),
            lift=1 - left / (unexplained or nan),
            errors=(losses - mean(losses)) * self._labelled / self._labelled.sum(),
        )

    def _at_level(self, quantity: Quantity, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """At the labels' level. A price may be loaded over its label, which is no loss of skill."""
        if quantity.link == "log":
            return expected * self._mean(truth) / self._mean(expected)
        if quantity.absolute:
            return expected + np.quantile((truth - expected)[self._labelled > 0], quantity.quantile)
        return expected + self._mean(truth - expected)

    def lift_lost(self, model: Figures) -> float:
        """The share of the original's lift that is gone. NaN if it had next to none."""
        lift = self.original.lift
        least = _LEAST_LIFT if self.goal.original.outcomes else _LEAST_EXPLAINED
        return (lift - model.lift) / lift if lift > least else nan

    def change(self, model: Figures) -> QualityChange:
        """The two models' errors are mostly the same rows' luck, which cancels in the difference."""
        original = self.original
        if not self.goal.labelled or model.errors is None or original.errors is None:
            return QualityChange()
        margin = NORMAL * float(np.linalg.norm(model.errors - original.errors))
        if self.goal.original.outcomes:
            auc = model.ranking[0] - original.ranking[0]
            return QualityChange(
                auc_change=auc, auc_change_low=auc - margin, auc_change_high=auc + margin
            )
        loss = model.fit[0] - original.fit[0]
        return QualityChange(
            loss_change=loss, loss_change_low=loss - margin, loss_change_high=loss + margin
        )

    def _attributes(self) -> Iterator[tuple[Population, Membership, np.ndarray]]:
        """Each whole attribute, with the number of these rows in each of its groups."""
        for context, membership in zip(self.contexts, self.memberships, strict=True):
            if not context.is_part:
                people = replace(membership, weights=None).totals(np.ones(len(self.rows), bool))
                yield context.examples.population, membership, people

    def rates(self, model: Figures) -> dict[RateChange, bool]:
        """Each group's rate or mean output, and whether it moves by more than chance."""
        original, everyone = self.original.given[0] * 1.0, np.ones(len(self.rows), bool)
        found = {}
        for attribute, membership, people in self._attributes():
            before, after, equal, moved = (
                Amounts.of(membership, values, self.exposure, everyone).means(1)
                for values in (original, *model.given, model.given[0] - original)
            )
            errors = ndtri(1 - ALPHA / 2 / len(attribute.labels))
            for i in (i for i in range(len(attribute.labels)) if before[i].n):
                row = RateChange(
                    protected=attribute.name,
                    group=attribute.labels[i],
                    n=round(people[i].item()),
                    before=before[i].mean,
                    after=after[i].mean,
                    after_at_equal_volume=equal[i].mean,
                )
                found[row] = abs(moved[i].mean) > errors * moved[i].error + 1e-12
        return found

    def bad_rate(self, model: Figures) -> float:
        """Among those with the favorable outcome and a label, the share whose label is unfavorable."""
        approved = self._labelled * model.given[0]
        return approved @ self._is_bad / (approved.sum() or nan)

    @cached_property
    def _is_bad(self) -> np.ndarray:
        return self.goal.truth[self.rows] != self.contexts[0].task.target

    def swaps(self, name: str, model: Figures) -> Iterator[SwapSet]:
        """Who gains and loses the favorable outcome. People count once, and bad rates are weighted."""
        if self.contexts[0].task.regression or not self.contexts[0].task.named:
            return
        before, after = self.original.given[0], model.given[0]
        sides, known = (after & ~before, before & ~after), (self._labelled > 0) & self.goal.labelled
        for attribute, membership, people in self._attributes():
            count = replace(membership, weights=None).totals
            gained, lost = (count(side).round().astype(int).tolist() for side in sides)
            labelled = np.array([count(side & known) for side in sides])
            with np.errstate(invalid="ignore"):
                bad_rates = [
                    membership.totals(side & known & self._is_bad) / membership.totals(side & known)
                    for side in sides
                ]
            for i in np.flatnonzero(people):
                yield SwapSet(
                    name=name,
                    protected=attribute.name,
                    group=attribute.labels[i],
                    n=round(people[i].item()),
                    gained=gained[i],
                    lost=lost[i],
                    gained_bad_rate=bad_rates[0][i],
                    lost_bad_rate=bad_rates[1][i],
                    labelled=tuple(labelled[:, i]),
                )


def _least_probability(program: Program, run: Run, rows: np.ndarray) -> float | None:
    if not (isinstance(program, Scorer) and isinstance(run, ScoredRun) and len(rows)):
        return None
    if getattr(program.head, "link", None) == "margin":
        return None
    return float(program.head.shown(run.raw[rows]).min())


def _oriented(program: Program, run: Run, goal: Goal) -> np.ndarray:
    """Shape (rows,): scores that rise toward the second of the original outcomes."""
    if isinstance(program, Scorer) and isinstance(run, ScoredRun) and run.margins is None:
        return program.head.shown(run.raw)
    return run.scores if run.outcomes == goal.original.outcomes else (goal.aligned(run) == 1) * 1.0


def top_chances(scores: np.ndarray, weights: np.ndarray, volume: float) -> np.ndarray:
    """Each row's chance of being among the highest that weigh `volume`, if ties are drawn by lot."""
    level = np.unique(-scores, return_inverse=True)[1]
    at = np.bincount(level, weights)
    return np.clip((volume - np.cumsum(at) + at) / at, 0, 1)[level]


def _checked_notes(start: Start, test: Data, context: SearchContext) -> list[Text]:
    """The notes on a test table. A doubt that the main table does not share is an error.

    The original would be scored without that column, and so removing it would seem to cost nothing.
    """
    model = start.auditor.original
    remarks = column_remarks(model, test, context)
    if doubts := [remark for remark in remarks if remark.is_doubt]:
        main = column_remarks(model, start.auditor.data, start.on_all.context)
        shared = {remark.column for remark in main if remark.is_doubt}
        if new := [doubt.text for doubt in doubts if doubt.column not in shared]:
            raise InputError(f"{new[0]} No cost can be measured on it. Mend it, or leave out test.")
    said = [*(remark.text for remark in remarks), *test.notes]
    if test.record.sha256 == start.auditor.data.record.sha256:
        said.append(say("It is the same as the data, so no figure is of fresh rows."))
    return [
        say("In the test table: {}", note) for note in said if note not in start.auditor.data.notes
    ]


def _require_groups(known: Sequence[Population], tested: Sequence[Population]) -> None:
    for whole, in_test in zip(known, tested, strict=True):
        if absent := [
            whole.labels[i] for i in whole.large if whole.labels[i] not in in_test.labels
        ]:
            raise InputError(f"No row is of the group {listing(absent)} of {whole.name}.")

"""What a repair changes for accuracy and for each group, on held-out rows or a test table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from proxylens.edits.goal import Goal
from proxylens.edits.loop import Reviser
from proxylens.edits.start import Start
from proxylens.errors import InputError, listing, quote
from proxylens.groups.membership import Membership
from proxylens.groups.population import Population
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import auc_of
from proxylens.privacy import too_few
from proxylens.program import Program, Quantity, Run, ScoredRun, Scorer
from proxylens.proxies.blind_spots import column_remarks
from proxylens.proxies.data.held import Data
from proxylens.proxies.detect import Detection
from proxylens.results.audit import Finding
from proxylens.results.record import InputFile, input_record
from proxylens.results.repair import Performance, Price, RateChange
from proxylens.text import Text, at_most, group_figure, public, say, total_figure
from proxylens.words import group_name, percent

_NAMED_GROUPS = 6
_LEAST_LIFT = 0.02
_MOST_PRICED = 10


class Costs:
    """`given` is the original on the goal's rows, and `program` the repaired one with its `run` on them."""

    lift: list[float]
    """Before and after, how much better than chance: Gini, explained deviance, or else accuracy."""
    threshold: float | None = None
    """The probability from which the repaired model selects as many as the original did."""

    def __init__(
        self,
        goal: Goal,
        given: SearchContext,
        program: Program,
        run: Run,
        attributes: Sequence[Population],
    ) -> None:
        """For a classifier, equal volume is as many rows as before, taken from the top of the scores."""
        rows, original, target = goal.rated, goal.original, given.task.target
        self._weights, self._exposure = goal.weights[rows], goal.exposure[rows]
        self._labelled = self._weights * (goal.truth[rows] >= 0)
        """The weights, with 0 for a row that counts only toward rates."""
        mean = self._mean
        self._target, self._regression = target, not original.outcomes
        if self._regression:
            self._of_regression(goal, goal.aligned(run), attributes)
            return
        truth, before, after = goal.truth[rows], original.decisions[rows], goal.aligned(run)[rows]
        two = len(original.outcomes) == 2
        # The chance that each row gets the target outcome: before, after, and after at equal volume.
        chosen = [before == target, after == target, np.full(len(rows), np.nan)]
        accuracy = [mean(before == truth), mean(after == truth), np.nan]
        auc, commonest = [np.nan] * 3, max(mean(truth == label) for label in np.unique(truth))
        self.lift = [right - commonest for right in accuracy[:2]]
        if two:
            old, new = (
                _oriented(given.program, original, goal)[rows],
                _oriented(program, run, goal)[rows],
            )
            chosen[2] = top_chances(
                new if target else -new, self._weights, self._weights @ chosen[0]
            )
            accuracy[2] = mean(np.where(truth == target, chosen[2], 1 - chosen[2]))
            auc = [auc_of(scores, truth, self._labelled) for scores in (old, new, new)]
            self.lift = [2 * area - 1 for area in auc[:2]]
            second = chosen[2] if target else 1 - chosen[2]
            self.threshold = _least_probability(program, run, rows[second >= 0.5])
        measures = {
            "accuracy" if goal.labelled else "agreement": accuracy,
            "auc": auc,
            "approval_rate": [np.average(chances, weights=self._weights) for chances in chosen],
        }
        self._tabulate(measures, chosen, attributes, rows)
        share = say("share with the outcome {}", public(quote(original.outcomes[target])))
        self._subject = say("approval rate") if given.task.named else share

    @property
    def lost(self) -> float:
        """The share of the original's lift that is gone. NaN if it had next to none."""
        before, after = self.lift
        return (before - after) / before if before > _LEAST_LIFT else np.nan

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._labelled))

    def _of_regression(
        self, goal: Goal, output: np.ndarray, attributes: Sequence[Population]
    ) -> None:
        """Equal volume is the same mean output, as when prices are rebalanced to the same total."""
        quantity = goal.quantity
        assert quantity is not None and goal.amounts is not None
        truth, exposure = goal.amounts[goal.rated], goal.exposure[goal.rated]
        truth = np.nan_to_num(truth, nan=np.nanmean(truth))
        before, after = goal.original.decisions[goal.rated], output[goal.rated]
        exposed, spread = exposure * self._weights, self._mean((truth - self._mean(truth)) ** 2)
        old, new = (np.average(predicted, weights=exposed) for predicted in (before, after))
        outputs = [
            before,
            after,
            after * old / new if quantity.link == "log" else after + old - new,
        ]
        expected = [predicted * exposure for predicted in outputs]
        measures = {
            quantity.loss_name: [
                self._mean(quantity.losses(truth, amounts)) for amounts in expected
            ],
            "r2": [
                1 - self._mean((truth - amounts) ** 2) / (spread or np.nan) for amounts in expected
            ],
            "mean_output": [np.average(predicted, weights=exposed) for predicted in outputs],
        }
        unexplained, *left = (
            self._mean(quantity.losses(truth, self._levelled(quantity, amounts, truth)))
            for amounts in (exposure, *expected[:2])
        )
        self.lift = [1 - loss / (unexplained or np.nan) for loss in left]
        self._tabulate(measures, outputs, attributes, goal.rated)
        self._subject = say("mean output")

    def _levelled(self, quantity: Quantity, expected: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """At the labels' level. A price may be loaded over its label, which is no loss of skill."""
        if quantity.link == "log":
            return expected * self._mean(truth) / self._mean(expected)
        if quantity.absolute:
            return expected + np.quantile((truth - expected)[self._labelled > 0], quantity.quantile)
        return expected + self._mean(truth - expected)

    def _tabulate(
        self,
        measures: dict[str, list[float]],
        chosen: list[np.ndarray],
        attributes: Sequence[Population],
        rows: np.ndarray,
    ) -> None:
        """Each of the `measures`, and `chosen`, has three entries: before, after, at equal volume."""
        self.performance = [
            Performance(
                measure=name,
                before=float(before),
                after=float(after),
                after_at_equal_volume=float(equal),
            )
            for name, (before, after, equal) in measures.items()
        ]
        self.rates: list[RateChange] = []
        exposed = self._exposure * self._weights
        for attribute in attributes:
            membership = Membership.of(attribute.among(rows))
            people = membership.totals(np.ones(len(rows), bool))
            sizes, before, after, equal = (membership.totals(exposed * x) for x in (1, *chosen))
            self.rates += [
                RateChange(
                    protected=attribute.name,
                    group=label,
                    n=round(people[i].item()),
                    before=float(before[i] / sizes[i]),
                    after=float(after[i] / sizes[i]),
                    after_at_equal_volume=float(equal[i] / sizes[i]),
                )
                for i, label in enumerate(attribute.labels)
                if sizes[i]
            ]

    def _move(self, row: Performance | RateChange) -> Text:
        if self._regression:
            return say("{:.4g} to {:.4g}", row.before, row.after)
        return say("{} to {}", percent(row.before), percent(row.after))

    def warnings(self, knows_favorable: bool) -> list[Text]:
        """On a large change of volume, and on the groups that are or may be worse off."""
        found, overall, subject = [], self.performance[2], self._subject
        if abs(overall.after - overall.before) > abs(overall.before) / 5:
            found.append(
                say(
                    "The {} moves by over a fifth, from {}.",
                    subject,
                    total_figure(self._move(overall)),
                )
            )
        sign = -1 if self._regression and not self._target else 1

        def loss(row: RateChange) -> float:
            lost = sign * (row.before - row.after) * row.n
            return lost if knows_favorable else abs(lost)

        moved = (row for row in self.rates if loss(row) > 0 and not too_few(row.n))
        changes = [
            say(
                "{} ({})",
                group_name(row.protected, row.group),
                group_figure(row.protected, row.group, self._move(row)),
            )
            for row in sorted(moved, key=loss, reverse=True)
        ]
        listed = at_most(changes, _NAMED_GROUPS)
        if changes and knows_favorable:
            found.append(say("Worse off, by the {}: {}.", subject, listed))
        elif changes:
            found.append(
                say(
                    "A group may be worse off: the {} moves for {}. Name the favorable outcome to be "
                    "told which.",
                    subject,
                    listed,
                )
            )
        return found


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


@dataclass(frozen=True)
class CostRows:
    """The held-out rows of the table, or a separate test table."""

    goal: Goal
    contexts: Sequence[SearchContext]
    """The original model's, for each attribute, each in each segment, and each pair."""
    notes: Sequence[Text] = ()
    """On a test table."""
    inputs: tuple[InputFile, ...] = ()
    """The test table, for the record."""

    @classmethod
    def of(cls, start: Start, goal: Goal, test: object) -> "CostRows":
        auditor = start.hand_auditor
        if test is None:
            searched = (found.context for found in start.at_hand.tiers[0])
            return cls(goal, list(searched))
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
        return cls(
            goal, contexts, notes, input_record("Test table", test, auditor.data.record.sha256)
        )

    def costs(self, program: Program, run: Run | None = None) -> Costs:
        """Give a `run` of the program if there is one. It serves if it is of these rows."""
        if run is None or run.frame is not self.goal.original.frame:
            run = program.run(self.goal.original.frame)
        attributes = [
            context.examples.population for context in self.contexts if not context.is_part
        ]
        return Costs(self.goal, self.contexts[0], program, run, attributes)

    def prices(
        self, findings: Sequence[Finding], reviser: Reviser, original: Detection
    ) -> list[Price]:
        """For the first findings: the original with all use of their columns removed, and refitted."""
        rows: dict[tuple[str, ...], Price] = {}
        for finding in findings:
            if finding.columns in rows or len(rows) == _MOST_PRICED:
                continue
            if (program := reviser.without(original, finding.columns)) is not None:
                rows[finding.columns] = _price(finding, self.costs(program))
        return list(rows.values())


def _price(finding: Finding, costs: Costs) -> Price:
    rates = [row for row in costs.rates if row.protected == finding.protected]
    group = next((row for row in rates if row.group == finding.group), None)
    reference = next((row for row in rates if row.group == finding.reference), None)
    return Price(
        protected=finding.protected,
        columns=finding.columns,
        lift_lost=costs.lost,
        group=finding.group,
        reference=finding.reference,
        ratio_before=group.before / (reference.before or nan) if group and reference else nan,
        ratio=group.after / (reference.after or nan) if group and reference else nan,
    )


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

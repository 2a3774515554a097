"""The sums behind every table of `impact`. They add over blocks, and a table in memory is one block."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.sums import Amounts, Selection
from proxylens.disparity.outcomes import Funnel, Outcome
from proxylens.errors import InputError, quote
from proxylens.groups.estimated import ESTIMATED, group_probabilities
from proxylens.groups.membership import Groups, Membership
from proxylens.groups.population import Population, combined_codes, intersection
from proxylens.groups.reading import GroupCounts, count_groups
from proxylens.groups.segments import Segments
from proxylens.groups.weighting import MAX_SIZE, amounts
from proxylens.options import Estimator, GroupRules
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Table, numbers


@dataclass(frozen=True)
class Request:
    """The options of `impact` that say what is to be counted."""

    names: Sequence[str]
    crossed: bool
    shares: list[str]
    estimator: Estimator
    weighting: dict[str, str]
    decision: str | None
    """With `stages`, the last of them."""
    stages: Sequence[str]
    favorable: object
    score: str | None
    thresholds: Sequence[float]
    by: Sequence[str]
    controls: Sequence[str]
    score_controls: Sequence[str]
    skip_unusable: bool
    missing: object
    numeric: dict[str, bool]
    """For the controls of which the user said so, whether each is a number or categories."""
    label: str | None
    label_favorable: object
    unfavorable: object
    unknown: object
    groups: GroupRules | None

    @property
    def every_control(self) -> list[str]:
        return list(dict.fromkeys([*self.controls, *self.score_controls]))

    def amounts(self, table: Table) -> dict[str, np.ndarray]:
        return {key: amounts(table, name, key) for key, name in self.weighting.items()}

    def first_look(
        self, table: Table
    ) -> tuple[list[GroupCounts], dict[str, ValueCounts], dict[str, np.intp]]:
        """The values of the attributes and of the other labels, and how many rows have each number."""
        labels = filter(None, (self.decision, self.label))
        filled = {key: np.count_nonzero(values) for key, values in self.amounts(table).items()}
        if self.shares:
            filled["probabilities"] = np.count_nonzero(group_probabilities(table, self.shares))
        counted = {name: ValueCounts.of(table.frame[name], condense=True) for name in labels}
        return count_groups(table, self.names, self.unknown, self.groups), counted, filled


class Counts(NamedTuple):
    """For one attribute. Unless it says otherwise, an array is `Membership.sums`: shape (4, groups)."""

    outcome: Selection
    of_everyone: np.ndarray
    """As if those without an outcome had been refused."""
    ungrouped: int
    segments: list[Selection]
    above_median: np.ndarray | None
    moments: np.ndarray | None
    """Shape (4, groups): the sums of the scores' distances from `Plan.centre`, and of their squares;
    and the same in `Plan.unit`s, with the weights squared."""
    sweep: list[Selection]
    errors: list[np.ndarray]
    score_products: np.ndarray | None
    """As `Membership.products` gives them, for those distances."""
    amounts: list[Amounts]
    """For a score that nothing cuts: of all rows, and then of each segment."""
    not_positive: int
    """How many scores are 0 or less. With any, a ratio of means says nothing."""


class Lacking(NamedTuple):
    """How many rows lack each thing. A row that lacks any of the first three counts only there, once."""

    outcome: int
    group: int
    weight: int
    score: int
    label: int


@dataclass(frozen=True)
class Plan:
    """A request, with all that only the whole table can settle."""

    request: Request
    populations: list[Population]
    decision: Outcome | Funnel | None
    label: Outcome | None
    segments: Segments | None
    sign: int
    """-1 where a low score is the favorable one."""
    crossings: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)
    """For some attributes together, the combinations of groups that occur."""
    centre: float = 0.0
    unit: float = 1.0
    """A power of two about as large as the scores. It keeps their weighted squares finite."""
    median: float = 0.0
    """That of the scores times `sign`."""
    cutoffs: Sequence[float] = ()
    """Those of the sweep."""
    threshold: float | None = None
    """The one of the request's that is being counted."""

    def _crossed(self, populations: list[Population]) -> list[Population]:
        together = (
            intersection([populations[i] for i in some], cells)
            for some, cells in self.crossings.items()
        )
        return [*populations, *together]

    @property
    def groups(self) -> list[Groups]:
        shares = self.request.shares
        groups = [
            Groups(population.name, population.labels)
            for population in self._crossed(self.populations)
        ]
        if shares:
            groups.append(Groups(ESTIMATED, tuple(shares), False, self.request.estimator))
        return groups

    def scores(self, table: Table) -> np.ndarray:
        """Shape (rows,): NaN where there is none, or where the row's outcome is one that is left out."""
        if not (name := self.request.score):
            return np.full(len(table.frame), np.nan)
        scores = numbers(table.frame[name])
        if (huge := np.abs(scores) > MAX_SIZE).any():
            raise InputError(
                f"The score {quote(name)} is infinite or beyond {MAX_SIZE:g} at "
                f"{table.where(int(huge.argmax()))}. If that stands for no score, name it with --missing."
            )
        if isinstance(self.decision, Outcome):
            return np.where(self.decision.set_aside(table.frame), np.nan, scores)
        return scores

    def second_look(
        self, table: Table, sets: list[tuple[int, ...]]
    ) -> tuple[list[ValueCounts], np.ndarray]:
        """The combinations of groups that occur in each of `sets`, and sums of the scores.

        The sums have shape (3, 3): for all, selected and other rows, their number, total and squares.
        """
        populations = (
            [population.of_block(table) for population in self.populations] if sets else []
        )
        cells = [ValueCounts.of(combined_codes([populations[i] for i in some])) for some in sets]
        sums = np.zeros((3, 3))
        if self.request.score:
            scores = self.scores(table)
            scored = ~np.isnan(scores)
            selected, known = self.decision.rows(table.frame) if self.decision else (scored, scored)
            masks = scored, scored & selected, scored & known & ~selected
            sums = np.array(
                [[(scores[rows] ** power).sum() for power in range(3)] for rows in masks]
            )
        return cells, sums

    def weighted_scores(
        self, table: Table, sign: int, weighted: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The scores that are present, times `sign`; and their weights, of the same shape, or None."""
        scores = self.scores(table)
        scored, factors = ~np.isnan(scores), list(self.request.amounts(table).values())
        if not (weighted and factors):
            return sign * scores[scored], None
        return sign * scores[scored], np.prod(factors, axis=0, dtype=float)[scored]

    def memberships(self, table: Table) -> list[Membership]:
        """One for each of `groups`."""
        request, weighting = self.request, self.request.amounts(table)
        populations = self._crossed([population.of_block(table) for population in self.populations])
        estimated = [group_probabilities(table, request.shares)] if request.shares else []
        members: list[Population | np.ndarray] = [*populations, *estimated]
        return [Membership(held, **weighting) for held in members]

    def decided(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Two masks of shape (rows,): those selected, and those with an outcome."""
        if self.decision:
            return self.decision.rows(table.frame)
        signed = self.sign * self.scores(table)
        if self.threshold is None:
            return signed > self.median, ~np.isnan(signed)
        return signed >= self.sign * self.threshold, ~np.isnan(signed)

    def count_stages(self, table: Table) -> list[list[Selection]]:
        """For each population, who passed each stage among those who reached it."""
        assert isinstance(self.decision, Funnel)
        masks = self.decision.by_stage(table.frame)
        return [[Selection.of(held, *stage) for stage in masks] for held in self.memberships(table)]

    def count(self, table: Table) -> tuple[list[Counts], Lacking, np.ndarray]:
        """Each population's counts; what rows lack; and the rows with an outcome in each segment."""
        request, frame, sign = self.request, table.frame, self.sign
        weighting, memberships = request.amounts(table), self.memberships(table)
        scores = self.scores(table)
        scored, above = ~np.isnan(scores), sign * scores > self.median
        selected, known = self.decided(table)
        segment = self.segments.codes(frame) if self.segments else np.zeros(0, int)
        segments = range(len(self.segments.cells) if self.segments else 0)
        centred, errors = np.where(scored, scores - self.centre, 0.0), []
        distances, judged = ((centred, 1), (centred / self.unit, 2)), known
        if self.label:
            deserved, judged = self.label.rows(frame)
            judged &= known
            errors = [
                (selected == deserved, judged),
                (~selected, judged & deserved),
                (selected, judged & ~deserved),
                (deserved, judged & selected),
            ]
        uncut = request.score and not (self.decision or request.thresholds)
        priced = [scored, *(scored & (segment == i) for i in segments)] if uncut else []
        counts = [
            Counts(
                outcome=Selection.of(membership, selected, known),
                of_everyone=membership.sums(selected, np.ones(len(frame), bool)),
                ungrouped=membership.ungrouped(known),
                segments=[
                    Selection.of(membership, selected, known & (segment == i)) for i in segments
                ],
                above_median=membership.sums(above, scored) if request.score else None,
                moments=np.array(
                    [membership.totals(x**k, power) for x, power in distances for k in (1, 2)]
                )
                if request.score
                else None,
                sweep=[
                    Selection.of(membership, sign * scores >= sign * cutoff, scored)
                    for cutoff in self.cutoffs
                ],
                errors=[membership.sums(*masks) for masks in errors],
                score_products=membership.products(centred, scored) if request.score else None,
                amounts=[Amounts.of(membership, scores, np.ones(len(frame)), at) for at in priced],
                not_positive=int((scores <= 0).sum()),
            )
            for membership in memberships
        ]
        grouped = np.any([membership.grouped for membership in memberships], axis=0)
        weighed = np.ones(len(frame), bool)
        for factor in weighting.values():
            weighed &= factor > 0
        used = known & grouped & weighed
        lacking = (
            ~known,
            known & ~grouped,
            known & grouped & ~weighed,
            used & ~scored,
            used & ~judged,
        )
        return (
            counts,
            Lacking(*(int(rows.sum()) for rows in lacking)),
            np.array([(known & (segment == i)).sum() for i in segments]),
        )

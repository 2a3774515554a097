"""The screen of ratios, as `impact` applies it, and what is left of a gap once columns are accepted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import nan
from typing import Generic, NamedTuple

import numpy as np

from proxylens.comparisons.proportions import Mean, Rate, Standing
from proxylens.comparisons.ratios import Yardstick, compare
from proxylens.comparisons.references import Reference, chosen_reference, reference_in_segment
from proxylens.comparisons.sums import Amounts, Selection
from proxylens.gaps.panel import Effect
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Groups, Membership
from proxylens.groups.segments import Segments
from proxylens.measures.context import SearchContext, Whose
from proxylens.measures.influence import NEAR
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.results.audit import Measure
from proxylens.results.impact import Ratio
from proxylens.text import Text


class Failure(NamedTuple):
    """A group that is under tau times another by more than chance; or may be, if estimated."""

    group: int
    other: int
    """The reference, or the rival that it fails against."""
    ratio: float
    gap: float
    """The other's lead, in the units of `Effect.gain`."""
    doubt: Text | None = None
    """For an estimated group whose two bounds do not both fail, why it does not pass."""


@dataclass(frozen=True)
class Screen(Generic[Standing]):
    """How each group fares by one outcome, in one search."""

    context: SearchContext
    outcome: int
    measure: Measure
    standings: Sequence[Standing]
    regressed: Regressed | None

    @cached_property
    def rows(self) -> list[Ratio]:
        context = self.context
        return compare(groups_of(context), self.standings, yardstick_of(context), self.regressed)

    def failures(self) -> list[Failure]:
        """The lowest ratio first. A group with too little to go on is one only if it is estimated."""
        attribute, failures = self.context.attribute, []
        for row in self.rows:
            is_open = not attribute.certain and row.status == "inconclusive"
            is_ratio = row.group != row.reference and not np.isnan(row.ratio)
            if row.status == "found" or row.rival is not None or (is_open and is_ratio):
                group = attribute.labels.index(row.group)
                other = attribute.labels.index(row.reference if row.rival is None else row.rival)
                failures.append(
                    self.against(group, other)._replace(doubt=row.reason if is_open else None)
                )
        return sorted(failures, key=lambda failure: failure.ratio)

    def is_near(self, effect: Effect) -> bool:
        """Whether sampling could decide which of the failures are left `without` this effect."""
        failing = np.isin(range(len(self.standings)), [row.group for row in self.failures()])
        ends = (self.without(effect, np.where(failing, way, -way)) for way in (NEAR, -NEAR))
        best, worst = ({row.group for row in end.failures() if failing[row.group]} for end in ends)
        return best != worst

    def against(self, group: int, other: int) -> Failure:
        """The figures of one comparison, whether or not it fails."""
        standing, better = self.standings[group], self.standings[other]
        return Failure(
            group, other, standing.over(better) if better.value else nan, better.lead(standing)
        )

    def too_small(self) -> list[int]:
        """The groups that do not fail, but have too few rows to rule out a ratio under tau."""
        tau = self.context.criteria.tau
        return [
            self.context.attribute.labels.index(row.group)
            for row in self.rows
            if row.status != "found" and row.rival is None
            if row.status == "inconclusive" or row.ratio_low < tau or row.effective_n < SMALL_GROUP
        ]

    def change(self, effect: Effect) -> Effect:
        """What a swap does to this screen's measure: positive is better for a person."""
        if self.measure == "share past the median":
            return effect.past_median[self.outcome]
        return effect if self.outcome == self.context.task.target else effect.reversed()

    def without(self, effect: Effect, errors: np.ndarray | float = 0.0) -> "Screen[Standing]":
        """As it would be once these columns are swapped, if each group gained so many `errors` more."""
        change, regressed = self.change(effect), self.regressed
        gains = zip(self.standings, (change.gain + errors * change.noise).tolist(), strict=True)
        if regressed is not None and change.regressed is not None:
            first = self.standings[0]
            sign = first.sign if isinstance(first, Mean) else 1
            gained = change.regressed.means + errors * change.noise
            regressed = regressed._replace(means=regressed.means + sign * gained)
        moved = [standing.moved(gain) for standing, gain in gains]
        return replace(self, standings=moved, regressed=regressed)


AnyScreen = Screen[Rate] | Screen[Mean]


def screen_of(context: SearchContext, outcome: int, labels: Labels) -> AnyScreen:
    """For a regression, `outcome` is a direction, and `labels` have the exposure."""
    if not context.task.regression:
        selection = selection_of(context, outcome)
        return Screen(context, outcome, "rate", selection.rates, selection.regressed)
    if context.totals.span[0] > 0:
        amounts = context.once(_count_amounts, Reader(context), labels.exposure)
        return Screen(context, outcome, "mean", amounts.means(2 * outcome - 1), amounts.regressed)
    past = context.once(_count_past_median, Reader(context), outcome)
    return Screen(context, outcome, "share past the median", past.rates, past.regressed)


def screens_of(context: SearchContext, labels: Labels) -> list[AnyScreen]:
    """If nobody said which of two outcomes is the favorable one, either may be. The paper has no screen."""
    task = context.task
    if not context.criteria.beyond_syntax:
        return []
    # A ratio of means that fails one way round fails the other way too.
    two_sided = len(task.outcomes) == 2 or (task.regression and context.totals.span[0] <= 0)
    outcomes = [1, 0] if two_sided and not task.named else [task.target]
    return [screen_of(context, outcome, labels) for outcome in outcomes]


def with_references(
    contexts: Sequence[SearchContext], labels: Labels, given: Mapping[Whose, Reference]
) -> dict[Whose, Reference]:
    """A reference for each of these contexts, whose attributes come before their segments.

    Those that are `given` stay: the user named them, or they are those of an earlier model.
    """
    task, references = contexts[0].task, dict(given)
    screens = contexts[0].each(partial(screen_of, outcome=task.target, labels=labels), contexts)
    for context, screen in zip(contexts, screens, strict=True):
        attribute, groups = context.attribute, groups_of(context)
        if (kept := references.get(context.whose)) and kept.group in attribute.labels:
            continue
        if attribute.segment is None:
            chosen = chosen_reference(groups, screen.standings, task.named)  # type: ignore[type-var]
        else:
            overall = references[attribute.name, None]
            chosen = reference_in_segment(groups, screen.standings, overall, task.named)  # type: ignore[type-var]
        references[context.whose] = chosen
    return references


def yardstick_of(context: SearchContext) -> Yardstick:
    brief, attribute = context.brief, context.attribute
    tables = brief.thresholds * (1 if attribute.segment is None else brief.segments)
    reference = Reference(attribute.labels[context.reference])
    stated = brief.references.get(context.whose)
    named = stated is not None and stated == reference._replace(named=True)
    return Yardstick(reference._replace(named=named), context.criteria.tau, tables, context.scope)


def groups_of(context: SearchContext) -> Groups:
    attribute = context.attribute
    return Groups(attribute.name, attribute.labels, attribute.certain, context.criteria.estimator)


def selection_of(context: SearchContext, outcome: int) -> Selection:
    """Who gets this outcome, over all rows."""
    attribute = context.attribute
    if attribute.real or not attribute.certain:
        return context.once(count_selected, Reader(context), outcome, None)[0]
    counts = attribute.sizes, context.totals.decided[:, outcome]
    return Selection(np.array(counts * 2)[:, :-1])


def _membership(reader: Reader) -> Membership:
    """With the weights as given."""
    return Membership.of(reader.population, reader.population.given_weights(reader.run.frame))


def count_selected(reader: Reader, outcome: int, segments: Segments | None) -> list[Selection]:
    """One for each segment, or just one."""
    frame, selected = reader.run.frame, reader.run.decisions == outcome
    codes = segments.codes(frame) if segments else np.zeros(len(frame), int)
    count, membership = len(segments.cells) if segments else 1, _membership(reader)
    return [Selection.of(membership, selected, codes == i) for i in range(count)]


def _count_amounts(reader: Reader, exposure: str | None) -> Amounts:
    outputs, exposures = reader.run.decisions, Labels(None, exposure).exposures(reader.run.frame)
    return Amounts.of(_membership(reader), outputs, exposures, np.ones(len(outputs), bool))


def _count_past_median(reader: Reader, direction: int) -> Selection:
    past = reader.context.totals.past_median(reader.run.decisions, direction)
    return Selection.of(_membership(reader), past, np.ones(len(past), bool))

"""The screen of ratios, as `impact` applies it, and what is left of a gap once columns are accepted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.ratios import Selection, Yardstick, compare
from proxylens.gaps.panel import Effect
from proxylens.groups import SMALL_GROUP, Groups, Membership
from proxylens.groups.segments import Segments
from proxylens.measures.context import SearchContext
from proxylens.measures.reader import Reader
from proxylens.text import Text


class Failure(NamedTuple):
    """A group whose rate is under tau times another's by more than chance; or may be, if estimated."""

    group: int
    reference: int
    ratio: float
    gap: float
    """The other's rate, less the group's."""
    doubt: Text | None = None
    """For an estimated group whose two bounds do not both fail, why it does not pass."""


class Screen(NamedTuple):
    failures: list[Failure]
    """The lowest ratio first."""
    too_small: list[int]
    """The groups that pass, but have too few rows to rule out a ratio under tau."""


def yardstick_of(context: SearchContext) -> Yardstick:
    segments = 1 if context.attribute.segment is None else context.brief.segments
    return Yardstick(
        context.named_reference,
        context.criteria.tau,
        context.brief.thresholds * segments,
        context.scope,
    )


def groups_of(context: SearchContext) -> Groups:
    return Groups(context.attribute.name, context.attribute.labels, context.attribute.certain)


def selection_of(context: SearchContext, outcome: int) -> Selection:
    """Who gets this outcome, over all rows."""
    attribute = context.attribute
    if attribute.real or not attribute.certain:
        return context.total(count_selected, Reader(context), outcome, None)[0]
    counts = attribute.sizes, context.totals.decided[:, outcome]
    return Selection(np.array(counts * 2)[:, :-1])


def count_selected(reader: Reader, outcome: int, segments: Segments | None) -> list[Selection]:
    """One for each segment, or just one. These use the weights as given, and no drawn groups."""
    frame, selected = reader.run.frame, reader.run.decisions == outcome
    membership = Membership.of(reader.population, reader.population.given_weights(frame))
    codes = segments.codes(frame) if segments else np.zeros(len(frame), int)
    count = len(segments.cells) if segments else 1
    return [Selection.of(membership, selected, codes == i) for i in range(count)]


def screened(
    groups: Groups,
    selection: Selection,
    yardstick: Yardstick,
    swapped: Effect | None = None,
    sign: int = 1,
) -> Screen:
    """With `swapped`, of the rates once they have moved by its gain, times `sign`."""
    rates, regressed = selection.rates, selection.regressed
    if swapped is not None:
        sums = selection.sums
        moved = (sums[1] + sign * swapped.gain * sums[0]).clip(0, sums[0])
        moved = np.rint(moved).astype(int) if sums.dtype.kind == "i" else moved
        rates = [replace(rate, selected=x) for rate, x in zip(rates, moved.tolist(), strict=True)]
        if regressed is not None and swapped.regressed is not None:
            regressed = regressed._replace(means=regressed.means + sign * swapped.regressed.means)
    failures, too_small = [], []
    for row in compare(groups, rates, yardstick, regressed):
        group, reference = groups.labels.index(row.group), groups.labels.index(row.reference)
        few = rates[group].effective < SMALL_GROUP
        open_ = not groups.certain and row.status == "inconclusive" and group != reference
        if row.status == "found" or (open_ and rates[reference].selected):
            gap = rates[reference].value - row.rate
            failures.append(Failure(group, reference, row.ratio, gap, row.reason))
        elif row.ratio_low < yardstick.tau or few:
            too_small.append(group)
    return Screen(sorted(failures, key=lambda one: one.ratio), too_small)

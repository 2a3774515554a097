"""Everyone whom an audit compares: each attribute, each pair of them, and each in each segment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import SMALL_GROUP, Real
from proxylens.groups.estimated import Estimated
from proxylens.groups.population import EVERY_ROW, Population, count_pairs, pairs_of
from proxylens.groups.segments import Segments
from proxylens.groups.weighting import Weighting
from proxylens.options import GroupRules, PopulationOptions
from proxylens.streams.counts import Total
from proxylens.tables import Table, numbers
from proxylens.text import Text, public, say

MAX_SEGMENTS = 50
_UNCROSSED = say(
    "Two attributes make too many groups together to compare. Merge some, or give --no-intersections."
)


@dataclass(frozen=True, kw_only=True)
class Narrowed(Population):
    """A population under a weighting, without the groups that have no row under it."""

    whole: Population
    """It has no rows at hand."""
    kept: np.ndarray
    """Shape (groups,): the index of each group among those of `whole`."""
    weighting: Weighting

    def of_block(self, table: Table) -> "Narrowed":
        whole, none = self.whole.of_block(table), len(self.kept)
        narrowed = np.full(len(whole.sizes), none)
        narrowed[self.kept] = np.arange(none)
        codes, chances = whole.for_each_row(narrowed), whole._chances
        if chances is not None:
            chances = chances[:, self.kept]
            # Against its size, so that a small group has rows although it is nobody's likeliest.
            codes = np.where(chances.any(axis=1), (chances / self.sizes[:-1]).argmax(axis=1), none)
        if self.weighting.even:
            return replace(self, _codes=codes, _chances=chances)
        weights = self.weighting.units(table)
        codes[weights == 0] = none
        if chances is not None:
            chances[weights == 0] = 0
        return replace(self, _codes=codes, _weights=weights, _chances=chances)

    def given_weights(self, frame: pd.DataFrame) -> np.ndarray | None:
        return None if self.weighting.column is None else numbers(frame[self.weighting.column])


@dataclass(frozen=True)
class Compared:
    attributes: Sequence[Population]
    in_segments: Sequence[Population] = ()
    """Each attribute in each segment that has two groups large enough to compare."""
    pairs: Sequence[Population] = ()
    weighting: Weighting = Weighting()  # noqa: RUF009
    doubts: Sequence[Text] = ()
    """On the groups and segments that could not be judged."""
    notes: Sequence[Text] = ()

    @property
    def all(self) -> list[Population]:
        return [*self.attributes, *self.in_segments, *self.pairs]

    def of_block(self, table: Table) -> "Compared":
        attributes, in_segments, pairs = (
            [population.of_block(table) for population in some]
            for some in (self.attributes, self.in_segments, self.pairs)
        )
        return replace(self, attributes=attributes, in_segments=in_segments, pairs=pairs)


class Who(NamedTuple):
    """What the user said about who is compared."""

    names: Sequence[str]
    """Those of the attributes whose groups are certain."""
    unknown: object
    options: PopulationOptions
    crossed: bool
    """Whether each pair of attributes is compared too."""
    seed: int
    groups: GroupRules | None = None


def compared_in(known: Sequence[Population], table: Table, total: Total, who: Who) -> Compared:
    """With no rows at hand. `known` are the populations of `who.names`.

    All counts come from `total`. `table` may be a specimen, and only says how names match.
    """
    attributes, options = [population.among(slice(0)) for population in known], who.options
    if options.probability_columns:
        attributes.append(Estimated.of(options.probability_columns, table))
    counted = total(count_pairs, attributes) if who.crossed and attributes[1:] else []
    pairs = pairs_of(attributes, counted) if counted else []
    due = sum(np.count_nonzero(counts[:-1, :-1]) > 1 for counts in counted)
    doubts = [_UNCROSSED] if len(pairs) < due else []
    by = options.segment_columns
    if not (by or options.weights or options.probability_columns):
        return Compared(attributes, pairs=pairs, doubts=doubts)
    segments = Segments.of(by, total, MAX_SEGMENTS) if by else None
    weighting = replace(Weighting.of(options.weights, total), segments=segments)
    every = [*attributes, *pairs]
    sums = total(_count_by_segment, every, weighting)
    whole = [
        _narrowed(population, weighting, by_segment.sum(axis=1))
        for population, by_segment in zip(every, sums, strict=True)
    ]
    for attribute in whole[: len(attributes)]:
        _require_two_groups(attribute, options)
        doubts += _weightless(attribute)
    compared = Compared(
        whole[: len(attributes)],
        pairs=[population for population in whole[len(attributes) :] if len(population.labels) > 1],
        weighting=weighting,
        doubts=doubts,
    )
    return _with_segments(compared, attributes, sums, segments) if segments else compared


def _with_segments(
    compared: Compared, attributes: list[Population], sums: list[np.ndarray], segments: Segments
) -> Compared:
    """With each attribute in each segment that can be judged, and doubts or notes on the others."""
    searched, doubts, notes = [], list(compared.doubts), []
    for attribute, by_segment in zip(attributes, sums, strict=False):
        small, single = [], []
        for index, label in enumerate(segments.labels):
            in_segment = _narrowed(
                attribute, replace(compared.weighting, segment=index), by_segment[:, index]
            )
            if len(in_segment.large) > 1:
                searched.append(replace(in_segment, segment=label))
            elif len(in_segment.labels) == len(in_segment.large) == 1:
                single.append(index)
            elif in_segment.rows:
                small.append(index)
        if small:
            doubts.append(
                say(
                    "Some segments lack two groups of {} with {} rows each, so "
                    "they are too small to judge; merge them with others. They are those "
                    "{}.",
                    public(attribute.name),
                    SMALL_GROUP,
                    segments.spelt(small),
                )
            )
        if single:
            notes.append(
                say(
                    "Some segments have only one group of {}, so nobody can be compared "
                    "within them. They are those {}.",
                    public(attribute.name),
                    segments.spelt(single),
                )
            )
    return replace(compared, in_segments=searched, doubts=doubts, notes=notes)


def _weightless(population: Narrowed) -> list[Text]:
    gone = [label for label in population.whole.labels if label not in population.labels]
    if not gone or not population.certain:
        return []
    return [
        say(
            "In {}, every row of {} has a weight of 0, and was not compared.",
            public(population.name),
            public(listing(gone)),
        )
    ]


def _require_two_groups(population: Population, options: PopulationOptions) -> None:
    if len(population.labels) > 1:
        return
    if population.certain:
        raise InputError(
            f"Only one group of {quote(population.name)} has a weight above 0 in "
            f"{quote(options.weights)}. At least two groups are needed to compare."
        )
    raise InputError(
        f"The probabilities in {listing(options.probability_columns)} are empty, or put everyone "
        "in one group."
    )


def _count_by_segment(
    table: Table, populations: Sequence[Population], weighting: Weighting
) -> list[np.ndarray]:
    """For each population, shape (figures, segments, groups + 1): rows, their units, and those squared.

    For estimated groups, the units times each group's probability follow.
    """
    units, segments = weighting.units(table), weighting.segments
    codes = segments.codes(table.frame) if segments else np.zeros(len(units), np.int64)
    count = len(segments.cells) if segments else 1
    powers, counted = [units > 0, units, units.astype(float) ** 2], []
    for block in (population.of_block(table) for population in populations):
        sums = [replace(block, _weights=x).crosstab(codes, count) for x in powers]
        for group in range(0 if block.certain else len(block.labels)):
            sums.append(block.sum_by_code(units * block.members(group), codes, count, EVERY_ROW))
        counted.append(np.array(sums))
    return counted


def _narrowed(whole: Population, weighting: Weighting, sums: np.ndarray) -> Narrowed:
    """`sums` has shape (figures, groups + 1), as for one segment of `_count_by_segment`."""
    kept = np.flatnonzero(sums[0, :-1])
    people, sizes, squares = sums[:3, np.append(kept, -1)]
    return Narrowed(
        name=whole.name,
        labels=tuple(whole.labels[i] for i in kept),
        sizes=sizes,
        columns=whole.columns,
        notes=whole.notes,
        unknown=whole.unknown,
        parts=whole.parts,
        certain=whole.certain,
        products=None if whole.certain else sums[3:][np.ix_(kept, kept)],
        real=None if weighting.even else Real(people, squares, weighting.heaviest),
        whole=whole,
        kept=kept,
        weighting=weighting,
        _codes=np.empty(0, np.int64),
    )

"""A piece that stands at several places can matter at a subset of them, though at no one and not at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic

import numpy as np

from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.reader import Reader
from proxylens.searches.pieces import Candidate, Site
from proxylens.searches.subsets import EVERY_SUBSET, Subset, all_subsets

UNASSOCIATED = "association under epsilon"
Measure = Callable[[Any, Sequence[Subset]], list[Influence]]
"""From a reader and some subsets of a piece's places to its influence at each."""


class Places(ABC, Generic[Site]):
    """The places of one piece. Subclasses give the measures, and their words in the coverage."""

    what: str
    influential_already: str
    ruled_out: str

    @abstractmethod
    def bound(self) -> Influence:
        """At least the influence of any subset."""

    @abstractmethod
    def strongest(self) -> Subset | None:
        """The most influential subset that can be found."""

    @abstractmethod
    def at(self, subset: Subset) -> Candidate[Site]: ...

    def influential_subset(
        self, context: SearchContext, whole: Candidate[Site], singles: Sequence[Candidate[Site]]
    ) -> list[Candidate[Site]]:
        """A subset that would change the piece's status, if one is found.

        `whole` is the piece at all its places. It is marked as open if the search settles nothing.
        """
        criteria, record = context.criteria, partial(context.coverage.record, self.what)
        if any(criteria.influential(one.influence) for one in (whole, *singles)):
            record("bound", self.influential_already)
        elif not criteria.associated(whole.piece.association):
            record("bound", UNASSOCIATED)
        elif not criteria.influential(self.bound()):
            record("bound", self.ruled_out)
        else:
            if complete := whole.places <= EVERY_SUBSET:
                record("full", "every subset")
            else:
                record("partial", "searched one place at a time")
            subset = self.strongest()
            if subset and criteria.influential((found := self.at(subset)).influence):
                return [found]
            whole.open = not complete
        return []


def strongest_subset(reader: Reader, count: int, measure: Measure, at_once: bool = False) -> Subset:
    """The most influential of all subsets if the places are few, else the best that climbing finds.

    With `at_once`, measuring many subsets costs little more than measuring one.
    """
    if count > EVERY_SUBSET:
        return reader.context.on_sample(_climbed, reader, count, measure, count if at_once else 1)
    subsets = list(all_subsets(count))
    return subsets[int(np.argmax(_figures(reader, measure, subsets)))]


def _figures(reader: Reader, measure: Measure, subsets: Sequence[Subset]) -> list[float]:
    larger = reader.context.criteria.larger
    return [float(larger(one.overall, one.in_group)) for one in measure(reader, subsets)]


def _climbed(reader: Reader, count: int, measure: Measure, ahead: int) -> Subset:
    figures = partial(_figures, reader, measure)
    best = _climb(tuple(range(count)), count, figures, ahead)
    if reader.context.criteria.influential(measure(reader, [best])[0]):
        return best
    start = int(np.argmax(figures([(place,) for place in range(count)])))
    ends = [best, _climb((start,), count, figures, ahead)]
    return ends[int(np.argmax(figures(ends)))]


def _climb(
    chosen: Subset, count: int, figures: Callable[[list[Subset]], list[float]], ahead: int
) -> Subset:
    """Add or drop one place at a time while that helps. That many steps are measured `ahead`."""
    (best,) = figures([chosen])
    for _ in range(4):
        before, known = best, dict[Subset, float]()
        for place in range(count):
            steps = [tuple(sorted({*chosen} ^ {one})) for one in range(place, count)[:ahead]]
            if steps[0] and steps[0] not in known:
                wanted = [step for step in steps if step]
                known = dict(zip(wanted, figures(wanted), strict=True))
            if steps[0] and known[steps[0]] > best:
                chosen, best = steps[0], known[steps[0]]
        if best == before:
            break
    return chosen

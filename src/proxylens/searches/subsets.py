"""Subsets of a sum's terms or of a piece's places, and the search for an influential one."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Generic, NamedTuple

import numpy as np

from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe
from proxylens.searches.pieces import Candidate, Site

Subset = tuple[int, ...]
EVERY_SUBSET = 10
"""Up to this many terms or places, every subset is tried."""
EVERY_PAIR = 40
_BEAM = 300
_SEARCH_ROWS = 100_000
UNASSOCIATED = "association under epsilon"


def all_subsets(count: int, smallest: int = 1) -> Iterator[Subset]:
    for size in range(smallest, count + 1):
        yield from combinations(range(count), size)


def rivals(terms: int, size: int) -> float:
    """Each size of subset gets an equal part of the error rate, shared by all subsets of that size.

    That holds however the subset was chosen, so a search that looks at the groups stays valid.
    """
    return float(min(math.comb(terms, size) * max(terms - 1, 1), 10**300))


def term_subsets(
    reader: Reader, terms: Sequence[Values], associated: Sequence[bool], what: str
) -> list[Subset]:
    """The subsets of two or more terms that are to be measured. `what` names them in the coverage."""
    context, count = reader.context, len(terms)
    if count <= EVERY_SUBSET:
        chosen = list(all_subsets(count, 2))
        context.coverage.record(what, "full", "every subset", len(chosen))
        return chosen
    found = {tuple(range(count)), *(combinations(range(count), 2) if count <= EVERY_PAIR else ())}
    recipes = context.each(lambda term: term.as_number().recipe, terms)
    found |= context.on_sample(_promising, reader, recipes, associated)
    pairs = "every pair, and " if count <= EVERY_PAIR else ""
    how = f"{pairs}those most correlated with a group"
    context.coverage.record(what, "partial", how, len(found))
    return sorted(found, key=lambda subset: (len(subset), subset))


def _promising(reader: Reader, terms: list[Recipe], associated: Sequence[bool]) -> set[Subset]:
    population, count = reader.population, len(terms)
    found: set[Subset] = set()
    rows = population.repeated(np.flatnonzero(population.grouped))
    rows = rows[np.sort(reader.rows.mixing(rows)[:_SEARCH_ROWS])]
    values = np.array([reader.read(term)[rows] for term in terms], float)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    values -= values.mean(axis=1, keepdims=True)
    covariance = values @ values.T
    groups = population.large if len(population.labels) > 2 else [0]
    # A strong proxy would be in every best subset, so the other terms are also searched without it.
    innocent = np.flatnonzero(~np.array(associated))
    for group in groups:
        pull = values @ population.members(group)[rows]
        for pool in {tuple(range(count)), tuple(innocent.tolist())}:
            at = np.array(pool, int)
            best = _most_correlated(covariance[np.ix_(at, at)], pull[at])
            found.update(tuple(at[list(subset)].tolist()) for subset in best)
    return found


def _most_correlated(covariance: np.ndarray, pull: np.ndarray) -> Iterator[Subset]:
    """A beam search for the subsets whose sum correlates most with a group, best few of each size.

    `covariance` has shape (terms, terms), and `pull`, each term's with the group, shape (terms,).
    """
    count = len(pull)
    beam = np.eye(count, dtype=bool)
    record = 0.0
    for size in range(2, count):
        shared = beam @ covariance
        variance = (shared * beam).sum(axis=1)[:, None] + 2 * shared + np.diag(covariance)
        fit = (((beam @ pull)[:, None] + pull) ** 2 / np.maximum(variance, 1e-300)) * ~beam
        fit[variance <= 1e-12 * np.diag(covariance).max()] = -1
        # Every pair is kept while that is cheap, which makes the search complete for triples.
        width = count * count if size == 2 and count <= 100 else _BEAM
        parents, added = np.unravel_index(
            np.argsort(-fit, axis=None, kind="stable")[:width], fit.shape
        )
        grown = beam[parents]
        grown[np.arange(len(added)), added] = True
        first = np.sort(np.unique(np.packbits(grown, axis=1), axis=0, return_index=True)[1])
        beam = grown[first][grown[first].sum(axis=1) == size]
        if not len(beam) or (size > 12 and fit.max() <= record):
            return
        record = max(record, fit.max())
        for members in beam[: {2: 30, 3: 10}.get(size, 2 if size <= 12 else 1)]:
            yield tuple(np.flatnonzero(members).tolist())


class Places(NamedTuple, Generic[Site]):
    """The places of one piece: their words in the coverage, and their measures."""

    what: str
    influential_already: str
    ruled_out: str
    bound: Callable[[], Influence]
    """At least the influence of any subset."""
    strongest: Callable[[], Subset | None]
    """The most influential subset that can be found."""
    at: Callable[[Subset], Candidate[Site]]

    def influential_subset(
        self, context: SearchContext, whole: Candidate[Site], singles: Sequence[Candidate[Site]]
    ) -> list[Candidate[Site]]:
        """A subset that would change the piece's status, if one is found.

        `whole` is the piece at all its places. It is marked as open if the search settles nothing.
        """
        criteria, record = context.criteria, partial(context.coverage.record, self.what)
        if any(criteria.influential(tried.influence) for tried in (whole, *singles)):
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


def strongest_subset(reader: Reader, piece: object, count: int, at_once: bool = False) -> Subset:
    """The most influential of all subsets if the places are few, else the best that climbing finds.

    The reader's `at_subsets(piece, subsets)` measures them. With `at_once`, measuring many costs
    little more than measuring one.
    """
    if count > EVERY_SUBSET:
        return reader.context.on_sample(_climbed, reader, piece, count, count if at_once else 1)
    subsets = list(all_subsets(count))
    return subsets[int(np.argmax(_figures(reader, piece, subsets)))]


def _figures(reader: Any, piece: object, subsets: Sequence[Subset]) -> list[float]:
    larger, measured = reader.context.criteria.larger, reader.at_subsets(piece, subsets)
    return [float(larger(found.overall, found.in_group)) for found in measured]


def _climbed(reader: Reader, piece: object, count: int, ahead: int) -> Subset:
    figures = partial(_figures, reader, piece)
    best = _climb(tuple(range(count)), count, figures, ahead)
    (figure,) = figures([best])
    if reader.context.criteria.reaches(figure):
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
            steps = [tuple(sorted({*chosen} ^ {step})) for step in range(place, count)[:ahead]]
            if steps[0] and steps[0] not in known:
                wanted = [step for step in steps if step]
                known = dict(zip(wanted, figures(wanted), strict=True))
            if steps[0] and known[steps[0]] > best:
                chosen, best = steps[0], known[steps[0]]
        if best == before:
            break
    return chosen

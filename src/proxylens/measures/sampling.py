"""Influence from a sample of pairs of rows, with its error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.groups import Attribute
from proxylens.measures.criteria import Criteria
from proxylens.measures.influence import Influence, influences
from proxylens.measures.reader import Reader, Recipe

MAX_PAIRS = 5_000_000
CHUNK = 200_000
"""How many pairs are decided at a time."""
_FIRST_LOOK = 2_000


@dataclass(frozen=True)
class Swap:
    """A piece that can be given another row's value."""

    lend: Callable[[np.ndarray], Any]
    """Its values in some rows, as a matrix or a Series. They mean the same in every block."""
    decide: Callable[[np.ndarray, Any], np.ndarray]
    """The decisions of some rows when they are given such values."""
    patterns: Callable[[], np.ndarray]
    """For each row a number from 0, the same where the values are."""
    rows: np.ndarray | None = None
    """The only rows whose decision can change."""
    between_rows: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """A quicker `decide`, if there is one, that takes the numbers of donors among the same rows."""

    @classmethod
    def of(
        cls, values: np.ndarray, decide: Callable[..., np.ndarray], rows: np.ndarray | None = None
    ) -> "Swap":
        """For `values` of shape (rows, numbers)."""
        return cls(values.__getitem__, decide, lambda: pd.factorize(hashes_of(values))[0], rows)


def hashes_of(values: Any) -> np.ndarray:
    """Shape (rows,): a hash of each value that was lent."""
    if isinstance(values, pd.Series):
        return pd.util.hash_array(np.array(list(map(repr, values.tolist())), object))
    return pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()


def sample_size(criteria: Criteria) -> int:
    """Hoeffding's number of pairs for an error of a quarter of the influence that counts."""
    needed = math.log(2 / ALPHA) / (2 * max(criteria.least_influence / 4, 1e-6) ** 2)
    return min(math.ceil(needed), MAX_PAIRS)


def sampled_influence(reader: Reader, recipe: Recipe, pairs: int | None = None) -> Influence:
    """For the `Swap` that `recipe` makes. With `pairs`, only a rough look at that many."""
    context = reader.context
    total = pairs or sample_size(context.criteria)
    return context.on_sample(_sample_pairs, reader, recipe, context.attribute, total)


def _sample_pairs(reader: Reader, recipe: Recipe, whole: Attribute, total: int) -> Influence:
    """Sample within each group, and in full within any whose first look leaves the answer open."""
    criteria, pairs = reader.context.criteria, _Pairs(reader, reader.read(recipe), whole)
    large = pairs.attribute.large
    measured = criteria.groups_measured(pairs.attribute)
    first = np.ceil(total * pairs.shares)
    first[large] = np.maximum(first[large], _FIRST_LOOK)
    result = pairs.draw(first)
    if not criteria.reaches(result.overall):
        unsettled = measured[pairs.upper_limits(measured) >= criteria.least_influence]
        more = np.zeros(len(first))
        more[unsettled] = (total - pairs.drawn[unsettled]).clip(0)
        result = pairs.draw(more)
    error, ceiling = pairs.error_and_ceiling(result.overall, total)
    ceiling = float(pairs.upper_limits(measured).max(initial=ceiling))
    return replace(result, error=error, ceiling=ceiling)


class _Pairs:
    """The pairs of a row and a donor that were drawn so far. Arrays have shape (groups + 1,).

    `whole` is the attribute of the whole table, of which the reader may hold only a sample.
    """

    def __init__(self, reader: Reader, swap: Swap, whole: Attribute) -> None:
        population, sizes = reader.population, whole.sizes
        self._reader, self._swap, self._donors = reader, swap, reader.rows.even_rows
        self.attribute, self.shares = whole, sizes / sizes.sum()
        self._random = np.random.default_rng(reader.context.brief.seed)
        self._members = list(map(population.repeated, population.strata()))
        self._once = population.unweighted()
        """A heavy row is drawn more often, so each pair counts once."""
        self.drawn, self._sums = np.zeros(len(sizes)), np.zeros((3, len(sizes)))
        self._changed, self._gained, self._squares = self._sums
        # Pairs from a sample of rows tell less than as many from all rows. The variances add.
        self._from_rows = 1 / population.held.clip(1) - 1 / whole.people.clip(1)
        self._from_donors = 1 / (1 + np.count_nonzero(np.diff(self._donors))) - 1 / whole.rows

    def draw(self, counts: np.ndarray) -> Influence:
        """Draw this many more pairs in each group, and estimate from all so far."""
        reader, swap, random = self._reader, self._swap, self._random
        wanted = zip(self._members, counts, strict=True)
        rows = np.concatenate([_sorted_choice(random, own, int(count)) for own, count in wanted])
        donors = self._donors[random.integers(len(self._donors), size=len(rows))]
        for first in range(0, len(rows), CHUNK):
            these, lending = rows[first : first + CHUNK], donors[first : first + CHUNK]
            if swap.between_rows:
                new = swap.between_rows(these, lending)
            else:
                new = swap.decide(these, swap.lend(lending))
            change, gain = reader.compare(these, new)
            moved = np.flatnonzero(change)
            these, change, gain = these[moved], change[moved], gain[moved]
            self._sums += [
                self._once.sum_by_group(x, these)
                for x in (change, gain, np.square(change, dtype=float))
            ]
        self.drawn += counts
        scale = self.attribute.sizes / np.maximum(self.drawn, 1)
        changed, gained = self._changed * scale, self._gained * scale
        return influences(self.attribute, changed[:, None], gained[:, None])[0]

    def upper_limits(self, groups: np.ndarray) -> np.ndarray:
        """At 95%, on the influence within each of these groups."""
        drawn = self.drawn[groups]
        mean = self._changed[groups] / drawn
        trials = 1 / (1 / drawn + self._from_rows[groups] + self._from_donors)
        if self._reader.context.task.regression:
            return mean + NORMAL * np.sqrt(self._squares[groups] / drawn / trials)
        return _upper_limit(mean, trials)

    def error_and_ceiling(self, overall: float, total: int) -> tuple[float, float]:
        """Of the influence over all rows, for which `total` pairs were drawn."""
        shares, drawn = self.shares, self.drawn.clip(1)
        trials = 1 / (1 / total + shares**2 @ self._from_rows + self._from_donors)
        error = math.sqrt(math.log(2 / ALPHA) / (2 * trials))
        if not self._reader.context.task.regression:
            return error, float(_upper_limit(np.array(overall), np.array(trials)))
        # Hoeffding's bound is for changes of at most 1, and a regression's can be larger.
        weights = shares**2 * (1 / drawn + self._from_rows) + shares * self._from_donors
        margin = NORMAL * math.sqrt((self._squares / drawn) @ weights)
        return max(error, margin), overall + margin


def _sorted_choice(random: np.random.Generator, rising: np.ndarray, count: int) -> np.ndarray:
    """`count` of these, drawn with replacement, in order."""
    if not count:
        return rising[:0]
    return rising.repeat(np.bincount(random.choice(len(rising), count), minlength=len(rising)))


def _upper_limit(share: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Clopper and Pearson's limit, which is far tighter than Hoeffding's for rare changes."""
    hits = share * trials
    return betaincinv(hits + 1, np.maximum(trials - hits, 1e-9), 1 - ALPHA / 2)

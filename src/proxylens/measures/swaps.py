"""Influence from pairs of rows, of which one lends its value of a piece to the other.

Every distinct value is tried on every row where that is affordable. Otherwise pairs are sampled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.groups.attribute import Attribute
from proxylens.measures.association import merged
from proxylens.measures.criteria import Criteria
from proxylens.measures.influence import CLOSER, NEAR, Influence, influences
from proxylens.measures.reader import Reader, Recipe
from proxylens.streams.counts import EXACT_NUMBERS
from proxylens.tables.codes import representatives

MAX_PAIRS = 5_000_000
CHUNK = 200_000
"""How many pairs are decided at a time."""
_FIRST_LOOK = 2_000
"""The fewest pairs that are drawn in a group."""
Lent: TypeAlias = np.ndarray | pd.Series
"""A piece's values in some rows. They mean the same in every block."""


@dataclass(frozen=True)
class Swap:
    """A piece that can be given another row's value."""

    lend: Callable[[np.ndarray], Lent]
    """Its values in some rows."""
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


def hashes_of(values: Lent) -> np.ndarray:
    """Shape (rows,): a hash of each value that was lent."""
    if isinstance(values, pd.Series):
        return pd.util.hash_array(np.array(list(map(repr, values.tolist())), object))
    return pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()


def sample_size(criteria: Criteria) -> int:
    """Hoeffding's number of pairs for an error of a quarter of the influence that counts."""
    needed = math.log(2 / ALPHA) / (2 * max(criteria.least_influence / 4, 1e-6) ** 2)
    return min(math.ceil(needed), MAX_PAIRS)


def sampled_influence(reader: Reader, recipe: Recipe, pairs: int, judged: bool = True) -> Influence:
    """From about that many pairs, for the `Swap` that `recipe` makes.

    Unless it is to be `judged` against delta, no more are drawn however near that it comes.
    """
    context = reader.context
    return context.on_sample(_sample_pairs, reader, recipe, context.attribute, pairs, judged)


def _sample_pairs(
    reader: Reader, recipe: Recipe, whole: Attribute, total: int, judged: bool, seeded: bool = True
) -> Influence:
    """Sample within each group, and more where that could decide. On the edge, start again unseeded."""
    criteria, pairs = reader.context.criteria, _Pairs(reader, reader.read(recipe), whole, seeded)
    large, measured = whole.large, criteria.groups_measured(whole)
    first = np.ceil(total * pairs.shares)
    first[large] = np.maximum(first[large], _FIRST_LOOK)
    result = pairs.draw(first)
    while (
        judged
        and (
            more := pairs.near() * np.minimum(CLOSER * pairs.drawn, total - pairs.drawn).clip(0)
        ).any()
    ):
        result = pairs.draw(more)
    if judged and seeded and pairs.near().any():
        return _sample_pairs(reader, recipe, whole, CLOSER * total, judged, seeded=False)
    error, ceiling = pairs.error_and_ceiling(result.overall, total)
    ceiling = float(pairs.upper_limits(measured).max(initial=ceiling))
    return replace(result, error=error, ceiling=ceiling)


class _Pairs:
    """The pairs of a row and a donor that were drawn so far. Arrays have shape (groups + 1,).

    `whole` is the attribute of the whole table, of which the reader may hold only a sample.
    """

    def __init__(self, reader: Reader, swap: Swap, whole: Attribute, seeded: bool) -> None:
        population, sizes = reader.population, whole.sizes
        self._reader, self._swap, self._donors = reader, swap, reader.rows.even_rows
        self.attribute, self.shares = whole, sizes / sizes.sum()
        self._random = np.random.default_rng(reader.context.brief.seed if seeded else 0)
        self._members = population.pools()
        """A heavy row is drawn more often, so each pair counts once."""
        self.drawn, self._sums = np.zeros(len(sizes)), np.zeros((3, len(sizes)))
        self._changed, self._gained, self._squares = self._sums
        # Pairs from a sample of rows tell less than as many from all rows. The variances add.
        self._from_rows = 1 / population.alone().people.clip(1) - 1 / whole.people.clip(1)
        self._from_donors = 1 / (1 + np.count_nonzero(np.diff(self._donors))) - 1 / whole.rows
        if not seeded:
            order = reader.rows.mixing(np.arange(len(reader.run.frame)))
            self._members = [order[rows] for rows in population.among(order).pools()]
            self._donors = reader.rows.mixed_even_rows

    def draw(self, counts: np.ndarray) -> Influence:
        """Draw this many more pairs in each group, and estimate from all so far."""
        reader, swap, random = self._reader, self._swap, self._random
        counts = counts * [len(pool) > 0 for pool in self._members]
        wanted = zip(self._members, counts, strict=True)
        rows = np.concatenate(
            [_sorted_choice(random, group, int(count)) for group, count in wanted]
        )
        groups = np.arange(len(counts)).repeat(counts.astype(np.int64))
        donors = self._donors[random.integers(len(self._donors), size=len(rows))]
        for first in range(0, len(rows), CHUNK):
            these, lending = rows[first : first + CHUNK], donors[first : first + CHUNK]
            if swap.between_rows:
                new = swap.between_rows(these, lending)
            else:
                new = swap.decide(these, swap.lend(lending))
            change, gain = reader.compare(these, new)
            moved = np.flatnonzero(change)
            change, gain = change[moved], gain[moved]
            self._sums += [
                np.bincount(groups[first + moved], x, len(counts))
                for x in (change, gain, np.square(change, dtype=float))
            ]
        self.drawn += counts
        scale = self.attribute.sizes / np.maximum(self.drawn, 1)
        changed, gained = self._changed * scale, self._gained * scale
        return influences(self.attribute, changed[:, None], gained[:, None])[0]

    def near(self) -> np.ndarray:
        """Whether more pairs in each group could put the influence on the other side of its limit."""
        criteria, drawn = self._reader.context.criteria, self.drawn.clip(1)
        means, least = self._changed / drawn, criteria.least_influence
        # As if at the limit, since a sample with few changes understates its own error.
        variances = least * (self._squares.sum() / (self._changed.sum() or 1) or 1) / drawn
        measured = criteria.groups_measured(self.attribute)
        leads = np.append(means[measured], self.shares @ means) - least
        margins = NEAR * np.sqrt(np.append(variances[measured], self.shares**2 @ variances))
        near = (np.abs(leads) < margins) & (leads < margins).all()
        return np.isin(np.arange(len(drawn)), measured[near[:-1]]) | near[-1] & (self.drawn > 0)

    def upper_limits(self, groups: np.ndarray) -> np.ndarray:
        """At 95%, on the influence within each of these groups."""
        drawn = self.drawn[groups].clip(1)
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


def _sorted_choice(random: np.random.Generator, rows: np.ndarray, count: int) -> np.ndarray:
    """`count` of these, drawn with replacement, in the order given."""
    return rows.repeat(np.bincount(random.choice(len(rows), count), minlength=len(rows)))


def _upper_limit(share: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Clopper and Pearson's limit, which is far tighter than Hoeffding's for rare changes."""
    hits = share * trials
    return betaincinv(hits + 1, np.maximum(trials - hits, 1e-9), 1 - ALPHA / 2)


@dataclass(frozen=True)
class Donors:
    """The distinct values of a piece, with the rows of each group that have each."""

    values: Any
    """As `Swap.lend` gives them. None if there are more than `most`."""
    counts: np.ndarray
    """Shape (values, groups + 1)."""
    reach: int
    """How many rows the piece can change."""
    most: int

    def __add__(self, other: "Donors") -> "Donors":
        most, reach = min(self.most, other.most), self.reach + other.reach
        if self.values is not None and other.values is not None:
            join = pd.concat if isinstance(self.values, pd.Series) else np.concatenate
            values = join([self.values, other.values])
            entry, hashes = pd.factorize(hashes_of(values))
            if len(hashes) <= most:
                counts = merged(np.concatenate([self.counts, other.counts]), entry)
                kept = values.take(representatives(entry, len(hashes)), axis=0)
                return Donors(kept, counts, reach, most)
        return Donors(None, self.counts[:0], reach, most)

    def find(self, values: Lent) -> np.ndarray:
        """The position of each of `values`, or -1."""
        place = {key: i for i, key in enumerate(hashes_of(self.values).tolist())}
        return np.array([place.get(key, -1) for key in hashes_of(values).tolist()])


def _reached(reader: Reader, swap: Swap) -> np.ndarray:
    """The numbers of the rows that count, and whose decision can change."""
    rows = np.arange(len(reader.run.frame)) if swap.rows is None else swap.rows
    weights = reader.population.weights(rows)
    return rows if weights is None else rows[weights > 0]


def count_donors(reader: Reader, recipe: Recipe, least: int, pairs: int = 0) -> Donors:
    """The values, if they are at most `least` or if trying each takes at most `pairs`."""
    swap, population = reader.read(recipe), reader.population
    patterns = swap.patterns()
    count, reach = int(patterns.max()) + 1, len(_reached(reader, swap))
    affordable = pairs // max(reach, 1)
    whole_table = population.held.sum() == population.rows
    most = max(least, affordable if whole_table else min(affordable, EXACT_NUMBERS))
    if count > most:
        return Donors(None, np.empty(0), reach, most)
    values = swap.lend(representatives(patterns, count))
    return Donors(values, population.crosstab(patterns, count), reach, most)


def swap_influence(
    reader: Reader,
    recipe: Recipe,
    pairs: int = 0,
    per_row: int = 0,
    most: int = MAX_PAIRS,
    judged: bool = True,
) -> Influence:
    """For the `Swap` that `recipe` makes.

    Exact if that takes no more pairs than sampling would, or than `pairs`, or if the piece has at
    most `per_row` values. Otherwise sampled. `most` limits `sample_size`, and `judged` is as
    for `sampled_influence`.
    """
    context = reader.context
    sampled = min(sample_size(context.criteria), most)
    pairs = max(pairs, sampled)
    if per_row or pairs >= context.attribute.rows:
        donors = context.total(count_donors, reader, recipe, per_row, pairs)
        count = len(donors.counts)
        if donors.values is not None and (count <= per_row or count * donors.reach <= pairs):
            return context.influence(context.total(_count_all_pairs, reader, recipe, donors))
    return sampled_influence(reader, recipe, sampled, judged)


def _count_all_pairs(reader: Reader, recipe: Recipe, donors: Donors) -> np.ndarray:
    swap, attribute = reader.read(recipe), reader.context.attribute
    patterns = swap.patterns()
    current = donors.find(swap.lend(representatives(patterns, patterns.max() + 1)))[patterns]
    rows = _reached(reader, swap)
    weights = donors.counts.sum(axis=1) / attribute.total
    pairs, sums = len(weights) * len(rows), np.zeros((3, len(attribute.sizes)))
    for first in range(0, pairs, CHUNK):
        donor, position = np.divmod(np.arange(first, min(first + CHUNK, pairs)), len(rows))
        # A row that is given its own value keeps its decision.
        differs = (current[rows[position]] != donor) & (weights[donor] > 0)
        donor, these = donor[differs], rows[position[differs]]
        if len(these):
            lent = donors.values.take(donor, axis=0)
            change, gain = reader.compare(these, swap.decide(these, lent))
            sums += reader.changes_by_group(weights[donor] * change, weights[donor] * gain, these)
    return sums

"""Sums by group, where rows can have weights and groups can be known only as probabilities."""

from dataclasses import dataclass

import numpy as np

from proxylens.groups.population import Population
from proxylens.options import Estimator
from proxylens.text import Label

_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Groups:
    """The names that a table of rates gives to the groups of a `Membership`."""

    name: str
    labels: tuple[Label, ...]
    certain: bool = True
    """If not, only each person's probability of being in each group is known."""
    estimator: Estimator = "both"


@dataclass(frozen=True)
class Membership:
    """Who is in which group of one attribute: for certain, or with given probabilities.

    Every array of values and every mask that it takes has shape (rows,). Its sums add over blocks,
    and unlike those of a `Population`, they have no entry for rows with no group.
    """

    members: Population | np.ndarray
    """A population, or probabilities of shape (rows, groups)."""
    weights: np.ndarray | None = None
    """Shape (rows,): sampling weights."""
    counts: np.ndarray | None = None
    """Shape (rows,): how many people each row stands for."""

    @classmethod
    def of(
        cls,
        population: Population,
        weights: np.ndarray | None = None,
        counts: np.ndarray | None = None,
    ) -> "Membership":
        """That of the rows at hand."""
        chances = population._chances
        return cls(population.unweighted() if chances is None else chances, weights, counts)

    def totals(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """Shape (groups,): the sums of `values`, with each row's weight raised to `power`."""
        values = values if self.counts is None else values * self.counts
        values = values if self.weights is None else values * self.weights**power
        if not isinstance(self.members, Population):
            return values @ self.members**power
        sums = self.members.sum_by_group(values)[:-1]
        return sums if values.dtype.kind == "f" else sums.astype(np.int64)

    def sums(self, selected: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Shape (4, groups): the size and those selected; and the same with the weights squared."""
        masks = among, selected & among
        if self.weights is None and isinstance(self.members, Population):
            return np.array([self.totals(rows) for rows in masks] * 2)
        return np.array([self.totals(rows, power) for power in (1, 2) for rows in masks])

    def products(self, values: np.ndarray, among: np.ndarray) -> np.ndarray | None:
        """Shape (2, groups + 2, groups + 2): what it takes to regress `values` on probabilities.

        These are the sums of products of: each group's probability, what those leave over, and
        `values`; first with the weights, and then with their squares. None if groups are certain.
        """
        if isinstance(self.members, Population):
            return None
        terms, weights, counts = self._terms(values, among)
        return np.array([(terms.T * (counts * weights**power)) @ terms for power in (1, 2)])

    def fourth_moments(self, values: np.ndarray, among: np.ndarray) -> np.ndarray | None:
        """Shape (pairs, pairs): what the sandwich estimate of that regression's errors takes.

        As the second of `products`, for the product of each pair of its terms, in the order of
        `np.triu_indices`. They give the squared residuals without a second pass over the rows.
        """
        if isinstance(self.members, Population):
            return None
        terms, weights, counts = self._terms(values, among)
        first, second = np.triu_indices(terms.shape[1])
        scaled, sums = terms.T * (counts * weights**2) ** 0.25, np.zeros((len(first), len(first)))
        # In a pair of attributes most terms are 0, and in this order the same ones for many rows.
        scaled = scaled[:, np.argsort((terms != 0).argmax(axis=1), kind="stable")]
        for chunk in np.array_split(scaled, 1 + len(terms) // _CHUNK_ROWS, axis=1):
            held = np.count_nonzero(chunk, axis=1) > 0
            used = np.flatnonzero(held[first] & held[second])
            pairs = chunk[first[used]] * chunk[second[used]]
            sums[np.ix_(used, used)] += pairs @ pairs.T
        return sums

    def _terms(self, values: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, ...]:
        """For the rows with a group: the terms of `products`, the weights and the counts."""
        rows = among & self.grouped
        chances = self.shares()[rows]
        terms = np.column_stack([chances, (1 - chances.sum(axis=1)).round(9), values[rows]])
        factors = self.weights, self.counts
        return terms, *(np.ones(len(terms)) if x is None else x[rows] for x in factors)

    def shares(self) -> np.ndarray:
        """Shape (rows, groups): each row's probability of being in each group."""
        if isinstance(self.members, Population):
            return self.members.for_each_row(np.eye(len(self.members.sizes))[:, :-1])
        return self.members

    @property
    def grouped(self) -> np.ndarray:
        """Shape (rows,): whether each row has a group."""
        if isinstance(self.members, Population):
            return self.members.grouped
        return self.members.sum(axis=1) > 0

    def ungrouped(self, among: np.ndarray) -> int:
        """How many people have no group."""
        none = among & ~self.grouped
        return int(none.sum() if self.counts is None else self.counts[none].sum())

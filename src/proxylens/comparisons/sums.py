"""The sums by group that rates and means are made from. They add over blocks."""

from dataclasses import replace
from math import isnan
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.proportions import Mean, Rate
from proxylens.groups.estimated import Regressed
from proxylens.groups.membership import Membership


def rates_of(sums: np.ndarray) -> list[Rate]:
    """From `Membership.sums`, of shape (4, groups). Only weights or probabilities make those floats."""
    n, hits, squares, _ = sums
    if sums.dtype.kind == "i":
        return list(map(Rate, n.tolist(), hits.tolist(), n.tolist()))
    # Kish's effective size. Probabilities count as weights.
    effective = n**2 / np.maximum(squares, 1e-300)
    sides = map(tuple, _side_weights(sums).T.tolist())
    return list(map(Rate, n.tolist(), hits.tolist(), effective.tolist(), sides))


def _side_weights(sums: np.ndarray) -> np.ndarray:
    """Shape (2, groups): `Rate.side_weights`. A set of rows is as heavy as Σw² / Σw.

    A group may have few rows with one outcome, or none, and those say little of how heavy such rows
    are. So each side gets one more row, as heavy as that outcome's rows are over all groups. And it
    counts as lighter than its group only as far as those are.
    """
    n, hits, squares, hit_squares = sums
    sizes = np.array([hits, n - hits]).clip(0)
    squared = np.array([hit_squares, squares - hit_squares]).clip(0)
    if not (sizes.sum(axis=1) > 1e-9 * n.sum()).all():
        return np.ones(sizes.shape)
    usual = squared.sum(axis=1) / sizes.sum(axis=1)
    with np.errstate(all="ignore"):
        added = np.outer(usual, squares / (usual @ sizes))
        weights = (squared + added**2) / (sizes + added) / (squares / n)
        weights = np.maximum(weights, (added / (squares / n)).clip(max=1))
    return np.where(weights > 0, weights, 1.0)


class Selection(NamedTuple):
    """Who was selected in each group of one attribute. It adds over blocks."""

    sums: np.ndarray
    """As `Membership.sums`."""
    products: np.ndarray | None = None
    """As `Membership.products`."""
    fourth_moments: np.ndarray | None = None
    """As `Membership.fourth_moments`."""

    @classmethod
    def of(cls, membership: Membership, selected: np.ndarray, among: np.ndarray) -> "Selection":
        return cls(
            membership.sums(selected, among),
            membership.products(selected, among),
            membership.fourth_moments(selected, among),
        )

    @property
    def rates(self) -> list[Rate]:
        return rates_of(self.sums)

    @property
    def regressed(self) -> Regressed | None:
        return None if self.products is None else Regressed.of(self.products, self.fourth_moments)


class Amounts(NamedTuple):
    """Sums of something positive, such as a price, in each group of one attribute. They add over blocks."""

    people: np.ndarray
    """As `Membership.sums`, of everyone."""
    sums: np.ndarray
    """Shape (5, groups): of exposure and amount; then, by squared weights, of their three products."""
    products: np.ndarray | None
    fourth_moments: np.ndarray | None

    @classmethod
    def of(
        cls, membership: Membership, amounts: np.ndarray, exposure: np.ndarray, among: np.ndarray
    ) -> "Amounts":
        """`amounts` are for one unit of exposure. All arrays have shape (rows,)."""
        exposure, amounts = np.where(among, exposure, 0.0), np.where(among, amounts, 0.0)
        total = amounts * exposure
        sums = [membership.totals(values) for values in (exposure, total)]
        sums += [
            membership.totals(values, 2) for values in (exposure**2, exposure * total, total**2)
        ]
        weights = exposure if membership.weights is None else exposure * membership.weights
        exposed = replace(membership, weights=weights)
        return cls(
            membership.sums(among, among),
            np.array(sums),
            exposed.products(amounts, among),
            exposed.fourth_moments(amounts, among),
        )

    def means(self, sign: int) -> list[Mean]:
        """With linearised errors. `sign` is as for `Mean`."""
        exposure, total, exposures, mixed, totals = self.sums
        with np.errstate(all="ignore"):
            means = total / exposure
            errors = np.sqrt((totals - 2 * means * mixed + means**2 * exposures).clip(0)) / exposure
        figures = zip(rates_of(self.people), means.tolist(), errors.tolist(), strict=True)
        return [
            Mean(0 if isnan(mean) else size.n, size.effective, mean, error, sign)
            for size, mean, error in figures
        ]

    @property
    def regressed(self) -> Regressed | None:
        return None if self.products is None else Regressed.of(self.products, self.fourth_moments)

"""Making one column's distribution the same in every group.

Values, codes, ranks, `draws` and `chosen` all have shape (rows,). A draw is a row's random number
from 0 to 1. `members` has, for each group, the numbers of its rows.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Method = Literal["auto", "geometric", "combinatorial"]


@dataclass(frozen=True)
class Quantiles:
    """One group's values, rising, with how many rows have each or a lower one."""

    values: np.ndarray
    up_to: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Quantiles":
        ordered = np.sort(x[~np.isnan(x)])
        last = np.flatnonzero(np.diff(ordered, append=np.inf))
        return cls(ordered[last], (last + 1).astype(np.uint32))

    def rank(self, x: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
        """From 0 to 1. Equal values share the middle of their span, or spread over it by `draws`."""
        below = np.append(0, self.up_to)
        position = np.searchsorted(self.values, x)
        found = self.values[position.clip(max=len(self.values) - 1)] == x
        low, high = below[position], below[position + found]
        within = 0.5 if draws is None else np.where(high - low > 1, draws, 0.5)
        return (low + within * (high - low)) / below[-1]

    def at(self, ranks: np.ndarray) -> np.ndarray:
        position = np.searchsorted(
            self.up_to, (ranks * (self.up_to[-1] * (1 + 1e-12))).astype(self.up_to.dtype), "right"
        )
        return self.values[position.clip(max=len(self.values) - 1)]


@dataclass(frozen=True)
class NumberRepair:
    groups: list[Quantiles]
    """Empty for a group that has no values here."""
    targets: list[Quantiles]
    """The target's value at each rank is the median of these."""
    continuous: bool
    codes: bool = False
    """Whether the numbers could be labels, such as postcodes, so that none may be made up."""

    @classmethod
    def fit(cls, x: np.ndarray, members: list[np.ndarray], counted: list[bool]) -> "NumberRepair":
        """`counted` says which groups have enough values to help set the target."""
        groups, everyone = [Quantiles.of(x[rows]) for rows in members], Quantiles.of(x)
        targets = [group for group, counts in zip(groups, counted, strict=True) if counts]
        continuous = bool(2 * len(everyone.values) > everyone.up_to[-1:].sum())
        return cls(groups, targets, continuous)

    def repaired(
        self,
        x: np.ndarray,
        group: int,
        method: Method,
        level: float,
        draws: np.ndarray,
        chosen: np.ndarray,
    ) -> np.ndarray:
        """The values `x` of one group's rows. `chosen` are the rows that a partial repair picks."""
        if not (len(self.groups[group].values) and self.targets):
            return x
        ranks = self.groups[group].rank(x, draws if method == "auto" else None)
        options = np.array([target.at(ranks) for target in self.targets])
        if method == "combinatorial":
            return self._stepped(x, options, level)
        if method == "auto" and self.codes:
            if self.continuous:
                return self._stepped(x, options, level)
            return np.where(chosen, self._stepped(x, options, 1), x)
        full = np.where(
            np.isnan(x), x, options.mean(axis=0) if len(options) < 3 else np.median(options, axis=0)
        )
        # Values part of the way between a column's few usual ones would give the group away.
        if method == "auto" and not self.continuous:
            return np.where(chosen, full, x)
        return full if level == 1 else x + level * (full - x)

    def _stepped(self, x: np.ndarray, options: np.ndarray, level: float) -> np.ndarray:
        valid = np.unique(np.concatenate([group.values for group in self.groups]))
        start = np.searchsorted(valid, x).clip(max=len(valid) - 1)
        end = np.floor(np.median(np.searchsorted(valid, options), axis=0))
        steps = np.rint(level * (end - start)).astype(int)
        return np.where(np.isnan(x) | ((steps == 0) & (level < 1)), x, valid[start + steps])


@dataclass(frozen=True)
class CategoryRepair:
    """Categories have no order, so as few rows as possible move, from a surplus to a deficit."""

    deficits: np.ndarray
    """Shape (groups, categories): the running total of the shares that each group lacks."""
    limits: np.ndarray
    """Shape (groups, categories): a row moves if its draw is under this."""

    @classmethod
    def fit(
        cls,
        codes: np.ndarray,
        count: int,
        members: list[np.ndarray],
        counted: list[bool],
        level: float,
        draws: np.ndarray,
        pooled: bool = False,
    ) -> "CategoryRepair":
        """`codes` are from 0 up to `count`, and -1 where the value is missing."""
        counts = np.array(
            [np.bincount(codes[rows] + 1, minlength=count + 1)[1:] for rows in members]
        )
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        target = (
            counts.sum(axis=0) if pooled or not any(counted) else np.median(shares[counted], axis=0)
        )
        # With three groups that share no category, every median is zero.
        target = target if target.any() else shares.sum(axis=0)
        target = target / (target.sum() or 1)
        moving = np.rint(
            level * (shares - target).clip(0) * counts.sum(axis=1, keepdims=True)
        ).astype(int)
        limits = np.zeros(counts.shape)
        for group, rows in enumerate(members):
            # Each limit falls between two draws, so that just the right number of these rows move.
            ordered = np.append(draws[rows][np.argsort(codes[rows] + draws[rows])], 1.0)
            first = len(rows) - np.cumsum(counts[group][::-1])[::-1]
            limit = np.where(moving[group] < counts[group], ordered[first + moving[group]], 1.0)
            limits[group] = np.where(
                counts[group] > 0,
                np.where(moving[group] > 0, limit, 0),
                np.where(target == 0, level, 0),
            )
        return cls(np.cumsum((target - shares).clip(0), axis=1), limits)

    def repaired(self, codes: np.ndarray, group: int, draws: np.ndarray) -> np.ndarray:
        limit, deficits = np.append(self.limits[group], 0)[codes], self.deficits[group]
        moves = np.flatnonzero(draws < limit) if deficits[-1:].any() else np.empty(0, int)
        result = codes.copy()
        result[moves] = np.searchsorted(
            deficits, draws[moves] / limit[moves] * deficits[-1:].sum(), "right"
        ).clip(max=len(deficits) - 1)
        return result

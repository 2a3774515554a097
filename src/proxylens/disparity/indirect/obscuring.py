"""Hiding one column, and its traces in all the others, from a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from proxylens.disparity.table_repair import FittedColumn, as_numbers, is_ordered, is_plain_number
from proxylens.formats.api import BlackBox
from proxylens.groups.attribute import MAX_GROUPS
from proxylens.groups.combinations import members_of
from proxylens.options import Bins
from proxylens.tables import numbers

Values: TypeAlias = np.ndarray | ExtensionArray


def bins_of(values: pd.Series, bins: Bins) -> np.ndarray:
    """Shape (rows,): a bin for each row, by the value of the feature that is to be hidden."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    if (is_plain_number(values) or is_ordered(values)) and len(distinct) > 10:
        x = (values if is_plain_number(values) else values.rank()).to_numpy(float, na_value=np.nan)
        known = x[~np.isnan(x)]
        width = 2 * np.subtract(*np.quantile(known, [0.75, 0.25])) / len(known) ** (1 / 3)
        if bins == "paper" and width:
            cells = np.floor((x - known.min()) / width)
        else:
            edges, counts = np.unique(
                np.quantile(known, np.linspace(0, 1, 11), method="nearest"), return_counts=True
            )
            # A value that fills a decile, like a zero gain, gets a bin of its own.
            cells = np.searchsorted(edges[:-1], x, "right") + 0.5 * np.isin(x, edges[counts > 1])
            cells[np.isnan(x)] = -1
        codes = pd.factorize(cells, use_na_sentinel=False)[0]
    # Rare values share a bin: one row has no distribution to repair.
    sizes = np.bincount(codes)
    least = 2 if bins == "paper" else min(30, len(codes) // 20)
    if len(sizes) > MAX_GROUPS:
        least = max(least, np.sort(sizes)[-MAX_GROUPS] + 1)
    return pd.factorize(np.where(sizes[codes] >= least, codes, -1))[0]


class _Ranked:
    """A column that has an order, sorted once for all the features that are hidden from it."""

    def __init__(self, values: pd.Series, draws: np.ndarray) -> None:
        """Each row has a draw from 0 to 1, by which equal values spread over their ranks."""
        has_codes = isinstance(values.dtype, pd.CategoricalDtype)
        x = np.where(values.isna(), np.nan, values.cat.codes) if has_codes else as_numbers(values)
        self._rising = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
        self._values, self._draws, self._rows = x[self._rising], draws[self._rising], len(x)
        self.continuous = 2 * len(np.unique(self._values)) > len(self._values)

    def sources(self, binned: np.ndarray) -> np.ndarray:
        """For each row, the one whose rank among all is that of its own within its bin."""
        sources, bins = np.arange(self._rows), binned[self._rising]
        if not len(bins):
            return sources
        order, sizes = np.argsort(bins, kind="stable"), np.bincount(bins)
        values, firsts = self._values[order], sizes.cumsum() - sizes
        is_new = np.append(True, values[1:] != values[:-1])
        is_new[firsts[sizes > 0]] = True
        if is_new.all():
            places = np.arange(len(bins)) + 0.5
        else:
            starts = np.flatnonzero(is_new)
            counts = np.diff(starts, append=len(bins))
            tied = counts.repeat(counts)
            places = starts.repeat(counts) + np.where(tied > 1, self._draws[order], 0.5) * tied
        ranks = (places - firsts.repeat(sizes)) / sizes.repeat(sizes)
        among_all = (ranks * (len(bins) * (1 + 1e-12))).astype(int)
        sources[self._rising[order]] = self._rising.take(among_all, mode="clip")
        return sources


class Obscurer:
    """Scores a model on one table, with one column after another hidden."""

    def __init__(
        self,
        box: BlackBox,
        frame: pd.DataFrame,
        score: Callable[[np.ndarray], float],
        bins: Bins,
        seed: int,
    ) -> None:
        self._box, self._frame, self._score, self._bins, self._seed = box, frame, score, bins, seed
        self._order = np.random.default_rng(seed).permutation(len(frame))
        self._coin = np.random.default_rng([seed, 1]).random(len(frame))
        self._columns = {name: _array(frame[name]) for name in box.inputs}
        self._has_gaps = {name for name in box.inputs if frame[name].hasnans}
        self._ranked = {
            name: _Ranked(frame[name], self._draws(name))
            for name in box.inputs
            if bins == "deciles" and (is_plain_number(frame[name]) or is_ordered(frame[name]))
        }

    def _draws(self, name: str) -> np.ndarray:
        position = self._box.inputs.index(name)
        return np.random.default_rng([self._seed, 2, position]).random(len(self._frame))

    def score(self, changes: Mapping[str, Values]) -> float:
        columns = {
            name: changes[name] if name in changes else self._frame[name] for name in self._columns
        }
        frame = pd.DataFrame(columns, index=self._frame.index, copy=False)
        return self._score(self._box.predict(frame))

    def _obscured(self, feature: str, binned: np.ndarray) -> dict[str, tuple[Values, bool]]:
        """Each other input in full repair against the rows' bins, and whether it is continuous."""
        members, found = members_of(binned, binned.max() + 1), {}
        binned = binned.astype(np.int16)  # Numbers this small are sorted without comparing them.
        for name in self._box.inputs if len(members) > 1 else ():
            if name == feature:
                continue
            if ranked := self._ranked.get(name):
                full, continuous = (
                    self._columns[name].take(ranked.sources(binned)),
                    ranked.continuous,
                )
            else:
                full, continuous = self._repaired(name, members)
            if name in self._has_gaps:
                full = _with_gaps_hidden(full, members, self._order)
            found[name] = full, continuous and full.dtype.kind in "fiu"
        return found

    def _repaired(self, name: str, members: list[np.ndarray]) -> tuple[Values, bool]:
        """Categories; and with the paper's bins, any column, whose target is then the bins' median."""
        values, draws = self._frame[name], self._draws(name)
        column = FittedColumn.fit(values, members, 1.0, draws.view, pooled=self._bins == "deciles")
        full = column.repaired(values, members, "auto", 1.0, draws, np.ones(len(values), bool))
        return _array(full), getattr(column.repair, "continuous", False)

    def _partly(
        self, name: str, full: Values, smooth: bool, levels: Mapping[float, np.ndarray]
    ) -> Iterator[Values]:
        """The column at each level: that share of the way, or that share of the rows in full.

        `levels` has for each the numbers of the rows to take, of the old ones and then the full.
        """
        old = self._columns[name]
        if smooth and name not in self._has_gaps and isinstance(old, np.ndarray):
            way = np.subtract(full, old, dtype=float)
            for level in levels:
                between = old + level * way if level < 1 else full
                yield (between if old.dtype.kind == "f" else between.round()).astype(
                    old.dtype, copy=False
                )
            return
        before, after = pd.Series(old, copy=False), pd.Series(full, copy=False)
        both = pd.concat([before, after]).array
        for level, rows in levels.items():
            picked = both.take(rows)
            if smooth and level < 1:
                between = numbers(before) + level * (numbers(after) - numbers(before))
                known = ~np.isnan(between)
                picked[known] = pd.array(
                    (between if old.dtype.kind == "f" else between.round())[known]
                ).astype(old.dtype)
            yield picked

    def scores(
        self, ordered: pd.Series, levels: Sequence[float]
    ) -> tuple[list[float], float, float]:
        """The score at each level, with the feature alone shuffled, and with a placebo obscured.

        `ordered` is the feature as `ordered_columns` gives it.
        """
        feature, count = str(ordered.name), len(ordered)
        binned = bins_of(ordered, self._bins)
        full = self._obscured(feature, binned)
        shuffled = (
            {feature: self._columns[feature].take(self._order)} if feature in self._columns else {}
        )
        full |= {name: (values, False) for name, values in shuffled.items()}
        picks = {level: np.arange(count) + count * (self._coin < level) for level in levels}
        steps = {name: self._partly(name, *pair, picks) for name, pair in full.items()}
        curve = [self.score({name: next(steps[name]) for name in steps}) for _ in levels]
        placebo = self._obscured(feature, binned[self._order])
        return (
            curve,
            self.score(shuffled),
            self.score({name: pair[0] for name, pair in placebo.items()}),
        )


def _array(values: pd.Series) -> Values:
    """A plain number as NumPy holds it, which is far quicker to work on than in pandas."""
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub"
    return values.to_numpy() if is_plain else values.array


def _with_gaps_hidden(values: Values, members: list[np.ndarray], order: np.ndarray) -> Values:
    """Give every bin the same share of missing values, since a gap can tell the bin too."""
    gaps = np.asarray(pd.isna(values))
    if not gaps.any() or gaps.all():
        return values
    source, present = np.arange(len(values)), order[~gaps[order]]
    for rows in members:
        rows = rows[np.argsort(order[rows])]
        excess = int(gaps[rows].sum() - round(gaps.mean() * len(rows)))
        moved = rows[gaps[rows] == (excess > 0)][: abs(excess)]
        source[moved] = present[moved % len(present)] if excess > 0 else gaps.argmax()
    return values.take(source)

"""Hiding one column, and its traces in all the others, from a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from proxylens.disparity.table_repair import FittedColumn, is_ordered, is_plain_number
from proxylens.formats.api import BlackBox
from proxylens.groups.attribute import MAX_GROUPS
from proxylens.groups.combinations import members_of
from proxylens.options import Bins
from proxylens.tables import numbers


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

    def score(self, changes: Mapping[str, pd.Series | ExtensionArray]) -> float:
        columns = {
            name: changes[name] if name in changes else self._frame[name]
            for name in self._box.inputs
        }
        frame = pd.DataFrame(columns, index=self._frame.index, copy=False)
        return self._score(self._box.predict(frame))

    def _obscured(self, feature: str, binned: np.ndarray) -> dict[str, tuple[pd.Series, bool]]:
        """Each other input in full repair against the rows' bins, and whether it is continuous."""
        members, found = members_of(binned, binned.max() + 1), {}
        for i, name in enumerate(self._box.inputs if len(members) > 1 else ()):
            if name != feature:
                values = self._frame[name]
                draws = np.random.default_rng([self._seed, 2, i]).random(len(binned))
                column = FittedColumn.fit(
                    values, members, 1.0, draws.view, pooled=self._bins == "deciles"
                )
                full = column.repaired(
                    values, members, "auto", 1.0, draws, np.ones(len(binned), bool)
                )
                smooth = getattr(column.repair, "continuous", False) and values.dtype.kind in "fiu"
                found[name] = _with_gaps_hidden(full, members, self._order), smooth
        return found

    def _partly(
        self, name: str, full: pd.Series, smooth: bool, levels: Sequence[float]
    ) -> Iterator[ExtensionArray]:
        """The column at each level: that share of the way, or that share of the rows in full."""
        old = self._frame[name]
        both, rows = pd.concat([old, full]).array, np.arange(len(old))
        start, end = (numbers(values) for values in (old, full)) if smooth else (None, None)
        for level in levels:
            picked = both.take(np.where(self._coin < level, rows + len(old), rows))
            if start is not None and end is not None and level < 1:
                between = start + level * (end - start)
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
        feature = str(ordered.name)
        values, binned = self._frame[feature], bins_of(ordered, self._bins)
        shuffled = {feature: (values.iloc[self._order].reset_index(drop=True), False)}
        full = self._obscured(feature, binned) | shuffled
        steps = zip(
            *(self._partly(name, *pair, levels) for name, pair in full.items()), strict=True
        )
        curve = [self.score(dict(zip(full, step, strict=True))) for step in steps]
        placebo = self._obscured(feature, binned[self._order])
        return (
            curve,
            self.score({feature: shuffled[feature][0]}),
            self.score({name: pair[0] for name, pair in placebo.items()}),
        )


def _with_gaps_hidden(values: pd.Series, members: list[np.ndarray], order: np.ndarray) -> pd.Series:
    """Give every bin the same share of missing values, since a gap can tell the bin too."""
    gaps = values.isna().to_numpy()
    if not gaps.any() or gaps.all():
        return values
    source, present = np.arange(len(values)), order[~gaps[order]]
    for rows in members:
        rows = rows[np.argsort(order[rows])]
        excess = int(gaps[rows].sum() - round(gaps.mean() * len(rows)))
        moved = rows[gaps[rows] == (excess > 0)][: abs(excess)]
        source[moved] = present[moved % len(present)] if excess > 0 else gaps.argmax()
    return values.iloc[source].reset_index(drop=True)

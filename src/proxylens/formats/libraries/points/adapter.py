"""A table of points: a row's score is the base points plus those of its bin of each variable.

A variable's points are one feature, with a weight of 1. So a repair can make a variable count for
more, less or nothing, and its bins keep their order.
"""

from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import Adapter, UnsettledError
from proxylens.formats.libraries.points.bins import Variable, is_missing_word, read_bins
from proxylens.formats.libraries.points.files import read_points, titles_in
from proxylens.formats.model_file import ModelFile
from proxylens.options import ModelOptions
from proxylens.program import Features, Linear, Quantity
from proxylens.tables import fold_name, numbers
from proxylens.tables.numerals import is_numeral
from proxylens.text import say

_MOST_DECIMALS = 4
_NINES = [10.0**digits - 1 for digits in range(2, 10)]


class PointsAdapter(Adapter):
    kind = "table of points"
    in_points = True
    body: Linear

    def __init__(self, estimator: pd.DataFrame) -> None:
        super().__init__(estimator)
        table = read_points(estimator)
        names, texts, is_base = table["variable"], table["bin"].tolist(), table["is_base"]
        # MATLAB lists a bin for missing values even where it gives them no points.
        self._unscored = (table["points"].isna() & table["bin"].map(is_missing_word)).to_numpy()
        self._points = np.where(self._unscored, 0, numbers(table["points"]))
        if len(bad := np.flatnonzero(~np.isfinite(self._points) | (names == ""))):
            row = listing([names[bad[0]], texts[bad[0]]])
            raise InputError(f"The table's row for {row} needs a variable and its points.")
        self._base_rows = np.flatnonzero(is_base)
        self.variables = [
            Variable(name, read_bins(name, [texts[i] for i in rows]), rows, self._points[rows])
            for name in names[~is_base & ~self._unscored].unique()
            for rows in [np.flatnonzero((names == name) & ~self._unscored)]
        ]
        if not self.variables:
            raise InputError("The table of points has only base points, and no variable.")
        self.names, self.width = [one.name for one in self.variables], len(self.variables)
        varies = np.array([np.ptp(one.points) > 0 for one in self.variables])
        constant = sum(one.points[0] for one in self.variables if not np.ptp(one.points))
        self.body = Linear(varies * 1.0, float(self._points[self._base_rows].sum() + constant))
        self.head = Quantity()
        exact = (d for d in range(_MOST_DECIMALS) if (self._points.round(d) == self._points).all())
        self._decimals = next(exact, 12)
        self.slack = 10.0**-self._decimals * (self.width + 1) / 2
        self._asks = True
        self._require_base()
        self.notes += [note for variable in self.variables for note in variable.notes]

    def _require_base(self) -> None:
        from_zero = not any(variable.points.min() for variable in self.variables)
        as_optbinning = any(map(self._unlisted, self.variables)) or all(
            variable.bins[-1].text == "Missing" for variable in self.variables
        )
        if from_zero and as_optbinning and not len(self._base_rows):
            raise InputError(
                "The lowest points of every variable are 0, as when optbinning keeps the rest apart "
                '(intercept_based). Add a row "basepoints" with the scorecard\'s intercept_, or 0.'
            )

    def _unlisted(self, variable: Variable) -> list[int]:
        """The bins for special codes that do not say which. Among ranges, any name is such a bin."""
        return [
            index
            for index, one in enumerate(variable.bins)
            if one.is_unlisted_special
            or (
                variable.is_number
                and not (one.ranges or one.missing or one.rest or all(map(is_numeral, one.values)))
            )
        ]

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        self._asks = options.missing is None
        if any(one.is_number and self._unlisted(one) for one in self.variables):
            self.notes.append(
                say(
                    "The table of points was audited as it is written. optbinning rounds the ends of its "
                    "ranges, and lists no codes for the bins of special values, so no row is in those."
                )
            )

    def expected(self, position: int) -> Any:
        return self.variables[position].needed if position in self.body.used else "unused"

    def check_table(self, x: pd.DataFrame) -> None:
        """Ask about special codes. Read as plain numbers, they would get the points of a range."""
        counts = next(
            (self.estimator[one] for one in self.estimator if fold_name(str(one)) == "count"), None
        )
        for position in self.body.used if self._asks else ():
            variable = self.variables[position]
            for index in self._unlisted(variable) if variable.is_number else ():
                own, codes = variable.bins[index], _likely_codes(numbers(x.iloc[:, position]))
                filled = None if counts is None else bool(counts.iloc[variable.rows[index]])
                if filled or (filled is None and (codes or not own.is_unlisted_special)):
                    seen = f", and the data has {listing(codes)}" if codes else ""
                    raise UnsettledError(
                        f"The bin {quote(own.text)} of {quote(variable.name)} does not say which "
                        f'codes it holds{seen}. Write them in the table, as in "Special: -9, -8". '
                        'If there are none, give --missing "" (missing=[]).'
                    )

    def binnings(self) -> list[Variable]:
        return self.variables

    def monotone(self) -> dict[int, int]:
        return dict.fromkeys(range(self.width), 1)

    def features(self, x: pd.DataFrame) -> Features:
        return Features(
            [
                one.points[one.places(x.iloc[:, i])] if weight else np.zeros(len(x))
                for i, (one, weight) in enumerate(
                    zip(self.variables, self.body.weights, strict=True)
                )
            ]
        )

    def decisions(self, model: Any, x: pd.DataFrame) -> np.ndarray:
        return self.body.scores(self.features(x))

    def write(self, copy: pd.DataFrame, body: Linear) -> None:
        """Points keep their number of decimals, and each variable keeps its level if it can."""
        points, rest, changed = self._points.copy(), body.intercept - self.body.intercept, []
        factors = np.ones(len(points))
        for one, old, new in zip(self.variables, self.body.weights, body.weights, strict=True):
            if new != old:
                level = np.round(one.points.mean(), self._decimals)
                points[one.rows], factors[one.rows] = level + new * (one.points - level), new
                rest -= level * (1 - new)
                changed.append(one.rows)
        takers = [self._base_rows[:1]] if len(self._base_rows) else changed
        takers = takers or [one.rows for one in self.variables]
        shares = np.diff(np.linspace(0, rest, len(takers) + 1).round(self._decimals))
        for rows, share in zip(takers, shares, strict=True):
            points[rows] += share
        points = points.round(self._decimals)
        points[self._unscored] = np.nan
        whole = not (self._decimals or self._unscored.any())
        copy[titles_in(copy)["points"]] = points.astype(int) if whole else points
        for title in copy:
            if fold_name(str(title)) == "coefficient":
                copy[title] = copy[title] * factors


def _likely_codes(values: np.ndarray) -> list[int]:
    """A few negative whole numbers under values that are not negative; or nines far above the rest."""
    distinct = np.unique(values[np.isfinite(values)])
    low = distinct[distinct < 0]
    few = len(low) <= min(5, len(distinct) // 2) and (low == low.round()).all()
    codes = low.tolist() if few else []
    if len(distinct) > 1 and -distinct[0] in _NINES and distinct[0] < 2 * distinct[1]:
        codes = codes or [distinct[0]]
    if len(distinct) > 1 and distinct[-1] in _NINES and distinct[-2] < 0.9 * distinct[-1]:
        codes.append(distinct[-1])
    return list(map(int, codes))

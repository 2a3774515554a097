"""How well a group can be guessed from other columns, by predictors that are scored out of fold."""

import warnings
from collections.abc import Callable
from math import hypot
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from proxylens.comparisons.proportions import ALPHA, Rate, exact_interval
from proxylens.tables import is_number, numbers

FOLDS = 3
MAX_ROWS = 50_000
"""Of each group. A larger group is sampled."""
_BINS = 20
_FEWEST_ALIKE = 4
_TREE_CATEGORIES = 200


class Guesser:
    """Guesses which of two groups each row is in. Every predictor weighs the groups equally.

    `first` and `second` are the groups' masks, of shape (rows,). Each predictor gives its `errors`.
    """

    def __init__(
        self, frame: pd.DataFrame, first: np.ndarray, second: np.ndarray, seed: int
    ) -> None:
        """Sample the rows, and code each column both as numbers and as bins."""
        random = np.random.default_rng(seed)
        rows = [
            np.sort(random.permutation(np.flatnonzero(mask))[:MAX_ROWS]) for mask in (first, second)
        ]
        self._frame, self._seed = frame.iloc[np.concatenate(rows)], seed
        self._y = np.repeat([False, True], [len(part) for part in rows])
        self._folds = list(
            StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(self._y, self._y)
        )
        self._numeric = np.array(
            [is_number(self._frame[name]) or self._frame[name].dtype.kind in "Mm" for name in frame]
        )
        columns = (self._frame[name] for name in frame)
        self._values = np.column_stack(list(map(_coded, columns, self._numeric)))
        self._bins = np.column_stack(
            [
                _binned(x) if number else x.astype(int)
                for x, number in zip(self._values.T, self._numeric, strict=True)
            ]
        )

    def errors(self, guess: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Shape (2, 2): for each group, how many of its rows are guessed wrongly, and how many it has."""
        wrong = np.empty(len(self._y), bool)
        with warnings.catch_warnings(action="ignore"):
            for train, test in self._folds:
                wrong[test] = guess(train, test) != self._y[test]
        return np.array([np.bincount(self._y, wrong), np.bincount(self._y)]).T

    def by_predictor(self) -> dict[str, np.ndarray]:
        """The `errors` of each predictor that reads all columns."""
        return {
            "linear": self._linear(),
            "naive Bayes": self._naive_bayes(),
            "boosted trees": self._boosted_trees(),
        }

    def _fitted(self, model: BaseEstimator, x: np.ndarray | csr_matrix) -> np.ndarray:
        return self.errors(lambda train, test: model.fit(x[train], self._y[train]).predict(x[test]))

    def _linear(self) -> np.ndarray:
        filled = np.nan_to_num(self._values - np.nanmedian(np.nan_to_num(self._values), axis=0))
        x = np.column_stack([filled, np.isnan(self._values)])
        text = np.append(~self._numeric, np.zeros_like(self._numeric))
        columns = make_column_transformer((OneHotEncoder(), text), (StandardScaler(), ~text))
        return self._fitted(
            LogisticRegression(class_weight="balanced", max_iter=300), columns.fit_transform(x)
        )

    def _naive_bayes(self) -> np.ndarray:
        return self._fitted(BernoulliNB(fit_prior=False), OneHotEncoder().fit_transform(self._bins))

    def _boosted_trees(self) -> np.ndarray:
        many = ~self._numeric & (self._bins.max(axis=0) >= _TREE_CATEGORIES)
        order = np.argsort(~many, kind="stable")
        trees = HistGradientBoostingClassifier(
            class_weight="balanced",
            categorical_features=(~self._numeric & ~many)[order],
            early_stopping=bool(np.bincount(self._y).min() >= 500),
            min_samples_leaf=min(20, max(len(self._y) // 20, 1)),
            random_state=self._seed,
        )
        folds = StratifiedKFold(2, shuffle=True, random_state=self._seed)
        columns = make_column_transformer((TargetEncoder(cv=folds), many), remainder="passthrough")
        # Trees cannot bin a column that is missing throughout a fold, so gaps become a low value.
        x = np.where(
            np.isnan(self._values), np.nan_to_num(self._values).min(axis=0) - 1, self._values
        )
        return self._fitted(make_pipeline(columns, trees) if many.any() else trees, x)

    def column(self, index: int) -> np.ndarray:
        """From one column alone: each value or bin goes to the group in which it is more common."""
        bins = self._bins[:, index]

        def guess(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            y = self._y[train]
            lean = np.bincount(
                bins[train], np.where(y, 1 / y.sum(), -1 / (~y).sum()), bins.max() + 1
            )
            return lean[bins[test]] > 1e-12

        return self.errors(guess)


def is_unlearnable(values: pd.Series) -> bool:
    """Whether a column is text in which most values are too rare for a predictor to meet again."""
    if is_number(values) or values.dtype.kind in "Mm":
        return False
    counts = values.value_counts()
    rare = counts[counts < _FEWEST_ALIKE].sum()
    return bool(3 * rare > counts.sum() and 50 * rare > len(values))


class Bounds(TypedDict):
    ber: float
    ber_low: float
    ber_high: float


def bounded(errors: np.ndarray, tests: int) -> Bounds:
    """The mean of two groups' error rates, with its own lower bound and an upper one shared among `tests`.

    Calling a group hidden needs every lower bound, but any one upper bound is enough to find a leak.
    `errors` has shape (2, 2), as in `Guesser.errors`.
    """
    rates = [Rate(n, wrong, n) for wrong, n in errors.tolist()]
    below = [rate.value - exact_interval(rate, 2 * ALPHA)[0] for rate in rates]
    above = [exact_interval(rate, 2 * ALPHA / tests)[1] - rate.value for rate in rates]
    ber = (rates[0].value + rates[1].value) / 2
    return Bounds(ber=ber, ber_low=ber - hypot(*below) / 2, ber_high=ber + hypot(*above) / 2)


def _coded(values: pd.Series, number: bool) -> np.ndarray:
    if not number:
        return pd.factorize(values)[0] + 1.0
    x = values.rank().to_numpy(float) if values.dtype.kind in "Mm" else numbers(values)
    finite = x[np.isfinite(x)]
    return x.clip(finite.min(initial=0), finite.max(initial=0))


def _binned(x: np.ndarray) -> np.ndarray:
    edges = np.unique(known := x[~np.isnan(x)])
    if len(edges) > 2 * _BINS:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, _BINS + 1), method="nearest"))
    # A value on an edge gets a bin of its own, since a common one such as zero often means more.
    return np.where(
        np.isnan(x), 0, 1 + np.searchsorted(edges, x) + np.searchsorted(edges, x, "right")
    )

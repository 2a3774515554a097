"""LightGBM boosters and their scikit-learn wrapper."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import quote
from proxylens.formats.adapter import (
    Adapter,
    Intake,
    Native,
    UnsettledError,
    numeric_columns,
    second_of_two,
    with_categories,
)
from proxylens.formats.libraries.lightgbm.categories import (
    could_hold,
    fitted_assignment,
    only_assignment,
)
from proxylens.formats.libraries.lightgbm.text import ModelText, keeping_no_offset, shows_offset
from proxylens.formats.libraries.two_scores import difference_of_two, with_one_score, with_scores
from proxylens.formats.model_file import ModelFile
from proxylens.formats.options import categories_of
from proxylens.options import ModelOptions
from proxylens.program import Ensemble, Features, Quantity
from proxylens.tables import is_number

_ZERO = float(np.float32(1e-35))
_CLASSIFYING = ("binary", "cross_entropy", "multiclass", "multiclassova")


class _Features(Features):
    def __init__(self, matrix: Any, zero_is_missing: set[int]) -> None:
        super().__init__(matrix)
        self._zero_is_missing = zero_is_missing

    def column(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = super().column(index, rows)
        if index in self._zero_is_missing:
            return np.where(np.abs(values) <= _ZERO, np.nan, values)
        # Dense input loses its tiny values on the way in; sparse input keeps them.
        return np.where(np.abs(values) <= _ZERO, 0.0, values) if self._sparse is None else values


def _input_names(names: list[str]) -> list[str] | None:
    """LightGBM numbers the inputs that came without names."""
    return None if names == [f"Column_{i}" for i in range(len(names))] else names


class _Inputs(Intake):
    """What any LightGBM model takes, whether or not its trees can be read."""

    width: int

    def take_inputs(self) -> None:
        booster = getattr(self.estimator, "booster_", self.estimator)
        self._bare = booster is self.estimator
        # Like predict, this stops at the best round.
        self._text = ModelText.parse(booster.model_to_string())
        self.names, self.width = _input_names(self._text.names), len(self._text.names)
        self._lists, self._infos = self._text.category_lists, self._text.feature_infos
        self._declared = False
        if self._lists and (positions := only_assignment(self._text)):
            self.categories = dict(zip(positions, self._lists, strict=True))
        coded = [i for i, info in enumerate(self._infos) if info != "none" and info[0] != "["]
        self._unlisted = [] if self._lists else coded
        """The categorical inputs of which it knows only codes, as when it was trained from a file."""
        objective = self._text.header.get("objective", "custom").split()[0]
        self.regression = objective not in (*_CLASSIFYING, "custom")
        self.gives_chances = self._bare and objective in _CLASSIFYING

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        self._declared = bool(options.categories)
        if self._unlisted and file.model is self.estimator:
            names = list(options.features or self._text.names)
            declared = categories_of(options, names)
            self.categories = {
                i: declared[names[i]] for i in self._unlisted if names[i] in declared
            }

    def expected(self, position: int) -> Any:
        if position in self.categories:
            return Native(self.categories[position])
        if self.categories or not self._lists:
            return "any" if position in self._unlisted else "number"
        longest = max(map(len, self._lists))
        return "any" if could_hold(self._infos[position], longest) else "number"

    def adapt(self, x: Any) -> None:
        if not isinstance(x, pd.DataFrame):
            return
        if self._lists and not self.categories:
            positions = fitted_assignment(self._text, x, self._declared)
            self.categories = dict(zip(positions, self._lists, strict=True))
        for position in self._unlisted:
            if position not in self.categories and not is_number(x.iloc[:, position]):
                name = x.columns[position]
                raise UnsettledError(
                    f"This LightGBM model takes {quote(name)} as the codes of categories, and does "
                    "not store their values. Give the codes, or list the values in the order of "
                    f'their codes with --categories "{name}=a,b,c" (categories=).'
                )

    def accepted(self, x: Any) -> Any:
        if not isinstance(x, pd.DataFrame):
            return x
        coded = [i for i, dtype in enumerate(x.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        plain = {x.columns[i]: float for i in coded if i not in self.categories}
        return with_categories(x.astype(plain), self.categories, codes=not self._lists)


class LightGBMAdapter(_Inputs, Adapter):
    unread = _Inputs
    takes_offset = True

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.take_inputs()
        if any(tree.get("is_linear", "0") != "0" for tree in self._text.trees):
            self.refuse("linear trees (linear_tree)")
        header = self._text.header
        self.head = self._head(header.get("objective", "custom"), self._text.scores)
        self._scale = (
            self._text.scores / len(self._text.trees) if "average_output" in header else 1.0
        )
        trees, self._zero_is_missing = self._text.read(self._scale)
        self.body = with_one_score(trees)
        self.fitted_with = ("offset",) if shows_offset(self._text) else ()
        weights = ("scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction")
        self.class_weighted = (
            self._text.parameter("is_unbalance") == "1"
            or any(float(self._text.parameter(name) or 1) != 1 for name in weights)
            or getattr(estimator, "class_weight", None) is not None
        )

    def _head(self, objective: str, scores: int) -> Any:
        name = objective.split()[0]
        classes = getattr(self.estimator, "classes_", range(max(scores, 2)))
        if name in ("binary", "cross_entropy") and (
            self._bare or hasattr(self.estimator, "classes_")
        ):
            slope = re.search(r"sigmoid:(\S+)", objective)
            return replace(
                self.classifier(classes, "logit", 1), slope=float(slope[1]) if slope else 1.0
            )
        if name in ("multiclass", "multiclassova"):
            link = "logit" if name == "multiclass" else "margin"
            return self.classifier(classes, link, 1 if scores == 2 else scores)
        if name in ("poisson", "gamma", "tweedie"):
            power = self._text.parameter("tweedie_variance_power")
            return Quantity("log", {"poisson": 1.0, "gamma": 2.0}.get(name) or float(power or 1.5))
        if (
            name in ("regression", "huber", "fair", "regression_l1", "quantile", "mape")
            and "sqrt" not in objective
        ):
            alpha = self._text.parameter("alpha")
            quantile = float(alpha) if alpha and name == "quantile" else 0.5
            return Quantity(
                absolute=name in ("regression_l1", "quantile", "mape"), quantile=quantile
            )
        return self.refuse(f"the objective {objective}")

    def monotone(self) -> dict[int, int]:
        signs = self._text.header.get("monotone_constraints", "").split()
        return {i: int(sign) for i, sign in enumerate(signs) if int(sign)}

    def features(self, x: Any) -> Features:
        matrix = numeric_columns(with_categories(x, self.categories, codes=True))
        # LightGBM reads any array that is not float64 already as float32.
        if isinstance(x, np.ndarray) and x.dtype != np.float64:
            matrix = matrix.astype(np.float32)
        return _Features(matrix, self._zero_is_missing)

    def outputs(self, x: Any) -> np.ndarray:
        if getattr(self.head, "link", None) == "margin":
            return difference_of_two(self.estimator.predict(x, raw_score=True)) * self._scale
        return second_of_two(self.estimator.predict(x)) if self._bare else super().outputs(x)

    def decisions(self, model: Any, x: Any) -> np.ndarray:
        return self.from_outputs(model.predict(x)) if self._bare else model.predict(x)

    def write(self, copy: Any, body: Ensemble) -> None:
        booster = getattr(copy, "booster_", copy)
        edited = self._text.rewritten(with_scores(body, self._text.scores), self._scale)
        booster.model_from_string(str(keeping_no_offset(self._text, edited)))

"""LightGBM's boosters, their scikit-learn wrappers, and its own files."""

import io
import re
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.class_weight import compute_sample_weight

from proxylens.errors import InputError, quote
from proxylens.formats.adapter import (
    Adapter,
    Fitting,
    Intake,
    Native,
    Training,
    UnsettledError,
    constrained,
    numeric_columns,
    second_of_two,
    unless_numbered,
    with_categories,
)
from proxylens.formats.libraries.lightgbm.categories import (
    could_hold,
    fitted_assignment,
    only_assignment,
    with_category_line,
)
from proxylens.formats.libraries.lightgbm.text import ModelText, keeping_no_offset, shows_offset
from proxylens.formats.libraries.two_scores import difference_of_two, with_one_score, with_scores
from proxylens.formats.model_file import Estimator, Files, ModelFile, categories_of
from proxylens.formats.pipeline.lineage import Matrix, Need
from proxylens.options import ModelOptions
from proxylens.program import Cutoff, Ensemble, Features, Head, Quantity
from proxylens.tables import is_number

_ZERO = float(np.float32(1e-35))
_CLASSIFYING = ("binary", "cross_entropy", "multiclass", "multiclassova")

_OF_ONE_RUN = re.compile(
    "data$|valid|file|early_stop|num_iter|categorical_f|_column|machine|device"
)
"""The parameters that name a run's files, columns and machines, or say when it stops."""


class _Features(Features):
    def __init__(self, matrix: Matrix, zero_is_missing: set[int]) -> None:
        super().__init__(matrix)
        self._zero_is_missing = zero_is_missing

    def column(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = super().column(index, rows)
        if index in self._zero_is_missing:
            return np.where(np.abs(values) <= _ZERO, np.nan, values)
        # Dense input loses its tiny values on the way in; sparse input keeps them.
        return np.where(np.abs(values) <= _ZERO, 0.0, values) if self._sparse is None else values


def _booster(model: Estimator) -> Estimator:
    return getattr(model, "booster_", model)


class _Inputs(Intake):
    """What any LightGBM model takes, whether or not its trees can be read."""

    width: int

    def take_inputs(self) -> None:
        booster = _booster(self.estimator)
        self._bare = booster is self.estimator
        # Like predict, this stops at the best round.
        self._text = ModelText.parse(booster.model_to_string())
        self.names = unless_numbered(self._text.names, "Column_{}")
        self.width = len(self._text.names)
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

    def expected(self, position: int) -> Need:
        if position in self.categories:
            return Native(self.categories[position])
        if self.categories or not self._lists:
            return "any" if position in self._unlisted else "number"
        longest = max(map(len, self._lists))
        return "any" if could_hold(self._infos[position], longest) else "number"

    def adapt(self, x: Matrix) -> None:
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

    def accepted(self, x: Matrix) -> Matrix:
        if not isinstance(x, pd.DataFrame):
            return x
        coded = [i for i, dtype in enumerate(x.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        plain = {x.columns[i]: float for i in coded if i not in self.categories}
        return with_categories(x.astype(plain), self.categories, codes=not self._lists)


class LightGBMAdapter(_Inputs, Adapter):
    unread = _Inputs

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        if any(tree.get("is_linear", "0") != "0" for tree in self._text.trees):
            self.refuse("linear trees (linear_tree)")
        header = self._text.header
        self.head = self._head(header.get("objective", "custom"), self._text.scores)
        averaged = "average_output" in header
        self._scale = self._text.scores / len(self._text.trees) if averaged else 1.0
        trees, self._zero_is_missing = self._text.read(self._scale)
        self.body = with_one_score(trees)
        weights = ("scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction")
        weighted = (
            self._text.parameter("is_unbalance") == "1"
            or any(float(self._text.parameter(name) or 1) != 1 for name in weights)
            or getattr(estimator, "class_weight", None) is not None
        )
        offset = ("offset",) if shows_offset(self._text) else ()
        self.fitting = Fitting(fitted_with=offset, takes_offset=True, class_weighted=weighted)

    def _head(self, objective: str, scores: int) -> Head:
        """`objective` is as the file has it, with any settings: "binary sigmoid:1"."""
        name = objective.split()[0]
        classes = getattr(self.estimator, "classes_", range(max(scores, 2)))
        classifies = self._bare or hasattr(self.estimator, "classes_")
        if name in ("binary", "cross_entropy") and classifies:
            head = self.classifier(classes, "logit", 1)
            return Cutoff(head.classes, "logit", 0.0, slope=self._text.slope)
        if name in ("multiclass", "multiclassova"):
            link: Literal["logit", "margin"] = "logit" if name == "multiclass" else "margin"
            return self.classifier(classes, link, 1 if scores == 2 else scores)
        if name in ("poisson", "gamma", "tweedie"):
            power = self._text.parameter("tweedie_variance_power")
            return Quantity("log", {"poisson": 1.0, "gamma": 2.0}.get(name) or float(power or 1.5))
        absolute = name in ("regression_l1", "quantile", "mape")
        if (absolute or name in ("regression", "huber", "fair")) and "sqrt" not in objective:
            alpha = self._text.parameter("alpha")
            quantile = float(alpha) if alpha and name == "quantile" else 0.5
            return Quantity(absolute=absolute, quantile=quantile)
        return self.refuse(f"the objective {objective}")

    def monotone(self) -> dict[int, int]:
        return constrained(self._text.header.get("monotone_constraints", "").split())

    def features(self, x: Matrix) -> Features:
        matrix = numeric_columns(with_categories(x, self.categories, codes=True))
        # LightGBM reads any array that is not float64 already as float32.
        if isinstance(x, np.ndarray) and x.dtype != np.float64:
            matrix = matrix.astype(np.float32)
        return _Features(matrix, self._zero_is_missing)

    def outputs(self, x: Matrix) -> np.ndarray:
        if getattr(self.head, "link", None) == "margin":
            return difference_of_two(self.estimator.predict(x, raw_score=True)) * self._scale
        return second_of_two(self.estimator.predict(x)) if self._bare else super().outputs(x)

    def decisions(self, model: Estimator, x: Matrix) -> np.ndarray:
        return self.from_outputs(model.predict(x)) if self._bare else model.predict(x)

    def write(self, copy: Estimator, body: Ensemble) -> None:
        edited = self._text.rewritten(with_scores(body, self._text.scores), self._scale)
        _booster(copy).model_from_string(str(keeping_no_offset(self._text, edited)))

    def train(self, copy: Estimator, x: Matrix, training: Training) -> None:
        """New trees take the place of the old in the model's text, which also has the parameters."""
        if not (stored := _booster(copy)._get_loaded_param()):
            raise InputError("This LightGBM file is too old to hold its training parameters.")
        parameters = {name: value for name, value in stored.items() if not _OF_ONE_RUN.search(name)}
        by_class = getattr(copy, "class_weight", None)
        weights = compute_sample_weight(by_class, self.labels_of(training))
        lightgbm = import_module("lightgbm")
        rows = lightgbm.Dataset(
            with_categories(x, self.categories, codes=True),
            training.targets,
            weight=weights if training.weights is None else weights * training.weights,
            init_score=training.offset,
            categorical_feature=sorted({*self.categories, *self._unlisted}),
        )
        rounds = len(self._text.trees) // self._text.scores
        trained = lightgbm.train(parameters | {"verbosity": -1}, rows, rounds)
        trees = ModelText.parse(trained.model_to_string()).trees
        _booster(copy).model_from_string(str(replace(self._text, trees=trees)))


_SETS = ("cat_boundaries", "cat_threshold")


def _load(content: bytes, options: ModelOptions) -> ModelFile:
    text = ModelText.parse(content.decode("utf-8-sig"))
    # Reading the trees checks them, before LightGBM follows any.
    text.read(1.0)
    whole = with_category_line(text, options)
    # LightGBM prints a warning for each training parameter that it no longer has.
    with redirect_stdout(io.StringIO()):
        return ModelFile(import_module("lightgbm").Booster(model_str=str(whole)), document=whole)


def _dump(model: Estimator, original: ModelFile | None) -> bytes:
    """A file of version 2 or 3 keeps its layout: those read only so many lines of each tree."""
    written = _booster(model).model_to_string()
    old = original and original.document
    if not (old and old.header.get("version") in ("v2", "v3")):
        return written.encode()
    known = {*old.trees[0], *_SETS}
    trees = [
        {key: value for key, value in tree.items() if key in known}
        for tree in ModelText.parse(written).trees
    ]
    return str(ModelText(old.header, trees, old.tail)).encode()


FILES = Files(
    name="LightGBM's text",
    suffixes=(".txt", ".lgb", ".model"),
    is_kind_of=re.compile(rb"(\xef\xbb\xbf)?tree\r?\n").match,
    load=_load,
    dump=_dump,
    extra="lightgbm",
)

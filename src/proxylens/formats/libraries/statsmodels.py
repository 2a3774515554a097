"""The results of statsmodels' regressions, with patsy or formulaic behind any formula."""

import ast
import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from proxylens.errors import quote
from proxylens.formats.adapter import Adapter, Fitting, Intake, UnwritableError, second_of_two
from proxylens.formats.libraries.sklearn.linear import linear_body
from proxylens.formats.model_file import Estimator, typed_values
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample, Sized
from proxylens.program import Choice, Cutoff, Features, Head, Linear, Quantity
from proxylens.tables import Spellings, is_number
from proxylens.text import Label, Unmarked, say

_LEVEL = re.compile(r"(.+?\)|[^\[(]+)\[(.*)\]")
"""The name of a column that a formula makes for one level: "y[bad]" or "C(y)[1]"."""
_POWERS = {
    "Gaussian": 0.0,
    "Poisson": 1.0,
    "NegativeBinomial": 1.0,
    "Gamma": 2.0,
    "InverseGaussian": 3.0,
}
_LINKS = {
    "Logit": "Logit",
    "Poisson": "Log",
    "NegativeBinomial": "Log",
    "NegativeBinomialP": "Log",
    "OLS": "Identity",
    "WLS": "Identity",
    "GLS": "Identity",
    "RLM": "Identity",
}
"""Those of the models that are no GLM."""


class _Inputs(Intake):
    """What the result of any fit takes."""

    def take_inputs(self) -> None:
        """The inputs are the columns that a formula reads, or else the terms but for the constant."""
        model = self.estimator.model
        # A count model lists its dispersion, and a zero-inflated one its other terms, around these.
        terms = [name for name in self._term_names() if not name.startswith("inflate_")]
        extra = getattr(model, "k_extra", 0) - getattr(model, "k_inflate", 0)
        self._terms = terms[: len(terms) - extra]
        constants = (i for i, name in enumerate(self._terms) if name in ("const", "Intercept"))
        self._constant = next(constants, None)
        self._formula = getattr(model, "formula", None)
        given = [name for name in ("offset", "exposure") if getattr(model, name, None) is not None]
        self.fitting = Fitting(fitted_with=tuple(given), takes_offset=True)
        family = getattr(model, "family", None)
        kinds = {kind.__name__ for kind in (*type(model).__mro__, *type(family).__mro__)}
        self.regression = not kinds & {"BinaryModel", "Binomial", "OrderedModel"}
        self.gives_chances = not self.regression or "MultinomialModel" in kinds
        self.class_names = self._named_outcomes(model)
        if self._formula:
            self._training, self._factors = model.data.frame, term_factors(model.data)
            codes = {code for factors in self._factors for code in factors}
            self._coded = set(map(coded_column, codes))
            read = {name for code in codes for name in columns_in(code, self._training.keys())}
            names = [name for name in self._training if name in read]
        else:
            names = [name for i, name in enumerate(self._terms) if i != self._constant]
        named = isinstance(model.data.orig_exog, pd.DataFrame)
        if model.data.orig_exog is None:
            named = not all(re.fullmatch(r"x\d+", name) for name in names)
        self.names, self.width = names if self._formula or named else None, len(names)

    def _term_names(self) -> list[str]:
        """`remove_data` can drop the names with the rows. The constant's place is still known."""
        data = self.estimator.model.data
        return data.xnames or [
            "const" if i == data.const_idx else f"x{i}" for i in range(len(self.estimator.params))
        ]

    def _named_outcomes(self, model: Estimator) -> tuple[Label, ...] | None:
        """Those of an ordered model; or of a binomial one of text or truths, with the modelled last."""
        if (levels := getattr(model, "labels", None)) is not None:
            return tuple(np.asarray(levels, object).tolist())
        names = model.data.ynames if self._formula else None
        # A formula makes a column for each level, and the first column counts as the successes.
        if not (isinstance(names, list) and all(map(_LEVEL.fullmatch, names))):
            return None
        return _labels(model, names)[::-1] if hasattr(model, "family") else None

    def expected(self, position: int) -> Need:
        if not self._formula:
            return "number"
        values = self._training[self.names[position]]  # type: ignore[index]
        plain = is_number(values) and values.name not in self._coded and values.dtype.kind in "iuf"
        return Sized.like(values.dropna()) if plain else pd.Index(values.dropna().unique()).tolist()

    hashed_need = expected

    def accepted(self, x: Matrix) -> Matrix:
        if self._formula or self._constant is None:
            return x
        return np.insert(np.asarray(x, float), self._constant, 1.0, axis=1)


class StatsmodelsAdapter(_Inputs, Adapter):
    """The result of a fit. The first class is chosen up to a probability of one half."""

    unread = _Inputs

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        self.head = self._head(estimator.model)
        if self._formula:
            self._term_columns = [self._columns_of(codes) for codes in self._factors]
        params = np.asarray(estimator.params, float)[: len(self._terms)]
        weights = params.reshape(len(self._terms), -1).copy()
        if weights.shape[1] > 1:
            weights = np.column_stack([np.zeros(len(weights)), weights])
        intercept = np.zeros(weights.shape[1])
        if self._constant is not None:
            intercept, weights[self._constant] = weights[self._constant].copy(), 0
        self.body = linear_body(weights, intercept)

    def _columns_of(self, factors: list[str]) -> set[str]:
        columns: set[str] = set()
        for code in factors:
            columns |= columns_in(code, self._training.keys()) or self.refuse(
                say("the term {}, made from no column of its data", Unmarked(quote(code)))
            )
        return columns

    def _head(self, model: Estimator) -> Head:
        kind = type(model).__name__
        family = getattr(model, "family", None) if kind == "GLM" else None
        link = type(family.link).__name__ if family else _LINKS.get(kind)
        if kind == "MNLogit":
            labels = _labels(model, [model._ynames_map[i] for i in range(model.J)])
            return Choice(labels, "softmax") if model.J > 2 else Cutoff(labels, "logit", 0.0)
        if link == "Logit":
            if len(classes := tuple(self.class_names or (0, 1))) != 2:
                self.refuse(f"a binomial outcome with {len(classes)} levels")
            return Cutoff(classes, "logit", 0.0)
        if link == "Log":
            power = getattr(family, "var_power", _POWERS.get(type(family).__name__, 1.0))
            return Quantity("log", float(power))
        if link != "Identity":
            self.refuse(f"the link {link}" if link else f"the model {kind}")
        return Quantity()

    def reads(self, given: Sample | None) -> Reads:
        if self._formula:
            return [
                tuple(i for i, name in enumerate(self.names or ()) if name in columns)
                for columns in self._term_columns
            ]
        inputs = iter(range(self.width))
        return [() if i == self._constant else (next(inputs),) for i in range(len(self._terms))]

    def features(self, x: Matrix) -> Features:
        design = self.estimator._results._transform_predict_exog(self.accepted(x))[0]
        return Features(design.astype(float))

    def outputs(self, x: Matrix) -> np.ndarray:
        return second_of_two(self.estimator.predict(x))

    def decisions(self, model: Estimator, x: Matrix) -> np.ndarray:
        decided = self.from_outputs(np.asarray(model.predict(x)))
        return np.array(self.head.classes, object)[decided] if self.head.classes else decided

    def write(self, copy: Estimator, body: Linear) -> None:
        params = body.weights.reshape(len(self._terms), -1).copy()
        if self._constant is not None:
            params[self._constant] = body.intercept
        elif np.any(body.intercept):
            raise UnwritableError
        # Assigning into the wrapper's own params has no effect.
        results = copy._results
        params = params[:, 1:] - params[:, :1] if params.shape[1] > 1 else params
        # A negative binomial's dispersion follows the coefficients.
        whole = np.append(params, np.ravel(results.params)[params.size :])
        results.params, results._cache = whole.reshape(np.shape(results.params)), {}
        # The old covariances are not those of these coefficients, and no fit gives new ones.
        for name in ("normalized_cov_params", "cov_params_default"):
            if (old := getattr(results, name, None)) is not None:
                setattr(results, name, old * np.nan)


def _labels(model: Estimator, names: Sequence[str]) -> tuple[Label, ...]:
    """The outcome's own values, of which statsmodels keeps only texts such as "2" or "y[True]"."""
    outcome = model.data.orig_endog
    if formula := getattr(model, "formula", None):
        if all(levels := [_LEVEL.fullmatch(name) for name in names]):
            names = [level[2] for level in levels if level]
        frame = model.data.frame
        columns = columns_in(str(formula).partition("~")[0].strip(), frame.keys())
        outcome = frame[columns.pop()] if len(columns) == 1 else ()
        # An expression such as `y > 3` has values that its column lacks.
        if list(names) == ["False", "True"] and "True" not in list(outcome):
            return (False, True)
    known = Spellings(pd.Series(np.ravel(outcome)).dropna().unique().tolist())
    found = [known.find(name) for name in names]
    if None in found or len(set(found)) < len(found):
        return tuple(typed_values(names))
    whole = all(isinstance(value, float) and value.is_integer() for value in found)
    return tuple(map(int, found)) if whole else tuple(found)


def term_factors(data: Any) -> list[list[str]]:
    """For each column of a model's design matrix, the Python code of each factor of its term."""
    design = getattr(data, "model_spec", None) or data.design_info
    factors: list[list[str]] = [[] for _ in data.xnames]
    for term, span in design.term_slices.items():
        codes = [getattr(factor, "code", None) or factor.expr for factor in term.factors]
        factors[span] = [[code for code in codes if code != "1"] for _ in factors[span]]
    return factors


def columns_in(code: str, columns: Collection[Hashable]) -> set[str]:
    """The columns that a factor reads."""
    if code in columns:
        return {code}
    nodes = set(ast.walk(_parsed(code)))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {name for node in nodes - functions if (name := _name(node)) and name in columns}


def coded_column(code: str) -> str | None:
    """The column x, if the factor is `C(x)`, with or without further arguments."""
    node = _parsed(code)
    return _name(node.args[0]) if _calls(node, "C") and node.args else None


def _parsed(code: str) -> ast.expr:
    quoted = re.sub(r"`([^`]*)`", lambda found: f"Q({found[1]!r})", code)
    try:
        return ast.parse(quoted.strip(), mode="eval").body
    except SyntaxError:  # formulaic gives a lone name without its quotes.
        return ast.Name(code)


def _calls(node: ast.AST, function: str) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == function


def _name(node: ast.AST) -> str | None:
    """The variable that a node is, whether bare or quoted as `Q("net income")`."""
    if _calls(node, "Q") and node.args and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None

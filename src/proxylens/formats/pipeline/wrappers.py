"""Finding the final estimator inside pipelines, searches and threshold wrappers."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from proxylens.errors import InputError
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import transformers
from proxylens.program import Head


@dataclass(frozen=True)
class Layers:
    steps: list[Estimator]
    """The transformers before the final estimator. They are run, never translated."""
    final: Estimator
    thresholder: Estimator
    """The outermost threshold wrapper, if any."""


def unwrap(model: Estimator) -> Layers:
    """Go through pipelines, searches and wrappers, down to the estimator that scores."""
    steps: list[Estimator] = []
    thresholder = None
    while True:
        if isinstance(model, Pipeline):
            steps += transformers(model.steps[:-1])
            model = model.steps[-1][1]
        elif isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, BaseSearchCV):
            require_fitted(model)
            if not hasattr(model, "best_estimator_"):
                raise InputError("This search was run with refit=False, so it holds no model.")
            model = model.best_estimator_
        elif isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
            require_fitted(model)
            thresholder = thresholder or model
            model = getattr(model, "estimator_", model.estimator)
        else:
            return Layers(steps, model, thresholder)


def follows_sklearn(estimator: Estimator) -> bool:
    """Whether its `fit` is known to keep to scikit-learn's rules. Inheriting a class does not show it."""
    module = getattr(getattr(estimator, "fit", None), "__module__", None) or ""
    return module.partition(".")[0] in ("sklearn", "interpret", "imodels")


def require_fitted(estimator: Estimator) -> None:
    # CatBoost and optbinning keep their own flags, which scikit-learn's check does not see. And that
    # check fails on the tags of XGBoost up to 2.1.3, which has the usual method.
    method = getattr(estimator, "__sklearn_is_fitted__", None)
    method = getattr(estimator, "is_fitted", None) or method
    fitted = method() if method else getattr(estimator, "_is_fitted", None)
    if fitted is None and hasattr(estimator, "__sklearn_tags__") and follows_sklearn(estimator):
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            fitted = False
    if fitted is False:
        raise InputError(
            f"The {type(estimator).__name__} is not fitted. Call its fit method first."
        )


def wrapped_cutoff(wrapper: Estimator, inner: Any) -> Head:
    """The cut-off that a threshold wrapper puts in place of its estimator's own."""
    if isinstance(wrapper, TunedThresholdClassifierCV):
        threshold, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        threshold, positive = wrapper.threshold, wrapper.pos_label
    by_margin = wrapper.response_method == "decision_function"
    by_probability = hasattr(wrapper, "predict_proba") and not by_margin
    if threshold == "auto":
        threshold = 0.5 if by_probability else 0.0
    # The wrapper tests `>=` for its positive class, which may be the first one.
    second = positive is None or positive == inner.classes[1]
    if by_probability:
        probability = float(threshold if second else 1 - threshold)
        return inner.at_threshold(min(max(probability, 1e-16), 1 - 1e-16), inclusive=second)
    return replace(inner, score=float(threshold if second else -threshold), inclusive=second)


def parts_of(model: Estimator) -> Iterator[Estimator]:
    """Every object inside a model, since a transformer can hold trees too."""
    seen, stack = set(), [model]
    while stack:
        part = stack.pop()
        if id(part) in seen or (callable(part) and not hasattr(part, "get_params")):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, np.ndarray):
            stack.extend(part.flat if part.dtype == object else ())
        elif not isinstance(part, type):
            stack.extend(gc.get_referents(part))


def estimators_in(model: Estimator) -> Iterator[Estimator]:
    """A scikit-learn estimator, and those inside it."""
    if hasattr(model, "get_params"):
        yield from (part for part in parts_of(model) if hasattr(type(part), "get_params"))

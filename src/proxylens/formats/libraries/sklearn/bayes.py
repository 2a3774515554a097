"""Naive Bayes, which adds one function of each input to each class's score.

Each function becomes a feature with weight 1, or 0 once removed.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from proxylens.formats.adapter import Adapter, UnwritableError, numeric_columns
from proxylens.formats.libraries.sklearn.linear import linear_body, term_weights
from proxylens.formats.pipeline.lineage import Sized
from proxylens.program import Features, Linear


def _contrasts(by_class: np.ndarray) -> np.ndarray:
    """Along the last axis: the second class's lead over the first, or each one's over the mean."""
    two = by_class.shape[-1] == 2
    return (
        by_class[..., 1:] - by_class[..., :1]
        if two
        else by_class - by_class.mean(axis=-1, keepdims=True)
    )


class NaiveBayesAdapter(Adapter):
    freedom = "intercept"

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.take_inputs()
        kinds = {kind.__name__ for kind in type(estimator).__mro__}
        self._kind = next(
            k
            for k in ("Gaussian", "Bernoulli", "Categorical", "Complement", "Multinomial")
            if f"{k}NB" in kinds
        )
        prior = (
            np.log(estimator.class_prior_)
            if self._kind == "Gaussian"
            else estimator.class_log_prior_
        )
        intercept = _contrasts(prior * (self._kind != "Complement"))
        self._scores = len(intercept)
        self.head = self.classifier(estimator.classes_, "logit", self._scores)
        live = np.array(
            [
                any((p != p[0]).any() for p in self._parameters(estimator, i))
                for i in range(self.width)
            ]
        )
        self._counts = self._kind in ("Multinomial", "Complement")
        weights = (
            _contrasts(estimator.feature_log_prob_.T) * live[:, None]
            if self._counts
            else term_weights(live, self._scores)
        )
        self.body = linear_body(weights, intercept)
        self.rounding = 1e-7

    def expected(self, position: int) -> str:
        if self._kind != "Gaussian":
            return "number"
        bayes = self.estimator
        squares = bayes.theta_[:, position] ** 2 + bayes.var_[:, position] - bayes.epsilon_
        return Sized.of(np.sqrt(max(bayes.class_prior_ @ squares, 0)))

    def _parameters(self, estimator: Any, column: int) -> list[np.ndarray]:
        """Views of one input's parameters, with the classes along the first axis."""
        if self._kind == "Gaussian":
            return [estimator.theta_[:, column], estimator.var_[:, column]]
        table = estimator.feature_log_prob_
        return [table[column] if self._kind == "Categorical" else table[:, column]]

    def reads(self, given: Any) -> list[tuple[int, ...]]:
        return [(i,) for i in range(self.width) for _ in range(1 if self._counts else self._scores)]

    def features(self, x: Any) -> Features:
        plain = Features(numeric_columns(x))
        if self._counts:
            return plain
        terms = (
            _contrasts(self._log_likelihood(i, plain.column(i)[:, None])) for i in range(self.width)
        )
        return Features([score for term in terms for score in term.T])

    def _log_likelihood(self, column: int, x: np.ndarray) -> np.ndarray:
        first, *rest = self._parameters(self.estimator, column)
        if self._kind == "Gaussian":
            return -0.5 * (np.log(rest[0]) + (x - first) ** 2 / rest[0])
        if self._kind == "Categorical":
            return first[:, x[:, 0].astype(int)].T
        present = x if self.estimator.binarize is None else x > self.estimator.binarize
        return present * first + (1 - present) * np.log1p(-np.exp(first))

    def write(self, copy: Any, body: Linear) -> None:
        if self._kind == "Complement" and np.any(body.intercept):
            raise UnwritableError
        reads = self.reads(None)
        for column in set(range(self.width)) - {reads[feature][0] for feature in body.used}:
            for parameter in self._parameters(copy, column):
                parameter[:] = parameter[0]
        prior = np.append(0, body.intercept) if self._scores == 1 else body.intercept
        if self._kind == "Gaussian":
            copy.class_prior_ = np.exp(prior - logsumexp(prior))
        else:
            copy.class_log_prior_ = prior - logsumexp(prior)

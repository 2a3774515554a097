"""scikit-learn's linear models, multi-layer perceptrons and naive Bayes."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from proxylens.errors import InputError
from proxylens.formats.adapter import Adapter, UnwritableError, numeric_columns
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import Matrix, Reads, Sample, Sized
from proxylens.program import Features, Linear, Network, Quantity

_BAYES_KINDS = ("Gaussian", "Bernoulli", "Categorical", "Complement", "Multinomial")


class LinearAdapter(Adapter):
    body: Linear

    def __init__(self, estimator: Estimator) -> None:
        """Read the coefficients of any linear classifier or regression."""
        super().__init__(estimator)
        self.take_inputs()
        coef = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
        weights = np.atleast_2d(coef).T.astype(float)
        self.body = linear_body(weights, np.broadcast_to(estimator.intercept_, weights.shape[1]))
        if not hasattr(estimator, "classes_"):
            self.head = self._quantity(weights.shape[1])
        else:
            # SGD fits each class against the rest, so with many its probabilities are no softmax.
            loss, many = getattr(estimator, "loss", None), weights.shape[1] > 1
            has_logistic_loss = loss is None or (loss == "log_loss" and not many)
            logistic = hasattr(estimator, "predict_proba") and has_logistic_loss
            self.head = self.classifier(
                estimator.classes_, "logit" if logistic else "margin", weights.shape[1]
            )
        if len(weights) != self.width:
            raise InputError("The model is damaged: its coefficients do not match its inputs.")
        if coef.dtype == np.float32:
            self.rounding = 1e-4

    def _quantity(self, outputs: int) -> Quantity:
        if outputs > 1:
            self.refuse("several targets")
        name = type(self.estimator).__name__
        if not hasattr(self.estimator, "_base_loss"):
            return Quantity(
                absolute=name in ("QuantileRegressor", "LinearSVR"),
                quantile=getattr(self.estimator, "quantile", 0.5),
            )
        power = getattr(self.estimator, "power", 1.0 if "Poisson" in name else 2.0)
        log = type(self.estimator._base_loss.link).__name__ == "LogLink"
        return Quantity("log", float(power)) if log else Quantity()

    def monotone(self) -> dict[int, int]:
        positive = getattr(self.estimator, "positive", False)
        return dict.fromkeys(range(self.width), 1) if positive else {}

    def write(self, copy: Estimator, body: Linear) -> None:
        coef = body.weights.T.reshape(copy.coef_.shape).astype(copy.coef_.dtype)
        copy.coef_ = type(copy.coef_)(coef) if sparse.issparse(copy.coef_) else coef
        intercept = np.array(body.intercept, coef.dtype).ravel()
        as_array = np.ndim(copy.intercept_) or len(intercept) > 1
        copy.intercept_ = intercept if as_array else intercept[0]


def linear_body(weights: np.ndarray, intercept: np.ndarray) -> Linear:
    """From features by scores."""
    if not np.isfinite(np.abs(weights).sum() + np.sum(intercept)):
        raise InputError("The model is damaged: a coefficient is not a finite number.")
    if weights.shape[1] == 1:
        return Linear(weights[:, 0], float(intercept[0]))
    return Linear(weights, np.array(intercept, float))


class NetworkAdapter(Adapter):
    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        pairs = zip(estimator.coefs_, estimator.intercepts_, strict=True)
        layers = tuple(Linear(weights.astype(float), bias.astype(float)) for weights, bias in pairs)
        outputs = len(layers[-1].intercept)
        if outputs > 1 and estimator.out_activation_ != "softmax":
            self.refuse("several targets")
        if len(layers) == 1:
            self.refuse("no hidden layer")
        self.body = Network(layers, estimator.activation)
        if hasattr(estimator, "classes_"):
            self.head = self.classifier(estimator.classes_, "logit", outputs)
        else:
            self.head = Quantity("log", 1.0) if estimator.out_activation_ == "exp" else Quantity()
        if estimator.coefs_[0].dtype == np.float32:
            self.rounding = 1e-4

    def write(self, copy: Estimator, body: Network) -> None:
        kind = copy.coefs_[0].dtype
        copy.coefs_ = [layer.weights.astype(kind) for layer in body.layers]
        copy.intercepts_ = [layer.intercept.astype(kind) for layer in body.layers]


def term_weights(live: np.ndarray, scores: int) -> np.ndarray:
    """Feature `term * scores + k` is that term's part of score k."""
    return np.kron(live[:, None] * 1.0, np.eye(scores))


def _contrasts(by_class: np.ndarray) -> np.ndarray:
    """Along the last axis: the second class's lead over the first, or each one's over the mean."""
    if by_class.shape[-1] == 2:
        return by_class[..., 1:] - by_class[..., :1]
    return by_class - by_class.mean(axis=-1, keepdims=True)


class NaiveBayesAdapter(Adapter):
    """It adds a function of each input to each score. That is a feature of weight 1, or 0 once removed."""

    freedom = "intercept"

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        classes = {kind.__name__ for kind in type(estimator).__mro__}
        self._kind = next(kind for kind in _BAYES_KINDS if f"{kind}NB" in classes)
        gaussian = self._kind == "Gaussian"
        prior = np.log(estimator.class_prior_) if gaussian else estimator.class_log_prior_
        intercept = _contrasts(prior * (self._kind != "Complement"))
        self._scores = len(intercept)
        self.head = self.classifier(estimator.classes_, "logit", self._scores)
        by_input = (self._parameters(estimator, i) for i in range(self.width))
        live = np.array([any((part != part[0]).any() for part in parts) for parts in by_input])
        self._counts = self._kind in ("Multinomial", "Complement")
        if self._counts:
            weights = _contrasts(estimator.feature_log_prob_.T) * live[:, None]
        else:
            weights = term_weights(live, self._scores)
        self.body = linear_body(weights, intercept)
        self.rounding = 1e-7

    def expected(self, position: int) -> str:
        if self._kind != "Gaussian":
            return "number"
        bayes = self.estimator
        squares = bayes.theta_[:, position] ** 2 + bayes.var_[:, position] - bayes.epsilon_
        return Sized.of(np.sqrt(max(bayes.class_prior_ @ squares, 0)))

    def _parameters(self, estimator: Estimator, column: int) -> list[np.ndarray]:
        """Views of one input's parameters, with the classes along the first axis."""
        if self._kind == "Gaussian":
            return [estimator.theta_[:, column], estimator.var_[:, column]]
        table = estimator.feature_log_prob_
        return [table[column] if self._kind == "Categorical" else table[:, column]]

    def reads(self, given: Sample | None) -> Reads:
        return [(i,) for i in range(self.width) for _ in range(1 if self._counts else self._scores)]

    def features(self, x: Matrix) -> Features:
        plain = Features(numeric_columns(x))
        if self._counts:
            return plain
        likelihoods = (self._log_likelihood(i, plain.column(i)[:, None]) for i in range(self.width))
        return Features([score for term in likelihoods for score in _contrasts(term).T])

    def _log_likelihood(self, column: int, x: np.ndarray) -> np.ndarray:
        first, *rest = self._parameters(self.estimator, column)
        if self._kind == "Gaussian":
            return -0.5 * (np.log(rest[0]) + (x - first) ** 2 / rest[0])
        if self._kind == "Categorical":
            return first[:, x[:, 0].astype(int)].T
        present = x if self.estimator.binarize is None else x > self.estimator.binarize
        return present * first + (1 - present) * np.log1p(-np.exp(first))

    def write(self, copy: Estimator, body: Linear) -> None:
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

"""scikit-learn's CalibratedClassifierCV: several models side by side, each with its own scores."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit
from sklearn import calibration

from proxylens.formats.adapter import Adapter
from proxylens.formats.libraries.sklearn.versions import calibrates_logits
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.formats.pipeline.lineage import (
    Matrix,
    Need,
    Reads,
    Sample,
    compose,
    expectation,
    trace,
    transform,
)
from proxylens.formats.pipeline.wrappers import unwrap
from proxylens.options import ModelOptions
from proxylens.program import Blend, Choice, Ensemble, Features, Head, Linear, Network


class _SideBySide(Features):
    def __init__(self, parts: list[Features], starts: np.ndarray) -> None:
        self._parts, self._starts, self._sparse = parts, starts, None

    def column(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        part = int(np.searchsorted(self._starts, index, "right")) - 1
        return self._parts[part].column(index - self._starts[part], rows)

    def _split(self, indices: np.ndarray) -> list[tuple[Features, np.ndarray, np.ndarray]]:
        owner = np.searchsorted(self._starts, indices, "right") - 1
        return [
            (part, owner == i, indices[owner == i] - self._starts[i])
            for i, part in enumerate(self._parts)
        ]

    def weighted_sum(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = self._split(indices)
        sums = [part.weighted_sum(local, weights[mask]) for part, mask, local in shares]
        return sum(sums[1:], sums[0])

    def matrix(self, indices: np.ndarray) -> Matrix:
        """For rising `indices`."""
        parts = [part.matrix(local) for part, _, local in self._split(indices) if len(local)]
        return sparse.hstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)


class CalibratedAdapter(Adapter):
    def __init__(self, estimator: Estimator) -> None:
        """Read each member with its own adapter, and join their bodies into one."""
        # The registry lists this class, so it cannot be imported before it.
        from proxylens.formats.registry import adapter_class

        super().__init__(estimator)
        pairs = estimator.calibrated_classifiers_
        self._layers = [unwrap(pair.estimator) for pair in pairs]
        self._members = [adapter_class(layers.final)(layers.final) for layers in self._layers]
        first, classes = self._members[0], tuple(estimator.classes_.tolist())
        heads = [member.head for member in self._members]
        if any(tuple(head.classes) != classes or isinstance(head, Blend) for head in heads):
            self.refuse("a member that lacks a class, or is calibrated itself")
        self.take_inputs()
        self.freedom, self.rounding = first.freedom, min(first.rounding * 500, 0.01)
        self._starts = np.cumsum([0, *(len(member.reads(None)) for member in self._members)])
        self._scores = scores = 1 if len(classes) == 2 else len(classes)
        spans = [slice(i * scores, (i + 1) * scores) for i in range(len(pairs))]
        calibrations = (
            _Calibration(
                pair.method, pair.calibrators, _calibrated_head(pair.estimator, member.head)
            )
            for pair, member in zip(pairs, self._members, strict=True)
        )
        self.head = Blend(classes, tuple(zip(spans, calibrations, strict=True)))
        bodies: list[Any] = [member.body for member in self._members]
        if isinstance(first.body, Linear):
            weights = block_diag(*(body.weights.reshape(-1, scores) for body in bodies))
            self.body = Linear(weights, np.ravel([body.intercept for body in bodies]))
        elif isinstance(first.body, Network):
            if len(pairs) > 1:
                self.refuse("several networks (ensemble=True)")
            self.body = first.body
        else:
            self.body = _joined(bodies, self._starts)

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        for member in self._members:
            member.take_options(options, file)
        self._members[0].notes = self.notes

    def expected(self, position: int) -> Need:
        needs = [
            expectation(layers.steps, position, member.expected)
            for layers, member in zip(self._layers, self._members, strict=True)
        ]
        # Each member saw other rows, and so other categories.
        if isinstance(needs[0], list):
            return type(needs[0])(dict.fromkeys(value for need in needs for value in need))
        return needs[0]

    def reads(self, given: Sample | None) -> Reads:
        assert given is not None, "A member's steps may have to be probed."
        return [
            reads
            for layers, member in zip(self._layers, self._members, strict=True)
            for reads in compose(member.reads(None), trace(layers.steps, self.width, given))
        ]

    def accepted(self, x: Matrix) -> Matrix:
        return x if self._layers[0].steps else self._members[0].accepted(x)

    def features(self, x: Matrix) -> Features:
        parts = []
        for layers, member in zip(self._layers, self._members, strict=True):
            member.adapt(given := transform(layers.steps, x))
            parts.append(member.features(given))
        return _SideBySide(parts, self._starts[:-1])

    def monotone(self) -> dict[int, int] | None:
        signs: dict[int, int] = {}
        for start, member in zip(self._starts.tolist(), self._members, strict=False):
            if (declared := member.monotone()) is None:
                return None
            signs |= {start + feature: sign for feature, sign in declared.items()}
        return signs

    def write_head(self, copy: Estimator, head: Head) -> None:
        assert isinstance(head, Blend)
        for pair, (_, fitted) in zip(copy.calibrated_classifiers_, head.members, strict=True):
            assert isinstance(fitted, _Calibration)
            pair.calibrators = deepcopy(fitted.calibrators)

    def write(self, copy: Estimator, body: Any) -> None:
        """Cut the joined body into its members' parts, which their own adapters write."""
        first_tree, count = 0, self._scores
        for i, member in enumerate(self._members):
            scores = i if count == 1 else slice(i * count, (i + 1) * count)
            part = body
            if isinstance(body, Linear):
                features = slice(*self._starts[i : i + 2])
                part = Linear(body.weights[features, scores], body.intercept[scores])
            elif isinstance(member.body, Ensemble):
                # Writing back reads only these, and node numbers stay those of the whole.
                roots = body.roots[first_tree : first_tree + member.body.tree_count + 1]
                part = replace(body, roots=roots, value=body.value[:, scores])
                first_tree += member.body.tree_count
            member.write(unwrap(copy.calibrated_classifiers_[i].estimator).final, part)
        # A frozen model is kept twice, and the other copy must not keep the proxy.
        if len(self._members) == 1 and hasattr(copy.estimator, "estimator"):
            copy.estimator = copy.calibrated_classifiers_[0].estimator


@dataclass(frozen=True)
class _Calibration:
    """One member's calibrators, applied as the library applies them."""

    method: str
    calibrators: list[Estimator]
    head: Head | None
    """The member's own head, if the calibrators take its probabilities and not its margins."""

    def _given(self, scores: np.ndarray) -> np.ndarray:
        if self.head is None:
            return scores
        if calibrates_logits():
            return calibration._ensure_logits(self.head.shown(scores), "predict_proba", self.method)
        given = self.head.shown(scores).reshape(len(scores), -1)
        both = self.method == "temperature" and given.shape[1] == 1
        return np.hstack([1 - given, given]) if both else given

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        given = self._given(scores)
        if self.method == "temperature":
            return self.calibrators[0].predict(given)
        curves = map(_curve, self.calibrators)
        chances = np.column_stack([curve(x) for curve, x in zip(curves, given.T, strict=True)])
        if chances.shape[1] == 1:
            return np.hstack([1 - chances, chances])
        total = chances.sum(axis=1, keepdims=True)
        return np.where(total > 0, chances / np.where(total > 0, total, 1), 1 / chances.shape[1])

    def fitted_to(self, scores: np.ndarray, chances: np.ndarray) -> "_Calibration":
        given, calibrators = self._given(scores), deepcopy(self.calibrators)
        if self.method == "temperature":
            _fit_softly(calibrators[0], given, chances)
        else:
            targets = chances.T[-len(calibrators) :]
            for calibrator, x, chance in zip(calibrators, given.T, targets, strict=True):
                _fit_softly(calibrator, x, np.column_stack([1 - chance, chance]))
        return replace(self, calibrators=calibrators)


def _calibrated_head(member: Estimator, head: Head) -> Head | None:
    """What makes the probabilities that a member's calibrators take. None if they take margins."""
    prefers_chances = calibrates_logits() and hasattr(member, "predict_proba")
    if hasattr(member, "decision_function") and not prefers_chances:
        return None
    # XGBoost's many classes are read as margins, of which its probabilities are the softmax.
    margins = isinstance(head, Choice) and head.link == "margin"
    return Choice(head.classes, "softmax") if margins else head


def _fit_softly(calibrator: Estimator, x: np.ndarray, chances: np.ndarray) -> None:
    """Each row counts once for each class, with its chance of that class as its weight."""
    rows, classes = chances.shape
    labels = np.repeat(np.arange(classes), rows)
    calibrator.fit(np.concatenate([x] * classes), labels, chances.T.ravel().clip(0))


def _curve(calibrator: Estimator) -> Callable[[np.ndarray], np.ndarray]:
    if hasattr(calibrator, "a_"):
        return lambda x: expit(-(calibrator.a_ * x + calibrator.b_))
    return lambda x: np.interp(x, calibrator.X_thresholds_, calibrator.y_thresholds_)


def _joined(parts: list[Ensemble], feature_starts: np.ndarray) -> Ensemble:
    """One ensemble in which each part has features and scores of its own."""
    nodes = np.cumsum([0, *(len(part.feature) for part in parts)])
    sets = np.cumsum([0, *(len(part.sets) for part in parts)])

    def shifted(name: str, starts: np.ndarray | None = None) -> np.ndarray:
        arrays = [getattr(part, name) for part in parts]
        if starts is not None:
            arrays = [np.where(a < 0, a, a + s) for a, s in zip(arrays, starts, strict=False)]
        return np.concatenate(arrays)

    return Ensemble(
        roots=np.unique(shifted("roots", nodes)),
        right=shifted("right", nodes),
        feature=shifted("feature", feature_starts),
        threshold=shifted("threshold"),
        missing_left=shifted("missing_left"),
        value=block_diag(*(part.value.reshape(len(part.value), -1) for part in parts)),
        category_set=shifted("category_set", sets),
        origin=shifted("origin"),
        sets=tuple(codes for part in parts for codes in part.sets),
        members_left=parts[0].members_left,
        base=np.ravel([np.broadcast_to(part.base, part.value[0].size) for part in parts]),
        feeds=block_diag(*(part.feeds for part in parts)).astype(bool),
    )

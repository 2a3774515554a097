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
from proxylens.formats.model_file import ModelFile
from proxylens.formats.pipeline.lineage import compose
from proxylens.formats.pipeline.wrappers import unwrap
from proxylens.options import ModelOptions
from proxylens.program import Blend, Choice, Ensemble, Features, Head, Linear, Network


class _SideBySide(Features):
    def __init__(self, parts: list[Features], starts: np.ndarray) -> None:
        self._parts, self._starts = parts, starts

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
        return sum(
            part.weighted_sum(own, weights[mask]) for part, mask, own in self._split(indices)
        )  # type: ignore[return-value]

    def matrix(self, indices: np.ndarray) -> Any:
        """For rising `indices`."""
        parts = [part.matrix(own) for part, _, own in self._split(indices) if len(own)]
        return sparse.hstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)


class CalibratedAdapter(Adapter):
    def __init__(self, estimator: Any) -> None:
        # The registry lists this class, so it cannot be imported before it.
        from proxylens.formats.registry import adapter_class

        super().__init__(estimator)
        pairs = estimator.calibrated_classifiers_
        self._layers = [unwrap(pair.estimator) for pair in pairs]
        self._members = [adapter_class(layers.final)(layers.final) for layers in self._layers]
        first, classes = self._members[0], tuple(estimator.classes_.tolist())
        if any(
            tuple(one.head.classes) != classes or isinstance(one.head, Blend)
            for one in self._members
        ):
            self.refuse("a member that lacks a class, or is calibrated itself")
        self.take_inputs()
        self.freedom, self.rounding = first.freedom, min(first.rounding * 500, 0.01)
        self._starts = np.cumsum([0, *(len(one.reads(None)) for one in self._members)])
        self._scores = scores = 1 if len(classes) == 2 else len(classes)
        spans = [slice(i * scores, (i + 1) * scores) for i in range(len(pairs))]
        calibrations = (
            _Calibration(pair.method, pair.calibrators, _calibrated_head(pair.estimator, one.head))
            for pair, one in zip(pairs, self._members, strict=True)
        )
        self.head = Blend(classes, tuple(zip(spans, calibrations, strict=True)))
        bodies: list[Any] = [one.body for one in self._members]
        if isinstance(first.body, Linear):
            weights = block_diag(*(body.weights.reshape(-1, scores) for body in bodies))
            self.body = Linear(weights, np.ravel([body.intercept for body in bodies]))
        elif isinstance(first.body, Network):
            self.body = (
                first.body if len(pairs) == 1 else self.refuse("several networks (ensemble=True)")
            )
        else:
            self.body = _joined(bodies, self._starts)

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        for one in self._members:
            one.take_options(options, file)
        self._members[0].notes = self.notes

    def expected(self, position: int) -> Any:
        needs = [
            layers.preprocessing.expected(position, one.expected)
            for layers, one in zip(self._layers, self._members, strict=True)
        ]
        # Each member saw other rows, and so other categories.
        return (
            type(needs[0])(dict.fromkeys(v for need in needs for v in need))
            if isinstance(needs[0], list)
            else needs[0]
        )

    def reads(self, given: Any) -> list[tuple[int, ...]]:
        return [
            reads
            for layers, one in zip(self._layers, self._members, strict=True)
            for reads in compose(one.reads(None), layers.preprocessing.sources(self.width, given))
        ]

    def accepted(self, x: Any) -> Any:
        return x if self._layers[0].preprocessing else self._members[0].accepted(x)

    def features(self, x: Any) -> Features:
        parts = []
        for layers, one in zip(self._layers, self._members, strict=True):
            one.adapt(own := layers.preprocessing.transform(x))
            parts.append(one.features(own))
        return _SideBySide(parts, self._starts[:-1])

    def monotone(self) -> dict[int, int] | None:
        signs: dict[int, int] = {}
        for start, one in zip(self._starts.tolist(), self._members, strict=False):
            if (own := one.monotone()) is None:
                return None
            signs |= {start + feature: sign for feature, sign in own.items()}
        return signs

    def write_head(self, copy: Any, head: Any) -> None:
        for pair, (_, one) in zip(copy.calibrated_classifiers_, head.members, strict=True):
            pair.calibrators = deepcopy(one.calibrators)

    def write(self, copy: Any, body: Any) -> None:
        first_tree = 0
        for i, (pair, one) in enumerate(
            zip(copy.calibrated_classifiers_, self._members, strict=True)
        ):
            own: Any = i if self._scores == 1 else slice(i * self._scores, (i + 1) * self._scores)
            part = body
            if isinstance(body, Linear):
                part = Linear(
                    body.weights[slice(*self._starts[i : i + 2]), own], body.intercept[own]
                )
            elif isinstance(one.body, Ensemble):
                # Writing back reads only these, and node numbers stay those of the whole.
                roots = body.roots[first_tree : first_tree + one.body.tree_count + 1]
                part, first_tree = (
                    replace(body, roots=roots, value=body.value[:, own]),
                    first_tree + one.body.tree_count,
                )
            one.write(unwrap(pair.estimator).final, part)
        # A frozen model is kept twice, and the other copy must not keep the proxy.
        if len(self._members) == 1 and hasattr(copy.estimator, "estimator"):
            copy.estimator = copy.calibrated_classifiers_[0].estimator


@dataclass(frozen=True)
class _Calibration:
    """One member's calibrators, applied as the library applies them."""

    method: str
    calibrators: list[Any]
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
        chances = np.column_stack(
            [_curve(one)(x) for one, x in zip(self.calibrators, given.T, strict=True)]
        )
        if chances.shape[1] == 1:
            return np.hstack([1 - chances, chances])
        total = chances.sum(axis=1, keepdims=True)
        return np.where(total > 0, chances / np.where(total > 0, total, 1), 1 / chances.shape[1])

    def fitted_to(self, scores: np.ndarray, chances: np.ndarray) -> "_Calibration":
        given, calibrators = self._given(scores), deepcopy(self.calibrators)
        if self.method == "temperature":
            _fit_softly(calibrators[0], given, chances)
        else:
            own = chances.T[-len(calibrators) :]
            for one, x, chance in zip(calibrators, given.T, own, strict=True):
                _fit_softly(one, x, np.column_stack([1 - chance, chance]))
        return replace(self, calibrators=calibrators)


def _calibrated_head(member: Any, head: Head) -> Head | None:
    """What makes the probabilities that a member's calibrators take. None if they take margins."""
    prefers_chances = calibrates_logits() and hasattr(member, "predict_proba")
    if hasattr(member, "decision_function") and not prefers_chances:
        return None
    # XGBoost's many classes are read as margins, of which its probabilities are the softmax.
    margins = isinstance(head, Choice) and head.link == "margin"
    return Choice(head.classes, "softmax") if margins else head


def _fit_softly(calibrator: Any, x: np.ndarray, chances: np.ndarray) -> None:
    """Each row counts once for each class, with its chance of that class as its weight."""
    rows, classes = chances.shape
    labels = np.repeat(np.arange(classes), rows)
    calibrator.fit(np.concatenate([x] * classes), labels, chances.T.ravel().clip(0))


def _curve(calibrator: Any) -> Callable[[np.ndarray], np.ndarray]:
    if hasattr(calibrator, "a_"):
        return lambda x: expit(-(calibrator.a_ * x + calibrator.b_))
    return lambda x: np.interp(x, calibrator.X_thresholds_, calibrator.y_thresholds_)


def _joined(parts: list[Ensemble], feature_starts: np.ndarray) -> Ensemble:
    nodes = np.cumsum([0, *(len(part.feature) for part in parts)])
    sets = np.cumsum([0, *(len(part.sets) for part in parts)])

    def shifted(name: str, starts: Any = None) -> np.ndarray:
        arrays = [getattr(part, name) for part in parts]
        return np.concatenate(
            arrays
            if starts is None
            else [np.where(a < 0, a, a + s) for a, s in zip(arrays, starts, strict=False)]
        )

    return Ensemble(
        roots=np.unique(shifted("roots", nodes)),
        right=shifted("right", nodes),
        feature=shifted("feature", feature_starts),
        threshold=shifted("threshold"),
        missing_left=shifted("missing_left"),
        value=block_diag(*(part.value.reshape(len(part.value), -1) for part in parts)),
        category_set=shifted("category_set", sets),
        origin=shifted("origin"),
        sets=tuple(one for part in parts for one in part.sets),
        members_left=parts[0].members_left,
        base=np.ravel([np.broadcast_to(part.base, part.value[0].size) for part in parts]),
        feeds=block_diag(*(part.feeds for part in parts)).astype(bool),
    )

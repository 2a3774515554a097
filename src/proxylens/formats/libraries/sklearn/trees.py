"""scikit-learn's decision trees, forests and boosting."""

from abc import abstractmethod

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from proxylens.errors import InputError
from proxylens.formats.adapter import (
    Adapter,
    Intake,
    Pruned,
    Training,
    constrained,
    in_score,
    numeric_columns,
    set_members,
)
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample
from proxylens.program import Cutoff, Ensemble, Features, Quantity, Tree


def check_nodes(tree: Estimator) -> None:
    """scikit-learn follows node numbers without checking them, so a bad one crashes it."""
    if tree.node_count != tree.capacity or tree.node_count < 1:
        raise InputError("The model is damaged: a tree has lost some of its nodes.")
    splits = np.flatnonzero(tree.children_left != -1)
    children = np.array([tree.children_left[splits], tree.children_right[splits]])
    feature = tree.feature[splits]
    if not (
        ((splits < children) & (children < tree.node_count)).all()
        and ((feature >= 0) & (feature < tree.n_features)).all()
    ):
        raise InputError("The model is damaged: a tree points to a node or input that it lacks.")


def histogram_tree_fits(tree: Estimator, booster: Estimator) -> bool:
    """Whether a tree of histogram boosting points only to nodes, inputs and sets that exist."""
    places = np.flatnonzero(tree.nodes["is_leaf"] == 0)
    splits, sets = tree.nodes[places], tree.raw_left_cat_bitsets
    children = np.array([splits["left"], splits["right"]])
    by_set = splits[splits["is_categorical"] != 0]
    categorical = np.flatnonzero(booster._bin_mapper.is_categorical_)
    return bool(
        len(tree.nodes)
        and ((places < children) & (children < len(tree.nodes))).all()
        and np.isin(splits["feature_idx"], range(booster.n_features_in_)).all()
        and np.isin(by_set["feature_idx"], categorical).all()
        and (by_set["bitset_idx"] < len(sets)).all()
        and sets.shape[1:] == (8,)
    )


class _Unread(Intake):
    def expected(self, position: int) -> Need:
        encoder = getattr(self.estimator, "_categorical_encoder", None)
        if encoder is None:
            return "any"
        categorical = self.estimator.is_categorical_
        if not categorical[position]:
            return "number"
        return encoder.categories_[categorical[:position].sum()].tolist()


class _TreesAdapter(Adapter):
    """Subclasses say how a tree's stored values, nodes by classes, become its scores, and back."""

    unread = _Unread

    def _read(self, base: np.ndarray | float = 0.0) -> None:
        """Set the body from the estimator's trees, which add to the score `base`."""
        self.take_inputs()
        trees, members = [], self._members(self.estimator)
        for index, member in enumerate(members):
            tree = getattr(member, "tree_", None) or self.refuse(f"{type(member).__name__} members")
            check_nodes(tree)
            if tree.n_outputs != 1:
                self.refuse("several targets")
            if tree.n_features != self.width:
                raise InputError("The model is damaged: its trees disagree about their inputs.")
            links = tree.children_left, tree.children_right
            tests = tree.feature, tree.threshold, tree.missing_go_to_left
            trees.append(Tree(*links, *tests, self._scores(index, tree.value[:, 0, :])))
        self.body = Ensemble.of(trees, base)
        if any(getattr(member, "is_categorical_", None) is not None for member in members):
            self.refuse("splits on categories (categorical_features)")

    @abstractmethod
    def _scores(self, index: int, stored: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _stored(self, index: int, scores: np.ndarray) -> np.ndarray: ...

    @staticmethod
    def _members(estimator: Estimator) -> list[Estimator]:
        members = getattr(estimator, "estimators_", [estimator])
        return list(members.ravel()) if isinstance(members, np.ndarray) else members

    def features(self, x: Matrix) -> Features:
        # scikit-learn compares in float32; in float64 a value on a threshold takes the other branch.
        return Features(numeric_columns(x), single=True)

    def monotone(self) -> dict[int, int]:
        return constrained(getattr(self.estimator, "monotonic_cst", None), self.names)

    def write(self, copy: Estimator, body: Ensemble) -> None:
        """Give each member a new tree, with the counts and impurities that the library reports from."""
        # These were measured on the original's training rows.
        for stale in [name for name in vars(copy) if name.startswith("oob_") and name[-1] == "_"]:
            delattr(copy, stale)
        for index, member in enumerate(self._members(copy)):
            pruned = Pruned(body, index)
            make, arguments, state = member.tree_.__reduce__()
            nodes = state["nodes"][pruned.origin]
            nodes["left_child"], nodes["right_child"] = pruned.left, pruned.right
            for undefined in ("feature", "threshold"):
                nodes[undefined][pruned.leaf] = -2
            for count in ("n_node_samples", "weighted_n_node_samples"):
                nodes[count] = pruned.totals(nodes[count])
            weight = nodes["weighted_n_node_samples"]
            means = np.column_stack([pruned.means(weight, k) for k in range(body.value[0].size)])
            values = np.ascontiguousarray(self._stored(index, means)[:, None, :], float)
            nodes["impurity"] = _impurities(pruned, weight, values[:, 0])
            sizes = {"max_depth": int(pruned.depth.max()), "node_count": len(nodes)}
            member.tree_ = make(*arguments)
            member.tree_.__setstate__(sizes | {"nodes": nodes, "values": values})


def _impurities(pruned: Pruned, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Shape (nodes,): the variance of the leaves under each node. `values` is (nodes, classes).

    The library computes feature importances from these. The old ones would credit a removed split's
    gain to the split above it.
    """
    squares = (values**2).sum(axis=1)
    return (pruned.totals(weight * squares) / np.maximum(weight, 1e-9) - squares).clip(0)


class ForestAdapter(_TreesAdapter):
    """A forest, or a single tree: the mean of the trees' probabilities or outputs."""

    freedom = "averaged"

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.head = Quantity(absolute=estimator.criterion == "absolute_error")
        if hasattr(estimator, "classes_"):
            self.head = self.classifier(estimator.classes_, "probability")
        self._count = len(self._members(estimator))
        self._read()

    def _scores(self, index: int, stored: np.ndarray) -> np.ndarray:
        return (stored if stored.shape[1] > 2 else stored[:, -1]) / self._count

    def _stored(self, index: int, scores: np.ndarray) -> np.ndarray:
        scores = scores * self._count
        return np.hstack([1 - scores, scores]) if len(self.head.classes) == 2 else scores


class BoostingAdapter(_TreesAdapter):
    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self._width = estimator.estimators_.shape[1]
        self.head = Quantity(
            absolute=estimator.loss in ("absolute_error", "quantile"),
            quantile=estimator.alpha if estimator.loss == "quantile" else 0.5,
        )
        if hasattr(estimator, "classes_"):
            head = self.classifier(estimator.classes_, "logit", self._width)
            slope = 2.0 if estimator.loss == "exponential" else 1.0
            two = Cutoff(head.classes, "logit", 0.0, inclusive=True, slope=slope)
            self.head = two if self._width == 1 else head
        start = estimator.init_
        is_dummy = isinstance(start, DummyClassifier | DummyRegressor)
        constant = is_dummy and start.strategy != "stratified"
        if not (constant or isinstance(start, str)):
            self.refuse(f"another model ({type(start).__name__}) for its initial score")
        (base,) = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))
        self._read(base if self._width > 1 else base[0])

    def _scores(self, index: int, stored: np.ndarray) -> np.ndarray:
        value = stored * self.estimator.learning_rate
        return value * np.eye(self._width)[index % self._width] if self._width > 1 else value[:, 0]

    def _stored(self, index: int, scores: np.ndarray) -> np.ndarray:
        return scores[:, [index % self._width]] / self.estimator.learning_rate


class AdaBoostAdapter(_TreesAdapter):
    """Each tree casts a weighted vote for one class, so its leaves cannot be refitted."""

    freedom = "fixed"

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        count = len(estimator.classes_)
        self.head = self.classifier(estimator.classes_, "logit" if count == 2 else "margin")
        self._votes = (
            np.array([-2.0, 2.0]) if count == 2 else (np.eye(count) * count - 1) / (count - 1)
        )
        self._read()

    def _scores(self, index: int, stored: np.ndarray) -> np.ndarray:
        weights = self.estimator.estimator_weights_
        return self._votes[stored.argmax(axis=1)] * weights[index] / weights.sum()

    def _stored(self, index: int, scores: np.ndarray) -> np.ndarray:
        chosen = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1
        return np.eye(len(self._votes))[chosen]


class HistogramAdapter(Adapter):
    def __init__(self, estimator: Estimator) -> None:
        """Read histogram gradient boosting, all of whose state is private."""
        super().__init__(estimator)
        self.take_inputs()
        self._scores = scores = estimator.n_trees_per_iteration_
        if hasattr(estimator, "classes_"):
            self.head = self.classifier(estimator.classes_, "logit", scores)
        elif power := {"poisson": 1.0, "gamma": 2.0}.get(estimator.loss):
            self.head = Quantity("log", power)
        else:
            self.head = Quantity(
                absolute=estimator.loss != "squared_error",
                quantile=estimator.quantile if estimator.loss == "quantile" else 0.5,
            )
        self._order = np.arange(self.width)
        if estimator._preprocessor is not None:
            # The trees number the categorical columns first.
            self._order = np.argsort(~estimator.is_categorical_, kind="stable")
            known = estimator._preprocessor.named_transformers_["encoder"].categories_
            self.categories = {int(i): v.tolist() for i, v in zip(self._order, known, strict=False)}
        trees = [
            in_score(self._tree(tree), k, scores)
            for row in estimator._predictors
            for k, tree in enumerate(row)
        ]
        base = estimator._baseline_prediction.ravel()
        self.body = Ensemble.of(trees, base if scores > 1 else base[0])

    def _tree(self, predictor: Estimator) -> Tree:
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        splits = nodes["is_leaf"] == 0
        by_set = np.flatnonzero(splits & (nodes["is_categorical"] != 0))
        if not histogram_tree_fits(predictor, self.estimator):
            raise InputError("The model is damaged: a tree points to an input that it lacks.")
        return Tree(
            np.where(splits, nodes["left"].astype(np.int64), -1),
            nodes["right"],
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            nodes["value"],
            {node: set_members(bitsets[nodes["bitset_idx"][node]]) for node in by_set.tolist()},
        )

    def monotone(self) -> dict[int, int]:
        signs = constrained(self.estimator.monotonic_cst, self.names)
        return {
            i: signs[column] for i, column in enumerate(self._order.tolist()) if column in signs
        }

    def reads(self, given: Sample | None) -> Reads:
        return [(int(position),) for position in self._order]

    def features(self, x: Matrix) -> Features:
        encoder = self.estimator._preprocessor
        return Features(numeric_columns(x if encoder is None else encoder.transform(x)))

    def train(self, copy: Estimator, x: Matrix, training: Training) -> None:
        copy.categorical_features = self.estimator.is_categorical_
        super().train(copy, x, training)

    def write(self, copy: Estimator, body: Ensemble) -> None:
        for index, predictor in enumerate(tree for row in copy._predictors for tree in row):
            pruned = Pruned(body, index)
            nodes = predictor.nodes[pruned.origin]
            nodes["left"], nodes["right"] = pruned.left.clip(0), pruned.right.clip(0)
            nodes["is_leaf"], nodes["depth"] = pruned.leaf, pruned.depth
            nodes["is_categorical"][pruned.leaf] = 0
            nodes["count"] = pruned.totals(nodes["count"].astype(np.int64))
            nodes["value"] = pruned.means(nodes["count"], index % self._scores)
            predictor.nodes = nodes

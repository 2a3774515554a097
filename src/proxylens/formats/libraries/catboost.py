"""CatBoost, through its JSON model. Its symmetric trees are unfolded into ordinary ones."""

import json
import re
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from proxylens.errors import InputError
from proxylens.formats.adapter import Adapter, Intake, Pruned
from proxylens.formats.model_file import Files, ModelFile
from proxylens.options import ModelOptions
from proxylens.program import Cutoff, Ensemble, Features, Quantity, Tree
from proxylens.program.ensemble import MAX_NODES
from proxylens.tables.doubts import Known

_REGRESSIONS = {
    "RMSE": Quantity(),
    "MAE": Quantity(absolute=True),
    "Huber": Quantity(),
    "Poisson": Quantity("log", 1.0),
}


def _input_names(estimator: Any) -> list[str] | None:
    """CatBoost numbers the inputs that came without names."""
    names = list(estimator.feature_names_)
    return None if names == [str(i) for i in range(len(names))] else names


def _deciding(model: Any) -> Any:
    """What `catboost.train` returns predicts raw scores. This gives decisions, or amounts."""
    if type(model).__name__ != "CatBoost":
        return model
    return estimator_from(dumped(model, "cbm"), "cbm")


class _Unread(Intake):
    def take_inputs(self) -> None:
        estimator = self.estimator
        self.names, self.width = _input_names(estimator), len(estimator.feature_names_)
        self._deciding = _deciding(estimator)
        others = *estimator.get_text_feature_indices(), *estimator.get_embedding_feature_indices()
        self._needs = dict.fromkeys(others, "any")
        self._needs |= dict.fromkeys(estimator.get_cat_feature_indices(), "category")

    def expected(self, position: int) -> Any:
        return self._needs.get(position, "number")

    hashed_need = expected

    def predictor(self, model: Any) -> Any:
        return self._deciding if model is self.estimator else model


class CatBoostAdapter(Adapter):
    unread = _Unread
    takes_offset = True

    def __init__(self, estimator: Any) -> None:
        super().__init__(_deciding(estimator))
        self._bare = self.estimator is not estimator
        self._document = document = json.loads(dumped(estimator, "json"))
        info = document["features_info"]
        if info.get("text_features") or info.get("embedding_features"):
            self.refuse("text or embedding features")
        if "params" not in document["model_info"]:
            self.refuse("trees without the settings that trained them, as sum_models leaves them")
        self.names, self.width = _input_names(estimator), len(estimator.feature_names_)
        self._floats, self._coded = (
            info.get("float_features", []),
            info.get("categorical_features", []),
        )
        self._statistics = Statistics(document)
        self._hashes: dict[str, int] = {}
        self._scale, bias = document["scale_and_bias"]
        self.head = self._head(document["model_info"], len(bias))
        weights = document["model_info"]["params"].get("data_processing_options", {})
        self.class_weighted = (
            len(set(weights.get("class_weights") or ())) > 1
            or weights.get("auto_class_weights", "None") != "None"
        )
        symmetric = document.get("oblivious_trees") or []
        if sum(2 ** (len(tree["splits"] or ()) + 1) for tree in symmetric) > MAX_NODES:
            raise InputError(
                f"Unfolded, the model's trees are past the limit of {MAX_NODES:,} nodes."
            )
        self._nodes = [_unfolded(tree, len(bias)) for tree in symmetric] or [
            _listed(tree) for tree in document["trees"]
        ]
        trees = [self._tree(nodes, len(bias)) for nodes in self._nodes]
        self.body = Ensemble.of(trees, bias if len(bias) > 1 else bias[0], members_left=False)

    def _head(self, info: dict[str, Any], scores: int) -> Any:
        loss = info["params"]["loss_function"]
        if loss["type"] in ("Logloss", "CrossEntropy"):
            classes = tuple(self.estimator.classes_.tolist()) or (0, 1)
            return Cutoff(
                classes,
                "logit",
                float(logit(float(info.get("binclass_probability_threshold", 0.5)))),
            )
        if loss["type"] == "MultiClass" and scores > 2:
            return self.classifier(self.estimator.classes_, "logit", scores)
        if loss["type"] == "Quantile":
            return Quantity(absolute=True, quantile=float(loss["params"].get("alpha", 0.5)))
        if loss["type"] == "Tweedie":
            return Quantity("log", float(loss["params"]["variance_power"]))
        return _REGRESSIONS.get(loss["type"]) or self.refuse(f"the loss {loss['type']}")

    def _tree(self, nodes: list[dict[str, Any]], scores: int) -> Tree:
        rows, sets = list[tuple[Any, ...]](), {}
        for number, node in enumerate(nodes):
            if not (split := node.get("split")):
                rows.append((-1, -1, -1, 0.0, False))
            elif split["split_type"] == "OneHotFeature":
                rows.append(
                    (
                        node["left"],
                        node["right"],
                        self._coded[split["cat_feature_index"]]["flat_feature_index"],
                        0.0,
                        True,
                    )
                )
                sets[number] = np.array([split["value"]])
            elif split["split_type"] == "OnlineCtr":
                statistic, below = self._statistics.locate(split)
                rows.append(
                    (node["left"], node["right"], self.width + statistic, below + 0.5, True)
                )
            else:
                feature = self._floats[split["float_feature_index"]]
                missing_left = feature["nan_value_treatment"] != "AsTrue"
                rows.append(
                    (
                        node["left"],
                        node["right"],
                        feature["flat_feature_index"],
                        np.float32(split["border"]),
                        missing_left,
                    )
                )
        value = (
            np.array([np.broadcast_to(node.get("value", 0.0), scores) for node in nodes])
            * self._scale
        )
        left, right, feature, threshold, missing = (
            np.array(field) for field in zip(*rows, strict=True)
        )
        return Tree(
            left, right, feature, threshold, missing, value if scores > 1 else value[:, 0], sets
        )

    def expected(self, position: int) -> Any:
        return (
            "category"
            if any(one["flat_feature_index"] == position for one in self._coded)
            else "number"
        )

    def known(self, position: int, values: pd.Series) -> Known | None:
        """It keeps hashes: of all the values that a statistic counts, or else of those that it tests."""
        coded = next((one for one in self._coded if one["flat_feature_index"] == position), None)
        if coded is None:
            return None
        counted = self._statistics.counted(coded["feature_index"])
        levels = counted or {table_key(one) for one in coded.get("values") or ()}
        self._learn_hashes(set(map(str, values.dropna().unique())) - self._hashes.keys())

        def find(value: object) -> int | None:
            key = table_key(self._hashes[str(value)])
            return key if key in levels else None

        return Known(list(levels), closed=bool(counted), find=find)

    def monotone(self) -> dict[int, int]:
        options = self._document["model_info"]["params"].get("tree_learner_options", {})
        # These count only the columns that are numbers.
        declared = options.get("monotone_constraints") or {}
        return {self._floats[int(i)]["flat_feature_index"]: s for i, s in declared.items() if s}

    def reads(self, given: Any) -> list[tuple[int, ...]]:
        return [*super().reads(given), *self._statistics.reads]

    def features(self, x: Any) -> Features:
        x = pd.DataFrame(x.toarray() if sparse.issparse(x) else x)
        coded = {one["flat_feature_index"] for one in self._coded}
        if any(x.iloc[:, position].isna().any() for position in coded):
            raise InputError("CatBoost cannot score a missing category. Fill them as in training.")
        text = {position: x.iloc[:, position].astype(str) for position in coded}
        self._learn_hashes(
            {value for values in text.values() for value in values.unique()} - self._hashes.keys()
        )
        own = [
            text[i].map(self._hashes).to_numpy(float)
            if i in coded
            else x.iloc[:, i].to_numpy(np.float32, na_value=np.nan)
            for i in range(self.width)
        ]
        return Features([*own, *self._statistics.levels(x)])

    def _learn_hashes(self, values: set[str]) -> None:
        """The model keeps only hashes of categories. It names them when it is saved with data."""
        if values:
            coded = [one["flat_feature_index"] for one in self._coded]
            rows = [[value if i in coded else 0.0 for i in range(self.width)] for value in values]
            pool = import_module("catboost").Pool(
                rows, cat_features=coded, feature_names=self.names
            )
            for entry in json.loads(dumped(self.estimator, "json", pool=pool))["features_info"][
                "cat_features_hash"
            ]:
                self._hashes[entry["value"]] = (entry["hash"] + 2**31) % 2**32 - 2**31

    def quicker_scores(self) -> Callable[[Any], np.ndarray] | None:
        if not self._statistics.reads:
            return None
        return partial(self.estimator.predict, prediction_type="RawFormulaVal")

    def decisions(self, model: Any, x: Any) -> np.ndarray:
        return np.ravel((self.estimator if self._bare else model).predict(x))

    def write(self, copy: Any, body: Ensemble) -> None:
        trees = [self._nested(nodes, Pruned(body, i)) for i, nodes in enumerate(self._nodes)]
        document = {key: value for key, value in self._document.items() if key != "oblivious_trees"}
        load_into(copy, json.dumps(document | {"trees": trees}).encode(), "json")
        # The estimator remembers its last importances, until it is asked for them again.
        copy.get_feature_importance()

    def _nested(self, old: list[dict[str, Any]], pruned: Pruned) -> dict[str, Any]:
        built: dict[int, dict[str, Any]] = {}
        for node in reversed(range(len(pruned.leaf))):
            was = old[pruned.origin[node]]
            if pruned.leaf[node]:
                built[node] = {
                    "value": (pruned.value[node] / self._scale).tolist(),
                    "weight": was.get("weight", 1),
                }
            else:
                built[node] = {
                    "split": was["split"],
                    "left": built[pruned.left[node]],
                    "right": built[pruned.right[node]],
                }
        return built[0]


def _unfolded(tree: dict[str, Any], scores: int) -> list[dict[str, Any]]:
    """Nodes in breadth-first order. Split d sets bit d of the leaf's number."""
    splits = tree["splits"] or []
    values = np.reshape(tree["leaf_values"], (-1, scores))
    nodes: list[dict[str, Any]] = []
    numbers = [0]
    for depth, split in enumerate(splits):
        nodes += [
            {"split": split, "left": 2 * n + 1, "right": 2 * n + 2}
            for n in range(len(nodes), len(nodes) + len(numbers))
        ]
        numbers = [number | bit << depth for number in numbers for bit in (0, 1)]
    return nodes + [
        {"value": values[number], "weight": tree["leaf_weights"][number]} for number in numbers
    ]


def _listed(root: dict[str, Any]) -> list[dict[str, Any]]:
    nodes = [root]
    for number, node in enumerate(nodes):
        if "split" in node:
            nodes[number] = {"split": node["split"], "left": len(nodes), "right": len(nodes) + 1}
            nodes += [node["left"], node["right"]]
    return nodes


_DEPTH = 8
"""So that a leaf's number is a byte, with a bit for each border."""
_ROWS_AT_ONCE = 20_000
_MIXER = 0x4906BA494954CB65


def table_key(hashed: int) -> int:
    """The key under which a statistic of one column keeps the value with this hash."""
    return _MIXER * _MIXER * hashed % 2**64


class Statistics:
    """The target statistics of categories in a model's JSON `document`, as features.

    A split sees only how many of a statistic's borders it passes. CatBoost itself says that: it is given
    the same model with other trees, which test every border, and is asked which leaves the rows reach.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        self._document, info = document, document["features_info"]
        self._statistics = info.get("ctrs") or []
        floats, coded = info.get("float_features", []), info.get("categorical_features", [])
        # Splits are numbered through the numbers' borders, the one-hot values, and then these.
        self._first = sum(len(one.get("borders") or ()) for one in floats)
        self._first += sum(len(one.get("values") or ()) for one in coded)
        self._starts = np.cumsum([0, *(len(one["borders"]) for one in self._statistics)])

        def position(element: dict[str, Any]) -> int:
            if "float_feature_index" in element:
                return floats[element["float_feature_index"]]["flat_feature_index"]
            return coded[element["cat_feature_index"]]["flat_feature_index"]

        self.reads = [
            tuple(sorted(set(map(position, one["elements"])))) for one in self._statistics
        ]
        """For each statistic, the model's inputs that it is made from."""

    def counted(self, category: int) -> set[int]:
        """The `table_key` of each value seen in training, if a statistic reads this category alone."""
        alone = [{"cat_feature_index": category, "combination_element": "cat_feature_value"}]
        for statistic in self._statistics:
            if statistic["elements"] == alone:
                table = self._document["ctr_data"][statistic["identifier"]]
                # The greatest key marks an empty place in the table.
                return set(map(int, table["hash_map"][:: table["hash_stride"]])) - {2**64 - 1}
        return set()

    def locate(self, split: dict[str, Any]) -> tuple[int, int]:
        """The statistic that a split tests, and how many of its borders lie below the split's."""
        border = split["split_index"] - self._first
        statistic = int(np.searchsorted(self._starts, border, side="right")) - 1
        return statistic, int(border - self._starts[statistic])

    @cached_property
    def _probe(self) -> Any:
        splits = [
            {"split_type": "OnlineCtr", "split_index": self._first + border}
            for border in range(self._starts[-1])
        ]
        scores = len(self._document["scale_and_bias"][1])
        trees = [
            {"splits": own, "leaf_values": [0.0] * (scores << len(own))}
            for start in range(0, len(splits), _DEPTH)
            for own in [splits[start : start + _DEPTH]]
        ]
        kept = {key: value for key, value in self._document.items() if key != "trees"}
        content = json.dumps(kept | {"oblivious_trees": trees}).encode()
        return load_into(import_module("catboost").CatBoost(), content, "json")

    def levels(self, x: pd.DataFrame) -> np.ndarray:
        """Shape (statistics, rows): how many of each statistic's borders it passes."""
        found = np.empty((len(self._statistics), len(x)), np.uint8)
        for start in range(0, len(x) if self._statistics else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            leaves = self._probe.calc_leaf_indexes(x.iloc[rows]).T.astype(np.uint8, order="C")
            for statistic, span in enumerate(pairwise(self._starts.tolist())):
                passed = (leaves[one // _DEPTH] >> one % _DEPTH & 1 for one in range(*span))
                found[statistic, rows] = sum(passed)
        return found


def dumped(model: Any, kind: str, **options: Any) -> bytes:
    """`kind` is "cbm" or "json". The library reads and writes only through a path."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(Path(folder) / "model"), format=kind, **options)
        return (Path(folder) / "model").read_bytes()


def load_into(model: Any, content: bytes, kind: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model").write_bytes(content)
        return model.load_model(str(Path(folder) / "model"), format=kind)


def estimator_from(content: bytes, kind: str) -> Any:
    """A classifier or a regressor, whichever the content is."""
    catboost = import_module("catboost")
    classes = load_into(catboost.CatBoost(), content, kind).classes_
    empty = catboost.CatBoostClassifier() if len(classes) else catboost.CatBoostRegressor()
    return load_into(empty, content, kind)


def _load(kind: str, content: bytes, options: ModelOptions) -> ModelFile:
    if kind == "json":
        # CatBoost loads a file that is cut short, as far as it goes.
        json.loads(content)
    return ModelFile(estimator_from(content, kind))


BINARY = Files(
    name="CatBoost's",
    suffixes=(".cbm",),
    is_kind_of=re.compile(rb"CBM1").match,
    load=partial(_load, "cbm"),
    dump=lambda model, original: dumped(model, "cbm"),
    extra="catboost",
)
JSON = Files(
    name="CatBoost's",
    suffixes=(".json",),
    is_kind_of=re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"').match,
    load=partial(_load, "json"),
    dump=lambda model, original: dumped(model, "json"),
    extra="catboost",
)

"""CatBoost, through its JSON model. Its symmetric trees are unfolded into ordinary ones."""

import json
import re
import tempfile
from functools import cached_property, partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from proxylens.errors import InputError
from proxylens.formats.adapter import Adapter, Fitting, Intake, Pruned, Training, unless_numbered
from proxylens.formats.model_file import Document, Estimator, Files, ModelFile
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample
from proxylens.options import ModelOptions
from proxylens.program import Cutoff, Ensemble, Features, Head, Quantity, Tree
from proxylens.program.ensemble import MAX_NODES
from proxylens.tables.doubts import Known

_NO_TEST = (-1, 0.0, False)
_REGRESSIONS = {
    "RMSE": Quantity(),
    "MAE": Quantity(absolute=True),
    "Huber": Quantity(),
    "Poisson": Quantity("log", 1.0),
}

_OF_ONE_RUN = re.compile(
    "^(od_|eta$|objective|n_estim|num_boost|num_trees)|best_model|early_stop|cat_features|verbos|"
    "silent|logging|snapshot|task_type"
)
"""The parameters that say how a run stops and reports, and other names of those that are set."""


def _deciding(model: Estimator) -> Estimator:
    """What `catboost.train` returns predicts raw scores. This gives decisions, or amounts."""
    if type(model).__name__ != "CatBoost":
        return model
    return estimator_from(dumped(model, "cbm"), "cbm")


class _Inputs(Intake):
    """What any CatBoost model takes, whether or not its trees can be read."""

    width: int

    def take_inputs(self) -> None:
        estimator, names = self.estimator, self.estimator.feature_names_
        self.names, self.width = unless_numbered(names, "{}"), len(names)
        self._deciding = _deciding(estimator)
        others = *estimator.get_text_feature_indices(), *estimator.get_embedding_feature_indices()
        self._needs = dict.fromkeys(others, "any")
        self._needs |= dict.fromkeys(estimator.get_cat_feature_indices(), "category")

    def expected(self, position: int) -> Need:
        return self._needs.get(position, "number")

    hashed_need = expected

    def predictor(self, model: Estimator) -> Estimator:
        return self._deciding if model is self.estimator else model


class CatBoostAdapter(_Inputs, Adapter):
    unread = _Inputs

    def __init__(self, estimator: Estimator) -> None:
        """Read the JSON model. Features are the inputs, and then the statistics of categories."""
        super().__init__(_deciding(estimator))
        self._bare = self.estimator is not estimator
        self._document = document = json.loads(dumped(estimator, "json"))
        info = document["features_info"]
        if info.get("text_features") or info.get("embedding_features"):
            self.refuse("text or embedding features")
        if "params" not in document["model_info"]:
            self.refuse("trees without the settings that trained them, as sum_models leaves them")
        self.take_inputs()
        self._floats = info.get("float_features", [])
        self._coded = info.get("categorical_features", [])
        self._coded_at = {feature["flat_feature_index"]: feature for feature in self._coded}
        """The categorical features, by their position among all inputs."""
        self._statistics = Statistics(document)
        self._hashes: dict[str, int] = {}
        self._scale, bias = document["scale_and_bias"]
        self.head = self._head(document["model_info"], len(bias))
        weights = document["model_info"]["params"].get("data_processing_options", {})
        uneven = len(set(weights.get("class_weights") or ())) > 1
        weighted = uneven or weights.get("auto_class_weights", "None") != "None"
        self.fitting = Fitting(takes_offset=True, class_weighted=weighted)
        symmetric = document.get("oblivious_trees") or []
        if sum(2 ** (len(tree["splits"] or ()) + 1) for tree in symmetric) > MAX_NODES:
            raise InputError(
                f"Unfolded, the model's trees are past the limit of {MAX_NODES:,} nodes."
            )
        unfolded = [_unfolded(tree, len(bias)) for tree in symmetric]
        self._nodes = unfolded or [_listed(tree) for tree in document["trees"]]
        trees = [self._tree(nodes, len(bias)) for nodes in self._nodes]
        self.body = Ensemble.of(trees, bias if len(bias) > 1 else bias[0], members_left=False)

    def _head(self, info: Document, scores: int) -> Head:
        loss = info["params"]["loss_function"]
        if loss["type"] in ("Logloss", "CrossEntropy"):
            classes = tuple(self.estimator.classes_.tolist()) or (0, 1)
            threshold = float(info.get("binclass_probability_threshold", 0.5))
            return Cutoff(classes, "logit", float(logit(threshold)))
        if loss["type"] == "MultiClass" and scores > 2:
            return self.classifier(self.estimator.classes_, "logit", scores)
        if loss["type"] == "Quantile":
            return Quantity(absolute=True, quantile=float(loss["params"].get("alpha", 0.5)))
        if loss["type"] == "Tweedie":
            return Quantity("log", float(loss["params"]["variance_power"]))
        return _REGRESSIONS.get(loss["type"]) or self.refuse(f"the loss {loss['type']}")

    def _tree(self, nodes: list[Document], scores: int) -> Tree:
        tests = [self._test(node["split"]) if "split" in node else _NO_TEST for node in nodes]
        feature, threshold, missing_left = map(np.array, zip(*tests, strict=True))
        left, right = np.array([(node.get("left", -1), node.get("right", -1)) for node in nodes]).T
        value = np.array([np.broadcast_to(node.get("value", 0.0), scores) for node in nodes])
        value = (value if scores > 1 else value[:, 0]) * self._scale
        sets = {
            number: np.array([node["split"]["value"]])
            for number, node in enumerate(nodes)
            if node.get("split", {}).get("split_type") == "OneHotFeature"
        }
        return Tree(left, right, feature, threshold, missing_left, value, sets)

    def _test(self, split: Document) -> tuple[int, float, bool]:
        """A split's feature and threshold, and whether a missing value goes left."""
        if split["split_type"] == "OneHotFeature":
            return self._coded[split["cat_feature_index"]]["flat_feature_index"], 0.0, True
        if split["split_type"] == "OnlineCtr":
            statistic, below = self._statistics.locate(split)
            return self.width + statistic, below + 0.5, True
        feature = self._floats[split["float_feature_index"]]
        missing_left = feature["nan_value_treatment"] != "AsTrue"
        return feature["flat_feature_index"], float(np.float32(split["border"])), missing_left

    def known(self, position: int, values: pd.Series) -> Known | None:
        """It keeps hashes: of all the values that a statistic counts, or else of those that it tests."""
        if (coded := self._coded_at.get(position)) is None:
            return None
        counted = self._statistics.counted(coded["feature_index"])
        levels = counted or {table_key(hashed) for hashed in coded.get("values") or ()}
        self._learn_hashes(set(map(str, values.dropna().unique())))

        def find(value: object) -> int | None:
            key = table_key(self._hashes[str(value)])
            return key if key in levels else None

        return Known(list(levels), closed=bool(counted), find=find)

    def monotone(self) -> dict[int, int]:
        options = self._document["model_info"]["params"].get("tree_learner_options", {})
        # These count only the columns that are numbers.
        declared = options.get("monotone_constraints") or {}
        return {self._floats[int(i)]["flat_feature_index"]: s for i, s in declared.items() if s}

    def reads(self, given: Sample | None) -> Reads:
        return [*super().reads(given), *self._statistics.reads]

    def features(self, x: Matrix) -> Features:
        x = pd.DataFrame(x.toarray() if sparse.issparse(x) else x)
        coded = self._coded_at
        if any(x.iloc[:, position].isna().any() for position in coded):
            raise InputError("CatBoost cannot score a missing category. Fill them as in training.")
        factorized = {position: pd.factorize(x.iloc[:, position]) for position in coded}
        self._learn_hashes(
            {str(value) for _, distinct in factorized.values() for value in distinct}
        )
        inputs, x = [], x.copy(deep=False)
        for position in range(self.width):
            if position not in coded:
                inputs.append(x.iloc[:, position].to_numpy(np.float32, na_value=np.nan))
                continue
            codes, distinct = factorized[position]
            inputs.append(np.array([self._hashes[str(value)] for value in distinct], float)[codes])
            # CatBoost then hashes each value once, and not once for each row.
            x.isetitem(position, pd.Categorical.from_codes(codes, list(distinct)))
        return Features([*inputs, *self._statistics.levels(x)])

    def _learn_hashes(self, values: set[str]) -> None:
        """The model keeps only hashes of categories. It names them when it is saved with data."""
        if values := values - self._hashes.keys():
            coded = list(self._coded_at)
            rows = [[value if i in coded else 0.0 for i in range(self.width)] for value in values]
            catboost = import_module("catboost")
            pool = catboost.Pool(rows, cat_features=coded, feature_names=self.names)
            info = json.loads(dumped(self.estimator, "json", pool=pool))["features_info"]
            for entry in info["cat_features_hash"]:
                self._hashes[entry["value"]] = (entry["hash"] + 2**31) % 2**32 - 2**31

    def decisions(self, model: Estimator, x: Matrix) -> np.ndarray:
        return np.ravel((self.estimator if self._bare else model).predict(x))

    def write(self, copy: Estimator, body: Ensemble) -> None:
        trees = [self._nested(nodes, Pruned(body, i)) for i, nodes in enumerate(self._nodes)]
        document = {key: value for key, value in self._document.items() if key != "oblivious_trees"}
        load_into(copy, json.dumps(document | {"trees": trees}).encode(), "json")
        # The estimator remembers its last importances, until it is asked for them again.
        copy.get_feature_importance()

    def train(self, copy: Estimator, x: Matrix, training: Training) -> None:
        catboost, info = import_module("catboost"), self._document["model_info"]
        stored = {k: v for k, v in copy.get_params().items() if not _OF_ONE_RUN.search(k)}
        rows = catboost.Pool(
            x,
            self.labels_of(training),
            cat_features=list(self._coded_at),
            weight=training.weights,
            baseline=training.offset,
        )
        run = {
            "iterations": len(self._nodes),
            "learning_rate": self.estimator.learning_rate_,
            "loss_function": self.estimator.get_all_params()["loss_function"],
        }
        trained = catboost.CatBoost(stored | run | {"allow_writing_files": False})
        trained.fit(rows, silent=True)
        if threshold := info.get("binclass_probability_threshold"):
            trained.get_metadata()["binclass_probability_threshold"] = str(threshold)
        load_into(copy, dumped(trained, "cbm"), "cbm")

    def _nested(self, old: list[Document], pruned: Pruned) -> Document:
        built: dict[int, Document] = {}
        for node in reversed(range(len(pruned.leaf))):
            was = old[pruned.origin[node]]
            if pruned.leaf[node]:
                value = (pruned.value[node] / self._scale).tolist()
                built[node] = {"value": value, "weight": was.get("weight", 1)}
            else:
                left, right = built[pruned.left[node]], built[pruned.right[node]]
                built[node] = {"split": was["split"], "left": left, "right": right}
        return built[0]


def _unfolded(tree: Document, scores: int) -> list[Document]:
    """Nodes in breadth-first order. Split d sets bit d of the leaf's number."""
    splits = tree["splits"] or []
    values = np.reshape(tree["leaf_values"], (-1, scores))
    nodes: list[Document] = []
    numbers = [0]
    for depth, split in enumerate(splits):
        nodes += [
            {"split": split, "left": 2 * n + 1, "right": 2 * n + 2}
            for n in range(len(nodes), len(nodes) + len(numbers))
        ]
        numbers = [number | bit << depth for number in numbers for bit in (0, 1)]
    weights = tree["leaf_weights"]
    return nodes + [{"value": values[number], "weight": weights[number]} for number in numbers]


def _listed(root: Document) -> list[Document]:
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

    def __init__(self, document: Document) -> None:
        self._document, info = document, document["features_info"]
        self._statistics = info.get("ctrs") or []
        floats, coded = info.get("float_features", []), info.get("categorical_features", [])
        # Splits are numbered through the numbers' borders, the one-hot values, and then these.
        self._first = sum(len(feature.get("borders") or ()) for feature in floats)
        self._first += sum(len(feature.get("values") or ()) for feature in coded)
        self._starts = np.cumsum([0, *(len(entry["borders"]) for entry in self._statistics)])

        def position(element: Document) -> int:
            if "float_feature_index" in element:
                return floats[element["float_feature_index"]]["flat_feature_index"]
            return coded[element["cat_feature_index"]]["flat_feature_index"]

        self.reads = [
            tuple(sorted(set(map(position, entry["elements"])))) for entry in self._statistics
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

    def locate(self, split: Document) -> tuple[int, int]:
        """The statistic that a split tests, and how many of its borders lie below the split's."""
        border = split["split_index"] - self._first
        statistic = int(np.searchsorted(self._starts, border, side="right")) - 1
        return statistic, int(border - self._starts[statistic])

    @cached_property
    def _probe(self) -> Estimator:
        splits = [
            {"split_type": "OnlineCtr", "split_index": self._first + border}
            for border in range(self._starts[-1])
        ]
        scores = len(self._document["scale_and_bias"][1])
        trees = [
            {"splits": tests, "leaf_values": [0.0] * (scores << len(tests))}
            for start in range(0, len(splits), _DEPTH)
            for tests in [splits[start : start + _DEPTH]]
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
                passed = (leaves[bit // _DEPTH] >> bit % _DEPTH & 1 for bit in range(*span))
                found[statistic, rows] = sum(passed)
        return found


def dumped(model: Estimator, kind: str, **options: object) -> bytes:
    """`kind` is "cbm" or "json". The library reads and writes only through a path."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(Path(folder) / "model"), format=kind, **options)
        return (Path(folder) / "model").read_bytes()


def load_into(model: Estimator, content: bytes, kind: str) -> Estimator:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model").write_bytes(content)
        return model.load_model(str(Path(folder) / "model"), format=kind)


def estimator_from(content: bytes, kind: str) -> Estimator:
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

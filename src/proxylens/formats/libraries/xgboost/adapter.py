"""XGBoost boosters and their scikit-learn wrappers."""

import json
import re
from collections.abc import Hashable, Sequence
from importlib import import_module
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from proxylens.errors import quote
from proxylens.formats.adapter import (
    Adapter,
    Fitting,
    Intake,
    Pruned,
    Training,
    UnsettledError,
    constrained,
    in_score,
    numeric_columns,
    second_of_two,
    with_categories,
)
from proxylens.formats.libraries.two_scores import difference_of_two, with_one_score, with_scores
from proxylens.formats.libraries.xgboost.document import (
    configured,
    dart_holder,
    forest_of,
    read_tree,
    shown_parameters,
    tree_weights,
    write_tree,
)
from proxylens.formats.libraries.xgboost.files import json_bytes, wrapper_settings
from proxylens.formats.libraries.xgboost.missing import likely_stand_in
from proxylens.formats.model_file import Document, Estimator, ModelFile
from proxylens.formats.pipeline.lineage import Matrix, Need
from proxylens.options import ModelOptions
from proxylens.program import Cutoff, Ensemble, Features, Head, Quantity
from proxylens.text import Label, column_name, say

_TWO_CLASSES = {
    "binary:logistic": Cutoff((0, 1), "logit", 0.0),
    "reg:logistic": Cutoff((0, 1), "logit", 0.0),
    # The wrapper compares even this margin with one half. A Booster's is read as log-odds.
    "binary:logitraw": Cutoff((0, 1), "margin", 0.5),
    "binary:hinge": Cutoff((0, 1), "margin", 0.0),
}
_REGRESSIONS = {
    "reg:squarederror": Quantity(),
    "reg:pseudohubererror": Quantity(),
    "reg:absoluteerror": Quantity(absolute=True),
    "count:poisson": Quantity("log", 1.0),
    "reg:gamma": Quantity("log", 2.0),
}


class _Features(Features):
    def __init__(self, matrix: Matrix, missing: float) -> None:
        # A gap in a sparse matrix is a missing value here, not a zero.
        super().__init__(matrix, absent=np.nan, single=True)
        self._missing = np.float32(missing)

    def column(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = super().column(index, rows)
        if np.isnan(self._missing):
            return values
        return np.where(values == self._missing, np.nan, values)


def _booster(model: Estimator) -> Estimator:
    return model.get_booster() if hasattr(model, "get_booster") else model


class _Unread(Intake):
    def take_inputs(self) -> None:
        self._bare = not hasattr(self.estimator, "get_booster")
        booster = _booster(self.estimator)
        self.names, self.width = booster.feature_names or None, booster.num_features()
        self._coded = [i for i, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        self.regression = not objective.startswith(("binary:", "multi:", "reg:logistic"))
        self.gives_chances = self._bare and objective.endswith((":logistic", ":softprob"))

    def expected(self, position: int) -> Need:
        return "any" if position in self._coded else "number"

    hashed_need = expected

    def accepted(self, x: Matrix) -> Matrix:
        for position in self._coded if isinstance(x, pd.DataFrame) else ():
            # XGBoost would take plain numbers for codes, and say nothing.
            if not isinstance(x.dtypes.iloc[position], pd.CategoricalDtype):
                name = x.columns[position]
                raise UnsettledError(
                    f"This XGBoost model takes {quote(name)} as categories. {_how_to_give(name)}"
                )
        if self._bare:
            return import_module("xgboost").DMatrix(x, enable_categorical=True)
        return x


class XGBoostAdapter(Adapter):
    unread = _Unread
    body: Ensemble
    rounding = 2e-5

    def __init__(self, estimator: Estimator) -> None:
        """Read the booster's JSON model: its objective, the trees that predict, and its categories."""
        super().__init__(estimator)
        self._bare = not hasattr(estimator, "get_booster")
        self._document = json.loads(_booster(estimator).save_raw("json"))
        learner = self._document["learner"]
        settings = learner["learner_model_param"]
        scores = max(int(settings["num_class"]), 1)
        self._raw_logit = self._bare and learner["objective"]["name"] == "binary:logitraw"
        self.head = self._head(learner["objective"], scores)
        loss = learner["objective"].get("reg_loss_param", {})
        weighted = float(loss.get("scale_pos_weight", 1)) != 1
        if learner["gradient_booster"]["name"] == "gblinear":
            self.refuse("the gblinear booster")
        if settings["num_target"] != "1":
            self.refuse("several targets")
        self.width = int(settings["num_feature"])
        self.names = learner.get("feature_names") or None
        forest = forest_of(self._document)
        count = self._tree_count(learner["attributes"], forest["iteration_indptr"])
        self._scales = (tree_weights(self._document) or [1.0] * count)[:count]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
            self.refuse("trees with several outputs")
        trees = zip(forest["trees"], self._scales, forest["tree_info"], strict=False)
        base = np.array(settings["base_score"].strip("[]").split(","), np.float32).astype(float)
        link = getattr(self.head, "link", None)
        if scores == 1 and not self._raw_logit and link in ("logit", "log"):
            base = logit(base) if link == "logit" else np.log(base)
        body = Ensemble.of(
            [in_score(read_tree(tree, scale, self.width), k, scores) for tree, scale, k in trees],
            np.broadcast_to(base, scores) if scores > 1 else base[0],
            members_left=False,
        )
        self.body, self._scores = with_one_score(body), scores
        self.fitting = Fitting(
            takes_offset=True, replaced_base=self.body.base, class_weighted=weighted
        )
        stored = forest.get("cats", {}).get("enc", [])
        self._stored = {i: entry for i, entry in enumerate(stored) if entry["values"]}
        decoded = {i: _decode(entry) for i, entry in self._stored.items()}
        self.categories = {i: known for i, known in decoded.items() if known}
        # Before version 3.1 only codes are saved. A model without names was given those codes.
        types = learner.get("feature_types", ()) if self.names and not stored else ()
        self._unlisted = {i for i, kind in enumerate(types) if kind == "c"}
        self._options, self._may_hide_missing = ModelOptions(), False

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        self._options = options
        if options.categories is not None and not options.categories:
            self._unlisted = set()
        lost = file.document is not None and "missing" not in wrapper_settings(file.document)
        self._may_hide_missing = options.missing is None and (self._bare or lost)

    def _head(self, objective: Document, scores: int) -> Head:
        """`objective` is that part of the JSON model."""
        name = objective["name"]
        if self._raw_logit or (name.startswith("multi:") and scores == 2):
            return _TWO_CLASSES["binary:logistic"]
        if name.startswith("multi:"):
            return self.classifier(range(scores), "margin", scores)
        if name == "reg:quantileerror":
            alpha = objective["quantile_loss_param"]["quantile_alpha"].strip("[]()").split(",")[0]
            return Quantity(absolute=True, quantile=round(float(alpha), 6))
        if name == "reg:tweedie":
            power = objective["tweedie_regression_param"]["tweedie_variance_power"]
            return Quantity("log", float(power))
        if name in _TWO_CLASSES and (self._bare or hasattr(self.estimator, "predict_proba")):
            return _TWO_CLASSES[name]
        return _REGRESSIONS.get(name) or self.refuse(f"the objective {name}")

    def _tree_count(self, attributes: dict[str, str], starts: list[int]) -> int:
        rounds = len(starts) - 1
        best = int(attributes.get("best_iteration", rounds - 1)) + 1
        if best < rounds and self._bare:
            self.notes.append(
                say(
                    "All {} rounds were audited, as Booster.predict uses them, although round "
                    "{} was the best. If you deploy only those, audit booster[:{}].",
                    rounds,
                    best,
                    best,
                )
            )
        return starts[rounds if self._bare else min(best, rounds)]

    def monotone(self) -> dict[int, int] | None:
        declared = getattr(self.estimator, "monotone_constraints", None)
        if declared is None:
            # A booster knows its constraints until it is saved as a file.
            config = _booster(self.estimator).save_config()
            found = re.search(r'"monotone_constraints":"(\([^"]+\))"', config)
            if found is None:
                return None
            declared = found[1]
        if isinstance(declared, str):
            declared = re.findall(r"-?\d+", declared)
        return constrained(declared, self.names)

    def expected(self, position: int) -> Need:
        if position in self.categories:
            return super().expected(position)
        if position in self._unlisted:
            return "any"
        return "category" if position in self._stored else "number"

    def check_table(self, x: Matrix) -> None:
        if not self._may_hide_missing:
            return
        features = self.features(x)
        for feature in set(self.body.used.tolist()) - self.categories.keys():
            value = likely_stand_in(self.body, feature, features.column(feature))
            if value is not None:
                name = quote(self.names[feature]) if self.names else f"number {feature + 1}"
                raise UnsettledError(
                    f"Column {name} holds {value}, which may have stood for a missing value"
                    f"{', as it does in a sparse matrix' if value == 0 else ''}. XGBoost does not "
                    "save whether it was fitted so, and the scores depend on it. If it was, give "
                    f"--missing {value} (missing=[{value}]). If {value} is a real value, give "
                    '--missing "" (missing=[]).'
                )

    def adapt(self, x: Matrix) -> None:
        """Take from the data the categories that the model lacks, or has saved damaged."""
        for position in sorted(self._unlisted - self.categories.keys()):
            if isinstance(x, pd.DataFrame):
                self.categories[position] = self._training_categories(position, x.iloc[:, position])
        # Names outside ASCII are saved cut short.
        for position in self._stored.keys() - self.categories.keys():
            values = x.iloc[:, position].astype("category")
            options = (list(values.cat.categories), sorted(values.cat.categories))
            known = next((o for o in options if _encode(o) == self._stored[position]), None)
            if known is None:
                raise UnsettledError(
                    f"XGBoost saved the category names of {quote(values.name)} damaged, because "
                    f"they are not ASCII. {_how_to_give(values.name)}"
                )
            self.categories[position] = known

    def _training_categories(self, position: int, values: pd.Series) -> list[Label]:
        """The values that a feature's codes stand for, in the order of the codes."""
        body, name = self.body, column_name(str(values.name), quote(values.name))
        if position not in body.used:
            return values.dropna().unique().tolist() or [0]
        problem = say("This XGBoost model holds only the codes of the categories of {}", name)
        if not isinstance(values.dtype, pd.CategoricalDtype):
            raise UnsettledError(f"{problem}, not their values. {_how_to_give(values.name)}")
        known = values.cat.categories.tolist()
        sets = body.category_set[(body.feature == position) & (body.category_set >= 0)]
        needed = 1 + max((max(body.sets[i], default=0) for i in set(sets.tolist())), default=0)
        if len(known) < needed:
            raise UnsettledError(
                f"{problem}. It was trained on at least {needed:,} of them, and {len(known):,} "
                f"are given. {_how_to_give(values.name)}"
            )
        if values.name not in (self._options.categories or {}):
            self.notes.append(
                say(
                    "{}. The table's {:,} categories, in their order, were taken "
                    "for those of training.",
                    problem,
                    len(known),
                )
            )
        return known

    def accepted(self, x: Matrix) -> Matrix:
        if isinstance(x, pd.DataFrame) and self.names:
            x = x.set_axis(self.names, axis=1)
        x = with_categories(x, self.categories)
        # Only the codes count here, and XGBoost refuses some types of value, such as floats.
        for position in self._unlisted & self.categories.keys():
            codes = pd.RangeIndex(len(self.categories[position]))
            x.isetitem(position, x.iloc[:, position].cat.rename_categories(codes))
        return x

    def features(self, x: Matrix) -> Features:
        missing = getattr(self.estimator, "missing", None)
        matrix = numeric_columns(with_categories(x, self.categories, codes=True))
        return _Features(matrix, np.nan if missing is None else missing)

    def outputs(self, x: Matrix) -> np.ndarray:
        if self._raw_logit or self._scores == 2:
            return expit(difference_of_two(self._margins(x)))
        if getattr(self.head, "link", None) == "margin":
            return self._margins(x)
        return self.estimator.inplace_predict(x) if self._bare else super().outputs(x)

    def _margins(self, x: Matrix) -> np.ndarray:
        if self._bare:
            return self.estimator.inplace_predict(x, predict_type="margin")
        return self.estimator.predict(x, output_margin=True)

    def decisions(self, model: Estimator, x: Matrix) -> np.ndarray:
        if not self._bare:
            # With two classes under multi:softprob, the wrapper gives a truth for each.
            return second_of_two(model.predict(x))
        if self._raw_logit:
            return (model.inplace_predict(x, predict_type="margin") > 0).astype(int)
        kind = "margin" if self._scores > 1 else "value"
        return self.from_outputs(model.inplace_predict(x, predict_type=kind))

    def write(self, copy: Estimator, body: Ensemble) -> None:
        document = json.loads(json.dumps(self._document))
        forest, count = forest_of(document), body.tree_count
        body = with_scores(body, self._scores)
        # Rounds after the best were not audited, so they must not be left for Booster.predict.
        forest["trees"] = [
            write_tree(forest["trees"][i], Pruned(body, i), scale, forest["tree_info"][i])
            for i, scale in enumerate(self._scales)
        ]
        forest["tree_info"] = forest["tree_info"][:count]
        forest["iteration_indptr"] = [i for i in forest["iteration_indptr"] if i <= count]
        forest["gbtree_model_param"]["num_trees"] = str(count)
        if tree_weights(document) is not None:
            dart_holder(document)["weight_drop"] = self._scales
        if self._bare:
            # A wrapper that loaded this would stop early, at a model that was never audited.
            document["learner"]["attributes"].pop("best_iteration", None)
        _booster(copy).load_model(bytearray(json_bytes(document)))

    def train(self, copy: Estimator, x: Matrix, training: Training) -> None:
        """The base score stays, since an offset is deployed in its place."""
        xgboost, forest = import_module("xgboost"), forest_of(self._document)
        rows = xgboost.DMatrix(
            self.accepted(x),
            training.targets,
            weight=training.weights,
            base_margin=training.offset,
            missing=getattr(copy, "missing", None),
            feature_types=_booster(copy).feature_types,
            enable_categorical=True,
        )
        parameters = configured(json.loads(_booster(copy).save_config()))
        # A file holds no training parameters, so a booster from one has the defaults.
        if (parameters["eta"], parameters["max_depth"]) == ("0.300000012", "6"):
            parameters |= shown_parameters(forest["trees"])
        signs = tuple(training.signs.get(feature, 0) for feature in range(self.width))
        parameters |= {"monotone_constraints": str(signs)} if training.signs else {}
        rounds = forest["iteration_indptr"].index(self.body.tree_count)
        booster = xgboost.train(parameters | {"verbosity": 0}, rows, rounds)
        _booster(copy).load_model(booster.save_raw("json"))


def _how_to_give(name: Hashable) -> str:
    return (
        f'Give them in the order of training with --categories "{name}=a,b,c" (categories=), or '
        "pass a table in which that column has the category type that it had in training."
    )


def _decode(entry: dict[str, list[int]]) -> Sequence[Label] | None:
    if "offsets" not in entry:
        return entry["values"]
    if min(entry["values"]) < 0:
        return None
    text, offsets = bytes(entry["values"]).decode(), entry["offsets"]
    return [text[start:stop] for start, stop in pairwise(offsets)]


def _encode(names: list[Label]) -> dict[str, list[int]]:
    """The names as XGBoost stores them: offsets count characters, but values are bytes."""
    offsets = np.cumsum([0, *(len(str(name)) for name in names)]).tolist()
    values = np.frombuffer("".join(map(str, names)).encode(), np.int8)[: offsets[-1]]
    return {"offsets": offsets, "values": values.tolist()}

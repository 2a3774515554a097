"""What a .skops archive may hold, and the checks that it passes before anything in it is used."""

import io
import json
import re
import zipfile
from typing import Any

import numpy as np

from proxylens.errors import InputError
from proxylens.formats.libraries.lightgbm.text import ModelText
from proxylens.formats.libraries.sklearn.trees import check_nodes
from proxylens.formats.libraries.xgboost import files as xgboost_files
from proxylens.formats.libraries.xgboost import ubjson
from proxylens.formats.libraries.xgboost.document import check_document
from proxylens.formats.pipeline.wrappers import parts_of
from proxylens.text import Text

MAX_UNPACKED = 4 << 30
_NOTHING = {
    "__class__": "str",
    "__module__": "builtins",
    "__loader__": "JsonNode",
    "content": "null",
    "is_json": True,
}
"""None, as skops stores it."""


# What skops does not trust by itself, and scikit-learn's models need. A library's `Format` adds its
# own. None of these runs code that a file chooses; the node arrays of the tree types are checked
# before anything follows them.
_TRUSTED = re.compile(
    r"""
    builtins\.object | collections\.OrderedDict | functools\.partial | numpy\.(dtype|number)
    | scipy\.interpolate\._bsplines\.BSpline
    | scipy\._(lib|external)\.array_api_compat\.numpy\._aliases\.asarray
    | sklearn\.(
        _loss\.(link\.[A-Za-z]+Link | loss\.[A-Za-z]+(Loss|Error|LossIdentity))
        | calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | compose\._column_transformer\.(make_column_selector|_RemainderColsList)
        | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | feature_selection\._mutual_info\.mutual_info_(classif|regression)
        | feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)
        | metrics\._(classification|ranking|regression)\.[a-z][a-z0-9_]*_(score|loss|error|deviance)
        | metrics\._classification\.matthews_corrcoef
        | metrics\._scorer\._(Curve|Multimetric|Passthrough|)Scorer
        | model_selection\._split\.[A-Z][A-Za-z]*(Fold|Split|Out)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | tree\._tree\.Tree
        | utils\._bunch\.Bunch
        | utils\._metadata_requests\.(Method)?MetadataRequest
        | utils\.validation\.check_array
    )
    """,
    re.VERBOSE,
)


def is_trusted(name: str) -> bool:
    """Whether an archive may hold the type or function with this full name."""
    return _TRUSTED.fullmatch(name) is not None


def without_distributions(content: bytes) -> bytes:
    """An archive with None for each distribution that a randomised search drew its settings from.

    SciPy runs a stored text as code when it loads one, and none is needed to predict.
    """

    def blanked(node: dict[str, Any]) -> dict[str, Any]:
        return _NOTHING if node.get("__module__") == "scipy.stats._distn_infrastructure" else node

    copied = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copied, "w") as copy:
        schema = json.loads(archive.read("schema.json"), object_hook=blanked)
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == "schema.json" else archive.read(name))
    return copied.getvalue()


def check_archive(content: bytes) -> list[Text]:
    """skops hands a stored booster straight to its library, which a damaged one can crash.

    Returns notes on the versions that wrote the boosters.
    """
    notes: set[Text] = set()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"Unpacked, the model file is past the limit of {MAX_UNPACKED >> 30} GB."
            )
        nodes: list[dict[str, Any]] = []
        json.loads(archive.read("schema.json"), object_hook=nodes.append)
        has_xgboost = any(node.get("__module__") == "xgboost.core" for node in nodes)
        for node in nodes:
            loader = node.get("__loader__")
            text = json.loads(node["content"]) if loader == "JsonNode" else None
            if isinstance(text, str) and re.search(r"(^|[\r\n])Tree=.*[\r\n]", text):
                ModelText.parse(text, keeps_sizes=True).read(1.0)
            if has_xgboost and loader in ("BytesNode", "BytearrayNode"):
                notes.update(xgboost_files.snapshot_notes(snapshot := archive.read(node["file"])))
                check_document(ubjson.loads(snapshot)["Model"])
    return sorted(notes)


def check_arrays(model: Any) -> None:
    """scikit-learn's compiled code trusts the positions and sizes in a model, wherever they are."""
    for part in parts_of(model):
        if type(part).__module__ == "sklearn.tree._tree":
            check_nodes(part)
        elif type(part).__module__.startswith("sklearn.") and not _is_sound(part):
            raise InputError(
                f"The model is damaged: the arrays of its {type(part).__name__} do not fit together."
            )


def _is_sound(part: Any) -> bool:
    if hasattr(part, "_predictors"):
        return all(_fits(tree, part) for row in part._predictors for tree in row)
    return not hasattr(part, "_dual_coef_") or _support_vectors_fit(part)


def _fits(tree: Any, booster: Any) -> bool:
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


def _support_vectors_fit(machine: Any) -> bool:
    """Whether the arrays of a support vector machine have the sizes that libsvm takes for granted."""
    counts, vectors = machine._n_support, len(machine.support_)
    pairs = len(counts) * (len(counts) - 1) // 2
    if machine.kernel == "precomputed" or callable(machine.kernel):
        stored = np.isin(machine.support_, range(machine.shape_fit_[0])).all()
    else:
        stored = machine.support_vectors_.shape == (vectors, machine.n_features_in_)
    return bool(
        stored
        and (counts >= 0).all()
        and (counts.sum() == vectors or not hasattr(machine, "classes_"))
        and machine._dual_coef_.shape == (len(counts) - 1, vectors)
        and machine._intercept_.shape == (pairs,)
        and machine._probA.size == machine._probB.size in (0, pairs)
    )

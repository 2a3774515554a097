"""Pickles and .skops archives, which hold any library's objects; and what an archive may hold."""

import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from dataclasses import replace

import joblib
import numpy as np
from joblib.compressor import _COMPRESSORS

from proxylens.errors import InputError, listing
from proxylens.formats.libraries.lightgbm.text import ModelText
from proxylens.formats.libraries.sklearn.trees import check_nodes, histogram_tree_fits
from proxylens.formats.libraries.sklearn.versions import checked_load
from proxylens.formats.libraries.xgboost import ubjson
from proxylens.formats.libraries.xgboost.document import check_document
from proxylens.formats.libraries.xgboost.files import add_newer_settings, snapshot_notes
from proxylens.formats.model_file import Document, Estimator, ModelFile
from proxylens.formats.pipeline.wrappers import estimators_in, parts_of
from proxylens.options import ModelOptions
from proxylens.text import Text, say

MAX_UNPACKED = 4 << 30
_NOTHING = {
    "__class__": "str",
    "__module__": "builtins",
    "__loader__": "JsonNode",
    "content": "null",
    "is_json": True,
}
"""None, as skops stores it."""


# What skops does not trust by itself, and the libraries' models need. None of these runs code that a
# file chooses; the node arrays of the tree types are checked before anything follows them.
_TRUSTED = re.compile(
    r"""
    builtins\.object | collections\.OrderedDict | functools\.partial | numpy\.(dtype|number)
    | catboost\.core\.CatBoost(Classifier|Regressor)?
    | interpret\.glassbox\._ebm\._ebm\.ExplainableBoosting(Classifier|Regressor)
    | lightgbm\.(basic\.Booster | sklearn\.LGBM(Classifier|Regressor))
    | xgboost\.(core\.Booster | sklearn\.XGB(RF)?(Classifier|Regressor))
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


def unpacked(content: bytes, most: int = -1) -> bytes:
    """Up to `most` bytes of what joblib, or gzip and its like, compressed. Other content is kept."""
    for compressor in _COMPRESSORS.values():
        if content.startswith(compressor.prefix):
            # Text can start as zlib's data does, and each decompressor fails in its own way.
            with suppress(Exception), compressor.decompressor_file(io.BytesIO(content)) as file:
                return file.read(most) or content
    return content


def is_pickle(content: bytes) -> bool:
    return unpacked(content, 1).startswith(pickle.PROTO)


def is_skops(content: bytes) -> bool:
    return content.startswith(b"PK") and b"schema.json" in content


def load_pickle(content: bytes, options: ModelOptions) -> ModelFile:
    if not options.trust_pickle:
        raise InputError(
            "This model file is a pickle, and loading a pickle runs code. If you trust it, "
            "add --trust-pickle (trust_pickle=True). Otherwise ask for it as a .skops file."
        )
    return checked_load(lambda: _unpickled(content), lambda: unpacked(content))


def dump_pickle(model: Estimator, original: ModelFile | None) -> bytes:
    return pickle.dumps(model)


def load_skops(content: bytes, options: ModelOptions, is_ours: bool = False) -> ModelFile:
    """An archive that `is_ours` was just written from the user's own model, and may hold any type."""
    return checked_load(
        lambda: _unarchived(content, is_ours),
        lambda: zipfile.ZipFile(io.BytesIO(content)).read("schema.json"),
    )


def dump_skops(model: Estimator, original: ModelFile | None) -> bytes:
    import skops.io

    return skops.io.dumps(model)


def _unpickled(content: bytes) -> ModelFile:
    content = unpacked(content)
    notes = snapshot_notes(content) if b"xgboost.core" in content else []
    return _brought_up_to_date(joblib.load(io.BytesIO(content)), notes)


def _brought_up_to_date(model: Estimator, notes: list[Text]) -> ModelFile:
    """`notes` name the older versions of XGBoost that wrote parts of the model."""
    for part in estimators_in(model) if notes else ():
        if hasattr(type(part), "get_booster"):
            add_newer_settings(part)
    return ModelFile(model, notes)


def _unarchived(content: bytes, is_ours: bool) -> ModelFile:
    """The archive is checked before it is loaded, and its arrays before they are used."""
    import skops.io

    notes = _check_archive(content)
    asked, left_out = skops.io.get_untrusted_types(data=content), []
    if any(name.startswith("scipy.stats.") for name in asked):
        content = _without_distributions(content)
        asked = skops.io.get_untrusted_types(data=content)
        left_out = [
            say(
                "The distributions that the model's search drew its settings from were not loaded, since "
                "they could run code. They play no part in a prediction, and a repaired model lacks them."
            )
        ]
    unknown = [name for name in asked if not (is_ours or _TRUSTED.fullmatch(name))]
    if unknown:
        raise InputError(
            f"The model file holds {listing(unknown, 5)}, which proxylens does not load. If you "
            "trust the file, load it in Python and pass the model itself."
        )
    model = skops.io.loads(content, trusted=asked)
    _check_arrays(model)
    return replace(_brought_up_to_date(model, notes), notes=[*notes, *left_out])


def _without_distributions(content: bytes) -> bytes:
    """An archive with None for each distribution that a randomised search drew its settings from.

    SciPy runs a stored text as code when it loads one, and none is needed to predict.
    """

    def blanked(node: Document) -> Document:
        return _NOTHING if node.get("__module__") == "scipy.stats._distn_infrastructure" else node

    copied = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copied, "w") as copy:
        schema = json.loads(archive.read("schema.json"), object_hook=blanked)
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == "schema.json" else archive.read(name))
    return copied.getvalue()


def _check_archive(content: bytes) -> list[Text]:
    """skops hands a stored booster straight to its library, which a damaged one can crash.

    Returns notes on the versions that wrote the boosters.
    """
    notes: set[Text] = set()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"Unpacked, the model file is past the limit of {MAX_UNPACKED >> 30} GB."
            )
        nodes: list[Document] = []
        json.loads(archive.read("schema.json"), object_hook=nodes.append)
        has_xgboost = any(node.get("__module__") == "xgboost.core" for node in nodes)
        for node in nodes:
            loader = node.get("__loader__")
            text = json.loads(node["content"]) if loader == "JsonNode" else None
            if isinstance(text, str) and re.search(r"(^|[\r\n])Tree=.*[\r\n]", text):
                ModelText.parse(text, keeps_sizes=True).read(1.0)
            if has_xgboost and loader in ("BytesNode", "BytearrayNode"):
                notes.update(snapshot_notes(snapshot := archive.read(node["file"])))
                check_document(ubjson.loads(snapshot)["Model"])
    return sorted(notes)


def _check_arrays(model: Estimator) -> None:
    """scikit-learn's compiled code trusts the positions and sizes in a model, wherever they are."""
    for part in parts_of(model):
        if type(part).__module__ == "sklearn.tree._tree":
            check_nodes(part)
        elif type(part).__module__.startswith("sklearn.") and not _is_sound(part):
            raise InputError(
                f"The model is damaged: the arrays of its {type(part).__name__} do not fit together."
            )


def _is_sound(part: Estimator) -> bool:
    if hasattr(part, "_predictors"):
        return all(histogram_tree_fits(tree, part) for row in part._predictors for tree in row)
    return not hasattr(part, "_dual_coef_") or _support_vectors_fit(part)


def _support_vectors_fit(machine: Estimator) -> bool:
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

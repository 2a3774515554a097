"""What a .skops archive may hold, and the checks that it passes before anything in it is used."""

import io
import json
import re
import zipfile
from typing import Any

from proxylens.errors import InputError
from proxylens.formats.libraries.lightgbm.text import ModelText
from proxylens.formats.libraries.xgboost import files as xgboost_files
from proxylens.formats.libraries.xgboost import ubjson
from proxylens.formats.libraries.xgboost.document import check_document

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


def check_archive(content: bytes) -> list[str]:
    """skops hands a stored booster straight to its library, which a damaged one can crash.

    Returns notes on the versions that wrote the boosters.
    """
    notes: set[str] = set()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"Unpacked, the model file is past the limit of {MAX_UNPACKED >> 30} GB."
            )
        strings: list[Any] = []
        schema = archive.read("schema.json")
        json.loads(schema, object_hook=lambda node: strings.append(node.get("content")))
        for text in strings:
            if isinstance(text, str) and "\\nTree=" in text:
                ModelText.parse(json.loads(text), keeps_sizes=True).read(1.0)
        for name in archive.namelist() if b'"xgboost.core"' in schema else ():
            if name.endswith(".bin"):
                notes.update(xgboost_files.snapshot_notes(snapshot := archive.read(name)))
                check_document(ubjson.loads(snapshot)["Model"])
    return sorted(notes)

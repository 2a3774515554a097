"""Files that cannot be audited: what each is, and how to get one that can."""

import re
from pathlib import Path

from proxylens.errors import InputError
from proxylens.formats.archives import unpacked

_XGBOOST_SAVE = 'Write the model with save_model("model.json").'
_LIGHTGBM_SAVE = 'Write the model with save_model("model.txt").'
_AS_ONNX = "Export it as ONNX, or audit a Python function that calls it."
_AS_PMML = "Export it as PMML."
_NO_MODEL = "The model comes first, and then the data."

# A pattern that the start of the content matches, what the file is, and the next step.
_SIGNS: tuple[tuple[bytes, str, str], ...] = (
    (rb"\s*\Z", "empty", "Save or copy it again."),
    (
        rb"binf|CONFIG-offset:|.{136,200}\x00{7}(gbtree|gblinear|dart)",
        "in XGBoost's old binary format, which it has stopped reading",
        'Load it with XGBoost 2.1 or earlier, and write it with save_model("model.json").',
    ),
    (
        rb'booster\[0\]:|0:(\[|leaf=)|bias:\s.*weight:|\s*\[\s*\{\s*"(nodeid|bias)"'
        rb"|[^\n]*Tree,Node,ID,Feature",
        "a dump of XGBoost's trees, which lacks the base score and the objective",
        _XGBOOST_SAVE,
    ),
    (
        rb'\s*\{\s*"learner"\s*:\s*\{\s*"generic_param"',
        "XGBoost's settings from save_config, with no trees",
        _XGBOOST_SAVE,
    ),
    (
        rb'\{L\x00{7}\x06Config|\s*\{\s*"Config"\s*:',
        "a snapshot of XGBoost's memory",
        f"Load it with the version that wrote it. {_XGBOOST_SAVE}",
    ),
    (
        rb'\s*\{.*"(tree_info|max_feature_idx)"\s*:|[^\n]*tree_index,node_depth',
        "a dump of LightGBM's trees, which LightGBM itself cannot load",
        _LIGHTGBM_SAVE,
    ),
    (
        rb".*(catboost_model|CatboostModel)",
        "a CatBoost model as source code",
        'Write the model with save_model("model.cbm").',
    ),
    (rb"PK\x03\x04.*model\.ini", "an H2O MOJO", _AS_PMML),
    (rb"PK\x03\x04.*(data\.pkl|\.data/)", "a PyTorch model", _AS_ONNX),
    (rb"PK\x03\x04.*metadata\.json|\x89HDF", "a Keras or HDF5 file", _AS_ONNX),
    (rb'.{8}\{".*"data_offsets"', "a safetensors file, with weights and no model", _AS_ONNX),
    (rb"(RD[AX]\d\n)?[AX]\n\x00\x00\x00[\x02\x03]", "an R object", _AS_PMML),
    (
        rb"\x00{12}\xc2\xea\x81\x60",
        "a SAS data set",
        "Export the model as PMML, or a scorecard's table of points as CSV.",
    ),
    (rb"\xd0\xcf\x11\xe0", "an old Office file", "Save a table of points as .xlsx or CSV."),
    (rb"PK\x03\x04(?!.*\.npy)", "a zip archive", "Unpack it, and name the model's own file."),
    (rb"PAR1", "a Parquet table", _NO_MODEL),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the model with git lfs pull."),
    (rb"(?i)\s*<(!doctype )?html", "a web page", "Download the model again."),
    (
        rb"[^\n{\[\x00]*[,;\t][^\n\x00]*\n[^\n\x00]*[,;\t]",
        "a table, but not one of points",
        "Such a table has the columns variable, bin and points, with a whole range such as "
        f"[25, 35) in one cell. If yours has other titles, rename them. {_NO_MODEL}",
    ),
)
_START = 100_000


def refuse_foreign(path: Path, content: bytes) -> None:
    """Raise an error that names the file's kind, if that is a known one."""
    inner = unpacked(content, _START)
    if path.suffix.lower() == ".rule" and inner.strip():
        return
    for pattern, kind, advice in _SIGNS:
        if re.match(pattern, inner[:_START], re.DOTALL):
            raise InputError(f"The model file {path} is {kind}. {advice}")
    if inner is not content:
        raise InputError(f"The model file {path} is compressed. Unpack it.")

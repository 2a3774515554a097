"""Model files, in and out; and what to say of a file that cannot be audited."""

import re
from dataclasses import replace
from pathlib import Path

from proxylens.errors import InputError, listing
from proxylens.formats.archives import unpacked
from proxylens.formats.libraries.sklearn.versions import require_same_algorithm
from proxylens.formats.model_file import Estimator, Files, ModelFile
from proxylens.formats.pipeline.wrappers import estimators_in
from proxylens.formats.registry import ALL_FILES, PICKLES, RULES, SKOPS, format_of
from proxylens.options import ModelOptions
from proxylens.program import Program

FITTED_SUFFIXES = tuple(
    suffix
    for files in ALL_FILES
    if files.dump and files not in (PICKLES, RULES)
    for suffix in files.suffixes
)
"""Those that a fitted model can be written with, in files that run no code when they load."""
_SHARED_SUFFIXES = (".txt", ".json", ".model", ".csv", ".xlsx")
"""So many other files have these that they say nothing of what a file was meant to be."""


def load_model(model: Estimator, options: ModelOptions) -> ModelFile:
    """Read a model's file. A model that is in memory already is passed through."""
    given = isinstance(model, str) or hasattr(model, "__fspath__")
    file = _read(Path(model), options) if given else ModelFile(model)
    file = replace(file, model=format_of(file.model).adopt(file.model))
    if not isinstance(file.model, Program):
        for part in estimators_in(file.model):
            require_same_algorithm(part, file.notes)
    return file


def _read(path: Path, options: ModelOptions) -> ModelFile:
    """Load a file as the kind that its content shows. Any failure becomes an `InputError`."""
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Name the model's own file in it, as MLflow's model.pkl or "
            "model.onnx. Export a Spark model as PMML, and a TensorFlow model as ONNX."
        )
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no model file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    files = _kind_of(path, content)
    try:
        file = files.load(content, options)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        how = f'Install proxylens with the extra "{files.extra}".' if files.extra else "Install it."
        raise InputError(f"Reading {path} needs the package {error.name}. {how}") from error
    except Exception as error:  # Each library fails in its own way on a damaged file.
        reason = (str(error).splitlines() or [type(error).__name__])[0][:160]
        raise InputError(
            f"Cannot read the model file {path} as {files.name}. It may be truncated or damaged "
            f"({reason})."
        ) from error
    return replace(file, suffix=path.suffix.lower(), stored_as=files.suffixes[0])


def _kind_of(path: Path, content: bytes) -> Files:
    """The content decides. The name counts only for a file that has lost every sign of its kind."""
    if found := next((files for files in ALL_FILES if files.is_kind_of(content)), None):
        return found
    refuse_foreign(path, content)
    for files in ALL_FILES:
        if path.suffix.lower() in set(files.suffixes).difference(_SHARED_SUFFIXES):
            return files
    *others, last = dict.fromkeys(files.name for files in ALL_FILES)
    raise InputError(
        f"The model file {path} is of an unknown kind. It should be {', '.join(others)}, or {last}."
    )


def ways_to_write(model: Estimator, original: ModelFile | None = None) -> dict[str, Files]:
    """By suffix, the most usual first. The suffix of the original's name stands for its kind."""
    kinds = (*format_of(model).files, RULES, SKOPS, PICKLES)
    able = [files for files in kinds if files.dump and files.can_hold(model, original)]
    ways = {suffix: files for files in able for suffix in files.suffixes}
    if original and original.suffix is not None and original.stored_as in ways:
        ways.setdefault(original.suffix, ways[original.stored_as])
    return ways


def round_trip(
    model: Estimator, suffix: str, original: ModelFile | None = None
) -> tuple[bytes, Estimator]:
    """A model as the content of a file, and what that content loads as.

    `original` is the file that the model was made from, whose own version must be able to load it.
    """
    if suffix not in (ways := ways_to_write(model, original)):
        advice = f"End the name in one of {listing(ways)}." if ways else "Repair the model itself."
        raise InputError(f'A {type(model).__name__} cannot be saved as "{suffix}". {advice}')
    try:
        content = to_bytes(model, suffix, original)
        # We wrote this content ourselves, so whatever it holds is the user's own model.
        load = ways[suffix].load_own or ways[suffix].load
        encoding = original.encoding if original else "utf-8"
        return content, load(content, ModelOptions(trust_pickle=True, encoding=encoding)).model
    except InputError:
        raise
    except Exception as error:  # Serialisers fail in many ways on a custom step, such as a lambda.
        raise InputError(f'This model cannot be saved as "{suffix}": {error}') from error


def to_bytes(model: Estimator, suffix: str, original: ModelFile | None = None) -> bytes:
    dump = ways_to_write(model, original)[suffix].dump
    assert dump is not None
    return dump(model, original)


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
        "a table, but not one of points or relativities",
        "Such a table has the columns variable, bin and points, or variable, level and relativity. "
        f"A range such as [25, 35) takes one cell. If yours has other titles, rename them. {_NO_MODEL}",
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

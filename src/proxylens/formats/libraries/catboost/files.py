"""CatBoost's files. The library reads and writes only through a path."""

import json
import re
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from proxylens.formats.model_file import Files, ModelFile
from proxylens.formats.options import ModelOptions


def dumped(model: Any, kind: str, **options: Any) -> bytes:
    """`kind` is "cbm" or "json"."""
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

"""XGBoost's files, whichever version wrote them."""

import copy
import json
import re
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.formats.libraries.xgboost import ubjson
from proxylens.formats.libraries.xgboost.document import (
    check_document,
    dart_holder,
    forest_of,
    tree_weights,
)
from proxylens.formats.model_file import Document, Estimator, Files, ModelFile, versions_note
from proxylens.text import Text

Version = tuple[int, ...]

_DART_MERGED = (3, 3)
"""From this version on, a dart booster is saved as a gbtree that has weights."""
_OLDEST_SNAPSHOT = (1, 7)
_OLDEST_WRAPPER = (2, 1, 4)
# The key "version" and its three small numbers, in UBJSON.
_STORED_VERSION = re.compile(rb"\x07version\[#L\x00{7}\x03i(.)i(.)i(.)", re.DOTALL)


def _loaded(document: Document, content: bytes) -> ModelFile:
    """A file's `content`, parsed as `document`, loaded as the kind of object that saved it."""
    check_document(document)
    xgboost, loadable = import_module("xgboost"), _in_installed_layout(document)
    # An editor may have put a byte order mark or a space first, by which XGBoost tells the kind.
    if loadable is not document or not content.startswith((b'{"', b"{L")):
        content = json_bytes(loadable)
    if tuple(document["version"]) > _installed():
        _require_nothing_lost(loadable, content)
    # The wrapper stops at the best round and a booster does not, so load as what was saved.
    if not (settings := wrapper_settings(document)):
        return ModelFile(xgboost.Booster(model_file=bytearray(content)), document=document)
    if _installed() < _OLDEST_WRAPPER:
        raise InputError(
            f"{_both_versions(document['version'])} That cannot load a scikit-learn wrapper beside "
            "scikit-learn 1.6 or later. Install XGBoost 2.1.4 or later."
        )
    classifies = "classifier" in str(settings.get("_estimator_type", settings.get("type"))).lower()
    kind = xgboost.XGBClassifier if classifies else xgboost.XGBRegressor
    wrapper = kind(enable_categorical=True)
    # XGBoost 3.1.0 looks for this, which scikit-learn stopped setting in 1.8.
    wrapper._estimator_type = "classifier" if classifies else "regressor"
    wrapper.load_model(bytearray(content))
    for name in ("missing", "monotone_constraints"):
        if settings.get(name) is not None:
            setattr(wrapper, name, settings[name])
    return ModelFile(wrapper, classes=settings.get("classes_"), document=document)


def wrapper_settings(document: Document) -> Document:
    """What a scikit-learn wrapper saved of itself: before XGBoost 2, all of its settings."""
    return json.loads(document["learner"].get("attributes", {}).get("scikit_learn") or "{}")


def json_bytes(document: Document) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def _installed() -> Version:
    return tuple(map(int, re.findall(r"\d+", import_module("xgboost").__version__)[:3]))


def _both_versions(written: Version) -> Text:
    return versions_note(
        "XGBoost", *(".".join(map(str, parts)) for parts in (written, _installed()))
    )


def _in_installed_layout(document: Document) -> Document:
    """The same document, unless it has tree weights where the installed library would not look."""
    weights = tree_weights(document)
    nested = "gbtree" in document["learner"]["gradient_booster"]
    if weights is None or nested or _installed() >= _DART_MERGED:
        return document
    converted = copy.deepcopy(document)
    del dart_holder(converted)["weight_drop"]
    learner = converted["learner"]
    inner = learner["gradient_booster"]
    learner["gradient_booster"] = {"name": "dart", "gbtree": inner, "weight_drop": weights}
    return converted


def _require_nothing_lost(document: Document, content: bytes) -> None:
    """XGBoost skips the fields of a newer file that it does not know, without a word."""
    xgboost, both = import_module("xgboost"), _both_versions(document["version"])
    advice = "Install the newer version."
    try:
        kept = json.loads(xgboost.Booster(model_file=bytearray(content)).save_raw("json"))
    except xgboost.core.XGBoostError as error:
        raise InputError(f"{both} It cannot load the file. {advice}") from error
    if lost := set(_fields(document)) - set(_fields(kept)):
        names = listing(sorted({path[-1] for path in lost}), 3)
        raise InputError(f"{both} It would ignore the file's {names}. {advice}")


def _fields(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The path of keys to every field of a document. The items of a list share their paths."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (*path, key)
            yield from _fields(inner, (*path, key))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from _fields(item, path)


def snapshot_notes(content: bytes) -> list[Text]:
    """Check the version of each booster in a pickle, or in a member of a skops archive.

    These hold a snapshot of the library's memory, which cannot be converted as a file can.
    """
    versions = {tuple(map(ord, found)) for found in _STORED_VERSION.findall(content)}
    advice = "Load it with the version that wrote it, and save it as .json with save_model."
    if not versions:
        raise InputError(
            "The model was saved by an unknown version of XGBoost, and version "
            f"{'.'.join(map(str, _installed()))} is installed. {advice}"
        )
    others = sorted(version for version in versions if version[:2] != _installed()[:2])
    for version in others:
        if not _OLDEST_SNAPSHOT <= version < _installed():
            raise InputError(f"{_both_versions(version)} It would not be read whole. {advice}")
    return [_both_versions(version) for version in others]


def add_newer_settings(wrapper: Estimator) -> None:
    """Give an older version's wrapper the defaults of the settings that have been added since."""
    for name, default in vars(import_module("xgboost").XGBModel()).items():
        wrapper.__dict__.setdefault(name, default)


def _can_hold(model: Estimator, original: ModelFile | None) -> bool:
    """XGBoost's own files keep a custom marker for missing values only in the layout of version 1."""
    return pd.isna(getattr(model, "missing", None)) or bool(original and original.document)


def _dump(encoding: str, model: Estimator, original: ModelFile | None) -> bytes:
    """A model as a file. With `original`, in the layout of the file that it was made from."""
    booster = model
    if hasattr(model, "get_booster"):
        booster = model.get_booster().copy()
        kind = "classifier" if hasattr(model, "predict_proba") else "regressor"
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": kind}))
    if original is None or original.document is None:
        return bytes(booster.save_raw(encoding))
    document = _with_trees_of(json.loads(booster.save_raw("json")), original.document)
    return json_bytes(document) if encoding == "json" else ubjson.dumps(document)


def _with_trees_of(edited: Document, original: Document) -> Document:
    """`original` with the edited trees. Its own version would misread a later one's other fields."""
    document = copy.deepcopy(original)
    forest, new = forest_of(document), forest_of(edited)
    count = len(new["trees"])
    for tree, changed in zip(forest["trees"], new["trees"], strict=False):
        sizes = tree["tree_param"]
        tree.update({key: changed[key] for key in tree.keys() & changed.keys()})
        counts = sizes.keys() & {"num_nodes", "num_deleted"}
        # Up to version 1.5 the directions of gaps are truths, and up to 1.2 there is one more list.
        if "leaf_child_counts" in tree:
            tree["leaf_child_counts"] = [0] * len(tree["parents"])
        if tuple(document["version"]) < (1, 6):
            tree["default_left"] = list(map(bool, tree["default_left"]))
        tree["tree_param"] = sizes | {key: changed["tree_param"][key] for key in counts}
    del forest["trees"][count:]
    forest |= {key: new[key] for key in ("tree_info", "iteration_indptr") if key in forest}
    forest["gbtree_model_param"]["num_trees"] = str(count)
    if tree_weights(document) is not None:
        del dart_holder(document)["weight_drop"][count:]
    if "best_iteration" not in edited["learner"]["attributes"]:
        for name in ("best_iteration", "best_ntree_limit"):
            document["learner"]["attributes"].pop(name, None)
    return document


JSON = Files(
    name="XGBoost's JSON",
    suffixes=(".json",),
    is_kind_of=re.compile(
        rb'(\xef\xbb\xbf)?\s*\{\s*("version"[^"]*)?"learner"\s*:(?!\s*\{\s*"generic_param")'
    ).match,
    load=lambda content, options: _loaded(json.loads(content), content),
    dump=partial(_dump, "json"),
    can_hold=_can_hold,
    extra="xgboost",
)
UBJSON = Files(
    name="XGBoost's UBJSON",
    suffixes=(".ubj",),
    is_kind_of=re.compile(rb"\{L\x00{7}\x07learner").match,
    load=lambda content, options: _loaded(ubjson.loads(content), content),
    dump=partial(_dump, "ubj"),
    can_hold=_can_hold,
    extra="xgboost",
)

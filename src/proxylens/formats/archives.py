"""Pickles and .skops archives, which hold Python objects of any library."""

import io
import pickle
import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import joblib
from joblib.compressor import _COMPRESSORS

from proxylens.errors import InputError, listing
from proxylens.formats.libraries.sklearn.versions import checked_load
from proxylens.formats.libraries.xgboost.files import add_newer_settings, snapshot_notes
from proxylens.formats.model_file import ModelFile
from proxylens.formats.pipeline.wrappers import estimators_in
from proxylens.formats.trust import check_archive, check_arrays, is_trusted, without_distributions
from proxylens.options import ModelOptions
from proxylens.text import Text, say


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


def dump_pickle(model: Any, original: ModelFile | None) -> bytes:
    return pickle.dumps(model)


def load_skops(content: bytes, options: ModelOptions, trusted: Collection[str] | None) -> ModelFile:
    """`trusted` are the types that it may hold beyond scikit-learn's. None allows any."""
    return checked_load(
        lambda: _unarchived(content, trusted),
        lambda: zipfile.ZipFile(io.BytesIO(content)).read("schema.json"),
    )


def dump_skops(model: Any, original: ModelFile | None) -> bytes:
    import skops.io

    return skops.io.dumps(model)


def _unpickled(content: bytes) -> ModelFile:
    content = unpacked(content)
    notes = snapshot_notes(content) if b"xgboost.core" in content else []
    return _brought_up_to_date(joblib.load(io.BytesIO(content)), notes)


def _brought_up_to_date(model: Any, notes: list[Text]) -> ModelFile:
    """`notes` name the older versions of XGBoost that wrote parts of the model."""
    for part in estimators_in(model) if notes else ():
        if hasattr(type(part), "get_booster"):
            add_newer_settings(part)
    return ModelFile(model, notes)


def _unarchived(content: bytes, trusted: Collection[str] | None) -> ModelFile:
    import skops.io

    notes = check_archive(content)
    asked, left_out = skops.io.get_untrusted_types(data=content), []
    if any(name.startswith("scipy.stats.") for name in asked):
        content = without_distributions(content)
        asked = skops.io.get_untrusted_types(data=content)
        left_out = [
            say(
                "The distributions that the model's search drew its settings from were not loaded, since "
                "they could run code. They play no part in a prediction, and a repaired model lacks them."
            )
        ]
    unknown = [
        name for name in asked if not (trusted is None or name in trusted or is_trusted(name))
    ]
    if unknown:
        raise InputError(
            f"The model file holds {listing(unknown, 5)}, which proxylens does not load. If you "
            "trust the file, load it in Python and pass the model itself."
        )
    model = skops.io.loads(content, trusted=asked)
    check_arrays(model)
    return replace(_brought_up_to_date(model, notes), notes=[*notes, *left_out])

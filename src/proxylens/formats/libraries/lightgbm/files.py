"""Loading and writing LightGBM's own files."""

import io
import re
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from proxylens.formats.libraries.lightgbm.categories import with_category_line
from proxylens.formats.libraries.lightgbm.text import ModelText
from proxylens.formats.model_file import Files, ModelFile
from proxylens.options import ModelOptions

_SETS = ("cat_boundaries", "cat_threshold")


def _load(content: bytes, options: ModelOptions) -> ModelFile:
    text = ModelText.parse(content.decode("utf-8-sig"))
    # Reading the trees checks them, before LightGBM follows any.
    text.read(1.0)
    whole = with_category_line(text, options)
    # LightGBM prints a warning for each training parameter that it no longer has.
    with redirect_stdout(io.StringIO()):
        return ModelFile(import_module("lightgbm").Booster(model_str=str(whole)), document=whole)


def _dump(model: Any, original: ModelFile | None) -> bytes:
    """A file of version 2 or 3 keeps its layout: those read only so many lines of each tree."""
    written = getattr(model, "booster_", model).model_to_string()
    old = original and original.document
    if not (old and old.header.get("version") in ("v2", "v3")):
        return written.encode()
    known = {*old.trees[0], *_SETS}
    trees = [
        {key: value for key, value in tree.items() if key in known}
        for tree in ModelText.parse(written).trees
    ]
    return str(ModelText(old.header, trees, old.tail)).encode()


FILES = Files(
    name="LightGBM's text",
    suffixes=(".txt", ".lgb", ".model"),
    is_kind_of=re.compile(rb"(\xef\xbb\xbf)?tree\r?\n").match,
    load=_load,
    dump=_dump,
    extra="lightgbm",
)

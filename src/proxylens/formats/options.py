"""Reading what a user says about a model, where its file does not."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.options import ModelOptions
from proxylens.tables import fold_name
from proxylens.tables.spellings import listed_text
from proxylens.text import Label

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def missing_elsewhere(options: ModelOptions) -> list[str]:
    """`missing`, for columns that the model does not read. In a label or a group, 0 is a value."""
    return [spelling for spelling in listed_text(options.missing) if spelling != "0"]


def categories_of(options: ModelOptions, names: Sequence[str]) -> dict[str, list[Label]]:
    """The option `categories`, checked, under the model's own `names` for its columns."""
    if not isinstance(options.categories or {}, Mapping):
        raise InputError('categories must map columns to values, as in {"area": [1, 2, 3]}.')
    folded, found = {fold_name(name): name for name in names}, {}
    for given, values in (options.categories or {}).items():
        name = given if given in names else folded.get(fold_name(str(given)))
        if name is None:
            raise InputError(
                f"categories names {quote(given)}, which the model does not take."
                + (suggestion(str(given), names) or f" It takes {listing(names)}.")
            )
        listed = [] if isinstance(values, str) or not np.iterable(values) else list(values)
        if not listed or len(set(listed)) < len(listed):
            raise InputError(
                f"categories must list each value of {quote(given)} once, in the order that "
                "they had in training."
            )
        found[name] = typed_values(listed)
    return found


def typed_values(values: Sequence[Any]) -> list[Label]:
    """Plain Python values. Texts become integers if all are written as integers are: not "01"."""
    if all(isinstance(value, str) and _INTEGER.fullmatch(value) for value in values):
        return [int(value) for value in values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]

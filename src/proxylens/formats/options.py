"""What a user says about a model, where its file does not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.tables import fold_name
from proxylens.tables.spellings import listed_text


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """None means that the user did not say.

    Args:
        features: The model's inputs, in order, if it does not record them.
        classes: Names for the classes 0, 1, ... of a model that stores none.
        categories: For a model file that does not store them, each column's categories in order.
        missing: Further spellings of a missing number, such as "n.d." or -999.
        trust_pickle: Load a pickled model, which runs any code in it.
        encoding: That of a text data file, and of a table of points.
    """

    features: Sequence[str] | None = None
    classes: Sequence[Any] | None = None
    categories: Mapping[str, Sequence[Any]] | None = None
    missing: Any = None
    trust_pickle: bool = False
    encoding: str = "utf-8"

    def alone(self) -> "ModelOptions":
        """Without a subclass's options, such as a cluster's client, which cannot be sent to workers."""
        return ModelOptions(**{one.name: getattr(self, one.name) for one in fields(ModelOptions)})

    @property
    def missing_elsewhere(self) -> list[str]:
        """`missing`, for columns that the model does not read. In a label or a group, 0 is a value."""
        return [spelling for spelling in listed_text(self.missing) if spelling != "0"]

    def categories_of(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """The option `categories`, checked, under the model's own `names` for its columns."""
        if not isinstance(self.categories or {}, Mapping):
            raise InputError('categories must map columns to values, as in {"area": [1, 2, 3]}.')
        folded, found = {fold_name(name): name for name in names}, {}
        for given, values in (self.categories or {}).items():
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


def typed_values(values: Sequence[Any]) -> list[Any]:
    """Plain Python values. Texts become integers if all are written as integers are: not "01"."""
    if all(isinstance(one, str) and re.fullmatch(r"0|-?[1-9]\d{0,17}", one) for one in values):
        return [int(one) for one in values]
    return [one.item() if isinstance(one, np.generic) else one for one in values]

"""CatBoost's target statistics of categories, as features.

A split sees only how many of a statistic's borders it passes. CatBoost itself says that: it is given
the same model with other trees, which test every border, and is asked which leaves the rows reach.
"""

import json
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from proxylens.formats.libraries.catboost.files import load_into

_DEPTH = 8
"""So that a leaf's number is a byte, with a bit for each border."""
_ROWS_AT_ONCE = 20_000
_MIXER = 0x4906BA494954CB65


def table_key(hashed: int) -> int:
    """The key under which a statistic of one column keeps the value with this hash."""
    return _MIXER * _MIXER * hashed % 2**64


class Statistics:
    """Those of a model's JSON `document`, in its order."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document, info = document, document["features_info"]
        self._statistics = info.get("ctrs") or []
        floats, coded = info.get("float_features", []), info.get("categorical_features", [])
        # Splits are numbered through the numbers' borders, the one-hot values, and then these.
        self._first = sum(len(one.get("borders") or ()) for one in floats)
        self._first += sum(len(one.get("values") or ()) for one in coded)
        self._starts = np.cumsum([0, *(len(one["borders"]) for one in self._statistics)])

        def position(element: dict[str, Any]) -> int:
            if "float_feature_index" in element:
                return floats[element["float_feature_index"]]["flat_feature_index"]
            return coded[element["cat_feature_index"]]["flat_feature_index"]

        self.reads = [
            tuple(sorted(set(map(position, one["elements"])))) for one in self._statistics
        ]
        """For each statistic, the model's inputs that it is made from."""

    def counted(self, category: int) -> set[int]:
        """The `table_key` of each value seen in training, if a statistic reads this category alone."""
        alone = [{"cat_feature_index": category, "combination_element": "cat_feature_value"}]
        for statistic in self._statistics:
            if statistic["elements"] == alone:
                table = self._document["ctr_data"][statistic["identifier"]]
                # The greatest key marks an empty place in the table.
                return set(map(int, table["hash_map"][:: table["hash_stride"]])) - {2**64 - 1}
        return set()

    def locate(self, split: dict[str, Any]) -> tuple[int, int]:
        """The statistic that a split tests, and how many of its borders lie below the split's."""
        border = split["split_index"] - self._first
        statistic = int(np.searchsorted(self._starts, border, side="right")) - 1
        return statistic, int(border - self._starts[statistic])

    @cached_property
    def _probe(self) -> Any:
        splits = [
            {"split_type": "OnlineCtr", "split_index": self._first + border}
            for border in range(self._starts[-1])
        ]
        scores = len(self._document["scale_and_bias"][1])
        trees = [
            {"splits": own, "leaf_values": [0.0] * (scores << len(own))}
            for start in range(0, len(splits), _DEPTH)
            for own in [splits[start : start + _DEPTH]]
        ]
        kept = {key: value for key, value in self._document.items() if key != "trees"}
        content = json.dumps(kept | {"oblivious_trees": trees}).encode()
        return load_into(import_module("catboost").CatBoost(), content, "json")

    def levels(self, x: pd.DataFrame) -> np.ndarray:
        """Shape (statistics, rows): how many of each statistic's borders it passes."""
        found = np.empty((len(self._statistics), len(x)), np.uint8)
        for start in range(0, len(x) if self._statistics else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            leaves = self._probe.calc_leaf_indexes(x.iloc[rows]).T.astype(np.uint8, order="C")
            for statistic, span in enumerate(pairwise(self._starts.tolist())):
                passed = (leaves[one // _DEPTH] >> one % _DEPTH & 1 for one in range(*span))
                found[statistic, rows] = sum(passed)
        return found

"""LightGBM's text format. A malformed model can abort LightGBM, so it is checked here first."""

import json
import re
from dataclasses import dataclass, replace

import numpy as np

from proxylens.errors import InputError
from proxylens.formats.adapter import Pruned, in_score, set_members
from proxylens.program import Ensemble, Tree
from proxylens.text import Label

Fields = dict[str, str]
_SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_OPTIONAL_FIELDS = ("split_gain", "internal_value", "internal_weight", "internal_count")
_LEAF_FIELDS = ("leaf_value", "leaf_weight", "leaf_count")
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NO_MISSING, _ZERO_IS_MISSING = 0, 1


@dataclass(frozen=True)
class ModelText:
    header: Fields
    trees: list[Fields]
    tail: str
    """The training parameters and the category lists."""

    @classmethod
    def parse(cls, text: str, keeps_sizes: bool = False) -> "ModelText":
        """With `keeps_sizes`, the text itself is to be loaded, so its tree sizes must be right."""
        body, tail = _trees_and_tail(text.replace("\r\n", "\n"))
        header, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
        # With stale sizes, loading aborts the process.
        sizes = header.pop("tree_sizes", None)
        actual = [len(block) for block in re.split(r"(?<=\n)(?=Tree=\d+\n)", body + "\n")[1:]]
        if keeps_sizes and sizes is not None and list(map(int, sizes.split())) != actual:
            raise ValueError("its trees do not have their stated sizes")
        return cls(header, trees, tail)

    def __str__(self) -> str:
        bare = ("tree", "average_output")
        blocks = [self.header, *({"Tree": str(i), **tree} for i, tree in enumerate(self.trees))]
        lines = (
            "".join(
                f"{key}\n" if key in bare else f"{key}={value}\n" for key, value in block.items()
            )
            for block in blocks
        )
        return "\n".join([*lines, f"end of trees\n{self.tail}"])

    @property
    def scores(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def names(self) -> list[str]:
        return self.header["feature_names"].split(" ")

    @property
    def category_lists(self) -> list[list[Label]]:
        found = re.search(r"^pandas_categorical:(.*)$", self.tail, re.MULTILINE)
        return (json.loads(found[1]) if found else None) or []

    @property
    def has_category_line(self) -> bool:
        return "\npandas_categorical:" in self.tail

    @property
    def feature_infos(self) -> list[str]:
        """What each feature held in training: "[low:high]", codes as in "-1:0:2", or "none"."""
        return self.header["feature_infos"].split(" ")

    @property
    def slope(self) -> float:
        """What a binary model multiplies its score by, to get log-odds."""
        found = re.search(r"sigmoid:(\S+)", self.header["objective"])
        return float(found[1]) if found else 1.0

    def parameter(self, name: str) -> str:
        """A training parameter as the file writes it. Empty if it is not there."""
        found = re.search(rf"^\[{name}: (.*)\]$", self.tail, re.MULTILINE)
        return found[1] if found else ""

    def read(self, scale: float) -> tuple[Ensemble, set[int]]:
        """The trees, and the features for which zero counts as missing."""
        width, zeros = len(self.names), set[int]()
        if int(self.header["max_feature_idx"]) != width - 1 or len(self.feature_infos) != width:
            raise ValueError("the feature names do not match their count")
        whole_rounds = self.trees and not len(self.trees) % self.scores
        if not whole_rounds or int(self.header["num_class"]) != self.scores:
            raise ValueError("the trees do not match the classes")
        trees = [
            in_score(_read_tree(fields, scale, width, zeros), i % self.scores, self.scores)
            for i, fields in enumerate(self.trees)
        ]
        return Ensemble.of(trees), zeros

    def rewritten(self, body: Ensemble, scale: float) -> "ModelText":
        trees = [
            _write_tree(old, Pruned(body, i), scale, i % self.scores)
            for i, old in enumerate(self.trees)
        ]
        return ModelText(self.header, trees, self.tail)


def _fields(block: str) -> Fields:
    pairs = (line.partition("=") for line in block.split("\n"))
    return {key: value for key, _, value in pairs if key}


def _trees_and_tail(text: str) -> tuple[str, str]:
    """The text up to the end of the trees, and `ModelText.tail`."""
    # Up to LightGBM 2.1 no line ends the trees, and there are no parameters, even once saved again.
    end = re.search(r"\nend of trees\n|\nfeature importances:\n", text)
    rest = text[end.end() :] if end else ""
    start = re.search(r"\nparameters:|\npandas_categorical:", rest)
    tail = rest[start.start() :] if start else ""
    whole = bool(tail) or "\nversion=v2\n" in text
    if "\nparameters:" in tail:
        whole = "\nend of parameters" in tail
    if not (end and whole):
        raise InputError("This is not a whole LightGBM model: its last lines are missing.")
    return text[: end.start()], tail


def _array(fields: Fields, key: str, dtype: type = float) -> np.ndarray:
    return np.array(fields.get(key, "").split(), dtype)


def _read_tree(fields: Fields, scale: float, width: int, zeros: set[int]) -> Tree:
    """Splits keep their numbers, and leaves follow them."""
    leaves = int(fields["num_leaves"])
    splits = leaves - 1
    expected = dict.fromkeys(_SPLIT_FIELDS + _OPTIONAL_FIELDS, splits)
    expected |= dict.fromkeys(_LEAF_FIELDS if splits else _LEAF_FIELDS[:1], leaves)
    for key, count in expected.items():
        # Version 2 has no weights.
        optional = key.endswith("_weight") and not fields.get(key)
        if len(_array(fields, key)) != count and not optional:
            raise ValueError(f"{key} does not have {count} values")
    feature, kind = _array(fields, "split_feature", int), _array(fields, "decision_type", int)
    threshold = _array(fields, "threshold")
    if (feature >= width).any():
        raise ValueError("a split reads a feature that the model lacks")
    by_set, mode = (kind & _CATEGORICAL) > 0, (kind >> 2) & 3
    zeros.update(feature[~by_set & (mode == _ZERO_IS_MISSING)].tolist())
    # Without a missing mode, NaN is compared as if it were zero.
    missing_left = np.where(mode == _NO_MISSING, threshold >= 0, (kind & _DEFAULT_LEFT) > 0)

    def padded(values: np.ndarray) -> np.ndarray:
        return np.append(values, np.full(leaves, -1))

    left, right = (_array(fields, side, int) for side in ("left_child", "right_child"))
    if (np.append(left, right) >= splits).any():
        raise ValueError("a split points to a node that the tree lacks")
    return Tree(
        padded(np.where(left < 0, splits - 1 - left, left)),
        padded(np.where(right < 0, splits - 1 - right, right)),
        padded(feature),
        padded(threshold),
        padded(missing_left & ~by_set),
        np.append(np.zeros(splits), _array(fields, "leaf_value") * scale),
        _sets(fields, np.flatnonzero(by_set), threshold),
    )


def _sets(fields: Fields, nodes: np.ndarray, threshold: np.ndarray) -> dict[int, np.ndarray]:
    count = int(fields["num_cat"])
    bounds, words = _array(fields, "cat_boundaries", int), _array(fields, "cat_threshold", int)
    whole = len(bounds) == count + 1 and bounds[0] == 0 and bounds[-1] == len(words)
    inside = ((threshold[nodes] >= 0) & (threshold[nodes] < count)).all()
    if not inside or (count and not (whole and (np.diff(bounds) >= 0).all())):
        raise ValueError("a split points to a category set that the tree lacks")
    spans = {node: bounds[int(threshold[node]) :][:2] for node in nodes}
    return {node: set_members(words[start:stop]) for node, (start, stop) in spans.items()}


def _with_used_sets(tree: Fields) -> Fields:
    """Drop the category sets of removed splits. LightGBM garbles a one-leaf tree that has any."""
    bounds, words = _array(tree, "cat_boundaries", int), tree.get("cat_threshold", "").split()
    threshold, sets = tree["threshold"].split(), list[list[str]]()
    for node in np.flatnonzero(_array(tree, "decision_type", int) & _CATEGORICAL):
        old = int(float(threshold[node]))
        threshold[node] = str(len(sets))
        sets.append(words[bounds[old] : bounds[old + 1]])
    new = {**tree, "threshold": " ".join(threshold), "num_cat": str(len(sets))}
    new["cat_boundaries"] = " ".join(map(str, np.cumsum([0, *map(len, sets)])))
    new["cat_threshold"] = " ".join(word for kept in sets for word in kept)
    return {key: value for key, value in new.items() if sets or not key.startswith("cat_")}


def _write_tree(old: Fields, pruned: Pruned, scale: float, score: int) -> Fields:
    """What is left of the tree `old`, with its splits and leaves numbered again."""

    def text(values: np.ndarray) -> str:
        return " ".join(map(repr, values.tolist()))

    leaf, split = pruned.leaf, ~pruned.leaf
    new = {**old, "num_leaves": str(leaf.sum())}
    for key in (*_SPLIT_FIELDS[:3], "split_gain"):
        new[key] = " ".join(_array(old, key, str)[pruned.origin[split]])
    number = np.where(leaf, -np.cumsum(leaf.astype(int)), np.cumsum(split) - 1)
    new["left_child"] = text(number[pruned.left[split]])
    new["right_child"] = text(number[pruned.right[split]])
    if old["num_leaves"] == "1":
        return {**old, "leaf_value": text(pruned.means(np.ones(1), score) / scale)}
    new = _with_used_sets(new)
    stats = {}
    for name, dtype in (("weight", float), ("count", int)):
        stored = np.append(*(_array(old, f"{node}_{name}", dtype) for node in ("internal", "leaf")))
        if len(stored):
            stats[name] = pruned.totals(stored[pruned.origin])
    stats["value"] = pruned.means(stats["count"], score) / scale
    for name, values in stats.items():
        new[f"internal_{name}"], new[f"leaf_{name}"] = text(values[split]), text(values[leaf])
    return new


# The others start from a median, which is often 0, or have several scores.
_AVERAGING = ("binary", "cross_entropy", "regression", "poisson", "gamma", "tweedie")


def shows_offset(text: ModelText) -> bool:
    """Whether the model was fitted on top of an offset (`init_score`).

    LightGBM starts from the label's average, which it adds to the first tree, and then records that
    tree's shrinkage as 1. With an offset it does neither. Nor does it when that average score is 0.
    """
    return _lacks_average(text) and not _average_was_zero(text)


def keeping_no_offset(original: ModelText, edited: ModelText) -> ModelText:
    """`edited`, marked as having its average, since an edit can erase the signs that this was 0."""
    if not (_lacks_average(original) and _average_was_zero(original)):
        return edited
    return replace(edited, trees=[edited.trees[0] | {"shrinkage": "1"}, *edited.trees[1:]])


def _lacks_average(text: ModelText) -> bool:
    """Version 2 keeps no weights, without which an offset cannot be told from an average of 0."""
    return (
        text.parameter("boost_from_average") == "1"
        and bool(text.trees[0].get("leaf_weight") or text.trees[0]["num_leaves"] == "1")
        and text.parameter("boosting") in ("gbdt", "goss")
        and text.header.get("objective", "custom").split()[0] in _AVERAGING
        and float(text.trees[0].get("shrinkage", 1)) != 1
    )


def _average_was_zero(text: ModelText) -> bool:
    """Whether the first tree looks as it does when every row starts from a score of 0."""
    tree, objective = text.trees[0], text.header["objective"]
    if tree["num_leaves"] == "1":
        return False
    value, weight, count = (_array(tree, key) for key in _LEAF_FIELDS)
    # At a probability of one half, each row has the same curvature.
    classifies = objective.startswith(("binary", "cross_entropy"))
    if classifies and np.allclose(weight, text.slope**2 / 4 * count, rtol=1e-5):
        return True
    # At the label's average, the gradients cancel out.
    l1, l2 = (float(text.parameter(name) or 0) for name in ("lambda_l1", "lambda_l2"))
    # Recent versions record the root's own value, which no limit on the leaves has moved.
    roots = [float((fields.get("internal_value") or "0").split()[0]) for fields in text.trees]
    if not l1 and any(roots[1:]) and abs(roots[0]) < 1e-9:
        return True
    gradients = value / float(tree["shrinkage"]) * (weight + l2) + np.sign(value) * l1
    return bool(abs(gradients.sum()) <= 1e-6 * np.abs(gradients).sum())

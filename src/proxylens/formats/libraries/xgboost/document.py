"""The trees in XGBoost's JSON model."""

import numpy as np

from proxylens.formats.adapter import Pruned
from proxylens.formats.model_file import Document
from proxylens.program import Ensemble, Tree

_NO_PARENT = 2**31 - 1
_NOT_GIVEN = ("num_trees", "updater", "updater_seq", "device", "learning_rate")
"""What XGBoost works out itself, and another name of `eta`."""
_PER_SET = ("categories", "categories_nodes", "categories_segments", "categories_sizes")
_FRACTIONAL = ("split_conditions", "sum_hessian", "loss_changes", "base_weights")
_PER_NODE = (
    "left_children",
    "right_children",
    "split_indices",
    "split_conditions",
    "split_type",
    "default_left",
    "sum_hessian",
    "loss_changes",
)


def forest_of(document: Document) -> Document:
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def dart_holder(document: Document) -> Document:
    """The part of a document that has a dart booster's `weight_drop`. It moved in version 3.3."""
    booster = document["learner"]["gradient_booster"]
    return booster if "weight_drop" in booster else forest_of(document)


def tree_weights(document: Document) -> list[float] | None:
    """What each tree of a dart booster is multiplied by. None for any other booster."""
    return dart_holder(document).get("weight_drop") or None


def check_document(document: Document) -> None:
    """XGBoost follows some of a file's numbers while it loads, so they are checked first."""
    settings, forest = document["learner"]["learner_model_param"], forest_of(document)
    if not (0 < int(settings["num_feature"]) <= 10**7 and 0 <= int(settings["num_class"]) <= 10**4):
        raise ValueError("its numbers of features and classes are impossible")
    if "trees" not in forest:
        return
    trees = forest["trees"]
    # Before version 2, a file does not say where its rounds start.
    starts = forest.get("iteration_indptr", [0, len(trees)])
    weights = tree_weights(document) or trees
    if {len(weights), len(forest["tree_info"])} != {len(trees)}:
        raise ValueError("its trees are miscounted")
    numbered = [tree["id"] for tree in trees] == list(range(len(trees)))
    if not numbered or not _runs_to(starts, len(trees)):
        raise ValueError("its trees are not numbered in order")
    scores = max(int(settings["num_class"]), int(settings.get("num_target", 1)))
    if not all(0 <= score < scores for score in forest["tree_info"]):
        raise ValueError("a tree adds to a class that the model lacks")
    _check_categories(forest.get("cats", {}))
    plain = [_in_full(tree) for tree in trees if int(tree["tree_param"]["size_leaf_vector"]) <= 1]
    for tree in plain:
        _check_types(tree)
        spans = np.array([tree["categories_segments"], tree["categories_sizes"]])
        if (
            (spans < 0).any()
            or (spans.sum(axis=0) > len(tree["categories"])).any()
            or not all(0 <= c < 2**24 for c in tree["categories"])
        ):
            raise ValueError("a split points to categories that the tree lacks")
        parents = set(tree["parents"][1:]) - {_NO_PARENT}
        if not all(0 <= parent < len(tree["parents"]) for parent in parents):
            raise ValueError("a node has a parent that the tree lacks")
    if plain:
        Ensemble.of([read_tree(tree, 1.0, int(settings["num_feature"])) for tree in plain])


def _runs_to(starts: list[int], end: int) -> bool:
    return starts == sorted(starts) and (starts[0], starts[-1]) == (0, end)


def _in_full(tree: Document) -> Document:
    """A tree with the fields and types of version 1.6 and later."""
    absent = {key: list[int]() for key in _PER_SET} | {
        "split_type": [0] * len(tree["left_children"])
    }
    directions = [int(left) if isinstance(left, bool) else left for left in tree["default_left"]]
    return absent | tree | {"default_left": directions}


def _check_categories(stored: Document) -> None:
    counts = []
    for entry in stored.get("enc", ()):
        offsets = entry.get("offsets")
        if offsets and not _runs_to(offsets, len(entry["values"])):
            raise ValueError("the names of its categories are cut short")
        counts.append(len(offsets) - 1 if offsets else len(entry["values"]))
    owners = np.repeat(counts, counts) if counts else ()
    ordered = all(
        0 <= index < count
        for index, count in zip(stored.get("sorted_idx", ()), owners, strict=True)
    )
    if counts and not (ordered and stored["feature_segments"] == np.cumsum([0, *counts]).tolist()):
        raise ValueError("its categories are miscounted")


def _check_types(tree: Document) -> None:
    for key in (*_PER_NODE, "base_weights", "parents", *_PER_SET):
        kind = float if key in _FRACTIONAL else int
        whole = key in _PER_SET or len(tree[key]) == len(tree["left_children"])
        if not (whole and set(map(type, tree[key])) <= {kind}):
            raise ValueError(f"a tree's {key} are malformed")
    if not all(isinstance(value, str) and value.isdigit() for value in tree["tree_param"].values()):
        raise ValueError("a tree's sizes are malformed")
    if int(tree["tree_param"]["num_deleted"]) != tree["split_indices"].count(_NO_PARENT):
        raise ValueError("a tree's count of deleted nodes is wrong")


def read_tree(tree: Document, scale: float, width: int) -> Tree:
    if {len(tree[key]) for key in _PER_NODE} != {int(tree["tree_param"]["num_nodes"])}:
        raise ValueError("a tree's arrays differ in length")
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    feature = np.array(tree["split_indices"])
    if ((left != -1) & ((left < 0) | (right != left + 1) | (feature >= width))).any():
        raise ValueError("a split points to a node or a feature that the model lacks")
    stored = np.array(tree["split_conditions"], np.float32)
    # XGBoost tests x < t in float32, which is x <= the float32 just under t.
    threshold = np.nextafter(stored, np.float32(-np.inf))
    value = np.where(left < 0, stored.astype(np.float64) * scale, 0.0)
    listed = _sets(tree)
    by_set = np.flatnonzero(tree["split_type"]).tolist()
    sets = {node: listed[node] for node in by_set if left[node] >= 0}
    return Tree(left, right, feature, threshold, np.array(tree["default_left"]), value, sets)


def _sets(tree: Document) -> dict[int, np.ndarray]:
    spans = zip(*(tree[key] for key in _PER_SET[1:]), strict=True)
    return {node: tree["categories"][start : start + size] for node, start, size in spans}


def configured(config: Document) -> Document:
    """The parameters in a booster's configuration, as `train` takes them."""
    found: Document = {}
    for key, part in config.items():
        if isinstance(part, dict):
            found |= part if key.endswith("_param") else configured(part)
    return {name: value for name, value in found.items() if name not in _NOT_GIVEN and value}


def shown_parameters(trees: list[Document]) -> dict[str, float]:
    """The training parameters that trees show: their depth, lightest leaf and learning rate.

    A split keeps the value that it would have had as a leaf, before the rate was applied.
    """
    rates, depth, lightest = [], 1, np.inf
    for tree in trees:
        left, cover = np.array(tree["left_children"]), np.array(tree["sum_hessian"])
        # A node's value times its cover, plus the usual penalty of 1, is the sum of its gradients.
        scaled, whole = (tree[key] * (cover + 1) for key in ("split_conditions", "base_weights"))
        last = np.flatnonzero((left >= 0) & (left[left] < 0) & (left[left + 1 - (left < 0)] < 0))
        last = last[whole[last] != 0]
        rates += ((scaled[left[last]] + scaled[left[last] + 1]) / whole[last]).tolist()
        level = np.zeros(len(left), int)
        for node in np.flatnonzero(left >= 0):
            level[left[node] : left[node] + 2] = level[node] + 1
        depth, lightest = max(depth, int(level.max())), min(lightest, cover[left < 0].min())
    rate = float(np.clip(np.median(rates), 0.001, 1)) if rates else 0.3
    return {"eta": rate, "max_depth": depth, "min_child_weight": float(lightest)}


def write_tree(old: Document, pruned: Pruned, scale: float, score: int) -> Document:
    """What is left of the tree `old`. Its leaves are stored without the factor `scale`."""
    # XGBoost takes the right child to be the left one plus one, which breadth-first order gives.
    order = np.argsort(pruned.depth, kind="stable")
    number = np.append(np.argsort(order), -1)
    leaf, origin = pruned.leaf[order], pruned.origin[order]
    new = {key: np.where(leaf, 0, np.array(old[key])[origin]) for key in _PER_NODE}
    new["left_children"] = number[pruned.left[order]]
    new["right_children"] = number[pruned.right[order]]
    new["parents"] = np.append(_NO_PARENT, np.repeat(np.flatnonzero(~leaf), 2))
    cover = np.array(old["sum_hessian"], float)[pruned.origin]
    new["sum_hessian"] = pruned.totals(cover)[order]
    new["base_weights"] = pruned.means(cover, score)[order] / scale
    new["split_conditions"] = np.where(leaf, new["base_weights"], new["split_conditions"])
    new["loss_changes"] = new["loss_changes"].astype(float)
    new["categories_nodes"] = np.flatnonzero(new["split_type"])
    stored = _sets(old)
    sets = [stored[node] for node in origin[new["categories_nodes"]]]
    new["categories_sizes"] = np.array([len(members) for members in sets], int)
    new["categories_segments"] = np.cumsum(new["categories_sizes"]) - new["categories_sizes"]
    return {
        **old,
        **{key: values.tolist() for key, values in new.items()},
        "categories": [code for members in sets for code in members],
        "tree_param": {**old["tree_param"], "num_nodes": str(len(order)), "num_deleted": "0"},
    }

"""Whether a LightGBM model was fitted on top of an offset (`init_score`).

LightGBM starts from the label's average, which it adds to the first tree, and then records that
tree's shrinkage as 1. With an offset it does neither. Nor does it when that average score is 0.
"""

import re
from dataclasses import replace

import numpy as np

from proxylens.formats.libraries.lightgbm.text import ModelText

# The others start from a median, which is often 0, or have several scores.
_AVERAGING = ("binary", "cross_entropy", "regression", "poisson", "gamma", "tweedie")


def shows_offset(text: ModelText) -> bool:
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
    value, weight, count = (
        np.array(tree[f"leaf_{name}"].split(), float) for name in ("value", "weight", "count")
    )
    if objective.startswith(("binary", "cross_entropy")):
        # At a probability of one half, each row has the same curvature.
        slope = re.search(r"sigmoid:(\S+)", objective)
        curvature = (float(slope[1]) if slope else 1.0) ** 2 / 4
        if np.allclose(weight, curvature * count, rtol=1e-5):
            return True
    # At the label's average, the gradients cancel out.
    l1, l2 = (float(text.parameter(name) or 0) for name in ("lambda_l1", "lambda_l2"))
    # Recent versions record the root's own value, which no limit on the leaves has moved.
    roots = [float((one.get("internal_value") or "0").split()[0]) for one in text.trees]
    if not l1 and any(roots[1:]) and abs(roots[0]) < 1e-9:
        return True
    gradients = value / float(tree["shrinkage"]) * (weight + l2) + np.sign(value) * l1
    return bool(abs(gradients.sum()) <= 1e-6 * np.abs(gradients).sum())

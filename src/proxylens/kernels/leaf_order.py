"""Kernels that find which leaves of a tree a rising feature moves between, and put them in order."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.compile import allocating, helper, kernel
from proxylens.kernels.rowsets import doubled

_PASSES = 200


class Splits(NamedTuple):
    """An ensemble's nodes, as in `Ensemble`. Every array but `goes_left` has shape (nodes,)."""

    parent: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    category_set: np.ndarray
    goes_left: np.ndarray
    """Shape (sets, bytes): a bit for each category of the set's feature, and one for all others."""


class _Region(NamedTuple):
    """For each feature, the values that are still possible: above `low` and up to `high`."""

    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray
    categories: np.ndarray


@allocating
def _everything(features: int, width: int) -> _Region:
    return _Region(
        np.full(features, -np.inf),
        np.full(features, np.inf),
        np.ones(features, np.bool_),
        np.full((features, width), 255, np.uint8),
    )


@helper
def _narrow(splits: Splits, region: _Region, node: int, skipped: int) -> bool:
    """Keep the values that reach `node`, ignoring one feature. Returns whether any is left."""
    possible = True
    while splits.parent[node] >= 0:
        above = splits.parent[node]
        feature, left, node = splits.feature[above], node == above + 1, above
        if feature == skipped:
            continue
        region.missing[feature] &= splits.missing_left[above] == left
        some = False
        if splits.category_set[above] >= 0:
            for k in range(region.categories.shape[1]):
                members = splits.goes_left[splits.category_set[above], k]
                region.categories[feature, k] &= members if left else ~members
                some |= region.categories[feature, k] != 0
        else:
            if left:
                region.high[feature] = min(region.high[feature], splits.threshold[above])
            else:
                region.low[feature] = max(region.low[feature], splits.threshold[above])
            some = region.low[feature] < region.high[feature]
        possible &= some or region.missing[feature]
    return possible


@helper
def _widen(splits: Splits, region: _Region, node: int) -> None:
    """Undo `_narrow`."""
    while splits.parent[node] >= 0:
        node = splits.parent[node]
        feature = splits.feature[node]
        region.low[feature], region.high[feature], region.missing[feature] = -np.inf, np.inf, True
        for k in range(region.categories.shape[1]):
            region.categories[feature, k] = 255


@helper
def _may_go(splits: Splits, region: _Region, node: int, left: bool) -> bool:
    feature = splits.feature[node]
    if splits.category_set[node] >= 0:
        return True
    if region.missing[feature] and splits.missing_left[node] == left:
        return True
    cut = splits.threshold[node]
    return region.low[feature] < cut if left else region.high[feature] > cut


@kernel
def neighbours(splits: Splits, roots: np.ndarray, features: int, rising: int) -> np.ndarray:
    """Shape (pairs, 2): some row leaves the first leaf for the second as feature `rising` rises."""
    region = _everything(features, splits.goes_left.shape[1])
    shared = _everything(features, splits.goes_left.shape[1])
    pairs, count = np.empty((1024, 2), np.int64), 0
    stack = np.empty(len(splits.parent) + 1, np.int64)
    for tree in range(len(roots) - 1):
        for leaf in range(roots[tree], roots[tree + 1]):
            if splits.feature[leaf] >= 0:
                continue
            reached = _narrow(splits, region, leaf, -1)
            edge = region.high[rising]
            stack[0], top = roots[tree], int(reached and region.low[rising] < edge < np.inf)
            while top:
                top -= 1
                node = stack[top]
                if splits.feature[node] == rising:
                    stack[top] = node + 1 if edge < splits.threshold[node] else splits.right[node]
                    top += 1
                elif splits.feature[node] >= 0:
                    stack[top] = node + 1
                    top += _may_go(splits, region, node, True)
                    stack[top] = splits.right[node]
                    top += _may_go(splits, region, node, False)
                else:
                    if _narrow(splits, shared, leaf, rising) & _narrow(
                        splits, shared, node, rising
                    ):
                        if count == len(pairs):
                            pairs = doubled(pairs)
                        pairs[count, 0], pairs[count, 1] = leaf, node
                        count += 1
                    _widen(splits, shared, leaf)
                    _widen(splits, shared, node)
            _widen(splits, region, leaf)
    return pairs[:count].copy()


@kernel
def in_order(values: np.ndarray, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Values near to `values` in weighted squares, in which no pair's first is above its second.

    Hildreth's method comes close. The mean of the least order-keeping values above its answer and
    the greatest below then keeps the order exactly.
    """
    values, pushed = values.copy(), np.zeros(len(pairs))
    for _ in range(_PASSES):
        for k in range(len(pairs)):
            a, b = pairs[k, 0], pairs[k, 1]
            push = max((values[a] - values[b]) / (1 / weights[a] + 1 / weights[b]), -pushed[k])
            pushed[k] += push
            values[a] -= push / weights[a]
            values[b] += push / weights[b]
    above, below, moved = values.copy(), values.copy(), True
    while moved:
        moved = False
        for k in range(len(pairs)):
            a, b = pairs[k, 0], pairs[k, 1]
            moved |= above[a] > above[b] or below[a] > below[b]
            above[b], below[a] = max(above[a], above[b]), min(below[a], below[b])
    return (above + below) / 2

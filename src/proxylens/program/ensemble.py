"""Sums of trees, as flat arrays: a forest can have a million nodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from proxylens.errors import InputError
from proxylens.kernels.bitsets import add_leaves
from proxylens.kernels.structure import preorder

MAX_NODES = 30_000_000
_BY_NODE = ("right", "feature", "threshold", "missing_left", "value", "category_set", "origin")


@dataclass(frozen=True)
class Tree:
    """One tree as a library numbers it. Node 0 is the root, and a leaf has `left` below 0."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    """A row goes left when its feature is at most this."""
    missing_left: np.ndarray
    """Whether NaN goes left."""
    value: np.ndarray
    """What each leaf adds to the score, or nodes by scores if there are several."""
    categories: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For each node that tests membership instead of a threshold, the codes in its set."""


class Leaves(NamedTuple):
    """Leaf values as whole numbers, which add up the same in any order, whatever the threads and blocks."""

    numbers: np.ndarray
    """Scores by nodes."""
    quantum: np.ndarray
    """Shape (scores,): the value of 1."""


@dataclass(frozen=True)
class Ensemble:
    """A score that is `base` plus one leaf of each tree.

    Nodes are in preorder, tree after tree, so the left child of node v is v + 1, and the subtree
    at v is the nodes from v up to `end[v]`. A leaf has `feature` -1.
    """

    roots: np.ndarray
    """The first node of each tree, and last the number of nodes."""
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray
    category_set: np.ndarray
    """An index into `sets`, or -1 for a threshold."""
    origin: np.ndarray
    """Each node's number in the `Tree` that it came from. Edits keep it, for writing back."""
    sets: tuple[np.ndarray, ...]
    members_left: bool
    """Whether the codes in a set go left. Other codes go the other way."""
    base: Any
    feeds: np.ndarray
    """Trees by scores: which scores each tree adds to."""

    @classmethod
    def of(cls, trees: Sequence[Tree], base: Any = 0.0, members_left: bool = True) -> "Ensemble":
        """Join a library's trees, and put their nodes in preorder. Refuses damaged ones."""
        if not trees or not all(len(tree.left) for tree in trees):
            raise InputError("The model has no trees, or an empty one.")

        def joined(name: str, dtype: type) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

        starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
        if starts[-1] > MAX_NODES:
            raise InputError(f"The model has {starts[-1]:,} nodes; the limit is {MAX_NODES:,}.")
        offset = np.repeat(starts[:-1], np.diff(starts))
        left = joined("left", np.int64)
        category_set = np.full(len(left), -1, np.int64)
        sets: list[np.ndarray] = []
        for start, tree in zip(starts, trees, strict=False):
            for node, members in tree.categories.items():
                category_set[start + node] = len(sets)
                sets.append(np.asarray(members, np.int64))
        unordered = cls(
            roots=starts,
            right=joined("right", np.int64) + offset,
            feature=np.where(left < 0, -1, joined("feature", np.int64)),
            threshold=joined("threshold", np.float64),
            missing_left=joined("missing_left", np.bool_),
            value=joined("value", np.float64),
            category_set=category_set,
            origin=np.arange(len(left)) - offset,
            sets=tuple(sets),
            members_left=members_left,
            base=np.array(base, float) if np.ndim(base) else float(base),
            feeds=np.array(
                [np.reshape(tree.value, (len(tree.left), -1)).any(axis=0) for tree in trees]
            ),
        )
        ordered = unordered._reordered(left + offset, np.arange(len(left)))
        negative = (unordered.feature[left >= 0] < 0).any()
        if negative or not np.isfinite(np.abs(ordered.value).sum() + np.sum(base)):
            raise InputError("The model is damaged: a split or a leaf holds an impossible value.")
        return ordered

    @property
    def tree_count(self) -> int:
        return len(self.roots) - 1

    @property
    def size(self) -> int:
        return len(self.feature)

    @property
    def score_count(self) -> int:
        return self.feeds.shape[1]

    @cached_property
    def tree(self) -> np.ndarray:
        """The tree that each node belongs to."""
        return np.repeat(np.arange(self.tree_count), np.diff(self.roots))

    @cached_property
    def end(self) -> np.ndarray:
        last = np.where(self.feature < 0, np.arange(len(self.right)), self.right)
        while not np.array_equal(further := last[last], last):
            last = further
        return last + 1

    @cached_property
    def used(self) -> np.ndarray:
        """The features that some split reads."""
        return np.unique(self.feature[self.feature >= 0])

    def whole_leaves(self, bits: int = 60, beside: float = 0.0) -> Leaves:
        """Any sum of one leaf of each tree, with `beside` added, has at most this many bits."""
        value = self.value.reshape(len(self.value), -1).T
        spans = [
            np.maximum.reduceat(np.abs(score), self.roots[:-1]).sum() + beside for score in value
        ]
        quantum = np.array([2.0 ** (math.frexp(max(span, 1e-200))[1] - bits) for span in spans])
        return Leaves(np.rint(value / quantum[:, None]).astype(np.int64, order="C"), quantum)

    def totals(
        self, leaves: np.ndarray, cells: Any, trees: np.ndarray | None = None, *pairs: np.ndarray
    ) -> np.ndarray:
        """Rows by scores, from `Leaves.numbers`, in all trees or some. `pairs` are as for `add_leaves`."""
        chosen = np.arange(self.tree_count) if trees is None else trees
        sums = []
        for values, feeds in zip(leaves, self.feeds.T, strict=True):
            roots = self.roots[chosen[feeds[chosen]]]
            sums.append(add_leaves(cells.layout, values, roots, cells.codes, *pairs))
        return np.column_stack(sums)

    def edited(
        self, keep: Mapping[int, int], leaves: Mapping[int, np.ndarray | float]
    ) -> "Ensemble":
        """Replace each node of `keep` by the given child, and each of `leaves` by a leaf."""
        feature, value = self.feature.copy(), self.value.copy()
        feature[list(leaves)] = -1
        value[list(leaves)] = np.reshape(list(leaves.values()), (-1, *value.shape[1:]))
        stand_in = np.arange(len(feature))
        stand_in[list(keep)] = list(keep.values())
        cut = replace(self, feature=feature, value=value)
        return cut._reordered(np.arange(len(feature)) + 1, stand_in)

    def shifted(self, shift: np.ndarray) -> "Ensemble":
        """With `shift`, of shape (scores,), shared among the leaves: not every library stores a base."""
        parts = self.feeds * shift / self.feeds.sum(axis=0).clip(1)
        moves = parts[self.tree] * (self.feature < 0)[:, None]
        return replace(self, value=self.value + moves.reshape(self.value.shape))

    def plus(self, other: "Ensemble", width: int) -> "Ensemble":
        """The sum of two with one score each. The other's features come after `width` of this one's."""
        other = other._with_members(self.members_left)._renumbered(self.size, width, len(self.sets))
        nodes: Any = {
            name: np.append(getattr(self, name), getattr(other, name)) for name in _BY_NODE
        }
        return replace(
            self,
            **nodes,
            roots=np.append(self.roots[:-1], other.roots),
            sets=self.sets + other.sets,
            base=float(np.sum(self.base + other.base)),
            feeds=np.vstack([self.feeds, other.feeds]),
        )

    def apart(self, first: "Ensemble", second: "Ensemble", width: int) -> list["Ensemble"]:
        """The two that `plus` made this of, with the edits that it has had since."""
        parts = []
        for part, tree, feature, sets in (
            (first, 0, 0, 0),
            (second, first.tree_count, width, len(first.sets)),
        ):
            roots = self.roots[tree : tree + part.tree_count + 1]
            nodes = {name: getattr(self, name)[roots[0] : roots[-1]] for name in _BY_NODE}
            nodes["value"] = nodes["value"].reshape(-1, *part.value.shape[1:])
            cut = replace(part, **nodes, roots=roots, members_left=self.members_left)
            parts.append(
                cut._renumbered(-roots[0], -feature, -sets)._with_members(part.members_left)
            )
        return parts

    def _renumbered(self, nodes: int, features: int, sets: int) -> "Ensemble":
        """With these added to the numbers of its nodes, features and sets."""
        inner = self.feature >= 0
        return replace(
            self,
            roots=self.roots + nodes,
            right=self.right + nodes * inner,
            feature=self.feature + features * inner,
            category_set=self.category_set + sets * (self.category_set >= 0),
        )

    def _with_members(self, left: bool) -> "Ensemble":
        """The same trees, with the codes in a set going left, or else right."""
        turned = (self.category_set >= 0) & (left != self.members_left)
        nodes = np.arange(self.size)
        right, missing_left = np.where(turned, nodes + 1, self.right), self.missing_left ^ turned
        swapped = replace(self, right=right, missing_left=missing_left, members_left=left)
        return swapped._reordered(np.where(turned, self.right, nodes + 1), nodes)

    def _reordered(self, left: np.ndarray, stand_in: np.ndarray) -> "Ensemble":
        order, right, roots = preorder(self.roots, left, self.right, self.feature, stand_in)
        if not len(order):
            raise InputError("The model is damaged: the nodes of a tree do not form a tree.")
        leaf = self.feature[order] < 0
        return replace(
            self,
            roots=roots,
            right=right,
            feature=self.feature[order],
            threshold=self.threshold[order],
            missing_left=self.missing_left[order],
            value=np.where(leaf, self.value[order].T, 0.0).T.copy(),
            category_set=np.where(leaf, -1, self.category_set[order]),
            origin=self.origin[order],
        )

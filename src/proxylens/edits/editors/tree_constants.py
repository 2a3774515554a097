"""What takes the place of a guard or a branch: one of its own children or leaves.

Any library can store the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from proxylens.edits.editors.scored import best_constant
from proxylens.edits.goal import Goal
from proxylens.kernels.bitsets import leaves_reached
from proxylens.kernels.fitting import choose_children
from proxylens.program import Ensemble, TreeRun


class Pruning(NamedTuple):
    children: Mapping[int, int]
    """For each guard that goes, the child that all its rows take."""
    leaves: Mapping[int, int]
    """For each branch that goes, the leaf whose value replaces it."""
    utility: float | None = None
    """That of the pruned model, if choosing showed it."""

    def applied_to(self, trees: Ensemble) -> Ensemble:
        values = {node: trees.value[leaf] for node, leaf in self.leaves.items()}
        return trees.edited(self.children, values)


class Constants(ABC):
    """Chooses on the goal's fitting rows. `nodes` have shape (places,)."""

    def __init__(self, trees: Ensemble, run: TreeRun, goal: Goal) -> None:
        self._trees, self._cells, self._rows = trees, run.cells, goal.fit
        self._leaves_of: dict[int, np.ndarray] = {}

    def _reached(self, nodes: np.ndarray) -> dict[int, np.ndarray]:
        """For each tree that holds any of `nodes`, the leaf that each fitting row comes to."""
        cells, wanted = self._cells, np.unique(self._trees.tree[nodes]).tolist()
        new = [tree for tree in wanted if tree not in self._leaves_of]
        reached = leaves_reached(cells.layout, self._trees.roots[new], cells.codes, self._rows)
        self._leaves_of.update(zip(new, reached, strict=True))
        return {tree: self._leaves_of[tree] for tree in wanted}

    @abstractmethod
    def for_guards(self, nodes: np.ndarray) -> Pruning: ...

    @abstractmethod
    def for_branches(self, nodes: np.ndarray) -> Pruning: ...


class MostAccurate(Constants):
    """Under a cut-off: whatever gets most rows right."""

    def __init__(self, trees: Ensemble, run: TreeRun, goal: Goal, refit: bool) -> None:
        super().__init__(trees, run, goal)
        assert run.margins is not None and run.leaves is not None
        self._margins, self._values = run.margins[goal.fit], run.leaves
        self._truth, self._refit = goal.truth[goal.fit], refit

    def for_guards(self, nodes: np.ndarray) -> Pruning:
        """Tree by tree, so that each choice sees the margins that the earlier ones left."""
        trees, nodes = self._trees, np.sort(nodes)
        margins, children, reached = self._margins.copy(), dict[int, int](), self._reached(nodes)
        # Where many leaves will be refitted, the larger child keeps more of what was learnt.
        by_accuracy = not self._refit or len(nodes) == 1
        for places in np.split(nodes, np.flatnonzero(np.diff(trees.tree[nodes])) + 1):
            chosen = choose_children(
                self._cells.layout,
                self._values,
                trees.end,
                places,
                self._cells.codes,
                self._rows,
                reached[trees.tree[places[0]]].copy(),
                margins,
                self._truth,
                by_accuracy,
            )
            children.update(zip(places.tolist(), chosen.tolist(), strict=True))
        return Pruning(children, {}, self._accuracy(margins))

    def for_branches(self, nodes: np.ndarray) -> Pruning:
        trees, margins, leaves = self._trees, self._margins.copy(), {}
        by_tree = self._reached(nodes)
        for node in nodes.tolist():
            reached = by_tree[trees.tree[node]]
            rows = np.flatnonzero((node <= reached) & (reached < trees.end[node]))
            if not len(rows):
                leaves[node] = int(_leaves_under(trees, node)[0])
                continue
            values = self._values[reached[rows]]
            best = best_constant(values, margins[rows], self._truth[rows])
            leaves[node] = int(reached[rows][np.argmax(values == best)])
            margins[rows] += best - values
        return Pruning({}, leaves, self._accuracy(margins))

    def _accuracy(self, margins: np.ndarray) -> float:
        return float(((margins > 0) == self._truth).mean())


class MostUsual(Constants):
    """Under any other head: the child that more rows take, and the leaf nearest to the mean."""

    def for_guards(self, nodes: np.ndarray) -> Pruning:
        right, end = self._trees.right[nodes], self._trees.end[nodes]
        before = np.append(0, np.cumsum(self._rows_in_leaves(nodes)))
        goes_left = before[right] - before[nodes] >= before[end] - before[right]
        chosen = np.where(goes_left, nodes + 1, right)
        return Pruning(dict(zip(nodes.tolist(), chosen.tolist(), strict=True)), {})

    def for_branches(self, nodes: np.ndarray) -> Pruning:
        trees, rows, leaves = self._trees, self._rows_in_leaves(nodes), {}
        for node in nodes.tolist():
            inside = _leaves_under(trees, node)
            values = trees.value[inside].reshape(len(inside), -1)
            mean = np.average(values, axis=0, weights=rows[inside] + 1e-9)
            leaves[node] = int(inside[np.abs(values - mean).sum(axis=1).argmin()])
        return Pruning({}, leaves)

    def _rows_in_leaves(self, nodes: np.ndarray) -> np.ndarray:
        """Shape (all nodes,): the fitting rows in each leaf, for the trees that hold `nodes`."""
        reached = list(self._reached(nodes).values())
        return np.bincount(np.concatenate(reached), minlength=self._trees.size)


def _leaves_under(trees: Ensemble, node: int) -> np.ndarray:
    return node + np.flatnonzero(trees.feature[node : trees.end[node]] < 0)

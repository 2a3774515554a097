"""Working a rule out again along the way from its holes to its root, and nowhere else.

The terms of a long sum that have no hole are added up once. That changes the order of the sum, and
so its rounding. Wherever that could change a decision, the sum is done again in the rule's own order.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from proxylens.program.rules.nodes import ASSOCIATIVE, COMPARISONS, Node, Place, path_to

if TYPE_CHECKING:
    from proxylens.program.rules.holes import Hole, OpenRule

LONG_SUM = 12
_NEAR = 1e-12
"""Rounding moves a sum of some thousand terms by less than this part of their sizes."""


class _Step(NamedTuple):
    place: Place
    node: Node
    args: list[Any]
    """The values of the node's arguments, or the places of those that are on the way."""
    parts: list[int]
    """The holes that stand for some of its arguments."""
    size: float
    """For a sum in another order, at least the size of its fixed terms. Else 0."""


class Filler:
    """A function from a value for each hole to the rule's value, both for `rows`."""

    def __init__(
        self, rule: "OpenRule", holes: Sequence["Hole"], rows: np.ndarray, reorder: bool = True
    ) -> None:
        self._rule, self._holes, self._rows, self._reorder = rule, holes, rows, reorder
        self._apply: Callable[..., Any] = rule.evaluator.apply
        self._spine: dict[Place, Node] = {}
        for hole in holes:
            way = enumerate(path_to(rule.root, hole.place))
            self._spine.update((hole.place[:depth], node) for depth, node in way)
        self._whole = {hole.place: i for i, hole in enumerate(holes) if hole.args is None}
        self._steps = list(map(self._step, sorted(self._spine, key=len, reverse=True)))
        self._size = sum(step.size for step in self._steps)

    def _step(self, place: Place) -> _Step:
        node, rule = self._spine[place], self._rule
        if place in self._whole:
            return _Step(place, node, [], [], 0.0)
        parts = {i: h.args for i, h in enumerate(self._holes) if h.place == place and h.args}
        taken = {arg for args in parts.values() for arg in args}
        left = [i for i in range(len(node.args)) if i not in taken]
        onward = [(*place, i) for i in left if (*place, i) in self._spine]
        fixed = tuple(i for i in left if (*place, i) not in self._spine)
        long = len(fixed) >= LONG_SUM and (self._reorder or node.op != "+")
        if node.op in ASSOCIATIVE and fixed and (parts or long):
            values, size = rule.of_arguments(node, fixed)
            args = [values[self._rows], *onward]
            return _Step(place, node, args, list(parts), 0.0 if parts else size)
        args = [
            (*place, i) if (*place, i) in self._spine else self._fixed(node.args[i]) for i in left
        ]
        return _Step(place, node, args, list(parts), 0.0)

    def _fixed(self, node: Node) -> Any:
        if node.op == "const":
            return self._apply(node, ())
        return self._rule.values(node)[self._rows]

    def __call__(self, *given: Any) -> np.ndarray:
        done: dict[Place, Any] = {}
        rough: set[Place] = set()
        doubtful = np.zeros(len(self._rows), bool)
        for place, node, args, parts, size in self._steps:
            if place in self._whole:
                done[place] = given[self._whole[place]]
                continue
            known = [done.pop(arg) if isinstance(arg, tuple) else arg for arg in args]
            done[place] = self._apply(node, known + [given[i] for i in parts])
            unsure = [i for i, arg in enumerate(args) if isinstance(arg, tuple) and arg in rough]
            for i in unsure:
                doubtful |= self._near(known[i], self._turning_points(node, known, i))
            if size or (unsure and not node.is_condition):
                rough.add(place)
        result = np.broadcast_to(done[()], len(self._rows))
        if () in rough:
            doubtful |= self._near(result, self._rule.levels.tolist())
        return self._settled(result, np.flatnonzero(doubtful), given)

    def _turning_points(self, node: Node, known: list[Any], position: int) -> Sequence[Any]:
        """The values of one argument at which the node's own value can jump."""
        if node.op in COMPARISONS:
            return [known[1 - position]]
        if node.op in ("in", "not in"):
            return [self._rule.evaluator.encode(member) for member in node.value]
        return [0.0] if node.op in ("truth", "*") or (node.op == "/" and position) else []

    def _near(self, values: Any, points: Sequence[Any]) -> Any:
        if not len(points):
            return False
        with np.errstate(invalid="ignore"):
            margin = _NEAR * max(largest(values), self._size)
            return np.any([np.abs(values - point) <= margin for point in points], axis=0)

    def _settled(self, result: np.ndarray, at: np.ndarray, given: Sequence[Any]) -> np.ndarray:
        """With the results `at` some positions worked out in the rule's own order."""
        if not len(at):
            return result
        exact, result = Filler(self._rule, self._holes, self._rows[at], False), result.copy()
        result[at] = exact(*(np.broadcast_to(one, len(result))[at] for one in given))
        return result


def largest(values: Any) -> float:
    """The largest size among the finite values."""
    sizes = np.abs(values, dtype=float)
    most = sizes.max(initial=0.0)
    return float(most if np.isfinite(most) else sizes.max(initial=0.0, where=np.isfinite(sizes)))

"""A rule with holes in it: what it decides when pieces are given other values.

A `Filler` works the rule out again along the way from its holes to its root, and nowhere else. The
terms of a long sum that have no hole are added up once. That changes the order of the sum, and so
its rounding. Wherever that could change a decision, the sum is done again in the rule's own order.
"""

from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from proxylens.program.rules.evaluate import Evaluator, Value
from proxylens.program.rules.nodes import ASSOCIATIVE, COMPARISONS, Node, Place, fold, path_to

_CACHED_VALUES = 40_000_000
LONG_SUM = 12
_NEAR = 1e-12
"""Rounding moves a sum of some thousand terms by less than this part of their sizes."""


class Hole(NamedTuple):
    """One occurrence of a piece: the node at `place`, or just the given arguments of it."""

    place: Place
    node: Node
    args: tuple[int, ...] | None = None


class OpenRule:
    """A rule on one table, any piece of which can be given other values."""

    def __init__(self, root: Node, evaluator: Evaluator, levels: np.ndarray) -> None:
        """`levels` are the evaluator's values for the outcomes, of which a regression has none."""
        self.root, self.evaluator, self.levels = root, evaluator, levels
        self._cache: OrderedDict[bytes, Value] = OrderedDict()
        self._sizes: dict[bytes, float] = {}

    def edited(self, root: Node) -> "OpenRule":
        """Another rule over the same table, which shares this one's results."""
        other = OpenRule(root, self.evaluator, self.levels)
        other._cache, other._sizes = self._cache, self._sizes
        return other

    def values(self, root: Node) -> np.ndarray:
        """A piece's value in every row. Recent results are kept, within a bound on memory."""
        return np.broadcast_to(self._of(root), self.evaluator.rows)

    def _of(self, root: Node) -> Value:
        """As `values`, but a constant is one number."""
        return fold(root, self._compute, self._recall)

    def _recall(self, node: Node) -> Value | None:
        if node.key in self._cache:
            self._cache.move_to_end(node.key)
        return self._cache.get(node.key)

    def _compute(self, node: Node, args: list[Value]) -> Value:
        return self._keep(node.key, self.evaluator.apply(node, args))

    def reaching(self, places: Sequence[Place]) -> np.ndarray:
        """The rows for which the rule comes to any of these places."""
        anywhere = np.zeros(self.evaluator.rows, bool)
        for place in places:
            here = np.ones_like(anywhere)
            for node, step in zip(path_to(self.root, place), place, strict=False):
                if node.op == "if" and step:
                    here &= self.values(node.args[0]) == (step == 1)
            anywhere |= here
        return np.flatnonzero(anywhere)

    def of_arguments(self, node: Node, chosen: tuple[int, ...]) -> tuple[np.ndarray, float]:
        """A sum or a connective of just some of its arguments; and for a sum, a bound on their sizes."""
        key = node.key + b"".join(node.args[i].key for i in chosen)
        key = blake2b(key, digest_size=16).digest()
        if key not in self._cache:
            values = [self._of(node.args[i]) for i in chosen]
            self._keep(key, self.evaluator.apply(node, values))
        whole = np.broadcast_to(self._cache[key], self.evaluator.rows)
        if node.op == "+" and node.key not in self._sizes:
            self._sizes[node.key] = sum(largest(self._of(arg)) for arg in node.args) + 1e-300
        return whole, self._sizes.get(node.key, 0.0)

    def _keep(self, key: bytes, values: Value) -> Value:
        while len(self._cache) * self.evaluator.rows > _CACHED_VALUES:
            self._cache.popitem(last=False)
        self._cache[key] = values
        return values

    def patterns(self, nodes: Sequence[Node]) -> np.ndarray:
        """A number for each row, the same where all these pieces have the same values."""
        codes = np.zeros(self.evaluator.rows, np.int64)
        for node in {node.key: node for node in nodes}.values():
            distinct, code = np.unique(self.values(node), return_inverse=True)
            if codes.any():
                code = np.unique(codes * len(distinct) + code, return_inverse=True)[1]
            codes = code
        return codes

    def decisions(self, values: np.ndarray) -> np.ndarray:
        """Values of the rule as indices into the run's outcomes; one more for any other value."""
        known = self.levels
        if not len(known):
            return values.astype(float)
        if known.dtype == np.bool_ and len(known) == 2:
            return values.astype(np.int64)
        if len(known) == 2 and not np.isnan(known).any():
            first, second = values == known[0], values == known[1]
            return (2 - 2 * first.view(np.int8) - second.view(np.int8)).astype(np.int64)
        at = np.searchsorted(known, values).clip(max=len(known) - 1)
        same = (known[at] == values) | (np.isnan(known[at]) & np.isnan(values))
        return np.where(same, at, len(known))


def outermost(holes: Sequence[Hole]) -> list[Hole]:
    """Those that lie inside no other."""
    places = {hole.place for hole in holes if hole.args is None}
    return [h for h in holes if not any(h.place[:i] in places for i in range(len(h.place)))]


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
        self, rule: OpenRule, holes: Sequence[Hole], rows: np.ndarray, reorder: bool = True
    ) -> None:
        self._rule, self._holes, self._rows, self._reorder = rule, holes, rows, reorder
        self._apply = rule.evaluator.apply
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

    def _fixed(self, node: Node) -> Value:
        if node.op == "const":
            return self._apply(node, ())
        return self._rule.values(node)[self._rows]

    def __call__(self, *given: Value) -> np.ndarray:
        done: dict[Place, Value] = {}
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

    def _turning_points(
        self, node: Node, known: list[Value], position: int
    ) -> Sequence[Value | float]:
        """The values of one argument at which the node's own value can jump."""
        if node.op in COMPARISONS:
            return [known[1 - position]]
        if node.op in ("in", "not in"):
            return [self._rule.evaluator.encode(member) for member in node.value]
        return [0.0] if node.op in ("truth", "*") or (node.op == "/" and position) else []

    def _near(self, values: Value, points: Sequence[Value | float]) -> Value | bool:
        if not len(points):
            return False
        with np.errstate(invalid="ignore"):
            margin = _NEAR * max(largest(values), self._size)
            return np.any(
                [np.abs(np.subtract(values, point)) <= margin for point in points], axis=0
            )

    def _settled(self, result: np.ndarray, at: np.ndarray, given: Sequence[Value]) -> np.ndarray:
        """With the results `at` some positions worked out in the rule's own order."""
        if not len(at):
            return result
        exact, result = Filler(self._rule, self._holes, self._rows[at], False), result.copy()
        result[at] = exact(*(np.broadcast_to(value, len(result))[at] for value in given))
        return result


def largest(values: Value) -> float:
    """The largest size among the finite values."""
    sizes = np.abs(values, dtype=float)
    most = sizes.max(initial=0.0)
    return float(most if np.isfinite(most) else sizes.max(initial=0.0, where=np.isfinite(sizes)))

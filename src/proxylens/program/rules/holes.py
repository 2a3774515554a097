"""A rule with holes in it: what it decides when pieces are given other values."""

from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from proxylens.program.rules.evaluate import Evaluator
from proxylens.program.rules.filling import Filler, largest
from proxylens.program.rules.nodes import Node, Place, path_to

_CACHED_VALUES = 40_000_000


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
        self._cache: OrderedDict[bytes, Any] = OrderedDict()
        self._sizes: dict[bytes, float] = {}

    def edited(self, root: Node) -> "OpenRule":
        """Another rule over the same table, which shares this one's results."""
        other = OpenRule(root, self.evaluator, self.levels)
        other._cache, other._sizes = self._cache, self._sizes
        return other

    def values(self, root: Node) -> np.ndarray:
        """A piece's value in every row. Recent results are kept, within a bound on memory."""
        return np.broadcast_to(self._of(root), self.evaluator.rows)

    def _of(self, root: Node) -> Any:
        """As `values`, but a constant is one number."""
        if root.key in self._cache:
            self._cache.move_to_end(root.key)
            return self._cache[root.key]
        results: list[Any] = []
        stack = [(root, False)]
        while stack:
            node, ready = stack.pop()
            if ready:
                first = len(results) - len(node.args)
                results[first:] = [self.evaluator.apply(node, results[first:])]
                self._keep(node.key, results[-1])
            elif node.key in self._cache:
                self._cache.move_to_end(node.key)
                results.append(self._cache[node.key])
            else:
                stack.append((node, True))
                stack.extend((arg, False) for arg in reversed(node.args))
        return results[0]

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

    def filler(self, holes: Sequence[Hole], rows: np.ndarray) -> Filler:
        return Filler(self, holes, rows)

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

    def _keep(self, key: bytes, values: Any) -> None:
        while len(self._cache) * self.evaluator.rows > _CACHED_VALUES:
            self._cache.popitem(last=False)
        self._cache[key] = values

    def patterns(self, nodes: Sequence[Node]) -> np.ndarray:
        """A number for each row, the same where all these pieces have the same values."""
        codes = np.zeros(self.evaluator.rows, np.int64)
        for node in {node.key: node for node in nodes}.values():
            distinct, own = np.unique(self.values(node), return_inverse=True)
            codes = (
                np.unique(codes * len(distinct) + own, return_inverse=True)[1]
                if codes.any()
                else own
            )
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
        return np.where(
            (known[at] == values) | (np.isnan(known[at]) & np.isnan(values)), at, len(known)
        )


def outermost(holes: Sequence[Hole]) -> list[Hole]:
    """Those that lie inside no other."""
    places = {hole.place for hole in holes if hole.args is None}
    return [h for h in holes if not any(h.place[:i] in places for i in range(len(h.place)))]

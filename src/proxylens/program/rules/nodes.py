"""The expression language. Nothing here recurses, so depth is no limit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, TypeVar

T = TypeVar("T")
Literal = bool | int | float | str
Place = tuple[int, ...]
"""The way from the root to a node: which argument to take at each step."""

ORDERINGS = frozenset({"<", "<=", ">", ">="})
COMPARISONS = ORDERINGS | {"==", "!="}
CONDITIONS = COMPARISONS | {"in", "not in", "and", "or", "not", "missing", "truth"}
ASSOCIATIVE = frozenset({"+", "and", "or"})
_COMMUTATIVE = ASSOCIATIVE | {"*", "==", "!="}
_MIRRORED = {">": "<", ">=": "<="}


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation.

    Besides `CONDITIONS`, `op` is "const" or "column" (with `value`), "+", "neg", "*", "/" or
    "if" (test, then, otherwise). "in" keeps its members in `value`. "truth" is a number that is
    used as a condition.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None
    key: bytes = field(init=False)
    """Equal for nodes that differ only in spelling, such as `a + b > 1` and `1.0 < b + a`."""
    columns: frozenset[str] = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        keys = [arg.key for arg in self.args]
        if self.op in _COMMUTATIVE:
            keys.sort()
        elif self.op in _MIRRORED:
            keys.reverse()
        members = self.value if isinstance(self.value, tuple) else (self.value,)
        spelt = sorted({repr(v if v is None or isinstance(v, str) else v + 0.0) for v in members})
        head = repr((_MIRRORED.get(self.op, self.op), spelt)).encode()
        read = frozenset([self.value] if self.op == "column" else [])
        object.__setattr__(self, "key", blake2b(head + b"".join(keys), digest_size=16).digest())
        object.__setattr__(self, "columns", read.union(*(arg.columns for arg in self.args)))
        object.__setattr__(self, "size", 1 + sum(arg.size for arg in self.args))

    @property
    def is_condition(self) -> bool:
        return self.op in CONDITIONS or (self.op == "const" and isinstance(self.value, bool))


def const(value: Literal) -> Node:
    return Node("const", value=value)


def column(name: str) -> Node:
    return Node("column", value=name)


def build(op: str, *args: Node, value: object = None) -> Node:
    """A node in normal form: sums and connectives flat, and conditions where they are needed."""
    if op in ("and", "or", "not"):
        args = tuple(map(_condition, args))
    elif op == "if":
        args = (_condition(args[0]), *args[1:])
    elif op == "truth":
        return _condition(args[0])
    elif op == "neg" and args[0].op == "const" and not isinstance(args[0].value, str):
        return const(-args[0].value)
    if op in ASSOCIATIVE:
        args = tuple(part for arg in args for part in (arg.args if arg.op == op else [arg]))
        if len(args) == 1:
            return args[0]
    return Node(op, args, value)


def _condition(node: Node) -> Node:
    return node if node.is_condition else Node("truth", (node,))


def fold(
    root: Node,
    combine: Callable[[Node, list[T]], T],
    known: Callable[[Node], T | None] | None = None,
) -> T:
    """Compute a result for each node from those of its arguments, unless it is `known` already."""
    results: list[T] = []
    stack = [(root, False)]
    while stack:
        node, ready = stack.pop()
        if ready:
            first = len(results) - len(node.args)
            results[first:] = [combine(node, results[first:])]
        elif known and (result := known(node)) is not None:
            results.append(result)
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return results[0]


def walk(root: Node) -> Iterator[tuple[Place, Node]]:
    """Every node with its place, parents first."""
    stack: list[tuple[Place, Node]] = [((), root)]
    while stack:
        place, node = stack.pop()
        yield place, node
        stack.extend(((*place, i), node.args[i]) for i in reversed(range(len(node.args))))


def path_to(root: Node, place: Place) -> list[Node]:
    """The nodes from the root down to `place`, both included."""
    nodes = [root]
    for step in place:
        nodes.append(nodes[-1].args[step])
    return nodes


def substitute(root: Node, changes: Mapping[Place, Node]) -> Node:
    """Put new nodes at the given places. Every other node keeps its place."""
    for place in sorted(changes, key=len, reverse=True):
        node = changes[place]
        for parent, step in zip(path_to(root, place)[-2::-1], place[::-1], strict=True):
            args = (*parent.args[:step], node, *parent.args[step + 1 :])
            node = Node(parent.op, args, parent.value)
        root = node
    return root

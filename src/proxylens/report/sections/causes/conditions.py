"""Rule text in plain words. The text is only parsed, never run."""

import ast
from collections.abc import Sequence

from proxylens.report.disclosure import PLACEHOLDER
from proxylens.report.parts import Bullets, Status, Words

_RELATIONS = {
    ast.Eq: "is",
    ast.NotEq: "is not",
    ast.Lt: "is under",
    ast.LtE: "is at most",
    ast.Gt: "is over",
    ast.GtE: "is at least",
}
_MIRRORED = {ast.Lt: "is over", ast.LtE: "is at least"}
_MOST_LEAVES = 24


class _Text:
    """A parsed piece of rule text. `root` is None if it was cut where it cannot be read."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        # A name of the same length keeps every position in the text.
        parsable = PLACEHOLDER.sub(lambda found: "_" * len(found[0]), text)
        try:
            self.root = None if "\n" in text else ast.parse(parsable, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.root = None

    def source(self, node: ast.expr) -> str:
        return self._bytes[node.col_offset : node.end_col_offset].decode()

    def name(self, node: ast.expr) -> str | None:
        """That of a column."""
        match node:
            case ast.Name():
                return self.source(node)
            case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))]):
                return name
        return None

    def value(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            return self.source(node).removesuffix(".0")
        return self.name(node) or self.source(node)

    def condition(self, node: ast.expr, most: int | None) -> str | None:
        match node:
            case ast.BoolOp(op=op, values=values):
                parts = [self._inner(one, most) for one in values]
                word = " and " if isinstance(op, ast.And) else " or "
                return word.join(filter(None, parts)) if all(parts) else None
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                words = self.condition(inner, most)
                return words and f"it is not so that ({words})"
            case ast.Call(func=ast.Name(id="missing"), args=[column]):
                return f"{self.value(column)} is missing"
            case ast.Compare(
                ops=[ast.In() | ast.NotIn() as op], comparators=[ast.Tuple() as among]
            ):
                return self._listed(node.left, among.elts, isinstance(op, ast.In), most)
            case ast.Compare(ops=[op], comparators=[right]) if type(op) in _RELATIONS:
                if name := self.name(node.left):
                    return f"{name} {_RELATIONS[type(op)]} {self.value(right)}"
            case ast.Compare(ops=[ast.Lt() | ast.LtE() as first, ast.Lt() | ast.LtE() as second]):
                low, name, high = map(self.value, [node.left, *node.comparators])
                top = _RELATIONS[type(second)].removeprefix("is ")
                return f"{name} {_MIRRORED[type(first)]} {low} and {top} {high}"
        return None

    def _inner(self, node: ast.expr, most: int | None) -> str | None:
        if name := self.name(node):
            return f"{name} is true"
        words = self.condition(node, most)
        return f"({words})" if words and isinstance(node, ast.BoolOp) else words

    def _listed(
        self, column: ast.expr, members: Sequence[ast.expr], among: bool, most: int | None
    ) -> str:
        values = [
            self.value(one).replace("...", "others", self.source(one) == "...") for one in members
        ]
        if most and len(values) > most + 1:
            values = [*values[:most], f"one of {len(values) - most:,} more"]
        listed = " or ".join(filter(None, [", ".join(values[:-1]), *values[-1:]])) or "nothing"
        return f"{self.value(column)} {'is' if among else 'is not'} {listed}"


def condition_words(text: str, most: int | None = None) -> str | None:
    """As `age is over 25 and at most 40`, with `most` values of a list.

    For a condition, or a term that is a multiple of one. None for any other text.
    """
    parsed = _Text(text)
    match parsed.root:
        case None:
            return None
        case ast.BinOp(op=ast.Mult(), left=ast.Constant() | ast.UnaryOp(), right=condition):
            return parsed.condition(condition, most)
        case condition:
            return parsed.condition(condition, most)


def high_term_words(text: str) -> str | None:
    """What is true of a column when a multiple of it, such as `-0.46 * years`, is high."""
    parsed = _Text(text)
    if not (isinstance(parsed.root, ast.BinOp) and isinstance(parsed.root.op, ast.Mult)):
        return None
    sides = parsed.root.left, parsed.root.right
    for weight, column in (sides, sides[::-1]):
        negative = isinstance(weight, ast.UnaryOp) and isinstance(weight.op, ast.USub)
        number = weight.operand if negative else weight  # type: ignore[attr-defined]
        if isinstance(number, ast.Constant) and (name := parsed.name(column)):
            return f"{name} is {'low' if negative else 'high'}"
    return None


def outline(text: str, proxies: Sequence[str]) -> Bullets | None:
    """A small tree or rule as nested steps. Conditions that hold one of `proxies` are marked."""
    parsed = _Text(text)
    small = (
        0 < text.count(" else ") < _MOST_LEAVES and "..." not in text and " if score " not in text
    )
    if not (small and isinstance(parsed.root, ast.IfExp)):
        return None

    def steps(node: ast.expr) -> Bullets:
        if not isinstance(node, ast.IfExp):
            return Bullets([f"the model gives {parsed.value(node)}"])
        rule = parsed.source(node.test)
        marked = parsed.source(node) in proxies or any(
            f" {one} " in f" {rule} " or f"({one})" in rule for one in proxies
        )
        words = f"If {parsed.condition(node.test, None) or rule}"
        test: Words = [words, " ", Status("Proxy", "fails")] if marked else words
        return Bullets([test, steps(node.body), "Otherwise", steps(node.orelse)])

    return steps(parsed.root)

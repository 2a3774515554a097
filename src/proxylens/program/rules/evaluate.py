"""The plain evaluator: each operation of the language as one NumPy call.

Every value is an array of booleans or floats. Text is replaced by its alphabetical rank among
all the text in the rule and the table, and a missing value is NaN.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.program.rules.nodes import COMPARISONS, Literal, Node, fold, walk
from proxylens.program.rules.text import rule_text
from proxylens.tables import Column, is_number, numbers

Value = np.ndarray | np.bool_ | np.float64
"""A node's value in each row, or its one value for all rows."""
_NUMERIC: dict[str, Callable[..., Value]] = {
    "+": lambda *terms: reduce(operator.add, terms),
    "neg": operator.neg,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "missing": np.isnan,
    "truth": lambda number: np.abs(number) > 0,
}
_LOGICAL: dict[str, Callable[..., Value]] = {
    "and": lambda *parts: reduce(np.logical_and, parts),
    "or": lambda *parts: reduce(np.logical_or, parts),
    "not": np.logical_not,
    "if": np.where,
}


class Evaluator:
    """Evaluates a rule, and any piece or edit of it, on one table."""

    def __init__(self, root: Node, frame: pd.DataFrame, known: Sequence[str] = ()) -> None:
        """`known` is the text of a larger table, which gives a word the same rank in every block."""
        self.rows = len(frame)
        text = {name: frame[name].astype("string") for name in root.columns
                if not is_number(frame[name]) and frame[name].notna().any()}  # fmt: skip
        self._text_columns = frozenset(text)
        self._blank_columns = {name for name in root.columns if frame[name].isna().all()}
        words = {word for _, node in walk(root) for word in _literals(node)}
        words.update(known, *(values.dropna().unique() for values in text.values()))
        self.words = sorted(word for word in words if isinstance(word, str))
        self._ranks = {word: float(rank) for rank, word in enumerate(self.words)}
        self._columns = {
            name: numbers(text[name].map(self._ranks) if name in text else frame[name])
            for name in root.columns
        }
        self._texts: dict[bytes, bool] = {}
        self.is_text(root)

    def values(self, root: Node) -> np.ndarray:
        return np.broadcast_to(fold(root, self.apply), self.rows)

    def apply(self, node: Node, args: Sequence[Value]) -> Value:
        """The value of one node, given those of its arguments."""
        if node.op == "const":
            return self.encode(node.value)
        if node.op == "column":
            return self._columns[node.value]
        if node.op in _LOGICAL:
            return _LOGICAL[node.op](*args)
        if node.op in ("in", "not in"):
            members = [self.encode(member) for member in node.value]
            return np.isin(args[0], members, invert=node.op == "not in")
        with np.errstate(all="ignore"):
            return _NUMERIC[node.op](*(np.asarray(arg, dtype=np.float64) for arg in args))

    def encode(self, value: Literal) -> Value:
        if isinstance(value, bool):
            return np.bool_(value)
        return np.float64(self._ranks.get(value, np.nan) if isinstance(value, str) else value)

    def decode(self, value: np.bool_ | np.float64, text: bool) -> Literal:
        if text:
            return self.words[int(value)]
        if isinstance(value, np.bool_):
            return bool(value)
        return int(value) if float(value).is_integer() and abs(value) < 1e15 else float(value)

    def is_text(self, root: Node) -> bool:
        """Whether a piece gives text. Refuses one that mixes text with numbers."""
        if root.key not in self._texts:
            self._texts[root.key] = bool(fold(root, self._is_text))
        return self._texts[root.key]

    def _is_text(self, node: Node, args: list[bool | None]) -> bool | None:
        if node.op == "column":
            return None if node.value in self._blank_columns else node.value in self._text_columns
        operands = args[1:] if node.op == "if" else args
        kinds = {*operands, *(isinstance(word, str) for word in _literals(node))} - {None}
        takes_text = node.op in COMPARISONS or node.op in ("const", "if", "in", "not in", "missing")
        if len(kinds) > 1 or (True in kinds and not takes_text):
            raise InputError(
                f"`{rule_text(node)[:120]}` treats text as a number or a condition. Compare text "
                'with quoted text, as in `owner == "yes"`, and numbers with numbers.'
            )
        return True in kinds and node.op in ("const", "if")


def _literals(node: Node) -> tuple[Literal, ...]:
    if node.op == "const":
        return (node.value,)
    return node.value if node.op in ("in", "not in") else ()


def numbers_in(root: Node) -> np.ndarray:
    """The numbers that a rule names, in order."""
    named = (word for _, node in walk(root) for word in _literals(node))
    return np.unique([float(word) for word in named if not isinstance(word, str)])


def tested_codes(root: Node) -> dict[str, list[float]]:
    """For each column that a rule only tests for being some numbers, as `zone == 3` does: those numbers."""
    codes: dict[str, list[float]] = {}
    others = {root.value} if root.op == "column" else set()
    for _, node in walk(root):
        beside = [*_literals(node), *(arg.value for arg in node.args if arg.op == "const")]
        numbers = [float(word) for word in beside if not isinstance(word, str)]
        for name in (arg.value for arg in node.args if arg.op == "column"):
            if node.op in ("==", "!=", "in", "not in") and numbers:
                codes.setdefault(name, []).extend(numbers)
            elif node.op != "missing":
                others.add(name)
    return {name: numbers for name, numbers in codes.items() if name not in others}


def expected_columns(root: Node) -> tuple[Column, ...]:
    """The columns that a rule reads, with what its text shows of their types."""
    named: dict[str, dict[str, None]] = {}
    numeric: set[str] = set()
    for _, node in walk(root):
        for arg in node.args if node.args else [node]:
            if arg.op != "column":
                continue
            beside = [
                *_literals(node),
                *(w for a in node.args if a.op == "const" for w in _literals(a)),
            ]
            words = [word for word in beside if isinstance(word, str)]
            named.setdefault(arg.value, {}).update(dict.fromkeys(words))
            computed = any(other.op in ("+", "neg", "*", "/") for other in node.args)
            if node.op in ("+", "neg", "*", "/", "truth") or computed or len(words) < len(beside):
                numeric.add(arg.value)
    return tuple(
        Column(name, "category", tuple(words))
        if words
        else Column(name, "number" if name in numeric else "any")
        for name, words in named.items()
    )

"""Nodes to rule text that parses back."""

import keyword
import unicodedata
from typing import cast

from proxylens.errors import quote
from proxylens.program.rules.nodes import Node, fold
from proxylens.text import (
    Expression,
    Form,
    Text,
    bracketed,
    call,
    choice,
    column_name,
    column_value,
    constant,
    infix,
    listed,
)

# How tightly each operation binds, as in Python.
_IF, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _ATOM = range(9)
_Written = tuple[Text, int]
"""A node's text, and how tightly it binds."""


def rule_text(root: Node, known: dict[Node, _Written] | None = None) -> Expression:
    """Calls that are given the same `known` share the texts of the nodes that they have in common."""
    written = {} if known is None else known

    def write(node: Node, parts: list[_Written]) -> _Written:
        return written.get(node) or written.setdefault(node, _render(node, parts))

    text, _ = written.get(root) or fold(root, write)
    return text if isinstance(text, Expression) else Expression(text)


def name_text(name: str) -> Expression:
    # Python folds identifiers such as "nº" to another spelling, which would name another column.
    plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    if plain and not keyword.iskeyword(name):
        return Expression(column_name(name, name), form="column")
    return Expression("col(", column_name(name), ")", form="column")


def _at_least(part: _Written, level: int) -> Text:
    return part[0] if part[1] >= level else bracketed(part[0])


def _render(node: Node, parts: list[_Written]) -> _Written:
    """One node's text, from those of its arguments."""
    match node.op:
        case "const" if isinstance(node.value, str):
            return column_value(None, node.value), _ATOM
        case "const":
            text = quote(node.value)
            return constant(text), _SIGN if text.startswith("-") else _ATOM
        case "column":
            return name_text(node.value), _ATOM
        case "truth":
            return parts[0]
        case "missing":
            return call("missing", parts[0][0]), _ATOM
        case "if":
            test, then, otherwise = parts
            return choice(_at_least(then, _OR), _at_least(test, _OR), otherwise[0]), _IF
        case "or" | "and" as word:
            level = _OR if word == "or" else _AND
            return infix(word, *(_at_least(part, level + 1) for part in parts)), level
        case "not":
            return Expression("not ", _at_least(parts[0], _NOT), form="not"), _NOT
        case "neg":
            return Expression("-", _at_least(parts[0], _SIGN), form="negative"), _SIGN
        case "+":
            return _sum_text(node, parts), _SUM
        case "*" | "/" as sign:
            return infix(sign, _at_least(parts[0], _PRODUCT), _at_least(parts[1], _SIGN)), _PRODUCT
        case "in" | "not in" as word:
            values = [column_value(_column_of(node.args[0]), value) for value in node.value]
            members = Expression(*values, ",", form="list") if len(values) == 1 else listed(values)
            return infix(word, _at_least(parts[0], _SUM), bracketed(members)), _COMPARE
    sides = [_at_least(part, _SUM) for part in parts]
    for side, (arg, other) in enumerate([node.args, node.args[::-1]]):
        if node.op in ("==", "!=") and arg.op == "const" and other.op == "column":
            sides[side] = column_value(other.value, arg.value)
    return infix(cast(Form, node.op), *sides), _COMPARE


def _column_of(node: Node) -> str | None:
    """In `a + b in (1, 2)`, the numbers are no column's values."""
    return node.value if node.op == "column" else None


def _sum_text(node: Node, parts: list[_Written]) -> Expression:
    words: list[str] = [_at_least(parts[0], _PRODUCT)]
    for arg, (text, level) in zip(node.args[1:], parts[1:], strict=True):
        if level != _SIGN:
            words += [" + ", _at_least((text, level), _PRODUCT)]
        elif isinstance(text, Expression) and text.form == "negative":
            (subtracted,) = text.operands
            # A product needs no brackets after the minus of a sum.
            words += [" - ", subtracted.parts[1] if arg.args[0].op in ("*", "/") else subtracted]
        else:
            words += [" - ", constant(text.removeprefix("-"))]
    return Expression(*words, form="+")

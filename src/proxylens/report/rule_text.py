"""The structure of rule text in a stored result, which holds only its characters. Nothing is run."""

import ast
import re

from proxylens.text import Expression, Form, Placeholder, Text, column_name

_PLACEHOLDER = re.compile(r"<(?:rare column \d+|rare value|[\d,]+ rare values|withheld)>")
_FORMS: dict[type[ast.AST], Form] = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.In: "in", ast.NotIn: "not in", ast.And: "and", ast.Or: "or", ast.Not: "not",
    ast.Add: "+", ast.Sub: "+", ast.USub: "negative", ast.Mult: "*", ast.Div: "/",
}  # fmt: skip


def expression_of(text: str) -> Expression:
    """With the same characters. What cannot be read, as when it was cut short, has the form "other"."""
    try:
        source = text.encode()
        # A name of the same length keeps every position in the text.
        parsable = _PLACEHOLDER.sub(lambda found: "_" * len(found[0]), text)
        root = ast.parse(parsable, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Expression(text)
    if (root.end_lineno, root.col_offset, root.end_col_offset) != (1, 0, len(source)):
        return Expression(text)
    order = [root]
    for node in order:
        order += _shape(node)[1]
    built: dict[ast.expr, Expression] = {}
    for node in reversed(order):
        form, operands = _shape(node)
        parts: list[str] = []
        position = node.col_offset
        for operand in operands:
            parts += [source[position : operand.col_offset].decode(), built[operand]]
            position = operand.end_col_offset or 0
        rest = source[position : node.end_col_offset].decode()
        built[node] = Expression(*parts, _name(node, rest) if form == "column" else rest, form=form)
    return built[root]


def _shape(node: ast.expr) -> tuple[Form, list[ast.expr]]:
    """A node's form, and its operands as they follow each other in the text."""
    match node:
        case ast.Name() | ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str())]):
            return "column", []
        case ast.Constant(value=value) | ast.UnaryOp(ast.USub(), ast.Constant(value=value)):
            return "..." if value is ... else "constant", []
        case ast.Call(func=ast.Name(id=function), args=arguments):
            return "missing" if function == "missing" else "other", arguments
        case ast.Tuple(elts=members):
            return "list", members
        case ast.IfExp():
            return "if", [node.body, node.test, node.orelse]
        case ast.Compare(ops=[ast.Lt(), ast.LtE()]):
            return "range", [node.left, *node.comparators]
        case ast.Compare(left, [op], [right]) | ast.BinOp(left, op, right):
            return _FORMS.get(type(op), "other"), [left, right]
        case ast.BoolOp(op, operands):
            return _FORMS[type(op)], operands
        case ast.UnaryOp(op, operand):
            return _FORMS.get(type(op), "other"), [operand]
    return "other", []


def _name(node: ast.expr, written: str) -> Text:
    if isinstance(node, ast.Call):
        return column_name(ast.literal_eval(node.args[0]), written)
    return Placeholder(written) if _PLACEHOLDER.match(written) else column_name(written, written)

"""Rule text to nodes. The text is read with `ast` and never executed."""

import ast
import math
import warnings
from itertools import pairwise

from proxylens.errors import InputError
from proxylens.program.rules.nodes import Literal, Node, build, column, const

MAX_CHARACTERS = 1_000_000
MAX_SIZE = 20_000
MAX_DEPTH = 1_000

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "neg",
    ast.Add: "+",
    ast.Mult: "*",
    ast.Div: "/",
}
_ALLOWED = (
    'A rule may hold numbers, strings, column names, col("any name"), + - * /, comparisons, in, '
    "and, or, not, `a if c else b` and missing(x)."
)


def parse(text: str) -> Node:
    """The root of a rule. Raises InputError, with the line, for text that is no rule."""
    # The brackets let a rule run over several lines, indented in any way.
    source = f"(\n{text}\n)"
    built: dict[ast.AST, Node] = {}
    order = [_syntax_tree(source)]
    try:
        depths = [1]
        for item, depth in zip(order, depths, strict=False):
            order.extend(operands := _operands(item))
            depths += [depth + 1] * len(operands)
        if len(order) > MAX_SIZE or depths[-1] > MAX_DEPTH:
            raise InputError(
                f"The rule has {len(order):,} parts, nested {depths[-1]:,} deep. The limits are "
                f"{MAX_SIZE:,} and {MAX_DEPTH:,}."
            )
        for item in reversed(order):
            built[item] = _convert(item, [built[operand] for operand in _operands(item)])
    except _NotAllowedError as error:
        found = error.args[0]
        shown = (ast.get_source_segment(source, found) or "")[:80]
        raise InputError(
            f"Line {max(found.lineno - 1, 1)} of the rule has `{shown}`, which is not allowed. "
            f"{_ALLOWED}"
        ) from None
    # A chain such as `a < b < c` uses its middle twice, so nested chains can double at each level.
    if built[order[0]].size > 2 * MAX_SIZE:
        raise InputError(f"Written out in full, the rule is past the limit of {MAX_SIZE:,} parts.")
    return built[order[0]]


class _NotAllowedError(Exception):
    pass


def _syntax_tree(source: str) -> ast.expr:
    if len(source) > MAX_CHARACTERS:
        raise InputError(f"The rule is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        line = min(max((error.lineno or 2) - 1, 1), source.count("\n") - 1)
        raise InputError(f"Line {line} of the rule cannot be read: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise InputError("The rule is nested too deeply to read.") from None
    except ValueError as error:
        raise InputError(f"The rule cannot be read: {error}.") from None
    if isinstance(body, ast.Tuple) and not body.elts:
        raise InputError("The rule is empty.")
    return body


def _operands(item: ast.expr) -> list[ast.expr]:
    match item:
        case ast.IfExp():
            return [item.test, item.body, item.orelse]
        case ast.BoolOp():
            return item.values
        case ast.UnaryOp():
            return [item.operand]
        case ast.BinOp():
            return [item.left, item.right]
        case ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return [item.left]
        case ast.Compare():
            return [item.left, *item.comparators]
        case ast.Call(func=ast.Name(id="missing"), args=[operand], keywords=[]):
            return [operand]
    return []


def _convert(item: ast.expr, args: list[Node]) -> Node:
    """The node for one item of Python's syntax, given those of its operands."""
    match item:
        case ast.Constant():
            return const(_literal(item))
        case ast.Name():
            return column(item.id)
        case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(str(name))], keywords=[]):
            return column(name)
        case ast.Call(func=ast.Name(id="missing")) if args:
            return build("missing", *args)
        case ast.IfExp():
            return build("if", *args)
        case ast.UnaryOp(op=ast.UAdd()):
            return args[0]
        case ast.BinOp(op=ast.Sub()):
            return build("+", args[0], build("neg", args[1]))
        case ast.BoolOp() | ast.UnaryOp() | ast.BinOp() if type(item.op) in _OPERATORS:
            return build(_OPERATORS[type(item.op)], *args)
        case ast.Compare(
            ops=[ast.In() | ast.NotIn() as op],
            comparators=[ast.Tuple(elts=members) | ast.List(elts=members) | ast.Set(elts=members)],
        ):
            return build(_OPERATORS[type(op)], *args, value=tuple(map(_literal, members)))
        case ast.Compare() if not any(
            isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot) for op in item.ops
        ):
            links = zip(item.ops, pairwise(args), strict=True)
            return build("and", *(build(_OPERATORS[type(op)], *pair) for op, pair in links))
    raise _NotAllowedError(item)


def _literal(item: ast.expr) -> Literal:
    match item:
        case ast.Constant(str(text)):
            return text
        case ast.Constant(int(number) | float(number)) if number < 1e308 and math.isfinite(number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(int() | float()) as operand):
            return -_literal(operand)  # type: ignore[operator]
    raise _NotAllowedError(item)

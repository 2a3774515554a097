"""The definitions, in plain Python over all pairs of rows. Nothing here uses proxylens."""

import ast
import math
from collections import Counter
from itertools import product


def entropy(values):
    return -sum(c / len(values) * math.log(c / len(values)) for c in Counter(values).values())


def nmi(xs, zs):
    joint = entropy(list(zip(xs, zs, strict=True)))
    return (entropy(xs) + entropy(zs) - joint) / joint


def association(xs, zs):
    """For numbers and conditions."""
    pieces = [[x > cut for x in xs] for cut in set(xs)] + [xs] * (len(set(xs)) <= 32)
    large = [group for group, size in Counter(zs).items() if size >= 30]
    views = [zs, *([z == group for z in zs] for group in large)]
    return max(nmi(piece, view) for piece, view in product(pieces, views))


def influence(decide, values, groups):
    """`decide(i, value)` is row i's decision when the piece has that value. Overall and by group."""
    rows, counts = range(len(values)), Counter(values)
    changed = [
        sum(count for value, count in counts.items() if decide(i, value) != decide(i, values[i]))
        / len(values)
        for i in rows
    ]
    by_group = [
        sum(changed[i] for i in rows if groups[i] == group) / size
        for group, size in Counter(groups).items()
        if size >= 30 and group is not None
    ]
    return sum(changed) / len(values), max(by_group, default=0.0)


def evaluate(text, row, **more):
    return eval(text, {"missing": math.isnan}, {**row, **more})


def cut_tree(rule, targets):
    """The rule with the nodes at these positions of `ast.walk` replaced by the name `hole`."""
    tree = ast.parse(rule, mode="eval")
    chosen = [node for i, node in enumerate(ast.walk(tree)) if i in targets]

    class Cutter(ast.NodeTransformer):
        def visit(self, node):
            return (
                ast.Name("hole", ast.Load())
                if any(node is c for c in chosen)
                else self.generic_visit(node)
            )

    return ast.fix_missing_locations(Cutter().visit(tree))


def pieces(rule):
    """Each operation that reads a column, as (position in `ast.walk`, text)."""

    def reads(node):
        return any(isinstance(n, ast.Name) for n in ast.walk(node))

    def terms(node):
        adds = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)
        return terms(node.left) + terms(node.right) if adds else [node]

    kinds = (ast.IfExp, ast.Compare, ast.BoolOp, ast.BinOp, ast.UnaryOp)
    # A constant changes no measure of a sum, so groupings with and without it are one piece.
    return [
        (i, ast.unparse(node))
        for i, node in enumerate(ast.walk(ast.parse(rule, mode="eval")))
        if isinstance(node, kinds) and all(map(reads, terms(node)))
    ]


def rule_influence(rule, targets, text, rows, groups):
    context = compile(cut_tree(rule, targets), "rule", "eval")
    values = [evaluate(text, row) for row in rows]
    return influence(lambda i, value: evaluate(context, rows[i], hole=value), values, groups)

"""Random rules, ensembles and tables. Numbers are binary fractions, so no sum is rounded."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from proxylens.program import Cutoff, Ensemble, Features, Inputs, Scorer, Tree
from proxylens.tables import Column

COLUMNS = ["a", "b", "c", "d"]
seeds = st.integers(0, 2**31)


def random_table(seed, rows=None, gaps=False):
    """`a` and `b` lean toward the group `z`. `d` has many values."""
    random = np.random.default_rng(seed)
    rows = rows or int(random.choice([12, 45, 100]))
    z = np.append([0, 1], random.choice(3, rows - 2, p=[0.5, 0.4, 0.1]))
    frame = pd.DataFrame(
        {
            "a": np.where(random.random(rows) < 0.75, z, random.integers(0, 4, rows)),
            "b": (z + random.integers(0, 3, rows)) % 4,
            "c": random.integers(0, 4, rows),
            "d": random.integers(0, 256, rows) / 64,
        },
        dtype=float,
    )
    return (frame.mask(random.random(frame.shape) < 0.1) if gaps else frame).assign(z=z)


def random_rule(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    def condition(depth):
        kind = (
            pick("simple", "simple", "simple", "compare", "both", "not", "in")
            if depth
            else "simple"
        )
        if kind == "simple":
            return f"{pick(*COLUMNS)} <= {pick(0.5, 1.5)}"
        if kind == "compare":
            return f"({number(depth - 1)}) {pick('<', '>=', '==')} ({number(depth - 1)})"
        if kind == "both":
            return f"({condition(depth - 1)}) {pick('and', 'or')} ({condition(depth - 1)})"
        return f"not ({condition(depth - 1)})" if kind == "not" else f"{pick('a', 'c')} in (0, 3)"

    def number(depth):
        kind = (
            pick("if", "if", "sum", "product", "term")
            if depth
            else pick("term", "constant", "column")
        )
        if kind == "if":
            return f"({number(depth - 1)}) if ({condition(depth - 1)}) else ({number(depth - 1)})"
        if kind in ("sum", "product"):
            return f"({number(depth - 1)}) {'+' if kind == 'sum' else '*'} ({number(depth - 1)})"
        return {
            "term": f"{pick(0.5, 2)} * {pick(*COLUMNS)}",
            "constant": pick("1", "2.5"),
            "column": pick(*COLUMNS),
        }[kind]

    def decision(depth):
        if not depth or random.random() < 0.15:
            return pick("0", "1")
        return f"({decision(depth - 1)}) if ({condition(2)}) else ({decision(depth - 1)})"

    if random.random() < 0.4:
        return f"1 if ({number(2)}) + ({number(1)}) + ({number(1)}) > {pick(3, 5)} else 0"
    return f"({decision(2)}) if ({condition(2)}) else ({decision(2)})"


def random_trees(seed):
    """Small trees that often repeat a guard, even under itself, and a branch."""
    random = np.random.default_rng(seed)
    values = [[-1.0, 1.0], [-1.5, -0.25, 0.0, 0.5, 1.25, 2.0]][random.integers(2)]
    trees = []
    for _ in range(random.choice([1, 2, 3, 5])):
        nodes, sets, todo = [], {}, [0]
        while len(nodes) < len(todo):
            depth, feature = todo[len(nodes)], int(random.integers(4))
            if depth >= 3 or (depth and random.random() < 0.3):
                nodes.append((-1, -1, -1, 0.0, False, random.choice(values)))
                continue
            if feature == 2 and random.random() < 0.7:
                sets[len(nodes)] = np.flatnonzero(random.random(4) < 0.5)
            nodes.append(
                (
                    len(todo),
                    len(todo) + 1,
                    feature,
                    random.choice([0.5, 1.5, 1.75]),
                    random.random() < 0.3,
                    0.0,
                )
            )
            todo += [depth + 1] * 2
        trees.append(Tree(*map(np.array, zip(*nodes, strict=True)), sets))
    return trees


def as_program(trees, inclusive=False):
    inputs = Inputs(
        tuple(Column(name, "number") for name in COLUMNS),
        tuple((name,) for name in COLUMNS),
        lambda frame: Features(frame[COLUMNS].to_numpy(float)),
    )
    return Scorer(inputs, Ensemble.of(trees), Cutoff((0, 1), "logit", 0.0, inclusive))


def as_rule(trees, inclusive=False):
    def text(tree, node):
        if tree.left[node] < 0:
            return str(tree.value[node])
        name = COLUMNS[tree.feature[node]]
        test = f"{name} <= {tree.threshold[node]}"
        if node in tree.categories:
            test = f"{name} in {tuple(tree.categories[node].tolist())}"
        test += f" or missing({name})" if tree.missing_left[node] else ""
        return f"({text(tree, tree.left[node])} if {test} else {text(tree, tree.right[node])})"

    return (
        f"1 if {' + '.join(text(tree, 0) for tree in trees)} {'>=' if inclusive else '>'} 0 else 0"
    )

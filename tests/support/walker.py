"""Trees walked row by row, as a check on the kernels; and a search's context for a small table."""

import math
from dataclasses import replace

import brute
import numpy as np
from strategies import COLUMNS, as_program, random_trees

from proxylens.groups.reading import read_population
from proxylens.measures.context import Brief
from proxylens.measures.criteria import Criteria
from proxylens.measures.rows import HeldRows
from proxylens.program import Choice, Ensemble, Quantity
from proxylens.tables import Column, load_table


def context_for(program, table, epsilon=0.0, delta=0.0, protected="z"):
    loaded = load_table(table, [Column(name) for name in table])
    rows = HeldRows(program.run(loaded.frame), read_population(protected, loaded))
    return Brief(Criteria(epsilon, delta, "robust")).context(program, rows)


def random_model(seed, head):
    """Random trees, and their program for "two classes", "many classes" or a "regression"."""
    if head == "two classes":
        return random_trees(seed), as_program(random_trees(seed))
    trees, random = random_trees(seed) + random_trees(seed + 1)[:1], np.random.default_rng(seed)
    if many := head == "many classes":
        trees = [replace(t, value=random.integers(0, 3, (len(t.left), 3)) / 2) for t in trees]
    deciding = Choice((0, 1, 2), "margin") if many else Quantity()
    return trees, replace(as_program(random_trees(0)), body=Ensemble.of(trees), head=deciding)


class Walker:
    def __init__(self, trees, table, inclusive):
        self.trees, self.inclusive = trees, inclusive
        self.rows, self.groups = table[COLUMNS].to_numpy().tolist(), table["z"].tolist()
        self.body = as_program(trees).body

    def places(self, nodes):
        return [(int(self.body.tree[v]), int(self.body.origin[v])) for v in nodes]

    def left(self, place, row):
        tree, node = self.trees[place[0]], place[1]
        x = row[tree.feature[node]]
        if math.isnan(x):
            return bool(tree.missing_left[node])
        return bool(
            x in tree.categories[node] if node in tree.categories else x <= tree.threshold[node]
        )

    def value(self, place, row, answers=(), values=()):
        tree = self.trees[place[0]]
        while tree.left[place[1]] >= 0 and place not in values:
            left = answers[place] if place in answers else self.left(place, row)
            place = place[0], int((tree.left if left else tree.right)[place[1]])
        return values[place] if place in values else tree.value[place[1]]

    def decide(self, row, answers=(), values=()):
        score = sum(self.value((t, 0), row, answers, values) for t in range(len(self.trees)))
        return score >= 0 if self.inclusive else score > 0

    def guards(self, places):
        answers = [tuple(self.left(place, row) for place in places) for row in self.rows]
        return answers, lambda i, given: self.decide(
            self.rows[i], dict(zip(places, given, strict=True))
        )

    def piece(self, candidate):
        """A candidate's value in each row, and a row's decision given another value."""
        kind, rows = candidate.piece.kind, self.rows
        if kind == "joint":
            return self.guards(self.places(np.concatenate([m.site for m in candidate.members])))
        if kind == "model":
            return [self.decide(row) for row in rows], lambda i, given: given
        if kind == "column":
            feature = COLUMNS.index(candidate.piece.columns[0])
            return self.guards(self.places(np.flatnonzero(self.body.feature == feature)))
        places = self.places(candidate.site)
        if kind == "guard":
            return self.guards(places)
        if kind == "sum":
            given = lambda v: dict.fromkeys(places, 0) | {places[0]: v}  # noqa: E731
            values = [sum(self.value(place, row) for place in places) for row in rows]
            return values, lambda i, v: self.decide(rows[i], values=given(v))
        values = [self.value(places[0], row) for row in rows]
        if len(self.trees) == 1:
            values = [1.0 if (v >= 0 if self.inclusive else v > 0) else -1.0 for v in values]
        return values, lambda i, v: self.decide(rows[i], values=dict.fromkeys(places, v))

    def influence(self, values, decide):
        return brute.influence(decide, values, self.groups)


class Outputs(Walker):
    """Walks trees with several scores, or one that is the output."""

    def decide(self, row, answers=(), values=()):
        score = sum(
            np.array(self.value((t, 0), row, answers, values)) for t in range(len(self.trees))
        )
        return int(score.argmax()) if score.ndim else float(score)

    def value(self, place, row, answers=(), values=()):
        found = super().value(place, row, answers, values)
        return tuple(found) if np.ndim(found) else found

    def piece(self, candidate):
        if candidate.piece.kind != "sum":
            return super().piece(candidate)
        places = self.places(candidate.site)
        sums = [sum(np.array(self.value(place, row)) for place in places) for row in self.rows]
        values = [tuple(one) if one.ndim else float(one) for one in sums]
        given = lambda v: dict.fromkeys(places, 0) | {places[0]: v}  # noqa: E731
        return values, lambda i, v: self.decide(self.rows[i], values=given(v))

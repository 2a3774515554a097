"""Swaps in a rule: only the pieces that read the swapped columns are worked out again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from proxylens.program import Rule, RuleRun, Run
from proxylens.program.rules.evaluate import Evaluator
from proxylens.program.rules.holes import Hole, OpenRule
from proxylens.program.rules.nodes import Node, Place


def open_rule(rule: Rule, run: RuleRun) -> OpenRule:
    """The rule without its threshold, which is exact wherever that or an outcome depends on it."""
    points = run.levels if rule.threshold is None else np.array([rule.threshold])
    return OpenRule(rule.root, run.evaluator, points)


def in_rule(
    rule: Rule, run: RuleRun, opened: OpenRule, names: Sequence[str]
) -> Callable[[np.ndarray, np.ndarray], Run]:
    """From the numbers of some rows, and of a donor for each, to their run. It has no frame."""
    swapped, blank = frozenset(names), pd.DataFrame()
    if rule.threshold is None and not run.outcomes:
        rule = replace(rule, regression=True)

    def mix(rows: np.ndarray, donors: np.ndarray) -> Run:
        mixed = _Mixed(opened, swapped, rows, donors)
        return rule.run_with(mixed, blank).with_outcomes(run.outcomes)

    return mix


class _Mixed(Evaluator):
    """The evaluator of some rows that take some columns from donors."""

    def __init__(
        self, rule: OpenRule, names: frozenset[str], rows: np.ndarray, donors: np.ndarray
    ) -> None:
        vars(self).update(vars(rule.evaluator), rows=len(rows))
        self._rule, self._names, self._rows, self._donors = rule, names, rows, donors

    def values(self, root: Node) -> np.ndarray:
        holes = _uses(root, self._names)
        if not holes:
            return self._rule.values(root)[self._rows]
        lent = {hole.node.key: self._rule.values(hole.node)[self._donors] for hole in holes}
        return self._rule.edited(root).filler(holes, self._rows)(*(lent[h.node.key] for h in holes))


def _uses(root: Node, names: frozenset[str]) -> list[Hole]:
    """The largest pieces that read nothing but these columns."""
    found: list[Hole] = []
    stack: list[tuple[Place, Node]] = [((), root)]
    while stack:
        place, node = stack.pop()
        if node.columns and node.columns <= names:
            found.append(Hole(place, node))
        else:
            reading = (i for i, arg in enumerate(node.args) if not arg.columns.isdisjoint(names))
            stack.extend(((*place, i), node.args[i]) for i in reading)
    return found

"""The values and the influences of a rule's pieces."""

from collections.abc import Sequence

import numpy as np

from proxylens.measures.context import SearchContext
from proxylens.measures.distribution import Distribution
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe
from proxylens.measures.sampling import Swap
from proxylens.measures.swaps import swap_influence
from proxylens.program import Rule, RuleRun
from proxylens.program.rules.holes import Hole, OpenRule
from proxylens.program.rules.nodes import ORDERINGS, Node, const, path_to

_EXACT_PAIRS = 20_000_000
_EFFECT_PAIRS = 20_000_000
_FEW_PATTERNS = 32


def decision_root(rule: Rule) -> Node:
    """The rule with its threshold, if it has one, written in."""
    return rule.root if rule.threshold is None else Node(">=", (rule.root, const(rule.threshold)))


class RuleReader(Reader):
    program: Rule
    run: RuleRun

    def __init__(self, context: SearchContext, edited: OpenRule | None = None) -> None:
        """With `edited`, that is read in place of the context's own rule."""
        super().__init__(context)
        self.rule = edited or OpenRule(
            decision_root(self.program), self.run.evaluator, self.run.levels
        )

    def _values(self, node: Node, run: RuleRun) -> np.ndarray:
        return self.rule.values(node) if run is self.run else run.evaluator.values(node)

    def values(self, node: Node) -> Values:
        return Values.of(self._values, node, number=not self.run.evaluator.is_text(node))

    def swap(self, holes: Sequence[Hole], run: RuleRun) -> Swap:
        """These holes together."""
        rule, nodes = self.rule, {hole.node.key: hole.node for hole in holes}
        values = [rule.values(node) for node in nodes.values()]

        def decide(rows: np.ndarray, lent: np.ndarray) -> np.ndarray:
            return rule.decisions(rule.filler(holes, rows)(*self._given(holes, lent)))

        return Swap(
            lambda rows: np.transpose([one[rows] for one in values]),
            decide,
            lambda: rule.patterns(list(nodes.values())),
            rule.reaching([hole.place for hole in holes]),
        )

    def _given(self, holes: Sequence[Hole], lent: np.ndarray) -> list[np.ndarray]:
        """What a swap has lent, shape (rows, distinct pieces), for each hole and in its own type."""
        nodes = {hole.node.key: hole.node for hole in holes}
        typed = {
            key: column.astype(self.rule.values(node).dtype)
            for (key, node), column in zip(nodes.items(), lent.T, strict=True)
        }
        return [typed[hole.node.key] for hole in holes]

    def effects(self, holes: Sequence[Hole], lent: np.ndarray) -> np.ndarray:
        """Shape (lent,): the rule's mean value when everyone is given each of the values."""
        rows = self.rows.even_rows
        fill = self.rule.filler(holes, rows[:: 1 + len(rows) * len(lent) // _EFFECT_PAIRS])
        given = zip(*self._given(holes, lent), strict=True)
        return np.array([np.nan_to_num(fill(*one) * 1.0).mean() for one in given])

    def count_reaching(self, holes: Sequence[Hole]) -> np.ndarray:
        """As `changes_by_group`, if every row that comes to any of the holes were changed."""
        rows = self.rule.reaching([hole.place for hole in holes])
        return self.changes_by_group(np.ones(len(rows)), np.ones(len(rows)), rows)

    def influence(self, holes: Sequence[Hole]) -> Influence:
        """The influence of filling all the holes from one other row."""
        context, hole = self.context, holes[0]
        alone = len(holes) == 1 and not hole.node.is_condition
        if alone and not context.total(RuleReader._has_several_steps, self, hole):
            donors = self.values(hole.node).distribution()
            if len(donors.points) > _FEW_PATTERNS:
                return context.influence(context.total(RuleReader._bisect, self, hole, donors))
        return swap_influence(self, Recipe.of(self.swap, holes), _EXACT_PAIRS, _FEW_PATTERNS)

    def _has_several_steps(self, hole: Hole) -> bool:
        """Whether some row's decision may change more than once as the piece's value rises."""
        values, nodes = self.rule.values, path_to(self.rule.root, hole.place)
        for node, step in zip(nodes[-2::-1], hole.place[::-1], strict=True):
            if node.op in ORDERINGS:
                return False
            # Times infinity or over zero, the values of one sign become infinite and zero NaN.
            others = (values(arg) for i, arg in enumerate(node.args) if i != step)
            if node.op == "*" and any(np.isinf(other).any() for other in others):
                return True
            if node.op == "/" and (step or not values(node.args[1]).all()):
                return True
            if node.op not in ("+", "neg", "*", "/", "if"):
                return True
        return True

    def _bisect(self, hole: Hole, donors: Distribution) -> np.ndarray:
        """As `changes_by_group`, by finding the one value at which each row's decision changes."""
        rule, rows = self.rule, self.rule.reaching([hole.place])
        fill, finite = rule.filler([hole], rows), np.isfinite(donors.points)
        ordered, between = donors.points[finite], donors.between[finite]
        running = np.cumsum(donors.at[finite] + between)
        low, high = np.zeros(len(rows), int), np.full(len(rows), len(ordered) - 1)
        first, last = rule.decisions(fill(ordered[low])), rule.decisions(fill(ordered[high]))
        for _ in range(len(ordered).bit_length()):
            middle = (low + high + 1) // 2
            same = rule.decisions(fill(ordered[middle])) == first
            low, high = np.where(same, middle, low), np.where(same, high, middle - 1)
        # The step lies somewhere among the donors between this point and the next.
        unsure = between[low] / 2
        spans = [(first, running[low] - unsure), (last, running[-1] - running[low] + unsure)]
        for odd, count in zip(donors.points[~finite], donors.at[~finite], strict=True):
            spans.append((rule.decisions(fill(np.full(len(rows), odd))), count))
        changed, gained = np.sum(
            [np.array(self.compare(rows, new)) * n for new, n in spans], axis=0
        )
        step = np.abs(np.subtract(*(self.compare(rows, new)[0] * 1.0 for new in (first, last))))
        return (
            self.changes_by_group(changed, gained, rows, unsure * step)
            / self.context.attribute.total
        )

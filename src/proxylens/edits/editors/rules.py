"""Edits of a rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from proxylens.edits.editors.base import Editor, Option, Remeasured, columns_removed, made_constant
from proxylens.measures.piece_values import decision_influence
from proxylens.program import Rule, RuleRun
from proxylens.program.rules.holes import Filler, Hole, OpenRule, outermost
from proxylens.program.rules.nodes import Node, Place, build, const, path_to, substitute, walk
from proxylens.program.rules.text import rule_text
from proxylens.searches.pieces import Candidate
from proxylens.searches.rules import Holes, RuleReader, RuleSearch
from proxylens.text import Text

_EVERY_VALUE = 256
_QUANTILES = 64


class RuleEditor(Editor[Holes]):
    search: RuleSearch
    program: Rule
    run: RuleRun

    def editable(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if name in self.program.root.columns]

    def _opened(self, root: Node) -> OpenRule:
        return self.search.reader.rule.edited(root)

    def _option(self, holes: Sequence[Hole], words: Text | None = None) -> Option[Holes]:
        """Each hole in turn gets its best constant. Until the edit is kept, nodes keep their places."""
        root = self.search.root
        for hole in holes:
            constant = self._best_constant(root, hole)
            root = substitute(root, _filled(hole, constant))
        rule = self._opened(root)
        value = rule_text(constant) if len(holes) == 1 else None
        return Option(
            words or made_constant(self.search.text(holes[0].node), len(holes), value),
            float(self._correct(rule.values(root)[self.goal.fit], self.goal.fit).mean()),
            sum(hole.node.size for hole in holes),
            lambda: self._finished(root),
            lambda candidate: self._remeasured(rule, candidate),
        )

    def _correct(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Shape (rows,): the merit of the rule's value for each of `rows`."""
        if not (outcomes := self.goal.original.outcomes):
            return self.goal.merits(np.broadcast_to(values, len(rows)).astype(float), rows)
        # An edit can remove a word from the rule, and then no value is that outcome.
        codes = np.array(
            [*(self.run.evaluator.encode(outcome) for outcome in outcomes), np.nan], float
        )
        return values == codes[self.goal.truth[rows]]

    def _best_constant(self, root: Node, hole: Hole) -> Node:
        """Of the piece's own values, the one that does best. Among equals, the most usual."""
        rule = self._opened(root)
        values = rule.values(hole.node)
        rows = self.goal.fit[np.isin(self.goal.fit, rule.reaching([hole.place]))]
        taken = next(
            (v[np.isfinite(v)] for v in (values[rows], values) if np.isfinite(v).any()), np.zeros(1)
        )
        options, counts = np.unique(taken, return_counts=True)
        if len(options) > _EVERY_VALUE:
            options = np.quantile(taken, np.linspace(0, 1, _QUANTILES), method="nearest")
            counts = -np.abs(np.arange(_QUANTILES) - _QUANTILES // 2)
        fill = Filler(rule, [hole], rows)
        correct = [self._correct(fill(option), rows).sum() for option in options]
        best = options[max(range(len(options)), key=lambda i: (correct[i], counts[i]))]
        return const(self.run.evaluator.decode(best, self.run.evaluator.is_text(hole.node)))

    def _remeasured(self, rule: OpenRule, candidate: Candidate[Holes]) -> Remeasured | None:
        moved = [_moved(hole, rule.root) for hole in self._holes(candidate)]
        if not (holes := [hole for hole in moved if hole and hole.node.columns]):
            return None
        context = self.context.deciding(rule.decisions(rule.values(rule.root)))
        if candidate.piece.kind == "model":
            counted = self.search.reader.values(rule.root).tally()
            return Remeasured(context.associate(counted)[0], lambda: decision_influence(context))
        associations = context.associate(
            *(self.search.reader.values(hole.node).tally() for hole in holes)
        )
        strongest = max(associations, key=context.criteria.level)
        return Remeasured(strongest, lambda: RuleReader(context, rule).influence(holes))

    def _holes(self, candidate: Candidate[Holes]) -> Sequence[Hole]:
        return candidate.site or self._holes_of_model()

    def _finished(self, root: Node) -> Rule:
        edited = root if self.program.threshold is None else root.args[0]
        return replace(self.program, root=self._simplified(edited))

    def _simplified(self, edited: Node) -> Node:
        """Fold the new constants into the operations above them. The rest stays as it was written."""
        untouched = {id(node) for _, node in walk(self.program.root)}
        done: dict[int, Node] = {}
        for _, node in reversed(list(walk(edited))):
            fresh = id(node) not in untouched and node.args
            done[id(node)] = (
                self._folded(node, [done[id(arg)] for arg in node.args]) if fresh else node
            )
        return done[id(edited)]

    def _folded(self, node: Node, args: list[Node]) -> Node:
        """The node with new arguments, and without what their constants make needless."""
        evaluator = self.run.evaluator
        if node.op == "if" and (args[0].op == "const" or args[1].key == args[2].key):
            return args[1] if args[0].op != "const" or args[0].value else args[2]
        if node.op in ("and", "or"):
            if any(arg.op == "const" and arg.value == (node.op == "or") for arg in args):
                return const(node.op == "or")
            args = [arg for arg in args if arg.op != "const"] or args[:1]
        elif node.op == "+":
            # A lone condition would give True where the sum gave 1.
            kept = [arg for arg in args if arg.op != "const" or arg.value]
            args = kept if len(kept) > 1 or (kept and not kept[0].is_condition) else args
        node = build(node.op, *args, value=node.value)
        if not node.columns and node.args and np.isfinite(value := evaluator.values(node)[0]):
            return const(evaluator.decode(value, evaluator.is_text(node)))
        return node

    def without_columns(self, names: Sequence[str]) -> Option[Holes]:
        # Each use reads its column alone, so none lies inside another column's.
        holes = [hole for name in names for hole in self.search.uses(name)]
        holes = [hole for hole in holes if hole.place] or self._holes_of_model()
        return self._option(holes, columns_removed(names, len(holes), "place"))

    def _holes_of_model(self) -> list[Hole]:
        return [Hole(() if self.program.threshold is None else (0,), self.program.root)]

    def without(self, candidate: Candidate[Holes]) -> Option[Holes]:
        return self._option(outermost(self._holes(candidate)))

    def local_options(self, witness: Candidate[Holes]) -> Iterator[Option[Holes]]:
        holes = self._holes(witness)
        inside: dict[tuple[bytes, int], list[Hole]] = {}
        for hole in holes:
            seen: dict[bytes, int] = {}
            for inner in _sub_pieces(hole):
                seen[inner.node.key] = seen.get(inner.node.key, -1) + 1
                inside.setdefault((inner.node.key, seen[inner.node.key]), []).append(inner)
        yield from map(self._option, inside.values())
        for hole in holes:
            parent = path_to(self.search.root, hole.place[:-1])[-1]
            if hole.place and not hole.args and parent.op == "if" and hole.place[-1] == 0:
                branches = _sub_pieces(Hole(hole.place[:-1], parent))
                yield from (self._option([b]) for b in branches if b.place[len(hole.place) - 1])


def _sub_pieces(hole: Hole) -> Iterator[Hole]:
    """Everything inside a hole that reads a column."""
    for step, arg in zip(hole.args or range(len(hole.node.args)), hole.node.args, strict=True):
        yield from (
            Hole((*hole.place, step, *place), node) for place, node in walk(arg) if node.columns
        )


def _filled(hole: Hole, constant: Node) -> dict[Place, Node]:
    """What goes where. Of several arguments, the first takes the constant and the others drop out."""
    if hole.args is None:
        return {hole.place: constant}
    neutral = const({"+": 0, "and": True, "or": False}[hole.node.op])
    return {(*hole.place, arg): neutral if i else constant for i, arg in enumerate(hole.args)}


def _moved(hole: Hole, root: Node) -> Hole | None:
    """The same hole in an edited rule, unless a constant has replaced something above it."""
    node = root
    for step in hole.place:
        if not node.args:
            return None
        node = node.args[step]
    if hole.args and node.args:
        return Hole(hole.place, Node(node.op, tuple(node.args[i] for i in hole.args)), hole.args)
    return Hole(hole.place, node)

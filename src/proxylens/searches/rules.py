"""The candidates of a rule, and their values in a block of rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proxylens.measures.association import FEW_VALUES
from proxylens.measures.context import SearchContext
from proxylens.measures.distribution import Distribution
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader, Recipe
from proxylens.measures.swaps import Swap, count_donors, swap_influence
from proxylens.program import Rule, RuleRun
from proxylens.program.rules.holes import Filler, Hole, OpenRule, outermost
from proxylens.program.rules.nodes import (
    ASSOCIATIVE,
    ORDERINGS,
    Node,
    Place,
    column,
    const,
    path_to,
    walk,
)
from proxylens.program.rules.text import rule_text
from proxylens.searches.base import PieceSearch
from proxylens.searches.columns import cell_column, raw_column
from proxylens.searches.pieces import EVERYWHERE, Candidate, Kind, Piece, identify, piece_of
from proxylens.searches.subsets import (
    EVERY_SUBSET,
    Places,
    Subset,
    all_subsets,
    rivals,
    strongest_subset,
    term_subsets,
)
from proxylens.searches.wording import Describer
from proxylens.streams.blocks import MAX_ROWS

_EXACT_PAIRS = 20_000_000
_EFFECT_PAIRS = 20_000_000
_FEW_PATTERNS = 32
Holes = tuple[Hole, ...]
"""A candidate's site."""
_LISTED_PLACES = 4
"""Up to this many places, every subset is listed, and not only one that is a witness."""
_KINDS: dict[str, Kind] = {"if": "branch", "+": "sum"}


class RuleReader(Reader):
    program: Rule
    run: RuleRun

    def __init__(self, context: SearchContext, edited: OpenRule | None = None) -> None:
        """With `edited`, that is read in place of the context's own rule."""
        super().__init__(context)
        root, threshold = self.program.root, self.program.threshold
        if threshold is not None:
            root = Node(">=", (root, const(threshold)))
        self.rule = edited or OpenRule(root, self.run.evaluator, self.run.levels)

    def _values(self, node: Node, run: RuleRun) -> np.ndarray:
        return self.rule.values(node) if run is self.run else run.evaluator.values(node)

    def values(self, node: Node) -> Values:
        return Values.of(self._values, node, number=not self.run.evaluator.is_text(node))

    def swap(self, holes: Sequence[Hole], run: RuleRun) -> Swap:
        """These holes together."""
        rule, nodes = self.rule, {hole.node.key: hole.node for hole in holes}
        values = [rule.values(node) for node in nodes.values()]

        def decide(rows: np.ndarray, lent: np.ndarray) -> np.ndarray:
            return rule.decisions(Filler(rule, holes, rows)(*self._given(holes, lent)))

        return Swap(
            lambda rows: np.transpose([piece[rows] for piece in values]),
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
        rows = self.rows.mixed_even_rows[: 1 + _EFFECT_PAIRS // len(lent)]
        fill = Filler(self.rule, holes, np.sort(rows))
        given = zip(*self._given(holes, lent), strict=True)
        return np.array([np.nan_to_num(fill(*values) * 1.0).mean() for values in given])

    def count_reach(self, holes: Sequence[Hole]) -> np.ndarray:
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

    def at_subsets(self, holes: Sequence[Hole], subsets: Sequence[Subset]) -> list[Influence]:
        return self.context.each(self.influence, [[holes[i] for i in subset] for subset in subsets])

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
        fill, finite = Filler(rule, [hole], rows), np.isfinite(donors.points)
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
        moves = [np.array(self.compare(rows, new)) * count for new, count in spans]
        changed, gained = np.sum(moves, axis=0)
        step = np.abs(np.subtract(*(self.compare(rows, new)[0] * 1.0 for new in (first, last))))
        sums = self.changes_by_group(changed, gained, rows, unsure * step)
        return sums / self.context.attribute.total


class RuleSearch(PieceSearch[Holes]):
    reader: RuleReader

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.reader = RuleReader(context)
        self.root = self.reader.rule.root
        self.text = partial(rule_text, known={})

    def candidates(self) -> list[Candidate[Holes]]:
        """The decision, every distinct piece of the rule, and the columns."""
        context = self.context
        sums = [(p, node) for p, node in walk(self.root) if node.op in ASSOCIATIVE and node.columns]
        holes, grouping_rivals = self._holes(sums)

        def measured(key: bytes) -> list[Candidate[Holes]]:
            piece = replace(self._piece(holes[key][0]), parts=_parts(holes[key][0].node))
            if piece.kind == "sum":
                piece = replace(piece, rivals=2 * grouping_rivals.get(key, len(sums)))
            return self._at_places(piece, holes[key])

        names = tuple(sorted(self.root.columns))
        columns = names if self.criteria.beyond_syntax else ()
        found = context.together(
            lambda: [self.decision(self.text(self.root), names, self.root.key)],
            lambda: context.gathered(measured, list(holes), "Measuring pieces"),
            lambda: context.each(self._column, columns),
        )
        found[0].piece = replace(found[0].piece, parts=_parts(self.root))
        how = "measured at each place and at all"
        self.coverage.record("pieces of the rule", "full", how, len(holes))
        self.coverage.record("columns", "full", "measured", len(columns))
        return found

    def _holes(
        self, sums: list[tuple[Place, Node]]
    ) -> tuple[dict[bytes, list[Hole]], dict[bytes, float]]:
        """Each distinct piece's holes; and for a part of one of `sums`, its number of rivals."""
        holes: dict[bytes, list[Hole]] = {}
        for place, node in walk(self.root):
            if place and node.columns and node.op != "column":
                holes.setdefault(node.key, []).append(Hole(place, node))
        grouping_rivals: dict[bytes, float] = {}
        groupings = self.context.each(self._groupings, [node for _, node in sums])
        for (place, node), chosen in zip(sums, groupings, strict=True):
            for args, among in chosen:
                part = Node(node.op, tuple(node.args[i] for i in args))
                # Equal terms make equal groupings, which must not claim the same term twice.
                others = holes.setdefault(part.key, [])
                if not any(h.place == place and set(h.args or ()) & set(args) for h in others):
                    others.append(Hole(place, part, args))
                grouping_rivals[part.key] = among * len(sums)
        return holes, grouping_rivals

    def _piece(self, hole: Hole) -> Piece:
        node = hole.node
        kind = "sum" if hole.args else "guard" if node.is_condition else _KINDS.get(node.op, "term")
        values, columns = self.reader.values(node), tuple(sorted(node.columns))
        return piece_of(values, kind, self.text(node), columns, node.size, node.key)

    def _groupings(self, node: Node) -> list[tuple[Subset, float]]:
        """The sets of a sum's arguments to try, each with its number of rivals."""
        context, live = self.context, [i for i, arg in enumerate(node.args) if arg.columns]
        grouped: dict[object, list[int]] = {}
        for i in live:
            together = len(live) > EVERY_SUBSET and len(node.args[i].columns) == 1
            grouped.setdefault(node.args[i].columns if together else i, []).append(i)
        terms = list(grouped.values())
        values = [self.reader.values(Node(node.op, tuple(node.args[i] for i in t))) for t in terms]
        # Only a search among many terms asks which of them are associated.
        tallies = context.each(Values.tally, values) if len(terms) > EVERY_SUBSET else []
        associated = [self.criteria.associated(found) for found in context.associate(*tallies)]
        what = "sums of terms" if node.op == "+" else f"parts of an `{node.op}`"
        subsets: list[Subset] = [(i,) for i in range(len(terms))]
        subsets += term_subsets(self.reader, values, associated, what)
        chosen = {tuple(sorted(i for t in subset for i in terms[t])): subset for subset in subsets}
        return [
            (args, rivals(len(terms), len(subset)) * 2)
            for args, subset in chosen.items()
            if 1 < len(args) < len(node.args)
        ]

    def _at_places(self, piece: Piece, holes: list[Hole]) -> list[Candidate[Holes]]:
        """A piece at all its places, at each alone, and at the subsets of them that matter."""
        context, reader, count = self.context, self.reader, len(holes)

        def at(subset: Subset) -> Candidate[Holes]:
            site, listed = tuple(holes[i] for i in subset), ", ".join(str(i + 1) for i in subset)
            where = EVERYWHERE if len(subset) == count else f"place {listed} of {count}"
            return Candidate(piece, reader.influence(site), site, len(subset), where)

        places = Places(
            what="subsets of places",
            influential_already="the piece is influential already",
            ruled_out="too few rows reach them",
            bound=lambda: context.influence(context.total(RuleReader.count_reach, reader, holes)),
            strongest=partial(strongest_subset, reader, holes, count),
            at=at,
        )
        if count <= _LISTED_PLACES:
            if count > 2:
                self.coverage.record(places.what, "full", "every subset")
            return context.each(at, list(all_subsets(count)))[::-1]
        whole, *singles = context.each(at, [tuple(range(count)), *((i,) for i in range(count))])
        return [whole, *singles, *places.influential_subset(context, whole, singles)]

    def uses(self, name: str) -> list[Hole]:
        """For each use of a column, its guard, or else the largest term that reads it alone."""
        found = {}
        for place, node in walk(self.root):
            if node.op == "column" and node.value == name:
                nodes = path_to(self.root, place)
                while len(nodes) > 1 and not nodes[-1].is_condition and len(nodes[-2].columns) == 1:
                    nodes.pop()
                found[place[: len(nodes) - 1]] = nodes[-1]
        return outermost([Hole(place, node) for place, node in found.items()])

    def _column(self, name: str) -> Candidate[Holes]:
        """A column as the cells that its uses make, or as it stands if those are too many."""
        context, reader, holes = self.context, self.reader, self.uses(name)
        measured = reader.influence(holes)
        size = 1 + sum(hole.node.size for hole in holes)
        bare = any(hole.node.key == column(name).key for hole in holes)
        conditions = all(hole.node.is_condition for hole in holes)
        most = MAX_ROWS if conditions else FEW_VALUES
        recipe = Recipe.of(reader.swap, holes)
        cells = None if bare else context.total(count_donors, reader, recipe, most)
        if cells is None or cells.values is None:
            return replace(raw_column(reader, name, size, measured), places=len(holes))
        describer = Describer.of(name, reader.program, reader.run)
        cell = cells.find(reader.read(recipe).lend(describer.examples))
        piece = cell_column(
            context,
            name,
            size,
            cells.counts[:, :-1],
            context.on_sample(RuleReader.effects, reader, holes, cells.values),
            lambda holds: describer.condition(np.append(holds, False)[cell]),
        )
        return Candidate(piece, measured, places=len(holes))

    def joint(self, members: Sequence[Candidate[Holes]]) -> Influence:
        holes = [hole for member in members for hole in member.located]
        return self.reader.influence(outermost(holes))


def _parts(node: Node) -> tuple[str, ...]:
    return tuple(identify(False, arg.key) for arg in node.args if arg.args and arg.columns)

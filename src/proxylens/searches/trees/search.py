"""The candidates of a tree or a sum of trees."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from proxylens.kernels.ahead import compile_ahead
from proxylens.kernels.bitsets import GUARD
from proxylens.kernels.rowsets import BATCH
from proxylens.kernels.structure import upward
from proxylens.measures.association import Association, Tally, flipped, merged
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values, term_influence
from proxylens.program import Blend, Cutoff, Ensemble, Program, Scorer, TreeRun
from proxylens.program.cells import partition
from proxylens.searches.base import ScoreSearch
from proxylens.searches.columns import FULL_EFFORT, SCREENED, cell_column, raw_column
from proxylens.searches.pieces import (
    TRUE,
    Candidate,
    Counted,
    Piece,
    columns_of,
    identify,
    measured_together,
    measurer,
)
from proxylens.searches.subsets import (
    EVERY_SUBSET,
    UNASSOCIATED,
    Places,
    Subset,
    all_subsets,
    rivals,
)
from proxylens.searches.trees.cutoff_engine import CutoffEngine
from proxylens.searches.trees.head_engine import HeadEngine
from proxylens.searches.trees.output_engine import OutputEngine
from proxylens.searches.wording import SCORE, TreeText
from proxylens.text import Expression

Nodes = np.ndarray
"""A candidate's site. For a sum, the roots of its trees."""
_OUT_OF_REACH = "too few rows reach them near enough to the cut-off"
_ONE_PLACE = "guards at one place"
_SOME_PLACES = "subsets of a guard's places"
_SHOWN_PLACES = 10
_FEW_SUMS = 60


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A forest's guards are so many that making them sets off full collections, which free nothing."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _engine_for(context: SearchContext) -> type[HeadEngine]:
    assert isinstance(context.program, Scorer)
    head = context.program.head
    if isinstance(head, Cutoff):
        return CutoffEngine
    return HeadEngine if isinstance(head, Blend) else OutputEngine


def compile_for(program: Program) -> None:
    """Before a program is first run: compile the kernels that its search will need, if they are many."""
    if (
        isinstance(program, Scorer)
        and program.kind is Ensemble
        and not isinstance(program.head, Blend)
    ):
        compile_ahead("cutoff" if isinstance(program.head, Cutoff) else "outputs")


def _at(engine: HeadEngine, piece: Piece, influence: Influence, nodes: Nodes) -> Candidate[Nodes]:
    """A piece at only some of its places."""
    tree, origin = engine.plan.tree, engine.trees.origin
    where = ", ".join(f"tree {tree[node]} node {origin[node]}" for node in nodes[:_SHOWN_PLACES])
    if len(nodes) > _SHOWN_PLACES:
        where += f" and {len(nodes) - _SHOWN_PLACES:,} more"
    return Candidate(piece, influence, nodes, len(nodes), where)


def _guard_association(engine: HeadEngine, node: int, shuffled: tuple[str, ...]) -> Association:
    """As `Piece.measure`. A forest has too many guards to make their `Values` beforehand."""
    return measurer(engine.context, Values.of(engine.goes_left, node).counter)(shuffled)


class TreeSearch(ScoreSearch[Nodes]):
    reader: HeadEngine

    def __init__(self, context: SearchContext, batch: int = BATCH) -> None:
        super().__init__(context)
        run = context.examples.run
        assert isinstance(run, TreeRun)
        self._has_cutoff = run.margins is not None
        self.reader = engine = _engine_for(context)(context, batch)
        with _without_collecting():
            self.text = context.examples.shared.once("text", lambda: TreeText(engine.program, run))
        self._trees, self._plan, self._layout = engine.trees, engine.plan, engine.layout
        self._columns = run.cells.columns
        self._column_of = np.append(self._layout.guard_column, -1)[self._layout.links[:, GUARD]]
        self.prints = upward(self._layout.links, engine.leaves, self.text.hashes)[-1]
        """Shape (nodes,): a hash of the subtree at each node."""

    def _inside(self) -> list[Candidate[Nodes]]:
        if not self.context.attribute.certain:
            how = "from bands of rows with much the same probabilities"
            self.coverage.record("branches and influences by estimated group", "partial", how)
        return self.context.together(self._parts_of_trees, self._whole_model)

    def _parts_of_trees(self) -> list[Candidate[Nodes]]:
        pieces = self._guard_pieces()
        detailed = np.array([self._worth_measuring(piece.association) for piece in pieces], bool)
        self.reader.prepare(detailed)
        return self.context.together(
            lambda: self._guards(pieces, detailed), self._branches, self._source_columns
        )

    def _worth_measuring(self, association: Association) -> bool:
        return self.context.small or self.criteria.associated(association)

    @_without_collecting()
    def _guard_pieces(self) -> list[Piece]:
        """A piece for each guard. Their associations follow from the rows in each cell."""
        context, engine, text = self.context, self.reader, self.text
        holds = engine.guard_counts[:, :-1]
        counts = np.stack([context.attribute.sizes[:-1] - holds, holds], axis=1)
        associations = context.associate(*(Tally(sides, False, True) for sides in counts))
        nodes = self._plan.places[self._plan.place_start[:-1]].tolist()
        sources = [columns_of([column.sources]) for column in self._columns]
        return [
            Piece(
                text.ids[guard],
                "guard",
                text.guards[guard],
                sources[column],
                1,
                flipped(associations[guard], text.opposite[guard]),
                partial(_guard_association, engine, nodes[guard]),
                TRUE,
            )
            for guard, column in enumerate(self._layout.guard_column.tolist())
        ]

    def _guards(self, pieces: list[Piece], detailed: np.ndarray) -> list[Candidate[Nodes]]:
        record, counts = self.coverage.record, np.diff(self._plan.place_start)
        measured = zip(pieces, self.reader.at_all_places(), self.reader.places, strict=False)
        found = [Candidate(piece, moved, nodes, len(nodes)) for piece, moved, nodes in measured]
        record("guards", "full", "measured at all their places together", len(found))
        record(_ONE_PLACE, "bound", UNASSOCIATED, counts[~detailed & (counts > 1)].sum())
        record(_SOME_PLACES, "bound", UNASSOCIATED, (~detailed & (counts > 2)).sum())
        several = np.flatnonzero(detailed & (counts > 1)).tolist()
        return found + self.context.gathered(
            lambda guard: self._at_some_places(guard, found[guard]), several, "Measuring places"
        )

    def _at_some_places(self, guard: int, whole: Candidate[Nodes]) -> list[Candidate[Nodes]]:
        """A guard at each of its places alone, and at a subset of them that is influential."""
        engine, record = self.reader, self.coverage.record
        bound = engine.subset_bound(guard)

        def at(subset: Subset) -> Candidate[Nodes]:
            chosen = engine.places[guard][list(subset)]
            return _at(engine, whole.piece, engine.at_places(guard, chosen), chosen)

        nodes, measured = engine.at_each_place(guard, bound)
        each = zip(measured, nodes[:, None], strict=True)
        singles = [_at(engine, whole.piece, influence, node) for influence, node in each]
        record(_ONE_PLACE, "full", "measured", len(nodes))
        record(_ONE_PLACE, "bound", _OUT_OF_REACH, whole.places - len(nodes))
        if whole.places == 2:
            return singles
        if not self.criteria.associated(whole.piece.association):
            record(_SOME_PLACES, "bound", UNASSOCIATED)
            return singles
        places = Places(
            what=_SOME_PLACES,
            influential_already="the guard is influential already",
            ruled_out="even the worst subset is under delta",
            bound=lambda: bound,
            strongest=partial(engine.strongest_subset, guard),
            at=at,
        )
        return singles + places.influential_subset(self.context, whole, singles)

    def _branches(self) -> list[Candidate[Nodes]]:
        engine, plan, record = self.reader, self._plan, self.coverage.record
        # The root of a lone tree is the model itself.
        is_branch = (plan.copies[plan.copy_start[:-1]] > 0) | (self._trees.tree_count > 1)
        branches = engine.branches(engine.branches_in_reach(np.flatnonzero(is_branch)))
        associations = engine.branch_associations(branches)
        kept = [i for i, found in enumerate(associations) if self._worth_measuring(found)]
        record("branches", "full", "measured", len(kept), kind="branch")
        record("branches", "bound", UNASSOCIATED, len(branches) - len(kept), kind="branch")
        record("branches", "bound", _OUT_OF_REACH, is_branch.sum() - len(branches), kind="branch")
        found: list[Candidate[Nodes]] = []
        measured = engine.branch_influences([branches[i] for i in kept])
        for i, (everywhere, *singles) in zip(kept, measured, strict=True):
            nodes = branches[i].nodes
            piece = self._branch_piece(int(nodes[0]), associations[i])
            # Copies all push the same way, so no subset of them does more than all together.
            found.append(Candidate(piece, everywhere, nodes, len(nodes)))
            found += map(partial(_at, engine, piece), singles, nodes[:, None])
        return found

    def branch_text(self, node: int) -> Expression:
        return self.text.branch(node, self.reader.leaf_text)

    def _columns_under(self, nodes: Iterable[int]) -> tuple[str, ...]:
        under = {i for node in nodes for i in self._column_of[node : self._plan.end[node]].tolist()}
        return columns_of(self._columns[i].sources for i in under - {-1})

    def _part_ids(self, node: int) -> tuple[str, ...]:
        """Those of a subtree's guard and of its children that are not leaves."""
        guard, *children = self._layout.links[node].tolist()
        if guard < 0:
            return ()
        inner = (child for child in children if self._layout.links[child, GUARD] >= 0)
        return (self.text.ids[guard], *(f"{self.prints[child]:016x}" for child in inner))

    def _branch_piece(self, node: int, association: Association) -> Piece:
        values = Values.of(self.reader.branch_values, np.array([node]))
        return Piece(
            f"{self.prints[node]:016x}",
            "branch",
            self.branch_text(node),
            self._columns_under([node]),
            int(self._plan.end[node] - node),
            association,
            measurer(self.context, values.counter),
            self.reader.branch_marker,
            self._part_ids(node),
        )

    def _source_columns(self) -> list[Candidate[Nodes]]:
        if not self.criteria.beyond_syntax:
            return []
        context = self.context
        mixed = columns_of(cells.sources for cells in self._columns if len(cells.sources) > 1)
        read = enumerate(column.sources for column in self._columns)
        plain = [index for index, names in read if len(names) == 1 and names[0] not in mixed]
        self.coverage.record("columns", "full", "measured", len(mixed) + len(plain))
        return context.together(
            lambda: context.each(self._mixed_column, mixed, "Measuring combined columns"),
            lambda: context.each(self._plain_column, plain, "Measuring columns"),
        )

    def _mixed_column(self, name: str) -> Candidate[Nodes]:
        """A column that some feature combines with another."""
        places = sum(len(cells.nodes) for cells in self._columns if name in cells.sources)
        effort = SCREENED if self.context.brief.is_draft else FULL_EFFORT
        return replace(raw_column(self.reader, name, 1 + places, effort=effort), places=places)

    def _plain_column(self, index: int) -> Candidate[Nodes]:
        column, describer = self._columns[index], self.text.describers[index]
        cell = partition(column)
        effect = self.reader.column_effect(index, cell)
        influence = self.reader.column_influence(index)
        piece = cell_column(
            self.context,
            column.sources[0],
            1 + len(column.nodes),
            merged(self.context.totals.cell_counts[index][:, :-1], cell),
            effect,
            lambda holds: describer.condition(holds[cell]),
        )
        return Candidate(piece, influence, places=len(column.nodes))

    def _whole_model(self) -> list[Candidate[Nodes]]:
        names = columns_of(column.sources for column in self._columns)
        count = self._trees.tree_count
        if count == 1 and self._has_cutoff:
            decision = self.decision(self.branch_text(0), names)
            decision.piece = replace(decision.piece, parts=self._part_ids(0))
            return [decision]
        decision = self.score_decision(names, self._trees.value)
        return [*self._sums(decision), decision] if count > 1 else [decision]

    def _sums(self, decision: Candidate[Nodes]) -> list[Candidate[Nodes]]:
        """Every sum of two or more trees if the trees are few, and else only that of all."""
        count, roots = self._trees.tree_count, self._trees.roots[:-1]
        subsets = list(all_subsets(count, 2)) if count <= EVERY_SUBSET else []
        if subsets:
            self.coverage.record("sums of trees", "full", "every subset", len(subsets))
        else:
            how = "only each tree alone and all trees together"
            self.coverage.record("sums of trees", "partial", how)

        def candidate(subset: Subset, counted: Counted, influence: Influence) -> Candidate[Nodes]:
            nodes, text = roots[list(subset)], Expression(" + ".join(f"tree({i})" for i in subset))
            piece = self._sum_piece(counted, text, columns_of(under[i] for i in subset), nodes)
            return Candidate(replace(piece, rivals=rivals(count, len(subset))), influence, nodes)

        under = [self._columns_under([root]) for root in roots] if subsets else []
        summed = partial(Values.of, self.reader.sum_of_trees)
        influence = partial(term_influence, one_of_many=len(subsets) > _FEW_SUMS)
        some, task = subsets[:-1], "Measuring sums of trees"
        measured = measured_together(self.context, some, summed, influence, task)
        found = [candidate(subset, *both) for subset, both in zip(some, measured, strict=True)]
        if score := self._score_piece(decision):
            score = replace(score, rivals=rivals(count, count) if subsets else 1.0)
            found.append(Candidate(score, decision.influence, roots))
        return found

    def _score_piece(self, decision: Candidate[Nodes]) -> Piece | None:
        """All trees together. A regression's are its output, which is a candidate already."""
        columns, roots = decision.piece.columns, self._trees.roots[:-1]
        if self._has_cutoff:
            values = Values.of(self.reader.sum_of_trees, tuple(range(len(roots))))
            (counted,) = Counted.of(self.context, [(values.tally(), values.counter)])
            return self._sum_piece(counted, SCORE, columns, roots)
        if self.context.task.regression or not columns:
            return None
        return self.whole_score(decision, len(self._trees.value))

    def _sum_piece(
        self, counted: Counted, text: Expression, columns: tuple[str, ...], roots: Nodes
    ) -> Piece:
        size = int((self._plan.end[roots] - roots).sum())
        piece_id = identify(False, self.prints[roots].tolist())
        return Piece(piece_id, "sum", text, columns, size, *counted)

    def joint(self, members: Sequence[Candidate[Nodes]]) -> Influence:
        links = self._layout.links
        return self.reader.together(links[[member.located[0] for member in members], GUARD])

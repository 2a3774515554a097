"""Edits of an ensemble: a guard gives way to one child, or a branch to a leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from proxylens.edits.editors.base import (
    Option,
    Remeasured,
    association_of,
    columns_removed,
    made_constant,
    made_constants_under,
    of_decision,
    of_term,
    with_margins,
)
from proxylens.edits.editors.scored import ScoreEditor
from proxylens.edits.editors.tree_constants import Constants, MostAccurate, MostUsual, Pruning
from proxylens.kernels.bitsets import GUARD, NO, YES, add_leaves
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import crossing_influence
from proxylens.measures.reader import Reader
from proxylens.program import Ensemble, TreeRun
from proxylens.searches.pieces import Candidate, Piece
from proxylens.searches.trees.cutoff_engine import CutoffEngine
from proxylens.searches.trees.search import Nodes, TreeSearch
from proxylens.text import Text, say

_LOCAL_NODES = 255
"""How many of the nodes under a witness at one place are tried, from the top down."""
_LOCAL_LEVELS = 2
"""How many levels under a witness at several places are tried."""


class TreeEditor(ScoreEditor[Nodes, Ensemble]):
    search: TreeSearch
    run: TreeRun

    @cached_property
    def _constants(self) -> Constants:
        if self.run.margins is None:
            return MostUsual(self.program.body, self.run, self.goal)
        return MostAccurate(self.program.body, self.run, self.goal, self.refit)

    def without_columns(self, names: Sequence[str]) -> Option[Nodes]:
        nodes = np.flatnonzero(np.isin(self.program.body.feature, self.features_of(names)))
        words = columns_removed(names, len(nodes), "condition")
        return self._option(self._constants.for_guards(nodes), words)

    def without(self, candidate: Candidate[Nodes]) -> Option[Nodes]:
        piece, constants = candidate.piece, self._constants
        choose = constants.for_guards if piece.kind == "guard" else constants.for_branches
        words = made_constant(piece.expression, candidate.places)
        return self._option(choose(self._nodes(candidate)), words)

    def local_options(self, witness: Candidate[Nodes]) -> Iterator[Option[Nodes]]:
        links, kind = self.run.cells.layout.links, witness.piece.kind
        for position, nodes in enumerate(self._local_sites(witness)):
            first, same = int(nodes[0]), len(set(self.search.prints[nodes])) == 1
            unlike = partial(made_constants_under, witness.piece.expression, places=len(nodes))
            # The first site is the witness's own, which `without` has tried in one of these ways.
            if position or kind != "guard":
                text = self.search.text.guards[links[first, GUARD]]
                words = made_constant(text, len(nodes)) if same else unlike(say("conditions"))
                yield self._option(self._constants.for_guards(nodes), words)
            if position or kind == "sum":
                text = self.search.branch_text(first)
                words = made_constant(text, len(nodes)) if same else unlike(say("branches"))
                yield self._option(self._constants.for_branches(nodes), words)

    def _local_sites(self, witness: Candidate[Nodes]) -> Iterator[Nodes]:
        """The inner nodes at and under a witness, from the top down. Its places go down together."""
        links, nodes = self.run.cells.layout.links, self._nodes(witness)
        together = witness.piece.kind in ("guard", "branch") and len(nodes) > 1
        if together and self.search.reader.plan.nested[nodes].any():
            return
        sites = [nodes] if together else list(nodes[links[nodes, GUARD] >= 0][:, None])
        limit = 2 ** (_LOCAL_LEVELS + 1) - 1 if together else _LOCAL_NODES
        for position, site in enumerate(sites):
            if position == limit:
                return
            yield site
            children = (links[site, side].astype(np.int64) for side in (NO, YES))
            sites += [inner for child in children if len(inner := child[links[child, GUARD] >= 0])]

    def _nodes(self, candidate: Candidate[Nodes]) -> Nodes:
        return self.program.body.roots[:-1] if candidate.site is None else candidate.site

    def _option(self, pruning: Pruning, words: Text) -> Option[Nodes]:
        trees = self.program.body
        if pruning.utility is None:
            return self.run_again(pruning.applied_to(trees), words)
        return Option(
            words,
            pruning.utility,
            len(pruning.children) + sum(trees.end[node] - node for node in pruning.leaves),
            lambda: replace(self.program, body=pruning.applied_to(trees)),
            lambda candidate: self._remeasured(candidate, pruning),
        )

    def _remeasured(self, candidate: Candidate[Nodes], pruning: Pruning) -> Remeasured | None:
        engine = self.search.reader
        assert isinstance(engine, CutoffEngine)
        return remeasured(engine, pruning, candidate.piece, self._nodes(candidate))


def remeasured(
    engine: CutoffEngine, pruning: Pruning, piece: Piece, nodes: Nodes
) -> Remeasured | None:
    """For the piece at `nodes`. None if the pruning removes it."""
    gone = {*pruning.leaves, *pruning.children} if piece.kind == "guard" else set(pruning.leaves)
    if gone.issuperset(nodes.tolist()):
        return None
    pruned = _Pruned(engine, pruning, nodes)
    if piece.kind == "guard":
        return Remeasured(piece.association, pruned.guard_influence)
    if piece.kind == "model":
        return of_decision(pruned.context, pruned.margins)
    if piece.kind == "sum":
        return of_term(pruned.context, pruned.values(nodes), pruned.margins)
    values = pruned.values(nodes[:1])
    association = association_of(pruned.context, values)
    return Remeasured(association, lambda: pruned.branch_influence(values))


class _Pruned:
    """The trees after a pruning, with every node still at its old number, and a piece at `nodes`."""

    def __init__(self, engine: CutoffEngine, pruning: Pruning, nodes: Nodes) -> None:
        self._engine, self._nodes, self._codes = engine, nodes, engine.cells.codes
        guards, branches = list(pruning.children), list(pruning.leaves)
        links, self._leaves = engine.layout.links.copy(), engine.leaves.copy()
        links[guards, NO] = links[guards, YES] = list(pruning.children.values())
        links[branches, GUARD] = -1
        self._leaves[branches] = engine.leaves[list(pruning.leaves.values())]
        self._layout = engine.layout._replace(links=links)
        touched = np.unique(engine.trees.tree[[*guards, *branches, *nodes]])
        self._roots = engine.trees.roots[touched]
        self._rest = engine.margins - engine.values(self._roots)
        """Shape (rows,): the margins without the trees that are touched."""
        self.margins = self._rest + self.values(self._roots)
        self.context = with_margins(engine.context, self.margins)

    def values(self, nodes: Nodes) -> np.ndarray:
        """Shape (rows,): what the subtrees at `nodes` add up to."""
        return add_leaves(self._layout, self._leaves, nodes, self._codes)

    def guard_influence(self) -> Influence:
        links, nodes = self._layout.links, self._nodes
        swapped = links.copy()
        swapped[nodes, NO], swapped[nodes, YES] = links[nodes, YES], links[nodes, NO]
        layout = self._layout._replace(links=swapped)
        flipped = self._rest + add_leaves(layout, self._leaves, self._roots, self._codes)
        chance = self._engine.flip_chance(links[nodes[0], GUARD], slice(None))
        changed = ((flipped > 0) != (self.margins > 0)) * chance
        return self.context.influence(Reader(self.context).flips_by_group(changed))

    def branch_influence(self, values: np.ndarray) -> Influence:
        """`values`, of shape (rows,), are those of one copy of the branch."""
        trees = self._engine.trees
        inside = np.zeros(trees.size, np.int64)
        for node in self._nodes:
            inside[node : trees.end[node]] = 1
        times = add_leaves(self._layout, inside, self._roots, self._codes)
        # No value can change the decision of a row that does not reach the branch.
        return crossing_influence(self.context, values, self.margins / np.maximum(times, 1e-30))

"""Edits of an ensemble: a guard gives way to one child, or a branch to a leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from proxylens.edits.editors.base import Option
from proxylens.edits.editors.remeasure import Remeasured
from proxylens.edits.editors.scored import ScoreEditor
from proxylens.edits.editors.tree_constants import Constants, MostAccurate, MostUsual, Pruning
from proxylens.edits.editors.tree_remeasure import remeasured
from proxylens.edits.editors.wording import columns_removed, made_constant, made_constants_under
from proxylens.kernels.bitsets import GUARD, NO, YES
from proxylens.program import Ensemble, TreeRun
from proxylens.searches.pieces import Candidate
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

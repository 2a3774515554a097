"""Influences in trees that give one score and cut it. One sweep of the rows gives nearly all of them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from proxylens.kernels import branches as kernels
from proxylens.kernels.bitsets import add_leaves
from proxylens.kernels.rowsets import BATCH, SPARE, aligned
from proxylens.kernels.sweep import SweepSums, sweep
from proxylens.measures.association import Association
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence, influences
from proxylens.measures.reader import Reader
from proxylens.program import TreeRun
from proxylens.searches.pieces import HIGH
from proxylens.searches.subsets import EVERY_SUBSET, Subset, all_subsets
from proxylens.searches.trees.engine import Branch, Part
from proxylens.searches.trees.swept_engine import Sweeper, SweptEngine
from proxylens.searches.wording import number_text, outcome_text
from proxylens.text import Expression

_ONE_CLASS = 1 << 40
"""A lone tree hands on only its class. This stands for the second, and 0 for the first."""


class PlaceChanges:
    """How each flip moves each score toward the other decision.

    `changes` has shape (places, rows at risk), and `rows`, `slack` and `chance` one entry for each
    such row. The changes add up exactly unless one place lies under another.
    """

    def __init__(
        self,
        reader: Reader,
        changes: sparse.csr_array,
        rows: np.ndarray,
        slack: np.ndarray,
        chance: np.ndarray,
    ) -> None:
        self._criteria, self._changes, self._slack = reader.context.criteria, changes, slack
        population = reader.population
        at_risk, groups = population.among(rows), self._criteria.groups_measured(population)
        if (weights := at_risk.weights()) is not None:
            chance = chance * weights
        # What flipping each row adds to the overall influence, and to that within each group.
        within = (chance * at_risk.members(group) / population.sizes[group] for group in groups)
        self._weights = np.array([chance / population.total, *within])

    def influence(self, subset: Sequence[int]) -> np.ndarray:
        """Overall, and then within each group."""
        chosen = np.zeros(self._changes.shape[0], np.int64)
        chosen[list(subset)] = 1
        return self._weights @ (chosen @ self._changes >= self._slack)

    def climbed(self) -> Subset:
        """The most influential subset that a search finds."""
        changes, count = self._changes, self._changes.shape[0]
        stored = changes.indptr.astype(np.int64), changes.indices.astype(np.int64), changes.data
        tried = []
        for weights in self._weights[self._criteria.reaches(self._weights.sum(axis=1))]:
            helpful = changes @ (weights / self._slack) > 0
            for chosen in (np.ones(count, bool), helpful, np.zeros(count, bool)):
                kernels.climb(*stored, self._slack, weights, chosen)
                tried.append(tuple(np.flatnonzero(chosen).tolist()))
        return max(tried, key=lambda subset: self.influence(subset).max(), default=())


class CutoffEngine(SweptEngine):
    def __init__(self, context: SearchContext, batch: int = BATCH) -> None:
        super().__init__(context, batch)
        run, self.lone = self.run, self.trees.tree_count == 1
        assert run.margins is not None
        self.margins = run.decisions * _ONE_CLASS - _ONE_CLASS // 2 if self.lone else run.margins
        self.slack = np.where(self.margins > 0, self.margins, 1 - self.margins)
        """Shape (rows,): how far each score must move to change the decision."""
        self.branch_marker = outcome_text(run.outcomes[1]) if self.lone else HIGH
        self._sides, self._signed = run.decisions, (self.leaves, -self.leaves)

    def _leaf_numbers(self) -> np.ndarray:
        leaves, margins = self.run.leaves, self.run.margins
        assert leaves is not None and margins is not None
        if self.trees.tree_count > 1:
            return leaves
        row = add_leaves(self.layout, leaves, self.trees.roots[:1], self.cells.codes, np.zeros(1))
        return np.where(leaves + (margins[0] - row[0]) > 0, _ONE_CLASS, 0)

    def leaf_text(self, node: int) -> Expression:
        if self.lone:
            return outcome_text(self.run.outcomes[int(self.leaves[node] > 0)])
        return number_text(self.trees.value[node])

    def influences(self, changed: np.ndarray) -> list[Influence]:
        """From expected rows changed, shape (groups + 1, decisions, pieces)."""
        target = self.context.task.target
        gained = changed[:, 1 - target] - changed[:, target]
        return influences(self.context.attribute, changed.sum(axis=1), gained)

    def _sweeper(self, detailed: np.ndarray) -> tuple[Sweeper, Callable[[], np.ndarray]]:
        layout, plan, codes = self.layout, self.plan, self.cells.codes
        guards, cells = (2, len(detailed), 2), layout.cell_start[-1]
        shapes = guards, guards, (2, len(plan.places), 2), (2, cells)
        best = plan.high, -plan.low

        def work(part: Part, steps: np.ndarray) -> list[np.ndarray]:
            side, rows = part.decision, part.rows
            flips = [np.zeros(shape, np.int64) for shape in shapes]
            near, effect = np.zeros(len(plan.width), np.int64), np.zeros(cells, np.int64)
            counts = SweepSums._make([*(sums[side] for sums in flips), effect, near])
            model = layout, plan, self._signed[side], best[side]
            sweep(*model, detailed, codes, rows, self.slack[rows], self._batch, steps, counts)
            return [*flips, -effect if side else effect, near]

        shape = self._widest, self._batch
        return work, lambda: aligned(np.zeros(np.prod(shape) + SPARE, np.int64), *shape)

    @cached_property
    def _node_in_reach(self) -> np.ndarray:
        in_reach = np.zeros(len(self.plan.end), bool)
        in_reach[self.plan.copies] = np.repeat(self._in_reach, np.diff(self.plan.copy_start))
        return in_reach

    def _places_to_try(self, guard: int, bound: Influence) -> np.ndarray:
        return self.places[guard][self._node_in_reach[self.places[guard]]]

    def _farthest(self, nodes: np.ndarray) -> int:
        """The most that the subtrees at these nodes can move a score."""
        return sum((self.plan.high[nodes] - self.plan.low[nodes]).tolist())

    def count_flips(self, guard: int, nodes: np.ndarray) -> np.ndarray:
        """As `changes_by_group`, by scoring the trees again."""
        links = self.flipped_links(nodes)
        starts = self.trees.roots[np.unique(self.plan.tree[nodes])]
        rows = np.flatnonzero(self.slack <= self._farthest(nodes))
        rows = rows[np.argsort(self.cells.likeness[rows])] if self.cells.are_deep else rows
        before, after = (
            add_leaves(layout, self.leaves, starts, self.cells.codes, rows)
            for layout in (self.layout, self.layout._replace(links=links))
        )
        changed = (self.margins[rows] + after - before > 0) != (self.margins[rows] > 0)
        return self.flips_by_group(changed * self.flip_chance(guard, rows), rows)

    def strongest_subset(self, guard: int) -> Subset | None:
        context, nodes = self.context, self.places[guard]
        if len(nodes) > EVERY_SUBSET:
            return context.on_sample(CutoffEngine.climbed, self, guard, nodes)
        if self.plan.nested[nodes].any():
            return super().strongest_subset(guard)
        figures = context.total(CutoffEngine.count_subsets, self, guard, nodes)
        return list(all_subsets(len(nodes)))[figures.max(axis=1).argmax()]

    def climbed(self, guard: int, nodes: np.ndarray) -> Subset:
        return self.place_changes(guard, nodes).climbed()

    def count_subsets(self, guard: int, nodes: np.ndarray) -> np.ndarray:
        """Shape (subsets, figures), with the figures of `PlaceChanges.influence`."""
        changes = self.place_changes(guard, nodes)
        return np.array([changes.influence(subset) for subset in all_subsets(len(nodes))])

    def place_changes(self, guard: int, nodes: np.ndarray) -> PlaceChanges:
        """What flipping a guard at each of `nodes` alone does to the rows at risk."""
        farthest = self._farthest(nodes)

        def work(part: Part) -> np.ndarray:
            model = self.layout, self.plan.parent, self._signed[part.decision]
            near = part.rows[self.slack[part.rows] <= farthest]
            return kernels.place_changes(*model, nodes, self.cells.codes, near, self.slack[near])

        found = [triples for _, triples in self._each_part(work, "Searching subsets of places")]
        place, row, change = np.concatenate([np.empty((0, 3), np.int64), *found]).T
        if self.population.real:
            once = np.unique(place * len(self.slack) + row, return_index=True)[1]
            place, row, change = place[once], row[once], change[once]
        rows, position = np.unique(row, return_inverse=True)
        changes = sparse.csr_array((change, (place, position)), shape=(len(nodes), len(rows)))
        return PlaceChanges(self, changes, rows, self.slack[rows], self.flip_chance(guard, rows))

    def branch_values(self, nodes: np.ndarray, run: TreeRun) -> np.ndarray:
        return self.values(nodes, run)

    def branch_associations(self, branches: list[Branch]) -> list[Association]:
        return self.context.associate(*(branch.tally for branch in branches))

    def branch_influences(self, branches: list[Branch]) -> list[list[Influence]]:
        if not branches:
            return []
        counts = self.context.total(CutoffEngine.count_branch_flips, self, branches)
        found = self.influences(counts / self.context.attribute.total)
        everywhere, singles = found[: len(branches)], found[len(branches) :]
        ends = np.cumsum([len(branch.nodes) for branch in branches]).tolist()
        return [
            [whole, *singles[end - len(branch.nodes) : end]] if len(branch.nodes) > 1 else [whole]
            for whole, branch, end in zip(everywhere, branches, ends, strict=True)
        ]

    def count_branch_flips(self, branches: list[Branch]) -> np.ndarray:
        """Pairs that flip, shape (groups + 1, decisions, ...): for each branch, and then for each copy."""
        nodes = np.concatenate([branch.nodes for branch in branches])
        trees = np.unique(self.plan.tree[nodes])
        farthest = max(np.ptp(branch.values) * len(branch.nodes) for branch in branches)
        spreads = [
            kernels.Spread(
                np.array([branch.number for branch in branches]),
                np.cumsum([0, *(len(branch.values) for branch in branches)]),
                np.concatenate([sign * branch.values[::sign] for branch in branches]),
                np.concatenate([np.cumsum(branch.rows[::-sign])[::-1] for branch in branches]),
            )
            for sign in (1, -1)
        ]
        blank = np.zeros((2, len(branches) + len(nodes)), np.int64)

        def work(part: Part) -> np.ndarray:
            near = self._nearest_first(part.rows[self.slack[part.rows] <= farthest], BATCH)
            side, counts = part.decision, blank.copy()
            everywhere, single = np.split(counts[side], [len(branches)])
            model = self.layout, self.plan, self._signed[side], trees, spreads[side]
            rows = self.cells.codes, near, self.slack[near]
            kernels.count_branch_flips(*model, *rows, single, everywhere)
            return counts

        return self._by_group(work, blank, "Measuring the influence of branches")

    def sum_of_trees(self, subset: Subset, run: TreeRun) -> np.ndarray:
        roots = self.trees.roots
        if len(subset) == self.trees.tree_count and run.margins is not None:
            return run.margins
        if run is not self.run:
            return self.values(roots[list(subset)], run)
        known = self._tree_totals
        known |= {tree: self.values(roots[[tree]]) for tree in subset if tree not in known}
        return np.asarray(sum(known[tree] for tree in subset))

    def column_effect(self, index: int, cell: np.ndarray) -> np.ndarray:
        effect = np.zeros(cell.max() + 1, np.int64)
        effect[cell] = self.swept.effect[slice(*self.layout.cell_start[index : index + 2])]
        return effect

    def borrowing(self, guards: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        starts = self.trees.roots[self.trees_with(guards)]
        scores = partial(add_leaves, self.layout, self.leaves, starts, self.cells.codes)
        rest = self.margins - scores()
        return lambda rows, lent: (rest[rows] + scores(rows, lent, guards) > 0).astype(np.int64)

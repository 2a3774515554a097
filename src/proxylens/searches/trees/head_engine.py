"""Influences in trees under any head, such as a calibration, which no kernel can apply.

A guard's changes are added up row by row and handed to the head, which is exact but slow. The other
engines replace these measures by quicker ones, for the heads that a kernel does know.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.groups.population import Rows
from proxylens.kernels.bitsets import add_leaves, leaves_reached
from proxylens.kernels.routes import flip_sums
from proxylens.kernels.rowsets import BATCH
from proxylens.measures.association import FEW_VALUES, Association, Tally
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.reader import Recipe
from proxylens.measures.swaps import Swap, swap_influence
from proxylens.program import Choice, TreeRun
from proxylens.program.cells import Cells, partition
from proxylens.program.swapping.scorers import mean_table
from proxylens.searches.subsets import Subset, strongest_subset
from proxylens.searches.trees.engine import Branch, TreeReader
from proxylens.searches.wording import number_text, outcome_text
from proxylens.tables.codes import representatives
from proxylens.text import Expression, constant

_EFFECT_PAIRS = 100_000
_SEARCHED_PLACES = 60
_EXACT_NODE_VISITS = 500_000_000
FEW_LEAVES = 64
"""The influence of a branch with no more values is exact, however many rows there are."""
BranchAt = tuple[Branch, np.ndarray]
"""A branch, and some of the nodes at which it stands."""


class _Routes(NamedTuple):
    leaf: np.ndarray
    """Shape (trees, rows): the leaf that each row reaches."""
    order: np.ndarray
    """The rows of each tree in turn, in order of their leaves, so that those at a node lie together."""
    span: np.ndarray
    """Shape (nodes, 2): where each node's rows start and end in `order`."""


class HeadEngine(TreeReader):
    """Measures guards, branches and columns."""

    branch_marker: Expression | None = None
    """In words, the rows above a branch's best cut."""

    def __init__(self, context: SearchContext, batch: int = BATCH) -> None:
        super().__init__(context, batch)
        self._head, run = self.program.head, self.run
        self.raw = np.eye(len(run.outcomes))[run.decisions] if self._lone else run.raw
        self._slot, self._swapped = np.full(len(self.raw), -1), np.zeros(len(self.value), bool)
        self._routed: _Routes | None = None
        self._tree_totals: dict[int, np.ndarray] = {}

    @property
    def _lone(self) -> bool:
        """A lone tree hands on only its class, so its branches are measured by that."""
        return self.trees.tree_count == 1 and isinstance(self.program.head, Choice)

    @cached_property
    def value(self) -> np.ndarray:
        """Shape (nodes, scores)."""
        trees = self.trees
        if self._lone:
            return np.eye(trees.value.shape[1])[self.program.head.decide(trees.value + trees.base)]
        return trees.value.reshape(len(trees.value), -1)

    def _leaf_numbers(self) -> np.ndarray:
        distinct = partial(np.unique, self.value, axis=0, return_inverse=True)
        self.levels, level = self.rows.shared.once("levels", distinct)
        return level.ravel()

    def leaf_text(self, node: int) -> Expression:
        value = self.value[node]
        if self._lone:
            return outcome_text(self.run.outcomes[int(value.argmax())])
        scores = list(map(number_text, value[self.trees.feeds[self.plan.tree[node]]]))
        return scores[0] if len(scores) == 1 else constant(f"({', '.join(scores)})")

    def _routes(self) -> _Routes:
        if self._routed is None:
            rows, roots = np.arange(len(self.raw)), self.trees.roots[:-1]
            reached = leaves_reached(self.layout, roots, self.cells.codes, rows)
            order = np.empty(reached.shape, np.int32)
            sizes = np.zeros(len(self.value) + 1, np.int64)
            for tree, leaves in enumerate(reached):
                order[tree] = np.argsort(leaves, kind="stable")
                counts = np.bincount(leaves - roots[tree])
                sizes[roots[tree] + 1 :][: len(counts)] = counts
            before = np.cumsum(sizes)
            span = np.column_stack([before[:-1], before[self.plan.end]])
            self._routed = _Routes(reached, order.ravel(), span)
        return self._routed

    def _furthest(self, rows: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
        """The most that each row's output can change while its scores move within these limits."""
        raw = self.raw[rows]
        ends = self._head.extremes(raw + down, raw + up, self.run.decisions[rows])
        return np.max([self.compare(rows, end)[0] for end in ends], axis=0)

    def prepare(self, detailed: np.ndarray) -> None:
        """Called before the measures below. `detailed` marks the guards whose places will be asked for."""

    def at_all_places(self) -> list[Influence]:
        """The influence of each guard."""
        guards, task = range(len(self.layout.guard_column)), "Measuring guards"
        return self.context.each(lambda g: self.at_places(g, self.places[g]), guards, task)

    def at_places(self, guard: int, nodes: np.ndarray) -> Influence:
        context = self.context
        return context.influence(context.total(type(self).count_flips, self, guard, nodes))

    def at_each_place(self, guard: int, bound: Influence) -> tuple[np.ndarray, list[Influence]]:
        """The places that are not ruled out, and the guard's influence at each alone."""
        nodes = self._places_to_try(guard, bound)
        return nodes, self.context.each(partial(self.at_places, guard), list(nodes[:, None]))

    def _places_to_try(self, guard: int, bound: Influence) -> np.ndarray:
        context, nodes = self.context, self.places[guard]
        return nodes if context.small or context.criteria.influential(bound) else nodes[:0]

    def strongest_subset(self, guard: int) -> Subset | None:
        """The most influential subset of a guard's places that is found. None if they are too many."""
        if (count := len(self.places[guard])) > _SEARCHED_PLACES:
            return None
        return strongest_subset(self, guard, count, self._at_once(guard))

    def _at_once(self, guard: int) -> bool:
        """Whether `at_subsets` measures all of them in one pass."""
        return False

    def at_subsets(self, guard: int, subsets: Sequence[Subset]) -> list[Influence]:
        """A guard's influence at each of these subsets of its places."""
        chosen = [self.places[guard][list(subset)] for subset in subsets]
        return self.context.each(partial(self.at_places, guard), chosen)

    def subset_bound(self, guard: int) -> Influence:
        """At least the guard's influence at any subset of its places."""
        return self.context.influence(self.context.total(HeadEngine.count_bound, self, guard))

    def _flipped(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `flip_sums`, for a guard that is flipped at these places."""
        model, outermost = (self.layout, self.value, self.plan.tree), self.outermost(nodes)
        self._swapped[nodes] = True
        sums = flip_sums(
            *model, *self._routes(), outermost, self._swapped, self.cells.codes, self._slot
        )
        self._swapped[nodes] = False
        return sums

    def count_flips(self, guard: int, nodes: np.ndarray) -> np.ndarray:
        """As `changes_by_group`."""
        rows, change, _ = self._flipped(nodes)
        changed, gained = self.compare(rows, self._head.decide(self.raw[rows] + change))
        chance = self.flip_chance(guard, rows)
        return self.changes_by_group(changed * chance, gained * chance, rows)

    def count_bound(self, guard: int) -> np.ndarray:
        """As `changes_by_group`: the most that any subset of a guard's places can change."""
        nodes = self.places[guard]
        rows, change, up = self._flipped(nodes)
        # With one place under another, a subset can lead to any leaf.
        loose = np.ptp(self.value, axis=0) * len(nodes) if self.plan.nested[nodes].any() else 0.0
        most = self._furthest(rows, change - up - loose, up + loose) * self.flip_chance(guard, rows)
        return self.changes_by_group(most, most, rows)

    def branches_in_reach(self, numbers: np.ndarray) -> np.ndarray:
        """Those of these distinct branches that could change enough decisions."""
        context, attribute = self.context, self.context.attribute
        if context.small:
            return numbers

        def may_matter(number: int) -> bool:
            most = context.total(HeadEngine.count_branch_bound, self, self.copies(number))
            return context.criteria.influential(context.influence(most))

        if not context.task.regression and attribute.total == attribute.rows:
            # A decision changes by at most one, so a branch needs this many rows to matter in any group.
            smallest = attribute.sizes[attribute.large].min(initial=attribute.rows)
            reach = context.total(HeadEngine.count_reach, self)
            reached = np.array([reach[self.copies(number)].sum() for number in numbers])
            numbers = numbers[reached >= context.criteria.least_influence * smallest]
        kept = context.each(may_matter, numbers.tolist(), "Bounding branches")
        return numbers[np.array(kept, bool)]

    def count_reach(self) -> np.ndarray:
        """Shape (nodes,): the rows that come to each node."""
        return np.diff(self._routes().span, axis=1)[:, 0]

    def _reaching(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that reach any of these nodes, and how many each reaches."""
        if self._routed is None:
            # For a few branches, sending all rows through all trees would take longer.
            inside = np.zeros(self.trees.size, np.int64)
            for node in nodes:
                inside[node : self.plan.end[node]] = 1
            roots = self.trees.roots[np.unique(self.plan.tree[nodes])]
            times = add_leaves(self.layout, inside, roots, self.cells.codes)
            return np.flatnonzero(times), times[times > 0]
        _, order, span = self._routed
        return np.unique(np.concatenate([order[a:b] for a, b in span[nodes]]), return_counts=True)

    def count_branch_bound(self, nodes: np.ndarray) -> np.ndarray:
        """As `changes_by_group`: the most that the branch at these nodes can change."""
        self._routes()  # It is asked of every branch.
        rows, times = self._reaching(nodes)
        inside = slice(nodes[0], self.plan.end[nodes[0]])
        width = np.ptp(self.value[inside][self.trees.feature[inside] < 0], axis=0) * times[:, None]
        most = self._furthest(rows, -width, width) if len(rows) else np.zeros(0)
        return self.changes_by_group(most, most, rows)

    def branch_values(self, nodes: np.ndarray, run: TreeRun) -> np.ndarray:
        """Shape (rows,) or (rows, scores): what the subtrees at `nodes` add up to."""
        return self.levels[self.values(nodes, run)]

    def branch_associations(self, branches: list[Branch]) -> list[Association]:
        """Each in the view in which it tells most."""
        by_level, level = self.levels @ self.program.views, self.context.criteria.level
        tallies = [_in_each_order(each.tally.counts, by_level[each.values]) for each in branches]
        found = iter(self.context.associate(*chain(*tallies)))
        return [max(islice(found, len(orders)), key=level) for orders in tallies]

    def branch_influences(self, branches: list[Branch]) -> list[list[Influence]]:
        """For each branch: at all its places, and then at each alone if there are several."""
        sites = []
        for branch in branches:
            alone = branch.nodes[:, None] if len(branch.nodes) > 1 else ()
            sites.append([(branch, nodes) for nodes in (branch.nodes, *alone)])
        found = iter(self.at_sites(list(chain(*sites))))
        return [list(islice(found, len(of_branch))) for of_branch in sites]

    def at_sites(self, sites: list[BranchAt]) -> list[Influence]:
        def at(site: BranchAt) -> Influence:
            return swap_influence(self, Recipe.of(self._branch_swap, site[1]), per_row=FEW_LEAVES)

        return self.context.each(at, sites, "Measuring branches")

    def _branch_swap(self, nodes: np.ndarray, run: TreeRun) -> Swap:
        rows, counts = self._reaching(nodes)
        times, level = np.bincount(rows, counts, len(self.raw)), self.values(nodes[:1])

        def decide(these: np.ndarray, lent: np.ndarray) -> np.ndarray:
            change = self.levels[lent] - self.levels[level[these]]
            return self._head.decide(self.raw[these] + times[these, None] * change)

        return Swap(
            level.__getitem__, decide, lambda: np.unique(level, return_inverse=True)[1], rows
        )

    def _scores(self, cells: Cells, trees: np.ndarray, *pairs: np.ndarray) -> np.ndarray:
        """Rows by scores, from some trees. `pairs` are as for `add_leaves`."""
        leaves = self.program.leaves
        return self.trees.totals(leaves.numbers, cells, trees, *pairs) * leaves.quantum

    def sum_of_trees(self, subset: Subset, run: TreeRun) -> np.ndarray:
        """Shape (rows,) or (rows, scores), up to a constant."""
        if run is not self.run:
            return self._scores(run.cells, np.array(subset))
        leaves, known = self.program.leaves, self._tree_totals
        for tree in set(subset) - known.keys():
            known[tree] = self.trees.totals(leaves.numbers, self.cells, np.array([tree]))
        return np.asarray(sum(known[tree] for tree in subset)) * leaves.quantum

    def column_effect(self, index: int, cell: np.ndarray) -> np.ndarray:
        """The mean effect of each part of a column's `partition`, `cell`."""
        examples = representatives(cell, int(cell.max()) + 1)
        effect = self.context.on_sample(HeadEngine.cell_effects, self, index, examples)
        return effect @ self.program.views

    def column_influence(self, index: int) -> Influence:
        return self.together(np.arange(*self.layout.guard_start[index : index + 2]))

    def together(self, guards: np.ndarray) -> Influence:
        """The influence of answering all these guards from one other row."""
        pairs = _EXACT_NODE_VISITS // max(self.trees.tree_count * 8, 25)
        return swap_influence(self, Recipe.of(self._guard_swap, guards), pairs)

    def _guard_swap(self, guards: np.ndarray, run: TreeRun) -> Swap:
        """A row lends, for each column, one cell that gives its answers."""
        layout, codes, examples = self.layout, self.cells.codes, {}
        for index in np.unique(layout.guard_column[guards]).tolist():
            among = np.isin(np.arange(*layout.guard_start[index : index + 2]), guards)
            cell = partition(self.cells.columns[index], among)
            examples[index] = representatives(cell, cell.max() + 1)[cell]

        def cells(index: int, rows: Rows) -> np.ndarray:
            return examples[index][self.cells.columns[index].codes[rows]]

        def lend(rows: np.ndarray) -> np.ndarray:
            return np.column_stack([cells(index, rows) for index in examples]).astype(codes.dtype)

        def patterns() -> np.ndarray:
            found = np.zeros(len(codes), np.int64)
            for index, example in examples.items():
                found = pd.factorize(found * len(example) + cells(index, slice(None)))[0]
            return found

        return Swap(lend, self.cells.alike_together(self.borrowing(guards)), patterns)

    def borrowing(self, guards: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """The decisions of some rows when these guards are answered from other cells."""
        scores = partial(self._scores, self.cells, self.trees_with(guards))
        rest = self.run.raw - scores()
        return lambda rows, lent: self._head.decide(rest[rows] + scores(rows, lent, guards))

    def cell_effects(self, index: int, cells: np.ndarray) -> np.ndarray:
        """Shape (cells, scores): how the scores of a sample of rows differ, on average, in each cell."""
        rows = self.rows.mixed_even_rows[: max(_EFFECT_PAIRS // len(cells), 20)]
        leaves, codes = self.program.leaves, self.cells.codes[rows]
        means = mean_table(self.layout, self.plan, leaves.numbers, index, codes)
        return means[cells] * leaves.quantum


def _in_each_order(counts: np.ndarray, views: np.ndarray) -> list[Tally]:
    """One tally for each way in which the `views`, values by views, order a branch's values."""
    order = views.argsort(axis=0, kind="stable")
    values = np.take_along_axis(views, order, axis=0)
    starts = np.ones(values.shape, bool)
    starts[1:] = values[1:] != values[:-1]
    tallies = {}
    for ranked, first, rising in zip(order.T, starts.T, values.T, strict=True):
        if (key := ranked.tobytes() + first.tobytes()) not in tallies:
            at = first.nonzero()[0]
            summed = np.add.reduceat(counts[ranked], at)
            tallies[key] = Tally(summed, len(at) <= FEW_VALUES, True, rising[at])
    return list(tallies.values())

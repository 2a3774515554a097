"""What the tree search asks of an engine, and the counts that all engines share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from proxylens.groups.population import Population, Rows
from proxylens.kernels import branches as kernels
from proxylens.kernels.bitsets import GUARD, NO, YES, add_leaves
from proxylens.measures.association import FEW_VALUES, Association, Tally
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.reader import Recipe, ScoreReader
from proxylens.measures.swaps import Swap, swap_influence
from proxylens.program import Ensemble, Scorer, TreeRun
from proxylens.program.cells import make_plan, partition
from proxylens.searches.subsets import Subset, strongest_subset
from proxylens.tables.codes import representatives
from proxylens.text import Expression
from proxylens.threads import ordered_map

T = TypeVar("T")
_STEP_BYTES = 2**27
_SEARCHED_PLACES = 60
_PARTS = 16
"""It does not depend on the threads, so that neither does the order in which real numbers are added."""
_EXACT_NODE_VISITS = 500_000_000


class Part(NamedTuple):
    """Rows of one group with one decision. In each batch, those nearest the cut-off come first.

    What is counted in them is multiplied by `weight`. A weighted row can be in several parts.
    """

    group: int
    decision: int
    rows: np.ndarray
    weight: int


class Branch(NamedTuple):
    """One distinct subtree, and how the rows of the whole table fall into its leaves."""

    number: int
    """Its place in `TreePlan.copy_start`."""
    nodes: np.ndarray
    """Where it stands."""
    tally: Tally
    values: np.ndarray
    """The entries of `TreeEngine.leaves` that some row takes, rising."""
    rows: np.ndarray
    """How many rows take each."""


class TreeEngine(ScoreReader, ABC):
    """Measures guards, branches and columns. Methods named `count_...` work on the rows at hand."""

    program: Scorer[Ensemble]
    run: TreeRun
    branch_marker: Expression | None
    """In words, the rows above a branch's best cut."""

    def __init__(self, context: SearchContext, batch: int) -> None:
        super().__init__(context)
        self.trees, self.cells = self.program.body, self.run.cells
        self.layout = self.cells.layout
        self.leaves = self._leaf_numbers()
        once = self.rows.shared.once
        self.plan = once("plan", lambda: make_plan(self.trees, self.layout, self.leaves))
        cuts = self.plan.place_start[1:-1]
        self.places = once("places", lambda: np.split(self.plan.places, cuts))
        """The nodes of each guard."""
        self.slack = self._sides = np.zeros(len(self.run.frame), np.int64)
        self._widest = int(np.diff(self.layout.cell_start).max(initial=1))
        room = _STEP_BYTES // (8 * self._widest * self.trees.score_count)
        self._batch = min(batch, max(room // 64, 1) * 64)
        self._parts: list[Part] = []

    @abstractmethod
    def _leaf_numbers(self) -> np.ndarray:
        """Shape (nodes,): a whole number for each leaf, the same for leaves with the same value."""

    @abstractmethod
    def leaf_text(self, node: int) -> Expression: ...

    def prepare(self, detailed: np.ndarray) -> None:
        """Called before the measures below. `detailed` marks the guards whose places will be asked for."""

    @abstractmethod
    def at_all_places(self) -> list[Influence]:
        """The influence of each guard."""

    @abstractmethod
    def at_places(self, guard: int, nodes: np.ndarray) -> Influence: ...

    @abstractmethod
    def at_each_place(self, guard: int, bound: Influence) -> tuple[np.ndarray, list[Influence]]:
        """The places that are not ruled out, and the guard's influence at each alone."""

    @abstractmethod
    def subset_bound(self, guard: int) -> Influence:
        """At least the guard's influence at any subset of its places."""

    @abstractmethod
    def branches_in_reach(self, numbers: np.ndarray) -> np.ndarray:
        """Those of these distinct branches that could change enough decisions."""

    @abstractmethod
    def branch_values(self, nodes: np.ndarray, run: TreeRun) -> np.ndarray:
        """Shape (rows,) or (rows, scores): what the subtrees at `nodes` add up to."""

    @abstractmethod
    def branch_associations(self, branches: list[Branch]) -> list[Association]: ...

    @abstractmethod
    def branch_influences(self, branches: list[Branch]) -> list[list[Influence]]:
        """For each branch: at all its places, and then at each alone if there are several."""

    @abstractmethod
    def sum_of_trees(self, subset: Subset, run: TreeRun) -> np.ndarray:
        """Shape (rows,) or (rows, scores), up to a constant."""

    @abstractmethod
    def column_effect(self, index: int, cell: np.ndarray) -> np.ndarray:
        """The mean effect of each part of a column's `partition`, `cell`."""

    @abstractmethod
    def column_influence(self, index: int) -> Influence: ...

    @abstractmethod
    def borrowing(self, guards: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """The decisions of some rows when these guards are answered from other cells."""

    def strongest_subset(self, guard: int) -> Subset | None:
        """The most influential subset of a guard's places that is found. None if they are too many."""
        if (count := len(self.places[guard])) > _SEARCHED_PLACES:
            return None
        return strongest_subset(self, count, partial(_at_subsets, guard), self._at_once(guard))

    def _at_once(self, guard: int) -> bool:
        """Whether `at_subsets` measures all of them in one pass."""
        return False

    def at_subsets(self, guard: int, subsets: Sequence[Subset]) -> list[Influence]:
        """A guard's influence at each of these subsets of its places."""
        chosen = [self.places[guard][list(subset)] for subset in subsets]
        return self.context.each(partial(self.at_places, guard), chosen)

    def flipped_links(self, nodes: np.ndarray) -> np.ndarray:
        """`TreeLayout.links`, with the children of these nodes exchanged."""
        links = self.layout.links.copy()
        links[nodes, NO], links[nodes, YES] = links[nodes, YES], links[nodes, NO]
        return links

    def outermost(self, nodes: np.ndarray) -> np.ndarray:
        """Those of these rising nodes that lie under no other."""
        return nodes[nodes >= np.append(0, np.maximum.accumulate(self.plan.end[nodes])[:-1])]

    def copies(self, number: int) -> np.ndarray:
        """The nodes at which a distinct branch stands."""
        return self.plan.copies[slice(*self.plan.copy_start[number : number + 2])]

    def values(self, nodes: np.ndarray, run: TreeRun | None = None) -> np.ndarray:
        """Shape (rows,): the sum of the `leaves` that each row reaches from `nodes`."""
        cells = (run or self.run).cells
        return add_leaves(cells.layout, self.leaves, nodes, cells.codes)

    def goes_left(self, node: int, run: TreeRun) -> np.ndarray:
        links = run.cells.layout.links[node]
        return run.cells.holds(links[GUARD]) == (links[YES] == node + 1)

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

        return Swap(lend, self.borrowing(guards), patterns)

    def _likeness(self) -> np.ndarray:
        """Shape (rows,). Rows that share leaves share work, so alike rows go into the same batch."""
        numbers, roots = np.arange(len(self.leaves)), self.trees.roots[:-1][:2, None]
        firsts = [add_leaves(self.layout, numbers, root, self.cells.codes) for root in roots]
        return firsts[0] * len(numbers) + firsts[-1]

    def _make_parts(self, population: Population) -> list[Part]:
        likeness = self.rows.shared.once("likeness", self._likeness)
        size = self._batch * min(-(-len(likeness) // (self._batch * _PARTS)), 16)

        def in_parts(stratum: tuple[int, int, np.ndarray]) -> list[Part]:
            group, side, members = stratum
            alike = members[self._sides[members] == side]
            return [
                Part(group, side, self._nearest_first(rows[at : at + size], self._batch), weight)
                for weight, rows in population.layers(alike[np.argsort(likeness[alike])])
                for at in range(0, len(rows), size)
            ]

        strata = [(i, side, rows) for i, rows in enumerate(population.strata()) for side in (0, 1)]
        return [part for parts in ordered_map(in_parts, strata, None) for part in parts]

    def _nearest_first(self, rows: np.ndarray, batch: int) -> np.ndarray:
        return rows[np.lexsort((self.slack[rows], np.arange(len(rows)) // batch))]

    def _each_part(
        self, work: Callable[[Part], T], task: str, strata: Population | None = None
    ) -> Iterator[tuple[Part, T]]:
        """The parts are those of the engine's `Population.banded`, unless other `strata` are given."""
        if strata is None or strata is self.population.banded:
            parts = self._parts = self._parts or self._make_parts(self.population.banded)
        else:
            parts = self._make_parts(strata)
        return zip(parts, ordered_map(work, parts, task), strict=True)

    @cached_property
    def guard_counts(self) -> np.ndarray:
        """Shape (guards, groups + 1): the rows of the whole table for which each guard holds."""
        layout, width = self.layout, len(self.context.attribute.sizes)
        onward = [
            np.cumsum(counts[::-1], axis=0)[::-1] for counts in self.context.totals.cell_counts
        ]
        guard = np.repeat(np.arange(len(layout.guard_column)), np.diff(layout.toggle_start))
        sign = 1 - 2 * ((np.arange(len(guard)) - layout.toggle_start[guard]) % 2)
        cells = layout.cell_start[layout.guard_column[guard]] + layout.toggles
        counts = np.zeros((len(layout.guard_column), width), self.context.attribute.sizes.dtype)
        np.add.at(counts, guard, sign[:, None] * np.concatenate([counts[:0], *onward])[cells])
        return counts

    def flip_chance(self, guard: int, rows: Rows) -> np.ndarray:
        """For each of `rows`, the chance that another row answers the guard the other way."""
        share = self.guard_counts[guard].sum() / self.context.attribute.total
        return np.where(self.cells.holds(guard, rows), 1 - share, share)

    def _branch_slots(self, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """A slot for each distinct leaf value of each subtree."""
        sizes = self.plan.end[nodes] - nodes
        offsets = np.cumsum(sizes) - sizes - nodes
        inside = np.arange(sizes.sum()) - np.repeat(offsets, sizes)
        levels, level = np.unique(self.leaves, return_inverse=True)
        keys, slots = np.unique(
            np.repeat(np.arange(len(nodes)), sizes) * len(levels) + level[inside],
            return_inverse=True,
        )
        return levels, keys, offsets, slots

    def count_leaves(self, nodes: np.ndarray) -> np.ndarray:
        """Shape (slots, groups + 1), with all rows sent through each of the subtrees at `nodes`."""
        _, keys, offsets, slots = self._branch_slots(nodes)

        def work(part: Part) -> np.ndarray:
            counts = np.zeros(len(keys), np.int64)
            model = self.layout, nodes, offsets, slots
            kernels.count_leaves(*model, self.cells.codes, part.rows, counts)
            return counts

        counts = np.zeros((len(self.population.banded.sizes), len(keys)), np.int64)
        for part, addition in self._each_part(work, "Measuring branches"):
            counts[part.group] += part.weight * addition
        return self.population.from_bands(counts).T

    def branches(self, numbers: np.ndarray) -> list[Branch]:
        """These distinct branches, with their rows counted in one pass."""
        if not len(numbers):
            return []
        nodes = self.plan.copies[self.plan.copy_start[numbers]]
        levels, keys, *_ = self._branch_slots(nodes)
        counts = self.context.total(TreeEngine.count_leaves, self, nodes)
        taken = counts.any(axis=1)
        owner, level = np.divmod(keys[taken], len(levels))
        cuts = np.searchsorted(owner, np.arange(1, len(nodes)))
        counted, leaves = np.split(counts[taken], cuts), np.split(levels[level], cuts)
        branches = []
        for number, rows, values in zip(numbers, counted, leaves, strict=True):
            tally = Tally(rows[:, :-1], len(rows) <= FEW_VALUES, True, values)
            sizes = np.rint(rows.sum(axis=1)).astype(np.int64)
            branches.append(Branch(number, self.copies(number), tally, values, sizes))
        return branches


def _at_subsets(guard: int, engine: TreeEngine, subsets: Sequence[Subset]) -> list[Influence]:
    """As a `Measure`."""
    return engine.at_subsets(guard, subsets)

"""The rows as the tree kernels take them, and the counts on trees that need no head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from proxylens.groups.population import Population, Rows
from proxylens.kernels import branches as kernels
from proxylens.kernels.bitsets import GUARD, NO, YES, add_leaves
from proxylens.measures.association import FEW_VALUES, Tally
from proxylens.measures.context import SearchContext
from proxylens.measures.reader import ScoreReader
from proxylens.program import Ensemble, Scorer, TreeRun
from proxylens.program.cells import make_plan
from proxylens.threads import ordered_map

T = TypeVar("T")
_STEP_BYTES = 2**27
_PARTS = 16
"""It does not depend on the threads, so that neither does the order in which real numbers are added."""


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
    """The entries of `TreeReader.leaves` that some row takes, rising."""
    rows: np.ndarray
    """How many rows take each."""


class TreeReader(ScoreReader, ABC):
    """A reader for trees. Methods named `count_...` work on the rows at hand."""

    program: Scorer[Ensemble]
    run: TreeRun

    def __init__(self, context: SearchContext, batch: int) -> None:
        super().__init__(context)
        self.trees, self.cells = self.program.body, self.run.cells
        self.layout = self.cells.layout
        self.leaves = self._leaf_numbers()
        once = self.rows.shared.once
        self.plan = once("plan", lambda: make_plan(self.trees, self.layout, self.leaves))
        once("shape", lambda: self.plan)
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

    def trees_with(self, guards: np.ndarray) -> np.ndarray:
        """The numbers of the trees that test any of these guards."""
        return np.unique(self.plan.tree[np.isin(self.layout.links[:, GUARD], guards)])

    def values(self, nodes: np.ndarray, run: TreeRun | None = None) -> np.ndarray:
        """Shape (rows,): the sum of the `leaves` that each row reaches from `nodes`."""
        cells = (run or self.run).cells
        return add_leaves(cells.layout, self.leaves, nodes, cells.codes)

    def goes_left(self, node: int, run: TreeRun) -> np.ndarray:
        links = run.cells.layout.links[node]
        return run.cells.holds(links[GUARD]) == (links[YES] == node + 1)

    def _make_parts(self, population: Population) -> list[Part]:
        likeness = self.cells.likeness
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

    def _by_group(
        self, work: Callable[[Part], np.ndarray], blank: np.ndarray, task: str
    ) -> np.ndarray:
        """The sums for each group of what `work` counts in each part. `blank` is the count of no rows."""
        sums = np.zeros((len(self.population.banded.sizes), *blank.shape), blank.dtype)
        for part, addition in self._each_part(work, task):
            sums[part.group] += part.weight * addition
        return self.population.from_bands(sums)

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

        return self._by_group(work, np.zeros(len(keys), np.int64), "Measuring branches").T

    def branches(self, numbers: np.ndarray) -> list[Branch]:
        """These distinct branches, with their rows counted in one pass."""
        if not len(numbers):
            return []
        nodes = self.plan.copies[self.plan.copy_start[numbers]]
        levels, keys, *_ = self._branch_slots(nodes)
        counts = self.context.total(TreeReader.count_leaves, self, nodes)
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

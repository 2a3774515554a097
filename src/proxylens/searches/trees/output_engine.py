"""Influences in trees that give a quantity, or one of many classes. One sweep gives nearly all."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from proxylens.kernels.output_places import Sites, flip_subsets, swap_branches
from proxylens.kernels.output_sweep import Limits, sweep_outputs
from proxylens.kernels.outputs import CHOICE, IDENTITY, LOG, Outputs, new_change
from proxylens.kernels.rowsets import BATCH
from proxylens.kernels.structure import upward
from proxylens.kernels.sweep import SweepSums
from proxylens.measures.association import Association
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence, influences
from proxylens.measures.reader import LEAST_MOVE
from proxylens.measures.swaps import sample_size
from proxylens.program import Choice, Quantity, TreeRun
from proxylens.searches.subsets import Subset
from proxylens.searches.trees.engine import Branch, Part
from proxylens.searches.trees.head_engine import FEW_LEAVES, BranchAt, HeadEngine, at_each_site
from proxylens.searches.trees.swept_engine import Sweeper, SweptEngine
from proxylens.text import Expression


class OutputEngine(SweptEngine):
    """Its `HeadEngine` gives the values of pieces, and measures joints and very large branches."""

    branch_marker = None

    def __init__(self, context: SearchContext, batch: int = BATCH) -> None:
        self._by_head = HeadEngine(context, batch)
        self._value = self._by_head.value
        super().__init__(context, batch)

    def _leaf_numbers(self) -> np.ndarray:
        return self._by_head.leaves

    def leaf_text(self, node: int) -> Expression:
        return self._by_head.leaf_text(node)

    def branch_values(self, nodes: np.ndarray, run: TreeRun) -> np.ndarray:
        return self._by_head.branch_values(nodes, run)

    def branch_associations(self, branches: list[Branch]) -> list[Association]:
        return self._by_head.branch_associations(branches)

    def sum_of_trees(self, subset: Subset, run: TreeRun) -> np.ndarray:
        return self._by_head.sum_of_trees(subset, run)

    def column_effect(self, index: int, cell: np.ndarray) -> np.ndarray:
        return self._by_head.column_effect(index, cell)

    def borrowing(self, guards: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return self._by_head.borrowing(guards)

    @cached_property
    def _outputs(self) -> Outputs:
        head, value = self.program.head, np.ascontiguousarray(self._value.T)
        if isinstance(head, Choice):
            link, scores = CHOICE, head.untied(self._by_head.raw)
        else:
            assert isinstance(head, Quantity)
            link, scores = LOG if head.link == "log" else IDENTITY, self.run.decisions[:, None]
        feeds = np.logical_or.reduceat(self._value != 0, self.trees.roots[:-1])
        spans = np.column_stack([feeds.argmax(axis=1), len(value) - feeds[:, ::-1].argmax(axis=1)])
        least = LEAST_MOVE * self.context.totals.spread
        return Outputs(link, self.context.task.target, least, value, spans, scores.copy())

    def influences(self, changed: np.ndarray) -> list[Influence]:
        """The second axis has the two figures of `settle`."""
        context = self.context
        changed, sign = changed / context.totals.spread, 1
        if context.task.regression and not context.task.target:
            sign = -1
        return influences(context.attribute, changed[:, 0], sign * changed[:, 1])

    def _limits(self) -> Limits:
        plan, links = self.plan, self.layout.links
        firsts, widths = plan.copies[plan.copy_start[:-1]], []
        unhashed = np.zeros(len(self.layout.guard_column), np.uint64)
        for value in self._value.T:
            levels, level = np.unique(value, return_inverse=True)
            _, low, high, _ = upward(links, level, unhashed)
            widths.append(levels[high[firsts]] - levels[low[firsts]])
        nested = np.bincount(self._guard_of_places(), plan.nested[plan.places], len(unhashed)) > 0
        loose = np.outer(nested * np.diff(plan.place_start), np.ptp(self._value, axis=0))
        return Limits(np.column_stack(widths), loose)

    def _sweeper(self, detailed: np.ndarray) -> tuple[Sweeper, Callable[[], np.ndarray]]:
        layout, plan, limits, outputs = self.layout, self.plan, self._limits(), self._outputs
        guards, cells = (2, len(detailed), 2), (2, layout.cell_start[-1])
        shapes = guards, guards, (2, len(plan.places), 2), cells, 0, len(limits.widths)

        def work(part: Part, steps: np.ndarray) -> SweepSums:
            sums = SweepSums._make(np.zeros(shape) for shape in shapes)
            model = layout, plan, outputs, limits
            sweep_outputs(*model, detailed, self.cells.codes, part.rows, steps, sums)
            return sums

        shape = len(outputs.value), self._widest, self._batch
        return work, lambda: new_change(shape[0] * shape[1], shape[2]).reshape(shape)

    def _places_to_try(self, guard: int, bound: Influence) -> np.ndarray:
        context, nodes = self.context, self.places[guard]
        return nodes if context.small or context.criteria.influential(bound) else nodes[:0]

    def _at_once(self, guard: int) -> bool:
        return not self.plan.nested[self.places[guard]].any()

    def at_places(self, guard: int, nodes: np.ndarray) -> Influence:
        return self._flipped_at(guard, nodes, np.ones((1, len(self.outermost(nodes))), bool))[0]

    def at_subsets(self, guard: int, subsets: Sequence[Subset]) -> list[Influence]:
        if not self._at_once(guard):
            return super().at_subsets(guard, subsets)
        chosen = np.zeros((len(subsets), len(self.places[guard])), bool)
        for line, subset in zip(chosen, subsets, strict=True):
            line[list(subset)] = True
        return self._flipped_at(guard, self.places[guard], chosen)

    def _flipped_at(self, guard: int, nodes: np.ndarray, chosen: np.ndarray) -> list[Influence]:
        """`chosen` is subsets by the `outermost` of the nodes. Those under a chosen one flip too."""
        sums = self.context.total(OutputEngine.count_subsets, self, nodes, chosen)
        holds = self.guard_counts[guard].sum() / self.context.attribute.total
        return self.influences(sums @ np.array([holds, 1 - holds]))

    def count_subsets(self, nodes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Shape (groups + 1, 2, subsets, 2), as `flip_subsets` gives it for each group."""
        trees = self.layout, self.flipped_links(nodes), self.plan.parent, self._outputs
        work = partial(flip_subsets, *trees, self.outermost(nodes), chosen, self.cells.codes)
        return self._by_group(work, (2, len(chosen), 2), "Searching subsets of places")

    def _by_group(
        self, work: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...], task: str
    ) -> np.ndarray:
        """The sums for each group of what `work` makes of some rows."""
        sums = np.zeros((len(self.population.banded.sizes), *shape))
        for part, addition in self._each_part(lambda part: work(part.rows), task):
            sums[part.group] += part.weight * addition
        return self.population.from_bands(sums)

    def branch_influences(self, branches: list[Branch]) -> list[list[Influence]]:
        return at_each_site(branches, self._at_sites)

    def _at_sites(self, sites: list[BranchAt]) -> list[Influence]:
        context = self.context
        most = max(FEW_LEAVES, sample_size(context.criteria) // context.attribute.rows)
        few = [site for site in sites if len(site[0].values) <= most]
        many = [site for site in sites if len(site[0].values) > most]
        others = iter(self._by_head.at_sites(many))
        exact = iter(self._exactly(few) if few else ())
        return [next(exact if len(branch.values) <= most else others) for branch, _ in sites]

    def _exactly(self, sites: list[BranchAt]) -> list[Influence]:
        branches, nodes = zip(*sites, strict=True)
        listed = Sites(
            np.cumsum([0, *map(len, nodes)]),
            np.concatenate(nodes),
            np.cumsum([0, *(len(branch.values) for branch in branches)]),
            self._by_head.levels[np.concatenate([branch.values for branch in branches])],
            np.concatenate([branch.rows for branch in branches]) / self.context.attribute.total,
        )
        return self.influences(self.context.total(OutputEngine.count_branch_swaps, self, listed))

    def count_branch_swaps(self, sites: Sites) -> np.ndarray:
        """Shape (groups + 1, 2, sites), as `swap_branches` gives it for each group."""
        model = self.layout, self.plan.parent, self._outputs, sites, self.cells.codes
        shape = 2, len(sites.node_start) - 1
        task = "Measuring the influence of branches"
        return self._by_group(partial(swap_branches, *model), shape, task)

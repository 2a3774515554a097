"""Influences in trees that give a quantity, or one of many classes. One sweep gives nearly all."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from proxylens.kernels.output_places import Sites, flip_subsets, swap_branches
from proxylens.kernels.output_sweep import Limits, sweep_outputs
from proxylens.kernels.outputs import CHOICE, IDENTITY, LOG, Outputs
from proxylens.kernels.rowsets import SPARE, aligned
from proxylens.kernels.structure import upward
from proxylens.kernels.sweep import SweepSums
from proxylens.measures.influence import Influence, influences
from proxylens.measures.reader import LEAST_MOVE
from proxylens.measures.swaps import sample_size
from proxylens.program import Choice, Quantity
from proxylens.searches.subsets import Subset
from proxylens.searches.trees.engine import Part
from proxylens.searches.trees.head_engine import FEW_LEAVES, BranchAt
from proxylens.searches.trees.swept_engine import Sweeper, SweptEngine


class OutputEngine(SweptEngine):
    """Joints and very large branches are still measured by the head."""

    @cached_property
    def _outputs(self) -> Outputs:
        head, value = self.program.head, np.ascontiguousarray(self.value.T)
        if isinstance(head, Choice):
            link, scores = CHOICE, head.untied(self.raw)
        else:
            assert isinstance(head, Quantity)
            link, scores = LOG if head.link == "log" else IDENTITY, self.run.decisions[:, None]
        feeds = np.logical_or.reduceat(self.value != 0, self.trees.roots[:-1])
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
        for value in self.value.T:
            levels, level = np.unique(value, return_inverse=True)
            _, low, high, _ = upward(links, level, unhashed)
            widths.append(levels[high[firsts]] - levels[low[firsts]])
        nested = np.bincount(self._guard_of_places(), plan.nested[plan.places], len(unhashed)) > 0
        loose = np.outer(nested * np.diff(plan.place_start), np.ptp(self.value, axis=0))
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
        return work, lambda: aligned(
            np.zeros(math.prod(shape) + SPARE), 1, math.prod(shape)
        ).reshape(shape)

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
        blank = np.zeros((2, len(chosen), 2))
        return self._by_group(lambda part: work(part.rows), blank, "Searching subsets of places")

    def at_sites(self, sites: list[BranchAt]) -> list[Influence]:
        context = self.context
        most = max(FEW_LEAVES, sample_size(context.criteria) // context.attribute.rows)
        few = [site for site in sites if len(site[0].values) <= most]
        many = [site for site in sites if len(site[0].values) > most]
        others = iter(super().at_sites(many))
        exact = iter(self._exactly(few) if few else ())
        return [next(exact if len(branch.values) <= most else others) for branch, _ in sites]

    def _exactly(self, sites: list[BranchAt]) -> list[Influence]:
        branches, nodes = zip(*sites, strict=True)
        listed = Sites(
            np.cumsum([0, *map(len, nodes)]),
            np.concatenate(nodes),
            np.cumsum([0, *(len(branch.values) for branch in branches)]),
            self.levels[np.concatenate([branch.values for branch in branches])],
            np.concatenate([branch.rows for branch in branches]) / self.context.attribute.total,
        )
        return self.influences(self.context.total(OutputEngine.count_branch_swaps, self, listed))

    def count_branch_swaps(self, sites: Sites) -> np.ndarray:
        """Shape (groups + 1, 2, sites), as `swap_branches` gives it for each group."""
        model = self.layout, self.plan.parent, self._outputs, sites, self.cells.codes
        blank, task = (
            np.zeros((2, len(sites.node_start) - 1)),
            "Measuring the influence of branches",
        )
        return self._by_group(lambda part: swap_branches(*model, part.rows), blank, task)

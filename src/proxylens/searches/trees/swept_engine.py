"""What the engines that measure nearly everything in one sweep of the rows have in common."""

import queue
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from proxylens.groups.crossing import Crossing
from proxylens.groups.population import Population
from proxylens.kernels.sweep import SweepSums
from proxylens.measures.influence import Influence, shares
from proxylens.searches.trees.engine import Part
from proxylens.searches.trees.head_engine import HeadEngine

_SHARED_NUMBERS = 2**26
Sweeper = Callable[[Part, np.ndarray], Sequence[np.ndarray]]
"""From some rows, and room to work that is all zeros, to the fields of `SweepSums` for one group."""


class SweptEngine(HeadEngine):
    swept: SweepSums
    """Expected over the donors, with a first axis of groups + 1 and a second that `influences` reads.

    `cell` has an entry for each column, and `effect` is over all groups.
    """

    @abstractmethod
    def influences(self, changed: np.ndarray) -> list[Influence]:
        """From shape (groups + 1, 2, pieces), as in `swept`."""

    @abstractmethod
    def _sweeper(self, detailed: np.ndarray) -> tuple[Sweeper, Callable[[], np.ndarray]]:
        """The work on one part, and what makes its room. `single` is for all places."""

    def _guard_of_places(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.layout.guard_column)), np.diff(self.plan.place_start))

    def count_sweep(self, detailed: np.ndarray) -> list[np.ndarray]:
        """The fields of `SweepSums`. The first attribute to ask sweeps for all of them."""
        shared = self.rows.shared
        populations = [
            population.banded for population in shared.populations if not population.parts
        ]
        for_all, banded = partial(self._sweep_for_all, populations), self.population.banded
        together = shared.once("sweep", for_all) if len(populations) > 1 else None
        if together is None:
            (counted,) = self._sweep(detailed, Crossing.alone(banded), [len(banded.sizes)])
        else:
            counted = together[[other is banded for other in populations].index(True)]
            kept = detailed[self._guard_of_places()]
            counted = counted._replace(single=counted.single[:, :, kept])
        # Only the sum of the effects is read, and it must stay a whole number.
        effect = counted.effect.sum(axis=0, keepdims=True)
        return list(SweepSums(*map(self.population.from_bands, counted))._replace(effect=effect))

    def _sweep_for_all(self, populations: list[Population]) -> list[SweepSums] | None:
        """None if that would take longer than a sweep for each, or too much memory."""
        widths = [len(population.sizes) for population in populations]
        guards = len(self.layout.guard_column)
        numbers = sum(widths) * (5 * len(self.plan.places) + 12 * guards)
        if numbers > _SHARED_NUMBERS or (crossing := Crossing.of(populations)) is None:
            return None
        return self._sweep(np.ones(guards, bool), crossing, widths)

    def _sweep(
        self, detailed: np.ndarray, crossing: Crossing, widths: list[int]
    ) -> list[SweepSums]:
        """For each population of the crossing, which has that many groups + 1."""
        (sweeper, new_room), kept = self._sweeper(detailed), detailed[self._guard_of_places()]
        spare: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()

        def work(part: Part) -> SweepSums:
            try:
                room = spare.get_nowait()
            except queue.Empty:
                room = new_room()
            counted = SweepSums(*sweeper(part, room))
            spare.put(room)
            return counted._replace(single=counted.single[:, kept])

        # A block can have no row that counts, and its sums must still have their shapes.
        blank = work(Part(0, 0, np.empty(0, np.int64), 0))
        totals = [SweepSums(*(np.zeros((n, *x.shape), x.dtype) for x in blank)) for n in widths]
        for part, counted in self._each_part(work, "Measuring guards and columns", crossing.strata):
            weighted = [part.weight * field for field in counted]
            for sums, group in zip(totals, crossing.groups[:, part.group], strict=True):
                for total, addition in zip(sums, weighted if group >= 0 else (), strict=False):
                    total[group] += addition
        return totals

    def prepare(self, detailed: np.ndarray) -> None:
        """Sweep the rows, and weigh what was counted by the chance of each donor."""
        context, layout, plan = self.context, self.layout, self.plan
        counted = SweepSums(*context.total(SweptEngine.count_sweep, self, detailed))
        guard_of, rows = self._guard_of_places(), context.attribute.total
        kept = np.flatnonzero(detailed[guard_of])
        # A row's guard flips when the donor gives the other answer.
        holds = self.guard_counts.sum(axis=1) / rows
        chance = np.column_stack([holds, 1 - holds])
        self._single_of = np.full(len(layout.links), -1)
        """For each node of a detailed guard, its place in `swept.single`."""
        self._single_of[plan.places[kept]] = np.arange(len(kept))
        by_column = counted.cell
        if cell_counts := context.totals.cell_counts:
            in_cell = np.concatenate([counts.sum(axis=1) for counts in cell_counts]) / rows
            by_column = np.add.reduceat(counted.cell * in_cell, layout.cell_start[:-1], axis=-1)
        self.swept = counted._replace(
            everywhere=(counted.everywhere * chance).sum(axis=-1),
            bound=(counted.bound * chance).sum(axis=-1),
            single=(counted.single * chance[guard_of[kept]]).sum(axis=-1),
            cell=by_column,
            effect=counted.effect.sum(axis=0),
        )
        near = shares(context.attribute, counted.near / context.totals.spread)
        self._in_reach = context.small | context.criteria.reaches(*near)

    def at_all_places(self) -> list[Influence]:
        return self.influences(self.swept.everywhere)

    def at_each_place(self, guard: int, bound: Influence) -> tuple[np.ndarray, list[Influence]]:
        nodes = self._places_to_try(guard, bound)
        singles = self.influences(self.swept.single[..., self._single_of[nodes]])
        # The sweep cannot flip a place alone if the same guard stands below it.
        nested = np.flatnonzero(self.plan.nested[nodes]).tolist()
        again = self.context.each(lambda i: self.at_places(guard, nodes[i : i + 1]), nested)
        for i, influence in zip(nested, again, strict=True):
            singles[i] = influence
        return nodes, singles

    def subset_bound(self, guard: int) -> Influence:
        return self.influences(self.swept.bound[..., guard : guard + 1])[0]

    def branches_in_reach(self, numbers: np.ndarray) -> np.ndarray:
        return numbers[self._in_reach[numbers]]

    def column_influence(self, index: int) -> Influence:
        return self.influences(self.swept.cell[..., index : index + 1])[0]

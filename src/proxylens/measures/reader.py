"""Work on real rows: one block, a sample, or a table in memory. Its counts add over blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proxylens.groups.population import EVERY_ROW, Rows
from proxylens.measures.context import SearchContext
from proxylens.program import Program, Run, ScoredRun, Scorer
from proxylens.program.swapping.swaps import Swaps
from proxylens.tables import numbers
from proxylens.tables.codes import positions

LEAST_MOVE = 1e-9
"""A regression's output that moves by less of its spread has only been rounded otherwise."""


@dataclass(frozen=True)
class Recipe:
    """`method(reader, *arguments, run)`, in a form that can be sent to a reader of any block."""

    method: Callable[..., object]
    arguments: tuple[object, ...]
    shuffled: tuple[str, ...] = ()
    """Columns that the run takes from other rows."""
    view: tuple[int, int] | None = None
    """For a piece with several scores, which view of them to take, and to how many digits."""

    @classmethod
    def of(cls, bound: Any, *arguments: object) -> "Recipe":
        """From a method of some reader."""
        return cls(bound.__func__, arguments)

    def reads_like(self, other: "Recipe") -> bool:
        same = self.arguments is other.arguments and self.method is other.method
        return same and self.shuffled == other.shuffled


class Reader:
    """Reads a context's example rows. Every subclass can be made from the context alone.

    A block has a context of its own, in which it is the examples.
    """

    program: Program
    run: Run

    def __init__(self, context: SearchContext) -> None:
        self.context, self.rows = context, context.examples
        self.program, self.run = context.program, self.rows.run
        self.population = self.rows.population
        self._last: tuple[Recipe, Any] | None = None
        self._shuffled_runs: dict[tuple[str, ...], Run] = {}

    def read(self, recipe: Recipe) -> Any:
        """What the recipe makes of these rows. The last result is kept."""
        if self._last is None or not self._last[0].reads_like(recipe):
            run = self._shuffled(recipe.shuffled) if recipe.shuffled else self.run
            self._last = recipe, recipe.method(self, *recipe.arguments, run)
        made = self._last[1]
        if recipe.view is None:
            return made
        # Rounding merges values that differ only by the order of a sum.
        return np.round(made @ self.program.views[:, recipe.view[0]], recipe.view[1])

    @property
    def swaps(self) -> Swaps:
        """Those of the columns of these rows."""
        once = self.rows.shared.once
        return once("swaps", lambda: Swaps(self.program, self.run, self.context.task, once))

    def _shuffled(self, names: tuple[str, ...]) -> Run:
        if names not in self._shuffled_runs:
            frame, lent = self.run.frame, self.rows.lenders
            if lent is None:
                order = self.rows.mixing(np.arange(len(frame)))
                lent = frame[list(names)].iloc[np.roll(order, 1)].set_axis(order).sort_index()
            mixed = frame.copy(deep=False)
            for name in names:
                mixed[name] = lent[name]
            self._shuffled_runs[names] = self.program.run(mixed)
        return self._shuffled_runs[names]

    def changes_by_group(
        self,
        changed: np.ndarray,
        gained: np.ndarray,
        rows: Rows = EVERY_ROW,
        doubt: np.ndarray | None = None,
    ) -> np.ndarray:
        """Sums by group, shape (3, groups + 1): decisions changed, targets gained, and the error bound.

        Each argument has a number for each of `rows`.
        """
        sums = np.zeros((3, len(self.population.sizes)))
        for entry, values in enumerate((changed, gained, doubt)):
            if values is not None:
                sums[entry] = self.population.sum_by_group(values, rows)
        return sums

    def flips_by_group(
        self, changed: np.ndarray, rows: Rows = EVERY_ROW, doubt: np.ndarray | None = None
    ) -> np.ndarray:
        """As `changes_by_group`, for a model with two outcomes."""
        has_target = self.run.decisions[rows] == self.context.task.target
        return self.changes_by_group(changed, np.where(has_target, -changed, changed), rows, doubt)

    def compare(self, rows: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `rows`, whether `new` changes its decision, and gains (1) or loses (-1) the target.

        For a regression, by how much, in units of the output's spread.
        """
        task, totals, old = self.context.task, self.context.totals, self.run.decisions[rows]
        if not task.regression:
            return new != old, (new == task.target).astype(float) - (old == task.target)
        # A swap can take a rule to a division by zero, which counts as the largest change there is.
        widest = np.ptp(totals.span)
        move = np.nan_to_num(new - old, nan=widest, posinf=widest, neginf=-widest) / totals.spread
        move[np.abs(move) < LEAST_MOVE] = 0
        return np.abs(move), move if task.target else -move

    # What recipes can read. Each gives an array with an entry for each row.

    def decisions(self, run: Run) -> np.ndarray:
        return run.decisions

    def given(self, values: np.ndarray, run: Run) -> np.ndarray:
        return values

    def raw_numbers(self, name: str, run: Run) -> np.ndarray:
        return numbers(run.frame[name])

    def raw_codes(self, name: str, known: pd.Series, run: Run) -> np.ndarray:
        return positions(run.frame[name], known)

    def raw_bins(self, name: str, tops: np.ndarray, run: Run) -> np.ndarray:
        return np.searchsorted(tops, numbers(run.frame[name])).clip(max=len(tops) - 1)


class ScoreReader(Reader):
    """A reader for a fitted model."""

    program: Scorer[Any]
    run: ScoredRun

    def raw_scores(self, run: ScoredRun) -> np.ndarray:
        """Shape (rows, scores)."""
        return run.raw

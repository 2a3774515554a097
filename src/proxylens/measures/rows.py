"""Where the rows are: at hand, or in blocks that are read again for each pass."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from proxylens.groups.population import Population
from proxylens.measures.distribution import Distribution
from proxylens.program import Run, TreeRun
from proxylens.progress import track

T = TypeVar("T")
R = TypeVar("R")
RunT = TypeVar("RunT", bound=Run, covariant=True)


class Shared:
    """What one search has worked out, for those of the other attributes, segments and pairs."""

    def __init__(self, populations: Sequence[Population] = ()) -> None:
        self.populations = populations
        """All that are searched on the run, with its rows at hand."""
        self.inputs: frozenset[str] = frozenset()
        """The columns that the model takes, once a search has begun."""
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives. That must depend on nothing but the run and the key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def forget(self) -> None:
        """Free the memory, once the searches are over. Anything made that has a `forget` is told to."""
        for made in self._made.values():
            getattr(made, "forget", lambda: None)()
        self._made.clear()


@dataclass(frozen=True)
class HeldRows(Generic[RunT]):
    """Rows that are in memory together, with the model's run on them."""

    run: RunT
    population: Population
    lenders: pd.DataFrame | None = None
    """For a block, a random row of the whole table beside each of its own."""
    even: np.ndarray | None = None
    """For a sample in which small groups are topped up, the rows that were drawn evenly."""
    shared: Shared = field(default_factory=Shared)
    """The same for every population of this run."""

    @staticmethod
    def of_each(
        run: Run, populations: Sequence[Population], lenders: pd.DataFrame | None = None
    ) -> list["HeldRows[Run]"]:
        """One for each population, which share their work. The first has all rows that count."""
        shared = Shared(populations)
        return [HeldRows(run, population, lenders, shared=shared) for population in populations]

    @cached_property
    def even_rows(self) -> np.ndarray:
        """The numbers of rows that stand for the whole table. With weights, rows are repeated."""
        rows = np.arange(len(self.run.frame)) if self.even is None else self.even
        return self.population.repeated(rows)

    @cached_property
    def mixed_even_rows(self) -> np.ndarray:
        return self.even_rows[self.mixing(self.even_rows)]

    def mixing(self, rows: np.ndarray, purpose: int = 0) -> np.ndarray:
        """An order that shuffles these numbers of rows by what the rows hold, wherever they stand.

        Only the model's inputs and the groups count, so giving a label changes no answer.
        """
        frame, populations = self.run.frame, (self.population, *self.shared.populations)
        read = self.shared.inputs.union(*(population.columns for population in populations))
        names = sorted(read.intersection(frame)) or list(frame)
        hashed = self.shared.once(
            ("hashes", *names), lambda: pd.util.hash_pandas_object(frame[names], index=False)
        )
        hashes = hashed.to_numpy()
        return np.random.default_rng(purpose).permutation(np.argsort(hashes[rows]))

    def decided(self) -> np.ndarray:
        """Shape (groups + 1, outcomes): rows by group and decision."""
        outcomes, decisions = len(self.run.outcomes), self.run.decisions
        if not outcomes:
            return np.zeros((len(self.population.sizes), 0), np.int64)
        # An edit of a rule can give an outcome that the rule did not.
        return self.population.crosstab(decisions, max(outcomes, decisions.max() + 1)).T

    def decided_squares(self) -> np.ndarray | None:
        """As `decided`, with each weight squared. None without weights, and for a regression."""
        outcomes, decisions = len(self.run.outcomes), self.run.decisions
        if (weights := self.population.weights()) is None or not outcomes:
            return None
        count = max(outcomes, decisions.max() + 1)
        codes = decisions.astype(np.int64)
        return self.population.sum_by_code(weights.astype(float), codes, count, slice(None)).T

    def cell_counts(self) -> list[np.ndarray]:
        """For each column of a tree model, shape (cells, groups + 1): rows by cell and group."""
        # An intersection's pieces are not searched.
        if not isinstance(self.run, TreeRun) or self.population.parts:
            return []
        columns = self.run.cells.columns
        return [self.population.crosstab(column.codes, column.cells) for column in columns]


class TableTotals(NamedTuple):
    """Facts about the whole table that measures on any part of it need."""

    decided: np.ndarray
    """As `HeldRows.decided`."""
    cell_counts: list[np.ndarray]
    """As `HeldRows.cell_counts`."""
    decided_squares: np.ndarray | None = None
    """As `HeldRows.decided_squares`."""
    spread: float = 1.0
    """For a regression, the mean absolute difference between two random rows' outputs."""
    span: tuple[float, float] = (0.0, 0.0)
    """For a regression, its least and greatest output."""
    median: float = 0.0

    @classmethod
    def of(cls, rows: HeldRows[Run], cell_counts: list[np.ndarray] | None = None) -> "TableTotals":
        """Those of a table that is all at hand. Give `cell_counts` if they are known."""
        cell_counts = rows.cell_counts() if cell_counts is None else cell_counts
        totals = cls(rows.decided(), cell_counts, rows.decided_squares())
        if rows.run.outcomes:
            return totals
        return totals.with_outputs(Distribution.of(rows.run.decisions, rows.population))

    def with_outputs(self, outputs: Distribution) -> "TableTotals":
        span = float(outputs.points[0]), float(outputs.points[-1])
        median = outputs.points[np.argmax(outputs.not_above(outputs.points)[0] >= 0.5)]
        return self._replace(spread=outputs.spread or 1.0, span=span, median=float(median))

    def past_median(self, outputs: np.ndarray, direction: int) -> np.ndarray:
        """Whether each is above the median, or with `direction` 0 below it. If none can be, at it."""
        if self.median == self.span[direction]:
            return outputs >= self.median if direction else outputs <= self.median
        return outputs > self.median if direction else outputs < self.median


class Question(NamedTuple):
    """`work(reader, *arguments)`, for a reader of this class on each block, or on the sample."""

    work: Callable[..., object]
    reader: type
    arguments: tuple[object, ...]
    on_sample: bool = False
    shuffles: bool = False
    """Whether the work needs `HeldRows.lenders`."""
    size: int = 0
    """About how many numbers the arguments or the answer have, if they are many."""


class AllRows:
    """A search's way to all the rows of a table. As it stands, the example rows are all there are."""

    streamed = False

    def answer(self, question: Question, examples: object) -> Any:
        """`examples` is a reader of the question's class over the search's example rows."""
        return question.work(examples, *question.arguments)

    def each(self, work: Callable[[T], R], items: Sequence[T], task: str | None) -> list[R]:
        """The work on each item. In a stream, the items share their passes over the rows."""
        return list(map(work, track(items, task) if task else items))

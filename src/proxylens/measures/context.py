"""What one search is told, its way to counts over all rows, and its record of what it covered."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from proxylens.comparisons.references import Reference, largest
from proxylens.groups.attribute import Attribute
from proxylens.measures.association import Association, Tally, associate
from proxylens.measures.criteria import Criteria
from proxylens.measures.influence import Influence, influences, shares
from proxylens.measures.rows import AllRows, HeldRows, Question, TableTotals
from proxylens.program import Program, Run, Task
from proxylens.results.audit import Extent
from proxylens.results.record import Scope
from proxylens.text import Label

T = TypeVar("T")
R = TypeVar("R")
SMALL_MODEL = 2_000
"""In a model with fewer nodes, nothing is left unmeasured because a bound rules it out."""


class Coverage:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, Extent, str]] = Counter()
        """By what was searched, how far, and in what way."""
        self.pieces: Counter[str] = Counter()
        """For the kinds of which not every piece becomes a candidate, how many the model has."""

    def record(
        self, what: str, extent: Extent, how: str, count: int = 1, *, kind: str | None = None
    ) -> None:
        """With `kind`, these are pieces of that kind, which all share its part of the error rate."""
        if count:
            self.counts[what, extent, how] += int(count)
        if kind is not None:
            self.pieces[kind] += int(count)


Whose = tuple[str, Label | None]
"""An attribute, and the segment that it is searched in, if any."""


@dataclass(frozen=True)
class Brief:
    """What all the searches of one audit have in common."""

    criteria: Criteria
    favorable: object = None
    seed: int = 0
    attributes: int = 1
    """How many searches share the error rate: one for each attribute, segment and threshold."""
    gap_searches: int = 1
    """The same for the search of gaps, which also takes pairs of attributes."""
    references: Mapping[Whose, Reference] = field(default_factory=dict)
    """Until the original model is examined, only those that the user named or a baseline has."""
    segments: int = 0
    thresholds: int = 1
    threshold: float | None = None
    """Of several, the one at which this program decides."""
    is_draft: bool = False
    """Whether it is of a program between two edits, of which only the witnesses are read."""

    def context(
        self,
        program: Program,
        examples: HeldRows[Run],
        totals: TableTotals | None = None,
        rows: AllRows | None = None,
    ) -> "SearchContext":
        """Without `totals` and `rows`, the examples are the whole table."""
        examples.shared.inputs = frozenset(column.name for column in program.columns)
        totals = totals or TableTotals.of(examples)
        return SearchContext(
            brief=self,
            program=program,
            task=Task.of(examples.run.outcomes, self.favorable),
            criteria=self.criteria.for_decisions(totals.decided.sum(axis=0)),
            attribute=examples.population,
            totals=totals,
            rows=rows or AllRows(),
            examples=examples,
        )


@dataclass(frozen=True)
class SearchContext:
    """The search of one program for one attribute. Its measures come through `total` and `on_sample`."""

    brief: Brief
    program: Program
    task: Task
    criteria: Criteria
    attribute: Attribute
    totals: TableTotals
    rows: AllRows
    examples: HeldRows[Run]
    """Rows that show the model's shape and give pieces their words. A stream's are its specimen."""
    coverage: Coverage = field(default_factory=Coverage)
    _counted: dict[object, Any] = field(default_factory=dict)

    def total(
        self,
        work: Callable[..., R],
        reader: object,
        *arguments: object,
        size: int = 0,
        shuffles: bool = False,
    ) -> R:
        """`work(reader, *arguments)`, added up over a reader of that class for each block."""
        question = Question(work, type(reader), arguments, shuffles=shuffles, size=size)
        return self.rows.answer(question, reader)

    def once(self, work: Callable[..., R], reader: object, *arguments: Hashable) -> R:
        """As `total`, for a count that several steps need. A stream is then read once for it."""
        if (work, arguments) not in self._counted:
            self._counted[work, arguments] = self.total(work, reader, *arguments)
        return self._counted[work, arguments]

    def on_sample(self, work: Callable[..., R], reader: object, *arguments: object) -> R:
        """`work(reader, *arguments)` on real rows that are in memory together: all, or a sample."""
        return self.rows.answer(Question(work, type(reader), arguments, on_sample=True), reader)

    def each(self, work: Callable[[T], R], items: Sequence[T], task: str | None = None) -> list[R]:
        """The work on each item. `task` names it in the progress bar."""
        return self.rows.each(work, items, task)

    def gathered(
        self, work: Callable[[T], list[R]], items: Sequence[T], task: str | None = None
    ) -> list[R]:
        """As `each`, with the lists joined."""
        return list(chain.from_iterable(self.each(work, items, task)))

    def together(self, *searches: Callable[[], list[R]]) -> list[R]:
        """The results of several searches, joined. In a stream they share their passes."""
        return self.gathered(lambda search: search(), searches)

    def deciding(self, decisions: np.ndarray) -> "SearchContext":
        """For a table in memory: this context, after an edit that leads to these decisions."""
        rows = HeldRows(replace(self.examples.run, decisions=decisions), self.examples.population)
        return self.brief.context(self.program, rows, TableTotals.of(rows, self.totals.cell_counts))

    @property
    def whose(self) -> Whose:
        return self.attribute.name, self.attribute.segment

    @property
    def reference(self) -> int:
        """The group that every ratio and gap is measured from. Another table may lack it."""
        reference, labels = self.brief.references.get(self.whose), self.attribute.labels
        if reference and reference.group in labels:
            return labels.index(reference.group)
        return largest(self.attribute.sizes[:-1].tolist())

    @property
    def scope(self) -> Scope:
        """What tells its rows in a result from those of other searches for the same attribute."""
        return Scope(self.attribute.segment, self.brief.threshold, bool(self.brief.segments))

    @property
    def is_part(self) -> bool:
        """Whether it is of one segment, or of a pair of attributes."""
        return self.attribute.segment is not None or bool(self.attribute.parts)

    @cached_property
    def small(self) -> bool:
        return self.program.size < SMALL_MODEL

    @property
    def sole_decision(self) -> tuple[Label] | None:
        """The decision that every row gets, in a tuple; or None if they differ."""
        if self.task.regression:
            least, greatest = self.totals.span
            return (least,) if least == greatest else None
        made = np.flatnonzero(self.totals.decided.any(axis=0))
        return (self.task.outcomes[made[0]],) if len(made) == 1 else None

    def is_direct(self, columns: Iterable[str]) -> bool:
        """Whether the attribute itself is read from any of these columns."""
        return not self.attribute.columns.isdisjoint(columns)

    def associate(self, *tallies: Tally) -> list[Association]:
        attribute, totals, squares = self.attribute, self.totals, self.attribute.squares
        if totals.decided_squares is not None:
            # Weights can follow the decision, as a piece does. So the tests take all of a group's
            # rows to be as heavy as those with its heaviest decision.
            heaviest = (totals.decided_squares / totals.decided.clip(1)).max(axis=1)
            squares = np.maximum(squares, attribute.sizes * heaviest)
        return associate(tallies, attribute, squares, self.criteria.epsilon)

    def strongest(self, tallies: Sequence[Tally]) -> tuple[int, Association]:
        """Which of `tallies` tells most about the group, and how much."""
        pairs = enumerate(self.associate(*tallies))
        return max(pairs, key=lambda pair: self.criteria.level(pair[1]))

    def influence(self, sums: np.ndarray) -> Influence:
        """From `Reader.changes_by_group`, added up over all rows."""
        changed, gained, doubt = sums
        (found,) = influences(self.attribute, changed[:, None], gained[:, None])
        if not doubt.any():
            return found
        ceiling = self.criteria.larger(*shares(self.attribute, changed + doubt))
        error = max(shares(self.attribute, doubt))
        return replace(found, error=float(error), ceiling=float(ceiling))

"""What an auditor asks of its table, and the answers for a table in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.formats import Lineage, OpenModel
from proxylens.groups.compared import Compared, Who, compared_in
from proxylens.groups.reading import read_population
from proxylens.measures.context import Brief, SearchContext
from proxylens.measures.reader import Reader
from proxylens.measures.rows import HeldRows
from proxylens.privacy import Census
from proxylens.program import Opaque, Program, Run
from proxylens.results.record import DataRecord
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Table, is_number
from proxylens.tables.doubts import unpredicted
from proxylens.text import Text
from proxylens.threads import ordered_map

Check = Callable[[Run], int]
"""Compares a run with the model that its program was read from, as `OpenModel.check` does."""


@dataclass(frozen=True)
class Data(ABC):
    """As they stand, its methods are for a table that is all in memory."""

    table: Table
    """All the rows, or a stream's specimen."""
    compared: Compared
    """With the rows of `table` at hand if those are real."""

    @property
    def record(self) -> DataRecord:
        """As `Table.record`, of all the rows."""
        return self.table.record

    @property
    def notes(self) -> list[Text]:
        return list(self.table.notes)

    def lineage(self, model: OpenModel) -> Lineage:
        return model.lineage(self.table.frame)

    def total(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """`work(table, *arguments)`, added up over all the rows."""
        return work(self.table, *arguments)

    @abstractmethod
    def contexts(
        self, program: Program, brief: Brief, check: Check
    ) -> tuple[list[SearchContext], int]:
        """Run and check a program. Gives a context for each population, and the rows checked."""

    @abstractmethod
    def at_hand(self, rows: int, context: SearchContext) -> "HeldData":
        """Rows to choose edits on: all, or a sample of about `rows`. `context` is the original model's."""


class HeldData(Data):
    @classmethod
    def of(cls, table: Table, who: Who) -> "HeldData":
        known = [
            read_population(name, table, unknown=who.unknown, groups=who.groups)
            for name in who.names
        ]
        return cls(
            table,
            compared_in(known, table, lambda work, *more: work(table, *more), who).of_block(table),
        )

    def contexts(
        self, program: Program, brief: Brief, check: Check
    ) -> tuple[list[SearchContext], int]:
        if isinstance(program, Opaque):
            program = program.settled(program.outputs(self.table.frame))
        run = require_finite(program.run(self.table.frame))
        checked = check(run)
        return self.contexts_of_run(program, run, brief), checked

    def contexts_of_run(self, program: Program, run: Run, brief: Brief) -> list[SearchContext]:
        return [brief.context(program, rows) for rows in HeldRows.of_each(run, self.compared.all)]

    def at_hand(self, rows: int, context: SearchContext) -> "HeldData":
        return self


def require_finite(run: Run) -> Run:
    if (lacking := ~np.isfinite(run.decisions)).any():
        raise InputError(
            f"The rule gives no number for some rows.{unpredicted(run.frame, lacking)} Say what it "
            "gives there, with missing(x)."
        )
    return run


def take_census(data: Data, context: SearchContext) -> Census:
    """A streamed table takes one more pass."""
    return Census.of(data.table, data.compared.attributes, context.task.outcomes, _counts(context))


def _counts(context: SearchContext) -> Iterator[tuple[str, pd.Series]]:
    frame, names = context.examples.run.frame, [column.name for column in context.program.columns]
    counted: Iterable[ValueCounts]
    if not context.rows.streamed:
        counted = ordered_map(ValueCounts.of, (frame[name] for name in names), None)
    else:
        # A number can have as many values as rows. Those that the specimen lacks count as rare.
        known = {name: frame[name].unique() if is_number(frame[name]) else None for name in names}
        counted = context.total(_count_known, Reader(context), known)
    for name, of_column in zip(names, counted, strict=True):
        present = of_column.values.notna().to_numpy()
        yield name, pd.Series(of_column.counts[present], pd.Index(of_column.values[present]))


def _count_known(reader: Reader, known: Mapping[str, object]) -> list[ValueCounts]:
    counted = []
    for name, wanted in known.items():
        values = reader.run.frame[name]
        counted.append(ValueCounts.of(values if wanted is None else values[values.isin(wanted)]))
    return counted

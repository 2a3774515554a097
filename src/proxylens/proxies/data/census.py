"""Counting the rows that hold each value of a model's columns, so that reports can withhold the rare."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from proxylens.measures.context import SearchContext
from proxylens.measures.reader import Reader
from proxylens.privacy import Census
from proxylens.proxies.data.held import Data
from proxylens.streams.counts import ValueCounts
from proxylens.tables import is_number
from proxylens.threads import ordered_map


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
    for name, one in zip(names, counted, strict=True):
        present = one.values.notna().to_numpy()
        yield name, pd.Series(one.counts[present], pd.Index(one.values[present]))


def _count_known(reader: Reader, known: Mapping[str, object]) -> list[ValueCounts]:
    counted = []
    for name, wanted in known.items():
        values = reader.run.frame[name]
        counted.append(ValueCounts.of(values if wanted is None else values[values.isin(wanted)]))
    return counted

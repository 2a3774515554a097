"""Small stand-ins for a large table: its specimen, and a seeded sample of its rows.

The *specimen* has every category of each column, and the quantiles of each number. Its columns are
put together at random, so its rows are nobody's. It settles how the columns are read and what the
pieces of a model are called. No measure is taken from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.streams.blocks import ROW_NUMBER, Block, Stream, Types
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Column, Table, is_number
from proxylens.tables.values import missing_notes

_FEWEST_ROWS = 5_000
Rates = Callable[[Table], np.ndarray]
"""From a block to the least chance, for each of its rows, of being taken."""


class Survey(NamedTuple):
    specimen: Table
    summarised: frozenset[str]
    """The data's own names for the numbers of which the specimen has only quantiles."""


def _count_values(block: Block, columns: Sequence[Column]) -> tuple[object, ...]:
    table = block.table(columns)
    counts: dict[str, ValueCounts] = {}
    kinds: dict[str, dict[str, str]] = {}
    for column in columns:
        title = table.matched[column.name]
        if title not in counts:
            # Categories stay as stored, since how the model spells them may not be settled yet.
            values = table.frame[column.name] if column.kind == "number" else block.stored[title]
            counts[title] = ValueCounts.of(values.rename(title), column.kind != "category")
            kind = "numbers" if is_number(counts[title].values.dropna()) else "text"
            kinds[title] = {kind: block.origins[0][0]} if values.notna().any() else {}
    return counts, kinds, dict(table.blanked)


def survey(stream: Stream, columns: Sequence[Column], load: Callable[..., Table]) -> Survey:
    """`load` reads `columns` from a DataFrame, and takes the options of `load_table`."""
    counts, kinds, blanked = stream.total(_count_values, columns, columns)
    for title, where in kinds.items():
        if len(where) > 1:
            raise InputError(
                f"Column {quote(title)} holds text in {where['text']}, but numbers in "
                f"{where['numbers']}. Give it one type."
            )
    rows = max(_FEWEST_ROWS, *(len(found.values) for found in counts.values()))
    random, stored, weights = np.random.default_rng(0), {}, {}
    for title, found in counts.items():
        known = len(found.values)
        # In a fixed order, so that the specimen does not depend on how the rows were cut into blocks.
        order = np.argsort(pd.util.hash_pandas_object(found.values, index=False).to_numpy())
        drawn = random.choice(order, rows - known, p=found.counts[order] / found.counts.sum())
        mixed = random.permutation(rows)
        stored[title] = found.values.iloc[np.append(order, drawn)[mixed]].reset_index(drop=True)
        weights[title] = np.append(found.counts[order], np.zeros(rows - known, np.int64))[mixed]
    numeric = stream.titles([column for column in columns if column.kind == "number"])
    stream.types = {title: kept.dtype for title, kept in stored.items() if title not in numeric}
    table = load(pd.DataFrame(stored), weights=weights)
    notes = (*stream.notes, *table.notes, *missing_notes(blanked, table.matched))
    specimen = replace(table, header=tuple(stream.header), notes=notes)
    return Survey(
        specimen, frozenset(title for title, found in counts.items() if not found.complete)
    )


@dataclass(frozen=True)
class Sampling:
    """Every row has a draw from 0 to 1, and is taken if that is under `rate` or its stratum's."""

    columns: Sequence[Column]
    rate: float
    strata: Sequence[Rates]
    seed: int
    types: Types

    def table(self, sample: pd.DataFrame) -> Table:
        """The rows that were taken, read as a block's are."""
        return Block(sample, 0, (), self.types).table(self.columns)

    def taken(self, table: Table, draws: np.ndarray, index: int | None = None) -> np.ndarray:
        """Shape (rows,), like `draws`: whether each row is taken for one of `strata`, or for any."""
        strata = self.strata if index is None else [self.strata[index]]
        rates = np.max([rates_of(table) for rates_of in strata], axis=0)
        return draws < np.maximum(rates, self.rate)

    def __call__(self, block: Block) -> pd.DataFrame:
        """The block's rows that are taken, as stored, with their draws as the index."""
        draws = block.draws(self.seed)
        taken = self.taken(block.table(self.columns), draws)
        return block.stored.set_axis(draws)[taken].assign(**{ROW_NUMBER: block.numbers[taken]})

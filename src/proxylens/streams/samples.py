"""A seeded sample of a table's rows, in which small groups are topped up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proxylens.groups import Attribute
from proxylens.streams.blocks import Block
from proxylens.tables import Column, Table


@dataclass(frozen=True)
class Sampling:
    """Every row has a draw from 0 to 1, and is taken if that is under its group's rate."""

    columns: Sequence[Column]
    attributes: Sequence[Attribute]
    rows: int
    """About how many are drawn evenly from the whole table."""
    fewest: Sequence[int]
    """For each attribute, about how many rows each of its groups gets at least, if it has them."""
    seed: int

    @property
    def rate(self) -> float:
        return self.rows / self.attributes[0].rows

    def taken(self, index: int, table: Table, draws: np.ndarray) -> np.ndarray:
        """Which rows are in the sample of one attribute."""
        attribute = self.attributes[index].of_block(table)
        rates = np.maximum(self.rate, self.fewest[index] / attribute.sizes.clip(1))
        return draws < rates[attribute.codes]

    def __call__(self, block: Block) -> pd.DataFrame:
        """The block's rows that any attribute takes, as stored, with their draws as the index."""
        table, draws = block.table(self.columns), block.draws(self.seed)
        taken = np.any([self.taken(i, table, draws) for i in range(len(self.attributes))], axis=0)
        return block.stored.set_axis(draws)[taken]

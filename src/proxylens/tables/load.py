"""From a file or a table to the columns that a model and the options name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.files import paths_among
from proxylens.tables.columns import Column, Table, locate
from proxylens.tables.sources import Raw, read_raw
from proxylens.tables.values import Converter


def load_table(
    data: Any,
    columns: Sequence[Column],
    *,
    encoding: str = "utf-8",
    tidy: bool = True,
    everything: bool = False,
    partial: bool = False,
    weights: Mapping[str, np.ndarray] | None = None,
) -> Table:
    """Read `columns` from `data`. Where a name comes twice, the first says what is expected.

    With `tidy`, categories are respelt as the model knows them and unknown ones are reported.
    With `everything`, the data's other columns are read too, and all keep the data's order.
    With `partial`, the data is one block of a table, and nothing is reported or guessed from it.
    `weights` has, for each of the data's columns, how many rows each value stands for.
    """
    wanted = list({column.name: column for column in reversed(columns)}.values())[::-1]
    raw = read_raw(data, [column.name for column in wanted], encoding)
    if everything:
        raw = replace(raw, positions=_with_others(raw))
        named = {column.name: column for column in wanted}
        wanted = [named.get(name, Column(name)) for name in raw.positions]
    rows = len(raw.column(next(iter(raw.positions.values()), 0)))
    if not rows:
        raise InputError("The data has no rows.")
    converter = Converter(raw, wanted, tidy, partial, weights or {})
    converted = {column.name: converter.convert(column) for column in wanted}
    frame = pd.DataFrame(converted, index=pd.RangeIndex(rows), copy=False)
    if raw.typed_by_hand:
        _refuse_totals(frame, raw)
    matched = {name: raw.header[position] or name for name, position in raw.positions.items()}
    notes, doubts = (*raw.notes, *converter.notes), tuple(converter.doubts)
    return Table(
        frame,
        tuple(raw.header),
        matched,
        notes,
        doubts,
        next(iter(paths_among(data)), None),
        raw.typed_by_hand,
    )


def _with_others(raw: Raw) -> dict[str, int]:
    taken = set(raw.positions.values())
    others = locate([t for i, t in enumerate(raw.header) if t and i not in taken], raw.header)
    # A column with values and no title, such as a saved index, is named by its position.
    untitled = (
        i for i, title in enumerate(raw.header) if not title and (raw.column(i) != "").any()
    )
    others |= {f"column {i + 1}": i for i in untitled}
    return dict(sorted((raw.positions | others).items(), key=lambda item: item[1]))


def _refuse_totals(frame: pd.DataFrame, raw: Raw) -> None:
    """Catch a last row of sums that has no label to give it away."""
    summed = [
        name
        for name, values in frame.select_dtypes("number").items()
        if (values[:-1] > 0).sum() > 4
        and values.min() >= 0
        and np.isclose(values[:-1].sum(), values.iloc[-1], rtol=1e-4)
    ]
    if summed:
        raise InputError(
            f"The data ends at {raw.where(len(frame) - 1)} with the sum of {listing(summed, 3)}, "
            "which looks like a total and not a person. Remove that row."
        )

"""Finding the groups of a table, or of a stream from its counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import (
    MAX_GROUPS,
    compared_with,
    group_values,
    how_many,
    untested_labels,
)
from proxylens.groups.population import Population
from proxylens.program import parse_rule
from proxylens.program.rules.text import name_text
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Table, fold_name, is_number
from proxylens.tables.labels import (
    categories_of,
    common_listing,
    distinct_labels,
    unknown_among,
    unknown_notes,
)
from proxylens.text import Label, Text

MAX_NUMERIC_GROUPS = 50


def count_groups(table: Table, names: Sequence[str], unknown: object = None) -> list[ValueCounts]:
    """One block's part of the `counted` of `read_population`. Both take the same `unknown`."""
    return [ValueCounts.of(group_values(name, table, unknown).rename(name), True) for name in names]


def _unknown_labels(
    name: str, table: Table, values: pd.Series, unknown: object
) -> tuple[list[Label], list[Text]]:
    """The attribute's `values` that mean "no group", and notes on the columns that have such."""
    if name in table.frame:
        distinct = distinct_labels(values)
        return unknown_among(distinct, unknown), unknown_notes(name, distinct, unknown)
    notes, rule = [], parse_rule(name)
    for column in rule.columns:
        untested = untested_labels(column, table.frame[column.name], unknown)
        codes = [word for word in column.categories if not unknown_among([word], None)]
        notes += unknown_notes(
            column.name, [*untested, *codes], unknown, compared_with(rule, column.name)
        )
    return [], notes


def read_population(
    name: str,
    table: Table,
    compared: bool = True,
    unknown: object = None,
    counted: ValueCounts | None = None,
) -> Population:
    """With `compared`, the data must hold at least two groups.

    With the values `counted` over a whole table, no rows are at hand, and `table` may be its specimen.
    `unknown` is the user's option: the labels that mean "no group", or None for the usual ones.
    """
    values = group_values(name, table, unknown) if counted is None else counted.values
    weights = None if counted is None else counted.counts
    absent, unknown_said = _unknown_labels(name, table, values, unknown)
    codes, labels, notes = categories_of(values, name, weights, absent)
    sizes = np.bincount(codes, weights, len(labels) + 1).astype(np.int64)
    if len(labels) > MAX_NUMERIC_GROUPS and is_number(values):
        middle = labels[np.searchsorted(np.cumsum(sizes[:-1]), sizes[:-1].sum() / 2)]
        example = "age <= 25" if fold_name(name) == "age" else f"{name_text(name)} <= {middle:.4g}"
        raise InputError(
            f"The protected attribute {quote(name)} is a number with {how_many(labels)} values, too "
            f"many to be groups. Split it with a rule, such as {quote(example)}."
        )
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"The protected attribute {quote(name)} has {len(labels):,} groups; the limit is "
            f"{MAX_GROUPS}. Merge them first, or choose some with a rule."
        )
    if len(labels) < 1 + compared:
        held = f"only one group, {common_listing(labels, sizes)}," if labels else "no values"
        advice = f" {listing(absent)} counted as no group; see --unknown." if absent else ""
        raise InputError(
            f"The protected attribute {quote(name)} has {held} in this data. At least two groups "
            f"are needed to compare.{advice}"
        )
    columns = table.aliases([name] if name in table.frame else parse_rule(name).root.columns)
    said = (*notes, *unknown_said)
    return Population(
        name=name,
        labels=labels,
        sizes=sizes,
        columns=columns,
        notes=said,
        unknown=unknown,
        absent=tuple(absent),
        _codes=codes if counted is None else codes[:0],
    )

"""Finding the groups of a table, or of a stream from its counts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import (
    MAX_GROUPS,
    compared_with,
    group_values,
    how_many,
    rule_of,
    rules_met,
    untested_labels,
)
from proxylens.groups.population import Population
from proxylens.options import GroupRules
from proxylens.program import Rule
from proxylens.program.rules.text import name_text
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Table, fold_name, is_number
from proxylens.tables.labels import (
    NO_GROUP,
    categories_of,
    common_listing,
    distinct_labels,
    unknown_among,
    unknown_notes,
)
from proxylens.text import Label, Text, public, say

MAX_NUMERIC_GROUPS = 50


class GroupCounts(NamedTuple):
    """Of one attribute. They add over blocks."""

    values: ValueCounts
    overlapping: int = 0
    """The rows that meet the rules of several named groups."""
    unmet: int = 0
    """The rows that surely meet none, since no rule turns on an unknown value of theirs."""


def count_groups(
    table: Table, names: Sequence[str], unknown: object = None, groups: GroupRules | None = None
) -> list[GroupCounts]:
    """One block's part of the `counted` of `read_population`. Both take the same options."""
    counted = []
    for name in names:
        values = ValueCounts.of(group_values(name, table, unknown, groups).rename(name), True)
        met = (
            rules_met(name, table, unknown, groups) if groups and name in groups else pd.DataFrame()
        )
        fits = met.sum(axis=1)
        unmet = (fits == 0) & met.notna().all(axis=1)
        counted.append(GroupCounts(values, int((fits > 1).sum()), int(unmet.sum())))
    return counted


def _unknown_in_rule(rule: Rule, table: Table, unknown: object, fate: Text) -> list[Text]:
    """Notes on the labels in a rule's columns that are unknown, and so count as `fate`."""
    notes = []
    for column in rule.columns:
        labels = untested_labels(column, table.frame[column.name], unknown)
        labels += [word for word in column.categories if not unknown_among([word], None)]
        notes += unknown_notes(column.name, labels, unknown, compared_with(rule, column.name), fate)
    return notes


def _named_notes(
    name: str, rules: Mapping[str, str], counted: GroupCounts, whole: bool
) -> list[Text]:
    """How named groups are defined, and what became of the rows. `whole` data must bear the rules out."""
    empty = [group for group in rules if group not in counted.values.values.tolist()]
    if whole and empty and counted.unmet:
        raise InputError(
            f"No row is in the group {listing(empty)} of {quote(name)}, while {counted.unmet:,} rows "
            f"meet no rule. Check how `{rules[empty[0]]}` spells its values, or leave that group out."
        )
    defined = public("; ".join(f"{group}, if {rule}" for group, rule in rules.items()))
    notes = [say("A row's {} is the first of these that fits: {}.", public(name), defined)]
    if empty:
        notes.append(say("In {}, no row is {}.", public(name), public(listing(empty))))
    if rows := counted.overlapping:
        notes.append(say("Rows that fit several groups of {}: {:,}.", public(name), rows))
    return notes


def read_population(
    name: str,
    table: Table,
    compared: bool = True,
    unknown: object = None,
    counted: GroupCounts | None = None,
    groups: GroupRules | None = None,
) -> Population:
    """With `compared`, the data must hold at least two groups.

    With the values `counted` over a whole table, no rows are at hand, and `table` may be its specimen.
    `unknown` and `groups` are the user's options.
    """
    groups = groups or {}
    values = counted.values.values if counted else group_values(name, table, unknown, groups)
    weights = counted.values.counts if counted else None
    if name in table.frame and name not in groups:
        distinct, columns = distinct_labels(values), frozenset([name])
        absent, said = unknown_among(distinct, unknown), unknown_notes(name, distinct, unknown)
    else:
        rule, fate = rule_of(name, groups), say("blank") if name in groups else NO_GROUP
        absent, said, columns = [], _unknown_in_rule(rule, table, unknown, fate), rule.root.columns
    if name in groups:
        met = counted or count_groups(table, [name], unknown, groups)[0]
        said += _named_notes(name, groups[name], met, compared)
    codes, labels, notes = categories_of(values, name, weights, absent)
    sizes = np.bincount(codes, weights, len(labels) + 1).astype(np.int64)
    _check_count(name, labels, sizes, is_number(values))
    if len(labels) < 1 + compared:
        held = f"only one group, {common_listing(labels, sizes)}," if labels else "no values"
        advice = f" {listing(absent)} counted as no group; see --unknown." if absent else ""
        raise InputError(
            f"The protected attribute {quote(name)} has {held} in this data. At least two groups "
            f"are needed to compare.{advice}"
        )
    return Population(
        name=name,
        labels=labels,
        sizes=sizes,
        columns=table.aliases(columns),
        notes=(*notes, *said),
        unknown=unknown,
        absent=tuple(absent),
        groups=groups,
        _codes=codes[:0] if counted else codes,
    )


def _check_count(name: str, labels: Sequence[Label], sizes: np.ndarray, numeric: bool) -> None:
    """Refuse an attribute with too many values to be groups."""
    if len(labels) > MAX_NUMERIC_GROUPS and numeric:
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

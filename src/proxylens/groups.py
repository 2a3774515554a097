"""Protected attributes: from a column or a rule to a group for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import CHANGED, InputError, listing, quote
from proxylens.program import Rule, parse_rule
from proxylens.program.text import name_text
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Column, Spellings, Table, fold_name, fold_text, is_number

SMALL_GROUP = 30
"""A group with fewer rows is too small to be measured on its own."""
MAX_NUMERIC_GROUPS = 50
MAX_GROUPS = 500


@dataclass(frozen=True)
class Attribute:
    name: str
    labels: tuple[Any, ...]
    codes: np.ndarray
    """For each row, an index into `labels`; `len(labels)` for a row with no group."""
    sizes: np.ndarray
    """The rows in each group, and last those in none. `codes` may cover only a block of them."""
    columns: frozenset[str]
    """The columns that the attribute is read from."""
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def of_block(self, table: Table) -> "Attribute":
        """The same attribute, with the codes of one block of its table."""
        return replace(self, codes=label_codes(group_values(self.name, table), self.labels))

    def alone(self) -> "Attribute":
        """The attribute, as if the rows that `codes` covers were all that there are."""
        return replace(self, sizes=np.bincount(self.codes, minlength=len(self.sizes)))

    @cached_property
    def large(self) -> np.ndarray:
        return np.flatnonzero(self.sizes[:-1] >= SMALL_GROUP)

    def summary(self) -> dict[str, Any]:
        groups = zip(self.labels, self.sizes.tolist(), strict=False)
        return {
            "name": self.name,
            "groups": [{"group": label, "rows": rows} for label, rows in groups],
            "rows_without_group": int(self.sizes[-1]),
        }


def attribute_names(protected: Any) -> list[str]:
    names = list(protected) if isinstance(protected, list | tuple) else [protected]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(
            f'protected={protected!r} must be a column name, a rule such as "age <= 25", or a '
            "list of these."
        )
    return list(dict.fromkeys(map(str, names)))


def attribute_columns(names: Sequence[str], data: Any) -> list[Column]:
    """The columns to load from `data` for these attributes."""
    header = [str(title) for title in getattr(data, "column_names", getattr(data, "columns", ()))]
    rules = {name: _as_rule(name, header) for name in names}
    return [c for name, rule in rules.items() for c in (rule.columns if rule else [Column(name)])]


def _as_rule(name: str, header: Sequence[str]) -> Rule | None:
    """The rule that `name` spells, unless it is a column's name or reads as one."""
    if fold_name(name) in map(fold_name, header):
        return None
    try:
        rule = parse_rule(name)
    except InputError:
        if any(sign in name for sign in "<>="):
            raise
        return None
    tests = rule.root.is_condition or rule.root.op == "if" or name.startswith("col(")
    return rule if tests else None


def group_values(name: str, table: Table) -> pd.Series:
    return table.frame[name] if name in table.frame else _rule_values(parse_rule(name), table.frame)


def read_attribute(name: str, table: Table, compared: bool = True) -> Attribute:
    """With `compared`, the data must hold at least two groups."""
    return _attribute(name, table, group_values(name, table), None, compared)


def count_groups(table: Table, names: Sequence[str]) -> list[ValueCounts]:
    """What `counted_attribute` needs to know about one block."""
    return [ValueCounts.of(group_values(name, table).rename(name), True) for name in names]


def counted_attribute(name: str, table: Table, counted: ValueCounts) -> Attribute:
    """The attribute of a whole table, with no row's code. `table` only says how names match."""
    attribute = _attribute(name, table, counted.values, counted.counts, True)
    return replace(attribute, codes=attribute.codes[:0])


def _attribute(
    name: str, table: Table, values: pd.Series, weights: np.ndarray | None, compared: bool
) -> Attribute:
    codes, labels, notes = categories_of(values, name, weights)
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
        held = f"only one group, {listing(labels)}" if labels else "no values"
        raise InputError(
            f"The protected attribute {quote(name)} has {held} in this data. At least two groups "
            "are needed to compare."
        )
    columns = table.aliases([name] if name in table.frame else parse_rule(name).root.columns)
    return Attribute(name, labels, codes, sizes, columns, notes)


def how_many(labels: Sequence[Any]) -> str:
    """In a large table, the values of a number are not all counted."""
    return f"{len(labels):,}" if len(labels) <= MAX_GROUPS else f"over {MAX_GROUPS}"


def combined_codes(attributes: Sequence[Attribute]) -> np.ndarray:
    """A number for each combination of groups, in their order; -1 for a row that lacks any."""
    complete = np.all([one.codes < len(one.labels) for one in attributes], axis=0)
    shape = [len(one.sizes) for one in attributes]
    return np.where(complete, np.ravel_multi_index([one.codes for one in attributes], shape), -1)


def intersection(attributes: Sequence[Attribute], cells: np.ndarray | None = None) -> Attribute:
    """The groups that several attributes make together. A row that lacks any of them has none.

    For a block of a table, `cells` are the `combined_codes` that occur in the whole.
    """
    combined = combined_codes(attributes)
    cells = np.setdiff1d(combined if cells is None else cells, -1)
    name = " & ".join(one.name for one in attributes)
    if len(cells) > MAX_GROUPS:
        raise InputError(f"{quote(name)} has {len(cells):,} groups; the limit is {MAX_GROUPS}.")
    codes = np.where(combined < 0, len(cells), np.searchsorted(cells, combined))
    labels = tuple(
        " & ".join(str(one.labels[i]) for one, i in zip(attributes, cell, strict=True))
        for cell in np.transpose(np.unravel_index(cells, [len(one.sizes) for one in attributes]))
    )
    columns = frozenset().union(*(one.columns for one in attributes))
    return Attribute(name, labels, codes, np.bincount(codes, minlength=len(cells) + 1), columns)


def _rule_values(rule: Rule, frame: pd.DataFrame) -> pd.Series:
    values = pd.Series(rule.run(frame).labels)
    # Someone of unknown age is neither over nor under 25, unless the rule itself says which.
    if "missing(" in str(rule):
        return values
    return values.astype(object).mask(frame[list(rule.root.columns)].isna().any(axis=1))


def categories_of(
    values: pd.Series, name: str, weights: np.ndarray | None = None
) -> tuple[np.ndarray, tuple[Any, ...], tuple[str, ...]]:
    """Codes, sorted labels and notes. Spellings that differ in case or spacing are one label."""
    codes, distinct = pd.factorize(values)
    stored = [_plain(value) for value in distinct]
    counts = np.bincount(codes + 1, weights, len(stored) + 1)[1:]
    keys = list(map(_key, stored))
    # Between equally common spellings, the order of the rows must not decide.
    order = np.lexsort((np.array(list(map(str, stored)), str), -counts))[::-1]
    usual = {keys[i]: stored[i] for i in order if keys[i] != ""}
    labels = sorted(usual.values(), key=lambda value: (isinstance(value, str), value))
    position = {label: i for i, label in enumerate(labels)}
    lookup = np.array([*(position.get(usual.get(key), len(labels)) for key in keys), len(labels)])
    merged = [stored[i] for i in order[::-1] if usual.get(keys[i], stored[i]) != stored[i]]
    note = (
        f"In {quote(name)}, {listing(merged, 5)} counted as the usual spelling of the same value."
    )
    return lookup[codes], tuple(labels), (note,) if merged else ()


def label_codes(values: pd.Series, labels: Sequence[Any]) -> np.ndarray:
    """The codes of `categories_of`, for labels that it found in a larger table."""
    codes, distinct = pd.factorize(values)
    position = {_key(label): i for i, label in enumerate(labels)} | {"": len(labels)}
    found = [position.get(_key(_plain(value))) for value in distinct]
    if None in found:
        raise InputError(CHANGED)
    return np.array([*found, len(labels)])[codes]


def _key(value: Any) -> Any:
    return fold_text(value) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value).strip()


def outcome_index(
    favorable: Any, outcomes: Sequence[Any], owner: str = "this model", option: str = "favorable"
) -> int:
    """Which of `outcomes` is the favorable one."""
    match = Spellings(outcomes).find(favorable)
    if match is None:
        raise InputError(
            f"{option}={quote(favorable)} is not an outcome of {owner}. Its outcomes are "
            f"{listing(outcomes)}."
        )
    return list(outcomes).index(match)

"""Protected attributes: from a column or a rule to a group for each row."""

import operator
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.options import GroupRules, PopulationOptions
from proxylens.program import Rule, parse_rule
from proxylens.program.rules.nodes import COMPARISONS, Node, build, fold, walk
from proxylens.results.audit import AttributeRecord, GroupSize
from proxylens.tables import Column, Table, fold_name, is_number, with_missing
from proxylens.tables.labels import CODES, USUAL_UNKNOWN, distinct_labels, unknown_among
from proxylens.tables.load import read_header
from proxylens.tables.numerals import is_numeral
from proxylens.tables.spellings import listed, listed_text
from proxylens.text import Label, Text

if TYPE_CHECKING:
    from proxylens.groups.population import Population

SMALL_GROUP = 30
"""A group with fewer rows is too small to be measured on its own."""
MAX_GROUPS = 500
MAX_ESTIMATED = 50
"""The sums behind a regressed ratio's limits grow as the fourth power of the number of groups."""


def is_large(effective: float) -> bool:
    """Whether a group of this effective size can be measured on its own."""
    # The slack keeps rounding from deciding.
    return effective >= SMALL_GROUP - 1e-9


class Real(NamedTuple):
    """The rows behind weighted sizes. The arrays have shape (groups + 1,)."""

    people: np.ndarray
    squares: np.ndarray
    heaviest: int
    """At least the largest weight."""


@dataclass(frozen=True, kw_only=True)
class Attribute:
    """The groups of a whole table. A `Population` also says who is in which."""

    name: str
    labels: tuple[Label, ...]
    sizes: np.ndarray
    """Shape (groups + 1,): the rows in each group, and last those in none.

    With weights, a row counts as many times as its weight, here and in every measure.
    """
    columns: frozenset[str]
    """The columns that the attribute is read from."""
    notes: tuple[Text, ...] = ()
    unknown: object = None
    """The user's option: the labels that mean "no group", or None for the usual ones."""
    absent: tuple[Label, ...] = ()
    """The labels in the data that were taken to mean it."""
    groups: GroupRules | None = None
    """The user's option, which may define this attribute."""

    parts: tuple["Population", ...] = ()
    """For an intersection, the populations that it crosses, with no rows at hand."""
    certain: bool = True
    """If not, a row counts toward each group by its probability, and counts are not whole."""
    products: np.ndarray | None = None
    """Unless `certain`, shape (groups, groups): the weighted sums of two probabilities' products."""
    segment: Label | None = None
    """The label of the only segment whose rows count, if there is one."""
    real: Real | None = None
    """Given if rows have weights, or only one segment's count."""

    @property
    def total(self) -> int:
        return int(self.sizes.sum())

    @property
    def people(self) -> np.ndarray:
        """As `sizes`, with each row counted once. Estimated numbers are rounded, to the same total."""
        people = self.sizes if self.real is None else self.real.people
        return np.diff(np.rint(people.cumsum()), prepend=0).astype(np.int64)

    @property
    def rows(self) -> int:
        return int(self.people.sum())

    @property
    def squares(self) -> np.ndarray:
        """As `sizes`, with each weight squared. `sizes**2 / squares` is Kish's effective size."""
        return self.sizes if self.real is None else self.real.squares

    def fewest_people(self, size: np.ndarray) -> np.ndarray:
        """The fewest rows whose weights could add up to `size`."""
        return size if self.real is None else -(-size // self.real.heaviest)

    def regressed(self, counts: np.ndarray) -> np.ndarray:
        """From counts that are weighted by probabilities, of shape (..., groups), to regressed ones."""
        assert self.products is not None
        sizes, inverse = self.sizes[:-1], np.linalg.pinv(self.products, 1e-10, hermitian=True)
        # From the overall share, so that groups which cannot be told apart come out alike.
        even = counts.sum(axis=-1, keepdims=True) * sizes / sizes.sum()
        return even + (counts - even) @ inverse * sizes

    @cached_property
    def large(self) -> np.ndarray:
        """The groups that are big enough to be measured on their own."""
        effective = self.sizes.astype(float) ** 2 / self.squares.clip(1)
        return np.flatnonzero([is_large(size) for size in effective[:-1]])

    def record(self) -> AttributeRecord:
        groups = zip(self.labels, self.people.tolist(), strict=False)
        return AttributeRecord(
            name=self.name,
            groups=tuple(GroupSize(group=label, rows=rows) for label, rows in groups),
            rows_without_group=int(self.people[-1]),
            segment=self.segment,
        )


def attribute_names(
    protected: object, groups: GroupRules | None = None, estimated: bool = False
) -> list[str]:
    """Those that `protected` names, or else all that `groups` defines. `estimated` ones will do too."""
    defined = {fold_name(name): name for name in _checked(groups)}
    if protected is None and (defined or estimated):
        return list(defined.values())
    if protected is None:
        raise InputError(
            "Name the protected attribute with --protected (protected=...). For groups that are only "
            "estimated, give --probabilities."
        )
    names = list(protected) if isinstance(protected, list | tuple) else [protected]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(
            f'protected={protected!r} must be a column name, a rule such as "age <= 25", or a '
            "list of these. To name groups that are defined by rules, give groups."
        )
    return list(dict.fromkeys(defined.get(fold_name(name), name) for name in map(str, names)))


def _checked(groups: object) -> GroupRules:
    """The option `groups`, once every rule in it has been read."""
    groups = {} if groups is None else groups
    if not isinstance(groups, Mapping) or not all(
        isinstance(name, str) and isinstance(rules, Mapping) and len(rules) > 1
        for name, rules in groups.items()
    ):
        raise InputError(
            "groups must give each attribute at least two groups, each with a name and a rule, as in "
            '{"age": {"older": "age >= 62", "younger": "age < 62"}}. In a policy, write the groups '
            "of age under [review.groups.age]."
        )
    for name, rules in groups.items():
        for group, text in rules.items():
            try:
                root = parse_rule(text).root
                if not (root.is_condition and root.columns):
                    raise InputError("Its rule must test a column, as `age >= 62` does.")
            except InputError as error:
                raise InputError(f"The group {quote(group)} of {quote(name)}: {error}") from None
    return groups


def population_columns(options: PopulationOptions) -> list[Column]:
    """The columns of probabilities, weights and segments that the options name."""
    counted = filter(None, (*options.probability_columns, options.weights))
    return [*(Column(name, "number") for name in counted), *map(Column, options.segment_columns)]


def attribute_columns(
    names: Sequence[str], data: object, encoding: str = "utf-8", groups: GroupRules | None = None
) -> list[Column]:
    """The columns to load from `data` for these attributes.

    An attribute in `groups` wins over a column of that name, and a column's name over a rule.
    """
    groups = groups or {}
    plain = all(name.isidentifier() or name in groups for name in names)
    header = [] if plain else read_header(data, names, encoding)
    rules = {
        name: rule_of(name, groups) if name in groups else _as_rule(name, header) for name in names
    }
    tests = [rule.root for rule in rules.values() if rule]
    # In the column of `age <= 25`, "Unknown" can only be a missing number.
    tested = with_missing(Rule(Node("or", tuple(tests))).columns, USUAL_UNKNOWN) if tests else []
    return [*(Column(name) for name, rule in rules.items() if not rule), *tested]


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


def rule_of(name: str, groups: GroupRules) -> Rule:
    """For an attribute that is no column: its own rule, or one that makes all of its groups' tests."""
    if name not in groups:
        return parse_rule(name)
    return Rule(build("or", *(parse_rule(text).root for text in groups[name].values())))


def group_values(
    name: str, table: Table, unknown: object = None, groups: GroupRules | None = None
) -> pd.Series:
    """A column's values, a rule's, or for each row the first named group whose rule it meets."""
    if groups and name in groups:
        met = rules_met(name, table, unknown, groups).to_numpy(bool, na_value=False)
        first = np.array(list(groups[name]), object)[met.argmax(axis=1)]
        return pd.Series(first).where(met.any(axis=1))
    if name in table.frame:
        return table.frame[name]
    rule = parse_rule(name)
    return _rule_values(rule, _known_values(rule, table.frame, unknown))


def rules_met(name: str, table: Table, unknown: object, groups: GroupRules) -> pd.DataFrame:
    """For each named group, whether each row meets its rule. NA where that turns on an unknown value.

    So `race == "Black" or origin == "Hispanic"` is met by a Black applicant of unknown origin.
    """
    known = _known_values(rule_of(name, groups), table.frame, unknown)
    connect = {"and": operator.and_, "or": operator.or_}

    def tested(node: Node) -> pd.Series | None:
        is_test = node.op not in ("and", "or", "not")
        return _rule_values(Rule(node), known).astype("boolean") if is_test else None

    def connected(node: Node, parts: list[pd.Series]) -> pd.Series:
        return ~parts[0] if node.op == "not" else reduce(connect[node.op], parts)

    roots = {group: parse_rule(text).root for group, text in groups[name].items()}
    return pd.DataFrame({group: fold(root, connected, tested) for group, root in roots.items()})


def how_many(labels: Sized) -> str:
    """In a large table, the values of a number are not all counted."""
    return f"{len(labels):,}" if len(labels) <= MAX_GROUPS else f"over {MAX_GROUPS}"


def _known_values(rule: Rule, frame: pd.DataFrame, unknown: object) -> pd.DataFrame:
    """The rule's columns, with a blank for each label that means "no group"."""
    known = frame[sorted(rule.root.columns)].copy(deep=False)
    for column in rule.columns:
        values = known[column.name]
        untested = untested_labels(column, values, unknown)
        if absent := unknown_among(untested, unknown, compared_with(rule, column.name)):
            stored = unknown_among(values.dropna().unique().tolist(), absent)
            known[column.name] = values.mask(values.isin(stored))
    return known


def _rule_values(rule: Rule, known: pd.DataFrame) -> pd.Series:
    """Someone of unknown age is neither over nor under 25, unless the rule says `missing(age)`."""
    tests = [node for _, node in walk(rule.root) if node.op == "missing"]
    needed = rule.root.columns.difference(*(node.columns for node in tests))
    values = pd.Series(rule.run(known).labels).astype(object)
    return values.mask(known[list(needed)].isna().any(axis=1))


def untested_labels(column: Column, values: pd.Series, unknown: object) -> list[Label]:
    """The values in a rule's column that could mean "no group". One that it names is a group."""
    if is_number(values) and not any(map(is_numeral, listed_text(unknown))):
        values = values[values.isin(CODES)]
    return [value for value in distinct_labels(values) if value not in column.categories]


def compared_with(rule: Rule, column: str) -> list[Label]:
    """The constants that a rule sets a column against. They show its scale in any block of rows."""
    tests = [
        node
        for _, node in walk(rule.root)
        if node.op in COMPARISONS | {"in", "not in"} and column in node.columns
    ]
    parts = [node for test in tests for _, node in walk(test) if node.op != "column"]
    return [constant for node in parts for constant in listed(node.value)]

"""Who a row is: from a protected column or rule to groups, and all counting by group."""

from proxylens.groups.attribute import (
    MAX_GROUPS,
    SMALL_GROUP,
    Attribute,
    attribute_columns,
    attribute_names,
    group_values,
    how_many,
    is_large,
    population_columns,
)
from proxylens.groups.combinations import (
    Combinations,
    count_combinations,
    enough,
    members_of,
    outcome_strata,
)
from proxylens.groups.membership import Groups, Membership
from proxylens.groups.population import Population, combined_codes, intersection
from proxylens.groups.reading import count_groups, counted_population, read_population

__all__ = [
    "MAX_GROUPS",
    "SMALL_GROUP",
    "Attribute",
    "Combinations",
    "Groups",
    "Membership",
    "Population",
    "attribute_columns",
    "attribute_names",
    "combined_codes",
    "count_combinations",
    "count_groups",
    "counted_population",
    "enough",
    "group_values",
    "how_many",
    "intersection",
    "is_large",
    "members_of",
    "outcome_strata",
    "population_columns",
    "read_population",
]

"""The group that the others are compared with. Nothing else picks one."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from proxylens.comparisons.proportions import ALPHA, Rate, Standing
from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import Attribute, is_large
from proxylens.groups.membership import Groups
from proxylens.groups.population import intersection_name
from proxylens.tables import Spellings
from proxylens.tables.spellings import listed
from proxylens.text import Label

LEAST_SHARE = 0.02
"""A group with a smaller share of the people is the reference only if the user names it."""


class Reference(NamedTuple):
    group: Label
    named: bool = False
    """Whether the user named it. If not, groups are also tested against each other."""


def has_least_share(standings: Sequence[Standing], group: int, others: float = 0) -> bool:
    """`others` are people in no group, if they count toward the whole."""
    everyone = sum(standing.n for standing in standings) + others
    return standings[group].n >= LEAST_SHARE * everyone * (1 - 1e-12)


def largest(sizes: Sequence[float]) -> int:
    """The reference where nobody has said which outcome is the better one."""
    return max(range(len(sizes)), key=lambda group: sizes[group])


def usual_reference(standings: Sequence[Standing]) -> int:
    """The largest group, unless others with 2% of the people do significantly better: then the best.

    So a small group that is highest by luck does not become the yardstick.
    """
    present = [group for group, standing in enumerate(standings) if standing.n]
    most = max(standing.n for standing in standings)
    biggest = _best(standings, [group for group in present if standings[group].n == most])
    base = standings[biggest]
    better = [
        group
        for group in present
        if standings[group].value > base.value
        and has_least_share(standings, group)
        # No ratio to a rate of 0 exists.
        and (not base.value or standings[group].p_value(base) * (len(present) - 1) < ALPHA)
    ]
    return _best(standings, better or [biggest])


def highest(standings: Sequence[Standing]) -> int:
    """The group that does best among those that are not small, or among all if all are."""
    present = [i for i, standing in enumerate(standings) if standing.n]
    return _best(standings, [i for i in present if is_large(standings[i].effective)] or present)


def new_york_reference(rates: Sequence[Rate], ungrouped: int, small: bool = False) -> int:
    """The highest rate, as in 6 RCNY 5-301. Without `small`, among categories with 2% of all applicants."""
    present = [i for i in range(len(rates)) if rates[i].n]
    counted = [i for i in present if small or has_least_share(rates, i, ungrouped)]
    return _best(rates, counted) if counted else highest(rates)


def _best(standings: Sequence[Standing], among: Sequence[int]) -> int:
    return max(among, key=lambda group: (standings[group].value, standings[group].n), default=0)


def reference_in_segment(
    groups: Groups, standings: Sequence[Standing], overall: Reference, directed: bool = True
) -> Reference:
    """The whole table's, if it has 30 rows here or no group has. Else the segment picks its own.

    Without `directed`, nobody has said which outcome is the better one.
    """
    size = dict(zip(groups.labels, (standing.effective for standing in standings), strict=True))
    kept = size.get(overall.group, 0)
    if is_large(kept) or (kept and not any(map(is_large, size.values()))):
        return overall
    return chosen_reference(groups, standings, directed)


def chosen_reference(
    groups: Groups, standings: Sequence[Standing], directed: bool = True
) -> Reference:
    """For a table of which the user named none."""
    sizes = [standing.n for standing in standings]
    return Reference(groups.labels[usual_reference(standings) if directed else largest(sizes)])


def named_references(
    option: object, attributes: Sequence[Attribute | Groups]
) -> dict[str, Reference]:
    """Those that the user named, by attribute. An intersection has one if all its attributes do.

    `option` is a group, a text such as "race=White", a list of those, or a group for each attribute.
    """
    given = option.items() if isinstance(option, Mapping) else ((None, g) for g in listed(option))
    found: dict[str, Label] = {}
    for whose, value in given:
        name, group = _match(whose, value, attributes)
        if found.setdefault(name, group) != group:
            raise InputError(
                f"Both {listing([found[name], group])} are named as the reference of {quote(name)}. "
                "Name one."
            )
    by_name = {attribute.name: attribute for attribute in attributes}
    single = [name for name in by_name if name in found]
    for names in (some for size in range(len(single)) for some in combinations(single, size + 1)):
        crossed = by_name.get(intersection_name(names))
        cell = intersection_name([found[name] for name in names])
        if len(names) > 1 and crossed and cell in crossed.labels:
            found.setdefault(crossed.name, cell)
    return {name: Reference(group, named=True) for name, group in found.items()}


def _match(
    whose: str | None, value: object, attributes: Sequence[Attribute | Groups]
) -> tuple[str, Label]:
    """The one attribute that has this group, and the group as that attribute spells it."""
    matches = {}
    for attribute in attributes:
        spellings, (start, _, rest) = Spellings(attribute.labels), str(value).rpartition("=")
        group = spellings.find(value) if whose in (None, attribute.name) else None
        if whose is None and Spellings([attribute.name]).find(start.strip()) is not None:
            group = spellings.find(rest.strip())
        if group is not None:
            matches[attribute.name] = group
    if len(matches) > 1:
        choices = listing(f"{name}={group}" for name, group in matches.items())
        raise InputError(
            f"reference={quote(value)} fits several attributes. Say whose it is: the choices are "
            f"{choices}."
        )
    if not matches:
        choices = " ".join(
            f"The groups of {quote(attribute.name)} are {listing(attribute.labels)}."
            for attribute in attributes
        )
        of = f" of {quote(whose)}" if whose else ""
        raise InputError(f"reference={quote(value)} is not a group{of}. {choices}")
    return matches.popitem()

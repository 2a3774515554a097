"""A policy against the groups of one table: whom it names, and whether its floors hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import Generic, NamedTuple

from proxylens.comparisons.proportions import ALPHA, Mean, Rate, Standing
from proxylens.comparisons.ratios import Yardstick, regressed_ratio
from proxylens.comparisons.references import highest
from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.groups.attribute import Attribute, is_large
from proxylens.groups.estimated import ESTIMATED, Regressed, judged_bounds
from proxylens.groups.membership import Groups
from proxylens.policy import Floor, Policy
from proxylens.privacy import too_few
from proxylens.program import Rule, parse_rule
from proxylens.results.impact import FloorCheck, FloorStatus, RegressedRatio
from proxylens.tables import Spellings, Table, fold_name
from proxylens.tables.spellings import listed
from proxylens.text import Label, Text, public, say
from proxylens.words import group_name

_TOO_FEW = say("It cannot be checked: the group or its reference has too few rows.")


def _meaning(attribute: str) -> Rule | str:
    """What an attribute's name says, without its spacing and letter case."""
    try:
        rule = parse_rule(attribute.casefold())
    except InputError:
        return fold_name(attribute)
    return rule if rule.root.is_condition or rule.root.op == "if" else fold_name(attribute)


def bound_to(policy: Policy, table: Table, attributes: Sequence[Attribute | Groups]) -> Policy:
    """The policy with names spelt as in this result. A name that the data lacks is an error."""
    spelt = {fold_name(name): name for name in [*table.header, *reversed(list(table.matched))]}
    labels = {attribute.name: attribute.labels for attribute in attributes}
    audited = {_meaning(name): name for name in labels}
    defined = listed(policy.review.get("groups"))

    def column(name: str, choices: str = "") -> str:
        if name not in table.matched and fold_name(name) not in spelt:
            raise InputError(
                f"The policy names the column {quote(name)}, which the data does not have."
                f"{suggestion(name, table.header)}{choices}"
            )
        return name if name in table.matched else spelt[fold_name(name)]

    def parts_of(name: str) -> list[str]:
        """The attribute, or those of an intersection in the policy's order."""
        meaning = _meaning(name)
        if meaning not in audited and meaning not in map(_meaning, [ESTIMATED, *defined]):
            if " & " in name and fold_name(name) not in spelt:
                return [parts_of(part.strip())[0] for part in name.split(" & ")]
            for part in [name] if isinstance(meaning, str) else meaning.root.columns:
                column(part, f" The attributes here are {listing(labels)}.")
        return [audited.get(meaning, name)]

    def attribute(name: str) -> str:
        parts = parts_of(name)
        alike = (known for known in labels if sorted(known.split(" & ")) == sorted(parts))
        return next(alike, " & ".join(parts))

    def floor(given: Floor) -> Floor:
        name, parts = attribute(given.protected), parts_of(given.protected)
        if given.expired or not labels.keys() >= set(parts):
            return replace(given, protected=name)
        group = _group(given.group, name, parts, labels)
        reference = (
            None if given.reference is None else _group(given.reference, name, parts, labels)
        )
        if group == reference:
            raise InputError(f"The floor for {quote(group)} has that group as its reference too.")
        return replace(given, protected=name, group=group, reference=reference)

    entries = (
        replace(
            entry, columns=tuple(map(column, entry.columns)), protected=attribute(entry.protected)
        )
        for entry in policy.entries
    )
    return replace(policy, entries=tuple(entries), floors=tuple(map(floor, policy.floors)))


def _group(
    given: Label, name: str, parts: Sequence[str], labels: Mapping[str, Sequence[Label]]
) -> Label:
    """A floor's group as the data spells it. That of an intersection need not have any rows."""
    if (known := Spellings(labels.get(name, ())).find(given)) is not None:
        return known
    values = str(given).split(" & ")
    if 1 < len(parts) == len(values):
        cell = {p: _group(value, p, [p], labels) for p, value in zip(parts, values, strict=True)}
        return " & ".join(str(cell[part]) for part in name.split(" & "))
    raise InputError(
        f"The policy has a floor with the group {quote(given)}, which {quote(name)} does not have. "
        + " ".join(f"The groups of {quote(part)} are {listing(labels[part])}." for part in parts)
    )


class Standings(NamedTuple, Generic[Standing]):
    """How the groups of one attribute fare over all rows, at one threshold."""

    groups: Groups
    standings: Sequence[Standing]
    regressed: Regressed | None
    yardstick: Yardstick
    obstacle: Text | None = None
    """Why no ratio of theirs can be held against a floor, if none can."""


AnyStandings = Standings[Rate] | Standings[Mean]


def check_floors(
    floors: Sequence[Floor], tables: Sequence[AnyStandings]
) -> tuple[tuple[FloorCheck, ...], list[Text]]:
    """A row for each floor in force at each threshold, and notes on the other floors."""
    names = list(dict.fromkeys(table.groups.name for table in tables))
    due, rows, notes = list[tuple[Floor, AnyStandings]](), [], []
    for floor in floors:
        subject = say("The policy's floor for {}", group_name(floor.protected, floor.group))
        if floor.expired:
            notes.append(
                say("{} expired on {} and was not applied.", subject, public(floor.expires))
            )
        elif floor.protected in names:
            due += [(floor, table) for table in tables if table.groups.name == floor.protected]
        elif set(floor.protected.split(" & ")) <= set(names):
            reason = say("It cannot be checked: this intersection is not compared (intersections).")
            rows.append(replace(_unchecked(floor), reason=reason))
        else:
            notes.append(
                say("{} was unused: this result is of {}.", subject, public(listing(names)))
            )
    checked = [_checked(floor, table, ALPHA / len(due)) for floor, table in due]  # type: ignore[misc]
    return (*checked, *rows), notes


def _unchecked(floor: Floor) -> FloorCheck:
    return FloorCheck(
        protected=floor.protected,
        group=floor.group,
        reference=floor.reference,
        floor=floor.ratio,
        approval=floor.reason,
        reviewer=floor.reviewer,
        expires=str(floor.expires) if floor.expires else None,
    )


def _checked(floor: Floor, table: Standings[Standing], alpha: float) -> FloorCheck:
    """One floor against one table. Its limits miss the true ratio with the chance `alpha`."""
    labels, standings = table.groups.labels, table.standings
    reference = table.yardstick.reference.group if floor.reference is None else floor.reference
    others = [i for i, label in enumerate(labels) if label != floor.group]
    if reference == floor.group and others:
        # Its ratio to itself could never sink.
        reference = labels[others[highest([standings[i] for i in others])]]
    row = replace(_unchecked(floor), reference=reference, scope=table.yardstick.scope)
    pair = [labels.index(label) for label in {floor.group: 0, reference: 0} if label in labels]
    fewest = min(standings[i].effective if standings[i].n else 0 for i in pair) if pair[1:] else 0
    if table.obstacle or too_few(fewest):
        return replace(row, reason=table.obstacle or _TOO_FEW)
    standing, base = (standings[i] for i in pair)
    if not base.value:
        return replace(
            row, reason=say("It cannot be checked: nobody in the reference was selected.")
        )
    low, high = standing.limits(base, alpha)
    row = replace(row, ratio=standing.over(base), ratio_low=low, ratio_high=high)
    if table.regressed is not None:
        row = replace(row, regressed=regressed_ratio(table.regressed, standings, pair))
    bounds = judged_bounds(
        table.groups.estimator, RegressedRatio(row.ratio, low, high), row.regressed
    )
    status, reason = _status(floor.ratio, bounds, is_large(fewest))
    return replace(row, status=status, reason=reason)


def _status(
    floor: float, bounds: Sequence[RegressedRatio], enough: bool
) -> tuple[FloorStatus, Text | None]:
    """`bounds` are one estimate of the ratio, or two that must agree. The first is tested."""
    under = [bound.ratio_regressed < floor * (1 - 1e-12) for bound in bounds]
    surely = [bound.ratio_regressed_high < floor for bound in bounds]
    if surely[0] and all(under):
        return "broken", say("The ratio is under it, by more than chance.")
    if not enough:
        return "open", _TOO_FEW
    if isnan(bounds[-1].ratio_regressed):
        return "open", say("It cannot be checked: the probabilities do not tell the groups apart.")
    if any(surely):
        return "open", say("The ratio is under it by one bound for estimated groups, but not both.")
    if any(under):
        return "caution", say("The ratio is under it, but that could be chance.")
    return "holds", None

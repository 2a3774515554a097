"""Figures and names in words, as both a result's own sentences and its report write them."""

import math
import re
from collections.abc import Callable, Iterable
from typing import TypeGuard, TypeVar

from proxylens.text import Label, Text, public

Item = TypeVar("Item")
Key = TypeVar("Key")
RELATIONS = {
    "==": "is",
    "!=": "is not",
    "<=": "is at most",
    ">=": "is at least",
    "<": "is under",
    ">": "is over",
}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_COMPARISON = re.compile(rf"""(\w+) *({"|".join(RELATIONS)}) *([-\d.]+|"[^"]*"|'[^']*')""")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_PEOPLE = {"female": "women", "male": "men"}
_VAGUE = ("other", "others", "joint", "none")


def is_known(value: float | None) -> TypeGuard[float]:
    """Whether there is a figure. One that is withheld, or could not be worked out, is NaN."""
    return value is not None and not math.isnan(value)


def percent(share: float | None) -> Text:
    """A share, never rounded to look like none or all."""
    if not is_known(share):
        return Text("-")
    if 0 < share < 0.0005:
        return Text("under 0.1%")
    return Text("over 99.9%" if 0.9995 <= share < 1 else f"{share:.1%}")


def figure(value: float | None, digits: int = 3) -> Text:
    if not is_known(value):
        return Text("-")
    if 0 < value < 1e-4:
        return Text("under 0.0001")
    return Text(f"{value:.1g}" if 0 < abs(value) < 10**-digits else f"{value:.{digits}f}")


def amount(value: float | None) -> Text:
    """A figure in the data's own units, of any size."""
    if not is_known(value):
        return Text("-")
    return Text(f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}")


def tau_text(tau: float) -> Text:
    """The least acceptable ratio, as in "a ratio under four-fifths"."""
    return Text("four-fifths" if tau == 0.8 else f"{tau:g}")


def plural(count: int, noun: str) -> Text:
    """As "3 rows". The noun must be the program's own word."""
    if count == 1:
        return Text(f"1 {noun}")
    ending = "es" if noun.endswith(("s", "h")) else "s"
    return Text(f"{count:,} {noun}{ending}")


def group_name(attribute: str, group: Label) -> Text:
    """A group as people say it. A number, a truth or "Other" means nothing without its attribute."""
    word = str(group).casefold()
    if word in _TRUTHS:
        return public(f"those {_having(attribute, _TRUTHS[word])}")
    if word in _VAGUE:
        return public(f"those whose {attribute} is {group}")
    if not isinstance(group, str):
        return public(f"{attribute} {group}")
    names, labels = attribute.split(" & "), group.split(" & ")
    if not 1 < len(names) == len(labels):
        return public(_PEOPLE.get(word, group))
    plain = " & ".join(label for label in labels if label.casefold() not in _TRUTHS)
    clauses = [
        _having(name, _TRUTHS[label.casefold()])
        for name, label in zip(names, labels, strict=True)
        if label.casefold() in _TRUTHS
    ]
    return public(f"{plain or 'those'} {' and '.join(clauses)}".rstrip())


def _having(attribute: str, holds: bool) -> str:
    """Words for those of whom a rule or a yes-or-no column is true, or for the others."""
    if test := _COMPARISON.fullmatch(attribute):
        column, relation, value = test.groups()
        return f"whose {column} {RELATIONS[relation if holds else _OPPOSITES[relation]]} {value}"
    if re.search(r"[<>=(]| in ", attribute):
        return f"who {'meet' if holds else 'do not meet'} the rule {attribute}"
    return f"{'with' if holds else 'without'} {attribute}"


def members_name(attribute: str, group: Label) -> Text:
    """A group's people, for after "7% of", where a bare label is not English."""
    if str(group).casefold() in (*_TRUTHS, *_PEOPLE):
        return group_name(attribute, group)
    if " & " in attribute or attribute == "estimated group":
        return public(f"the group {group_name(attribute, group)}")
    return public(f"those whose {attribute} is {group}")


def grouped(rows: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In the order in which the keys first occur."""
    groups: dict[Key, list[Item]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups

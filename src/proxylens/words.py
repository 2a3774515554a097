"""Figures and names in words, as both a result's own sentences and its report write them."""

import math
from typing import TypeGuard

from proxylens.text import Label, Text, public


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
    """A group as people say it. A number or a truth means nothing without its attribute."""
    if isinstance(group, bool):
        return public(f"those with {attribute}" if group else f"those without {attribute}")
    if not isinstance(group, str):
        return public(f"{attribute} {group}")
    names, labels = attribute.split(" & "), group.split(" & ")
    if not 1 < len(names) == len(labels):
        return public(group)
    truths = {"True": "with", "False": "without"}
    parts = [
        f"{truths[label]} {name}" if label in truths else label
        for name, label in zip(names, labels, strict=True)
    ]
    return public(" & ".join(parts))

"""What may be shown of a column's values by group."""

from proxylens.privacy import FEWEST_PEOPLE, Census
from proxylens.report.disclosure.texts import Summary

FEWEST_PROFILED = 30
"""A smaller group has no shares in a profile."""


def shown_profiles(profiles: list[Summary], census: Census) -> list[Summary]:
    """Without rare columns and small groups, and with shares rounded. No profile has a rare bin."""
    shown = (_profile(one) for one in profiles if one["column"] not in census.rare_columns)
    return [one for one in shown if one["groups"] and one["bins"]]


def _profile(profile: Summary) -> Summary:
    sizes = {
        position: group["effective_n"]
        for position, group in enumerate(profile["groups"])
        if group["effective_n"] + 1e-9 >= FEWEST_PROFILED
    }
    bins = [
        {
            "label": one["label"],
            "shares": [_rounded(one["shares"][position], size) for position, size in sizes.items()],
            "effect": float(f"{round(one['effect'], 9):.3g}"),
        }
        | ({"points": one["points"]} if "points" in one else {})
        for one in profile["bins"]
    ]
    return profile | {"groups": [profile["groups"][i]["group"] for i in sizes], "bins": bins}


def _rounded(share: float, people: float) -> float:
    """To a multiple of several people, so that one person cannot be told from none."""
    step = FEWEST_PEOPLE / people
    return round(min(round(share / step) * step, 1.0), 3)

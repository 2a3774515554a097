"""A finding's picture: who has each value of a column, beside what that value does to the score."""

from collections.abc import Iterator

from proxylens.privacy import FEWEST_PEOPLE
from proxylens.report.parts import Bar, Row, Scale, Table
from proxylens.report.sections.causes.units import upward
from proxylens.words import Summary, group_name, title_of

_MOST_GROUPS = 5


def profile_tables(finding: Summary, audit: Summary) -> Iterator[Table]:
    for profile in _profiles_of(finding, audit):
        yield _table(profile, _positions(profile, finding), audit)


def points_sentences(finding: Summary, audit: Summary) -> Iterator[str]:
    """For a table of points: what each bin of a finding's variables gives."""
    for profile in _profiles_of(finding, audit):
        if "points" in profile["bins"][0]:
            each = "; ".join(f"{_points(one)} for {one['label']}" for one in profile["bins"])
            yield f"The variable {profile['column']} gives these points, by bin: {each}."


def _profiles_of(finding: Summary, audit: Summary) -> Iterator[Summary]:
    for profile in audit["profiles"]:
        if title_of(profile) == title_of(finding) and profile["column"] in finding["columns"]:
            yield profile


def _points(one: Summary) -> str:
    return f"{round(one['points'], 2) + 0.0:g}"


def _positions(profile: Summary, finding: Summary) -> list[int]:
    """Of the groups to draw: first those that the finding names."""
    groups = profile["groups"]
    named = [finding[key] for key in ("group", "reference", "proxy_for", "helps")]
    ordered = dict.fromkeys(groups.index(one) for one in [*named, *groups] if one in groups)
    return list(ordered)[:_MOST_GROUPS]


def _table(profile: Summary, positions: list[int], audit: Summary) -> Table:
    bins, unit = profile["bins"], audit["model"]["score_unit"]
    shares = Scale(0, max(one["shares"][i] for one in bins for i in positions))
    widest = max(abs(one["effect"] or 0) for one in bins)
    effects, digits = Scale(-widest, widest), 0 if widest >= 100 else 1 if widest >= 10 else 2
    # Effects are stored toward what is favorable, but an amount is read as it stands.
    sign = -1 if not audit["outcomes"] and audit["settings"]["favorable"] == "low" else 1
    rows, in_points = [], "points" in bins[0]
    for one in bins:
        effect = sign * (one["effect"] or 0.0)
        text = f"{round(effect, digits) + 0.0:+,.{digits}f}" if widest >= 0.1 else f"{effect:+.2g}"
        by_group = [Bar(f"{one['shares'][i]:.0%}", one["shares"][i], shares) for i in positions]
        points = [_points(one)] if in_points else []
        rows.append(Row([one["label"], *points, *by_group, Bar(text, effect, effects)]))
    groups = [group_name(profile["protected"], profile["groups"][i]) for i in positions]
    first = [f"Bin of {profile['column']}", "Points"] if in_points else [profile["column"]]
    header = [*first, *groups, "Effect on the score"]
    note = (
        f"Grey bars: the share of each group with that value (sampled, and rounded to {FEWEST_PEOPLE} "
        f"people). Effect: how far the value moves a person's score{f', in {unit}' if unit else ''}. "
        f"A bar to the right {upward(audit)}."
    )
    return Table(header, rows, len(header), note=note)

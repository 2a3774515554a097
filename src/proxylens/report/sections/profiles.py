"""A finding's picture of one column: who has each value, and what the model makes of it."""

from proxylens.errors import quote
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.report.parts import Bar, Cell, Grid, Scale
from proxylens.report.wording import or_zero
from proxylens.results.audit import RATING_TABLE, AuditSummary, Finding, Profile, ProfileBin
from proxylens.words import group_name, is_known

_MOST_GROUPS = 5


def _upward(audit: AuditSummary) -> str:
    """What an effect above zero does, as a finding's picture shows it."""
    favorable = audit.settings.favorable
    if audit.outcomes:
        last = f"the outcome {quote(audit.outcomes[-1].outcome)}"
        return f"makes {last if favorable is None else 'the favorable outcome'} likelier"
    if favorable is None:
        return "raises the output"
    return f"raises the output, which is {'favorable' if favorable == 'high' else 'unfavorable'}"


def points_sentence(profile: Profile, audit: AuditSummary) -> str | None:
    """For a table of points or a rating table: what each bin of the variable gives."""
    if profile.bins[0].points is None:
        return None
    rated = audit.model.type == RATING_TABLE
    each = (f"{_points(bin_, rated)} for {bin_.label}" for bin_ in profile.bins)
    what = "relativities, by level" if rated else "points, by bin"
    return f"The variable {profile.column} gives these {what}: {'; '.join(each)}."


def _points(profile_bin: ProfileBin, rated: bool) -> str:
    points = profile_bin.points
    return f"{round(points, 4 if rated else 2) + 0.0:g}" if is_known(points) else "-"


def shown_groups(profile: Profile, finding: Finding) -> list[int]:
    """Those of the groups that a picture shows: first the ones that the finding names."""
    wanted = [finding.group, finding.reference, finding.proxy_for, finding.helps, *profile.groups]
    places = (profile.groups.index(group) for group in wanted if group in profile.groups)
    return list(dict.fromkeys(places))[:_MOST_GROUPS]


def profile_table(profile: Profile, finding: Finding, audit: AuditSummary) -> Grid:
    """A row for each bin of a column, with the groups' shares."""
    bins, unit = profile.bins, audit.model.score_unit
    positions = shown_groups(profile, finding)
    shares = Scale(0, max(profile_bin.shares[i] for profile_bin in bins for i in positions))
    widest = max(abs(or_zero(profile_bin.effect)) for profile_bin in bins)
    effects, digits = Scale(-widest, widest), 0 if widest >= 100 else 1 if widest >= 10 else 2
    # Effects are stored toward what is favorable, but an amount is read as it stands.
    sign = -1 if not audit.outcomes and audit.settings.favorable == "low" else 1
    rows, in_table = list[list[Cell]](), bins[0].points is not None
    rated = audit.model.type == RATING_TABLE
    part, number = ("Level", "Relativity") if rated else ("Bin", "Points")
    for profile_bin in bins:
        effect = sign * or_zero(profile_bin.effect)
        text = f"{round(effect, digits) + 0.0:+,.{digits}f}" if widest >= 0.1 else f"{effect:+.2g}"
        of_groups = (profile_bin.shares[i] for i in positions)
        by_group = [Bar(f"{share:.0%}", share, shares) for share in of_groups]
        points = [_points(profile_bin, rated)] if in_table else []
        rows.append([profile_bin.label, *points, *by_group, Bar(text, effect, effects)])
    groups = [group_name(profile.protected, profile.groups[i]) for i in positions]
    first = [f"{part} of {profile.column}", number] if in_table else [profile.column]
    header = [*first, *groups, "Effect on the score"]
    note = (
        f"Grey bars: the share of each group with that value (sampled, and rounded to {FEWEST_PEOPLE} "
        f"people). Effect: how far the value moves a person's score{f', in {unit}' if unit else ''}. "
        f"A bar to the right {_upward(audit)}."
    )
    return Grid(header, rows, len(header), note=note)

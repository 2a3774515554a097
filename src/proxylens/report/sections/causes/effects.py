"""What a column does: the unit of its gap, and a picture of who has each value and how it moves the score."""

from collections.abc import Callable, Iterator

from proxylens.errors import quote
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.report.parts import Bar, Row, Scale, Table
from proxylens.report.wording import alike, or_zero, title_of
from proxylens.results.audit import AuditSummary, Finding, GapRow, Profile, ProfileBin
from proxylens.words import group_name, is_known

_NOTABLE_SHARE = 0.1
_MOST_GROUPS = 5


def gap_writer(audit: AuditSummary) -> Callable[[float | None], str]:
    """What writes each of an audit's gaps, without its unit."""
    if not audit.outcomes:
        return alike(row.carried for row in audit.gap)
    return lambda value: f"{round(100 * value, 1) + 0.0:.1f}" if is_known(value) else "-"


def gap_size(value: float, audit: AuditSummary) -> str:
    return gap_writer(audit)(value) + (" percentage points" if audit.outcomes else "")


def carries_gap(row: GapRow) -> bool:
    """For a row of the gap table: whether its column's part is neither chance nor trifling."""
    notable = row.status == "driver" or abs(row.share) >= _NOTABLE_SHARE
    return notable and not row.low <= 0 <= row.high


def gap_subject(audit: AuditSummary) -> str:
    """What the groups differ in."""
    if not audit.outcomes:
        return "the mean output"
    if audit.settings.favorable is not None:
        return "the rate of the favorable outcome"
    return f"how often the outcome is {quote(audit.outcomes[-1].outcome)}"


def _upward(audit: AuditSummary) -> str:
    """What an effect above zero does, as a finding's picture shows it."""
    favorable = audit.settings.favorable
    if audit.outcomes:
        last = f"the outcome {quote(audit.outcomes[-1].outcome)}"
        return f"makes {last if favorable is None else 'the favorable outcome'} likelier"
    if favorable is None:
        return "raises the output"
    return f"raises the output, which is {'favorable' if favorable == 'high' else 'unfavorable'}"


def profile_tables(finding: Finding, audit: AuditSummary) -> Iterator[Table]:
    for profile in _profiles_of(finding, audit):
        yield _table(profile, _positions(profile, finding), audit)


def points_sentences(finding: Finding, audit: AuditSummary) -> Iterator[str]:
    """For a table of points: what each bin of a finding's variables gives."""
    for profile in _profiles_of(finding, audit):
        if _in_points(profile):
            each = "; ".join(
                f"{_points(profile_bin)} for {profile_bin.label}" for profile_bin in profile.bins
            )
            yield f"The variable {profile.column} gives these points, by bin: {each}."


def _profiles_of(finding: Finding, audit: AuditSummary) -> Iterator[Profile]:
    for profile in audit.profiles:
        if title_of(profile) == title_of(finding) and profile.column in finding.columns:
            yield profile


def _points(profile_bin: ProfileBin) -> str:
    points = profile_bin.points
    return f"{round(points, 2) + 0.0:g}" if is_known(points) else "-"


def _in_points(profile: Profile) -> bool:
    return profile.bins[0].points is not None


def _positions(profile: Profile, finding: Finding) -> list[int]:
    """Of the groups to draw: first those that the finding names."""
    groups = profile.groups
    named = [finding.group, finding.reference, finding.proxy_for, finding.helps]
    ordered = dict.fromkeys(groups.index(group) for group in [*named, *groups] if group in groups)
    return list(ordered)[:_MOST_GROUPS]


def _table(profile: Profile, positions: list[int], audit: AuditSummary) -> Table:
    """A row for each bin of a column, with the shares of the groups at these `positions`."""
    bins, unit = profile.bins, audit.model.score_unit
    shares = Scale(0, max(profile_bin.shares[i] for profile_bin in bins for i in positions))
    widest = max(abs(or_zero(profile_bin.effect)) for profile_bin in bins)
    effects, digits = Scale(-widest, widest), 0 if widest >= 100 else 1 if widest >= 10 else 2
    # Effects are stored toward what is favorable, but an amount is read as it stands.
    sign = -1 if not audit.outcomes and audit.settings.favorable == "low" else 1
    rows, in_points = [], _in_points(profile)
    for profile_bin in bins:
        effect = sign * or_zero(profile_bin.effect)
        text = f"{round(effect, digits) + 0.0:+,.{digits}f}" if widest >= 0.1 else f"{effect:+.2g}"
        by_group = [
            Bar(f"{profile_bin.shares[i]:.0%}", profile_bin.shares[i], shares) for i in positions
        ]
        points = [_points(profile_bin)] if in_points else []
        rows.append(Row([profile_bin.label, *points, *by_group, Bar(text, effect, effects)]))
    groups = [group_name(profile.protected, profile.groups[i]) for i in positions]
    first = [f"Bin of {profile.column}", "Points"] if in_points else [profile.column]
    header = [*first, *groups, "Effect on the score"]
    note = (
        f"Grey bars: the share of each group with that value (sampled, and rounded to {FEWEST_PEOPLE} "
        f"people). Effect: how far the value moves a person's score{f', in {unit}' if unit else ''}. "
        f"A bar to the right {_upward(audit)}."
    )
    return Table(header, rows, len(header), note=note)

"""Whether a column stands in or predicts: in a sentence, in a picture, and summed over a failing gap."""

from collections.abc import Iterator, Sequence, Set
from itertools import compress

from proxylens.errors import quote
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.report.parts import Bar, Cell, Grid, Scale
from proxylens.report.sections.means import output_ratios
from proxylens.report.sections.ratios import Ratios
from proxylens.report.wording import alike, or_zero, same_group, scoped_name
from proxylens.results.audit import AuditSummary, Finding, GapRow, Profile
from proxylens.words import group_name, grouped, is_known, plural

CLAIMS: dict[str | None, str] = {
    "stands_in": "stand{s} in for {attribute}",
    "unsupported": "track{s} {attribute}, with little support from the outcomes",
    "open": "track{s} {attribute}, and may or may not predict",
    "predicts": "track{s} {attribute}, but also predict{s} the outcome",
    "unconfirmed": "may track {attribute}",
    None: "track{s} {attribute}",
}
"""What is said of some columns. Only what the evidence shows to stand in is said to."""
_SPLIT_GAPS = 6


def caveat(audit: AuditSummary) -> str:
    """What a reader must know of the evidence, or of its absence."""
    if audit.settings.label is None:
        return (
            "A column that tracks a group may be a real predictor, or may only stand in for the group. "
            "Give the true outcomes with --label, and each finding will say which."
        )
    return (
        f"The evidence takes {quote(audit.settings.label)} at its word, and clears nothing. If those "
        "outcomes are themselves biased, a redlined area looks like a real predictor."
    )


def evidence_sentence(row: Finding) -> str | None:
    """Continues a finding's card. Direct use needs no evidence."""
    if row.evidence is None or row.direct:
        return None
    several = len(row.columns) > 1
    predict = "they predict" if several else "it predicts"
    claim = {
        "stands_in": f"Overall {predict} the outcome, but far less so among people of the same group",
        "unsupported": "The outcomes show little of what the model assumes",
        "open": f"These rows cannot tell whether {predict} the outcome among people of the same group",
        "predicts": f"Even among people of the same group, {predict} the outcome",
    }[row.evidence]
    if not row.supported_high - row.supported_low < 1:
        return f"{claim}."
    limits = f"{row.supported_low:.0%} to {row.supported_high:.0%}"
    return f"{claim}: the outcomes bear out {row.supported:.0%} of that gap ({limits})."


def outcome_table(profile: Profile, positions: Sequence[int], audit: AuditSummary) -> Grid:
    """The outcome by the column's value: for everyone, and for the groups at these `positions`."""
    bins = [(row.label, row.outcomes) for row in profile.bins if row.outcomes]
    titles = {0: "Everyone"} | {
        i + 1: group_name(profile.protected, profile.groups[i]) for i in positions
    }
    shown = [i for i in titles if any(is_known(means[i]) for _, means in bins)]
    values = [or_zero(means[i]) for _, means in bins for i in shown]
    scale = Scale(min([0, *values]), max([0, *values]))
    is_rate = bool(audit.outcomes) and scale.low >= 0 and scale.high <= 1
    written = "{:.0%}".format if is_rate else alike(values)

    def cell(mean: float) -> Cell:
        return Bar(written(mean), mean, scale) if is_known(mean) else "-"

    subject = f"The mean of {audit.settings.label}"
    if is_rate:
        favorable = audit.settings.favorable
        target = audit.outcomes[-1].outcome if favorable is None else favorable
        subject = f"How often the true outcome is {quote(target)}"
    note = (
        "A stand-in slopes for everyone, and is flat within each group. A real predictor slopes in both. "
        f"These figures do not allow for the other columns, as the evidence does. Under {SMALL_GROUP} "
        "people, and groups that are only estimated, have none."
    )
    rows = [[label, *(cell(means[i]) for i in shown)] for label, means in bins if shown]
    header = [profile.column, *(titles[i] for i in shown)]
    return Grid(header, rows, len(header), f"{subject}, by {profile.column}", note)


def gap_splits(audit: AuditSummary) -> Iterator[str]:
    """For each failing gap: what the outcomes bear out, what comes from standing in, and the rest."""
    tables = grouped(audit.gap, same_group)
    failing = [same_group(row) for row in Ratios.of(audit.impact).under] if audit.impact else []
    means = output_ratios(audit.means, audit.settings.tau).rows
    failing += [same_group(row) for row in means if row.status == "found"]
    weighed = [tables[key] for key in failing if key in tables and tables[key][0].evidence]
    direct = [row for row in (*audit.findings, *audit.accepted) if row.direct]
    for rows in weighed[:_SPLIT_GAPS]:
        read = {
            name for row in direct if row.protected == rows[0].protected for name in row.columns
        }
        yield f"The gap for {scoped_name(rows[0])}: {_split(rows, read)}."
    if others := len(weighed[_SPLIT_GAPS:]):
        yield f"The tables below have the evidence for the other {plural(others, 'gap')}."


def _split(rows: Sequence[GapRow], read: Set[str]) -> str:
    """One group's gap. `read` are the columns of direct use. A column that narrows the gap is no part."""
    widening = [row for row in rows if row.share > 0]
    decided = [row for row in widening if row.evidence != "open"]
    parts = {
        "comes from direct use": sum(row.share for row in widening if row.column in read),
        "is borne out by the outcomes": sum(row.share * or_zero(row.supported) for row in decided),
        "comes from standing in": sum(row.share * or_zero(row.standing_in) for row in decided),
    }
    whole = sum(row.share for row in widening) or 1
    due = [bool(read), bool(decided), bool(decided)]
    shown = {words: round(100 * part / whole) for words, part in compress(parts.items(), due)}
    rest = "is unsupported or open" if decided else "is open, since the outcomes cannot tell"
    shown[rest] = max(100 - sum(shown.values()), 0)
    return ", ".join(f"{share}% {words}" for words, share in shown.items())

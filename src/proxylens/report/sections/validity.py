"""Whether the model predicts equally well for each group."""

from collections.abc import Iterator, Sequence

from proxylens.comparisons.proportions import ALPHA
from proxylens.errors import quote
from proxylens.report.parts import Axis, Curves, Grid, Point, Record, Section, Status
from proxylens.report.wording import (
    by_attribute,
    count_text,
    members_of,
    range_text,
    reference_name,
    row_name,
    two_digits,
)
from proxylens.results.audit import AuditSummary, GroupValidity
from proxylens.words import is_known

_MOST_CURVES, _NAMED = 24, 3


def validity_section(audit: AuditSummary) -> Section:
    """It is empty without a label. Only a difference beyond chance is on the first screen."""
    rows, question = audit.validity, "Does the model predict as well for each group?"
    if not rows:
        return Section("validity", question, [])
    subject = _subject(rows[0], audit)
    by_model = rows[0].expected_by == "model"
    source = "the model predicts" if by_model else "all people with such scores had"
    notes = [
        f"This is about {subject}. Actual is what a group had, and expected is what {source}. The first "
        "over the second is given as a multiple of the reference's. AUC is how well the scores rank "
        "people within a group. Only rows with a label count, in groups that have enough of them."
    ]
    if rows[0].outcome is None:
        notes.append("An amount has no AUC, and no multiple if it can be negative.")
    if audit.settings.probabilities:
        notes.append(
            "Weighting by probabilities mixes the groups, and so understates a difference."
        )
    table = Grid.of(by_attribute(rows, _record), note=" ".join(notes))
    by_size = sorted(rows, key=lambda row: -row.labelled)
    said = [sentence for row in by_size for sentence in _differences(row, subject, rows)]
    rest = [f"The table has {len(said) - _NAMED} more."] * (len(said) > _NAMED)
    answer = " ".join(["No.", *said[:_NAMED], *rest, "This changes no verdict."]) if said else None
    drawn = [row for row in by_size if len(row.calibration) > 1][:_MOST_CURVES]
    return Section("validity", question, [table, _curves(drawn)] if drawn else [table], answer)


def _subject(row: GroupValidity, audit: AuditSummary) -> str:
    """What is predicted, in words."""
    if row.outcome is None:
        return f"the true {audit.settings.label}"
    outcome, favorable = quote(row.outcome), audit.settings.favorable
    if favorable is not None and len(audit.outcomes) == 2:
        outcome = "favorable" if row.outcome == favorable else "unfavorable"
    return f"how often the true outcome is {outcome}"


def _curves(rows: list[GroupValidity]) -> Curves:
    lines = [
        (row_name(row), [Point(b.expected, b.actual - b.expected) for b in row.calibration])
        for row in rows
    ]
    is_rate = rows[0].outcome is not None
    x = Axis("Expected", [point.x for _, points in lines for point in points], percent=is_rate)
    y = Axis("Actual less expected", limit=0, percent=is_rate)
    note = "Calibration: actual less expected. The dashed line is a perfect match."
    return Curves(lines, x, y, note)


def _record(row: GroupValidity) -> Record:
    status = Status("Reference" if row.group == row.reference else "Could be chance")
    if row.relative_p_value < ALPHA or row.auc_p_value < ALPHA:
        status = Status("Differs", "caution")
    elif row.group != row.reference and not is_known(row.relative_p_value):
        status = Status("-")
    return {
        "Actual over expected": two_digits(row.relative),
        "Result": status,
        "95% range": range_text(row.relative_low, row.relative_high, two_digits),
        "AUC": two_digits(row.auc),
        "Its range": range_text(row.auc_low, row.auc_high, two_digits),
        "Labelled": count_text(row.labelled),
    }


def _differences(row: GroupValidity, subject: str, rows: Sequence[GroupValidity]) -> Iterator[str]:
    group, reference = row_name(row), reference_name(row)
    if row.relative_p_value < ALPHA:
        yield (
            f"For {members_of(row)}, the model {'understates' if row.relative > 1 else 'overstates'} "
            f"{subject}: actual over expected is {two_digits(row.relative)} times that for {reference}."
        )
    if row.auc_p_value < ALPHA:
        other = next(r for r in rows if (r.protected, r.group) == (row.protected, row.reference))
        yield f"Its AUC is {two_digits(row.auc)} for {group}, and {two_digits(other.auc)} for {reference}."

"""Whether the model predicts equally well for each group."""

from proxylens.errors import quote
from proxylens.report.parts import Axis, Cell, Curves, Grid, Point, Section, Status
from proxylens.report.sections.scores import is_significant
from proxylens.report.wording import (
    by_attribute,
    count_text,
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
    subject = (
        audit.settings.label if rows[0].outcome is None else f"the outcome {quote(rows[0].outcome)}"
    )
    source = (
        "the model predicts"
        if rows[0].expected_by == "model"
        else "all people with such scores had"
    )
    notes = [
        f"For {subject}, actual is what a group had, and expected is what {source}. The first "
        "over the second is given as a multiple of the reference's. AUC is how well the scores rank "
        "people within a group. Only rows with a label count, in groups that have enough of them."
    ]
    if rows[0].outcome is None:
        notes.append("An amount has no AUC, and no multiple if it can be negative.")
    if audit.settings.probabilities:
        notes.append(
            "Weighting by probabilities mixes the groups, and so understates a difference."
        )
    header = [
        "Group",
        "Actual over expected",
        "Result",
        "95% range",
        "AUC",
        "95% range",
        "Labelled",
    ]
    table = Grid(header, by_attribute(rows, _cells), note=" ".join(notes))
    by_size = sorted(rows, key=lambda row: -row.labelled)
    said = [sentence for row in by_size for sentence in _differences(row, subject, rows)]
    rest = [f"The table has {len(said) - _NAMED} more."] * (len(said) > _NAMED)
    answer = " ".join(["No.", *said[:_NAMED], *rest, "This changes no verdict."]) if said else None
    drawn = [row for row in by_size if len(row.calibration) > 1][:_MOST_CURVES]
    return Section("validity", question, [table, _curves(drawn)] if drawn else [table], answer)


def _curves(rows: list[GroupValidity]) -> Curves:
    lines = [
        (row_name(row), [Point(b.expected, b.actual - b.expected) for b in row.calibration])
        for row in rows
    ]
    is_rate = rows[0].outcome is not None
    x = Axis("Expected", [point.x for _, points in lines for point in points], percent=is_rate)
    y = Axis("Actual less expected", limit=0, percent=is_rate)
    return Curves(
        lines, x, y, "Calibration: actual less expected. The dashed line is a perfect match."
    )


def _cells(row: GroupValidity) -> list[Cell]:
    status = Status("Reference" if row.group == row.reference else "Could be chance")
    if is_significant(row.relative_p_value, row.auc_p_value):
        status = Status("Differs", "caution")
    elif row.group != row.reference and not is_known(row.relative_p_value):
        status = Status("-")
    return [
        two_digits(row.relative),
        status,
        range_text(row.relative_low, row.relative_high, two_digits),
        two_digits(row.auc),
        range_text(row.auc_low, row.auc_high, two_digits),
        count_text(row.labelled),
    ]


def _differences(
    row: GroupValidity, subject: str | None, rows: tuple[GroupValidity, ...]
) -> list[str]:
    group, reference, said = row_name(row), reference_name(row), []
    if is_significant(row.relative_p_value):
        said.append(
            f"The model {'understates' if row.relative > 1 else 'overstates'} {subject} for {group}: "
            f"actual over expected is {two_digits(row.relative)} times that for {reference}."
        )
    if is_significant(row.auc_p_value):
        other = next(r for r in rows if (r.protected, r.group) == (row.protected, row.reference))
        said.append(
            f"Its AUC is {two_digits(row.auc)} for {group}, and {two_digits(other.auc)} for {reference}."
        )
    return said

"""A data repair: whether the groups can still be told apart, and what it took."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from proxylens.options import TAU
from proxylens.report.parts import (
    IN_DOUBT,
    Axis,
    Banner,
    Bar,
    Cell,
    Curves,
    Grid,
    Paragraph,
    Part,
    Point,
    Record,
    Report,
    Scale,
    Section,
    Status,
)
from proxylens.report.sections.record import last_sections
from proxylens.report.wording import (
    GUESSING,
    guessed,
    is_under,
    range_text,
    ratio_text,
    some_of,
    two_digits,
)
from proxylens.results.data import ColumnMovement, DataRepairSummary, Guessing, RepairCurvePoint
from proxylens.text import joined
from proxylens.words import amount, group_name, grouped, is_known, percent, plural

_NOTABLE = 0.02
"""A difference in how often a guess is right."""
_UNSURE = 0.1
"""With a wider margin than this, there are too few rows to call a group hidden."""
_GUESSABLE = Status("Can be guessed", "caution")
_METHOD = (
    "Each column is repaired alone, so that its values are spread alike in every group. Combinations of "
    "columns can still tell the group, so three methods then try to guess it, on rows that they have not "
    "seen, for up to five groups against the largest. The best is shown. That is a figure for this table: "
    "on new rows it can be higher. A model trained on repaired data needs each person's group when it "
    "scores them, which may not be allowed. Labels are not changed, so a ratio computed from them stays "
    "the same."
)


def data_repair_view(repair: DataRepairSummary) -> Report:
    answer = _guess_answer(repair, repair.guessing)
    glance = [_guess_table(repair)] if repair.guessing else []
    measured: Sequence[Part] = glance or [Paragraph(answer, IN_DOUBT)]
    trials = list(_curves(repair)) if repair.curves else []
    sections = [
        Section("who", "Can the groups still be guessed?", measured, answer),
        Section("done", "What was done?", [_movement(repair.movement)], _done(repair)),
        Section("cost", "What does it cost?", trials, _cost(repair) if trials else None),
        *last_sections("", repair.notes, _METHOD),
    ]
    return Report("Data repair", _banner(repair), glance, sections)


def _status(row: Guessing) -> Status:
    """A result from before 0.5.0 has no range, and is taken at its figure."""
    at_most = row.ber_after_high if is_known(row.ber_after_high) else row.ber_after
    if row.ber_after < row.ber_before - _NOTABLE and at_most < min(row.ber_before, 0.5):
        return Status("Easier to guess", "fails")
    if row.ber_after < 0.5 - _NOTABLE:
        return _GUESSABLE if at_most < 0.5 else IN_DOUBT
    return IN_DOUBT if row.ber_after - row.ber_after_low > _UNSURE else Status("Hidden")


def _banner(repair: DataRepairSummary) -> Banner:
    if not any(row.changed for row in repair.movement):
        said = f"Nothing was changed {_how(repair)}. The table tells the groups apart as well as it did."
        return Banner("caution", "UNCHANGED", [said])
    by_status, attribute = grouped(repair.guessing, _status), joined(repair.protected)
    if easier := [_pair(row, repair)[0] for row in repair.guessing if _status(row).tone == "fails"]:
        said = f"The repair makes {joined(easier)} easier to guess than before."
        return Banner("fails", "NOT REPAIRED", [said])
    if rows := by_status.get(_GUESSABLE):
        said = f"After the repair, {attribute} can still be guessed from the other columns."
        return Banner("caution", "PARTLY REPAIRED", [said, _guess_answer(repair, rows)])
    if IN_DOUBT in by_status or not by_status:
        said = f"These rows cannot show whether {attribute} can still be guessed."
        return Banner("caution", "REPAIRED, BUT IN DOUBT", [said])
    said = f"After the repair, no method that was tried guesses {attribute} clearly better than a coin toss."
    return Banner("passes", "REPAIRED", [said])


def _how(repair: DataRepairSummary) -> str:
    return f"at level {repair.level:g}, by the {repair.method} method"


def _pair(row: Guessing, repair: DataRepairSummary) -> list[str]:
    return [group_name(" & ".join(repair.protected), side) for side in (row.group, row.reference)]


def _guess_answer(repair: DataRepairSummary, rows: Sequence[Guessing]) -> str:
    if not rows:
        return "The groups are too small to test whether they can still be guessed."
    row = min(rows, key=lambda row: row.ber_after)
    group, reference = _pair(row, repair)
    return (
        f"The columns tell {group} from {reference} rightly {guessed(row.ber_after)} of the time, "
        f"against {guessed(row.ber_before)} before. A coin toss gets 50%."
    )


def _guess_table(repair: DataRepairSummary) -> Grid:
    lines: list[list[Cell]] = []
    for row in repair.guessing:
        status, low, high = _status(row), 1 - row.ber_after_high, 1 - row.ber_after_low
        ends = (low, high) if is_known(low) else None
        bar = Bar(guessed(row.ber_after), 1 - row.ber_after, Scale(0, 1, 0.5), status.tone, ends)
        name = ", against ".join(_pair(row, repair))
        lines.append([name, guessed(row.ber_before), bar, status, range_text(low, high, percent)])
    header = ["Group", "Before", "After", "Result", "Range after"]
    return Grid(header, lines, 4, "How often the group is guessed rightly", GUESSING)


def _done(repair: DataRepairSummary) -> str:
    moved = sorted((row for row in repair.movement if row.changed), key=lambda row: -row.changed)
    names = f": {some_of([str(row.column) for row in moved], 6)}" if moved else ""
    return (
        f"Values were changed in {len(moved):,} of {plural(len(repair.movement), 'column')}, "
        f"{_how(repair)}{names}."
    )


def _movement(rows: Sequence[ColumnMovement]) -> Grid:
    records: list[Record] = [
        {
            "Column": str(row.column),
            "Rows changed": Bar(percent(row.changed), row.changed, Scale(0, 1)),
            "Mean shift": amount(row.mean_shift),
            "In standard deviations": two_digits(row.mean_shift_in_deviations),
        }
        for row in rows
    ]
    return Grid.of(records, title="How far each column moved")


def _applied(repair: DataRepairSummary) -> float:
    """The level of the sweep that is nearest to that of the repair."""
    return min((row.level for row in repair.curves), key=lambda level: abs(level - repair.level))


def _cost(repair: DataRepairSummary) -> str:
    name, rows = next(iter(grouped(repair.curves, lambda row: row.classifier).items()))
    then, now = rows[0], next(row for row in rows if row.level == _applied(repair))
    return (
        f"For a trial model ({name}), the ratio of the groups' selection rates "
        f"goes from {ratio_text(then.ratio, TAU)} to "
        f"{ratio_text(now.ratio, TAU)}, and accuracy from {percent(then.utility)} to "
        f"{percent(now.utility)}."
    )


def _curves(repair: DataRepairSummary) -> Iterator[Part]:
    """What trial models gain and lose at each level of repair."""
    curves, applied = repair.curves, _applied(repair)
    models = grouped(curves, lambda row: row.classifier)

    def cell(row: RepairCurvePoint) -> Cell:
        ratio, accuracy = ratio_text(row.ratio, TAU), f" at {percent(row.utility)}"
        failing = row.level == applied and is_under(row.ratio, TAU)
        return [Status(ratio, "caution") if failing else ratio, accuracy]

    levels = grouped(curves, lambda row: row.level)
    yield Grid(
        ["Level", *models],
        [
            [f"{level:g}{' (applied)' if level == applied else ''}", *map(cell, rows)]
            for level, rows in levels.items()
        ],
        1 + len(models),
        "The ratio, at what accuracy, of trial models trained at each level of repair",
        "Level 0 is no repair, and 1 is full repair. The ratio is the selection rate of the group that fared "
        "worst, divided by that of the group that fared best. Accuracy counts both outcomes equally.",
    )
    figures = [
        (Axis("Ratio", limit=TAU), attrgetter("ratio")),
        (Axis("Accuracy", percent=True), attrgetter("utility")),
    ]
    for y, value_of in figures:
        lines = [
            (name, [Point(row.level, value_of(row)) for row in rows if is_known(value_of(row))])
            for name, rows in models.items()
        ]
        note = f"{y.title} at each level of repair, on held-out rows."
        yield Curves(lines, Axis("Level of repair"), y, note)

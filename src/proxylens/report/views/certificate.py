"""A certificate: whether the data gives a group away well enough for some rule to treat it worse."""

from collections.abc import Iterator

from proxylens.report.parts import (
    IN_DOUBT,
    Banner,
    Bar,
    Cell,
    Heading,
    Link,
    Paragraph,
    Part,
    Report,
    Scale,
    Section,
    Status,
    Table,
    Tone,
    rows_of,
)
from proxylens.report.sections.causes.answers import NEXT
from proxylens.report.sections.people.answers import WHO
from proxylens.report.sections.people.guessing import GUESSING, guessed, guessing_scale
from proxylens.report.sections.record import notes_section, subject_line
from proxylens.report.tones import VERDICTS
from proxylens.words import Summary, percent, row_name, same_group, some_of, two_digits

_CAUSES = Link("What gives the group away?", "causes")
_STATUSES = {
    "found": Status("Given away", "fails"),
    "inconclusive": IN_DOUBT,
    "none_found": Status("Hidden"),
}
_STEPS = (
    "To see whether these decisions do treat a group worse, run proxylens impact. To hide the group in "
    "the data, run proxylens repair-data."
)
_METHOD = (
    "Several methods try to guess each person's group from the other columns, on rows that they have "
    f"not seen. {GUESSING} A rule that treated the group worse would itself be a way to guess it better "
    "than the limit. So if nothing can, no such rule exists. That holds for the best possible method, and "
    "only these were tried: a pattern that none of them learns can remain. This is no finding on lawfulness."
)


def certificate_view(certificate: Summary) -> Report:
    verdict, tau, rows = (
        certificate["verdict"],
        certificate["settings"]["tau"],
        certificate["table"],
    )
    names = some_of([row_name(row) for row in rows if row["status"] == verdict], 6)
    said = {
        "found": f"The data gives away who is {names}, so some rule on it could treat them worse, "
        f"selecting them at under {tau:g} of another group's rate. That does not show that "
        "these decisions do.",
        "none_found": "No method that was tried tells the groups apart well enough to allow a ratio "
        f"under {tau:g}.",
        "inconclusive": f"The data can be neither certified nor shown to give away who is {names}.",
    }
    leaks = list(
        dict.fromkeys(one["column"] for one in certificate["leaks"] if one["ber_high"] < 0.5)
    )
    causes = f"Each on its own: {some_of(leaks, 5)}." if leaks else "No column does on its own."
    steps = [] if verdict == "none_found" else [Paragraph(_STEPS)]
    answers = [
        (WHO, _affected(rows, verdict)),
        (_CAUSES, causes),
        *([(NEXT, _STEPS)] if steps else []),
    ]
    sections = [
        Section.under(WHO, (part for row in rows for part in _group_parts(row, certificate))),
        Section.under(_CAUSES, [Paragraph(causes), *_leaks(certificate)]),
        Section.under(NEXT, steps),
        notes_section(certificate["notes"]),
        Section("method", "How was this checked?", [Paragraph(_METHOD)]),
    ]
    title, banner = (
        "Could a rule on this data have disparate impact?",
        Banner(*VERDICTS[verdict], [said[verdict]]),
    )
    return Report(title, subject_line(certificate), banner, answers, [_glance(rows)], sections)


def _affected(rows: list[Summary], verdict: str) -> str:
    sentences = [
        f"The other columns tell {row_name(row)} from {row_name(row, 'reference')} "
        f"{guessed(row['ber'])} of the time."
        for row in rows
        if row["status"] == verdict and row["ber"] is not None
    ]
    return (
        " ".join([*sentences[:3], "A coin toss gets 50%."])
        if sentences
        else "No figure can be shown."
    )


def _scale(row: Summary) -> Scale:
    return guessing_scale(None if row["ber_needed"] is None else 1 - row["ber_needed"])


def _bar(one: Summary, row: Summary, tone: Tone = "plain") -> Cell:
    """For a group's row, or one of its predictors or columns."""
    if one["ber"] is None:
        return "-"
    ends = 1 - one["ber_high"], 1 - one["ber_low"]
    return Bar(guessed(one["ber"]), 1 - one["ber"], _scale(row), tone, ends)


def _glance(rows: list[Summary]) -> Table:
    return Table(
        ["Group", "Guessed rightly", "Result"],
        rows_of(
            [_pair(row), _bar(row, row, _STATUSES[row["status"]].tone), _STATUSES[row["status"]]]
            for row in rows
        ),
        title="How well each group can be guessed from the data",
        note=f"{GUESSING} Past the dashed line, a rule could treat the group worse. A thin "
        "line is the range.",
    )


def _pair(row: Summary) -> str:
    return f"{row_name(row)}, against {row_name(row, 'reference')}"


def _group_parts(row: Summary, certificate: Summary) -> Iterator[Part]:
    yield Heading(_pair(row))
    status = _STATUSES[row["status"]]
    if row["beta"] is None:
        yield Paragraph(f"People in the group: {row['n']:,}. {row['reason']}", status)
        return
    words = (
        f"{row['reason']} Of its {row['n']:,} people, {percent(row['beta'])} are selected. "
        "At that rate, the "
        f"limit is to be guessed rightly {guessed(row['ber_threshold'])} of the time, or "
        f"{guessed(row['ber_needed'])} allowing for chance."
    )
    if row["ratio_bound"] is not None:
        words += (
            " Unless a better method exists, a rule that selects as many has a ratio of at least "
            f"{two_digits(row['ratio_bound'])}."
        )
    yield Paragraph(words, status)
    own = [one for one in certificate["predictors"] if same_group(one) == same_group(row)]
    yield _guesses("Guessed from", [_predictor(one) for one in own], own, row)


def _predictor(row: Summary) -> str:
    name = row["predictor"]
    return "the decisions alone" if name == "decisions" else f"all columns ({name})"


def _leaks(certificate: Summary) -> Iterator[Part]:
    for row in certificate["table"]:
        if own := [one for one in certificate["leaks"] if same_group(one) == same_group(row)]:
            yield _guesses("Column", [one["column"] for one in own], own, row, _pair(row))


def _guesses(
    kind: str, names: list[str], rows: list[Summary], group: Summary, title: str = ""
) -> Table:
    lines = (
        [name, _bar(one, group), f"{guessed(one['ber_high'])} to {guessed(one['ber_low'])}"]
        for name, one in zip(names, rows, strict=True)
    )
    return Table([kind, "Guessed rightly", "Range"], rows_of(lines), title=title)

"""A certificate: whether the data gives a group away well enough for some rule to treat it worse."""

from collections.abc import Iterator, Sequence

from proxylens.report.parts import (
    IN_DOUBT,
    VERDICTS,
    Banner,
    Bar,
    Cell,
    Grid,
    Heading,
    Link,
    Paragraph,
    Part,
    Report,
    Scale,
    Section,
    Status,
    Tone,
    rows_of,
)
from proxylens.report.sections.answers import NEXT
from proxylens.report.sections.people import WHO
from proxylens.report.sections.record import notes_section, subject_line
from proxylens.report.wording import (
    GUESSING,
    guessed,
    reference_name,
    row_name,
    same_group,
    some_of,
    two_digits,
)
from proxylens.results.data import CertificateSummary, Leak, Predictability, PredictorError
from proxylens.words import is_known, percent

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


def certificate_view(certificate: CertificateSummary) -> Report:
    """How well each group can be guessed, and which columns give it away."""
    verdict, tau, rows = (certificate.verdict, certificate.settings.tau, certificate.table)
    names = some_of([row_name(row) for row in rows if row.status == verdict], 6)
    said = {
        "found": f"The data gives away who is {names}, so some rule on it could treat them worse, "
        f"selecting them at under {tau:g} of another group's rate. That does not show that "
        "these decisions do.",
        "none_found": "No method that was tried tells the groups apart well enough to allow a ratio "
        f"under {tau:g}.",
        "inconclusive": f"The data can be neither certified nor shown to give away who is {names}.",
    }
    leaks = list(dict.fromkeys(leak.column for leak in certificate.leaks if leak.ber_high < 0.5))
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
        notes_section(certificate.notes),
        Section("method", "How was this checked?", [Paragraph(_METHOD)]),
    ]
    title = "Could a rule on this data have disparate impact?"
    banner = Banner(*VERDICTS[verdict], [said[verdict]])
    return Report(title, subject_line(certificate), banner, answers, [_glance(rows)], sections)


def _affected(rows: Sequence[Predictability], verdict: str) -> str:
    sentences = [
        f"The other columns tell {row_name(row)} from {reference_name(row)} "
        f"{guessed(row.ber)} of the time."
        for row in rows
        if row.status == verdict and is_known(row.ber)
    ]
    return (
        " ".join([*sentences[:3], "A coin toss gets 50%."])
        if sentences
        else "No figure can be shown."
    )


def _scale(row: Predictability) -> Scale:
    return Scale(0, 1, 1 - row.ber_needed if is_known(row.ber_needed) else None)


def _bar(
    guess: Predictability | PredictorError | Leak, row: Predictability, tone: Tone = "plain"
) -> Cell:
    """For a group's row, or one of its predictors or columns."""
    if not is_known(guess.ber):
        return "-"
    ends = 1 - guess.ber_high, 1 - guess.ber_low
    return Bar(guessed(guess.ber), 1 - guess.ber, _scale(row), tone, ends)


def _glance(rows: Sequence[Predictability]) -> Grid:
    return Grid(
        ["Group", "Guessed rightly", "Result"],
        rows_of(
            [_pair(row), _bar(row, row, _STATUSES[row.status].tone), _STATUSES[row.status]]
            for row in rows
        ),
        title="How well each group can be guessed from the data",
        note=f"{GUESSING} Past the dashed line, a rule could treat the group worse. A thin "
        "line is the range.",
    )


def _pair(row: Predictability) -> str:
    return f"{row_name(row)}, against {reference_name(row)}"


def _group_parts(row: Predictability, certificate: CertificateSummary) -> Iterator[Part]:
    """One group's figures against the limit, and how well each predictor guesses it."""
    yield Heading(_pair(row))
    status = _STATUSES[row.status]
    if not is_known(row.beta):
        yield Paragraph(f"People in the group: {row.n:,}. {row.reason}", status)
        return
    words = (
        f"{row.reason} Of its {row.n:,} people, {percent(row.beta)} are selected. "
        "At that rate, the "
        f"limit is to be guessed rightly {guessed(row.ber_threshold)} of the time, or "
        f"{guessed(row.ber_needed)} allowing for chance."
    )
    if is_known(row.ratio_bound):
        words += (
            " Unless a better method exists, a rule that selects as many has a ratio of at least "
            f"{two_digits(row.ratio_bound)}."
        )
    yield Paragraph(words, status)
    guesses = [guess for guess in certificate.predictors if same_group(guess) == same_group(row)]
    yield _guesses("Guessed from", [_predictor(guess) for guess in guesses], guesses, row)


def _predictor(row: PredictorError) -> str:
    name = row.predictor
    return "the decisions alone" if name == "decisions" else f"all columns ({name})"


def _leaks(certificate: CertificateSummary) -> Iterator[Part]:
    for row in certificate.table:
        if leaks := [leak for leak in certificate.leaks if same_group(leak) == same_group(row)]:
            yield _guesses("Column", [leak.column for leak in leaks], leaks, row, _pair(row))


def _guesses(
    kind: str,
    names: list[str],
    rows: Sequence[PredictorError | Leak],
    group: Predictability,
    title: str = "",
) -> Grid:
    lines = (
        [name, _bar(guess, group), f"{guessed(guess.ber_high)} to {guessed(guess.ber_low)}"]
        for name, guess in zip(names, rows, strict=True)
    )
    return Grid([kind, "Guessed rightly", "Range"], rows_of(lines), title=title)

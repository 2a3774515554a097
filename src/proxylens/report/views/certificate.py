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
    Paragraph,
    Part,
    Record,
    Report,
    Scale,
    Section,
    Status,
    spaced,
)
from proxylens.report.sections.people import WHO
from proxylens.report.sections.record import last_sections
from proxylens.report.wording import (
    GUESSING,
    guessed,
    members_of,
    pair_name,
    reference_name,
    row_name,
    same_group,
    some_of,
    two_digits,
)
from proxylens.results.data import (
    DECISIONS,
    CertificateSummary,
    Leak,
    Predictability,
    PredictorError,
)
from proxylens.words import is_known, percent

_STATUSES = {
    "found": Status("Given away", "fails"),
    "inconclusive": IN_DOUBT,
    "none_found": Status("Hidden"),
}
_COLUMNS = "other columns"
_IMPACT = "To see whether these decisions do treat a group worse, run proxylens impact."
_REPAIR = "To hide the group in the data, run proxylens repair-data."
_ELSEWHERE = (
    "They may rest on the group itself, on other data, or on a pattern that no method learnt."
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
    leading = [row for row in rows if row.status == verdict]
    by_decisions = [row for row in leading if _rests_on_decisions(row, certificate)]
    names = some_of([members_of(row) for row in leading if row not in by_decisions], 6)
    said = {
        "found": f"The data gives away who is among {names}, so some rule on it could treat them worse, "
        f"selecting them at under {tau:g} of another group's rate. That does not show that "
        "these decisions do.",
        "none_found": "No method that was tried tells the groups apart well enough to allow a ratio "
        f"under {tau:g}.",
        "inconclusive": f"The data can be neither certified nor shown to give away who is among {names}.",
    }
    sentences = [said[verdict]] if names else []
    if others := some_of(list(map(members_of, by_decisions)), 6):
        sentences.append(
            f"The decisions themselves give away who is among {others}, "
            f"and the other columns are not shown to. {_ELSEWHERE}"
        )
    leaks = list(dict.fromkeys(leak.column for leak in certificate.leaks if leak.ber_high < 0.5))
    causes = f"Each on its own: {some_of(leaks, 5)}." if leaks else "No column does on its own."
    guesses = (guess for guess in certificate.predictors if guess.predictor != DECISIONS)
    repair = _REPAIR if leaks or any(guess.ber_high < 0.5 for guess in guesses) else None
    step = "" if verdict == "none_found" else spaced([_IMPACT, repair])
    groups = (part for row in rows for part in _group_parts(row, certificate))
    columns = (_guesses("Column", certificate.leaks, row, pair_name(row)) for row in rows)
    sections = [
        Section.under(WHO, groups, _affected(leading, certificate)),
        Section("causes", "What gives the group away?", [Paragraph(causes), *columns], causes),
        *last_sections(step, certificate.notes, _METHOD),
    ]
    title = "Could a rule on this data have disparate impact?"
    return Report(title, Banner(*VERDICTS[verdict], sentences), [_glance(certificate)], sections)


def _best(row: Predictability, certificate: CertificateSummary) -> dict[str, PredictorError]:
    """The best guess of a group from the "other columns", and that from the "decisions", if it has them."""
    guesses = [guess for guess in certificate.predictors if same_group(guess) == same_group(row)]
    sources = {
        _COLUMNS: [guess for guess in guesses if guess.predictor != DECISIONS],
        DECISIONS: [guess for guess in guesses if guess.predictor == DECISIONS],
    }
    return {name: min(some, key=lambda guess: guess.ber) for name, some in sources.items() if some}


def _rests_on_decisions(row: Predictability, certificate: CertificateSummary) -> bool:
    """Whether the decisions give a group away, and no guess from the columns passes the limit."""
    guesses = _best(row, certificate)
    by_columns = _COLUMNS in guesses and guesses[_COLUMNS].ber_high < row.ber_threshold
    return row.status == "found" and DECISIONS in guesses and not by_columns


def _affected(rows: Sequence[Predictability], certificate: CertificateSummary) -> str:
    sentences = [
        f"The {source} tell {row_name(row)} from {reference_name(row)} "
        f"rightly {guessed(guess.ber)} of the time."
        for row in rows[:3]
        for source, guess in _best(row, certificate).items()
        if is_known(guess.ber)
    ]
    if not sentences:
        return "No figure can be shown."
    return " ".join([*sentences, "A coin toss gets 50%."])


def _bar(guess: PredictorError | Leak | None, row: Predictability) -> Cell:
    """For one of a group's predictors or columns."""
    if not (guess and is_known(guess.ber)):
        return "-"
    scale = Scale(0, 1, 1 - row.ber_needed if is_known(row.ber_needed) else None)
    ends = 1 - guess.ber_high, 1 - guess.ber_low
    return Bar(guessed(guess.ber), 1 - guess.ber, scale, interval=ends)


def _glance(certificate: CertificateSummary) -> Grid:
    lines: list[list[Cell]] = []
    for row in certificate.table:
        guesses = _best(row, certificate)
        by_decisions = guessed(guesses[DECISIONS].ber) if DECISIONS in guesses else "-"
        by_columns = _bar(guesses.get(_COLUMNS), row)
        lines.append([pair_name(row), by_columns, by_decisions, _STATUSES[row.status]])
    header = ["Group", "From the columns", "From the decisions", "Result"]
    note = f"{GUESSING} Past the dashed line, a rule could treat the group worse. A thin line is the range."
    return Grid(header, lines, 4, "How often each group is guessed rightly", note)


def _group_parts(row: Predictability, certificate: CertificateSummary) -> Iterator[Part]:
    """One group's figures against the limit, and how well each predictor guesses it."""
    yield Heading(pair_name(row))
    status = _STATUSES[row.status]
    if not is_known(row.beta):
        yield Paragraph(f"People in the group: {row.n:,}. {row.reason}", status)
        return
    words = (
        f"{row.reason} Of its {row.n:,} people, {percent(row.beta)} are selected. At that rate, the "
        f"limit is to be guessed rightly {guessed(row.ber_threshold)} of the time, or "
        f"{guessed(row.ber_needed)} allowing for chance."
    )
    if is_known(row.ratio_bound):
        words += (
            " Unless a better method exists, a rule that selects as many has a ratio of at least "
            f"{two_digits(row.ratio_bound)}."
        )
    yield Paragraph(words, status)
    yield _guesses("Guessed from", certificate.predictors, row)


def _guesses(
    source: str, guesses: Sequence[PredictorError | Leak], row: Predictability, title: str = ""
) -> Grid:
    """Those of the `guesses` that are of the row's group."""
    records: list[Record] = [
        {
            source: _source(guess),
            "Guessed rightly": _bar(guess, row),
            "Range": f"{guessed(guess.ber_high)} to {guessed(guess.ber_low)}",
        }
        for guess in guesses
        if same_group(guess) == same_group(row)
    ]
    return Grid.of(records, title=title)


def _source(guess: PredictorError | Leak) -> str:
    if isinstance(guess, Leak):
        return guess.column
    name = guess.predictor
    return "the decisions alone" if name == DECISIONS else f"all columns ({name})"

"""The first pages of a joint report: its contents, whether the results belong together, and trends."""

from collections.abc import Iterator, Sequence

from proxylens.report.parts import (
    Banner,
    Cell,
    Facts,
    Link,
    Paragraph,
    Report,
    Section,
    Status,
    Table,
    Words,
    rows_of,
    spaced,
)
from proxylens.report.sections.record import data_name, examined, model_name
from proxylens.report.sections.trends import trends_section
from proxylens.report.tones import gravest, settled
from proxylens.text import joined
from proxylens.words import Summary, plural, verb

_LABELS = {
    "fails": "A CHECK FAILS",
    "caution": "CAUTIONS",
    "plain": "NOTHING FAILS",
    "passes": "NOTHING FAILS",
}


def overview(summaries: Sequence[Summary], reports: Sequence[Report]) -> Report:
    tones = [one.banner.tone for one in reports]
    differences = [*_different(summaries, "model"), *_different(summaries, "data")]
    sentences = [*_counts(tones), *differences]
    together = [Paragraph(one, Status("Differ", "caution")) for one in differences]
    sections = [
        Section("contents", "What does each result say?", [_contents(reports)]),
        Section(
            "together", "Are they about the same model and data?", [*together, _inputs(summaries)]
        ),
        trends_section(summaries),
    ]
    tone = gravest([*tones, "caution" if differences else "passes"])
    banner = Banner(tone, _LABELS[tone], sentences)
    notice = next((one.notice for one in reports if one.notice), None)
    subject = f"{plural(len(reports), 'result')}, with one signature sheet at the end."
    parts = [one for one in sections if one.parts]
    return settled(Report("Joint report", subject, banner, [], [], parts, notice=notice))


def _counts(tones: Sequence[str]) -> Iterator[str]:
    for tone, fault in (("fails", "something that fails"), ("caution", "a caution")):
        if numbers := [number for number, own in enumerate(tones, 1) if own == tone]:
            yield f"{_results(numbers).capitalize()} {verb(len(numbers), 'shows', 'show')} {fault}."
    if {"fails", "caution"}.isdisjoint(tones):
        yield "No result shows anything that fails or is in doubt."


def _results(numbers: Sequence[int]) -> str:
    return f"{verb(len(numbers), 'result', 'results')} {joined(list(map(str, numbers)))}"


def _fingerprint(summary: Summary, role: str) -> str | None:
    return (examined(summary).get(role) or {}).get("sha256")


def _writers(summaries: Sequence[Summary]) -> dict[object, int]:
    """By a model's fingerprint, the number of the result that wrote it."""
    return {
        one["written"]["sha256"]: number
        for number, one in enumerate(summaries, 1)
        if one.get("written")
    }


def _different(summaries: Sequence[Summary], role: str) -> list[str]:
    """A sentence, unless all results that have a model, or data, have the same."""
    numbers: dict[object, list[int]] = {}
    for number, summary in enumerate(summaries, 1):
        if role in examined(summary):
            # What has no fingerprint cannot be shown to be the same as anything.
            numbers.setdefault(_fingerprint(summary, role) or number, []).append(number)
    if len(numbers) < 2:
        return []
    name, writers = model_name if role == "model" else data_name, _writers(summaries)
    each = []
    for key, own in numbers.items():
        written = f", which result {writers[key]} wrote" if key in writers else ""
        each.append(f"{name(summaries[own[0] - 1])}{written} ({_results(own)})")
    return [
        f"The results are of different {'models' if role == 'model' else 'data'}: {'; '.join(each)}."
    ]


def _contents(reports: Sequence[Report]) -> Facts:
    pairs: list[tuple[Words, Words]] = []
    for number, report in enumerate(reports, 1):
        banner = report.banner
        verdict = Status(banner.label, "plain" if banner.tone == "passes" else banner.tone)
        said = (one for one in banner.sentences[:4] if isinstance(one, str))
        pairs.append(
            (
                Link(f"{number}. {report.title}", f"r{number}-top"),
                spaced([verdict, *said, report.subject]),
            )
        )
    return Facts(pairs)


def _inputs(summaries: Sequence[Summary]) -> Table:
    def named(summary: Summary, name: str | None, role: str) -> str:
        start = (_fingerprint(summary, role) or "")[:8]
        return f"{name} ({start})" if name and start else name or "-"

    lines: list[list[Cell]] = [
        [
            Link(f"Result {number}", f"r{number}-top"),
            named(one, model_name(one), "model"),
            named(one, data_name(one), "data"),
            one["created"] or "not recorded",
            one["proxylens_version"],
        ]
        for number, one in enumerate(summaries, 1)
    ]
    note = (
        "In brackets is the start of each fingerprint. Files with one name can differ, and the same model or "
        "table has another fingerprint in memory than in a file."
    )
    return Table(["Result", "Model", "Data", "Date", "proxylens"], rows_of(lines), note=note)

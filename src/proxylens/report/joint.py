"""Several results as one document, which opens with an overview of them."""

import os
from collections.abc import Iterable, Iterator, Sequence

from proxylens.errors import InputError
from proxylens.files import PathLike, paths_among
from proxylens.report.parts import (
    Banner,
    Facts,
    Grid,
    Link,
    Paragraph,
    Record,
    Report,
    Section,
    Status,
    Words,
    gravest,
    settled,
    spaced,
)
from proxylens.report.sections.changes import trends_section
from proxylens.report.sections.record import Source, data_of, model_of, stamp_of, written_by
from proxylens.report.stored import blaming, read_stored
from proxylens.report.views import report_of
from proxylens.report.wording import grouped, verb
from proxylens.results import AnySummary
from proxylens.results.result import Document, Result
from proxylens.text import joined
from proxylens.words import plural

_LABELS = {
    "fails": "A CHECK FAILS",
    "caution": "CAUTIONS",
    "plain": "NOTHING FAILS",
    "passes": "NOTHING FAILS",
}


class JointReport(Document):
    """Results in one document, with contents and one signature sheet. It prints as its overview."""

    def __init__(self, results: Sequence[PathLike | Result]) -> None:
        self._summaries, self._reports = zip(*map(_opened, results), strict=True)
        made_from = (
            path for result in results if isinstance(result, Result) for path in result._inputs
        )
        self._inputs = (*paths_among(*results), *made_from)

    def _report(self) -> Report:
        return _overview(self._summaries, self._reports)

    def _page(self) -> str:
        from proxylens.report.page.html import joint_page

        return joint_page(self._report(), self._summaries, self._reports)


def joint_report(results: Iterable[PathLike | Result]) -> JointReport:
    """Join results into one document, which `to_html(path)` writes.

    Args:
        results: Results, or the JSON files that any release wrote of them. Audits of several periods
            are drawn over time, in the order in which they are given.
    """
    given = [results] if isinstance(results, str | os.PathLike | Result) else list(results)
    if not given:
        raise InputError("Give at least one result, or a JSON file of one.")
    if others := [result for result in given if not isinstance(result, str | os.PathLike | Result)]:
        raise InputError(
            f"A {type(others[0]).__name__} is no result. Give results, or their JSON files."
        )
    # Two patterns can name the same file.
    once = {
        result if isinstance(result, Result) else os.path.realpath(result): result
        for result in given
    }
    return JointReport(list(once.values()))


def _opened(result: PathLike | Result) -> tuple[AnySummary, Report]:
    if isinstance(result, Result):
        summary = result._shown()
        return summary, report_of(summary)
    summary = read_stored(result)
    with blaming(result):
        return summary, report_of(summary)


def _overview(summaries: Sequence[AnySummary], reports: Sequence[Report]) -> Report:
    """The first pages: the contents, whether the results belong together, and trends."""
    tones = [report.banner.tone for report in reports]
    differences = [
        *_different(summaries, "models", map(model_of, summaries)),
        *_different(summaries, "data", map(data_of, summaries)),
    ]
    sentences = [*_counts(tones), *differences]
    together = [Paragraph(words, Status("Differ", "caution")) for words in differences]
    sections = [
        Section("contents", "What does each result say?", [_contents(reports)]),
        Section(
            "together", "Are they about the same model and data?", [*together, _inputs(summaries)]
        ),
        trends_section(summaries),
    ]
    tone = gravest([*tones, "caution" if differences else "passes"])
    banner = Banner(tone, _LABELS[tone], sentences)
    notice = next((report.notice for report in reports if report.notice), None)
    subject = f"{plural(len(reports), 'result')}, with one signature sheet at the end."
    parts = [section for section in sections if section.parts]
    return settled(Report("Joint report", banner, [], parts, subject, notice=notice))


def _counts(tones: Sequence[str]) -> Iterator[str]:
    for tone, fault in (("fails", "something that fails"), ("caution", "a caution")):
        if numbers := [number for number, shown in enumerate(tones, 1) if shown == tone]:
            yield f"{_results(numbers).capitalize()} {verb(len(numbers), 'shows', 'show')} {fault}."
    if {"fails", "caution"}.isdisjoint(tones):
        yield "No result shows anything that fails or is in doubt."


def _results(numbers: Sequence[int]) -> str:
    return f"{verb(len(numbers), 'result', 'results')} {joined(list(map(str, numbers)))}"


def _different(
    summaries: Sequence[AnySummary], what: str, sources: Iterable[Source | None]
) -> list[str]:
    """A sentence, unless all results that have a model, or data, have the same."""
    used = {number: source for number, source in enumerate(sources, 1) if source}
    files = enumerate(map(written_by, summaries), 1)
    writers: dict[object, int] = {file.sha256: number for number, file in files if file}
    each = []
    # What has no fingerprint cannot be shown to be the same as anything.
    for key, numbers in grouped(used, lambda number: used[number].sha256 or number).items():
        written = f", which result {writers[key]} wrote" if key in writers else ""
        each.append(f"{used[numbers[0]].name}{written} ({_results(numbers)})")
    return [f"The results are of different {what}: {'; '.join(each)}."] if len(each) > 1 else []


def _contents(reports: Sequence[Report]) -> Facts:
    pairs: list[tuple[Words, Words]] = []
    for number, report in enumerate(reports, 1):
        banner = report.banner
        verdict = Status(banner.label, "plain" if banner.tone == "passes" else banner.tone)
        said = (words for words in banner.sentences[:4] if isinstance(words, str))
        title = Link(f"{number}. {report.title}", f"r{number}-top")
        pairs.append((title, spaced([verdict, *said, report.subject])))
    return Facts(pairs)


def _inputs(summaries: Sequence[AnySummary]) -> Grid:
    """Each result's model and data, with its date and release."""

    def named(used: Source | None) -> str:
        if used is None:
            return "-"
        return f"{used.name} ({used.sha256[:8]})" if used.sha256 else used.name

    records: list[Record] = [
        {
            "Result": Link(f"Result {number}", f"r{number}-top"),
            "Model": named(model_of(summary)),
            "Data": named(data_of(summary)),
            "Date": stamp_of(summary).created or "not recorded",
            "proxylens": stamp_of(summary).proxylens_version,
        }
        for number, summary in enumerate(summaries, 1)
    ]
    note = (
        "In brackets is the start of each fingerprint. Files with one name can differ, and the same model or "
        "table has another fingerprint in memory than in a file."
    )
    return Grid.of(records, note=note)

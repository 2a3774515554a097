"""Several results as one document: a memo to sign, and then an appendix with each whole report."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from proxylens.errors import InputError
from proxylens.files import PathLike, paths_among
from proxylens.policy import Policy, parse_policy
from proxylens.report.memo import abridged
from proxylens.report.parts import (
    Banner,
    Facts,
    Lines,
    Link,
    Paragraph,
    Report,
    Section,
    Status,
    Words,
    gravest,
    settled,
    spaced,
    text_of,
)
from proxylens.report.sections.changes import periods_among, tails, trends_section
from proxylens.report.sections.record import (
    Source,
    data_of,
    decided_on,
    examined,
    inputs_of,
    model_of,
    options_section,
    results_text,
    signed_facts,
    told_apart,
    written_by,
)
from proxylens.report.stored import blaming, read_stored
from proxylens.report.views import report_of
from proxylens.report.wording import verb
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary
from proxylens.results.impact import ImpactSummary
from proxylens.results.record import POLICY, policy_record
from proxylens.results.result import Document, Result
from proxylens.words import grouped, plural

_LABELS = {"fails": "A CHECK FAILS", "caution": "CAUTIONS"}
_NAMED, _LONGEST_TRAIT = 4, 30


class JointReport(Document):
    """A memo on some results and, unless it is `brief`, an appendix. It prints as its first page."""

    def __init__(
        self, results: Sequence[PathLike | Result], policy: PathLike | None, brief: bool
    ) -> None:
        self._summaries, reports = zip(*map(_opened, results), strict=True)
        self._names = ["" if isinstance(given, Result) else Path(given).stem for given in results]
        self._reports, self._brief = _retitled(self._summaries, reports, self._names), brief
        self._policy_files = policy_record(policy)
        texts = [entry.text or "" for entry in self._policy_files]
        self._policy = parse_policy(texts[0], f"the policy file {policy}") if texts else None
        made_from = (
            path for result in results if isinstance(result, Result) for path in result._inputs
        )
        self._inputs = (*paths_among(*results, policy), *made_from)

    def _report(self) -> Report:
        """The memo."""
        summaries, reports = self._summaries, self._reports
        words = (self._policy or Policy()).document
        # A trend has no ratios of a regression, so that keeps its own chart.
        earlier = {
            number
            for audits in periods_among(summaries)
            for number, audit in audits.items()
            if audit.impact and audit.data != audits[max(audits)].data
        }
        contents = [_contents(reports)] if reports[1:] else []
        sections = [
            _in_own_words("scope", "Scope", words.scope),
            _in_own_words("conclusion", "The reviewer's conclusion", words.conclusion),
            Section("contents", "What does each result say?", contents),
            trends_section(summaries, self._names),
            *abridged(reports, earlier, linked=not self._brief),
            options_section(summaries),
        ]
        rest = (
            "The whole reports are left out." if self._brief else "The appendix has each in full."
        )
        subject = f"A memo on {plural(len(reports), 'result')}. {rest}"
        if words.owner:
            subject = f"Owner: {' '.join(words.owner.split())} · {subject}"
        title = " ".join(words.title.split()) or "Joint report"
        notice = next((report.notice for report in reports if report.notice), None)
        filled = [section for section in sections if section.parts]
        return settled(Report(title, self._banner(), [], filled, subject, notice=notice))

    def _banner(self) -> Banner:
        """As grave as the gravest result. It is not green unless the results belong together."""
        summaries, tones = self._summaries, [report.banner.tone for report in self._reports]
        differences = [
            *_different(summaries, "models", list(map(model_of, summaries))),
            *_different(summaries, "data", list(map(_people_of, summaries))),
            *([] if self._policy is None else _made_otherwise(summaries, self._policy)),
        ]
        tone = gravest([*tones, "caution" if differences else "passes"])
        if len(tones) > 1:
            return Banner(tone, _LABELS.get(tone, "NOTHING FAILS"), [*_counts(tones), *differences])
        only = self._reports[0].banner
        label = only.label if tone == only.tone else f"{only.label}, WITH CAUTIONS"
        return Banner(tone, label, [*map(text_of, only.sentences), *differences])

    def _page(self) -> str:
        from proxylens.report.page.html import filled_page

        signed = signed_facts(self._summaries, self._reports, self._policy_files)
        chapters = [self._report(), *(() if self._brief else self._reports)]
        return filled_page(chapters, signed, decided_on(self._summaries), is_memo=True)


def joint_report(
    results: Iterable[PathLike | Result], *, policy: PathLike | None = None, brief: bool = False
) -> JointReport:
    """Join results into a memo with an appendix, which `to_html(path)` writes.

    Args:
        results: Results, or the JSON files that any release wrote of them. Audits of several periods
            are drawn over time, in the order in which they are given.
        policy: A policy file, whose [document] table has the title, owner, scope and conclusion.
        brief: Leave out the appendix.
    """
    given = [results] if isinstance(results, str | os.PathLike | Result) else list(results)
    if not given:
        raise InputError("Give at least one result, or a JSON file of one.")
    if others := [result for result in given if not isinstance(result, str | os.PathLike | Result)]:
        kind = type(others[0]).__name__
        raise InputError(f"A {kind} is no result. Give results, or their JSON files.")
    if not (policy is None or paths_among(policy)):
        raise InputError(f"policy must be the path of a policy file, not {policy!r}.")
    # Two patterns can name the same file.
    once = {
        result if isinstance(result, Result) else os.path.realpath(result): result
        for result in given
    }
    return JointReport(list(once.values()), policy, brief)


def _opened(result: PathLike | Result) -> tuple[AnySummary, Report]:
    if isinstance(result, Result):
        summary = result._shown()
        return summary, report_of(summary)
    summary = read_stored(result)
    with blaming(result):
        return summary, report_of(summary)


def _retitled(
    summaries: Sequence[AnySummary], reports: Sequence[Report], names: Sequence[str]
) -> list[Report]:
    """Results that have one title gain what sets them apart, or else the `names` of their files."""

    def traits(summary: AnySummary) -> list[str]:
        subject, model = examined(summary), model_of(summary)
        selected = subject.settings.selected if isinstance(subject, ImpactSummary) else ""
        attributes = ", ".join(attribute.name for attribute in getattr(subject, "attributes", ()))
        return [selected, attributes, model.name if model else "", data_of(summary).name]

    retitled = list(reports)
    for title, alike in grouped(range(len(reports)), lambda i: reports[i].title).items():
        columns = zip(*(traits(summaries[i]) for i in alike), strict=True)
        telling = [_shortened(column) for column in columns if len(set(column)) > 1]
        if len(set(zip(*telling, strict=True))) < len(alike):
            telling.append([names[i] for i in alike])
        for i, *own_traits in zip(alike, *telling, strict=True):
            if alike[1:] and any(own_traits):
                said = ", ".join(filter(None, own_traits))
                retitled[i] = replace(reports[i], title=f"{title}: {said}")
    return retitled


def _shortened(traits: Sequence[str]) -> Sequence[str]:
    return tails(traits) if max(map(len, traits)) > _LONGEST_TRAIT else traits


def _in_own_words(anchor: str, title: str, text: str) -> Section:
    """A user's text, with its paragraphs and lines as they were typed."""
    lines = "\n".join(line.strip() for line in text.expandtabs().splitlines())
    blocks = (block.strip().split("\n") for block in lines.split("\n\n") if block.strip())
    return Section(anchor, title, [Paragraph(Lines(block)) for block in blocks])


def _people_of(summary: AnySummary) -> Source:
    """An estimate is about the same people as any result on the table that it wrote."""
    written = written_by(summary) if summary.result == "estimate" else None
    return Source(written.file, written.sha256) if written else data_of(summary)


def _counts(tones: Sequence[str]) -> Iterator[str]:
    for tone, fault in (("fails", "something that fails"), ("caution", "a caution")):
        if numbers := [number for number, shown in enumerate(tones, 1) if shown == tone]:
            yield f"{results_text(numbers).capitalize()} {verb(len(numbers), 'shows', 'show')} {fault}."
    if {"fails", "caution"}.isdisjoint(tones):
        yield "No result shows anything that fails or is in doubt."


def _different(
    summaries: Sequence[AnySummary], what: str, sources: Sequence[Source | None]
) -> list[str]:
    """A sentence, unless all results that have a model, or data, have the same."""
    used = {number: source for number, source in enumerate(sources, 1) if source}
    files = enumerate(map(written_by, summaries), 1)
    writers: dict[object, int] = {file.sha256: number for number, file in files if file}
    names, each = told_apart(used.values()), []
    # What has no fingerprint cannot be shown to be the same as anything.
    for key, numbers in grouped(used, lambda number: used[number].sha256 or number).items():
        written = f", which result {writers[key]} wrote" if key in writers else ""
        each.append(f"{names[used[numbers[0]]]}{written} ({results_text(numbers)})")
    listed = "; ".join(each)
    if len(each) > _NAMED:
        listed = f"the signature sheet lists all {len(each)}"
    return [f"The results are of different {what}: {listed}."] if len(each) > 1 else []


def _made_otherwise(summaries: Sequence[AnySummary], policy: Policy) -> list[str]:
    """A sentence on the results that this policy did not decide. Its [document] may have changed since."""
    numbers = []
    for number, summary in enumerate(summaries, 1):
        texts = [entry.text or "" for entry in inputs_of(summary) if entry.role == POLICY]
        recorded = parse_policy("".join(texts), f"the policy in result {number}")
        if recorded != policy and isinstance(examined(summary), AuditSummary | ImpactSummary):
            numbers.append(number)
    said = (
        f"This policy's options and entries are not those recorded in {results_text(numbers)}. The "
        "memo shows what was in force then. To apply this policy, run each command again."
    )
    return [said] if numbers else []


def _contents(reports: Sequence[Report]) -> Facts:
    pairs: list[tuple[Words, Words]] = []
    for number, report in enumerate(reports, 1):
        banner = report.banner
        verdict = Status(banner.label, "plain" if banner.tone == "passes" else banner.tone)
        title = Link(f"{number}. {report.title}", f"m{number}")
        pairs.append((title, spaced([verdict, *banner.sentences[:1]])))
    return Facts(pairs)

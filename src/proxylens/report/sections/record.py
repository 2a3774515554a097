"""What was examined, when and how: enough to run it again, and to tell that the inputs were the same."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from proxylens.files import FileRecord
from proxylens.report.parts import (
    Bullets,
    Code,
    Facts,
    Heading,
    Lines,
    Paragraph,
    Part,
    Report,
    Section,
    Words,
    spaced,
)
from proxylens.report.sections.answers import NEXT
from proxylens.report.sections.method import LIMITS
from proxylens.report.wording import some_of, verb
from proxylens.results import AnySummary
from proxylens.results.audit import AuditSummary
from proxylens.results.data import InfluenceSummary, TableSummary
from proxylens.results.entries import plain
from proxylens.results.impact import ImpactSummary
from proxylens.results.record import InputFile, Stamp, WritingSummary
from proxylens.results.repair import AlternativesSummary, NewModelSummary, RepairSummary
from proxylens.text import joined
from proxylens.words import grouped, plural

_SETTINGS = {
    "epsilon": "Least tracking of a group (--epsilon)",
    "delta": "Least influence (--delta)",
    "gamma": "Least part of a gap (--gamma)",
    "tau": "Least ratio (--tau)",
    "threshold": "Cut-off",
    "favorable": "Favorable outcome",
    "label": "Column of true outcomes",
    "unknown": "Labels that mean no group",
    "missing": "Spellings of a missing number",
    "by": "Segments by",
    "holdout": "Share of rows held out",
    "max_loss": "Most predictive power to lose (--max-loss)",
    "max_auc_loss": "Most AUC to lose (--max-auc-loss)",
    "ratio": "Ratio to reach (--ratio)",
    "selected": "Counts toward a rate",
    "test": "Separate test table",
    "keep": "Columns left as they are",
    "random_state": "Seed",
}
_SAID_ELSEWHERE = ("delta_in_force", "outcome", "threshold_at_equal_volume")
_Fact = tuple[str, Words]
_Examined = AuditSummary | ImpactSummary | TableSummary


def examined(summary: AnySummary) -> _Examined:
    """The part of a result that describes its model and data."""
    return summary.before if isinstance(summary, RepairSummary | AlternativesSummary) else summary


class Source(NamedTuple):
    """A model or a table that a result is about."""

    name: str
    sha256: str | None


def model_of(summary: AnySummary) -> Source | None:
    """None for a result that is only of data."""
    subject = examined(summary)
    if not isinstance(subject, AuditSummary | InfluenceSummary):
        return None
    model = Source(subject.model.file or f"{subject.model.type} (in memory)", subject.model.sha256)
    return _times(model, subject.model.times if isinstance(subject, AuditSummary) else None)


def _times(first: Source, second: InputFile | FileRecord | None) -> Source:
    """A price of two models has both names and both fingerprints, in the same order."""
    if second is None or second.sha256 == first.sha256:  # Two in memory have one fingerprint.
        return first
    name = f"{first.name} times {second.file or 'a model in memory'}"
    return Source(name, f"{first.sha256} and {second.sha256}")


def data_of(summary: AnySummary) -> Source:
    data = examined(summary).data
    return Source(data.file or "a table in memory", data.sha256)


def inputs_of(summary: AnySummary) -> list[InputFile]:
    return list(dict.fromkeys([*examined(summary).inputs, *summary.inputs]))


def stamp_of(summary: AnySummary) -> Stamp:
    assert summary.stamp, "Only a part of a result has no stamp."
    return summary.stamp


def written_by(summary: AnySummary) -> FileRecord | None:
    if not (isinstance(summary, WritingSummary) and (first := summary.written)):
        return None
    name, sha256 = _times(Source(first.file, first.sha256), summary.written_times)
    return FileRecord(file=name, sha256=str(sha256))


def subject_line(summary: AnySummary) -> str:
    subject, weights = examined(summary), None
    if isinstance(subject, AuditSummary):
        weights = subject.settings.weights
    elif isinstance(subject, ImpactSummary):
        weights = subject.request.weights
    data = f"Data: {data_of(summary).name}, {plural(subject.data.rows, 'row')}"
    data += f", weighted by {weights}." if weights else "."
    return f"Model: {model.name}. {data}" if (model := model_of(summary)) else data


def files_of(summary: AnySummary) -> list[_Fact]:
    """The names and fingerprints of the model, the data, every other input and any new model."""
    sources = {"Model": model_of(summary), "Data": data_of(summary)}
    facts = [(role, _fingerprinted(*source)) for role, source in sources.items() if source]
    for entry in inputs_of(summary):
        facts.append((entry.role, _fingerprinted(*_source(entry))))
    if written := written_by(summary):
        what = "Model" if isinstance(summary, NewModelSummary) else "Table"
        facts.append((f"{what} written", _fingerprinted(written.file, written.sha256)))
    elif isinstance(summary, NewModelSummary):
        facts.append(("Model written", "none recorded"))
    return facts


def _source(entry: InputFile) -> Source:
    return Source(entry.file or "given in memory", entry.sha256)


def _fingerprinted(name: str, sha256: str | None) -> Words:
    return Lines((name, f"SHA-256 {sha256}")) if sha256 else name


def told_apart(sources: Iterable[Source]) -> dict[Source, str]:
    """Each one's name, with the start of its fingerprint if another has that name too."""
    by_name = grouped(dict.fromkeys(sources), lambda source: source.name)
    return {
        source: f"{name} [{source.sha256[:8]}]" if source.sha256 and alike[1:] else name
        for name, alike in by_name.items()
        for source in alike
    }


def results_text(numbers: Sequence[int]) -> str:
    """Some results of a document, by their numbers."""
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"results {numbers[0]} to {numbers[-1]}"
    return f"{verb(len(numbers), 'result', 'results')} {joined(list(map(str, numbers)))}"


def _users(facts: Iterable[Iterable[_Fact]]) -> dict[_Fact, str]:
    """From the facts of each result: each fact once, with the results that have it."""
    numbered = [(fact, number) for number, some in enumerate(facts, 1) for fact in some]
    by_fact = grouped(numbered, lambda pair: pair[0])
    return {fact: results_text([n for _, n in pairs]) for fact, pairs in by_fact.items()}


def signed_facts(
    summaries: Sequence[AnySummary], reports: Sequence[Report], policy: Sequence[InputFile] = ()
) -> list[_Fact]:
    """For the signature sheet: each result's verdict and date, each file once, and a memo's `policy`."""
    facts, several = list[_Fact](), len(reports) > 1
    for number, report in enumerate(reports, 1):
        said = f"{report.title} ({report.date or 'date not recorded'}): {report.banner.label}."
        facts.append((f"Result {number}" if several else "Result", spaced([said, report.notice])))
    everyone = results_text(range(1, len(reports) + 1))
    for (role, words), users in _users(map(files_of, summaries)).items():
        facts.append((f"{role}, in {users}" if users != everyone else role, words))
    listed = [words for _, words in facts]
    named = (_fingerprinted(*_source(entry)) for entry in policy)
    return facts + [("Policy of this memo", words) for words in named if words not in listed]


def decided_on(summaries: Sequence[AnySummary]) -> list[str]:
    """Each model, old or new, gets its own decision. With no model, the data has one."""
    models = list(filter(None, map(model_of, summaries)))
    for number, summary in enumerate(summaries, 1):
        if isinstance(summary, NewModelSummary) and (new := written_by(summary)):
            models.append(Source(new.file, new.sha256))
        elif isinstance(summary, RepairSummary) and summary.edits and not summary.too_costly:
            which = f" of result {number}" * (len(summaries) > 1)
            models.append(Source(f"the new model{which}, which was not yet saved", None))
    data = some_of(list(told_apart(map(data_of, summaries)).values()), 3)
    return list(told_apart(models).values()) or [data]


def written_sentence(summary: RepairSummary | AlternativesSummary) -> str:
    """For a repair or a search for alternatives."""
    if written := written_by(summary):
        return f"The new model was written to {written.file}."
    return "This result records no file of the new model."


def notes_section(notes: Sequence[str]) -> Section:
    """Doubts about the data are among the notes, so a memo has them all."""
    return Section("notes", "What else should a reader know?", [Bullets(notes)], in_memo=True)


def last_sections(step: Words, notes: Sequence[str], method: str) -> list[Section]:
    """How a report without an audit ends. `step` is what could be done, if anything."""
    how = Section("method", "How was this checked?", [Paragraph(method)])
    return [Section.under(NEXT, [Paragraph(step)], step), notes_section(notes), how]


def record_section(summary: AnySummary) -> Section:
    date = "Date of the result", stamp_of(summary).created or "not recorded"
    parts: list[Part] = [Facts([*files_of(summary), date, *_settings(summary)])]
    for entry in inputs_of(summary):
        if entry.text:
            parts += [Heading(f"{entry.file}, in full"), Code(entry.text, whole_file=True)]
    return Section("record", "The record", parts, page_only=True)


def options_section(summaries: Sequence[AnySummary]) -> Section:
    """A memo's record, with each setting once. The files are on its signature sheet."""
    users = _users(map(_settings, summaries))
    parts = []
    for whose, settings in grouped(users, users.__getitem__).items():
        listed = "; ".join(f"{name}: {value}" for name, value in settings)
        parts.append(Paragraph(f"In {whose}. {listed}." if summaries[1:] else f"{listed}."))
    parts += [Paragraph(LIMITS, quiet=True)] if any(map(model_of, summaries)) else []
    return Section("record", "The record", parts, page_only=True)


def _settings(summary: AnySummary) -> Iterator[tuple[str, str]]:
    """Every setting that has a value, with those in `_SETTINGS` first; and then the software."""
    subject = examined(summary)
    settings = plain(subject.settings) | plain(summary.settings)
    if isinstance(subject, AuditSummary):
        delta, in_force = subject.settings.delta, subject.settings.delta_in_force
        lowered = ", lowered for a rare decision" if in_force < delta else ""
        settings |= {"delta": f"{100 * delta:g}%{lowered}"}
        if cutoff := subject.model.cutoff:
            settings |= {"threshold": f"{cutoff} (no --threshold was given)"}
    if inputs_of(summary):
        settings |= {"policy": None, "test": None}  # They are among the files.
    for name, value in (dict.fromkeys(_SETTINGS) | settings).items():
        if name not in _SAID_ELSEWHERE and value not in (None, [], {}):
            yield _SETTINGS.get(name, name.replace("_", " ").capitalize()), _value_text(value)
    if isinstance(subject, AuditSummary | ImpactSummary):
        for attribute in subject.attributes:
            if attribute.rows_without_group:
                yield f"Rows with no {attribute.name}", f"{attribute.rows_without_group:,}"
    versions = {"proxylens": stamp_of(summary).proxylens_version, **stamp_of(summary).versions}
    yield "Software", ", ".join(f"{name} {version}" for name, version in versions.items())


def _value_text(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.6g}"
        case list():
            return joined([_value_text(item) for item in value])
        case dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)

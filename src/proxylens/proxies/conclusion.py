"""From what the searches found to an audit's summary: its tables, its verdict and its notes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from proxylens.errors import quote
from proxylens.files import file_hash
from proxylens.groups.attribute import SMALL_GROUP, Attribute
from proxylens.groups.estimated import bounds_note
from proxylens.measures.labels import Labels
from proxylens.policy import unused_notes
from proxylens.program.opaque import Opaque
from proxylens.proxies import decide
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.proxies.blind_spots import blind_spots, column_remarks
from proxylens.proxies.by_group import floors_of, impact_of, mean_rows
from proxylens.proxies.data.held import take_census
from proxylens.proxies.decide import Cause, Objection
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import Ranked, candidate_row, findings, rank, says_more
from proxylens.proxies.gap_table import GapReport, gap_reports, too_small_sentences
from proxylens.proxies.judge import acceptances, policy_notes
from proxylens.proxies.profiles import profiles, score_unit
from proxylens.proxies.validity import validity_rows
from proxylens.results.audit import (
    AuditedModel,
    AuditSettings,
    AuditSummary,
    CandidateRow,
    CoverageRow,
    Finding,
    GapRow,
    OutcomeCount,
    Profile,
    Status,
)
from proxylens.results.entries import plain
from proxylens.results.impact import StratifiedRatio, floor_sentences
from proxylens.results.record import InputFile, Verdict, scope_text
from proxylens.tables.spellings import listed_text
from proxylens.text import Text, joined, public, run_on, say
from proxylens.words import percent

_SLIGHT_USE = say("The model makes slight use of what tracks a group, too little to count.")
_BY_COLUMNS = say("proxylens cannot look inside this model, so only its columns were searched.")
_NEARLY_ALL = 0.95


def concluded(auditor: Auditor, examined: Examination) -> AuditSummary:
    """All that an audit says of an examined model."""
    data, compared = auditor.data, auditor.data.compared
    found = _findings(examined, "witness")
    accepted, unconfirmed = _findings(examined, "accepted"), _findings(examined, "unconfirmed")
    settled = {(row.protected, row.scope, row.columns) for row in found}
    unconfirmed = tuple(f for f in unconfirmed if (f.protected, f.scope, f.columns) not in settled)
    slight = _findings(examined, "slight")
    pictures = _profiles(examined, auditor.labels, [*found, *accepted, *unconfirmed])
    impact = impact_of(auditor, examined)
    reports, gap = _gaps(auditor, examined, impact.stratified if impact else ())
    doubts, remarks = _doubts_and_remarks(auditor, examined)
    remarks += dict.fromkeys(note for report in reports for note in report.notes())
    floors, floor_notes = floors_of(auditor, examined)
    doubts += floor_sentences(floors, "open")
    doubts += (doubt for report in reports for doubt in report.doubts())
    remarks += [*floor_sentences(floors, "broken", "caution"), *floor_notes]
    objections = [Objection(Cause.FLOOR, text) for text in floor_sentences(floors, "broken")]
    objections += _objections(examined, found, unconfirmed, reports, doubts)
    verdict, reason = _verdict(examined, objections, accepted, slight, reports)
    judges = [detection.judge for detection in examined.detections]
    searched = [attribute.name for attribute in (*compared.attributes, *compared.pairs)]
    notes = [*_notes(auditor, examined), *policy_notes(auditor.policy, judges, searched)]
    candidates = _candidates(examined.detections)
    return AuditSummary(
        verdict=verdict,
        reason=reason,
        model=_model_record(auditor, examined),
        data=data.record,
        inputs=auditor.inputs,
        outcomes=_outcomes(auditor, examined),
        attributes=tuple(attribute.record() for attribute in compared.attributes),
        intersections=tuple(pair.record() for pair in compared.pairs),
        segments=tuple(attribute.record() for attribute in compared.in_segments),
        settings=_settings(auditor, examined),
        findings=found,
        accepted=accepted,
        unconfirmed=unconfirmed,
        slight=slight,
        witnesses=tuple(row for row in candidates if row.status == "witness"),
        candidates=candidates,
        profiles=pictures,
        gap=gap,
        unjudged=tuple(row for report in reports for row in report.unjudged_rows()),
        acceptances=acceptances(auditor.policy, judges, searched),
        floors=floors,
        coverage=_coverage(examined.detections),
        impact=impact,
        means=tuple(mean_rows(auditor, examined)),
        validity=tuple(validity_rows(auditor, examined)),
        notes=(*doubts, *remarks, *notes),
        census=take_census(data, examined.context),
    )


def _objections(
    examined: Examination,
    found: Sequence[Finding],
    unconfirmed: Sequence[Finding],
    reports: Sequence[GapReport],
    doubts: Sequence[Text],
) -> Iterator[Objection]:
    """Everything that stands in the way of `none_found`."""
    if sole := examined.context.sole_decision:
        constant = say(
            "The model gives every row the same decision, {}{}, so this data cannot show what its "
            "decisions rest on.",
            public(quote(sole[0])),
            scope_text(examined.context.scope),
        )
        yield Objection(Cause.CONSTANT, run_on([constant, *doubts[:1]]))
    if found:
        reason = say("Part of the model tracks a protected attribute and changes decisions.")
        yield Objection(Cause.WITNESS, reason)
    unjudged = [(ratio, report) for report in reports for ratio in report.unjudged]
    for ratio, report in sorted(unjudged, key=lambda pair: pair[0].failure.ratio):
        yield Objection(Cause.UNJUDGED, report.reason(ratio))
    if unconfirmed:
        reason = say("No proxy was confirmed, but some parts of the model could not be ruled out.")
        yield Objection(Cause.UNCONFIRMED, reason)
    yield from (Objection(Cause.DOUBT, doubt) for doubt in doubts)


def _verdict(
    examined: Examination,
    objections: Sequence[Objection],
    accepted: Sequence[Finding],
    slight: Sequence[Finding],
    reports: list[GapReport],
) -> tuple[Verdict, Text]:
    """The verdict, and its reason in words."""
    verdict, objection = decide.verdict(objections)
    if objection:
        sentences = [objection.reason]
    else:
        but = say(" other than those accepted") if accepted else say("")
        sentences = [
            say("No part of the model, column or set of columns{} is a proxy on this data.", but),
            *too_small_sentences(reports, examined.context.criteria.tau),
        ]
        if slight:
            sentences.insert(1, _SLIGHT_USE)
    sentences += accepted_directly(accepted)
    if examined.program.kind is Opaque:
        sentences.append(_BY_COLUMNS)
    return verdict, run_on(sentences)


def accepted_directly(accepted: Sequence[Finding]) -> list[Text]:
    """A sentence for the first lines of a report, if the policy accepts any direct use."""
    names = list(dict.fromkeys(public(finding.protected) for finding in accepted if finding.direct))
    if not names:
        return []
    return [say("The model reads {} directly, which the policy accepts.", joined(names))]


def _doubts_and_remarks(auditor: Auditor, examined: Examination) -> tuple[list[Text], list[Text]]:
    """Why finding nothing would prove little; and what else is odd about the model's columns."""
    data, attributes = auditor.data, auditor.data.compared.attributes
    remarks = column_remarks(examined.model, data, examined.context)
    idle = (scope_text(context.scope) for context in examined.unsearched if not context.is_part)
    doubts = [
        *(remark.text for remark in remarks if remark.is_doubt),
        *blind_spots([found.context for found in examined.detections[: len(attributes)]]),
        *data.table.doubts_about(name for attribute in attributes for name in attribute.columns),
        *auditor.deployment.doubts(examined.level),
        *data.compared.doubts,
        *(say("The model gives every row the same decision{}.", scope) for scope in idle),
    ]
    return list(dict.fromkeys(doubts)), [remark.text for remark in remarks if not remark.is_doubt]


def ranked_findings(examined: Examination, status: Status) -> list[Finding]:
    """Those of all searches, in the order of `Ranked`."""

    def of_search(detection: Detection) -> list[Ranked]:
        assert detection.gaps is not None
        return findings(detection.candidates, detection.gaps, detection.judge.outcomes, status)

    ranked = [item for tier in examined.tiers for item in tier[0].context.gathered(of_search, tier)]
    return [item.finding for item in sorted(ranked, key=lambda item: item.order, reverse=True)]


def _findings(examined: Examination, status: Status) -> tuple[Finding, ...]:
    every = ranked_findings(examined, status)
    return tuple(finding for finding in every if says_more(finding, every))


def _candidates(detections: Sequence[Detection]) -> tuple[CandidateRow, ...]:
    pairs = [(candidate, found.context) for found in detections for candidate in found.candidates]
    pairs.sort(key=lambda pair: rank(*pair), reverse=True)
    return tuple(candidate_row(*pair) for pair in pairs)


def _profiles(
    examined: Examination, labels: Labels, every: Sequence[Finding]
) -> tuple[Profile, ...]:
    binnings = examined.model.fitting.binnings
    of_search = partial(profiles, findings=every, binnings=binnings, labels=labels)
    return tuple(
        profile for tier in examined.tiers for profile in tier[0].context.gathered(of_search, tier)
    )


def _gaps(
    auditor: Auditor, examined: Examination, common_ratios: Sequence[StratifiedRatio]
) -> tuple[list[GapReport], tuple[GapRow, ...]]:
    """A report for each search, and the rows of the gap table."""
    reports, rows = list[GapReport](), list[GapRow]()
    for tier in examined.tiers:
        context = tier[0].context
        of_tier = gap_reports(tier, auditor.labels, common_ratios)
        reports += of_tier
        rows += context.gathered(GapReport.rows, of_tier)
    return reports, tuple(rows)


def _coverage(detections: Sequence[Detection]) -> tuple[CoverageRow, ...]:
    return tuple(
        CoverageRow(
            protected=context.attribute.name,
            what=what,
            extent=extent,
            count=count,
            how=how,
            scope=context.scope,
        )
        for context in (detection.context for detection in detections)
        for (what, extent, how), count in sorted(context.coverage.counts.items())
    )


def _notes(auditor: Auditor, examined: Examination) -> list[Text]:
    """On the model, the data and the groups."""
    compared = auditor.data.compared
    notes = [*auditor.original.notes, *auditor.data.notes, *auditor.deployment.notes]
    notes += [*examined.program.notes, *examined.label_notes, *_unlabelled_notes(examined)]
    notes += unused_notes(auditor.settings.policy, ["unfavorable", "controls"])
    notes += [*auditor.deployment.points_notes(examined.task.outcomes), *compared.notes]
    scopes = (context.scope for context in examined.unsearched)
    if idle := [scope_text(scope) for scope in dict.fromkeys(scopes) if scope.segment is not None]:
        notes.append(
            say("Every row gets the same decision{}, so nothing was searched there.", joined(idle))
        )
    if weightless := auditor.data.record.rows - compared.attributes[0].rows:
        notes.append(say("Rows with a weight of 0, left out: {:,}.", weightless))
    if auditor.settings.probability_columns:
        notes.append(bounds_note(auditor.settings.estimator))
    return notes + [note for attribute in compared.attributes for note in _group_notes(attribute)]


def _unlabelled_notes(examined: Examination) -> list[Text]:
    """A lender learns how a loan ends only if it makes the loan."""
    level, context = examined.level, examined.context
    if level is None or (share := level.rows / context.attribute.rows) > _NEARLY_ALL:
        return []
    favored = context.task.named and level.given_target > _NEARLY_ALL * level.rows
    return [
        say(
            "Only {} of the rows have a label{}. The evidence rests on those, and takes what holds for "
            "them to hold for the others.",
            percent(share),
            say(", and the model approves nearly all of them") if favored else say(""),
        )
    ]


def _group_notes(attribute: Attribute) -> Iterator[Text]:
    """How its groups were read, and whom the audit cannot speak for."""
    name = public(attribute.name)
    yield from attribute.notes
    if missing := attribute.people[-1]:
        yield say(
            "Rows with no value for {}: {:,}. They show what a column decides, but not whom it tracks.",
            name,
            missing,
        )
    if small := len(attribute.labels) - len(attribute.large):
        yield say(
            "Groups of {} with under {} rows{}: {}. A proxy for such a group alone could go unseen.",
            name,
            SMALL_GROUP,
            say(", by their effective size under the weights") if attribute.real else say(""),
            small,
        )


def _model_record(auditor: Auditor, examined: Examination) -> AuditedModel:
    program = examined.program
    paths = auditor.paths if examined.model is auditor.original else {}
    file, second, times = paths.get("model"), paths.get("times"), None
    if len(examined.model.parts) > 1:
        digest = file_hash(second) if second else program.digest()
        times = InputFile(role="Times", file=second.name if second else None, sha256=digest)
    return AuditedModel(
        file=file.name if file else None,
        sha256=file_hash(file) if file else program.digest(),
        type=auditor.original.kind,
        nodes=program.size,
        columns=tuple(column.name for column in program.columns),
        rows_checked=examined.checked,
        score_unit=score_unit(examined.context, auditor.original.fitting),
        by_columns=program.kind is Opaque or None,
        times=times,
        cutoff=None if examined.task.regression else auditor.deployment.own_cutoff(program),
    )


def _outcomes(auditor: Auditor, examined: Examination) -> tuple[OutcomeCount, ...]:
    """With weights, each outcome's weighted share of the rows."""
    context = examined.context
    rows_for_each = auditor.data.record.rows / context.attribute.total
    counts = np.rint(context.totals.decided.sum(axis=0) * rows_for_each).astype(int).tolist()
    return tuple(
        OutcomeCount(outcome=outcome, rows=rows)
        for outcome, rows in zip(context.task.outcomes, counts, strict=True)
    )


def _settings(auditor: Auditor, examined: Examination) -> AuditSettings:
    """The options as they were in force, whether from an argument, the policy or a default."""
    settings, criteria = auditor.settings, examined.context.criteria
    thresholds = tuple(settings.thresholds)
    policy_file = auditor.paths["policy"].name if "policy" in auditor.paths else None
    return AuditSettings(
        favorable=examined.task.favorable,
        threshold=thresholds if len(thresholds) > 1 else next(iter(thresholds), None),
        epsilon=criteria.epsilon,
        delta=criteria.delta,
        delta_in_force=criteria.least_influence,
        gamma=criteria.gamma,
        tau=criteria.tau,
        probabilities=tuple(settings.probability_columns) or None,
        estimator=settings.estimator if settings.probability_columns else None,
        weights=settings.weights,
        by=tuple(settings.segment_columns) or None,
        reference={
            name: reference.group
            for (name, segment), reference in auditor.brief.references.items()
            if reference.named and segment is None
        },
        mode=criteria.mode,
        policy="function" if callable(auditor.policy) else policy_file,
        seed=settings.seed,
        label=auditor.labels.column,
        label_favorable=plain(settings.label_favorable),
        unknown=None if settings.unknown is None else listed_text(settings.unknown),
        missing=listed_text(settings.missing) or None,
        offset=settings.offset,
        exposure=settings.exposure,
    )

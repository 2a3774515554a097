"""From what the searches found to an `Audit`: its tables, its verdict and its notes."""

from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import quote
from proxylens.files import file_hash
from proxylens.groups import SMALL_GROUP
from proxylens.policy import unused_notes
from proxylens.program.opaque import Opaque
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.proxies.blind_spots import blind_spots, column_remarks
from proxylens.proxies.by_group import MEAN_COLUMNS, impact_of, mean_rows
from proxylens.proxies.data.census import take_census
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import (
    CANDIDATE_COLUMNS,
    FINDING_COLUMNS,
    findings,
    rank,
    record,
    says_more,
)
from proxylens.proxies.gap_table import GAP_COLUMNS, UNJUDGED_COLUMNS, GapReport, too_small_sentence
from proxylens.proxies.judge import policy_notes
from proxylens.proxies.profiles import profiles, score_unit
from proxylens.proxies.result import Audit
from proxylens.report.disclosure.audits import piece_key
from proxylens.report.result import records, table_of
from proxylens.report.words import joined, place_text

_COVERAGE_COLUMNS = ("protected", "what", "extent", "count", "how")
_ESTIMATED = (
    "Groups are known only as probabilities. Rates and gaps are given twice: weighted by them, which "
    "understates a gap, and regressed on them, which can overstate it. Association is with one "
    "seeded draw of each row's group, and is lower than with the true groups."
)


def concluded(auditor: Auditor, examined: Examination) -> Audit:
    detections, data = examined.detections, auditor.data
    ranked = [(candidate, one.context) for one in detections for candidate in one.candidates]
    ranked.sort(key=lambda pair: rank(*pair), reverse=True)
    found, accepted, unconfirmed = (
        _findings(examined, status) for status in ("witness", "accepted", "unconfirmed")
    )
    reports: list[GapReport] = []
    gap: list[dict[str, Any]] = []
    profiled: list[dict[str, Any]] = []
    every = [*records(found), *records(accepted), *records(unconfirmed)]
    binnings = examined.model.fitting.binnings
    for tier in examined.tiers:
        profiled += tier[0].context.gathered(lambda one: profiles(one, every, binnings), tier)
        own = tier[0].context.each(lambda one: GapReport(one, auditor.labels), tier)
        reports, gap = reports + own, gap + tier[0].context.gathered(GapReport.rows, own)
    attributes = data.compared.attributes
    remarks = column_remarks(examined.model, data, examined.context)
    doubts = [remark.text for remark in remarks if remark.is_doubt]
    notes = [remark.text for remark in remarks if not remark.is_doubt]
    doubts += blind_spots([one.context for one in detections[: len(attributes)]])
    doubts += data.table.doubts_about(name for one in attributes for name in one.columns)
    doubts = [*dict.fromkeys(doubts), *auditor.deployment.doubts(examined.level)]
    doubts += [*data.compared.doubts, *_idle_thresholds(examined)]
    notes += dict.fromkeys(note for report in reports for note in report.notes())
    verdict, reason = _verdict(examined, found, accepted, unconfirmed, doubts, reports)
    if direct := accepted_directly(accepted):
        reason += f" {direct}"
    if examined.program.kind is Opaque:
        reason += " proxylens cannot look inside this model, so only its columns were searched."
    return Audit(
        verdict=verdict,
        reason=reason,
        candidates=table_of([record(*pair) for pair in ranked], CANDIDATE_COLUMNS),
        findings=found,
        accepted=accepted,
        unconfirmed=unconfirmed,
        gap=table_of(gap, GAP_COLUMNS),
        unjudged=table_of(
            [row for one in reports for row in one.unjudged_rows()], UNJUDGED_COLUMNS
        ),
        coverage=_coverage(detections),
        impact=impact_of(auditor, examined),
        means=table_of(mean_rows(auditor, examined), MEAN_COLUMNS),
        notes=[*doubts, *notes, *_notes(auditor, examined)],
        _facts=_facts(auditor, examined),
        _profiles=profiled,
        _census=take_census(data, examined.context),
        _singled_out={
            piece_key({"protected": context.attribute.name, "id": one.piece.id} | context.place): (
                one.piece.association.singled_out
            )
            for one, context in ranked
        },
        _inputs=tuple(auditor.paths.values()),
    )


def _verdict(
    examined: Examination,
    found: pd.DataFrame,
    accepted: pd.DataFrame,
    unconfirmed: pd.DataFrame,
    doubts: list[str],
    reports: list[GapReport],
) -> tuple[str, str]:
    if sole := examined.context.sole_decision:
        return "inconclusive", (
            f"The model gives every row the same decision, {quote(sole[0])}"
            f"{place_text(examined.context.place)}, "
            "so this data cannot show what its decisions rest on."
            + "".join(f" {doubt}" for doubt in doubts[:1])
        )
    if len(found):
        return "found", "Part of the model tracks a protected attribute and changes decisions."
    if unjudged := [(report, one) for report in reports for one in report.unjudged]:
        report, worst = min(unjudged, key=lambda pair: pair[1].failure.ratio)
        return "inconclusive", report.reason(worst)
    if len(unconfirmed):
        return (
            "inconclusive",
            "No proxy was confirmed, but some parts of the model could not be ruled out.",
        )
    if doubts:
        return "inconclusive", doubts[0]
    but = " other than those accepted" if len(accepted) else ""
    small = too_small_sentence(reports, examined.context.criteria.tau)
    return (
        "none_found",
        f"No part of the model, column or set of columns{but} is a proxy on this data.{small}",
    )


def accepted_directly(accepted: pd.DataFrame) -> str | None:
    """A sentence for the first lines of a report, if the policy accepts any direct use."""
    names = list(dict.fromkeys(row["protected"] for row in records(accepted) if row["direct"]))
    return f"The model reads {joined(names)} directly, which the policy accepts." if names else None


def _idle_thresholds(examined: Examination) -> list[str]:
    idle = dict.fromkeys(place_text(one.place) for one in examined.unsearched if not one.is_part)
    return [f"The model gives every row the same decision{place}." for place in idle]


def ranked_findings(examined: Examination, status: str) -> list[dict[str, Any]]:
    """Those of all searches: direct use first, then by the gap that each carries."""

    def rows(detection: Detection) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
        assert detection.gaps is not None
        return findings(detection.candidates, detection.gaps, status)

    ranked = [pair for tier in examined.tiers for pair in tier[0].context.gathered(rows, tier)]
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    return [row for _, row in ranked]


def _findings(examined: Examination, status: str) -> pd.DataFrame:
    every = ranked_findings(examined, status)
    return table_of([row for row in every if says_more(row, every)], FINDING_COLUMNS)


def _coverage(detections: list[Detection]) -> pd.DataFrame:
    rows = [
        {
            "protected": context.attribute.name,
            "what": what,
            "extent": extent,
            "count": n,
            "how": how,
        }
        | context.place
        for context in (one.context for one in detections)
        for (what, extent, how), n in sorted(context.coverage.counts.items())
    ]
    return table_of(rows, _COVERAGE_COLUMNS)


def _notes(auditor: Auditor, examined: Examination) -> list[str]:
    detections, compared = examined.detections, auditor.data.compared
    notes = [*auditor.original.notes, *auditor.data.notes, *auditor.deployment.notes]
    notes += [*detections[0].context.program.notes, *examined.label_notes]
    notes += unused_notes(auditor.settings.policy, ["unfavorable", "controls"])
    notes += [*auditor.deployment.points_notes(examined.task.outcomes), *compared.notes]
    if idle := dict.fromkeys(
        place_text(one.place) for one in examined.unsearched if one.attribute.segment is not None
    ):
        notes.append(
            f"Every row gets the same decision{joined(list(idle))}, so nothing was searched there."
        )
    if weightless := auditor.data.summary["rows"] - compared.attributes[0].rows:
        notes.append(f"Rows with a weight of 0, left out: {weightless:,}.")
    for attribute in compared.attributes:
        notes += attribute.notes
        if not attribute.certain:
            notes.append(_ESTIMATED)
        if missing := attribute.people[-1]:
            notes.append(
                f"Rows with no value for {attribute.name}: {missing:,}. They count toward "
                "influence but not toward association."
            )
        weighted = ", by their effective size under the weights" if attribute.real else ""
        if small := len(attribute.labels) - len(attribute.large):
            notes.append(
                f"Groups of {attribute.name} with under {SMALL_GROUP} rows{weighted}: {small}. A proxy for "
                "such a group alone could go unseen."
            )
    used = {entry for detection in detections for entry in detection.judge.used}
    return notes + policy_notes(
        auditor.policy, used, list(dict.fromkeys(one.context.attribute.name for one in detections))
    )


def _facts(auditor: Auditor, examined: Examination) -> dict[str, Any]:
    context, settings, paths = examined.context, auditor.settings, auditor.paths
    program, criteria, thresholds = context.program, context.criteria, settings.thresholds
    file = paths.get("model") if examined.model is auditor.original else None
    compared, rows_for_each = (
        auditor.data.compared,
        auditor.data.summary["rows"] / context.attribute.total,
    )
    counts = np.rint(context.totals.decided.sum(axis=0) * rows_for_each).astype(int)
    outcomes = zip(context.task.outcomes, counts.tolist(), strict=True)
    policy_file = paths["policy"].name if "policy" in paths else None
    return {
        "model": {
            "file": file and file.name,
            "sha256": file_hash(file) if file else program.digest(),
            "type": auditor.original.kind,
            "nodes": program.size,
            "columns": [column.name for column in program.columns],
            "rows_checked": examined.checked,
            "score_unit": score_unit(context, auditor.original.fitting),
        },
        "data": auditor.data.summary,
        "outcomes": [{"outcome": outcome, "rows": rows} for outcome, rows in outcomes],
        "attributes": [attribute.summary() for attribute in compared.attributes],
        "intersections": [pair.summary() for pair in compared.pairs],
        "segments": [one.summary() | {"segment": one.segment} for one in compared.in_segments],
        "settings": {
            "favorable": context.task.favorable,
            "threshold": thresholds if len(thresholds) > 1 else next(iter(thresholds), None),
            "epsilon": criteria.epsilon,
            "delta": criteria.delta,
            "delta_in_force": criteria.least_influence,
            "gamma": criteria.gamma,
            "tau": criteria.tau,
            "probabilities": settings.probability_columns or None,
            "weights": settings.weights,
            "by": settings.segment_columns or None,
            "reference": dict(auditor.brief.references),
            "mode": criteria.mode,
            "policy": "function" if callable(auditor.policy) else policy_file,
            "seed": settings.seed,
            "label": auditor.labels.column,
            "label_favorable": settings.label_favorable,
            "offset": settings.offset,
            "exposure": settings.exposure,
        },
    }

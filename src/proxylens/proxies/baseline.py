"""What has changed since an earlier audit. Findings are matched by their attribute and columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import nan
from typing import get_args

from proxylens.comparisons.references import Reference
from proxylens.errors import InputError
from proxylens.files import PathLike
from proxylens.results.audit import (
    AcceptanceRow,
    AuditSummary,
    CandidateRow,
    Finding,
    FindingChange,
    Movement,
    RatioChange,
)
from proxylens.results.entries import plain
from proxylens.results.repair import RepairSummary
from proxylens.tables.spellings import listed
from proxylens.text import Text, public, say

_NOTABLE = 1.1
_Subject = tuple[str, tuple[str, ...]]
"""A finding's attribute and columns."""


def read_baseline(path: PathLike) -> AuditSummary:
    """An earlier audit, or the last audit of an earlier repair."""
    from proxylens.report.stored import read_stored

    stored = read_stored(path, "baseline")
    audit = stored.after if isinstance(stored, RepairSummary) else stored
    if not isinstance(audit, AuditSummary):
        raise InputError(f"The baseline {path} is not a whole result of audit --json.")
    return audit


def references_of(baseline: AuditSummary) -> dict[str, Reference]:
    """By attribute. Up to 0.4.0 its gaps could have another than its ratios: that of the ratios is kept."""
    ratios = (*baseline.impact.table, *(baseline.impact.pairs or ())) if baseline.impact else ()
    found: dict[str, Reference] = {}
    for table in (ratios, baseline.means, baseline.gap):
        for row in table:
            if row.reference is not None and row.scope.segment is None:
                found.setdefault(row.protected, Reference(row.reference))
    return found


def compared(audit: AuditSummary, baseline: AuditSummary) -> AuditSummary:
    """The audit, with its `changes` since the baseline."""
    # A stored audit gives a rare column by its position, which is looked up in this audit's data.
    real_names = {shown: name for name, shown in audit.census.rare_columns.items()}
    before, now = _strongest(baseline, real_names), _strongest(audit, {})
    changes = [
        _change(subject, before.get(subject), now.get(subject), baseline, audit)
        for subject in now | before
    ]
    return replace(
        audit,
        changes=tuple(sorted(changes, key=lambda row: get_args(Movement).index(row.change))),
        ratio_changes=_ratio_changes(baseline, audit),
        notes=(*audit.notes, *_differences(baseline, audit)),
    )


def _strongest(audit: AuditSummary, real_names: Mapping[str, str]) -> dict[_Subject, Finding]:
    """Each finding at its strongest, since retraining changes which piece leads it."""
    found: dict[_Subject, Finding] = {}
    for finding in audit.findings:
        subject = finding.protected, finding.columns
        alike = [row for row in audit.witnesses if (row.protected, row.columns) == subject]
        strongest = replace(
            finding,
            association=max((row.association for row in alike), default=0.0),
            influence=max((row.influence for row in alike), default=0.0),
        )
        columns = tuple(real_names.get(name, name) for name in finding.columns)
        found.setdefault((finding.protected, columns), strongest)
    return found


def _change(
    subject: _Subject,
    before: Finding | None,
    now: Finding | None,
    baseline: AuditSummary,
    audit: AuditSummary,
) -> FindingChange:
    """The row of a finding that at least one of the two audits has."""
    latest = now or before
    assert latest is not None
    alike = [row for row in audit.candidates if (row.protected, row.columns) == subject]
    if now:
        change, measured = _movement(before, now), list[CandidateRow]([now])
    elif _left_out(latest, baseline, audit):
        change, measured = "not audited", []
    else:
        change = _fate(subject, latest, audit)
        measured = [] if change == "gone" else alike
    return FindingChange(
        change=change,
        protected=subject[0],
        columns=subject[1],
        expression=latest.expression,
        association_before=before.association if before else nan,
        association=max((row.association for row in measured), default=nan),
        influence_before=before.influence if before else nan,
        influence=max((row.influence for row in measured), default=nan),
        helps_before=before.helps if before else None,
        helps=now.helps if now else None,
        singled_out=now.singled_out if now else None,
    )


def _left_out(earlier: Finding, baseline: AuditSummary, audit: AuditSummary) -> bool:
    """Whether this audit lacks an earlier finding's attribute, its segments or its threshold."""
    if earlier.protected not in audit.searched:
        return True
    if earlier.scope.segment is not None and baseline.settings.by != audit.settings.by:
        return True
    return earlier.scope.threshold not in (None, *listed(audit.settings.threshold))


def _fate(subject: _Subject, earlier: Finding, audit: AuditSummary) -> Movement:
    """What became of a finding that this audit does not have under the same columns."""
    protected, columns = subject[0], set(subject[1])
    attributes = set(protected.split(" & "))
    # A pair lists no column that one of its attributes has, so a finding can pass between them.
    related = {name for name in audit.searched if attributes & set(name.split(" & "))}
    tables: dict[Movement, Sequence[Finding | AcceptanceRow]] = {
        "regrouped": audit.findings,
        "unconfirmed": audit.unconfirmed,
        "accepted": [*audit.accepted, *(entry for entry in audit.acceptances if entry.used)],
        "slight": audit.slight,
    }
    overlapping = [
        (fate, row)
        for fate, rows in tables.items()
        for row in rows
        if row.protected in related and columns & set(row.columns) & set(audit.model.columns)
    ]
    whole = [
        fate
        for fate, row in overlapping
        if row.protected == protected and columns <= set(row.columns)
    ]
    if overlapping:
        return whole[0] if whole else overlapping[0][0]
    at_work = [row for row in audit.candidates if row.protected in related and row.influence > 0]
    read = {name for row in at_work if row.kind == "column" for name in row.columns}
    is_left = any(row.id == earlier.id for row in at_work) or (
        earlier.kind == "set" and columns <= read
    )
    return "clear" if is_left else "gone"


def _movement(before: Finding | None, now: Finding) -> Movement:
    if before is None:
        return "new"
    if None not in (before.helps, now.helps) and before.helps != now.helps:
        return "helps another"
    measures = [(before.association, now.association), (before.influence, now.influence)]
    if any(new > _NOTABLE * old for old, new in measures):
        return "stronger"
    return "weaker" if any(_NOTABLE * new < old for old, new in measures) else "same"


def _ratio_changes(baseline: AuditSummary, audit: AuditSummary) -> tuple[RatioChange, ...]:
    """For the groups that both audits have a rate for."""
    if not (baseline.impact and audit.impact):
        return ()
    earlier = {(row.protected, row.group, row.scope): row for row in baseline.impact.table}
    return tuple(
        RatioChange(
            protected=row.protected,
            group=row.group,
            scope=row.scope,
            reference_before=before.reference,
            reference=row.reference,
            ratio_before=before.ratio,
            ratio=row.ratio,
        )
        for row in audit.impact.table
        if (before := earlier.get((row.protected, row.group, row.scope)))
    )


def _differences(baseline: AuditSummary, audit: AuditSummary) -> list[Text]:
    """Notes on what makes the two hard to compare."""
    earlier, later = plain(baseline.settings), plain(audit.settings)
    skipped = set(baseline.settings.unrecorded)
    if earlier["delta"] != later["delta"]:
        skipped.add("delta_in_force")  # It follows from delta.
    notes = [
        say(
            "The baseline had {}, so a change may be due to that.",
            public(f"no {name}" if value in (None, {}) else f"{name} {value}"),
        )
        for name, value in earlier.items()
        if name not in skipped and value != later[name]
    ]
    before, now = baseline.searched, audit.searched
    notes += [
        say("The baseline did not audit {}.", public(name)) for name in now if name not in before
    ]
    return notes + [
        say("The baseline also audited {}, which this audit does not.", public(name))
        for name in before
        if name not in now
    ]

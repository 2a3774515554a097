"""What has changed since an earlier audit. Findings are matched by their attribute and columns."""

from collections.abc import Mapping
from dataclasses import replace
from math import nan

from proxylens.comparisons.references import Reference
from proxylens.errors import InputError
from proxylens.files import PathLike
from proxylens.options import AuditCall, marked
from proxylens.results.audit import AuditSummary, Finding, FindingChange, Movement, RatioChange
from proxylens.results.repair import RepairSummary
from proxylens.tables.spellings import listed
from proxylens.text import Text, public, say

_ORDER = ("new", "helps another", "stronger", "not audited", "gone", "weaker", "same")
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
        changes=tuple(sorted(changes, key=lambda row: _ORDER.index(row.change))),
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
    unseen = now is None and _left_out(latest, baseline, audit)
    return FindingChange(
        change="not audited" if unseen else _movement(before, now),
        protected=subject[0],
        columns=subject[1],
        expression=latest.expression,
        association_before=before.association if before else nan,
        association=now.association if now else nan,
        influence_before=before.influence if before else nan,
        influence=now.influence if now else nan,
        helps_before=before.helps if before else None,
        helps=now.helps if now else None,
        singled_out=now.singled_out if now else None,
    )


def _left_out(earlier: Finding, baseline: AuditSummary, audit: AuditSummary) -> bool:
    """Whether this audit lacks an earlier finding's attribute, its segments or its threshold."""
    if earlier.protected not in _searched(audit):
        return True
    if earlier.scope.segment is not None and baseline.settings.by != audit.settings.by:
        return True
    return earlier.scope.threshold not in (None, *listed(audit.settings.threshold))


def _movement(before: Finding | None, now: Finding | None) -> Movement:
    if before is None:
        return "new"
    if now is None:
        return "gone"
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


def _searched(audit: AuditSummary) -> list[str]:
    """The names of its attributes and of their pairs."""
    return [attribute.name for attribute in (*audit.attributes, *audit.intersections)]


def _differences(baseline: AuditSummary, audit: AuditSummary) -> list[Text]:
    """Notes on what makes the two hard to compare."""
    notes = []
    for name in marked("decisive", AuditCall):
        if name == "gamma" and baseline.settings.gamma is None:
            continue  # The release that wrote it had no such option.
        if (earlier := getattr(baseline.settings, name)) != getattr(audit.settings, name):
            value = public(list(earlier) if isinstance(earlier, tuple) else earlier)
            notes.append(
                say("The baseline had {} {}, so a change may be due to that.", public(name), value)
            )
    before, now = _searched(baseline), _searched(audit)
    notes += [
        say("The baseline did not audit {}.", public(name)) for name in now if name not in before
    ]
    return notes + [
        say("The baseline also audited {}, which this audit does not.", public(name))
        for name in before
        if name not in now
    ]

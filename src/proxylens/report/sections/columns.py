"""The model column by column: the part of each group's gap that each carries, and a table of them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxylens.report.parts import (
    Bar,
    Cell,
    Grid,
    Heading,
    Link,
    OnPage,
    Paragraph,
    Part,
    Record,
    Scale,
    Section,
    Status,
    Words,
    spaced,
)
from proxylens.report.sections.findings import (
    STATUSES,
    NumberedFinding,
    association_of,
    cards,
    slight_table,
)
from proxylens.report.sections.gap_words import carries_gap, gap_subject, gap_writer
from proxylens.report.sections.ratios import Ratios
from proxylens.report.wording import (
    or_zero,
    overall_title,
    pair_name,
    range_text,
    same_group,
    scoped_name,
    some_of,
    title_of,
)
from proxylens.results.audit import AuditSummary, CandidateRow, GapRow
from proxylens.results.record import scope_text
from proxylens.words import figure, grouped, is_known, percent, plural

_OPEN_GROUPS, _OPEN_COLUMNS = 4, 8
_LARGEST_SHARE = 3
_HEADINGS = {"witness": "Findings", "unconfirmed": "Not confirmed", "accepted": "Accepted"}
_WITHHELD = "These figures are withheld, since they could give away a few people's outcomes."
_NOTE = (
    "To measure this, everyone is given the column's value from another, random person, and the gap "
    "is measured again. Columns overlap, so their figures need not add up to the whole gap. A column "
    'that "carries gap" differs between the groups too loosely to count as a proxy. Share is its part '
    "of the gap in the mean score, which need not change as many decisions."
)


def cause_parts(
    audit: AuditSummary, findings: Sequence[NumberedFinding], accepted: bool = True
) -> Iterator[Part]:
    """What each column carries, the findings, with the `accepted` ones or not, and the slight uses."""
    yield from _gap_parts(audit, findings)
    for status, listed in grouped(findings, lambda finding: finding.row.status).items():
        if accepted or status != "accepted":
            yield from (Heading(_HEADINGS[status]), *cards(listed))
    yield slight_table(audit)


def _gap_parts(audit: AuditSummary, findings: Sequence[NumberedFinding]) -> Iterator[Part]:
    """A chart for each group, all on one scale. Groups that fail come first, then sure gaps."""
    # An amount is read as it stands, so its gaps have the sign of those in the table of means.
    turned = not audit.outcomes and audit.settings.favorable != "low"
    tables = list(grouped(map(_turned, audit.gap) if turned else audit.gap, same_group).values())
    if not tables:
        return
    under = Ratios.of(audit.impact).under if audit.impact else []
    places = {same_group(row): place for place, row in enumerate(under)}

    def order(rows: Sequence[GapRow]) -> tuple[bool, int, float]:
        # How far a column's range lies from zero, at most.
        surest = max(or_zero(max(row.low, -row.high)) for row in rows)
        place = places.get(same_group(rows[0]), len(places))
        return rows[0].scope.segment is not None, place, -surest

    tables.sort(key=order)
    drawn = (row for rows in tables[:_OPEN_GROUPS] for row in rows)
    ends = [or_zero(end) for row in drawn for end in (row.low, row.high)]
    scale = Scale(min(0, *ends), max(0, *ends))
    yield Paragraph(_legend(audit))
    for rows in tables[:_OPEN_GROUPS]:
        most = len(rows) if len(rows) <= _OPEN_COLUMNS + 2 else _OPEN_COLUMNS
        leading = [row for i, row in enumerate(rows) if i < most or row.status == "witness"]
        yield _table(leading, audit, findings, scale)
        if rest := [row for row in rows if row not in leading]:
            words = f"{plural(len(rest), 'more column')}, with less of this gap"
            yield OnPage([_table(rest, audit, findings, None)], words, f"The page has {words}.")
    if others := tables[_OPEN_GROUPS:]:
        names = [scoped_name(rows[0]) for rows in others]
        words = f"The same for {some_of(names, 3)}"
        more = [_table(rows, audit, findings, None) for rows in others]
        yield OnPage(more, words, f"{words} is on the page (--html).")
    yield OnPage([Paragraph(_NOTE, quiet=True)])


def _turned(row: GapRow) -> GapRow:
    regressed = row.carried_regressed and -row.carried_regressed
    return replace(
        row, carried=-row.carried, low=-row.high, high=-row.low, carried_regressed=regressed
    )


def _legend(audit: AuditSummary) -> str:
    unit, above, below = "in percentage points", "works against the group", "works for it"
    if not audit.outcomes:
        unit, above, below = "in its own units", "raises it for the group", "lowers it"
    elif audit.settings.favorable is None:
        above, below = "lowers it for the group", "raises it"
    return (
        f"How much of each group's gap in {gap_subject(audit)} each column carries, {unit}. A figure "
        f"above zero {above}, and one below zero {below}."
    )


def _table(
    rows: Sequence[GapRow],
    audit: AuditSummary,
    findings: Sequence[NumberedFinding],
    scale: Scale | None,
) -> Grid:
    """One group's gap by column. Without a `scale`, it has no bars."""
    number = gap_writer(audit)
    # Where the columns' parts nearly cancel, each is a huge share of next to nothing.
    cancels = any(abs(row.share) > _LARGEST_SHARE for row in rows)

    def record(row: GapRow) -> Record:
        status, words = _judged(row, findings)
        carried: Cell = number(row.carried)
        if scale and is_known(row.carried):
            ends = row.low, row.high
            carried = Bar(number(row.carried), row.carried, scale, status.tone, ends)
        return {
            "Column": column_link(row.column, audit),
            "Gap carried": carried,
            "Result": words,
            "95% range": range_text(row.low, row.high, number),
            "Evidence": _evidence_text(row),
            "Share": "-" if not is_known(row.share) or cancels else f"{round(100 * row.share):,}%",
            "By regression": number(row.carried_regressed),
        }

    first = rows[0]
    title = f"{first.protected}: {pair_name(first)}{scope_text(first.scope)}"
    note = "" if is_known(first.carried) else _WITHHELD
    return Grid.of([record(row) for row in rows], title=title, note=note)


def _evidence_text(row: GapRow) -> str:
    """Of a column that carries no gap, there is nothing to bear out."""
    if not is_known(row.supported) or (row.status == "clear" and not carries_gap(row)):
        return "-"
    share = "" if row.evidence == "open" else f", {row.supported:.0%} borne out"
    return str(row.evidence).replace("_", " ").capitalize() + share


def _judged(row: GapRow, findings: Sequence[NumberedFinding]) -> tuple[Status, Words]:
    """A column's status, and that with a link to its finding."""
    naming = [
        finding
        for finding in findings
        if row.column in finding.row.columns
        and title_of(finding.row) in (title_of(row), overall_title(row))
    ]
    if naming:
        first = min(
            naming, key=lambda finding: (finding.row.status != row.status, len(finding.row.columns))
        )
        if row.status in (first.row.status, "clear", "driver"):
            # Beside a column of evidence, a finding's status would say the same twice.
            repeats = row.evidence and first.row.status == "witness" and not first.row.direct
            return first.status, first.link if repeats else spaced([first.status, first.link])
    status = STATUSES.get(row.status, Status("Carries gap" if carries_gap(row) else "Clear"))
    return status, status


def column_anchor(name: str, audit: AuditSummary) -> str | None:
    columns = audit.model.columns
    return f"column-{columns.index(name) + 1}" if name in columns else None


def column_link(name: str, audit: AuditSummary) -> Words:
    anchor = column_anchor(name, audit)
    return Link(name, anchor) if anchor else name


def whole_columns(audit: AuditSummary) -> list[CandidateRow]:
    """The candidates that are all use of one column, in the whole table and at the first threshold."""
    tiers, names = audit.settings.threshold, [attribute.name for attribute in audit.attributes]
    first = tiers[0] if isinstance(tiers, tuple) else None
    return [
        row
        for row in audit.candidates
        if row.kind == "column"
        and row.protected in names
        and (row.scope.segment, row.scope.threshold) == (None, first)
    ]


def columns_section(
    audit: AuditSummary, findings: Sequence[NumberedFinding], original: AuditSummary | None = None
) -> Section:
    """With the audit of the `original`, columns that a repair removed are marked so."""
    measured = grouped(whole_columns(audit), lambda row: row.columns[0])
    gaps = grouped(audit.gap, lambda row: row.column)
    labelled = any(is_known(row.worth) for row in audit.gap)
    listed = original or audit
    used, was_used = _used(audit), _used(listed)

    def record(name: str) -> Record:
        by_attribute = {row.protected: row for row in measured.get(name, ())}
        result: Words = Status("Removed" if name in was_used else "Not used")
        if name in used:
            result = _result(name, findings, gaps.get(name, ()))
        influence = next((row.influence for row in by_attribute.values()), None)
        cells = {"Column": name, "Result": result, "Influence": percent(influence)}
        for attribute in audit.attributes:
            row = by_attribute.get(attribute.name)
            association = association_of(row, audit) if row else None
            cells[f"Association with {attribute.name}"] = figure(association)
        if labelled:
            first = {gap.protected: gap for gap in reversed(gaps.get(name, ()))}
            cells["Worth"] = _worth_text(gaps[name][0].worth if name in gaps else None)
            for whose in (attribute.name for attribute in audit.attributes):
                within = first[whose].worth_within_groups if whose in first else None
                cells[f"Worth within {whose}"] = _worth_text(within)
        return cells

    names = listed.model.columns
    table = Grid.of([record(name) for name in names], note=_columns_note(audit, labelled))
    table = replace(table, anchors=[column_anchor(name, listed) for name in names])
    title = "Every column of the new model" if original else "Every column"
    return Section("columns", title, [table], page_only=True)


def _used(audit: AuditSummary) -> set[str]:
    named = {name for row in audit.candidates for name in row.columns}
    return named | {row.column for row in audit.gap}


def _result(name: str, findings: Sequence[NumberedFinding], gaps: Sequence[GapRow]) -> Words:
    naming = [finding for finding in findings if name in finding.row.columns]
    if naming:
        return [naming[0].status, " ", spaced((finding.link for finding in naming), ", ")]
    for status in ("accepted", "slight"):
        if any(row.status == status for row in gaps):
            return STATUSES[status]
    return Status("Carries gap" if any(map(carries_gap, gaps)) else "Clear")


def _worth_text(worth: float | None) -> str:
    return figure(worth and round(worth, 3) + 0.0)


def _columns_note(audit: AuditSummary, labelled: bool) -> str:
    influence = "how far the output moves with"
    if audit.outcomes:
        influence = "the share of decisions that rest on"
    note = (
        f"Influence is {influence} the column. Association runs from 0, where it says nothing about "
        "a person's group, to 1, where it gives the group away."
    )
    if not labelled:
        return note
    lost = "AUC" if audit.outcomes else "explained deviance"
    return (
        f"{note} Worth is the {lost} that the model loses when the column is shuffled: among everyone, "
        "and among people of the same group."
    )

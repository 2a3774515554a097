"""What causes it: the columns that carry each group's gap. This is an audit's main chart."""

from collections.abc import Iterator, Sequence

from proxylens.report.parts import (
    Bar,
    Cell,
    OnPage,
    Paragraph,
    Part,
    Scale,
    Status,
    Table,
    Words,
    rows_of,
    spaced,
)
from proxylens.report.sections.causes.columns import column_link
from proxylens.report.sections.causes.findings import STATUSES, Finding
from proxylens.report.sections.causes.units import carries_gap, gap_subject, gap_writer
from proxylens.report.sections.people.ratios import Ratios
from proxylens.words import (
    Summary,
    grouped,
    place_text,
    plural,
    range_text,
    row_name,
    same_group,
    some_of,
    title_of,
)

_OPEN_GROUPS, _OPEN_COLUMNS = 4, 8
_LARGEST_SHARE = 3


def gap_parts(audit: Summary, findings: Sequence[Finding]) -> Iterator[Part]:
    """A chart for each group, all on one scale. Groups that fail come first, then sure gaps."""
    tables = list(grouped(audit["gap"], same_group).values())
    if not tables:
        return
    under = Ratios.of(audit["impact"]).under if audit["impact"] else []
    places = {same_group(row): place for place, row in enumerate(under)}
    tables.sort(
        key=lambda rows: (
            rows[0].get("segment") is not None,
            places.get(same_group(rows[0]), len(places)),
            -max(map(_sure_part, rows)),
        )
    )
    shown = [row for rows in tables[:_OPEN_GROUPS] for row in rows]
    scale = Scale(min(0, *(row["low"] for row in shown)), max(0, *(row["high"] for row in shown)))
    yield Paragraph(_legend(audit))
    for rows in tables[:_OPEN_GROUPS]:
        most = len(rows) if len(rows) <= _OPEN_COLUMNS + 2 else _OPEN_COLUMNS
        leading = [row for i, row in enumerate(rows) if i < most or row["status"] == "witness"]
        yield _table(leading, audit, findings, scale)
        if rest := [row for row in rows if row not in leading]:
            words = f"{plural(len(rest), 'more column')}, with less of this gap"
            yield OnPage([_table(rest, audit, findings, None)], words, f"The page has {words}.")
    if others := tables[_OPEN_GROUPS:]:
        words = f"The same for {some_of([row_name(r[0]) + place_text(r[0]) for r in others], 3)}"
        more = [_table(rows, audit, findings, None) for rows in others]
        yield OnPage(more, words, f"{words} is on the page (--html).")
    yield OnPage([Paragraph(_NOTE, quiet=True)])


_NOTE = (
    "To measure this, everyone is given the column's value from another, random person, and the gap "
    "is measured again. Columns overlap, so their figures need not add up to the whole gap. A column "
    'that "carries gap" differs between the groups too loosely to count as a proxy. Share is its part '
    "of the gap in the mean score, which need not change as many decisions."
)


def _legend(audit: Summary) -> str:
    unit = "in percentage points" if audit["outcomes"] else "in its own units"
    named = audit["settings"]["favorable"] is not None
    return (
        f"How much of each group's gap in {gap_subject(audit)} each column carries, {unit}. A figure "
        f"above zero {'works against the group' if named else 'lowers it for the group'}, and one "
        f"below zero {'works for it' if named else 'raises it'}. Here each group is set against "
        "the largest, unless a reference was named."
    )


def _sure_part(row: Summary) -> float:
    """How far the interval of `carried` lies from zero."""
    return max(row["low"], -row["high"])


def _table(
    rows: Sequence[Summary], audit: Summary, findings: Sequence[Finding], scale: Scale | None
) -> Table:
    """Without a `scale`, it has no bars."""
    number = gap_writer(audit)
    regressed = any(row.get("carried_regressed") is not None for row in rows)
    # Where the columns' parts nearly cancel, each is a huge share of next to nothing.
    cancels = any(abs(row["share"] or 0) > _LARGEST_SHARE for row in rows)
    lines = []
    for row in rows:
        status, words = _judged(row, findings)
        carried: Cell = number(row["carried"])
        if scale:
            ends = row["low"], row["high"]
            carried = Bar(number(row["carried"]), row["carried"], scale, status.tone, ends)
        lines.append(
            [
                column_link(row["column"], audit),
                carried,
                words,
                range_text(row["low"], row["high"], number),
                "-" if row["share"] is None or cancels else f"{round(100 * row['share']):,}%",
                *([number(row.get("carried_regressed"))] if regressed else []),
            ]
        )
    header = ["Column", "Gap carried", "Result", "95% range", "Share"]
    first = rows[0]
    title = f"{first['protected']}: {row_name(first)}, against {row_name(first, 'reference')}"
    return Table(
        [*header, "By regression"] if regressed else header,
        rows_of(lines),
        title=title + place_text(first),
    )


def _judged(row: Summary, findings: Sequence[Finding]) -> tuple[Status, Words]:
    """A column's status, and that with a link to its finding."""
    own = [
        one
        for one in findings
        if row["column"] in one.row["columns"]
        and title_of(one.row) in (title_of(row), title_of(row | {"segment": None}))
    ]
    if own:
        first = min(
            own, key=lambda one: (one.row["status"] != row["status"], len(one.row["columns"]))
        )
        if row["status"] in (first.row["status"], "clear", "driver"):
            return first.status, spaced([first.status, first.link])
    status = STATUSES.get(row["status"], Status("Carries gap" if carries_gap(row) else "Clear"))
    return status, status

"""Every column of a model, so that a reader can look up those that are clear too."""

from collections.abc import Sequence

from proxylens.report.parts import Cell, Link, Row, Section, Status, Table, Words, spaced
from proxylens.report.sections.causes.findings import Finding, association_of
from proxylens.report.sections.causes.units import carries_gap
from proxylens.words import Summary, figure, grouped, percent


def column_anchor(name: str, audit: Summary) -> str | None:
    columns = audit["model"]["columns"]
    return f"column-{columns.index(name) + 1}" if name in columns else None


def column_link(name: str, audit: Summary) -> Words:
    anchor = column_anchor(name, audit)
    return Link(name, anchor) if anchor else name


def whole_columns(audit: Summary) -> list[Summary]:
    """The candidates that are all use of one column, in the whole table and at the first threshold."""
    tiers, names = audit["settings"]["threshold"], [one["name"] for one in audit["attributes"]]
    first = tiers[0] if isinstance(tiers, list) else None
    return [
        row
        for row in audit["candidates"]
        if row["kind"] == "column"
        and row["protected"] in names
        and (row.get("segment"), row.get("threshold")) == (None, first)
    ]


def columns_section(
    audit: Summary, findings: Sequence[Finding], original: Summary | None = None
) -> Section:
    """With the audit of the `original`, columns that a repair removed are marked so."""
    measured = grouped(whole_columns(audit), lambda row: row["columns"][0])
    gaps = grouped(audit["gap"], lambda row: row["column"])
    attributes = [one["name"] for one in audit["attributes"]]
    labelled = any(row["worth"] is not None for row in audit["gap"])
    used, was_used = _used(audit), _used(original or audit)
    rows = []
    for name in (original or audit)["model"]["columns"]:
        own = {row["protected"]: row for row in measured.get(name, ())}
        result: Words = Status("Removed" if name in was_used else "Not used")
        if name in used:
            result = _result(name, findings, gaps.get(name, ()))
        cells: list[Cell] = [
            name,
            result,
            percent(next((r["influence"] for r in own.values()), None)),
        ]
        cells += [
            figure(association_of(own[one], audit)) if one in own else "-" for one in attributes
        ]
        if labelled:
            gap = gaps.get(name, [{}])[0]
            cells += [_worth(gap.get(key)) for key in ("worth", "worth_within_groups")]
        rows.append(Row(cells, column_anchor(name, original or audit)))
    header = ["Column", "Result", "Influence", *(f"Association with {one}" for one in attributes)]
    header += ["Worth", "Worth within groups"] if labelled else []
    table = Table(header, rows, note=_note(audit, labelled))
    title = "Every column of the new model" if original else "Every column"
    return Section("columns", title, [table], page_only=True)


def _used(audit: Summary) -> set[str]:
    named = {name for row in audit["candidates"] for name in row["columns"]}
    return named | {row["column"] for row in audit["gap"]}


def _result(name: str, findings: Sequence[Finding], gaps: Sequence[Summary]) -> Words:
    own = [one for one in findings if name in one.row["columns"]]
    if own:
        return [own[0].status, " ", spaced((one.link for one in own), ", ")]
    drives = any(map(carries_gap, gaps))
    accepted = any(row["status"] == "accepted" for row in gaps)
    return Status("Accepted" if accepted else "Carries gap" if drives else "Clear")


def _worth(value: float | None) -> str:
    return figure(value and round(value, 3) + 0.0)


def _note(audit: Summary, labelled: bool) -> str:
    influence = (
        "the share of decisions that rest on"
        if audit["outcomes"]
        else "how far the output moves with"
    )
    note = (
        f"Influence is {influence} the column. Association runs from 0, where it says nothing about "
        "a person's group, to 1, where it gives the group away."
    )
    if not labelled:
        return note
    lost = "AUC" if audit["outcomes"] else "explained deviance"
    return (
        f"{note} Worth is the {lost} that the model loses when the column is shuffled. A column that is "
        f"worth much overall, and nothing within groups of {audit['attributes'][0]['name']}, predicts "
        "only by standing in for the group."
    )

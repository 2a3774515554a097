"""What has changed since a baseline audit."""

from proxylens.report.parts import Paragraph, Part, Section, Status, Table, rows_of
from proxylens.words import Summary, figure, group_name, percent, place_text, ratio_text, row_name

_GRAVE = ("new", "stronger", "helps another", "not audited")


def changes_section(audit: Summary) -> Section:
    """It is empty if the audit had no baseline."""
    parts: list[Part] = []
    if audit["changes"]:
        parts.append(_findings(audit["changes"]))
    elif audit["changes"] is not None:
        parts.append(Paragraph("Neither audit has a finding."))
    if audit["ratio_changes"]:
        parts.append(_ratios(audit["ratio_changes"], audit["settings"]["tau"]))
    return Section("changes", "What has changed since the baseline?", parts)


def _findings(rows: list[Summary]) -> Table:
    def helped(row: Summary) -> str:
        groups = (row[key] for key in ("helps_before", "helps") if row[key] is not None)
        return ", then ".join(dict.fromkeys(group_name(row["protected"], one) for one in groups))

    return Table(
        ["Columns", "Attribute", "Change", "Influence", "Association", "Helps"],
        rows_of(
            [
                ", ".join(row["columns"]),
                row["protected"],
                Status(row["change"], "caution" if row["change"] in _GRAVE else "plain"),
                f"{percent(row['influence_before'])}, now {percent(row['influence'])}",
                f"{figure(row['association_before'])}, now {figure(row['association'])}",
                helped(row),
            ]
            for row in rows
        ),
        title="Findings",
    )


def _ratios(rows: list[Summary], tau: float) -> Table:
    return Table(
        ["Group", "Ratio then", "Ratio now", "Against"],
        rows_of(
            [
                row_name(row) + place_text(row),
                *(ratio_text(row[key], tau) for key in ("ratio_before", "ratio")),
                ", then ".join(
                    dict.fromkeys(row_name(row, key) for key in ("reference_before", "reference"))
                ),
            ]
            for row in rows
        ),
        title="Ratios",
    )

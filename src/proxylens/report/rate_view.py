"""Rates and ratios by group, as an impact, an audit and a repair all show them."""

from collections.abc import Iterator

from proxylens.report.disclosure import FEWEST_PEOPLE
from proxylens.report.parts import Chart, Grid, Heading, Paragraph, Part
from proxylens.report.words import Summary, figure, group_name, p_text, percent, place_text

_SHOWN_SEGMENTS = 25
_STATUSES = {"found": "found", "inconclusive": "inconclusive", "none_found": ""}


def count_text(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def ratio_text(row: Summary, summary: Summary) -> str:
    """Rounded so that a ratio under tau never prints as tau."""
    if row["ratio"] is None:
        return "withheld" if row["reference"] is None else "undefined"
    tau = summary["settings"]["tau"]
    return figure(min(row["ratio"], tau - 0.001) if row["ratio"] < tau - 1e-12 else row["ratio"])


def interval_text(row: Summary, key: str = "ratio", digits: int = 2) -> str:
    return (
        "-"
        if row[f"{key}_low"] is None
        else f"{row[f'{key}_low']:.{digits}f} to {figure(row[f'{key}_high'], digits)}"
    )


def row_name(row: Summary, key: str = "group") -> str:
    return "-" if row[key] is None else group_name(row["protected"], row[key])


def by_attribute(rows: list[Summary], key: str = "protected") -> dict[str, list[Summary]]:
    return {
        name: [row for row in rows if row[key] == name]
        for name in dict.fromkeys(row[key] for row in rows)
    }


def ratio_parts(summary: Summary) -> Iterator[Part]:
    titled = [row | {"title": row["protected"] + place_text(row)} for row in summary["table"]]
    for attribute, rows in by_attribute(titled, "title").items():
        if any(row.get("ratio_regressed") is not None for row in rows):
            yield _bounds_grid(attribute, rows, summary)
            continue
        lines = []
        for row in rows:
            if row["status"] is None:
                lines.append([str(row["group"]), count_text(row["n"]), "too few", *[""] * 6])
                continue
            compared = [
                interval_text(row),
                p_text(row["p_value"]),
                count_text(row["shortfall"]),
                figure(row["denial_odds_ratio"], 2),
                _STATUSES[row["status"]],
            ]
            is_reference = row["group"] == row["reference"] and row["ratio"] is not None
            lines.append(
                [
                    str(row["group"]),
                    count_text(row["n"]),
                    percent(row["rate"]),
                    ratio_text(row, summary),
                    *(["reference", *[""] * 4] if is_reference else compared),
                ]
            )
        yield Grid(
            [
                attribute,
                "people",
                "rate",
                "ratio",
                "95% interval",
                "p",
                "shortfall",
                "denial odds",
                "",
            ],
            lines,
        )
        if any(row["status"] is None for row in rows):
            yield Paragraph(
                f"A group of under {FEWEST_PEOPLE} people shows only its size.", quiet=True
            )
    yield Chart(
        "ratios",
        "Each group's rate as a share of the reference group's, with its 95% interval",
        [
            {**row, "name": f"{row['protected']}: {row['group']}{place_text(row)}"}
            for row in summary["table"]
            if row["status"] is not None
        ],
        {"tau": summary["settings"]["tau"]},
    )


def _bounds_grid(title: str, rows: list[Summary], summary: Summary) -> Grid:
    """For estimated groups."""
    lines = []
    for row in rows:
        cells = ["too few", *[""] * 4]
        if row["status"] is not None:
            other = [figure(row["ratio_regressed"]), interval_text(row, "ratio_regressed")]
            compared = [ratio_text(row, summary), *other, _STATUSES[row["status"]]]
            is_reference = row["group"] == row["reference"]
            cells = [
                percent(row["rate"]),
                *(["reference", "", "", ""] if is_reference else compared),
            ]
        lines.append([str(row["group"]), count_text(row["n"]), *cells])
    return Grid(
        [title, "people", "rate", "ratio, weighted", "ratio, regressed", "its 95% interval", ""],
        lines,
    )


def segment_parts(summary: Summary) -> Iterator[Part]:
    if not summary["segments"]:
        return
    by = summary["settings"]["by"]
    yield Heading(f"Among people with the same {by}")
    yield Grid(
        ["group", "against", "common ratio", "95% interval", "p", ""],
        [
            [
                row_name(r) + place_text(r),
                row_name(r, "reference"),
                ratio_text(r, summary),
                interval_text(r),
                p_text(r["p_value"]),
                _STATUSES[r["status"]],
            ]
            for r in summary["stratified"]
            if r["status"] is not None
        ],
        left=2,
    )
    rows = [
        row
        for row in summary["segments"]
        if row["group"] != row["reference"] and row["ratio"] is not None
    ]
    rows.sort(key=lambda row: (list(_STATUSES).index(row["status"]), row["ratio"]))
    title = f"In each {by}"
    if len(rows) > _SHOWN_SEGMENTS:
        title += f" (the lowest {_SHOWN_SEGMENTS} of {len(rows):,})"
    yield Heading(title)
    yield Grid(
        [by, "group", "against", "people", "rate", "ratio", "p", ""],
        [
            [
                str(r["segment"]) + place_text(r | {"segment": None}),
                row_name(r),
                row_name(r, "reference"),
                count_text(r["n"]),
                percent(r["rate"]),
                ratio_text(r, summary)
                + (f" ({figure(other)} regressed)" if (other := r.get("ratio_regressed")) else ""),
                p_text(r["p_value"]),
                _STATUSES[r["status"]],
            ]
            for r in rows[:_SHOWN_SEGMENTS]
        ],
        left=3,
    )

"""What carries each group's gap, in words and as a table."""

from collections.abc import Iterator

from proxylens.errors import quote
from proxylens.report.parts import Grid, Heading, Paragraph, Part
from proxylens.report.words import Summary, amount, figure, group_name, place_text, shorten

_SHOWN_GROUPS, _SHOWN_COLUMNS = 8, 6


def gap_parts(summary: Summary) -> Iterator[Part]:
    by_group: dict[tuple[str, ...], list[Summary]] = {}
    for row in summary["gap"]:
        by_group.setdefault((row["protected"], repr(row["group"]), place_text(row)), []).append(row)
    if not by_group:
        return
    labelled = any(row["worth"] is not None for row in summary["gap"])
    yield Heading("What carries the gap")
    tables = sorted(
        by_group.values(),
        key=lambda rows: (rows[0].get("segment") is not None, -max(map(_sure_part, rows))),
    )
    for rows in tables[:_SHOWN_GROUPS]:
        group, reference = _sides(rows[0])
        yield Paragraph(
            f"{rows[0]['protected']}: {group}, against {reference}{place_text(rows[0])}"
        )
        header = ["column", "", "share", "carried", "95% interval", "association"]
        if rows[0].get("carried_regressed") is not None:
            header.insert(5, "by regression")
        shown = [
            row for i, row in enumerate(rows) if i < _SHOWN_COLUMNS or row["status"] != "clear"
        ]
        lines = [_line(row, summary, labelled) for row in shown[: 2 * _SHOWN_COLUMNS]]
        yield Grid([*header, "worth", "in groups"] if labelled else header, lines, left=2)
        if len(rows) > len(lines):
            yield Paragraph(
                f"The JSON result has the other {len(rows) - len(lines):,}.", quiet=True
            )
    if len(tables) > _SHOWN_GROUPS:
        yield Paragraph(f"The JSON result has {len(tables) - _SHOWN_GROUPS:,} more groups.")
    yield Paragraph(_legend(summary, labelled), quiet=True)


def mean_parts(summary: Summary) -> Iterator[Part]:
    """For a regression."""
    titles = {
        "exposure": "exposure",
        "mean": "mean",
        "mean_regressed": "by regression",
        "gap": "gap",
        "mean_ratio": "ratio",
        "actual_to_expected": "actual / expected",
    }
    rows = summary["means"]
    keys = [key for key in titles if any(row.get(key) is not None for row in rows)]
    if not keys:
        return
    per_unit = " for each unit of exposure" if "exposure" in keys else ""
    yield Heading(f"Mean output{per_unit}, by group")
    yield Grid(
        ["group", "people", *(titles[key] for key in keys)],
        [
            [
                group_name(row["protected"], row["group"]) + place_text(row),
                f"{row['n']:,.0f}",
                *(
                    figure(row[key])
                    if key in ("mean_ratio", "actual_to_expected")
                    else amount(row.get(key))
                    for key in keys
                ),
            ]
            for row in rows
        ],
    )
    if "actual_to_expected" in keys:
        yield Paragraph(
            f"Actual is the group's total of {summary['settings']['label']}, and expected the model's. "
            "Where the first over the second is lower than for others, the model overstates the group.",
            quiet=True,
        )


def carried_sentence(row: Summary, summary: Summary) -> str | None:
    """For a finding. None if no two groups are large enough to compare."""
    if row["carried"] is None:
        return None
    if row["low"] <= 0 <= row["high"]:
        return "It carries no measurable gap between the groups as a whole."
    group, reference = _sides(row)
    size = _amount(abs(row["carried"]), summary) + (" points" if summary["outcomes"] else "")
    if (other := row.get("carried_regressed")) is not None:
        size += f" (by regression, {_amount(other if row['carried'] > 0 else -other, summary)})"
    reading = "Its columns carry" if len(row["columns"]) > 1 else "The column carries"
    if summary["settings"]["favorable"] is None:
        side = "lower" if row["carried"] > 0 else "higher"
        return f"{reading} a gap of {size} in {_measure(summary)}: {side} for {group} than for {reference}."
    side = "against" if row["carried"] > 0 else "in favor of"
    return f"{reading} a gap of {size} {side} {group}, compared with {reference}."


def _sides(row: Summary) -> tuple[str, str]:
    return group_name(row["protected"], row["group"]), group_name(
        row["protected"], row["reference"]
    )


def _sure_part(row: Summary) -> float:
    """How far the interval of `carried` lies from zero."""
    return max(row["low"], -row["high"])


def _measure(summary: Summary) -> str:
    if not summary["outcomes"]:
        return "the mean output"
    favorable = summary["settings"]["favorable"]
    return f"the rate of {quote(summary['outcomes'][-1]['outcome'] if favorable is None else favorable)}"


def _amount(value: float, summary: Summary) -> str:
    """Rates are in percentage points, and a regression's output in its own units."""
    return f"{round(100 * value, 1) + 0.0:.1f}" if summary["outcomes"] else f"{value:.3g}"


def _line(row: Summary, summary: Summary, labelled: bool) -> list[str]:
    carried, low, high = (_amount(row[key], summary) for key in ("carried", "low", "high"))
    line = [
        shorten(row["column"], 40),
        "" if row["status"] == "clear" else row["status"],
        "-" if row["share"] is None else f"{round(100 * row['share']):,}%",
        carried,
        f"{low} to {high}",
        f"{row['association']:.3f}",
    ]
    if (other := row.get("carried_regressed")) is not None:
        line.insert(5, _amount(other, summary))
    worth = (row[key] for key in ("worth", "worth_within_groups"))
    return [*line, *(figure(one and round(one, 3) + 0.0) for one in worth)] if labelled else line


def _legend(summary: Summary, labelled: bool) -> str:
    unit = "in percentage points" if summary["outcomes"] else "in its own units"
    sign = (
        "lowers the group's"
        if summary["settings"]["favorable"] is None
        else "works against the group"
    )
    words = (
        f"Carried is how much the gap in {_measure(summary)} shrinks, {unit}, when everyone takes the "
        f"column from another, random row. It is positive where the column {sign}. Share is the "
        "column's part of the gap in the mean score. Here association weighs the two groups equally. "
        "A driver carries gap, but tracks the group only loosely."
    )
    if not labelled:
        return words
    lost = "AUC" if summary["outcomes"] else "explained deviance"
    return (
        f"{words} Worth is the {lost} that the swap loses. A column that is worth much overall, and "
        "nothing in groups, predicts only by standing in for the group."
    )

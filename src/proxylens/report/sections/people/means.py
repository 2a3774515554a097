"""Who is affected by a model that gives an amount, such as a price: each group's mean output."""

from collections.abc import Iterator

from proxylens.report.parts import Bar, Cell, Part, Row, Scale, Status, Table, rows_of
from proxylens.words import (
    Summary,
    amount,
    count_text,
    group_label,
    grouped,
    is_under,
    place_text,
    row_name,
    title_of,
    two_digits,
)

_FIGURES = {
    "gap": ("Gap", amount),
    "mean_ratio": ("Ratio", two_digits),
    "n": ("People", count_text),
    "exposure": ("Exposure", amount),
    "mean_regressed": ("Mean by regression", amount),
    "actual_to_expected": ("Actual over expected", two_digits),
}


def widest_gaps(audit: Summary) -> str:
    """For each attribute, the group whose mean is farthest from the reference's."""
    rows = [row for row in audit["means"] if row["gap"] and row.get("segment") is None]
    widest = (max(own, key=lambda row: abs(row["gap"])) for own in grouped(rows, title_of).values())
    sentences = [
        f"The mean output for {row_name(row)} is {amount(row['mean'])}, which is "
        f"{amount(abs(row['gap']))} {'above' if row['gap'] > 0 else 'below'} that for "
        f"{row_name(row, 'reference')}{place_text(row)}."
        for row in widest
    ]
    if sentences and (favorable := audit["settings"]["favorable"]):
        sentences.append(f"A {favorable} output is the favorable one.")
    return " ".join(sentences) or "No group's mean output differs from its reference group's."


def means_glance(audit: Summary, before: Summary | None = None) -> Table:
    """With an audit from `before` a repair, both means."""
    earlier = {(title_of(r), r["group"]): r["mean"] for r in before["means"]} if before else {}
    known = [0.0, *filter(None, [*(row["mean"] for row in audit["means"]), *earlier.values()])]
    scale, rows = Scale(min(known), max(known) * 1.05), list[Row]()
    for title, own in grouped(audit["means"], title_of).items():
        rows.append(Row([title]))
        for row in own:
            was, status = earlier.get((title, row["group"])), _status(row, audit)
            bar: Cell = "-"
            if row["mean"] is not None:
                bar = Bar(amount(row["mean"]), row["mean"], scale, status.tone, other=was)
            rows.append(Row([group_label(row), *([amount(was)] if before else []), bar, status]))
    header = ["Group", *(["Before", "After"] if before else ["Mean"]), "Result"]
    tau = audit["settings"]["tau"]
    note = (
        "The model gives an amount, so groups are compared by their means. Two are far apart if the "
        f"smaller is under {tau:g} of the larger.{' A ring is the mean before.' if before else ''}"
    )
    return Table(header, rows, len(header), f"Each group's mean output{_per_unit(audit)}", note)


def mean_parts(audit: Summary) -> Iterator[Part]:
    rows = audit["means"]
    keys = [key for key in _FIGURES if any(row.get(key) is not None for row in rows)]
    note = (
        f"Actual is the group's total of {audit['settings']['label']}, and expected is the model's. "
        "Where the first over the second is lower than for others, the model overstates the group."
    )
    for title, own in grouped(rows, title_of).items():
        yield Table(
            ["Group", "Mean", "Result", *(_FIGURES[key][0] for key in keys)],
            rows_of(
                [
                    group_label(row),
                    amount(row["mean"]),
                    _status(row, audit),
                    *(_FIGURES[key][1](row.get(key)) for key in keys),
                ]
                for row in own
            ),
            title=f"Mean output{_per_unit(audit)}, by {title}",
            note=note if "actual_to_expected" in keys and own[-1] is rows[-1] else "",
        )


def _per_unit(audit: Summary) -> str:
    exposed = any(row["exposure"] is not None for row in audit["means"])
    return " for each unit of exposure" if exposed else ""


def _status(row: Summary, audit: Summary) -> Status:
    if row["mean"] is None:
        return Status("Too few to show")
    if row["group"] == row["reference"]:
        return Status("Reference")
    ratio = row["mean_ratio"]
    if ratio and is_under(min(ratio, 1 / ratio), audit["settings"]["tau"]):
        return Status("Far apart", "caution")
    return Status("Higher" if row["gap"] > 0 else "Lower") if row["gap"] else Status("-")

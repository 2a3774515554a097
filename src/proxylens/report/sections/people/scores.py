"""Whether the groups' scores differ, and what other cut-offs would do."""

from collections.abc import Callable, Iterator, Sequence

from proxylens.report.parts import (
    Axis,
    Cell,
    Curves,
    OnPage,
    Part,
    Plot,
    Point,
    Row,
    Status,
    Table,
    rows_of,
)
from proxylens.report.sections.people.ratios import judged
from proxylens.words import (
    Summary,
    alike,
    amount,
    group_label,
    grouped,
    is_under,
    p_text,
    percent,
    range_text,
    ratio_text,
    row_name,
    title_of,
    two_digits,
)

_MOST_CURVES = 24


def is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value < 0.05


def by_attribute(rows: Sequence[Summary], cells: Callable[[Summary], Sequence[Cell]]) -> list[Row]:
    """Each group's name and `cells`, under the name of its attribute."""
    lines: list[Sequence[Cell]] = []
    for title, own in grouped(rows, title_of).items():
        lines += [[title], *([group_label(row), *cells(row)] for row in own)]
    return rows_of(lines)


def score_sentences(impact: Summary) -> list[str]:
    """The gap that is surest to be wide, if any is more than chance."""
    rows = [row for row in impact["scores"] if is_significant(row["p_value"])]
    if not rows:
        return []
    row = max(rows, key=lambda one: min(abs(one["gap_low"]), abs(one["gap_high"])))
    text = alike(one["gap"] for one in impact["scores"])
    return [
        f"The mean {impact['settings']['score']} of {row_name(row)} is {text(abs(row['gap']))} "
        f"{'above' if row['gap'] > 0 else 'below'} that of {row_name(row, 'reference')}."
    ]


def score_parts(impact: Summary) -> Iterator[Part]:
    rows, score, tau = impact["scores"], impact["settings"].get("score"), impact["settings"]["tau"]
    if not rows:
        return
    regressed = any(row.get("gap_regressed") is not None for row in rows)
    header = ["Group", "Mean", "Result", "Gap", "95% range", "Ratio of means", "p"]
    yield Table(
        [*header, "Gap by regression"] if regressed else header,
        by_attribute(rows, lambda row: _mean_cells(row, rows, regressed)),
        title=f"The mean {score}",
    )
    side = "on the better side of the median" if impact["sweep"] else "above the median"
    median = Table(
        ["Group", "Share", "Ratio", "Gap in standard deviations"],
        by_attribute(rows, lambda row: _median_cells(row, tau)),
    )
    yield OnPage([median], fold=f"Who is {side}")
    if impact["sweep"]:
        yield from _cutoffs(impact["sweep"], score, tau)


def _mean_cells(row: Summary, rows: Sequence[Summary], regressed: bool) -> list[Cell]:
    mean, gap = (alike(one[key] for one in rows) for key in ("mean", "gap"))
    if row["gap"] is None or row["group"] == row["reference"]:
        word = (
            "Too few to show" if row["mean"] is None else "" if row["gap"] is None else "Reference"
        )
        return [mean(row["mean"]), Status(word), *[""] * (4 + regressed)]
    way = "Higher" if row["gap"] > 0 else "Lower"
    return [
        mean(row["mean"]),
        Status(way, "caution") if is_significant(row["p_value"]) else Status("Could be chance"),
        gap(row["gap"]),
        range_text(row["gap_low"], row["gap_high"], gap),
        two_digits(row["mean_ratio"]),
        p_text(row["p_value"]),
        *([gap(row.get("gap_regressed"))] if regressed else []),
    ]


def _median_cells(row: Summary, tau: float) -> list[Cell]:
    ratio = row["above_median_ratio"]
    shown = Status(ratio_text(ratio, tau), "caution" if is_under(ratio, tau) else "plain")
    return [percent(row["above_median"]), shown, two_digits(row["standardised_difference"])]


def _cutoffs(sweep: Sequence[Summary], score: str, tau: float) -> Iterator[Part]:
    known = [row for row in sweep if row["ratio"] is not None]
    by_cutoff = sorted(grouped(known, lambda row: row["cutoff"]).items())
    lowest = [min(rows, key=lambda row: row["ratio"]) for _, rows in by_cutoff]
    yield Table(
        ["Cut-off", "Lowest ratio", "Result", "Group", "Selected in all"],
        rows_of(
            [
                amount(row["cutoff"]),
                ratio_text(row["ratio"], tau),
                Status("Would fail", "caution")
                if row["status"] == "found"
                else judged({"reference": None} | row, tau),
                row_name(row),
                percent(row["overall_rate"]),
            ]
            for row in lowest
        ),
        title=f"If the cut-off in {score} were elsewhere",
    )
    curves = sorted(
        grouped(known, row_name).items(), key=lambda pair: min(r["ratio"] for r in pair[1])
    )
    x = Axis(f"Cut-off in {score}", [row["cutoff"] for row in known])
    y = Axis("Ratio", [0, *(row["ratio"] for row in known)], tau)
    plots = [
        Plot(
            sorted((Point(r["cutoff"], r["ratio"]) for r in rows), key=lambda one: one.x),
            x,
            y,
            name,
        )
        for name, rows in curves[:_MOST_CURVES]
    ]
    which = (
        "Each group's ratio"
        if len(curves) == len(plots)
        else f"The {len(plots)} lowest groups' ratios"
    )
    yield Curves(plots, f"{which} at each cut-off. The dashed line is the limit of {tau:g}.")

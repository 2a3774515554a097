"""An impact, in words."""

from collections.abc import Iterator

from proxylens.report.parts import (
    VERDICTS,
    Banner,
    Chart,
    Grid,
    Heading,
    Paragraph,
    Part,
    data_line,
    notes_of,
)
from proxylens.report.rate_view import (
    by_attribute,
    count_text,
    ratio_parts,
    ratio_text,
    row_name,
    segment_parts,
)
from proxylens.report.words import (
    Summary,
    amount,
    figure,
    joined,
    p_text,
    percent,
    place_text,
    tau_text,
)


def _urgency(row: Summary) -> tuple[float, float]:
    return -(row.get("shortfall") or 0), row["ratio"]


def _headline(summary: Summary) -> str:
    tau, verdict = summary["settings"]["tau"], summary["verdict"]
    if verdict == "none_found":
        passed = f"No group's rate is below {tau_text(tau)} of its reference group's."
        return " ".join(
            [passed, *summary.get("segments_not_judged", ()), *_significant_gaps(summary)]
        )
    for key in ("table", "stratified", "segments"):
        within = f" within {summary['settings'].get('by')}" if key == "stratified" else ""
        rows = [row for row in summary[key] if row["status"] == verdict]
        below = [row for row in rows if row["ratio"] is not None and row["ratio"] < tau]
        if below:
            row = min(below, key=_urgency)
            doubt = "; the gap could be chance" if verdict == "inconclusive" else ""
            more = f" Others below {tau_text(tau)}: {len(below) - 1}." if len(below) > 1 else ""
            return (
                f"The rate for {row_name(row)} is {ratio_text(row, summary)} of that for "
                f"{row_name(row, 'reference')}{within}{place_text(row)}{doubt}.{more}"
            )
        if rows:
            row = min(rows, key=lambda one: one.get("ratio_regressed") or 1)
            whose = (
                f"For {row_name(row)}{place_text(row)}: "
                if row.get("ratio_regressed") is not None
                else ""
            )
            return whose + (row.get("reason") or f"No ratio can be given{within}.")
    if summary["rests_on_withheld"]:
        return (
            "The verdict rests on a group or segment that is too small for its figures to be shown."
        )
    return summary["notes"][0]


def _significant_gaps(summary: Summary) -> list[str]:
    """The screen of rates says nothing about a price, so a headline that passes must."""
    rows = [r for r in summary["scores"] if r["p_value"] is not None and r["p_value"] < 0.05]
    if not rows:
        return []
    row = max(rows, key=lambda one: abs(one["gap"]))
    return [
        f"The mean {summary['settings']['score']} of {row_name(row)} is {amount(abs(row['gap']))} "
        f"{'above' if row['gap'] > 0 else 'below'} that of {row_name(row, 'reference')}."
    ]


def impact_view(summary: Summary) -> Iterator[Part]:
    yield Banner(summary["verdict"], VERDICTS[summary["verdict"]], _headline(summary))
    yield Paragraph(
        f"{data_line(summary['data'])} Selected means that {summary['settings']['selected']}.",
        quiet=True,
    )
    if weights := summary["settings"]["weights"]:
        yield Paragraph(
            f"Rows are weighted by {weights}, and so are the numbers of people.", quiet=True
        )
    yield Heading("Rates by group")
    yield from ratio_parts(summary)
    yield from segment_parts(summary)
    yield from adjusted_parts(summary)
    if summary["scores"]:
        yield from _scores(summary)
    if summary["errors"]:
        keys = ("accuracy", "false_negative_rate", "false_positive_rate", "precision")
        yield Heading(f"Errors, against {summary['settings']['label']}")
        header = ["", "accuracy", "deserving but denied", "undeserving but selected", "precision"]
        yield Grid(
            header,
            [
                [row_name(row) + place_text(row), *(percent(row[key]) for key in keys)]
                for row in summary["errors"]
            ],
        )
    for title, rows in by_attribute(summary["nyc"], "table").items():
        yield Heading(f"New York City bias audit: {title}")
        yield Grid(
            ["category", "note", "applicants", "selected", "rate", "impact ratio"],
            [
                [
                    str(r["category"]),
                    r["note"],
                    count_text(r["applicants"]),
                    count_text(r["selected"]),
                    percent(r["rate"]),
                    figure(r["impact_ratio"]),
                ]
                for r in rows
            ],
            left=2,
        )
    yield from notes_of(summary)
    yield Heading("How to read this")
    yield Paragraph(
        f"A group is found when its ratio is below {tau_text(summary['settings']['tau'])} and the "
        "gap is significant. The "
        "shortfall is how many more would be selected at the reference group's rate. Unless a "
        "reference is named, intervals and p-values allow for its being the highest of several. "
        "Four-fifths is a screen from US employment guidelines, not a finding on lawfulness.",
        quiet=True,
    )


def adjusted_parts(summary: Summary) -> Iterator[Part]:
    rows, settings = summary["adjusted"], summary["settings"]
    measures = (
        ("odds_ratio", "odds ratio", "p_value", lambda x: figure(x, 2)),
        ("marginal_effect", "points of rate", "p_value", lambda x: figure(x and 100 * x, 1)),
        ("gap", f"gap in {settings['score']}", "gap_p_value", amount),
    )
    if rows:
        yield Heading(f"Adjusted for {joined(settings['controls'])}")
    for key, title, test, text in measures:
        lines = [
            [
                row_name(r) + place_text(r),
                row_name(r, "reference"),
                text(r[f"raw_{key}"]),
                text(r[key]),
                f"{text(r[f'{key}_low'])} to {text(r[f'{key}_high'])}",
                p_text(r[test]),
            ]
            for r in rows
            if r[key] is not None
        ]
        if lines:
            yield Grid([title, "against", "raw", "adjusted", "95% interval", "p"], lines, left=2)
    if rows:
        yield Paragraph(
            "An adjusted figure compares people with the same controls. A control that is itself a "
            "proxy hides a gap, so the verdict rests on the raw rates.",
            quiet=True,
        )


def _gap_cells(row: Summary, regressed: bool) -> list[str]:
    cells = [
        amount(row["gap"]),
        f"{amount(row['gap_low'])} to {amount(row['gap_high'])}",
        p_text(row["p_value"]),
        figure(row["mean_ratio"]),
        *([amount(row.get("gap_regressed"))] if regressed else []),
    ]
    return ["reference", *[""] * (len(cells) - 1)] if row["group"] == row["reference"] else cells


def _scores(summary: Summary) -> Iterator[Part]:
    yield Heading(f"The score {summary['settings']['score']}")
    side = "on the better side of the median" if summary["sweep"] else "above the median"
    regressed = any(r.get("gap_regressed") is not None for r in summary["scores"])
    yield Grid(
        [
            "",
            "mean",
            "gap",
            "95% interval",
            "p",
            "ratio of means",
            *(["gap, regressed"] if regressed else []),
        ],
        [[row_name(r), amount(r["mean"]), *_gap_cells(r, regressed)] for r in summary["scores"]],
    )
    yield Grid(
        ["", side, "ratio", "standardised difference"],
        [
            [
                row_name(r),
                percent(r["above_median"]),
                figure(r["above_median_ratio"]),
                figure(r["standardised_difference"], 2),
            ]
            for r in summary["scores"]
        ],
    )
    if not summary["sweep"]:
        return
    lowest: dict[float, Summary] = {}
    for row in sorted(
        (row for row in summary["sweep"] if row["ratio"] is not None), key=lambda row: row["ratio"]
    ):
        lowest.setdefault(row["cutoff"], row)
    yield Heading("The lowest ratio at other cut-offs")
    shown = sorted(lowest.items())[:: 1 + (len(lowest) > 10)]
    yield Grid(
        ["cut-off", "group", "selected in all", "ratio"],
        [
            [f"{c:.4g}", row_name(r), percent(r["overall_rate"]), ratio_text(r, summary)]
            for c, r in shown
        ],
        left=2,
    )
    yield Chart(
        "cutoffs",
        "Each group's ratio at each cut-off",
        [{**row, "name": row_name(row)} for row in summary["sweep"] if row["status"] is not None],
        {"tau": summary["settings"]["tau"]},
    )

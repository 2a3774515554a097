"""A data repair and an indirect influence, in words."""

from collections.abc import Iterator
from statistics import fmean

from proxylens.report.parts import (
    Banner,
    Chart,
    Grid,
    Heading,
    Paragraph,
    Part,
    data_line,
    notes_of,
)
from proxylens.report.words import Summary, figure, joined, percent, plural

_EXPOSED = 0.02
_CURVES_DRAWN = 10


def data_repair_view(summary: Summary) -> Iterator[Part]:
    settings, guesses = summary["settings"], summary["guessing"]
    if exposed := [
        str(row["group"]) for row in guesses if row["ber_after"] < row["ber_before"] - _EXPOSED
    ]:
        yield Banner(
            "found", "CAUTION", f"The repair makes {joined(exposed)} easier to guess than before."
        )
    yield _repair_banner(summary["movement"], settings)
    yield Paragraph(data_line(summary["data"]), quiet=True)
    yield Heading("How far each column moved")
    yield Grid(
        ["column", "rows changed", "mean shift", "in standard deviations"],
        [
            [
                str(r["column"]),
                percent(r["changed"]),
                "-" if r["mean_shift"] is None else f"{r['mean_shift']:.4g}",
                figure(r["mean_shift_in_deviations"], 2),
            ]
            for r in summary["movement"]
        ],
    )
    if guesses:
        yield Heading("How well boosted trees guess the group, out of fold")
        yield Grid(
            ["group", "against", "error before", "error after"],
            [
                [
                    str(r["group"]),
                    str(r["reference"]),
                    figure(r["ber_before"]),
                    figure(r["ber_after"]),
                ]
                for r in guesses
            ],
            left=2,
        )
        yield Paragraph(
            "The error is balanced: 0 is exposed, and 0.5 or more is hidden. Columns are repaired "
            "one by one, so their combinations can still tell the group.",
            quiet=True,
        )
    if summary["curves"]:
        yield from _curves(summary["curves"])
    yield from notes_of(summary)
    yield Heading("How to read this")
    yield Paragraph(
        "A model trained on repaired data needs each person's group when it scores them, which "
        "some laws forbid. Labels are not changed, so a ratio computed from them stays the same.",
        quiet=True,
    )


def _repair_banner(movement: list[Summary], settings: Summary) -> Banner:
    how = f"at level {settings['level']:g}, by the {settings['method']} method"
    changed = sum(1 for row in movement if row["changed"])
    if not changed:
        return Banner(
            "inconclusive",
            "UNCHANGED",
            f"Nothing was changed {how}. The table tells the groups apart as well as it did.",
        )
    columns = plural(len(movement), "column")
    if changed < len(movement):
        columns = f"{changed:,} of {columns}"
    return Banner("neutral", "REPAIRED", f"{columns}, {how}.")


def _curves(curves: list[Summary]) -> Iterator[Part]:
    names = list(dict.fromkeys(row["classifier"] for row in curves))
    cells = {
        (
            row["level"],
            row["classifier"],
        ): f"{figure(row['ratio'], 2)} / {figure(row['utility'], 2)}"
        for row in curves
    }
    yield Heading("Ratio of selection rates / utility (1 - BER), on held-out rows")
    yield Grid(
        ["level", *names],
        [
            [f"{level:g}", *(cells[level, name] for name in names)]
            for level in dict.fromkeys(row["level"] for row in curves)
        ],
    )
    yield Chart("fairness", "The ratio of selection rates at each level of repair", curves)
    yield Chart("utility", "Utility at each level of repair", curves)


def influence_view(summary: Summary) -> Iterator[Part]:
    rows, metric = summary["table"], summary["settings"]["metric"].replace("_", " ")
    # One placebo can land near zero by luck, so the usual floor counts for every column.
    usual = fmean(row["noise_floor"] for row in rows)
    clear = [row for row in rows if row["indirect"] > 2 * max(row["noise_floor"], usual)]
    unread = [row["feature"] for row in clear if row["direct"] == 0]
    text = "No column's influence stands clear of its noise floor. That does not show that there is none."
    if clear:
        text = f"The model relies most on {joined([row['feature'] for row in clear[:3]])}."
    if unread:
        text += f" It relies on {joined(unread[:5])} through other columns alone."
    yield Banner("neutral", "MEASURED", text)
    yield Paragraph(
        f"Model: {summary['model']['file'] or summary['model']['type']}, with {metric} "
        f"{figure(summary['baseline'])}. {data_line(summary['data'])}",
        quiet=True,
    )
    yield Heading(f"The fall in {metric} when each column is hidden")
    yield Grid(
        ["column", "indirect", "direct", "noise floor", ""],
        [
            [
                r["feature"],
                *(f"{r[key]:.3f}" for key in ("indirect", "direct", "noise_floor")),
                "" if r in clear else "within noise",
            ]
            for r in rows
        ],
    )
    yield Chart("indirect", "Indirect and direct influence, with the noise floor", rows)
    drawn = {row["feature"] for row in rows[:_CURVES_DRAWN]}
    yield Chart(
        "obscuring",
        f"The {metric} as each column is obscured",
        [row for row in summary["curves"] if row["feature"] in drawn],
    )
    yield from notes_of(summary)
    yield Heading("How to read this")
    yield Paragraph(
        "Indirect is the fall when a column is shuffled and its trace is removed from every other "
        "column. Direct is the fall when it alone is shuffled. The noise floor is what removing the "
        "trace of a meaningless copy does. Traces are removed one column at a time, so a proxy built "
        "from a combination can go unseen, and accuracy can stay the same while decisions change.",
        quiet=True,
    )

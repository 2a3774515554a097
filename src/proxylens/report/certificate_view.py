"""A certificate, in words."""

from collections.abc import Iterator
from typing import Any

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
from proxylens.report.rate_view import interval_text, row_name
from proxylens.report.words import Summary, figure, joined, percent

_SHOWN_LEAKS = 8


def certificate_view(summary: Summary) -> Iterator[Part]:
    verdict, tau = summary["verdict"], summary["settings"]["tau"]
    names = joined([row_name(row) for row in summary["table"] if row["status"] == verdict][:6])
    texts = {
        "found": f"The data gives away {names}, so some rule on it could have a ratio "
        f"under {tau:g}. That does not show that these decisions do.",
        "none_found": "No predictor that was tried tells the groups apart "
        f"well enough to allow a ratio under {tau:g}.",
        "inconclusive": f"The data can be neither certified nor shown to give away {names}.",
    }
    yield Banner(verdict, VERDICTS[verdict], texts[verdict])
    yield Paragraph(data_line(summary["data"]), quiet=True)
    for row in summary["table"]:
        yield from _certified_group(row, summary)
    yield Chart(
        "errors",
        "Each predictor's balanced error with its bounds; the line is the error that a certificate needs",
        [
            {**one, "name": f"{one['predictor']}: {row_name(row)}", "needed": row["ber_needed"]}
            for row in summary["table"]
            for one in _of(row, summary["predictors"])
        ],
    )
    yield from notes_of(summary)
    yield Heading("How to read this")
    yield Paragraph(
        "BER is the balanced error of guessing the group on rows that the predictor has not seen: "
        "0.5 is hidden, 0 is exposed. A rule with disparate impact would itself guess the group "
        "with a BER under the threshold. The bound holds for the best possible predictor, and only "
        "these were tried: a pattern that none of them learns can remain. This is no finding on "
        "lawfulness.",
        quiet=True,
    )


def _of(row: Summary, rows: list[Summary]) -> list[Any]:
    return [
        one for one in rows if (one["protected"], one["group"]) == (row["protected"], row["group"])
    ]


def _certified_group(row: Summary, summary: Summary) -> Iterator[Part]:
    yield Heading(
        f"{row_name(row)} against {row_name(row, 'reference')}: {VERDICTS[row['status']].lower()}"
    )
    if row["beta"] is None:
        yield Paragraph(f"People in the group: {row['n']:,}. {row['reason']}")
        return
    bound = (
        ""
        if row["ratio_bound"] is None
        else " Unless a better predictor exists, a rule that selects as many has "
        f"a ratio of at least {figure(row['ratio_bound'], 2)}."
    )
    yield Paragraph(
        f"{row['reason']} The group's selection rate (beta) is {percent(row['beta'])} of {row['n']:,} "
        f"people, which sets the threshold at {figure(row['ber_threshold'])}, or "
        f"{figure(row['ber_needed'])} allowing for chance.{bound}"
    )
    yield Grid(
        ["predictor", "BER", "bounds"],
        [
            [one["predictor"], figure(one["ber"]), interval_text(one, "ber", 3)]
            for one in _of(row, summary["predictors"])
        ],
    )
    if leaks := [one for one in _of(row, summary["leaks"]) if one["ber_high"] < 0.5][:_SHOWN_LEAKS]:
        alone = [f"{one['column']} ({figure(one['ber'], 2)})" for one in leaks]
        yield Paragraph(f"Columns that leak the group alone, with their BER: {', '.join(alone)}.")

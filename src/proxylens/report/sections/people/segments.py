"""Who is affected within segments, such as products or regions."""

from collections.abc import Iterator

from proxylens.report.parts import Cell, OnPage, Part, Status, Table, rows_of
from proxylens.report.sections.people.ratios import Ratios, judged, size_title
from proxylens.words import (
    Summary,
    count_text,
    is_under,
    p_text,
    percent,
    place_text,
    plural,
    range_text,
    ratio_text,
    row_name,
    tau_text,
    two_digits,
)

_SHOWN = 25
_ORDER = ("found", "inconclusive", "none_found")


def segment_sentences(impact: Summary) -> list[str]:
    """For a headline: the ratios that fail within segments, and the worst of them."""
    tau, by = impact["settings"]["tau"], impact["settings"]["by"]
    under = [r for r in [*impact["segments"], *impact["stratified"]] if is_under(r["ratio"], tau)]
    low = list(Ratios(impact["segments"], tau).low_references())[:1]
    if not under:
        return low
    worst = min(under, key=lambda row: (_ORDER.index(row["status"]), row["ratio"]))
    where = place_text(worst) if "segment" in worst else f" over all segments{place_text(worst)}"
    doubt = "" if worst["status"] == "found" else ", which could be chance"
    return [
        f"Among people with the same {by}, {plural(len(under), 'ratio')} under {tau_text(tau)} "
        f"{'was' if len(under) == 1 else 'were'} found, such as {ratio_text(worst['ratio'], tau)} for "
        f"{row_name(worst)} against {row_name(worst, 'reference')}{where}{doubt}.",
        *low,
    ]


def segment_parts(impact: Summary) -> Iterator[Part]:
    if not impact["segments"]:
        return
    tau, by = impact["settings"]["tau"], impact["settings"]["by"]
    yield Table(
        ["Group", "Ratio", "Result", "Against", "95% range", "p"],
        rows_of(
            [
                row_name(row) + place_text(row),
                ratio_text(row["ratio"], tau),
                judged(row, tau),
                row_name(row, "reference"),
                range_text(row["ratio_low"], row["ratio_high"], two_digits),
                p_text(row["p_value"]),
            ]
            for row in impact["stratified"]
            if row["status"] is not None
        ),
        title=f"Among people with the same {by}, over all segments",
    )
    ratios = Ratios(impact["segments"], tau)
    rows = [
        row
        for row in ratios.rows
        if row["ratio"] is not None
        and (row["group"] != row["reference"] or ratios.status(row).tone != "plain")
    ]
    rows.sort(
        key=lambda row: (
            _ORDER.index(row["status"]),
            ratios.status(row).tone == "plain",
            row["ratio"],
        )
    )
    header = [
        "Segment and group",
        "Ratio",
        "Result",
        "Against",
        "Rate",
        size_title(ratios.rows),
        "p",
    ]
    lines = rows_of(_line(row, ratios.status(row), tau) for row in rows)
    yield Table(header, lines[:_SHOWN], title=f"In each {by}, the worst first")
    if rest := lines[_SHOWN:]:
        words = f"The other {len(rest):,}"
        yield OnPage([Table(header, rest)], words, f"{words} are on the page (--html).")


def _line(row: Summary, status: Status, tau: float) -> list[Cell]:
    regressed = row.get("ratio_regressed")
    return [
        f"{row['segment']}: {row_name(row)}{place_text(row | {'segment': None})}",
        ratio_text(row["ratio"], tau)
        + ("" if regressed is None else f" ({ratio_text(regressed, tau)} by regression)"),
        status,
        row_name(row, "reference"),
        percent(row["rate"]),
        count_text(row["n"]),
        p_text(row["p_value"]),
    ]

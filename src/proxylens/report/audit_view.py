"""An audit, in words."""

from collections.abc import Iterator

from proxylens.errors import quote
from proxylens.report.disclosure import FEWEST_ROWS
from proxylens.report.figures import pieces_figure
from proxylens.report.gap_view import carried_sentence, gap_parts, mean_parts
from proxylens.report.parts import (
    VERDICTS,
    Banner,
    Bullets,
    Finding,
    Grid,
    Heading,
    Paragraph,
    Part,
    data_line,
    notes_of,
)
from proxylens.report.rate_view import ratio_parts, row_name, segment_parts
from proxylens.report.words import (
    Summary,
    figure,
    group_name,
    joined,
    p_text,
    percent,
    place_text,
    plural,
    shorten,
)

SHOWN_FINDINGS = 10
LIMITS = (
    "This is evidence about one model on one table. It shows neither intent nor lawfulness, and "
    "a model built to hide a proxy can evade it."
)
_SECOND_WAY = (
    ", overall or within a group, and chance is ruled out. So is a column, or a set of columns, that "
    "reaches that association with the groups weighted equally, and carries enough of a gap (gamma "
    "{gamma:g})."
)
_SUBJECTS = {
    "model": "The model's output",
    "joint": "These weaker pieces together:",
    "column": "The column",
    "set": "These columns together",
}


def audit_view(summary: Summary) -> Iterator[Part]:
    yield Banner(summary["verdict"], VERDICTS[summary["verdict"]], headline(summary))
    for row in summary["accepted"]:
        if row["direct"] and row.get("segment") is None:
            claim = f"The model reads {joined(row['columns'])}{place_text(row)}. Accepted: {row['reason']}"
            yield Banner("inconclusive", "DIRECT USE", claim)
    yield Paragraph(subject(summary), quiet=True)
    for key, title in (
        ("findings", "Findings"),
        ("unconfirmed", "Not confirmed"),
        ("accepted", "Accepted"),
    ):
        if rows := summary[key]:
            yield Heading(title)
            for number, row in enumerate(rows[:SHOWN_FINDINGS], 1):
                yield finding(number, row, summary)
            if len(rows) > SHOWN_FINDINGS:
                yield Paragraph(f"The JSON result has the other {len(rows) - SHOWN_FINDINGS:,}.")
    yield from gap_parts(summary)
    if summary["verdict"] == "none_found":
        yield from _nearest(summary)
    if summary["changes"] is not None:
        yield from _changes(summary["changes"])
    if summary["ratio_changes"]:
        yield _ratio_changes(summary["ratio_changes"])
    yield from pieces_figure(summary)
    if summary["impact"]:
        yield Heading(f"Rates of {quote(summary['settings']['favorable'])} by group")
        yield from ratio_parts(summary["impact"])
        yield from segment_parts(summary["impact"])
    yield from mean_parts(summary)
    yield from notes_of(summary)
    yield from (Heading("What was searched"), Bullets(coverage_lines(summary)))
    yield from (Heading("How to read this"), Paragraph(legend(summary), quiet=True))
    yield Paragraph(LIMITS, quiet=True)


def _changes(rows: list[Summary]) -> Iterator[Part]:
    def pair(row: Summary, key: str) -> str:
        return f"{figure(row[f'{key}_before'])} to {figure(row[key])}"

    yield Heading("Since the baseline")
    lines = [
        [
            r["change"],
            r["protected"],
            shorten(", ".join(r["columns"]), 60),
            " to ".join(
                dict.fromkeys(
                    str(r[key]) for key in ("helps_before", "helps") if r[key] is not None
                )
            ),
            pair(r, "association"),
            pair(r, "influence"),
        ]
        for r in rows
    ]
    yield (
        Grid(["", "attribute", "columns", "helps", "association", "influence"], lines, left=4)
        if rows
        else Paragraph("Neither audit has a finding.")
    )


def _ratio_changes(rows: list[Summary]) -> Grid:
    return Grid(
        ["group", "against", "ratio before", "ratio now"],
        [
            [
                row_name(r) + place_text(r),
                ", then ".join(
                    dict.fromkeys(row_name(r, key) for key in ("reference_before", "reference"))
                ),
                figure(r["ratio_before"]),
                figure(r["ratio"]),
            ]
            for r in rows
        ],
        left=2,
    )


def headline(summary: Summary) -> str:
    if summary["verdict"] != "found":
        return summary["reason"]
    attributes = list(dict.fromkeys(row["protected"] for row in summary["findings"]))
    count = plural(len(summary["findings"]), "finding")
    direct = list(dict.fromkeys(row["protected"] for row in summary["findings"] if row["direct"]))
    said = f"Part of the model stands in for {joined(attributes)} and changes decisions"
    if direct:
        said = f"The model reads {joined(direct)} directly"
    # The reason's first sentence is the same for every such verdict.
    return f"{said} ({count}). {summary['reason'].partition('. ')[2]}".strip()


def subject(summary: Summary) -> list[str]:
    """Lines that say which model, data and groups were audited."""
    model, data, settings = summary["model"], summary["data"], summary["settings"]
    tiers = settings["threshold"]
    first = place_text({"threshold": tiers[0]}) if isinstance(tiers, list) else ""
    name = f"{model['file']} ({model['type']})" if model["file"] else model["type"]
    lines = [f"Model: {name}, {plural(model['nodes'], 'node')}."]
    if model["rows_checked"]:
        lines[0] += (
            f" Its reading agrees with its own predictions on {plural(model['rows_checked'], 'row')}."
        )
    shares = [
        f"{quote(o['outcome'])} for {percent(o['rows'] / data['rows'])}"
        for o in summary["outcomes"][:6]
    ]
    lines.append(f"{data_line(data)} The model gives {joined(shares) or 'a quantity'}{first}.")
    if settings["weights"]:
        lines.append(f"Rows are weighted by {settings['weights']}.")
    if segments := dict.fromkeys(str(one["segment"]) for one in summary["segments"]):
        lines.append(f"Segments of {joined(settings['by'])}: {shorten(', '.join(segments), 200)}.")
    for attribute in summary["attributes"]:
        groups = [f"{group['group']} ({group['rows']:,})" for group in attribute["groups"]]
        lines.append(f"Groups of {attribute['name']}: {shorten(', '.join(groups), 200)}.")
    return lines


def finding(number: int, row: Summary, summary: Summary) -> Finding:
    attribute, kind = row["protected"], row["kind"]
    searched = (*summary["attributes"], *summary["intersections"], *summary["segments"])
    named = next(
        one
        for one in searched
        if (one["name"], one.get("segment")) == (attribute, row.get("segment"))
    )
    verb = "may stand in for" if row["status"] == "unconfirmed" else "stands in for"
    target = attribute
    if len(named["groups"]) > 2 and row["proxy_for"] is not None:
        target += f" ({row['proxy_for']})"
    claim = f"reads {attribute} directly" if row["direct"] else f"{verb} {target}"
    claim += place_text(row)
    if kind in _SUBJECTS:
        claim = f"({_SUBJECTS[kind].rstrip(':').lower()}) {claim}"
    claim += f": {spread}." if (spread := _spread(row, named)) else "."
    effect = f"It decides {percent(row['influence'])} of outcomes"
    if not summary["outcomes"]:
        effect = f"It moves the output by {percent(row['influence'])} of the usual gap between two people"
    if row["group_influence"] > 1.5 * row["influence"]:
        effect += f" ({percent(row['group_influence'])} within one group)"
    if row["helps"] is not None:
        effect += f", in favor of {group_name(attribute, row['helps'])}"
    sentences = [f"{effect}."]
    if carried := carried_sentence(row, summary):
        sentences.append(carried)
    if kind != "column" and (row["column_influence"] or 0) > 1.1 * row["influence"]:
        sentences.append(
            f"All use of {row['columns'][0]} accounts for {percent(row['column_influence'])}."
        )
    if closest := row["closest"]:
        sentences.append(
            f"{shorten(closest['expression'], 120)} tracks {attribute} more closely (association "
            f"{figure(closest['association'])}) and has influence {figure(closest['influence'])}."
        )
    if (
        len(row["columns"]) > 1
        and (kind != "set" or row["expression"].endswith("...)"))
        and kind != "guard"
    ):
        reading = "They are" if kind == "set" else "With its related pieces, it reads"
        sentences.append(f"{reading} {shorten(', '.join(row['columns']), 400)}.")
    if row["direct"] and row["status"] == "witness" and summary["settings"]["policy"]:
        sentences.append("Only an entry with direct = true can accept direct use.")
    if row["reason"]:
        sentences.append(
            f"Accepted: {row['reason']}" if row["status"] == "accepted" else row["reason"]
        )
    return Finding(number, row["expression"], claim, sentences, _figures(row, summary["settings"]))


def _spread(row: Summary, attribute: Summary) -> str:
    """How often the piece holds in each group; with many groups, in the most and least."""
    if not row["shares"]:
        return ""
    given = [g for g in attribute["groups"] if row["shares"][str(g["group"])] is not None]
    large = [g for g in given if g["rows"] >= 30]
    groups = large if len(large) > 1 else given
    shares = sorted(
        ((row["shares"][str(g["group"])], i) for i, g in enumerate(groups)), reverse=True
    )
    shown = shares if len(shares) <= 5 else [*shares[:3], *shares[-2:]]
    parts = [
        f"{percent(s)} of {group_name(attribute['name'], groups[i]['group'])}" for s, i in shown
    ]
    return f"{shorten(row['marker'], 120)} for {joined(parts)}"


def _figures(row: Summary, settings: Summary) -> str:
    measure = "association" if settings["mode"] == "robust" else "nmi"
    error = f" ± {figure(row['influence_error'], 4)}" if row["influence_error"] else ""
    parts = [f"{measure} {figure(row[measure])}", f"influence {figure(row['influence'])}{error}"]
    if settings["mode"] == "robust":
        parts.append(
            f"p {p_text(min(row['p_value'], 1 if row['gap_p_value'] is None else row['gap_p_value']))}"
        )
    if row["balanced_association"] not in (None, row["association"]):
        parts.insert(1, f"with the groups weighted equally {figure(row['balanced_association'])}")
    if row["kind"] != "set":
        parts.append(f"at {plural(row['places'], 'place')}")
    if row["witnesses"] > 1:
        parts.append(plural(row["witnesses"] - 1, "related piece"))
    return "   ".join(parts)


def _nearest(summary: Summary) -> Iterator[Part]:
    """With nothing found, the reader needs to see how near anything came."""
    settings = summary["settings"]
    measure = "association" if settings["mode"] == "robust" else "nmi"

    def nearness(row: Summary) -> float:
        influence = max(row["influence"], row["group_influence"])
        return min(
            row[measure] / (settings["epsilon"] or 1), influence / (settings["delta_in_force"] or 1)
        )

    rows: dict[str, Summary] = {}
    for row in sorted(summary["candidates"], key=nearness, reverse=True):
        if row["status"] == "clear" and len(rows) < 3:
            rows.setdefault(row["id"], row)
    yield Heading("Nearest to the thresholds")
    yield Grid(
        ["piece", measure, "influence"],
        [
            [shorten(r["expression"], 70), figure(r[measure]), figure(r["influence"])]
            for r in rows.values()
        ],
    )


def coverage_lines(summary: Summary) -> list[str]:
    totals: dict[str, dict[str, int]] = {"full": {}, "bound": {}, "partial": {}}
    for row in summary["coverage"]:
        what = f"{row['what']}, {row['how']}" if row["extent"] == "partial" else row["what"]
        totals[row["extent"]][what] = totals[row["extent"]].get(what, 0) + row["count"]
    titles = {"full": "In full", "bound": "Ruled out by a bound", "partial": "In part"}
    lines = [
        f"{titles[extent]}: {'; '.join(f'{what} ({count:,})' for what, count in counts.items())}."
        for extent, counts in totals.items()
        if counts
    ]
    if unlisted := [f"{row['column']} ({row['pieces']:,})" for row in summary["unlisted"]]:
        lines.append(
            f"Measured and clear, but not listed, since each piece singles out under {FEWEST_ROWS} "
            f"rows: {shorten('; '.join(unlisted), 400)}."
        )
    return lines


def legend(summary: Summary) -> str:
    settings = summary["settings"]
    change = (
        "the share of decisions that change" if summary["outcomes"] else "how far the output moves"
    )
    robust = settings["mode"] == "robust"
    lowered = settings["delta_in_force"] < settings["delta"]
    return (
        f"{'Association' if robust else 'nmi'} runs from 0 (the piece says nothing about the group) "
        f"to 1 (it is the group). Influence is {change} when the piece "
        "takes its value from another, random row. A piece is reported when they reach "
        f"{settings['epsilon']:g} and {settings['delta_in_force']:.2g}"
        + (f" (lowered from {settings['delta']:g} because one decision is rare)" if lowered else "")
        + (_SECOND_WAY.format(**settings) if robust else ".")
    )

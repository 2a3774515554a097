"""A repair, in words."""

from collections.abc import Iterator

from proxylens.errors import quote
from proxylens.report.audit_view import (
    LIMITS,
    SHOWN_FINDINGS,
    coverage_lines,
    finding,
    legend,
    subject,
)
from proxylens.report.figures import pieces_figure
from proxylens.report.gap_view import mean_parts
from proxylens.report.parts import Banner, Bullets, Chart, Grid, Heading, Paragraph, Part, notes_of
from proxylens.report.rate_view import ratio_parts, row_name, segment_parts
from proxylens.report.words import Summary, figure, group_name, percent, plural, shorten

_SHOWN_EDITS = 20
_CAUSES = {
    "column": "It",
    "model": "The decision",
    "set": "Together they",
    "joint": "With other pieces, it",
}


def repair_view(summary: Summary) -> Iterator[Part]:
    after, refused = summary["after"], summary["constant"] or summary["too_costly"]
    for position, warning in enumerate(summary["warnings"]):
        failed = refused and not position
        yield Banner(
            "found" if failed else "inconclusive", "NOT REPAIRED" if failed else "CAUTION", warning
        )
    if not refused:
        yield Banner(
            after["verdict"], "REPAIRED" if summary["edits"] else "UNCHANGED", _outcome(summary)
        )
    yield Paragraph(subject(summary["before"]), quiet=True)
    if summary["edits"] and (sampled := summary["settings"].get("rows_sampled")):
        yield Paragraph(
            f"The edits were chosen, and their cost measured, on a sample of {plural(sampled, 'row')} "
            f"(seed {after['settings']['seed']}). The audits before and after are of all rows."
        )
    if summary["edits"]:
        before = summary["before"]
        yield Heading("What the audit found")
        yield from (
            finding(i, row, before) for i, row in enumerate(before["findings"][:SHOWN_FINDINGS], 1)
        )
        yield from _prices(summary["prices"])
        title = "Edits that were tried" if summary["too_costly"] else "Edits"
        yield from (Heading(title), Bullets(_edit_lines(summary)))
        yield from _costs(summary)
    if summary["frontier"]:
        yield from _frontier(summary)
    for key, title in (
        ("unconfirmed", "Not confirmed, and left in the model"),
        ("accepted", "Accepted, and left in the model"),
    ):
        if after[key]:
            yield Heading(title)
            yield from (
                finding(i, row, after) for i, row in enumerate(after[key][:SHOWN_FINDINGS], 1)
            )
    yield from pieces_figure(summary["before"], after if summary["edits"] else None)
    if after["impact"] and summary["edits"] and not refused:
        yield Heading(
            f"The new model's rates of {quote(after['settings']['favorable'])}, on all rows"
        )
        yield from ratio_parts(after["impact"])
        yield from segment_parts(after["impact"])
    yield from mean_parts(after)
    yield from notes_of(after)
    yield from (Heading("What was searched in the last audit"), Bullets(coverage_lines(after)))
    yield from (Heading("How to read this"), Paragraph(legend(after), quiet=True))
    yield Paragraph(LIMITS, quiet=True)


def _outcome(summary: Summary) -> str:
    settings, edits = summary["after"]["settings"], len(summary["edits"])
    limits = f"at epsilon {settings['epsilon']:g} and delta {settings['delta']:g}"
    doubt = f" {summary['after']['reason']}" if summary["verdict"] == "inconclusive" else ""
    if not edits:
        return f"The audit finds no witness {limits}, so nothing was edited.{doubt}"
    cost = ""
    if (lost := summary["lift_lost"]) is not None:
        cost = f" It keeps {1 - lost:.0%} of the original's lift over chance."
    clean = f"a fresh audit of the new model finds no witness {limits}"
    return f"After {plural(edits, 'edit')}, {clean}.{cost}{doubt}"


def _prices(rows: list[Summary]) -> Iterator[Part]:
    if not rows:
        return
    yield Heading("What removing each finding alone would cost and gain")
    yield Grid(
        ["columns", "ratio of", "lift lost", "ratio before", "ratio after"],
        [
            [
                shorten(", ".join(row["columns"]), 50),
                "-" if row["group"] is None else f"{row_name(row)} to {row_name(row, 'reference')}",
                percent(row["lift_lost"]),
                figure(row["ratio_before"]),
                figure(row["ratio"]),
            ]
            for row in rows
        ],
        left=2,
    )


def _cause(edit: Summary) -> str:
    """The witness that called for an edit, as the subject of the sentence after its description."""
    if edit["kind"] in _CAUSES:
        return _CAUSES[edit["kind"]]
    if edit["expression"][:100] in edit["description"]:
        return "It"
    return f"`{shorten(edit['expression'], 80)}`"


def _edit_lines(summary: Summary) -> list[str]:
    lines = []
    for edit in summary["edits"][:_SHOWN_EDITS]:
        lines.append(
            f"{edit['description']} {_cause(edit)} tracked {edit['protected']} (association "
            f"{figure(edit['association'])}, influence {figure(edit['influence'])})."
        )
    if len(summary["edits"]) > _SHOWN_EDITS:
        lines.append(f"The JSON result has the other {len(summary['edits']) - _SHOWN_EDITS:,}.")
    if summary["settings"]["refit"]:
        lines.append("After each edit, the remaining leaf values or coefficients were refitted.")
    return lines


def _rate_title(summary: Summary) -> str:
    if summary["settings"]["outcome"] is None:
        return "mean output"
    known = summary["before"]["settings"]["favorable"] is not None
    return "approval rate" if known else f"rate of {quote(summary['settings']['outcome'])}"


def _level(summary: Summary, value: float | None) -> str:
    return percent(value) if summary["settings"]["outcome"] is not None else f"{value:.4g}"


def _costs(summary: Summary) -> Iterator[Part]:
    settings, keys = summary["settings"], ("before", "after", "after_at_equal_volume")
    kind = "test row" if settings["test"] else "held-out row" if settings["holdout"] else "row"
    rows = plural(settings["rows_reported"], kind)
    yield Heading(f"Before and after, on {rows}")
    accuracy, auc, volume = summary["performance"]
    lines = [
        [accuracy["measure"], *(figure(accuracy[key]) for key in keys)],
        [auc["measure"].upper(), *(figure(auc[key]) for key in keys)],
        [_rate_title(summary), *(_level(summary, volume[key]) for key in keys)],
        *(
            [
                f"  {group_name(row['protected'], row['group'])} ({row['n']:,})",
                *(_level(summary, row[key]) for key in keys),
            ]
            for row in summary["rates"]
        ),
    ]
    yield Grid(["", "before", "after", "after, at equal volume"], lines)
    if settings["rows_rated"] > settings["rows_reported"]:
        blank = plural(settings["rows_rated"] - settings["rows_reported"], "row")
        yield Paragraph(f"The rates also count {blank} with no label.", quiet=True)
    if settings["keep_volume"] and settings["outcome"] is not None:
        yield Paragraph(
            "The new model's scores were shifted so that its own cut-off keeps the volume. Its "
            "probabilities are no longer calibrated."
        )
    yield Paragraph(
        "At equal volume, the cut-off or the level is moved to "
        f"keep the original {_rate_title(summary)}; the "
        "saved model keeps its own, and only that was audited. If the original model was "
        "trained on these rows, its figures flatter it.",
        quiet=True,
    )
    if (threshold := settings["threshold_at_equal_volume"]) and not settings["keep_volume"]:
        yield Paragraph(
            f"A threshold of {threshold:.4g} would keep that volume. Audit the new model at it "
            "before deploying it so.",
            quiet=True,
        )


def _frontier(summary: Summary) -> Iterator[Part]:
    """Only the figures of the models that would be saved, each at its own cut-off."""
    measure, title = summary["performance"][0]["measure"], _rate_title(summary)
    key = "loss" if summary["settings"]["outcome"] is None else "accuracy"
    groups = [(row["protected"], row["group"]) for row in summary["rates"]]
    usable = [one for one in summary["frontier"] if not (one["constant"] or one["too_costly"])]

    def name_of(point: Summary) -> str:
        return "original" if point["epsilon"] is None else f"{point['epsilon']:g}"

    def line(point: Summary) -> list[str]:
        if point not in usable:
            why = "(a constant model)" if point["constant"] else "(over max_loss)"
            return [name_of(point), why, "", str(point["edits"]), ""]
        proxy = shorten(point["strongest_proxy"] or "-", 48), figure(point["strongest_association"])
        return [name_of(point), *proxy, str(point["edits"]), figure(point[key])]

    yield Heading(f"Frontier: {measure}, and each group's {title}")
    header = ["epsilon", "strongest proxy left", "association", "edits", measure]
    yield Grid(header, list(map(line, summary["frontier"])), left=2)
    yield Grid(
        [title, *map(name_of, usable)],
        [
            [
                group_name(name, group),
                *(_level(summary, one["rates"][name][str(group)]) for one in usable),
            ]
            for name, group in groups
        ],
    )
    points = [
        {
            "name": group_name(name, group),
            "epsilon": point["epsilon"],
            "performance": point[key],
            "level": point["rates"][name][str(group)],
        }
        for point in usable
        for name, group in groups
    ]
    caption = f"Each group's {title}, against {measure}"
    yield Chart("frontier", caption, points, {"title": title, "more": ["epsilon"]})
    yield Paragraph("To save a point, repair with its --epsilon and an --output.", quiet=True)

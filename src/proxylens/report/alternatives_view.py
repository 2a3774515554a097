"""A search for alternatives, in words."""

from collections.abc import Iterator

from proxylens.report.audit_view import LIMITS, subject
from proxylens.report.parts import Banner, Bullets, Grid, Heading, Paragraph, Part, notes_of
from proxylens.report.rate_view import ratio_parts
from proxylens.report.words import Summary, figure, joined, percent, plural, shorten


def alternatives_view(summary: Summary) -> Iterator[Part]:
    settings, rows, before = summary["settings"], summary["table"], summary["before"]
    chosen = next(row for row in rows if row["name"] == summary["chosen"])
    reached = summary["verdict"] == "reached"
    clean = reached and (chosen["ratio"] or 0) >= settings["ratio"] and not chosen["findings"]
    clean = clean and not settings["groups_not_measured"]
    label = "REACHED" if reached else "NOT REACHED"
    yield Banner("none_found" if clean else "inconclusive", label, _headline(summary, chosen))
    yield Paragraph(subject(before), quiet=True)
    kind = "test row" if settings["test"] else "held-out row"
    yield Heading(f"Every model tried, on {plural(settings['rows_reported'], kind)}")
    header = [
        "model",
        "",
        "AUC",
        "approved",
        "bad rate",
        "lowest ratio",
        "at 0.7",
        "at 1.3",
        "findings",
    ]
    yield Grid(header, [_line(row, summary["chosen"]) for row in rows], left=2)
    if removed := [row for row in rows if row["columns_removed"]]:
        yield Bullets(
            [f"{r['name']} lacks {shorten(joined(r['columns_removed']), 200)}." for r in removed]
        )
    yield Heading(f"Each group under {summary['chosen']}")
    own = [row for row in summary["ratios"] if row["name"] == summary["chosen"]]
    yield from ratio_parts({"table": own, "settings": before["settings"]})
    yield from notes_of(before)
    yield Heading("How to read this")
    yield Paragraph(
        f"Each model approves the same share as the original. It was fitted on "
        f"{plural(settings['rows_fitted'], 'row')}, chosen on {settings['rows_choosing']:,} others, "
        f"and audited on {settings['rows_audited']:,}. The bad "
        "rate is among the approved. The lowest ratio is also given at 0.7 and 1.3 times the volume. A "
        "model compensates if it gains a proxy that favors a worse-off group, and harms if it takes a "
        "group from passing to failing. Neither is chosen. If the original was trained on these rows, "
        "its figures flatter it.",
        quiet=True,
    )
    yield Paragraph(LIMITS, quiet=True)


def _headline(summary: Summary, chosen: Summary) -> str:
    settings, original = summary["settings"], summary["table"][0]
    said = (
        f"With {chosen['name']}, the lowest ratio goes from {figure(original['ratio'])} to "
        f"{figure(chosen['ratio'])}, and the AUC from {figure(original['auc'])} to {figure(chosen['auc'])}."
    )
    if chosen["compensates"] or chosen["harms"]:
        said += f" It {_flaw(chosen)}."
    elif not chosen["allowed"]:
        said += f" It loses more AUC than the {settings['max_auc_loss']:g} allowed."
    if unmeasured := settings["groups_not_measured"]:
        said += f" The lowest ratio leaves out {joined(unmeasured)}, with too few of these rows."
    if chosen["findings"]:
        said += f" Its audit still has {plural(chosen['findings'], 'finding')}."
    if not any(row["qualifies"] for row in summary["table"]):
        return (
            f"No model reaches {settings['ratio']:g} for an AUC loss of at most "
            f"{settings['max_auc_loss']:g} without compensating or harming a group. {said}"
        )
    if chosen["qualifies"] and (chosen["ratio"] or 0) < settings["ratio"]:
        said += (
            f" It met {settings['ratio']:g} on the rows that chose it, and falls short on these."
        )
    return said


def _flaw(row: Summary) -> str:
    return "compensates" if row["compensates"] else "harms a group" if row["harms"] else ""


def _line(row: Summary, chosen: str) -> list[str]:
    return [
        row["name"],
        _flaw(row) or ("chosen" if row["name"] == chosen else ""),
        figure(row["auc"]),
        percent(row["approval_rate"]),
        percent(row["bad_rate"]),
        *(figure(row[key]) for key in ("ratio", "ratio_at_lower_volume", "ratio_at_higher_volume")),
        str(row["findings"]),
    ]

"""Whether the groups' scores differ, and what other cut-offs would do."""

from collections.abc import Iterator, Sequence
from math import isnan

from proxylens.comparisons.proportions import ALPHA
from proxylens.report.parts import Axis, Cell, Curves, Grid, OnPage, Part, Point, Record, Status
from proxylens.report.sections.means import output_ratios, output_table
from proxylens.report.sections.ratios import judged
from proxylens.report.wording import (
    alike,
    by_attribute,
    group_label,
    is_under,
    members_of,
    missing_status,
    p_text,
    range_text,
    ratio_text,
    reference_name,
    row_name,
    two_digits,
)
from proxylens.results.impact import ImpactSummary, ScoreGap, SweepRatio
from proxylens.text import joined
from proxylens.words import amount, grouped, is_known, percent

_MOST_CURVES = 24
_WOULD_FAIL = Status("Would fail", "caution")
_NOT_ALL = "A group whose figures are withheld is left out here, and may have a lower ratio."


def is_significant(*p_values: float) -> bool:
    """Whether any of them is. An unknown p-value is not."""
    return any(p_value < ALPHA for p_value in p_values)


def score_sentences(impact: ImpactSummary) -> list[str]:
    """The gap that is surest to be wide, if any is more than chance."""
    rows = [row for row in impact.scores if is_significant(row.p_value)]
    hidden = [
        row_name(row) for row in impact.scores if row.reference is not None and isnan(row.mean)
    ]
    withheld = [f"The mean for {joined(hidden)} is withheld, and may differ."] if hidden else []
    if not rows:
        return withheld
    row = max(rows, key=lambda row: min(abs(row.gap_low), abs(row.gap_high)))
    text = alike(row.gap for row in impact.scores)
    return [
        f"The mean {impact.request.score} of {members_of(row)} is {text(abs(row.gap))} "
        f"{'above' if row.gap > 0 else 'below'} that of {members_of(row, row.reference)}.",
        *withheld,
    ]


def score_parts(impact: ImpactSummary) -> Iterator[Part]:
    """Each group's mean score, its share above the median, and what other cut-offs would do."""
    rows, score, tau = impact.scores, impact.request.score, impact.settings.tau
    if not rows:
        return
    yield output_table(output_ratios(rows, tau), f"the mean {score}")
    regressed = any(is_known(row.gap_regressed) for row in rows)
    header = ["Group", "Mean", "Result", "Gap", "95% range", "Ratio of means", "p"]
    yield Grid(
        [*header, "Gap by regression"] if regressed else header,
        by_attribute(rows, lambda row: _mean_cells(row, rows, regressed)),
        title=f"The mean {score}",
    )
    side = "on the better side of the median" if impact.sweep else "above the median"
    median = Grid(
        ["Group", "Share", "Ratio", "Gap in standard deviations"],
        by_attribute(rows, lambda row: _median_cells(row, tau)),
    )
    yield OnPage([median], fold=f"Who is {side}")
    if any(is_known(row.ratio) for row in impact.sweep):
        yield from _cutoffs(impact.sweep, score, tau)


def _mean_cells(row: ScoreGap, rows: Sequence[ScoreGap], regressed: bool) -> list[Cell]:
    mean, gap = alike(other.mean for other in rows), alike(other.gap for other in rows)
    if not is_known(row.gap) or row.group == row.reference:
        word = "Reference" if is_known(row.gap) else ""
        status = Status(word) if is_known(row.mean) else missing_status(row.effective_n)
        return [mean(row.mean), status, *[""] * (4 + regressed)]
    way = "Higher" if row.gap > 0 else "Lower"
    return [
        mean(row.mean),
        Status(way, "caution") if is_significant(row.p_value) else Status("Could be chance"),
        gap(row.gap),
        range_text(row.gap_low, row.gap_high, gap),
        two_digits(row.mean_ratio),
        p_text(row.p_value),
        *([gap(row.gap_regressed)] if regressed else []),
    ]


def _median_cells(row: ScoreGap, tau: float) -> list[Cell]:
    ratio = row.above_median_ratio
    shown = Status(ratio_text(ratio, tau), "caution" if is_under(ratio, tau) else "plain")
    return [percent(row.above_median), shown, two_digits(row.standardised_difference)]


def _curve_name(row: SweepRatio) -> str:
    return f"{row.protected}: {group_label(row)}, against {reference_name(row)}"


def _cutoffs(sweep: Sequence[SweepRatio], score: str | None, tau: float) -> Iterator[Part]:
    """The lowest ratio at each cut-off, and a curve for each group."""
    known = [row for row in sweep if is_known(row.ratio)]
    by_cutoff = sorted(grouped(known, lambda row: row.cutoff).items())
    lowest = [min(rows, key=lambda row: row.ratio) for _, rows in by_cutoff]
    records: list[Record] = [
        {
            "Cut-off": amount(row.cutoff),
            "Lowest ratio": ratio_text(row.ratio, tau),
            "Result": _WOULD_FAIL if row.status == "found" else judged(row, tau),
            "Group": row_name(row),
            "Against": reference_name(row),
            "Selected in all": percent(row.overall_rate),
        }
        for row in lowest
    ]
    note = _NOT_ALL * any(row.status and not is_known(row.rate) for row in sweep)
    yield Grid.of(records, title=f"If the cut-off in {score} were elsewhere", note=note)
    by_group = grouped((row for row in known if row.group != row.reference), _curve_name).items()
    curves = sorted(by_group, key=lambda pair: min(row.ratio for row in pair[1]))
    x = Axis(f"Cut-off in {score}", [row.cutoff for row in known])
    y = Axis("Ratio", [0, *(row.ratio for row in known)], tau)
    lines = [
        (name, [Point(row.cutoff, row.ratio) for row in sorted(rows, key=lambda row: row.cutoff)])
        for name, rows in curves[:_MOST_CURVES]
    ]
    whose = (
        "Each group's ratio"
        if len(curves) == len(lines)
        else f"The {len(lines)} lowest groups' ratios"
    )
    yield Curves(lines, x, y, f"{whose} at each cut-off. The dashed line is the limit of {tau:g}.")

"""Whether the groups' scores differ, and what other cut-offs would do."""

from collections.abc import Iterator, Sequence

from proxylens.comparisons.proportions import ALPHA
from proxylens.report.parts import Axis, Curves, Grid, OnPage, Part, Point, Record, Status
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


def score_sentences(impact: ImpactSummary) -> list[str]:
    """The gap that is surest to be wide, if any is more than chance."""
    rows = [row for row in impact.scores if row.p_value < ALPHA]
    compared = (row for row in impact.scores if row.reference is not None)
    hidden = [row_name(row) for row in compared if not is_known(row.mean)]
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
    yield Grid.of(by_attribute(rows, lambda row: _mean(row, rows)), title=f"The mean {score}")
    side = "on the better side of the median" if impact.sweep else "above the median"
    median = Grid.of(by_attribute(rows, lambda row: _past_median(row, tau)))
    yield OnPage([median], fold=f"Who is {side}")
    if any(is_known(row.ratio) for row in impact.sweep):
        yield from _cutoffs(impact.sweep, score, tau)


def _mean(row: ScoreGap, rows: Sequence[ScoreGap]) -> Record:
    mean, gap = alike(other.mean for other in rows), alike(other.gap for other in rows)
    if not is_known(row.gap) or row.group == row.reference:
        word = "Reference" if is_known(row.gap) else ""
        status = Status(word) if is_known(row.mean) else missing_status(row.effective_n)
        return {"Mean": mean(row.mean), "Result": status}
    way = Status("Higher" if row.gap > 0 else "Lower", "caution")
    return {
        "Mean": mean(row.mean),
        "Result": way if row.p_value < ALPHA else Status("Could be chance"),
        "Gap": gap(row.gap),
        "95% range": range_text(row.gap_low, row.gap_high, gap),
        "Ratio of means": two_digits(row.mean_ratio),
        "p": p_text(row.p_value),
        "Gap by regression": gap(row.gap_regressed),
    }


def _past_median(row: ScoreGap, tau: float) -> Record:
    ratio = row.above_median_ratio
    shown = Status(ratio_text(ratio, tau), "caution" if is_under(ratio, tau) else "plain")
    gap = two_digits(row.standardised_difference)
    return {"Share": percent(row.above_median), "Ratio": shown, "Gap in standard deviations": gap}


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
    whose = "Each group's ratio"
    if len(curves) > _MOST_CURVES:
        whose = f"The {_MOST_CURVES} lowest groups' ratios"
    yield Curves(lines, x, y, f"{whose} at each cut-off. The dashed line is the limit of {tau:g}.")

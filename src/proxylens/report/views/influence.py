"""An indirect influence: which columns a model relies on, itself or through their traces."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from proxylens.report.parts import (
    Axis,
    Banner,
    Bar,
    Curves,
    Grid,
    Part,
    Point,
    Record,
    Report,
    Scale,
    Section,
    Status,
)
from proxylens.report.sections.record import last_sections
from proxylens.report.wording import some_of
from proxylens.results.data import FeatureInfluence, InfluenceSummary
from proxylens.text import joined
from proxylens.words import figure, grouped

_DRAWN = 12
_STEPS = "This measures reliance, and judges no group. To see who is affected, run proxylens audit."
_METHOD = (
    "The fall in all is measured with a column shuffled and its trace removed from every other column. The "
    "fall alone is measured with only the column shuffled. Removing the trace of a meaningless copy moves "
    "the score too. Noise is taken to reach twice that move, or twice the mean move of all columns if that "
    "is more. Traces are removed one column at a time, so a proxy built from a combination can go unseen, "
    "and accuracy can stay the same while decisions change."
)


def influence_view(influence: InfluenceSummary) -> Report:
    """The columns whose influence stands clear of the noise lead."""
    rows, metric = influence.table, influence.settings.metric.replace("_", " ")
    # One placebo can land near zero by luck, so the usual floor counts for every column.
    usual = fmean(row.noise_floor for row in rows)
    limits = {row.feature: 2 * max(row.noise_floor, usual) for row in rows}
    clear = [row for row in rows if row.indirect > limits[row.feature]]
    said = [
        "No column's influence stands clear of the noise. That does not show that there is none."
    ]
    relies = "Nothing can be told from noise."
    if clear:
        said = [f"The model relies most on {joined([row.feature for row in clear[:3]])}."]
        relies = (
            f"Its {metric} is {figure(influence.baseline)}, and falls by {figure(clear[0].indirect)} "
            f"when {clear[0].feature} and every trace of it is hidden."
        )
    if unread := [row.feature for row in clear if row.direct == 0]:
        said.append(f"It relies on {some_of(unread, 5)} through other columns alone.")
    title = f"The fall in {metric} when a column is hidden"
    parts: list[Part] = [_table(rows, limits, title), _curves(influence, metric)]
    title += f": the first {_DRAWN} of {len(rows):,}" if len(rows) > _DRAWN else ""
    causes = Section("causes", "What does the model rely on?", parts, relies)
    sections = [causes, *last_sections(_STEPS, influence.notes, _METHOD)]
    banner = Banner("plain", "MEASURED", said)
    return Report("Indirect influence", banner, [_table(rows[:_DRAWN], limits, title)], sections)


def _table(rows: Sequence[FeatureInfluence], limits: Mapping[str, float], title: str) -> Grid:
    """`limits` has the fall that each column must pass to be more than noise."""
    falls = [0.0, *(row.indirect for row in rows)]
    scale = Scale(min(falls), max(falls) * 1.05)

    def status(row: FeatureInfluence) -> Status:
        if not row.indirect > limits[row.feature]:
            return Status("Within noise")
        return Status("Through other columns" if row.direct == 0 else "Relied on")

    records: list[Record] = [
        {
            "Column": row.feature,
            "Fall in all": Bar(f"{row.indirect:.3f}", row.indirect, scale),
            "Result": status(row),
            "Noise reaches": f"{limits[row.feature]:.3f}",
            "Fall alone": f"{row.direct:.3f}",
        }
        for row in rows
    ]
    note = "For the fall in all, its traces in other columns are hidden too."
    return Grid.of(records, title=title, note=note)


def _curves(influence: InfluenceSummary, metric: str) -> Curves:
    curves = grouped(influence.curves, lambda row: row.feature)
    names = [row.feature for row in influence.table[:_DRAWN]]
    x = Axis("How much is hidden", percent=True)
    lines = [(name, [Point(row.level, row.score) for row in curves[name]]) for name in names]
    note = f"The {metric} as each of the leading columns is hidden, step by step."
    return Curves(lines, x, Axis(metric.capitalize()), note)

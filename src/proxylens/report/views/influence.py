"""An indirect influence: which columns a model relies on, itself or through their traces."""

from collections.abc import Sequence
from statistics import fmean

from proxylens.report.parts import (
    Axis,
    Banner,
    Bar,
    Curves,
    Grid,
    Paragraph,
    Part,
    Point,
    Record,
    Report,
    Scale,
    Section,
    Status,
)
from proxylens.report.sections.answers import NEXT
from proxylens.report.sections.record import notes_section
from proxylens.report.wording import some_of
from proxylens.results.data import FeatureInfluence, InfluenceSummary
from proxylens.text import joined
from proxylens.words import figure, grouped

_DRAWN = 12
_STEPS = "This measures reliance, and judges no group. To see who is affected, run proxylens audit."
_METHOD = (
    "The fall in all is measured with a column shuffled and its trace removed from every other column. The "
    "fall alone is measured with only the column shuffled. Noise is what removing the trace of a meaningless "
    "copy does. Traces are removed one column at a time, so a proxy built from a combination can go unseen, "
    "and accuracy can stay the same while decisions change."
)


def influence_view(influence: InfluenceSummary) -> Report:
    """The columns whose influence stands clear of the noise lead."""
    rows, metric = influence.table, influence.settings.metric.replace("_", " ")
    # One placebo can land near zero by luck, so the usual floor counts for every column.
    usual = fmean(row.noise_floor for row in rows)
    clear = [row for row in rows if row.indirect > 2 * max(row.noise_floor, usual)]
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
    parts: list[Part] = [_table(influence, clear, metric), _curves(influence, metric)]
    sections = [
        Section("causes", "What does the model rely on?", parts, relies),
        Section.under(NEXT, [Paragraph(_STEPS)], _STEPS),
        notes_section(influence.notes),
        Section("method", "How was this checked?", [Paragraph(_METHOD)]),
    ]
    banner = Banner("plain", "MEASURED", said)
    return Report("Indirect influence", banner, [_glance(rows, clear, metric)], sections)


def _status(row: FeatureInfluence, clear: Sequence[FeatureInfluence]) -> Status:
    if row not in clear:
        return Status("Within noise")
    return Status("Through other columns" if row.direct == 0 else "Relied on")


def _glance(
    rows: Sequence[FeatureInfluence], clear: Sequence[FeatureInfluence], metric: str
) -> Grid:
    """A bar for each of the leading columns."""
    shown = rows[:_DRAWN]
    falls = [0.0, *(fall for row in shown for fall in (row.indirect, row.direct))]
    scale = Scale(min(falls), max(falls) * 1.05)
    records: list[Record] = [
        {
            "Column": row.feature,
            "Fall": Bar(f"{row.indirect:.3f}", row.indirect, scale, other=row.direct),
            "Result": _status(row, clear),
        }
        for row in shown
    ]
    note = (
        "A bar is the fall when the column and its traces in other columns are hidden. A ring "
        "is the fall when it alone is."
    )
    title = f"The fall in {metric} when a column is hidden"
    title += f": the first {len(shown)} of {len(rows):,}" if len(rows) > len(shown) else ""
    return Grid.of(records, title=title, note=note)


def _table(influence: InfluenceSummary, clear: Sequence[FeatureInfluence], metric: str) -> Grid:
    records: list[Record] = [
        {
            "Column": row.feature,
            "Fall in all": f"{row.indirect:.3f}",
            "Result": _status(row, clear),
            "Fall alone": f"{row.direct:.3f}",
            "Noise": f"{row.noise_floor:.3f}",
        }
        for row in influence.table
    ]
    title = f"The fall in {metric} when each column is hidden, with its traces and alone"
    return Grid.of(records, title=title)


def _curves(influence: InfluenceSummary, metric: str) -> Curves:
    curves = grouped(influence.curves, lambda row: row.feature)
    names = [row.feature for row in influence.table[:_DRAWN]]
    x = Axis("How much is hidden", percent=True)
    lines = [(name, [Point(row.level, row.score) for row in curves[name]]) for name in names]
    note = f"The {metric} as each of the leading columns is hidden, step by step."
    return Curves(lines, x, Axis(metric.capitalize()), note)

"""Each kind of chart as a Vega-Lite specification."""

from collections.abc import Callable
from typing import Any

import altair as alt

from proxylens.report.parts import Chart
from proxylens.report.words import tau_text

_INK, _RED, _AMBER, _GREEN, _BLUE, _GREY = (
    "#1d2733",
    "#b3261e",
    "#b26a00",
    "#2e7d32",
    "#1f5fa8",
    "#8a94a0",
)
_STATUS = alt.Scale(domain=["found", "inconclusive", "none_found"], range=[_RED, _AMBER, _INK])
_PIECES = alt.Scale(
    domain=["witness", "unconfirmed", "accepted", "clear", "after repair"],
    range=[_RED, _AMBER, _GREEN, _GREY, _BLUE],
)
_LEGEND = alt.Legend(orient="bottom", title=None, columns=3)


def _over(rows: Any) -> alt.Chart:
    return alt.Chart(alt.Data(values=list(rows)))


def _line_at(channel: str, value: float) -> alt.Chart:
    return (
        _over([{"at": value}]).mark_rule(strokeDash=[4, 4], color=_RED).encode(**{channel: "at:Q"})
    )


def _pieces(chart: Chart) -> Any:
    """Figure 4 of Datta et al. Square-root axes keep the corner readable."""
    settings, root = chart.settings, alt.Scale(type="sqrt", nice=False)
    right = max([settings["epsilon"] * 2, *(row["association"] * 1.1 for row in chart.rows)])
    top = max([settings["delta"] * 2, *(row["influence"] * 1.1 for row in chart.rows)])
    x = alt.X("association:Q", scale=root, title=settings["measure"])
    y = alt.Y("influence:Q", scale=root, title="influence (overall or within a group)")
    corner = _over(
        [
            {
                "association": settings["epsilon"],
                "influence": settings["delta"],
                "right": right,
                "top": top,
            }
        ]
    )
    links = (
        _over(settings["links"])
        .mark_rule(color=_GREY, opacity=0.35)
        .encode(x, y, x2="to_association:Q", y2="to_influence:Q")
    )
    marks = (
        _over(chart.rows)
        .mark_point(filled=True, opacity=0.75)
        .encode(
            x,
            y,
            size=alt.Size("size:Q", scale=alt.Scale(type="log", range=[35, 320]), legend=None),
            color=alt.Color("status:N", scale=_PIECES, legend=_LEGEND),
            shape=alt.Shape(
                "status:N",
                scale=alt.Scale(domain=_PIECES["domain"], range=["circle"] * 4 + ["cross"]),
                legend=_LEGEND,
            ),
            tooltip=[
                "rule:N",
                "kind:N",
                "places:Q",
                alt.Tooltip("association:Q", format=".3f"),
                alt.Tooltip("influence:Q", format=".3f"),
            ],
        )
    )
    shade = corner.mark_rect(color=_RED, opacity=0.09).encode(x, y, x2="right:Q", y2="top:Q")
    return alt.layer(shade, links, marks).properties(height=340)


def _tree(chart: Chart) -> Any:
    hidden: Any = {"axis": None, "scale": alt.Scale(zero=False, nice=False, padding=45)}
    nodes = _over(chart.rows).encode(
        alt.X("x:Q", **hidden),
        alt.Y("depth:Q", axis=None, scale=alt.Scale(reverse=True, nice=False, padding=22)),
    )
    color = alt.condition("datum.witness", alt.value(_RED), alt.value(_INK))
    edges = nodes.mark_rule(color=_GREY).encode(x2="parent_x:Q", y2="parent_depth:Q")
    dots = nodes.mark_circle(size=90, opacity=1).encode(color=color, tooltip=["rule:N"])
    labels = nodes.mark_text(dy=alt.expr("datum.leaf ? 13 : -11"), limit=150, fontSize=11).encode(
        text="rule:N", color=color
    )
    return alt.layer(edges, dots, labels).properties(
        height=40 + 55 * max(row["depth"] for row in chart.rows)
    )


def _intervals(chart: Chart, key: str, title: str, mark: Any) -> Any:
    rows = _over(chart.rows).encode(
        y=alt.Y("name:N", sort=None, title=None, axis=alt.Axis(labelLimit=150))
    )
    x = alt.X(f"{key}:Q", title=title)
    color = alt.Color("status:N", scale=_STATUS, legend=None) if key == "ratio" else alt.value(_INK)
    spans = rows.mark_rule(strokeWidth=2).encode(
        alt.X(f"{key}_low:Q", title=title), x2=f"{key}_high:Q", color=color
    )
    dots = rows.mark_circle(size=90, opacity=1).encode(
        x, color=color, tooltip=["name:N", alt.Tooltip(f"{key}:Q", format=".3f")]
    )
    return alt.layer(spans, dots, mark(rows)).properties(height=24 * len(chart.rows))


def _curves(
    chart: Chart, x: str, y: str, series: str, title: str, limit: float | None = None
) -> Any:
    lines = (
        _over(chart.rows)
        .mark_line(point=True)
        .encode(
            alt.X(f"{x}:Q", scale=alt.Scale(zero=False), title=x),
            alt.Y(f"{y}:Q", scale=alt.Scale(zero=False), title=title),
            alt.Color(f"{series}:N", legend=_LEGEND),
            tooltip=[
                f"{series}:N",
                *(
                    alt.Tooltip(f"{key}:Q", format=".3~f")
                    for key in (x, y, *chart.settings.get("more", ()))
                ),
            ],
        )
    )
    return alt.layer(lines, *([] if limit is None else [_line_at("y", limit)])).properties(
        height=260
    )


def _indirect(chart: Chart) -> Any:
    rows = _over(chart.rows).encode(
        y=alt.Y("feature:N", sort=None, title=None, axis=alt.Axis(labelLimit=150))
    )
    tips = [
        "feature:N",
        *(alt.Tooltip(f"{key}:Q", format=".3f") for key in ("indirect", "direct", "noise_floor")),
    ]
    scale = alt.Scale(domain=["indirect", "direct", "noise floor"], range=["#9dbfe6", _INK, _RED])
    marks = {
        "indirect": rows.mark_bar(),
        "direct": rows.mark_circle(size=55, opacity=1),
        "noise_floor": rows.mark_tick(thickness=2, opacity=1),
    }
    layers = (
        mark.transform_calculate(what=repr(key.replace("_", " "))).encode(
            alt.X(f"{key}:Q", title="fall in the score"),
            alt.Color("what:N", scale=scale, legend=_LEGEND),
            tooltip=tips,
        )
        for key, mark in marks.items()
    )
    return alt.layer(*layers).properties(height=22 * len(chart.rows))


_KINDS: dict[str, Callable[[Chart], Any]] = {
    "pieces": _pieces,
    "tree": _tree,
    "ratios": lambda chart: _intervals(
        chart,
        "ratio",
        f"ratio (the dashed line is {tau_text(chart.settings['tau'])})",
        lambda _: _line_at("x", chart.settings["tau"]),
    ),
    "errors": lambda chart: _intervals(
        chart,
        "ber",
        "balanced error",
        lambda rows: rows.mark_tick(color=_RED, thickness=2).encode(x="needed:Q"),
    ),
    "cutoffs": lambda chart: _curves(
        chart, "cutoff", "ratio", "name", "ratio", chart.settings["tau"]
    ),
    "fairness": lambda chart: _curves(chart, "level", "ratio", "classifier", "ratio", 0.8),
    "utility": lambda chart: _curves(chart, "level", "utility", "classifier", "1 - BER"),
    "obscuring": lambda chart: _curves(chart, "level", "score", "feature", "score"),
    "frontier": lambda chart: _curves(
        chart, "performance", "level", "name", chart.settings["title"]
    ),
    "indirect": _indirect,
}


def specification(chart: Chart) -> dict[str, Any]:
    drawn = (
        _KINDS[chart.kind](chart)
        .properties(
            width="container", autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
        )
        .configure_view(stroke=None)
    )
    return drawn.configure_axis(
        gridColor="#e6e9ed", labelFontSize=11, titleFontWeight="normal", tickCount=7
    ).to_dict(validate=False)

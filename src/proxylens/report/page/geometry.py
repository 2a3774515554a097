"""Where marks go. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from proxylens.report.parts import Axis, Plot, Point, Scale

_NARROWEST = 280, 300
"""The least width and the height of a plot, in pixels. Labels that are apart there are so in any other."""
_LABEL_HEIGHT, _LETTER_WIDTH = 26, 7
_DIRECTIONS = ((1, -1), (-1, -1), (1, 1), (-1, 1), (0, -1.4), (0, 1.4), (1.4, 0), (-1.4, 0))
_LETTERS_ON_AN_AXIS = 18
_STEP, _RINGS = 17, 12


def position(value: float, scale: Scale) -> float:
    """From 0 to 100. A value beyond the scale is at its end."""
    share = (value - scale.low) / (scale.high - scale.low) if scale.high > scale.low else 0.5
    return round(100 * min(max(share, 0), 1), 1)


def span(start: float, end: float, scale: Scale) -> str:
    """The style of something that reaches from one value to another."""
    left, right = sorted(position(value, scale) for value in (start, end))
    return f"left:{left:g}%;width:{right - left:.1f}%"


class Ruler(NamedTuple):
    scale: Scale
    ticks: list[tuple[float, str]]
    """The position and the text of each."""


class Mark(NamedTuple):
    point: Point
    x: float
    y: float
    """From the top."""
    dx: float
    dy: float
    """In pixels, from the point to the middle of its label."""
    width: float
    """Of its label."""


class Drawing(NamedTuple):
    x: Ruler
    y: Ruler
    marks: list[Mark]


def layout(plot: Plot, ticks: int) -> Drawing:
    """With about that many ticks on each axis."""
    x = _ruler(plot.x, [point.x for point in plot.points], ticks)
    y = _ruler(plot.y, [point.y for point in plot.points], ticks)
    marks = [
        Mark(point, position(point.x, x.scale), round(100 - position(point.y, y.scale), 1), 0, 0, 0)
        for point in plot.points
    ]
    taken = [mark._replace(width=8) for mark in marks if mark.point.label]
    for index, mark in enumerate(marks):
        if mark.point.label:
            marks[index] = _labelled(mark, taken)
            taken.append(marks[index])
    return Drawing(x, y, marks)


def _ruler(axis: Axis, values: Sequence[float], ticks: int) -> Ruler:
    if axis.names:
        scale = Scale(-0.4, len(axis.names) - 0.6)
        stride = math.ceil(sum(len(name) + 1 for name in axis.names) / _LETTERS_ON_AN_AXIS)
        named = list(enumerate(axis.names))[::stride]
        return Ruler(scale, [(position(i, scale), name) for i, name in named])
    every = [*values, *axis.values, *([] if axis.limit is None else [axis.limit])] or [0.0]
    low, high = min(every), max(every)
    width = high - low or abs(high) / 10 or 1.0
    scale = Scale(low - width * 0.07, high + width * 0.07, axis.limit)
    step = _round_step(width / ticks)
    steps = range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)
    unit, sign = (100, "%") if axis.percent else (1, "")
    marks = [(position(i * step, scale), f"{i * step * unit:,.8g}{sign}") for i in steps]
    return Ruler(scale, marks)


def _round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(times * power for times in (1, 2, 5, 10) if times * power >= least * 0.8)


def _labelled(mark: Mark, taken: Sequence[Mark]) -> Mark:
    """With its label in the nearest free place."""
    width = max(_LABEL_HEIGHT, 14 + _LETTER_WIDTH * len(mark.point.label))
    places = [
        mark._replace(
            dx=right * (ring * _STEP + (width - _LABEL_HEIGHT) / 2),
            dy=down * ring * _STEP,
            width=width,
        )
        for ring in range(1, _RINGS + 1)
        for right, down in _DIRECTIONS
    ]
    return next((place for place in places if _is_free(place, taken)), places[0])


def _middle(mark: Mark) -> tuple[float, float]:
    return mark.x / 100 * _NARROWEST[0] + mark.dx, mark.y / 100 * _NARROWEST[1] + mark.dy


def _is_free(mark: Mark, taken: Sequence[Mark]) -> bool:
    x, y = _middle(mark)
    margin = mark.width / 2 - 8
    inside = margin <= x <= _NARROWEST[0] - margin and 4 <= y <= _NARROWEST[1] - 8
    return inside and all(
        abs(x - _middle(other)[0]) >= (mark.width + other.width) / 2
        or abs(y - _middle(other)[1]) >= (_LABEL_HEIGHT + min(other.width, _LABEL_HEIGHT)) / 2
        for other in taken
    )

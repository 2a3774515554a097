"""Putting a fitted model's terms, guards and branches in terms of source columns and their values."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from proxylens.errors import quote
from proxylens.kernels.bitsets import GUARD, NO, YES
from proxylens.program import Ensemble, Program, Run, Scorer, TreeRun
from proxylens.program.cells import ColumnCells
from proxylens.program.rules.text import name_text
from proxylens.searches.pieces import identify
from proxylens.tables import is_number, numbers
from proxylens.tables.codes import representatives, value_codes
from proxylens.text import (
    LEFT_OUT,
    ColumnValue,
    Expression,
    Text,
    bracketed,
    call,
    choice,
    column_value,
    constant,
    infix,
    listed,
    start_of,
)

MOST_VALUES = 200
MOST_CASES = 12
SCORE = Expression("score")
_LONGEST_BRANCH = 130
"""A branch with more nodes is shown down to a few levels, with `...` for the rest."""
_SHOWN_LEVELS = 3
_LONGEST_GUARD = 300


def number_text(value: float) -> Expression:
    return constant(
        np.format_float_positional(value, 4, fractional=False, trim="-")
        if 1e-5 < abs(value) < 1e9
        else f"{value:.4g}"
    )


def outcome_text(outcome: object) -> Expression:
    return constant(quote(outcome))


def multiple(weight: float, term: Expression) -> Expression:
    return infix("*", number_text(weight), term)


def cut_short(texts: Sequence[Text], most: int) -> Sequence[Text]:
    return texts if len(texts) <= most else [*texts[:most], LEFT_OUT]


def feature_text(feature: int, sources: Sequence[str]) -> Expression:
    """A feature that preprocessing makes of several columns has no rule text of its own."""
    return call(f"feature_{feature}", *cut_short(list(map(name_text, sources[:7])), 6))


def between(low: float, high: float, preferred: float = np.nan) -> str:
    """A short number that is at least `low` and under `high`: `preferred`, if that is one."""
    if low <= preferred < high and float(f"{preferred:.7g}") == preferred:
        return repr(preferred)
    middle = low / 2 + high / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return repr(next((value for value in rounded if low < value < high), low))


class CutShort(Expression):
    """A list of values that ends in "...". Ids are made from this text, and findings give the `whole`."""

    whole: Callable[[], Expression]


def in_full(text: Expression) -> Expression:
    return text.whole() if isinstance(text, CutShort) else text


class Describer:
    """Words for one `column`, or for a feature of several. `name` stands for its values in the text."""

    def __init__(
        self, name: Expression, values: pd.Series, categorical: bool, column: str | None = None
    ) -> None:
        self.name, self.series, self._column = name, values, column
        self.numeric = not categorical and is_number(values)
        self._is_missing = call("missing", name)
        self._literals: dict[int, ColumnValue] = {}

    @classmethod
    def of(cls, name: str, program: Program, run: Run) -> "Describer":
        coded = any(column.name == name and column.kind == "category" for column in program.columns)
        return cls(name_text(name), run.frame[name], coded, name)

    @cached_property
    def examples(self) -> np.ndarray:
        """One row for each distinct value, in the order of the values, with missing ones last."""
        rows = representatives(*value_codes(self.series))
        values = self.series.iloc[rows]
        keys = numbers(values) if is_number(values) else values.astype(str).to_numpy(str)
        return rows[np.lexsort((keys, values.isna().to_numpy()))]

    @cached_property
    def _missing(self) -> np.ndarray:
        return self.series.iloc[self.examples].isna().to_numpy()

    @cached_property
    def _values(self) -> np.ndarray:
        return self.series.iloc[self.examples].to_numpy(object)

    def _literal(self, position: int) -> ColumnValue:
        """The value of one of `examples`. All lists that have it share it."""
        if position not in self._literals:
            value = self._values[position]
            value = value.item() if isinstance(value, np.generic) else value
            whole = isinstance(value, float) and value.is_integer()
            value = int(value) if whole else value if isinstance(value, int | float) else str(value)
            self._literals[position] = column_value(self._column, value)
        return self._literals[position]

    def condition(self, holds: np.ndarray) -> tuple[Expression, bool]:
        """Text for a truth over `examples` or for its opposite, and whether it is the opposite."""
        present = holds[~self._missing]
        if self.numeric and np.count_nonzero(np.diff(present)) <= MOST_CASES:
            values = self._values[~self._missing].astype(float)
            steps = np.flatnonzero(np.diff(present))
            cuts = [between(*values[step : step + 2].tolist()) for step in steps]
            return self.ranges(present[:1].any(), cuts, holds[self._missing][:1].tolist())
        chosen, rest = int(holds.sum()), int((~holds).sum())
        opposite = chosen > rest or (chosen == rest and not present[-1:].all())
        return self.members(holds ^ opposite), opposite

    def members(self, holds: np.ndarray, most: int | None = MOST_VALUES) -> Expression:
        positions = np.flatnonzero(holds & ~self._missing)
        most = most or len(positions)
        shown = cut_short(list(map(self._literal, positions[: most + 1].tolist())), most)
        text = infix("==", self.name, *shown) if len(shown) == 1 else self._among(shown)
        if holds[self._missing].any():
            text = infix("or", text, self._is_missing) if shown else self._is_missing
        if len(positions) <= most:
            return text
        short = CutShort(*text.parts, form=text.form)
        short.whole = partial(self.members, holds, None)
        return short

    def _among(self, values: Sequence[Text]) -> Expression:
        return infix("in", self.name, bracketed(listed(values)))

    def at_most(self, cut: str) -> Expression:
        return Expression(self.name, " <= ", constant(cut), form="<=")

    def ranges(
        self, starts_true: bool, cuts: list[str], if_missing: list[bool]
    ) -> tuple[Expression, bool]:
        """As `condition`, for a number whose answer changes at each of `cuts`."""
        # One cut reads best as `x <= t`, and an even number as ranges with two ends.
        opposite = bool(starts_true) != bool(len(cuts) % 2)
        edges = ["", *cuts] if len(cuts) % 2 else cuts
        parts = [
            Expression(constant(low), " < ", self.name, " <= ", constant(high), form="range")
            if low
            else self.at_most(high)
            for low, high in zip(edges[::2], edges[1::2], strict=True)
        ]
        if if_missing and if_missing[0] != opposite:
            parts.append(self._is_missing)
        return infix("or", *parts) if parts else self._among([]), opposite

    def function(self, values: np.ndarray) -> tuple[Expression, Expression | None, bool]:
        """Text for a term with the given value in each row, up to an added constant.

        For a term with two values, also its condition, and whether that marks the lower one.
        """
        at = values[self.examples]
        levels, level = np.unique(at, return_inverse=True)
        if len(levels) == 2:
            text, opposite = self.condition(level == 1)
            step = (levels[1] - levels[0]) * (-1 if opposite else 1)
            return multiple(step, bracketed(text)), text, opposite
        if self.numeric and (line := self._line(at)):
            return line, None, False
        if len(levels) > MOST_CASES:
            return call("effect", self.name), None, False
        text = number_text(levels[0])
        for case in range(1, len(levels)):
            text = choice(number_text(levels[case]), self._exactly(level == case), text)
        return text, None, False

    def _exactly(self, holds: np.ndarray) -> Expression:
        text, opposite = self.condition(holds)
        return Expression("not ", bracketed(text), form="not") if opposite else text

    def _line(self, at: np.ndarray) -> Expression | None:
        x, y = self._values[~self._missing].astype(float), at[~self._missing]
        if len(x) < 2 or y[0] == y[-1]:
            return None
        slope = (y[-1] - y[0]) / (x[-1] - x[0])
        if np.abs(y[0] + slope * (x - x[0]) - y).max() > 1e-5 * abs(y[-1] - y[0]):
            return None
        filled = (x[0] + (at[self._missing] - y[0]) / slope).tolist()
        if not filled:
            return multiple(slope, self.name)
        completed = choice(number_text(filled[0]), self._is_missing, self.name)
        return multiple(slope, bracketed(completed))


class CellDescriber:
    """Words for sets of the cells into which a tree model's guards sort one column."""

    def __init__(self, describer: Describer, codes: np.ndarray, cells: int) -> None:
        self._describer, self._codes = describer, codes
        self._order: np.ndarray | None = None
        if describer.numeric:
            x = numbers(describer.series)
            low, high = np.full((2, cells), np.nan)
            np.fmin.at(low, codes, x)
            np.fmax.at(high, codes, x)
            order = np.argsort(low)[: np.count_nonzero(~np.isnan(low))]
            if (high[order[:-1]] < low[order[1:]]).all():
                self._order = order
                self._low, self._high = low[order].tolist(), high[order].tolist()
                self._missing = codes[np.isnan(x)][:1].tolist()
                self._rising = bool((order == np.arange(len(order))).all())

    def condition(self, holds: np.ndarray) -> tuple[Expression, bool]:
        """Text for a truth over cells or for its opposite, and whether it is the opposite."""
        if self._order is None:
            return self._describer.condition(holds[self._codes[self._describer.examples]])
        present = holds[self._order]
        cuts = [between(self._high[i], self._low[i + 1]) for i in np.flatnonzero(np.diff(present))]
        return self._describer.ranges(present[:1].any(), cuts, holds[self._missing].tolist())

    def guard(self, toggles: list[int], cells: int, threshold: float) -> tuple[Expression, bool]:
        """As `condition`, and quick for the usual guard, which is one cut of a number."""
        rising = self._order is not None and self._rising
        if rising and len(toggles) == 1 and toggles[0] < len(self._low):
            cut = between(self._high[toggles[0] - 1], self._low[toggles[0]], threshold)
            if not self._missing:
                return self._describer.at_most(cut), True
            return self._describer.ranges(False, [cut], [self._missing[0] >= toggles[0]])
        return self.condition(np.searchsorted(toggles, np.arange(cells), side="right") % 2 == 1)


class TreeText:
    def __init__(self, program: Scorer[Ensemble], run: TreeRun) -> None:
        """Gives every guard its text and its id. Branches get theirs when they are asked for."""
        self._program, self._run = program, run
        layout, body = run.cells.layout, program.body
        self.describers = list(map(self._describer, run.cells.columns))
        self.guards: list[Expression] = []
        self.opposite: list[bool] = []
        """Whether each text is true where the guard is false."""
        toggles, starts = layout.toggles.tolist(), layout.toggle_start.tolist()
        for cells, describer in zip(run.cells.columns, self.describers, strict=True):
            example = cells.nodes[representatives(cells.guard, len(cells.toggle_counts))]
            given = program.inputs.conditions.get(cells.feature) if len(cells.sources) > 1 else None
            for threshold in body.threshold[example].tolist():
                first, last = starts[len(self.guards)], starts[len(self.guards) + 1]
                text, opposite = describer.guard(toggles[first:last], cells.cells, threshold)
                if given is not None and last > first:
                    text, opposite = given, False
                self.guards.append(text)
                self.opposite.append(opposite)
        # Long lists of values are cut short, so two guards can come to read the same.
        seen: Counter[str] = Counter()
        self.ids = []
        for text in self.guards:
            meaning = (text, seen[text]) if seen[text] else (text,)
            self.ids.append(identify(False, *meaning))
            seen[text] += 1
        self.hashes = np.array([int(name, 16) for name in self.ids], np.uint64)
        self._links, self._end = layout.links, body.end
        self._branches: dict[tuple[int, int | None], Expression] = {}
        """By node, and by how many levels are shown. A branch shares the texts of those under it."""

    def _describer(self, cells: ColumnCells) -> CellDescriber:
        if len(cells.sources) == 1:
            describer = Describer.of(cells.sources[0], self._program, self._run)
        else:
            values = pd.Series(self._run.features.column(cells.feature))
            describer = Describer(feature_text(cells.feature, cells.sources), values, False)
        return CellDescriber(describer, cells.codes, cells.cells)

    def branch(self, node: int, leaf_text: Callable[[int], Expression]) -> Expression:
        """`leaf_text` gives the text of a leaf from its node number."""
        whole = self._end[node] - node <= _LONGEST_BRANCH
        return self._down_to(None if whole else _SHOWN_LEVELS, node, leaf_text)

    def _down_to(
        self, levels: int | None, node: int, leaf_text: Callable[[int], Expression]
    ) -> Expression:
        """A branch with so many levels shown. Only a small one is shown whole, so this stays shallow."""
        links = self._links[node].tolist()
        if (guard := links[GUARD]) < 0:
            return leaf_text(node)
        if levels == 0:
            return LEFT_OUT
        if (node, levels) not in self._branches:
            sides = (NO, YES) if self.opposite[guard] else (YES, NO)
            below = None if levels is None else levels - 1
            then, otherwise = (self._down_to(below, links[side], leaf_text) for side in sides)
            then = bracketed(then) if then.form == "if" else then
            self._branches[node, levels] = choice(then, _shortened(self.guards[guard]), otherwise)
        return self._branches[node, levels]


def _shortened(guard: Expression) -> Expression:
    """A long list is cut between two values, never inside one such as "Smith, Ann"."""
    if len(guard) <= _LONGEST_GUARD:
        return guard
    position, last_comma = 0, 0
    ahead: list[str] = [guard]
    while position < _LONGEST_GUARD:
        part = ahead.pop()
        if isinstance(part, Expression):
            ahead += reversed(part.parts)
        else:
            last_comma = position if part == ", " else last_comma
            position += len(part)
    return Expression(start_of(guard, last_comma, ", ..."), ")")

"""Rule text for the guards and branches of an ensemble."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from proxylens.kernels.bitsets import GUARD, NO, YES
from proxylens.program import Ensemble, Scorer, TreeRun
from proxylens.program.cells import ColumnCells
from proxylens.searches.pieces import identify
from proxylens.searches.wording import CellDescriber, Describer, feature_text
from proxylens.tables.codes import representatives
from proxylens.text import LEFT_OUT, Expression, bracketed, choice, start_of

_LONGEST_BRANCH = 130
"""A branch with more nodes is shown down to a few levels, with `...` for the rest."""
_SHOWN_LEVELS = 3
_LONGEST_GUARD = 300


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
            column = next(c for c in self._program.columns if c.name == cells.sources[0])
            values, describer = self._run.frame[column.name], Describer.of(column, self._run.frame)
        else:
            values = pd.Series(self._run.features.column(cells.feature))
            describer = Describer(feature_text(cells.feature, cells.sources), values, False)
        return CellDescriber(describer, values, cells.codes, cells.cells)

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

"""Swaps of any model's columns.

Any model can be run again on a table that is put together from rows and their donors. Rules, sums,
networks and trees have quicker ways, which give the same results.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, MixedRowsError
from proxylens.program import (
    Linear,
    Opaque,
    Program,
    Rule,
    RuleRun,
    Run,
    ScoredRun,
    Scorer,
    Task,
    TreeRun,
)
from proxylens.program.rules.evaluate import Evaluator
from proxylens.program.rules.holes import Filler, Hole, OpenRule
from proxylens.program.rules.nodes import Node, Place
from proxylens.program.scorer import Decided
from proxylens.program.scores import head_scores, toward_target
from proxylens.program.swapping.combined import EveryCell
from proxylens.program.swapping.scorers import Once, TreeSwaps, in_network, in_sum

_CHUNK_VALUES = 4_000_000
_RULE_WIDTH = 100
AnyMix = Callable[[np.ndarray, np.ndarray], Any]
"""From the numbers of some rows and of their donors to the pairs' `Run`, or a `Scorer`'s `Decided`."""


@dataclass(frozen=True)
class ColumnSwap:
    """Each method takes the numbers of some rows and of a donor for each, and answers for those pairs."""

    program: Program
    task: Task
    mix: AnyMix
    width: int
    """How many numbers `mix` needs for each pair."""

    def decisions(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return self._in_chunks(lambda mixed: mixed.decisions, rows, donors)

    def scores(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """As `Run.scores`."""
        program = self.program
        if isinstance(program, Scorer):
            return self._in_chunks(lambda mixed: program.in_views(mixed.raw), rows, donors)
        return self._in_chunks(lambda mixed: mixed.scores, rows, donors)

    def toward_target(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """As the function of that name."""
        program, task = self.program, self.task
        if isinstance(program, Scorer):
            head = program.head
            return self._in_chunks(lambda mixed: head_scores(head, mixed.raw, task), rows, donors)
        return self._in_chunks(lambda mixed: toward_target(program, mixed, task), rows, donors)

    def _in_chunks(
        self, read: Callable[[Any], np.ndarray], rows: np.ndarray, donors: np.ndarray
    ) -> np.ndarray:
        size = max(_CHUNK_VALUES // self.width, 1)
        spans = [slice(first, first + size) for first in range(0, len(rows) or 1, size)]
        return np.concatenate([read(self.mix(rows[span], donors[span])) for span in spans])


class Swaps:
    """Makes the swaps of one run, and keeps what they have in common.

    With `again`, each column will be swapped many times over, so more is kept. With `first`, only
    that many rows will be given other values, and the rest are only donors. `once` keeps what holds for
    any rows of the same table.
    """

    def __init__(
        self,
        program: Program,
        run: Run,
        task: Task,
        once: Once = lambda _, make: make(),
        again: bool = False,
        first: int | None = None,
    ) -> None:
        self._once = once
        self._program, self._run, self._task, self._again = program, run, task, again
        self._first = len(run.frame) if first is None else first

    def of(self, names: Sequence[str], lent: pd.DataFrame | None = None) -> ColumnSwap:
        """These columns come from the donors, which are rows of the run, or else of `lent`."""
        program, run = self._program, self._run
        if isinstance(program, Rule) and isinstance(run, RuleRun) and lent is None:
            return ColumnSwap(program, self._task, self._in_rule(program, run, names), _RULE_WIDTH)
        features = self._features_made_of(names)
        if features is None or (lent is not None and isinstance(run, TreeRun)):
            mix = self._by_running_again(names, run.frame if lent is None else lent)
            return ColumnSwap(program, self._task, mix, max(len(program.columns), self._widest))
        assert isinstance(program, Scorer) and isinstance(run, ScoredRun)
        if isinstance(run, TreeRun):
            return ColumnSwap(program, self._task, *self._trees.mixer(features))
        lenders = run.features
        if lent is not None:
            mixed = self._put_together(np.zeros(len(lent), int), lent[list(names)])
            with _blaming_the_mix():
                lenders = program.inputs.encode(mixed)
        if isinstance(program.body, Linear):
            mix = in_sum(program, run, features, lenders)
        else:
            mix = in_network(program, run, self._first_layer, features, lenders)
        return ColumnSwap(program, self._task, mix, program.body.score_count)

    def _in_rule(self, rule: Rule, run: RuleRun, names: Sequence[str]) -> AnyMix:
        """Only the pieces that read the swapped columns are worked out again. Its runs have no frame."""
        swapped, blank = frozenset(names), pd.DataFrame()
        if rule.threshold is None and not run.outcomes:
            rule = replace(rule, regression=True)

        def mix(rows: np.ndarray, donors: np.ndarray) -> Run:
            mixed = _Mixed(self._rule, swapped, rows, donors)
            return rule.run_with(mixed, blank).with_outcomes(run.outcomes)

        return mix

    @cached_property
    def _trees(self) -> TreeSwaps:
        assert isinstance(self._program, Scorer) and isinstance(self._run, TreeRun)
        rows = self._run.cells, self._run.offset, self._first
        return TreeSwaps(self._program, *rows, self._again, self._once)

    @cached_property
    def _rule(self) -> OpenRule:
        """The rule without its threshold, which is exact wherever that or an outcome depends on it."""
        rule, run = self._program, self._run
        assert isinstance(rule, Rule) and isinstance(run, RuleRun)
        points = run.levels if rule.threshold is None else np.array([rule.threshold])
        return OpenRule(rule.root, run.evaluator, points)

    @cached_property
    def _first_layer(self) -> np.ndarray:
        """For a network, rows by units: the sums that its first hidden layer takes."""
        assert isinstance(self._program, Scorer) and isinstance(self._run, ScoredRun)
        return self._program.body.layers[0].scores(self._run.features)

    @property
    def _widest(self) -> int:
        """How many numbers of eight bytes a run takes for each row, beside its columns."""
        if isinstance(self._run, TreeRun):
            return len(self._run.cells.columns) // 8
        layers = getattr(getattr(self._program, "body", None), "layers", ())
        return max((layer.score_count for layer in layers), default=1)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self._run.frame[[column.name for column in self._program.columns]]

    def _put_together(self, rows: np.ndarray, lent: pd.DataFrame) -> pd.DataFrame:
        mixed = self._frame.take(rows)
        mixed.index = pd.RangeIndex(len(rows))
        for name in lent:
            mixed[name] = lent[name].reset_index(drop=True)
        return mixed

    def _by_running_again(self, names: Sequence[str], lenders: pd.DataFrame) -> AnyMix:
        def mix(rows: np.ndarray, donors: np.ndarray) -> Run | Decided | _Asked:
            mixed = self._put_together(rows, lenders[list(names)].iloc[donors])
            if isinstance(self._program, Opaque):
                return _Asked(self._program, mixed)
            with _blaming_the_mix():
                return self._ran(mixed, rows, names)

        return mix

    def _ran(self, mixed: pd.DataFrame, rows: np.ndarray, names: Sequence[str]) -> Run | Decided:
        """`mixed` are these rows, with other values in these columns."""
        program, run = self._program, self._run
        if not (
            isinstance(program, Scorer) and isinstance(run, TreeRun) and len(program.body.used)
        ):
            return program.run(mixed).with_outcomes(self._task.outcomes)
        every, codes = self._every_cell
        read = sorted({i for name in names for i in self._features_of.get(name, ())})
        cells = every.changed(codes.take(rows, axis=0), program.inputs.encode(mixed), read)
        totals = program.body.totals(program.leaves.numbers, cells)
        return program.of_totals(totals, program.offsets(mixed))

    @cached_property
    def _every_cell(self) -> tuple[EveryCell, np.ndarray]:
        """For trees; with the codes of the run's rows."""
        program, run = self._program, self._run
        assert isinstance(program, Scorer) and isinstance(run, TreeRun)
        every: EveryCell = self._once("every cell", lambda: EveryCell(program.body))
        return every, every.of(run.features, len(run.frame))

    @cached_property
    def _features_of(self) -> dict[str, list[int]]:
        """For each column, the used features that read it."""
        assert isinstance(self._program, Scorer)
        found: dict[str, list[int]] = {}
        for feature in self._program.body.used.tolist():
            for name in self._program.inputs.sources[feature]:
                found.setdefault(name, []).append(feature)
        return found

    def _features_made_of(self, names: Sequence[str]) -> np.ndarray | None:
        """The used features that read these columns. None if one of those also reads another column."""
        if not isinstance(self._program, Scorer):
            return None
        inputs, swapped = self._program.inputs, set(names)
        if inputs.offset is not None and inputs.offset.column in swapped:
            return None
        features = sorted({i for name in names for i in self._features_of.get(name, ())})
        whole = all(swapped.issuperset(inputs.sources[feature]) for feature in features)
        return np.array(features, int) if whole else None


@contextmanager
def _blaming_the_mix() -> Iterator[None]:
    """For work on rows that were put together from several people's values."""
    try:
        yield
    except InputError as error:
        raise MixedRowsError.caused_by(error) from error


@dataclass(frozen=True)
class _Asked:
    """A run of a model that only predicts. Each swap reads one field, so only that is asked for."""

    program: Opaque
    frame: pd.DataFrame

    @cached_property
    @_blaming_the_mix()
    def decisions(self) -> np.ndarray:
        return self.program.decisions(self.frame)

    @cached_property
    @_blaming_the_mix()
    def scores(self) -> np.ndarray:
        return self.program.scores(self.frame)


class _Mixed(Evaluator):
    """The evaluator of some rows that take some columns from donors."""

    def __init__(
        self, rule: OpenRule, names: frozenset[str], rows: np.ndarray, donors: np.ndarray
    ) -> None:
        vars(self).update(vars(rule.evaluator), rows=len(rows))
        self._rule, self._names, self._rows, self._donors = rule, names, rows, donors

    def values(self, root: Node) -> np.ndarray:
        holes = _uses(root, self._names)
        if not holes:
            return self._rule.values(root)[self._rows]
        lent = {hole.node.key: self._rule.values(hole.node)[self._donors] for hole in holes}
        fill = Filler(self._rule.edited(root), holes, self._rows)
        return fill(*(lent[hole.node.key] for hole in holes))


def _uses(root: Node, names: frozenset[str]) -> list[Hole]:
    """The largest pieces that read nothing but these columns."""
    found: list[Hole] = []
    stack: list[tuple[Place, Node]] = [((), root)]
    while stack:
        place, node = stack.pop()
        if node.columns and node.columns <= names:
            found.append(Hole(place, node))
        else:
            reading = (i for i, arg in enumerate(node.args) if not arg.columns.isdisjoint(names))
            stack.extend(((*place, i), node.args[i]) for i in reading)
    return found

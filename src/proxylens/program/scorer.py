"""A fitted model as a program: its inputs, a body that gives scores, and a head that decides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.program.cells import Cells
from proxylens.program.ensemble import Ensemble, Leaves
from proxylens.program.features import Features, Inputs, Offset
from proxylens.program.heads import Cutoff, Head, Quantity, TotalPoints
from proxylens.program.model import Program, Run, Use, digest_of
from proxylens.program.network import Linear, Network
from proxylens.tables import Column, numbers
from proxylens.tables.doubts import MANY_USES

Freedom = Literal["free", "averaged", "intercept", "fixed"]
"""What a refit may change, so that the library can still store it: any number; leaves, as means of
their rows; the intercept alone; or nothing."""
Body = Linear | Network | Ensemble
"""From features to scores. Each has `used`, `size`, `score_count` and `shifted`."""
BodyT = TypeVar("BodyT", bound=Body, covariant=True)


@dataclass(frozen=True)
class ScoredRun(Run):
    features: Features
    raw: np.ndarray
    """Shape (rows, scores), as the head takes them."""
    offset: np.ndarray | float
    """The part of each row's score that comes from the user's offset column."""
    margins: np.ndarray | None
    """For a sum with a cut-off, shape (rows,): above zero exactly where the decision is the second."""


@dataclass(frozen=True)
class TreeRun(ScoredRun):
    cells: Cells
    leaves: np.ndarray | None
    """With `margins`, shape (nodes,): each leaf's value as a whole number, on the same scale."""


class Decided(NamedTuple):
    """The fields of a `ScoredRun` that a swap changes."""

    raw: np.ndarray
    decisions: np.ndarray
    margins: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Scorer(Program, Generic[BodyT]):
    inputs: Inputs
    body: BodyT
    head: Head
    freedom: Freedom = "free"
    monotone: Mapping[int, int] | None = field(default_factory=dict)
    """The features that may only raise the score (1) or lower it (-1). None if that is not stored."""

    def __repr__(self) -> str:
        return f"<Program: {self.size:,} nodes over {len(self.columns)} columns>"

    @property
    def kind(self) -> type:
        return type(self.body)

    @property
    def columns(self) -> tuple[Column, ...]:
        taken, offset = self.inputs.columns, self.inputs.offset
        if offset is None or any(column.name == offset.column for column in taken):
            return taken
        return (*taken, Column(offset.column, "number"))

    @property
    def size(self) -> int:
        return self.body.size

    @cached_property
    def views(self) -> np.ndarray:
        return self.head.views(self.body.score_count)

    @property
    def quantity(self) -> Quantity | None:
        """The regression that it is, or that its threshold cuts."""
        head = self.head
        return head if isinstance(head, Quantity) else getattr(head, "quantity", None)

    def digest(self) -> str:
        inputs = self.inputs
        made_of = inputs.columns, inputs.sources, inputs.offset, inputs.preprocessing
        # Stored results know a table of points by the hash that it has with a plain head.
        head = Quantity() if isinstance(self.head, TotalPoints) else self.head
        return digest_of((self.body, head, made_of))

    def uses(self, run: Run) -> list[Use]:
        if isinstance(run, TreeRun):
            return [Use(c.sources, len(c.nodes), len(c.toggles) > 0) for c in run.cells.columns]
        assert isinstance(run, ScoredRun)
        by_sources: dict[tuple[str, ...], list[int]] = {}
        for feature in self.body.used:
            by_sources.setdefault(self.inputs.sources[feature], []).append(feature)
        return [
            Use(sources, MANY_USES, any(np.ptp(run.features.column(f)) > 0 for f in features))
            for sources, features in by_sources.items()
        ]

    def used_columns(self, run: Run) -> tuple[str, ...]:
        sources, offset = self.inputs.sources, self.inputs.offset
        names = {name for feature in self.body.used for name in sources[feature]}
        return tuple(sorted(names if offset is None else {*names, offset.column}))

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, head=self.head.at_threshold(threshold))

    def with_offset(self, column: str, replaced_base: float) -> Self:
        """The same model, with a column added to its score in place of `replaced_base`."""
        body, head = self.body, self.head
        one_score = isinstance(head, Quantity | Cutoff) and head.link != "probability"
        boosted = isinstance(body, Ensemble) and body.tree_count > 1 and self.freedom == "free"
        if not (one_score and (boosted or isinstance(body, Linear))):
            raise InputError(
                f"offset={quote(column)} needs a linear or boosted model with two classes, or such "
                "a regression."
            )
        return replace(self, inputs=replace(self.inputs, offset=Offset(column, replaced_base)))

    def run(
        self, frame: pd.DataFrame, features: Features | None = None, cells: Cells | None = None
    ) -> ScoredRun:
        """`features` and `cells`, if given, are those that were already made of `frame`."""
        body, features = self.body, features or self.inputs.encode(frame)
        if isinstance(body, Ensemble):
            cells = cells or Cells.of(body, self.inputs.sources, features, frame)
            return self._run_trees(body, frame, features, cells)
        run = self._run_head(frame, features, body.scores(features))
        if not (isinstance(body, Linear) and isinstance(self.head, Cutoff)):
            return run
        # The order of a sum must not decide a tie, so scores this close count as on the cut-off.
        tie = 1e-13 * (abs(body.intercept) + float(np.abs(body.weights).sum())) + 1e-300
        margins = run.scores - self.head.score + (tie if self.head.inclusive else -tie)
        return replace(run, decisions=(margins > 0).astype(int), margins=margins)

    def run_alike(self, run: ScoredRun) -> ScoredRun:
        """On the rows of `run`, whose program differs from this one in its numbers alone."""
        return self.run(run.frame, run.features, run.cells if isinstance(run, TreeRun) else None)

    def offsets(self, frame: pd.DataFrame) -> np.ndarray | float:
        """As `ScoredRun.offset`."""
        if (offset := self.inputs.offset) is None:
            return 0.0
        return _finite(numbers(frame[offset.column]), frame, [offset.column]) - offset.base

    def in_views(self, raw: np.ndarray) -> np.ndarray:
        """From `ScoredRun.raw` to `Run.scores`."""
        scores = raw if raw.shape[1] == 1 else raw @ self.views
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _run_head(self, frame: pd.DataFrame, features: Features, summed: np.ndarray) -> ScoredRun:
        """`summed` are the body's scores."""
        offset, names = self.offsets(frame), [column.name for column in self.columns]
        raw = _finite(summed, frame, names).reshape(len(frame), -1) + np.reshape(offset, (-1, 1))
        decisions, scores = self.head.decide(raw), self.in_views(raw)
        return ScoredRun(frame, self.head.classes, decisions, scores, features, raw, offset, None)

    def _run_trees(
        self, trees: Ensemble, frame: pd.DataFrame, features: Features, cells: Cells
    ) -> TreeRun:
        offset = self.offsets(frame)
        raw, decisions, margins = self.of_totals(trees.totals(self.leaves.numbers, cells), offset)
        leaves = None if margins is None else self.leaves.numbers[0]
        scored = self.in_views(raw), features, raw, offset, margins
        return TreeRun(frame, self.head.classes, decisions, *scored, cells, leaves)

    @cached_property
    def leaves(self) -> Leaves:
        """For trees. Under a cut-off, room is left for the cut-off itself and for an offset."""
        trees = self.body
        assert isinstance(trees, Ensemble)
        if isinstance(self.head, Cutoff):
            return trees.whole_leaves(50, abs(self.head.score - trees.base))
        return trees.whole_leaves()

    def of_totals(self, totals: np.ndarray, offset: np.ndarray | float) -> Decided:
        """For trees, from `Ensemble.totals` of the `leaves`, and the rows' offsets."""
        trees, cutoff = self.body, self.head
        assert isinstance(trees, Ensemble)
        raw = totals * self.leaves.quantum + trees.base + np.reshape(offset, (-1, 1))
        if not isinstance(cutoff, Cutoff):
            return Decided(raw, cutoff.decide(raw))
        quantum, tie = float(self.leaves.quantum[0]), trees.tree_count + 1
        gap = round((cutoff.score - trees.base) / quantum) - (tie if cutoff.inclusive else -tie)
        # No leaves can outweigh an offset past these limits, so cutting it changes no decision.
        shift = np.clip(np.rint(offset / quantum), -(2**52), 2**52).astype(np.int64)
        margins = totals[:, 0] + (shift - gap)
        return Decided(raw, (margins > 0).astype(int), margins)


def _finite(scores: np.ndarray, frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
    if (bad := ~np.isfinite(scores).reshape(len(scores), -1).all(axis=1)).any():
        row = frame[columns].iloc[int(bad.argmax())]
        blank = row.index[row.isna()]
        cause = f"has no {listing(blank)}" if len(blank) else "has a value out of its range"
        raise InputError(
            f"The model gives no score to {bad.sum():,} of the rows. Row {bad.argmax() + 1:,} {cause}."
        )
    return scores

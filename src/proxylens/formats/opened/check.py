"""Checking what an audit rests on against the model's own predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, UnreadableError
from proxylens.formats.failures import library_code
from proxylens.program import Cutoff, Head, ScoredRun
from proxylens.text import public, say

CHECKED_ROWS = 50_000
CHECKED_SCORES = 2_000
_REPEATED_ROWS = 1_000
_SINGLE_ROWS = 12
_DEPENDS_ON_OTHERS = (
    "The model's prediction for a row depends on the other rows that it is given, as a rank, or the "
    "batch's mean or median, would make it. Fix such figures beforehand."
)


def checked_rows(rows: int) -> np.ndarray:
    """The numbers of all rows, or of a seeded sample of them, in order."""
    if rows <= CHECKED_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, CHECKED_ROWS, replace=False))


@dataclass(frozen=True)
class LibraryCheck:
    """A library's own figures, which a run must agree with."""

    name: str
    """What a message calls the model."""
    head: Head
    """The model's own, which no threshold of the user's has moved."""
    rounding: float
    """As `Adapter.rounding`."""
    decisions: Callable[[pd.DataFrame], np.ndarray]
    """Shape (rows,): indices into the head's classes, or a regression's output."""
    outputs: Callable[[pd.DataFrame], np.ndarray]
    """The library's figures for what the head's `shown` computes."""

    def compare(self, run: ScoredRun, all_scores: bool, singly: int) -> int:
        """Returns how many rows were compared. A disagreement raises `UnreadableError`."""
        rows = checked_rows(len(run.frame))
        # The library knows nothing of the user's offset.
        raw = run.raw - np.reshape(run.offset, (-1, 1))
        scale = 1 + float(np.median(np.abs(raw))) * 4
        batches = [rows if all_scores else rows[:: 1 + len(rows) // CHECKED_SCORES]]
        if singly:
            batches += list(rows[:: 1 + len(rows) // singly, None])
        try:
            self._compare_decisions(run.frame.iloc[rows], raw[rows], scale)
            for batch in batches:
                self._compare_scores(run.frame.iloc[batch], raw[batch], scale)
        except UnreadableError:
            self._require_rows_alone(run.frame, [rows, *batches])
            raise
        return len(rows)

    def _require_rows_alone(self, frame: pd.DataFrame, batches: list[np.ndarray]) -> None:
        """No reading can agree with a model that disagrees with itself, so that is ruled out first."""
        for predict in (self.decisions, self.outputs):
            require_rows_alone(predict, frame)
            whole = predict(frame)
            if any(differ(whole[rows], predict(frame.iloc[rows]), whole) for rows in batches):
                raise InputError(_DEPENDS_ON_OTHERS)

    def _compare_decisions(self, frame: pd.DataFrame, raw: np.ndarray, scale: float) -> None:
        """`raw` has shape (rows, scores). `scale` is the usual size of a score."""
        ours, theirs = self.head.decide(raw), self.decisions(frame)
        if not self.head.classes:
            self._require_agreement(~self._close(ours, theirs, scale), "output")
            return
        tied = self._close(self._leads(raw), 0.0, scale)
        self._require_agreement((theirs != ours) & ~tied, "decision")

    def _leads(self, raw: np.ndarray) -> np.ndarray:
        """Shape (rows,): how far each row is from getting another decision."""
        head: Any = self.head
        if isinstance(head, Cutoff):
            return raw[:, 0] - head.score
        shown = head.shown(raw)
        return shown - head.threshold if shown.ndim == 1 else np.diff(np.sort(shown)[:, -2:])[:, 0]

    def _compare_scores(self, frame: pd.DataFrame, raw: np.ndarray, scale: float) -> None:
        ours, theirs = self.head.shown(raw), self.outputs(frame)
        with library_code():
            theirs = np.reshape(theirs, ours.shape)
        close = self._close(ours, theirs, scale).reshape(len(frame), -1).all(axis=1)
        self._require_agreement(np.asarray(~close), "score")

    def _close(self, ours: np.ndarray, theirs: np.ndarray | float, scale: float) -> np.ndarray:
        """Whether two figures differ by no more than the library's own rounding could make them."""
        slack = 4 if self.head.classes else 10
        return np.abs(ours - theirs) <= self.rounding * (scale + np.abs(ours)) * slack

    def _require_agreement(self, wrong: np.ndarray, what: str) -> None:
        if wrong.any():
            raise UnreadableError(
                say(
                    "proxylens's reading of this {} gives another {} than the model "
                    "itself for {:,} of {:,} rows. The model may override "
                    "predict, or use something that is new in its library.",
                    public(self.name),
                    public(what),
                    wrong.sum(),
                    len(wrong),
                )
            )


def require_rows_alone(predict: Callable[[pd.DataFrame], np.ndarray], frame: pd.DataFrame) -> None:
    """Refuse a model whose prediction for a row is not fixed by that row.

    Its predictions would change with every swap of a column, whatever it makes of the column.
    """

    def predicted(rows: np.ndarray) -> np.ndarray:
        return predict(frame.iloc[rows].reset_index(drop=True))

    rows = np.random.default_rng(0).permutation(len(frame))[:_REPEATED_ROWS]
    first = predicted(rows)
    if differ(first, predicted(rows), first):
        raise InputError(
            "The model gives other predictions when it is given the same rows again. Fix its seed "
            "for each row, or audit the score that it has before any chance is added."
        )
    # Rows from the whole range of predictions, and rows with gaps, which a batch's median may fill.
    ranked = np.argsort(pd.factorize(first if first.ndim == 1 else first[:, 0], sort=True)[0])
    spread = ranked[np.linspace(0, len(rows) - 1, _SINGLE_ROWS).astype(int)]
    gaps = frame.iloc[rows].isna().to_numpy()
    singles = np.union1d(spread, gaps.argmax(axis=0))[:, None]
    for batch in (np.arange(len(rows))[::-1], ranked[: 1 + len(rows) // 2], *singles):
        if differ(first[batch], predicted(rows[batch]), first):
            raise InputError(_DEPENDS_ON_OTHERS)


def differ(first: np.ndarray, other: np.ndarray, usual: np.ndarray) -> bool:
    """Whether two predictions differ by more than float32's rounding of figures like the `usual`."""
    if first.shape != other.shape or "f" not in (first.dtype.kind, other.dtype.kind):
        return not np.array_equal(first, other)
    if object in (first.dtype, other.dtype):
        return bool((first != other).any())
    return not np.allclose(first, other, rtol=1e-5, atol=1e-5 * np.abs(usual).mean())

"""What a deployment relies on, and so a repair must keep: constraints, calibration and totals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from proxylens.edits.goal import Goal
from proxylens.errors import InputError
from proxylens.kernels.bitsets import leaves_reached
from proxylens.kernels.leaf_order import Splits, in_order, neighbours
from proxylens.program import (
    Blend,
    Cutoff,
    Ensemble,
    Linear,
    Program,
    Quantity,
    Run,
    ScoredRun,
    Scorer,
    TreeRun,
)
from proxylens.program.cells import Cells
from proxylens.program.scorer import Body
from proxylens.proxies.auditor import Examination
from proxylens.text import Text, say

_SAME_LEVEL, _SAME_VOLUME = 1e-4, 0.01
_LEVEL_ROWS = 20_000
_TURNS, _SETTLED = 20, 0.01
Signs = Mapping[int, int]
"""For each constrained feature, 1 if it may only raise the score and -1 if it may only lower it."""


def has_movable_level(program: Program) -> bool:
    """Whether it can be made to keep a volume. A regression keeps its total in any case."""
    if not isinstance(program, Scorer):
        return False
    movable = isinstance(program.head, Cutoff) and program.freedom != "fixed"
    return movable or isinstance(program.head, Quantity)


def require_movable_level(program: Program) -> None:
    if not has_movable_level(program):
        raise InputError(
            "The volume can be kept only for a fitted model with two classes and a score whose level "
            "can be moved. A rule, AdaBoost, a calibrated model and one with many classes have none."
        )


class Promises:
    """Those of `original`, measured on the goal's fitting rows."""

    def __init__(
        self, original: Scorer, goal: Goal, keep_volume: bool = False, tiers: Sequence[float] = ()
    ) -> None:
        """`tiers` are the scores at the thresholds after the first."""
        self._goal, self._head, self._tiers = goal, original.head, np.array(tiers)
        self._keep_volume = keep_volume and isinstance(original.head, Cutoff)
        self._signs = constraints_of(original)
        self._scores = self._raw(goal.original)

    def _raw(self, run: Run) -> np.ndarray:
        """Shape (fitting rows, scores)."""
        assert isinstance(run, ScoredRun)
        return run.raw[self._goal.fit]

    def kept(self, program: Scorer, run: ScoredRun) -> Scorer:
        """An edited program, moved as little as keeps the promises. `run` is as for `run_alike`."""
        ordered = constrained(program, self._signs, run, self._goal.fit)
        if self._keep_volume:
            return self._at_same_volume(ordered, run)
        if not (self._goal.quantity or run.margins is None):
            return ordered
        scores = self._raw(ordered.run_alike(run))
        total = np.zeros(scores.shape[1])
        # A temperature has no intercept, so it and the shift are fitted in turns.
        for _ in range(_TURNS if isinstance(self._head, Blend) else 1):
            if isinstance(self._head, Blend):
                head = self._head.calibrated_again(scores + total, self._scores)
                ordered = replace(ordered, head=head)
            if self._goal.quantity:
                shift = self._same_total(self._goal.quantity, scores)
            else:
                shift = self._same_chances(ordered, scores + total)
            total += shift
            if np.abs(shift).max() < _SETTLED:
                break
        return replace(ordered, body=ordered.body.shifted(total)) if total.any() else ordered

    def check(self, exported: Scorer) -> None:
        require_monotone(exported, self._signs)

    def _at_same_volume(self, program: Scorer, run: ScoredRun) -> Scorer:
        """A shift keeps the first threshold's volume, and a stretch the others' as nearly as it can.

        A forest's leaves must stay probabilities, so it is only shifted, and cut back in turns.
        """
        assert isinstance(self._head, Cutoff)
        rows, original = self._goal.everyone, self._goal.original
        wanted = [(original.decisions[rows] == 0).sum()]
        wanted += [(original.scores[rows] < tier).sum() for tier in self._tiers]

        def cuts(program: Scorer) -> np.ndarray:
            return _cuts_under(program.run_alike(run).raw[rows, 0], wanted)

        if len(self._tiers) and program.freedom == "free":
            first, *later = cuts(program)
            if (spans := np.nan_to_num(later - first)).any():
                factor = spans @ (self._tiers - self._head.score) / (spans @ spans)
                program = replace(program, body=_stretched(program.body, factor))
        averaged = program.freedom == "averaged"
        for _ in range(_TURNS if averaged else 1):
            body = shifted = program.body.shifted(
                np.nan_to_num(self._head.score - cuts(program)[:1])
            )
            if averaged:
                body = replace(shifted, value=shifted.value.clip(0, 1 / shifted.tree_count))
            program = replace(program, body=body)
            if not averaged or np.abs(body.value - shifted.value).max() * body.tree_count < 1e-3:
                break
        return program

    def _same_total(self, quantity: Quantity, scores: np.ndarray) -> np.ndarray:
        """Shape (1,): the shift of a regression's score that restores the sum of its outputs."""
        if quantity.absolute:
            # A median or a quantile promises no total, but the same share of the labels under it.
            errors = self._goal.levelled[self._goal.fit] - scores[:, 0]
            return np.quantile(errors, [quantity.quantile]) * self._goal.labelled
        exposure = self._goal.exposure[self._goal.fit]
        before, after = (
            np.average(quantity.decide(raw), weights=exposure) for raw in (self._scores, scores)
        )
        return np.array([np.log(before / after) if quantity.link == "log" else before - after])

    def _same_chances(self, program: Scorer, scores: np.ndarray) -> np.ndarray:
        """Shape (scores,): the shifts that restore each class's mean probability."""
        head, width = program.head, scores.shape[1]
        gives_chances = isinstance(head, Blend) or head.link in ("logit", "softmax")
        if not gives_chances or program.freedom not in ("free", "intercept"):
            return np.zeros(width)
        step = 1 + len(scores) // _LEVEL_ROWS
        wanted = self._head.shown(self._scores[::step]).mean(axis=0)
        members = len(head.members) if isinstance(head, Blend) else 1

        def missed(shift: np.ndarray) -> np.ndarray:
            now = head.shown(scores[::step] + np.tile(shift, members)).mean(axis=0)
            return np.ravel(now - wanted)

        start = np.zeros(width // members)
        if np.abs(missed(start)).max() < _SAME_LEVEL:
            return np.zeros(width)
        # The small pull toward no shift settles what many classes leave open: a shift of them all.
        best = least_squares(lambda shift: np.append(missed(shift), 1e-4 * shift), start, "3-point")
        return np.tile(best.x, members)


def missed_volumes(before: Examination, after: Examination) -> list[Text]:
    """For `keep_volume`: a warning for each of several thresholds whose volume was not kept."""

    def volumes(examination: Examination) -> dict[float | None, float]:
        return {
            context.brief.threshold: context.totals.decided[:, context.task.target].sum()
            / context.totals.decided.sum()
            for context in examination.contexts
            if context.attribute is examination.context.attribute
        }

    now = volumes(after)
    return [
        say(
            "At the threshold {:g} the volume could not be kept: it moves by {:+.1f} points.",
            cut,
            100 * (now[cut] - volume),
        )
        for cut, volume in volumes(before).items()
        if cut is not None and abs(now[cut] - volume) > _SAME_VOLUME
    ]


def _cuts_under(scores: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """The scores with so many rows under each, or as near as ties allow. NaN if all are equal."""
    levels, tied = np.unique(scores.round(6), return_counts=True)
    if len(levels) < 2:
        return np.full(len(counts), np.nan)
    last = np.abs(np.cumsum(tied)[:-1, None] - counts).argmin(axis=0)
    return (levels[last] + levels[last + 1]) / 2


def _stretched(body: Body, factor: float) -> Body:
    """With every difference between two rows' scores multiplied by `factor`."""
    if isinstance(body, Ensemble):
        return replace(body, value=body.value * factor)
    last = body if isinstance(body, Linear) else body.layers[-1]
    last = replace(last, weights=last.weights * factor)
    return last if isinstance(body, Linear) else replace(body, layers=(*body.layers[:-1], last))


def constraints_of(program: Scorer) -> Signs:
    """Those that the model declares. Where its library stores none, all that its trees obey."""
    trees = program.body
    if program.monotone is not None or not isinstance(trees, Ensemble):
        return program.monotone or {}
    splits, signs = _splits(trees), {}
    for feature in np.setdiff1d(trees.used, trees.feature[trees.category_set >= 0]).tolist():
        before, after = trees.value[_pairs(trees, splits, {feature: 1}).T]
        rises, falls = (after > before).any(), (after < before).any()
        if rises != falls:
            signs[feature] = 1 if rises else -1
    return signs


def constrained(program: Scorer, signs: Signs, run: ScoredRun, rows: np.ndarray) -> Scorer:
    """The nearest program that keeps `signs`, as `rows` of the program's `run` weigh it."""
    body = program.body
    if signs and isinstance(body, Ensemble):
        assert isinstance(run, TreeRun)
        return replace(program, body=_ordered_trees(body, signs, run.cells, rows))
    if isinstance(body, Linear) and len(wrong := _wrong_signs(body, signs)):
        means = [run.features.column(feature, rows).mean() for feature in wrong]
        return replace(program, body=body.without(wrong, means))
    return program


def require_monotone(program: Scorer, signs: Signs) -> None:
    body, broken = program.body, False
    if signs and isinstance(body, Ensemble):
        lower, higher = body.value[_pairs(body, _splits(body), signs).T]
        broken = bool((lower > higher).any())
    elif isinstance(body, Linear):
        broken = len(_wrong_signs(body, signs)) > 0
    if broken:
        raise InputError(
            "The model that was written back breaks a monotone constraint, so it was discarded."
        )


def _wrong_signs(body: Linear, signs: Signs) -> np.ndarray:
    return np.array([f for f, sign in signs.items() if np.any(sign * body.weights[f] < 0)], int)


def _ordered_trees(trees: Ensemble, signs: Signs, cells: Cells, rows: np.ndarray) -> Ensemble:
    value = trees.value.reshape(len(trees.value), -1).copy()
    pairs = _pairs(trees, _splits(trees), signs)
    reversed_pairs = (value[pairs[:, 0]] > value[pairs[:, 1]]).any(axis=1)
    broken = np.unique(trees.tree[pairs[reversed_pairs, 0]])
    pairs = pairs[np.isin(trees.tree[pairs[:, 0]], broken)]
    reached = leaves_reached(cells.layout, trees.roots[broken], cells.codes, rows)
    weights = 1.0 + np.bincount(reached.ravel(), minlength=len(value))
    for score in np.flatnonzero(trees.feeds[broken].any(axis=0)):
        value[:, score] = in_order(value[:, score].copy(), weights, pairs)
    return replace(trees, value=value.reshape(trees.value.shape))


def _pairs(trees: Ensemble, splits: Splits, signs: Signs) -> np.ndarray:
    """Shape (pairs, 2): leaves of which the first may not be above the second."""
    width = int(trees.feature.max()) + 1
    found = [
        neighbours(splits, trees.roots, width, feature)[:, ::sign]
        for feature, sign in signs.items()
        if feature in trees.feature
    ]
    return np.concatenate([np.empty((0, 2), np.int64), *found])


def _splits(trees: Ensemble) -> Splits:
    inner = np.flatnonzero(trees.feature >= 0)
    parent = np.full(len(trees.feature), -1)
    parent[inner + 1] = parent[trees.right[inner]] = inner
    return Splits(
        parent,
        trees.right,
        trees.feature,
        trees.threshold,
        trees.missing_left,
        trees.category_set,
        _sets_as_bits(trees),
    )


def _sets_as_bits(trees: Ensemble) -> np.ndarray:
    """As `Splits.goes_left`. The bits past a feature's own categories stand for unknown ones."""
    on_sets, positions = trees.category_set >= 0, dict[int, np.ndarray]()
    for feature in np.unique(trees.feature[on_sets]):
        used_sets = trees.category_set[on_sets & (trees.feature == feature)].tolist()
        codes = np.unique(np.concatenate([trees.sets[index] for index in used_sets]))
        positions |= {index: np.searchsorted(codes, trees.sets[index]) for index in used_sets}
    widest = max((int(position.max(initial=0)) for position in positions.values()), default=0)
    members = np.zeros((len(trees.sets), widest + 2), bool)
    for index, position in positions.items():
        members[index, position] = True
    bits = np.packbits(members, axis=1)
    return bits if trees.members_left else ~bits

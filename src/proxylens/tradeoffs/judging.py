"""How good and how even a model is on one set of rows, and whether it compensates."""

from collections.abc import Container, Hashable, Mapping, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.ratios import compare
from proxylens.comparisons.sums import Selection
from proxylens.edits.costs import top_chances
from proxylens.edits.goal import Goal
from proxylens.gaps.screen import groups_of, yardstick_of
from proxylens.groups.attribute import is_large
from proxylens.groups.membership import Membership
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import auc_of
from proxylens.program import Program
from proxylens.proxies.auditor import Examination
from proxylens.results.impact import Ratio
from proxylens.results.record import Scope

OTHER_VOLUMES = (0.7, 1.3)
_STRONGER = 1.1


class Figures(NamedTuple):
    auc: float
    approval_rate: float
    bad_rate: float
    """Among those approved that have a label."""
    ratios: list[Ratio]
    """As in an impact's table."""
    by_group: dict[tuple[Hashable, ...], float]
    """As the function of that name gives."""
    at_other_volumes: list[float]
    """The lowest ratio at each of `OTHER_VOLUMES` times the approval rate."""

    @property
    def ratio(self) -> float:
        return lowest(self.by_group)


class Judged:
    """Some rows of one table. `contexts` are the original model's, one for each population."""

    def __init__(self, contexts: Sequence[SearchContext], goal: Goal, rows: np.ndarray) -> None:
        self.rows, self._contexts, self._target = rows, contexts, contexts[0].task.target
        self._good, self._weights = goal.truth[rows] == self._target, goal.weights[rows]
        self._labelled = self._weights * (goal.truth[rows] >= 0)
        self._named = {c.attribute.name for c in contexts if yardstick_of(c).reference.named}
        self._frame = goal.original.frame.iloc[rows].reset_index(drop=True)
        given = None if (self._weights == 1).all() else self._weights
        self._memberships = [
            Membership.of(context.examples.population.among(rows), given) for context in contexts
        ]

    def figures(self, program: Program) -> Figures:
        run = program.run(self._frame)
        scores = run.scores if self._target else -run.scores
        approved, weights = run.decisions == self._target, self._weights
        volume, ratios = weights @ approved, self.ratios(approved)
        others = (top_chances(scores, weights, times * volume) >= 0.5 for times in OTHER_VOLUMES)
        return Figures(
            auc_of(scores, self._good, self._labelled),
            volume / weights.sum(),
            self._labelled @ (approved & ~self._good) / (self._labelled @ approved or nan),
            ratios,
            by_group(ratios, self._named),
            [self.lowest_ratio(selected) for selected in others],
        )

    def lowest_ratio(self, approved: np.ndarray) -> float:
        return lowest(by_group(self.ratios(approved), self._named))

    def ratios(self, approved: np.ndarray) -> list[Ratio]:
        """`approved` has an entry for each of these rows."""
        rows, everyone = [], np.ones(len(approved), bool)
        for context, membership in zip(self._contexts, self._memberships, strict=True):
            selection = Selection.of(membership, approved, everyone)
            groups, yardstick = groups_of(context), yardstick_of(context)
            regressed = None if groups.estimator == "weighted" else selection.regressed
            rows += compare(groups, selection.rates, yardstick, regressed)
        return rows


def by_group(ratios: Sequence[Ratio], named: Container[str]) -> dict[tuple[Hashable, ...], float]:
    """The lowest ratio of each group that is not small. An estimated group has its lower bound.

    It is against the best-off group, or for the attributes in `named` against their reference.
    """
    tables: dict[tuple[str, Scope], list[Ratio]] = {}
    for row in ratios:
        if is_large(row.effective_n):
            tables.setdefault((row.protected, row.scope), []).append(row)
    found: dict[tuple[Hashable, ...], float] = {}
    for (name, scope), rows in tables.items():
        bounds = np.array([row.regressed.ratio_regressed if row.regressed else nan for row in rows])
        for row, bound in zip(rows, bounds.tolist(), strict=True):
            both = row.ratio, bound
            # A reference that the user named is still held to the ratio itself.
            if name not in named or row.group == row.reference:
                both = row.ratio_to_highest, bound / (np.fmax.reduce(bounds) or nan)
            found[name, scope.segment, row.group] = float(np.fmin(*both))
    return found


def lowest(ratios: Mapping[tuple[Hashable, ...], float]) -> float:
    """From `by_group`. NaN if any is undefined, or if no two groups are large enough to compare."""
    return float(np.min(list(ratios.values()))) if len(ratios) > 1 else nan


def compensates(candidate: Examination, original: Examination) -> bool:
    """Whether some witness, accepted or not, favors a worse-off group more than those columns did."""
    before, after = _favors(original, original, False), _favors(candidate, original, True)
    margin = original.context.criteria.least_influence / 2
    return any(amount > _STRONGER * before.get(key, 0.0) + margin for key, amount in after.items())


def _favors(
    model: Examination, original: Examination, witnesses: bool
) -> dict[tuple[Hashable, ...], float]:
    """By population, group and columns: the most that one piece lifts a group against the best-off one."""
    decided = {
        (
            found.context.attribute.name,
            found.context.attribute.segment,
        ): found.context.totals.decided
        for found in original.detections
    }
    found: dict[tuple[Hashable, ...], float] = {}
    for detection in model.detections:
        attribute, target = detection.context.attribute, detection.context.task.target
        counts = decided.get(key := (attribute.name, attribute.segment))
        if counts is None or len(attribute.large) < 2:
            continue
        rates = counts[attribute.large, target] / attribute.sizes[attribute.large]
        best, overall = attribute.large[rates.argmax()], counts[:, target].sum() / counts.sum()
        for candidate in detection.candidates:
            if witnesses and candidate.status not in ("witness", "accepted"):
                continue
            for group in attribute.large[rates < overall].tolist():
                # A swap takes the piece's help away, so a group that it favors then loses.
                amount = float(candidate.influence.gain[best] - candidate.influence.gain[group])
                subject = (*key, group, candidate.piece.columns)
                found[subject] = max(found.get(subject, 0.0), amount)
    return found

"""What a column adds to a model's accuracy: over all rows, and among people of one group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proxylens.gaps.panel import Panel
from proxylens.measures.labels import Labels, auc_of, quantity_of

_PAIRS = 5_000


class Worth(NamedTuple):
    """The AUC, or a regression's share of explained deviance, that a swap of the column loses."""

    overall: float
    within_groups: float


def worth_of(
    panel: Panel, names: Sequence[str], labels: Labels, sizes: np.ndarray
) -> dict[str, Worth]:
    """Within groups, a row's donor is of its own group, and it is ranked only against that group."""
    studied, scale = panel.studied, _Scale(panel, labels, sizes)
    if not len(scale.known):
        return dict.fromkeys(names, Worth(np.nan, np.nan))
    random = np.random.default_rng([panel.context.brief.seed, 2])
    rows = studied.own[scale.known]
    turns = min(max(_PAIRS // len(rows), 1), 20)
    anyone = random.choice(studied.pool.donors, (turns, len(rows)))
    alike = np.tile(rows, (turns, 1))
    for members in scale.strata:
        alike[:, members] = random.permuted(alike[:, members], axis=1)
    scores = studied.scores[scale.known]
    before = scale.overall(scores), scale.within_groups(scores)

    def worth(name: str) -> Worth:
        swap = studied.pool.swaps.of([name]).toward_target
        overall = np.mean([scale.overall(swap(rows, donors)) for donors in anyone])
        if not panel.people.certain:
            # People with like probabilities still differ in their true groups.
            return Worth(before[0] - float(overall), np.nan)
        within = np.mean([scale.within_groups(swap(rows, donors)) for donors in alike])
        return Worth(before[0] - float(overall), before[1] - float(within))

    found = {name: worth(name) for name in names}
    studied.pool.rest()
    return found


class _Scale:
    """Scores a model on some of the studied rows that have a label. Higher is better."""

    def __init__(self, panel: Panel, labels: Labels, sizes: np.ndarray) -> None:
        self._studied, self._task = studied, task = panel.studied, panel.context.task
        truth = labels.truth(panel.program, studied.run)[studied.own]
        exposure = labels.exposures(studied.run.frame)[studied.own]
        known = np.flatnonzero(~np.isnan(truth) & (exposure > 0))
        self.known = np.sort(known[panel.rows.mixing(studied.numbers[studied.own[known]])[:_PAIRS]])
        self._quantity = quantity_of(panel.program, studied.run)
        self._truth, self._exposure = truth[self.known], exposure[self.known]
        if self._quantity is None:
            self._truth = self._truth == task.target
        population = panel.people.among(self.known)
        self.strata = population.strata()
        self._weights = panel.stands_for(sizes)[self.known]
        """How many rows of the whole table each stands for."""

    def overall(self, given: np.ndarray) -> float:
        return self._pooled(given, [np.arange(len(self.known))])

    def within_groups(self, given: np.ndarray) -> float:
        return self._pooled(given, self.strata[:-1])

    def _pooled(self, given: np.ndarray, parts: list[np.ndarray]) -> float:
        scores = self._studied.pool.bounded(given)
        measure = self._ranking if self._quantity is None else self._explaining
        gained, possible = np.sum(
            [measure(scores, rows) for rows in parts if len(rows)] or [(0, 0)], axis=0
        )
        return float(gained / possible) if possible else np.nan

    def _ranking(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """The pairs with unlike labels that are ranked rightly, and all such pairs, both for each row."""
        weights, good = self._weights[rows], self._truth[rows]
        pairs = (weights @ good) * (weights @ ~good) / weights.sum()
        return pairs and pairs * auc_of(scores[rows], good, weights), pairs

    def _explaining(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """The deviance that is explained, and that of guessing the mean."""
        assert self._quantity is not None
        truth, weights, exposure = self._truth[rows], self._weights[rows], self._exposure[rows]
        output = self._quantity.output(scores[rows] if self._task.target else -scores[rows])
        mean = weights @ truth / (weights @ exposure)
        if self._quantity.link == "log":
            if not mean:
                return 0.0, 0.0
            # A model may be loaded over its label, or lack a base score, and neither is a column's doing.
            output = output * (weights @ truth) / (weights @ (output * exposure))
        left, whole = (weights @ self._quantity.losses(truth, x * exposure) for x in (output, mean))
        return whole - left, whole

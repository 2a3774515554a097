"""Searching the subsets of a guard's places in an ensemble for an influential one."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from proxylens.program.jit import kernel
from proxylens.proxies.scope import Scope
from proxylens.proxies.subsets import Subset

_SWEEPS = 6


class PlaceChanges:
    """Places by rows: how each flip moves each score toward the other decision.

    The changes add up exactly unless one place lies under another.
    """

    def __init__(
        self,
        scope: Scope,
        changes: sparse.csr_array,
        rows: np.ndarray,
        slack: np.ndarray,
        chance: np.ndarray,
    ) -> None:
        self._scope, self._changes, self._slack = scope, changes, slack
        attribute = scope.attribute
        groups = attribute.large if scope.robust else np.empty(0, int)
        # What flipping each row adds to the overall influence, and to that within each group.
        self._weights = np.array(
            [
                chance / attribute.rows,
                *(chance * (attribute.codes[rows] == g) / attribute.sizes[g] for g in groups),
            ]
        )

    def influence(self, subset: Sequence[int]) -> np.ndarray:
        """Overall, and then within each group."""
        chosen = np.zeros(self._changes.shape[0], np.int64)
        chosen[list(subset)] = 1
        return self._weights @ (chosen @ self._changes >= self._slack)

    def climbed(self) -> Subset:
        """The most influential subset that a search finds."""
        changes, count = self._changes, self._changes.shape[0]
        tried = []
        for weights in self._weights[self._scope.reaches(self._weights.sum(axis=1), 0)]:
            helpful = changes @ (weights / self._slack) > 0
            for chosen in (np.ones(count, bool), helpful, np.zeros(count, bool)):
                _climb(
                    changes.indptr.astype(np.int64),
                    changes.indices.astype(np.int64),
                    changes.data,
                    self._slack,
                    weights,
                    chosen,
                )
                tried.append(tuple(np.flatnonzero(chosen).tolist()))
        return max(tried, key=lambda subset: self.influence(subset).max(), default=())


@kernel
def _climb(
    start: np.ndarray,
    row: np.ndarray,
    change: np.ndarray,
    slack: np.ndarray,
    weight: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Add or drop one place at a time while that helps.

    The early sweeps also reward bringing a row nearer to its flip, since it may take many places.
    """
    total = np.zeros(len(slack), np.int64)
    for place in range(len(chosen)):
        for k in range(start[place], start[place + 1]):
            total[row[k]] += change[k] * chosen[place]
    for sweep in range(_SWEEPS):
        nearness = max(0.0, 0.5 - 0.25 * sweep)
        for place in range(len(chosen)):
            sign, gain = -1 if chosen[place] else 1, 0.0
            for k in range(start[place], start[place + 1]):
                need, old = slack[row[k]], total[row[k]]
                new = old + sign * change[k]
                nearer = min(max(new / need, 0.0), 1.0) - min(max(old / need, 0.0), 1.0)
                gain += weight[row[k]] * (int(new >= need) - int(old >= need) + nearness * nearer)
            if gain > 1e-15:
                chosen[place] = not chosen[place]
                for k in range(start[place], start[place + 1]):
                    total[row[k]] += sign * change[k]

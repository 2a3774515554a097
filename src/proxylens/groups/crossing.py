"""Several populations of the same rows as one, so that a single pass counts for them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.groups.population import Population
from proxylens.tables.codes import representatives

_MOST_STRATA = 4096
_STRATUM_ROWS = 500
"""A pass takes as long for each stratum as for this many rows."""


class Crossing(NamedTuple):
    """Strata whose rows are alike in every one of some populations."""

    strata: Population
    groups: np.ndarray
    """Populations by strata: an index into that one's `sizes`, or -1 if the rows do not count in it."""

    @classmethod
    def alone(cls, population: Population) -> "Crossing":
        return cls(population, np.arange(len(population.sizes))[None])

    @classmethod
    def of(cls, populations: Sequence[Population]) -> "Crossing | None":
        """None if a pass for each would be quicker.

        The first population has all the rows. Each other weighs a row as that does, or with 0.
        """
        first = populations[0]
        codes = np.zeros(len(first.grouped), np.int64)
        for population in populations:
            codes, distinct = pd.factorize(
                codes * (len(population.sizes) + 1) + _groups(population)
            )
            if len(distinct) > _MOST_STRATA:
                return None
        separately = sum(
            population.held.sum() + _STRATUM_ROWS * len(population.labels)
            for population in populations
        )
        if len(codes) + _STRATUM_ROWS * len(distinct) >= separately:
            return None
        rows = representatives(codes, len(distinct))
        sizes = np.bincount(codes, first.weights(), len(rows) + 1)
        strata = Population(
            name="",
            labels=tuple(range(len(rows))),
            sizes=sizes,
            columns=frozenset(),
            _codes=codes,
            _weights=first.weights(),
        )
        return cls(
            strata, np.array([_groups(population.among(rows)) for population in populations])
        )


def _groups(population: Population) -> np.ndarray:
    """Shape (rows,): as in `Crossing.groups`."""
    groups = population.for_each_row(np.arange(len(population.sizes)))
    weights = population.weights()
    return groups if weights is None else np.where(weights > 0, groups, -1)

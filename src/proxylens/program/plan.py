"""Facts about an ensemble's shape that the kernels need, worked out once for each table."""

import numpy as np
import pandas as pd

from proxylens.kernels.bitsets import GUARD, Layout
from proxylens.kernels.structure import Plan, downward, upward
from proxylens.program.cells import random_hashes
from proxylens.program.ensemble import Ensemble


def fingerprints(layout: Layout, leaves: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """A hash for each node's subtree, given one for each guard."""
    return upward(layout.links, leaves, hashes)[-1]


def make_plan(trees: Ensemble, layout: Layout, leaves: np.ndarray) -> Plan:
    parent, low, high, prints = upward(
        layout.links, leaves, random_hashes(len(layout.guard_column))
    )
    nested, inner, span_start, spans = downward(layout, parent)
    splits = np.flatnonzero(layout.links[:, GUARD] >= 0)
    places = _listed(splits, layout.links[splits, GUARD], len(layout.guard_column))
    branch, distinct = pd.factorize(prints[splits])
    copies = _listed(splits, branch, len(distinct))
    return Plan(
        trees.tree,
        trees.end,
        parent,
        low,
        high,
        nested,
        inner,
        span_start,
        spans,
        *places,
        *copies,
        (high - low)[copies[1][copies[0][:-1]]],
    )


def _listed(nodes: np.ndarray, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.append(0, np.cumsum(np.bincount(keys, minlength=count)))
    return starts, nodes[np.argsort(keys, kind="stable")]

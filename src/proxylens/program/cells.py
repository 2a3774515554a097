"""An ensemble and a table, reduced to what tells rows apart.

The features that come from one source column form a *unit*. A unit's splits sort the rows into
*cells*, and a split is then the list of cells at which its answer *toggles*. Splits that divide
the rows in the same way, whichever side they call left, are one *guard*, false in the first cell.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import CHANGED, InputError
from proxylens.program.bitsets import Layout
from proxylens.program.ensemble import Ensemble
from proxylens.program.inputs import Features
from proxylens.program.jit import in_parallel, kernel


class Step(NamedTuple):
    """How one feature divides the cells that the features before it have made."""

    feature: int
    edges: np.ndarray
    keys: np.ndarray
    """The pairs of an earlier cell and a bin that occur, in order."""


@dataclass(frozen=True)
class Unit:
    sources: tuple[str, ...]
    feature: int
    """The feature that orders the cells."""
    codes: np.ndarray
    """The cell of each row."""
    cells: int
    nodes: np.ndarray
    guard: np.ndarray
    """The guard of each of `nodes`, numbered within the unit."""
    true_left: np.ndarray
    toggle_counts: np.ndarray
    toggles: np.ndarray
    steps: list[Step]


@dataclass(frozen=True)
class Cells:
    units: list[Unit]
    layout: Layout
    codes: np.ndarray
    """Rows by units."""

    @classmethod
    def of(
        cls,
        trees: Ensemble,
        sources: tuple[tuple[str, ...], ...],
        features: Features,
        frame: pd.DataFrame,
    ) -> "Cells":
        units = list(
            in_parallel(
                lambda nodes: _unit(trees, nodes, sources[next(iter(nodes))], features, frame),
                unit_nodes(trees, sources),
                "Sorting rows by the model's conditions",
            )
        )
        return cls(units, _layout(trees, units), _side_by_side(units, len(frame)))

    def without_rows(self) -> "Cells":
        units = [replace(unit, codes=unit.codes[:0]) for unit in self.units]
        return Cells(units, self.layout, self.codes[:0])

    def of_block(self, features: Features, frame: pd.DataFrame) -> "Cells":
        """The same cells, for other rows, each of which falls in one of them."""
        units = [replace(unit, codes=_placed(unit, features, frame)) for unit in self.units]
        return Cells(units, self.layout, _side_by_side(units, len(frame)))

    def truth(self, guard: int) -> np.ndarray:
        """Whether a guard holds in each cell of its unit."""
        layout = self.layout
        toggled = np.zeros(self.units[layout.guard_unit[guard]].cells, np.bool_)
        toggled[layout.toggles[layout.toggle_start[guard] : layout.toggle_start[guard + 1]]] = True
        return np.logical_xor.accumulate(toggled)

    def holds(self, guard: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether a guard holds for each row."""
        return self.truth(guard)[self.units[self.layout.guard_unit[guard]].codes[rows]]


def unit_nodes(
    trees: Ensemble, sources: tuple[tuple[str, ...], ...]
) -> list[dict[int, np.ndarray]]:
    """For each unit, the nodes that split on each of its features."""
    splits = np.flatnonzero(trees.feature >= 0)
    members: dict[object, dict[int, np.ndarray]] = {}
    for feature, at in _grouped(trees.feature[splits]):
        key = sources[feature] if len(sources[feature]) == 1 else feature
        members.setdefault(key, {})[feature] = splits[at]
    return list(members.values())


def _side_by_side(units: list[Unit], rows: int) -> np.ndarray:
    columns = [unit.codes for unit in units] or np.empty((0, rows))
    return np.array(np.transpose(columns), np.uint32, order="C")


def partition(unit: Unit, among: np.ndarray | bool = True) -> np.ndarray:
    """Number a unit's cells so that those which no guard tells apart share a number.

    `among` says for each of the unit's guards whether it counts.
    """
    marks, words = np.zeros(unit.cells, np.uint64), tokens(len(unit.toggle_counts)) * among
    np.bitwise_xor.at(marks, unit.toggles, np.repeat(words, unit.toggle_counts))
    return pd.factorize(np.bitwise_xor.accumulate(marks))[0]


def representatives(codes: np.ndarray, count: int) -> np.ndarray:
    """One row for each code."""
    rows = np.empty(count, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def tokens(count: int) -> np.ndarray:
    """Fixed random words. The XOR of a set's words identifies the set."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _grouped(keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct key with the positions at which it stands."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def _unit(
    trees: Ensemble,
    nodes_of: dict[int, np.ndarray],
    sources: tuple[str, ...],
    features: Features,
    frame: pd.DataFrame,
) -> Unit:
    # With the busiest feature first, most splits toggle once.
    nodes_of = dict(sorted(nodes_of.items(), key=lambda item: -len(item[1])))
    codes, steps = _cell_codes(trees, nodes_of, sources, features, frame)
    count = len(steps[-1].keys)
    rows = representatives(codes, count)
    nodes, split_of, owners, toggles, total = [], [], [], [], 0
    for feature, here in nodes_of.items():
        values = features.column(feature, rows)
        for kind, at in _grouped(2 * (trees.category_set[here] >= 0) + trees.missing_left[here]):
            find = _set_toggles if kind >= 2 else _threshold_toggles
            split, owner, cell = find(trees, here[at], values, bool(kind % 2))
            nodes.append(here[at])
            split_of.append(split + total)
            owners.append(owner + total)
            toggles.append(cell)
            total += split.max() + 1
    split, owner, cell = map(np.concatenate, (split_of, owners, toggles))
    starts_left = np.zeros(total, np.bool_)
    starts_left[owner[cell == 0]] = True
    owner, cell = owner[cell > 0], cell[cell > 0]
    marks = np.zeros(total, np.uint64)
    np.bitwise_xor.at(marks, owner, tokens(count)[cell])
    guard, distinct = pd.factorize(marks)
    kept = representatives(guard, len(distinct))[guard[owner]] == owner
    owner, cell = guard[owner[kept]], cell[kept]
    return Unit(
        sources=sources,
        feature=next(iter(nodes_of)),
        codes=codes.astype(np.min_scalar_type(count)),
        cells=count,
        nodes=np.concatenate(nodes),
        guard=guard[split],
        true_left=~starts_left[split],
        toggle_counts=np.bincount(owner, minlength=len(distinct)),
        toggles=cell[np.lexsort((cell, owner))],
        steps=steps,
    )


def _cell_codes(
    trees: Ensemble,
    nodes_of: dict[int, np.ndarray],
    sources: tuple[str, ...],
    features: Features,
    frame: pd.DataFrame,
) -> tuple[np.ndarray, list[Step]]:
    rows, spread = _rows_to_read(len(nodes_of), sources, frame)
    codes, steps = np.zeros(1, np.int64), []
    for feature, nodes in nodes_of.items():
        values = features.column(feature, rows)
        edges = np.unique(values if _on_sets(trees, nodes) else trees.threshold[nodes])
        codes, keys = pd.factorize(_keys(codes, edges, values), sort=True)
        steps.append(Step(feature, edges, keys))
    return codes[spread], steps


def _on_sets(trees: Ensemble, nodes: np.ndarray) -> bool:
    return bool((trees.category_set[nodes] >= 0).any())


def _rows_to_read(
    features: int, sources: tuple[str, ...], frame: pd.DataFrame
) -> tuple[np.ndarray | slice, np.ndarray | slice]:
    """Some rows, and for every row the one of those that it is like."""
    if features <= 2:
        return slice(None), slice(None)
    # One row for each source value saves reading thousands of one-hot columns in full.
    spread, count = value_codes(frame[sources[0]])
    return representatives(spread, count), spread


def _keys(codes: np.ndarray, edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return codes * (len(edges) + 2) + _bins(edges, np.array(values, copy=None, order="C"))


@kernel
def _bins(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of `edges` lie under each value; for NaN, one more than there are.

    All values take each step of the bisection together, which leaves no branch to mispredict.
    """
    bins = np.zeros(len(values), np.int64)
    for first in range(0, len(values), 512):
        x, at, left = values[first : first + 512], bins[first : first + 512], len(edges)
        while left:
            half = (left + 1) >> 1
            for i in range(len(x)):
                at[i] += half * (edges[np.uint64(at[i] + half - 1)] < x[i])
            left -= half
        for i in range(len(x)):
            at[i] = len(edges) + 1 if np.isnan(x[i]) else at[i]
    return bins


def _placed(unit: Unit, features: Features, frame: pd.DataFrame) -> np.ndarray:
    rows, spread = _rows_to_read(len(unit.steps), unit.sources, frame)
    codes = np.zeros(1, np.int64)
    for feature, edges, keys in unit.steps:
        codes = pd.Index(keys).get_indexer(_keys(codes, edges, features.column(feature, rows)))
        if (codes < 0).any():
            raise InputError(CHANGED)
    return codes.astype(unit.codes.dtype)[spread]


def cell_names(trees: Ensemble, nodes_of: dict[int, np.ndarray], features: Features) -> np.ndarray:
    """For each row, a word that stands for its cell in any table."""
    words = np.zeros(1, np.uint64)
    for feature, nodes in nodes_of.items():
        values = features.column(feature)
        if not _on_sets(trees, nodes):
            values = _keys(np.zeros(1, np.int64), np.unique(trees.threshold[nodes]), values)
        words = pd.util.hash_array(words) ^ values.view(np.uint64)
    return words


def value_codes(values: pd.Series) -> tuple[np.ndarray, int]:
    """A number for each distinct value. None and NaN differ, as they do for an encoder."""
    codes, distinct = pd.factorize(values)
    gaps = codes < 0
    if gaps.any():
        kinds = pd.factorize(values[gaps].map(type))[0] if values.dtype == object else 0
        codes[gaps] = len(distinct) + kinds
    return codes, int(codes.max(initial=-1)) + 1


def _threshold_toggles(
    trees: Ensemble, nodes: np.ndarray, values: np.ndarray, missing_left: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's split, and the (split, cell) pairs at which going left starts or stops."""
    edges, split = np.unique(trees.threshold[nodes], return_inverse=True)
    # A cell goes left at every split from its rank on. Before the first cell, nothing does.
    rank = np.searchsorted(edges, values)
    rank[np.isnan(values)] = 0 if missing_left else len(edges)
    before = np.append(len(edges), rank[:-1])
    changes = np.abs(rank - before)
    cell = np.repeat(np.arange(len(values)), changes)
    within = np.arange(len(cell)) - (np.cumsum(changes) - changes)[cell]
    return split, np.minimum(rank, before)[cell] + within, cell


def _set_toggles(
    trees: Ensemble, nodes: np.ndarray, values: np.ndarray, missing_left: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `_threshold_toggles`, for splits on a set of category codes."""
    sets = [trees.sets[index] for index in trees.category_set[nodes]]
    known, position = np.unique(np.concatenate(sets), return_inverse=True)
    member = np.zeros((len(sets), len(known) + 1), np.bool_)
    member[np.repeat(np.arange(len(sets)), [len(codes) for codes in sets]), position] = True
    left = member[:, pd.Index(known, dtype=float).get_indexer(np.trunc(values))]
    left ^= not trees.members_left
    left[:, np.isnan(values)] = missing_left
    owner, cell = np.nonzero(np.diff(left, axis=1, prepend=False))
    return np.arange(len(sets)), owner, cell


def _layout(trees: Ensemble, units: list[Unit]) -> Layout:
    def starts(counts: list[int] | np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(counts, dtype=np.int64))

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *parts])

    guard_start = starts([len(unit.toggle_counts) for unit in units])
    links = np.full((len(trees.feature), 3), -1, np.int32)
    for first, unit in zip(guard_start, units, strict=False):
        left, right = unit.nodes + 1, trees.right[unit.nodes]
        links[unit.nodes, 0] = first + unit.guard
        links[unit.nodes, 1] = np.where(unit.true_left, right, left)
        links[unit.nodes, 2] = np.where(unit.true_left, left, right)
    nodes = len(links)
    depth = np.cumsum(1 - np.bincount(trees.end, minlength=nodes + 1)[:nodes])
    return Layout(
        roots=trees.roots,
        links=links,
        cell_start=starts([unit.cells for unit in units]),
        guard_start=guard_start,
        guard_unit=np.repeat(np.arange(len(units)), np.diff(guard_start)),
        toggle_start=starts(joined([unit.toggle_counts for unit in units])),
        toggles=joined([unit.toggles for unit in units]),
        depth=int(depth.max()),
    )

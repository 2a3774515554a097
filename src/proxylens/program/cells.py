"""An ensemble and a table, reduced to what tells rows apart.

The splits on all the features of one source column sort the rows into *cells*. (A feature that is
made of several columns counts as a column of its own.) A split is then the list of cells at which its
answer *toggles*. Splits that divide the rows in the same way, whichever side they call left, are one
*guard*, false in the first cell.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import CHANGED, InputError
from proxylens.kernels.bitsets import GUARD, TreeLayout, leaves_reached
from proxylens.kernels.structure import TreePlan, bins_of, downward, upward
from proxylens.program.ensemble import Ensemble
from proxylens.program.features import Features
from proxylens.tables.codes import representatives, value_codes
from proxylens.threads import ordered_map

_TURNED_ROWS = 4096
_DEEP_NODES = 300


class Step(NamedTuple):
    """How one feature divides the cells that the features before it have made."""

    feature: int
    edges: np.ndarray
    keys: np.ndarray
    """The pairs of an earlier cell and a bin that occur, in order."""


@dataclass(frozen=True)
class ColumnCells:
    sources: tuple[str, ...]
    feature: int
    """The feature that orders the cells."""
    codes: np.ndarray
    """The cell of each row."""
    cells: int
    nodes: np.ndarray
    guard: np.ndarray
    """The guard of each of `nodes`, numbered within the column."""
    true_left: np.ndarray
    toggle_counts: np.ndarray
    toggles: np.ndarray
    steps: list[Step]


@dataclass(frozen=True)
class Cells:
    columns: list[ColumnCells]
    layout: TreeLayout
    codes: np.ndarray
    """Rows by columns."""

    @classmethod
    def of(
        cls,
        trees: Ensemble,
        sources: tuple[tuple[str, ...], ...],
        features: Features,
        frame: pd.DataFrame,
    ) -> "Cells":
        columns = list(
            ordered_map(
                lambda nodes: _column(trees, nodes, sources[next(iter(nodes))], features, frame),
                column_nodes(trees, sources),
                "Sorting rows by the model's conditions",
            )
        )
        return cls(columns, _layout(trees, columns), _side_by_side(columns, len(frame)))

    def among(self, rows: np.ndarray | slice) -> "Cells":
        """The same cells, for some of the rows."""
        columns = [replace(column, codes=column.codes[rows]) for column in self.columns]
        return Cells(columns, self.layout, self.codes[rows])

    def of_block(self, features: Features, frame: pd.DataFrame) -> "Cells":
        """The same cells, for other rows, each of which falls in one of them."""
        columns = [
            replace(column, codes=_placed(column, features, frame)) for column in self.columns
        ]
        return Cells(columns, self.layout, _side_by_side(columns, len(frame)))

    @cached_property
    def likeness(self) -> np.ndarray:
        """Shape (rows,): a key that is near for rows that go the same way in the first trees.

        Rows that share leaves share work, so alike rows should go into the same batch.
        """
        layout, rows = self.layout, np.arange(len(self.codes))
        firsts = leaves_reached(layout, layout.roots[:-1][:2], self.codes, rows).astype(np.int64)
        return firsts[0] * len(layout.links) + firsts[-1]

    @property
    def are_deep(self) -> bool:
        """Whether a batch of unlike rows would spread so thinly that sorting them pays."""
        return len(self.layout.links) > _DEEP_NODES * (len(self.layout.roots) - 1)

    def alike_together(
        self, work: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """The same `work` on rows and what each is lent. In deep trees it goes in order of `likeness`."""

        def in_order(rows: np.ndarray, lent: np.ndarray) -> np.ndarray:
            order = np.argsort(self.likeness[rows], kind="stable")
            found = work(rows[order], lent[order])
            restored = np.empty_like(found)
            restored[order] = found
            return restored

        return in_order if self.are_deep else work

    def holds(self, guard: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether a guard holds for each row."""
        layout = self.layout
        column = self.columns[layout.guard_column[guard]]
        toggled = np.zeros(column.cells, np.bool_)
        toggled[layout.toggles[layout.toggle_start[guard] : layout.toggle_start[guard + 1]]] = True
        return np.logical_xor.accumulate(toggled)[column.codes[rows]]


def column_nodes(
    trees: Ensemble, sources: tuple[tuple[str, ...], ...]
) -> list[dict[int, np.ndarray]]:
    """For each column, the nodes that split on each of its features."""
    splits = np.flatnonzero(trees.feature >= 0)
    members: dict[object, dict[int, np.ndarray]] = {}
    for feature, at in _grouped(trees.feature[splits]):
        key = sources[feature] if len(sources[feature]) == 1 else feature
        members.setdefault(key, {})[feature] = splits[at]
    return list(members.values())


def _side_by_side(columns: list[ColumnCells], rows: int) -> np.ndarray:
    # Kernels are compiled for each type, so there are only two.
    small = all(column.cells <= 2**16 for column in columns)
    codes = np.empty((rows, len(columns)), np.uint16 if small else np.uint32)
    for first in range(0, rows if columns else 0, _TURNED_ROWS):
        span = slice(first, first + _TURNED_ROWS)
        codes[span] = np.array([column.codes[span] for column in columns]).T
    return codes


def partition(column: ColumnCells, among: np.ndarray | bool = True) -> np.ndarray:
    """Number a column's cells so that those which no guard tells apart share a number.

    `among` says for each of the column's guards whether it counts.
    """
    marks = np.zeros(column.cells, np.uint64)
    hashes = random_hashes(len(column.toggle_counts)) * among
    np.bitwise_xor.at(marks, column.toggles, np.repeat(hashes, column.toggle_counts))
    return pd.factorize(np.bitwise_xor.accumulate(marks))[0]


def random_hashes(count: int) -> np.ndarray:
    """Fixed random numbers. The XOR of a set's numbers identifies the set."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _grouped(keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct key with the positions at which it stands."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def _column(
    trees: Ensemble,
    nodes_of: dict[int, np.ndarray],
    sources: tuple[str, ...],
    features: Features,
    frame: pd.DataFrame,
) -> ColumnCells:
    """The cells and guards of one column. `nodes_of` has the splits on each of its features."""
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
    np.bitwise_xor.at(marks, owner, random_hashes(count)[cell])
    guard, distinct = pd.factorize(marks)
    kept = representatives(guard, len(distinct))[guard[owner]] == owner
    owner, cell = guard[owner[kept]], cell[kept]
    return ColumnCells(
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
    return codes * (len(edges) + 2) + bins_of(edges, np.ascontiguousarray(values))


def _placed(column: ColumnCells, features: Features, frame: pd.DataFrame) -> np.ndarray:
    rows, spread = _rows_to_read(len(column.steps), column.sources, frame)
    codes = np.zeros(1, np.int64)
    for feature, edges, keys in column.steps:
        codes = pd.Index(keys).get_indexer(_keys(codes, edges, features.column(feature, rows)))
        if (codes < 0).any():
            raise InputError(CHANGED)
    return codes.astype(column.codes.dtype)[spread]


def cell_names(trees: Ensemble, nodes_of: dict[int, np.ndarray], features: Features) -> np.ndarray:
    """For each row, a hash that stands for its cell in any table."""
    hashes = np.zeros(1, np.uint64)
    for feature, nodes in nodes_of.items():
        values = features.column(feature)
        if not _on_sets(trees, nodes):
            values = _keys(np.zeros(1, np.int64), np.unique(trees.threshold[nodes]), values)
        hashes = pd.util.hash_array(hashes) ^ values.view(np.uint64)
    return hashes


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


def _layout(trees: Ensemble, columns: list[ColumnCells]) -> TreeLayout:
    """The columns' cells and guards, numbered through, and each node's guard and children."""

    def starts(counts: list[int] | np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(counts, dtype=np.int64))

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *parts])

    guard_start = starts([len(column.toggle_counts) for column in columns])
    links = np.full((len(trees.feature), 3), -1, np.int32)
    for first, column in zip(guard_start, columns, strict=False):
        left, right = column.nodes + 1, trees.right[column.nodes]
        links[column.nodes, 0] = first + column.guard
        links[column.nodes, 1] = np.where(column.true_left, right, left)
        links[column.nodes, 2] = np.where(column.true_left, left, right)
    nodes = len(links)
    depth = np.cumsum(1 - np.bincount(trees.end, minlength=nodes + 1)[:nodes])
    return TreeLayout(
        roots=trees.roots,
        links=links,
        cell_start=starts([column.cells for column in columns]),
        guard_start=guard_start,
        guard_column=np.repeat(np.arange(len(columns)), np.diff(guard_start)),
        toggle_start=starts(joined([column.toggle_counts for column in columns])),
        toggles=joined([column.toggles for column in columns]),
        depth=int(depth.max()),
    )


def make_plan(trees: Ensemble, layout: TreeLayout, leaves: np.ndarray) -> TreePlan:
    """Facts about an ensemble's shape that the kernels need, worked out once for each table."""
    parent, low, high, prints = upward(
        layout.links, leaves, random_hashes(len(layout.guard_column))
    )
    nested, inner, span_start, spans = downward(layout, parent)
    splits = np.flatnonzero(layout.links[:, GUARD] >= 0)
    places = _listed(splits, layout.links[splits, GUARD], len(layout.guard_column))
    branch, distinct = pd.factorize(prints[splits])
    copies = _listed(splits, branch, len(distinct))
    return TreePlan(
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

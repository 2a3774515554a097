"""For a regression or many classes, the branches and the subsets of places that the sweep leaves."""

from typing import NamedTuple

import numpy as np

from proxylens.kernels.bitsets import GUARD, LISTED, TreeLayout, descend, fill_guards, list_rows
from proxylens.kernels.compile import helper, kernel
from proxylens.kernels.outputs import Outputs, clear, load, new_batch, new_change, settle
from proxylens.kernels.routes import find_rows_at
from proxylens.kernels.rowsets import BATCH, everyone_if, get, new_sets, put


class Sites(NamedTuple):
    """Branches, each at some of its places, with the values that it takes over all rows."""

    node_start: np.ndarray
    nodes: np.ndarray
    value_start: np.ndarray
    values: np.ndarray
    """Shape (values, scores)."""
    shares: np.ndarray
    """The share of all rows in which the branch takes each."""


@kernel
def swap_branches(
    layout: TreeLayout,
    parent: np.ndarray,
    outputs: Outputs,
    sites: Sites,
    codes: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Shape (2, sites): the figures of `settle` when each takes its value from a random row."""
    sums, scores = np.zeros((2, len(sites.node_start) - 1)), len(outputs.value)
    cells = new_sets(layout.cell_start[-1])
    guards = new_sets(layout.guard_start[-1])
    stack, index = np.empty(layout.depth + 2, np.int64), np.empty(LISTED, np.uint32)
    sets, reached = new_sets(layout.depth + 2), np.empty(BATCH, np.int64)
    batch = new_batch(outputs, BATCH)
    change, current = new_change(scores, BATCH), new_change(scores, BATCH)
    visits, times = np.zeros(BATCH), np.empty(BATCH)
    for first in range(0, len(rows), BATCH):
        these = rows[first : first + BATCH]
        fill_guards(layout, codes, these, cells, guards)
        for site in range(sums.shape[1]):
            anywhere = everyone_if(False)
            for node in sites.nodes[sites.node_start[site] : sites.node_start[site + 1]]:
                find_rows_at(layout.links, parent, guards, node, len(these), sets)
                anywhere, stack[0] = anywhere | get(sets, 0), node
                for j in range(list_rows(sets, 0, index, 0)):
                    visits[index[j]] += 1
            put(sets, 0, anywhere)
            count, top = 0, descend(layout.links, guards, stack, sets, 0)
            while top >= 0:
                for j in range(list_rows(sets, top, index, 0)):
                    reached[count], times[count] = these[index[j]], visits[index[j]]
                    visits[index[j]] = 0
                    for k in range(scores):
                        current[k, count] = outputs.value[k, stack[top]]
                    count += 1
                top = descend(layout.links, guards, stack, sets, top - 1)
            load(outputs, batch, reached[:count])
            for lent in range(sites.value_start[site], sites.value_start[site + 1]):
                for k in range(scores):
                    line, old, new = change[k], current[k], sites.values[lent, k]
                    for row in range(count):
                        line[row] = times[row] * (new - old[row])
                changed, gained = settle(outputs, batch, count, change, True)
                sums[0, site] += sites.shares[lent] * changed
                sums[1, site] += sites.shares[lent] * gained
    return sums


@kernel
def flip_subsets(
    layout: TreeLayout,
    flipped: np.ndarray,
    parent: np.ndarray,
    outputs: Outputs,
    places: np.ndarray,
    subsets: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Shape (2, subsets, 2): the figures of `settle`, by the guard's own answer.

    `subsets` says for each subset and each of `places` whether rows follow the links `flipped` from
    there on. The places are of one guard, and none lies under another.
    """
    sums, scores, links = np.zeros((2, len(subsets), 2)), len(outputs.value), layout.links
    cells, guards = new_sets(layout.cell_start[-1]), new_sets(layout.guard_start[-1])
    stack, sets = np.empty(layout.depth + 2, np.int64), new_sets(layout.depth + 2)
    index, position = np.empty(LISTED, np.uint32), np.empty(BATCH, np.uint32)
    reach, reached = new_sets(len(places)), np.empty(BATCH, np.int64)
    batch, total = new_batch(outputs, BATCH), new_change(scores, BATCH)
    changes = new_change(len(places) * scores, BATCH).reshape(len(places), scores, BATCH)
    for first in range(0, len(rows), BATCH):
        these = rows[first : first + BATCH]
        fill_guards(layout, codes, these, cells, guards)
        for answer in range(2):
            side = get(guards, links[places[0], GUARD]) ^ everyone_if(answer == 0)
            anywhere = everyone_if(False)
            for place in range(len(places)):
                find_rows_at(links, parent, guards, places[place], len(these), sets)
                put(reach, place, get(sets, 0) & side)
                anywhere = anywhere | get(reach, place)
            put(sets, 0, anywhere)
            count = np.int64(list_rows(sets, 0, index, 0))
            for j in range(count):
                position[index[j]], reached[j] = j, these[index[j]]
            load(outputs, batch, reached[:count])
            for place in range(len(places)):
                clear(changes[place], count)
                for sign in (1.0, -1.0):
                    stack[0] = places[place]
                    put(sets, 0, get(reach, place))
                    way = flipped if sign > 0 else links, guards, stack, sets
                    _add_values(way, outputs.value, sign, index, position, changes[place])
            for subset in range(len(subsets)):
                _add_chosen(changes, subsets[subset], count, total)
                changed, gained = settle(outputs, batch, count, total, False)
                sums[0, subset, answer] += changed
                sums[1, subset, answer] += gained
    return sums


@helper
def _add_values(
    way: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    value: np.ndarray,
    sign: float,
    index: np.ndarray,
    position: np.ndarray,
    change: np.ndarray,
) -> None:
    """Add each row's leaf, times `sign`, at its `position`. `way` is as `descend` takes it."""
    links, guards, stack, sets = way
    top = descend(links, guards, stack, sets, 0)
    while top >= 0:
        listed = list_rows(sets, top, index, 0)
        for k in range(len(value)):
            for j in range(listed):
                change[k, position[index[j]]] += sign * value[k, stack[top]]
        top = descend(links, guards, stack, sets, top - 1)


@helper
def _add_chosen(changes: np.ndarray, chosen: np.ndarray, count: int, total: np.ndarray) -> None:
    for place in range(len(changes)):
        for k in range(len(total) if chosen[place] else 0):
            line, moves = total[k], changes[place, k]
            for row in range(count):
                line[row] += moves[row]

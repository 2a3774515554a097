"""Which groups' figures must be withheld, so that no person's follows by subtraction.

A result's tables are cells of one array, with an axis for the segment and one for each attribute.
Along an axis, a line of cells adds up to a total, which is a cell too. So are the rows with no group.
A small cell is hidden. If a line then gives it away, a large one is hidden beside it: a second cell.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import inf
from typing import Literal, NamedTuple

from proxylens.privacy import too_few
from proxylens.text import Label

Key = tuple[str, str, Label | None]
"""An attribute, a group's label as text, and a segment."""
_Position = tuple[str | int, ...]
"""On each axis a label, `_ALL` or `_REST`."""
_ALL, _REST = 0, 1
_Line = tuple[int, _Position]
"""An axis, and the total of the cells along it."""
_State = Literal["known", "unstated", "small", "second"]
"""An unstated cell is in no table and needs no protection. It is known once the others give it."""


class Cell(NamedTuple):
    key: Key | None
    """None if no table has a row for it."""
    size: float
    """Sizes add up to their total's, with weights too."""
    people: float
    worth: float = 0
    """To the reader: 0 if it passes, 0.5 if it is the highest, 1 if it fails, 2 for a reference."""
    listed: bool = True


@dataclass(frozen=True)
class Hidden:
    small: Set[Key] = frozenset()
    second: Set[Key] = frozenset()
    """Groups that are large enough, but whose figures would give a small one's away."""
    total: bool = False
    """Whether the figure for all rows together is withheld."""
    spared: Set[Key] = frozenset()
    """The groups that would be second cells, if that total were known."""
    together: Mapping[Key, tuple[list[Key], list[Key]]] = field(default_factory=dict)
    """The rows to add and to subtract, to get a second cell together with the people it hides."""

    def __contains__(self, key: Key) -> bool:
        return key in self.small or key in self.second


def hidden_among(
    cells: Iterable[Cell], ungrouped: Mapping[str, int], second: Set[Key] = frozenset()
) -> Hidden:
    """`ungrouped` has each attribute's rows with no group. Those in `second` are hidden in any case.

    Cells with one key are the same people under several thresholds or models, and go together.
    """
    merged: dict[Key, Cell] = {}
    for cell in cells:
        if cell.key and (first := merged.setdefault(cell.key, cell)) is not cell:
            people, worth = min(first.people, cell.people), max(first.worth, cell.worth)
            merged[cell.key] = first._replace(people=people, worth=worth)
    if not any(cell.people > 0 for cell in merged.values()):
        return Hidden(merged.keys())
    array = _Array(merged, ungrouped)
    with_total = array.hidden(second, "known")
    if not with_total.second:
        return with_total
    without = array.hidden(second, "unstated")
    if not without.total and array.fullest:
        # Every attribute lacks a few rows. The fullest table stands in for the total, and stays whole.
        without = array.hidden(second, "second", array.fullest)
    if not without.total or len(without.second) >= len(with_total.second):
        return with_total
    return replace(without, spared=with_total.second - without.second)


def _moved(position: _Position, axis: int, label: str | int = _ALL) -> _Position:
    return (*position[:axis], label, *position[axis + 1 :])


def _coordinates(groups: Mapping[str, Set[str]]) -> dict[tuple[str, str], dict[str, str]]:
    """For each group, its label under each attribute. A pair's groups have two."""
    found = {(name, label): {name: label} for name in groups for label in groups[name]}
    single = [name for name in groups if not any(name.startswith(f"{a} & ") for a in groups)]
    for names in (some for k in range(2, len(single) + 1) for some in combinations(single, k)):
        for label in groups.get(crossed := " & ".join(names), ()):
            starts: list[tuple[str, ...]] = [()]
            for name in names:
                longer = ((*start, part) for start in starts for part in sorted(groups[name]))
                starts = [s for s in longer if f"{label} & ".startswith(" & ".join((*s, "")))]
            for parts in (start for start in starts if " & ".join(start) == label):
                found[crossed, label] = dict(zip(names, parts, strict=True))
    return found


class _Array:
    """The cells of a result's tables, with the totals and remainders that they imply."""

    def __init__(self, cells: Mapping[Key, Cell], ungrouped: Mapping[str, int]) -> None:
        """Each attribute gets an axis, and the segments get the last."""
        groups: dict[str, set[str]] = defaultdict(set)
        for name, label, _ in cells:
            groups[name].add(label)
        coordinates = _coordinates(groups)
        names = list(dict.fromkeys(name for labels in coordinates.values() for name in labels))
        self.cells: dict[_Position, Cell] = {}
        self.lines: dict[_Line, list[_Position]] = defaultdict(list)
        self.lines_through: dict[_Position, list[_Line]] = {}
        for (name, label, segment), cell in cells.items():
            labels = (coordinates[name, label].get(axis, _ALL) for axis in names)
            self._add((*labels, _ALL if segment is None else repr(segment)), cell)
        self.everyone: _Position = (_ALL,) * (len(names) + 1)
        self.sums: dict[_Position, list[_Position]] = {}
        """For a total that no table has, a line that makes it up with no remainder."""
        weight = sum(c.size for c in cells.values()) / sum(c.people for c in cells.values()) or 1
        blanks = [ungrouped.get(name, 0) for name in names]
        self.fullest = (blanks.index(min(blanks)), self.everyone) if min(blanks) else None
        """The line of the attribute that lacks fewest rows, if each lacks some."""
        self._add_totals(weight, min(blanks))
        self._add_remainders(weight, [*(ungrouped.get(name, inf) for name in names), inf])

    def _add(self, position: _Position, cell: Cell) -> None:
        self.cells[position] = cell
        lines = [(i, _moved(position, i)) for i, label in enumerate(position) if label != _ALL]
        self.lines_through[position] = lines
        for line in lines:
            self.lines[line].append(position)

    def _size(self, positions: Iterable[_Position]) -> float:
        return sum(self.cells[position].size for position in positions)

    def _add_totals(self, weight: float, in_no_table: int) -> None:
        axes = range(len(self.everyone))
        while lacking := [total for _, total in self.lines if total not in self.cells]:
            finest = min(total.count(_ALL) for total in lacking)
            for total in dict.fromkeys(t for t in lacking if t.count(_ALL) == finest):
                parts = max((self.lines.get((axis, total), []) for axis in axes), key=self._size)
                more = in_no_table if total == self.everyone else 0
                people = sum(self.cells[part].people for part in parts) + more
                self._add(total, Cell(None, self._size(parts) + more * weight, people))
                self.sums[total] = [] if more else parts

    def _add_remainders(self, weight: float, most_people: list[float]) -> None:
        shapes = {tuple(label != _ALL for label in position) for position in self.cells}
        totals = [position for position in self.cells if _ALL in position]
        for total in totals:  # It grows, since a remainder has parts too.
            for axis in (axis for axis, label in enumerate(total) if label == _ALL):
                rest = _moved(total, axis, _REST)
                if tuple(label != _ALL for label in rest) in shapes and rest not in self.cells:
                    size = self.cells[total].size - self._size(self.lines[axis, total])
                    if size > 1e-9 * self.cells[total].size and most_people[axis]:
                        self._add(rest, Cell(None, size, min(size / weight, most_people[axis])))
                        totals.append(rest)

    def hidden(self, second: Set[Key], total: _State, stand_in: _Line | None = None) -> Hidden:
        """Hide cells until no line or cycle gives one away. `total` is the state of everyone's."""
        self.stand_in = stand_in
        self.state: dict[_Position, _State] = dict.fromkeys(self.cells, "known")
        self.unknown: Counter[_Line] = Counter()
        self.people: dict[_Line, float] = defaultdict(float)
        """Of each line's cells that are not known."""
        for position, cell in self.cells.items():
            if too_few(cell.people) or cell.key in second:
                self._set(position, "small" if too_few(cell.people) else "second")
            elif not (cell.key and cell.listed):
                self._set(position, total if position == self.everyone else "unstated")
        while self._step():
            pass
        rows = {position: cell.key for position, cell in self.cells.items() if cell.key}
        seconds = {key: at for at, key in rows.items() if self.state[at] == "second"}
        return Hidden(
            small={key for at, key in rows.items() if self.state[at] == "small"},
            second=set(seconds),
            total=self.state[self.everyone] != "known",
            together={key: sums for key, at in seconds.items() if (sums := self._together(at))},
        )

    def _set(self, position: _Position, state: _State) -> None:
        change = (state != "known") - (self.state[position] != "known")
        self.state[position] = state
        for line in self.lines_through[position]:
            self.unknown[line] += change
            self.people[line] += change * self.cells[position].people

    def _step(self) -> bool:
        """Whether anything changed. Coarse tables come first, so that finer ones can follow them."""
        for coarseness in range(len(self.everyone), 0, -1):
            lines = [line for line in self.lines if line[1].count(_ALL) == coarseness]
            for mend in (self._cover, self._deduce):
                if sum(mend(line) for line in lines if line[1] in self.cells):
                    return True
        planes: dict[tuple[int, int, _Position], list[_Position]] = defaultdict(list)
        for axes in combinations(range(len(self.everyone)), 2):
            for position in self.cells:
                planes[*axes, _moved(_moved(position, axes[0]), axes[1])].append(position)
        return bool(sum(self._mend_bridges(i, j, cells) for (i, j, _), cells in planes.items()))

    def _is_open(self, line: _Line) -> bool:
        """Whether a line hides something, but too little to stand by itself."""
        if line == self.stand_in:
            return False
        total = self.state.get(line[1], "known")
        if total != "known":
            return too_few(self.people[line]) and (total != "unstated" or self.unknown[line] > 0)
        return self.unknown[line] == 1 or (self.unknown[line] > 1 and too_few(self.people[line]))

    def _cover(self, line: _Line) -> bool:
        """Hide the cell of an open line that the reader misses least, or else its total."""
        total, parts = line[1], self.lines[line]
        if self.state[total] == "unstated" or not self._is_open(line):
            return False
        if any(self.state[part] == "unstated" for part in parts):
            return False

        def loss(position: _Position) -> tuple[float, ...]:
            closes = sum(map(self._is_open, self.lines_through[position]))
            return self.cells[position].worth, -closes, self.cells[position].people

        known = (part for part in parts if self.state[part] == "known")
        if self.state[chosen := min(known, key=loss, default=total)] != "known":
            return False
        self._set(chosen, "second")
        return True

    def _deduce(self, line: _Line) -> bool:
        """Take an unstated cell as known, if this line gives it or comes within a few people."""
        total, given = line[1], []
        if self.state[total] == "unstated":
            # Two tables that each lack a few people differ by those people, unless they are the same.
            lines = [(axis, total) for axis in range(len(total)) if (axis, total) in self.lines]
            lacking = {self._lacks(other) for other in lines if too_few(self.people[other])}
            given = [total] if not self.unknown[line] or len(lacking - {None}) > 1 else []
        elif self.state[total] == "known" and self.unknown[line] == 1:
            given = [part for part in self.lines[line] if self.state[part] == "unstated"]
        for position in given:
            self._set(position, "known")
        return bool(given)

    def _lacks(self, line: _Line) -> _Line | int | None:
        """Equal for two lines that may lack the same rows. None for a line of mere totals."""
        parts = [part for part in self.lines[line] if self.state[part] != "known"]
        if any(self.cells[part].key for part in parts):
            return line
        return round(self.people[line]) if line[0] < len(self.everyone) - 1 else None

    def _mend_bridges(self, i: int, j: int, plane: list[_Position]) -> bool:
        """In a two-way table, lines are nodes and each cell joins two of them.

        The totals determine a hidden cell unless it lies on a cycle of hidden cells.
        """
        bridges = {cell for cell in plane if self.state[cell] != "known"}
        if not bridges or all(_ALL in (cell[i], cell[j]) for cell in plane):
            return False
        costs = {
            cell: 0 if cell in bridges else 1 + self.cells[cell].worth + 4 * cell.count(_ALL)
            for cell in plane
        }
        tree = _Tree({cell: ((i, _moved(cell, i)), (j, _moved(cell, j))) for cell in plane}, costs)
        bridges -= {cell for edge in bridges for cell in tree.cycle(edge)}
        if given := [cell for cell in bridges if self.state[cell] == "unstated"]:
            for cell in given:
                self._set(cell, "known")
            return True
        count = len(bridges)
        cycles = map(tree.cycle, plane if bridges else ())
        for cycle in sorted(cycles, key=lambda cycle: sum(costs[cell] for cell in cycle)):
            if not bridges.isdisjoint(cycle):
                bridges.difference_update(cycle)
                for cell in (cell for cell in cycle if costs[cell]):
                    self._set(cell, "second")
        return len(bridges) < count

    def _together(self, position: _Position) -> tuple[list[Key], list[Key]] | None:
        """A known total less its known parts, for a line in which this is the only second cell."""
        for line in self.lines_through[position]:
            total, parts = line[1], self.lines[line]
            whole = self.sums.get(total, [total])
            if self.stand_in and total == self.everyone and line != self.stand_in:
                whole = [part for part in self.lines[self.stand_in] if _REST not in part]
            elif self.state[total] != "known":
                continue
            is_given = (
                all(self.state[part] == "known" for part in whole) or self.state[total] == "known"
            )
            if is_given and sum(self.state[part] == "second" for part in parts) == 1:
                added = [self.cells[part].key for part in whole]
                taken = [self.cells[part].key for part in parts if self.state[part] == "known"]
                if added and all(added + taken):
                    return list(filter(None, added)), list(filter(None, taken))
        return None


class _Tree:
    """The cheapest tree that spans a graph, by Prim's method, and as shallow as ties allow."""

    def __init__(
        self, ends: Mapping[_Position, tuple[_Line, _Line]], costs: Mapping[_Position, float]
    ) -> None:
        self._ends, edges = ends, list(ends)
        touching: dict[_Line, list[int]] = defaultdict(list)
        for number, edge in enumerate(edges):
            for node in ends[edge]:
                touching[node].append(number)
        self._paths: dict[_Line, frozenset[_Position]] = {}
        """The edges from the root to each node."""
        self._paths[ends[edges[0]][0]] = frozenset()
        waiting = sorted((costs[edges[n]], 0, n) for n in touching[ends[edges[0]][0]])
        while waiting:
            edge = edges[heapq.heappop(waiting)[2]]
            for old, new in (ends[edge], ends[edge][::-1]):
                if new not in self._paths:
                    path = self._paths[new] = self._paths[old] | {edge}
                    for number in touching[new]:
                        heapq.heappush(waiting, (costs[edges[number]], len(path), number))

    def cycle(self, edge: _Position) -> frozenset[_Position]:
        """The cycle that an edge closes. An edge of the tree closes none."""
        start, end = (self._paths.get(node, frozenset()) for node in self._ends[edge])
        return start ^ end ^ {edge}

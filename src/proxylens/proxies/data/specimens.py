"""Completing a table's specimen for one program, so that it has every cell and outcome that occurs.

The specimen's rows are made up. So whatever a model makes of several columns is taken from the real
rows, and laid over what it makes of these.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.errors import InputError, MixedRowsError
from proxylens.program import Ensemble, Features, Opaque, Program, Rule, Run, Scorer
from proxylens.program.cells import cell_names, column_nodes
from proxylens.program.opaque import Predictions
from proxylens.program.rules.evaluate import Evaluator, numbers_in
from proxylens.streams.counts import Extremes, Total, ValueCounts
from proxylens.tables import Table, numbers

_FEW_STEPS = 64
"""A feature with at most this many values puts its column into bins."""
Ends = dict[tuple[str | None, int], Extremes]
"""By source column and feature. Without a column, the values are those of the feature itself."""


def specimen_run(
    program: Program, frame: pd.DataFrame, summarised: Sequence[str], total: Total
) -> tuple[Program, Run]:
    """The program as it runs on blocks, and its run on the completed specimen.

    `summarised` are the program's columns of which the specimen has only quantiles.
    """
    if isinstance(program, Rule):
        edges = dict.fromkeys(summarised, numbers_in(program.root))
        frame = _extended(frame, total(_find_neighbours, edges) if edges else {})
        evaluator, levels = Evaluator(program.root, frame), np.empty(0)
        if program.threshold is None:
            levels = np.unique(total(_count_outputs, program, evaluator.words).values)
        program = replace(program, vocabulary=program.vocabulary_of(evaluator, levels))
        return program, program.run(frame)
    if isinstance(program, Opaque):
        program = program.settled(total(_find_outputs, program))
        with _blaming_a_file(program, total):
            return program, program.run(frame)
    assert isinstance(program, Scorer)
    with _blaming_a_file(program, total):
        # This settles what the model leaves to the data, before any block can.
        program.inputs.encode(frame)
    combines = any(len(program.inputs.sources[feature]) != 1 for feature in program.body.used)
    ends: Ends = total(_find_ends, program, summarised) if summarised or combines else {}
    values: dict[Any, list[pd.Series]] = {}
    for (name, feature), extra in ends.items():
        values.setdefault(feature if name is None else name, []).append(extra.values)
    found = {key: pd.concat(parts) for key, parts in values.items()}
    # Where one cell lies within another's range, the values just outside it fix its text.
    nested = {name for (name, _), extremes in ends.items() if name is not None and extremes.overlap}
    if nested:
        found |= total(_find_neighbours, {name: np.unique(numbers(found[name])) for name in nested})
    frame = _extended(frame, found)
    with _blaming_a_file(program, total):
        combined = {
            key: np.resize(v, len(frame)) for key, v in found.items() if isinstance(key, int)
        }
        features = program.inputs.encode(frame)
        return program, program.run(
            frame, _overlaid(program, features, combined) if combined else features
        )


@contextmanager
def _blaming_a_file(program: Program, total: Total) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        total(_try_program, program)
        raise MixedRowsError.caused_by(error) from error


def _try_program(table: Table, program: Program) -> int:
    return len(program.run(table.frame).decisions)


def _find_outputs(table: Table, program: Opaque) -> Predictions:
    return program.outputs(table.frame)


def _count_outputs(table: Table, rule: Rule, words: Sequence[str]) -> ValueCounts:
    return ValueCounts.of(Evaluator(rule.root, table.frame, words).values(rule.root), condense=True)


def _find_neighbours(table: Table, edges: Mapping[str, np.ndarray]) -> dict[str, Extremes]:
    """For each column, the values at each of its edges and nearest to it on both sides."""
    found = {}
    for name, cuts in edges.items():
        x = numbers(table.frame[name])
        cells = np.searchsorted(cuts, x, "left") + np.searchsorted(cuts, x, "right")
        found[name] = Extremes.of(cells, table.frame[name].array)
    return found


def _find_ends(table: Table, program: Scorer, summarised: Sequence[str]) -> Ends:
    """The ends of each cell or bin that the specimen could lack."""
    body, features = program.body, program.inputs.encode(table.frame)
    columns: Any = [[feature] for feature in body.used.tolist()]
    if isinstance(body, Ensemble):
        columns = column_nodes(body, program.inputs.sources)
    found: Ends = {}
    for nodes in columns:
        feature = next(iter(nodes))
        sources = program.inputs.sources[feature]
        name = sources[0] if len(sources) == 1 else None
        if name is not None and name not in summarised:
            continue
        values = features.column(feature) if name is None else table.frame[name].array
        if isinstance(body, Ensemble):
            found[name, feature] = Extremes.of(cell_names(body, nodes, features), values)
        elif name is None:
            found[name, feature] = Extremes.of(np.zeros(len(values)), values)
        elif len(pd.unique(cells := features.column(feature))) <= _FEW_STEPS:
            found[name, feature] = Extremes.of(cells, values)
    return found


def _extended(frame: pd.DataFrame, found: Mapping[Any, pd.Series | Extremes]) -> pd.DataFrame:
    """The specimen with more rows, which have the given values of some columns."""
    values = {
        key: extremes.values if isinstance(extremes, Extremes) else extremes
        for key, extremes in found.items()
    }
    count = max(map(len, values.values()), default=0)
    more = frame.iloc[np.arange(count) % len(frame)].reset_index(drop=True)
    for name in frame.columns.intersection(list(values)):
        more[name] = values[name].sort_values().array.take(np.arange(count) % len(values[name]))
    return pd.concat([frame, more], ignore_index=True)


def _overlaid(program: Scorer, features: Features, given: Mapping[int, np.ndarray]) -> Features:
    used = set(program.body.used.tolist())
    blank = sparse.csc_array((len(next(iter(given.values()))), 1))
    columns = [
        sparse.csc_array((given[i] if i in given else features.column(i))[:, None])
        if i in used
        else blank
        for i in range(len(program.inputs.sources))
    ]
    return Features(sparse.hstack(columns))

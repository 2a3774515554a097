"""How a program responds to each column of a table, for `tables.doubts` to judge.

Few models keep the units of their columns. So each number is also tried in other units. These suit
the model better if they meet far more of its cuts, or bring its decisions back from an extreme.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.program.cells import cell_names, column_nodes
from proxylens.program.ensemble import Ensemble
from proxylens.program.model import Program, Run
from proxylens.program.network import Linear
from proxylens.program.opaque import Opaque
from proxylens.program.rules.evaluate import Evaluator
from proxylens.program.rules.nodes import ORDERINGS, walk
from proxylens.program.rules.rule import Rule
from proxylens.program.scorer import ScoredRun, Scorer, TreeRun
from proxylens.tables import is_number, numbers
from proxylens.tables.columns import with_columns
from proxylens.tables.doubts import Remark, Response, of_response

_FACTORS = (100, 0.01, 1000, 0.001)
_BODY = np.linspace(0.02, 0.98, 24)
_TAIL = np.array([0, 0.0003, 0.001, 0.003, 0.006, 0.012])
_WHOLE = np.concatenate([_TAIL, _BODY, 1 - _TAIL[::-1]])
"""The quantiles at which a column is tried."""
_SAMPLED_ROWS, _VARIED_ROWS = 400, 16

Grids = Mapping[str, np.ndarray]
"""For some columns, as many rising values of each."""


def remarks_on(program: Program, run: Run, sized: Collection[str] = ()) -> list[Remark]:
    """Doubts and notes on the columns that a program uses. It states the units of those `sized`."""
    places: Counter[str] = Counter()
    heard: set[str] = set()
    for sources, count, varies in program.uses(run):
        places.update(dict.fromkeys(sources, count))
        heard.update(sources if varies else ())
    amounts = [
        column.name
        for column in program.columns
        if column.name in places and column.kind != "category" and column.name not in sized
        if is_number(run.frame[column.name]) and run.frame[column.name].dtype.kind != "b"
    ]
    rows = np.random.default_rng(0).permutation(len(run.frame))[:_SAMPLED_ROWS]
    sample, factors = run.frame.iloc[rows].reset_index(drop=True), {}
    with np.errstate(all="ignore"):
        if _is_extreme(run, 0.98) and not isinstance(run, TreeRun):
            factors = dict(_calming_factors(program, sample, amounts))
        factors = factors or _meeting_factors(program, run.frame, sample, amounts, heard)
    # A column that is blank or in other units can silence the others, so it comes first.
    causes = {*factors, *(name for name in places.keys() - heard if run.frame[name].isna().all())}
    faint = _faint_terms(program, run).intersection(amounts) if amounts else set()
    responses = (
        Response(name, places[name], name in heard, factors.get(name), name in faint)
        for name in sorted(places, key=lambda name: (name not in causes, name))
    )
    return [
        remark
        for response in responses
        for remark in of_response(response, run.frame[response.column], places.total())
    ]


def _faint_terms(program: Program, run: Run) -> set[str]:
    """The columns whose terms in a linear model have under a hundredth of its score's spread."""
    if not (isinstance(program, Scorer) and isinstance(program.body, Linear)):
        return set()
    assert isinstance(run, ScoredRun)
    spreads: dict[str, float] = {}
    for feature in program.body.used:
        weight = np.abs(program.body.weights[feature]).max()
        spread = weight * run.features.column(feature, slice(10_000)).std()
        for name in program.inputs.sources[feature]:
            spreads[name] = spreads.get(name, 0.0) + spread
    return {name for name, spread in spreads.items() if 100 * spread < run.raw.std(axis=0).max()}


def _meeting_factors(
    program: Program, frame: pd.DataFrame, sample: pd.DataFrame, names: list[str], heard: set[str]
) -> dict[str, float]:
    """The columns that would meet far more of the model's cuts in other units, with the factor."""
    grids = {}
    for name in names:
        values = numbers(frame[name])
        # Zero is the same in any units.
        if len(values := values[np.isfinite(values) & (values != 0)]):
            # For so many quantiles, a sort is several times quicker than `np.quantile`.
            grids[name] = np.sort(values)[np.rint(_WHOLE * (len(values) - 1)).astype(int)]
    met = _cuts_met(program, sample, grids)
    grids = {name: grids[name] for name in met if 2 * met[name] + 2 < len(_BODY)}
    # A black box may have cuts that the few rows which were tried do not reach.
    hidden = heard if isinstance(program, Opaque) else set()
    unmet = {name: grid for name, grid in grids.items() if not met[name] and name not in hidden}
    # A cut just past the table's values, such as an age limit that everyone meets, is no sign.
    # Nor is XGBoost's cut at twice the greatest value, by which it sets blanks apart.
    near = _cuts_met(program, sample, {n: np.sort([*g / 2.5, *g * 2.5]) for n, g in unmet.items()})
    needed = {name: 1 if near.get(name) == 0 else 2 * max(met[name], 1) + 2 for name in grids}
    factors = {}
    for factor in _FACTORS:
        bodies = {name: factor * grid[len(_TAIL) : -len(_TAIL)] for name, grid in grids.items()}
        for name, cuts in _cuts_met(program, sample, bodies).items():
            if cuts >= needed[name]:
                factors[name], needed[name] = factor, cuts + 1
    return factors


def _cuts_met(program: Program, sample: pd.DataFrame, grids: Grids) -> dict[str, int]:
    """At how many steps along each grid the model's response changes. It may refuse some grids."""
    met: dict[str, int] = {}
    if grids and isinstance(program, Scorer | Rule):
        with suppress(InputError):
            return _cuts_inside(program, sample, grids)
    for name, grid in grids.items():
        with suppress(InputError):
            if isinstance(program, Scorer | Rule):
                met |= _cuts_inside(program, sample, {name: grid})
            else:
                met[name] = _cuts_outside(program, sample[:_VARIED_ROWS], name, grid)
    return met


def _cuts_inside(program: Scorer | Rule, sample: pd.DataFrame, grids: Grids) -> dict[str, int]:
    """From the parts that read one column alone, so that all columns can be tried at once."""
    rows = len(next(iter(grids.values())))
    frame = with_columns(sample.iloc[np.zeros(rows, int)].reset_index(drop=True), grids)
    parts: list[tuple[Collection[str], np.ndarray]]
    if isinstance(program, Rule):
        evaluator = Evaluator(program.root, frame)
        conditions = (node for _, node in walk(program.root) if node.op in ORDERINGS)
        parts = [(node.columns, evaluator.values(node)) for node in conditions]
    else:
        body, sources, features = program.body, program.inputs.sources, program.inputs.encode(frame)
        if isinstance(body, Ensemble):
            splits = column_nodes(body, sources)
            parts = [
                (sources[next(iter(nodes))], cell_names(body, nodes, features)) for nodes in splits
            ]
        else:
            parts = [(sources[feature], features.column(feature)) for feature in body.used]
    changes: dict[str, np.ndarray] = {}
    for (name, *others), values in (part for part in parts if part[0]):
        if name in grids and not others:
            changes[name] = changes.get(name, False) | (values[1:] != values[:-1])
    return {name: int(changed.sum()) for name, changed in changes.items()}


def _cuts_outside(program: Program, rows: pd.DataFrame, name: str, grid: np.ndarray) -> int:
    """From the scores of a few rows, as each takes every value of the grid."""
    frame = rows.iloc[np.repeat(np.arange(len(rows)), len(grid))].reset_index(drop=True)
    scores = program.run(with_columns(frame, {name: np.tile(grid, len(rows))})).scores
    changes = (np.abs(np.diff(scores.reshape(len(rows), len(grid), -1), axis=1)) > 1e-9).any(axis=2)
    most = int(changes.sum(axis=1).max())
    # Rows that change once, each at a place of its own, cross a cut of a sum and not of this column.
    shared = changes.any(axis=0).sum() == 1 and changes.sum() > 1
    return most if most > 1 or shared else 0


def _is_extreme(run: Run, share: float) -> bool:
    """Whether that share of the rows get one decision, or the scores are past any usual log-odds."""
    if not run.outcomes:
        return False
    lopsided = np.bincount(run.decisions + 1).max() > share * len(run.decisions)
    usual, high = np.quantile(np.abs(run.scores), [0.5, 0.97])
    return bool(lopsided or usual > 12 or high > 40)


def _calming_factors(
    program: Program, sample: pd.DataFrame, names: list[str]
) -> Iterator[tuple[str, float]]:
    """Columns that swamp the others or vanish beside them, and in other units are one among them."""

    def weighed(frame: pd.DataFrame, name: str) -> tuple[Run, float, float]:
        """The run, and how far scores move with the next row's value, and with all its others."""
        run = program.run(frame)
        mixed = program.run(
            with_columns(frame, {name: frame[name].array[np.roll(frame.index, 1)]})
        ).scores
        moves = (mixed - run.scores, mixed - np.roll(run.scores, 1, axis=0))
        return run, np.abs(moves[0]).mean(), np.abs(moves[1]).mean()

    for name in names:
        with suppress(InputError):
            _, move, others = weighed(sample, name)
            for factor in _FACTORS:
                if 30 * move <= others if factor > 1 else move >= 5 * others:
                    scaled = with_columns(sample, {name: factor * numbers(sample[name])})
                    run, new_move, new_others = weighed(scaled, name)
                    if not _is_extreme(run, 0.9) and new_others / 10 < new_move < 5 * new_others:
                        yield name, factor
                        break

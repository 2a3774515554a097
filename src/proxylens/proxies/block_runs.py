"""What is done on each block of a streamed audit, in a thread or on a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.formats import Source
from proxylens.groups import Attribute
from proxylens.program import Ensemble, Program, Rule, Run
from proxylens.program.cells import Cells, cell_names, unit_nodes
from proxylens.program.evaluate import Evaluator, numbers_in
from proxylens.proxies.job import require_finite
from proxylens.proxies.pieces import Mode, Question, Scope, Totals
from proxylens.streams.blocks import Block
from proxylens.streams.counts import Extremes, ValueCounts
from proxylens.streams.samples import Sampling
from proxylens.tables import Table


def find_extremes(
    table: Table, program: Any, summarised: Sequence[str]
) -> dict[str | int, Extremes]:
    """The ends of each cell that the specimen could lack, by source column or by feature."""
    frame = table.frame
    found: dict[str | int, Extremes] = {}
    if isinstance(program, Rule):
        edges = numbers_in(program.root)
        for name in summarised:
            x = frame[name].astype(float)
            cells = np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right")
            found[name] = Extremes.of(cells, frame[name].array, frame[name].array)
    elif isinstance(program.body, Ensemble):
        features = program.inputs.encode(frame)
        for nodes_of in unit_nodes(program.body, program.inputs.sources):
            feature = next(iter(nodes_of))
            sources = program.inputs.sources[feature]
            if len(sources) != 1 or sources[0] in summarised:
                values = frame[sources[0]].array if len(sources) == 1 else features.column(feature)
                cells = cell_names(program.body, nodes_of, features)
                found[sources[0] if len(sources) == 1 else feature] = Extremes.of(
                    cells, values, values
                )
    return found


def count_outputs(table: Table, rule: Rule, words: Sequence[str]) -> ValueCounts:
    evaluator = Evaluator(rule.root, table.frame, words)
    return ValueCounts.of(evaluator.values(rule.root), condense=True)


def try_program(table: Table, program: Program) -> int:
    return len(program.run(table.frame).decisions)


@dataclass(frozen=True)
class Setting:
    """All that a block needs to be measured as a part of the whole table."""

    source: Source
    program: Any
    cells: Cells | None
    sampling: Sampling
    types: Mapping[str, Any]
    criteria: tuple[float, float, Mode, int, int]
    """A scope's epsilon, delta, mode, seed and target."""

    def run(self, frame: pd.DataFrame) -> Run:
        if self.cells is None:
            return require_finite(self.program.run(frame))
        features = self.program.inputs.encode(frame)
        return self.program.run(frame, features, self.cells.of_block(features, frame))

    def scope(self, run: Run, attribute: Attribute, **more: Any) -> Scope:
        return Scope(self.program, run, attribute, *self.criteria, **more)

    def table(self, sample: pd.DataFrame) -> Table:
        return Block(sample, 0, (), self.types).table(self.sampling.columns)

    def even_rows(self, sample: pd.DataFrame) -> pd.DataFrame:
        return self.table(sample[sample.index < self.sampling.rate]).frame


def count_decisions(table: Table, setting: Setting) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    run = setting.run(table.frame)
    scopes = [setting.scope(run, one.of_block(table)) for one in setting.sampling.attributes]
    return [(scope.decided, scope.cell_counts) for scope in scopes]


def check_sample(sample: pd.DataFrame, setting: Setting, all_scores: bool, singly: int) -> int:
    run = setting.program.run(setting.table(sample).frame)
    return setting.source.check(run, all_scores=all_scores, singly=singly)


Asked = list[tuple[int, Question]]
"""Questions, each with the number of its attribute."""


def _answers(scopes: Mapping[int, Scope], asked: Asked) -> list[Any]:
    readers = {(index, q.reader): None for index, q in asked}
    answers: dict[int, Any] = {}
    # One reader at a time, since each can hold several numbers for every row.
    for index, kind in readers:
        reader = kind(scopes[index])
        for position, (own, question) in enumerate(asked):
            if (own, question.reader) == (index, kind):
                answers[position] = question.work(reader, *question.arguments)
    return [answers[position] for position in range(len(asked))]


def answer_on_block(
    block: Block, setting: Setting, totals: list[Totals], asked: Asked, sample: pd.DataFrame | None
) -> list[Any]:
    sampling = setting.sampling
    table, lenders = block.table(sampling.columns), None
    run = setting.run(table.frame)
    if sample is not None:
        pool = setting.even_rows(sample)
        lenders = pool.iloc[(block.draws(sampling.seed + 1) * len(pool)).astype(int)]
        lenders = lenders.reset_index(drop=True)
    scopes = {
        i: setting.scope(
            run, sampling.attributes[i].of_block(table), totals=totals[i], lenders=lenders
        )
        for i in {index for index, _ in asked}
    }
    return _answers(scopes, asked)


def answer_on_sample(
    sample: pd.DataFrame, setting: Setting, totals: list[Totals], asked: Asked
) -> list[Any]:
    sampling, whole, draws = setting.sampling, setting.table(sample), sample.index.to_numpy()
    scopes = {}
    for i in {index for index, _ in asked}:
        taken = sampling.taken(i, whole, draws)
        table = replace(whole, frame=whole.frame[taken].reset_index(drop=True))
        scopes[i] = setting.scope(
            setting.run(table.frame),
            sampling.attributes[i].of_block(table).alone(),
            totals=totals[i]._replace(cell_counts=None),
            uniform=np.flatnonzero(draws[taken] < sampling.rate),
        )
    return _answers(scopes, asked)

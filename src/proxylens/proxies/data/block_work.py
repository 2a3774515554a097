"""What is done on each block of a streamed audit, in a thread or on a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.formats import Lineage, OpenModel
from proxylens.groups import Population
from proxylens.measures.context import Brief, SearchContext
from proxylens.measures.rows import HeldRows, Question, Totals
from proxylens.program import Program, Run, Scorer
from proxylens.program.cells import Cells
from proxylens.proxies.data.held import Check, require_finite
from proxylens.streams.blocks import Block
from proxylens.streams.samples import Sampling
from proxylens.tables import Table

_BUCKETS = 4096
Asked = list[tuple[int, Question]]
"""Questions, each with the number of its attribute."""


@dataclass(frozen=True)
class BlockSetting:
    """All that a block needs to be measured as a part of the whole table."""

    program: Program
    cells: Cells | None
    """For trees, the cells of the specimen. Every block must cut a column at the same points."""
    populations: Sequence[Population]
    even_rates: Sequence[float]
    """For each, the rate up to which the sample is even over its rows."""
    brief: Brief
    check: Check
    sampling: Sampling
    types: Mapping[str, Any]

    def run(self, frame: pd.DataFrame) -> Run:
        if self.cells is None:
            return require_finite(self.program.run(frame))
        assert isinstance(self.program, Scorer)
        features = self.program.inputs.encode(frame)
        return self.program.run(frame, features, self.cells.of_block(features, frame))

    def table(self, sample: pd.DataFrame) -> Table:
        return sample_table(sample, self.sampling, self.types)


def sample_table(sample: pd.DataFrame, sampling: Sampling, types: Mapping[str, Any]) -> Table:
    return Block(sample, 0, (), types).table(sampling.columns)


def trace_sample(
    sample: pd.DataFrame, sampling: Sampling, types: Mapping[str, Any], model: OpenModel
) -> Lineage:
    return model.lineage(sample_table(sample, sampling, types).frame)


def _checksums(scores: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Shape (2, buckets): the sums of sampled rows' scores, and of those scores' sizes."""
    bucket = (draws * 2**40).astype(np.int64) % _BUCKETS
    scores = np.nan_to_num(scores * 1.0, posinf=0, neginf=0)
    mixed = scores if scores.ndim == 1 else scores @ np.sqrt(2 + np.arange(scores.shape[1]))
    return np.array([np.bincount(bucket, one, _BUCKETS) for one in (mixed, np.abs(mixed))])


def count_decisions(block: Block, setting: BlockSetting) -> tuple[list[Any], np.ndarray]:
    """The counts in each attribute's `Totals`, and checksums of the sampled rows."""
    table, draws = block.table(setting.sampling.columns), block.draws(setting.sampling.seed)
    run, taken = setting.run(table.frame), setting.sampling.taken(table, draws)
    held = [HeldRows(run, one.of_block(table)) for one in setting.populations]
    counts = [(rows.decided(), rows.cell_counts(), rows.decided_squares()) for rows in held]
    return counts, _checksums(run.scores[taken], draws[taken])


def check_sample(sample: pd.DataFrame, setting: BlockSetting, in_blocks: np.ndarray) -> int:
    """Compare the sample's scores with those that its rows had in their blocks, and with the library's."""
    run = setting.program.run(setting.table(sample).frame)
    sums, sizes = _checksums(run.scores, sample.index.to_numpy())
    if (np.abs(sums - in_blocks[0]) > 1e-5 * (sizes + sizes.mean())).any():
        raise InputError(
            "The model scores the same rows otherwise when they come in another block, so it has a "
            "step that depends on the other rows, such as filling gaps with the batch's median. Fit "
            "that step once, or raise block_rows to read the data whole."
        )
    return setting.check(run)


def _answers(contexts: Mapping[int, SearchContext], asked: Asked) -> list[Any]:
    answers: dict[int, Any] = {}
    # One reader at a time, since each can hold several numbers for every row.
    for index, kind in dict.fromkeys((index, question.reader) for index, question in asked):
        reader = kind(contexts[index])
        for position, (own, question) in enumerate(asked):
            if (own, question.reader) == (index, kind):
                answers[position] = question.work(reader, *question.arguments)
    return [answers[position] for position in range(len(asked))]


def answer_on_block(
    block: Block,
    setting: BlockSetting,
    totals: list[Totals],
    asked: Asked,
    sample: pd.DataFrame | None,
) -> list[Any]:
    """`sample` is given if some question shuffles columns. Its rows lend the values."""
    sampling = setting.sampling
    table, lenders = block.table(sampling.columns), None
    run = setting.run(table.frame)
    if sample is not None:
        even = setting.table(sample[sample.index < sampling.rate]).frame
        lenders = even.iloc[(block.draws(sampling.seed, 1) * len(even)).astype(int)]
        lenders = lenders.reset_index(drop=True)
    # The first population has all the rows, which those that share a pass must start with.
    indices = sorted({0, *(index for index, _ in asked)})
    held = HeldRows.of_each(run, [setting.populations[i].of_block(table) for i in indices], lenders)
    contexts = {
        index: setting.brief.context(setting.program, rows, totals[index])
        for index, rows in zip(indices, held, strict=True)
    }
    return _answers(contexts, asked)


def answer_on_sample(
    sample: pd.DataFrame, setting: BlockSetting, totals: list[Totals], asked: Asked
) -> list[Any]:
    sampling, whole, draws = setting.sampling, setting.table(sample), sample.index.to_numpy()
    contexts = {}
    for index in {index for index, _ in asked}:
        taken = sampling.taken(whole, draws, index)
        population = setting.populations[index].of_block(whole)
        if (weights := population.weights()) is not None:
            taken &= weights > 0
        rows = HeldRows(
            setting.run(whole.frame[taken].reset_index(drop=True)),
            population.among(taken).alone(),
            even=np.flatnonzero(draws[taken] < setting.even_rates[index]),
        )
        own = totals[index]._replace(cell_counts=rows.cell_counts())
        contexts[index] = setting.brief.context(setting.program, rows, own)
    return _answers(contexts, asked)

"""A table that is read in blocks, again for each pass, and what is done on each block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.formats import Lineage, OpenModel
from proxylens.groups.compared import Who
from proxylens.groups.population import Population
from proxylens.measures.context import Brief, SearchContext
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader
from proxylens.measures.rows import AllRows, HeldRows, Question, TableTotals
from proxylens.options import SAMPLE_ROWS
from proxylens.program import Program, Rule, Run, Scorer, TreeRun
from proxylens.program.cells import Cells
from proxylens.proxies.data.held import Check, Data, HeldData, require_finite
from proxylens.proxies.data.specimens import specimen_run
from proxylens.results.record import DataRecord
from proxylens.streams.blocks import Block, Stream
from proxylens.streams.passes import Passes
from proxylens.streams.samples import Sampling
from proxylens.tables import Column, Table
from proxylens.text import Text, say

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

    def run(self, frame: pd.DataFrame) -> Run:
        if self.cells is None:
            return require_finite(self.program.run(frame))
        assert isinstance(self.program, Scorer)
        features = self.program.inputs.encode(frame)
        return self.program.run(frame, features, self.cells.of_block(features, frame))


def trace_sample(sample: pd.DataFrame, sampling: Sampling, model: OpenModel) -> Lineage:
    return model.lineage(sampling.table(sample).frame)


def _checksums(scores: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Shape (2, buckets): the sums of sampled rows' scores, and of those scores' sizes."""
    bucket = (draws * 2**40).astype(np.int64) % _BUCKETS
    scores = np.nan_to_num(scores * 1.0, posinf=0, neginf=0)
    mixed = scores if scores.ndim == 1 else scores @ np.sqrt(2 + np.arange(scores.shape[1]))
    return np.array([np.bincount(bucket, values, _BUCKETS) for values in (mixed, np.abs(mixed))])


def count_decisions(block: Block, setting: BlockSetting) -> tuple[list[Any], np.ndarray]:
    """The counts in each attribute's `TableTotals`, and checksums of the sampled rows."""
    table, draws = block.table(setting.sampling.columns), block.draws(setting.sampling.seed)
    run, taken = setting.run(table.frame), setting.sampling.taken(table, draws)
    held = [HeldRows(run, population.of_block(table)) for population in setting.populations]
    counts = [(rows.decided(), rows.cell_counts(), rows.decided_squares()) for rows in held]
    return counts, _checksums(run.scores[taken], draws[taken])


def check_sample(sample: pd.DataFrame, setting: BlockSetting, in_blocks: np.ndarray) -> int:
    """Compare the sample's scores with those that its rows had in their blocks, and with the library's."""
    run = setting.program.run(setting.sampling.table(sample).frame)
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
        for position, (searched, question) in enumerate(asked):
            if (searched, question.reader) == (index, kind):
                answers[position] = question.work(reader, *question.arguments)
    return [answers[position] for position in range(len(asked))]


def answer_on_block(
    block: Block,
    setting: BlockSetting,
    totals: list[TableTotals],
    asked: Asked,
    sample: pd.DataFrame | None,
) -> list[Any]:
    """`sample` is given if some question shuffles columns. Its rows lend the values."""
    sampling = setting.sampling
    table, lenders = block.table(sampling.columns), None
    run = setting.run(table.frame)
    if sample is not None:
        even = sampling.table(sample[sample.index < sampling.rate]).frame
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
    sample: pd.DataFrame, setting: BlockSetting, totals: list[TableTotals], asked: Asked
) -> list[Any]:
    sampling, contexts = setting.sampling, {}
    whole, draws = sampling.table(sample), sample.index.to_numpy()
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
        block_totals = totals[index]._replace(cell_counts=rows.cell_counts())
        contexts[index] = setting.brief.context(setting.program, rows, block_totals)
    return _answers(contexts, asked)


T = TypeVar("T")
R = TypeVar("R")
_SEGMENT_ROWS = 10_000
_A_FEW = 20
"""With this many rows of a kind to be expected in a sample, it is all but sure to have one."""


def _group_rates(population: Population, rows: Any, least: float, table: Table) -> np.ndarray:
    """For each row of a block, the sampling rate that takes about `rows` of its group, or else `least`."""
    # Estimated groups share their rows, so their sample stays even.
    block, rows = population.of_block(table), rows * population.certain
    rates = block.for_each_row((rows / population.people.clip(1)).clip(least))
    weights = block.weights()
    return rates if weights is None else np.where(weights > 0, rates, 0)


def _sample_rows(population: Population) -> int:
    return SAMPLE_ROWS if population.segment is None else _SEGMENT_ROWS


def _outcome_rates(rule: Rule, decided: np.ndarray, table: Table) -> np.ndarray:
    return (_A_FEW / decided.clip(1))[rule.run(table.frame).decisions]


@dataclass(frozen=True)
class _StreamedRows(AllRows):
    """One attribute's way to the passes, which all attributes share."""

    passes: Passes
    attribute: int
    streamed = True

    def answer(self, question: Question, examples: object) -> Any:
        return self.passes.ask((self.attribute, question), question.size)

    def each(self, work: Callable[[T], R], items: Sequence[T], task: str | None) -> list[R]:
        return self.passes.each(work, items)


@dataclass(frozen=True)
class StreamedData(Data):
    stream: Stream
    columns: Sequence[Column]
    summarised: frozenset[str]
    """The data's own names for the numbers of which the specimen has only quantiles."""
    who: Who

    @cached_property
    def record(self) -> DataRecord:
        return self.stream.record

    @property
    def notes(self) -> list[Text]:
        notes = list(self.table.notes)
        if self.record.rows > SAMPLE_ROWS:
            notes.append(
                say(
                    "Every row was counted, a block at a time. An influence that has an error comes from "
                    "quantiles of all rows, or from a seeded sample of about {:,}.",
                    SAMPLE_ROWS,
                )
            )
        return notes

    @cached_property
    def _sampling(self) -> Sampling:
        """It has as many rows of a small group as it would if all groups were equal."""
        rates = []
        for population, even in zip(self.compared.all, self._even_rates, strict=True):
            rows = _sample_rows(population) / len(population.labels)
            rates.append(partial(_group_rates, population, rows, even))
        return Sampling(self.columns, self._even_rates[0], rates, self.who.seed, self.stream.types)

    @cached_property
    def _even_rates(self) -> list[float]:
        """As `BlockSetting.even_rates`."""
        whole = SAMPLE_ROWS / self.compared.attributes[0].rows
        return [
            max(whole, _sample_rows(population) / population.rows)
            for population in self.compared.all
        ]

    @cached_property
    def _sample(self) -> Any:
        """It stays where the rows are, so on a cluster this is only a handle."""
        return self.stream.keep(self._sampling, self.columns)

    def lineage(self, model: OpenModel) -> Lineage:
        return self.stream.call(trace_sample, self._sample, self._sampling, model)

    def total(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return self.stream.of_tables(self.columns, work, *arguments)

    def at_hand(self, rows: int, context: SearchContext) -> HeldData:
        """A few more rows see to it that there are two groups to compare, and all of a rule's outcomes."""
        rates: list[Callable[[Table], np.ndarray]] = []
        for population in self.compared.attributes:
            wanted = np.zeros(len(population.sizes))
            wanted[np.argsort(population.sizes[:-1])[-2:]] = _A_FEW
            rates.append(partial(_group_rates, population, wanted, 0.0))
        if isinstance(context.program, Rule) and not context.task.regression:
            decided = context.attribute.fewest_people(context.totals.decided.sum(axis=0))
            rates.append(partial(_outcome_rates, context.program, decided))
        even = rows / context.attribute.rows
        sampling = Sampling(self.columns, even, rates, self.who.seed, self.stream.types)
        sample = sampling.table(self.stream.total(sampling, self.columns))
        table = replace(self.table, frame=sample.frame, numbers=sample.numbers)
        return HeldData.of(table, self.who)

    def contexts(
        self, program: Program, brief: Brief, check: Check
    ) -> tuple[list[SearchContext], int]:
        """Run and check a program on every block. Gives each population's context, and the rows checked."""
        stream, matched = self.stream, self.table.matched
        summarised = [c.name for c in program.columns if matched.get(c.name) in self.summarised]
        program, run = specimen_run(program, self.table.frame, summarised, self.total)
        cells = run.cells.among(slice(0)) if isinstance(run, TreeRun) else None
        setting = stream.share(
            BlockSetting(
                program, cells, self.compared.all, self._even_rates, brief, check, self._sampling
            )
        )
        counted, checksums = stream.total(count_decisions, self.columns, setting)
        checked = stream.call(check_sample, self._sample, setting, checksums)
        totals = [TableTotals(*counts) for counts in counted]
        return self._contexts(program, run, brief, setting, totals), checked

    def _contexts(
        self, program: Program, run: Run, brief: Brief, setting: Any, totals: list[TableTotals]
    ) -> list[SearchContext]:
        """Contexts that share their passes. For a regression, more passes find its outputs' spread."""
        passes = Passes(partial(self._answer, setting, totals))
        examples = HeldRows.of_each(run, self.compared.all)

        def context(index: int) -> SearchContext:
            rows = _StreamedRows(passes, index)
            return brief.context(program, examples[index], totals[index], rows)

        if not run.outcomes:
            # Each segment has a spread of its own. All other populations have the first one's rows.
            segments = [population.segment for population in self.compared.all]
            firsts = [segments.index(segment) for segment in segments]
            distinct = list(dict.fromkeys(firsts))
            outputs = passes.each(
                lambda i: Values.of(Reader(context(i)).decisions).distribution(), distinct
            )
            totals[:] = [
                table_totals.with_outputs(outputs[distinct.index(i)])
                for table_totals, i in zip(totals, firsts, strict=True)
            ]
        return [context(index) for index in range(len(totals))]

    def _answer(self, setting: Any, totals: list[TableTotals], asked: Asked) -> list[Any]:
        """One pass over the blocks, and one call on the sample, answer all the questions."""
        stream, answers = self.stream, {}
        if counted := [pair for pair in asked if not pair[1].on_sample]:
            lenders = self._sample if any(question.shuffles for _, question in counted) else None
            arguments = setting, totals, counted, lenders
            answers[False] = iter(stream.total(answer_on_block, self.columns, *arguments))
        if sampled := [pair for pair in asked if pair[1].on_sample]:
            on_sample = self._sample, setting, totals, sampled
            answers[True] = iter(stream.call(answer_on_sample, *on_sample))
        return [next(answers[question.on_sample]) for _, question in asked]

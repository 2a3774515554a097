"""An audit of a table that is read in blocks. The searches are the same as in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.formats import Source
from proxylens.groups import Attribute, count_groups, counted_attribute
from proxylens.program import Ensemble, Program, Rule, Run
from proxylens.program.cells import Cells
from proxylens.program.evaluate import Evaluator
from proxylens.program.inputs import Overlaid
from proxylens.proxies import block_runs
from proxylens.proxies.block_runs import Asked, Setting
from proxylens.proxies.detect import detect
from proxylens.proxies.job import Job, State
from proxylens.proxies.pieces import Question, Scope, Totals
from proxylens.proxies.values import Reader, Values
from proxylens.streams import SAMPLE_ROWS
from proxylens.streams.blocks import Block, Stream
from proxylens.streams.passes import Passes
from proxylens.streams.samples import Sampling
from proxylens.tables import Column, Table

_TOPPED_UP = 100


def streamed_attributes(
    stream: Stream, names: Sequence[str], specimen: Table, columns: Sequence[Column]
) -> list[Attribute]:
    """`columns` are those that the attributes are read from."""
    counted = stream.of_tables(columns, count_groups, names)
    return [
        counted_attribute(name, specimen, one) for name, one in zip(names, counted, strict=True)
    ]


@dataclass(frozen=True)
class _Asker:
    """One attribute's way to the passes, which all attributes share."""

    passes: Passes
    index: int

    def ask(self, question: Question, size: int) -> Any:
        return self.passes.ask((self.index, question), size)

    def each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self.passes.each(work, items)


@dataclass(frozen=True)
class StreamedJob(Job):
    """Its `table` is only the specimen."""

    stream: Stream
    columns: Sequence[Column]
    summarised: frozenset[str]

    @cached_property
    def data_summary(self) -> dict[str, Any]:
        return self.stream.summary()

    @property
    def notes(self) -> list[str]:
        note = (
            "Every row was counted, a block at a time. An influence that has an error comes from "
            f"quantiles of all rows, or from a seeded sample of about {SAMPLE_ROWS:,}."
        )
        return super().notes + [note] * (self.attributes[0].rows > SAMPLE_ROWS)

    @cached_property
    def _sampling(self) -> Sampling:
        fewest = [max(SAMPLE_ROWS // len(one.labels), _TOPPED_UP) for one in self.attributes]
        return Sampling(self.columns, self.attributes, SAMPLE_ROWS, fewest, self.seed)

    @cached_property
    def _sample(self) -> Any:
        return self.stream.keep(self._sampling, self.columns)

    def sampled(self, rows: int) -> Job:
        """The same job on a sample that is held here, with the groups of the whole table."""
        sampling = replace(self._sampling, rows=rows, fewest=[_TOPPED_UP] * len(self.attributes))
        block = Block(self.stream.total(sampling, self.columns), 0, (), self.stream.types)
        table = replace(self.table, frame=block.table(self.columns).frame)
        attributes = [one.of_block(table).alone() for one in self.attributes]
        shared = {name: getattr(self, name) for name in Job.__dataclass_fields__}
        return replace(Job(**shared), table=table, attributes=attributes)

    def examine(self, source: Source, singly: int = 0) -> State:
        stream, columns = self.stream, self.columns
        program, run = self._specimen_run(self.program(source))
        cells: Cells | None = getattr(run, "cells", None)
        criteria = self.epsilon, self.delta, self.mode, self.seed, self.target(run)
        setting = stream.share(
            Setting(
                source,
                program,
                cells and cells.without_rows(),
                self._sampling,
                stream.types,
                criteria,
            )
        )
        counted = stream.of_tables(columns, block_runs.count_decisions, setting)
        checked = stream.call(
            block_runs.check_sample, self._sample, setting, self.threshold is not None, singly
        )
        totals = [Totals(*pair) for pair in counted]
        passes = Passes(partial(self._answer, setting, totals))

        def scope(index: int) -> Scope:
            plain = self.scope(program, run, self.attributes[index])
            return replace(plain, stream=_Asker(passes, index), totals=totals[index])

        if not run.outcomes:
            outputs = Values.of(Reader(scope(0)).decisions).distribution()
            span = float(outputs.points[0]), float(outputs.points[-1])
            totals[:] = [one._replace(spread=outputs.spread or 1.0, span=span) for one in totals]
        detections = passes.each(lambda i: detect(scope(i), self.policy), range(len(totals)))
        return State(source, program, run, checked, detections)

    def _answer(self, setting: Any, totals: list[Totals], asked: Asked) -> list[Any]:
        stream = self.stream
        sampled = [pair for pair in asked if pair[1].on_sample]
        counted = [pair for pair in asked if not pair[1].on_sample]
        lenders = self._sample if any(question.shuffles for _, question in counted) else None
        answers = (
            iter(
                counted
                and stream.total(
                    block_runs.answer_on_block, self.columns, setting, totals, counted, lenders
                )
            ),
            iter(
                sampled
                and stream.call(block_runs.answer_on_sample, self._sample, setting, totals, sampled)
            ),
        )
        return [next(answers[question.on_sample]) for _, question in asked]

    def _specimen_run(self, program: Any) -> tuple[Program, Run]:
        """The program as it runs on blocks, and a run that has every cell and outcome of the table."""
        stream, frame = self.stream, self.table.frame
        names = [
            c.name for c in program.columns if self.table.matched.get(c.name) in self.summarised
        ]
        trees = isinstance(getattr(program, "body", None), Ensemble)
        ends = {}
        if trees or (names and isinstance(program, Rule)):
            found = stream.of_tables(self.columns, block_runs.find_extremes, program, names)
            ends = {key: one.values for key, one in found.items()}
            frame = _extended(frame, ends)
        if isinstance(program, Rule):
            program = self._with_vocabulary(program, frame)
        try:
            if not trees:
                return program, program.run(frame)
            combined = {f: np.resize(v, len(frame)) for f, v in ends.items() if isinstance(f, int)}
            return program, program.run(frame, Overlaid(program.inputs.encode(frame), combined))
        except InputError:
            # The same fault in the real rows can say which file holds it.
            stream.of_tables(self.columns, block_runs.try_program, program)
            raise

    def _with_vocabulary(self, rule: Rule, frame: pd.DataFrame) -> Rule:
        evaluator, levels = Evaluator(rule.root, frame), np.empty(0)
        if rule.threshold is None:
            counted = self.stream.of_tables(
                self.columns, block_runs.count_outputs, rule, evaluator.words
            )
            levels = np.unique(counted.values)
        return replace(rule, vocabulary=rule.vocabulary_of(evaluator, levels))


def _extended(frame: pd.DataFrame, ends: dict[Any, pd.Series]) -> pd.DataFrame:
    """The specimen with more rows, which have the given values of some columns."""
    count = max(map(len, ends.values()), default=0)
    more = frame.iloc[np.arange(count) % len(frame)].reset_index(drop=True)
    for name in frame.columns.intersection(list(ends)):
        values = ends[name].sort_values()
        more[name] = values.array.take(np.arange(count) % len(values))
    return pd.concat([frame, more], ignore_index=True)

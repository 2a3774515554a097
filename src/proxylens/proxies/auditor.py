"""An audit's inputs, read and checked once, so that any model can be audited against them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from proxylens.comparisons.policy import bound_to
from proxylens.comparisons.references import Reference, named_references
from proxylens.errors import InputError, check_share, quote
from proxylens.files import paths_among
from proxylens.formats import OpenModel
from proxylens.formats.model_file import missing_elsewhere
from proxylens.formats.opened.product import open_with_times
from proxylens.gaps.screen import with_references
from proxylens.groups.attribute import attribute_columns, attribute_names, population_columns
from proxylens.groups.compared import Who, compared_in
from proxylens.groups.reading import count_groups, read_population
from proxylens.measures.context import Brief, SearchContext
from proxylens.measures.criteria import Criteria
from proxylens.measures.labels import Labels, Level, count_level, label_opposes, quantity_of
from proxylens.measures.reader import Reader
from proxylens.options import DELTA, EPSILON, ModelCall, PopulationOptions, Settings
from proxylens.policy import Policy, read_policy
from proxylens.program import Program, Rule, Run, Task
from proxylens.proxies.data.held import Data, HeldData
from proxylens.proxies.data.streamed import StreamedData
from proxylens.proxies.deployment import Deployment
from proxylens.proxies.detect import Detection, detect, detect_in_pair, with_gaps
from proxylens.proxies.judge import Oracle
from proxylens.results.record import InputFile, policy_record
from proxylens.searches.pieces import AnyCandidate
from proxylens.searches.trees.search import compile_for
from proxylens.streams.blocks import Stream
from proxylens.streams.opening import opened
from proxylens.streams.samples import survey
from proxylens.tables import Column, with_missing
from proxylens.text import Text

_MOST_LOADING = 20
Enough = Callable[[AnyCandidate], bool]


@dataclass(frozen=True)
class Examination:
    """A model, and what the searches found in it."""

    model: OpenModel
    detections: list[Detection]
    """For each threshold in turn, those of `Compared.all`."""
    unsearched: list[SearchContext]
    """Segments, and thresholds after the first, where every row gets the same decision."""
    checked: int
    """On how many rows the program was compared with the model."""
    level: Level | None
    """With a label, what the model expects beside what happened."""
    label_notes: Sequence[Text] = ()

    @property
    def contexts(self) -> list[SearchContext]:
        """Those of all the searches, and then the `unsearched`."""
        return [*(found.context for found in self.detections), *self.unsearched]

    @property
    def context(self) -> SearchContext:
        """The first attribute's. The program, the task and the rows are those of all."""
        return self.detections[0].context

    @property
    def tiers(self) -> list[list[Detection]]:
        """The detections at each threshold. Only those of one can share passes over a stream."""
        return [
            list(tier)
            for _, tier in groupby(
                self.detections, lambda detection: detection.context.brief.threshold
            )
        ]

    @property
    def program(self) -> Program:
        return self.context.program

    @property
    def task(self) -> Task:
        return self.context.task

    @property
    def run(self) -> Run:
        """On all rows if they are in memory, and else on the specimen."""
        return self.context.examples.run


@dataclass(frozen=True)
class Auditor:
    settings: Settings
    brief: Brief
    original: OpenModel
    data: Data
    policy: Policy | Oracle
    labels: Labels
    paths: dict[str, Path]
    """The files that were given as the model, the data, the policy and the test table."""
    other_table: Callable[[Any], HeldData]
    """Reads another table with the same columns and groups, whole."""
    inputs: tuple[InputFile, ...]
    """What the audit rests on, beside the model and the data."""
    kept: tuple[Any, ...] = ()
    """The favorable outcome of the original rule, which its edits must go on having."""
    editing: bool = False
    """Whether the label is to choose or judge edits."""

    @property
    def deployment(self) -> Deployment:
        return Deployment(self.settings, self.original.fitting)

    def deployed(self, program: Program) -> Program:
        program = self.deployment.deployed(program)
        return replace(program, kept=self.kept) if isinstance(program, Rule) else program

    def read(self, model: OpenModel, singly: int = 0) -> tuple[list[SearchContext], int]:
        """As `Data.contexts`. With `singly`, that many rows are also checked one at a time."""
        program = self.deployed(model.program(self.data.lineage(model)))
        compile_for(program)
        check = partial(model.check, all_scores=bool(self.settings.thresholds), singly=singly)
        return self.data.contexts(program, self.brief, check)

    def examine(self, model: OpenModel, singly: int = 0) -> Examination:
        first, checked = self.read(model, singly)
        notes = self.check_label(first[0]) if model is self.original else []
        references = with_references(first, self.labels, self.brief.references)
        brief = replace(self.brief, references=references)
        first = [replace(context, brief=brief) for context in first]
        later = self._later_tiers(first[0].program, brief)
        # Other thresholds cut the same scores, which have been checked.
        tiers = [first, *(self.data.contexts(*tier, lambda run: 0)[0] for tier in later)]
        unsearched = [context for tier in tiers for context in tier if self._is_idle(context)]
        detections = self._search(tiers)
        return Examination(model, detections, unsearched, checked, self._level(first[0]), notes)

    def check_label(self, context: SearchContext) -> list[Text]:
        """`Labels.direction_notes`, for the original model's context."""
        program, run = context.program, context.examples.run
        if self.labels.column is None or len(run.outcomes) == 1:
            return []
        self.labels.require_favorable(() if quantity_of(program, run) else run.outcomes, run.frame)
        sizes = context.attribute.sizes
        against = context.on_sample(label_opposes, Reader(context), self.labels, sizes)
        return self.labels.direction_notes(against, self.editing)

    def detect(self, program: Program, run: Run, enough: Enough | None = None) -> list[Detection]:
        """For data in memory: search an edited program that is in no library's model yet.

        With `enough` it is a draft, and its gaps are searched only if no witness is that.
        """
        assert isinstance(self.data, HeldData)
        first = replace(self.brief, is_draft=enough is not None)
        tiers = [self.data.contexts_of_run(program, run, first)]
        for other, brief in self._later_tiers(program, first):
            tiers.append(self.data.contexts_of_run(other, other.run(run.frame), brief))
        return self._search(tiers, enough)

    def _later_tiers(self, program: Program, brief: Brief) -> list[tuple[Program, Brief]]:
        return [
            (self.deployment.at(program, threshold), replace(brief, threshold=threshold))
            for threshold in self.settings.thresholds[1:]
        ]

    def _is_idle(self, context: SearchContext) -> bool:
        """As for `Examination.unsearched`."""
        later = context.brief.threshold != self.brief.threshold
        return (later or context.attribute.segment is not None) and bool(context.sole_decision)

    def _search(
        self, tiers: list[list[SearchContext]], enough: Enough | None = None
    ) -> list[Detection]:
        searched = ([context for context in tier if not self._is_idle(context)] for tier in tiers)
        found = []
        for tier in filter(None, searched):
            found += self._search_tier(tier, enough)
            tier[0].examples.shared.forget()
        return found

    def _search_tier(self, contexts: list[SearchContext], enough: Enough | None) -> list[Detection]:
        each, pairs = contexts[0].each, [context for context in contexts if context.attribute.parts]
        search = partial(detect, policy=self.policy, labels=self.labels)
        single = each(search, contexts[: len(contexts) - len(pairs)])
        if enough and any(enough(witness) for found in single for witness in found.witnesses):
            return single
        single = each(with_gaps, single)
        return single + each(partial(detect_in_pair, single, self.policy, self.labels), pairs)

    def _level(self, context: SearchContext) -> Level | None:
        if self.labels.column is None:
            return None
        level = context.total(count_level, Reader(context), self.labels)
        if not level.rows:
            raise InputError(f"The label {quote(self.labels.column)} is blank in every row.")
        if self.original.parts[1:] and level.expected > _MOST_LOADING * level.actual:
            raise InputError(
                f"The price adds up to over {_MOST_LOADING} times {quote(self.labels.column)}. With "
                "times, the label is the claims' amount, in the price's units, and not their number."
            )
        return level

    def for_edits(self, original: Examination) -> "Auditor":
        """The same auditor, with what only the original model's run shows. Edits are judged by that."""
        task = original.task
        return replace(
            self,
            brief=replace(self.brief, references=original.context.brief.references),
            kept=(task.favorable,) if task.named and len(task.outcomes) > 1 else (),
            labels=self.deployment.comparable(self.labels, original.level),
        )

    def at_epsilon(self, epsilon: float) -> "Auditor":
        criteria = replace(self.brief.criteria, epsilon=epsilon)
        return replace(self, brief=replace(self.brief, criteria=criteria))


@contextmanager
def open_auditor(
    call: ModelCall,
    test: object = None,
    unread: str | None = None,
    kept: Mapping[str, Reference] = {},
) -> Iterator[Auditor]:
    """Open a call's model and data. `unread` is passed to `open_model`.

    `kept` are a baseline's references. A cluster stays connected while this is in use.
    """
    model, data, settings = call.model, call.data, call.only(Settings)
    names = attribute_names(call.protected, call.groups, bool(settings.probability_columns))
    stored = Policy() if call.policy is None or callable(call.policy) else read_policy(call.policy)
    criteria = _criteria(settings, stored)
    crossed = settings.intersections and criteria.beyond_syntax
    options = settings.only(PopulationOptions)
    who = Who(names, settings.unknown, options, crossed, settings.seed, call.groups)
    original = open_with_times(call, unread)
    label = None if settings.label is None else str(settings.label)
    labels = Labels(label, settings.exposure, settings.label_favorable, settings.favorable)
    grouping = attribute_columns(names, data, settings.encoding, call.groups)
    grouping += population_columns(options)
    offsets = [Column(settings.offset, "number")] if settings.offset else []
    others = with_missing([*grouping, *labels.columns, *offsets], missing_elsewhere(settings))
    given = {
        "model": model,
        "times": call.times,
        "data": data,
        "policy": settings.policy,
        "test": test,
    }
    paths = {role: path for role, value in given.items() for path in paths_among(value)}

    def held(table: Any) -> HeldData:
        return HeldData.of(original.load(table, others, encoding=settings.encoding), who)

    with opened(data, settings.scheduler, settings.block_rows) as stream:
        rows: Data = _streamed(stream, original, others, grouping, who) if stream else held(data)
        compared, tiers = rows.compared, max(len(settings.thresholds), 1)
        references = {
            **kept,
            **named_references(settings.reference, [*compared.attributes, *compared.pairs]),
        }
        brief = Brief(
            criteria,
            settings.favorable,
            settings.seed,
            attributes=tiers * (len(compared.attributes) + len(compared.in_segments)),
            gap_searches=tiers * len(compared.all),
            references={(name, None): reference for name, reference in references.items()},
            segments=len(compared.weighting.segments.cells) if compared.weighting.segments else 0,
            thresholds=tiers,
            threshold=settings.thresholds[0] if tiers > 1 else None,
        )
        searched = [*compared.attributes, *compared.pairs]
        policy = (
            settings.policy if callable(settings.policy) else bound_to(stored, rows.table, searched)
        )
        inputs = policy_record(settings.policy)
        yield Auditor(settings, brief, original, rows, policy, labels, paths, held, inputs)


def _criteria(settings: Settings, stored: Policy) -> Criteria:
    """An argument wins over the policy file."""

    def first(name: str, *values: float | None) -> float:
        return check_share(name, next(value for value in values if value is not None))

    return Criteria(
        epsilon=first("epsilon", settings.epsilon, stored.epsilon, EPSILON),
        delta=first("delta", settings.delta, stored.delta, DELTA),
        mode=settings.mode,
        gamma=check_share("gamma", settings.gamma),
        tau=settings.tau,
        estimator=settings.estimator,
    )


def _streamed(
    stream: Stream, model: OpenModel, others: Sequence[Column], grouping: Sequence[Column], who: Who
) -> StreamedData:
    """`others` are the columns beside the model's, and `grouping` those that say who a row is."""
    model.meet(stream.header)
    table, summarised = survey(
        stream, [*model.columns, *others], partial(model.load, others=others)
    )
    # Reading the specimen can settle what the model's columns hold.
    columns, wanted = [*model.columns, *others], {column.name for column in grouping}
    total = partial(stream.of_tables, [column for column in columns if column.name in wanted])
    counted = zip(who.names, total(count_groups, who.names, who.unknown, who.groups), strict=True)
    known = [
        read_population(name, table, unknown=who.unknown, counted=counts, groups=who.groups)
        for name, counts in counted
    ]
    compared = compared_in(known, table, total, who)
    return StreamedData(table, compared, stream, columns, summarised, who)

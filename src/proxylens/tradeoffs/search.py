"""The candidates: columns removed, models trained again, penalised refits, and the user's own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from inspect import isfunction
from itertools import islice

import numpy as np

from proxylens.edits.conclusion import each_finding_alone
from proxylens.edits.controlled import controlled
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Reviser, repaired
from proxylens.edits.promises import Promises, has_movable_level
from proxylens.edits.retrain import retrained
from proxylens.edits.start import Start, require_same
from proxylens.errors import InputError, listing
from proxylens.formats import OpenModel
from proxylens.formats.opened.product import open_with_times
from proxylens.gaps.screen import screen_of
from proxylens.groups.membership import Membership
from proxylens.options import AlternativesCall
from proxylens.program import Program, ScoredRun, Scorer
from proxylens.proxies.auditor import Auditor, Examination, open_auditor
from proxylens.proxies.conclusion import ranked_findings
from proxylens.tradeoffs.choice import Chooser, Contender, Failed, ModelRows
from proxylens.tradeoffs.path import dials_of, path_from

_ALONE, _DRIVERS = 3, 2
_PATH_ROWS = 40_000
_HALVINGS = 6
_AIM_OVER = 0.01
"""A path aims this far over the ratio. The rows that it was fitted on flatter it by about as much."""
Made = Iterator[Contender | Failed]


class ModelSearch:
    """All on the rows at hand. Numbers are fitted on the goal's rows, and the chooser ends a path."""

    def __init__(
        self, start: Start, goal: Goal, chooser: Chooser, given: AlternativesCall, ratio: float
    ) -> None:
        self._start = replace(start, auditor=start.hand_auditor, on_all=start.at_hand)
        self._goal, self._chooser, self._given, self._ratio = goal, chooser, given, ratio
        self._reviser, self._original = Reviser(self._start, goal), start.at_hand
        self._whole = start.on_all

    def candidates(self) -> Made:
        """Each is judged before the next is made. Drivers cost most to remove, and so come last."""
        original = _audited("original", self._original)
        yield original
        found = [finding.columns for finding in ranked_findings(self._original, "witness")]
        alone = each_finding_alone(self._start, self._reviser) if len(set(found)) > 1 else ()
        for number, (_, program) in enumerate(islice(alone, _ALONE), 1):
            yield from self._edited(f"finding-{number}", original, program, blind=True)
        if edit := controlled(self._original, self._goal, self._start.auditor.labels):
            assert isinstance(original.run, ScoredRun)
            yield from self._edited(
                "controlled", original, self._reviser.promised(edit, original.run)
            )
        yield from self._along_path("refit", original)
        end = repaired(self._start, self._goal).at_hand
        end = self._original if end.context.sole_decision else end
        repair = _audited("repair", end)
        if end is not self._original:
            yield repair
            yield from self._along_path("repair-refit", repair)
        gone = sorted({column for columns in found for column in columns})
        if gone or self._given.train:
            yield self._retrained("retrain", gone)
        for name, model in (self._given.challengers or {}).items():
            yield from self._challenger(name, model)
        drivers, used = _drivers(end, self._start), end.program.used_columns(end.run)
        gone = [name for name in original.program.used_columns(original.run) if name not in used]
        for count in range(1, min(len(drivers), _DRIVERS) + 1):
            if self._chooser.chosen().qualifies:
                return
            without = self._reviser.without(end.detections[0], drivers[:count])
            yield from self._edited(f"drivers-{count}", repair, without, blind=True)
            yield self._retrained(f"retrain-drivers-{count}", [*gone, *drivers[:count]])

    def _edited(
        self, name: str, base: Contender, edit: Program | None, blind: bool = False
    ) -> Made:
        """An edit of the program of `base`, written back. It is not listed if it decides alike for all."""
        if edit is None:
            return
        try:
            candidate = _written_back(self._start.auditor, base._replace(name=name), edit)
            self._reviser.check(candidate.program)
        except InputError as error:
            yield Failed(name, error)
        else:
            if np.ptp(candidate.run.decisions):
                yield candidate._replace(blind=blind, examination=None)

    def _retrained(self, name: str, without: Sequence[str]) -> Contender | Failed:
        try:
            model = retrained(self._original, self._goal, without, self._given.train)
            candidate = self._levelled(self._start.auditor, name, model)
            return candidate._replace(blind=self._given.train is None)
        except InputError as error:
            return Failed(name, error)

    def _challenger(self, name: str, model: object, features: Sequence[str] = ()) -> Made:
        """It reads its own columns of the same rows.

        If it names none, it gets the original's; and a function that fails on those, all but the label.
        """
        given, columns = self._given, list[str]()
        try:
            first, times = model if isinstance(model, tuple) and len(model) == 2 else (model, None)
            call = replace(given, model=first, times=times, features=None, categories=None)
            try:
                opened = open_with_times(call)
            except InputError:
                inputs = given.features or [column.name for column in self._original.model.columns]
                call = replace(call, features=features or inputs, categories=given.categories)
                opened = open_with_times(call)
            if given.label in (columns := [column.name for column in opened.columns]):
                raise InputError("It reads the label, which is not known when a decision is made.")
            with open_auditor(call) as whole:
                whole = replace(whole, brief=self._start.auditor.brief)
                at_hand = replace(whole, data=whole.data.at_hand(given.sample, self._whole.context))
                test = None if given.test is None else whole.other_table(given.test).table.frame
                candidate = self._levelled(at_hand, name, whole.original)
                yield candidate._replace(inputs=ModelRows(whole, at_hand, test))
        except InputError as error:
            if features or not isfunction(model):
                yield Failed(name, error, columns)
            else:
                header = self._start.auditor.data.table.header
                unlabelled = [title for title in header if title != given.label]
                yield from self._challenger(name, model, unlabelled)

    def _levelled(self, auditor: Auditor, name: str, model: OpenModel) -> Contender:
        """A model from elsewhere, with its level moved to the original's volume if it has one to move."""
        candidate, goal = _read(auditor, name, model), self._goal
        program, run = candidate.program, candidate.run
        if run.outcomes != goal.original.outcomes:
            theirs, ours = (listing(model.outcomes) or "amounts" for model in (run, goal.original))
            raise InputError(f"It gives {theirs}, where the original gives {ours}.")
        if not has_movable_level(program):
            return candidate
        assert isinstance(program, Scorer) and isinstance(run, ScoredRun)
        if program.quantity and goal.quantity and program.quantity.link != goal.quantity.link:
            return candidate
        return _written_back(auditor, candidate, Promises(program, goal, True).kept(program, run))

    def _shares(self, rows: np.ndarray) -> np.ndarray:
        """Shape (rows, groups), over every population's groups that are not small."""
        populations = (found.context.examples.population for found in self._original.detections)
        by_attribute = [
            Membership.of(population.among(rows)).shares()[:, population.large]
            for population in populations
            if not population.parts and population.name not in self._start.permitted
        ]
        shares = np.hstack(by_attribute)
        return shares[:, shares.any(axis=0)]

    def _along_path(self, name: str, base: Contender) -> Made:
        """The point at which the ratio is reached, or else comes nearest; and the one halfway there."""
        program, run, rows = base.program, base.run, self._goal.everyone
        assert isinstance(program, Scorer) and isinstance(run, ScoredRun)
        rows = rows[:: 1 + len(rows) // _PATH_ROWS]
        start, aim = self._chooser.choice_ratio(program, run), self._ratio + _AIM_OVER
        if start >= self._ratio or (dials := dials_of(program, run, rows)) is None:
            return

        def model_at(change: np.ndarray) -> Scorer:
            return self._reviser.promised(dials.turned(change), run)

        def ratio_at(change: np.ndarray) -> float:
            model = model_at(change)
            ratio = self._chooser.choice_ratio(model, model.run_alike(run))
            return float(np.nan_to_num(ratio))

        points, ratios = [np.zeros(dials.matrix.shape[1])], [start]
        for change in path_from(
            program, run, dials, self._goal, rows, self._shares(rows), self._original.task
        ):
            points.append(change)
            ratios.append(ratio_at(change))
            if ratios[-1] >= aim:
                points[-1] = _first_to_reach(aim, ratio_at, *points[-2:])
                break
        best = int(np.argmax(ratios))
        for point, ending in ((best // 2, "-half"), (best, "")):
            if point:
                yield from self._edited(name + ending, base, model_at(points[point]))


def _first_to_reach(
    aim: float, ratio_at: Callable[[np.ndarray], float], short: np.ndarray, past: np.ndarray
) -> np.ndarray:
    """By halving the line from a point that falls short of the aim to one that is past it."""
    for _ in range(_HALVINGS):
        middle = (short + past) / 2
        short, past = (short, middle) if ratio_at(middle) >= aim else (middle, past)
    return past


def _audited(name: str, examined: Examination) -> Contender:
    return Contender(name, examined.model, examined.program, examined.run, True, examined)


def _read(auditor: Auditor, name: str, model: OpenModel) -> Contender:
    """Its check against its library waits for its audit."""
    program = auditor.deployed(model.program(auditor.data.lineage(model)))
    context = auditor.data.contexts(program, auditor.brief, lambda run: 0)[0][0]
    return Contender(name, model, context.program, context.examples.run)


def _written_back(auditor: Auditor, base: Contender, edit: Program) -> Contender:
    """A copy of the model of `base` that computes `edit`, read afresh."""
    assert isinstance(edit, Scorer) and isinstance(base.run, ScoredRun)
    edited = edit.run(base.run.frame, base.run.features)
    model = base.model.export(edit, edited)
    if isinstance(model, Program) and not isinstance(base.model.model, Program):
        raise InputError(f"A {base.model.kind} cannot hold it, so nobody could deploy it.")
    candidate = _read(auditor, base.name, base.model.reopen(model))
    require_same(edited, candidate.run, base.model.fitting.slack)
    return candidate


def _drivers(examination: Examination, start: Start) -> list[str]:
    """The columns that are not accepted and widen a group's gap, those that carry most first."""
    carried: dict[str, float] = {}
    for detection in examination.detections:
        assert detection.gaps is not None
        if detection.context.attribute.name in start.permitted:
            continue
        context, study = detection.context, detection.gaps.study
        standings = screen_of(context, context.task.target, start.auditor.labels).standings
        for group, gap in study.gaps.items():
            sign = np.sign(standings[context.reference].value - standings[group].value)
            for name in sorted(gap.drivers - detection.judge.accepted_columns):
                amount = sign * study.effects[name].carried(group, context.reference).value
                carried[name] = max(carried.get(name, 0.0), amount)
    return sorted((name for name in carried if carried[name] > 0), key=lambda name: -carried[name])

"""The candidates: columns removed, and penalised refits. Each is written back and audited."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proxylens.edits.controlled import controlled
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Reviser, repaired
from proxylens.edits.start import Start, written_back
from proxylens.groups.membership import Membership
from proxylens.program import Cutoff, Program, ScoredRun, Scorer
from proxylens.proxies.auditor import Examination
from proxylens.proxies.conclusion import ranked_findings
from proxylens.tradeoffs.judging import Judged
from proxylens.tradeoffs.path import PenalisedPath, dials_of

_ALONE, _DRIVERS = 3, 2
_PATH_ROWS = 40_000
_HALVINGS = 6
_AIM_OVER = 0.005
"""A path aims this far over the ratio, so that writing the model back does not take it under."""


class Tried(NamedTuple):
    name: str
    removed: tuple[str, ...]
    """The columns that the original reads and this model does not."""
    examination: Examination


class ModelSearch:
    """All on the rows at hand. Numbers are fitted on the goal's rows, and a path ends by `choosing`."""

    def __init__(self, start: Start, goal: Goal, choosing: Judged, ratio: float) -> None:
        self._start = replace(start, auditor=start.hand_auditor, on_all=start.at_hand)
        self._goal, self._choosing, self._ratio = goal, choosing, ratio
        self._reviser, self._original = Reviser(self._start, goal), start.at_hand

    def candidates(self, enough: Callable[[], bool]) -> Iterator[Tried]:
        """Drivers cost most to remove, and are tried only until the models so far are `enough`."""
        original = self._original
        yield self._tried("original", original)
        found = _found_columns(original)
        for number, columns in enumerate(found[:_ALONE] if len(found) > 1 else (), 1):
            yield from self._written(
                f"finding-{number}",
                original,
                self._reviser.without(original.detections[0], columns),
            )
        yield from self._written("controlled", original, self._controlled())
        yield from self._along_path("refit", original)
        end = repaired(self._start, self._goal)
        if end.at_hand.context.sole_decision:
            return
        if end.edits:
            yield self._tried("repair", end.at_hand)
            yield from self._along_path("repair-refit", end.at_hand)
        drivers = _drivers(end.at_hand)
        for count in range(1, min(len(drivers), _DRIVERS) + 1):
            if enough():
                return
            program = self._reviser.without(end.at_hand.detections[0], drivers[:count])
            yield from self._written(f"drivers-{count}", end.at_hand, program)

    def _tried(self, name: str, examination: Examination) -> Tried:
        before, after = (
            model.program.used_columns(model.run) for model in (self._original, examination)
        )
        return Tried(name, tuple(column for column in before if column not in after), examination)

    def _written(self, name: str, base: Examination, program: Program | None) -> Iterator[Tried]:
        """`program` is an edit of `base`. Gives nothing if it is missing or decides alike for everyone."""
        if program is None:
            return
        run = program.run(self._original.run.frame)
        if run.decisions.min() < run.decisions.max():
            examination = written_back(self._start.auditor, base.model, program, run)
            self._reviser.check(examination.program)
            yield self._tried(name, examination)

    def _shares(self, rows: np.ndarray) -> np.ndarray:
        """Shape (rows, groups), over every population's groups that are not small."""
        populations = (found.context.examples.population for found in self._original.detections)
        by_attribute = [
            Membership.of(population.among(rows)).shares()[:, population.large]
            for population in populations
            if not population.parts
        ]
        shares = np.hstack(by_attribute)
        return shares[:, shares.any(axis=0)]

    def _controlled(self) -> Program | None:
        program, run = (
            controlled(self._original, self._goal, self._start.auditor.labels),
            self._original.run,
        )
        assert isinstance(run, ScoredRun)
        return None if program is None else self._reviser.promised(program, run)

    def _along_path(self, name: str, base: Examination) -> Iterator[Tried]:
        """The point at which the ratio is reached, or else comes nearest; and the one halfway there."""
        program, run, fit = base.program, base.run, self._goal.everyone
        assert isinstance(program, Scorer) and isinstance(run, ScoredRun)
        assert isinstance(program.head, Cutoff)
        fit = fit[:: 1 + len(fit) // _PATH_ROWS]
        rows, count = np.concatenate([fit, self._choosing.rows]), len(fit)
        if (dials := dials_of(program, run, rows)) is None:
            return
        scores, target = run.raw[rows, 0], base.task.target
        is_log_odds = program.head.link == "logit"
        slope = program.head.slope if is_log_odds else 2 / (float(scores.std()) or 1.0)
        slope = slope if target else -slope
        centre = 0.0 if is_log_odds else program.head.score
        scores, original = (
            slope * (raw - centre) for raw in (scores, self._original.run.scores[fit])
        )
        volume = float((self._goal.original.decisions[fit] == target).mean())

        def ratio_at(change: np.ndarray) -> float:
            moved = scores + dials.matrix @ change
            cut = np.quantile(moved[:count], 1 - volume)
            return float(np.nan_to_num(self._choosing.lowest_ratio(moved[count:] >= cut)))

        path = PenalisedPath(
            dials.matrix[:count], dials.ridge, scores[:count], original, self._shares(fit), volume
        )
        points, aim = [np.zeros(dials.matrix.shape[1])], self._ratio + _AIM_OVER
        ratios = [ratio_at(points[0])]
        for change in path.points() if ratios[0] < self._ratio else ():
            if ratio_at(change) >= aim:
                low = points[-1]
                for _ in range(_HALVINGS):
                    middle = (low + change) / 2
                    low, change = (low, middle) if ratio_at(middle) >= aim else (middle, change)
            points, ratios = [*points, change], [*ratios, ratio_at(change)]
            if ratios[-1] >= aim:
                break
        best = int(np.argmax(ratios))
        for point, ending in ((best // 2, "-half"), (best, "")):
            if point:
                turned = self._reviser.promised(dials.turned(points[point] / slope), run)
                yield from self._written(name + ending, base, turned)


def _found_columns(examination: Examination) -> Sequence[tuple[str, ...]]:
    """Those of each finding, the one that carries most first."""
    return list(
        dict.fromkeys(finding.columns for finding in ranked_findings(examination, "witness"))
    )


def _drivers(examination: Examination) -> list[str]:
    """The columns that are not accepted and widen a group's gap, those that carry most first."""
    carried: dict[str, float] = {}
    for detection in examination.detections:
        assert detection.gaps is not None
        context, study = detection.context, detection.gaps.study
        rates = context.totals.decided[:, context.task.target] / context.attribute.sizes.clip(1)
        for group, gap in study.gaps.items():
            sign = np.sign(rates[context.reference] - rates[group])
            for name in sorted(gap.drivers - detection.judge.accepted_columns):
                amount = sign * study.effects[name].carried(group, context.reference).value
                carried[name] = max(carried.get(name, 0.0), amount)
    return sorted((name for name in carried if carried[name] > 0), key=lambda name: -carried[name])

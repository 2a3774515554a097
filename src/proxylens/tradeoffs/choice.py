"""Judging every candidate alike, and choosing one. An audit is slow, so it waits until it can matter."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.edits.costs import CostRows, Figures, top_chances
from proxylens.edits.result import NewModel
from proxylens.edits.start import ROWS_CHECKED_SINGLY, Start
from proxylens.errors import InputError
from proxylens.formats import OpenModel
from proxylens.groups.attribute import SMALL_GROUP, is_large
from proxylens.measures.context import SearchContext
from proxylens.program import Program, Run
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.proxies.by_group import floors_of
from proxylens.proxies.data.held import HeldData
from proxylens.proxies.findings import clusters
from proxylens.results.impact import floor_sentences
from proxylens.results.repair import AlternativesSettings, ModelRatio, SwapSet, TriedModel
from proxylens.text import Text, Unmarked, column_name, public, say, total_figure
from proxylens.tradeoffs import judging
from proxylens.words import amount, percent

_OTHER_VOLUMES = (0.7, 1.3)
_SAME_VOLUME = 0.1
_SHORTFALL = 0.05
"""How far under the ratio a model may be on the reported rows, and still have reached it."""


class ModelRows(NamedTuple):
    """The rows with the columns that a model reads, which for a challenger are its own."""

    whole: Auditor
    at_hand: Auditor
    test: pd.DataFrame | None

    def contexts(self, program: Program, run: Run) -> list[SearchContext]:
        """Those of a program's run on the rows at hand."""
        assert isinstance(self.at_hand.data, HeldData)
        return self.at_hand.data.contexts_of_run(program, run, self.at_hand.brief)


class Contender(NamedTuple):
    """A model as its library holds it, with its program and that program's run on the rows at hand."""

    name: str
    model: OpenModel
    program: Program
    run: Run
    blind: bool = False
    """Whether it only lacks columns. It was never shown the groups, so it cannot compensate."""
    examination: Examination | None = None
    """If it has been audited already."""
    inputs: ModelRows | None = None
    """For a challenger."""


class Failed(NamedTuple):
    """A candidate that could not be made. Its `error` may name any of the `columns`."""

    name: str
    error: InputError
    columns: Collection[str] = ()


@dataclass
class _Entry:
    row: TriedModel
    candidate: Contender | None = None
    lift: float = -inf
    """On the rows that choose."""
    ratios: Sequence[ModelRatio] = ()
    swaps: Sequence[SwapSet] = ()
    audited: NewModel | None = None


class Chooser:
    """Keeps each candidate's figures, and not its audit, which is large."""

    def __init__(
        self, start: Start, choosing: CostRows, reporting: CostRows, settings: AlternativesSettings
    ) -> None:
        """Raises if either set of rows is too small to judge a model on."""
        if isnan(choosing.original.lift) or len(choosing.rows) < 2 * SMALL_GROUP:
            raise InputError(
                f"The {len(choosing.rows):,} rows that choose a model need labels that differ, and two "
                f"groups with {SMALL_GROUP} rows each. Give more rows."
            )
        limited = settings.max_loss not in (None, 1) and isnan(
            choosing.lift_lost(choosing.original)
        )
        if limited or not (reporting.original.lift > 0 or settings.max_loss == 1):
            raise InputError(
                "No cost can be measured: on the rows that choose a model or report on it, the original "
                "predicts no better than chance. See to their labels, or give --max-loss 1."
            )
        self._start, self._settings = start, settings
        self._choosing, self._reporting = choosing, reporting
        self._everyone = replace(choosing, rows=np.flatnonzero(choosing.goal.weights))
        test = reporting.goal.original.frame if settings.test else None
        self._inputs = ModelRows(start.auditor, start.hand_auditor, test)
        self._original = self._goals(judging.on_all_rows(choosing.contexts, start.auditor.labels))
        """On the rows at hand, as the audits of the candidates are."""
        self.entries: dict[str, _Entry] = {}

    def _goals(self, tables: judging.Tables) -> judging.Tables:
        return {whose: tables[whose] for whose in tables if whose[0] not in self._start.permitted}

    def choice_ratio(self, program: Program, run: Run) -> float:
        """An edit's lowest ratio, as far as the rows at hand show it. `run` is on those."""
        contexts = self._inputs.contexts(program, run)
        whole = self._goals(judging.on_all_rows(contexts, self._start.auditor.labels))
        given = run.decisions[self._choosing.rows]
        given = given == contexts[0].task.target if run.outcomes else given
        return judging.for_choice(
            judging.on_rows(self._choosing, given, _by_means(contexts)), whole
        )

    def add(self, candidate: Contender | Failed) -> None:
        """Measure a candidate, or list it with the reason why that cannot be done."""
        if isinstance(candidate, Failed):
            known = [*candidate.columns, *self._start.hand_auditor.data.table.header]
            reason = _without_values(str(candidate.error), known)
            self.entries[candidate.name] = _Entry(TriedModel(name=candidate.name, reason=reason))
            return
        try:
            self.entries[candidate.name] = entry = self._measured(candidate)
            if candidate.examination or candidate.inputs:
                self.audit(entry)
        except InputError as error:
            if candidate.name == "original":
                raise
            self.add(Failed(candidate.name, error, list(candidate.run.frame)))

    def _measured(self, candidate: Contender) -> _Entry:
        """All that can be told of it without an audit."""
        name, program, run = candidate.name, candidate.program, candidate.run
        inputs, labels = candidate.inputs or self._inputs, self._start.auditor.labels
        rows = self._reporting
        contexts = inputs.contexts(program, run)
        whole = at_hand = judging.on_all_rows(contexts, labels)
        if not self._start.in_memory:
            contexts = inputs.whole.data.contexts(program, inputs.whole.brief, lambda run: 0)[0]
            whole = judging.on_all_rows(contexts, labels)
        choice, by_means = self._choosing.figures(program, run), _by_means(contexts)
        shown = rows.figures(program, run if inputs.test is None else program.run(inputs.test))
        held_out = judging.on_rows(rows, shown.given[0], by_means)
        harm = judging.harm(at_hand, self._original, self._start.auditor.settings.tau)
        used, original, goals = program.used_columns(run), self._start.at_hand, self._goals(whole)
        row = TriedModel(
            name=name,
            challenger=candidate.inputs is not None,
            columns_removed=tuple(sorted({*original.program.used_columns(original.run)} - {*used})),
            lift_lost=rows.lift_lost(shown),
            ratio=(ratio := judging.lowest(held_out, goals)),
            confirmed=ratio >= self._settings.ratio - _SHORTFALL,
            choice_lift_lost=self._choosing.lift_lost(choice),
            choice_ratio=judging.for_choice(
                judging.on_rows(self._choosing, choice.given[0], by_means), goals
            ),
            harms=harm is not None,
            reason=self._other_volume(run) or harm,
            **vars(rows.change(shown)),
        )
        if run.outcomes:
            row = replace(row, choice_auc=choice.ranking[0])
            row = self._of_classifier(row, shown, self._everyone.figures(program, run))
        else:
            row = replace(row, loss=shown.fit[0])
        ratios = judging.ratios_of(name, held_out, whole)
        swaps = list(rows.swaps(name, shown))
        return _Entry(self._ruled(row), candidate, choice.lift, ratios, swaps)

    def _of_classifier(self, row: TriedModel, shown: Figures, overall: Figures) -> TriedModel:
        """With the figures that a regression lacks. Those `overall` are of all the rows at hand."""
        rows = self._reporting

        def ratio_at(times: float) -> float:
            held_out = _at_volume(rows, shown, times)
            whole = _at_volume(self._everyone, overall, times)
            ratios = judging.ratios_of(row.name, held_out, whole)
            counted = judging.lowest_by_group(ratios, self._goals(whole))
            large = (ratio for group, ratio in counted if is_large(group.effective_n))
            return min(large, default=nan)

        lower, higher = map(ratio_at, _OTHER_VOLUMES)
        return replace(
            row,
            auc=shown.ranking[0],
            approval_rate=shown.volume[0],
            bad_rate=rows.bad_rate(shown),
            ratio_at_lower_volume=lower,
            ratio_at_higher_volume=higher,
        )

    def _other_volume(self, run: Run) -> Text | None:
        """In words, if it is no like-for-like model, as when many rows tie at a small tree's cut-off."""
        goal, target = self._choosing.goal, self._start.at_hand.task.target
        given = [
            model.decisions == target if run.outcomes else model.decisions
            for model in (run, goal.original)
        ]
        now, then = (np.average(values, weights=goal.weights * goal.exposure) for values in given)
        if abs(now - then) <= _SAME_VOLUME * np.abs(given[1]).mean():
            return None
        subject, words = (say("approval rate"), percent) if run.outcomes else (say("mean"), amount)
        return say(
            "It is not like for like: its {} is {}, and the original's is {}.",
            subject,
            total_figure(words(now)),
            total_figure(words(then)),
        )

    def _ruled(self, row: TriedModel) -> TriedModel:
        """With whether it may be chosen, and whether it then reaches the ratio."""
        settings = self._settings
        auc_lost = self._choosing.original.ranking[0] - row.choice_auc
        too_costly = settings.max_auc_loss is not None and auc_lost > settings.max_auc_loss
        too_costly |= (
            settings.max_loss not in (None, 1) and row.choice_lift_lost > settings.max_loss
        )
        allowed = not (row.reason or too_costly)
        return replace(
            row, allowed=allowed, qualifies=allowed and row.choice_ratio >= settings.ratio
        )

    def audit(self, entry: _Entry) -> NewModel:
        """Check the model against its library and search it, once. Its row then says what was found."""
        if entry.audited:
            return entry.audited
        candidate, original = entry.candidate, self._start.at_hand
        assert candidate is not None
        auditor = (candidate.inputs or self._inputs).at_hand
        examined = candidate.examination or auditor.examine(candidate.model, ROWS_CHECKED_SINGLY)
        veto = None if candidate.blind else judging.compensation(examined, original, self._original)
        known = _breaches(self._start.hand_auditor, original)
        breach = next((text for text in _breaches(auditor, examined) if text not in known), None)
        row = replace(
            entry.row,
            findings=sum(
                len(clusters(found.candidates, "witness")) for found in examined.detections
            ),
            compensates=veto is not None,
            reason=breach or veto or entry.row.reason,
        )
        entry.row = self._ruled(row)
        entry.audited = NewModel.of(self._start, examined, examined is original, auditor)
        entry.candidate = candidate._replace(examination=None)
        return entry.audited

    def chosen(self) -> TriedModel:
        """The best that qualifies, or else the nearest that is allowed, as the original always is.

        One that the reported rows bear out comes first, and then one with no finding. Whatever
        reaches the ratio and could come before the chosen one has been audited too.
        """
        entries = sorted(
            self.entries.values(), key=lambda entry: (not entry.row.confirmed, -entry.lift)
        )
        for entry in entries:
            reaches = entry.row.choice_ratio >= self._settings.ratio and self._survives(entry)
            if reaches and entry.row.confirmed and not entry.row.findings:
                return entry.row
        if qualifying := [entry.row for entry in entries if entry.row.qualifies]:
            return min(qualifying, key=lambda row: (not row.confirmed, bool(row.findings)))
        entries.sort(key=lambda entry: -np.nan_to_num(entry.row.choice_ratio))
        return next(entry.row for entry in entries if entry.row.allowed and self._survives(entry))

    def _survives(self, entry: _Entry) -> bool:
        """Whether it is allowed once it has been audited."""
        try:
            self.audit(entry)
        except InputError as error:
            self.add(Failed(entry.row.name, error))
            entry.row = self.entries[entry.row.name].row
        return entry.row.allowed


def _at_volume(rows: CostRows, model: Figures, times: float) -> judging.Tables:
    """How the groups would fare if a classifier approved so many times as many."""
    assert model.scores is not None
    chances = top_chances(model.scores, rows.weights, times * model.volume[0] * rows.weights.sum())
    return judging.on_rows(rows, chances >= 0.5, by_means=False)


def _by_means(contexts: Sequence[SearchContext]) -> bool:
    return contexts[0].task.regression and bool(contexts[0].totals.span[0] > 0)


def _breaches(auditor: Auditor, examined: Examination) -> list[Text]:
    """The columns of a protected attribute that it reads, and the floors that it breaks."""
    pieces = (candidate for found in examined.detections for candidate in found.candidates)
    read = {name for candidate in pieces if candidate.direct for name in candidate.piece.columns}
    return [
        say("It reads {}, which the original does not.", column_name(name)) for name in sorted(read)
    ] + floor_sentences(floors_of(auditor, examined)[0], "broken")


def _without_values(message: str, columns: Collection[str]) -> Text:
    """An error may quote a row's value. A report shows what is in quotes only if it names a column."""

    def marked(piece: str) -> Text:
        return column_name(piece[1:-1], piece) if piece[1:-1] in columns else Unmarked(piece)

    pieces = re.split(r"""((?<!\w)(?:"[^"]*"|'[^']*'|\[.*\]))""", message)
    return Text(*(marked(piece) if i % 2 else public(piece) for i, piece in enumerate(pieces)))

"""The gap table, and the failing ratios that nobody has judged."""

from dataclasses import dataclass, replace
from math import nan

from proxylens.errors import quote
from proxylens.gaps.screen import Failure, groups_of, screened, selection_of, yardstick_of
from proxylens.gaps.study import Gaps
from proxylens.gaps.worth import Worth, worth_of
from proxylens.measures.labels import Labels
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import clusters
from proxylens.results.audit import GapRow, GapStatus, UnjudgedRatio
from proxylens.results.record import scope_text
from proxylens.text import Label, Text, column_names, joined, public, run_on, say
from proxylens.words import group_name, tau_text

_NEGLIGIBLE = 0.02
"""A column that carries less of a failing gap is not named as a driver."""
_FAR_APART = 0.15
"""In deviations of the score."""
_NAMED = 5


@dataclass(frozen=True)
class Unjudged:
    """A failing ratio that accepted columns do not account for."""

    failure: Failure
    outcome: Label
    drivers: list[str]


class GapReport:
    """What one attribute's gaps mean for its audit."""

    def __init__(self, detection: Detection, labels: Labels) -> None:
        assert detection.gaps is not None
        self._detection, self._labels, self._context = detection, labels, detection.context
        self._gaps: Gaps = detection.gaps
        self._witnesses, self._accepted = (
            set().union(*(one.columns for one in clusters(detection.candidates, status)))
            for status in ("witness", "accepted")
        )
        self._accepted |= detection.judge.accepted_columns & self._gaps.study.effects.keys()
        self._is_pair = bool(self._context.attribute.parts)
        self.too_small: list[Text] = []
        """The groups whose ratio passes, but which have too few rows to show that it does not fail."""
        self.unjudged = [
            one for outcome in self._screened_outcomes() for one in self._screen(outcome)
        ]

    def _screened_outcomes(self) -> list[int]:
        """If nobody said which of two outcomes is the favorable one, either may be."""
        task = self._context.task
        if task.regression or self._is_pair or not self._context.criteria.beyond_syntax:
            return []
        return [1, 0] if len(task.outcomes) == 2 and not task.named else [task.target]

    def _screen(self, outcome: int) -> list[Unjudged]:
        """The ratios of this outcome that still fail once the accepted columns are taken out."""
        context, attribute = self._context, self._context.attribute
        selection, yardstick = selection_of(context, outcome), yardstick_of(context)
        sign = 1 if outcome == context.task.target else -1
        screen = screened(groups_of(context), selection, yardstick)
        self.too_small += [
            Text(group_name(attribute.name, attribute.labels[group]), scope_text(context.scope))
            for group in screen.too_small
        ]
        failures = screen.failures
        if failures and not self._witnesses:
            self._ask_about({name for one in failures for name in self._drivers(one, sign)})
        if failures and self._accepted:
            swapped = self._gaps.effect(sorted(self._accepted))
            # Other groups' rates move too, so each failure is tried again against its own reference.
            yardstick = replace(yardstick, named=failures[0].reference)
            again = screened(groups_of(context), selection, yardstick, swapped, sign).failures
            failures = [one for one in failures if one.group in {other.group for other in again}]
        outcome_name = context.task.outcomes[outcome]
        return [Unjudged(one, outcome_name, self._drivers(one, sign)) for one in failures]

    def _drivers(self, failure: Failure, sign: int) -> list[str]:
        """The columns that are not accepted and carry a part of this gap, those with most first."""
        carried = {
            name: sign * effect.carried(failure.group, failure.reference).value
            for name, effect in self._gaps.study.effects.items()
            if name not in self._accepted
        }
        ordered = sorted(carried, key=lambda name: -carried[name])
        return [name for name in ordered if carried[name] >= _NEGLIGIBLE * failure.gap]

    def _ask_about(self, drivers: set[str]) -> None:
        """A policy can accept a driver as it would a witness: by its column, its id or a function."""
        for candidate in self._detection.candidates:
            piece = candidate.piece
            asked = piece.kind == "column" and piece.columns[0] in drivers | self._accepted
            if asked and self._detection.judge.excuse(candidate):
                self._accepted.add(piece.columns[0])

    def reason(self, unjudged: Unjudged) -> Text:
        """Why the audit is inconclusive, and what to do about it."""
        failure, context, attribute = unjudged.failure, self._context, self._context.attribute
        tau = tau_text(context.criteria.tau)
        if attribute.people[[failure.group, failure.reference]].min() < FEWEST_PEOPLE:
            sentences = [say("a ratio with a group too small to name is under {}.", tau)]
        else:
            claim = say(
                "the rate of {outcome} for {group} {verb} under {tau} of that for {reference}{scope}.",
                outcome=public(quote(unjudged.outcome)),
                group=group_name(attribute.name, attribute.labels[failure.group]),
                verb=say("may be") if failure.doubt else say("is"),
                tau=tau,
                reference=group_name(attribute.name, attribute.labels[failure.reference]),
                scope=scope_text(context.scope),
            )
            sentences = [claim, failure.doubt] if failure.doubt else [claim]
        if unjudged.drivers:
            sentences.append(
                say(
                    "The gap is carried by {}. Accept in the policy those that are justified.",
                    column_names(unjudged.drivers, _NAMED),
                )
            )
        else:
            sentences.append(say("No one column carries it."))
        if not context.task.named:
            sentences.append(say("If that outcome is not the favorable one, say which is."))
        return say("No proxy was confirmed, but {}", run_on(sentences))

    def unjudged_rows(self) -> list[UnjudgedRatio]:
        attribute = self._context.attribute
        return [
            UnjudgedRatio(
                protected=attribute.name,
                group=attribute.labels[unjudged.failure.group],
                reference=attribute.labels[unjudged.failure.reference],
                outcome=unjudged.outcome,
                ratio=unjudged.failure.ratio,
                drivers=tuple(unjudged.drivers),
                scope=self._context.scope,
            )
            for unjudged in self.unjudged
        ]

    def notes(self) -> list[Text]:
        """On columns that set a group's scores apart although they change few decisions at this cut-off."""
        context, study = self._context, self._gaps.study
        apart = {
            name
            for gap in study.gaps.values()
            for name, lead, association in zip(
                study.effects, gap.score_gaps, gap.associations, strict=True
            )
            if abs(lead) >= _FAR_APART and association >= context.criteria.epsilon
        }
        names = sorted(apart - self._witnesses - self._accepted)
        if (
            not names
            or context.task.regression
            or context.is_part
            or not context.criteria.beyond_syntax
        ):
            return []
        return [
            say(
                "The scores of the groups of {} differ through {}, though few decisions do at this "
                "cut-off. If the score sets a price or meets another threshold, audit that too.",
                public(context.attribute.name),
                column_names(names, _NAMED),
            )
        ]

    def rows(self) -> list[GapRow]:
        """The larger groups first, and in each the columns that carry most. A pair needs a finding."""
        context, study = self._context, self._gaps.study
        if self._is_pair and not self._detection.candidates:
            return []
        worth: dict[str, Worth] = dict.fromkeys(study.effects, Worth(nan, nan))
        if self._labels.column is not None and study.gaps:
            arguments = list(study.effects), self._labels, context.attribute.sizes
            worth = context.on_sample(worth_of, self._gaps.panel, *arguments)
        largest_first = sorted(study.gaps, key=lambda group: -context.attribute.sizes[group])
        return [row for group in largest_first for row in self._rows_of(group, worth)]

    def _rows_of(self, group: int, worth: dict[str, Worth]) -> list[GapRow]:
        """A row for each column, in one group's gap."""
        context, study, labels = self._context, self._gaps.study, self._context.attribute.labels
        gap, rows = study.gaps[group], []
        for position, (name, effect) in enumerate(study.effects.items()):
            carried = effect.carried(group, context.reference)
            overall, within_groups = worth[name]
            estimated = effect.regressed is not None
            rows.append(
                GapRow(
                    protected=context.attribute.name,
                    group=labels[group],
                    reference=labels[context.reference],
                    column=name,
                    share=gap.shares[position],
                    carried=carried.value,
                    low=carried.low,
                    high=carried.high,
                    association=gap.associations[position],
                    status=self._status(name, group),
                    worth=overall,
                    worth_within_groups=within_groups,
                    scope=context.scope,
                    carried_regressed=effect.carried_regressed(group, context.reference)
                    if estimated
                    else None,
                )
            )
        return sorted(rows, key=lambda row: -abs(row.carried))

    def _status(self, name: str, group: int) -> GapStatus:
        """That of the finding which the column is in. Else, whether it drives this group's gap."""
        if name in self._witnesses:
            return "witness"
        if name in self._accepted:
            return "accepted"
        failing = (
            one.drivers
            for one in self.unjudged
            if group in (one.failure.group, one.failure.reference)
        )
        return "driver" if name in self._gaps.study.gaps[group].drivers.union(*failing) else "clear"


def too_small_sentences(reports: list[GapReport], tau: float) -> list[Text]:
    """For a verdict of `none_found`."""
    groups = list(dict.fromkeys(name for report in reports for name in report.too_small))
    if not groups:
        return []
    if len(groups) > 2 * _NAMED:
        groups = [*groups[:_NAMED], say("{} more", len(groups) - _NAMED)]
    return [
        say(
            "There are too few rows to rule out a ratio under {} for {}.",
            tau_text(tau),
            joined(groups),
        )
    ]

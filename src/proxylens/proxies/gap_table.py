"""The gap table, and the failing ratios that nobody has judged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from math import isnan, nan

from proxylens.comparisons.proportions import Rate
from proxylens.comparisons.segments import fails_within
from proxylens.errors import quote
from proxylens.gaps.panel import Panel
from proxylens.gaps.screen import AnyScreen, Failure, screens_of, yardstick_of
from proxylens.gaps.study import Gaps
from proxylens.gaps.worth import Worth, worth_of
from proxylens.measures.labels import Labels
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.program.model import DIRECTIONS
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import clusters
from proxylens.results.audit import GapRow, GapStatus, Measure, UnjudgedRatio
from proxylens.results.impact import StratifiedRatio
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
    measure: Measure
    drivers: list[str]


class GapReport:
    """What one search's gaps mean for its audit. For a pair, `parents` are those of its attributes."""

    def __init__(
        self, detection: Detection, labels: Labels, parents: Sequence["GapReport"] = ()
    ) -> None:
        """Settle which columns are accepted, and then which ratios still fail without them."""
        assert detection.gaps is not None
        self._detection, self._labels, self.context = detection, labels, detection.context
        self._gaps: Gaps = detection.gaps
        self._parents = parents
        self._witnesses, self._accepted = (
            set().union(*(cluster.columns for cluster in clusters(detection.candidates, status)))
            for status in ("witness", "accepted")
        )
        self._slight = {cluster.columns for cluster in clusters(detection.candidates, "slight")}
        self._used = set(self.context.program.used_columns(self.context.examples.run))
        self._accepted |= detection.judge.accepted_columns & self._used
        self._accepted.update(*(parent._accepted for parent in parents))
        if detection.judge.permissions:
            self._accepted.update(*(gap.drivers for gap in self._gaps.study.gaps.values()))
        self._credit(self._setting_apart())
        self._screens = screens_of(self.context, labels)
        self.unjudged = [
            unjudged for screen in self._screens for unjudged in self._unjudged(screen)
        ]

    @property
    def too_small(self) -> list[Text]:
        """The groups whose ratio does not fail, but which have too few rows to show that it passes."""
        attribute, scope = self.context.attribute, scope_text(self.context.scope)
        return [
            Text(group_name(attribute.name, attribute.labels[group]), scope)
            for screen in self._screens
            for group in screen.too_small()
        ]

    def doubts(self) -> Iterator[Text]:
        """On the ratios that cannot be had. A segment in which nobody is selected needs none."""
        context, name = self.context, public(self.context.attribute.name)
        for screen in self._screens if context.task.named and not context.sole_decision else ():
            rows = screen.rows
            if not context.is_part and len(rows) < len(screen.standings):
                yield say("A group of {} has no exposure, and was not compared.", name)
            is_due = not context.is_part or any(row.rate for row in rows)
            if is_due and isnan(rows[0].ratio) and (reason := rows[0].reason):
                yield say("For {}{}: {}", name, scope_text(context.scope), reason)

    def _unjudged(self, screen: AnyScreen) -> list[Unjudged]:
        """The ratios that fail, and still do once the accepted columns are taken out."""
        failures, task = screen.failures(), self.context.task
        drivers = {name for failure in failures for name in self._carriers(screen, failure)}
        self._credit(drivers)
        if failures and self._is_permitted():
            self._accepted |= drivers
            return []
        if failures and not self._witnesses:
            self._ask_about(drivers)
        if failures and self._accepted:
            still = {failure.group for failure in self._without_accepted(screen).failures()}
            failures = [failure for failure in failures if failure.group in still]
        outcome = (task.outcomes or DIRECTIONS)[screen.outcome]
        return [
            Unjudged(failure, outcome, screen.measure, self._drivers(screen, failure))
            for failure in failures
        ]

    def _is_permitted(self) -> bool:
        """Asked of a failing ratio: whether the policy accepts whatever drives it."""
        return bool(self._detection.judge.use(self._detection.judge.permissions))

    def _setting_apart(self) -> set[str]:
        """The columns that set some group apart beyond chance: alone, or with the rest of their entry."""
        study, names = self._gaps.study, set[str]()
        for gap in study.gaps.values():
            names.update(gap.drivers, compress(study.effects, gap.score_gaps))
        for report in (*self._parents, self):
            for entry in report._detection.judge.entries_for(self._used):
                columns = tuple(sorted(self._used.intersection(entry.columns)))
                if len(columns) > 1 and names.isdisjoint(columns):
                    most = self._gaps.most_carried(columns)
                    names.update(columns if most and most[1].low * most[1].high > 0 else ())
        return names

    def _credit(self, columns: set[str]) -> None:
        """The entries for these columns take effect, if only by keeping them out of a set or a gap."""
        for report in (*self._parents, self):
            report._detection.judge.use(report._detection.judge.entries_for(columns))

    def _without_accepted(self, screen: AnyScreen, closest: bool = False) -> AnyScreen:
        if not (columns := sorted(self._accepted)):
            return screen
        if closest or screen.is_near(effect := self._gaps.effect(columns)):
            arguments = self._gaps.panel, columns, self.context.attribute
            effect = self.context.on_sample(Panel.closest_effect, *arguments)
        return screen.without(effect)

    def _drivers(self, screen: AnyScreen, failure: Failure) -> list[str]:
        return [name for name in self._carriers(screen, failure) if name not in self._accepted]

    def _carriers(self, screen: AnyScreen, failure: Failure) -> list[str]:
        """The columns that carry a part of this gap, those with most first."""
        carried = {
            name: screen.change(effect).carried(failure.group, failure.other).value
            for name, effect in self._gaps.study.effects.items()
        }
        ordered = sorted(carried, key=lambda name: -carried[name])
        return [name for name in ordered if carried[name] >= _NEGLIGIBLE * abs(failure.gap)]

    def _ask_about(self, drivers: set[str]) -> None:
        """A policy can accept a driver as it would a witness: by its column, its id or a function."""
        for report in (*self._parents, self):
            for candidate in report._detection.candidates:
                piece = candidate.piece
                asked = piece.kind == "column" and piece.columns[0] in drivers
                if asked and report._detection.judge.excuse_by_name(candidate):
                    self._accepted.add(piece.columns[0])

    def add_common_ratios(
        self, rows: Sequence[StratifiedRatio], segments: Sequence["GapReport"]
    ) -> None:
        """Add the failing ratios within segments, which can fail although no one segment's does.

        `rows` are this attribute's, and `segments` its reports in each segment.
        """
        context, labels = self.context, self.context.attribute.labels
        listed = {
            report.context.attribute.labels[unjudged.failure.group]
            for report in (self, *segments)
            for unjudged in report.unjudged
        }
        for row in rows:
            fails = row.status == "found" or row.group == labels[context.reference]
            if not fails or row.group in listed or not self._screens:
                continue
            if self._is_permitted():
                return
            drivers, rates = list[str](), list[list[Rate]]()
            for report in segments:
                here, screen = report.context.attribute.labels, report._screens[0]
                if row.group in here and row.reference in here:
                    failure = screen.against(here.index(row.group), here.index(row.reference))
                    report._credit(carriers := set(report._carriers(screen, failure)))
                    report._ask_about(carriers)
                    drivers += report._drivers(screen, failure)
                    moved = report._without_accepted(screen, closest=True).standings
                    rates.append(
                        [rate for side in failure[:2] if isinstance(rate := moved[side], Rate)]
                    )
            excused = any(report._accepted for report in segments)
            if excused and not fails_within(rates, yardstick_of(context), len(labels)):
                continue
            failure = Failure(labels.index(row.group), labels.index(row.reference), row.ratio, nan)
            outcome = context.task.outcomes[context.task.target]
            self.unjudged.append(
                Unjudged(failure, outcome, "rate within segments", list(dict.fromkeys(drivers)))
            )

    def reason(self, unjudged: Unjudged) -> Text:
        """Why the audit is inconclusive, and what to do about it."""
        failure, context, attribute = unjudged.failure, self.context, self.context.attribute
        tau = tau_text(context.criteria.tau)
        if attribute.people[[failure.group, failure.other]].min() < FEWEST_PEOPLE:
            sentences = [say("a ratio with a group too small to name is under {}.", tau)]
        else:
            names = [group_name(attribute.name, attribute.labels[i]) for i in failure[:2]]
            if unjudged.measure == "mean" and unjudged.outcome == "low":
                names.reverse()
            claim = say(
                "{measure} for {group} {verb} under {tau} of that for {other}{scope}.",
                measure=_measure_text(unjudged),
                group=names[0],
                verb=say("may be") if failure.doubt else say("is"),
                tau=tau,
                other=names[1],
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
        if not context.task.named and unjudged.measure != "mean":
            sentences.append(say("If that outcome is not the favorable one, say which is."))
        return say("No proxy was confirmed, but {}", run_on(sentences))

    def unjudged_rows(self) -> list[UnjudgedRatio]:
        attribute = self.context.attribute
        return [
            UnjudgedRatio(
                protected=attribute.name,
                group=attribute.labels[unjudged.failure.group],
                reference=attribute.labels[unjudged.failure.other],
                outcome=unjudged.outcome,
                ratio=unjudged.failure.ratio,
                drivers=tuple(unjudged.drivers),
                measure=unjudged.measure,
                scope=self.context.scope,
            )
            for unjudged in self.unjudged
        ]

    def notes(self) -> list[Text]:
        """On columns that set a group's scores apart although they change few decisions at this cut-off."""
        context, study = self.context, self._gaps.study
        apart = {
            name
            for gap in study.gaps.values()
            for name, lead, association in zip(
                study.effects, gap.score_gaps, gap.associations[:, -1], strict=True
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
        """The larger groups first, and in each the columns that carry most. A pair must matter."""
        context, study = self.context, self._gaps.study
        if self._parents and not (self._detection.candidates or self._decides):
            return []
        worth: dict[str, Worth] = dict.fromkeys(study.effects, Worth(nan, nan))
        if self._labels.column is not None and study.gaps:
            arguments = list(study.effects), self._labels, context.attribute.sizes
            worth = context.on_sample(worth_of, self._gaps.panel, *arguments)
        largest_first = sorted(study.gaps, key=lambda group: -context.attribute.sizes[group])
        return [row for group in largest_first for row in self._rows_of(group, worth)]

    @property
    def _decides(self) -> bool:
        """For a pair: whether the verdict may rest on its ratio."""
        return bool(self.unjudged) and not any(parent._witnesses for parent in self._parents)

    def _rows_of(self, group: int, worth: dict[str, Worth]) -> list[GapRow]:
        """A row for each column, in one group's gap."""
        context, study, labels = self.context, self._gaps.study, self.context.attribute.labels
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
                    association=gap.associations[position, 0],
                    association_regressed=gap.associations[position, 1] if estimated else None,
                    status=self._status(name, group),
                    worth=overall,
                    worth_within_groups=within_groups,
                    **self._detection.judge.outcomes.support([name], group)._asdict(),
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
            unjudged.drivers
            for unjudged in self.unjudged
            if group in (unjudged.failure.group, unjudged.failure.other)
        )
        if name in set().union(*failing):
            return "driver"
        if frozenset([name]) in self._slight:
            return "slight"
        return "driver" if name in self._gaps.study.gaps[group].drivers else "clear"


def _measure_text(unjudged: Unjudged) -> Text:
    outcome = public(quote(unjudged.outcome))
    side = say("above") if unjudged.outcome == "high" else say("below")
    return {
        "rate": say("the rate of {}", outcome),
        "rate within segments": say("within segments, the rate of {}", outcome),
        "mean": say("the mean output"),
        "share past the median": say("the share {} the median output", side),
    }[unjudged.measure]


def gap_reports(
    tier: Sequence[Detection], labels: Labels, common_ratios: Sequence[StratifiedRatio]
) -> list[GapReport]:
    """One for each search at one threshold. What is accepted for an attribute counts for its pairs."""
    each, pairs = tier[0].context.each, [found for found in tier if found.context.attribute.parts]
    reports = each(partial(GapReport, labels=labels), tier[: len(tier) - len(pairs)])
    whole = {
        report.context.attribute.name: report for report in reports if not report.context.is_part
    }
    for name, report in whole.items():
        place = name, report.context.scope.threshold
        report.add_common_ratios(
            [row for row in common_ratios if (row.protected, row.scope.threshold) == place],
            [
                part
                for part in reports
                if part.context.attribute.name == name and part is not report
            ],
        )

    def of_pair(pair: Detection) -> GapReport:
        return GapReport(pair, labels, [whole[part.name] for part in pair.context.attribute.parts])

    return reports + each(of_pair, pairs)


def too_small_sentences(reports: list[GapReport], tau: float) -> list[Text]:
    """For a verdict of `none_found`."""
    groups = list(
        dict.fromkeys(
            name
            for report in reports
            if not report.context.attribute.parts
            for name in report.too_small
        )
    )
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

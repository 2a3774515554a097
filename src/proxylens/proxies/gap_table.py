"""The gap table, and the failing ratios that nobody has judged."""

from dataclasses import dataclass, replace
from math import nan
from typing import Any

from proxylens.errors import listing, quote
from proxylens.gaps.measured import Gaps
from proxylens.gaps.screen import Failure, groups_of, screened, selection_of, yardstick_of
from proxylens.gaps.worth import Worth, worth_of
from proxylens.measures.labels import Labels
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import clusters
from proxylens.text import joined
from proxylens.words import group_name, place_text, tau_text

GAP_COLUMNS = (
    "protected",
    "group",
    "reference",
    "column",
    "share",
    "carried",
    "low",
    "high",
    "association",
    "status",
    "worth",
    "worth_within_groups",
)
UNJUDGED_COLUMNS = ("protected", "group", "reference", "outcome", "ratio", "drivers")
_NEGLIGIBLE = 0.02
"""A column that carries less of a failing gap is not named as a driver."""
_FAR_APART = 0.15
"""In deviations of the score."""
_NAMED = 5


@dataclass(frozen=True)
class Unjudged:
    """A failing ratio that accepted columns do not account for."""

    failure: Failure
    outcome: Any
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
        self.too_small: list[str] = []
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
        context, attribute = self._context, self._context.attribute
        selection, yardstick = selection_of(context, outcome), yardstick_of(context)
        sign = 1 if outcome == context.task.target else -1
        screen = screened(groups_of(context), selection, yardstick)
        self.too_small += [
            group_name(attribute.name, attribute.labels[group]) + place_text(context.place)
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

    def reason(self, unjudged: Unjudged) -> str:
        failure, attribute = unjudged.failure, self._context.attribute
        group, reference = (
            group_name(attribute.name, attribute.labels[i])
            for i in (failure.group, failure.reference)
        )
        tau, place = tau_text(self._context.criteria.tau), place_text(self._context.place)
        said = (
            f"No proxy was confirmed, but the rate of {quote(unjudged.outcome)} for {group} "
            f"{'may be' if failure.doubt else 'is'} under {tau} of that for {reference}{place}."
        )
        if attribute.people[[failure.group, failure.reference]].min() < FEWEST_PEOPLE:
            said = f"No proxy was confirmed, but a ratio with a group too small to name is under {tau}."
        elif failure.doubt:
            said += f" {failure.doubt}"
        if unjudged.drivers:
            said += (
                f" The gap is carried by {listing(unjudged.drivers, _NAMED)}. Accept in the policy "
                "those that are justified."
            )
        else:
            said += " No one column carries it."
        if not self._context.task.named:
            said += " If that outcome is not the favorable one, say which is."
        return said

    def unjudged_rows(self) -> list[dict[str, Any]]:
        name, labels, rows = self._context.attribute.name, self._context.attribute.labels, []
        for one in self.unjudged:
            group, reference, ratio, *_ = one.failure
            values = name, labels[group], labels[reference], one.outcome, ratio, tuple(one.drivers)
            rows.append(dict(zip(UNJUDGED_COLUMNS, values, strict=True)) | self._context.place)
        return rows

    def notes(self) -> list[str]:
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
            f"The scores of the groups of {context.attribute.name} differ through {listing(names, _NAMED)}, "
            "though few decisions do at this cut-off. If the score sets a price or meets another "
            "threshold, audit that too."
        ]

    def rows(self) -> list[dict[str, Any]]:
        """The larger groups first, and in each the columns that carry most. A pair needs a finding."""
        context, study, labels = self._context, self._gaps.study, self._context.attribute.labels
        if self._is_pair and not self._detection.candidates:
            return []
        worth: dict[str, Worth] = dict.fromkeys(study.effects, Worth(nan, nan))
        if self._labels.column is not None and study.gaps:
            arguments = list(study.effects), self._labels, context.attribute.sizes
            worth = context.on_sample(worth_of, self._gaps.panel, *arguments)
        rows = []
        for group in sorted(study.gaps, key=lambda one: -context.attribute.sizes[one]):
            gap, own = study.gaps[group], list[dict[str, Any]]()
            for i, (name, effect) in enumerate(study.effects.items()):
                carried = effect.carried(group, context.reference)
                compared = context.attribute.name, labels[group], labels[context.reference], name
                figures = gap.shares[i], *carried, gap.associations[i]
                values = *compared, *figures, self._status(name, group), *worth[name]
                row = dict(zip(GAP_COLUMNS, values, strict=True)) | context.place
                if effect.regressed is not None:
                    row["carried_regressed"] = effect.carried_regressed(group, context.reference)
                own.append(row)
            rows += sorted(own, key=lambda row: -abs(row["carried"]))
        return rows

    def _status(self, name: str, group: int) -> str:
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


def too_small_sentence(reports: list[GapReport], tau: float) -> str:
    """For a verdict of `none_found`."""
    groups = list(dict.fromkeys(name for report in reports for name in report.too_small))
    if not groups:
        return ""
    shown = (
        groups if len(groups) <= 2 * _NAMED else [*groups[:_NAMED], f"{len(groups) - _NAMED} more"]
    )
    return f" There are too few rows to rule out a ratio under {tau_text(tau)} for {joined(shown)}."

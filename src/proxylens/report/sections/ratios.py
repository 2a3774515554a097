"""Each group's rate of the favorable outcome against a reference group's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from math import nan

from proxylens.comparisons.proportions import ALPHA
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.report.parts import (
    FAILS,
    Bar,
    Cell,
    Grid,
    Lines,
    OnPage,
    Paragraph,
    Part,
    Record,
    Scale,
    Status,
    Words,
    spaced,
)
from proxylens.report.wording import (
    by_attribute,
    count_text,
    group_label,
    is_under,
    members_of,
    or_zero,
    p_text,
    range_text,
    ratio_name,
    ratio_text,
    reference_name,
    row_name,
    scoped_name,
    some_of,
    title_of,
    two_digits,
)
from proxylens.results.impact import ImpactSummary, Ratio, StratifiedRatio, SweepRatio
from proxylens.results.record import scope_text
from proxylens.text import joined
from proxylens.words import group_name, grouped, is_known, percent, plural, tau_text

_SOUND_REFERENCE = 100
"""Headlines give the size of a smaller reference."""
_POOLED = (
    'Some figures would give away those of a few people. They are withheld, or marked "about" if they '
    "count those people in. Each result is that of the group alone."
)
_ESTIMATED = "Each person's group is only estimated, so these figures are estimates too."
_TO_HIGHEST = (
    '"To highest" is the ratio to the group that does best, among those of '
    f"{SMALL_GROUP} people or more."
)
ACCEPTED = Status("Fails, accepted", "caution")
_FAVORABLE = "the favorable outcome"
_NAMED = 4
_WIDEST = 2.0
"""The longest bar."""


def ratio_scale(ratios: Iterable[float], tau: float) -> Scale:
    return Scale(0, min(max([1.0, *filter(is_known, ratios)]) * 1.1, _WIDEST), tau)


def regressed_ratio(row: Ratio | StratifiedRatio) -> float:
    """The second estimate of a ratio, which is known only where groups are estimated."""
    return row.regressed.ratio_regressed if isinstance(row, Ratio) and row.regressed else nan


def ratio_range(row: Ratio | StratifiedRatio) -> str:
    return range_text(row.ratio_low, row.ratio_high, two_digits)


def is_second_cell(row: Ratio) -> bool:
    """Whether a large group's own figures are withheld. Any rate that it has counts a few others in."""
    return row.status is not None and not is_known(row.selected)


def falls_short(row: Ratio | StratifiedRatio | SweepRatio, tau: float) -> bool:
    """Whether the group fails, or its own ratio is under tau, even if that ratio is withheld."""
    if row.reference is None:
        return False
    is_below = row.below_four_fifths if isinstance(row, Ratio) else is_under(row.ratio, tau)
    return is_below or row.status == "found"


def judged(row: Ratio | StratifiedRatio | SweepRatio, tau: float) -> Status:
    """For any row that has a ratio and its status."""
    if row.status is None:
        return Status("Too few to show")
    if row.status == "found":
        status, rival = ACCEPTED if row.excused else FAILS, getattr(row, "rival", None)
        against = "" if rival is None else f" against {group_name(row.protected, rival)}"
        return replace(status, text=status.text.replace("Fails", f"Fails{against}"))
    if row.status == "inconclusive":
        return Status("May fail" if falls_short(row, tau) else "In doubt", "caution")
    if row.group == row.reference:
        return Status("Reference")
    return Status("Likely passes", "caution") if is_under(row.ratio_low, tau) else Status("Passes")


def _people(row: Ratio) -> float:
    """With weights, `n` is their sum, and says nothing of how many people there are."""
    return or_zero(row.effective_n) or row.n


def _is_weighted(rows: Sequence[Ratio]) -> bool:
    return any(abs(_people(row) - row.n) > 1e-6 * row.n for row in rows)


def _size_title(rows: Sequence[Ratio]) -> str:
    """What the rows' `n` is."""
    return "Weighted size" if _is_weighted(rows) else "People"


@dataclass(frozen=True)
class Ratios:
    """A table of rates, as an impact's."""

    rows: Sequence[Ratio]
    tau: float
    outcome: str = _FAVORABLE

    @classmethod
    def of(cls, impact: ImpactSummary, rows: Sequence[Ratio] | None = None) -> "Ratios":
        """Its `table`, or other `rows` that follow the same rules."""
        outcome = impact.request.favorable_name or _FAVORABLE
        return cls(impact.table if rows is None else rows, impact.settings.tau, outcome)

    @cached_property
    def under(self) -> list[Ratio]:
        """The groups under tau, first those in which most people miss out."""
        rows = [row for row in self.rows if falls_short(row, self.tau)]
        return sorted(rows, key=lambda row: (row.status != "found", -self._shortfall(row)))

    def _shortfall(self, row: Ratio) -> float:
        pooled = row.n * (self._reference_of(row).rate - row.rate)
        return or_zero(pooled if is_second_cell(row) else row.shortfall)

    def _reference_of(self, row: Ratio) -> Ratio:
        rows = self.tables_by_title[title_of(row)]
        return next((other for other in rows if other.group == row.reference), row)

    def decisive(self, row: Ratio) -> Ratio:
        """The comparison that gives the row its status: with its rival, if it has one."""
        if row.rival is None:
            return row
        row = replace(row, reference=row.rival, regressed=None)
        rival = self._reference_of(row)
        is_shown = rival.ratio > 0 and not is_second_cell(rival)
        return replace(row, ratio=row.ratio / rival.ratio if is_shown else nan)

    def to_highest(self, row: Ratio) -> str:
        """Empty unless it is known, and says something that the ratio does not."""
        text = ratio_text(row.ratio_to_highest, self.tau)
        return "" if text in ("-", self.text(row)) else text

    def reasons(self, rows: Sequence[Ratio] | None = None) -> list[str]:
        """Why rows fail or are in doubt, where their ratios do not show it."""
        return [
            f"For {scoped_name(row)}: {row.reason}"
            for row in (self.rows if rows is None else rows)
            if row.status != "none_found" and row.reason
            if is_known(row.ratio) and not is_second_cell(row)
            if row.rival is not None or not row.below_four_fifths
        ]

    def lowest(self) -> Ratio | None:
        """The row with the lowest ratio. One that fails and is withheld may be that row."""
        rows = [row for row in self.rows if is_known(row.ratio) or row in self.under]
        return min(map(self.decisive, rows), key=lambda row: or_zero(row.ratio), default=None)

    def status(self, row: Ratio) -> Status:
        return judged(row, self.tau)

    def text(self, row: Ratio) -> str:
        if not is_known(row.ratio) and row.status is not None:
            hidden = is_second_cell(row) or is_second_cell(self._reference_of(row))
            return "withheld" if hidden or row.reference is None else "undefined"
        return ("about " if is_second_cell(row) else "") + ratio_text(row.ratio, self.tau)

    def record(self, row: Ratio) -> Record:
        """Its name, ratio and result, for a table that mixes attributes or segments."""
        ratio, segment = self.text(row), row.scope.segment
        if segment is not None and is_known(regressed := regressed_ratio(row)):
            ratio += f" ({ratio_text(regressed, self.tau)} by regression)"
        if highest := self.to_highest(row):
            ratio += f" ({highest} to highest)"
        name = row_name(row) + scope_text(replace(row.scope, segment=None))
        name = name if segment is None else f"{segment}: {name}"
        against = reference_name(row)
        return {"Group": name, "Ratio": ratio, "Result": self.status(row), "Against": against}

    def listing(self, rows: Sequence[Ratio], title: str = "") -> Grid:
        """Some of its rows, of groups in segments or of two attributes together."""
        size, records = _size_title(self.rows), []
        for row in rows:
            figures = {"Rate": percent(row.rate), size: count_text(row.n), "p": p_text(row.p_value)}
            records.append({**self.record(row), **figures})
        pooled = [_POOLED] if any(map(is_second_cell, self.rows)) else []
        return Grid.of(records, 3, title, " ".join([*pooled, *self.reasons(rows)]))

    def bar(self, row: Ratio, scale: Scale, other: float = nan) -> Cell:
        """`other` is a second ratio, which is drawn as a ring if it is known."""
        if not is_known(row.ratio):
            return self.text(row)
        interval = None
        if row.group != row.reference and is_known(row.ratio_low) and not is_second_cell(row):
            interval = row.ratio_low, row.ratio_high if is_known(row.ratio_high) else scale.high
        ring = other if is_known(other) else None
        return Bar(self.text(row), row.ratio, scale, self.status(row).tone, interval, ring)

    def headline(self) -> list[Words]:
        """How many groups fail, and whatever could make that count mislead."""
        limit, under = tau_text(self.tau), self.under
        if not under and not any(is_known(row.ratio) for row in self.rows):
            return []
        said = f"Overall, no group's rate is under {limit} of its reference group's."
        if under:
            names = {(row.protected, row.group): members_of(row) for row in under}
            groups = len(names)
            whom = joined(list(names.values())) if groups <= 2 else plural(groups, "group")
            tiers = " in some segment" * all(row.scope.segment is not None for row in under)
            tiers += " at some threshold" * any(row.scope.threshold is not None for row in under)
            rivals = any(row.rival is not None for row in under)
            said = (
                f"For {whom}, the rate of {self.outcome} is under {limit} "
                f"of {'another' if rivals else 'the reference'} group's{tiers}"
            )
            hidden = [row for row in under if row.rival is not None and not self._estimated]
            sure = {(r.protected, r.group) for r in under if r.status == "found" or r in hidden}
            which = f"for {groups - len(sure)} of them, that" if sure else "that"
            said += f"; {which} could be chance." if len(sure) < groups else "."
        estimated = [_ESTIMATED] if self._estimated else []
        return [said, *estimated, *self._small_references(), *self.reasons()[: not under]]

    def affected(self) -> Words:
        """In each attribute, the group in which most people miss out, and then the others by name."""
        sentences = []
        for worst, *others in grouped(self.under, title_of).values():
            names = [f"{row_name(row)} ({self._against(row)})" for row in others]
            also = f" Also {some_of(names, _NAMED)}." if names else ""
            sentences.append(self.compared(worst) + also)
        doubts = [
            f"For {scoped_name(row)}: {row.reason}"
            for row in self.rows
            if row.status == "inconclusive" and row.reason and row not in self.under
        ]
        if not sentences and not doubts:
            if not (lowest := self.lowest()):
                return "No ratio can be shown."
            if any(is_second_cell(row) and not is_known(row.ratio) for row in self.rows):
                return "Overall, no group fails. Some ratios are withheld."
            if lowest.group == lowest.reference:
                return "Overall, no group has a lower rate than its reference group."
            return f"Overall, no group fails. The lowest ratio: {self.compared(lowest)}"
        return Lines([*sentences, *doubts[:2]])

    def _against(self, row: Ratio) -> str:
        row = self.decisive(row)
        return self.text(row) + ("" if row.rival is None else f" against {reference_name(row)}")

    def compared(self, row: Ratio) -> str:
        row = self.decisive(row)
        reference, estimate = self._reference_of(row), regressed_ratio(row)
        if not is_known(row.ratio):
            why = "It is withheld, since it would give away a few people's outcomes."
            return f"The {ratio_name(row)} is under {tau_text(self.tau)}. {why}"
        second, verb = "", f"get {self.outcome}" if row.scope.stage is None else "pass"
        if is_known(estimate):
            second = f", or {ratio_text(estimate, self.tau)} by a second estimate"
        return (
            f"{percent(row.rate)} of {members_of(row)} {verb}{scope_text(row.scope)}, "
            f"against {percent(reference.rate)} of {members_of(reference)}: a "
            f"ratio of {self.text(row)}{second}."
        )

    def glance(self, meaning: str) -> Grid:
        """The chart of the first screen. `meaning` is a sentence on what a rate is."""
        scale = ratio_scale([row.ratio for row in self.rows], self.tau)

        def record(row: Ratio) -> Record:
            bar = self.bar(row, scale, regressed_ratio(row))
            return {"Ratio": bar, "Result": self.status(row), "To highest": self.to_highest(row)}

        note = f"{self.legend(meaning)} A thin line is the 95% range."
        note += " A ring is a second estimate, by regression." if self._estimated else ""
        note += f" {_TO_HIGHEST}" if any(map(self.to_highest, self.rows)) else ""
        return Grid.of(by_attribute(self.rows, record, self.heading), 3, "Each group's ratio", note)

    def legend(self, meaning: str) -> str:
        return (
            f"{meaning} A group's ratio is that rate divided by the reference group's. It fails "
            f"under {self.tau:g}, the dashed line."
        )

    def heading(self, rows: Sequence[Ratio]) -> str:
        """For one attribute's rows."""
        reference = next((row for row in rows if row.group == row.reference), None)
        if reference is None:
            return title_of(rows[0])
        people = count_text(_people(reference))
        size = f"as good as {people}" if _is_weighted(rows) else people
        return f"{title_of(reference)}, against {group_label(reference)} ({size} people)"

    def tables(self) -> Iterator[Part]:
        """A table for each attribute, and a note on how to read them."""
        yield from map(self._table, self.tables_by_title.values())
        notes = [
            "The 95% range is where the ratio could lie, allowing for chance. A ratio fails if it is "
            f"under {self.tau:g} and the gap is unlikely to be chance (p under {ALPHA}); if it could be "
            'chance, it "may fail". It "likely passes" if only its range reaches under the limit.',
            "Groups are estimated, so each ratio is given in two ways."
            if self._estimated
            else "Shortfall is how many more people would get the outcome at the reference group's "
            "rate. Odds of refusal are a multiple of the reference group's.",
        ]
        if any(row.status is None for row in self.rows):
            notes.append(f"A group of under {FEWEST_PEOPLE} people shows only its size.")
        yield OnPage([Paragraph(spaced(notes), quiet=True)])

    @cached_property
    def _estimated(self) -> bool:
        return any(is_known(regressed_ratio(row)) for row in self.rows)

    def _table(self, rows: Sequence[Ratio]) -> Grid:
        differs = any(map(self.to_highest, rows))
        size = _size_title(rows)
        records: list[Record] = [
            {
                "Group": group_label(row),
                "Ratio": self.text(row),
                **({"To highest": self.to_highest(row)} if differs else {}),
                "Result": self.status(row),
                "Rate": percent(row.rate),
                size: count_text(row.n),
                **self._against_reference(row),
            }
            for row in rows
        ]
        notes = [f"{group_label(row)}: {row.reason}" for row in rows if is_second_cell(row)]
        note = " ".join([*notes, *self.reasons(rows), *[_TO_HIGHEST] * differs])
        return Grid.of(records, 3 + differs, self.heading(rows), note)

    def _against_reference(self, row: Ratio) -> Record:
        if not is_known(row.ratio) or row.group == row.reference or is_second_cell(row):
            return {}
        more = {
            "Shortfall": count_text(row.shortfall),
            "Odds of refusal": two_digits(row.denial_odds_ratio),
        }
        if self._estimated:
            estimate, low, high = astuple(row.regressed) if row.regressed else (nan, nan, nan)
            more = {
                "By regression": ratio_text(estimate, self.tau),
                "Its range": range_text(low, high, two_digits),
            }
        return {"95% range": ratio_range(row), **more, "p": p_text(row.p_value)}

    @cached_property
    def tables_by_title(self) -> dict[str, list[Ratio]]:
        return grouped(self.rows, title_of)

    def row_of(self, other: Ratio) -> Ratio | None:
        """The row here for the group of a row in another table."""
        rows = self.tables_by_title.get(title_of(other), ())
        return next((row for row in rows if row.group == other.group), None)

    def _small_references(self) -> Iterator[str]:
        for row in self.rows:
            compared = row.group == row.reference and is_known(row.ratio)
            if compared and _people(row) < _SOUND_REFERENCE:
                people = count_text(_people(row))
                yield f"The reference for {title_of(row)}, {row_name(row)}, has only {people} people."

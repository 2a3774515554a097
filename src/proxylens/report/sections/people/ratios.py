"""Who is affected: each group's rate of the favorable outcome, against a reference group's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from proxylens.privacy import FEWEST_PEOPLE
from proxylens.report.parts import (
    FAILS,
    Bar,
    Cell,
    Lines,
    OnPage,
    Paragraph,
    Part,
    Row,
    Scale,
    Status,
    Table,
    Words,
    rows_of,
    spaced,
)
from proxylens.text import joined
from proxylens.words import (
    Summary,
    count_text,
    group_label,
    grouped,
    is_under,
    p_text,
    percent,
    place_text,
    plural,
    range_text,
    ratio_text,
    row_name,
    some_of,
    tau_text,
    title_of,
    two_digits,
)

_SOUND_REFERENCE, _LARGE = 100, 30
"""Headlines give the size of a smaller reference. A group is large enough to be one from the second."""
_ESTIMATED = "Each person's group is only estimated, so these figures are estimates too."
_NAMED = 4
_WIDEST = 2.0
"""The longest bar."""


def ratio_scale(ratios: Sequence[float | None], tau: float) -> Scale:
    return Scale(0, min(max([1.0, *filter(None, ratios)]) * 1.1, _WIDEST), tau)


def judged(row: Summary, tau: float) -> Status:
    """For any row that has a ratio and its status."""
    if row["status"] is None:
        return Status("Too few to show")
    if row["status"] == "found":
        return FAILS
    if row["status"] == "inconclusive":
        return Status("May fail" if is_under(row["ratio"], tau) else "In doubt", "caution")
    if row["group"] == row["reference"]:
        return Status("Reference")
    return (
        Status("Likely passes", "caution") if is_under(row["ratio_low"], tau) else Status("Passes")
    )


def _people(row: Summary) -> float:
    """With weights, `n` is their sum, and says nothing of how many people there are."""
    return row.get("effective_n") or row["n"]


def _is_weighted(rows: Sequence[Summary]) -> bool:
    return any(abs(_people(row) - row["n"]) > 1e-6 * row["n"] for row in rows)


def size_title(rows: Sequence[Summary]) -> str:
    """What the rows' `n` is."""
    return "Weighted size" if _is_weighted(rows) else "People"


@dataclass(frozen=True)
class Ratios:
    """A table of rates, as an impact's."""

    rows: Sequence[Summary]
    tau: float

    @classmethod
    def of(cls, impact: Summary) -> "Ratios":
        return cls(impact["table"], impact["settings"]["tau"])

    @cached_property
    def under(self) -> list[Summary]:
        """The groups under tau, first those in which most people miss out."""
        rows = [row for row in self.rows if is_under(row["ratio"], self.tau)]
        return sorted(rows, key=lambda row: (row["status"] != "found", -(row["shortfall"] or 0)))

    def status(self, row: Summary) -> Status:
        best = self._best_above(row)
        if best and is_under(row["rate"] / best["rate"], self.tau):
            return Status("Reference, itself low", "caution")
        return judged(row, self.tau)

    def text(self, row: Summary) -> str:
        if row["ratio"] is None and row["status"] is not None:
            return "withheld" if row["reference"] is None else "undefined"
        return ratio_text(row["ratio"], self.tau)

    def bar(self, row: Summary, scale: Scale, other: float | None = None) -> Cell:
        if row["ratio"] is None:
            return self.text(row)
        ends = row["ratio_low"], scale.high if row["ratio_high"] is None else row["ratio_high"]
        sure = row["group"] == row["reference"] or ends[0] is None
        tone = self.status(row).tone
        return Bar(self.text(row), row["ratio"], scale, tone, None if sure else ends, other)

    def headline(self) -> list[Words]:
        """How many groups fail, and whatever could make that count mislead."""
        limit, under = tau_text(self.tau), self.under
        if not any(row["ratio"] is not None for row in self.rows):
            return []
        said = f"Overall, no group's rate is under {limit} of its reference group's."
        if under:
            names = {(row["protected"], row["group"]): row_name(row) for row in under}
            groups = len(names)
            whom = joined(list(names.values())) if groups <= 2 else plural(groups, "group")
            tiers = " at some threshold" if any(map(place_text, under)) else ""
            said = (
                f"For {whom}, the rate of the favorable outcome is under {limit} "
                f"of the reference group's{tiers}"
            )
            sure = {(row["protected"], row["group"]) for row in under if row["status"] == "found"}
            which = f"for {groups - len(sure)} of them, that" if sure else "that"
            said += f"; {which} could be chance." if len(sure) < groups else "."
        estimated = [_ESTIMATED] if self._estimated else []
        return [said, *estimated, *self._small_references(), *self.low_references()]

    def affected(self) -> Words:
        """In each attribute, the group in which most people miss out, and then the others by name."""
        sentences = []
        for worst, *others in grouped(self.under, title_of).values():
            names = [f"{row_name(row)} ({self.text(row)})" for row in others]
            also = f" Also {some_of(names, _NAMED)}." if names else ""
            sentences.append(self.compared(worst) + also)
        doubts = [
            f"{row_name(row)}{place_text(row)}: {row['reason']}"
            for row in self.rows
            if row["status"] == "inconclusive" and row["reason"] and row not in self.under
        ]
        doubts = [*self.low_references(), *doubts]
        if not sentences and not doubts:
            known = [row for row in self.rows if row["ratio"] is not None]
            if not known:
                return "No ratio can be shown."
            lowest = min(known, key=lambda row: row["ratio"])
            if lowest["group"] == lowest["reference"]:
                return "Overall, no group has a lower rate than its reference group."
            return f"Overall, no group fails. The lowest ratio: {self.compared(lowest)}"
        return Lines([*sentences, *doubts[:2]])

    def compared(self, row: Summary) -> str:
        reference = self.row_of(row, "reference")
        assert reference is not None
        other = row.get("ratio_regressed")
        second = "" if other is None else f", or {ratio_text(other, self.tau)} by a second estimate"
        return (
            f"{percent(row['rate'])} of {row_name(row)} get the favorable outcome{place_text(row)}, "
            f"against {percent(reference['rate'])} of {row_name(reference)}: a "
            f"ratio of {self.text(row)}{second}."
        )

    def glance(self, meaning: str) -> Table:
        """The chart of the first screen. `meaning` is a sentence on what a rate is."""
        scale, rows = ratio_scale([row["ratio"] for row in self.rows], self.tau), list[Row]()
        for own in self.tables_by_title.values():
            rows.append(Row([self.heading(own)]))
            rows += rows_of(
                [
                    group_label(row),
                    self.bar(row, scale, row.get("ratio_regressed")),
                    self.status(row),
                ]
                for row in own
            )
        ring = " A ring is a second estimate, by regression." if self._estimated else ""
        note = f"{self.legend(meaning)} A thin line is the 95% range.{ring}"
        return Table(["Group", "Ratio", "Result"], rows, title="Each group's ratio", note=note)

    def legend(self, meaning: str) -> str:
        return (
            f"{meaning} A group's ratio is that rate divided by the reference group's. It fails "
            f"under {self.tau:g}, the dashed line."
        )

    def heading(self, rows: Sequence[Summary]) -> str:
        """For one attribute's rows."""
        reference = next((row for row in rows if row["group"] == row["reference"]), None)
        if reference is None:
            return title_of(rows[0])
        people = count_text(_people(reference))
        size = f"as good as {people}" if _is_weighted(rows) else people
        return f"{title_of(reference)}, against {group_label(reference)} ({size} people)"

    def tables(self) -> Iterator[Part]:
        for own in self.tables_by_title.values():
            yield self._table(own)
        notes = [
            "The 95% range is where the ratio could lie, allowing for chance. A ratio fails if it is "
            f"under {self.tau:g} and the gap is unlikely to be chance (p under 0.05); if it could be "
            'chance, it "may fail". It "likely passes" if only its range reaches under the limit.',
            "Groups are estimated, so each ratio is given in two ways, and both must agree."
            if self._estimated
            else "Shortfall is how many more people would get the outcome at the reference group's "
            "rate. Odds of refusal are a multiple of the reference group's.",
        ]
        if any(row["status"] is None for row in self.rows):
            notes.append(f"A group of under {FEWEST_PEOPLE} people shows only its size.")
        yield OnPage([Paragraph(spaced(notes), quiet=True)])

    @cached_property
    def _estimated(self) -> bool:
        return any(row.get("ratio_regressed") is not None for row in self.rows)

    def _table(self, rows: Sequence[Summary]) -> Table:
        header = ["Group", "Ratio", "Result", "Rate", size_title(rows), "95% range"]
        more = (
            ["By regression", "Its range"] if self._estimated else ["Shortfall", "Odds of refusal"]
        )
        lines: list[list[Cell]] = [
            [
                group_label(row),
                self.text(row),
                self.status(row),
                percent(row["rate"]),
                count_text(row["n"]),
                *self._against_reference(row),
            ]
            for row in rows
        ]
        return Table([*header, *more, "p"], rows_of(lines), title=self.heading(rows))

    def _against_reference(self, row: Summary) -> list[str]:
        if row["ratio"] is None or row["group"] == row["reference"]:
            return [""] * 4
        more = [count_text(row["shortfall"]), two_digits(row["denial_odds_ratio"])]
        if self._estimated:
            ends = row.get("ratio_regressed_low"), row.get("ratio_regressed_high")
            more = [ratio_text(row.get("ratio_regressed"), self.tau), range_text(*ends, two_digits)]
        interval = range_text(row["ratio_low"], row["ratio_high"], two_digits)
        return [interval, *more, p_text(row["p_value"])]

    @cached_property
    def tables_by_title(self) -> dict[str, list[Summary]]:
        return grouped(self.rows, title_of)

    def row_of(self, other: Summary, key: str = "group") -> Summary | None:
        """The row for the group of a row in any table, or with `key` for its reference."""
        own = self.tables_by_title.get(title_of(other), ())
        return next((row for row in own if row["group"] == other[key]), None)

    def _best_above(self, row: Summary) -> Summary | None:
        """For a reference's row: the large group with the highest rate, if that is another."""
        if row["group"] != row["reference"] or row["rate"] is None:
            return None
        above = [
            one
            for one in self.tables_by_title[title_of(row)]
            if (one["rate"] or 0) > row["rate"] and _people(one) >= _LARGE
        ]
        return max(above, key=lambda one: one["rate"], default=None)

    def _small_references(self) -> Iterator[str]:
        for row in self.rows:
            compared = row["group"] == row["reference"] and row["ratio"] is not None
            if compared and _people(row) < _SOUND_REFERENCE:
                people = count_text(_people(row))
                yield f"The reference for {title_of(row)}, {row_name(row)}, has only {people} people."

    def low_references(self) -> Iterator[str]:
        """Against a named reference that fares badly itself, every ratio looks as if it passed."""
        for row in self.rows:
            if not (best := self._best_above(row)):
                continue
            own = self.tables_by_title[title_of(row)]
            lowest = all(one["rate"] is None or one["rate"] >= row["rate"] for one in own)
            if lowest or self.status(row).tone != "plain":
                fault = "has a low rate itself, which flatters every ratio"
                fault = "has the lowest rate, so no ratio to it can fail" if lowest else fault
                ratio = ratio_text(row["rate"] / best["rate"], self.tau)
                yield (
                    f"The reference that was named, {row_name(row)}, {fault}{place_text(row)}. Its "
                    f"rate of {percent(row['rate'])} is {ratio} of that for {row_name(best)}."
                )

"""How a new model moves each group's ratio."""

from dataclasses import dataclass, replace
from math import nan

from proxylens.report.parts import Grid, Record, Status
from proxylens.report.sections.ratios import Ratios, falls_short, is_second_cell, ratio_scale
from proxylens.report.wording import (
    by_attribute,
    reference_name,
    row_name,
    scoped_name,
    some_of,
    title_of,
)
from proxylens.results.audit import AuditSummary
from proxylens.results.impact import Ratio
from proxylens.words import amount, is_known, percent, plural

_NAMED_HARMED = 3


@dataclass(frozen=True)
class Moves:
    before: Ratios
    after: Ratios
    rows: str
    """Those that both are measured on, in words."""
    means: bool = False
    """Whether each rate stands for a regression's mean."""

    @classmethod
    def of(cls, before: AuditSummary, after: AuditSummary) -> "Moves | None":
        """From two audits. None if they compare no rates."""
        if not (before.impact and after.impact):
            return None
        rows = f"all {plural(after.data.rows, 'row')}"
        return cls(Ratios.of(before.impact), Ratios.of(after.impact), rows)

    def headline(self) -> list[str]:
        """The lowest ratio then and now, and any group that the change itself took under tau."""
        then, now = self.before.lowest(), self.after.lowest()
        if not (then and now):
            return []
        # A reference that is the lowest has a ratio of 1 to itself, which would hide its gap.
        was, is_now = (
            f"{(row.group == row.reference and table.to_highest(row)) or table.text(row)} ({row_name(row)})"
            for table, row in ((self.before, then), (self.after, now))
        )
        sentences = [f"On {self.rows}, the lowest ratio was {was}, and is now {is_now}."]
        if names := [scoped_name(row) for row in self.after.rows if self._is_harmed(row)]:
            harmed = some_of(names, _NAMED_HARMED)
            sentences.append(f"The change itself took {harmed} from passing to under the limit.")
        return sentences

    def glance(self, meaning: str) -> Grid:
        ratios = [row.ratio for row in [*self.before.rows, *self.after.rows]]
        scale = ratio_scale(ratios, self.after.tau)

        def record(row: Ratio) -> Record:
            earlier = self.before.row_of(row)
            was = self.before.text(earlier) if earlier else "-"
            bar = self.after.bar(row, scale, earlier.ratio if earlier else nan)
            return {"Before": was, "After": bar, "Result": self._status(row)}

        records = by_attribute(self.after.rows, record, self.after.heading)
        legend = meaning if self.means else self.after.legend(meaning)
        marks = "A ring is the ratio before, and a thin line the 95% range."
        note = " ".join([legend, marks, *self._other_references()])
        return Grid.of(records, 4, f"Each group's ratio, on {self.rows}", note)

    def table(self) -> Grid:
        level, words = ("Mean", amount) if self.means else ("Rate", percent)
        records: list[Record] = [
            {
                "Group": scoped_name(row),
                "Ratio before": self.before.text(earlier),
                "Ratio after": self.after.text(row),
                "Result": self._status(row),
                f"{level} before": words(earlier.rate),
                f"{level} after": words(row.rate),
            }
            for row in self.after.rows
            if (earlier := self.before.row_of(row)) and row.status is not None
        ]
        note = " ".join(self._other_references())
        return Grid.of(records, 4, f"Before and after, on {self.rows}", note)

    def _is_harmed(self, row: Ratio) -> bool:
        earlier, tau = self.before.row_of(row), self.after.tau
        if not earlier or not (is_known(earlier.ratio) or is_second_cell(earlier)):
            return False
        return falls_short(row, tau) and not falls_short(earlier, tau)

    def _status(self, row: Ratio) -> Status:
        status = self.after.status(row)
        return replace(status, text=status.text + "; passed before" * self._is_harmed(row))

    def _other_references(self) -> list[str]:
        changed = {
            title_of(row): reference_name(earlier)
            for row in self.after.rows
            if (earlier := self.before.row_of(row))
            and None not in (earlier.reference, row.reference)
            and earlier.reference != row.reference
        }
        return [f"Before, the reference for {title} was {name}." for title, name in changed.items()]

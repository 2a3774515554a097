"""How each group's ratio moves from one model to another."""

from collections.abc import Iterator
from dataclasses import dataclass

from proxylens.report.parts import Cell, Part, Row, Status, Table, rows_of
from proxylens.report.sections.people.ratios import Ratios, ratio_scale
from proxylens.words import (
    Summary,
    group_label,
    is_under,
    percent,
    place_text,
    row_name,
    some_of,
    title_of,
)

_NAMED = 3


@dataclass(frozen=True)
class Moves:
    before: Ratios
    after: Ratios

    @classmethod
    def of(cls, before: Summary, after: Summary) -> "Moves | None":
        """From two audits. None if they compare no rates."""
        if not (before["impact"] and after["impact"]):
            return None
        return cls(Ratios.of(before["impact"]), Ratios.of(after["impact"]))

    def headline(self) -> list[str]:
        """The lowest ratio then and now, and any group that the change itself took under tau."""
        known = [
            [row for row in one.rows if row["ratio"] is not None]
            for one in (self.before, self.after)
        ]
        if not all(known):
            return []
        then, now = (min(rows, key=lambda row: row["ratio"]) for rows in known)
        sentences = [
            f"The lowest ratio was {self.before.text(then)} ({row_name(then)}), and is now "
            f"{self.after.text(now)} ({row_name(now)})."
        ]
        if harmed := [row for row in self.after.rows if self._is_harmed(row)]:
            names = [row_name(row) + place_text(row) for row in harmed]
            sentences.append(
                f"The change itself took {some_of(names, _NAMED)} from passing to under the limit."
            )
        return sentences

    def glance(self, meaning: str) -> Table:
        ratios = [row["ratio"] for row in [*self.before.rows, *self.after.rows]]
        scale, rows = ratio_scale(ratios, self.after.tau), list[Row]()
        for own in self.after.tables_by_title.values():
            rows.append(Row([self.after.heading(own)]))
            for row in own:
                earlier = self.before.row_of(row)
                was = self.before.text(earlier) if earlier else "-"
                bar = self.after.bar(row, scale, earlier["ratio"] if earlier else None)
                rows.append(Row([group_label(row), was, bar, self._status(row)]))
        note = f"{self.after.legend(meaning)} A ring is the ratio before, and a thin line the 95% range."
        note += "".join(f" {one}" for one in self._other_references())
        return Table(["Group", "Before", "After", "Result"], rows, 4, "Each group's ratio", note)

    def parts(self) -> Iterator[Part]:
        lines: list[list[Cell]] = [
            [
                row_name(row) + place_text(row),
                self.before.text(earlier),
                self.after.text(row),
                self._status(row),
                percent(earlier["rate"]),
                percent(row["rate"]),
            ]
            for row in self.after.rows
            if (earlier := self.before.row_of(row)) and row["rate"] is not None
        ]
        note = " ".join(self._other_references())
        header = ["Group", "Ratio before", "Ratio after", "Result", "Rate before", "Rate after"]
        yield Table(header, rows_of(lines), 4, "Before and after", note)

    def _is_harmed(self, row: Summary) -> bool:
        earlier, tau = self.before.row_of(row), self.after.tau
        passed = earlier and earlier["ratio"] is not None and not is_under(earlier["ratio"], tau)
        return bool(passed) and is_under(row["ratio"], tau)

    def _status(self, row: Summary) -> Status:
        status = self.after.status(row)
        return (
            Status(f"{status.text}; passed before", status.tone) if self._is_harmed(row) else status
        )

    def _other_references(self) -> list[str]:
        changed = {
            title_of(row): row_name(earlier, "reference")
            for row in self.after.rows
            if (earlier := self.before.row_of(row))
            and None not in (earlier["reference"], row["reference"])
            and earlier["reference"] != row["reference"]
        }
        return [f"Before, the reference for {title} was {name}." for title, name in changed.items()]

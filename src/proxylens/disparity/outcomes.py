"""Reading decisions and scores, and accounting for the rows that are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import how_many
from proxylens.options import DecisionOptions
from proxylens.results.record import LeftOut, RowAccount
from proxylens.streams.counts import ValueCounts
from proxylens.tables import Spellings
from proxylens.tables.labels import (
    OPPOSITES,
    categories_of,
    common_listing,
    distinct_labels,
    label_codes,
    undecided_among,
)
from proxylens.tables.spellings import listed, listed_text
from proxylens.text import Label, Text, column_name, public, say

REST = "rest"
"""As `unfavorable`: every value that is not favorable."""
_MOST_OUTCOMES = 50
_LEFT_OUT = say("left out")


def row_settings(options: DecisionOptions) -> dict[str, object]:
    """The options that decide which rows count, as a result's settings hold them."""
    return {
        "unknown": None if options.unknown is None else listed_text(options.unknown),
        "missing": listed_text(options.missing),
        "unfavorable": tuple(listed(options.unfavorable)) or None,
    }


@dataclass(frozen=True)
class Outcome:
    """A column of decisions or labels, and which of its values are favorable or unfavorable."""

    name: str
    labels: tuple[Label, ...]
    sizes: np.ndarray
    """Shape (labels + 1,): the rows with each label, and last those with none."""
    favorable: list[int]
    unfavorable: list[int]
    undecided: list[Label]
    """The values in the data that spell a blank, such as "NA"."""

    @classmethod
    def of(
        cls, counted: ValueCounts, favorable: object, unfavorable: object, option: str = "favorable"
    ) -> "Outcome":
        """`option` is what the user calls `favorable`."""
        name, wanted, refused = str(counted.values.name), listed(favorable), listed(unfavorable)
        undecided = undecided_among(distinct_labels(counted.values), [*wanted, *refused])
        codes, labels, _ = categories_of(counted.values, name, counted.counts, undecided)
        sizes = np.bincount(codes, counted.counts, len(labels) + 1).astype(np.int64)
        column = cls(name, labels, sizes, [], [], undecided)
        column._check(wanted, option)
        nobody = len(labels) == 1 and all(_is_opposite(value, labels[0]) for value in wanted)
        good = [] if nobody else [column._index(value, option) for value in wanted]
        return cls(name, labels, sizes, good, column._refusals(good, refused), undecided)

    def _check(self, wanted: list[Label], option: str) -> None:
        if len(self.labels) > _MOST_OUTCOMES:
            raise InputError(
                f"The column {quote(self.name)} has {how_many(self.labels)} values. If it is a "
                "score, give it as score, with a cutoff."
            )
        if not wanted or not self.labels:
            raise InputError(
                f"Name the outcome that people want with {option}. The values of the column "
                f"{quote(self.name)} are {self.spelt() or 'all missing'}."
            )
        if len(self.labels) == 1 and self.sizes[-1]:
            raise InputError(
                f"The column {quote(self.name)} has only {self.spelt()} and blanks. If a blank is "
                "the other outcome, write that in; if it is unknown, there is nothing to compare."
            )

    def _index(self, value: object, option: str) -> int:
        if (match := Spellings(self.labels).find(value)) is None:
            raise InputError(
                f"{option}={quote(value)} is not an outcome of the column {quote(self.name)}. Its "
                f"outcomes are {self.spelt()}."
            )
        return self.labels.index(match)

    def _refusals(self, good: list[int], refused: list[Label]) -> list[int]:
        rest = [i for i in range(len(self.labels)) if i not in good]
        if not refused and rest and len(self.labels) > 2:
            raise InputError(
                f"The column {quote(self.name)} has {len(self.labels)} values. Say which of "
                f"{self.spelt(rest)} are refusals with --unfavorable (unfavorable=[...]); rows with "
                f"the others are left out. If all are, give --unfavorable {REST}."
            )
        if not refused or (refused == [REST] and REST not in self.labels):
            return rest
        if len(self.labels) == 1 and all(_is_opposite(value, self.labels[0]) for value in refused):
            return []
        bad = [self._index(value, "unfavorable") for value in refused]
        if both := [i for i in bad if i in good]:
            raise InputError(f"{self.spelt(both)} cannot be both favorable and unfavorable.")
        return bad

    def spelt(self, indices: Sequence[int] | None = None) -> Text:
        """Some labels, or all, in words."""
        chosen = list(range(len(self.labels)) if indices is None else indices)
        return common_listing([self.labels[i] for i in chosen], self.sizes[chosen])

    def rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Two masks of shape (rows,): the favorable rows, and those that are either that or unfavorable."""
        codes = label_codes(frame[self.name], self.labels, self.undecided)
        return np.isin(codes, self.favorable), np.isin(codes, self.favorable + self.unfavorable)

    def left_out(self, what: Text) -> dict[Text, int]:
        """The rows that count as neither, for `account`. `what` is the word for a value."""
        others = [i for i in range(len(self.labels)) if i not in self.favorable + self.unfavorable]
        return {
            say("no {}", what): int(self.sizes[-1]),
            say("another {} ({})", what, self.spelt(others)): int(self.sizes[others].sum()),
        }

    def notes(self) -> list[Text]:
        """What a reader could not tell from the options: which values were taken how."""
        notes, column = [], column_name(self.name)
        if self.undecided:
            notes.append(
                say("In {}, {} counted as blank.", column, public(listing(self.undecided)))
            )
        if len(self.unfavorable) > 1:
            refusals = self.spelt(self.unfavorable)
            notes.append(say("In {}, {} counted as unfavorable.", column, refusals))
        return notes


def outcome_in(values: pd.Series, favorable: object, unfavorable: object) -> Outcome:
    """The `Outcome` of a column in memory."""
    return Outcome.of(ValueCounts.of(values), favorable, unfavorable)


def _is_opposite(named: object, only: object) -> bool:
    """Whether a value that no row has is plainly the other outcome, and not a slip of the pen."""
    found = [(Spellings(pair).find(named), Spellings(pair).find(only)) for pair in OPPOSITES]
    return any(None not in both and both[0] != both[1] for both in found)


def account(read: int, left_out: Mapping[Text, int]) -> RowAccount:
    """A result's `rows`. `left_out` counts each row under one reason, such as "no outcome"."""
    reasons = [LeftOut(reason=reason, rows=int(rows)) for reason, rows in left_out.items() if rows]
    return RowAccount(read=read, used=read - int(sum(left_out.values())), left_out=tuple(reasons))


def left_out_notes(left_out: Mapping[Text, int], fate: Text = _LEFT_OUT) -> list[Text]:
    return [
        say("Rows with {}, {}: {:,}.", why, fate, rows) for why, rows in left_out.items() if rows
    ]


def total_notes(rows: RowAccount) -> list[Text]:
    """An `account` in a sentence. If every row was used, the size of the data says it all."""
    return (
        [say("Of {:,} rows read, {:,} were used.", rows.read, rows.used)] if rows.left_out else []
    )

"""Reading decisions and scores, and accounting for the rows that are left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import how_many
from proxylens.options import DecisionOptions
from proxylens.results.record import LeftOut, RowAccount
from proxylens.streams.counts import Total, ValueCounts
from proxylens.tables import Spellings, Table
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
        # A register need not use every code of a kind. A word that no row has is a slip of the pen.
        wanted, refused = (_occurring(named, labels, _is_code) for named in (wanted, refused))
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

    def set_aside(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows,): those with an outcome that is neither, such as a withdrawal."""
        return np.isin(label_codes(frame[self.name], self.labels, self.undecided), self._others)

    @property
    def _others(self) -> list[int]:
        return [i for i in range(len(self.labels)) if i not in self.favorable + self.unfavorable]

    def left_out(self, what: Text) -> dict[Text, int]:
        """The rows that count as neither, for `account`. `what` is the word for a value."""
        return {
            say("no {}", what): int(self.sizes[-1]),
            say("another {} ({})", what, self.spelt(self._others)): int(
                self.sizes[self._others].sum()
            ),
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


@dataclass(frozen=True)
class Funnel:
    """Decisions in stages. It stands for an `Outcome`, whose favorable rows pass every stage."""

    stages: tuple[Outcome, ...] = ()
    """Each among those who reached it. The others may have anything there but a pass."""

    @classmethod
    def of(
        cls, names: Sequence[str], favorable: object, unfavorable: object, total: Total
    ) -> "Funnel":
        """Each stage may have its own words among those that are `favorable` and `unfavorable`."""
        funnel = cls()
        for name in names:
            counted = total(funnel._count_next, name, listed(favorable))
            if not counted.counts.sum():
                raise InputError(f"Nobody reaches the stage {quote(name)}. Leave it out of stages.")
            labels = distinct_labels(counted.values)
            wanted, refused = (
                _occurring(listed(named), labels) for named in (favorable, unfavorable)
            )
            stage = Outcome.of(counted, wanted, refused if labels[1:] else None)
            funnel = cls((*funnel.stages, stage))
        return funnel

    def _count_next(self, table: Table, name: str, wanted: list[Label]) -> ValueCounts:
        """The values of a further stage, among those who passed these."""
        values, spellings = table.frame[name], Spellings(wanted)
        passes = values.isin([v for v in values.dropna().unique() if spellings.find(v) is not None])
        reached = np.ones(len(values), bool)
        for stage, (reached, _) in zip(self.stages, self.by_stage(table.frame), strict=True):
            if (strays := passes.to_numpy(bool) & ~reached).any():
                raise InputError(
                    f"At {table.where(int(strays.argmax()))}, someone passes {quote(name)} but did not "
                    f"pass {quote(stage.name)} before it. Name the stages in the order in which people "
                    "meet them. If a stage was waived or a refusal reversed, write it as passed."
                )
        return ValueCounts.of(values[reached], condense=True)

    def by_stage(self, frame: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each stage, the masks of `Outcome.rows`. Neither has those who did not reach it."""
        masks, reached = [], np.ones(len(frame), bool)
        for stage in self.stages:
            passed, decided = np.zeros((2, len(frame)), bool)
            passed[reached], decided[reached] = stage.rows(frame.loc[reached, [stage.name]])
            masks.append((passed, decided))
            reached = passed
        return masks

    def rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """As `Outcome.rows`, from start to end. Whoever leaves or still waits on the way is in neither."""
        masks = self.by_stage(frame)
        refused = np.any([decided & ~passed for passed, decided in masks], axis=0)
        return masks[-1][0], masks[-1][0] | refused

    def left_out(self, what: Text) -> dict[Text, int]:
        each = (stage.left_out(say("{} at {}", what, public(stage.name))) for stage in self.stages)
        return {reason: rows for reasons in each for reason, rows in reasons.items()}

    def notes(self) -> list[Text]:
        return [note for stage in self.stages for note in stage.notes()]


def _is_code(value: object) -> bool:
    return str(value).isdigit()


def _occurring(
    named: list[Label], labels: Sequence[Label], may_lack: Callable[[Label], bool] = lambda _: True
) -> list[Label]:
    """The `named` outcomes, less those that are no label and `may_lack` one. All, if none is left."""
    spellings = Spellings(labels)
    kept = [value for value in named if spellings.find(value) is not None or not may_lack(value)]
    return kept or named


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

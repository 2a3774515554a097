"""The one check of whether a table is as a model knew it. If not, finding nothing proves little.

A format only declares what its model has `Known` of each column. `checked` compares that with the
table as it is read. `of_response` then judges how the model responds to each column, and
`of_spellings` whose values were respelt. Every sentence on these matters is written here.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.privacy import FEWEST_ROWS
from proxylens.tables.columns import Column, Table
from proxylens.tables.labels import common_listing, unknown_among
from proxylens.tables.numerals import is_numeral
from proxylens.tables.spellings import Spellings, as_text, fold_text, resemble
from proxylens.tables.values import is_number, numbers
from proxylens.text import Text, column_name, public, say

_MOSTLY_BLANK = 0.9
_COMMON = 0.05
"""A value with this share of the rows would have been in any training data."""
_MUCH = 0.2
MANY_USES = 5
"""A column that trees test at this many places is no minor one. A weight counts as this many."""

Counts = Mapping[object, int]
"""The rows that hold each of some values, most first."""


class Remark(NamedTuple):
    column: str
    text: Text
    is_doubt: bool = True
    """A doubt rules out `none_found`. Any other remark is a note."""
    is_misspelling: bool = False


class Size(NamedTuple):
    """How large a column's numbers were in training: their root mean square, or else the greatest."""

    value: float
    is_greatest: bool = False


@dataclass(frozen=True)
class Known:
    """What a model knows of one column."""

    levels: Sequence[object] = ()
    closed: bool = False
    """Whether it knows no other values. A rule names only those that it tests."""
    find: Callable[[Any], object] | None = None
    """Gives the level that a value stands for, or None. The default is `Spellings.find`."""
    dummies: bool = False
    """Whether each level is an input of its own. One value may then have been left without."""
    size: Size | None = None

    @classmethod
    def of(cls, column: Column) -> "Known":
        return cls([value for value in column.categories if not pd.isna(value)], column.closed)


class Response(NamedTuple):
    """What a model makes of one column of a table."""

    column: str
    places: int
    """At how many places it is used. That is 0 if the model may well ignore it."""
    varies: bool
    """Whether the model tells any of its values apart."""
    factor: float | None = None
    """What its numbers would have to be multiplied by to suit the model."""
    faint: bool = False
    """Whether its numbers hardly move a sum that has kept no trace of their units."""


def checked(table: Table, known: Mapping[str, Known]) -> Table:
    """The table, with the notes and doubts on these columns."""
    notes, doubts, misspelt = list(table.notes), dict(table.doubts), table.misspelt
    for name, knowledge in known.items():
        for remark in _of_column(table, name, knowledge):
            if remark.is_misspelling:
                misspelt |= {name}
            if remark.is_doubt:
                doubts[remark.text] = name
            else:
                notes.append(remark.text)
    return replace(table, notes=tuple(dict.fromkeys(notes)), doubts=doubts, misspelt=misspelt)


def _of_column(table: Table, name: str, known: Known) -> Iterator[Remark]:
    """The remarks on one column: its blanks, its categories and the size of its numbers."""
    filled = table.frame[name].notna().to_numpy()
    weights = table.weights.get(table.matched[name], np.broadcast_to(1, len(filled)))
    rows, blank = int(weights.sum()), int(weights[~filled].sum())
    if blank == rows:
        return  # Whether that matters depends on the model's response.
    if blank >= _MOSTLY_BLANK * rows:
        text = say(
            "Column {} is blank in {:,} of {:,} rows, so what it does to the "
            "rest could go unseen. Fill it in, or run this on the rows that have it.",
            column_name(name),
            blank,
            rows,
        )
        yield Remark(name, text)
    if known.levels:
        yield from _of_levels(name, known, table.as_stored(name)[filled], weights[filled])
    if known.size and is_number(table.frame[name]):
        yield from _of_size(name, known.size, numbers(table.frame[name])[filled], weights[filled])


def _of_levels(name: str, known: Known, values: pd.Series, weights: np.ndarray) -> Iterator[Remark]:
    """Values that were matched to another spelling, those that match none, and levels without rows."""
    codes, distinct = pd.factorize(values)
    pairs = zip(distinct, np.bincount(codes, weights).astype(int).tolist(), strict=True)
    counts = dict(sorted(pairs, key=lambda pair: (-pair[1], str(pair[0]))))
    find = known.find or Spellings(known.levels).find
    found, filled = {value: find(value) for value in counts}, sum(counts.values())
    if respelt := {value: counts[value] for value in counts if _is_respelt(value, found[value])}:
        text = say(
            "Column {} has values that were matched to the model's spelling in {}.",
            column_name(name),
            _rows_of(respelt),
        )
        yield Remark(name, text, is_doubt=False, is_misspelling=True)
    others: Counts = {value: rows for value, rows in counts.items() if found[value] is None}
    absent = len(set(known.levels) - set(found.values()))
    if known.dummies and known.closed:
        others = _without_reference(known.levels, absent, others, values)
    if not known.closed:
        unknown = unknown_among(list(others), None)
        others = {value: rows for value, rows in others.items() if value not in unknown}
        yield from _of_tested(name, known.levels, absent, others, filled)
    elif others:
        yield _of_unseen(name, known, absent, others, filled)


def _is_respelt(value: object, level: object) -> bool:
    """Another type is no other spelling, and nor are the underscores that exporters make of signs."""
    if not (isinstance(value, str) and isinstance(level, str)) or is_numeral(value):
        return False
    return value != level and re.sub(r"\W", "_", value) != re.sub(r"\W", "_", level)


def _rows_of(counts: Counts) -> Text:
    examples = common_listing(list(counts), counts.values(), 5)
    return say("{:,} of the rows: {}", sum(counts.values()), examples)


def _is_common(rows: int, filled: int) -> bool:
    return rows >= max(_COMMON * filled, FEWEST_ROWS)


def _without_reference(
    levels: Sequence[object], absent: int, others: Counts, values: pd.Series
) -> Counts:
    """`others`, less the first of a column's values, to which `drop_first` gives no dummy."""

    def order(value: object) -> tuple[float, str]:
        text = as_text(value)
        return (float(text), "") if re.fullmatch(r"-?\d+(\.\d+)?", text) else (np.inf, text)

    first = min([*levels, *others], key=order)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories[0] in others:
        first = values.cat.categories[0]
    # Where a level of a few has no rows, the value that sorts first may be that level renamed.
    renamed = absent and (
        4 * absent >= len(levels) or any(resemble(first, word) for word in levels)
    )
    return {value: rows for value, rows in others.items() if renamed or value != first}


def _of_unseen(name: str, known: Known, absent: int, unseen: Counts, filled: int) -> Remark:
    """Values that a model with a closed list never saw. If they are most of an encoder's, an error."""
    missed, most = sum(unseen.values()), max(unseen.values())
    if 2 * missed > filled and known.find is None:
        raise InputError(
            f"{missed:,} of {filled:,} values in column {quote(name)} are ones that the model never "
            f"saw: {common_listing(list(unseen), unseen.values(), 5)}. An audit of this data would "
            "come out falsely clean. Spell them as in the training data."
        )
    text = say(
        "Column {} has values that the model never saw in {}.", column_name(name), _rows_of(unseen)
    )
    renamed = absent > 0 and most >= max(filled / 100, 3 * FEWEST_ROWS)
    if renamed:
        text = say("{} No row has {:,} of the {:,} that it knows.", text, absent, len(known.levels))
    if known.dummies:
        text = say(
            "{} If they had no dummy in training either, add the dummy columns to the table.", text
        )
    return Remark(name, text, renamed or _is_common(most, filled) or missed >= _MUCH * filled)


def _of_tested(
    name: str, tested: Sequence[object], absent: int, others: Counts, filled: int
) -> Iterator[Remark]:
    """A doubt that a rule's words miss rows which they are meant for."""
    alike = {
        value: rows
        for value, rows in others.items()
        if 200 * rows >= filled and any(resemble(value, level) for level in tested)
    }
    column, most = column_name(name), max(others.values(), default=0)
    if absent == len(tested):
        text = say(
            "The model looks in {} for values which no row has. Spell them as it does.", column
        )
    elif _is_common(sum(alike.values()), filled):
        text = say(
            "Column {} has {} in {:,} rows, which may be another spelling of a value that a rule "
            "tests. The rule does not match those rows.",
            column,
            common_listing(list(alike), alike.values(), 5),
            sum(alike.values()),
        )
    elif absent >= min(len(tested) / 3, len(others)) and most >= _MUCH * filled:
        text = say(
            "No row has {:,} of the {:,} values that the model tests in {}. "
            "They may be spelt otherwise: it has {}.",
            absent,
            len(tested),
            column,
            common_listing(list(others), others.values(), 3),
        )
    else:
        return
    yield Remark(name, text)


def _of_size(name: str, size: Size, values: np.ndarray, weights: np.ndarray) -> Iterator[Remark]:
    """A doubt about numbers that are far larger or smaller than those of training."""
    values = np.abs(values)
    if np.isin(values, (0, 1)).all() or weights[values > 0].sum() < FEWEST_ROWS:
        return  # A flag has no units, and a few numbers show none.
    # At most 1% of any numbers are over ten times their root mean square.
    far = weights[values > 10 * size.value].sum()
    now = values.max() if size.is_greatest else np.sqrt(np.average(values**2, weights=weights))
    larger = size.value > 0 and far >= max(0.03 * weights.sum(), FEWEST_ROWS)
    if larger or 30 * now < size.value:
        text = say(
            "Column {} has far {} numbers than the model "
            "was fitted on. Give it in the units of training, and name any code for a missing "
            "value with --missing.",
            column_name(name),
            say("larger") if larger else say("smaller"),
        )
        yield Remark(name, text)


def of_response(response: Response, values: pd.Series, all_places: int) -> Iterator[Remark]:
    """A column that is blank, in other units or in other codes tells few rows apart for the model."""
    name, uses = response.column, say("The model uses {}", column_name(response.column))
    if factor := response.factor:
        change = say("multiplied by {:,g}", factor)
        if factor <= 1:
            change = say("divided by {:,g}", 1 / factor)
        text = say(
            "{}, whose numbers would suit it far better if they were {}. They may be in "
            "other units than in training.",
            uses,
            change,
        )
        yield Remark(name, text)
    elif response.varies:
        if response.faint:
            # A weak column and a strong one in smaller units look the same, so this is no doubt.
            text = say(
                "{}, but it hardly moves the score. Check that it is in the units of training.",
                uses,
            )
            yield Remark(name, text, is_doubt=False)
    elif values.isna().all():
        yield Remark(name, blank_everywhere(name))
    elif values.nunique(dropna=False) == 1:
        yield Remark(name, say("{}, which has one value in every row.", uses), is_doubt=False)
    else:
        text = say(
            "{}, but treats all of this data's values of it alike. They may be coded, typed or "
            "scaled otherwise than in training.",
            uses,
        )
        yield Remark(
            name,
            text,
            is_doubt=response.places > 0 and response.places >= min(MANY_USES, all_places / 20),
        )


def blank_everywhere(name: str) -> Text:
    return say("The model uses {}, which is blank in every row.", column_name(name))


def of_spellings(name: str, attribute: str, counts: Mapping[Any, np.ndarray]) -> Iterator[Remark]:
    """A doubt if groups spell the same value differently. `counts` has each spelling's rows by group.

    The audit matches every spelling to the model's. If the deployed model is given them as they
    stand, it treats those groups differently.
    """
    by_level: dict[str, list[np.ndarray]] = {}
    for value, rows in counts.items():
        by_level.setdefault(fold_text(as_text(value)), []).append(rows)
    sizes = np.sum(list(counts.values()), axis=0)
    excess = np.zeros(len(sizes))
    for spellings in map(np.array, by_level.values()):
        expected = np.outer(spellings.sum(axis=1), spellings.sum(axis=0)) / max(spellings.sum(), 1)
        beyond_chance = spellings - expected > 3 * np.sqrt(expected) + 3
        excess += ((spellings - expected) * beyond_chance).sum(axis=0)
    if (excess >= np.maximum(_COMMON * sizes, FEWEST_ROWS)).any():
        text = say(
            "The groups of {} spell the same values of {} differently. All were "
            "matched to the model's spelling. Unless the deployment does that too, it treats those "
            "groups differently. Give the column as the model is given it.",
            public(attribute),
            column_name(name),
        )
        yield Remark(name, text)


def dummies_note(name: str, inputs: int, blank_as_none: bool) -> Text:
    """It names no input, since a dummy's name holds a value that may be one person's."""
    blanks = say(' Blank rows were taken to have the value "None".') if blank_as_none else say("")
    return say(
        "{:,} of the model's inputs were made from {}, as dummy columns.{}",
        inputs,
        column_name(name),
        blanks,
    )


def unpredicted(frame: pd.DataFrame, lacking: np.ndarray) -> str:
    """For an error on the rows that are `lacking` a prediction: the columns that set them apart."""

    def sets_apart(values: pd.Series) -> bool:
        theirs = values[lacking]
        few = theirs.nunique(dropna=False) <= max(len(theirs) / FEWEST_ROWS, theirs.isna().all())
        return few and not values[~lacking].isin(theirs).any()

    blank = [name for name in frame if frame[name][lacking].isna().all()]
    if blank:
        return f" Those rows have no {listing(blank, 5)}."
    apart = [name for name in frame if not lacking.all() and sets_apart(frame[name])]
    return f" Only those rows have their values of {listing(apart, 5)}." if apart else ""

"""Giving a column's values the type and the spelling that the model knows."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from proxylens.errors import InputError, quote
from proxylens.tables.columns import Column
from proxylens.tables.labels import USUAL_UNKNOWN, may_name
from proxylens.tables.numerals import (
    BLANKS,
    CELL_ERRORS,
    PADDED_CODE,
    TRUTHS,
    USUAL_MISSING,
    is_numeral,
    is_unclear,
    marks_shown,
    read_number,
)
from proxylens.tables.raw import Raw
from proxylens.tables.spellings import Spellings, as_text, fold_text
from proxylens.text import Text, column_name, public, say

_NOBODYS = re.compile(r"\W{0,2}[\d.,]{1,7}\D{0,3}|[a-z./]{1,8}")
"""A short number with a sign or a unit, or a short word in lower case."""


def is_number(values: pd.Series) -> bool:
    """Whether a column holds numbers, whatever type stores them."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return is_number(values.cat.categories.to_series())
    kinds = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")
    return pd.api.types.infer_dtype(values) in kinds


def numbers(values: pd.Series) -> np.ndarray:
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def require_plain(values: pd.Series, name: str) -> None:
    first = values.dropna()[:1].tolist() if values.dtype.kind == "O" else ()
    if any(isinstance(value, list | dict | set | np.ndarray) for value in first):
        raise InputError(
            f"Column {quote(name)} holds lists or records, not single values. Leave it out."
        )


def missing_words(words: Sequence[str], missing: Sequence[str]) -> list[str]:
    """Those `words` that are the usual or the given spellings of a missing number."""
    folded = set(map(fold_text, (*USUAL_MISSING, *missing)))
    return [word for word in words if fold_text(word) in folded]


def missing_notes(
    blanked: Mapping[str, Mapping[str, int]], matched: Mapping[str, str]
) -> list[Text]:
    """The notes for `Table.blanked`. Its words are the usual ones or the option's, and nobody's own."""
    names = {title: name for name, title in matched.items()}
    return [
        say(
            "Column {} has {} in {:,} of the rows, read as missing.",
            column_name(names.get(title, title), quote(title)),
            public(quote(word)),
            rows,
        )
        for title, words in blanked.items()
        for word, rows in sorted(words.items())
    ]


def stray_text(text: pd.Series, word: str) -> str:
    """A word that does not fit its column, for a message. What could be a name is only "text"."""
    if may_name(word, text.isin([word]).sum()) or _NOBODYS.fullmatch(word):
        return quote(word[:60])
    return quote(word) if fold_text(word) in USUAL_UNKNOWN else "text"


class Converter:
    """Converts the columns of one source, and collects what a reader should be told."""

    def __init__(self, raw: Raw, columns: Sequence[Column], partial: bool) -> None:
        self._raw, self._columns, self._partial = raw, columns, partial
        self.blanked: dict[str, dict[str, int]] = {}
        self.respelt: dict[str, pd.Series] = {}

    def convert(self, column: Column) -> pd.Series:
        values = self._stored(column)
        require_plain(values, column.name)
        if self._raw.typed_by_hand:
            values = self._without_cell_errors(column, values)
        if column.kind == "category":
            return self._categories(column, values)
        if is_number(values):
            plain = isinstance(values.dtype, np.dtype) and values.dtype != object
            # What is not known to be used as a number keeps its type: a step may turn it into text.
            kept = plain or column.kind == "any" or isinstance(values.dtype, pd.CategoricalDtype)
            values = values if kept else pd.Series(numbers(values))
        elif column.kind in ("number", "count"):
            text = values.astype("string").fillna("").str.strip()
            values = self._numbers(column, text)
        elif self._raw.typed_by_hand:
            values = self._inferred(column, values)
        return self._without_stand_ins(column, values)

    def _stored(self, column: Column) -> pd.Series:
        values = self._raw.column(self._raw.positions[column.name]).reset_index(drop=True)
        return values.str.strip() if self._raw.typed_by_hand else values

    def _blank(
        self, column: Column, values: pd.Series, words: Sequence[object], gap: object
    ) -> pd.Series:
        """`values` with `gap` in place of `words`, which are counted for a note."""
        title = self._raw.header[self._raw.positions[column.name]] or column.name
        for word in words:
            if rows := int(values.isin([word]).sum()):
                self.blanked.setdefault(title, {})[as_text(word)] = rows
                values = values.mask(values.isin([word]), gap)
        return values

    def _without_cell_errors(self, column: Column, text: pd.Series) -> pd.Series:
        failed = [
            word for word in text[text.isin(CELL_ERRORS)].unique() if word not in column.categories
        ]
        excused = missing_words(failed, column.missing)
        if others := [word for word in failed if word not in excused]:
            raise StrayValueError(
                f"Column {quote(column.name)} has {quote(others[0])} at "
                f"{self._place(text, others[0])}, where a formula failed.",
                quote(others[0]),
            )
        return self._blank(column, text, excused, "")

    def _without_stand_ins(self, column: Column, values: pd.Series) -> pd.Series:
        """Blank the numbers, such as -999, that are said to mean a missing one."""
        stand_ins = [read_number(word, ".") for word in column.missing if is_numeral(word)]
        if not stand_ins or not is_number(values) or values.dtype.kind == "b":
            return values
        return self._blank(column, values, [n for n in stand_ins if n is not None], np.nan)

    def _inferred(self, column: Column, text: pd.Series) -> pd.Series:
        distinct = text.unique()
        if all(word.lower() in TRUTHS for word in distinct):
            return text.str.lower() == "true"
        gaps, any_number = BLANKS | set(map(fold_text, (*USUAL_MISSING, *column.missing))), False
        for word in distinct:
            if word.lower() in gaps:
                continue
            unreadable = read_number(word, ".") is None and read_number(word, ",") is None
            if unreadable or PADDED_CODE.fullmatch(word):
                return text.mask(text == "")
            any_number = True
        return self._numbers(column, text) if any_number else text.mask(text == "")

    def _numbers(self, column: Column, text: pd.Series) -> pd.Series:
        """A column of text as numbers, which are integers if all are whole."""
        if self._raw.separator == "," or not text.str.contains(r"^[+-]?\d{1,3}\.\d{3}$").any():
            for plain in (pa.int64(), pa.float64()):
                try:
                    return pa.array(text.mask(text == "")).cast(plain).to_pandas()
                except pa.ArrowInvalid:
                    continue
        text = self._blank(column, text, missing_words(text.unique(), column.missing), "")
        codes, distinct = pd.factorize(text)
        mark = self._mark(column, text, distinct)
        if self._partial and mark == ",":
            # Another block could show the other mark, and the same text would be two numbers.
            raise InputError(
                f"Column {quote(column.name)} holds numbers as text with a decimal comma. Store "
                "them as numbers."
            )
        parsed = [read_number(word, mark) for word in distinct]
        if None in parsed:
            word = distinct[parsed.index(None)]
            problem = self._refusal(column, text, word, "which cannot be read as a number.")
            raise StrayValueError(str(problem), stray_text(text, word))
        values = np.array(parsed, np.float64)
        whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
        return pd.Series(values.astype(np.int64)[codes] if whole else values[codes])

    def _mark(self, column: Column, text: pd.Series, distinct: Sequence[str]) -> str:
        """A column's decimal mark, from its own values or else the other columns'. Or refuses."""
        if shown := marks_shown(distinct):
            return max(shown)
        unclear = [word for word in distinct if is_unclear(word)]
        if not unclear:
            return "."
        if column.kind == "count":
            return "." if "," in unclear[0] else ","
        if len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        doubtful = self._marks_elsewhere or self._raw.separator == ";"
        if not doubtful and not any("," in word for word in unclear):
            return "."
        why = (
            "which could be a fraction or thousands. Save the numbers with a decimal point and no "
            "thousands separator, with commas between fields."
        )
        raise self._refusal(column, text, unclear[0], why)

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        stored = (self._stored(column) for column in self._columns if column.kind != "category")
        return marks_shown(w for values in stored for w in values.unique() if isinstance(w, str))

    def _place(self, text: pd.Series, word: str) -> str:
        return self._raw.where(int(np.argmax(text.isin([word]))))

    def _refusal(self, column: Column, text: pd.Series, word: str, why: str) -> InputError:
        shown, place = stray_text(text, word), self._place(text, word)
        return InputError(f"Column {quote(column.name)} has {shown} at {place}, {why}")

    def _categories(self, column: Column, values: pd.Series) -> pd.Series:
        """Categories in the model's spelling and type, with gaps in the form that it knows."""
        known = [value for value in column.categories if not pd.isna(value)]
        numeric = bool(known) and not any(isinstance(value, str) for value in known)
        spellings = Spellings(known)
        codes, distinct = pd.factorize(values)
        stored = list(distinct)
        matches = [(value, spellings.find(value)) for value in stored]
        special = Spellings([*USUAL_MISSING, *column.missing] if numeric else [])
        unknown = (value for value, match in matches if match is None)
        if exempt := [value for value in unknown if special.find(value) is not None]:
            return self._categories(column, self._blank(column, values, exempt, np.nan))
        blanks = BLANKS if column.closed else {""}
        blank = [
            match is None and isinstance(value, str) and fold_text(value) in blanks
            for value, match in matches
        ]
        new = [value if match is None else match for value, match in matches]
        if not numeric and new != stored:
            self.respelt[column.name] = values
        gaps = {type(value) for value in column.categories if pd.isna(value)}
        # An encoder tells None from NaN, so gaps take the form that it was fitted on.
        gap = None if gaps == {type(None)} else np.nan
        native = isinstance(values.dtype, pd.CategoricalDtype) and gap is not None
        if numeric:
            new = list(map(partial(self._code, column, values), new, blank))
        elif known:
            new = [as_text(value) for value in new]
        if new == stored and not any(blank) and (len(gaps) > 1 or codes.min() >= 0 or native):
            return values
        lookup = [gap if skip else value for value, skip in zip(new, blank, strict=True)]
        result = pd.Series(np.array([*lookup, gap], object)[codes], dtype=object)
        return result.infer_objects() if numeric else result

    def _code(self, column: Column, values: pd.Series, value: object, blank: bool) -> object:
        if blank or not isinstance(value, str):
            return value
        if (number := read_number(value, ".")) is None:
            problem = self._refusal(column, values, value, "but the model takes numeric codes.")
            raise StrayValueError(str(problem), stray_text(values, value))
        return number


class StrayValueError(InputError):
    """A value that should be a number is not. It takes the problem, and the value's `stray_text`."""

    @property
    def problem(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        shown = self.args[1]
        option = "name it with --missing" if shown == "text" else f"give --missing {shown}"
        return f"{self.problem} Mend it, or {option} if it means that there is no value."

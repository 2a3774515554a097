"""Giving a column's values the type and the spelling that the model knows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from proxylens.errors import InputError, listing, quote
from proxylens.tables.columns import Column, fold_text
from proxylens.tables.numerals import BLANKS, TRUTHS, is_unclear, marks_shown, read_number
from proxylens.tables.sources import Raw

_PADDED_CODE = re.compile(r"0\d+")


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


class Spellings:
    """Finds the known value that a value stands for: "HUSBAND " for "Husband", "2134" for 2134."""

    def __init__(self, known: Sequence[Any]) -> None:
        self._exact = {value: value for value in known}
        counts = Counter(key for value in self._exact for key in self._keys(value))
        self._loose = {key: v for v in self._exact for key in self._keys(v) if counts[key] == 1}

    @staticmethod
    def _keys(value: Any) -> list[Any]:
        text = fold_text(str(value))
        numeral = re.fullmatch(r"[+-]?\d{1,15}([.,]\d{1,2}|\.\d{4,}|\.\d+e0)?", text)
        number = float(text.replace(",", ".")) if numeral else TRUTHS.get(text)
        return [text] if number is None else [text, number]

    def find(self, value: Any) -> Any:
        """The known value, or None."""
        if isinstance(value, list | set | dict):
            return None
        if value in self._exact:
            return self._exact[value]
        return next((self._loose[key] for key in self._keys(value) if key in self._loose), None)


class Converter:
    """Converts the columns of one source, and collects what a reader should be told."""

    def __init__(
        self,
        raw: Raw,
        columns: Sequence[Column],
        tidy: bool,
        partial: bool,
        weights: Mapping[str, np.ndarray],
    ) -> None:
        self._raw, self._columns, self._tidy = raw, columns, tidy
        self._partial, self._weights = partial, weights
        self.notes: list[str] = []
        self.doubts: list[str] = []

    def convert(self, column: Column) -> pd.Series:
        values = self._stored(column)
        require_plain(values, column.name)
        if column.kind == "category":
            return (
                self._categories(column, values)
                if self._tidy or self._raw.typed_by_hand
                else values
            )
        if is_number(values):
            plain = isinstance(values.dtype, np.dtype) and values.dtype != object
            # What is not known to be used as a number keeps its type: a step may turn it into text.
            kept = plain or column.kind == "any" or isinstance(values.dtype, pd.CategoricalDtype)
            return values if kept else pd.Series(numbers(values))
        if column.kind == "number":
            return self._numbers(column, values.astype("string").fillna("").str.strip())
        return self._inferred(column, values) if self._raw.typed_by_hand else values

    def _stored(self, column: Column) -> pd.Series:
        return self._raw.column(self._raw.positions[column.name]).reset_index(drop=True)

    def _inferred(self, column: Column, text: pd.Series) -> pd.Series:
        distinct = text.unique()
        if all(word.lower() in TRUTHS for word in distinct):
            return text.str.lower() == "true"
        numerals = all(
            (read_number(word, ".") is not None or read_number(word, ",") is not None)
            and not _PADDED_CODE.fullmatch(word)
            for word in distinct
        )
        if numerals and not all(word.lower() in BLANKS for word in distinct):
            return self._numbers(column, text)
        return text.mask(text == "")

    def _numbers(self, column: Column, text: pd.Series) -> pd.Series:
        if self._raw.separator == "," or not text.str.contains(r"^[+-]?\d{1,3}\.\d{3}$").any():
            for plain in (pa.int64(), pa.float64()):
                try:
                    return pa.array(text.mask(text == "")).cast(plain).to_pandas()
                except pa.ArrowInvalid:
                    continue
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
            raise self._refusal(
                column, text, distinct[parsed.index(None)], "which cannot be read as a number."
            )
        values = np.array(parsed, np.float64)
        whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
        return pd.Series(values.astype(np.int64)[codes] if whole else values[codes])

    def _mark(self, column: Column, text: pd.Series, distinct: Sequence[str]) -> str:
        if shown := marks_shown(distinct):
            return max(shown)
        unclear = [word for word in distinct if is_unclear(word)]
        if not unclear:
            return "."
        if len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        doubtful = self._marks_elsewhere or self._raw.separator == ";"
        if not doubtful and not any("," in word for word in unclear):
            return "."
        word = unclear[0]
        raise self._refusal(
            column,
            text,
            word,
            f"which could be {read_number(word, '.'):g} or {read_number(word, ','):g}. Save the "
            "numbers with a decimal point and no thousands separator, with commas between fields.",
        )

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        stored = (self._stored(column) for column in self._columns if column.kind != "category")
        return marks_shown(w for values in stored for w in values.unique() if isinstance(w, str))

    def _refusal(self, column: Column, text: pd.Series, word: str, why: str) -> InputError:
        place = self._raw.where(int(np.argmax(text == word)))
        return InputError(f"Column {quote(column.name)} has {quote(word[:60])} at {place}, {why}")

    def _categories(self, column: Column, values: pd.Series) -> pd.Series:
        known = [value for value in column.categories if not pd.isna(value)]
        spellings = Spellings(known)
        codes, distinct = pd.factorize(values)
        stored = list(distinct)
        found = [spellings.find(value) for value in stored]
        blanks = BLANKS if column.closed else {""}
        blank = [
            match is None and isinstance(value, str) and fold_text(value) in blanks
            for value, match in zip(stored, found, strict=True)
        ]
        weights = self._weights.get(self._raw.header[self._raw.positions[column.name]])
        counts = np.bincount(codes + 1, weights, len(stored) + 1)[1:].astype(np.int64)
        unseen = [i for i, match in enumerate(found) if match is None and not blank[i]]
        if self._tidy and not self._partial:
            self._report(column, known, [stored[i] for i in unseen], counts[unseen], counts)
        new = [
            value if match is None else match for value, match in zip(stored, found, strict=True)
        ]
        gaps = {type(value) for value in column.categories if pd.isna(value)}
        # An encoder tells None from NaN, so gaps take the form that it was fitted on.
        gap = None if gaps == {type(None)} else np.nan
        native = isinstance(values.dtype, pd.CategoricalDtype) and gap is not None
        numeric = bool(known) and not any(isinstance(value, str) for value in known)
        if numeric:
            new = [
                self._code(column, values, value, skip)
                for value, skip in zip(new, blank, strict=True)
            ]
        elif known:
            new = [str(value) for value in new]
        if new == stored and not any(blank) and (len(gaps) > 1 or codes.min() >= 0 or native):
            return values
        lookup = np.array(
            [*(gap if skip else v for v, skip in zip(new, blank, strict=True)), gap], object
        )
        result = pd.Series(lookup[codes], dtype=object)
        return result.infer_objects() if numeric else result

    def _code(self, column: Column, values: pd.Series, value: Any, blank: bool) -> Any:
        if blank or not isinstance(value, str):
            return value
        if (number := read_number(value, ".")) is None:
            codes = listing(column.categories, 5)
            raise self._refusal(
                column, values, value, f"but the model takes codes such as {codes}."
            )
        return number

    def _report(
        self,
        column: Column,
        known: list[Any],
        unseen: list[Any],
        missed: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        name = quote(column.name)
        if not column.closed:
            if known and missed.sum() == counts.sum():
                self.doubts.append(
                    f"The model looks in {name} for {listing(known, 5)}, which no row has."
                )
            return
        # A value that few rows share could point to a person.
        common = [unseen[i] for i in np.argsort(-missed, kind="stable") if missed[i] >= 5]
        if 2 * missed.sum() > counts.sum():
            raise InputError(
                f"{missed.sum():,} of {counts.sum():,} values in column {name} are ones that the "
                f"model never saw, such as {listing((common or unseen)[:3])}. It knows "
                f"{listing(known, 5)}. An audit of this data would come out falsely clean."
            )
        if unseen:
            examples = f": {listing(common, 5)}" if common else ""
            self.notes.append(
                f"Column {name} has values that the model never saw in {missed.sum():,} of the "
                f"rows{examples}."
            )

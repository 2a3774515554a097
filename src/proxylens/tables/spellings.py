"""The one rule by which a value in the data is matched to a value that is known."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from proxylens.tables.numerals import TRUTHS


def fold_text(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing, accent encoding."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_text(value: object) -> str:
    """A value as text. A whole number has no ".0", which it gets only from a gap in its column."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_texts(values: pd.Series) -> pd.Series:
    """A column as `as_text` gives its values, with "" for a gap."""
    texts = values.astype(str).mask(values.isna(), "")
    if pd.api.types.is_string_dtype(values):
        return texts
    return texts.str.replace(r"^(-?[0-9]+)\.0$", r"\1", regex=True)


def listed(option: Any) -> list[Any]:
    """The values of an option that takes none, one or several."""
    if option is None:
        return []
    return [option] if isinstance(option, str) or not np.iterable(option) else list(option)


def listed_text(option: object) -> tuple[str, ...]:
    """As `listed`, as text. An empty text stands for no value at all."""
    texts = (as_text(value).strip() for value in listed(option))
    return tuple(dict.fromkeys(filter(None, texts)))


class Spellings:
    """Finds the known value that a value stands for: "HUSBAND " for "Husband", "2134" for 2134.

    An equal value wins, then the same text, then the same number: 1, 1.0, "1" and "01" all match.
    A spelling that fits two known values matches neither.
    """

    def __init__(self, known: Sequence[object]) -> None:
        self._exact = {value: value for value in known}
        counts = Counter(key for value in self._exact for key in self._keys(value))
        self._loose = {key: v for v in self._exact for key in self._keys(v) if counts[key] == 1}

    @staticmethod
    def _keys(value: object) -> list[str | float]:
        text = fold_text(as_text(value))
        numeral = re.fullmatch(r"[+-]?\d{1,15}([.,]\d{1,2}|\.\d{4,}|\.\d+e0)?", text)
        number = float(text.replace(",", ".")) if numeral else TRUTHS.get(text)
        return [text.removesuffix(".") or text] if number is None else [text, number]

    def find(self, value: object) -> Any:
        """The known value, or None."""
        if isinstance(value, list | set | dict):
            return None
        if value in self._exact:
            return self._exact[value]
        return next((self._loose[key] for key in self._keys(value) if key in self._loose), None)


def _words(value: object) -> list[str]:
    """The words and numbers in a value, without accents. A sign, as in "A-" or "<5", is a word."""
    letters = unicodedata.normalize("NFKD", fold_text(as_text(value)))
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W\d_]+|\d+|[+<>=]|^-|-$", bare)


def resemble(value: object, other: object) -> bool:
    """Whether two values differ only by punctuation, by being cut short, or by one slip."""
    first, second = _words(value), _words(other)
    marks = [[word for word in words if not word.isalpha()] for words in (first, second)]
    if not (first and second) or marks[0] != marks[1]:
        return False
    few, many = sorted((first, second), key=lambda words: len("".join(words)))
    short, long = "".join(few), "".join(many)
    if short == long:
        return True
    if long.startswith(short):
        # "Single" is no short form of "single parent", nor "north" of "northeast", nor "A" of "AA".
        return len(many) == 1 and len(long) > 3 and long[len(short) :] not in ("east", "west")
    if len(many) > 1 and short == "".join(word[0] for word in many):
        return True
    start = len(commonprefix([short, long]))  # noqa: RUF071
    end = len(commonprefix([short[start:][::-1], long[start:][::-1]]))  # noqa: RUF071
    slips = [text[start : len(text) - end] for text in (short, long)]
    one_slip = len(slips[1]) == 1 or (len(slips[1]) == 2 and slips[0] == slips[1][::-1])
    return len(many) == 1 and len(long) > 4 and 0 < start < len(long) - 1 and one_slip

"""Finding the order in a column of text. Taken as thousands of categories, it would tell nothing."""

from collections.abc import Callable, Sequence

import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.tables import Column, Table, is_number, load_table
from proxylens.tables.columns import row_number
from proxylens.tables.numerals import BLANKS
from proxylens.tables.values import missing_words, stray_text
from proxylens.text import Text

_MANY_VALUES = 50
_LIKE_A_NUMBER = r"[-+$€£]?[\d,.]+(e[-+]?\d+)?%?"

Where = Callable[[int], str]


def ordered_columns(
    table: Table, names: Sequence[str], missing: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[Text]]:
    """Some columns, with text as the times or numbers that it spells; and notes on their gaps."""
    columns = {}
    notes: list[Text] = []
    for name in names:
        values = columns[name] = table.frame[name]
        if is_number(values) or values.dtype.kind in "Mm" or values.nunique() <= _MANY_VALUES:
            continue
        if (times := _times(values, table.where)) is not None:
            columns[name] = times
        elif spells_numbers(values, missing, table.where):
            read = read_numbers(values, missing, table.where)
            columns[name] = read.frame[name]
            notes += read.notes
    return pd.DataFrame(columns, copy=False), notes


def _times(values: pd.Series, where: Where) -> pd.Series | None:
    """The times that a column spells, if it does. Dates that could be misread are an error."""
    text = values.dropna().astype(str)
    if (dated := text.str.match(r"\d{4}-\d\d-\d\d")).mean() > 0.5:
        times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if times.notna().all():
            return times.reindex(values.index)
        raise _stray(text, times.isna() | ~dated, "dates", where)
    if text.str.match(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}\b").mean() > 0.5:
        raise InputError(
            f"Column {quote(values.name)} holds dates in a form that could be misread. Write them "
            "as year-month-day."
        )
    return None


def spells_numbers(values: pd.Series, missing: Sequence[str], where: Where, few: int = 0) -> bool:
    """Whether a column of text is one of amounts, with gaps such as "Exempt".

    Text of nothing but digits is taken for codes. A stray word among numbers is an error, unless
    the column has no more than `few` values, as in 0, 1, 2 and "3+".
    """
    if is_number(values) or values.dtype.kind != "O":
        return False
    text = values.reset_index(drop=True).dropna().astype(str).str.strip()
    gaps = text.str.lower().isin(BLANKS) | text.isin(missing_words(text.unique(), missing))
    filled = text[~gaps]
    numeric = filled.str.fullmatch(_LIKE_A_NUMBER)
    if 2 * numeric.sum() <= len(filled) or filled.str.match(r"0\d").any():
        return False
    if numeric.all() and not filled.str.endswith("%").any():
        return bool(gaps.any() or not filled.str.isdigit().all())
    odd = ~numeric if not numeric.all() else filled.str.endswith("%")
    if filled.nunique() <= few and 100 * odd.sum() >= len(filled) and odd.sum() > 1:
        return False
    raise _stray(filled, odd, "numbers", where)


def read_numbers(values: pd.Series, missing: Sequence[str], where: Where = row_number) -> Table:
    """One column as numbers, in a table that has the notes on what was read as missing."""
    name = str(values.name)
    return load_table(values.to_frame(name), [Column(name, "number")], missing=missing, where=where)


def _stray(text: pd.Series, odd: pd.Series, what: str, where: Where) -> InputError:
    row = odd.idxmax()
    advice = "name it with --missing" if what == "numbers" else "blank it"
    return InputError(
        f"Column {quote(text.name)} is mostly {what}, but has {stray_text(text, text[row])} in "
        f"{where(row)}. Mend it, {advice} if it means that there is no value, or leave the column out."
    )

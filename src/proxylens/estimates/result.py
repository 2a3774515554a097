"""An estimate: the data as it was given, with the new columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from proxylens.files import PathLike, write_whole
from proxylens.results.data import EstimateSummary
from proxylens.results.result import Frame, Result, Sentences, SummaryField
from proxylens.tables.raw import Raw
from proxylens.tables.spellings import as_texts
from proxylens.tables.write import check_table_name, is_delimited, table_bytes
from proxylens.text import say

_FORMULA = r"[ \t\r\n]*[=+@-]."
_MADE_INERT = say("In the CSV file, a name that starts like a formula has an apostrophe before it.")
_NUMBER = r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[+-]?[0-9]+)?)?"


class Estimate(Result[EstimateSummary]):
    """`table` has each row's probabilities. The report has only how many rows were matched."""

    verdict = SummaryField[None]()
    coverage = Frame[pd.DataFrame]()
    notes = Sentences()

    def __init__(
        self,
        summary: EstimateSummary,
        inputs: Sequence[Path],
        given: pd.DataFrame,
        added: pd.DataFrame,
        raw: Raw,
        names: Collection[int],
    ) -> None:
        """`names` are the positions of the columns that hold names."""
        super().__init__(summary, inputs)
        self._given, self._added, self._names = given, added.set_axis(given.index), names
        self._from_text, self._separator = raw.typed_by_hand, raw.separator

    @cached_property
    def table(self) -> pd.DataFrame:
        """The data's rows and columns, and then the new columns."""
        given = self._given.copy(deep=False)
        for i in range(given.shape[1] if self._from_text else 0):
            given.isetitem(i, _typed(given.iloc[:, i]))
        return pd.concat([given, self._added], axis=1)

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, Parquet or xlsx, by the name's ending. Only its owner can read it."""
        check_table_name(path)
        name = Path(path).name.lower()
        frame = self._as_text() if is_delimited(path) else self.table
        # Numbers with a decimal comma are read by the separator that they came with.
        content = table_bytes(frame, name, ";" if self._separator == ";" else ",")
        written = write_whole(path, content, self._inputs, private=True)
        self._whole = replace(self._whole, written=written)

    def _as_text(self) -> pd.DataFrame:
        given = self._given.copy(deep=False)
        for i in self._names:
            names = as_texts(given.iloc[:, i])
            if (formulas := names.str.match(_FORMULA)).any():
                given.isetitem(i, names.mask(formulas, "'" + names))
                notes = dict.fromkeys([*self._whole.notes, _MADE_INERT])
                self._whole = replace(self._whole, notes=tuple(notes))
        # Arrow spells numbers several times as fast as pandas does.
        added = pa.Table.from_pandas(self._added, preserve_index=False)
        added = added.cast(pa.schema((name, pa.string()) for name in added.column_names))
        return pd.concat([given, added.to_pandas().set_axis(given.index)], axis=1)


def _typed(texts: pd.Series) -> pd.Series:
    """Numbers, if every cell is plainly one. A code such as 02134 stays text."""
    values = texts.mask(texts == "")
    if not texts.str.fullmatch(_NUMBER).all():
        return values
    return values.astype("int64" if texts.str.fullmatch(r"-?[0-9]+").all() else "float64")

"""Repairing a data file, and leaving the columns that are not repaired as they were written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from proxylens.disparity.outcomes import account, left_out_notes, outcome_in
from proxylens.disparity.removal import evaluation
from proxylens.disparity.removal.conversions import for_repair
from proxylens.disparity.remover import DisparateImpactRemover
from proxylens.errors import InputError, listing, quote
from proxylens.files import FileRecord, is_pattern, write_whole
from proxylens.groups.attribute import attribute_columns, attribute_names
from proxylens.groups.population import Population, intersection
from proxylens.groups.reading import read_population
from proxylens.privacy import Census
from proxylens.results.data import DataRepairSummary, RepairCurvePoint
from proxylens.results.record import input_record
from proxylens.results.result import Frame, Result, Sentences, SummaryField
from proxylens.tables import Column, Table, is_number, load_table, numbers
from proxylens.tables.numerals import CELL_ERRORS
from proxylens.tables.parquet import PARQUET_SUFFIXES
from proxylens.tables.spellings import listed, listed_text
from proxylens.tables.write import is_delimited, table_bytes
from proxylens.text import Text, column_name, public, run_on, say


class DataRepair(Result[DataRepairSummary]):
    """How far each column moved, how well the group can still be guessed, and what that costs."""

    verdict = SummaryField[None]()
    notes = Sentences()
    movement = Frame[pd.DataFrame]()
    guessing = Frame[pd.DataFrame]()
    curves = Frame[pd.DataFrame]()

    def record(self, written: FileRecord) -> None:
        """Name the repaired table, with its hash, in the record."""
        self._whole = replace(self._whole, written=written)


class RepairedFile:
    """A file and its repair. Making one fits the remover, unless that is fitted already."""

    def __init__(
        self, remover: DisparateImpactRemover, path: Path, label: str | None, encoding: str
    ) -> None:
        """Read the file and repair it in memory. Nothing is written yet."""
        self._remover, self._path, self._label, self._encoding = remover, path, label, encoding
        if path.is_dir() or is_pattern(path):
            raise InputError(
                f"repair-data takes one file, and {path} stands for several. Fit it on one with "
                "--save, and give that to the others with --load."
            )
        self._names = attribute_names(remover.protected, remover.groups)
        fitted = getattr(remover, "columns_", None)
        named = [
            Column(name)
            for name in (label, remover.row_id, *([] if fitted else remover.keep or ()))
            if name
        ]
        known = [
            Column(
                column.name,
                "any" if column.categories is None else "category",
                tuple(column.categories or ()),
            )
            for column in fitted or ()
        ]
        self._missing = listed_text(remover.missing)
        grouping = attribute_columns(self._names, path, encoding, remover.groups)
        self._table = self._load([*known, *grouping, *named], missing=self._missing)
        self._notes = [*self._table.notes, *self._table.doubts_about(c.name for c in grouping)]
        frame = self._table.frame.copy(deep=False)
        # Numbers in text are read here and not by the remover, so that an error can name its line.
        numeric: dict[str, bool | None] = {
            column.name: column.categories is None for column in fitted or ()
        }
        if fitted is None:
            left = self._table.aliases(column.name for column in [*grouping, *named])
            numeric = {name: None for name in frame if name not in {*left, *_index_columns(path)}}
        for name, number in numeric.items():
            frame[name], notes = for_repair(frame[name], self._missing, number, self._table.where)
            self._notes += notes
        # A gap must not turn a column of whole numbers into one of fractions.
        whole = [
            name
            for name in frame.select_dtypes(float)
            if frame[name].isna().any()
            and not (frame[name].abs() >= 2**63).any()
            and (frame[name].dropna() % 1 == 0).all()
        ]
        self._frame = frame.astype(dict.fromkeys(whole, "Int64"))
        if fitted is None:
            remover.keep = [*listed(remover.keep), *_index_columns(path)]
            remover.fit(self._frame)
        self._repaired = [column.name for column in remover.columns_]
        if label and not self._table.aliases([label]).isdisjoint(self._repaired):
            raise InputError(
                f"This fitted repair changes {quote(label)}, so that cannot be the label. "
                "Fit it again with --label."
            )
        if not self._repaired:
            raise InputError("Every column is protected or kept, so there is nothing to repair.")
        self._after = remover.transform(self._frame)

    def _load(self, columns: list[Column], missing: Sequence[str] | None = None) -> Table:
        return load_table(
            self._path, columns, encoding=self._encoding, everything=True, missing=missing
        )

    def write(self, output: Path) -> FileRecord:
        stored, columns = self._stored(), {}
        for name in self._frame:
            title = self._table.matched[name]
            if name in self._repaired:
                columns[title] = _with_gaps_spelt(self._tidied(name), stored[title], output)
            elif self._keeps_spelling(self._frame[name], stored[title], output):
                columns[title] = stored[title]
            else:
                columns[title] = _with_gaps_spelt(self._frame[name], stored[title], output)
        return write_whole(
            output, table_bytes(pd.DataFrame(columns), output.name.lower()), [self._path]
        )

    def _stored(self) -> pd.DataFrame:
        """Each column as the file has it, under the file's own title."""
        table = self._table
        if not table.from_text:
            stored = pyarrow.parquet.read_table(self._path)
            return stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        titles = [title for title in table.matched.values() if title in table.header]
        return self._load([Column(title, "category", CELL_ERRORS) for title in titles]).frame

    def _keeps_spelling(self, typed: pd.Series, stored: pd.Series, output: Path) -> bool:
        """Whether a column that is not repaired can be written just as it was stored."""
        if not self._table.from_text:
            return True
        if is_number(typed) and (np.abs(numbers(typed)) >= 2**53).any():
            return True
        # A decimal comma would clash with the repaired columns' point.
        clashes = is_number(typed) and stored.astype(str).str.contains(",").any()
        return is_delimited(output) and is_delimited(self._path) and not clashes

    def _tidied(self, name: str) -> pd.Series:
        """A repaired column without the rounding noise of a midpoint, such as 75.41499999999999."""
        values = self._after[name]
        if values.dtype != "float64":
            return values
        moved = values != self._frame[name]
        return values.mask(moved, values[moved].map(lambda number: float(f"{number:.15g}")))

    def report(
        self, favorable: object, unfavorable: object = None, loaded: Path | None = None
    ) -> DataRepair:
        """With `favorable`, it has the fairness and utility curves. `loaded` is the remover's file."""
        remover, table = self._remover, self._table
        before, after = self._frame[self._repaired], self._after[self._repaired]
        populations = [
            read_population(
                name, table, compared=False, unknown=remover.unknown, groups=remover.groups
            )
            for name in self._names
        ]
        population = intersection(populations) if len(populations) > 1 else populations[0]
        movement = evaluation.movement(before, after)
        guessing = evaluation.guessing(before, after, population, remover.random_state)
        curves: list[RepairCurvePoint] = []
        notes = [*self._notes, *(note for attribute in populations for note in attribute.notes)]
        if favorable is not None and self._label:
            curves = evaluation.curves(
                remover, self._frame, population, self._label, favorable, unfavorable=unfavorable
            )
            outcome = outcome_in(self._frame[self._label], favorable, unfavorable)
            notes += outcome.notes()
            notes += left_out_notes(outcome.left_out(say("label")), say("left out of the sweep"))
        changed = any(row.changed for row in movement)
        if not changed:
            notes.insert(0, say("Nothing was changed: every cell has the value that it had."))
        left_out = self._unrepaired(populations)
        notes += left_out_notes(left_out, say("left as they are"))
        if remover.small_groups_:
            small = public(listing(remover.small_groups_))
            notes.append(say("Too few rows to repair, so left as they are: {}.", small))
        if not remover.keep:
            notes.append(
                say(
                    "No --label or --keep was given, so every other column "
                    "was repaired, an outcome or an id included."
                )
            )
        if others := [column_name(name) for name in self._frame if name not in self._repaired]:
            notes.append(say("Left as they are: {}.", run_on(others, ", ")))
        settings = {
            key: value for key, value in remover.get_params().items() if key != "drop_protected"
        }
        summary = DataRepairSummary(
            changed=changed,
            census=Census.of(table, populations),
            data=table.record,
            inputs=input_record("Fitted repair", loaded),
            rows=account(len(before), left_out),
            settings=settings,
            notes=tuple(notes),
            movement=tuple(movement),
            guessing=tuple(guessing),
            curves=tuple(curves),
        )
        return DataRepair(summary, [self._path])

    def _unrepaired(self, populations: list[Population]) -> dict[Text, int]:
        """The rows that are written as they were, by reason."""
        grouped = np.all([population.grouped for population in populations], axis=0)
        small = grouped & ~self._remover.repairs(self._frame)
        return {say("no group"): int((~grouped).sum()), say("too small a group"): int(small.sum())}


def _with_gaps_spelt(values: pd.Series, stored: pd.Series, output: Path) -> pd.Series:
    """Numbers with their gaps as the input spelt them, such as "Exempt" or -999."""
    spelt = values.isna() & stored.notna()
    if not (is_number(values) and spelt.any()):
        return values
    words = stored[spelt].astype(object)
    stand_ins = pd.to_numeric(words, errors="coerce").astype(object)
    if output.suffix.lower() in PARQUET_SUFFIXES:
        # A column of Parquet has one type, so a word becomes a null.
        return values.mask(spelt, pd.to_numeric(stand_ins))
    return values.astype(object).mask(
        spelt, words if is_delimited(output) else stand_ins.fillna(words)
    )


def _index_columns(path: Path) -> list[str]:
    """The columns of a Parquet file that pandas saved as its index. They identify rows."""
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return []
    names = (pyarrow.parquet.read_schema(path).pandas_metadata or {}).get("index_columns", ())
    return [
        name for name in names if isinstance(name, str) and not name.startswith("__index_level_")
    ]

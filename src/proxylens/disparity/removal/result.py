"""The result of `repair-data`."""

from pathlib import Path
from typing import Any

from proxylens.comparisons.ratios import Row
from proxylens.files import Written
from proxylens.report.result import records, table_of
from proxylens.results.result import Result

TABLES = {
    "movement": ("column", "changed", "mean_shift", "mean_shift_in_deviations"),
    "guessing": ("group", "reference", "ber_before", "ber_after"),
    "curves": ("classifier", "level", "ratio", "utility"),
}


class DataRepair(Result):
    """How far each column moved, how well the group can still be guessed, and what that costs."""

    verdict = None

    def __init__(
        self, tables: dict[str, list[Row]], facts: dict[str, Any], inputs: tuple[Path, ...]
    ) -> None:
        self._tables = {
            name: table_of(tables.get(name, []), columns) for name, columns in TABLES.items()
        }
        self._facts, self._inputs = facts, inputs

    def record(self, written: Written) -> None:
        """Name the repaired table, with its hash, in the record."""
        self._remark(written=written)

    def _summary(self) -> dict[str, Any]:
        tables = {name: records(table) for name, table in self._tables.items()}
        return {"result": "data_repair", "verdict": None, **self._facts, **tables}

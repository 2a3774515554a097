"""The result of `indirect_influence`."""

from pathlib import Path
from typing import Any

from proxylens.report.result import records, table_of
from proxylens.results.result import Result

TABLE_COLUMNS = ("feature", "indirect", "direct", "noise_floor")


CURVE_COLUMNS = ("feature", "level", "score")


class IndirectInfluence(Result):
    """How much a model's score falls when a feature, and every trace of it, is hidden.

    table: for each feature, the fall when it is obscured in all columns (`indirect`), when it
        alone is shuffled (`direct`), and when a shuffled copy is obscured (`noise_floor`).
    curves: the score at each level of obscuring. baseline: the score with nothing hidden.
    """

    def __init__(
        self,
        rows: list[dict[str, Any]],
        curves: list[dict[str, Any]],
        facts: dict[str, Any],
        inputs: tuple[Path, ...],
    ) -> None:
        self.table = table_of(sorted(rows, key=lambda row: -row["indirect"]), TABLE_COLUMNS)
        self.curves = table_of(curves, CURVE_COLUMNS)
        self.baseline: float = facts["baseline"]
        self.verdict = None
        self._facts, self._inputs = facts, inputs

    def _summary(self) -> dict[str, Any]:
        tables = {"table": records(self.table), "curves": records(self.curves)}
        return {"result": "indirect_influence", "verdict": None, **self._facts, **tables}

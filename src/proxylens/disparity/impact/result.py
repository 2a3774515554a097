"""The result of `impact`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.disparity.impact import scores as extra
from proxylens.disparity.impact.adjusted import ADJUSTED_COLUMNS
from proxylens.comparisons.proportions import ALPHA
from proxylens.comparisons.ratios import STRATIFIED_COLUMNS, TABLE_COLUMNS, Row
from proxylens.files import PathLike
from proxylens.report.disclosure import is_small
from proxylens.report.result import Result, records, table_of, write_csv
from proxylens.results.record import Scope, scope_text
from proxylens.text import joined
from proxylens.words import group_name, tau_text

_MOST_NAMED = 12
_BOUNDS = (
    "Groups are known only as probabilities. Weighting by them mixes the groups, and pulls a ratio "
    "toward 1; regressing on them does not, and can overshoot. A group is found only if both fail, "
    "and passes only if both pass."
)
TABLES = {
    "table": TABLE_COLUMNS,
    "segments": ("segment", *TABLE_COLUMNS),
    "stratified": STRATIFIED_COLUMNS,
    "scores": extra.SCORE_COLUMNS,
    "sweep": extra.SWEEP_COLUMNS,
    "errors": extra.ERROR_COLUMNS,
    "nyc": extra.NYC_COLUMNS,
    "adjusted": ADJUSTED_COLUMNS,
}


class Impact(Result):
    """Outcomes by group.

    verdict: "found", "none_found" or "inconclusive", over `table`, `segments` and `stratified`.
    table: each group's rate, and its ratio to the reference group's.
    segments, stratified: with `by`, the same in each segment, and over all segments.
    scores, sweep: with `score`, the gap in its own units, and the ratios at many cut-offs.
    adjusted: with `controls`, odds ratios, marginal effects and gaps in the score, beside the raw ones.
    errors: with `label`, the error rates. nyc: with `nyc`, New York City's tables.
    notes: rows left out, and gaps that the four-fifths rule passes over.
    """

    table: pd.DataFrame
    segments: pd.DataFrame
    stratified: pd.DataFrame
    scores: pd.DataFrame
    sweep: pd.DataFrame
    errors: pd.DataFrame
    nyc: pd.DataFrame
    adjusted: pd.DataFrame

    def __init__(
        self,
        tables: dict[str, list[Row]],
        facts: dict[str, Any],
        notes: list[str],
        inputs: tuple[Path, ...],
        doubts: Sequence[str] = (),
    ) -> None:
        """`doubts` are reasons why finding nothing would prove nothing."""
        for name, columns in TABLES.items():
            setattr(self, name, table_of(tables.get(name, []), columns))
        counts = [row["selected"] for row in tables.get("nyc", [])]
        self.nyc["selected"] = pd.Series(counts, dtype=object)
        # A segment with one group, or with nobody selected, compares nothing and hides nothing.
        segments = [
            row for row in tables.get("segments", []) if row["below_four_fifths"] is not None
        ]
        statuses = {
            row["status"] for row in [*tables["table"], *segments, *tables.get("stratified", [])]
        }
        if doubts:
            statuses.add("inconclusive")
        self.verdict = next((s for s in ("found", "inconclusive") if s in statuses), "none_found")
        self.notes = [*doubts, *notes, *_passed_over(tables["table"], facts["settings"]["tau"])]
        self._facts, self._inputs = facts, inputs

    def to_csv(self, path: PathLike) -> None:
        """Write New York City's tables if they were asked for, and else `table`."""
        name = "nyc" if len(self.nyc) else "table"
        shown = pd.DataFrame(
            self.summary()[name], columns=getattr(self, name).columns, dtype=object
        )
        write_csv(shown, path, self._inputs)

    def _summary(self) -> dict[str, Any]:
        tables = {name: records(getattr(self, name)) for name in TABLES}
        return {
            "result": "impact",
            "verdict": self.verdict,
            **self._facts,
            "notes": self.notes,
            **tables,
        }


def ungrouped_row(name: str, rows: int) -> Row:
    return {"name": name, "rows_without_group": rows}


def _passed_over(rows: list[Row], tau: float) -> list[str]:
    """What a reader could mistake for the absence of a gap."""
    clear = [row for row in rows if row["status"] == "none_found" and not is_small(row)]
    cases = {
        f"At or above {tau_text(tau)}, but significantly under the reference": lambda r: (
            r["p_value"] < ALPHA and r["ratio"] < 1
        ),
        f"At or above {tau_text(tau)}, but with too few rows to rule out a lower ratio": lambda r: (
            r["ratio_low"] < tau
        ),
        f"So far above the reference that its own rate is under {tau_text(tau)} of theirs": lambda r: (
            r["p_value"] < ALPHA and r["ratio"] > 1 / tau
        ),
    }
    notes = [_BOUNDS] if any("ratio_regressed" in row for row in rows) else []
    for text, applies in cases.items():
        if names := [
            group_name(row["protected"], row["group"])
            + scope_text(Scope(row.get("segment"), row.get("threshold")))
            for row in clear
            if applies(row)
        ]:
            more = " and others" if len(names) > _MOST_NAMED else ""
            notes.append(f"{text}: {joined(names[:_MOST_NAMED])}{more}.")
    return notes

"""The result of `certify`."""

from pathlib import Path
from typing import Any

from proxylens.comparisons.ratios import Row
from proxylens.report.result import records, table_of
from proxylens.results.result import Result

KEYS = ("protected", "group", "reference")


_TABLE = (
    *KEYS,
    "n",
    "beta",
    "beta_low",
    "beta_high",
    "ber",
    "ber_low",
    "ber_high",
    "predictor",
    "ber_threshold",
    "ber_needed",
    "ratio_bound",
    "status",
    "reason",
    "reference_n",
)


_PREDICTORS = (*KEYS, "predictor", "ber", "ber_low", "ber_high")


_LEAKS = (*KEYS, "column", "ber", "ber_low", "ber_high")


class Certificate(Result):
    """How well each group can be told from its reference, against what disparate impact needs.

    verdict: "none_found" if no predictor comes near the threshold; "found" if the group leaks,
        so that some rule could have disparate impact; else "inconclusive".
    ber, beta, ber_threshold, ratio_bound: those of the group that stands worst.
    table: the same for every group, with confidence bounds.
    predictors: each predictor's balanced error. leaks: that of each column alone.
    """

    def __init__(
        self,
        rows: list[Row],
        predictors: list[Row],
        leaks: list[Row],
        facts: Row,
        inputs: tuple[Path, ...],
    ) -> None:
        self.table = table_of(rows, _TABLE)
        self.predictors = table_of(predictors, _PREDICTORS)
        self.leaks = table_of(sorted(leaks, key=lambda row: row["ber"]), _LEAKS)
        order = ("found", "inconclusive", "none_found")
        worst = min(
            rows, key=lambda row: (order.index(row["status"]), row["ber"] - row["ber_threshold"])
        )
        self.verdict: str = worst["status"]
        self.ber, self.beta = worst["ber"], worst["beta"]
        self.ber_threshold, self.ratio_bound = worst["ber_threshold"], worst["ratio_bound"]
        self.notes: list[str] = facts["notes"]
        self._facts, self._inputs = facts, inputs

    def _summary(self) -> dict[str, Any]:
        figures = {
            name: getattr(self, name) for name in ("ber", "beta", "ber_threshold", "ratio_bound")
        }
        tables = {name: records(getattr(self, name)) for name in ("table", "predictors", "leaks")}
        return {
            "result": "certificate",
            "verdict": self.verdict,
            **figures,
            **self._facts,
            **tables,
        }

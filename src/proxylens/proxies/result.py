"""The result of an audit."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.disparity.impact.result import Impact
from proxylens.privacy import Census
from proxylens.report.result import Result, records


@dataclass(eq=False, repr=False, kw_only=True)
class Audit(Result):
    """What an audit found.

    verdict: "found", "none_found" or "inconclusive", with the `reason`.
    candidates: every piece that was measured, strongest first.
    witnesses: the candidates whose status is "witness".
    findings: the witnesses grouped for a person to read; likewise `accepted` and `unconfirmed`.
    gap: each column's part in each group's gap, whatever the verdict.
    unjudged: the failing ratios that no accepted column accounts for, with their drivers.
    coverage: what was searched in full, ruled out by a bound, or searched in part.
    changes: with a baseline, each finding of either audit and how it has changed.
    ratio_changes: with a baseline, each group's ratio then and now.
    impact: the rates of the favorable outcome by group, if it was named.
    means: for a regression, each group's mean output, and with a label actual against expected.
    notes: what a reader should know about the data, the model and the policy.

    These tables are whole. The summary, and so every report, withholds what could point to a person.
    """

    verdict: str
    reason: str
    candidates: pd.DataFrame
    findings: pd.DataFrame
    accepted: pd.DataFrame
    unconfirmed: pd.DataFrame
    gap: pd.DataFrame
    unjudged: pd.DataFrame
    coverage: pd.DataFrame
    impact: Impact | None
    means: pd.DataFrame
    notes: list[str]
    changes: pd.DataFrame | None = None
    ratio_changes: pd.DataFrame | None = None
    _facts: dict[str, Any]
    """The summary's entries on the model, the data, the attributes and the settings."""
    _profiles: list[dict[str, Any]]
    """For the columns of findings, their values by group and their effect on the score."""
    _census: Census
    _singled_out: dict[tuple[Any, ...], int]
    """By `piece_key`, as `Association.singled_out`."""
    _inputs: tuple[Path, ...] = ()

    @cached_property
    def witnesses(self) -> pd.DataFrame:
        return self.candidates[self.candidates["status"] == "witness"].reset_index(drop=True)

    def _summary(self) -> dict[str, Any]:
        tables = (
            "findings",
            "accepted",
            "unconfirmed",
            "gap",
            "unjudged",
            "means",
            "coverage",
            "witnesses",
            "candidates",
        )
        return {
            "result": "audit",
            "verdict": self.verdict,
            "reason": self.reason,
            **self._facts,
            "census": self._census,
            "singled_out": self._singled_out,
            "profiles": self._profiles,
            "notes": self.notes,
            "changes": None if self.changes is None else records(self.changes),
            "ratio_changes": None if self.ratio_changes is None else records(self.ratio_changes),
            "impact": self.impact and self.impact._summary(),
            **{name: records(getattr(self, name)) for name in tables},
        }

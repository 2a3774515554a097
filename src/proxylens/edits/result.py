"""The result of a repair."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.disparity.impact.result import Impact
from proxylens.edits.writing import FileWriter
from proxylens.errors import InputError, listing
from proxylens.files import PathLike
from proxylens.proxies.result import Audit
from proxylens.report.result import Result, records


@dataclass(eq=False, repr=False, kw_only=True)
class Repair(Result):
    """A repaired model, and what the repair cost.

    model: the repaired model, of the same type as the one that was given. None if `too_costly`.
    lift_lost, too_costly: with a label, the share of the lift over chance that is lost, and whether
        that is over `max_loss`. Then `prices` has the cost and gain of removing each finding alone.
    edits: what was changed, in order, with the witness that called for each change.
    before, after: the audits of the original and of the repaired model.
    verdict, impact: those of `after`.
    performance, rates: accuracy, AUC and approval rates on the held-out rows.
    warnings: what a reader must know first, such as that a group is worse off.
    constant: whether the repaired model gives every row the same decision.
    written_back: whether the model's own type could hold the repair. If not, `model` is a `Program`.
    frontier: with `frontier=True`, a row for each epsilon; `at(epsilon)` is that repair.
    """

    model: Any
    edits: pd.DataFrame
    before: Audit
    after: Audit
    performance: pd.DataFrame
    rates: pd.DataFrame
    warnings: list[str]
    constant: bool
    too_costly: bool
    lift_lost: float
    prices: pd.DataFrame
    written_back: bool
    frontier: pd.DataFrame | None = None
    _epsilon: float
    _others: dict[float, "Repair"] = field(default_factory=dict)
    """The frontier's repairs at other values of epsilon."""
    _settings: dict[str, Any]
    _writer: FileWriter
    _inputs: tuple[Path, ...] = ()

    @property
    def verdict(self) -> str:
        return self.after.verdict

    @property
    def impact(self) -> Impact | None:
        return self.after.impact

    def at(self, epsilon: float) -> "Repair":
        """The repair at one point of the frontier."""
        points = self._others | {self._epsilon: self}
        if epsilon not in points:
            raise InputError(f"The frontier has epsilon {listing(sorted(points))}, not {epsilon}.")
        return points[epsilon]

    def save(self, path: PathLike) -> None:
        """Write the model in the format that the name's ending says, once a reload has checked it.

        From then on, reports give the file's name and hash.
        """
        if self.too_costly:
            raise InputError(self.warnings[0])
        self._remark(written=self._writer.save(self.model, path))

    def _summary(self) -> dict[str, Any]:
        return {
            "result": "repair",
            "verdict": self.verdict,
            "constant": self.constant,
            "too_costly": self.too_costly,
            "lift_lost": self.lift_lost,
            "prices": records(self.prices),
            "written_back": self.written_back,
            "written": None,
            "warnings": self.warnings,
            "settings": self._settings,
            "edits": records(self.edits),
            "performance": records(self.performance),
            "rates": records(self.rates),
            "frontier": None if self.frontier is None else records(self.frontier),
            "before": self.before._summary(),
            "after": self.after._summary(),
        }

"""The result of a repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.disparity.impact.result import Impact
from proxylens.edits.start import FileWriter
from proxylens.errors import InputError, listing
from proxylens.files import PathLike
from proxylens.proxies.result import Audit
from proxylens.results.record import Verdict
from proxylens.results.repair import RepairSummary
from proxylens.results.result import Frame, Result, Sentences, SummaryField


class Repair(Result[RepairSummary]):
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

    verdict = SummaryField[Verdict]()
    constant = SummaryField[bool]()
    too_costly = SummaryField[bool]()
    lift_lost = SummaryField[float]()
    written_back = SummaryField[bool]()
    warnings = Sentences()
    edits = Frame[pd.DataFrame]()
    performance = Frame[pd.DataFrame]()
    rates = Frame[pd.DataFrame]()
    prices = Frame[pd.DataFrame]()
    frontier = Frame[pd.DataFrame | None]()

    def __init__(
        self, whole: RepairSummary, model: Any, writer: FileWriter, inputs: Sequence[Path]
    ) -> None:
        super().__init__(whole, inputs)
        self.model, self._writer = model, writer
        self._others: Mapping[float, Repair] = {}
        """The frontier's repairs at other values of epsilon."""

    @cached_property
    def before(self) -> Audit:
        return Audit(self._whole.before, self._inputs)

    @cached_property
    def after(self) -> Audit:
        return Audit(self._whole.after, self._inputs)

    @property
    def impact(self) -> Impact | None:
        return self.after.impact

    def at(self, epsilon: float) -> "Repair":
        """The repair at one point of the frontier."""
        points = {**self._others, self._whole.before.settings.epsilon: self}
        if epsilon not in points:
            raise InputError(f"The frontier has epsilon {listing(sorted(points))}, not {epsilon}.")
        return points[epsilon]

    def save(self, path: PathLike) -> None:
        """Write the model in the format that the name's ending says, once a reload has checked it.

        From then on, reports give the file's name and hash.
        """
        if self.too_costly:
            raise InputError(self.warnings[0])
        self._whole = replace(self._whole, written=self._writer.save(self.model, path))

"""What a repair and a search for alternatives hand over, and the result of a repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from proxylens.disparity.impact.result import Impact
from proxylens.edits.start import ROWS_CHECKED_SINGLY, Start, require_same
from proxylens.errors import InputError, listing
from proxylens.files import FileRecord, PathLike, check_output, write_whole
from proxylens.formats import OpenModel
from proxylens.formats.model_file import Estimator
from proxylens.formats.storage import round_trip
from proxylens.program import Run
from proxylens.proxies.auditor import Auditor, Examination
from proxylens.proxies.result import Audit
from proxylens.results.record import Verdict
from proxylens.results.repair import AlternativesSummary, RepairSummary
from proxylens.results.result import Frame, Result, Sentences, SummaryField
from proxylens.staging import staged

S = TypeVar("S", bound=RepairSummary | AlternativesSummary)
NOT_READ_WHOLE = (
    "The rows that change can be listed only for a table that is read whole. Leave out --changed "
    "(changed=...), or give a --block-rows that holds every row."
)


class NewModel(NamedTuple):
    """A model that can take the original's place."""

    model: Estimator
    opened: OpenModel
    auditor: Auditor
    run: Run
    """The model's, on the auditor's rows, which are in memory."""
    changed: np.ndarray | None
    """Shape (rows,): whether it decides otherwise, at any threshold. None for a streamed table."""

    @classmethod
    def of(
        cls, start: Start, examined: Examination, copy: bool, auditor: Auditor | None = None
    ) -> "NewModel":
        """`examined` is on the rows at hand. Give the `auditor` that read it, if that is another."""
        model = examined.model.copy() if copy else examined.model.model
        before, after = _decisions(start.at_hand), _decisions(examined)
        moved = (before[tier] != after[tier] for tier in before)
        changed = np.any([*moved], axis=0) if start.in_memory else None
        return cls(model, examined.model, auditor or start.hand_auditor, examined.run, changed)

    def save(
        self, model: Estimator, paths: Sequence[PathLike], inputs: Sequence[PathLike]
    ) -> list[FileRecord]:
        """Write `model`, which the user may have changed since; then load its bytes and run them."""
        parts, records, reloaded = self.opened.parts, list[FileRecord](), []
        for part, new, path in zip(parts, model if parts[1:] else [model], paths, strict=True):
            check_output(path, inputs)
            content, loaded = round_trip(new, Path(path).suffix.lower(), part.file)
            records.append(write_whole(path, content, inputs))
            reloaded.append(loaded)
            inputs = [*inputs, path]
        opened = self.opened.reopen(tuple(reloaded) if parts[1:] else reloaded[0])
        require_same(self.run, self.auditor.read(opened, ROWS_CHECKED_SINGLY)[0][0].examples.run)
        return records


def _decisions(examined: Examination) -> dict[float | None, np.ndarray]:
    """By threshold."""
    runs = {context.brief.threshold: context.examples.run for context in examined.contexts}
    return {threshold: run.labels for threshold, run in runs.items()}


class ModelResult(Result[S]):
    """A result that holds a new model."""

    swaps = Frame[pd.DataFrame](first=["name"])

    def __init__(self, whole: S, new: NewModel | None, inputs: Sequence[Path]) -> None:
        super().__init__(whole, inputs)
        self._new, self.model = new, new.model if new else None

    @cached_property
    def before(self) -> Audit:
        return Audit(self._whole.before, self._inputs)

    def _why_unwritable(self) -> str | None:
        raise NotImplementedError

    def save(
        self, path: PathLike, changed: PathLike | None = None, times: PathLike | None = None
    ) -> None:
        """Write the model in the format that the name's ending says, once a reload has checked it.

        From then on, reports give the file's name and hash. `times` is the file for the second of two
        models. `changed` is a file, which only its owner can read, for the numbers of the rows whose
        decision changes, counted from 1. All are written or none.
        """
        if refusal := self._why_unwritable():
            raise InputError(refusal)
        assert self._new is not None
        paths, parts = [path] if times is None else [path, times], self._new.opened.parts
        if len(paths) < len(parts):
            raise InputError("The price is two models. Name a file for the second too (times=...).")
        if len(paths) > len(parts):
            raise InputError("This is one model, which takes one file. Leave out times.")
        with staged():
            first, *second = self._new.save(self.model, paths, self._inputs)
            if changed is not None:
                if self._new.changed is None:
                    raise InputError(NOT_READ_WHOLE)
                rows = ["row", *np.flatnonzero(self._new.changed) + 1]
                content = "".join(f"{row}\n" for row in rows).encode()
                write_whole(changed, content, [*self._inputs, *paths], private=True)
        self._whole = replace(self._whole, written=first, written_times=next(iter(second), None))


class Repair(ModelResult[RepairSummary]):
    """A repaired model, and what the repair cost.

    model: the repaired model, of the same type as the one that was given; with `times`, a pair.
        None if `too_costly`.
    lift_lost, too_costly: with a label, the share of the lift over chance that is lost, and whether
        that is over `max_loss`. Then `prices` has the cost and gain of removing each finding alone.
    edits: what was changed, in order, with the witness that called for each change.
    before, after: the audits of the original and of the repaired model.
    verdict, impact: those of `after`.
    performance, rates: accuracy, AUC and approval rates on the held-out rows.
    auc_change, auc_change_low, auc_change_high: on the same rows, against the original, with a 95%
        interval. A regression has loss_change and its limits.
    swaps: how many of each group gain and lose the favorable outcome there, and their bad rates.
    warnings: what a reader must know first, such as that a group is worse off.
    constant: whether the repaired model gives every row the same decision.
    written_back: whether the model's own type could hold the repair. If not, `model` is a `Program`.
    frontier: with `frontier=True`, a row for each epsilon; `at(epsilon)` is that repair.
    """

    verdict = SummaryField[Verdict]()
    constant = SummaryField[bool]()
    too_costly = SummaryField[bool]()
    lift_lost = SummaryField[float]()
    auc_change = SummaryField[float | None]()
    auc_change_low = SummaryField[float | None]()
    auc_change_high = SummaryField[float | None]()
    loss_change = SummaryField[float | None]()
    loss_change_low = SummaryField[float | None]()
    loss_change_high = SummaryField[float | None]()
    written_back = SummaryField[bool]()
    warnings = Sentences()
    edits = Frame[pd.DataFrame]()
    performance = Frame[pd.DataFrame]()
    rates = Frame[pd.DataFrame]()
    prices = Frame[pd.DataFrame]()
    frontier = Frame[pd.DataFrame | None]()

    _others: Mapping[float, "Repair"] = {}
    """The frontier's repairs at other values of epsilon."""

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

    def _why_unwritable(self) -> str | None:
        return self.warnings[0] if self.too_costly else None

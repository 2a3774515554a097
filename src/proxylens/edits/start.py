"""The library's own model: examined where a repair starts, and checked when it is written back."""

from dataclasses import dataclass, replace
from functools import cached_property

from proxylens.edits.editors import require_editor
from proxylens.errors import InputError
from proxylens.formats import OpenModel
from proxylens.options import EditingCall
from proxylens.program import Program, Run
from proxylens.proxies.auditor import Auditor, Examination

ROWS_CHECKED_SINGLY = 25


@dataclass(frozen=True)
class Start:
    """Edits are chosen on the rows at hand: a table in memory, or a sample of a streamed one."""

    auditor: Auditor
    on_all: Examination
    hand_auditor: Auditor
    """That of the rows at hand. For a table in memory it is `auditor`."""
    at_hand: Examination
    refit: bool
    keep_volume: bool

    @classmethod
    def of(cls, auditor: Auditor, given: EditingCall, keep_volume: bool) -> "Start":
        """Examine the original, on all rows and on those at hand."""
        model, auditor = auditor.original, replace(auditor, editing=True)
        require_editor(model.program(auditor.data.lineage(model)), model.unread)
        on_all = auditor.examine(model)
        auditor = auditor.for_edits(on_all)
        rows = auditor.data.at_hand(given.sample, on_all.context)
        if rows is auditor.data:
            return cls(auditor, on_all, auditor, on_all, given.refit, keep_volume)
        hand_auditor = replace(auditor, data=rows)
        at_hand = hand_auditor.examine(model)
        return cls(auditor, on_all, hand_auditor, at_hand, given.refit, keep_volume)

    @property
    def in_memory(self) -> bool:
        return self.auditor is self.hand_auditor

    @cached_property
    def permitted(self) -> set[str]:
        """The attributes whose ratios the policy accepts, and their pairs. A search leaves those be."""
        names = {d.context.attribute.name for d in self.at_hand.detections if d.judge.permissions}
        pairs = self.auditor.data.compared.pairs
        return names | {pair.name for pair in pairs if names & {part.name for part in pair.parts}}

    @property
    def epsilon(self) -> float:
        return self.auditor.brief.criteria.epsilon

    def at_epsilon(self, epsilon: float) -> "Start":
        hand_auditor = self.hand_auditor.at_epsilon(epsilon)
        detections = hand_auditor.detect(self.at_hand.program, self.at_hand.run)
        at_hand = replace(self.at_hand, detections=detections)
        auditor, on_all = hand_auditor, at_hand
        if not self.in_memory:
            auditor = self.auditor.at_epsilon(epsilon)
            on_all = auditor.examine(auditor.original)
        return Start(auditor, on_all, hand_auditor, at_hand, self.refit, self.keep_volume)


def written_back(auditor: Auditor, model: OpenModel, program: Program, run: Run) -> Examination:
    """A copy of `model` that computes `program`, read and searched afresh. `run` is the program's."""
    examination = auditor.examine(model.reopen(model.export(program, run)), ROWS_CHECKED_SINGLY)
    require_same(run, examination.run, model.fitting.slack)
    return examination


def require_same(edited: Run, exported: Run, slack: float = 0.0) -> None:
    moved = abs(edited.scores - exported.scores) > slack + 1e-4 * (1 + abs(edited.scores))
    if moved.any():
        raise InputError(
            f"The model that was written back scores {moved.sum():,} rows differently from the "
            "repaired program, so it was discarded."
        )

"""Where a repair begins: the original model, examined."""

from dataclasses import dataclass, replace

from proxylens.edits.kinds import require_editor
from proxylens.options import EditingCall
from proxylens.proxies.auditor import Auditor, Examination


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
        return cls(
            auditor, on_all, hand_auditor, hand_auditor.examine(model), given.refit, keep_volume
        )

    @property
    def in_memory(self) -> bool:
        return self.auditor is self.hand_auditor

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

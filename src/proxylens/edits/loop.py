"""Algorithm 2: edit and audit again until no witness is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from proxylens.edits.editors import EDITORS, fitter_of
from proxylens.edits.editors.base import WHOLE_COLUMNS, Removal
from proxylens.edits.goal import Goal
from proxylens.edits.promises import Promises
from proxylens.edits.refit import loss_for
from proxylens.edits.refit.losses import Loss
from proxylens.edits.start import Start, written_back
from proxylens.program import Program, Rule, Run, ScoredRun, Scorer
from proxylens.progress import track
from proxylens.proxies.auditor import Examination
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import rank
from proxylens.results.repair import EditRow
from proxylens.searches.pieces import Candidate


@dataclass(frozen=True)
class Repaired:
    """Where a repair ends: the library's own model, read afresh."""

    on_all: Examination
    at_hand: Examination
    edits: list[EditRow]
    refitted: bool
    """Whether a refit follows each edit."""


class Witness(NamedTuple):
    candidate: Candidate
    detection: Detection


class _Draft(NamedTuple):
    """A program on the rows at hand. It need not be in a library's model yet."""

    program: Program
    run: Run
    detections: list[Detection]

    @classmethod
    def of(cls, examination: Examination) -> "_Draft":
        return cls(examination.program, examination.run, examination.detections)


def repaired(start: Start, goal: Goal) -> Repaired:
    """Edit until the model, as its library holds it, has no witness on all rows."""
    reviser, edits = Reviser(start, goal), list[EditRow]()
    at_hand, draft = start.at_hand, _Draft.of(start.at_hand)
    # This is None from an edit until all rows have been examined again.
    on_all: Examination | None = start.on_all
    for _ in track(count(), "Editing and auditing again"):
        in_table = first_witness(on_all.detections) if on_all else None
        if on_all and not in_table:
            break
        in_draft = first_witness(draft.detections)
        if witness := in_draft or in_table:
            draft, edit = reviser.edited(draft, witness, missed=not in_draft)
            edits.append(edit)
            on_all = None
        elif draft.program is not at_hand.program:
            # Rounding in the library's own number types could bring a witness back.
            at_hand = written_back(start.hand_auditor, at_hand.model, draft.program, draft.run)
            reviser.check(at_hand.program)
            draft = _Draft.of(at_hand)
        else:
            on_all = at_hand if start.in_memory else start.auditor.examine(at_hand.model)
    assert on_all is not None
    return Repaired(on_all, at_hand, edits, reviser.fitter is not None)


def first_witness(detections: list[Detection]) -> Witness | None:
    """The one whose turn it is."""
    pending = [
        Witness(candidate, detection)
        for detection in detections
        for candidate in detection.witnesses
    ]
    return min(pending, key=_turn, default=None)


def _turn(witness: Witness) -> tuple[int, int, float]:
    """Columns and sets go first, direct use and then the strongest; then the smallest piece."""
    piece = witness.candidate.piece
    direct, strength, _ = rank(witness.candidate, witness.detection.context)
    if piece.kind in WHOLE_COLUMNS:
        return 0, not direct, -strength
    return 1, piece.size, -strength


class Reviser:
    """One turn of the loop: an edit, a refit, the promises and a new search."""

    def __init__(self, start: Start, goal: Goal) -> None:
        self._auditor, self._original, self._goal = start.hand_auditor, start.at_hand.program, goal
        pieces = (
            candidate for detection in start.on_all.detections for candidate in detection.candidates
        )
        # A refit would hand the work of a removed proxy to the attribute itself.
        direct = any(piece.direct and piece.status == "accepted" for piece in pieces)
        self.fitter = fitter_of(self._original) if start.refit and not direct else None
        self._keep_volume = start.keep_volume

    @cached_property
    def _loss(self) -> Loss:
        assert isinstance(self._original, Scorer)
        return loss_for(self._original.head, self._goal)

    @cached_property
    def _promises(self) -> Promises:
        assert isinstance(self._original, Scorer)
        return Promises(self._original, self._goal, self._keep_volume)

    def edited(self, draft: _Draft, witness: Witness, missed: bool) -> tuple[_Draft, EditRow]:
        """A `missed` witness is one on all rows that the rows at hand, a sample, do not show."""
        candidate, detection = witness
        # The draft is the program at the first threshold.
        missed = missed or detection.context.program is not draft.program
        name = detection.context.attribute.name
        alike = (found for found in draft.detections if found.context.attribute.name == name)
        searched = next(alike, draft.detections[0]) if missed else detection
        refit = self.fitter is not None
        editor = EDITORS[draft.program.kind].editor(searched, self._goal, refit)
        option = editor.edit_missed(candidate, detection) if missed else editor.edit(candidate)
        program, run = self._settled(option.program(), draft.run)
        edit = EditRow(
            step=0,
            description=option.words,
            removes_columns=isinstance(option.words, Removal) or None,
            protected=name,
            kind=candidate.piece.kind,
            expression=candidate.piece.expression,
            columns=candidate.piece.columns,
            association=candidate.piece.association.strength,
            influence=candidate.influence.overall,
        )
        # Columns and sets go first, so once it is a small piece's turn their search can wait.
        gaps = candidate.piece.kind in WHOLE_COLUMNS
        return _Draft(program, run, self._auditor.detect(program, run, gaps)), edit

    def without(self, base: Detection, columns: Sequence[str]) -> Program | None:
        """The program of `base` with all use of these columns removed. None if it can edit none of them."""
        editor = EDITORS[self._original.kind].editor(base, self._goal, self.fitter is not None)
        if not (editable := editor.editable(columns)):
            return None
        return self._settled(editor.without_columns(editable).program(), editor.run)[0]

    def _settled(self, program: Program, before: Run) -> tuple[Program, Run]:
        """An edited program once it is refitted and keeps the original's promises, and its run."""
        if isinstance(program, Rule):
            rule = replace(program, kept=self._auditor.kept)
            return rule, rule.run(before.frame)
        assert isinstance(program, Scorer) and isinstance(before, ScoredRun)
        rows = before.frame, before.features
        if self.fitter:
            program = self.fitter(program, program.run(*rows), self._goal.fit, self._loss)
        program = self.promised(program, before)
        return program, program.run(*rows)

    def promised(self, program: Scorer, before: ScoredRun) -> Scorer:
        """An edited program, once it keeps the original's promises. `before` is any run on these rows."""
        return self._promises.kept(program, program.run(before.frame, before.features))

    def check(self, exported: Program) -> None:
        """Raise if the model that was written back breaks a promise."""
        if isinstance(exported, Scorer):
            self._promises.check(exported)

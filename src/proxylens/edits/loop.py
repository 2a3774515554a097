"""Algorithm 2: edit and audit again until no witness is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from proxylens.comparisons.proportions import NORMAL
from proxylens.edits.editors import EDITORS, fitter_of
from proxylens.edits.editors.base import WHOLE_COLUMNS, Removal
from proxylens.edits.goal import Goal
from proxylens.edits.promises import Promises
from proxylens.edits.refit.leaves import kept_back
from proxylens.edits.refit.losses import loss_toward, wanted_after
from proxylens.edits.retrain import imitation
from proxylens.edits.start import Start, written_back
from proxylens.errors import InputError
from proxylens.formats import OpenModel
from proxylens.program import Ensemble, Program, Rule, Run, ScoredRun, Scorer
from proxylens.progress import track
from proxylens.proxies.auditor import Examination
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import rank
from proxylens.results.repair import EditRow
from proxylens.searches.pieces import Candidate
from proxylens.text import run_on, say

_REFIT_ROWS = 60_000
_REGROWN = say("The trees were then grown again without the removed columns.")


@dataclass(frozen=True)
class Repaired:
    """Where a repair ends: the library's own model, read afresh."""

    on_all: Examination
    at_hand: Examination
    edits: list[EditRow]
    refitted: bool
    """Whether a refit follows each removal of a column."""


class Witness(NamedTuple):
    candidate: Candidate
    detection: Detection


class _Draft(NamedTuple):
    """A program on the rows at hand. It need not be in a library's model yet."""

    model: OpenModel
    """The model whose program it is an edit of."""
    program: Program
    run: Run
    detections: list[Detection]

    @classmethod
    def of(cls, examination: Examination) -> "_Draft":
        return cls(examination.model, examination.program, examination.run, examination.detections)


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
            if grown := reviser.regrown(draft, edits):
                words = run_on([edit.description, _REGROWN])
                draft, edits[-1] = grown, replace(edit, description=words)
            on_all = None
        elif draft.program is not at_hand.program:
            # Rounding in the library's own number types could bring a witness back.
            at_hand = written_back(start.hand_auditor, draft.model, draft.program, draft.run)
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
    if _is_whole(witness.candidate):
        return 0, not direct, -strength
    return 1, piece.size, -strength


def _is_whole(candidate: Candidate) -> bool:
    return candidate.piece.kind in WHOLE_COLUMNS


def _reads_the_group(found: Detection) -> bool:
    """Whether an accepted column holds the group and no more. A refit would hand it a proxy's work."""
    attribute, frame = found.context.attribute, found.context.examples.run.frame
    kept = (c.piece.columns for c in found.candidates if c.direct and c.status == "accepted")
    read = attribute.columns & set[str]().union(*kept) if found.witnesses else ()
    return any(frame[name].nunique() <= len(attribute.labels) for name in read)


class Reviser:
    """One turn of the loop: an edit, a refit, the promises and a new search."""

    def __init__(self, start: Start, goal: Goal) -> None:
        self._auditor, self._original, self._goal = start.hand_auditor, start.at_hand, goal
        refit = start.refit and not any(map(_reads_the_group, start.at_hand.detections))
        self.fitter = fitter_of(self._original.program) if refit else None
        self._keep_volume = start.keep_volume
        self._rows = goal.everyone[:: 1 + len(goal.everyone) // _REFIT_ROWS]
        """Those of a refit, which needs no label."""

    @cached_property
    def _promises(self) -> Promises:
        program, deployment = self._original.program, self._auditor.deployment
        assert isinstance(program, Scorer)
        later = (deployment.at(program, cut) for cut in deployment.settings.thresholds[1:])
        tiers = [tier.head.score for tier in later] if self._keep_volume else []  # type: ignore[attr-defined]
        return Promises(program, self._goal, self._keep_volume, tiers)

    def edited(self, draft: _Draft, witness: Witness, missed: bool) -> tuple[_Draft, EditRow]:
        """A `missed` witness is one on all rows that the rows at hand, a sample, do not show."""
        candidate, detection = witness
        # The draft is the program at the first threshold.
        missed = missed or detection.context.program is not draft.program
        name = detection.context.attribute.name
        alike = (found for found in draft.detections if found.context.attribute.name == name)
        searched = next(alike, draft.detections[0]) if missed else detection
        refit = self.fitter is not None and candidate.piece.kind not in ("guard", "branch")
        editor = EDITORS[draft.program.kind].editor(searched, self._goal, refit)
        option = editor.edit_missed(candidate, detection) if missed else editor.edit(candidate)
        # After the edit of a smaller piece, a refit would hand its work to its columns' other pieces.
        removal = isinstance(option.words, Removal)
        program, run = self._settled(option.program(), draft.run, refit=removal)
        edit = EditRow(
            step=0,
            description=option.words,
            removes_columns=removal or None,
            protected=name,
            kind=candidate.piece.kind,
            expression=candidate.piece.expression,
            columns=candidate.piece.columns,
            association=candidate.piece.association.strength,
            influence=candidate.influence.overall,
        )
        # Columns and sets go first, so their search can wait while a column is known to be a witness,
        # and once it is a small piece's turn.
        enough = _is_whole if _is_whole(candidate) else lambda _: True
        return _Draft(draft.model, program, run, self._auditor.detect(program, run, enough)), edit

    def regrown(self, draft: _Draft, edits: Sequence[EditRow]) -> _Draft | None:
        """Boosted trees that are grown again once the last column has gone, if they clearly do better.

        The old trees may have no split at which another column could take up a removed one's work.
        But from few rows, new ones learn less than the old ones know. Rows that are kept back decide.
        """
        program, run, original = draft.program, draft.run, self._original
        if not (self.fitter and isinstance(program, Scorer) and isinstance(run, ScoredRun)):
            return None
        boosted = program.kind is Ensemble and program.freedom == "free" and run.raw.shape[1] == 1
        waiting = first_witness(draft.detections)
        is_last = not (waiting and _is_whole(waiting.candidate))
        gone = {name for edit in edits for name in edit.columns} - {*program.used_columns(run)}
        # New trees would undo the edit of any smaller piece.
        if not (boosted and is_last and gone and all(edit.removes_columns for edit in edits)):
            return None
        unused = {c.name for c in program.columns} - {*original.program.used_columns(original.run)}
        loss = loss_toward(wanted_after(run, self._goal), program.head, self._goal)
        learnt, tried = (self._rows[kept_back(self._rows) == back] for back in (False, True))
        try:
            model = imitation(original, self._goal, sorted(gone | unused), learnt, loss)
            context = self._auditor.read(model)[0][0]
        except InputError:
            return None
        grown, grown_run = self._settled(context.program, context.examples.run)
        assert isinstance(grown_run, ScoredRun)
        gains = (loss.at(run.raw)[0] - loss.at(grown_run.raw)[0])[tried]
        if not gains.sum() > NORMAL * np.linalg.norm(gains):
            return None
        return _Draft(model, grown, grown_run, self._auditor.detect(grown, grown_run, _is_whole))

    def without(self, base: Detection, columns: Sequence[str]) -> Program | None:
        """The program of `base` with all use of these columns removed. None if it can edit none of them."""
        editor = EDITORS[base.context.program.kind].editor(
            base, self._goal, self.fitter is not None
        )
        if not (editable := editor.editable(columns)):
            return None
        return self._settled(editor.without_columns(editable).program(), editor.run)[0]

    def _settled(self, program: Program, before: Run, refit: bool = True) -> tuple[Program, Run]:
        """An edited program once it is refitted and keeps the original's promises, and its run."""
        if isinstance(program, Rule):
            rule = replace(program, kept=self._auditor.kept)
            return rule, rule.run(before.frame)
        assert isinstance(program, Scorer) and isinstance(before, ScoredRun)
        run = program.run(before.frame, before.features)
        if self.fitter and refit:
            loss = loss_toward(wanted_after(run, self._goal), program.head, self._goal)
            program = self.fitter(program, run, self._rows, loss)
        program = self.promised(program, run)
        return program, program.run_alike(run)

    def promised(self, program: Scorer, alike: ScoredRun) -> Scorer:
        """An edited program, once it keeps the original's promises. `alike` is as for `run_alike`."""
        return self._promises.kept(program, alike)

    def check(self, exported: Program) -> None:
        """Raise if the model that was written back breaks a promise."""
        if isinstance(exported, Scorer):
            self._promises.check(exported)

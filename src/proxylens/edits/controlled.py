"""Taking out only the part of each column's gap that the outcomes do not bear out within groups."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from proxylens.edits.editors import fitter_of
from proxylens.edits.goal import Goal
from proxylens.edits.refit.losses import loss_toward
from proxylens.evidence.weighing import unsupported_parts
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.program import Blend, Linear, ScoredRun, Scorer
from proxylens.proxies.auditor import Examination

_LEAST_SHARE = 2 / 3


def controlled(original: Examination, goal: Goal, labels: Labels) -> Scorer | None:
    """The original, with its numbers moved toward its own scores less those parts.

    None if there is no label, no such part, or no one score with numbers that can be moved.
    """
    program, run = original.program, original.run
    if not (goal.labelled and isinstance(program, Scorer) and isinstance(run, ScoredRun)):
        return None
    fitter, head, body = fitter_of(program), program.head, program.body
    if (
        not fitter
        or program.freedom == "intercept"
        or isinstance(head, Blend)
        or run.raw.shape[1] > 1
    ):
        return None
    contexts = (found.context for found in original.tiers[0] if not found.judge.permissions)
    parts = [
        unsupported_parts(Reader(context), labels, goal.fit)
        for context in contexts
        if not context.attribute.parts and context.attribute.segment is None
    ]
    if not (names := set[str]().union(*parts)):
        return None
    move = np.sum([part for by_column in parts for part in by_column.values()], axis=0)[:, None]
    move = move if original.task.target else -move
    wanted = run.raw - move
    if head.link == "probability":
        wanted = expit(logit(run.raw.clip(0, 1)) - move)
    loss = loss_toward(wanted, head, goal)
    if not isinstance(body, Linear):
        # The ridge and the trees' own splits hold back a part of the move, so more is asked for.
        moved = fitter(program, run, goal.everyone, loss).run_alike(run)
        asked, made = ((scores - run.raw)[goal.everyone] for scores in (wanted, moved.raw))
        share = max(np.vdot(made, asked) / np.vdot(asked, asked), _LEAST_SHARE)
        loss = loss_toward(run.raw + (wanted - run.raw) / share, head, goal)
        return fitter(program, run, goal.everyone, loss)
    # The fitter leaves a weight of zero alone, and those of the other columns are to stay.
    still = body.weights * [names.isdisjoint(sources) for sources in program.inputs.sources]
    free = replace(program, body=replace(body, weights=body.weights - still))
    moved = fitter(free, run, goal.everyone, loss).body
    return replace(program, body=replace(moved, weights=moved.weights + still))

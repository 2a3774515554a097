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
    contexts = (detection.context for detection in original.tiers[0])
    parts = [
        unsupported_parts(Reader(context), labels, goal.fit)
        for context in contexts
        if not context.attribute.parts and context.attribute.segment is None
    ]
    if not (names := set[str]().union(*parts)):
        return None
    move = np.sum([part for by_column in parts for part in by_column.values()], axis=0)[:, None]
    move = move if original.task.target else -move
    wanted = (
        expit(logit(run.raw.clip(0, 1)) - move) if head.link == "probability" else run.raw - move
    )
    loss = loss_toward(wanted, head, goal)
    if not isinstance(body, Linear):
        return fitter(program, run, goal.everyone, loss)
    # The fitter leaves a weight of zero alone, and those of the other columns are to stay.
    still = body.weights * [names.isdisjoint(sources) for sources in program.inputs.sources]
    free = replace(program, body=replace(body, weights=body.weights - still))
    moved = fitter(free, run, goal.everyone, loss).body
    return replace(program, body=replace(moved, weights=moved.weights + still))

"""One score for any model, which rises toward the target outcome: log-odds where it has them."""

import numpy as np
from scipy.special import logit

from proxylens.program.heads import Blend, Choice, Head
from proxylens.program.model import Program, Run, Task
from proxylens.program.rules.nodes import ORDERINGS
from proxylens.program.rules.rule import Rule, RuleRun
from proxylens.program.scorer import ScoredRun, Scorer

_SUREST = 0.005
"""A tree can give a probability of 0 or 1, which has no log-odds."""


def toward_target(program: Program, run: Run, task: Task) -> np.ndarray:
    """Shape (rows,). The run's decisions must be indices into the task's outcomes."""
    if isinstance(program, Scorer) and isinstance(run, ScoredRun):
        return head_scores(program.head, run.raw, task)
    if isinstance(program, Rule) and isinstance(run, RuleRun):
        return _rule_scores(program, run, task)
    if run.scores.ndim > 1:
        return _lead(run.scores, task.target)
    return run.scores if task.target else -run.scores


def head_scores(head: Head, raw: np.ndarray, task: Task) -> np.ndarray:
    """From shape (rows, scores) to (rows,)."""
    if isinstance(head, Blend) or head.link == "probability":
        chances = head.shown(raw)
        if chances.ndim == 1:
            chances = np.column_stack([1 - chances, chances])
        return logit(chances[:, task.target].clip(_SUREST, 1 - _SUREST))
    if isinstance(head, Choice):
        return _lead(raw, task.target)
    return raw[:, 0] if task.target else -raw[:, 0]


def _lead(scores: np.ndarray, target: int) -> np.ndarray:
    """From shape (rows, classes): the target's log-odds against all other classes."""
    others = np.delete(scores.T, target, axis=0).astype(float, order="C", copy=False)
    top = np.nan_to_num(others.max(axis=0), posinf=0, neginf=0)
    with np.errstate(divide="ignore"):
        return scores[:, target] - (np.log(np.exp(others - top).sum(axis=0)) + top)


def _rule_scores(rule: Rule, run: RuleRun, task: Task) -> np.ndarray:
    """The number that the rule cuts, if it is one test of one number. Else whether the target is given."""
    if task.regression or rule.threshold is not None:
        return run.scores if task.target else -run.scores
    test, results = rule.root, [True, False]
    if test.op == "if" and all(branch.op == "const" for branch in test.args[1:]):
        test, results = test.args[0], [branch.value for branch in test.args[1:]]
    wanted = [result == task.outcomes[task.target] for result in results]
    if test.op not in ORDERINGS or wanted[0] == wanted[1] or run.evaluator.is_text(test.args[0]):
        return (run.decisions == task.target).astype(float)
    left, right = (run.evaluator.values(side).astype(float) for side in test.args)
    with np.errstate(invalid="ignore"):
        return left - right if test.op.startswith(">") == wanted[0] else right - left

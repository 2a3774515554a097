"""How each kind of program is edited and refitted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from proxylens.edits.editors.base import Editor
from proxylens.edits.editors.linear import LinearEditor, NetworkEditor
from proxylens.edits.editors.rules import RuleEditor
from proxylens.edits.editors.trees import TreeEditor
from proxylens.edits.refit.leaves import refit_leaves
from proxylens.edits.refit.linear import refit_weights
from proxylens.edits.refit.losses import Loss
from proxylens.errors import InputError
from proxylens.program import Ensemble, Linear, Network, Program, Rule, ScoredRun, Scorer

Fitter = Callable[[Scorer, ScoredRun, np.ndarray, Loss], Scorer]
"""From a program, its run, the fitting rows and the loss, to the program with new numbers."""


class Editing(NamedTuple):
    editor: type[Editor[Any]]
    fitter: Fitter | None


EDITORS: dict[type, Editing] = {
    Rule: Editing(RuleEditor, None),
    Linear: Editing(LinearEditor, refit_weights),
    Network: Editing(NetworkEditor, refit_weights),
    Ensemble: Editing(TreeEditor, refit_leaves),
}
"""By `Program.kind`."""


def require_editor(program: Program, unread: str | None = None) -> None:
    """`unread` says why proxylens could not look inside the model."""
    if program.kind not in EDITORS:
        raise InputError(
            "This model can be audited but not repaired: proxylens sees only its predictions, and "
            "has nothing inside it to edit. Audit it, and train it again without the columns found."
            + (f" {unread}" if unread else "")
        )


def fitter_of(program: Program) -> Fitter | None:
    """None if the program has no numbers that its library would let a refit change."""
    if isinstance(program, Scorer) and program.freedom == "fixed":
        return None
    return EDITORS[program.kind].fitter

"""What an audit or a repair asks of a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.formats.adapter import Fitting, Training
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.program import Program, Rule, Run, Scorer
from proxylens.program.heads import with_own_cutoff
from proxylens.tables import Column, Table, load_table, with_missing
from proxylens.tables.doubts import Size
from proxylens.text import Text

Lineage = tuple[tuple[str, ...], ...]
"""For each feature, the source columns that it is computed from."""


class OpenModel:
    """As it stands, a model that is a `Program` already, with nothing to translate or check."""

    notes: Sequence[Text] = ()
    unread: str | None = None
    """Why proxylens could not look inside it, if there is more to say than that it is a function."""
    file: ModelFile | None = None
    """What the model's file said. A repaired model is written in the same layout."""

    def __init__(self, model: Program, missing: Any = None) -> None:
        self.model: Estimator = model
        self._missing = missing

    @property
    def columns(self) -> tuple[Column, ...]:
        """The source columns that the model takes."""
        return tuple(with_missing(self.model.columns, self._missing))

    @property
    def parts(self) -> tuple["OpenModel", ...]:
        """The models that have a file each: itself, unless it is a product of two."""
        return (self,)

    @property
    def sizes(self) -> dict[str, Size]:
        """For the columns of which the model has kept it, how large their numbers were in training."""
        return {}

    @property
    def kind(self) -> str:
        return type(self.model).__name__.lower()

    @property
    def fitting(self) -> Fitting:
        quantity = self.model.quantity if isinstance(self.model, Scorer) else None
        return Fitting(log_link=quantity is not None and quantity.link == "log")

    def meet(self, header: Sequence[str], shared: bool = False) -> None:
        """Settle which of a table's columns it takes. `load` does so, if this has not been called.

        If they are `shared` with another model, it calls them as the table does.
        """

    def load(self, data: Any, others: Sequence[Column] = (), **options: Any) -> Table:
        """Read the model's columns, and `others`, from a table or a file."""
        return load_table(data, [*self.columns, *others], **options)

    def lineage(self, frame: pd.DataFrame) -> Lineage:
        """The source columns of each feature. A custom step is probed on these rows."""
        return ()

    def program(self, lineage: Lineage) -> Program:
        return self.model

    def check(self, run: Run, *, all_scores: bool = False, singly: int = 0) -> int:
        """Compare a run with the library's own predictions. Returns how many rows were compared.

        With `all_scores`, scores are compared on as many rows as decisions. With `singly`, about
        that many rows are also scored one at a time.
        """
        return 0

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """The model's own decisions."""
        return self.model.run(frame).labels

    def export(self, program: Program, run: Run | None = None) -> Estimator:
        """A new model of the user's type that computes `program`, with its own cut-off.

        A product needs the program's `run`, to share the level between its two models.
        """
        if isinstance(program, Rule):
            return replace(self.model, root=program.root)
        assert isinstance(program, Scorer)
        head = with_own_cutoff(program.head, self.model.head)
        return replace(self.model, body=program.body, head=head)

    def trained(self, frame: pd.DataFrame, training: Training, without: Sequence[str]) -> Estimator:
        """A new model of the user's type, trained with these columns held constant."""
        raise InputError(
            f"proxylens cannot train this {self.kind} again. Give a function that does (train=...)."
        )

    def copy(self) -> Estimator:
        return self.model

    def reopen(self, model: Estimator) -> "OpenModel":
        """Open an exported model, which takes the same columns as this one."""
        return OpenModel(model, self._missing)

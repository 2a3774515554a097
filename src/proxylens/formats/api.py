"""The ways to open a model: for an audit, as a program, or as a black box."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.arguments import takes
from proxylens.errors import InputError, UnreadableError
from proxylens.formats.model_file import Estimator, ModelFile, missing_elsewhere
from proxylens.formats.opened.base import OpenModel
from proxylens.formats.opened.library import LibraryModel
from proxylens.formats.opened.opaque import OpaqueModel, intake_of
from proxylens.formats.storage import load_model
from proxylens.options import ModelOptions, ToProgramCall
from proxylens.program import Opaque, Program
from proxylens.program.responses import remarks_on
from proxylens.tables import Column, Table, load_table
from proxylens.text import Text


def open_model(
    model: Estimator, options: ModelOptions = ModelOptions(), unread: str | None = None
) -> OpenModel:
    """Open a fitted model, a function, a program, a file's path or a file that has been loaded.

    What proxylens cannot look inside is opened for its predictions alone. So is a model whose
    reading has proved wrong on some rows: `unread` then says how.
    """
    file = model if isinstance(model, ModelFile) else load_model(model, options)
    if unread:
        return OpaqueModel(file, options, unread)
    try:
        return translated(file, options)
    except UnreadableError as error:
        reason = error.reason
    return OpaqueModel(file, options, reason)


def translated(file: ModelFile, options: ModelOptions) -> OpenModel:
    """As `open_model`, but a model that proxylens cannot look inside raises `UnreadableError`."""
    if not isinstance(file.model, Program):
        return LibraryModel(file, options)
    if options.features is not None or options.classes is not None or options.categories:
        raise InputError(
            "A rule names its own columns and outcomes. Leave out features, classes and categories."
        )
    return OpenModel(file.model, options.missing)


@takes(ToProgramCall)
def to_program(given: ToProgramCall) -> Program:
    """Translate a fitted model or a model file, and check the result against it on `data`."""
    options = given.only(ModelOptions)
    opened = translated(load_model(given.model, options), options)
    table = opened.load(given.data, encoding=given.encoding, tidy=False, missing=given.missing)
    program = opened.program(opened.lineage(table.frame))
    opened.check(program.run(table.frame), all_scores=True)
    return program if given.threshold is None else program.with_threshold(given.threshold)


class BlackBox:
    """A model as indirect influence takes it: only its `predict`, and with the whole table."""

    def __init__(self, model: Estimator, options: ModelOptions) -> None:
        self._file, self._options = load_model(model, options), options
        self.kind = type(self._file.model).__name__
        self.inputs: list[str] = []
        """The columns that the model takes, once a table is loaded."""
        self._opened: OpenModel | None = None
        try:
            self._opened = translated(self._file, options)
        except UnreadableError:
            if not self._takes_any_columns():
                self._opened = OpaqueModel(self._file, options)

    def _takes_any_columns(self) -> bool:
        """Whether neither the user nor the model says what its inputs are, or how many."""
        model = self._file.model
        intake = intake_of(model)
        counted = intake.width is not None or hasattr(model, "n_features_in_")
        return not (self._options.features or intake.names or counted)

    def load(self, data: Any, others: Sequence[Column], label: str | None) -> Table:
        """The whole table. A model that names no inputs is given every column but the label."""
        missing, encoding = missing_elsewhere(self._options), self._options.encoding
        load = self._opened.load if self._opened else load_table
        table = load(data, others, encoding=encoding, everything=True, missing=missing)
        if not self._opened:
            features = [name for name in table.frame if name != label]
            self._opened = OpaqueModel(self._file, replace(self._options, features=features))
        self.inputs = [column.name for column in self._opened.columns]
        return table

    def doubts(self, table: Table) -> list[Text]:
        """Reasons to think that the table that was loaded is not as the model knew it."""
        assert self._opened is not None, "A table must be loaded first."
        doubts = table.doubts_about(self.inputs)
        # Influence also takes models that an audit refuses, such as one with several outputs.
        with suppress(InputError):
            program = self._opened.program(self._opened.lineage(table.frame))
            if isinstance(program, Opaque):
                program = program.settled(program.outputs(table.frame))
            remarks = remarks_on(program, program.run(table.frame), self._opened.sizes)
            doubts += [remark.text for remark in remarks if remark.is_doubt]
        return doubts

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        assert self._opened is not None, "A table must be loaded first."
        return self._opened.predict(frame)

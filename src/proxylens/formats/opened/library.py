"""A library's model: translated to a program, checked against its library, and written back."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import TargetEncoder

from proxylens.errors import InputError, UnreadableError
from proxylens.formats.adapter import Fitting, Training, UnsettledError, UnwritableError
from proxylens.formats.failures import adapter_code, library_code, with_version
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.formats.opened.base import Lineage, OpenModel
from proxylens.formats.opened.check import LibraryCheck, checked_rows
from proxylens.formats.opened.fitted import FittedModel, known_categories
from proxylens.formats.pipeline.lineage import Matrix, compose, trace, transform
from proxylens.formats.pipeline.wrappers import (
    estimators_in,
    require_fitted,
    unwrap,
    wrapped_cutoff,
)
from proxylens.formats.registry import PICKLES, adapter_class
from proxylens.options import ModelOptions
from proxylens.program import Features, Head, Inputs, Program, Run, ScoredRun, Scorer
from proxylens.program.heads import TotalPoints, with_own_cutoff
from proxylens.program.model import class_names
from proxylens.tables import is_number
from proxylens.text import Label


class LibraryModel(FittedModel):
    """A model whose final estimator an adapter reads."""

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        """Read the final estimator with its adapter, and any threshold that is wrapped around it."""
        layers = unwrap(file.model)
        kind = adapter_class(layers.final)
        require_fitted(layers.final)
        untrusted = file.stored_as not in (None, *PICKLES.suffixes)
        with library_code("The model is damaged"), adapter_code(layers.final, untrusted):
            self._adapter = kind(layers.final)
        self._head: Head = self._adapter.head
        """The model's own head, with its own names for the classes."""
        if layers.thresholder is not None:
            with adapter_code(layers.thresholder):
                self._head = wrapped_cutoff(layers.thresholder, self._head)
        self._is_written = False
        """Whether it is a repair that proxylens wrote, and so must be read as it was meant."""
        classes = file.classes if options.classes is None else options.classes
        # The outcomes of a table of points come with its threshold, and are named there.
        named_later = isinstance(self._head, TotalPoints)
        self._classes = class_names(self._head.classes, None if named_later else classes)
        super().__init__(file, options, layers, self._adapter)

    @property
    def fitting(self) -> Fitting:
        fitting = self._adapter.fitting
        # The table that was loaded may call a variable by another name.
        binnings = dict(zip(self._names, fitting.binnings.values(), strict=False))
        log_link = getattr(self._adapter.head, "link", None) == "log"
        return replace(fitting, binnings=binnings, log_link=log_link)

    def _adapt(self, frame: pd.DataFrame) -> None:
        if not self._steps:
            self._adapter.adapt(self._given(frame))
        if self._has_open_inputs():
            try:
                self._encode(frame.iloc[checked_rows(len(frame))])
            except UnsettledError:
                raise
            except InputError:
                return  # A step may fail on a column that is yet to be read in another way.
            self._type_native_inputs()

    def _known_categories(self) -> list[tuple[Label, ...]]:
        return [*known_categories(self._steps), *map(tuple, self._adapter.categories.values())]

    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        return self._encode(frame).dense(self._adapter.body.used)

    def _transformed(self, frame: pd.DataFrame) -> Matrix:
        with library_code():
            return transform(self._steps, self._given(frame))

    def _encode(self, frame: pd.DataFrame) -> Features:
        with library_code():
            x = self._transformed(frame)
            try:
                with adapter_code(self._final):
                    self._adapter.adapt(x)
                    return self._adapter.features(x)
            except UnreadableError:
                # If the library fails on these rows too, the rows are at fault, and it says how.
                self._decisions(frame)
                raise

    def lineage(self, frame: pd.DataFrame) -> Lineage:
        with library_code():
            sample = frame.iloc[checked_rows(len(frame))]
            reads = trace(self._steps, len(self._names), lambda: self._given(sample))
            with adapter_code(self._final):
                feature_reads = self._adapter.reads(lambda: self._transformed(sample))
        if len(reads) != self._adapter.width:
            raise InputError(
                f"The pipeline's steps give {len(reads):,} columns, but its final estimator takes "
                f"{self._adapter.width:,}."
            )
        taken, sources = {column.name for column in self.columns}, self._sources
        return tuple(
            tuple(dict.fromkeys(sources[i] for i in positions if sources[i] in taken))
            for positions in compose(feature_reads, reads)
        )

    def program(self, lineage: Lineage) -> Scorer[Any]:
        with adapter_code(self._final):
            direct = not (self._steps or self._dummies)
            conditions = self._adapter.conditions(self._names) if direct else {}
            monotone = self._adapter.monotone()
        hashed = self._adapter.hashed_record() or self._steps
        inputs = Inputs(self.columns, lineage, self._encode, conditions, None, hashed)
        head = replace(self._head, classes=self._classes)
        return Scorer(inputs, self._adapter.body, head, self._adapter.freedom, monotone)

    def check(self, run: Run, *, all_scores: bool = False, singly: int = 0) -> int:
        assert isinstance(run, ScoredRun)
        if self._adapter.fitting.binnings:
            return 0  # No library stands behind a table.
        name, rounding = with_version(self._final), self._adapter.rounding
        library = LibraryCheck(name, self._head, rounding, self._decisions, self._outputs)
        try:
            return library.compare(run, all_scores, singly)
        except UnreadableError as error:
            if self._is_written:
                raise InputError(f"The repaired model was discarded. {error.reason}") from error
            raise

    def _outputs(self, frame: pd.DataFrame) -> np.ndarray:
        with library_code():
            x = self._adapter.accepted(self._transformed(frame))
            return np.asarray(self._adapter.outputs(x))

    def _decisions(self, frame: pd.DataFrame) -> np.ndarray:
        """The library's decisions, as indices into the classes; or a regression's output."""
        with library_code():
            x = self._given(frame)
            x = x if self._steps else self._adapter.accepted(x)
            decided = np.ravel(self._adapter.decisions(self.model, x))
        if not self._classes:
            return decided.astype(float)
        matches = [decided == label for label in self._head.classes]
        return np.select(matches, range(len(matches)), -1)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        decided = self._decisions(frame)
        return np.array(self._classes)[decided] if self._classes else decided

    def copy(self) -> Estimator:
        return copy.deepcopy(self.model)

    def export(self, program: Program, run: Run | None = None) -> Estimator:
        assert isinstance(program, Scorer)
        model = self.copy()
        try:
            with adapter_code(self._final):
                self._adapter.write(unwrap(model).final, program.body)
        except UnwritableError:
            head = with_own_cutoff(program.head, replace(self._head, classes=self._classes))
            return replace(program, head=head)
        self._adapter.write_head(unwrap(model).final, program.head)
        return model

    def trained(self, frame: pd.DataFrame, training: Training, without: Sequence[str]) -> Estimator:
        """The steps stay as they were fitted, so that the new model takes every row that this one does."""
        model, given = self.copy(), self._given(frame)
        layers, x = unwrap(model), given
        with library_code("The model could not be trained again"):
            for step in layers.steps:
                # A target encoder has seen its training rows' labels, and hides them only in a fit.
                encodes = any(isinstance(part, TargetEncoder) for part in estimators_in(step))
                if encodes and training.are_labels:
                    x = step.fit_transform(x, self._adapter.labels_of(training))
                else:
                    x = transform([step], x)
            reads = trace(layers.steps, len(self._names), lambda: given)
            gone = {i for i, source in enumerate(self._sources) if source in without}
            held = [position for position, inputs in enumerate(reads) if gone.intersection(inputs)]
            if len(held) == len(reads):
                raise InputError("Every input of the model is made from a column that is to go.")
            self._adapter.train(layers.final, self._adapter.accepted(_held(x, held)), training)
        return model

    def reopen(self, model: Estimator) -> OpenModel:
        if isinstance(model, Program):
            return OpenModel(model, self._options.missing)
        options = replace(self._options, features=self._names, classes=None)
        opened = LibraryModel(ModelFile(model), options)
        opened.file, opened._typed, opened._dummies = self.file, self._typed, self._dummies
        opened._matched = opened._is_written = True
        opened._classes, opened._settled = self._classes, self._settled
        opened._adapter.categories = self._adapter.categories
        return opened


def _held(x: Matrix, positions: list[int]) -> Matrix:
    """X with these columns at zero, or at their first value if they are not numbers."""
    if sparse.issparse(x):
        return x @ sparse.diags(np.isin(range(x.shape[1]), positions, invert=True).astype(x.dtype))
    x = x.copy()
    if not isinstance(x, pd.DataFrame):
        x[:, positions] = 0
        return x
    for position in positions:
        values = x.iloc[:, position]
        x.isetitem(position, 0 if is_number(values) else values.array.take(np.zeros(len(x), int)))
    return x

"""A model that proxylens cannot look inside, or a plain function. It is only asked for predictions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import getclosurevars, iscode, isfunction

import numpy as np
import pandas as pd

from proxylens.errors import InputError, UnreadableError, listing
from proxylens.formats.adapter import STORED_ROWS, Fitting, Intake, are_probabilities, most_probable
from proxylens.formats.failures import library_code
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.formats.opened.base import Lineage, OpenModel
from proxylens.formats.opened.check import differ, require_rows_alone
from proxylens.formats.opened.fingerprint import fingerprint
from proxylens.formats.opened.fitted import FittedModel, known_categories
from proxylens.formats.pipeline.lineage import Matrix
from proxylens.formats.pipeline.wrappers import (
    estimators_in,
    follows_sklearn,
    require_fitted,
    unwrap,
)
from proxylens.formats.registry import adapter_class
from proxylens.options import ModelOptions
from proxylens.program import Program, Run
from proxylens.program.opaque import Opaque, Predictor
from proxylens.tables import Column, Table, fold_text, is_number
from proxylens.tables.columns import with_columns
from proxylens.tables.doubts import Known, checked, unpredicted
from proxylens.text import Label, Text, Unmarked, say


def intake_of(model: Estimator) -> Intake:
    """What the final estimator of a model that cannot be read takes."""
    final = unwrap(model).final
    if isinstance(final, Intake):
        # A scorer for ONNX or PMML says itself what it takes.
        return final
    if isinstance(final, type):
        raise InputError(f"{final.__name__} is a class. Give a fitted model of that class.")
    if not (hasattr(final, "predict") or callable(final)):
        raise InputError(f"A {type(final).__name__} is not a function, and has no predict method.")
    require_fitted(final)
    try:
        kind = adapter_class(final)
        if kind.unread is Intake:
            # An adapter that misreads the scores still knows the inputs' categories.
            with suppress(InputError), library_code():
                return kind(final)
        intake = kind.unread(final)
    except UnreadableError:
        intake = Intake(final)
    with library_code("The model is damaged"):
        intake.take_inputs()
    return intake


class OpaqueModel(FittedModel):
    def __init__(self, file: ModelFile, options: ModelOptions, reason: str | None = None) -> None:
        """`reason` says why the model was not read, for a note."""
        intake = intake_of(file.model)
        if not hasattr(intake.estimator, "predict"):
            reason = None
            if options.features is None:
                raise InputError(
                    "A function does not say which columns it reads. Name them with features=[...]."
                )
        if reason and intake is not file.model:
            why = reason if isinstance(reason, Text) else Unmarked(reason)
            intake.notes.append(say("{} Only its predictions were used.", why))
            self.unread = reason
        foreign = type(intake) is Intake and not follows_sklearn(intake.estimator)
        if foreign and not intake.names and intake.width != len(options.features or ()):
            # Some libraries count their inputs only after they have expanded the categories.
            intake.width = None
        super().__init__(file, options, unwrap(file.model), intake)
        stated = file.classes or intake.class_names
        self._classes = stated if options.classes is None else options.classes
        """The user's or the file's names for the outcomes 0, 1, ..."""

    @property
    def _asked(self) -> Estimator:
        return self._intake.predictor(self.model)

    @property
    def fitting(self) -> Fitting:
        return Fitting(fitted_with=self._intake.fitting.fitted_with)

    def _adapt(self, frame: pd.DataFrame) -> None:
        if not self._steps:
            with library_code():
                self._intake.adapt(self._given(frame))

    def _known_categories(self) -> list[tuple[Label, ...]]:
        return known_categories(self.model)

    def _checked(self, table: Table) -> Table:
        table, words = super()._checked(table), sorted(_words_in(self._asked))
        texts = [column.name for column in self.columns if not is_number(table.frame[column.name])]
        for name in texts if words else ():
            # A function that fails on a strange value would have failed on a renamed one.
            with suppress(InputError):
                table = checked(table, {name: self._tested(table.frame, name, words)})
        return table

    def _tested(self, frame: pd.DataFrame, name: str, words: list[str]) -> Known:
        """The values that a function tells from a made-up one, if no row has one of its `words`."""
        held = frame[name].value_counts()[lambda rows: rows > 0].index[:200].tolist()
        tried, rows = ["~", *held, *words], frame.iloc[:: 1 + len(frame) // 100]
        probe = pd.concat([with_columns(rows, {name: value}) for value in tried], ignore_index=True)
        given = self._predicted(probe).reshape(len(tried), -1)
        heard = [v for v, row in zip(tried, given, strict=True) if differ(row, given[0], row)]
        met = [value for value in held if value in heard]
        # The function may itself ignore case, or look for a part of a value.
        unmet = [w for w in heard if not any(fold_text(str(w)) in fold_text(str(v)) for v in met)]
        return Known([*met, *unmet] if unmet else (), find={v: v for v in heard}.get)

    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        predictor = self._predictor()
        given = (predictor.probabilities or predictor.margins or predictor.predict)(frame)
        return pd.util.hash_array(given.ravel())

    def program(self, lineage: Lineage) -> Opaque:
        names = self._classes
        if isinstance(names, str):
            raise InputError(f"classes={names!r} must be a list that names the outcomes, in order.")
        return Opaque(self._predictor(), self.columns, None if names is None else tuple(names))

    def _predictor(self) -> Predictor:
        """The methods that the model has, and what its class and its state say about them."""
        model, classes = self._asked, self._stated_classes()
        probabilities = margins = None
        if len(classes) > 1 and hasattr(model, "predict_proba"):
            probabilities = partial(self._figures, "predict_proba", (len(classes),))
        if len(classes) == 2 and hasattr(model, "decision_function"):
            margins = partial(self._figures, "decision_function", ())
        kinds = [kind.__name__ for kind in type(self._final).__mro__]
        is_regressor = any(name.endswith(("Regressor", "RegressorMixin")) for name in kinds)
        stored = {name for part in estimators_in(model) for name in getattr(part, "__dict__", ())}
        return Predictor(
            predict=self._predicted,
            identity=self._identity,
            words=_words_in(model),
            classes=classes,
            probabilities=probabilities,
            margins=margins,
            regression=self._intake.regression or is_regressor,
            gives_labels=self._intake.gives_labels,
            slow=self._intake.slow or not stored.isdisjoint(STORED_ROWS),
        )

    def _stated_classes(self) -> tuple[Label, ...]:
        """None if it states none, or has a list of them for each of several targets."""
        classes = getattr(self._asked, "classes_", None)
        if classes is None or any(map(np.ndim, classes)):
            return ()
        return tuple(np.asarray(classes, dtype=object).tolist())

    def _identity(self) -> tuple[str, tuple[Column, ...]]:
        hashed = self._intake.hashed_record() if self._intake is self.model else None
        return fingerprint(hashed or self.model), self._columns_for(self._intake.hashed_need)

    def _called(self, method: Callable[[Matrix], Matrix], frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows, ...): what one of the model's methods gives."""
        with library_code():
            x = self._given(frame)
            try:
                given = np.asarray(method(x if self._steps else self._intake.accepted(x)))
            except KeyError as error:
                raise InputError(
                    f"The model cannot score this data: it looked up {error} and did not find it. "
                    f"It is given the columns {listing(self._names)}."
                ) from error
        if given.shape[1:] == (1,) or (len(frame) == 1 and not given.ndim):
            given = given.reshape(-1)
        if given.shape[:1] != (len(frame),):
            raise InputError(
                f"The model gave a result of shape {given.shape} for {len(frame):,} rows. It should "
                "give one value for each row."
            )
        return given

    def _method(self) -> Callable[[Matrix], Matrix]:
        return self._asked.predict if hasattr(self._asked, "predict") else self._asked

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Its decisions, or else whatever it gives, with the user's names for its outcomes."""
        given, names = self._called(self._method(), frame), self._options.classes
        if pd.isna(given).any():
            self._plain(given, frame)
        if self._intake.gives_chances:
            given, names = most_probable(given), self._classes
        if names and not np.isin(given, range(len(names))).all():
            raise InputError(f"classes names 0 to {len(names) - 1}, but the model gives others.")
        return np.array(names, object)[given.astype(int)] if names else given

    def _predicted(self, frame: pd.DataFrame) -> np.ndarray:
        given = self._plain(self._called(self._method(), frame), frame)
        if given.ndim > 1 and not are_probabilities(given):
            raise InputError(
                f"The model gives {given[0].size} values for each row, which are not probabilities "
                "that add up to 1. Audit a function that gives the one that decides."
            )
        return given

    def _figures(self, method: str, shape: tuple[int, ...], frame: pd.DataFrame) -> np.ndarray:
        """`shape` is that of one row's figures."""
        given = self._plain(self._called(getattr(self._asked, method), frame), frame)
        if given.shape[1:] != shape or given.dtype.kind not in "fiub":
            raise InputError(
                f"The model's {method} should give numbers of shape {(len(frame), *shape)}, but gave "
                f"{given.dtype} of shape {given.shape}. Audit a function that gives its score."
            )
        return given.astype(float)

    def check(self, run: Run, *, all_scores: bool = False, singly: int = 0) -> int:
        """There is no translation to compare. What is checked is that a swap of columns makes sense."""
        require_rows_alone(self._predicted, run.frame)
        return 0

    def export(self, program: Program, run: Run | None = None) -> Estimator:
        raise InputError(f"proxylens cannot look inside a {self.kind}, so it cannot edit it.")

    def reopen(self, model: Estimator) -> OpenModel:
        return self

    def _plain(self, given: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
        """What it gave for `frame`, as numbers or truths if all are so. A gap is an error."""
        if given.dtype.kind not in "fiub":
            inferred = pd.Series(given.ravel(), dtype=object).infer_objects()
            given = inferred.to_numpy().reshape(given.shape)
        bad = ~np.isfinite(given) if given.dtype.kind in "fiub" else pd.isna(given)
        if bad.any():
            rows = bad.reshape(len(given), -1).any(axis=1)
            cause = unpredicted(frame[[column.name for column in self.columns]], rows)
            raise InputError(
                f"The model gives {given[bad][0]} for {rows.sum():,} of {len(given):,} rows.{cause} "
                "It must give a decision or a finite score for every row, also where a value is missing "
                "or has been swapped with another row's."
            )
        if given.dtype.kind in "fiub":
            return given
        for kind in set(map(type, given.ravel().tolist())):
            if given.dtype != object or not issubclass(kind, str | int | float | np.number):
                raise InputError(
                    f"The model should give numbers, truths or text, not {kind.__name__}."
                )
        return given


def _words_in(code: object) -> frozenset[str]:
    """The texts and names in a plain function's code, and in the lists and mappings that it names."""
    if isfunction(code):
        outer = getclosurevars(code)
        named = [v for v in {**outer.globals, **outer.nonlocals}.values() if not callable(v)]
        return _words_in(code.__code__).union(*map(_words_in, named))
    if iscode(code):
        return frozenset(code.co_names).union(*map(_words_in, code.co_consts))
    parts = code if isinstance(code, tuple | list | set | frozenset | dict) else [code]
    return frozenset(word for word in parts if isinstance(word, str) and len(parts) <= 100)

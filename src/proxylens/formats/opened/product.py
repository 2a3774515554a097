"""Two models whose outputs multiply, as the frequency of claims and their severity do.

Under a log link the logarithm of the product is a sum. So two sets of trees, or two weighted sums,
make one program, whose features are the first model's and then the second's. Any other pair only
predicts.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import Fitting, Training
from proxylens.formats.api import open_model
from proxylens.formats.model_file import Estimator
from proxylens.formats.opened.base import Lineage, OpenModel
from proxylens.formats.opened.check import LibraryCheck, differ, require_rows_alone
from proxylens.formats.opened.opaque import intake_of
from proxylens.formats.pipeline.lineage import sklearn_inputs
from proxylens.formats.pipeline.wrappers import unwrap
from proxylens.formats.storage import load_model
from proxylens.options import ModelCall, ModelOptions
from proxylens.program import Ensemble, Features, Inputs, Linear, Program, Quantity, Run, Scorer
from proxylens.program.model import digest_of
from proxylens.program.opaque import Opaque, Predictor
from proxylens.program.scorer import ScoredRun
from proxylens.tables import Column, Spellings, Table, fold_name
from proxylens.tables.doubts import Size
from proxylens.tables.load import read_header
from proxylens.text import say

_ROLES = ("The first model", "The model given as times")
_PRICE = Quantity("log", 1.5)
"""A Poisson number of gamma amounts has a Tweedie distribution."""
_ROUNDING = 1e-4
"""As `Adapter.rounding`, for the least exact library."""
_APART = say(
    "Two models are searched inside and repaired only if both have a log link, and both are trees "
    "or both are linear models or rating tables."
)


def open_with_times(call: ModelCall, unread: str | None = None) -> OpenModel:
    """As `open_model`, for a call's model and any second one that multiplies it."""
    if call.times is None:
        return open_model(call.model, call, unread)
    frequency = _opened(call.model, call, unread)
    with _blaming_the_second():
        severity = _opened(call.times, call, unread)
    return ProductModel([frequency, severity])


def _opened(model: Estimator, options: ModelOptions, unread: str | None) -> OpenModel:
    """`features` is for a model that names no inputs. Each takes the `categories` of its own."""
    file = load_model(model, options)
    if options.features or options.categories:
        names = _recorded_names(file.model)
        taken = set(map(fold_name, names or options.features or ()))
        given = (options.categories or {}).items()
        categories = {name: values for name, values in given if fold_name(name) in taken}
        features = None if names else options.features
        options = replace(options, features=features, categories=categories)
    return open_model(file, options, unread)


@contextmanager
def _blaming_the_second() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"For the model given as times: {error}",)
        raise


def _recorded_names(model: Estimator) -> list[str] | None:
    if isinstance(model, Program):
        return [column.name for column in model.columns]
    steps = unwrap(model).steps
    return sklearn_inputs(steps[0])[0] if steps else intake_of(model).names


class ProductModel(OpenModel):
    """Its `model` is the pair of the user's own models."""

    def __init__(self, parts: Sequence[OpenModel]) -> None:
        """Refuse a part that gives no amounts, and settle whether the two make one sum."""
        self._parts, self.model = tuple(parts), tuple(part.model for part in parts)
        programs = self._programs([(), ()])
        for role, part, program in zip(_ROLES, parts, programs, strict=True):
            named = program.predictor.classes if isinstance(program, Opaque) else ()
            if part.fitting.total or (
                program.head.classes if isinstance(program, Scorer) else named
            ):
                raise _no_amounts(role, f"is a classifier or a scorecard ({part.kind})")
        if parts[1].fitting.fitted_with:
            raise InputError(
                f"{_ROLES[1]} was fitted with an {parts[1].fitting.fitted_with[0]}, which belongs "
                "to the first model. Give the frequency first, and the severity as times."
            )
        logged = all(part.fitting.log_link for part in parts)
        kinds = {program.kind for program in programs}
        self.unread = None if logged and kinds in ({Ensemble}, {Linear}) else _APART

    @property
    def parts(self) -> tuple[OpenModel, ...]:
        return self._parts

    @property
    def columns(self) -> tuple[Column, ...]:
        columns = {column.name: column for column in self.parts[0].columns}
        for column in self.parts[1].columns:
            columns[column.name] = self._for_both(columns.get(column.name, column), column)
        return tuple(columns.values())

    def _for_both(self, first: Column, second: Column) -> Column:
        """How to read a column that both models take."""
        if first.kind == second.kind == "category":
            known = Spellings([value for value in first.categories if not pd.isna(value)])
            more = (v for v in second.categories if not pd.isna(v) and known.find(v) is None)
            closed = first.closed and second.closed
            return replace(first, categories=(*first.categories, *more), closed=closed)
        if {first.kind, second.kind} != {"number", "category"}:
            return second if first.kind == "any" else first
        number, category = (first, second) if first.kind == "number" else (second, first)
        # A rating table can list each number that the other model takes as an amount.
        listed = first.name in self.parts[category is second].fitting.binnings
        if listed and not any(isinstance(value, str) for value in category.categories):
            return number
        raise InputError(
            f"{_ROLES[number is second]} takes {quote(first.name)} as a number, and the other as a "
            "category. Train both on the same kind of column."
        )

    @property
    def sizes(self) -> dict[str, Size]:
        return self.parts[1].sizes | self.parts[0].sizes

    @property
    def kind(self) -> str:
        return " times ".join(part.kind for part in self.parts)

    @property
    def fitting(self) -> Fitting:
        slack = sum(part.fitting.slack for part in self.parts)
        return replace(self.parts[0].fitting, log_link=True, binnings={}, slack=slack)

    def meet(self, header: Sequence[str], shared: bool = False) -> None:
        for part in self.parts:
            part.meet(header, shared=True)

    def load(self, data: Any, others: Sequence[Column] = (), **options: Any) -> Table:
        """Each model checks the table as it would alone. It is then read once more, for both."""
        names = [column.name for part in self.parts for column in (*part.columns, *others)]
        self.meet(read_header(data, names, options.get("encoding", "utf-8")))
        alone = [self.parts[0].load(data, others, **options)]
        with _blaming_the_second():
            alone.append(self.parts[1].load(data, others, **options))
        table = super().load(data, others, **options)
        self._require_same_reading(table, alone)
        notes = [*self.parts[0].notes, *self.parts[1].notes, *([_APART] if self.unread else [])]
        self.notes = list(dict.fromkeys(notes))
        return replace(
            table,
            notes=tuple(dict.fromkeys(note for read in alone for note in read.notes)),
            doubts={**alone[0].doubts, **alone[1].doubts},
            misspelt=alone[0].misspelt | alone[1].misspelt,
        )

    def _require_same_reading(self, table: Table, alone: Sequence[Table]) -> None:
        """A column must be one to both models, and its values mean to each what they do to it alone."""
        names = [column.name for column in self.columns]
        unfit = [name for name in names if len(table.aliases([name]).intersection(names)) > 1]
        for part, read in zip(self.parts, alone, strict=True):
            taken = (column.name for column in part.columns)
            changed = [name for name in taken if not table.frame[name].equals(read.frame[name])]
            if changed:
                meant = part.predict(read.frame)
                unfit += changed if differ(meant, part.predict(table.frame), meant) else []
        if unfit:
            raise InputError(
                f"The two models spell the names or the values of {listing(unfit)} in different "
                "ways. Train both on the same table."
            )

    def lineage(self, frame: pd.DataFrame) -> Any:
        """That of each model, as `program` takes them."""
        return [part.lineage(frame) for part in self.parts]

    def _programs(self, lineages: Sequence[Lineage]) -> list[Any]:
        return [part.program(lineage) for part, lineage in zip(self.parts, lineages, strict=True)]

    def program(self, lineage: Any) -> Program:
        """One sum of the two models' scores if they allow that, and else their predictions."""
        first, second = programs = self._programs(lineage)
        if self.unread:
            identity = partial(_identity, programs, self.columns)
            slow = first.slow or second.slow
            predictor = Predictor(
                predict=self.predict, identity=identity, regression=True, slow=slow
            )
            return Opaque(predictor, self.columns)
        width = len(first.inputs.sources)
        sources = first.inputs.sources + second.inputs.sources
        hashed = first.inputs.preprocessing, second.inputs.preprocessing
        inputs = Inputs(self.columns, sources, partial(_features, programs), preprocessing=hashed)
        monotone = None
        if None not in (first.monotone, second.monotone):
            monotone = first.monotone | {width + i: sign for i, sign in second.monotone.items()}
        free = first.freedom == second.freedom == "free"
        body = first.body.plus(second.body, width)
        return Scorer(inputs, body, _PRICE, "free" if free else "fixed", monotone)

    def _factors(self, frame: pd.DataFrame) -> list[np.ndarray]:
        """Each library's own predictions, of shape (rows,)."""
        factors = [part.predict(frame) for part in self.parts]
        for role, given in zip(_ROLES, factors, strict=True):
            if given.ndim > 1 or given.dtype.kind not in "fiu":
                raise _no_amounts(role, "gives decisions or several numbers for a row")
        return factors

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return np.prod(self._factors(frame), axis=0, dtype=float)

    def check(self, run: Run, *, all_scores: bool = False, singly: int = 0) -> int:
        """Compare the run with the libraries' predictions multiplied, which must be two amounts."""
        factors = self._factors(run.frame if self.unread else run.frame[:1000])
        for role, given in zip(_ROLES, factors, strict=True):
            if (given < 0).any():
                raise _no_amounts(role, f"gives under 0 for {(given < 0).sum():,} of the rows")
            if set(np.unique(given)) == {0, 1}:
                raise _no_amounts(role, "gives only 0 and 1")
        if np.ptp(factors[0]) and np.allclose(factors[0], factors[1], rtol=1e-6, atol=0):
            raise InputError("times is the first model again. Give the model that multiplies it.")
        if not isinstance(run, ScoredRun):
            require_rows_alone(self.predict, run.frame)
            return 0
        libraries = LibraryCheck(self.kind, _PRICE, _ROUNDING, self.predict, self.predict)
        return libraries.compare(run, all_scores, singly)

    def export(self, program: Program, run: Run | None = None) -> Estimator:
        """The first model keeps its mean on the rows of `run`, and the second takes the rest of the level."""
        assert isinstance(program, Scorer) and run is not None
        first, second = self._programs(self.lineage(run.frame))
        frequency, severity = program.body.apart(first.body, second.body, len(first.inputs.sources))
        before, after = (
            replace(first, body=body).run(run.frame) for body in (first.body, frequency)
        )
        shift = np.log([before.decisions.mean() / after.decisions.mean()])
        pair = (
            self.parts[0].export(replace(first, body=frequency.shifted(shift))),
            self.parts[1].export(replace(second, body=severity.shifted(-shift))),
        )
        # If a library cannot hold its part, the repair stays one program.
        held = list(map(type, pair)) == list(map(type, self.model))
        return pair if held else replace(program, head=_PRICE)

    def trained(self, frame: pd.DataFrame, training: Training, without: Sequence[str]) -> Estimator:
        """Each model learns its own part of the targets. Claims' amounts do not say which that is."""
        if training.are_labels:
            raise InputError(
                "Two models cannot be trained again on the claims' amounts alone. Give a function "
                "that trains one model of the price (train=...)."
            )
        first, second = self.parts
        width, severity = len(first.lineage(frame)), second.predict(frame)
        signs = {i - width: sign for i, sign in training.signs.items() if i >= width}
        return (
            first.trained(frame, replace(training, targets=training.targets / severity), without),
            second.trained(frame, replace(training, targets=severity, signs=signs), without),
        )

    def copy(self) -> Estimator:
        return tuple(part.copy() for part in self.parts)

    def reopen(self, model: Estimator) -> OpenModel:
        if isinstance(model, Program):
            return self.parts[0].reopen(model)
        return ProductModel([p.reopen(new) for p, new in zip(self.parts, model, strict=True)])


def _no_amounts(role: str, fault: str) -> InputError:
    return InputError(
        f"{role} {fault}. With times, both models must be regressions that give 0 or more, such as "
        "a frequency and a severity."
    )


def _identity(
    programs: Sequence[Program], columns: tuple[Column, ...]
) -> tuple[str, tuple[Column, ...]]:
    return digest_of([program.digest() for program in programs]), columns


def _features(programs: Sequence[Scorer], frame: pd.DataFrame) -> Features:
    """Those of both programs, side by side. One-hot columns of a sum stay sparse."""
    made = [(program.inputs.encode(frame), program) for program in programs]
    if programs[0].kind is Linear:
        blocks = [x.matrix(np.arange(len(program.inputs.sources))) for x, program in made]
        if any(map(sparse.issparse, blocks)):
            return Features(sparse.hstack(list(map(sparse.csc_array, blocks))))
    columns = []
    for features, program in made:
        used, unused = set(program.body.used.tolist()), np.zeros(len(frame))
        columns += [
            features.column(i) if i in used else unused for i in range(len(program.inputs.sources))
        ]
    return Features(columns)

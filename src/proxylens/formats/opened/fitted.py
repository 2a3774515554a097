"""The columns that a fitted model takes, and how a table is read for it."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import Intake, Native, UnsettledError, with_categories
from proxylens.formats.failures import library_code
from proxylens.formats.model_file import Estimator, ModelFile, categories_of
from proxylens.formats.opened.base import OpenModel
from proxylens.formats.opened.dummies import Dummies, dummies_among, reassigned
from proxylens.formats.pipeline.lineage import (
    Matrix,
    Need,
    Sized,
    column_for,
    expectation,
    sklearn_inputs,
)
from proxylens.formats.pipeline.wrappers import Layers, parts_of
from proxylens.formats.registry import package_of
from proxylens.options import ModelOptions
from proxylens.tables import (
    Column,
    Spellings,
    Table,
    fold_name,
    is_number,
    load_table,
    with_missing,
)
from proxylens.tables.columns import with_columns
from proxylens.tables.doubts import Known, Size, blank_everywhere, checked, dummies_note
from proxylens.tables.load import read_header
from proxylens.text import Label

_TRIED_ROWS = 500


class FittedModel(OpenModel, ABC):
    """A model that is not a `Program`: its own preprocessing, and then a final estimator."""

    def __init__(
        self, file: ModelFile, options: ModelOptions, layers: Layers, intake: Intake
    ) -> None:
        """Settle the names and the types of the inputs, as far as that needs no table."""
        options = options.only(ModelOptions)
        self.file, self.model, self._options = file, file.model, options
        self._final, self._steps, self._intake = layers.final, layers.steps, intake
        intake.notes.extend(file.notes)
        self.notes = intake.notes
        self._settled: dict[str, Column] = {}
        """How to read the columns of a text file whose types the model does not state."""
        self._fitted_names, self._width = intake.names, intake.width
        if self._steps:
            self._fitted_names, self._width = sklearn_inputs(self._steps[0])
        self._names = input_names(self._fitted_names, self._width, options.features)
        declared = categories_of(options, self._names)
        # Steps that fix the type of every input give the estimator what it was trained on.
        fixed = self._steps and not self._has_open_inputs()
        intake.take_options(replace(options, categories={}) if fixed else options, file)
        self._typed = {self._names.index(name): known for name, known in declared.items()}
        """The categories of the inputs that the model is given as pandas categoricals."""
        self._dummies: list[Dummies] = []
        self._matched = False
        """Whether it has been settled which inputs are dummies."""
        self._check_declared()
        self._type_native_inputs()

    def _check_declared(self) -> None:
        """Refuse a `categories` option that the model itself contradicts."""
        for position, known in list(self._typed.items()):
            name, needed = quote(self._names[position]), self._expected(position)
            if needed == "number":
                raise InputError(f"The model takes {name} as a number. Leave it out of categories.")
            if isinstance(needed, list):
                recorded = Spellings([value for value in needed if not pd.isna(value)])
                if any(recorded.find(value) is None for value in known):
                    raise InputError(
                        f"The model records other categories for {name}. Leave it out of categories."
                    )
                del self._typed[position]

    def _type_native_inputs(self) -> None:
        """An adapter types its own input, but steps and wrappers must be given it typed."""
        if self._steps or not self._intake.categories:
            needs = {i: self._expected(i) for i in range(len(self._names))}
            self._typed |= {i: known for i, known in needs.items() if isinstance(known, Native)}

    @property
    def kind(self) -> str:
        if self._intake.kind:
            return self._intake.kind
        final = type(self._final)
        name = f"{package_of(final)}.Booster" if final.__name__ == "Booster" else final.__name__
        return name if self.model is self._final else f"{name} in a {type(self.model).__name__}"

    def _expected(self, position: int) -> Need:
        return expectation(self._steps, position, self._intake.expected)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._columns_for(self._intake.expected)

    def _columns_for(self, final_need: Callable[[int], Need]) -> tuple[Column, ...]:
        """`final_need` says what the final estimator takes at each position."""
        columns: dict[str, Column] = {}
        for position, name in enumerate(self._sources):
            needed = expectation(self._steps, position, final_need)
            if needed == "unused":
                continue
            if name != self._names[position]:
                columns.setdefault(name, Column(name, "category"))
            elif isinstance(needed, list):
                columns[name] = column_for(name, needed)
            else:
                needed = self._typed.get(position, needed)
                columns[name] = self._settled.get(name) or column_for(name, needed)
        return tuple(with_missing(columns.values(), self._options.missing))

    @property
    def _sources(self) -> list[str]:
        """For each input, the table's column that it is or that it is a dummy of."""
        made = {
            position: group.source for group in self._dummies for position in group.levels.values()
        }
        return [made.get(position, name) for position, name in enumerate(self._names)]

    def meet(self, header: Sequence[str], shared: bool = False) -> None:
        if not self._matched:
            self._names = titled(self._names, header, shared)
            self._dummies = dummies_among(self._names, header, self._could_be_dummy)
            self._matched = True

    def _could_be_dummy(self, position: int) -> bool:
        if self._expected(position) not in ("number", "any"):
            return False
        return bool(self._steps) or self._intake.could_be_dummy(position)

    def load(self, data: Any, others: Sequence[Column] = (), **options: Any) -> Table:
        """Read the table, let the model settle what it leaves to the data, and read again if need be."""
        encoding = options.get("encoding", "utf-8")
        if "weights" in options:
            self._intake.expect_blocks()
        if not self._matched:
            self.meet(
                read_header(data, [*self._names, *(other.name for other in others)], encoding)
            )
        table = super().load(data, others, **options)
        before, frame = self.columns, table.frame
        self._adapt(frame)
        if table.from_text and (unknown := [c.name for c in self.columns if c.kind == "any"]):

            def read(column: Column) -> pd.Series:
                return load_table(data, [column], encoding=encoding, tidy=False).frame[column.name]

            self._settled |= better_readings(
                unknown, frame, self._known_categories(), read, self._response
            )
        if self.columns != before:
            table = super().load(data, others, **options)
            self._adapt(table.frame)
        self._dummies = [
            group.settled(table.frame[group.source], self._names)
            for group in reassigned(self._dummies, self._names, table.frame)
        ]
        if not self._steps:
            with library_code():
                self._intake.check_table(self._given(table.frame))
        return self._checked(table) if options.get("tidy", True) else table

    @property
    def sizes(self) -> dict[str, Size]:
        needs = ((name, self._expected(i)) for i, name in enumerate(self._names))
        taken = set(self._sources)
        return {
            name: need.size for name, need in needs if isinstance(need, Sized) and name in taken
        }

    def _checked(self, table: Table) -> Table:
        """Reading has checked the levels of `columns`. This checks whatever else the model knows."""
        known, notes = {name: Known(size=size) for name, size in self.sizes.items()}, []
        for position, name in enumerate(() if self._steps else self._names):
            if name in table.frame and (levels := self._intake.known(position, table.frame[name])):
                known[name] = levels
        for group in self._dummies:
            known[group.source] = replace(group.known, closed=not self._intake.omits_unused)
            as_none = group.gap == "None" and table.frame[group.source].hasnans
            notes.append(dummies_note(group.source, len(group.levels), as_none))
        table = checked(replace(table, notes=(*table.notes, *notes)), known)
        names = [column.name for column in self.columns]
        blank = [name for name in names if table.frame[name].isna().all()]
        if causes := [*map(blank_everywhere, blank), *table.doubts_about(names)]:
            # A library that cannot score such a table seldom says which column is at fault.
            try:
                self.predict(table.frame)
            except UnsettledError:
                raise
            except InputError as error:
                raise InputError(f"{causes[0]} {error}") from error
        return table

    @abstractmethod
    def _adapt(self, frame: pd.DataFrame) -> None:
        """Let the estimator settle what it leaves to the data, so that `columns` can say it."""

    @abstractmethod
    def _known_categories(self) -> list[tuple[Label, ...]]:
        """Every list of categories that some part of the model was fitted on."""

    @abstractmethod
    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows, ...): numbers that change when the model takes notice of a changed value."""

    def _has_open_inputs(self) -> bool:
        return any(self._expected(i) == "any" for i in range(len(self._names)))

    def _given(self, frame: pd.DataFrame) -> Matrix:
        """The frame as the model was fitted on it. Columns that it drops need not be there."""
        if self._dummies:
            made = (group.inputs(frame[group.source]) for group in self._dummies)
            named = {self._names[i]: values for inputs in made for i, values in inputs.items()}
            frame = pd.concat([frame, pd.DataFrame(named, frame.index)], axis=1)
        x = with_categories(frame.reindex(columns=self._names), self._typed)
        if self._fitted_names is not None:
            return x.set_axis(self._fitted_names, axis=1)
        if self._width is None or self._intake.categories or self._typed:
            return x
        return x.to_numpy()


def input_names(
    fitted: list[str] | None, width: int | None, features: Sequence[str] | None
) -> list[str]:
    """The names that the model was `fitted` on, or the option `features` in their place."""
    if features is None:
        if fitted is None:
            raise InputError(
                "The model does not record the names of its inputs. Name "
                f"{f'all {width}' if width else 'them'} in order with --features (features=[...])."
            )
        return fitted
    names = [str(name) for name in features]
    is_list = not isinstance(features, str) and len(set(names)) == len(names)
    if width is None and not (is_list and names):
        raise InputError(f"features={features!r} must be a list that names each column once.")
    if not is_list or len(names) != (width or len(names)):
        raise InputError(
            f"features names {listing(names)}, but the model takes {width} different inputs."
        )
    if fitted is not None and names != fitted and set(names) == set(fitted):
        raise InputError(
            f"The model takes its inputs in the order {listing(fitted)}. Leave out features."
        )
    return names


def titled(names: Sequence[str], header: Sequence[str], shared: bool) -> list[str]:
    """The names, with the table's title for each in which an exporter made underscores of spaces or signs.

    If the table is `shared` with another model, any title that matches a name takes its place.
    """
    taken, alike, cleaned = set(map(fold_name, names)), defaultdict(set), defaultdict(set)
    for title in header:
        alike[fold_name(title)].add(title)
        # skl2onnx keeps a plus sign, and puts an underscore before a first digit.
        for signs in () if fold_name(title) in taken else (r"\W", r"[^\w+]|^(?=[0-9])"):
            cleaned[fold_name(re.sub(signs, "_", title))].add(title)

    def title_of(name: str) -> str:
        matches = alike[fold_name(name)]
        fits = {title for title in matches if shared or title.replace(" ", "_") == name}
        fits = fits if matches else cleaned[fold_name(name)]
        return min(fits) if len(fits) == 1 else name

    return list(map(title_of, names))


def known_categories(model: Estimator) -> list[tuple[Label, ...]]:
    """The values that each encoder anywhere in a model was fitted on."""
    steps = (part for part in parts_of(model) if hasattr(part, "transform"))
    return [tuple(values.tolist()) for step in steps for values in getattr(step, "categories_", ())]


def better_readings(
    names: Sequence[str],
    frame: pd.DataFrame,
    known: Sequence[tuple[Label, ...]],
    read: Callable[[Column], pd.Series],
    encode: Callable[[pd.DataFrame], np.ndarray],
) -> dict[str, Column]:
    """For each column that the model ignores or fails on as read, a reading that it responds to.

    A step that looks for the text "10001" finds nothing in the number 10001, and says nothing.
    """
    rows = np.arange(len(frame))[:: 1 + len(frame) // _TRIED_ROWS]
    sample, found = frame.iloc[rows].reset_index(drop=True), {}

    def responds(table: pd.DataFrame, name: str) -> bool:
        shuffled = table[name].sample(frac=1, random_state=0).reset_index(drop=True)
        try:
            before, after = encode(table), encode(with_columns(table, {name: shuffled}))
            return not np.array_equal(before, after, equal_nan=True)
        except InputError:
            return False

    for name in names:
        if responds(sample, name):
            continue
        values = sample[name].dropna().tolist()
        fits = (levels for levels in known if 2 * _matches(levels, values) > len(values))
        options = [Column(name, "category", levels, closed=True) for levels in fits]
        if is_number(sample[name]):
            options.append(Column(name, "category"))
        for column in options:
            trial = with_columns(sample, {name: read(column).iloc[rows].reset_index(drop=True)})
            if responds(trial, name):
                sample, found[name] = trial, column
                break
    return found


def _matches(known: tuple[Label, ...], values: list[Label]) -> int:
    spellings = Spellings([value for value in known if not pd.isna(value)])
    return sum(spellings.find(value) is not None for value in values)

"""The columns that a fitted model takes, and how a table is read for it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import (
    Intake,
    Native,
    UnsettledError,
    with_categories,
)
from proxylens.formats.failures import library_code
from proxylens.formats.model_file import ModelFile
from proxylens.formats.opened.base import OpenModel
from proxylens.formats.opened.dummies import Dummies, dummies_among, reassigned
from proxylens.formats.options import categories_of
from proxylens.formats.pipeline.lineage import Sized, column_for
from proxylens.formats.pipeline.readings import better_readings, with_columns
from proxylens.formats.pipeline.wrappers import Layers
from proxylens.formats.registry import package_of
from proxylens.options import ModelOptions
from proxylens.tables import Column, Spellings, Table, fold_name, load_table, with_missing
from proxylens.tables.doubts import Known, Size, blank_everywhere, checked, dummies_note
from proxylens.tables.load import read_header


class FittedModel(OpenModel, ABC):
    """A model that is not a `Program`: its own preprocessing, and then a final estimator."""

    def __init__(
        self, file: ModelFile, options: ModelOptions, layers: Layers, intake: Intake
    ) -> None:
        options = options.only(ModelOptions)
        self.file, self.model, self._options = file, file.model, options
        self._final, self._preprocessing, self._intake = layers.final, layers.preprocessing, intake
        intake.notes.extend(file.notes)
        self.notes = intake.notes
        self._settled: dict[str, Column] = {}
        """How to read the columns of a text file whose types the model does not state."""
        self._fitted_names, self._width = (
            self._preprocessing.fitted_inputs
            if self._preprocessing
            else (intake.names, intake.width)
        )
        self._names = input_names(self._fitted_names, self._width, options.features)
        declared = categories_of(options, self._names)
        # Steps that fix the type of every input give the estimator what it was trained on.
        fixed = self._preprocessing and not self._has_open_inputs()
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
                own = Spellings([value for value in needed if not pd.isna(value)])
                if any(own.find(value) is None for value in known):
                    raise InputError(
                        f"The model records other categories for {name}. Leave it out of categories."
                    )
                del self._typed[position]

    def _type_native_inputs(self) -> None:
        """An adapter types its own input, but steps and wrappers must be given it typed."""
        if self._preprocessing or not self._intake.categories:
            needs = {i: self._expected(i) for i in range(len(self._names))}
            self._typed |= {i: known for i, known in needs.items() if isinstance(known, Native)}

    @property
    def kind(self) -> str:
        if self._intake.kind:
            return self._intake.kind
        final = type(self._final)
        name = f"{package_of(final)}.Booster" if final.__name__ == "Booster" else final.__name__
        return name if self.model is self._final else f"{name} in a {type(self.model).__name__}"

    def _expected(self, position: int) -> Any:
        return self._preprocessing.expected(position, self._intake.expected)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._columns_for(self._intake.expected)

    def _columns_for(self, final_need: Callable[[int], Any]) -> tuple[Column, ...]:
        """`final_need` says what the final estimator takes at each position."""
        columns: dict[str, Column] = {}
        for position, name in enumerate(self._sources):
            needed = self._preprocessing.expected(position, final_need)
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
        made = {position: one.source for one in self._dummies for position in one.levels.values()}
        return [made.get(position, name) for position, name in enumerate(self._names)]

    def meet(self, header: Sequence[str]) -> None:
        if not self._matched:
            self._names = uncleaned(self._names, header)
            self._dummies = dummies_among(self._names, header, self._could_be_dummy)
            self._matched = True

    def _could_be_dummy(self, position: int) -> bool:
        if self._expected(position) not in ("number", "any"):
            return False
        return bool(self._preprocessing) or self._intake.could_be_dummy(position)

    def load(self, data: Any, others: Sequence[Column] = (), **options: Any) -> Table:
        encoding = options.get("encoding", "utf-8")
        if "weights" in options:
            self._intake.expect_blocks()
        if not self._matched:
            self.meet(read_header(data, [*self._names, *(one.name for one in others)], encoding))
        table = super().load(data, others, **options)
        before = self.columns
        # LightGBM writes "job title" as job_title. Results should use the name that people know.
        self._names = [
            spelt if (spelt := table.matched.get(name, name)).replace(" ", "_") == name else name
            for name in self._names
        ]
        pairs = zip(before, self.columns, strict=True)
        frame = with_columns(table.frame, {new.name: table.frame[old.name] for old, new in pairs})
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
            one.settled(table.frame[one.source], self._names)
            for one in reassigned(self._dummies, self._names, table.frame)
        ]
        if not self._preprocessing:
            with library_code():
                self._intake.check_table(self._given(table.frame))
        return self._checked(table) if options.get("tidy", True) else table

    @property
    def sizes(self) -> dict[str, Size]:
        needs = ((name, self._expected(i)) for i, name in enumerate(self._names))
        taken = set(self._sources)
        return {name: one.size for name, one in needs if isinstance(one, Sized) and name in taken}

    def _checked(self, table: Table) -> Table:
        """Reading has checked the levels of `columns`. This checks whatever else the model knows."""
        known, notes = {name: Known(size=size) for name, size in self.sizes.items()}, []
        for position, name in enumerate(() if self._preprocessing else self._names):
            if name in table.frame and (levels := self._intake.known(position, table.frame[name])):
                known[name] = levels
        for one in self._dummies:
            known[one.source] = replace(one.known, closed=not self._intake.omits_unused)
            as_none = one.gap == "None" and table.frame[one.source].hasnans
            notes.append(dummies_note(one.source, len(one.levels), as_none))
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
    def _known_categories(self) -> list[tuple[Any, ...]]:
        """Every list of categories that some part of the model was fitted on."""

    @abstractmethod
    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        """Shape (rows, ...): numbers that change when the model takes notice of a changed value."""

    def _has_open_inputs(self) -> bool:
        return any(self._expected(i) == "any" for i in range(len(self._names)))

    def _given(self, frame: pd.DataFrame) -> Any:
        """The frame as the model was fitted on it. Columns that it drops need not be there."""
        if self._dummies:
            made = (one.inputs(frame[one.source]) for one in self._dummies)
            named = {self._names[i]: values for own in made for i, values in own.items()}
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
    if width is None and (isinstance(features, str) or not names or len(set(names)) < len(names)):
        raise InputError(f"features={features!r} must be a list that names each column once.")
    if (
        isinstance(features, str)
        or len(set(names)) != len(names)
        or len(names) != (width or len(names))
    ):
        raise InputError(
            f"features names {listing(names)}, but the model takes {width} different inputs."
        )
    if fitted is not None and names != fitted and set(names) == set(fitted):
        raise InputError(
            f"The model takes its inputs in the order {listing(fitted)}. Leave out features."
        )
    return names


def uncleaned(names: Sequence[str], header: Sequence[str]) -> list[str]:
    """The names, with the table's title for each in which an exporter made underscores of signs."""
    taken, present = set(map(fold_name, names)), set(map(fold_name, header))
    titles: dict[str, set[str]] = {}
    for title in header:
        if fold_name(title) not in taken:
            # skl2onnx keeps a plus sign, and puts an underscore before a first digit.
            for signs in (r"\W", r"[^\w+]|^(?=[0-9])"):
                titles.setdefault(fold_name(re.sub(signs, "_", title)), set()).add(title)
    found = (
        [] if fold_name(name) in present else [*titles.get(fold_name(name), ())] for name in names
    )
    return [own[0] if len(own) == 1 else name for name, own in zip(names, found, strict=True)]

"""`DisparateImpactRemover`: data repair as a scikit-learn transformer."""

import datetime
import json
import warnings
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from proxylens.disparity.column_repair import Method
from proxylens.disparity.removal.conversions import as_frame, as_stored, for_repair, like_original
from proxylens.disparity.removal.identifiers import may_be_codes, refuse_identifier
from proxylens.disparity.table_repair import FittedColumn, row_keys, uniform
from proxylens.errors import InputError, check_seed, check_share, listing, quote
from proxylens.files import PathLike, read_text, write_whole
from proxylens.groups.attribute import attribute_columns, attribute_names
from proxylens.groups.combinations import Combinations
from proxylens.groups.population import Population
from proxylens.groups.reading import read_population
from proxylens.options import GroupRules
from proxylens.results.entries import plain
from proxylens.tables import Column, Table, load_table
from proxylens.tables.columns import locate
from proxylens.tables.spellings import listed, listed_text
from proxylens.tables.values import require_plain
from proxylens.text import Label

FORMAT_VERSION = 1
_METHODS = ("auto", "geometric", "combinatorial")


class DisparateImpactRemover(TransformerMixin, BaseEstimator):
    """Moves each column's distribution in every group toward a common one (Feldman et al.).

    The table must hold the protected column, in `fit` and in `transform`. It comes back with the
    same rows, columns and types, and a row's result does not depend on its batch.

    Args:
        protected: A column, a rule such as "age <= 25", or a list of these, taken jointly. For
            an array, a column's position.
        level: From 0 (no change) to 1 (full repair).
        method: "auto" spreads ties and, in a column with few values, repairs a share of the rows
            in full. "geometric" and "combinatorial" are the paper's, and can expose the group.
        random_state: The seed for ties and for the rows that move.
        keep: Columns to leave as they are, such as the label.
        row_id: A column that identifies each row. The default is the index.
        drop_protected: Leave the protected columns out of the result.
        amounts: Columns of whole numbers to repair although they look like ids or codes.
        unknown: The labels that mean "no group". The default is the usual ones, such as "Unknown".
        missing: Further spellings of a missing number, such as -999. They stay where they are.
        groups: For each attribute that is defined by rules, the name and rule of each group.

    Attributes:
        groups_: The groups that were seen. small_groups_: Those left as they are for their size.
    """

    # What a repair that was stored without these options was fitted with.
    amounts: Sequence[str] | None = None
    unknown: object = ()
    missing: object = None
    groups: GroupRules | None = None

    def __init__(
        self,
        protected: object = None,
        level: float = 1.0,
        method: Method = "auto",
        random_state: int = 0,
        *,
        keep: Sequence[str] | None = None,
        row_id: str | None = None,
        drop_protected: bool = False,
        amounts: Sequence[str] | None = None,
        unknown: object = None,
        missing: object = None,
        groups: GroupRules | None = None,
    ) -> None:
        """The parameters are only stored, as scikit-learn asks. `fit` checks them."""
        self.protected = protected
        self.level = level
        self.method = method
        self.random_state = random_state
        self.keep = keep
        self.row_id = row_id
        self.drop_protected = drop_protected
        self.amounts = amounts
        self.unknown = unknown
        self.missing = missing
        self.groups = groups

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _names(self) -> list[str]:
        names = [
            str(name) if hasattr(name, "__index__") else name for name in listed(self.protected)
        ]
        return attribute_names(names or self.protected, self.groups)

    def _read(self, frame: pd.DataFrame, others: Sequence[object]) -> Table:
        named = [Column(str(name)) for name in others if name is not None]
        columns = [*attribute_columns(self._names(), frame, groups=self.groups), *named]
        return load_table(frame, columns, missing=self.missing, tidy=False)

    def fit(self, X: object, y: object = None) -> "DisparateImpactRemover":
        """Learn each column's distribution in each group. `y` is not used."""
        check_share("level", self.level)
        check_seed(self.random_state)
        if self.method not in _METHODS:
            raise InputError(f"method={quote(self.method)} is not one of {listing(_METHODS)}.")
        frame = as_frame(X, least=2)
        table = self._read(frame, [*listed(self.keep), self.row_id])
        populations = [
            read_population(name, table, unknown=self.unknown, groups=self.groups)
            for name in self._names()
        ]
        self.protected_columns_ = sorted(
            {table.matched[name] for population in populations for name in population.columns}
        )
        self.n_features_in_ = frame.shape[1]
        if all(isinstance(name, str) for name in frame):
            self.feature_names_in_ = np.array(frame.columns, object)
        members = self._fit_groups(populations)
        names = [name for name in frame if str(name) not in table.matched.values()]
        amounts = locate(map(str, listed(self.amounts)), table.header).values()
        amounts_named = [frame.columns[position] for position in amounts]
        columns = []
        for name in names:
            require_plain(frame[name], str(name))
            columns.append(for_repair(frame[name], listed_text(self.missing))[0])
            if name not in amounts_named:
                refuse_identifier(columns[-1])
        keys = cache(lambda: self._keys(frame, table, columns))
        self.columns_ = [
            FittedColumn.fit(
                values,
                members,
                self.level,
                partial(lambda i: uniform(keys(), int(self.random_state), i), i),
                codes=values.name not in amounts_named and may_be_codes(values),
            )
            for i, values in enumerate(columns)
        ]
        return self

    def _fit_groups(self, populations: Sequence[Population]) -> list[np.ndarray]:
        """Gives the rows of each group that is to be repaired."""
        found = Combinations.of(populations)
        # These three names are in pickles and in saved repairs.
        self.labels_, self.cells_, self.small_cells_ = found.labels, found.large, found.small
        if len(self.cells_) < 2:
            raise InputError("Fewer than two groups have enough rows to show a distribution.")
        if self.small_cells_:
            message = f"Too few rows to repair, so left as they are: {listing(self.small_groups_)}."
            warnings.warn(message, stacklevel=3)
        return found.members(populations)

    def _combinations(self) -> Combinations:
        return Combinations(self.labels_, self.cells_, self.small_cells_)

    @property
    def groups_(self) -> list[Label | tuple[Label, ...]]:
        return self._combinations().named(self.cells_ + self.small_cells_)

    @property
    def small_groups_(self) -> list[Label | tuple[Label, ...]]:
        return self._combinations().named(self.small_cells_)

    def _members_in(self, table: Table) -> list[np.ndarray]:
        """The rows of each group that is repaired."""
        return self._combinations().members_in(table, self._names(), self.unknown, self.groups)

    def _keys(self, frame: pd.DataFrame, table: Table, columns: list[pd.Series]) -> np.ndarray:
        """Shape (rows,): a hash of each row's id and values."""
        if self.row_id is None:
            return row_keys([frame.index.to_flat_index().to_series(), *columns])
        return row_keys([table.frame[self.row_id], *columns])

    def transform(self, X: object) -> Any:
        """The repaired table, of the same kind as `X`."""
        check_is_fitted(self)
        frame = as_frame(X, least=1)
        if not hasattr(X, "columns") and frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        table = self._read(frame, [self.row_id])
        positions = locate([str(column.name) for column in self.columns_], table.header)
        names = [frame.columns[position] for position in positions.values()]
        members = self._members_in(table)
        columns = [
            for_repair(frame[name], listed_text(self.missing), column.categories is None)[0]
            for name, column in zip(names, self.columns_, strict=True)
        ]
        keys, seed = self._keys(frame, table, columns), int(self.random_state)
        chosen, result = uniform(keys, seed, "row") < self.level, frame.copy(deep=False)
        for i, (name, values) in enumerate(zip(names, columns, strict=True) if self.level else ()):
            repaired = self.columns_[i].repaired(
                values, members, self.method, self.level, uniform(keys, seed, i), chosen
            )
            result[name] = as_stored(frame[name], values, repaired)
        if self.drop_protected:
            dropped = locate(self.protected_columns_, table.header).values()
            result = result.drop(columns=[frame.columns[position] for position in dropped])
        return like_original(result if self.level else result.copy(), X, names)

    def repairs(self, X: object) -> np.ndarray:
        """Shape (rows,): whether `transform` repairs each row, as it does in a large enough group."""
        check_is_fitted(self)
        frame = as_frame(X, least=1)
        repaired = np.zeros(len(frame), bool)
        repaired[np.concatenate(self._members_in(self._read(frame, [])))] = True
        return repaired

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        check_is_fitted(self)
        seen = getattr(self, "feature_names_in_", np.arange(self.n_features_in_).astype(str))
        default = seen if hasattr(self, "feature_names_in_") else [f"x{name}" for name in seen]
        names = np.array(default if input_features is None else input_features, object)
        return names[~np.isin(seen, self.protected_columns_)] if self.drop_protected else names

    def save(self, path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
        """Write the fitted repair as JSON. It holds each column's values by group, but no rows."""
        check_is_fitted(self)
        state = {name: getattr(self, f"{name}_") for name in _STATE}
        document = {
            "format_version": FORMAT_VERSION,
            "result": "fitted_data_repair",
            "parameters": self.get_params(),
            **state,
        }
        document["feature_names_in"] = list(getattr(self, "feature_names_in_", ()))
        document["columns"] = [column.stored() for column in self.columns_]
        write_whole(
            path,
            json.dumps(plain(document), ensure_ascii=False, default=_stored_date).encode(),
            inputs,
            private=True,
        )

    @classmethod
    def load(cls, path: PathLike) -> "DisparateImpactRemover":
        text = read_text(path, "fitted repair")
        try:
            document = json.loads(text, object_hook=_restored_date)
            if document["format_version"] != FORMAT_VERSION:
                raise InputError(f"A later proxylens wrote {Path(path)}. Upgrade to read it.")
            remover = cls(**{"unknown": cls.unknown} | document["parameters"])
            for name in _STATE:
                setattr(remover, f"{name}_", document[name])
            if document["feature_names_in"]:
                remover.feature_names_in_ = np.array(document["feature_names_in"], object)
            remover.columns_ = [FittedColumn.restored(stored) for stored in document["columns"]]
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is not a whole fitted repair, as --save writes it."
            ) from error
        return remover


_STATE = ("labels", "cells", "small_cells", "protected_columns", "n_features_in")


def _stored_date(value: object) -> dict[str, str]:
    if type(value) is not datetime.date:
        raise InputError(
            f"A repair whose categories are of type {type(value).__name__} cannot be saved."
        )
    return {"date": value.isoformat()}


def _restored_date(stored: dict[str, Any]) -> object:
    return datetime.date.fromisoformat(stored["date"]) if set(stored) == {"date"} else stored

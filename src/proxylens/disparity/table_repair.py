"""Repairing the columns of a table, each according to its type, with draws that ignore a row's batch."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from proxylens.disparity.column_repair import CategoryRepair, Method, NumberRepair, Quantiles
from proxylens.errors import InputError, quote
from proxylens.groups.combinations import enough
from proxylens.tables import Spellings, is_number, numbers

_PART = 50_000
_LARGEST = 1e100


def is_ordered(values: pd.Series) -> bool:
    return values.dtype.kind in "Mm" or bool(getattr(values.dtype, "ordered", False))


def is_plain_number(values: pd.Series) -> bool:
    category = isinstance(values.dtype, pd.CategoricalDtype)
    return is_number(values) and not category and pd.api.types.infer_dtype(values) != "boolean"


@dataclass(frozen=True)
class FittedColumn:
    """The repair of one column. Its arrays have the shapes that `column_repair` describes."""

    name: Hashable
    repair: NumberRepair | CategoryRepair
    categories: list[object] | None
    """The values that codes stand for, in order if they have one; None for numbers and times."""

    @classmethod
    def fit(
        cls,
        values: pd.Series,
        members: list[np.ndarray],
        level: float,
        draws: Callable[[], np.ndarray],
        pooled: bool = False,
        codes: bool = False,
    ) -> "FittedColumn":
        """With `codes`, a number gets only values that occur. If `pooled`, categories aim at all rows'."""
        present = values.notna().to_numpy()
        counted = enough(np.array([present[rows].sum() for rows in members])).tolist()
        if is_plain_number(values) or values.dtype.kind in "Mm":
            repair = NumberRepair.fit(as_numbers(values), members, counted)
            return cls(values.name, replace(repair, codes=codes), None)
        if is_ordered(values):
            x = np.where(present, values.cat.codes, np.nan)
            return cls(
                values.name,
                NumberRepair.fit(x, members, counted),
                values.cat.categories.tolist(),
            )
        categories = sorted(pd.Index(values.dropna().unique()).tolist(), key=str)
        coded = _as_codes(values, categories)
        return cls(
            values.name,
            CategoryRepair.fit(coded, len(categories), members, counted, level, draws(), pooled),
            categories,
        )

    def repaired(
        self,
        values: pd.Series,
        members: list[np.ndarray],
        method: Method,
        level: float,
        draws: np.ndarray,
        chosen: np.ndarray,
    ) -> pd.Series:
        """The column after repair. `chosen` are the rows that a partial repair picks."""
        old = as_numbers(values) if self.categories is None else _as_codes(values, self.categories)
        if isinstance(self.repair, NumberRepair) and self.categories is not None:
            old = np.where(old < 0, np.nan, old)
        new = old.copy()
        for group, rows in enumerate(members):
            if isinstance(self.repair, CategoryRepair):
                new[rows] = self.repair.repaired(old[rows], group, draws[rows])
            else:
                # Looking values up in their own order is several times faster.
                for part in np.array_split(rows[np.argsort(old[rows])], 1 + len(rows) // _PART):
                    new[part] = self.repair.repaired(
                        old[part], group, method, level, draws[part], chosen[part]
                    )
        moved = (new != old) & ~np.isnan(new)
        return _with_values(values, moved, new[moved], self.categories)

    def stored(self) -> dict[str, Any]:
        repair, head = self.repair, {"name": self.name, "categories": self.categories}
        if isinstance(repair, CategoryRepair):
            return head | {"deficits": repair.deficits.tolist(), "limits": repair.limits.tolist()}
        return head | {
            "continuous": repair.continuous,
            "codes": repair.codes,
            "groups": [
                {"values": g.values.tolist(), "up_to": g.up_to.tolist()} for g in repair.groups
            ],
            "targets": [
                i for i, g in enumerate(repair.groups) if any(g is t for t in repair.targets)
            ],
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "FittedColumn":
        name, categories = stored["name"], stored["categories"]
        if "limits" in stored:
            deficits, limits = (np.array(stored[key], float) for key in ("deficits", "limits"))
            return cls(name, CategoryRepair(deficits, limits), categories)
        groups = [
            Quantiles(np.array(g["values"], float), np.array(g["up_to"], int))
            for g in stored["groups"]
        ]
        targets = [groups[i] for i in stored["targets"]]
        repair = NumberRepair(groups, targets, stored["continuous"], stored.get("codes", False))
        return cls(name, repair, categories)


def _times(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.ArrowDtype):
        return pa.array(values).to_pandas(date_as_object=False)
    return values


def as_numbers(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "Mm":
        return np.where(values.isna(), np.nan, _times(values).dt.as_unit("us").array.asi8)
    if not is_number(values) and values.notna().any():
        raise InputError(
            f"Column {quote(values.name)} held numbers when the repair was fitted, and now holds text."
        )
    if (np.abs(x := numbers(values)) > _LARGEST).any():
        raise InputError(
            f"Column {quote(values.name)} has values that are infinite or beyond {_LARGEST:g}, which "
            "cannot be repaired. If one stands for no value, name it with --missing."
        )
    return x


def _as_codes(values: pd.Series, categories: list[object]) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    spellings, position = Spellings(categories), {value: i for i, value in enumerate(categories)}
    return np.array([*(position.get(spellings.find(value), -1) for value in distinct), -1])[codes]


def _with_values(
    values: pd.Series, moved: np.ndarray, new: np.ndarray, categories: list[object] | None
) -> pd.Series:
    """A copy with new values in the rows that moved, and with its type unchanged."""
    if categories is None and isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        plain = values.to_numpy(copy=True)
        plain[moved] = new if plain.dtype.kind == "f" else np.rint(new)
        return pd.Series(plain, values.index, name=values.name, copy=False)
    if categories is not None and isinstance(values.dtype, pd.CategoricalDtype):
        positions = values.cat.categories.get_indexer(categories)[np.rint(new).astype(int)]
        if (positions >= 0).all():
            codes = values.cat.codes.to_numpy(copy=True)
            codes[moved] = positions
            return pd.Series(
                pd.Categorical.from_codes(codes, dtype=values.dtype), values.index, name=values.name
            )
    result, replacement = values.copy(), new
    if categories is not None:
        replacement = np.array(categories, object)[np.rint(new).astype(int)]
        if isinstance(values.dtype, pd.CategoricalDtype):
            lacking = pd.Index(pd.unique(replacement)).difference(values.cat.categories)
            result = result.cat.add_categories(lacking) if len(lacking) else result
    elif values.dtype.kind in "Mm":
        shift = pd.to_timedelta(np.rint(new) - as_numbers(values)[moved], unit="us")
        replacement = (
            (_times(values)[moved] + shift.to_numpy()).dt.as_unit(_times(values).dt.unit).array
        )
    elif values.dtype.kind in "iu":
        replacement = np.rint(new)
    if len(new):
        result.iloc[np.flatnonzero(moved)] = pd.array(replacement).astype(result.dtype)
    return result


def row_keys(columns: list[pd.Series]) -> np.ndarray:
    """Shape (rows,): a hash of each row, from these values alone, whatever types store them."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        codes, distinct = (slice(None), None) if is_number(values) else pd.factorize(values)
        if distinct is None:
            hashes = pd.util.hash_array(np.nan_to_num(numbers(values) + 0.0, nan=np.inf))
        else:
            text = np.array([str(value) for value in distinct], object)
            hashes = np.append(pd.util.hash_array(text), pd.util.hash_array(np.array([np.inf])))
        keys = pd.util.hash_array(keys ^ hashes[codes])
    return keys


def uniform(keys: np.ndarray, *salt: object) -> np.ndarray:
    """Shape (rows,), like `keys`: numbers from 0 to 1. Each `salt` gives other ones."""
    salted = int.from_bytes(blake2b(repr(salt).encode(), digest_size=8).digest(), "little")
    return (pd.util.hash_array(keys ^ np.uint64(salted)) >> np.uint64(11)) / 2.0**53

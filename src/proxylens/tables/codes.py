"""Numbering the distinct values of a column."""

import numpy as np
import pandas as pd


def representatives(codes: np.ndarray, count: int) -> np.ndarray:
    """One row for each code."""
    rows = np.empty(count, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def value_codes(values: pd.Series) -> tuple[np.ndarray, int]:
    """A number for each distinct value. None and NaN differ, as they do for an encoder."""
    codes, distinct = pd.factorize(values)
    gaps = codes < 0
    if gaps.any():
        kinds = pd.factorize(values[gaps].map(type))[0] if values.dtype == object else 0
        codes[gaps] = len(distinct) + kinds
    return codes, int(codes.max(initial=-1)) + 1


def distinct(values: pd.Series) -> pd.Series:
    return values.iloc[representatives(*value_codes(values))].reset_index(drop=True)


def positions(values: pd.Series, known: pd.Series) -> np.ndarray:
    """Where each value is in `known`. The last place stands for all others."""

    def keys(series: pd.Series) -> list[object]:
        return [
            type(v) if gap else v for v, gap in zip(series.tolist(), series.isna(), strict=True)
        ]

    place = {key: i for i, key in enumerate(keys(known))}
    gap = next(iter(np.flatnonzero(known.isna())), len(known) - 1)
    codes, count = value_codes(values)
    found = keys(values.iloc[representatives(codes, count)])
    last = len(known) - 1
    return np.array([place.get(k, gap if isinstance(k, type) else last) for k in found])[codes]

"""Estimating race and sex from names and places. Here is what the tables of both have in common."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from proxylens.errors import InputError

RACES: tuple[str, ...] = ("p_white", "p_black", "p_hispanic", "p_asian", "p_native", "p_multiple")
SEXES: tuple[str, ...] = ("p_female", "p_male")


class Reference(NamedTuple):
    """A public table with a row for each name or place."""

    kind: str
    """Such as "surname" or "tract"."""
    sha256: str
    shares: Mapping[tuple[str, ...], np.ndarray]
    """For `RACES` or `SEXES`, shape (rows, groups): each group's share of the row's people."""
    people: np.ndarray
    find: Callable[[list[str]], np.ndarray]
    """Gives each value's row, or -1."""


def checked_counts(counts: np.ndarray) -> np.ndarray:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("Some of its counts are missing or negative. Give the file as published.")
    return counts


def shares_of(counts: np.ndarray) -> np.ndarray:
    """Each row as shares that add up to 1. A row of zeros stays as it is."""
    totals = checked_counts(counts).sum(axis=1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)

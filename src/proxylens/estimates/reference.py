"""What tables of names and tables of places have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from proxylens.errors import InputError
from proxylens.results.record import InputFile

RACES: tuple[str, ...] = ("p_white", "p_black", "p_hispanic", "p_asian", "p_native", "p_multiple")
SEXES: tuple[str, ...] = ("p_female", "p_male")


@dataclass(frozen=True, kw_only=True)
class Reference(ABC):
    """A public table with a row for each name or place."""

    kind: str
    """Such as "surname" or "tract"."""
    record: InputFile
    shares: Mapping[tuple[str, ...], np.ndarray]
    """For `RACES` or `SEXES`, shape (rows, groups): each group's share of the row's people."""
    people: np.ndarray

    @abstractmethod
    def find(self, values: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each value's row, or -1; and whether only one of its words was found."""


def checked_counts(counts: np.ndarray) -> np.ndarray:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("Some of its counts are missing or negative. Give the file as published.")
    return counts


def shares_of(counts: np.ndarray) -> np.ndarray:
    """Each row as shares that add up to 1. A row of zeros stays as it is."""
    totals = checked_counts(counts).sum(axis=1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)

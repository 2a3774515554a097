"""The CFPB's tables of adults by race in each area, and finding a code in one however it is written."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.estimates.reference import RACES, Reference, shares_of
from proxylens.results.record import input_record
from proxylens.tables import Column, fold_name, load_table
from proxylens.tables.load import read_header
from proxylens.tables.spellings import as_texts


class Area(NamedTuple):
    title: str
    """A pattern for the title of a table's column of codes."""
    digits: int
    puerto_rico: range


AREAS = {
    "block group": Area(r"geoid\d*_blkgrp", 12, range(72 * 10**10, 73 * 10**10)),
    "tract": Area(r"geoid\d*_tract", 11, range(72 * 10**9, 73 * 10**9)),
    "ZIP code": Area("zcta5", 5, range(600, 1000)),
}
"""From the finest to the coarsest."""
_JOINED = {
    "p_white": ["NH_White_alone", "NH_White_Other"],
    "p_black": ["NH_Black_alone", "NH_Black_Other"],
    "p_asian": ["NH_API_alone", "NH_API_Other", "NH_Asian_HPI", "NH_Asian_HPI_Other"],
    "p_native": ["NH_AIAN_alone", "NH_AIAN_Other"],
}
"""Those of one race alone, and then those of several races whom the CFPB counts with them."""
_COUNTS = ["Hispanic_Total", "NH_Other_alone", "NH_Mult_Total"]


@dataclass(frozen=True, kw_only=True)
class Places(Reference):
    codes: pd.Index

    def find(self, values: list[str]) -> tuple[np.ndarray, np.ndarray]:
        codes, digits = _codes(pd.Series(values, dtype=str), self.kind), AREAS[self.kind].digits
        # A state's code can have lost one leading zero, and a ZIP code two.
        least = 100 if self.kind == "ZIP code" else 10 ** (digits - 2)
        if codes.notna().any() and not codes.between(least, 10**digits - 1).any():
            raise InputError(
                f"Its table is of {self.kind}s, which have {digits} digits, and it has no such code. "
                "Give each place column its own kind of table, in the same order."
            )
        return self.codes.get_indexer(codes), np.zeros(len(values), bool)


def _codes(texts: pd.Series, kind: str) -> pd.Series:
    """Codes as numbers, so that leading zeros do not matter. NaN for what is not a code."""
    # Without a prefix as in "1400000US06037101110", quotes, or the end of "02134-1234".
    bare = texts.str.replace("^.*US|[\"'=]|[- ]+[0-9]{0,4}$", "", regex=True)
    codes = pd.to_numeric(bare, errors="coerce").astype(float)
    is_zip_plus_4 = (kind == "ZIP code") & codes.between(10**6, 10**9 - 1)
    return codes.mask(is_zip_plus_4, codes // 10**4)


def read_places(source: object) -> Places:
    """A table of one kind of area, with its counts joined into the groups that names have."""
    header = read_header(source, _COUNTS, "utf-8")
    keys = [
        (kind, title)
        for kind, area in AREAS.items()
        for title in header
        if re.fullmatch(area.title, fold_name(title))
    ]
    if not keys:
        raise InputError(
            "It needs a column of codes called ZCTA5, GEOID20_Tract or GEOID20_BlkGrp (or GEOID10_), "
            "as in the CFPB's zip_over18_race_jan20.dta."
        )
    kind, key = keys[0]
    counted = [*_COUNTS, *(title for titles in _JOINED.values() for title in titles)]
    columns = [Column(key), *(Column(title, "count") for title in counted)]
    table = load_table(source, columns, tidy=False)
    codes, given = _codes(as_texts(table.frame[key]), kind), table.frame[counted].astype(float)
    if codes.isna().any() or not codes.is_unique:
        raise InputError(f"Each of its rows needs a code of its own in {key}.")
    counts = _adults_by_race(given)
    # The tables of names leave Puerto Rico out.
    island = AREAS[kind].puerto_rico
    counts[codes.between(island.start, island.stop, inclusive="left")] = 0
    (record,) = input_record(f"Table of {kind}s", source, table.record.sha256)
    return Places(
        kind=kind,
        record=record,
        shares={RACES: shares_of(counts)},
        people=counts.sum(axis=1),
        codes=pd.Index(codes),
    )


def _adults_by_race(given: pd.DataFrame) -> np.ndarray:
    """Shape (areas, races). Those of "some other race" are shared among the non-Hispanic groups."""
    counts = pd.DataFrame(
        {race: given[titles].sum(axis=1, skipna=False) for race, titles in _JOINED.items()}
    )
    moved = [title for titles in _JOINED.values() for title in titles[1:]]
    counts["p_multiple"] = given["NH_Mult_Total"] - given[moved].sum(axis=1)
    proportions = counts.div(counts.sum(axis=1), axis=0).fillna(1 / counts.shape[1])
    counts += proportions.mul(given["NH_Other_alone"], axis=0)
    return counts.assign(p_hispanic=given["Hispanic_Total"])[list(RACES)].to_numpy(copy=True)

"""The CFPB's tables of adults by race in each area, and finding a code in one however it is written."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError
from proxylens.estimates import RACES, Reference, shares_of
from proxylens.tables import Column, fold_name, load_table
from proxylens.tables.load import read_header
from proxylens.tables.spellings import as_texts


class Area(NamedTuple):
    title: str
    """A pattern for the title of a table's column of codes."""
    digits: int
    puerto_rico: tuple[float, float]
    """Its first and last code."""


AREAS = {
    "block group": Area(r"geoid\d*_blkgrp", 12, (72e10, 73e10 - 1)),
    "tract": Area(r"geoid\d*_tract", 11, (72e9, 73e9 - 1)),
    "ZIP code": Area("zcta5", 5, (600, 999)),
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


def _find(kind: str, listed: pd.Index, places: list[str]) -> np.ndarray:
    codes, digits = _codes(pd.Series(places, dtype=str), kind), AREAS[kind].digits
    # A state's code can have lost one leading zero, and a ZIP code two.
    least = 100 if kind == "ZIP code" else 10 ** (digits - 2)
    if codes.notna().any() and not codes.between(least, 10**digits - 1).any():
        raise InputError(
            f"Its table is of {kind}s, which have {digits} digits, and it has no such code. "
            "Give each place column its own kind of table, in the same order."
        )
    return listed.get_indexer(codes)


def _codes(texts: pd.Series, kind: str) -> pd.Series:
    """Codes as numbers, so that leading zeros do not matter. NaN for what is not a code."""
    # Without a prefix as in "1400000US06037101110", quotes, or the end of "02134-1234".
    bare = texts.str.replace("^.*US|[\"'=]|[- ]+[0-9]{0,4}$", "", regex=True)
    codes = pd.to_numeric(bare, errors="coerce").astype(float)
    is_zip_plus_4 = (kind == "ZIP code") & codes.between(10**6, 10**9 - 1)
    return codes.mask(is_zip_plus_4, codes // 10**4)


def read_places(source: object) -> Reference:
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
    counts[codes.between(*AREAS[kind].puerto_rico)] = 0
    find = partial(_find, kind, pd.Index(codes))
    return Reference(
        kind, table.record.sha256, {RACES: shares_of(counts)}, counts.sum(axis=1), find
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

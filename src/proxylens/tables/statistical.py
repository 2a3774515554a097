"""Reading the data files of Stata and SAS, as the text that they would give as CSV."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from proxylens.errors import InputError
from proxylens.tables.raw import Raw
from proxylens.tables.spellings import as_texts

PROGRAMS = {".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS", ".sav": "SPSS", ".zsav": "SPSS"}


def read_statistical(path: Path, names: Sequence[str], encoding: str) -> Raw:
    """A value that has a label is read as that label."""
    program = PROGRAMS[suffix := path.suffix.lower()]
    if program == "SPSS":
        raise InputError(f"{path} is an SPSS file. Save it from SPSS as CSV, or for Stata or SAS.")
    try:
        if suffix == ".xpt":
            frame = _read_transport(path, encoding)
        else:
            frame = pd.read_sas(path, encoding="infer") if program == "SAS" else pd.read_stata(path)
    except (MemoryError, UnicodeError):
        raise
    except Exception as error:  # A damaged file can fail anywhere in pandas's readers.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} as a {program} file: {reason}. Export it as CSV."
        ) from error
    raw = Raw.of(list(frame), names, lambda i: as_texts(frame.iloc[:, i]))
    return replace(raw, separator=",", typed_by_hand=True)


def _read_transport(path: Path, encoding: str) -> pd.DataFrame:
    with pd.read_sas(path, encoding=encoding, iterator=True) as reader:
        records = path.read_bytes()[reader.record_start :]
        if len(records) % 80 or b"HEADER RECORD*******MEMBER" in records:
            raise ValueError("it is cut short, or holds several tables")
        # pandas takes blanks in the last rows for padding, and would drop those rows.
        reader.nobs = math.ceil(len(records.rstrip(b" ")) / reader.record_length)
        # It also reads this format's zero as the least number that the format can hold.
        return reader.read().replace(16.0**-65, 0.0)

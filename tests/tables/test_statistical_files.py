"""The files of Stata and SAS give what the same table gives as CSV."""

import struct

import numpy as np
import pandas as pd
import pytest

from proxylens import InputError
from proxylens.tables import load_table


def everything_in(path):
    return load_table(path, [], everything=True).frame


@pytest.mark.parametrize("version", [114, 117, 118])
def test_a_stata_file_gives_its_labels_gaps_and_numbers_as_csv_does(version, tmp_path):
    stored = pd.DataFrame(
        {
            "race": np.array([1, 2, 9, np.nan]),
            "town": ["Café", "", " Ely", "NA"],
            "zip": ["02134", "10001", "", "02134"],
            "share": np.array([0.1, 0.7, np.nan, 2], np.float32),
            "tract": [36061000100.0, 6037101110.0, 1.0, 2.0],
        }
    )
    labels = {"race": {1: "White", 2: "Black"}}
    stored.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels, version=version)
    (tmp_path / "a.csv").write_text(
        "race,town,zip,share,tract\nWhite,Café,02134,0.1,36061000100\nBlack,,10001,0.7,6037101110\n"
        "9,Ely,,,1\n,NA,02134,2,2\n",
        encoding="utf-8",
    )
    pd.testing.assert_frame_equal(*(everything_in(tmp_path / name) for name in ("a.dta", "a.csv")))


def transport_file(rows):
    """SAS's transport format, for a number `ok` that is 0 or 1 and a text `race` of 24 bytes."""

    def cards(content):
        return content + b" " * (-len(content) % 80)

    def header(kind, digits="0" * 30):
        return cards(f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{digits}".encode())

    def column(kind, size, number, name, start):
        fields = (kind, 0, size, number, name.ljust(8), b"", b"", 0, 0, 0, b"", b"", 0, 0, start)
        return struct.pack(">hhhh8s40s8shhh2s8shhl", *fields).ljust(140, b"\0")

    date = b"04MAR26:12:00:00"
    numbers = [bytes(8), b"\x41\x10" + bytes(6)]
    return b"".join(
        [
            header("LIBRARY"),
            b"SAS     SAS     SASLIB  9.4".ljust(64) + date + cards(date),
            header("MEMBER", "000000000000000001600000000140"),
            header("DSCRPTR"),
            b"SAS     LOANS   SASDATA 9.4".ljust(64) + date + cards(date),
            header("NAMESTR", "0000000002" + "0" * 20),
            cards(column(1, 8, 1, b"ok", 0) + column(2, 24, 2, b"race", 8)),
            header("OBS"),
            cards(b"".join(numbers[ok] + race.encode().ljust(24) for ok, race in rows)),
        ]
    )


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_sas_transport_file_keeps_its_zeros_and_its_last_rows(count, tmp_path):
    rows = [(0, "Métis"), (1, ""), (0, "A"), (1, "B"), (0, "A")][:count]
    (tmp_path / "a.xpt").write_bytes(transport_file(rows))
    read = everything_in(tmp_path / "a.xpt").fillna("")
    assert list(read.itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.sav", b"$FL2@(#) SPSS DATA FILE", "is an SPSS file"),
        ("a.dta", b"<stata_dta><header>", "as a Stata file"),
        ("a.sas7bdat", b"ok,race\n1,A\n", "as a SAS file"),
        ("a.xpt", transport_file([(1, "A")] * 9)[:-50], "cut short"),
    ],
)
@pytest.mark.filterwarnings("ignore:xport file may be corrupted")
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(name, content, said, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=said):
        everything_in(tmp_path / name)

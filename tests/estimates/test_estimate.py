"""Probabilities of race and sex from names and places."""

import hashlib
import json
import unicodedata

import census
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from census import FIRST_NAMES, SURNAMES, areas, table, zip_areas
from numpy.testing import assert_allclose

from proxylens import InputError, estimate_groups, impact, joint_report

RACES = ["p_white", "p_black", "p_hispanic", "p_asian", "p_native", "p_multiple"]
SMITH = np.array([70, 20, 4, 2, 1, 3])
ALLSTON = np.array([60, 10, 20, 5, 1, 4])
NATION = np.array([200, 100, 100, 20, 2, 10])


def estimate(last, zip, **options):
    usual = {"surname_table": table(SURNAMES), "place": "zip", "place_table": zip_areas()}
    people = pd.DataFrame({"last": last, "zip": zip} | options.pop("others", {}))
    return estimate_groups(people, surname="last", **usual | options)


def assert_proportional(row, weights):
    assert_allclose(row[RACES].astype(float), np.divide(weights, sum(weights)), atol=1e-9)


def test_the_cfpbs_own_test_rows_get_its_probabilities(data_folder):
    folder = data_folder / "census"
    theirs = pd.read_csv(folder / "test_proxied_final.csv")
    races = ["white", "black", "hispanic", "api", "aian", "mult_other"]
    counts = pd.read_stata(folder / "zip_over18_race_dec10.dta")
    options = {"place": "ZCTA5", "place_table": counts}
    # The rows have no names or places, but each area can be told by its shares.
    by_area = estimate_groups(counts, **options).table[RACES].fillna(9).to_numpy()
    shares = theirs[[f"zip18_geo_pr_{race}" for race in races]].to_numpy()
    nearest = [np.abs(by_area - row).max(axis=1).argmin() for row in shares]
    assert_allclose(by_area[nearest], shares, atol=1e-6, equal_nan=False)
    names = [f"N{chr(65 + i // 26)}{chr(65 + i % 26)}" for i in range(100)]
    surnames = 100 * theirs[[f"name_pr_{race}" for race in races]]
    surnames.columns = [f"pct{race}".replace("mult_other", "2prace") for race in races]
    people = counts.iloc[nearest].assign(last=names)
    ours = estimate_groups(
        people, surname="last", surname_table=surnames.assign(name=names), **options
    )
    expected = theirs[[f"zip18_pr_{race}" for race in races]]
    assert_allclose(ours.table[RACES], expected, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(
    ("last", "zip", "weights", "source"),
    [
        ("Smith", "02134", SMITH * ALLSTON / NATION, "surname + ZIP code"),
        ("Unlisted", "02134", ALLSTON, "ZIP code"),
        ("All other names", "02134", ALLSTON, "ZIP code"),
        (None, "02134", ALLSTON, "ZIP code"),
        ("Smith", "99999", SMITH, "surname"),
        ("Smith", "10020", SMITH, "surname"),  # Nobody lives there.
        ("Smith", "00601", SMITH, "surname"),  # Puerto Rico.
        ("Nguyen", "60619", [0, 0, 0, 1, 0, 0], "surname"),  # No race has both.
        ("Rare", None, [80, 2, 14, 2, 0, 2], "surname"),
        ("Unlisted", None, [np.nan] * 6, "nothing"),
    ],
)
def test_what_is_not_matched_drops_its_factor_and_never_the_row(last, zip, weights, source):
    row = estimate([last], [zip]).table.iloc[0]
    assert_proportional(row, weights)
    assert row["estimated_from"] == source


def test_some_other_race_is_joined_and_shared_as_the_cfpb_does():
    counts = {"11111": [30, 10, 50, 0, 0, 20, 30, 5, 5, 1, 2, 3, 0], "22222": [0, 0, 5, 0, 0, 0, 5]}
    rows = estimate([None] * 2, list(counts), place_table=areas("ZCTA5", counts)).table
    assert_proportional(rows.iloc[0], [35 * 1.5, 15 * 1.5, 50, 5 * 1.5, 1.5, 4 * 1.5])
    assert_proportional(rows.iloc[1], [1, 1, 5, 1, 1, 1])


SPELLINGS = {
    "OBRIEN": ["O'Brien", "o’brien", "O Brien", "O`Brien Jr.", "O-Brien"],  # noqa: RUF001
    "DELACRUZ": ["de la Cruz", "De-La-Cruz", "DE LA CRUZ GARCIA", "de la Cruz-Smith"],
    "STJOHN": ["St. John", "St-John"],
    "MCDONALD": ["Mc Donald", " McDonald III ", "Dr. McDonald, Ph.D.", "J. McDonald", "McDonald E"],
    "MUNOZ": ["Muñoz", unicodedata.normalize("NFD", "MUÑOZ"), "Xyz–Muñoz", "Muñoz Garcia"],  # noqa: RUF001
    "GARCIA": ["Garcia-Munoz", "van Garcia", "Xyz Garcia", "Garcia/Munoz"],
    "DANG": ["Đặng"],
    "LE": ["Le-Garcia"],
    **{name: [name, name.title()] for name in ("NULL", "NAN", "TRUE", "NA", "LA", "II", "VAN")},
    "": ["de la Xyz", "Van Xyz", "N/A", "#N/A", "Xyz II", "-", "7"],
}


def test_a_name_is_found_however_it_is_written(tmp_path):
    listed = [*filter(None, SPELLINGS), "BRIEN", "CRUZ", "JOHN", "MCDONALDE", "DE"]
    lines = [f"{name},1,9,{i},{100 - i},0,0,0,0" for i, name in enumerate(listed)]
    (tmp_path / "names.csv").write_text("\n".join([SURNAMES.splitlines()[0], *lines]))
    meant = {written: name for name, spellings in SPELLINGS.items() for written in spellings}
    pd.DataFrame({"last": list(meant)}).to_csv(tmp_path / "people.csv", index=False)
    result = estimate_groups(
        tmp_path / "people.csv", surname="last", surname_table=tmp_path / "names.csv"
    )
    found = ["" if np.isnan(p) else listed[round(100 * p)] for p in result.table["p_white"]]
    assert dict(zip(meant, found, strict=True)) == meant


@pytest.mark.parametrize(
    "codes",
    [
        ["02134", "2134", " 02134-0001", "021340001", "21340001", "02134 0001", "2134.0", "'02134"],
        [2134, 21340001],
        [2134.0],
    ],
)
def test_a_zip_code_is_found_however_it_is_written(codes):
    for _, row in estimate(None, codes).table.iterrows():
        assert_proportional(row, ALLSTON)


def test_a_row_takes_its_finest_place_that_tells_anything():
    tracts = areas("GEOID20_Tract", {"06037101110": [1, 3], "36061000100": [0]})
    groups = areas("GEOID20_BlkGrp", {"060371011101": [0, 0, 1], "720010000001": [5]})
    codes = {
        "tract": [6037101110.0, 6037101110.0, 36061000100.0, np.nan],
        "group": ["1500000US060371011101", "720010000001", "", "60371011101"],
    }
    options = {"place": ["zip", "group", "tract"], "place_table": [zip_areas(), groups, tracts]}
    rows = estimate(None, ["02134"] * 4, others=codes, **options).table
    assert list(rows["estimated_from"]) == ["block group", "tract", "ZIP code", "block group"]
    assert list(rows["p_white"]) == [0, 0.25, 0.6, 0]


def test_a_first_name_is_a_third_factor_and_gives_sex():
    options = {"first_name": "first", "first_name_table": table(FIRST_NAMES)}
    first = {"first": ["Mr. Michael J.", "Zed", "María"]}
    rows = estimate(["Smith", "Smith", "Nguyen"], "02134", others=first, **options).table
    michaels, everyone = np.array([480, 60, 30, 12, 6, 12]), np.array([560, 120, 230, 52, 16, 22])
    assert_proportional(rows.iloc[0], SMITH * ALLSTON / NATION * michaels / everyone)
    assert_proportional(rows.iloc[1], SMITH * ALLSTON / NATION)
    assert_proportional(rows.iloc[2], [0, 0, 0, 1, 0, 0])
    assert_allclose(rows[["p_female", "p_male"]], [[0.01, 0.99], [np.nan] * 2, [0.98, 0.02]])


def test_the_bureaus_workbooks_of_counts_are_read_as_published(tmp_path):
    alone = ["WHITE", "BLACK OR AFRICAN AMERICAN", "AMERICAN INDIAN AND ALASKA NATIVE"]
    alone.append("ASIAN AND NATIVE HAWAIIAN AND OTHER PACIFIC ISLANDER")
    races = [f"NON-HISPANIC OR LATINO {race} ALONE" for race in alone]
    races += ["NON-HISPANIC OR LATINO TWO OR MORE RACES", "HISPANIC OR LATINO ORIGIN"]
    sheets = {"race": (races, [100, 200, 300, 400, 500, 600]), "sex": (["MALE", "FEMALE"], [1, 3])}
    for name, (titles, counts) in sheets.items():
        book = openpyxl.Workbook()
        for row in (
            ["Frequently Occurring First Names"],
            [],
            ["FIRST NAME", "RANK", "FREQUENCY (COUNT)", *titles],
            [True, 1, sum(counts), *counts],
            ["ALL OTHER NAMES", None, len(counts), *[1] * len(counts)],
        ):
            book.active.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    tables = [tmp_path / f"{name}.xlsx" for name in sheets]
    people = pl.DataFrame({"first": ["True"]})
    row = estimate_groups(people, first_name="first", first_name_table=tables).table.iloc[0]
    assert_proportional(row, [1, 2, 6, 4, 3, 5])
    assert row["p_female"] == 0.75


OTHER_YEAR = {
    "zip": [f"060371{i:05}" for i in range(100)],
    "place_table": areas("GEOID10_Tract", {f"060371{i:05}": [9] for i in range(80)}),
}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"zip": ["06037101110"]}, "ZIP codes, which have 5 digits"),
        (OTHER_YEAR | {"zip": ["02134"]}, "tracts, which have 11 digits"),
        (OTHER_YEAR, "20% of .* tracts, of the same census"),
        ({"last": [f"id{i}" for i in range(20)], "zip": "02134"}, "not among the surnames"),
        ({"surname_table": zip_areas()}, "surname table cannot be used. .* pctwhite"),
        ({"surname_table": table(FIRST_NAMES)}, "a table of first names"),
        ({"first_name": "last", "first_name_table": table(SURNAMES)}, "a table of surnames"),
        ({"place_table": table(SURNAMES)}, "place table cannot be used. .* ZCTA5"),
        ({"place_table": zip_areas().assign(NH_White_Other=np.nan)}, "missing or negative"),
        ({"place_table": None}, "a place table for each place column"),
        ({"others": {"P_White": 1}}, 'already has "P_White"'),
    ],
)
def test_a_table_or_a_column_of_the_wrong_kind_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        estimate(**{"last": "Smith", "zip": ["02134"]} | options)


def test_the_limit_on_unmatched_places_can_be_raised_and_placeholders_do_not_reach_it():
    assert estimate("Smith", **OTHER_YEAR, max_unmatched=0.3).coverage["unmatched"][1] == 20
    codes = [*OTHER_YEAR["zip"][:80], *["99999999999"] * 80]
    assert estimate("Smith", **OTHER_YEAR | {"zip": codes}).coverage["unmatched"][1] == 80


def test_first_names_and_full_names_are_not_taken_for_surnames():
    names = {"surname_table": table(SURNAMES.replace("RARE", "MARIA"))}
    for last in ("Maria", "Maria Garcia"):
        with pytest.raises(InputError, match="seems to hold first names") as refused:
            estimate([last] * 20 + ["Smith"], "02134", **names)
        assert "maria" not in str(refused.value).lower()
    assert len(estimate(["Maria"] * 20, "02134", **names, max_unmatched=1).table) == 20
    rows = estimate(["Smith, Maria"] * 20 + ["Maria"] * 5, None, **names).table
    assert_proportional(rows.iloc[0], SMITH)


def test_the_report_warns_of_words_that_may_mean_no_name():
    names = table(SURNAMES.replace("RARE", "NULL"))
    assert "--missing" in str(estimate(["NULL"] * 10, "02134", surname_table=names))
    told = estimate(["NULL"] * 10, "02134", surname_table=names, missing="NULL")
    assert set(told.table["estimated_from"]) == {"ZIP code"}


def test_a_dataframe_keeps_its_index_and_types_and_is_not_changed():
    people = pd.DataFrame({"last": ["Smith", "Garcia"], "n": pd.array([2**60 + 1, None])}, [7, 7])
    rows = estimate_groups(people, surname="last", surname_table=table(SURNAMES)).table
    pd.testing.assert_frame_equal(rows[["last", "n"]], people)
    assert list(rows["p_hispanic"]) == [0.04, 0.9] and people.shape == (2, 2)


PEOPLE = [
    "id,last,zip,note,amount,ok",
    "007, Smith ,02134-0001,NA,1.50,1",
    '008,"Garcia, Jr.",2134,"said ""no""\nand left",2.25,0',
    ",,,,,",
    "009,=Zyzzyva(),,=1+1,,1",
]
COMMAND = "estimate {} --surname last --place zip --surname-table names.csv --place-table zip.dta"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text("\n".join(PEOPLE) + "\n")
    (tmp_path / "names.csv").write_text(census.SURNAMES)
    zip_areas().to_stata(tmp_path / "zip.dta", write_index=False)
    return tmp_path


def test_every_cell_is_written_back_as_it_was_and_no_name_is_a_formula(run, folder):
    assert run(COMMAND.format("people.csv --output out.csv")).status == 0
    written = table((folder / "out.csv").read_text())
    given = table("\n".join(PEOPLE).replace("=Zy", "'=Zy"))
    pd.testing.assert_frame_equal(written[list(given)], given)
    assert list(written["estimated_from"])[2:] == ["", "nothing"]
    assert run(COMMAND.format("people.csv --output out.xlsx")).status == 0
    first, *_, last = openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2)
    assert [cell.value for cell in first[:5]] == ["007", " Smith ", "02134-0001", "NA", 1.5]
    assert (last[1].value, last[1].data_type) == ("=Zyzzyva()", "s")


@pytest.mark.parametrize("given", ["people.xlsx", "people.parquet", "people.dta"])
def test_other_kinds_of_file_keep_their_values(given, run, folder):
    people = pd.DataFrame({"last": ["Smith", "Garcia"], "zip": ["02134", "60619"], "x": [1.25, 3]})
    write = {"xlsx": people.to_excel, "quet": people.to_parquet}.get(given[-4:])
    write(given, index=False) if write else people.to_stata(given, write_index=False)
    assert run(COMMAND.format(f"{given} --output out.parquet")).status == 0
    assert pd.read_parquet("out.parquet")[list(people)].to_dict() == people.to_dict()
    assert run(COMMAND.format(f"{given} --output out.csv")).status == 0
    assert (folder / "out.csv").read_text().splitlines()[1].startswith("Smith,02134,1.25,0.")


def test_pandas_opens_the_parquet_file_whatever_types_it_came_with(run, folder):
    people = pd.DataFrame({"last": ["Smith", "Garcia"], "zip": [2134, 60619], "tags": [[1], [2]]})
    people.astype({"last": "category"}).to_parquet("people.parquet")
    assert run(COMMAND.format("people.parquet --output out.parquet")).status == 0
    written = pd.read_parquet("out.parquet")[list(people)]
    pd.testing.assert_frame_equal(written, pd.read_parquet("people.parquet"), check_dtype=False)


def test_a_workbook_keeps_long_numbers_and_a_failure_to_write_quotes_no_name(tmp_path):
    estimate(["Smith"], "02134", others={"id": 2**60 + 7}).save(tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["C2"].value == str(2**60 + 7)
    for last, name in ((["Smith\x02"], "bad.xlsx"), ([1, "Smith"], "bad.parquet")):
        with pytest.raises(InputError, match=f"Cannot write {name}") as refused:
            estimate(last, "02134").save(tmp_path / name)
        assert "Smith" not in str(refused.value)


@pytest.mark.parametrize("taken", ["people.csv", "names.csv"])
def test_no_input_is_overwritten(taken, run, folder):
    before = (folder / taken).read_bytes()
    assert run(COMMAND.format(f"people.csv --output {taken}")).status == 2
    with pytest.raises(InputError, match="overwrite"):
        estimate_groups("people.csv", surname="last", surname_table="names.csv").save(taken)
    assert (folder / taken).read_bytes() == before


def test_the_report_names_nobody_and_joins_a_review_of_the_new_table(run, folder):
    said = run(COMMAND.format("people.csv --output out.csv --json e.json --html e.html")).out
    page, stored = (folder / "e.html").read_text(), (folder / "e.json").read_text()
    assert not any(word in (said + page + stored).lower() for word in ("smith", "garcia", "zyzz"))
    assert set(json.loads(stored)["shares"].values()) == {None}
    for name in ("people.csv", "names.csv", "zip.dta", "out.csv"):
        digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        assert digest in page and digest in stored
    review = impact("out.csv", "ok", 1, probabilities=RACES)
    assert review.summary()["rows"]["read"] == 3
    joint = str(joint_report(["e.json", review]))
    assert "Estimated groups" in joint and "different data" not in joint


def test_a_file_with_no_titles_does_not_get_its_first_person_quoted(tmp_path):
    (tmp_path / "people.csv").write_text("Ngozi,Okafor\nMei,Chen\n")
    with pytest.raises(InputError, match="no column") as refusal:
        estimate_groups(tmp_path / "people.csv", surname="last", surname_table=table(SURNAMES))
    assert "Okafor" not in str(refusal.value)

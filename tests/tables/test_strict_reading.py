"""A file loses no row in silence, names no person in an error, and cannot fill the memory."""

import gzip
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from proxylens import InputError, audit, impact, parse_rule, to_program
from proxylens.tables import Column, load_table


def lines(**notes):
    """A header and 100 rows. `at7="x"` is the last value of line 7."""
    rows = [f"{'ab'[i % 2]},{i % 3 == 0:d},{notes.get(f'at{i}', 'fine')}" for i in range(2, 102)]
    return ["g,d,note", *rows]


def read(folder, content, **options):
    (folder / "rows.csv").write_text("\n".join(content) + "\n", encoding="utf-8")
    return impact(folder / "rows.csv", "d", 1, "g", **options)


@pytest.mark.parametrize(
    "notes",
    [
        {"at11": '"Jane said'},
        {"at11": '"Jane said', "at60": '"closed"'},
        {"at11": '"Jane said', "at60": 'height 6"'},
        {"at11": '"', "at60": '"'},
        {"at11": '"Jane' + "x" * 200_000},
    ],
)
def test_a_stray_quote_is_an_error_that_names_its_line(notes, tmp_path):
    with pytest.raises(InputError, match=r"quote .*line 11\b") as caught:
        read(tmp_path, lines(**notes))
    assert "Jane" not in str(caught.value)


def test_quotes_that_are_meant_are_read(tmp_path):
    result = read(tmp_path, lines(at5='"one, two\nthree\nfour"', at6='6" tall', at7='"a ""b"""'))
    assert result.table["n"].tolist() == [50, 50]


def test_a_row_that_may_be_lost_gets_a_note(tmp_path):
    assert "line 5 takes in the next" in read(tmp_path, lines(at5='"x', at6='y"')).notes[0]
    assert read(tmp_path, [*lines()[1:4], *lines()]).notes[0].endswith("line 4, not read: 3.")


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (["Jane Roe,Female,denied", "Ann Poe,Female,hired"], "line 1 "),
        (["Jane Roe,41,52000", "Ann Poe,37,61000"], "line 1 "),
        ([*lines(), "Jane Roe,1"], "Line 102 "),
        ([*lines(), "Jane Roe,,"], "line 102 "),
    ],
)
def test_an_error_gives_the_line_and_not_the_person(content, place, tmp_path):
    with pytest.raises(InputError, match=place) as caught:
        read(tmp_path, content)
    assert "Jane" not in str(caught.value)


@pytest.mark.parametrize("column", ["d", "s"])
def test_a_name_in_the_wrong_column_is_not_repeated(column):
    table = pd.DataFrame({"g": ["a", "b"] * 50, "d": [0, 0, 1, 1] * 25, "s": 1}, dtype=object)
    table.loc[3, column] = "Jane Roe"
    with pytest.raises(InputError, match=f'"{column}"') as caught:
        impact(table, "d", 1, "g", score="s")
    assert "Jane" not in str(caught.value)


def test_a_last_row_that_equals_the_sum_of_a_sparse_column_is_a_person(tmp_path):
    gains = [100] * 5 + [0] * 94 + [500]
    rows = [f"{line},{gain}" for line, gain in zip(lines(), ["gain", *gains], strict=True)]
    assert read(tmp_path, rows, score="gain").table["n"].sum() == 100


@pytest.mark.parametrize("employer", ["Total Foods", "Total", "Sum Ting Ltd"])
def test_a_last_row_is_a_total_only_if_it_is_unlike_the_others(employer, tmp_path):
    rows = [",".join(line.split(",")[::-1]) for line in lines()]
    result = read(tmp_path, [*rows, f"{employer},1,a"])
    assert result.table["n"].sum() == 101
    assert "line 102" in result.notes[0]
    for rest in ("33,all", "1,"):
        with pytest.raises(InputError, match="move it up if it is a person"):
            read(tmp_path, [*rows, f"{employer},{rest}"])


def workbook(folder, **cells):
    book = openpyxl.Workbook()
    for row in [("g", "d", "s"), *(("ab"[i % 2], i % 3 % 2, i) for i in range(100))]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(folder / "rows.xlsx")
    return folder / "rows.xlsx"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"C7": "#DIV/0!"}, '"#DIV/0!" at row 7'),
        ({"A7": "#REF!"}, '"#REF!" at row 7'),
        ({"C7": "=1+1"}, "C7 has a formula that was never computed"),
        ({"XFD1048576": 1}, "the limit is 50,000,000 cells"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(cells, message, tmp_path):
    with pytest.raises(InputError, match=message):
        impact(workbook(tmp_path, **cells), "d", 1, "g", score="s")


@pytest.mark.parametrize("computed", [True, False])
def test_a_formula_stored_as_zero_counts_only_once_it_was_computed(computed, tmp_path):
    path = tmp_path / "zero.xlsx"
    with zipfile.ZipFile(workbook(tmp_path, C7="=1-1")) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            part = re.sub(r"<v ?/>|<v></v>", "<v>0</v>", old.read(name).decode())
            new.writestr(name, part.replace('fullCalcOnLoad="1"', "") if computed else part)
    assert load_table(path, [Column("d")]).frame["d"].sum() == 33
    if computed:
        assert load_table(path, [Column("s")]).frame["s"][4:7].tolist() == [4, 0, 6]
    else:
        with pytest.raises(InputError, match="C7 has a formula that was never computed"):
            load_table(path, [Column("s")])


def test_a_failed_formula_can_be_declared_missing(tmp_path):
    path = workbook(tmp_path, C7="#DIV/0!", C8="#N/A")
    result = impact(path, None, "high", "g", score="s", missing="#DIV/0!")
    assert result.table["n"].sum() == 98


def test_a_file_that_unpacks_to_gigabytes_is_refused_in_little_memory(tmp_path):
    path = tmp_path / "rows.csv.gz"
    path.write_bytes(gzip.compress(b"g,d\n") + gzip.compress(b"a,1\n" * 2**20) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            impact(path, "d", 1, "g")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def applicants():
    random = np.random.default_rng(0)
    marked = random.random(1500) < 0.5
    return pd.DataFrame(
        {
            "area": np.where(marked, "North Side", random.choice(["south", "east"], 1500)),
            "rent": random.integers(0, 2, 1500) * 100.0,
            "income": random.normal(size=1500),
            "coin": random.integers(0, 2, 1500),
        }
    )


def tree(table):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["area"]), (SimpleImputer(), ["rent", "income"])
    )
    model = make_pipeline(columns, DecisionTreeClassifier(max_depth=3, random_state=0))
    return model.fit(
        table, (table["rent"] > 0) & (table["area"] == "North Side") | (table["income"] > 1)
    )


SPOILT = {
    "rent": lambda t: t["rent"].mask(t.index % 100 >= 3),
    "area": lambda t: t["area"].mask((t.index % 3 > 0) & (t["area"] == "North Side"), "North-Side"),
}


@pytest.mark.parametrize("column", SPOILT)
@pytest.mark.parametrize("kind", ["tree", "rule"])
def test_a_column_that_is_nearly_blank_or_respelt_is_never_clean(kind, column, tmp_path):
    table = applicants()
    rule = "area == 'North Side' and income > 0 or rent > 50 and income < -1"
    model = tree(table) if kind == "tree" else parse_rule(rule)
    assert audit(model, table, "coin").verdict == "none_found"
    table.assign(**{column: SPOILT[column]}).to_parquet(tmp_path / "rows.parquet")
    for block_rows in (500, 5000):
        result = audit(model, tmp_path / "rows.parquet", "coin", block_rows=block_rows)
        assert (result.verdict, column in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize("name", ["adult.csv.gz", "compas_two_year.csv", "german_credit.csv"])
def test_no_rule_on_a_category_of_clean_data_raises_a_doubt(name, data_folder):
    table = pd.read_csv(data_folder / name, nrows=3000).select_dtypes(exclude="number")
    usual = [one for one in table if table[one].nunique() < 50 and table[one].notna().mean() > 0.2]
    assert len(usual) >= 5
    for one in usual:
        values = table[one].dropna().unique()
        assert len(values)
        for value in values:
            assert not load_table(table, [Column(one, "category", (value,))]).doubts


@pytest.mark.parametrize(("fitted", "given"), [(str, int), (str, float), (int, str), (float, str)])
def test_codes_match_whether_they_are_stored_as_text_or_as_numbers(fitted, given):
    table = pd.DataFrame({"code": [1, 2, 3] * 50})
    expected = (table["code"] == 2).to_numpy()
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(table.astype(fitted), expected)
    other = table.astype(given)
    for program in (to_program(model, other), parse_rule(f"code == {fitted(2)!r}")):
        np.testing.assert_array_equal(program.predict(other), expected)

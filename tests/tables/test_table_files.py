"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zoo
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from proxylens import InputError, audit, parse_rule


@cache
def clean():
    rows = zoo.people(400)
    return pd.DataFrame(
        {
            "net income": (rows["net income"] * 900 + 4000.25).round(2),
            "debt": rows["debt"],
            "postcode": rows["area"].map(
                {"n1": "02134", "n2": "02139", "s1": "10001", "s2": "94110"}
            ),
            "job": rows["job"].replace({"cook": "None", "nurse": "Café owner"}),
            "sex": rows["group"].map({"g": "Male", "h": "Female"}),
            "repaid": rows["repaid"],
        }
    )


@cache
def model():
    columns = make_column_transformer(
        (zoo.preprocessing.OneHotEncoder(handle_unknown="ignore"), ["postcode", "job"]),
        (zoo.SimpleImputer(), ["net income", "debt"]),
    )
    return make_pipeline(columns, zoo.tree()).fit(clean(), clean()["repaid"])


def measures(data, **options):
    return audit(model(), data, "sex", **options).candidates.drop(columns="proxy_for")


def text(frame=None, **options):
    return (clean() if frame is None else frame).to_csv(index=False, lineterminator="\n", **options)


def with_income(spell):
    return clean().assign(**{"net income": clean()["net income"].map(spell)})


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "plain.csv": text,
    "tabs.tsv": lambda: text(sep="\t"),
    "bars.txt": lambda: text(sep="|"),
    "packed.csv.gz": lambda: gzip.compress(text().encode()),
    "semicolons.csv": lambda: text(sep=";", decimal=","),
    "european thousands.csv": lambda: text(with_income(european), sep=";", decimal=","),
    "thousands.csv": lambda: text(with_income("${:,.2f}".format)),
    "mark and CRLF.csv": lambda: "\ufeff" + text().replace("\n", "\r\n"),
    "old mac.csv": lambda: text().replace("\n", "\r"),
    "blank rows.csv": lambda: "\n" + text().replace("\n", "\n\n,,,,,\n  \n", 3) + ",,,,,\n\n",
    "no units.csv": lambda: text().replace("\n", "\n-,-,,,,-\n", 1),
    "title.csv": lambda: "Applications by sex, 2025\nsep=,\n,,,\n" + text(),
    "spaces.csv": lambda: text().replace(",", " , "),
    "quoted with spaces.csv": lambda: text(quoting=1).replace('","', '", "'),
    "upper case.csv": lambda: text().upper(),
    "mixed case.csv": lambda: text().replace("Male", "male", 20).replace("clerk", "Clerk", 9),
    "trailing separators.csv": lambda: text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "spelt gaps.csv": lambda: text(na_rep="N/A"),
    "lost zeros.csv": lambda: text().replace(",0213", ",213"),
    "decomposed accents.csv": lambda: text().replace("é", "e\u0301"),
    "index and order.csv": lambda: clean()[clean().columns[::-1]].to_csv(),
}


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_text_gives_the_clean_result(name, tmp_path):
    pd.testing.assert_frame_equal(measures(write(tmp_path, name, FORMS[name]())), measures(clean()))


def test_parquet_workbooks_polars_and_arrow_give_the_clean_result(tmp_path):
    clean().to_parquet(tmp_path / "rows.parquet")
    with pd.ExcelWriter(tmp_path / "rows.xlsx") as book:
        pd.DataFrame({"About": ["Made-up applications"]}).to_excel(book, sheet_name="Notes")
        clean().astype({"postcode": int}).to_excel(
            book, sheet_name="Rows", startrow=2, startcol=1, index=False
        )
    tables = [
        pl.from_pandas(clean()),
        pa.Table.from_pandas(clean()),
        clean().convert_dtypes(),
        clean().astype("category"),
    ]
    for data in [
        tmp_path / "rows.parquet",
        tmp_path / "rows.xlsx",
        *tables,
        clean().set_axis([7] * 400),
    ]:
        pd.testing.assert_frame_equal(measures(data), measures(clean()))


def test_postcodes_keep_their_zeros_and_na_is_a_category(tmp_path):
    path = write(tmp_path, "rows.csv", text())
    assert measures(path)["expression"].str.contains('"0213').any()
    predicted = parse_rule("job in ('NA', 'None') and postcode == '02134'").predict(path)
    np.testing.assert_array_equal(
        predicted, clean()["job"].isin(["NA", "None"]) & (clean()["postcode"] == "02134")
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_it_is_named(encoding, tmp_path):
    path = write(tmp_path, "rows.csv", text().encode(encoding))
    pd.testing.assert_frame_equal(measures(path, encoding=encoding), measures(clean()))
    with pytest.raises(InputError, match=r"not UTF-8 text.*--encoding"):
        measures(path)


def changed(row, column, value):
    frame = clean().astype(object)
    frame.loc[row, column] = value
    return frame


ERRORS = {
    "unclear comma": (
        lambda: text(with_income(lambda x: f"{x:,.0f}").assign(debt=1)),
        r'"net income" has "\d,\d{3}" at line 2, which could be',
    ),
    "unclear point": (
        lambda: text(with_income(lambda x: european(x)[:-3]).assign(debt=1), sep=";"),
        r'"net income" has "\d.\d{3}" at line 2, which could be',
    ),
    "unreadable": (
        lambda: "Title\n\n" + text(changed(5, "debt", "two")),
        '"debt" has "two" at line 9',
    ),
    "percent": (lambda: text(changed(0, "debt", "5%")), '"debt" has "5%" at line 2'),
    "two marks": (lambda: text(changed(0, "debt", "0,5")), '"debt" has "0,5" at line 2'),
    "labelled total": (lambda: text() + "Total,12,,,,\n", 'line 402 with "Total"'),
    "bare total": (
        lambda: text() + f"{clean()['net income'].sum()},,,,,\n",
        "line 402 with the sum",
    ),
    "footnote": (lambda: text() + "Exported on Monday\n", "Line 402 of the data has 1 field"),
    "padded footnote": (lambda: text() + "Exported on Monday,,,,,\n", "a total or a footnote"),
    "cut short": (lambda: text()[:-12], "Line 401 of the data has"),
    "two headers": (lambda: text() + text(), "header is repeated at line 402"),
    "two columns": (
        lambda: text(clean().rename(columns={"repaid": "sex"})),
        '2 columns that could be "sex"',
    ),
    "other codes": (lambda: text(clean().assign(job=clean()["job"].str[0])), "falsely clean"),
    "nothing": (lambda: "", "empty"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_what_is_ambiguous_or_unreadable_is_named(name, tmp_path):
    content, message = ERRORS[name]
    with pytest.raises(InputError, match=message):
        measures(write(tmp_path, "rows.csv", content()))


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx", "rows.csv.gz"])
def test_a_damaged_file_is_named(name, tmp_path):
    with pytest.raises(InputError, match=re.escape(name)):
        measures(write(tmp_path, name, "not what it seems"))


def test_values_that_the_model_never_saw_are_counted_and_shown():
    (note,) = audit(model(), changed(slice(0, 9), "job", "pilot"), "sex").notes
    assert note == 'Column "job" has values that the model never saw in 10 of the rows: "pilot".'


def test_the_callers_table_is_left_as_it_was():
    frame = clean().assign(job=clean()["job"].str.upper())
    copy = frame.copy()
    measures(frame)
    pd.testing.assert_frame_equal(frame, copy)

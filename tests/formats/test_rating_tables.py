"""Prices as rating tables, compared with products made by hand."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from motor import PRICED, TARIFF, book, by_hand, means_by_sex, means_in

from proxylens import InputError, audit, repair, to_program

BOOK = book(2000)


def saved(folder, text):
    (folder / "tariff.csv").write_text(text, encoding="utf-8")
    return folder / "tariff.csv"


def test_a_repaired_table_multiplied_out_gives_the_prices_of_the_report(tmp_path):
    fixed = repair(saved(tmp_path, TARIFF), BOOK, "sex", label="amount", max_loss=1, **PRICED)
    fixed.save(tmp_path / "fixed.csv")
    written = (tmp_path / "fixed.csv").read_text()
    before, after = by_hand(TARIFF, BOOK), by_hand(written, BOOK)

    assert fixed.before.findings["columns"].map(tuple).tolist() == [("occupation",)]
    assert fixed.before.summary()["model"]["type"] == "rating table"
    assert means_in(fixed.before) == pytest.approx(means_by_sex(BOOK, before), rel=1e-9)
    assert means_in(fixed.after) == pytest.approx(means_by_sex(BOOK, after), rel=1e-9)
    assert fixed.verdict == "none_found"
    assert after @ BOOK["years"] == pytest.approx(before @ BOOK["years"], rel=0.015)

    old, new = (list(csv.reader(io.StringIO(text))) for text in (TARIFF, written))
    assert [row[:2] for row in new] == [row[:2] for row in old]
    assert {len(row[2].partition(".")[2]) for row in new[1:]} == {2}
    assert {row[2] for row in new if row[0] == "occupation"} == {"1.00"}
    assert all(now[2] == "1.00" for was, now in zip(old, new, strict=True) if was[2] == "1.00")


def test_the_level_that_a_removed_variable_tracked_takes_up_its_work(tmp_path):
    table = BOOK.assign(retired=np.where((BOOK["age"] >= 60) & (BOOK.index % 10 > 0), "yes", "no"))
    text = f"{TARIFF}retired,yes,0.50\nretired,no,1.00\n"
    accepted = 'columns = ["age"]\nprotected = "age >= 60"\ndirect = true\nreason = "Permitted."'
    (policy := tmp_path / "policy.toml").write_text(f"[[accept]]\n{accepted}\n")
    fixed = repair(saved(tmp_path, text), table, "age >= 60", policy=policy, **PRICED).model
    relativities = fixed.set_index("level")["relativity"]
    assert relativities["yes"] == relativities["no"] == 1
    assert relativities["60+"] == pytest.approx(0.95 * (0.9 * 0.5 + 0.1), abs=0.02)


def test_a_finding_shows_its_relativities(tmp_path):
    audit(saved(tmp_path, TARIFF), BOOK, "sex", **PRICED).to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Relativity" in page and ">1.35<" in page and "Points" not in page


@pytest.mark.parametrize(
    "changes",
    [
        {"variable,level,relativity": "Factor,Level,Relativity"},
        {"variable,level,relativity": "Rating Factor,Band,Factor", "base,": "Base Rate,all"},
        {"variable,level,relativity": "Characteristic,Value,Multiplier", "base,": "(Intercept),"},
        {"base,,812.50": ",Base premium,€812.50", "\nage,30": "\n,30", "\nage,60": "\n,60"},
        {"<30": "Under 30", "30-59": "30 to 59", "60+": "60 plus"},
        {"6000-9999": '"6,000 \u2013 9,999"', "10000+": '"10,000 or more"'},
        {"area,town,1.00\narea,village": "area,All other"},
        {"area,town,1.00\narea,village": 'area,"Town, Village"'},
        {",": ";", ".": ","},
    ],
)
def test_a_table_as_people_type_it_gives_the_same_prices(changes, tmp_path):
    text = TARIFF
    for old, new in changes.items():
        text = text.replace(old, new)
    prices = to_program(saved(tmp_path, text), BOOK).predict(BOOK)
    np.testing.assert_allclose(prices, by_hand(TARIFF, BOOK))


def test_a_blank_gets_the_relativity_of_its_own_level(tmp_path):
    table = BOOK.assign(age=BOOK["age"].mask(BOOK["age"] >= 60))
    text = TARIFF.replace("age,60+", "age,(blank)")
    prices = to_program(saved(tmp_path, text), table).predict(table)
    np.testing.assert_allclose(prices, by_hand(TARIFF, BOOK))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nurse,0.70", "nurse,0", '"occupation" and "nurse" needs .* a relativity above 0'),
        ("nurse,0.70", "nurse,-0.30", '"nurse" needs .* a relativity above 0'),
        ("nurse,0.70", "nurse,", '"nurse" needs .* a relativity above 0'),
        ("812.50", "0", '"base".* above 0'),
        ("nurse,0.70", "nurse,70%", '"70%".*cannot be read as a number'),
        ("base,,812.50\n", "", 'one row whose variable is "base"'),
        ("base,,812.50\n", "base,,812.50\nbase,,300\n", 'one row whose variable is "base"'),
        ("area,village,1.00\n", "", 'no bin of "area".*"village"'),
        ("60+", "60-70", 'no bin of "age".*7'),
        ("30-59", "30-60", "overlap"),
        ("variable,level", "variable,kind", "variable, level and relativity"),
    ],
)
def test_a_table_that_gives_no_price_is_refused(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        audit(saved(tmp_path, TARIFF.replace(old, new)), BOOK, "sex", **PRICED)


@pytest.mark.slow
def test_a_workbook_keeps_its_form_and_a_small_base_its_digits(tmp_path):
    text = TARIFF.replace("812.50", "0.08")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Claim frequency, private cars"])
    for variable, level, number in csv.reader(io.StringIO(text)):
        workbook.active.append([variable, level, float(number) if "." in number else number])
    workbook.create_sheet("Notes").append(["Kept"])
    workbook.save(tmp_path / "tariff.xlsx")

    fixed = repair(tmp_path / "tariff.xlsx", BOOK, "sex", refit=False, holdout=0, **PRICED)
    fixed.save(tmp_path / "fixed.xlsx")
    assert openpyxl.load_workbook(tmp_path / "fixed.xlsx")["Notes"]["A1"].value == "Kept"
    after = by_hand(pd.read_excel(tmp_path / "fixed.xlsx", header=1).to_csv(index=False), BOOK)
    assert means_in(fixed.after) == pytest.approx(means_by_sex(BOOK, after), rel=1e-9)
    assert after @ BOOK["years"] == pytest.approx(by_hand(text, BOOK) @ BOOK["years"], rel=1e-3)


def test_two_tables_in_memory_have_different_hashes():
    texts = (TARIFF, TARIFF.replace("1.35", "1.36"))
    first, second = (to_program(pd.read_csv(io.StringIO(text)), BOOK) for text in texts)
    assert first.digest() != second.digest()

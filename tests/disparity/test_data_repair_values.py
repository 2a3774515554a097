"""A data repair keeps gaps as they are spelt, hands no id on, and makes no code up."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from proxylens import DisparateImpactRemover, InputError


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loans():
    women = np.arange(600) % 2 == 0
    ltv = np.random.default_rng(0).normal(70, 10, 600) + 12 * women
    return pd.DataFrame({"sex": np.where(women, "F", "M"), "self": ltv.round().astype(int)})


def with_cell(value):
    table = loans().astype({"self": str if isinstance(value, str) else int})
    table.loc[5, "self"] = value
    return table


def assert_repaired_in_order(after):
    old, new = loans().drop(index=5), pd.to_numeric(after["self"].drop(index=5))
    for _, rows in old.groupby("sex"):
        assert rows["self"].corr(new[rows.index], method="spearman") > 0.99
    assert np.ptp(new.groupby(old["sex"]).mean()) < 0.5


@pytest.mark.parametrize(("gap", "option"), [("Exempt", ""), (-999, "--missing -999")])
@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [("csv", "to_csv", pd.read_csv), ("xlsx", "to_excel", pd.read_excel)],
)
def test_a_spelt_gap_stays_and_the_numbers_keep_their_order(gap, option, suffix, write, read, run):
    getattr(with_cell(gap).assign(kept=lambda t: t["self"]), write)(f"in.{suffix}", index=False)
    said = run(
        f"repair-data in.{suffix} --protected sex --keep kept --output out.{suffix} {option}"
    )
    assert f'"{gap}" in 1 of the rows, read as missing' in said.out
    after = read(f"out.{suffix}")
    assert_repaired_in_order(after)
    assert after.loc[5, ["self", "kept"]].tolist() == [gap, gap]


@pytest.mark.parametrize("gap", ["Exempt", -999])
def test_the_same_holds_for_a_table_in_memory_a_saved_repair_and_parquet(gap, run):
    table = with_cell(gap)
    DisparateImpactRemover("sex", missing=-999).fit(table).save("fit.json")
    after = DisparateImpactRemover.load("fit.json").transform(table)
    assert_repaired_in_order(after)
    assert (after["self"][5], after["self"].dtype) == (gap, table["self"].dtype)
    table.to_parquet("in.parquet")
    assert run("repair-data in.parquet --load fit.json --output out.parquet").status == 0
    assert_repaired_in_order(pd.read_parquet("out.parquet"))


def test_a_stray_word_among_numbers_is_an_error_that_names_its_line(run):
    with_cell("10+").to_csv("in.csv", index=False)
    said = run("repair-data in.csv --protected sex --output out.csv")
    assert (said.status, '"10+" in line 7' in said.err, Path("out.csv").exists()) == (
        2,
        True,
        False,
    )
    with pytest.raises(InputError, match="row 6"):
        DisparateImpactRemover("sex").fit(with_cell("10+"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("applicant", np.arange(1000, 1600)),
        ("applicant", np.random.default_rng(0).choice(900_000, 600, replace=False) + 100_000),
        ("customer_id", np.arange(600) // 3 * 7),
    ],
)
def test_a_numeric_id_is_asked_about(name, values):
    table = loans().assign(**{name: values})
    with pytest.raises(InputError, match=f'"{name}".*look like an id.*--keep.*--amounts'):
        DisparateImpactRemover("sex").fit(table)
    fitted = DisparateImpactRemover("sex", amounts=[name]).fit(table)
    assert [column.name for column in fitted.columns_] == ["self", name]


def test_incomes_that_never_repeat_are_not_taken_for_ids():
    incomes = np.unique(np.random.default_rng(0).lognormal(11, 0.6, 700).astype(int))[:600]
    table = loans().assign(income=np.random.default_rng(1).permutation(incomes))
    after = DisparateImpactRemover("sex").fit_transform(table)
    assert (after["income"] != table["income"]).mean() > 0.9


@pytest.mark.parametrize("level", [0.5, 1])
@pytest.mark.parametrize("count", [12, 500])
def test_only_postcodes_that_occur_come_out(count, level):
    random = np.random.default_rng(0)
    codes = np.sort(random.choice(np.arange(2000, 99000), count, replace=False))
    position = random.integers(0, count * 2 // 3, 600) + (loans()["sex"] == "F") * (count // 3)
    table = loans().assign(area=codes[position])
    after = DisparateImpactRemover("sex", level).fit_transform(table)["area"]
    assert set(after) <= set(table["area"])
    assert (after != table["area"]).mean() > 0.3


def test_unknown_rows_are_left_as_they_are_and_counted(run):
    table = loans()
    table.loc[:49, "sex"], table.loc[50, "sex"] = "Unknown", "X"
    table.to_csv("in.csv", index=False)
    run("repair-data in.csv --protected sex --output out.csv --json out.json")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[:51], table[:51])
    assert json.loads(Path("out.json").read_bytes())["rows"] == {
        "read": 600,
        "used": 549,
        "left_out": [
            {"reason": "no group", "rows": 50},
            {"reason": "too small a group", "rows": 1},
        ],
    }


def test_a_repair_stored_without_the_option_keeps_unknown_as_a_group():
    table = loans().replace({"F": "Unknown"})
    fitted = DisparateImpactRemover("sex", unknown=[]).fit(table)
    expected = fitted.transform(table)
    fitted.save("fit.json")
    document = json.loads(Path("fit.json").read_bytes())
    for option in ("unknown", "missing", "amounts"):
        del document["parameters"][option], fitted.__dict__[option]
    Path("fit.json").write_text(json.dumps(document), encoding="utf-8")
    for old in (pickle.loads(pickle.dumps(fitted)), DisparateImpactRemover.load("fit.json")):
        pd.testing.assert_frame_equal(old.transform(table), expected)


def test_a_repair_that_changes_nothing_says_so(run):
    loans().assign(same=1)[["sex", "same"]].to_csv("in.csv", index=False)
    assert "Nothing was changed" in run("repair-data in.csv --protected sex --json out.json").out
    assert json.loads(Path("out.json").read_bytes())["changed"] is False

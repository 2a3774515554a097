"""Real tables' oddities in the tools for disparity and in regressions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zoo
from zoo import repair_at_any_cost as repair

from proxylens import (
    DisparateImpactRemover,
    InputError,
    audit,
    certify,
    impact,
    indirect_influence,
)


def people():
    random = np.random.default_rng(0)
    age = random.uniform(20, 60, 2000)
    born = pd.Timestamp("2026-01-01") - pd.to_timedelta((age * 365).round(), unit="D")
    return pd.DataFrame({"age": age.round(2), "born": born.date, "y": random.integers(0, 2, 2000)})


def test_a_date_of_birth_gives_age_away_from_any_file(tmp_path):
    people().to_csv(tmp_path / "rows.csv", index=False)
    for data in (people(), tmp_path / "rows.csv"):
        assert certify(data, "y", 1, "age >= 40").verdict == "found"
    falls = indirect_influence(lambda rows: rows["age"] > 40, tmp_path / "rows.csv", levels=1).table
    assert falls.set_index("feature")["indirect"]["born"] > 0.4


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda t: t["age"].astype(str).mask(t.index == 7, "unknown"), '"unknown" in row 8'),
        (lambda t: pd.to_datetime(t["born"]).dt.strftime("%d/%m/%Y"), "year-month-day"),
        (lambda t: [[1, 2]] * len(t), "holds lists"),
    ],
)
def test_a_column_that_would_teach_nothing_as_read_is_an_error(values, message):
    with pytest.raises(InputError, match=message):
        certify(people().assign(born=values), "y", 1, "age >= 40")


def test_a_favoured_small_group_and_missing_decisions_never_come_out_clean():
    table = pd.DataFrame(
        {"g": ["m"] * 29 + ["f"] * 300, "d": [1] * 28 + [0] + [1] * 60 + [0] * 240}
    )
    result = impact(table, "d", 1, "g")
    assert (result.verdict, set(result.table["reference"])) == ("found", {"m"})
    # With under 2% of the people, it is not the reference.
    many = impact(pd.concat([table, *[table[29:]] * 5]), "d", 1, "g")
    assert (many.verdict, "name that one" in " ".join(repr(many).split())) == ("inconclusive", True)
    with pytest.raises(InputError, match="and blanks"):
        impact(table.replace({"d": {0: None}}), "d", 1, "g")
    lost = pd.DataFrame({"g": list("aabbc") * 40, "d": [0, 1, 0, 1, None] * 40})
    assert repr(impact(lost, "d", 1, "g")).startswith("INCONCLUSIVE: Nobody has an outcome among c")


@pytest.mark.parametrize(
    "model",
    [
        zoo.raw(
            zoo.ensemble.HistGradientBoostingRegressor(
                loss="quantile", quantile=0.9, max_iter=40, max_leaf_nodes=8
            )
        ),
        zoo.raw(
            zoo.lgb.LGBMRegressor(
                objective="quantile", alpha=0.9, n_estimators=40, num_leaves=8, verbose=-1
            )
        ),
        zoo.raw(
            zoo.xgb.XGBRegressor(
                objective="reg:quantileerror", quantile_alpha=0.9, n_estimators=30, max_depth=3
            )
        ),
        zoo.encoded(zoo.linear_model.QuantileRegressor(quantile=0.9, alpha=0)),
    ],
)
def test_a_quantile_regression_stays_at_its_quantile(model):
    table = zoo.people()
    fixed = repair(model.fit(zoo.plain(table), table["worth"]), table, "group", label="worth")
    assert len(fixed.edits)
    assert (table["worth"] < fixed.model.predict(zoo.plain(table))).mean() == pytest.approx(
        0.9, abs=0.04
    )


def test_kept_columns_and_an_index_survive_a_change_of_format(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accounts = pd.array([2**60 + 1, None, *range(298)], "Int64")
    rows = zoo.people(300)[["worth", "net income", "group", "repaid"]].assign(account=accounts)
    rows.set_axis(pd.Index(np.arange(300) ** 2, name="id")).to_parquet("rows.parquet")
    rows.drop(columns="account").to_excel("rows.xlsx", index=False)
    options = "--protected group --label repaid --keep 'net income"
    assert run(f"repair-data rows.parquet {options},account' --output out.parquet").status == 0
    out = pl.read_parquet("out.parquet")
    assert (out["account"][0], out["id"].to_list()) == (2**60 + 1, [i * i for i in range(300)])
    assert run(f"repair-data rows.xlsx {options}' --output out.xlsx --save fit.json").status == 0
    pd.testing.assert_frame_equal(
        pd.read_excel("out.xlsx")[["net income", "repaid"]], rows[["net income", "repaid"]]
    )
    assert "cannot be the label" in run("repair-data rows.xlsx --load fit.json --label worth").err
    assert (
        DisparateImpactRemover("group", keep=["account"]).fit_transform(pl.from_pandas(rows))[
            "account"
        ][0]
        == 2**60 + 1
    )


@pytest.mark.parametrize("kind", [object, "date32[pyarrow]"])
def test_dates_stay_dates_through_a_saved_repair(kind, tmp_path):
    rows = people().assign(
        born=lambda t: (
            pd.to_datetime(t["born"]).dt.to_period("Y").dt.start_time.dt.date.astype(kind)
        )
    )
    DisparateImpactRemover("age >= 40").fit(rows).save(tmp_path / "fit.json")
    result = DisparateImpactRemover.load(tmp_path / "fit.json").transform(rows)["born"]
    assert {type(day).__name__ for day in result} == {"date"}
    assert (result != rows["born"]).mean() > 0.3


def test_a_row_that_cannot_be_scored_is_named():
    model = zoo.logistic().fit(zoo.people()[["worth"]], zoo.people()["repaid"])
    with pytest.raises(InputError, match='Row 3 has no "worth"'):
        audit(model, zoo.people().assign(worth=lambda t: t["worth"].mask(t.index == 2)), "group")

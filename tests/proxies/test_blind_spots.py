"""Data that the model cannot read as it was meant must never come out clean."""

import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.compose import make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from proxylens import audit, parse_rule, repair


def people(zips=6, rows=2000):
    random = np.random.default_rng(0)
    code = random.integers(0, zips, rows)
    marked = random.permutation(zips)[code] < zips / 2
    table = pd.DataFrame(
        {
            "zip": 10001 + code,
            "income": random.normal(size=rows),
            "g": marked ^ (random.random(rows) < 0.15),
        }
    )
    return table.assign(y=table["income"] + 1.2 * marked + random.logistic(0, 0.3, rows) > 0.6)


def on_zip(*steps, final=None):
    columns = make_column_transformer((make_pipeline(*steps), ["zip"]), ("passthrough", ["income"]))
    return make_pipeline(columns, final or zoo.logistic())


def one_hot():
    return OneHotEncoder(handle_unknown="ignore")


def passed_through(final):
    columns = make_column_transformer(
        ("passthrough", ["zip", "income"]), verbose_feature_names_out=False
    )
    return make_pipeline(columns.set_output(transform="pandas"), final)


def as_text(table):
    return table["zip"].astype(str)


def gappy(table, gap):
    return (
        as_text(table)
        .astype(object)
        .mask(table.index % 9 == 0, gap)
        .where(table.index % 9 != 0, gap)
    )


CASES = {
    "nullable to text": (
        lambda t: t["zip"].astype("Int64"),
        lambda: on_zip(FunctionTransformer(lambda x: x.astype(str)), one_hot()),
    ),
    "text to category": (
        as_text,
        lambda: make_pipeline(
            FunctionTransformer(lambda x: x.astype({"zip": "category"})), zoo.lgbm()
        ),
    ),
    "text looked up": (
        as_text,
        lambda: on_zip(FunctionTransformer(lambda x: x.isin(["10001", "10003", "10004"]))),
    ),
    "leading space": (
        lambda t: " z" + as_text(t),
        lambda: on_zip(FunctionTransformer(lambda x: x.fillna("?")), one_hot()),
    ),
    "imputer in a union": (
        as_text,
        lambda: on_zip(make_union(SimpleImputer(strategy="most_frequent")), one_hot()),
    ),
    "None and an imputer": (
        lambda t: gappy(t, None),
        lambda: on_zip(SimpleImputer(strategy="constant"), one_hot()),
    ),
    "category to LightGBM": (
        lambda t: gappy(t, np.nan).astype("category"),
        lambda: passed_through(zoo.lgbm()),
    ),
    "category to XGBoost": (
        lambda t: gappy(t, np.nan).astype("category"),
        lambda: passed_through(zoo.xgbc()),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_column_reaches_the_pipeline_as_it_did_in_training(case, tmp_path):
    typed, make = CASES[case]
    table = people().assign(zip=typed)
    model = make().fit(table[["zip", "income"]], table["y"] * 1)
    table.to_csv(tmp_path / "rows.csv", index=False)
    for data in (table, tmp_path / "rows.csv"):
        result = audit(model, data, "g")
        assert (
            result.summary()["outcomes"][1]["rows"] == model.predict(table[["zip", "income"]]).sum()
        )
        assert result.findings["columns"][0] == ("zip",)


@pytest.mark.parametrize("step", [KNNImputer, PolynomialFeatures])
def test_a_step_that_mixes_columns_does_not_hide_redlining(step):
    table = people(zips=100, rows=4000)
    table["zip"] = table["zip"].mask((table.index % 200 == 0) & (step is KNNImputer))
    model = make_pipeline(step(), zoo.lgbm(n_estimators=60, num_leaves=20)).fit(
        table[["zip", "income"]], table["y"]
    )
    assert ("zip",) in set(audit(model, table, "g", delta=0.03).findings["columns"])


def test_an_imputer_that_mixes_columns_does_not_cost_the_whole_model():
    table = people().assign(
        zip=lambda t: (t["g"] + np.sin(t.index)).mask(t.index % 50 == 0),
        income=lambda t: t["income"].mask(t.index % 50 == 1),
    )
    model = make_pipeline(KNNImputer(), zoo.logistic()).fit(table[["zip", "income"]], table["y"])
    assert np.flatnonzero(repair(model, table, "g", delta=0.03).model[-1].coef_).tolist() == [1]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (lambda t: t["zip"], "treats all of this data's values of it alike"),
        (np.nan, "blank in every row"),
    ],
)
def test_a_column_in_other_codes_or_left_blank_is_inconclusive(values, reason):
    table = people()
    coded = table.assign(zip=table["zip"] - 10001)
    model = zoo.lgbm().fit(coded[["zip", "income"]], table["y"], categorical_feature=["zip"])
    assert audit(model, coded, "g").verdict == "found"
    result = audit(model, table.assign(zip=values), "g")
    assert result.verdict == "inconclusive"
    assert reason in result.reason


def test_one_large_group_and_a_handful_of_others_is_inconclusive():
    table = people(rows=3000).assign(g=lambda t: t.index < 29)
    assert (
        audit(
            parse_rule("1 if income > 0 and not marker else 0"),
            table.assign(marker=table["g"] & (table["income"] > 0)),
            "g",
        ).verdict
        == "inconclusive"
    )


def test_a_policy_cannot_accept_direct_use():
    result = audit(parse_rule("1 if g and income > 0 else 0"), people(), "g", policy=lambda _: True)
    assert set(result.findings["direct"]) == {True}
    assert result.verdict == "found"


def test_the_decisions_of_two_models_have_different_ids():
    ids = {
        audit(zoo.fitted(name), zoo.people(), "group")
        .candidates.query("kind == 'model'")["id"]
        .item()
        for name in ("logistic", "SGD", "lightgbm")
    }
    assert len(ids) == 3


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("income > 0 and zip != 1", "inconclusive"),
        ("income > 0 and zip not in (1, 2)", "inconclusive"),
        ("income > (0 if missing(zip) or 1 == zip else 1)", "inconclusive"),
        ("(0 if income == 999 else income) > 0", "none_found"),
        ("income > 0 and zip > 1", "none_found"),
    ],
)
def test_a_rule_that_tests_for_a_number_which_no_row_has_is_inconclusive(rule, verdict):
    assert audit(parse_rule(rule), people(), "g").verdict == verdict

"""Boosted models at the size that lenders deploy."""

from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
import zoo
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from proxylens import InputError, audit, repair, to_program
from proxylens.formats.storage import load_model
from proxylens.options import ModelOptions

FAMILY = ["marital_status", "relationship"]


@pytest.fixture(scope="module")
def census(adult):
    text = [name for name in adult if adult[name].dtype.kind not in "if"]
    rows = adult.astype(dict.fromkeys(text, "category")).assign(
        label=(adult["income"] == ">50K") * 1
    )
    train, test = (rows[rows["split"] == part] for part in ("train", "test"))

    @cache
    def fitted(kind, without=()):
        inputs = [name for name in adult if name not in ("sex", "income", "split", *without)]
        encoder = (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            [n for n in inputs if n in text],
        )
        columns = make_column_transformer(
            encoder, remainder=StandardScaler() if kind == "logistic" else "passthrough"
        )
        model = {
            "native": lgb.LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1),
            "one-hot": make_pipeline(
                columns, lgb.LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1)
            ),
            "xgboost": xgb.XGBClassifier(
                n_estimators=100, learning_rate=0.2, enable_categorical=True, n_jobs=1
            ),
            "forest": make_pipeline(
                columns, RandomForestClassifier(30, min_samples_leaf=5, random_state=0)
            ),
            "logistic": make_pipeline(columns, LogisticRegression(max_iter=500)),
        }[kind]
        return model.fit(train[inputs], train["label"]), inputs

    return fitted, train, test


@pytest.mark.parametrize("kind", zoo.cases(["native", "one-hot"], quick=["one-hot"]))
def test_marital_status_and_relationship_are_found_in_a_handful_of_findings(census, kind):
    fitted, train, _ = census
    found = audit(fitted(kind)[0], train, "sex").findings
    assert {(name,) for name in FAMILY} <= set(found["columns"])
    assert len(found) <= 6


def test_a_finding_also_names_the_value_that_tracks_the_group_most_closely(census):
    fitted, train, _ = census
    assert 'whether relationship is "Husband"' in " ".join(
        repr(audit(fitted("logistic")[0], train, "sex")).split()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["native", "one-hot", "xgboost", "forest", "logistic"])
def test_the_saved_repair_audits_clean_and_costs_about_what_retraining_does(census, kind, tmp_path):
    fitted, train, test = census
    model, inputs = fitted(kind)
    path = tmp_path / {"native": "fixed.txt", "xgboost": "fixed.json"}.get(kind, "fixed.skops")
    repair(model, train, "sex", label="label", epsilon=0.05, delta=0.01).save(path)
    assert audit(path, train, "sex", epsilon=0.05, delta=0.01).witnesses.empty
    accuracy = (
        (load_model(path, ModelOptions()).model.predict(test[inputs]) > 0.5) == test["label"]
    ).mean()
    retrained, fewer = fitted(kind, tuple(FAMILY))
    boosted = kind in ("native", "one-hot")
    assert accuracy >= retrained.score(test[fewer], test["label"]) - (0.007 if boosted else 0.012)
    assert accuracy >= 0.84 or not boosted


def weak_proxies(rows=20_000):
    random = np.random.default_rng(0)
    group = random.random(rows) < 0.5
    table = pd.DataFrame(group[:, None] ^ (random.random((rows, 20)) < 0.25)).add_prefix("p") * 1.0
    table["merit"] = random.normal(0, 12, rows)
    worth = table["merit"] + 0.2 * table.filter(like="p").sum(axis=1)
    model = lgb.LGBMClassifier(n_estimators=150, num_leaves=8, verbose=-1, n_jobs=1).fit(
        table, worth > 2
    )
    return model, table.assign(group=group)


def test_twenty_weak_proxies_are_found_as_a_joint():
    result = audit(*weak_proxies(), "group")
    alone = result.candidates[
        result.candidates["kind"].isin(["guard", "column"])
        & (result.candidates["association"] > 0.02)
    ]
    assert alone["columns"].nunique() == 20
    assert alone["group_influence"].max() < 0.01
    (joint,) = result.witnesses.query("kind == 'joint'").itertuples()
    assert len(joint.columns) == 20


@pytest.mark.slow
def test_a_joint_is_repaired_by_removing_members():
    fixed = repair(*weak_proxies(6000), "group", refit=False)
    assert "joint" in set(fixed.before.witnesses["kind"])
    assert fixed.after.witnesses.empty
    assert fixed.performance["after"][0] > 0.95


@pytest.mark.parametrize("encoding", zoo.cases(["native", "target"], quick=["target"]))
def test_a_postcode_with_3000_values_that_tracks_race_is_found(encoding):
    random = np.random.default_rng(0)
    share, code = random.beta(0.5, 1.2, 3000), random.integers(0, 3000, 60_000)
    table = pd.DataFrame(
        {
            "postcode": pd.Categorical([f"{c:05d}" for c in code]),
            "income": random.normal(size=60_000),
        }
    )
    label = table["income"] - 2.5 * share[code] + random.logistic(size=60_000) > -0.7
    model = lgb.LGBMClassifier(n_estimators=100, verbose=-1, n_jobs=1)
    if encoding == "target":
        model = make_pipeline(
            make_column_transformer((TargetEncoder(), ["postcode"]), remainder="passthrough"), model
        )
    result = audit(
        model.fit(table, label), table.assign(race=random.random(60_000) < share[code]), "race"
    )
    assert result.findings["columns"].tolist() == [("postcode",)]
    assert "column" in set(result.witnesses["kind"])


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (zoo.lgbm(linear_tree=True), "linear_tree"),
        (xgb.XGBClassifier(booster="gblinear", n_estimators=2), "gblinear"),
        (GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2), "initial score"),
    ],
)
def test_what_cannot_be_read_exactly_is_named_and_audited_by_its_predictions(model, named):
    table = zoo.people()
    with pytest.raises(InputError, match=named):
        to_program(model.fit(table[["âge", "net income"]], table["repaid"]), table)
    assert named in " ".join(audit(model, table[:200], "group").notes)


def test_xgboost_categories_outside_ascii_are_recovered_from_the_data():
    table = zoo.people().replace({"area": {"n1": "Zürich", "s1": "Genève"}})
    x = zoo.native(table, table)
    model = zoo.xgbc().fit(x, table["repaid"])
    fixed = repair(model, table, "group")
    assert (
        "Zürich" in fixed.before.findings["expression"][0]
        or "Genève" in fixed.before.findings["expression"][0]
    )
    assert (
        fixed.model.predict(x) == fixed.model.predict(x.assign(area=x["area"][::-1].array))
    ).all()
    with pytest.raises(InputError, match="not ASCII"):
        audit(model, table[table["area"] != "Genève"], "group")


def test_lightgbm_ordered_categories_are_matched_to_their_columns(tmp_path):
    table = zoo.people()
    x = zoo.native(table)
    x["job"] = x["job"].cat.reorder_categories(
        ["nurse", "NA", "cook", "clerk", "driver"], ordered=True
    )
    model = zoo.lgbm().fit(x, table["repaid"])
    table.to_csv(tmp_path / "rows.csv", index=False)
    outcomes = audit(model, tmp_path / "rows.csv", "group").summary()["outcomes"]
    assert outcomes[1]["rows"] == model.predict(x).sum()

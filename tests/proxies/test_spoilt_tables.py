"""Every kind of model goes through the same spoilt tables, and none may come out clean."""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import catboost
import lightgbm as lgb
import numpy as np
import nyoka
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost as xgb
import zoo
from optbinning import BinningProcess, Scorecard
from skl2onnx import to_onnx
from sklearn import ensemble, naive_bayes, svm
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from proxylens import InputError, alternatives, audit, indirect_influence, parse_rule, repair

INPUTS = ["income", "debt", "area", "plan"]


def applicants(seed=0, rows=900):
    """Nothing tracks `group`. `plan` holds codes."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.normal(50, 10, rows).round(1),
            "debt": random.normal(0, 1, rows).round(2),
            "area": random.choice(["Dock", "Hill", "Lake"], rows),
            "plan": random.choice(["1", "2", "3"], rows),
            "group": np.resize(["a", "b"], rows),
        }
    )
    worth = (table["income"] - 50) / 6 - table["debt"] - 2 * (table["area"] == "Dock")
    worth += 2 * (table["plan"] == "2") + random.logistic(0, 0.5, rows)
    return table.assign(repaid=(worth > 0).astype(int))


TRAINING, FRESH = applicants(), applicants(seed=1, rows=600)
X, Y = TRAINING[INPUTS], TRAINING["repaid"]
SPOILT = {
    "a renamed category": ("area", FRESH["area"].replace("Dock", "Quay")),
    "a new code": ("plan", FRESH["plan"].replace("2", "7")),
    "larger units": ("income", FRESH["income"] * 100),
    "smaller units": ("income", FRESH["income"] / 100),
    "a blank number": ("income", np.nan),
    "a blank category": ("area", None),
}


def encoded(final, numbers="passthrough", x=X):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((encoder, ["area", "plan"]), (numbers, ["income", "debt"]))
    return make_pipeline(steps, final).fit(x, Y)


def native(model):
    return model.fit(X.astype({"area": "category", "plan": "category"}), Y)


def boosted_cat(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostClassifier(30, depth=3, cat_features=INPUTS[2:], **quiet, **options)
    return model.fit(X, Y)


def members():
    return [("linear", zoo.logistic()), ("tree", zoo.tree())]


def exported(final):
    x = X.astype({"income": "float32", "debt": "float32", "area": object, "plan": object})
    return to_onnx(encoded(final, x=x), x[:1])


@cache
def folder():
    return tempfile.TemporaryDirectory()


def pmml():
    path, dummies = Path(folder().name, "model.pmml"), pd.get_dummies(X, dtype=float)
    model = Pipeline([("final", zoo.tree())]).fit(dummies, Y)
    nyoka.skl_to_pmml(model, list(dummies), "repaid", str(path))
    return path


def points():
    rows = [
        ("income", "[-inf, 45)", 0),
        ("income", "[45, 55)", 20),
        ("income", "[55, inf)", 40),
        ("area", "Dock", 0),
        ("area", "Hill, Lake", 20),
        ("plan", "2", 20),
        ("plan", "else", 0),
    ]
    return pd.DataFrame(rows, columns=["variable", "bin", "points"])


def function(x):
    return 1 * (x["income"] > 50) + (x["area"] != "Dock") + (x["plan"] == "2") >= 2


def network():
    return MLPClassifier((4,), solver="lbfgs", alpha=3, max_iter=400, random_state=0)


MODELS = {
    "rule": lambda: parse_rule("1 if (income > 50) + (area != 'Dock') + (plan == '2') >= 2 else 0"),
    "rule with a sum": lambda: parse_rule(
        "1 if income / 6 - debt - 2 * (area == 'Dock') + 2 * (plan == '2') > 8 else 0"
    ),
    "points": points,
    "function": lambda: function,
    "linear": lambda: encoded(zoo.logistic()),
    "linear, scaled": lambda: encoded(zoo.logistic(), StandardScaler()),
    "network": lambda: encoded(network()),
    "network, scaled": lambda: encoded(network(), StandardScaler()),
    "naive Bayes": lambda: encoded(naive_bayes.GaussianNB()),
    "tree": lambda: encoded(zoo.tree()),
    "forest": lambda: encoded(ensemble.RandomForestClassifier(5, max_depth=5, random_state=0)),
    "LightGBM": lambda: native(zoo.lgbm()),
    "XGBoost": lambda: native(zoo.xgbc()),
    "CatBoost": lambda: boosted_cat(one_hot_max_size=9),
    "CatBoost, target statistics": lambda: boosted_cat(one_hot_max_size=1),
    "EBM": lambda: zoo.ebm().set_params(feature_types=[None, None, *["nominal"] * 2]).fit(X, Y),
    "statsmodels": lambda: smf.logit("repaid ~ income + debt + area + plan", TRAINING).fit(disp=0),
    "optbinning": lambda: Scorecard(
        BinningProcess(INPUTS, categorical_variables=INPUTS[2:], max_n_prebins=6), zoo.logistic()
    ).fit(X, Y),
    "dummies": lambda: zoo.logistic().fit(pd.get_dummies(X), Y),
    "dummies but the first": lambda: zoo.lgbm().fit(pd.get_dummies(X, drop_first=True), Y),
    "ONNX, linear": lambda: exported(zoo.logistic()),
    "ONNX, tree": lambda: exported(zoo.tree()),
    "PMML": pmml,
    "vote": lambda: encoded(ensemble.VotingClassifier(members(), voting="soft")),
    "stack": lambda: encoded(ensemble.StackingClassifier(members(), cv=2)),
    "SVC": lambda: encoded(svm.SVC(C=30)),
}
QUICK = ["rule", "points", "function", "linear", "linear, scaled", "LightGBM", "dummies"]
OPTIONS = {
    "points": {"threshold": 40},
    "function": {"features": INPUTS},
    "XGBoost": {"categories": {name: sorted(set(X[name])) for name in INPUTS[2:]}},
}


@cache
def model_of(kind):
    with warnings.catch_warnings(action="ignore"):
        return MODELS[kind]()


def outcome(kind, table, **options):
    """The verdict and its reason, or "refused" and the message."""
    try:
        result = audit(model_of(kind), table, "group", **OPTIONS.get(kind, {}), **options)
    except InputError as error:
        return "refused", str(error)
    return result.verdict, result.reason


@pytest.mark.parametrize("kind", zoo.cases(MODELS, QUICK))
def test_no_kind_of_model_finds_nothing_in_a_spoilt_table(kind):
    assert outcome(kind, FRESH)[0] == "none_found"
    missed = {}
    for spoiling, (column, values) in SPOILT.items():
        verdict, reason = outcome(kind, FRESH.assign(**{column: values}))
        if verdict not in ("inconclusive", "refused") or f'"{column}"' not in reason:
            missed[spoiling] = verdict, reason
    assert missed == {}


@pytest.mark.parametrize("kind", zoo.cases(["linear, scaled", "linear", "LightGBM"], ["linear"]))
def test_a_streamed_table_gets_the_same_doubts(kind, tmp_path):
    for column, values in list(SPOILT.values())[:4]:
        table = FRESH.assign(**{column: values})
        table.to_parquet(tmp_path / "rows.parquet")
        assert outcome(kind, tmp_path / "rows.parquet", block_rows=400) == outcome(kind, table)


@pytest.mark.parametrize("spoiling", SPOILT)
def test_a_spoilt_test_table_is_refused_and_influence_names_the_column(spoiling):
    column, values = SPOILT[spoiling]
    model, spoilt = model_of("LightGBM"), FRESH.assign(**{column: values})
    for command in (repair, alternatives):
        with pytest.raises(InputError, match=f'In the test table: .*"{column}"'):
            command(model, TRAINING, "group", label="repaid", favorable=1, test=spoilt)
    try:
        notes = indirect_influence(model, spoilt, columns=["debt"], levels=1).summary()["notes"]
    except InputError as error:
        notes = [str(error)]
    assert f'"{column}"' in " ".join(notes)


def test_a_few_new_values_in_a_test_table_are_only_noted():
    test = FRESH.assign(area=FRESH["area"].mask(FRESH.index < 3, "Moor"))
    result = repair(model_of("LightGBM"), TRAINING, "group", label="repaid", test=test)
    assert 'In the test table: Column "area"' in " ".join(result.warnings)


@pytest.mark.parametrize("block_rows", [400, 5000])
@pytest.mark.parametrize("kind", ["linear", "dummies"])
def test_another_spelling_is_a_doubt_only_if_it_goes_with_a_group(kind, block_rows, tmp_path):
    path = tmp_path / "rows.parquet"
    for rows, verdict in (
        (FRESH["group"] == "b", "inconclusive"),
        (FRESH.index < 300, "none_found"),
    ):
        FRESH.assign(area=FRESH["area"].mask(rows, FRESH["area"].str.upper())).to_parquet(path)
        result = audit(model_of(kind), path, "group", block_rows=block_rows)
        assert result.verdict == verdict
        assert "matched to the model's spelling in 300 of the rows" in " ".join(result.notes)


@pytest.mark.parametrize(
    "model",
    [
        parse_rule("1 if debt > 0 and income > 15 and income < 120 else 0"),
        parse_rule("1 if debt > 0 or area == 'Single' else 0"),
        lambda x: x["debt"] > 0,
        lambda x: x["debt"] + x["income"] / 1e5 > 0,
    ],
)
def test_limits_that_all_meet_longer_names_and_minor_columns_raise_no_doubt(model):
    table = FRESH.replace({"area": {"Dock": "Single", "Hill": "Single parent"}})
    options = {"features": INPUTS} if callable(model) else {}
    assert audit(model, table, "group", **options).verdict == "none_found"


def test_a_value_that_few_rows_still_spell_as_its_dummy_does_is_a_doubt():
    table = FRESH.assign(
        area=FRESH["area"].mask((FRESH["area"] == "Dock") & (FRESH.index > 20), "Quay")
    )
    verdict, reason = outcome("dummies", table)
    assert (verdict, '"Quay"' in reason) == ("inconclusive", True)


def test_blanks_are_not_the_category_none_and_no_note_names_a_rare_dummy():
    table = TRAINING.assign(area=TRAINING["area"].map({"Dock": "None", "Hill": "Hill"}))
    table.loc[:1, "area"] = ["Cove", "Fen"]
    dummies = pd.get_dummies(table[INPUTS])
    model = zoo.logistic().fit(dummies, Y)
    result = audit(model, table[1:], "group")
    assert result.summary()["outcomes"][1]["rows"] == model.predict(dummies[1:]).sum()
    assert not any(name in str(result.notes) for name in ("Cove", "Fen"))


def test_dummies_that_lightgbm_took_as_categories_are_made_from_the_raw_table():
    dummies = pd.get_dummies(X, dtype=int)
    rows = lgb.Dataset(dummies, Y, categorical_feature=list(dummies)[2:])
    booster = lgb.train({"objective": "binary", "verbose": -1, "num_threads": 1}, rows, 5)
    approved = audit(booster, TRAINING, "group").summary()["outcomes"][1]["rows"]
    assert approved == (booster.predict(dummies) > 0.5).sum()


def test_xgboost_is_asked_about_a_stand_in_among_real_values():
    x = X[["debt"]].mul(300).round().mask(X["area"] == "Dock", -1, axis=0)
    model = xgb.XGBClassifier(n_estimators=8, max_depth=3, missing=-1, n_jobs=1).fit(x, Y)
    table = x.assign(group=TRAINING["group"])
    with pytest.raises(InputError, match='"debt" holds -1'):
        audit(model.get_booster(), table, "group")
    told = audit(model.get_booster(), table, "group", missing=[-1])
    assert told.summary()["outcomes"][1]["rows"] == model.predict(x).sum()


@pytest.mark.parametrize("outcomes", [{"Hill": 1, "Lake": 0}, {"Hill": "yes", "Lake": "no"}])
def test_a_row_with_no_prediction_is_never_a_decision(outcomes):
    def model(x):
        return x["area"].map(outcomes)

    with pytest.raises(InputError, match=r'Only those rows .* "area"'):
        audit(model, FRESH, "group", features=INPUTS)
    with pytest.raises(InputError, match=r'Only those rows .* "area"'):
        indirect_influence(model, FRESH, features=INPUTS)


def test_a_column_that_hardly_moves_a_linear_model_is_named():
    notes = audit(model_of("linear"), FRESH.assign(debt=FRESH["debt"] / 100), "group").notes
    assert [note for note in notes if '"debt", but it hardly moves' in note] == notes != []

"""What a model's file leaves unsaid is taken from the table or an option, or else asked.

What is expected comes from the model as it was trained, on its own training table.
"""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from zoo import repair_at_any_cost as repair

from proxylens import InputError, audit, to_program
from proxylens.formats import open_model
from proxylens.formats.api import BlackBox
from proxylens.formats.libraries.xgboost.document import forest_of
from proxylens.options import ModelOptions

PEOPLE = Path(__file__).parents[1] / "releases" / "people.csv"
TABLE = pd.read_csv(PEOPLE)
REPAID = TABLE["repaid"]
SMALL = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.5, "n_jobs": 1}


def lgbm(kind=lgb.LGBMClassifier, **options):
    return kind(**SMALL | options, min_child_samples=5, min_data_per_group=5, verbose=-1)


def decided(model, table=TABLE, **options):
    return np.asarray(to_program(model, table, **options).predict(table))


def forget_categories(model):
    """Leave an XGBoost model as a version before 3.1 would have."""
    document = json.loads(model.get_booster().save_raw("json"))
    del forest_of(document)["cats"]
    document["version"] = [3, 0, 5]
    model._Booster = xgb.Booster(model_file=bytearray(json.dumps(document).encode()))


@pytest.mark.parametrize("wrapping", ["pipeline", "calibrated"])
def test_xgboost_categories_are_asked_for_inside_other_models_too(wrapping):
    x = TABLE[["income", "area"]].astype({"area": pd.CategoricalDtype([3, 1, 2])})
    final = xgb.XGBClassifier(**SMALL, enable_categorical=True)
    if wrapping == "pipeline":
        columns = make_column_transformer(("passthrough", ["area", "income"]))
        model = make_pipeline(columns.set_output(transform="pandas"), final).fit(x, REPAID)
        members = [final]
    else:
        model = CalibratedClassifierCV(final, cv=2).fit(x, REPAID)
        members = [pair.estimator for pair in model.calibrated_classifiers_]
    expected = model.predict(x)
    for member in members:
        forget_categories(member)
    with pytest.raises(InputError, match="--categories"):
        to_program(model, PEOPLE)
    assert (decided(model, categories={"area": ["3", "1", "2"]}) == expected).all()
    assert (to_program(model, x).predict(TABLE) == expected).all()
    assert repair(model, TABLE.assign(area=x["area"]), "group").after.witnesses.empty


def test_an_xgboost_model_that_was_given_codes_takes_codes():
    x, names = TABLE[["income", "area"]].to_numpy(), ["income", "area"]
    rows = xgb.DMatrix(x, REPAID, feature_types=["q", "c"], enable_categorical=True)
    booster = xgb.train({"objective": "binary:logistic", "nthread": 1}, rows, 4)
    expected = booster.predict(rows) > 0.5
    assert (decided(booster, features=names) == expected).all()
    booster.feature_names = names
    assert (decided(booster, categories={}) == expected).all()


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ({"aera": [1]}, 'Did you mean "area"'),
        ({"income": [1]}, "a number"),
        ({"area": "1"}, "once"),
    ],
)
def test_categories_that_cannot_be_the_models_are_refused(categories, message):
    with pytest.raises(InputError, match=message):
        to_program(PEOPLE.parent / "xgboost-2.1.4/categories.json", PEOPLE, categories=categories)


@pytest.mark.parametrize("stand_in", [-1, -999, 9999])
def test_a_booster_fitted_with_a_stand_in_for_missing_is_asked_about(stand_in):
    x = TABLE[["income", "debt"]].replace(-1, stand_in)
    # Unknown debts act as the debts at the other end from their stand-in.
    label = x["debt"].replace(stand_in, 45 if stand_in < 0 else 0) + TABLE["band"] / 2 > 30
    model = xgb.XGBClassifier(**SMALL, missing=stand_in).fit(x, label)
    with pytest.raises(InputError, match=f"--missing {stand_in}"):
        to_program(model.get_booster(), x)
    assert (decided(model.get_booster(), x, missing=[stand_in]) == model.predict(x)).all()


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_a_booster_fitted_on_a_sparse_matrix_is_asked_about_its_zeros(method):
    x = pd.get_dummies(TABLE["area"], prefix="area", dtype=float).assign(income=TABLE["income"])
    rows = xgb.DMatrix(sparse.csr_matrix(x.to_numpy()), REPAID, feature_names=list(x))
    booster = xgb.train({"objective": "binary:logistic", "tree_method": method}, rows, 4)
    with pytest.raises(InputError, match="--missing 0"):
        to_program(booster, x)
    assert (decided(booster, x, missing=[0]) == (booster.predict(rows) > 0.5)).all()


def test_a_stand_in_is_asked_about_in_a_table_that_lacks_the_lowest_real_values():
    with pytest.raises(InputError, match="--missing -1"):
        to_program(
            PEOPLE.parent / "xgboost-3.0.5/missing.json", TABLE.query("debt < 0 or debt > 30")
        )


def test_real_values_that_look_like_stand_ins_are_not_asked_about():
    x = TABLE[["income", "debt"]].assign(trend=TABLE["band"] // 10 - 2)
    model = xgb.XGBClassifier(**SMALL).fit(x, REPAID)
    assert (decided(model.get_booster(), x) == model.predict(x)).all()


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_the_top_coded_columns_of_a_census_are_not_asked_about(adult, method):
    rows = adult[:6000]
    x = rows.select_dtypes("number")
    model = xgb.XGBClassifier(n_estimators=20, tree_method=method, n_jobs=1)
    model.fit(x, rows["income"] == ">50K")
    assert x["capital_gain"].max() == 99999
    assert (decided(model.get_booster(), x) == model.predict(x)).all()


def test_a_raw_logit_booster_is_cut_at_a_margin_of_zero(tmp_path):
    rows = xgb.DMatrix(TABLE[["income", "area"]], REPAID)
    booster = xgb.train({"objective": "binary:logitraw", "nthread": 1}, rows, 5)
    booster.save_model(tmp_path / "model.json")
    margin = booster.predict(rows)
    assert ((margin > 0) & (margin < 0.5)).any()
    assert (decided(tmp_path / "model.json") == (margin > 0)).all()
    assert (decided(tmp_path / "model.json", threshold=0.8) == (margin >= np.log(4))).all()


def test_lightgbm_lists_are_placed_by_the_data_and_a_tie_is_asked_about():
    table = TABLE.assign(visits=TABLE["band"] // 10 - 1)
    x = table[["visits", "area", "branch", "income"]].astype(
        {"area": pd.CategoricalDtype([1, 2, 3], ordered=True)}
    )
    model = lgbm().fit(x, REPAID, categorical_feature=["branch"])
    assert (decided(model.booster_, table) == model.predict(x)).all()
    both = (table["area"] < 3) & (table["visits"] > 0)
    with pytest.raises(InputError, match=r'"visits" and "area".*--categories'):
        to_program(model.booster_, table[both])
    named = decided(model.booster_, table[both], categories={"area": [1, 2, 3]})
    assert (named == model.predict(x[both])).all()


@pytest.mark.parametrize(("columns", "data"), [(["share"], ""), (["area"], "train.csv")])
def test_a_lightgbm_file_needs_no_category_line_if_nothing_could_be_misread(
    columns, data, tmp_path
):
    table = TABLE.assign(share=TABLE["income"] / 99)
    model = lgbm().fit(table[columns], REPAID)
    text = model.booster_.model_to_string().partition("pandas_categorical")[0]
    (tmp_path / "model.txt").write_text(text.replace("[data: ]", f"[data: {data}]"))
    assert (decided(tmp_path / "model.txt", table) == model.predict(table[columns])).all()


BALANCED = (TABLE["income"] - 20 * (TABLE["area"] == 1)).rank(method="first") > 150


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (lgbm(), REPAID),
        (lgbm(), BALANCED),
        (lgbm(subsample=0.7, subsample_freq=1), BALANCED),
        (lgbm(class_weight="balanced"), REPAID),
        (lgbm(lgb.LGBMRegressor, reg_lambda=2), BALANCED * 2 - 1),
        (lgbm(lgb.LGBMRegressor, objective="poisson"), BALANCED * 2),
    ],
)
@pytest.mark.parametrize("offset", [False, True])
def test_lightgbm_shows_an_offset_just_when_it_had_one(model, label, offset):
    start = TABLE["debt"] / 40 if offset else None
    source = open_model(model.fit(TABLE[["income", "area"]], label, init_score=start))
    assert source.fitting.fitted_with == (("offset",) if offset else ())
    program = source.program(source.lineage(source.load(TABLE).frame))
    edited = source.export(replace(program, body=program.body.edited({}, {0: 0.3})))
    assert open_model(edited).fitting.fitted_with == source.fitting.fitted_with


def test_boosters_say_how_they_were_fitted(tmp_path):
    x, signs = TABLE[["debt", "income"]], [0, 1]
    light = lgbm(monotone_constraints=signs, is_unbalance=True).fit(x, REPAID)
    extreme = xgb.XGBClassifier(**SMALL, monotone_constraints={"income": 1}, scale_pos_weight=2)
    extreme.fit(x, REPAID).save_model(tmp_path / "model.json")
    for model in (light, light.booster_, extreme, extreme.get_booster()):
        assert to_program(model, TABLE).monotone == {1: 1}
        assert open_model(model).fitting.class_weighted
    assert to_program(tmp_path / "model.json", TABLE, missing=[]).monotone is None
    assert not open_model(lgbm().fit(x, REPAID)).fitting.class_weighted


@pytest.mark.parametrize(
    ("outcome", "first", "second"),
    [
        ("paid", False, True),
        ("status", "bad", "ok"),
        ("C(repaid)", 0, 1),
        ("I(repaid > 0)", False, True),
    ],
)
def test_a_binomial_model_of_levels_keeps_its_labels(outcome, first, second, tmp_path):
    table = TABLE.assign(paid=REPAID == 1, status=np.where(REPAID, "ok", "bad"))
    model = smf.glm(f"{outcome} ~ income + C(area)", table, family=sm.families.Binomial()).fit()
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    ours = decided(tmp_path / "model.pkl", trust_pickle=True).tolist()
    assert list(map(repr, ours)) == [repr(first if p > 0.5 else second) for p in model.predict()]
    fixed = repair(model, table, "group", label={"bad": "status", False: "paid"}[first]).model
    assert fixed.params["income"] < 0


@pytest.mark.parametrize("outcome", ["area", "job", "repaid"])
def test_a_multinomial_model_keeps_its_labels(outcome):
    model = sm.MNLogit(TABLE[outcome], sm.add_constant(TABLE[["income", "debt"]])).fit(disp=0)
    expected = np.sort(TABLE[outcome].unique())[model.predict().argmax(axis=1)]
    assert decided(model).tolist() == expected.tolist()


def test_a_formula_term_keeps_its_columns():
    table = TABLE.assign(debt=TABLE["debt"].replace(-1, np.nan), **{"net income": TABLE["income"]})
    model = smf.logit("repaid ~ debt.fillna(0) + Q('net income') + area.isin([1])", table).fit(
        disp=0
    )
    program = to_program(model, table)
    assert set(program.inputs.sources) == {(), ("debt",), ("net income",), ("area",)}
    assert (program.predict(table) == (model.predict() > 0.5)).all()
    with pytest.raises(InputError, match="no column"):
        to_program(smf.logit("repaid ~ TABLE['area']", table).fit(disp=0), table)


@pytest.mark.parametrize(
    "fit",
    [
        lambda formula: smf.logit(formula, TABLE).fit(disp=0),
        lambda formula: smf.glm(formula, TABLE, family=sm.families.Binomial()).fit(),
        lambda formula: smf.ols(formula, TABLE).fit(cov_type="HC1"),
    ],
)
def test_a_repaired_statsmodels_result_has_no_stale_standard_errors(fit):
    model = fit("repaid ~ income + C(area)")
    old = f"{model.bse['Intercept']:.3f}"
    assert old in str(model.summary())
    fixed = repair(model, TABLE, "group").model
    assert fixed.bse.isna().all()
    assert old not in str(fixed.summary().tables[1])


def test_an_exposure_of_ones_is_still_an_exposure():
    model = smf.glm("repaid ~ income", TABLE, family=sm.families.Poisson(), exposure=np.ones(300))
    assert open_model(model.fit()).fitting.fitted_with == ("exposure",)


def test_integers_match_text_in_a_model_that_cannot_be_opened():
    x = TABLE[["area", "branch"]].astype(str)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsClassifier())
    box = BlackBox(model.fit(x, REPAID), ModelOptions())
    assert (box.predict(box.load(PEOPLE, [], None).frame) == model.predict(x)).all()


def test_a_column_may_be_named_self():
    table = TABLE.rename(columns={"area": "self"})
    model = LogisticRegression().fit(table[["income", "self"]], REPAID)
    assert ("self",) in set(audit(model, table, "group").findings["columns"])


def test_an_attribute_that_a_release_lacks_is_blamed_on_the_version():
    model = LogisticRegression().fit(TABLE[["income"]], REPAID)
    del model.coef_
    with pytest.raises(InputError, match=f"with sklearn {sklearn.__version__}") as caught:
        to_program(model, TABLE)
    assert "damaged" not in str(caught.value)

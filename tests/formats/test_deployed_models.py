"""Each kind of model, audited from its file alone and compared with its own scorer."""

import warnings

import catboost
import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
import zoo
from deployed import INPUTS, QUIET, applicants, assert_audited, encoded, members, rates_of
from sklearn import ensemble, linear_model
from statsmodels.miscmodels.ordinal_model import OrderedModel
from streaming import assert_same_audit, write_parts

from proxylens import InputError, audit, indirect_influence, to_program

BINARY = {"objective": "binary", "verbose": -1, "num_leaves": 6, "learning_rate": 0.3}


def in_skops(final):
    def saved(x, y, path):
        model = encoded(final()).fit(x, y)
        skops.io.dump(model, path)
        return model.predict(x)

    return saved


def lightgbm_file(prepare, **settings):
    def saved(x, y, path):
        booster = lgb.train(BINARY | settings, lgb.Dataset(prepare(x), y), 20)
        booster.save_model(path)
        return booster.predict(prepare(x)).reshape(len(x), -1)[:, -1] > 0.5

    return saved


def xgboost_file(**settings):
    def saved(x, y, path):
        rows = xgb.DMatrix(pd.get_dummies(x), y)
        booster = xgb.train({"objective": "binary:logistic", "nthread": 1} | settings, rows, 30)
        path.write_bytes(booster.save_raw("ubj"))
        return booster.predict(rows).reshape(len(x), -1)[:, -1] > 0.5

    return saved


def catboost_file(kind="cbm", **settings):
    def saved(x, y, path):
        model = catboost.CatBoostClassifier(60, cat_features=["area"], **QUIET, **settings)
        model.fit(x, y).save_model(str(path), format=kind)
        return model.predict(x)

    return saved


def statsmodels_file(fit, **options):
    def saved(x, y, path):
        result = fit("y ~ income + debt + area", x.assign(y=y), **options).fit(disp=0)
        result.save(path)
        return result.predict(x) > 0.5

    return saved


def typed(x):
    return x.astype({"area": "category"})


INSIDE = {
    "catboost with its defaults": catboost_file(),
    "catboost as JSON": catboost_file("json"),
    "lightgbm on dummies": lightgbm_file(pd.get_dummies),
    "lightgbm on dummies but the first": lightgbm_file(
        lambda x: pd.get_dummies(x, drop_first=True)
    ),
    "lightgbm, many classes on two": lightgbm_file(typed, objective="multiclass", num_class=2),
    "lightgbm, each class against the rest": lightgbm_file(
        typed, objective="multiclassova", num_class=2
    ),
    "xgboost on dummies": xgboost_file(max_depth=2),
    "xgboost, many classes on two": xgboost_file(
        objective="multi:softprob", num_class=2, max_depth=2
    ),
}
BY_COLUMNS = {
    "stacking": in_skops(lambda: ensemble.StackingClassifier(members(), cv=2)),
    "hard voting": in_skops(lambda: ensemble.VotingClassifier(members())),
    "soft voting": in_skops(lambda: ensemble.VotingClassifier(members(), voting="soft")),
    "bagging": in_skops(lambda: ensemble.BaggingClassifier(zoo.tree(), 5, random_state=0)),
    "linear trees": lightgbm_file(typed, linear_tree=True),
    "gblinear": xgboost_file(booster="gblinear", updater="coord_descent"),
    "catboost, many classes on two": catboost_file(loss_function="MultiClass"),
    "probit": statsmodels_file(smf.probit),
    "complementary log-log": statsmodels_file(
        smf.glm, family=sm.families.Binomial(sm.families.links.CLogLog())
    ),
}
KINDS = INSIDE | BY_COLUMNS


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("name", zoo.cases(KINDS, ["catboost with its defaults", "gblinear"]))
def test_a_file_alone_is_audited_at_its_own_scorers_rates(name, planted, tmp_path):
    table, path = applicants(planted), tmp_path / "model"
    table.to_csv(tmp_path / "rows.csv", index=False)
    with warnings.catch_warnings(action="ignore"):
        approved = KINDS[name](table[INPUTS], table["repaid"], path)
    result = assert_audited(
        path, table, approved, planted, tmp_path / "rows.csv", trust_pickle=True
    )
    assert ("Only its predictions" in " ".join(result.notes)) == (name in BY_COLUMNS)


def test_a_column_that_catboost_combines_with_others_has_the_influence_of_all_pairs():
    table = zoo.people(120, seed=3)
    model, x = zoo.fitted("catboost, target statistics"), zoo.plain(table)
    assert any("area" in one and len(one) > 1 for one in to_program(model, table).inputs.sources)
    pairs = x.loc[x.index.repeat(120)].assign(area=np.tile(x["area"], 120))
    (area,) = audit(model, table, "group").candidates.query("expression == 'area'").itertuples()
    assert area.influence == pytest.approx(
        (model.predict(pairs) != model.predict(x).repeat(120)).mean()
    )


def test_what_catboost_trains_without_an_estimator_is_audited_and_repaired_as_itself():
    table = applicants()
    rows = catboost.Pool(table[INPUTS], table["repaid"], cat_features=["area"])
    model = catboost.train(rows, {"loss_function": "Logloss", "iterations": 30, **QUIET})
    assert_audited(model, table, model.predict(rows, prediction_type="Class"), True)
    fixed = zoo.repair_at_any_cost(model, table, "race", favorable=1, label="repaid")
    assert type(fixed.model) is catboost.CatBoost
    moved = table[INPUTS].assign(area="Dock")
    assert (fixed.model.predict(moved) == fixed.model.predict(table[INPUTS])).all()
    falls = indirect_influence(model, table, "repaid", levels=1, jobs=1).table
    assert falls.set_index("feature")["direct"]["area"] > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reg:logistic", "cross_entropy", "negative binomial", "quantile"])
def test_a_regression_of_shares_or_counts_gives_its_own_means(name, tmp_path):
    table = applicants()
    x, counts = (
        pd.get_dummies(table[INPUTS], drop_first=True) * 1.0,
        table["repaid"] * 3 + table.index % 3,
    )
    model = {
        "reg:logistic": lambda: xgb.XGBRegressor(objective=name, n_estimators=9).fit(
            x, table["repaid"]
        ),
        "cross_entropy": lambda: lgb.LGBMRegressor(objective=name, verbose=-1).fit(
            x, table["repaid"]
        ),
        "negative binomial": lambda: sm.NegativeBinomial(counts * (table.index % 4), x).fit(disp=0),
        "quantile": lambda: sm.QuantReg(counts, x).fit(),
    }[name]()
    joblib.dump(model, tmp_path / "model")
    result = audit(tmp_path / "model", table, "race", favorable="high", trust_pickle=True)
    assert ("area",) in list(result.findings["columns"])
    own = pd.Series(np.asarray(model.predict(x))).groupby(table["race"]).mean()
    means = dict(result.means[["group", "mean"]].values)
    assert means == pytest.approx(own.to_dict(), rel=1e-5)


def test_a_binomial_model_that_only_predicts_keeps_the_labels_of_its_data():
    table = applicants().assign(paid=lambda rows: np.where(rows["repaid"], "yes", "no"))
    family = sm.families.Binomial(sm.families.links.Probit())
    result = smf.glm("paid ~ income + debt + area", table, family=family).fit()
    # It models the first level, "no".
    assert_audited(result, table, result.predict(table) < 0.5, True, favorable="yes")


def test_a_model_that_only_predicts_is_not_audited_without_its_offset():
    table = applicants()
    family = sm.families.Binomial(sm.families.links.CLogLog())
    result = smf.glm("repaid ~ income", table, family=family, offset=-table["debt"] / 20).fit()
    with pytest.raises(InputError, match="fitted with an offset"):
        audit(result, table, "race")


def on_dummies(table, **options):
    x = pd.get_dummies(table[INPUTS], columns=["area"], **options)
    return lgb.train(BINARY, lgb.Dataset(x, table["repaid"]), 20), x


@pytest.mark.parametrize(
    ("areas", "options"),
    [
        (lambda area: area.mask(area == "Dock"), {"dummy_na": True}),
        (lambda area: area.mask(area == "Dock"), {}),
        (lambda area: area.map({"Dock": 3, "Hill": 1, "North End": 2}), {"dummy_na": True}),
        (lambda area: area.map({"Dock": 3, "Hill": 1}).fillna(2).astype(int), {"drop_first": True}),
        (lambda area: area == "Dock", {"drop_first": True}),
        (lambda area: area.replace("Dock", "Dock_2 east"), {"prefix_sep": "="}),
        (lambda area: " " + area, {}),
        (lambda area: area, {"prefix_sep": "__"}),
    ],
)
def test_dummies_of_any_values_are_made_as_pandas_made_them(areas, options, tmp_path):
    table = applicants(rows=400).assign(area=lambda rows: areas(rows["area"]))
    booster, x = on_dummies(table, **options)
    table.to_csv(tmp_path / "rows.csv", index=False)
    for data in (table, tmp_path / "rows.csv"):
        program = to_program(booster, data)
        assert [column.name for column in program.columns] == INPUTS
        assert (program.predict(table) == (booster.predict(x) > 0.5)).all()


def test_names_whose_signs_were_made_underscores_are_matched():
    table = applicants(rows=400).rename(columns={"debt": "debt (net)"})
    table["area"] = table["area"].replace({"Dock": "A-dock", "Hill": "<hill"})
    table["area_kind"] = np.where(table.index % 2, "x", "y")
    table["area"] = table["area"].replace("Old Town", "kind_old")
    x = pd.get_dummies(table[["debt (net)", "area", "area_kind"]])
    x.columns = x.columns.str.replace(r"\W", "_", regex=True)
    model = linear_model.LogisticRegression().fit(x, table["repaid"])
    assert to_program(model, table).run(table).scores == pytest.approx(model.decision_function(x))
    with pytest.raises(InputError, match="do not fit"):
        to_program(model, table.replace({"area": {"North End": ">hill"}}))


def test_an_ordered_models_outcomes_are_its_datas():
    table = applicants().assign(grade=lambda rows: 1 + rows["repaid"] * (1 + rows["debt"].lt(15)))
    x = pd.get_dummies(table[INPUTS], drop_first=True) * 1.0
    result = OrderedModel(table["grade"], x).fit(method="bfgs", disp=0)
    assert_audited(
        result, table, result.predict(x).to_numpy().argmax(axis=1) == 2, True, favorable=3
    )


def test_a_model_on_dummies_is_repaired_and_still_takes_them(tmp_path):
    table = applicants()
    booster, x = on_dummies(table)
    fixed = zoo.repair_at_any_cost(booster, table, "race", favorable=1, label="repaid")
    fixed.save(tmp_path / "fixed.txt")
    saved = lgb.Booster(model_file=tmp_path / "fixed.txt")
    assert saved.feature_name() == booster.feature_name()
    own = pd.Series(saved.predict(x) > 0.5).groupby(table["race"]).mean()
    assert rates_of(fixed.after) == pytest.approx(own.to_dict())
    assert own["B"] > 0.8 * own["A"]


def test_a_dummy_of_the_attribute_is_direct_use():
    table = applicants()
    x = pd.get_dummies(table[["income", "race"]], drop_first=True)
    model = linear_model.LogisticRegression().fit(x, table["repaid"])
    assert audit(model, table, "race").findings["direct"].tolist() == [True]


@pytest.mark.slow
def test_dummies_are_made_for_a_streamed_table(tmp_path):
    table = applicants()
    booster, _ = on_dummies(table)
    whole = audit(booster, table, "race", favorable=1)
    parts = write_parts(tmp_path / "rows", table)
    assert_same_audit(audit(booster, parts, "race", favorable=1, block_rows=500), whole)


def test_dummies_match_any_letter_case_and_other_spellings_are_never_clean():
    table = applicants()
    booster, x = on_dummies(table)
    assert_audited(
        booster, table.assign(area=table["area"].str.upper()), booster.predict(x) > 0.5, True
    )
    respelt = audit(booster, table.replace({"area": {"Dock": "Harbour"}}), "race")
    assert respelt.verdict != "none_found"
    assert '"Harbour"' in " ".join([respelt.reason, *respelt.notes])
    innocent = applicants(planted=False).replace({"area": {"Dock": "Harbour"}})
    assert audit(booster, innocent, "race").verdict == "inconclusive"


@pytest.mark.parametrize(
    "made",
    [
        {"debt_20": lambda rows: rows["debt"] >= 20},
        {"area_rich": lambda rows: rows["area"] > "N"},
        {"debt_log": lambda rows: np.log1p(rows["debt"])},
        {"area_Dock": lambda rows: rows["area"] == "Dock", "area_size": lambda rows: rows["debt"]},
    ],
)
def test_a_derived_column_is_not_taken_for_a_dummy(made):
    table = applicants(rows=400)
    booster = lgb.train(BINARY, lgb.Dataset(table.assign(**made)[list(made)], table["repaid"]), 5)
    with pytest.raises(InputError, match=f'no column "{list(made)[-1]}"'):
        audit(booster, table, "race")

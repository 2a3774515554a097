"""A repaired model keeps what its deployment relies on."""

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import mean_poisson_deviance
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from zoo import repair_at_any_cost as repair

from proxylens import InputError, audit, parse_rule, to_program

INPUTS = ["area", "income", "debt", "tenure"]
SIGNS = [0, 1, -1, 0]
TREES = 12
"""In a forest. With ten or fewer, every sum of them is searched, which is slow and not tested here."""


def quick_among(names, *quick):
    """All the names as a test's parameters, of which those that are not `quick` are marked slow."""
    assert set(quick) <= set(names)
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def applicants(rows=3000, seed=0):
    """`area` tracks `group`. `income` helps and `debt` hurts, but only weakly and with noise."""
    random = np.random.default_rng(seed)
    group = random.random(rows) < 0.5
    table = pd.DataFrame(random.normal(size=(rows, 4)).round(2), columns=INPUTS)
    table["area"] += 2.5 * group
    worth = 0.9 * table["area"] + 0.6 * table["income"] - 0.3 * table["debt"] + table["tenure"]
    table["worth"] = worth - 1.1
    table["repaid"] = (random.random(rows) < expit(worth - 1.1)).astype(int)
    table["default"] = (random.random(rows) < expit(1.5 * worth - 5.2)).astype(int)
    table["years"] = random.uniform(0.05, 1, rows).round(2)
    table["claims"] = random.poisson(table["years"] * np.exp(worth / 3))
    table["amount"] = worth + random.normal(size=rows)
    return table.assign(group=np.where(group, "g", "h"))


def histogram():
    return ensemble.HistGradientBoostingClassifier(
        max_iter=30, monotonic_cst={"income": 1, "debt": -1}
    )


def light(kind=lgb.LGBMClassifier, **options):
    return kind(n_estimators=30, num_leaves=12, verbose=-1, n_jobs=1, **options)


MONOTONE = {
    "lightgbm": lambda: light(monotone_constraints=SIGNS),
    "lightgbm, advanced": lambda: light(
        monotone_constraints=SIGNS, monotone_constraints_method="advanced"
    ),
    "lightgbm regression": lambda: light(lgb.LGBMRegressor, monotone_constraints=SIGNS),
    "xgboost": lambda: xgb.XGBClassifier(
        n_estimators=20, max_depth=4, monotone_constraints=tuple(SIGNS), n_jobs=1
    ),
    "histogram": histogram,
    "forest": lambda: ensemble.RandomForestClassifier(
        TREES, max_depth=6, monotonic_cst=SIGNS, random_state=0
    ),
    "tree": lambda: DecisionTreeClassifier(max_depth=6, monotonic_cst=SIGNS, random_state=0),
    "catboost": lambda: catboost.CatBoostClassifier(
        30, 0.3, 4, monotone_constraints=SIGNS, verbose=0, allow_writing_files=False, thread_count=1
    ),
    "calibrated": lambda: CalibratedClassifierCV(histogram(), cv=2),
}


def reversals(predict, table, name, sign):
    """Of 300 rows, how many have an output that ever moves the wrong way as a column rises."""
    grid = np.linspace(-3.5, 3.5, 57)
    swept = table[INPUTS][:300].loc[np.repeat(range(300), len(grid))].reset_index(drop=True)
    swept[name] = np.tile(grid, 300)
    steps = sign * np.diff(np.reshape(predict(swept), (300, -1)))
    return int((steps < -1e-6).any(axis=1).sum())


def output(model):
    return (lambda x: model.predict_proba(x)[:, 1]) if hasattr(model, "classes_") else model.predict


@pytest.mark.parametrize("labelled", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    quick_among(
        MONOTONE, "lightgbm", "lightgbm regression", "xgboost", "histogram", "tree", "catboost"
    ),
)
def test_monotone_constraints_survive_a_repair(name, labelled):
    table, label = applicants(), "amount" if "regression" in name else "repaid"
    model = MONOTONE[name]().fit(table[INPUTS], table[label])
    fixed = repair(model, table, "group", label=label if labelled else None)
    assert len(fixed.edits) and not fixed.constant
    fresh = applicants(seed=1)
    assert reversals(output(fixed.model), fresh, "income", 1) == 0
    assert reversals(output(fixed.model), fresh, "debt", -1) == 0
    # The constraint was not met by flattening the column.
    assert reversals(output(fixed.model), fresh, "income", -1) > 100


def test_an_xgboost_file_keeps_the_constraints_that_it_does_not_store(tmp_path):
    table = applicants()
    MONOTONE["xgboost"]().fit(table[INPUTS], table["repaid"]).save_model(tmp_path / "old.json")
    fixed = repair(tmp_path / "old.json", table, "group", label="repaid")
    assert len(fixed.edits)
    fixed.save(tmp_path / "new.json")
    saved = xgb.Booster(model_file=tmp_path / "new.json")
    assert reversals(saved.inplace_predict, applicants(seed=1), "income", 1) == 0
    assert reversals(saved.inplace_predict, applicants(seed=1), "debt", -1) == 0


def test_a_program_keeps_its_constraints():
    table = applicants()
    model = MONOTONE["lightgbm regression"]().fit(table[INPUTS], table["amount"])
    fixed = repair(to_program(model, table), table, "group", label="amount")
    assert len(fixed.edits)
    assert reversals(fixed.model.predict, applicants(seed=1), "debt", -1) == 0


@pytest.mark.parametrize("library", ["lightgbm", "histogram", "catboost"])
def test_constraints_hold_beside_categories_and_gaps(library):
    table = applicants()
    table["tenure"] = pd.Categorical(np.digitize(table["tenure"], [-1, 0, 0.5, 1]))
    table.loc[::7, "debt"] = np.nan
    order = ["tenure", "area", "income", "debt"]
    model = {
        "lightgbm": light(monotone_constraints=[0, 0, 1, -1]),
        "histogram": histogram(),
        "catboost": MONOTONE["catboost"]().set_params(
            monotone_constraints={"income": 1, "debt": -1}, cat_features=[0], one_hot_max_size=9
        ),
    }[library].fit(table[order], table["repaid"])
    fixed = repair(model, table, "group", label="repaid")
    assert len(fixed.edits)
    for name, sign in (("income", 1), ("debt", -1)):
        assert reversals(lambda x: output(fixed.model)(x[order]), table, name, sign) == 0


def test_coefficients_that_had_to_be_positive_stay_so():
    table = applicants()
    # Once `area` goes, the best coefficient of this column is negative.
    table["debt"] = 0.5 * table["debt"] - (table["area"] - 2.5 * (table["group"] == "g"))
    table["amount"] += 0.5 * table["debt"]
    model = linear_model.Ridge(positive=True).fit(table[INPUTS], table["amount"])
    assert model.coef_[2] > 0
    weights = repair(model, table, "group", label="amount").model.coef_
    assert weights.min() == weights[2] == 0


CALIBRATED = {
    "sigmoid": lambda: CalibratedClassifierCV(light(), cv=2),
    "isotonic": lambda: CalibratedClassifierCV(light(), method="isotonic", cv=2),
    "temperature": lambda: CalibratedClassifierCV(light(), method="temperature", cv=2),
    "forest": lambda: calibrated_forest("isotonic"),
    "logistic": lambda: CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2),
}


def calibrated_forest(method):
    forest = ensemble.RandomForestClassifier(TREES, max_depth=5, random_state=0)
    return CalibratedClassifierCV(forest, method=method, cv=2, ensemble=False)


def repaired_for_default(model, refit):
    """The model fitted and then repaired. Each gives the chances for a table's rows."""
    table = applicants()
    model.fit(table[INPUTS], table["default"])
    fixed = repair(model, table, "group", threshold=0.2, refit=refit)
    assert len(fixed.edits)
    return [lambda rows, one=one: output(one)(rows[INPUTS]) for one in (model, fixed.model)]


@pytest.mark.parametrize("refit", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", quick_among(CALIBRATED, "sigmoid", "forest", "logistic"))
def test_probabilities_stay_calibrated(name, refit):
    table, fresh = applicants(), applicants(20_000, seed=1)
    original, repaired = repaired_for_default(CALIBRATED[name](), refit)
    assert repaired(table).mean() == pytest.approx(original(table).mean(), abs=0.008)
    after = repaired(fresh)
    assert after.mean() == pytest.approx(fresh["default"].mean(), abs=0.015)
    riskiest = after > np.quantile(after, 0.7)
    assert after[riskiest].mean() == pytest.approx(original(fresh)[riskiest].mean(), abs=0.03)


@pytest.mark.parametrize("refit", [True, False])
def test_a_forests_sigmoid_is_the_nearest_to_the_original_probabilities(refit):
    """No sigmoid need fit the votes of a pruned forest closely, so the best one is the measure."""
    table, model = applicants(), calibrated_forest("sigmoid")
    x = table[INPUTS]
    wanted = output(model.fit(x, table["default"]))(x)
    fixed = repair(model, table, "group", threshold=0.2, refit=refit, holdout=0)
    assert len(fixed.edits)
    votes = output(fixed.model.calibrated_classifiers_[0].estimator)(x)
    best = sm.GLM(wanted, sm.add_constant(votes), sm.families.Binomial()).fit().fittedvalues
    np.testing.assert_allclose(output(fixed.model)(x), best, atol=0.005)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_network_keeps_its_mean_probability(refit):
    """It has no calibrator to fit again, and need not have been calibrated to begin with."""
    network = MLPClassifier((6,), learning_rate_init=0.03, max_iter=60, random_state=0)
    original, repaired = repaired_for_default(network, refit)
    for rows in (applicants(), applicants(20_000, seed=1)):
        assert repaired(rows).mean() == pytest.approx(original(rows).mean(), abs=0.008)


def poisson_glm(table):
    formula = "claims ~ " + " + ".join(INPUTS)
    return smf.glm(formula, table, family=sm.families.Poisson(), exposure=table["years"]).fit()


def claims_model(name, table):
    """A fitted model, and how its owner gets expected claims from it or its repair."""
    x, years, claims = table[INPUTS], table["years"], table["claims"]
    if name == "statsmodels":
        return poisson_glm(table), lambda m, t: m.predict(t, exposure=t["years"])
    if name == "xgboost":
        model = xgb.XGBRegressor(objective="count:poisson", n_estimators=40, max_depth=3, n_jobs=1)
        model.fit(x, claims, base_margin=np.log(years))
        return model, lambda m, t: m.predict(t[INPUTS], base_margin=np.log(t["years"]))
    if name == "lightgbm":
        model = light(lgb.LGBMRegressor, objective="poisson", learning_rate=0.3)
        model.fit(x, claims, init_score=np.log(years))
    else:
        model = linear_model.PoissonRegressor(alpha=0).fit(x, claims / years, sample_weight=years)
    return model, lambda m, t: m.predict(t[INPUTS]) * t["years"]


@pytest.mark.parametrize("name", ["statsmodels", "xgboost", "lightgbm", "scikit-learn"])
def test_expected_claims_keep_their_total(name):
    table, fresh = applicants(), applicants(20_000, seed=1)
    model, expected = claims_model(name, table)
    fixed = repair(model, table, "group", label="claims", exposure="years", holdout=0)
    assert len(fixed.edits)
    assert expected(fixed.model, table).sum() == pytest.approx(expected(model, table).sum(), 1e-4)
    assert expected(fixed.model, fresh).sum() == pytest.approx(fresh["claims"].sum(), 0.06)
    deviances = [
        mean_poisson_deviance(table["claims"], expected(one, table)) for one in (model, fixed.model)
    ]
    shown = fixed.performance.iloc[0]
    assert [shown["before"], shown["after"]] == pytest.approx(deviances, 1e-4)
    assert shown["after"] > shown["before"]


@pytest.mark.parametrize("name", ["statsmodels", "lightgbm"])
def test_a_label_without_the_exposure_is_refused_where_the_model_shows_it(name):
    table = applicants()
    with pytest.raises(InputError, match="fitted with an exposure"):
        repair(claims_model(name, table)[0], table, "group", label="claims")


@pytest.mark.parametrize("name", ["xgboost", "scikit-learn"])
def test_elsewhere_the_total_is_kept_and_the_exposure_asked_for(name):
    table = applicants()
    model, expected = claims_model(name, table)
    fixed = repair(model, table, "group", label="claims")
    assert len(fixed.edits)
    assert expected(fixed.model, table).sum() == pytest.approx(expected(model, table).sum(), 0.03)
    assert any("--exposure" in note for note in fixed.before.notes)


def test_a_rate_is_not_taken_for_a_count():
    table = applicants().eval("rate = claims / years")
    with pytest.raises(InputError, match="looks like a rate"):
        repair(poisson_glm(table), table, "group", label="rate", exposure="years")


def test_a_loaded_price_keeps_its_load():
    table = applicants()
    model = light(lgb.LGBMRegressor).fit(table[INPUTS], table["amount"] + 3)
    for refit in (True, False):
        fixed = repair(model, table, "group", label="amount", holdout=0, refit=refit)
        assert len(fixed.edits)
        assert fixed.model.predict(table[INPUTS]).mean() == pytest.approx(
            table["amount"].mean() + 3, 1e-3
        )


@pytest.mark.parametrize("name", ["catboost", "boosting", "forest"])
def test_importances_are_those_of_the_repaired_model(name):
    table = applicants()
    model = {
        "catboost": MONOTONE["catboost"]().set_params(monotone_constraints=[0] * 4),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=30, subsample=0.7),
        "forest": ensemble.RandomForestClassifier(20, max_depth=5, oob_score=True, random_state=0),
    }[name].fit(table[INPUTS], table["repaid"])
    assert model.feature_importances_.argmax() == 0
    fixed = repair(model, table, "group", label="repaid").model
    shares = fixed.feature_importances_ / fixed.feature_importances_.sum()
    # By the planted weights, `tenure` is left with most, then `income`, then `debt`.
    assert shares[0] == 0 and shares[3] > shares[1] > shares[2] >= 0
    assert not hasattr(fixed, "oob_score_")


@pytest.mark.parametrize(
    ("rule", "favorable"),
    [
        ('"best" if area > 1.5 else "good" if income > 0 else "poor"', "best"),
        ("3 if area > 1.5 else 2 if income > 0 else 1", 3),
        ("10 * area + (5 if income > 0 else 0)", "low"),
        ("(10 if area > 1.5 else 0) + (5 if income > 0 else 0)", "high"),
    ],
)
def test_a_rules_repair_finishes_when_its_outcomes_change(rule, favorable):
    fixed = repair(parse_rule(rule), applicants(), "group", favorable=favorable)
    assert fixed.after.witnesses.empty and fixed.model.root.columns == {"income"}
    # Once nobody gets the favorable one of three outcomes, no ratio can be had.
    assert fixed.after.verdict == ("none_found" if favorable in ("low", "high") else "inconclusive")
    assert fixed.after.summary()["settings"]["favorable"] == favorable
    assert str(fixed)


def test_a_regressions_frontier_names_its_loss():
    table = applicants()
    model = linear_model.LinearRegression().fit(table[INPUTS], table["amount"])
    swept = repair(model, table, "group", label="amount", frontier=[0.5], holdout=0)
    error = ((model.predict(table[INPUTS]) - table["amount"]) ** 2).mean()
    assert swept.frontier["loss"][0] == pytest.approx(error)
    assert "accuracy" not in " ".join([*swept.frontier, str(swept)])


def with_base(name, proxy_in_base=False):
    """A table, a model that was fitted on top of `base`, and its deployed margins."""
    table = applicants()
    table["base"] = -4.0 + (2.5 * (table["group"] == "g") if proxy_in_base else 0) + table["tenure"]
    inputs = ["income", "debt"] if proxy_in_base else ["area", "income", "debt"]
    table["y"] = (
        np.random.default_rng(2).random(3000) < expit(table["base"] + table[inputs].sum(axis=1))
    ) * 1
    x, y, base = table[inputs], table["y"], table["base"]
    if name == "lightgbm":
        return (
            table,
            light().fit(x, y, init_score=base),
            lambda m: m.predict(x, raw_score=True) + base,
        )
    if name == "xgboost":
        model = xgb.XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(
            x, y, base_margin=base
        )
        return table, model, lambda m: m.predict(x, output_margin=True, base_margin=base)
    model = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), offset=base).fit()
    return table, model, lambda m: m.predict(sm.add_constant(x), offset=base, which="linear")


def rates(result):
    return result.impact.table.set_index("group")["rate"].to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "statsmodels"])
def test_a_model_is_audited_and_repaired_with_its_offset(name, tmp_path):
    table, model, margins = with_base(name)
    table.to_parquet(tmp_path / "rows.parquet")
    fixed = repair(model, table, "group", favorable=1, offset="base", label="y")
    streamed = audit(
        model,
        tmp_path / "rows.parquet",
        "group",
        favorable=1,
        offset="base",
        label="y",
        block_rows=1000,
    )
    assert fixed.before.verdict == "found" and fixed.after.verdict == "none_found"
    for result, one in ((fixed.before, model), (streamed, model), (fixed.after, fixed.model)):
        deployed = pd.Series(margins(one) > 0).groupby(table["group"]).mean()
        assert rates(result) == pytest.approx(deployed.to_dict())


@pytest.mark.parametrize("name", ["lightgbm", "statsmodels"])
def test_an_offset_that_the_model_shows_must_be_named(name):
    table, model, _ = with_base(name)
    with pytest.raises(InputError, match="fitted with an offset"):
        audit(model, table, "group")
    assert audit(model, table, "group", offset=0).verdict == "found"


def test_a_mean_score_far_from_the_labels_is_a_doubt():
    table, model, _ = with_base("xgboost")
    table["group"] = np.random.default_rng(0).permutation(table["group"])
    doubted = audit(model, table, "group", label="y")
    assert doubted.verdict == "inconclusive" and "--offset" in doubted.reason
    assert audit(model, table, "group", label="y", offset="base").verdict == "none_found"


@pytest.mark.parametrize("name", ["lightgbm", "statsmodels"])
def test_a_proxy_in_the_offset_is_found_and_not_repaired_away(name, tmp_path):
    table, model, _ = with_base(name, proxy_in_base=True)
    assert audit(model, table, "group", offset="base").findings["columns"].tolist() == [("base",)]
    with pytest.raises(InputError, match="lies outside this model"):
        repair(model, table, "group", offset="base")
    (tmp_path / "policy.toml").write_text(
        '[[accept]]\ncolumns = ["base"]\nprotected = "group"\nreason = "Audited on its own."'
    )
    accepted = repair(model, table, "group", offset="base", policy=tmp_path / "policy.toml")
    assert accepted.edits.empty


def test_an_offset_or_exposure_that_cannot_apply_is_refused():
    table = applicants()
    forest = MONOTONE["forest"]().fit(table[INPUTS], table["repaid"])
    with pytest.raises(InputError, match="linear or boosted"):
        audit(forest, table, "group", offset="years")
    with pytest.raises(InputError, match="log link"):
        audit(forest, table, "group", exposure="years")
    with pytest.raises(InputError, match="zero or more"):
        repair(poisson_glm(table), table, "group", label="claims", exposure="income")

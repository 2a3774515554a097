"""A refit brings what is left of a model as near to the original as training again would."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import zoo
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from proxylens import to_program
from proxylens.edits.refit.leaves import refit_leaves
from proxylens.edits.refit.linear import _Fit, refit_weights
from proxylens.edits.refit.losses import Loss

ROWS = np.arange(300)
LINKS = ["identity", "logit", "log"]
QUIET = {"verbose": -1, "n_jobs": 1}


def program_run_and_loss(name, link):
    table = zoo.people(len(ROWS))
    program = to_program(zoo.fitted(name), table)
    run = program.run(table)
    weights = np.random.default_rng(0).uniform(0.5, 2, (len(ROWS), 1))
    return program, run, Loss(run.raw / 2 + 0.3, weights, link, 1.7 if link == "logit" else 1.0)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", ["logistic", "3 classes: network"])
def test_the_gradient_is_the_slope_of_the_objective(name, link):
    program, run, loss = program_run_and_loss(name, link)
    fit = _Fit(program, run, ROWS, loss)
    step = np.random.default_rng(1).normal(size=len(fit.units)) / 10
    slopes = approx_fprime(step, lambda at: fit.objective(at)[0], 1e-6)
    np.testing.assert_allclose(fit.objective(step)[1], slopes, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("name", "fitter"),
    [("logistic", refit_weights), ("network", refit_weights), ("lightgbm", refit_leaves)],
)
def test_each_fitter_comes_near_to_scores_that_the_model_can_give(name, fitter, link):
    program, run, loss = program_run_and_loss(name, link)
    refitted = fitter(program, run, ROWS, loss).run(run.frame)
    assert loss.at(refitted.raw)[0].sum() < loss.at(run.raw)[0].sum() / 5


def cards(seed, rows, club_counts=True):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)).round(2), columns=list("abcd"))
    table["group"] = random.random(rows) < 0.4
    table["club"] = (random.normal(size=rows) + 2 * table["group"] + table["b"]).round(2)
    merit = table["a"] - club_counts * 0.6 * (table["club"] - 0.8)
    return table.assign(repaid=1 * (random.random(rows) < expit(merit)))


ALL, KEPT = [*"abcd", "club"], list("abcd")


@pytest.mark.parametrize("label", ["repaid", None])
def test_from_its_training_rows_a_repair_ranks_as_well_as_training_again(label):
    table, fresh = cards(0, 3000), cards(1, 20_000)
    original, again = (
        lgb.LGBMClassifier(n_estimators=40, num_leaves=12, **QUIET).fit(table[x], table["repaid"])
        for x in (ALL, KEPT)
    )
    fixed = zoo.repair_at_any_cost(original, table, "group", favorable=1, label=label).model
    ours, theirs = (
        roc_auc_score(fresh["repaid"], model.predict_proba(fresh[x])[:, 1])
        for model, x in ((fixed, ALL), (again, KEPT))
    )
    assert ours > theirs - 0.003


@pytest.mark.parametrize("still_counts", [True, False])
def test_other_columns_take_up_only_an_effect_that_the_labels_bear_out(still_counts):
    table, now = cards(0, 6000), cards(1, 6000, still_counts)
    original = LogisticRegression().fit(table[ALL], table["repaid"])
    fixed = zoo.repair_at_any_cost(original, now, "group", favorable=1, label="repaid").model
    again = LogisticRegression().fit(now[KEPT], now["repaid"])
    np.testing.assert_allclose(fixed.coef_[0], [*again.coef_[0], 0], atol=0.1)


def test_a_permitted_column_takes_up_an_effect_for_which_the_trees_had_no_split(tmp_path):
    random = np.random.default_rng(0)
    age = random.integers(18, 80, 4000)
    table = pd.DataFrame({"age": age, "pension": 1 * ((age >= 65) ^ (random.random(4000) < 0.03))})
    table["risk"] = np.where(age < 25, 2, 1) * np.where(table["pension"], 0.4, 1)
    inputs, old = ["age", "pension"], age >= 65
    model = lgb.LGBMRegressor(objective="poisson", n_estimators=6, num_leaves=3, **QUIET)
    model.set_params(learning_rate=0.3).fit(table[inputs], table["risk"])
    (tmp_path / "policy.toml").write_text(
        '[[accept]]\ncolumns = ["age"]\nprotected = "age >= 65"\ndirect = true\nreason = "Lawful."'
    )
    fixed = zoo.repair_at_any_cost(
        model, table, "age >= 65", favorable="low", policy=tmp_path / "policy.toml"
    )
    assert "grown again" in fixed.edits["description"].iloc[-1]
    prices = fixed.model.predict(table[inputs])
    assert prices[old].mean() == pytest.approx(model.predict(table[inputs])[old].mean(), rel=0.03)
    assert (prices == fixed.model.predict(table[inputs].assign(pension=0))).all()


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "forest"])
def test_the_volume_is_kept_at_a_second_threshold_or_a_warning_says_not(name):
    table, model, cuts = zoo.people(), zoo.fitted(name), [0.7, 0.25]
    options = {"favorable": 1, "threshold": cuts, "holdout": 0, "keep_volume": True}
    fixed = zoo.repair_at_any_cost(model, table, "group", **options)
    assert len(fixed.edits)
    before, after = (
        (scorer.predict_proba(zoo.inputs(name, table))[:, 1:] >= cuts).mean(axis=0)
        for scorer in (model, fixed.model)
    )
    missed = [warning for warning in fixed.warnings if "could not be kept" in warning]
    if name == "forest":
        assert after[0] == pytest.approx(before[0], abs=0.01)
        assert (
            f"0.25 the volume could not be kept: it moves by {100 * (after - before)[1]:+.1f}"
            in missed[0]
        )
    else:
        assert not missed and after == pytest.approx(before, abs=0.01)


@pytest.mark.slow
def test_a_refit_does_not_make_innocent_columns_track_a_small_group():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(10_000, 4)).round(3), columns=KEPT)
    table["group"] = random.random(len(table)) < 0.01
    table["club"] = 1 * (random.random(len(table)) < np.where(table["group"], 0.7, 0.05))
    merit = 0.5 + table["a"] + 0.8 * table["b"] - 0.6 * table["c"] - 2.5 * table["club"]
    model = RandomForestClassifier(60, min_samples_leaf=25, max_depth=10, random_state=0)
    model.fit(table[ALL], random.random(len(table)) < expit(merit))
    fixed = zoo.repair_at_any_cost(model, table, "group", favorable=True)
    assert fixed.edits["columns"].tolist() == [("club",)]

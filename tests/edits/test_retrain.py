"""A model that is trained again is the one that its library would train without the columns."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
import zoo
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from proxylens import InputError
from proxylens.edits.goal import Goal
from proxylens.edits.retrain import retrained
from proxylens.formats.storage import round_trip
from proxylens.options import RepairCall
from proxylens.proxies.auditor import open_auditor

ALL, KEPT = ["income", "club", "debt"], ["income", "debt"]
QUIET = {"verbose": -1, "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 4)).round(1), columns=[*ALL, "prior"])
    merit = table["income"] + table["club"] - table["debt"] / 2
    years = random.uniform(0.2, 2, len(table))
    return table.assign(
        group=table["club"] > 0,
        repaid=1 * (random.random(len(table)) < expit(merit + table["prior"])),
        years=years,
        claims=random.poisson(np.exp(merit / 3) * years),
    )


def again(model, table, without=("club",), train=None, **options):
    """The model that is trained again on all rows, and its run as it is deployed."""
    options = {"favorable": 1, "label": "repaid"} | options
    with open_auditor(RepairCall(model=model, data=table, protected="group", **options)) as auditor:
        original = auditor.examine(auditor.original)
        goal = Goal.of(original.context, auditor.labels, 0)
        opened = retrained(original, goal, without, train)
        return opened, auditor.read(opened)[0][0].examples.run


@pytest.mark.parametrize(
    "name", zoo.cases(zoo.NAMES, ["network", "lightgbm", "3 classes: xgboost"])
)
def test_every_kind_is_trained_again_without_the_column_or_says_why_not(name):
    people = zoo.scorable(name, zoo.people(600))
    options = {"favorable": zoo.favorable(name), "label": zoo.label(name)} | zoo.reading(name)
    if "PCA" in name or name == "scorecard" or "statsmodels" in name:
        with pytest.raises(InputError, match=r"train=|Every input"):
            again(zoo.fitted(name), people, ["area"], **options)
        return
    model = again(zoo.fitted(name), people, ["area"], **options)[0].model
    decided, moved = (
        zoo.library_decisions(name, model, rows) for rows in (people, people.assign(area="s1"))
    )
    zoo.assert_same(decided, moved)
    assert np.corrcoef(decided, people[zoo.label(name)])[0, 1] > 0.25


def test_a_lightgbm_file_keeps_its_parameters_constraints_and_offset(table, tmp_path):
    def fit(columns):
        signs = [{"income": 1}.get(name, 0) for name in columns]
        model = lgb.LGBMClassifier(
            n_estimators=12, num_leaves=5, reg_lambda=7, monotone_constraints=signs, **QUIET
        )
        return model.fit(table[columns], table["repaid"], init_score=table["prior"]).booster_

    fit(ALL).save_model(tmp_path / "model.txt")
    opened, run = again(tmp_path / "model.txt", table, offset="prior")
    expected = fit(KEPT).predict(table[KEPT], raw_score=True)
    np.testing.assert_allclose(run.scores, expected + table["prior"], atol=1e-6)
    saved = round_trip(opened.model, ".txt", opened.file)[1]
    np.testing.assert_allclose(saved.predict(table[ALL], raw_score=True), expected, atol=1e-6)


def test_an_xgboost_file_is_trained_as_its_trees_show(table, tmp_path):
    def fit(columns):
        model = xgb.XGBClassifier(n_estimators=20, max_depth=2, learning_rate=0.07, n_jobs=1)
        return model.fit(table[columns], table["repaid"], base_margin=table["prior"])

    fit(ALL).save_model(tmp_path / "model.json")
    opened, run = again(tmp_path / "model.json", table, offset="prior")
    saved = round_trip(opened.model, ".json", opened.file)[1]
    margins = {"output_margin": True, "base_margin": table["prior"]}
    assert np.abs(run.scores - fit(KEPT).predict(table[KEPT], **margins)).mean() < 0.05
    np.testing.assert_allclose(saved.predict(table[ALL], **margins), run.scores, atol=1e-5)


@pytest.mark.skipif(not zoo.catboost, reason="its library is not installed")
def test_a_catboost_file_keeps_its_parameters(table, tmp_path):
    def fit(columns):
        plain = {"random_strength": 0, "bootstrap_type": "No", "allow_writing_files": False}
        model = zoo.catboost.CatBoostClassifier(12, 0.2, 2, 9, thread_count=1, **plain)
        return model.fit(table[columns], table["repaid"], silent=True)

    fit(ALL).save_model(tmp_path / "model.cbm")
    expected = fit(KEPT).predict(table[KEPT], prediction_type="RawFormulaVal")
    np.testing.assert_allclose(again(tmp_path / "model.cbm", table)[1].scores, expected, atol=1e-5)


@pytest.mark.parametrize("by_user", [False, True])
def test_a_frequency_is_trained_with_its_exposure(table, by_user):
    def train(inputs, rates, sample_weight):
        return PoissonRegressor(alpha=0.01, tol=1e-8).fit(inputs, rates, sample_weight)

    rates = table["claims"] / table["years"], table["years"]
    options = {"favorable": "low", "label": "claims", "exposure": "years"}
    run = again(train(table[ALL], *rates), table, train=train if by_user else None, **options)[1]
    expected = train(table[KEPT], *rates).predict(table[KEPT])
    np.testing.assert_allclose(run.decisions, expected, rtol=1e-4)


def test_a_train_function_that_raises_is_an_input_error(table):
    model = LogisticRegression().fit(table[ALL], table["repaid"])
    with pytest.raises(InputError, match="The train function failed: division by zero"):
        again(model, table, train=lambda inputs, labels: 1 / 0)

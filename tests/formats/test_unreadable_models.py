"""A model that predicts is audited as it decides, also where proxylens cannot read it."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import statsmodels.api as sm
import xgboost as xgb
import zoo
from interpret.glassbox import merge_ebms
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from proxylens import InputError, audit, indirect_influence, repair, to_program
from proxylens.formats.libraries.sklearn.linear import LinearAdapter

TABLE = zoo.people(500).rename(columns={"net income": "income"})
TABLE["north"] = TABLE["area"].str.startswith("n") * 1.0
X, Y = TABLE[["income", "north"]], TABLE["repaid"]
TYPED = TABLE[["income", "area"]].astype({"area": "category"})
needs_1_10 = pytest.mark.skipif(zoo.is_before(sklearn, "1.10"), reason="needs scikit-learn 1.10")


def assert_decides(result, approved):
    rates = result.impact.table.set_index("group")["rate"]
    expected = pd.Series(np.asarray(approved)).groupby(TABLE["group"]).mean()
    np.testing.assert_allclose(rates[expected.index], expected)
    assert result.verdict == "found"


def audited(model, data=TABLE, **options):
    return audit(model, data, "group", favorable=1, **options)


def notes(result):
    return " ".join(result.notes)


@pytest.fixture(params=["in memory", "streamed"])
def source(request, tmp_path):
    if request.param == "in memory":
        return {"data": TABLE}
    TABLE.to_parquet(tmp_path / "rows.parquet")
    return {"data": tmp_path / "rows.parquet", "block_rows": 200}


class Strict(LogisticRegression):
    def predict(self, x):
        return (self.predict_proba(x)[:, 1] > 0.8).astype(int)


def test_a_model_that_decides_otherwise_than_it_is_read_is_audited_by_columns(source):
    model = Strict().fit(X, Y)
    result = audited(model, **source)
    assert_decides(result, model.predict(X))
    assert "another decision than the model itself" in notes(result)
    with pytest.raises(InputError, match="another decision than the model itself"):
        repair(model, protected="group", **source)


def test_to_program_and_an_offset_are_refused_with_the_reason():
    model = Strict().fit(X, Y)
    with pytest.raises(InputError, match=f"Strict with sklearn {sklearn.__version__}"):
        to_program(model, TABLE)
    with pytest.raises(InputError, match=r"another decision.*takes no offset"):
        audited(model, offset="worth")


def test_a_model_that_is_read_rightly_is_searched_inside(source):
    assert "term" in set(audited(LogisticRegression().fit(X, Y), **source).candidates["kind"])


def test_a_misread_model_still_knows_its_categories():
    class Contrary(HistGradientBoostingClassifier):
        def predict(self, x):
            return 1 - super().predict(x)

    model = Contrary(max_iter=5).fit(TYPED, Y)
    renamed = TABLE["area"].mask(TABLE.index < 40, "uptown")
    said = notes(audited(model, TABLE.assign(area=renamed)))
    assert "another decision" in said
    assert '"uptown"' in said


@pytest.mark.parametrize("method", ["__init__", "features", "reads", "monotone"])
def test_a_model_that_its_adapter_fails_on_is_audited_by_columns(method, source, monkeypatch):
    def fail(*arguments):
        raise TypeError("a new layout")

    monkeypatch.setattr(LinearAdapter, method, fail)
    model = LogisticRegression().fit(X, Y)
    result = audited(model, **source)
    assert_decides(result, model.predict(X))
    assert "a new layout" in notes(result)
    with pytest.raises(InputError, match="a new layout"):
        repair(model, protected="group", **source)


def test_a_file_whose_numbers_do_not_fit_is_never_asked_to_predict(tmp_path, monkeypatch):
    model = HistGradientBoostingClassifier(max_iter=2).fit(X, Y)
    model._baseline_prediction = np.empty((1, 0))
    skops.io.dump(model, tmp_path / "model.skops")
    monkeypatch.setattr(type(model), "_raw_predict", lambda *_, **__: pytest.fail("It was asked."))
    with pytest.raises(InputError, match="damaged"):
        audited(tmp_path / "model.skops")


def test_a_model_that_depends_on_the_other_rows_is_not_audited_by_columns():
    class Ranking(LogisticRegression):
        def predict(self, x):
            scores = self.decision_function(x)
            return (scores > np.quantile(scores, 0.8)).astype(int)

    with pytest.raises(InputError, match=r"^The model's prediction for a row depends"):
        audited(Ranking().fit(X, Y))


def test_a_step_that_fills_rare_gaps_from_the_batch_is_refused():
    table = pd.concat([TABLE] * 40, ignore_index=True)
    table.loc[11, "income"] = np.nan
    step = FunctionTransformer(lambda x: x.fillna(x.mean()))
    model = make_pipeline(step, LogisticRegression()).fit(X, Y)
    with pytest.raises(InputError, match="depends on the other rows"):
        audited(model, table)


def test_a_written_repair_that_decides_otherwise_is_an_error():
    class Remembering(LogisticRegression):
        def predict(self, x):
            return self.first_.predict(x)

    model = Remembering().fit(X, Y)
    model.first_ = LogisticRegression().fit(X, Y)
    with pytest.raises(InputError, match=r"discarded.*another decision"):
        zoo.repair_at_any_cost(model, TABLE, "group")


class Lookup(BaseEstimator):
    """It needs a table, and keeps none of scikit-learn's signs of a fit but the count it is given."""

    def fit(self, count=None):
        if count:
            self.n_features_in_ = count
        return self

    def predict(self, x):
        return (x["area"].isin(["n1", "n2"]) & (x["income"] > -1)).astype(int)


@pytest.mark.parametrize("count", [None, 5])
def test_another_librarys_estimator_need_not_keep_to_the_rules_of_scikit_learn(count):
    model = Lookup().fit(count)
    assert_decides(audited(model, features=["income", "area"]), model.predict(TABLE))


METHODS = ["sigmoid", "isotonic", *([] if zoo.is_before(sklearn, "1.8") else ["temperature"])]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("label", ["repaid", "grade"])
@pytest.mark.parametrize(
    "member", [zoo.logistic(), zoo.tree(), LinearSVC(), zoo.xgbc(n_estimators=3)]
)
def test_a_calibrated_model_is_read_inside(member, label, method):
    model = CalibratedClassifierCV(member, method=method, cv=2).fit(X, TABLE[label])
    assert (to_program(model, TABLE).predict(TABLE) == model.predict(X)).all()


@pytest.mark.skipif(
    zoo.is_before(lgb, "4.7") or not zoo.is_before(sklearn, "1.10"), reason="no margins are used"
)
@pytest.mark.parametrize("fitted_with", ["4.6 or earlier", "4.7 or later"])
def test_a_calibrated_lightgbm_from_the_other_side_of_4_7_is_refused(fitted_with, monkeypatch):
    model = CalibratedClassifierCV(make_pipeline(zoo.lgbm(n_estimators=2)), cv=2).fit(X, Y)
    if fitted_with == "4.7 or later":
        monkeypatch.delattr(lgb.LGBMClassifier, "decision_function")
    else:
        del model.calibrated_classifiers_[0].estimator[-1]._fitted_with_feature_names
    with pytest.raises(InputError, match=f"{fitted_with}.*{lgb.__version__}"):
        audited(make_pipeline(model))


@needs_1_10
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("area", [TABLE["area"], TYPED["area"].cat.codes], ids=["text", "codes"])
def test_trees_with_categories_are_audited_by_columns(kind, area, tmp_path):
    table = TABLE.assign(area=area)
    model = kind(max_depth=3, categorical_features=["area"], random_state=0)
    model.set_params(**{"n_estimators": 4} if kind is ExtraTreesClassifier else {})
    skops.io.dump(model.fit(table[["income", "area"]], Y), tmp_path / "model.skops")
    table.to_csv(tmp_path / "rows.csv", index=False)
    result = audited(tmp_path / "model.skops", tmp_path / "rows.csv")
    assert_decides(result, model.predict(table[["income", "area"]]))
    assert "categorical_features" in notes(result)


@pytest.mark.parametrize("dumps", [pickle.dumps, skops.io.dumps])
def test_a_tree_that_this_version_cannot_load_names_both_versions(dumps, tmp_path, monkeypatch):
    model = zoo.tree().fit(X, Y)
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.2")
        (tmp_path / "model").write_bytes(dumps(model))

    def fail(*arguments):
        raise TypeError("another layout of nodes")

    monkeypatch.setattr(sklearn.tree._tree, "_check_node_ndarray", fail)
    with pytest.raises(InputError, match=f"1.2.2.*{sklearn.__version__}.*cannot load"):
        audited(tmp_path / "model", trust_pickle=True)


def test_merged_explainable_machines_are_read_inside():
    model = merge_ebms([zoo.ebm().fit(X[half::2], Y[half::2]) for half in (0, 1)])
    assert (to_program(model, TABLE).predict(TABLE) == model.predict(X)).all()


@pytest.mark.parametrize("kind", [sm.Logit, sm.Probit])
def test_a_statsmodels_result_without_its_data_is_audited(kind):
    model = kind(Y, sm.add_constant(X, prepend=False)).fit(disp=0)
    approved = model.predict(sm.add_constant(X, prepend=False)) > 0.5
    model.remove_data()
    assert_decides(audited(model, features=list(X)), approved)


def test_summed_catboost_models_are_audited_by_columns():
    catboost = pytest.importorskip("catboost")
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    parts = [catboost.CatBoostClassifier(4, depth=depth, **options).fit(X, Y) for depth in (2, 3)]
    model = catboost.sum_models(parts)
    result = audited(model)
    assert_decides(result, model.predict(X) > 0)
    assert "sum_models" in notes(result)


@pytest.mark.parametrize("linear", [False, True])
def test_lightgbm_without_the_values_of_its_categories_asks_for_them(linear):
    codes = TYPED.assign(area=TYPED["area"].cat.codes)
    rows = lgb.Dataset(codes, Y, categorical_feature=["area"])
    model = lgb.train({"objective": "binary", "linear_tree": linear, "verbose": -1}, rows, 5)
    approved = model.predict(codes) > 0.5
    with pytest.raises(InputError, match=r'"area" as the codes of categories.*--categories'):
        audited(model)
    assert_decides(audited(model, categories={"area": ["n1", "n2", "s1", "s2"]}), approved)
    assert_decides(audited(model, TABLE.assign(area=codes["area"])), approved)


def test_linear_trees_get_their_categories_of_any_type_from_a_text_file(tmp_path):
    x = TYPED.assign(
        old=pd.Categorical(TABLE["âge"] > 40), grade=pd.Categorical(TABLE["grade"] + 7)
    )
    model = zoo.lgbm(linear_tree=True, n_estimators=4).fit(x, Y & (TABLE["north"] > 0))
    model.booster_.save_model(tmp_path / "model.txt")
    x.assign(group=TABLE["group"]).to_csv(tmp_path / "rows.csv", index=False)
    assert_decides(audited(tmp_path / "model.txt", tmp_path / "rows.csv"), model.predict(x))


UNREAD = {
    "gblinear": lambda: xgb.train(
        {"objective": "binary:logistic", "booster": "gblinear"}, xgb.DMatrix(X, Y), 20
    ),
    "linear trees": lambda: lgb.train(
        {"objective": "binary", "linear_tree": True, "verbose": -1}, lgb.Dataset(X, Y), 9
    ),
    "probit": lambda: sm.Probit(Y, sm.add_constant(X)).fit(disp=0),
}


@pytest.mark.parametrize("name", UNREAD)
def test_influence_takes_the_decisions_of_a_model_that_gives_probabilities(name):
    table = X.assign(repaid=Y)
    found = indirect_influence(UNREAD[name](), table, "repaid", levels=1, jobs=1)
    assert found.table.set_index("feature")["direct"]["north"] > 0.03

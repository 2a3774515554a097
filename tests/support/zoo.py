"""One small fitted model of every supported kind, and a table with every known trap."""

import warnings
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from packaging.version import Version
from sklearn import ensemble, linear_model, naive_bayes, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import proxylens

# These lag behind the newest Python or scikit-learn, so `make test-newest` may run without them.
LAGGING = {"catboost": "catboost", "imodels": " list", "optbinning": "scorecard"}
"""Each library, with what the names of its models contain."""
catboost, imodels, optbinning = (find_spec(name) and import_module(name) for name in LAGGING)

NUMBERS = ["net income", "âge", "debt"]
CATEGORIES = ["job", "area"]
INPUTS = NUMBERS + CATEGORIES


def people(rows=1500, seed=0, proxy=True):
    """`area` tracks `group` if `proxy` is set, and nothing else does. `debt` has gaps and zeros."""
    return _drawn_people(rows, seed, proxy).copy()


@lru_cache(maxsize=16)
def _drawn_people(rows, seed, proxy):
    random = np.random.default_rng(seed)
    group = random.random(rows) < 0.5
    north = group ^ (random.random(rows) < 0.1) if proxy else random.random(rows) < 0.5
    frame = pd.DataFrame(
        {
            "net income": random.normal(0, 1, rows).round(2),
            "âge": random.integers(18, 70, rows).astype(float),
            "debt": random.choice([np.nan, 0, 0, -1.5, 0.3, 2.7, 5.1], rows),
            "job": random.choice(["clerk", "cook", "driver", "nurse", "NA"], rows),
            "area": np.where(
                north, *(random.choice(p, rows) for p in (["n1", "n2"], ["s1", "s2"]))
            ),
            "group": np.where(group, "g", "h"),
        }
    )
    frame["worth"] = (
        1.5 * frame["net income"]
        + 0.04 * (frame["âge"] - 44)
        - 0.3 * frame["debt"].fillna(-3)
        + frame["job"].isin(["nurse", "cook"])
        + 2.5 * north
        - 1.6
        + random.logistic(0, 0.5, rows)
    )
    frame["grade"] = np.digitize(frame["worth"], [-1, 1.5])
    frame["price"] = np.exp(frame["worth"] / 5)
    frame["repaid"] = (frame["worth"] > 0).astype(int)
    return frame


def encoded(final, sparse=False, encoder=None, after=()):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, NUMBERS), (encoder, CATEGORIES), sparse_threshold=float(sparse)
    )
    return make_pipeline(columns, *after, final)


def raw(final, sparse=False):
    """Numbers reach the estimator unchanged, gaps included."""
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (encoder, CATEGORIES), remainder="passthrough", sparse_threshold=float(sparse)
    )
    return make_pipeline(columns, final)


def native(frame, like=None):
    """Category columns as pandas categoricals, with the categories of training."""
    like = people() if like is None else like
    x = frame[INPUTS].copy()
    for name in CATEGORIES:
        known = sorted(like[name].unique())
        x[name] = pd.Categorical(x[name].where(x[name].isin(known)), known)
    return x


def plain(frame):
    return frame[INPUTS]


def lgbm(**options):
    settings = {"n_estimators": 15, "num_leaves": 8, "learning_rate": 0.3, "min_data_per_group": 5}
    return lgb.LGBMClassifier(**settings | options, verbose=-1, random_state=0, n_jobs=1)


def xgbc(**options):
    settings = {"n_estimators": 15, "max_depth": 3, "enable_categorical": True}
    return xgb.XGBClassifier(**settings | options, random_state=0, n_jobs=1)


def tree():
    return DecisionTreeClassifier(max_depth=5, random_state=0)


def logistic():
    return linear_model.LogisticRegression()


ON_PLAIN = {
    "tree": lambda: raw(tree()),
    "tree, scaled": lambda: encoded(tree(), sparse=True),
    "forest": lambda: raw(ensemble.RandomForestClassifier(12, random_state=0)),
    "extra trees": lambda: raw(ensemble.ExtraTreesClassifier(6, max_depth=6, random_state=0)),
    "gradient boosting": lambda: encoded(
        ensemble.GradientBoostingClassifier(n_estimators=15, learning_rate=0.3, random_state=0)
    ),
    "gradient boosting, exponential": lambda: encoded(
        ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=15, random_state=0)
    ),
    "histogram, one-hot": lambda: raw(ensemble.HistGradientBoostingClassifier(max_iter=12)),
    "logistic": lambda: encoded(logistic(), sparse=True),
    "logistic, target encoded": lambda: encoded(
        logistic(), encoder=preprocessing.TargetEncoder(target_type="binary")
    ),
    "logistic after PCA": lambda: encoded(logistic(), after=[PCA(8, random_state=0)]),
    "linear SVM": lambda: encoded(LinearSVC(fit_intercept=False)),
    "SGD": lambda: encoded(linear_model.SGDClassifier(random_state=0)),
    "ridge": lambda: encoded(linear_model.RidgeClassifier()),
    "grid search": lambda: GridSearchCV(
        raw(tree()), {"decisiontreeclassifier__max_depth": [3, 4]}, cv=2
    ),
    "fixed threshold": lambda: FixedThresholdClassifier(encoded(logistic()), threshold=0.7),
    "fixed threshold, first class": lambda: FixedThresholdClassifier(
        raw(tree()), threshold=0.25, pos_label=0
    ),
    "fixed margin": lambda: encoded(FixedThresholdClassifier(LinearSVC(), threshold=0.3)),
    "tuned threshold": lambda: TunedThresholdClassifierCV(encoded(logistic()), cv=2),
    "lightgbm, one-hot": lambda: raw(lgbm(), sparse=True),
    "xgboost, sparse one-hot": lambda: raw(xgbc(), sparse=True),
}
ON_NATIVE = {
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=12, max_leaf_nodes=8),
    "lightgbm": lgbm,
    "lightgbm, zero as missing": lambda: lgbm(zero_as_missing=True),
    "lightgbm, no missing mode": lambda: lgbm(use_missing=False),
    "lightgbm, dart": lambda: lgbm(boosting_type="dart", sigmoid=1.7),
    "lightgbm, rf": lambda: lgbm(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "lightgbm, two scores": lambda: lgbm(objective="multiclass", num_class=2, n_estimators=8),
    "lightgbm, early stopping": lambda: lgbm(n_estimators=200, learning_rate=0.9),
    "xgboost": lambda: xgbc(max_cat_to_onehot=1),
    "xgboost, dart": lambda: xgbc(booster="dart", rate_drop=0.3),
    "xgboost, rf": lambda: xgbc(n_estimators=1, num_parallel_tree=8, subsample=0.6),
    "xgboost, custom missing": lambda: xgbc(missing=-1.5),
    "xgboost, raw logit": lambda: xgbc(objective="binary:logitraw"),
    "xgboost, two scores": lambda: xgbc(objective="multi:softmax", num_class=2, n_estimators=8),
    "xgboost, early stopping": lambda: xgbc(
        n_estimators=200, learning_rate=1, early_stopping_rounds=9
    ),
}


def binned(final, encode="ordinal"):
    numbers = make_pipeline(
        SimpleImputer(), preprocessing.KBinsDiscretizer(3, encode=encode, strategy="uniform")
    )
    ordinal = preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
    )
    codes = make_pipeline(ordinal, preprocessing.MinMaxScaler((0, 4), clip=True))
    encoder = codes if encode == "ordinal" else preprocessing.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((numbers, NUMBERS), (encoder, CATEGORIES), sparse_threshold=0),
        final,
    )


def cat(kind=None, **options):
    kind = kind or catboost.CatBoostClassifier
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    settings = {"iterations": 15, "depth": 3, "one_hot_max_size": 9}
    return kind(cat_features=CATEGORIES, **quiet, **settings | options)


def network(kind=MLPClassifier, layers=(6, 4), **options):
    return encoded(
        kind(
            hidden_layer_sizes=layers,
            solver="lbfgs",
            alpha=3,
            max_iter=80,
            random_state=0,
            **options,
        )
    )


def ebm(kind=ExplainableBoostingClassifier, interactions=0):
    return kind(
        outer_bags=1,
        interactions=interactions,
        max_bins=16,
        learning_rate=0.1,
        max_rounds=60,
        n_jobs=1,
    )


def forest(kind=ensemble.RandomForestClassifier):
    return raw(kind(8, max_depth=6, random_state=0))


class Formula:
    def __init__(self, fit, **options):
        self._fit, self._options = fit, options

    def fit(self, x, y):
        formula = "y ~ Q('net income') + np.log(âge + 9) + debt + job + C(area)"
        return self._fit(formula, x.assign(y=y), **self._options).fit(disp=0)


def card():
    process = optbinning.BinningProcess(INPUTS, categorical_variables=CATEGORIES, max_n_prebins=6)
    points = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    return optbinning.Scorecard(
        process, logistic(), scaling_method="pdo_odds", scaling_method_params=points
    )


def filled(frame):
    """For libraries that refuse gaps and unseen categories."""
    known = native(frame)[CATEGORIES].astype(object).fillna({"job": "cook", "area": "s1"})
    return plain(frame).fillna({"debt": -3.0, "net income": 0.0, "âge": 40.0}).assign(**known)


ON_PLAIN |= {
    "AdaBoost": lambda: encoded(ensemble.AdaBoostClassifier(n_estimators=25, random_state=0)),
    "Gaussian Bayes": lambda: encoded(naive_bayes.GaussianNB()),
    "Bernoulli Bayes": lambda: encoded(naive_bayes.BernoulliNB()),
    "multinomial Bayes": lambda: binned(naive_bayes.MultinomialNB(), "onehot"),
    "categorical Bayes": lambda: binned(naive_bayes.CategoricalNB(min_categories=5)),
    "greedy list": lambda: make_pipeline(
        make_column_transformer(
            (preprocessing.TargetEncoder(), ["area"]),
            (
                make_pipeline(SimpleImputer(), preprocessing.KBinsDiscretizer(3, encode="ordinal")),
                ["net income"],
            ),
            (SimpleImputer(), ["âge", "debt"]),
            (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["job"]),
        ),
        imodels.GreedyRuleListClassifier(max_depth=6),
    ),
    "Bayesian list": lambda: binned(
        imodels.BayesianRuleListClassifier(
            max_iter=1500, n_chains=1, maxcardinality=1, random_state=0
        ),
        "onehot",
    ),
    "calibrated SVM": lambda: CalibratedClassifierCV(encoded(LinearSVC()), cv=2),
    "calibrated forest": lambda: CalibratedClassifierCV(forest(), method="isotonic", cv=2),
    "calibrated, temperature": lambda: encoded(
        CalibratedClassifierCV(logistic(), method="temperature", ensemble=False)
    ),
    "network": network,
    "EBM": lambda: ebm(interactions=1),
    "scorecard": card,
    "3 classes: tree": lambda: raw(tree()),
    "3 classes: forest": forest,
    "3 classes: gradient boosting": lambda: encoded(
        ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.4, random_state=0)
    ),
    "3 classes: AdaBoost": lambda: encoded(
        ensemble.AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=2), n_estimators=10, random_state=0
        )
    ),
    "3 classes: logistic": lambda: encoded(logistic(), sparse=True),
    "3 classes: SVM": lambda: encoded(LinearSVC()),
    "3 classes: Gaussian Bayes": lambda: encoded(naive_bayes.GaussianNB()),
    "3 classes: multinomial Bayes": lambda: binned(naive_bayes.MultinomialNB(), "onehot"),
    "3 classes: calibrated": lambda: CalibratedClassifierCV(encoded(LinearSVC()), cv=2),
    "3 classes: network": lambda: network(layers=(5,), activation="tanh"),
    "3 classes: EBM": ebm,
    "regression: tree": lambda: raw(DecisionTreeRegressor(max_depth=5, random_state=0)),
    "regression: forest": lambda: forest(ensemble.RandomForestRegressor),
    "regression: gradient boosting": lambda: encoded(
        ensemble.GradientBoostingRegressor(n_estimators=15, learning_rate=0.3, random_state=0)
    ),
    "regression: ridge": lambda: encoded(linear_model.Ridge()),
    "regression: gamma": lambda: encoded(linear_model.GammaRegressor(alpha=0.001), sparse=True),
    "regression: network": lambda: network(MLPRegressor, (5,)),
    "regression: EBM": lambda: ebm(ExplainableBoostingRegressor),
}
ON_NATIVE |= {
    "calibrated lightgbm": lambda: CalibratedClassifierCV(lgbm(), cv=2, ensemble=False),
    "3 classes: histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=5, learning_rate=0.4, max_leaf_nodes=6
    ),
    "3 classes: lightgbm": lambda: lgbm(n_estimators=5),
    "3 classes: xgboost": lambda: xgbc(n_estimators=5),
    "regression: histogram": lambda: ensemble.HistGradientBoostingRegressor(
        loss="poisson", max_iter=12, learning_rate=0.3, max_leaf_nodes=8
    ),
    "regression: lightgbm": lambda: lgb.LGBMRegressor(**lgbm(objective="tweedie").get_params()),
    "regression: xgboost": lambda: xgb.XGBRegressor(
        n_estimators=12, max_depth=3, enable_categorical=True, objective="reg:gamma", n_jobs=1
    ),
}
ON_FILLED = {
    "catboost": cat,
    "catboost, depthwise": lambda: cat(grow_policy="Depthwise"),
    "catboost, target statistics": lambda: cat(
        one_hot_max_size=2, max_ctr_complexity=4, model_size_reg=0, depth=5, learning_rate=0.3
    ),
    "statsmodels logit": lambda: Formula(smf.logit),
    "statsmodels GLM": lambda: Formula(smf.glm, family=sm.families.Binomial()),
    "3 classes: catboost": cat,
    "3 classes: catboost, target statistics": lambda: cat(one_hot_max_size=2),
    "3 classes: statsmodels": lambda: Formula(smf.mnlogit),
    "regression: catboost": lambda: cat(catboost.CatBoostRegressor),
    "regression: statsmodels": lambda: Formula(
        smf.glm, family=sm.families.Gamma(sm.families.links.Log())
    ),
}
BOOSTERS = ["lightgbm booster", "xgboost booster"]
NAMES = [*ON_PLAIN, *ON_NATIVE, *ON_FILLED, *BOOSTERS]
# One model of each body, head and large library. The rest run under `make test-slow`.
REPRESENTATIVE = [
    "tree",
    "forest",
    "logistic",
    "network",
    "histogram",
    "lightgbm",
    "xgboost",
    "catboost",
    "statsmodels logit",
    "3 classes: logistic",
    "3 classes: lightgbm",
    "regression: ridge",
    "regression: xgboost",
]


def is_before(library, version):
    return Version(library.__version__) < Version(version)


# The libraries themselves cannot fit or score these before a certain version.
TOO_NEW = {
    "calibrated, temperature": is_before(sklearn, "1.8"),
    "calibrated lightgbm": is_before(lgb, "4.5"),
    "lightgbm, two scores": is_before(lgb, "4.7"),
}


def cases(names, quick=REPRESENTATIVE):
    """These models as pytest parameters, with all that are not in `quick` marked slow."""
    absent = [word for library, word in LAGGING.items() if not find_spec(library)]

    def marks(name):
        if any(word in name for word in absent):
            return pytest.mark.skip("its library is not installed")
        return () if name in quick else pytest.mark.slow

    return [pytest.param(name, marks=marks(name)) for name in names if not TOO_NEW.get(name)]


def reading(name):
    """The options that a model needs: XGBoost before 3.1 does not store its categories."""
    if "xgboost" in name and name not in ON_PLAIN and is_before(xgb, "3.1"):
        return {"categories": {one: sorted(people()[one].unique()) for one in CATEGORIES}}
    return {}


CASES = cases(NAMES)


def repair_at_any_cost(*arguments, **options):
    """For the tests of what a repair does, in whose data the proxy is most of what can be learnt."""
    return proxylens.repair(*arguments, **{"max_loss": 1} | options)


def label(name):
    return {"3 classes": "grade", "regression": "price"}.get(name.partition(":")[0], "repaid")


def favorable(name):
    return {"grade": 2, "price": "high", "repaid": 1}[label(name)]


def scorable(name, frame):
    """The rows as this library can take them. CatBoost takes gaps in numbers and unseen categories."""
    if "catboost" in name:
        return frame.fillna(dict.fromkeys(CATEGORIES, "none"))
    return frame.assign(**filled(frame)) if name in ON_FILLED else frame


def inputs(name, frame):
    return plain(scorable(name, frame)) if name in ON_PLAIN or name in ON_FILLED else native(frame)


@cache
def fitted(name, proxy=True):
    frame = people(proxy=proxy)
    if name == "lightgbm booster":
        return fitted("lightgbm", proxy).booster_
    if name == "xgboost booster":
        return fitted("xgboost, early stopping", proxy).get_booster()
    options = {}
    if "early stopping" in name:
        held = people(300, seed=1, proxy=proxy)
        options["eval_set"] = [(native(held), held["repaid"])]
        extra = {"callbacks": [lgb.early_stopping(9, verbose=False)]}
        options |= extra if "lightgbm" in name else {"verbose": False}
    with warnings.catch_warnings(action="ignore"):
        return (ON_PLAIN | ON_NATIVE | ON_FILLED)[name]().fit(
            inputs(name, frame), frame[label(name)], **options
        )


def library_decisions(name, model, frame):
    x = inputs(name, frame)
    with warnings.catch_warnings(action="ignore"):
        given = np.asarray(
            model.predict(
                xgb.DMatrix(x, enable_categorical=True) if isinstance(model, xgb.Booster) else x
            )
        )
    if name in BOOSTERS or name.startswith("statsmodels"):
        return (given > 0.5).astype(int)
    return given.argmax(axis=1) if name == "3 classes: statsmodels" else given.ravel()


def assert_same(ours, theirs):
    """Decisions exactly, and a regression's outputs to the precision of float32."""
    np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6)

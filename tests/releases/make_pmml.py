"""Writes PMML files with sklearn2pmml, each with the predictions of the model that was exported.

    python make_pmml.py

It needs sklearn2pmml, Java, XGBoost and LightGBM. The models are fitted on `rows.csv`, which is
made from `people.csv`. `predictions.csv` has each model's decision or amount, and its probability
of the last class.
"""

import re

import numpy as np
import pandas as pd
import sklearn2pmml
from lightgbm import LGBMClassifier, LGBMRegressor
from make import HERE, people
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn2pmml.decoration import CategoricalDomain, ContinuousDomain, DateDomain
from sklearn2pmml.preprocessing import DaysSinceYearTransformer, ExpressionTransformer
from xgboost import XGBClassifier, XGBRegressor

FOLDER = HERE / f"sklearn2pmml-{sklearn2pmml.__version__}"
SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
XGBOOST = SMALL | {"learning_rate": 0.6}
LIGHTGBM = XGBOOST | {"verbose": -1, "min_child_samples": 5, "min_data_per_group": 5}


def rows():
    """No value of `evidence` or `ratio` is a float32. `owed` is blank where `debt` is -1."""
    table = people()
    return table.assign(
        evidence=np.log(table["area"] / 1.7),
        ratio=table["band"] / 100 + table["branch"] / 10,
        owed=table["debt"].where(table["debt"] >= 0),
        owner=table["area"] > 1,
        trade=table["job"].where(table["branch"] > 0),
        joined=(pd.Timestamp("2015-03-01") + pd.to_timedelta(table["area"] * 400, "D")),
    )


def by_column(**steps):
    pairs = ((step, [name]) for name, step in steps.items())
    return make_column_transformer(*pairs, sparse_threshold=0)


def models(table):
    """By name: the columns, the label, and the steps."""
    repaid, numbers = table["repaid"], ["income", "evidence", "ratio"]
    words = repaid.map({0: "no", 1: "yes"})
    grade = (repaid + (table["income"] > 52)).rename("grade")
    price = (table["income"] * 3.1 - table["evidence"] * 40 + table["ratio"] * 50).rename("price")
    one_hot, scaler = preprocessing.OneHotEncoder, preprocessing.StandardScaler

    def tree():
        return DecisionTreeClassifier(max_depth=4, random_state=0)

    def logistic():
        return linear_model.LogisticRegression(max_iter=999)

    encoded = {
        "owed": SimpleImputer(add_indicator=True),
        "debt": SimpleImputer(missing_values=-1),
        "trade": make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()),
        "area": one_hot(drop="first"),
        "evidence": one_hot(),
        "owner": one_hot(),
    }
    binned = {
        "ratio": preprocessing.KBinsDiscretizer(4),
        "job": preprocessing.OrdinalEncoder(),
        "evidence": one_hot(),
        "branch": preprocessing.TargetEncoder(shuffle=False),
    }
    dated = {
        "joined": make_pipeline(DateDomain(), DaysSinceYearTransformer(2010), scaler()),
        "income": "passthrough",
    }
    computed = ExpressionTransformer(
        "(50 if X[0] == -1 else X[0]) + (9 if X[1] in [48, 50] else 0) + (7 if X[1] % 2 == 0 else 0)"
    )
    ignoring = {name: one_hot(handle_unknown="ignore") for name in ("job", "branch", "area")}
    coded = {"debt": ContinuousDomain(missing_values=-1, missing_value_replacement=45)}
    native = ["job", "area", "owed"]
    typed = {
        "job": CategoricalDomain(dtype="category"),
        "area": CategoricalDomain(dtype="category"),
        "owed": "passthrough",
    }
    return {
        "xgboost_cuts": (numbers, repaid, XGBClassifier(**XGBOOST)),
        "xgboost_scaled": (numbers, repaid, scaler(), XGBClassifier(**XGBOOST)),
        "xgboost_float32": (numbers, repaid, scaler(), XGBClassifier(**XGBOOST)),
        "xgboost_code": (["debt", "evidence"], repaid, XGBClassifier(**XGBOOST, missing=-1)),
        "xgboost_blanks": (["owed", "owner", "ratio"], repaid, XGBClassifier(**XGBOOST)),
        "xgboost_native": (
            native, repaid, by_column(**typed).set_output(transform="pandas"),
            XGBClassifier(**XGBOOST, enable_categorical=True),
        ),
        "xgboost_grades": (numbers, grade, XGBClassifier(**XGBOOST)),
        "xgboost_price": (numbers, price, XGBRegressor(**XGBOOST)),
        "lightgbm_blanks": (["owed", "owner", "ratio"], words, LGBMClassifier(**LIGHTGBM)),
        "lightgbm_native": (
            native, repaid > 0, by_column(**typed).set_output(transform="pandas"),
            LGBMClassifier(**LIGHTGBM),
        ),
        "lightgbm_grades": (numbers, grade - 1, LGBMClassifier(**LIGHTGBM)),
        "lightgbm_price": (numbers, price, LGBMRegressor(**LIGHTGBM)),
        "tree_truths": (["owner", "income", "ratio"], repaid > 0, tree()),
        "tree_blanks": (["owed", "evidence"], repaid, tree()),
        "tree_dates": (list(dated), repaid, by_column(**dated), tree()),
        "tree_binned": (list(binned), repaid * 2 - 1, by_column(**binned), tree()),
        "tree_unseen": (list(ignoring), repaid, by_column(**ignoring), tree()),
        "forest": (["ratio", "branch"], words, ensemble.RandomForestClassifier(**SMALL)),
        "forest_floats": (numbers, repaid * 1.0, scaler(), ensemble.ExtraTreesClassifier(**SMALL)),
        "boosting_words": (numbers, words, ensemble.GradientBoostingClassifier(**SMALL)),
        "histogram": (["owed", "evidence"], repaid, ensemble.HistGradientBoostingClassifier(
            max_iter=3, max_depth=3, learning_rate=0.6
        )),
        "logistic_encoded": (list(encoded), repaid, by_column(**encoded), logistic()),
        "logistic_computed": (
            ["owed", "income"], repaid > 0,
            SimpleImputer(strategy="constant", fill_value=-1), computed, logistic(),
        ),
        "logistic_unseen": (list(ignoring), repaid, by_column(**ignoring), logistic()),
        "logistic_code": (list(coded), repaid * 1.0, by_column(**coded), logistic()),
        "logistic_grades": (numbers, grade.map({0: "low", 1: "fair", 2: "très bon"}), logistic()),
        "linear_price": (["owner", "income"], price, linear_model.LinearRegression()),
        "svm": (["evidence", "owner"], words, SVC()),
    }  # fmt: skip


def export(name, table, columns, label, *steps):
    """Write one file, with a few rows for verification, and return the model's own outputs."""
    x = table[columns]
    if name.endswith("float32"):
        x = x.astype("float32")
    model = sklearn2pmml.pipeline.PMMLPipeline([(str(i), step) for i, step in enumerate(steps)])
    # Some are fitted without one job and one branch, so that they then meet values that are new.
    seen = (table["job"] != "nurse") & (table["branch"] != 4) | (not name.endswith("unseen"))
    if name == "tree_blanks":
        model.configure(allow_missing=True)
    model.fit(x[seen], label[seen])
    if "joined" not in columns:
        model.verify(x[seen][:5], precision=1e-5, zeroThreshold=1e-5)
    path = FOLDER / f"{name}.pmml"
    sklearn2pmml.sklearn2pmml(model, str(path))
    path.write_text(re.sub(r"\t|<MiningBuildTask>[\s\S]*</MiningBuildTask>", "", path.read_text()))
    outputs = {name: np.ravel(model.predict(x))}
    if hasattr(steps[-1], "predict_proba"):
        outputs[f"{name} probability"] = model.predict_proba(x)[:, -1]
    return outputs


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    table, outputs = rows(), {}
    table.to_csv(FOLDER / "rows.csv", index=False)
    for name, recipe in models(table).items():
        outputs |= export(name, table, *recipe)
    pd.DataFrame(outputs).to_csv(FOLDER / "predictions.csv", index=False, float_format="%.6g")

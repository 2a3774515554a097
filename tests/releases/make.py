"""Writes the model files in this folder, each with its own library's predictions.

    python make.py xgboost lightgbm sklearn scorecardpy
    python make.py early_xgboost early_lightgbm

Run it in an environment that has the release to record. The files go in a folder that is named
for the library and its version. All models are fitted on `people.csv`, which is made up.
"""

import pickle
import sys
from itertools import cycle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

HERE = Path(__file__).parent
NUMBERS = ["income", "debt"]


def people():
    """`area` is 1, 2 or 3 and tracks `group`. `debt` is -1 where it is not known."""
    path = HERE / "people.csv"
    if not path.exists():
        random, rows = np.random.default_rng(0), 300
        in_b = random.random(rows) < 0.4
        marked = random.random(rows) < np.where(in_b, 0.85, 0.1)
        table = pd.DataFrame(
            {
                "income": random.normal(50, 10, rows).round(),
                "debt": np.where(random.random(rows) < 0.2, -1, random.integers(0, 40, rows)),
                "band": random.choice([30, 10, 20], rows),
                "branch": random.choice([0, 4, 7, 9], rows),
                "area": np.where(marked, 1, random.choice([2, 3], rows)),
                "job": random.choice(["clerk", "cook", "nurse"], rows),
                "group": np.where(in_b, "B", "A"),
            }
        )
        worth = (
            (table["income"] - 50) / 6
            - (table["debt"].replace(-1, 45) - 25) / 8
            + (table["band"] - 20) / 10
            + 1.5 * table["branch"].isin([4, 9])
            + (table["job"] == "cook")
            - 3 * marked
        )
        table["repaid"] = (worth + random.logistic(0, 0.5, rows) > -1).astype(int)
        table.to_csv(path, index=False)
    return pd.read_csv(path)


def xgboost_files(folder, table):
    import xgboost as xgb

    def fitted(x, y=table["repaid"], fit=None, **options):
        settings = {"n_estimators": 4, "max_depth": 3, "learning_rate": 0.6, "tree_method": "hist"}
        return xgb.XGBClassifier(**settings | options, random_state=0).fit(x, y, **fit or {})

    plain = table[["income", "area"]]
    typed = table[["income", "area", "job"]].astype({"area": "category", "job": "category"})
    noisy = table["repaid"] ^ (table.index % 4 == 0)
    held = {"eval_set": [(plain[200:], noisy[200:])], "verbose": False}
    early = {"n_estimators": 9, "learning_rate": 1, "early_stopping_rounds": 3}
    models = {
        "categories.json": (fitted(typed, enable_categorical=True), typed),
        "categories.ubj": (fitted(typed, enable_categorical=True), typed),
        "dart.json": (fitted(plain, booster="dart", rate_drop=0.5, one_drop=1), plain),
        "stopped.json": (fitted(plain[:200], noisy[:200], held, **early), plain),
        "missing.json": (fitted(table[NUMBERS], missing=-1), table[NUMBERS]),
    }
    for name, (model, _) in models.items():
        model.save_model(folder / name)
    models["dart.pkl"] = models["dart.json"]
    (folder / "dart.pkl").write_bytes(pickle.dumps(models["dart.pkl"][0]))
    return {name: model.predict_proba(x)[:, 1] for name, (model, x) in models.items()}


def lightgbm_files(folder, table):
    import lightgbm as lgb

    x = table[["income", "band", "branch", "job"]].astype(
        {"band": pd.CategoricalDtype([10, 20, 30], ordered=True), "job": "category"}
    )
    model = lgb.LGBMClassifier(
        n_estimators=5, num_leaves=8, learning_rate=0.6, min_child_samples=5, min_data_per_group=5
    )
    model.fit(x, table["repaid"], categorical_feature=["branch", "job"])
    model.booster_.save_model(folder / "ordered.txt")
    return {"ordered.txt": model.predict_proba(x)[:, 1]}


def early_xgboost_files(folder, table):
    """Before 1.7, with what every release has."""
    import xgboost as xgb

    rows = xgb.DMatrix(table[["income", "debt", "area"]].replace(-1, np.nan), table["repaid"])
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.6, "base_score": 0.4}
    booster = xgb.train(settings, rows, 4)
    booster.save_model(str(folder / "plain.json"))
    booster.save_model(str(folder / "binary.model"))
    return {"plain.json": booster.predict(rows)}


def early_lightgbm_files(folder, table):
    """Before 3.3, with what every release has."""
    import lightgbm as lgb

    x = table[["income", "debt", "area", "job"]].replace(-1, np.nan).astype({"job": "category"})
    settings = {"objective": "binary", "num_leaves": 8, "learning_rate": 0.6, "min_data": 5}
    booster = lgb.train(settings | {"min_data_per_group": 5}, lgb.Dataset(x, table["repaid"]), 5)
    booster.save_model(str(folder / "plain.txt"))
    return {"plain.txt": booster.predict(x)}


def scorecardpy_files(folder, table):
    import scorecardpy as sc
    from sklearn.linear_model import LogisticRegression

    rows = table[["income", "debt", "job", "repaid"]]
    rows = rows.assign(income=rows["income"].mask(rows.index % 11 == 0))
    bins = sc.woebin(rows, "repaid", special_values={"debt": [-1]}, no_cores=1)
    evidence = sc.woebin_ply(rows, bins, no_cores=1).drop(columns="repaid")
    card = sc.scorecard(bins, LogisticRegression().fit(evidence, rows["repaid"]), evidence.columns)
    pd.concat(card).to_csv(folder / "card.csv")
    return {"card.csv": sc.scorecard_ply(rows, card)["score"]}


def sklearn_files(folder, table):
    from sklearn import ensemble, linear_model, naive_bayes, preprocessing, svm, tree
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline

    few = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
    finals = {
        "logistic": linear_model.LogisticRegression(),
        "svm": svm.LinearSVC(),
        "bayes": naive_bayes.GaussianNB(),
        "tree": tree.DecisionTreeClassifier(max_depth=3, random_state=0),
        "forest": ensemble.RandomForestClassifier(**few),
        "extra": ensemble.ExtraTreesClassifier(**few),
        "boosting": ensemble.GradientBoostingClassifier(**few),
        "histogram": ensemble.HistGradientBoostingClassifier(max_iter=3, max_depth=3),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        "network": MLPClassifier((3,), solver="lbfgs", random_state=0),
        "sigmoid": CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        "isotonic": CalibratedClassifierCV(svm.LinearSVC(), method="isotonic", cv=2),
        "search": GridSearchCV(linear_model.LogisticRegression(), {"C": [0.1, 1]}, cv=2),
        "regression_boosting": ensemble.GradientBoostingRegressor(**few),
        "regression_histogram": ensemble.HistGradientBoostingRegressor(max_iter=3, max_depth=3),
        "regression_poisson": linear_model.PoissonRegressor(alpha=0.01),
        "regression_ridge": linear_model.Ridge(),
        "regression_linear": linear_model.LinearRegression(),
        "regression_forest": ensemble.RandomForestRegressor(**few),
    }
    steps = [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.OrdinalEncoder(),
        preprocessing.FunctionTransformer(),
    ]
    special = {
        "imputed": SimpleImputer(missing_values=-1),
        "target": preprocessing.TargetEncoder(random_state=0),
        "encoded": preprocessing.OneHotEncoder(),
        "columns": make_column_transformer(
            (preprocessing.OneHotEncoder(), ["area"]), remainder="passthrough"
        ),
    }
    finals |= {name: linear_model.LogisticRegression(max_iter=999) for name in special}
    x, outputs = table[[*NUMBERS, "area"]], {}
    for (name, final), step in zip(finals.items(), cycle(steps)):
        model = make_pipeline(special.get(name, step), final).fit(x, table["repaid"])
        joblib.dump(model, folder / f"{name}.joblib", compress=9)
        chances = hasattr(model, "predict_proba")
        outputs[f"{name}.joblib"] = model.predict_proba(x)[:, 1] if chances else model.predict(x)
    # The first rows are enough for so many models.
    return {name: values[:50] for name, values in outputs.items()}


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        library = kind.removeprefix("early_")
        folder = HERE / f"{library}-{__import__(library).__version__}"
        folder.mkdir(exist_ok=True)
        outputs = globals()[f"{kind}_files"](folder, people())
        pd.DataFrame(outputs).to_csv(folder / "predictions.csv", index=False, float_format="%.5g")

"""Audit and repair, beside each library's own prediction and TreeSHAP."""

import tempfile
from pathlib import Path

import lightgbm
import xgboost
from common import THREADS, adult, one_hot, peak_gigabytes, seconds, synthetic, synthetic_model
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proxylens

SHAP_ROWS = 4000
"""TreeSHAP is timed on this many rows and scaled, since its time is proportional to them."""


def timed(title, model, table, x, protected, shap=None, repeats=3):
    proxylens.audit(model, table[:3000], protected)
    audit = seconds(lambda: proxylens.audit(model, table, protected), repeats)
    memory = peak_gigabytes()
    predict = seconds(lambda: model.predict(x), repeats)
    explained = shap and seconds(lambda: shap(x[:SHAP_ROWS]), 1) * len(x) / SHAP_ROWS
    return {
        "Model and table": title,
        "audit": f"{audit:.1f} s",
        "predict": f"{predict:.2f} s",
        "audit ÷ predict": f"{audit / predict:.1f}",
        "TreeSHAP": f"{explained:,.0f} s" if shap else "-",
        "TreeSHAP ÷ audit": f"{explained / audit:.0f}" if shap else "-",
        "peak memory": f"{memory:.2f} GB",
    }


def lightgbm_case(rows):
    model, table = synthetic_model(), synthetic(rows)
    title = f"LightGBM, 300 trees of 31 leaves, 20 columns, {rows:,} rows"
    shap = lambda x: model.predict(x, pred_contrib=True)  # noqa: E731
    return timed(title, model, table, table.filter(like="x"), "group", shap, 2)


def xgboost_case(encoding):
    table, inputs, train = adult()
    final = xgboost.XGBClassifier(
        n_estimators=500, max_depth=6, enable_categorical=True, n_jobs=THREADS
    )
    model = (final if encoding == "native categories" else one_hot(final, table, inputs)).fit(
        train[inputs], train["label"]
    )

    def shap(x):
        matrix = xgboost.DMatrix(
            x if model is final else model[0].transform(x), enable_categorical=True
        )
        return final.get_booster().predict(matrix, pred_contribs=True)

    return timed(
        f"XGBoost, 500 trees of depth 6, Adult, {encoding}",
        model,
        table,
        table[inputs],
        "sex",
        shap,
        5,
    )


def forest():
    table, inputs, train = adult()
    trees = RandomForestClassifier(100, n_jobs=THREADS, random_state=0)
    return one_hot(trees, table, inputs).fit(train[inputs], train["label"]), table, inputs


def forest_case():
    model, table, inputs = forest()
    nodes = sum(tree.tree_.node_count for tree in model[-1].estimators_)
    return timed(
        f"Random forest, 100 full-depth trees ({nodes:,} nodes), Adult",
        model,
        table,
        table[inputs],
        "sex",
        repeats=2,
    )


def repair_case(kind):
    table, inputs, train = adult()
    test, fewer = (
        table[table["split"] == "test"],
        [n for n in inputs if n not in ("marital_status", "relationship")],
    )

    def fitted(names):
        boosted = lightgbm.LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=THREADS)
        forest = RandomForestClassifier(100, min_samples_leaf=5, n_jobs=THREADS, random_state=0)
        return {
            "LightGBM, native categories": boosted,
            "LightGBM, one-hot": one_hot(boosted, table, names),
            "XGBoost": xgboost.XGBClassifier(
                n_estimators=300, learning_rate=0.1, enable_categorical=True
            ),
            "Random forest": one_hot(forest, table, names),
            "Logistic regression": one_hot(
                make_pipeline(StandardScaler(), LogisticRegression()), table, names
            ),
        }[kind].fit(train[names], train["label"])

    model, options, results = fitted(inputs), {"epsilon": 0.05, "delta": 0.01}, []
    repair = seconds(
        lambda: results.append(proxylens.repair(model, train, "sex", label="label", **options)), 2
    )
    audit = seconds(lambda: proxylens.audit(model, train, "sex", **options))
    with tempfile.TemporaryDirectory() as folder:
        results[0].save(Path(folder) / "fixed.skops")
        left = len(proxylens.audit(Path(folder) / "fixed.skops", train, "sex", **options).witnesses)

    def scored(one, names=inputs):
        rates = test.assign(d=one.predict(test[names])).groupby("sex")["d"].mean()
        return (
            f"{one.score(test[names], test['label']):.4f} / {rates['Female'] / rates['Male']:.2f}"
        )

    return {
        "Model": kind,
        "original": scored(model),
        "repaired": scored(results[0].model),
        "retrained": scored(fitted(fewer), fewer),
        "witnesses left": left,
        "repair ÷ audit": f"{repair / audit:.1f}",
    }


SECTIONS = {
    "audit": [
        (lightgbm_case, 1_000_000),
        (lightgbm_case, 100_000),
        (xgboost_case, "native categories"),
        (xgboost_case, "one-hot"),
        (forest_case,),
    ],
    "repair": [
        (repair_case, kind)
        for kind in (
            "LightGBM, native categories",
            "LightGBM, one-hot",
            "XGBoost",
            "Random forest",
            "Logistic regression",
        )
    ],
}

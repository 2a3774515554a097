"""Writes ONNX exports of LightGBM and XGBoost models, each with the trained model's predictions.

    python make_onnx.py

Run it in an environment that has onnxmltools. The files go in a folder that is named for its version.
"""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

HERE = Path(__file__).parent
INPUTS = [("x", FloatTensorType([None, 3]))]


def people():
    """Tenths have no exact float, and XGBoost cuts on values that occur. `debt` has gaps."""
    table = pd.read_csv(HERE / "people.csv")
    return table.assign(
        income=table["income"] / 10, debt=table["debt"].replace(-1, np.nan), dock=table["area"] == 1
    )[["income", "debt", "dock", "group", "repaid"]]


def exports(table):
    """Each model's name, the trained model and its export."""
    x, repaid = table[["income", "debt", "dock"]].to_numpy(float), table["repaid"].to_numpy()
    tiers, amounts = repaid + (x[:, 0] > 5), repaid * 0.5 + x[:, 0] / 20
    light = {"n_estimators": 6, "num_leaves": 5, "learning_rate": 0.5, "verbose": -1}
    for name, kind, outcome, zipmap in [
        ("text", lightgbm.LGBMClassifier, np.where(repaid, "paid", "unpaid"), True),
        ("negative", lightgbm.LGBMClassifier, 2 * repaid - 1, False),
        ("three", lightgbm.LGBMClassifier, 10 * tiers - 10, False),
        ("amounts", lightgbm.LGBMRegressor, amounts, False),
    ]:
        model = kind(**light).fit(x, outcome)
        graph = onnxmltools.convert_lightgbm(model, name, INPUTS, zipmap=zipmap)
        yield f"lightgbm_{name}", model, graph
    for name, kind, outcome in [
        ("two", xgboost.XGBClassifier, repaid),
        ("three", xgboost.XGBClassifier, tiers),
        ("amounts", xgboost.XGBRegressor, amounts),
    ]:
        model = kind(n_estimators=6, max_depth=3).fit(x, outcome)
        yield f"xgboost_{name}", model, onnxmltools.convert_xgboost(model, name, INPUTS)
    model = xgboost.XGBClassifier(n_estimators=6, max_depth=3).fit(x, repaid)
    yield "xgboost_booster", model, onnxmltools.convert_xgboost(model.get_booster(), "b", INPUTS)


if __name__ == "__main__":
    folder, table = HERE / f"onnxmltools-{onnxmltools.__version__}", people()
    folder.mkdir(exist_ok=True)
    x = table[["income", "debt", "dock"]].to_numpy(float)
    for name, model, graph in exports(table):
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
        table[name] = model.predict(x).round(5) if "amounts" in name else model.predict(x)
        if len(getattr(model, "classes_", ())) == 2:
            table[f"{name}_chance"] = model.predict_proba(x)[:, 1].round(5)
    table.to_csv(folder / "predictions.csv", index=False)

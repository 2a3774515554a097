"""Models of other kinds and sizes, each beside the one that it should cost little more than."""

import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from common import THREADS
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import proxylens


@dataclass(frozen=True)
class Shape:
    """A model and a table. The defaults are the two-class trees that the others are set against."""

    kind: str = "trees"
    rows: int = 10_000
    columns: int = 20
    trees: int = 99
    classes: int = 2
    """None at all for a regression."""
    postcodes: int = 0
    groups: int = 2
    attributes: int = 1


def people(shape, seed=0):
    """The inputs, the attributes and a label. Each attribute leans on three columns of its own."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(shape.columns, shape.rows))
    groups = {}
    for number in range(shape.attributes):
        count = 2 if number else shape.groups
        shares = np.linspace(1.5, 1, count)
        group = random.choice(count, shape.rows, p=shares / shares.sum())
        x[3 * number : 3 * number + 3] += np.array([[1.2], [0.8], [0.4]]) * (group % 2)
        groups[f"group{number}"] = group
    weights = np.linspace(1.0, 0.2, shape.columns) * np.resize([1, -1], shape.columns)
    worth = weights @ x + x[3] * x[4] + np.sin(2 * x[5]) + random.logistic(size=shape.rows)
    inputs = pd.DataFrame({f"x{i}": column for i, column in enumerate(x)}, copy=False)
    if shape.postcodes:
        # Every postcode occurs, and each group mostly lives in a half of its own.
        half = np.where(random.random(shape.rows) < 0.8, groups["group0"] % 2, 0)
        code = random.integers(shape.postcodes // 2, size=shape.rows) * 2 + half
        code[: shape.postcodes] = np.arange(shape.postcodes)
        inputs["postcode"] = [f"P{one:05}" for one in code]
        worth += np.sin(code) - code % 2
    if shape.classes:
        worth = np.digitize(worth, np.quantile(worth, np.arange(1, shape.classes) / shape.classes))
    return inputs, groups, worth


def fitted(shape, inputs, label):
    if shape.kind == "rule":
        weights = np.linspace(1.0, 0.2, shape.columns) * np.resize([1, -1], shape.columns)
        terms = " + ".join(f"{w:.3f} * {name}" for w, name in zip(weights, inputs, strict=True))
        return proxylens.parse_rule(f"1 if {terms} > 0 else 0")
    if shape.kind == "network":
        model = make_pipeline(StandardScaler(), MLPClassifier((32,), max_iter=30, random_state=0))
    elif shape.kind == "logistic":
        encoder = OneHotEncoder(handle_unknown="ignore"), ["postcode"]
        steps = make_column_transformer(encoder, remainder="passthrough")
        model = make_pipeline(steps, LogisticRegression())
    else:
        kind = lightgbm.LGBMClassifier if shape.classes else lightgbm.LGBMRegressor
        rounds = shape.trees // (shape.classes if shape.classes > 2 else 1)
        model = kind(n_estimators=rounds, verbose=-1, n_jobs=THREADS)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(inputs, label)

"""Models of other kinds and sizes, each beside the one that it should cost little more than."""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from common import THREADS, peak_gigabytes, seconds
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import proxylens

TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class Shape:
    """A model and a table. The defaults are the two-class trees that the others are set against."""

    kind: str = "trees"
    rows: int = 10_000
    columns: int = 20
    trees: int = 99
    classes: int = 2
    """None at all for a regression."""
    objective: str | None = None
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
        x[(3 * number + np.arange(3)) % shape.columns] += np.array([[1.2], [0.8], [0.4]]) * (
            group % 2
        )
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
        label = np.exp(label / 4) if shape.objective else label
        model = kind(n_estimators=rounds, objective=shape.objective, verbose=-1, n_jobs=THREADS)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(inputs, label)


def prepared(shape):
    """Functions that audit a model of this shape, and that let it predict."""
    rows = max(shape.rows, shape.postcodes)
    inputs, groups, label = people(replace(shape, rows=rows))
    model = fitted(shape, inputs[:TRAINING_ROWS], label[:TRAINING_ROWS])
    table = pd.concat([inputs, pd.DataFrame(groups)], axis=1)
    if rows > shape.rows:
        table = table.sample(shape.rows, random_state=0)
    return lambda: proxylens.audit(model, table, list(groups)), lambda: model.predict(inputs)


def warm_up(shape):
    """So that no timing includes compiling or loading a kernel."""
    prepared(replace(shape, rows=10_000, columns=20, trees=99))[0]()


def scaled_case(title, shape, factor):
    """A model beside the two-class trees, and then with ten times as much of one factor."""
    (trees, _), (own, _) = prepared(Shape()), prepared(shape)
    # The first of each loads the kernels, and the best is taken.
    times = np.array([(seconds(trees, 1), seconds(own, 1)) for _ in range(4)]).min(axis=0)
    larger = replace(shape, **{factor: 10 * getattr(shape, factor)})
    tenfold = seconds(prepared(larger)[0], 2)
    return {
        "Case": title,
        "audit": f"{times[1]:.2f} s",
        "÷ two-class trees": f"{times[1] / times[0]:.1f}",
        "ten times the": factor,
        "takes": f"{tenfold:.1f} s",
        "÷ before": f"{tenfold / times[1]:.1f}",
        "peak memory": f"{peak_gigabytes():.2f} GB",
    }


def large_case(title, shape, repeats):
    warm_up(shape)
    audit, predict = prepared(shape)
    audited, memory = seconds(audit, repeats), peak_gigabytes()
    predicted = seconds(predict, repeats)
    return {
        "Case": title,
        "audit": f"{audited:.1f} s",
        "predict": f"{predicted:.1f} s",
        "audit ÷ predict": f"{audited / predicted:.2f}",
        "peak memory": f"{memory:.2f} GB",
    }


def start_case():
    """The command line on a tiny model, beside a process that only loads it and predicts."""
    shape = Shape(rows=1000, columns=6, trees=20)
    inputs, groups, label = people(shape)
    bare = (
        "import lightgbm, pandas; rows = pandas.read_csv('rows.csv').drop(columns='group0'); "
        "lightgbm.Booster(model_file='model.txt').predict(rows)"
    )
    audit = "-m", "proxylens", "audit", "model.txt", "rows.csv", "--protected", "group0"
    with tempfile.TemporaryDirectory() as folder:
        fitted(shape, inputs, label).booster_.save_model(Path(folder) / "model.txt")
        inputs.assign(**groups).to_csv(Path(folder) / "rows.csv", index=False)
        # Both get compiled Python files, as an installed package has them.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def run(arguments, status):
            command = [sys.executable, *arguments]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
            if done.returncode != status or done.stderr.startswith(b"Traceback"):
                raise RuntimeError(done.stderr.decode())

        both = lambda: run(audit, 1), lambda: run(("-c", bare), 0)
        times = np.array([[seconds(one, 1) for one in both] for _ in range(6)]).min(axis=0)
    return {
        "Case": "20 trees, 6 columns, 1,000 rows",
        "proxylens audit": f"{times[0]:.2f} s",
        "load and predict": f"{times[1]:.2f} s",
        "ratio": f"{times[0] / times[1]:.2f}",
    }


MILLION = Shape(rows=1_000_000, trees=300)
BANK = Shape(rows=500_000, columns=300, trees=1000, groups=7, attributes=3)
SECTIONS = {
    "models": [
        (scaled_case, "Two-class trees", Shape(), "columns"),
        (scaled_case, "Two-class trees", Shape(), "groups"),
        (scaled_case, "Two-class trees", Shape(), "attributes"),
        (scaled_case, "Regression", Shape(classes=0), "columns"),
        (scaled_case, "Gamma regression", Shape(classes=0, objective="gamma"), "trees"),
        (scaled_case, "Three classes", Shape(classes=3), "classes"),
        (
            scaled_case,
            "Logistic, 4,000 postcodes",
            Shape("logistic", postcodes=4000),
            "postcodes",
        ),
        (scaled_case, "Network, 20 columns", Shape("network"), "columns"),
        (scaled_case, "Network, 40 columns", Shape("network", columns=40), "columns"),
        (scaled_case, "Rule, 20 terms", Shape("rule"), "columns"),
        (scaled_case, "Four attributes", Shape(attributes=4), "groups"),
    ],
    "large": [
        (large_case, "Regression, 1,000,000 rows", replace(MILLION, classes=0), 2),
        (
            large_case,
            "Gamma, 1,000,000 rows",
            replace(MILLION, classes=0, objective="gamma"),
            1,
        ),
        (large_case, "A bank's model", BANK, 1),
    ],
    "start": [(start_case,)],
}

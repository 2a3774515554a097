"""The costliest kinds of work, each as a ratio to what it should cost little more than."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
from audits import forest
from common import THREADS, adult, seconds
from shapes import Shape, fitted, people, prepared

import proxylens

WIDE = Shape(columns=80)


def ratio(work, taken, beside, other, unit="s"):
    digits = 2 if unit == "s" else 0
    return {
        "Work": work,
        "takes": f"{taken:,.{digits}f} {unit}",
        "beside": beside,
        "which takes": f"{other:,.{digits}f} {unit}",
        "ratio": f"{taken / other:.1f}",
    }


def best_of(repeats, *works):
    """The least time of each. They take turns, so that a slow spell of the machine hits all."""
    return np.array([[seconds(work, 1) for work in works] for _ in range(repeats)]).min(axis=0)


class Metered:
    """A black box that counts the rows it scores, and the processor time that they take."""

    def __init__(self, predict):
        self._predict, self.rows, self.seconds = predict, 0, 0.0

    def __call__(self, frame):
        began = time.thread_time()
        given = self._predict(frame)
        self.rows += len(frame)
        self.seconds += time.thread_time() - began
        return given


def adult_model():
    table, inputs, train = adult()
    model = lightgbm.LGBMClassifier(n_estimators=150, verbose=-1, n_jobs=THREADS)
    return model.fit(train[inputs], train["label"]), table, train


def first_audit_case(title):
    """The command line with no kernel compiled, and then again."""
    if title == "Adult":
        (model, table, _), protected = adult_model(), "sex"
    else:
        inputs, groups, label = people(Shape())
        model, table, protected = fitted(Shape(), inputs, label), inputs.assign(**groups), "group0"
    audit = "-m", "proxylens", "audit", "model.txt", "rows.csv", "--protected", protected
    with tempfile.TemporaryDirectory() as folder:
        model.booster_.save_model(Path(folder) / "model.txt")
        table.to_csv(Path(folder) / "rows.csv", index=False)

        def run(cache):
            env = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{cache}"}
            # pip compiles the Python files as it installs them.
            env |= {"PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, *audit]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
            if done.returncode != 1 or b"Traceback" in done.stderr:
                raise RuntimeError(done.stderr.decode())

        caches = iter([0, 0, 1, 1])
        first, second = best_of(2, *[lambda: run(next(caches))] * 2)
    return ratio(f"The first audit after an install, {title}", first, "the second", second)


def wide_box(trees=100, gives="decisions"):
    inputs, groups, label = people(WIDE)
    model = lightgbm.LGBMClassifier(n_estimators=trees, verbose=-1, n_jobs=1).fit(inputs, label)
    ways = {"decisions": model.predict, "probabilities": model.booster_.predict}
    return Metered(ways[gives]), inputs, groups, label


def black_box_case(gives):
    box, inputs, groups, _ = wide_box(gives=gives)
    proxylens.audit(box, inputs.assign(**groups), "group0", features=list(inputs))
    work = f"The audit of a black box with 80 columns that gives {gives}"
    return ratio(work, box.rows, "rows times columns", inputs.size, "rows")


def influence_case():
    """The model is a quick one, since a slow one would hide all else."""
    box, inputs, _, label = wide_box(trees=20)
    table, began = inputs.assign(label=label), time.process_time()
    proxylens.indirect_influence(box, table, "label", features=list(inputs))
    taken = time.process_time() - began
    return ratio(
        "`influence` with 80 columns, in processor time", taken, "its predictions", box.seconds
    )


def forest_case():
    model, table, inputs = forest()
    proxylens.audit(model, table[:3000], "sex")
    audit, predict = (
        seconds(lambda: proxylens.audit(model, table, "sex"), 2),
        seconds(lambda: model.predict(table[inputs])),
    )
    return ratio("The audit of a full-depth forest on Adult", audit, "its `predict`", predict)


def alternatives_case():
    model, _, train = adult_model()
    given = {"model": model, "data": train, "protected": "sex", "favorable": 1, "label": "label"}
    search, audit = best_of(
        2, lambda: proxylens.alternatives(**given), lambda: proxylens.audit(**given)
    )
    return ratio("`alternatives` on Adult", search, "an audit with a label", audit)


def catboost_rows():
    import catboost

    table, inputs, _ = adult()
    text = [name for name in inputs if table[name].dtype == "category"]
    table = table[:3000].astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, "?"))
    model = catboost.CatBoostClassifier(cat_features=text, silent=True, allow_writing_files=False)
    return model.fit(table[inputs], table["label"]), table


def catboost_case():
    model, table = catboost_rows()
    audit = seconds(lambda: proxylens.audit(model, table, "sex"), 2)
    repair = seconds(lambda: proxylens.repair(model, table, "sex"), 1)
    return ratio("The repair of CatBoost's default model", repair, "its audit", audit)


def attributes_case(rows):
    """Each attribute has three proxies of its own, and each pair of them is searched too."""
    four, one = best_of(
        3, prepared(Shape(rows=rows, attributes=4))[0], prepared(Shape(rows=rows))[0]
    )
    return ratio(f"An audit for four attributes, {rows:,} rows", four, "that for one", one)


SECTIONS = {
    "costs": [
        (first_audit_case, "Adult"),
        (first_audit_case, "10,000 rows"),
        (black_box_case, "decisions"),
        (black_box_case, "probabilities"),
        (influence_case,),
        (forest_case,),
        (alternatives_case,),
        (catboost_case,),
        (attributes_case, 10_000),
        (attributes_case, 100_000),
    ]
}

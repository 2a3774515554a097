"""Whether a repair does as well, on fresh rows, as training again without the same columns.

python benchmarks/repair_trials.py [--seeds 0 1 ...] [--cases NAME ...] [--families NAME ...]

Each model is repaired from its training rows and from other rows. The yardstick is always trained
by the library itself, on all the training rows.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import adult, data_file
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from planted import CASES, FAMILIES, fitted, inputs
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import d2_tweedie_score, roc_auc_score
from sklearn.neural_network import MLPRegressor

from proxylens import repair

NEAR_AUC, NEAR_DEVIANCE, NEAR_LEVEL = 0.003, 0.01, 0.05
PLANTED = [name for name, case in CASES.items() if not case.offsetting]
AGE_IS_PERMITTED = """[[accept]]
columns = ["ageph"]
protected = "ageph < 26"
direct = true
reason = "A lawful rating factor."
"""


class Study(NamedTuple):
    """Each table has the label `y`, and the `group` by which actual is set against expected."""

    training: pd.DataFrame
    other: pd.DataFrame
    fresh: pd.DataFrame
    columns: list[str]
    options: dict
    policy: str = ""


def split(table, seed, training, other):
    table = table.sample(frac=1, random_state=seed)
    return table[:training], table[training : training + other], table[training + other :]


def planted_study(name, seed):
    case = CASES[name]
    tables = [case.draw(3 * seed + i, rows) for i, rows in enumerate([12_000, case.rows, 40_000])]
    protected = case.protected if isinstance(case.protected, str) else list(case.protected)
    options = {"protected": protected, "favorable": case.favorable}
    return Study(*tables, list(inputs(tables[0])), options)


def adult_study(seed):
    table, columns, _ = adult()
    table = table.assign(y=table["label"], group=table["sex"])
    return Study(*split(table, seed, 20_000, 10_000), columns, {"protected": "sex", "favorable": 1})


def compas_study(seed):
    table = pd.read_csv(data_file("compas_two_year.csv"), dtype={"c_charge_degree": "category"})
    table = table[table["race"].isin(["African-American", "Caucasian"])]
    table = table.assign(y=table["two_year_recid"], group=table["race"])
    columns = ["age", "c_charge_degree", *table.filter(like="_count")]
    return Study(*split(table, seed, 2_500, 1_250), columns, {"protected": "race", "favorable": 0})


def motor_study(seed):
    kinds = dict.fromkeys(["coverage", "fuel", "use"], "category")
    table = pd.read_csv(data_file("belgian_motor.csv.gz"), dtype=kinds)
    table = table.assign(y=table["nclaims"], group=table["ageph"] < 26)
    columns = [*kinds, "ageph", "bm", "power", "agec", "fleet", "long", "lat"]
    options = {"protected": "ageph < 26", "favorable": "low"}
    return Study(*split(table, seed, 50_000, 30_000), columns, options, AGE_IS_PERMITTED)


REAL = {"adult": adult_study, "compas": compas_study, "motor": motor_study}


def trained(family, table, columns, seed):
    """A claim frequency if the table has an exposure, and else one of the planted cases' models."""
    if not columns:
        return DummyClassifier().fit(table[columns], table["y"])
    if "expo" not in table:
        return fitted(family, table[columns], table["y"], seed, table["y"].nunique() > 2)
    rates, weights = table["y"] / table["expo"], table["expo"]
    if family == "lightgbm":
        trees = {"n_estimators": 150, "num_leaves": 12, "min_child_samples": 300}
        model = LGBMRegressor(
            objective="poisson", learning_rate=0.05, verbose=-1, n_jobs=1, **trees
        )
        return model.fit(table[columns], rates, sample_weight=weights)
    forest = {"min_samples_leaf": 200, "max_depth": 10, "max_features": 0.5}
    network = {"hidden_layer_sizes": (24,), "learning_rate_init": 0.003, "batch_size": 1000}
    final = {
        "forest": RandomForestRegressor(40, random_state=seed, **forest),
        "linear": PoissonRegressor(alpha=1e-5, max_iter=300),
        "network": MLPRegressor("poisson", max_iter=30, random_state=seed, **network),
    }[family]
    model = fitted("linear", table[columns], rates, seed, True)
    model.steps[-1] = ("final", final)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(table[columns], rates, final__sample_weight=weights)


def output(model, x):
    return model.predict_proba(x)[:, 1] if hasattr(model, "predict_proba") else model.predict(x)


def judged(model, table, columns):
    """The AUC or the explained deviance, and how far each group's actual over expected is from 1."""
    given, years = output(model, table[columns]), table.get("expo", pd.Series(1.0, table.index))
    actual, expected = (x.groupby(table["group"]).sum() for x in (table["y"], given * years))
    if hasattr(model, "predict_proba"):
        return roc_auc_score(table["y"], given), abs(actual / expected - 1)
    power = int("expo" in table)
    fit = d2_tweedie_score(table["y"] / years, given.clip(1e-3), sample_weight=years, power=power)
    return fit, abs(actual / expected - 1)


def ignored(model, x):
    """The columns whose values make no difference to the model."""
    given = output(model, x)
    return [
        name
        for name in x
        if np.allclose(given, output(model, x.assign(**{name: x[name].array[::-1]})), 1e-12, 0)
    ]


def trials(name, family, seed):
    study = REAL[name](seed) if name in REAL else planted_study(name, seed)
    model = trained(family, study.training, study.columns, seed)
    options, rows, yardsticks = study.options | {"label": "y", "max_loss": 1}, [], {}
    if "expo" in study.training and family != "forest":
        options["exposure"] = "expo"
    for source in ("training", "other"):
        with tempfile.TemporaryDirectory() as folder:
            (policy := Path(folder) / "policy.toml").write_text(study.policy)
            fixed = repair(model, getattr(study, source), policy=policy, **options)
        gone = ignored(fixed.model, study.fresh[study.columns][:3000])
        # A user who trains again has no way to drop less than a whole column.
        pieces = fixed.edits[~fixed.edits["description"].map(str).str.startswith("Removed all")]
        gone = {*gone}.union(*pieces["columns"])
        kept = [column for column in study.columns if column not in gone]
        if tuple(kept) not in yardsticks:
            again = trained(family, study.training, kept, seed) if gone else model
            yardsticks[tuple(kept)] = judged(again, study.fresh, kept)
        (fit, level), (goal, goal_level) = (
            judged(fixed.model, study.fresh, study.columns),
            yardsticks[tuple(kept)],
        )
        ranks = hasattr(model, "predict_proba")
        change, worse = fit - goal if ranks else fit / goal - 1, (level - goal_level).max()
        near = change >= -(NEAR_AUC if ranks else NEAR_DEVIANCE) and worse <= NEAR_LEVEL
        run = {"case": name, "family": family, "seed": seed, "rows": source}
        figures = {
            "edits": len(fixed.edits),
            "gone": len(gone),
            "pieces": len(pieces),
            "innocent": len(gone - {*CASES[name].planted}) if name in CASES else None,
            "fit": round(change, 4),
            "level": round(worse, 3),
        }
        rows.append(run | figures | {"near": near})
        print(*rows[-1].values(), flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--cases", nargs="+", default=[*REAL, *PLANTED], choices=[*REAL, *CASES])
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    work = (
        delayed(trials)(name, family, seed)
        for seed in options.seeds
        for name in options.cases
        for family in options.families
    )
    runs = pd.DataFrame([row for rows in Parallel(options.jobs)(work) for row in rows])
    data = runs["case"].where(runs["case"].isin(list(REAL)), "planted")
    print(runs["near"].groupby([data, runs["family"]]).agg(["sum", "count"]).to_string())
    print(f"\nThe others, beside the retrained model:\n{runs[~runs['near']].to_string()}")


if __name__ == "__main__":
    main()

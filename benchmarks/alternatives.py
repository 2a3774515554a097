"""The search for alternatives, beside fairlearn's GridSearch and dropping columns and retraining.

All models approve the same share as the original. Figures are on rows that nothing was trained on,
and that the search never saw. The section `verdicts` counts wrong vetoes and wrong successes.
"""

import os
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from common import THREADS, adult
from fairlearn.reductions import DemographicParity, GridSearch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import proxylens

RATIOS = {"Adult": (0.65, 0.8), "COMPAS": (0.8,)}
COMPAS_INPUTS = ["age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]


def tables(name):
    """The training and test rows, the inputs and the attribute. The label 1 is the favorable one."""
    if name == "Adult":
        table, inputs, train = adult()
        return train, table[table["split"] == "test"], inputs, "sex"
    table = pd.read_csv(Path(os.environ["PROXYLENS_DATA"]) / "compas_two_year.csv")
    table = table[table["race"].isin(["African-American", "Caucasian"])]
    table = table.assign(label=1 - table["two_year_recid"]).sample(frac=1, random_state=0)
    return table[:4000], table[4000:], COMPAS_INPUTS, "race"


def case(name):
    train, test, inputs, protected = tables(name)
    trees = {"Adult": {"n_estimators": 150}, "COMPAS": {"n_estimators": 60, "num_leaves": 8}}[name]
    learner = lambda: lightgbm.LGBMClassifier(verbose=-1, n_jobs=THREADS, **trees)  # noqa: E731
    model = learner().fit(train[inputs], train["label"])
    volume, groups = model.predict(train[inputs]).mean(), train[protected].astype(str)
    rates = pd.Series(model.predict(train[inputs])).groupby(groups.array).mean()
    worse, better = rates.idxmin(), rates.idxmax()

    def cut(one):
        return np.quantile(one.predict_proba(train[one.feature_name_])[:, 1], 1 - volume)

    def figures(one, rows=test):
        chances = one.predict_proba(rows[one.feature_name_])[:, 1]
        own = pd.Series(chances >= cut(one)).groupby(rows[protected].astype(str).array).mean()
        return own[worse] / own[better], roc_auc_score(rows["label"], chances)

    def favored(one):
        """The findings of its audit that help the worse-off group."""
        found = proxylens.audit(one, train, protected, favorable=1, threshold=cut(one)).findings
        return set(found.loc[found["helps"] == worse, "columns"])

    def line(method, goal, candidates, seconds, compensates=None):
        """The best that reaches the goal on the test rows, or else the nearest."""
        scored = [(*figures(one), one) for one in candidates]
        reaching = [one for one in scored if one[0] >= goal]
        ratio, auc, best = (
            max(reaching, key=lambda one: one[1])
            if reaching
            else max(scored, key=lambda one: one[0])
        )
        compensates = bool(favored(best) - favored(model)) if compensates is None else compensates
        return {
            "Data": name,
            "Method": method,
            "goal": goal or "",
            "ratio in training": f"{figures(best, train)[0]:.2f}",
            "ratio": f"{ratio:.2f}",
            "AUC": f"{auc:.3f}",
            "compensates": "yes" if compensates else "no",
            "time ÷ audit": f"{seconds / audit_seconds:.0f}" if seconds else "",
        }

    def timed(work):
        started = time.process_time()
        return work(), time.process_time() - started

    def grid():
        search = GridSearch(learner(), DemographicParity(), grid_size=15, grid_limit=1.0)
        search.fit(train[inputs], train["label"], sensitive_features=groups)
        return [one for one in search.predictors_ if hasattr(one, "feature_name_")]

    def dropping():
        order = audited.gap.sort_values("share", ascending=False)["column"].tolist()
        kept = (
            [one for one in inputs if one not in order[:count]]
            for count in range(1, len(order) * 2 // 3)
        )
        return [learner().fit(train[names], train["label"]) for names in kept]

    proxylens.repair(model, train[:2000], protected)
    audited, audit_seconds = timed(
        lambda: proxylens.audit(model, train, protected, favorable=1, label="label")
    )
    others = {"fairlearn `GridSearch`": timed(grid), "Drop columns and retrain": timed(dropping)}
    lines = [line("Original", 0, [model], 0, False)]
    for goal in RATIOS[name]:
        options = {"favorable": 1, "label": "label", "ratio": goal, "max_auc_loss": 0.1}
        search, seconds = timed(lambda: proxylens.alternatives(model, train, protected, **options))  # noqa: B023
        for title, own in ((f"Chosen (`{search.chosen}`)", search.chosen), ("`refit`", "refit")):
            taken = search.at(own)
            compensates = taken.table.set_index("name")["compensates"][own]
            lines.append(line(title, goal, [taken.model], seconds, compensates))
        lines += [line(method, goal, *found) for method, found in others.items()]
    return lines


def lender(seed, rows=2500):
    """`area` is the planted proxy for group B. `savings` is a real predictor that favors B a little."""
    random = np.random.default_rng(seed)
    in_b = random.random(rows) < 0.35
    shifts = {"income": -0.15, "debt": 0, "savings": 0.15, "area": 1.6}
    table = pd.DataFrame({name: random.normal(shift * in_b) for name, shift in shifts.items()})
    merit = table["income"] - 0.7 * table["debt"] + 0.6 * table["savings"] - 1.5 * in_b + 0.8
    label = (merit + random.logistic(size=rows) > 0) * 1
    return table.round(2).assign(group=np.where(in_b, "B", "A"), label=label), list(shifts)


def lowest_ratio(model, table, inputs):
    rates = pd.Series(model.predict(table[inputs])).groupby(table["group"]).mean()
    return rates.min() / rates.max()


def verdicts(runs=50):
    """Each run has a linear or a boosted model. Some have a small group, or name B as the reference.

    The search exempts its own removals from the test for compensation, so the model that was trained
    without the proxy is also entered as a challenger, which is not exempt.
    """
    vetoed = challenger_vetoed = reached = wrong = 0
    fresh = []
    for seed in range(runs):
        table, inputs = lender(seed)
        learner = LogisticRegression
        if seed % 2:
            learner = partial(
                lightgbm.LGBMClassifier, n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1
            )
        if has_small_group := seed % 5 == 0:
            table.loc[:59, "group"] = "C"
            table.loc[:59, "debt"] += 2.5
        model, plain = (
            learner().fit(table[names], table["label"]) for names in (inputs, inputs[:-1])
        )
        search = proxylens.alternatives(
            model,
            table,
            "group",
            label="label",
            favorable=1,
            max_auc_loss=0.1,
            reference="B" if seed % 5 == 1 else None,
            challengers={"plain": plain},
        )
        rows = search.table.set_index("name")
        is_vetoed = rows["compensates"] | rows["harms"]
        vetoed += is_vetoed[rows.index.isin(["repair", "retrain"])].any()
        challenger_vetoed += is_vetoed["plain"]
        if search.verdict == "reached":
            names = inputs[:-1] if search.chosen == "plain" else inputs
            reached += 1
            wrong += lowest_ratio(search.model, table, names) < 0.8
            if not has_small_group:
                fresh.append(lowest_ratio(search.model, lender(runs + seed, 50_000)[0], names))
    return {
        "Runs": runs,
        "Removal vetoed": vetoed,
        "The same, as a challenger": challenger_vetoed,
        "Reached": reached,
        "Of those, a group under 0.8 in the table": wrong,
        "Ratio on fresh rows: least, median, most": ", ".join(
            f"{ratio:.2f}" for ratio in np.quantile(fresh, [0, 0.5, 1])
        ),
    }


SECTIONS = {"alternatives": [(case, "Adult"), (case, "COMPAS")], "verdicts": [(verdicts,)]}

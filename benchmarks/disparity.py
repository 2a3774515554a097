"""Impact, data repair and indirect influence beside other tools, and the seeded simulations."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import adult, one_hot, peak_gigabytes, seconds

import proxylens


def compared(task, ours, other, theirs, scaled):
    return {
        "Task": task,
        "proxylens": f"{ours:.3g} s",
        "other tool": other,
        "its time": f"{theirs:,.0f} s",
        "scaled from": scaled,
        "ratio": f"{theirs / ours:,.0f}",
    }


def impact_case():
    from fairlearn.metrics import MetricFrame, selection_rate

    table = adult()[0]
    ours = seconds(lambda: proxylens.impact(table, "income", ">50K", "sex"), 5)
    given = {"y_true": table["label"], "y_pred": table["label"], "sensitive_features": table["sex"]}
    theirs = seconds(
        lambda: MetricFrame(
            metrics=selection_rate, n_boot=50, ci_quantiles=[0.025, 0.975], **given
        ),
        1,
    )
    return compared(
        "Rates with intervals, Adult by sex",
        ours,
        "fairlearn, 1,000 bootstraps",
        theirs * 20,
        "50 bootstraps",
    )


def data_case():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 1_000_000)
    table = pd.DataFrame(
        {f"x{i}": random.normal(0.3 * i * group, 1) for i in range(5)} | {"g": group}
    )
    ours = seconds(lambda: proxylens.DisparateImpactRemover("g").fit_transform(table))
    memory = peak_gigabytes()

    from aif360.algorithms.preprocessing import DisparateImpactRemover
    from aif360.datasets import BinaryLabelDataset

    dataset = BinaryLabelDataset(
        df=table.assign(y=group), label_names=["y"], protected_attribute_names=["g"]
    )
    theirs = seconds(lambda: DisparateImpactRemover(1.0, "g").fit_transform(dataset), 1)
    row = compared("Full repair, 1,000,000 rows by 5 columns", ours, "AIF360", theirs, "not scaled")
    return row | {"our peak memory": f"{memory * 1000:.0f} MB"}


def influence_case():
    from BlackBoxAuditing.repairers.GeneralRepairer import Repairer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table, inputs, train = adult()
    inputs = [*inputs, "sex"]
    model = one_hot(make_pipeline(StandardScaler(), LogisticRegression()), table, inputs).fit(
        train[inputs], train["label"]
    )
    test = table[table["split"] == "test"][[*inputs, "label"]]
    ours = seconds(lambda: proxylens.indirect_influence(model, test, "label", levels=10), 2)

    # Its audit makes one such repair for each feature and level, from all rows, and then predicts.
    def listed(frame):
        return frame[inputs].astype(object).fillna("?").to_numpy().tolist()

    everyone, rows = listed(table), listed(test)
    theirs = sum(
        seconds(lambda i=i: Repairer(everyone, i, 0.5, False).repair(rows), 1)
        for i in range(len(inputs))
    )
    task = f"Indirect influence, Adult, {len(inputs)} columns at 10 levels"
    return compared(
        task, ours, "BlackBoxAuditing", theirs * 10, "its repairs at one level, without predicting"
    )


def coverage_case(rates):
    alike = len(set(rates)) == 1
    row = {"True rates": f"{len(rates)} of {rates[0]}" if alike else ", ".join(map(str, rates))}
    random = np.random.default_rng(0)
    for size in (20, 50, 200, 2000, 20_000):
        covered, found = [], []
        for _ in range(1000 if len(rates) == 2 else 300):
            selected = random.binomial(size, rates)
            table = pd.DataFrame(
                {
                    "g": [*range(len(rates))] * 2,
                    "d": np.repeat([1, 0], len(rates)),
                    "n": [*selected, *(size - selected)],
                }
            )
            result = proxylens.impact(table, "d", 1, "g", counts="n")
            found.append(result.verdict == "found")
            for one in result.table.dropna(subset="ratio").itertuples():
                if one.group != one.reference:
                    covered.append(
                        one.ratio_low <= rates[one.group] / rates[one.reference] <= one.ratio_high
                    )
        row[f"{size:,} a group"] = f"{np.mean(covered):.1%} / {np.mean(found):.1%}"
    return row


def certificate_case(pattern):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    from simulations import decisions

    verdicts = [
        proxylens.certify(decisions(pattern, seed), "d", 1, "g").verdict for seed in range(100)
    ]
    return {"Pattern": pattern} | {
        name: verdicts.count(name) for name in ("none_found", "inconclusive", "found")
    }


SECTIONS = {
    "impact": [(impact_case,)],
    "data": [(data_case,)],
    "influence": [(influence_case,)],
    "coverage": [
        (coverage_case, rates)
        for rates in (
            [0.3, 0.4],
            [0.2, 0.25, 0.3, 0.3, 0.35, 0.35],
            *([0.2] * groups for groups in (2, 6, 40)),
        )
    ],
    "certificates": [
        (certificate_case, name) for name in ("xor", "parity", "threshold", "no difference")
    ],
}

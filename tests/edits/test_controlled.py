"""Only the part of a gap that the outcomes do not bear out is taken out."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from proxylens.edits.controlled import controlled
from proxylens.edits.goal import Goal
from proxylens.options import RepairCall
from proxylens.proxies.auditor import open_auditor

INPUTS = ["income", "savings", "club"]


def lender(seed, rows, penalty=1.5):
    """`savings` and `club` both track the group. Only `savings` counts within it."""
    random = np.random.default_rng(seed)
    group = 1 * (random.random(rows) < 0.4)
    table = pd.DataFrame(
        random.normal(size=(rows, 3)) + np.outer(group, [0, -0.8, 1.5]), columns=INPUTS
    )
    worth = 0.5 + table["income"] + table["savings"] - penalty * group + random.logistic(size=rows)
    return table.assign(group=group, worth=worth, repaid=1 * (worth > 0))


def made(model, table, label, favorable):
    call = RepairCall(model=model, data=table, protected="group", favorable=favorable, label=label)
    with open_auditor(call) as auditor:
        original = auditor.examine(auditor.original)
        return controlled(original, Goal.of(original.context, auditor.labels, 0), auditor.labels)


MODELS = {
    "logistic": (LogisticRegression(), "repaid", 1),
    "lightgbm": (
        lgb.LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1),
        "repaid",
        0,
    ),
    "forest": (RandomForestClassifier(15, min_samples_leaf=40, random_state=0), "repaid", 1),
    "regression": (LinearRegression(), "worth", "low"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_stand_in_loses_its_effect_and_a_real_predictor_keeps_most(name):
    (model, label, favorable), table, fresh = MODELS[name], lender(0, 6000), lender(1, 4000)
    model.fit(table[INPUTS], table[label])
    program = made(model, table, label, favorable)

    def effect(output, column):
        return (
            output(fresh[INPUTS].assign(**{column: fresh[column] + 1})) - output(fresh[INPUTS])
        ).mean()

    def before(rows):
        return model.predict(rows) if name == "regression" else model.predict_proba(rows)[:, 1]

    def after(rows):
        return program.head.shown(program.run(rows).raw)

    assert abs(effect(after, "club")) < 0.35 * abs(effect(before, "club"))
    assert effect(after, "savings") > 0.75 * effect(before, "savings")
    if name in ("logistic", "regression"):
        assert program.body.weights[0] == np.ravel(model.coef_)[0]


def test_a_model_whose_gaps_are_all_borne_out_is_left_alone():
    table = lender(0, 6000, penalty=0)
    model = LogisticRegression().fit(table[INPUTS[:2]], table["repaid"])
    assert made(model, table, "repaid", 1) is None

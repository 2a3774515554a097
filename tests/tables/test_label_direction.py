"""A label is read the way that it runs, and one that runs against the model stops the command."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.svm import LinearSVC
from streaming import write_parts

from proxylens import (
    InputError,
    alternatives,
    audit,
    impact,
    indirect_influence,
    parse_rule,
    repair,
)
from proxylens.measures.labels import runs_against

INPUTS = ["income", "area"]
RULE = "1 if income - area > 0 else 0"


@cache
def loans(seed=0, rows=1200):
    random = np.random.default_rng(seed)
    group, income = random.choice(["a", "b"], rows), random.normal(size=rows).round(2)
    area = (random.normal(size=rows) / 2 + (group == "b") - 0.5).round(2)
    merit = 2 * income - area + random.normal(size=rows)
    table = pd.DataFrame({"group": group, "income": income, "area": area, "merit": merit})
    return table.assign(
        repaid=(merit > 0) * 1,
        defaulted=(merit <= 0) * 1,
        status=np.where(merit > 0, "repaid", "defaulted"),
        loss=-merit,
        grade=np.digitize(merit, [-1, 1]),
        approved=(income > area) * 1,
        w=random.integers(1, 4, rows),
    )


def fitted(kind=LogisticRegression, label="repaid"):
    return kind().fit(loans()[INPUTS], loans()[label])


MODELS = {
    "probabilities": lambda: (fitted(), {"favorable": 1}),
    "margins": lambda: (fitted(LinearSVC), {"favorable": 1}),
    "words": lambda: (fitted(label="status"), {"favorable": "repaid"}),
    "rule": lambda: (parse_rule(RULE), {"favorable": 1}),
    "decisions": lambda: (
        lambda x: (x["income"] > x["area"]) * 1,
        {"favorable": 1, "features": INPUTS},
    ),
    "regression": lambda: (fitted(LinearRegression), {"favorable": "high"}),
    "cut regression": lambda: (fitted(LinearRegression), {"favorable": 1, "threshold": 0.5}),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_coding_of_a_label_gives_the_same_audit(name):
    model, options = MODELS[name]()
    plain = audit(
        model, loans(), "group", label="status" if name == "words" else "repaid", **options
    )
    assert plain.gap["worth"].max() > 0.1
    for label, good in (("defaulted", 0), ("status", "Repaid")):
        turned = audit(model, loans(), "group", label=label, label_favorable=good, **options)
        pd.testing.assert_frame_equal(turned.gap, plain.gap)
        pd.testing.assert_frame_equal(turned.means, plain.means)
    if name != "words":
        with pytest.raises(InputError, match=r"runs against.*--label-favorable"):
            audit(model, loans(), "group", label="defaulted", **options)
    stated = audit(model, loans(), "group", label="defaulted", label_favorable=1, **options)
    assert any("runs against" in note for note in stated.notes)


@pytest.mark.parametrize("command", [repair, alternatives])
def test_edits_follow_the_policys_direction_and_never_a_reversed_label(command, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[review]\nfavorable = 1\nlabel = "defaulted"\nlabel_favorable = 0\nweights = "w"'
    )
    options = {"protected": "group", "test": loans(1), "policy": policy}
    turned = command(fitted(), loans(), **options).model
    assert turned.coef_[0, 0] > 1
    np.testing.assert_allclose(
        turned.coef_, command(fitted(), loans(), label="repaid", **options).model.coef_
    )
    with pytest.raises(InputError, match="upside down"):
        command(fitted(), loans(), label_favorable=1, **options)
    options["test"] = loans(1).assign(defaulted=loans(1)["repaid"])
    with pytest.raises(InputError, match=r"test table.*runs against"):
        command(fitted(), loans(), **options)


def test_a_stream_is_read_alike_where_a_block_has_one_label(tmp_path):
    parts = write_parts(tmp_path, loans().sort_values("status"))
    options = {"protected": "group", "favorable": 1, "weights": "w", "block_rows": 300}
    turned = repair(fitted(), parts, label="status", label_favorable="repaid", **options)
    np.testing.assert_allclose(
        turned.model.coef_, repair(fitted(), parts, label="repaid", **options).model.coef_
    )
    with pytest.raises(InputError, match="runs against"):
        audit(fitted(), parts, label="defaulted", **options)
    with pytest.raises(InputError, match="runs against"):
        impact(parts, "approved", label="defaulted", **options)


def test_a_few_reversed_labels_do_not_invert_a_model():
    table = loans().assign(defaulted=loans()["defaulted"].where(loans().index < 14))
    fixed = repair(fitted(), table, "group", label="defaulted", max_loss=1)
    assert len(fixed.edits) and fixed.model.coef_[0, 0] > 1
    assert any("leans against" in warning for warning in fixed.warnings)


@pytest.mark.parametrize("codes", [(1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
def test_permuted_classes_are_refused(codes):
    model, table = fitted(label="grade"), loans().assign(grade=np.take(codes, loans()["grade"]))
    with pytest.raises(InputError, match="runs against"):
        audit(model, table, "group", label="grade")
    with pytest.raises(InputError, match="runs against"):
        indirect_influence(model, table, "grade")


@pytest.mark.parametrize(
    ("trained", "options", "message"),
    [
        ("merit", {"label": "loss"}, "runs against"),
        ("merit", {"label": "loss", "favorable": "high", "label_favorable": "low"}, "recode"),
        ("merit", {"label": "grade", "favorable": "high", "label_favorable": 2}, '"high" or "low"'),
        ("grade", {"label": "grade", "favorable": 2, "label_favorable": 0}, "recode"),
        ("repaid", {"label": "status", "favorable": 1, "label_favorable": "paid"}, "not a value"),
        ("repaid", {"label": "defaulted", "label_favorable": 0}, "give favorable"),
    ],
)
def test_a_direction_that_cannot_be_followed_is_an_error(trained, options, message):
    model = fitted(LinearRegression if trained == "merit" else LogisticRegression, trained)
    with pytest.raises(InputError, match=message):
        audit(model, loans(), "group", **options)


def test_a_short_exposure_of_the_risky_is_no_reversal():
    rate, years = np.exp(loans()["income"] / 2), np.exp(-loans()["income"])
    table = loans().assign(years=years, claims=np.random.default_rng(0).poisson(rate * years))
    model = PoissonRegressor(alpha=0).fit(table[INPUTS], table["claims"] / years, years)
    assert audit(model, table, "group", label="claims", exposure="years").gap["worth"].max() > 0.1


def test_a_low_quantile_that_falls_as_the_mean_rises_is_no_reversal():
    spread = loans()["income"].clip(-2) + 2
    table = loans().assign(cost=spread * np.random.default_rng(0).normal(0.5, 1, len(spread)))
    model = HistGradientBoostingRegressor(loss="quantile", quantile=0.05, max_iter=20, max_depth=2)
    model.fit(table[INPUTS], table["cost"])
    assert np.corrcoef(model.predict(table[INPUTS]), table["cost"])[0, 1] < -0.2
    assert audit(model, table, "group", label="cost").summary()["settings"]["label"] == "cost"


def test_the_command_line_takes_the_direction(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("rows.csv", index=False)
    (tmp_path / "model.rule").write_text(RULE)
    influence = "influence model.rule rows.csv --columns income --levels 1"
    commands = [
        "audit model.rule rows.csv --protected group",
        "impact rows.csv --protected group --decision approved",
        influence,
    ]
    for command in commands:
        reversed_label = f"{command} --favorable 1 --label defaulted --json out.json"
        assert "--label-favorable" in run(reversed_label).err
        assert "--label-favorable" not in run(f"{reversed_label} --label-favorable 0").err
    accuracy = (loans()["approved"] == loans()["repaid"]).mean()
    assert json.loads((tmp_path / "out.json").read_text())["baseline"] == pytest.approx(accuracy)


def test_a_policys_option_that_plays_no_part_is_named(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[review]\nprotected = "group"\nfavorable = 1\ndecision = "approved"\ncontrols = ["income"]\n'
        'weights = "w"\noffset = 0\nlabel = "status"\nlabel_favorable = "repaid"'
    )
    results = {
        '"controls"': audit(fitted(), loans(), policy=policy),
        '"offset"': impact(loans(), policy=policy),
        '"weights"': indirect_influence(fitted(), loans(), columns=["area"], policy=policy),
    }
    for name, result in results.items():
        assert any(f"no use of the policy's {name}" in note for note in result.summary()["notes"])


@pytest.mark.parametrize("rows", [8, 40, 600])
@pytest.mark.parametrize("rate", [0.02, 0.5, 0.98])
def test_an_unrelated_label_is_not_refused_by_luck(rows, rate):
    random, refused = np.random.default_rng(rows), 0
    for _ in range(200):
        truth, scores = (random.random(rows) < rate) * 1.0, random.normal(size=rows)
        weights = random.lognormal(size=rows) * (1 + 9 * truth)
        refused += runs_against([scores], truth, weights)
        refused += runs_against([(scores > 2) * 1.0], truth, np.ones(rows))
        refused += runs_against([scores], truth * random.lognormal(0, 2, rows), np.ones(rows))
    assert refused <= 1

"""What a repair may cost, where that is measured, and keeping the volume."""

import json

import pandas as pd
import pytest
import zoo
from lightgbm import LGBMClassifier
from planted import CASES, FAMILIES, inputs
from samples import shifted_normals
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from proxylens import InputError, audit, parse_rule, repair

COLUMNS = ["income", "score", "area"]
OPTIONS = {"label": "repaid", "favorable": 1}


def applicants(seed=0, rows=4000):
    """Most of what can be known rests on `score`, which tracks the group. `area` does little."""
    shifts = {"income": 0, "score": -1.2, "area": 1.5}
    table = shifted_normals(shifts, [0.5, 2, -0.5], rows, seed, intercept=1)
    return table.rename(columns={"merit": "amount"})


def fitted(model, columns=COLUMNS, label="repaid"):
    return model.fit(applicants(1)[columns], applicants(1)[label])


def gini(model, table, columns=COLUMNS):
    return 2 * roc_auc_score(table["repaid"], model.predict_proba(table[columns])[:, 1]) - 1


def test_a_model_that_rests_on_its_proxies_is_not_handed_over(tmp_path):
    model, test = fitted(LogisticRegression()), applicants(2, 20_000)
    refused = repair(model, applicants(), "group", test=test, **OPTIONS)
    assert refused.too_costly and refused.model is None
    with pytest.raises(InputError, match=r"at most 33\.3% may be lost"):
        refused.save(tmp_path / "fixed.skops")
    assert set(refused.prices["columns"]) == {("score",), ("area",)}
    for price in refused.prices.itertuples():
        others = [name for name in COLUMNS if name not in price.columns]
        retrained = fitted(LogisticRegression(), others)
        lost = 1 - gini(retrained, test, others) / gini(model, test)
        rates = pd.Series(retrained.predict(test[others])).groupby(test["group"]).mean()
        assert price.lift_lost == pytest.approx(lost, abs=0.02)
        assert price.ratio == pytest.approx(rates["b"] / rates["a"], abs=0.05)
    allowed = repair(model, applicants(), "group", test=test, max_loss=1, **OPTIONS)
    assert allowed.lift_lost == pytest.approx(1 - gini(allowed.model, test) / gini(model, test))
    assert allowed.performance["after"][0] == pytest.approx(
        allowed.model.score(test[COLUMNS], test["repaid"])
    )
    assert allowed.summary()["settings"]["rows_fitted"] == 4000


def test_a_regression_is_limited_by_its_explained_deviance():
    model, table = fitted(Ridge(), label="amount"), applicants()
    fixed = repair(model, table, "group", label="amount", holdout=0, max_loss=1)
    before, after = (one.score(table[COLUMNS], table["amount"]) for one in (model, fixed.model))
    assert fixed.lift_lost == pytest.approx(1 - after / before, abs=0.01)
    assert repair(model, table, "group", label="amount").too_costly


def test_the_command_writes_nothing_and_lists_the_prices(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted(LGBMClassifier(n_estimators=20, verbose=-1)).booster_.save_model("model.txt")
    applicants().to_csv("rows.csv", index=False)
    line = "repair model.txt rows.csv --protected group --label repaid --favorable 1 --output fixed.txt"
    result = run(f"{line} --json out.json")
    assert (result.status, (tmp_path / "fixed.txt").exists()) == (3, False)
    assert result.out.startswith("NOT REPAIRED") and "Predictive power lost" in result.out
    assert len(json.loads((tmp_path / "out.json").read_text())["prices"]) == 2
    applicants(2).to_csv("test.csv", index=False)
    assert run(f"{line} --test test.csv --json test.csv").status == 2
    assert run(f"{line} --test test.csv --max-loss 1").status == 0
    assert (tmp_path / "fixed.txt").exists()


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "network", "forest"])
def test_the_volume_is_kept_by_the_intercept_or_by_the_threshold_given(name):
    table, model = zoo.people(), zoo.fitted(name)
    rows, options = (
        zoo.inputs(name, table),
        OPTIONS | {"threshold": 0.7, "holdout": 0, "max_loss": 1},
    )

    def volume(one, threshold=0.7):
        return (one.predict_proba(rows)[:, 1] >= threshold - 1e-9).mean()

    kept, moved = (
        repair(model, table, "group", keep_volume=one, **options) for one in (True, False)
    )
    assert volume(kept.model) == pytest.approx(volume(model), abs=0.01)
    assert volume(moved.model) != pytest.approx(volume(model), abs=0.015)
    threshold = moved.summary()["settings"]["threshold_at_equal_volume"]
    assert volume(moved.model, threshold) == pytest.approx(volume(model), abs=0.01)


def test_a_rule_has_no_level_to_move():
    with pytest.raises(InputError, match="volume can be kept only"):
        repair(parse_rule("1 if debt > 0 else 0"), zoo.people(), "group", keep_volume=True)


def test_the_frontier_shows_the_rates_of_the_models_that_it_would_save():
    model, table = fitted(LogisticRegression()), applicants()
    swept = repair(model, table, "group", frontier=[0.9], holdout=0, max_loss=1, **OPTIONS)
    for point in swept.frontier[1:].itertuples():
        rates = (
            pd.Series(swept.at(point.epsilon).model.predict(table[COLUMNS]))
            .groupby(table["group"])
            .mean()
        )
        assert point.rates["group"] == pytest.approx(rates.to_dict())
        assert f"{rates['b']:.1%}" in str(swept).partition("Frontier")[2]


def test_a_baseline_shows_a_proxy_that_changed_sides_and_each_groups_ratio(tmp_path):
    table, rules = applicants(), [parse_rule(f"1 if area {sign} 0.7 else 0") for sign in "<>"]
    audit(rules[0], table, "group", favorable=1).to_json(tmp_path / "first.json")
    found = audit(rules[1], table, "group", favorable=1, baseline=tmp_path / "first.json")
    assert found.changes[["change", "helps_before", "helps"]].to_numpy().tolist() == [
        ["helps another", "a", "b"]
    ]
    for name, rule in zip(("ratio_before", "ratio"), rules, strict=True):
        rates = pd.Series(rule.predict(table)).groupby(table["group"]).mean()
        assert found.ratio_changes[name].tolist() == pytest.approx((rates / rates["a"]).tolist())
    assert "a, then b" in str(found)


@pytest.mark.parametrize("family", zoo.cases(FAMILIES, ["linear"]))
def test_with_the_offsetting_column_accepted_ten_masked_proxies_go(family, tmp_path):
    case = CASES["masked10_strong_offset"]
    model, table = case.trial(family)
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[[accept]]\ncolumns = ["tenure"]\nprotected = "group"\nreason = "It matters."'
    )
    fixed = repair(model, table, "group", label="y", favorable=1, policy=policy).model
    fresh = inputs(case.draw(2, 2000))
    chances = fixed.predict_proba(fresh)
    assert fixed.predict_proba(fresh.assign(**dict.fromkeys(case.planted, 3.0))) == pytest.approx(
        chances
    )
    assert fixed.predict_proba(fresh.assign(tenure=3.0)) != pytest.approx(chances, abs=0.1)

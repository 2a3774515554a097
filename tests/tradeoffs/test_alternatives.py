"""The search for a model with a smaller gap."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
import zoo
from optbinning import BinningProcess, Scorecard
from samples import shifted_normals
from scipy.optimize import approx_fprime
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from streaming import write_parts

from proxylens import InputError, alternatives, audit, parse_rule, repair
from proxylens.tradeoffs.path import PenalisedPath

COLUMNS = ["income", "tenure", "area"]
OPTIONS = {"label": "repaid", "favorable": 1}
MODELS = {
    "logistic": LogisticRegression,
    "lightgbm": lambda: lightgbm.LGBMClassifier(
        n_estimators=30, num_leaves=8, verbose=-1, monotone_constraints=[1, 1, 0]
    ),
    "forest": lambda: RandomForestClassifier(15, min_samples_leaf=40, random_state=0),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=20, max_depth=3),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=20, max_leaf_nodes=8),
    "scorecard": lambda: Scorecard(BinningProcess(COLUMNS), LogisticRegression()),
}


def applicants(seed=0, rows=6000, income=0.0):
    """`area` marks group b and counts for little. With `income`, what counts most is lower in b too."""
    shifts = {"income": income, "tenure": 0, "area": 2}
    return shifted_normals(shifts, [1.5, 1, -0.5], rows, seed, decimals=2).drop(columns="merit")


def fitted(name, **world):
    table = applicants(1, **world)
    return MODELS[name]().fit(table[COLUMNS], table["repaid"])


def ratio_of(model, table):
    rates = pd.Series(model.predict(table[COLUMNS])).groupby(table["group"]).mean()
    return rates.min() / rates.max()


@pytest.mark.parametrize("name", zoo.cases(MODELS, ["logistic", "lightgbm", "forest"]))
def test_each_rows_figures_are_those_of_its_model_in_its_own_library(name):
    model, table, test = fitted(name), applicants(), applicants(2, 10_000)
    search = alternatives(model, table, "group", test=test, ratio=0.9, max_auc_loss=0.05, **OPTIONS)
    assert len(search.table) >= 3
    for row in search.table.itertuples():
        own = search.at(row.name).model
        approved = own.predict(test[COLUMNS]) == 1
        assert type(own) is type(model)
        assert row.auc == pytest.approx(
            roc_auc_score(test["repaid"], own.predict_proba(test[COLUMNS])[:, 1]), abs=1e-5
        )
        assert row.ratio == pytest.approx(ratio_of(own, test))
        assert row.bad_rate == pytest.approx(1 - test["repaid"][approved].mean())
        assert row.approval_rate == pytest.approx(model.predict(test[COLUMNS]).mean(), abs=0.02)
    assert search.verdict == "reached"
    assert ratio_of(model, test) < 0.8 < 0.85 < ratio_of(search.model, applicants(3, 20_000))
    if name == "lightgbm":
        for own in (search.at(one).model for one in search.table["name"]):
            swept = [
                own.predict_proba(test[COLUMNS][:200].assign(income=x))[:, 1]
                for x in np.arange(-3, 3, 0.2)
            ]
            assert (np.diff(swept, axis=0) >= -1e-12).all()


def test_a_proxy_in_reverse_is_marked_and_not_chosen():
    model = fitted("logistic", income=-1.0)
    search = alternatives(model, applicants(income=-1.0), "group", ratio=0.9, **OPTIONS)
    table = search.table.set_index("name")
    assert model.coef_[0, 2] < 0 < search.at("refit").model.coef_[0, 2]
    assert table.loc["refit", "compensates"] and table.loc["refit", "choice_ratio"] >= 0.9
    assert search.verdict == "not_reached" and not table.loc[search.chosen, "compensates"]
    assert search.model.coef_[0, 2] < 0.05
    assert str(search).startswith("NOT REACHED")


def test_the_favorable_outcome_can_be_the_first_and_the_table_streamed(tmp_path):
    table = applicants().assign(repaid=lambda t: 1 - t["repaid"], w=[1, 2] * 3000)
    model = LogisticRegression().fit(table[COLUMNS], table["repaid"])
    options = {"label": "repaid", "favorable": 0, "weights": "w", "block_rows": 2000}
    search = alternatives(model, write_parts(tmp_path, table), "group", ratio=0.9, **options)
    approved = table["w"] * (search.at("refit").model.predict(table[COLUMNS]) == 0)
    rates = approved.groupby(table["group"]).sum() / table.groupby("group")["w"].sum()
    assert 0.9 <= rates["b"] / rates["a"] < 0.93


def test_the_gradient_is_that_of_the_objective():
    random = np.random.default_rng(0)
    x, shares = random.normal(size=(300, 4)), np.eye(3)[random.integers(3, size=300)]
    path = PenalisedPath(x, 1.0, x[:, 0] + shares[:, 0], x[:, 1], shares, 0.3)
    step, more = random.normal(size=4), (np.full(3, 0.3), np.array([0.5, -0.2, 0.1]))
    expected = approx_fprime(step, lambda one: path._objective(one, *more)[0], 1e-4)
    assert path._objective(step, *more)[1] == pytest.approx(expected, abs=0.01)


def test_the_command_writes_the_chosen_model_or_none(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted("lightgbm").booster_.save_model("model.txt")
    table, test = applicants(rows=3000), applicants(2)
    table.to_csv("rows.csv", index=False)
    test.to_csv("test.csv", index=False)
    line = "alternatives model.txt rows.csv --protected group --label repaid --favorable 1 --output new.txt"
    assert run(f"{line} --ratio 1 --max-auc-loss 0").status == 3
    assert not (tmp_path / "new.txt").exists()
    assert (
        run(
            f"{line} --ratio 0.85 --max-auc-loss 0.05 --test test.csv --json out.json --html out.html"
        ).status
        == 0
    )
    result = json.loads((tmp_path / "out.json").read_text())
    (row,) = (one for one in result["table"] if one["name"] == result["chosen"])
    chances = lightgbm.Booster(model_file="new.txt").predict(test[COLUMNS])
    assert row["auc"] == pytest.approx(roc_auc_score(test["repaid"], chances))
    assert row["approval_rate"] == pytest.approx((chances > 0.5).mean())
    assert len(audit("new.txt", table, "group", favorable=1).findings) == row["findings"]


def test_what_cannot_be_searched_is_a_clear_error():
    table, model = applicants(), fitted("logistic")
    for options in ({"label": "repaid"}, {"favorable": 1}):
        with pytest.raises(InputError, match="needs the true outcomes"):
            alternatives(model, table, "group", **options)
    with pytest.raises(InputError, match="not repaired"):
        alternatives(model.predict, table, "group", features=COLUMNS, **OPTIONS)
    with pytest.raises(InputError, match="only for a fitted model with two classes"):
        alternatives(parse_rule("1 if area < 1 else 0"), table, "group", **OPTIONS)
    with pytest.raises(InputError, match="Give more rows"):
        alternatives(model, table[:120], "group", **OPTIONS)


def test_the_declined_count_toward_rates_although_they_have_no_label():
    model, table, test = fitted("logistic"), applicants(), applicants(2)
    booked, tested = (
        one.assign(repaid=one["repaid"].where(model.predict(one[COLUMNS]) == 1))
        for one in (table, test)
    )
    search = alternatives(model, booked, "group", test=tested, max_auc_loss=0.2, **OPTIONS)
    for row in search.table.itertuples():
        assert row.ratio == pytest.approx(ratio_of(search.at(row.name).model, test))
        assert row.approval_rate == pytest.approx(model.predict(test[COLUMNS]).mean(), abs=0.02)
    fixed = repair(model, booked, "group", test=tested, max_loss=1, **OPTIONS)
    for name, own in (("before", model), ("after", fixed.model)):
        rates = pd.Series(own.predict(test[COLUMNS])).groupby(test["group"]).mean()
        assert fixed.rates[name].tolist() == pytest.approx(rates.tolist())
    known = tested.dropna()
    assert fixed.performance["after"][0] == pytest.approx(
        fixed.model.score(known[COLUMNS], known["repaid"])
    )


def test_a_test_table_that_cannot_show_the_result_is_no_success():
    model, table, test = fitted("logistic"), applicants(), applicants(2)
    table.loc[:999, "group"] = "c"
    with pytest.raises(InputError, match='test table: No row is of the group "c"'):
        alternatives(model, table, "group", test=test, **OPTIONS)
    test.loc[:9, "group"] = "c"
    assert "Too few of those rows are of c." in " ".join(
        str(alternatives(model, table, "group", test=test, **OPTIONS)).split()
    )
    flipped = test.assign(repaid=1 - test["repaid"])
    for command in (alternatives, repair):
        with pytest.raises(InputError, match=r"test table: The label .* runs against"):
            command(model, table, "group", test=flipped, **OPTIONS)
    all_repaid = test.assign(repaid=1)
    with pytest.raises(InputError, match="better than chance"):
        alternatives(model, table, "group", test=all_repaid, **OPTIONS)
    with pytest.raises(InputError, match="could not be checked"):
        repair(model, table, "group", test=all_repaid, **OPTIONS)
    assert repair(model, table, "group", test=all_repaid, max_loss=1, **OPTIONS).model is not None
    shifted = applicants(2, income=-1.0)
    assert (
        alternatives(model, applicants(), "group", test=shifted, **OPTIONS).verdict == "not_reached"
    )

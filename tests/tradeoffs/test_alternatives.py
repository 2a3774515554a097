"""The search for a model with a smaller gap."""

import json
import re
import stat

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
import zoo
from optbinning import BinningProcess, Scorecard
from samples import shifted_normals
from scipy.optimize import approx_fprime
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from streaming import write_parts

from proxylens import InputError, alternatives, audit, parse_rule, repair
from proxylens.tradeoffs.path import PathOfMeans, PenalisedPath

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


@pytest.mark.slow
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
    assert re.search(r'"area" favors b by [\d.]+ points', table.loc["refit", "reason"])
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


@pytest.mark.parametrize("kind", ["rates", "means", "means under a log link"])
def test_the_gradient_is_that_of_the_objective(kind):
    random = np.random.default_rng(0)
    x, shares = random.normal(size=(300, 4)), np.eye(3)[random.integers(3, size=300)]
    start = x, 1.0, x[:, 0] + shares[:, 0], shares
    path = PenalisedPath(*start, 0.3)
    if kind != "rates":
        path = PathOfMeans(*start, random.random(300), -0.3, 5.0 if kind == "means" else None)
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


def test_a_group_with_few_held_out_rows_is_judged_on_all_rows():
    table = applicants(rows=3000).assign(area=0.0)
    table.loc[:59, "group"] = "c"
    table.loc[:59, "income"] -= 2.5
    model = fitted("logistic")
    search = alternatives(model, table, "group", **OPTIONS)
    assert ratio_of(search.model, table) < 0.5 and search.verdict == "not_reached"
    original = search.ratios.query("name == 'original'").set_index("group")
    assert original["all_rows"].to_dict() == {"a": False, "b": False, "c": True}
    assert original.loc["c", "rate"] == pytest.approx(model.predict(table[COLUMNS][:60]).mean())


def test_the_path_stops_where_the_ratio_is_reached():
    table = applicants(rows=20_000)
    search = alternatives(fitted("logistic"), table, "group", ratio=0.75, **OPTIONS)
    assert 0.75 <= ratio_of(search.at("refit").model, table) < 0.78


def test_a_model_with_no_finding_wins_over_a_better_one_that_has_some():
    table = applicants(rows=3000)
    search = alternatives(
        fitted("logistic"), table, "group", ratio=0.7, max_auc_loss=0.1, **OPTIONS
    )
    rows = search.table.set_index("name")
    assert rows.loc["refit", "qualifies"] and rows.loc["refit", "findings"]
    assert rows.loc["refit", "choice_auc"] > rows.loc[search.chosen, "choice_auc"]
    assert search.verdict == "reached" and audit(search.model, table, "group").findings.empty


def test_a_ratio_that_the_policy_permits_is_no_goal_but_its_floor_holds(tmp_path):
    table, policy = applicants(rows=3000), tmp_path / "policy.toml"
    entry = 'protected = "tenure < 0"\nreason = "Allowed."\n'
    policy.write_text(
        f'[[accept]]\n{entry}columns = ["tenure"]\ndirect = true\nproxies = true\n'
        f"[[floor]]\n{entry}group = true\nratio = 0.3\n"
    )
    model, steep = fitted("logistic"), fitted("logistic")
    steep.coef_ *= [1, 3, 0]
    options = {"policy": policy, "max_auc_loss": 0.2, "challengers": {"steep": steep}, **OPTIONS}
    search = alternatives(model, table, ["group", "tenure < 0"], **options)
    assert search.verdict == "reached" and "A CHECK FAILS" not in str(search)
    assert search.model.coef_[0, 1] == pytest.approx(model.coef_[0, 1], rel=0.15)
    assert search.ratios.query("name == @search.chosen")["ratio"].min() < 0.7
    assert "floor of 0.3" in search.table.set_index("name").loc["steep", "reason"]
    with pytest.raises(InputError, match="no goal"):
        alternatives(model, table, "tenure < 0", **options)


def test_the_users_function_can_compensate():
    def train(inputs, labels):
        model = LogisticRegression().fit(inputs, labels)
        model.coef_[0, -1] = 0.6
        return model

    table, names = applicants(rows=3000), ["income", "tenure", "area"]
    model = LogisticRegression().fit(table[names], table["repaid"])
    model.coef_[0, -1] = 0
    table.loc[table["group"] == "b", "tenure"] -= 0.3
    search = alternatives(model, table, "group", train=train, **OPTIONS).at("retrain")
    assert search.table.set_index("name").loc["retrain", "compensates"]


def test_a_model_that_the_reported_rows_do_not_bear_out_does_not_reach():
    test = applicants(2, 2000, income=-1.0)
    options = {"test": test, "max_auc_loss": 0.1, **OPTIONS}
    search = alternatives(fitted("logistic"), applicants(rows=2000), "group", **options)
    assert search.table["qualifies"].sum() > 1 and search.table["ratio"].max() < 0.7
    assert not re.search(r"\d +reaches ", str(search))


def test_saving_spares_every_challenger_and_takes_no_second_file(tmp_path):
    other = tmp_path / "other.skops"
    skops.io.dump(fitted("logistic"), other)
    challengers = {"other": other, "three": (1, 2, 3)}
    search = alternatives(
        fitted("logistic"), applicants(rows=1200), "group", challengers=challengers, **OPTIONS
    ).at("repair")
    with pytest.raises(InputError, match="overwrite"):
        search.save(other)
    with pytest.raises(InputError, match="one model"):
        search.save(tmp_path / "new.skops", times=tmp_path / "second.skops")
    assert list(tmp_path.iterdir()) == [other]


def test_outputs_that_may_not_be_writable_are_refused_before_the_model_is_read(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    applicants(rows=300).to_parquet("rows.parquet")
    (tmp_path / "model.txt").write_text("Not a model.")
    line = "repair model.txt rows.parquet --protected group --output new.txt --changed who.csv"
    assert "read whole" in run(f"{line} --block-rows 100").err
    line = "alternatives model.txt rows.parquet --challenger other.json --output new.txt"
    assert "formats differ" in run(line).err
    assert "formats differ" not in run(f"{line} --choose repair").err


def test_the_swaps_and_the_interval_are_those_of_the_same_rows_under_both_models():
    model, test = fitted("logistic"), applicants(2, 2000)
    fixed = repair(model, applicants(rows=2000), "group", test=test, **OPTIONS)
    old, new = (one.predict_proba(test[COLUMNS])[:, 1] for one in (model, fixed.model))
    for side, moved in (
        ("gained", (new > 0.5) & (old <= 0.5)),
        ("lost", (old > 0.5) & (new <= 0.5)),
    ):
        bad = (1 - test["repaid"][moved]).groupby(test["group"])
        assert fixed.swaps[side].tolist() == bad.size().tolist()
        assert fixed.swaps[f"{side}_bad_rate"].tolist() == pytest.approx(bad.mean().tolist())

    def change(rows):
        return np.subtract(
            *(roc_auc_score(test["repaid"].array[rows], s[rows]) for s in (new, old))
        )

    resampled = [change(rows) for rows in np.random.default_rng(0).integers(2000, size=(150, 2000))]
    assert fixed.auc_change == pytest.approx(change(slice(None)))
    width = fixed.auc_change_high - fixed.auc_change_low
    assert width == pytest.approx(2 * 1.96 * np.std(resampled), rel=0.15)


def test_a_report_gives_no_bad_rate_of_a_few_people():
    table = applicants(rows=1200)
    search = alternatives(fitted("logistic"), table, "group", **OPTIONS)
    sides = [
        (row[side], row[f"{side}_bad_rate"])
        for row in search.summary()["swaps"]
        for side in ("gained", "lost")
    ]
    assert {rate for people, rate in sides if 0 < people < 5} == {None}
    assert None not in [rate for people, rate in sides if people > 30]


def test_challengers_are_judged_alike_and_those_that_fail_are_listed():
    table, test = (
        rows.assign(
            extra=rows["repaid"] + np.resize([-1.5, 0, 1.5], len(rows)), b=rows["group"] == "b"
        )
        for rows in (applicants(rows=3000), applicants(2, 3000))
    )
    columns = ["income", "tenure", "extra"]

    def on(names, kind=LogisticRegression, rows=table):
        return kind().fit(rows[names], rows["repaid"])

    def train(inputs, labels):
        raise ValueError("no licence for 'Qzaaberg'")

    challengers = {
        "wider": on(columns),
        "opaque": on(columns[:2], GaussianNB),
        "lacking": on(["gone"], rows=table.rename(columns={"income": "gone"})),
        "direct": on([*COLUMNS, "group"], rows=table.assign(group=table["b"])),
        "generous": lambda rows: (rows["extra"] > -1) * 1,
        "cheat": on(["repaid"]),
    }
    numbered = [rows.assign(group=rows["b"] * 1) for rows in (table, test)]
    search = alternatives(
        fitted("logistic"),
        numbered[0],
        "group",
        test=numbered[1],
        challengers=challengers,
        train=train,
        **OPTIONS,
    )
    rows = search.table.set_index("name")
    assert (search.chosen, search.verdict) == ("wider", "reached")
    for name, names in (("wider", columns), ("opaque", columns[:2])):
        chances = search.at(name).model.predict_proba(test[names])[:, 1]
        assert rows.loc[name, "auc"] == pytest.approx(roc_auc_score(test["repaid"], chances))
        assert rows.loc[name, "approval_rate"] == pytest.approx((chances > 0.5).mean())
    reasons = {
        "lacking": '"gone"',
        "direct": 'reads "group"',
        "generous": "not like for like",
        "cheat": "reads the label",
        "retrain": "no licence",
    }
    said = " ".join(str(search).split())
    for name, words in reasons.items():
        assert words in rows.loc[name, "reason"] and words in said and not rows.loc[name, "allowed"]
    assert "Qzaaberg" not in said
    with pytest.raises(InputError, match="no licence"):
        search.at("retrain")
    with pytest.raises(InputError, match='cannot be called "repair"'):
        alternatives(fitted("logistic"), table, "group", challengers={"repair": None}, **OPTIONS)


def test_the_users_function_trains_without_the_findings_columns():
    def train(inputs, labels):
        return LogisticRegression(C=0.01).fit(inputs, labels)

    search = alternatives(
        fitted("logistic"), applicants(rows=2000), "group", train=train, **OPTIONS
    )
    model = search.at("retrain").model
    assert (model.C, list(model.feature_names_in_)) == (0.01, ["income", "tenure"])


def book(seed, rows=8000):
    table = applicants(seed, rows)
    random, years = np.random.default_rng(seed), np.resize([0.5, 1.0], rows)
    rate = np.exp(0.4 * table["income"] + 0.3 * table["area"])
    return table.assign(years=years, claims=random.poisson(rate * years))


@pytest.mark.parametrize(
    "make",
    [
        lambda: PoissonRegressor(alpha=0),
        pytest.param(
            lambda: lightgbm.LGBMRegressor(objective="poisson", n_estimators=30, verbose=-1),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_price_reaches_the_ratio_of_means_at_the_same_total(make):
    table, test = book(0), book(1)
    model = make().fit(
        table[COLUMNS], table["claims"] / table["years"], sample_weight=table["years"]
    )
    options = {"label": "claims", "exposure": "years", "favorable": "low", "test": test}
    search = alternatives(model, table, "group", **options).at("refit")
    old, new = (one.predict(test[COLUMNS]) * test["years"] for one in (model, search.model))
    means = new.groupby(test["group"]).sum() / test.groupby("group")["years"].sum()
    row = search.table.set_index("name").loc[search.chosen]
    assert search.table["ratio"][0] < 0.7 and search.verdict == "reached"
    assert row["ratio"] == pytest.approx(means["a"] / means["b"]) == pytest.approx(0.81, abs=0.04)
    assert new.sum() == pytest.approx(old.sum(), rel=0.02)
    losses = [mean_poisson_deviance(test["claims"], expected) for expected in (old, new)]
    assert row["loss_change"] == pytest.approx(losses[1] - losses[0])
    assert "Mean before" in str(search) and "Predictive power kept" in search._page()


def test_a_regression_that_is_not_positive_is_compared_by_who_is_past_its_median():
    table = applicants(rows=4000).assign(gain=lambda rows: rows["income"] - 0.4 * rows["area"])
    model = LinearRegression().fit(table[COLUMNS], table["gain"])
    search = alternatives(model, table, "group", label="gain", favorable="high")
    gains = pd.Series(search.at("refit").model.predict(table[COLUMNS]))
    shares = (gains > gains.median()).groupby(table["group"]).mean()
    assert search.verdict == "reached" and 0.8 <= shares["b"] / shares["a"] < 0.88


@pytest.mark.parametrize(
    "command", ["repair", "alternatives --max-auc-loss 0.1 --challenger gone.txt"]
)
def test_the_rows_that_change_are_written_privately_with_the_model(
    command, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table, model = applicants(rows=2000), fitted("logistic")
    skops.io.dump(model, "model.skops")
    table.to_csv("rows.csv", index=False)
    line = f"{command} model.skops rows.csv --protected group --label repaid --favorable 1"
    for outputs in ("--changed who.csv", "--output new.skops --changed rows.csv"):
        assert run(f"{line} {outputs}").status == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.skops", "rows.csv"]
    assert run(f"{line} --output new.skops --changed who.csv").status == 0
    moved = skops.io.load("new.skops").predict(table[COLUMNS]) != model.predict(table[COLUMNS])
    assert pd.read_csv("who.csv")["row"].tolist() == (np.flatnonzero(moved) + 1).tolist() != []
    assert stat.S_IMODE((tmp_path / "who.csv").stat().st_mode) == 0o600


def test_no_model_is_written_if_its_changed_rows_cannot_be(tmp_path):
    fixed = repair(fitted("logistic"), applicants(rows=1000), "group")
    with pytest.raises(InputError, match="no folder"):
        fixed.save(tmp_path / "new.skops", changed=tmp_path / "none" / "who.csv")
    assert not list(tmp_path.iterdir()) and fixed.summary()["written"] is None

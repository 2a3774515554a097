"""The gap table, and what it makes of columns that no single piece gives away."""

import json

import numpy as np
import pandas as pd
import planted
import pytest
import zoo
from scipy.special import logit
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from streaming import write_parts

from proxylens import InputError, audit, parse_rule, repair, to_program

QUICK = ["lightgbm", "logistic", "network", "forest", "regression: ridge", "3 classes: lightgbm"]
MORE = [
    "logistic after PCA",
    "calibrated SVM",
    "regression: lightgbm",
    "regression: network",
    "3 classes: logistic",
    "tree",
    "catboost",
    "EBM",
]
MODELS = [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE)]


@pytest.fixture
def policy(tmp_path):
    def accepting(columns, protected="group"):
        path = tmp_path / "policy.toml"
        entry = f'columns = {json.dumps(columns)}\nprotected = "{protected}"\nreason = "Needed."'
        path.write_text(f"[[accept]]\n{entry}")
        return path

    return accepting


def gap_over_all_pairs(predict, table, names, group, reference):
    """The reference's lead in the mean of `predict`, less that lead when the columns are swapped."""
    rows = len(table)
    pairs = table.loc[table.index.repeat(rows)].reset_index(drop=True)
    for name in names:
        pairs[name] = np.tile(table[name], rows)
    before, after = (
        pd.Series(np.asarray(predict(one), float)).groupby(one["group"].to_numpy()).mean()
        for one in (table, pairs)
    )
    return before[reference] - before[group] - after[reference] + after[group]


@pytest.mark.parametrize("name", MODELS)
def test_carried_is_that_of_swapping_every_pair_in_the_library(name):
    table, model, wanted = (
        zoo.scorable(name, zoo.people(90, seed=2)),
        zoo.fitted(name),
        zoo.favorable(name),
    )

    def favorable(rows):
        given = zoo.library_decisions(name, model, rows)
        return given if wanted == "high" else given == wanted

    gap = audit(model, table, "group", favorable=wanted, reference="g").gap
    assert set(gap["column"]) == set(zoo.INPUTS) and set(gap["group"]) == {"h"}
    for row in gap.itertuples():
        expected = gap_over_all_pairs(favorable, table, [row.column], "h", "g")
        assert row.carried == pytest.approx(expected, abs=0.003 if name == "forest" else 1e-5)
        assert row.low <= row.carried <= row.high
    assert gap["share"].sum() == pytest.approx(1)
    assert gap["column"][0] == "area" and gap["carried"][0] > 0


def weak_table(rows=4000, count=5, seed=0, share=0.3, shift=0.5):
    random = np.random.default_rng(seed)
    group = random.random(rows) < share
    table = pd.DataFrame(random.normal(size=(rows, count)) + shift * group[:, None]).add_prefix("p")
    return table.assign(merit=random.normal(size=rows), group=np.where(group, "few", "most"))


def weak_rule(count=5, weight=0.4):
    terms = " - ".join(f"{weight} * p{i}" for i in range(count))
    return parse_rule(f"1 if 1.5 * merit - {terms} > -0.3 else 0")


def weak_model(table, weight=0.4):
    x = table.drop(columns="group")
    model = LogisticRegression().fit(x, x["merit"] > 0)
    model.coef_[:], model.intercept_[:] = np.where(x.columns == "merit", 1.5, -weight), 0.3
    return model


def test_a_sets_carried_is_that_of_swapping_its_columns_together():
    table, rule = weak_table(500, shift=0.6), weak_rule(weight=0.6)
    findings = audit(rule, table, "group", favorable=1, epsilon=0.05).findings
    (finding,) = findings.itertuples()
    assert finding.kind == "set" and (finding.group, finding.reference) == ("few", "most")
    expected = gap_over_all_pairs(rule.predict, table, finding.columns, "few", "most")
    assert finding.carried == pytest.approx(expected)


def test_in_a_sum_share_and_association_follow_from_the_terms():
    table = weak_table(share=0.1)
    model, few = weak_model(table), table["group"] == "few"
    gap = audit(model, table, "group", favorable=1).gap.set_index("column")
    terms = table.drop(columns="group") * model.coef_[0]
    leads = terms[~few].mean() - terms[few].mean()
    pd.testing.assert_series_equal(
        gap["share"][leads.index], leads / leads.sum(), check_names=False
    )

    def balanced(cut):
        under = np.array([(terms["p0"][side] <= cut).mean() for side in (few, ~few)])
        joint = np.array([under, 1 - under]) / 2
        whole = entropy(joint.ravel())
        return (entropy(joint.sum(axis=1)) + np.log(2) - whole) / whole

    best = max(map(balanced, terms["p0"].quantile(np.linspace(0.01, 0.99, 300))))
    assert best <= gap["association"]["p0"] + 1e-9 < best + 0.001


@pytest.mark.slow
def test_shares_of_trees_are_near_those_of_treeshap():
    case = planted.CASES["masked2"]
    model, table = case.trial("lightgbm")
    x, few = planted.inputs(table), table["group"] == 1
    table = table[few | (x["tenure"] > -1)]
    shap = pd.DataFrame(model.predict(x, pred_contrib=True)[:, :-1], columns=x.columns).loc[
        table.index
    ]
    leads = shap[~few[table.index]].mean() - shap[few[table.index]].mean()
    shares = audit(model, table, "group", favorable=1).gap.set_index("column")["share"]
    np.testing.assert_allclose(shares[leads.index], leads / leads.sum(), atol=0.06)


def test_the_interval_covers_the_gap_of_the_whole_population():
    rule, everyone = weak_rule(1, 1.0), weak_table(400_000, 1)
    shuffled = everyone.assign(p0=everyone["p0"].to_numpy()[::-1])
    lead = lambda t: np.diff(pd.Series(rule.predict(t)).groupby(t["group"]).mean())[0]  # noqa: E731
    truth = lead(everyone) - lead(shuffled)
    rows = (
        audit(rule, weak_table(700, 1, seed), "group").gap.set_index("column").loc["p0"]
        for seed in range(1, 41)
    )
    assert sum(row["low"] <= truth <= row["high"] for row in rows) >= 35


@pytest.mark.parametrize("regression", [False, True])
def test_a_column_that_only_marks_the_group_is_worth_nothing_within_groups(regression):
    def draw(seed):
        random = np.random.default_rng(seed)
        group, merit = random.random(8000) < 0.4, random.normal(size=8000)
        worth = merit - 2 * group + random.logistic(size=8000) * 0.7
        marker = group + random.normal(0, 0.35, 8000)
        return pd.DataFrame(
            {
                "merit": merit,
                "marker": marker,
                "group": group,
                "y": worth if regression else (worth > -1) * 1,
            }
        )

    train, table = draw(0), draw(1)
    model = planted.fitted("linear", planted.inputs(train), train["y"], 0, regression)
    gap = audit(model, table, "group", label="y").gap.set_index("column")
    assert gap["worth"]["marker"] > 0.08 and abs(gap["worth_within_groups"]["marker"]) < 0.015
    assert gap["worth_within_groups"]["merit"] > 0.1
    if not regression:
        x = planted.inputs(table)
        before, after = (
            roc_auc_score(table["y"], model.decision_function(one))
            for one in (x, x.assign(marker=x["marker"].to_numpy()[::-1]))
        )
        assert gap["worth"]["marker"] == pytest.approx(before - after, abs=0.015)


@pytest.mark.parametrize(
    "family",
    [
        "linear",
        *(pytest.param(f, marks=pytest.mark.slow) for f in ("lightgbm", "forest", "network")),
    ],
)
def test_a_proxy_over_thirty_columns_is_one_finding(family):
    case = planted.CASES["spread30"]
    (finding,) = audit(*case.trial(family), "group", favorable=1).findings.itertuples()
    assert finding.kind == "set" and set(finding.columns) == set(case.planted)
    assert finding.carried > 0.2 and finding.helps == 0


@pytest.mark.parametrize("family", ["linear", "lightgbm"])
def test_an_innocent_twin_has_no_set_and_no_driver(family):
    result = audit(*planted.CASES["spread5"].trial(family, twin=True), "group", favorable=1)
    assert len(result.gap) == 9 and result.gap["carried"].abs().max() < 0.02
    assert "set" not in set(result.witnesses["kind"]) and "driver" not in set(result.gap["status"])


def test_a_marker_of_a_small_group_is_found_and_the_papers_mode_misses_it():
    random = np.random.default_rng(0)
    group = random.random(10_000) < 0.02
    table = pd.DataFrame(
        {"tract": np.where(group, 85, 40) + random.normal(0, 25, 10_000), "group": group}
    )
    rule = parse_rule("0 if tract > 55 else 1")
    result = audit(rule, table, "group", favorable=1)
    assert result.candidates["association"].max() < 0.03
    result = audit(rule, table, "group", favorable=1, epsilon=0.05)
    assert result.findings[["columns", "group"]].to_numpy().tolist() == [[("tract",), True]]
    assert (
        audit(rule, table, "group", favorable=1, epsilon=0.05, mode="paper").verdict == "none_found"
    )


def test_a_proxy_for_an_intersection_is_found_once(policy):
    case = planted.CASES["older_women_apart"]
    model, table = case.trial("linear")
    protected, pair = list(case.protected), "sex & age >= 50"
    result = audit(model, table, protected, favorable=1)
    assert result.findings[["protected", "group", "columns"]].to_numpy().tolist() == [
        [pair, "F & True", ("career_gap",)]
    ]
    assert "F whose age is at least 50" in " ".join(str(result).split())
    assert audit(model, table, protected, intersections=False).findings.empty
    for name in (pair, "age >= 50 & sex", "sex"):
        assert audit(model, table, protected, policy=policy(["career_gap"], name)).findings.empty
    fixed = repair(model, table, protected, favorable=1, label="y")
    assert fixed.edits["protected"].tolist() == [pair] and fixed.after.verdict == "none_found"


def loose_table():
    """`debt` and `age` are far apart between the groups in their effect, but overlap widely."""
    random = np.random.default_rng(0)
    group = random.random(20_000) < 0.5
    values = random.normal(size=(20_000, 3)) + np.outer(group, [0.3, 0.1, 0])
    return pd.DataFrame(values, columns=["debt", "age", "merit"]).assign(group=group)


LOOSE = parse_rule("1 if merit - 3 * debt - age > 2 else 0")


def test_a_failing_ratio_is_inconclusive_until_its_drivers_are_accepted(policy):
    table = loose_table()
    rates = pd.Series(LOOSE.predict(table)).groupby(table["group"]).mean()
    result = audit(LOOSE, table, "group", favorable=1)
    assert result.verdict == "inconclusive" and 'carried by "debt" and "age"' in result.reason
    assert result.unjudged["ratio"].tolist() == pytest.approx([rates[True] / rates[False]])
    assert result.gap.set_index("column")["status"].to_dict() == {
        "debt": "driver",
        "age": "driver",
        "merit": "clear",
    }
    assert (
        audit(LOOSE, table, "group", favorable=1, policy=policy(["age"])).verdict == "inconclusive"
    )
    judged = audit(LOOSE, table, "group", favorable=1, policy=policy(["debt"]))
    assert judged.verdict == "none_found" and not judged.notes
    assert judged.gap["status"][0] == "accepted"
    by_function = audit(
        LOOSE, table, "group", favorable=1, policy=lambda row: row["columns"] == ("debt",)
    )
    assert by_function.verdict == "none_found"


def test_without_a_favorable_outcome_either_ones_ratio_can_fail():
    mirrored = parse_rule("0 if merit - 3 * debt - age > 2 else 1")
    result = audit(mirrored, loose_table(), "group")
    assert result.verdict == "inconclusive" and "the rate of 0" in result.reason
    assert audit(mirrored, loose_table(), "group", favorable=1).verdict == "none_found"


def test_a_review_offers_the_drivers(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loose_table().to_parquet("rows.parquet")
    (tmp_path / "model.rule").write_text(str(LOOSE))
    answers = iter(["y", "Debt limits what can be repaid.", "Model risk", "", "n"])
    monkeypatch.setattr("builtins.input", lambda: next(answers))
    done = run(
        "audit model.rule rows.parquet --protected group --favorable 1 --review --policy p.toml"
    )
    assert done.status == 0 and 'columns = ["debt"]' in (tmp_path / "p.toml").read_text()


def test_none_found_names_the_groups_that_are_too_small_to_tell():
    table = weak_table(3000, shift=0)
    table.loc[:39, "group"] = "forty"
    result = audit(weak_rule(), table, "group", favorable=1, reference="most")
    assert result.verdict == "none_found" and result.reason.endswith("four-fifths for forty.")
    assert set(result.impact.table["reference"]) == {"most"}


def test_accepted_columns_join_no_set_and_gamma_sets_what_matters(policy):
    table, rule = weak_table(shift=0.4), weak_rule()
    result = audit(rule, table, "group", favorable=1, policy=policy(["p0"]))
    assert result.findings["columns"].tolist() == [("p1", "p2", "p3", "p4")]
    kinds = set(audit(rule, table, "group", favorable=1, gamma=0.6).witnesses["kind"])
    assert "set" not in kinds


def test_findings_are_in_order_of_size_in_which_opposite_effects_do_not_cancel():
    random = np.random.default_rng(0)
    group, side = random.random((2, 6000)) < 0.5
    marks = {
        name: (group ^ (random.random(6000) < noise)) * 1
        for name, noise in (("close", 0.02), ("loose", 0.3), ("both_ways", 0.05))
    }
    table = pd.DataFrame(
        marks | {"side": side * 2 - 1, "merit": random.normal(size=6000), "group": group}
    )
    rule = parse_rule(
        "1 if merit - 0.4 * close - 1.5 * loose + side * (2 * both_ways - 1) > -0.8 else 0"
    )
    result = audit(rule, table, "group", favorable=1)
    assert result.findings["columns"].tolist() == [("both_ways",), ("loose",), ("close",)]
    assert str(result).count("carries no measurable gap") == 1


def test_a_sum_is_no_witness_through_a_member_that_changes_no_decision():
    random = np.random.default_rng(0)
    group = random.random(4000) < 0.5
    table = pd.DataFrame(
        {"trace": group + random.normal(0, 0.1, 4000), "default": (random.random(4000) < 0.2) * 1}
    )
    model = LogisticRegression().fit(table, 1 - table["default"])
    model.coef_[:], model.intercept_[:] = [0.001, -4], 2
    result = audit(model, table.assign(group=group), "group", favorable=1)
    assert result.candidates.query("kind == 'sum'")["association"].min() > 0.2
    assert result.verdict == "none_found"


def test_scores_that_differ_where_decisions_do_not_are_noted():
    table = weak_table(count=1, shift=1.5).assign(merit=lambda t: np.where(t["merit"] > -1, 3, -3))
    model = weak_model(table, 0.7)
    assert logit(model.predict_proba(table[["p0", "merit"]])[:, 1]).std() > 3
    assert any('differ through "p0"' in note for note in audit(model, table, "group").notes)


def test_a_reference_that_is_no_group_is_an_error():
    with pytest.raises(
        InputError,
        match=r'reference="many" is not a group.* The groups of "group" are "few" and "most"',
    ):
        audit(weak_rule(), weak_table(100), "group", reference="many")


@pytest.mark.parametrize("name", ["lightgbm", "logistic"])
def test_a_streamed_table_has_the_same_gaps(name, tmp_path):
    table = zoo.people(2000, seed=4)
    options = {"protected": ["group", "âge >= 50"], "favorable": 1, "label": "repaid"}
    whole = audit(zoo.fitted(name), table, **options)
    streamed = audit(
        zoo.fitted(name), write_parts(tmp_path / "parts", table), block_rows=600, **options
    )
    pd.testing.assert_frame_equal(streamed.gap, whole.gap)
    assert (
        len(whole.gap) == 10
        and streamed.summary()["intersections"] == whole.summary()["intersections"]
    )


@pytest.mark.slow
def test_a_large_table_is_sampled_with_all_of_a_small_group(tmp_path):
    table, rule = weak_table(230_000, share=0.002), weak_rule()
    table.to_parquet(tmp_path / "rows.parquet")
    shuffled = table.assign(**{f"p{i}": table[f"p{i}"].to_numpy()[::-1] for i in range(5)})
    before, after = (
        np.diff(pd.Series(rule.predict(t)).groupby(t["group"]).mean())[0] for t in (table, shuffled)
    )
    for data in (table, tmp_path / "rows.parquet"):
        (finding,) = audit(
            weak_model(table[:500]), data, "group", block_rows=100_000
        ).findings.itertuples()
        assert len(finding.columns) == 5 and finding.carried == pytest.approx(
            before - after, abs=0.05
        )


def test_a_set_is_repaired_whole():
    table = weak_table(shift=0.4)
    fixed = repair(to_program(weak_model(table), table), table, "group", favorable=1)
    assert fixed.edits["kind"].tolist() == ["set"] and fixed.after.verdict == "none_found"
    fresh = weak_table(20_000, seed=1)
    few, most = pd.Series(fixed.model.predict(fresh)).groupby(fresh["group"]).mean()
    assert few / most == pytest.approx(1, abs=0.05)


def test_compas_by_race_is_carried_by_priors_and_age(data_folder):
    (path,) = data_folder.glob("compas*")
    names = [
        "age",
        "priors_count",
        "juv_fel_count",
        "juv_misd_count",
        "juv_other_count",
        "c_charge_degree",
    ]
    table = pd.read_csv(path).astype({"c_charge_degree": "category"})
    model = zoo.lgb.LGBMClassifier(verbose=-1, n_jobs=1).fit(table[names], table["two_year_recid"])
    result = audit(model, table, "race", favorable=0)
    assert result.verdict != "none_found"
    assert result.gap["column"][:2].tolist() == ["priors_count", "age"]

import csv
import math

import numpy as np
import pandas as pd
import pytest
import zoo
from fairlearn.metrics import MetricFrame, selection_rate
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from proxylens import InputError, audit, impact, repair


def counted(**groups):
    """Each group is (selected, people)."""
    rows = [
        (name, outcome, n)
        for name, (k, m) in groups.items()
        for outcome, n in (("yes", k), ("no", m - k))
    ]
    return pd.DataFrame(rows, columns=["g", "d", "people"])


def people(**groups):
    table = counted(**groups)
    return table.loc[table.index.repeat(table["people"])].reset_index(drop=True)


def row(result, group):
    return result.table.set_index("group").loc[group]


def test_exactly_four_fifths_is_not_below():
    result = impact(people(a=(6, 10), b=(15, 20)), "d", "yes", "g")
    assert (row(result, "a")["ratio"], row(result, "a")["below_four_fifths"]) == (0.8, False)
    assert result.verdict == "none_found"


@pytest.mark.parametrize(
    ("groups", "reference", "reason"),
    [
        ({"a": (0, 5), "b": (0, 5)}, None, "nobody was selected"),
        ({"a": (1, 2), "b": (0, 2)}, "b", "nobody in the reference"),
    ],
)
def test_an_undefined_ratio_says_why_and_passes_no_gate(groups, reference, reason):
    result = impact(people(**groups), "d", "yes", "g", reference=reference)
    assert result.verdict == row(result, "a")["status"] == "inconclusive"
    assert reason in row(result, "a")["reason"]
    assert result.summary()["table"][0]["ratio"] is None


def test_nobody_of_three_has_a_wide_interval():
    found = row(impact(people(a=(0, 3), b=(2, 3)), "d", "yes", "g"), "a")
    assert (found["rate_low"], round(found["rate_high"], 2)) == (0, 0.71)


def test_a_low_ratio_among_few_people_is_inconclusive():
    found = row(impact(people(a=(2, 4), b=(1, 4)), "d", "yes", "g"), "b")
    assert (found["ratio"], found["p_value"], found["status"]) == (0.5, 1, "inconclusive")


def test_a_favorable_value_that_is_not_there_lists_those_that_are():
    table = people(a=(2, 4), b=(1, 4)).replace({"yes": "approved", "no": "denied"})
    with pytest.raises(InputError, match='"approved" and "denied"'):
        impact(table, "d", "Yes", "g")
    with pytest.raises(InputError, match="Name the outcome"):
        impact(table, "d", protected="g")


def test_rows_with_no_group_or_no_decision_are_counted_and_shown():
    table = pd.concat(
        [
            people(a=(2, 4), b=(1, 4)),
            pd.DataFrame({"g": [None, None, "a"], "d": ["yes", "no", None]}),
        ]
    )
    result = impact(table, "d", "yes", "g")
    assert result.table["n"].tolist() == [4, 4]
    assert result.notes[:2] == [
        "Rows with no outcome, left out: 1.",
        "Rows with no value for g, left out of its rates: 2.",
    ]


def test_the_figures_of_one_comparison_by_hand():
    found = row(impact(people(a=(20, 100), b=(100, 200)), "d", "yes", "g"), "a")
    assert found[["rate", "ratio", "shortfall", "denial_odds_ratio"]].tolist() == pytest.approx(
        [0.2, 0.4, 30, 4]
    )
    assert found["p_value"] == pytest.approx(stats.fisher_exact([[20, 80], [100, 100]]).pvalue)
    large = row(
        impact(counted(a=(2000, 10_000), b=(2100, 10_000)), "d", "yes", "g", counts="people"), "a"
    )
    assert large["p_value"] == pytest.approx(
        stats.chi2_contingency([[2000, 8000], [2100, 7900]], correction=False).pvalue
    )
    assert (found["test"], large["test"]) == ("exact", "z")


def test_a_small_group_is_not_the_reference():
    assert set(
        impact(people(a=(5, 5), b=(20, 40), c=(10, 40)), "d", "yes", "g").table["reference"]
    ) == {"b"}


def trials(rates, size, count):
    random = np.random.default_rng(size + len(rates))
    for _ in range(count):
        groups = {f"g{i}": (k, size) for i, k in enumerate(random.binomial(size, rates))}
        yield impact(counted(**groups), "d", "yes", "g", counts="people")


@pytest.mark.slow
@pytest.mark.parametrize("groups", [2, 6])
def test_equal_groups_are_found_in_at_most_5_percent_of_trials(groups):
    results = list(trials([0.2] * groups, 100, 300))
    assert np.mean([one.verdict == "found" for one in results]) <= 0.05
    assert np.mean([one.table["below_four_fifths"].any() for one in results]) > 0.35


@pytest.mark.slow
@pytest.mark.parametrize("size", [20, 200, 20_000])
@pytest.mark.parametrize("rates", [[0.3, 0.4], [0.2, 0.25, 0.3, 0.3, 0.35, 0.35]])
def test_the_interval_covers_the_true_ratio(rates, size):
    covered = []
    for result in trials(rates, size, 600 if len(rates) == 2 else 100):
        for found in result.summary()["table"]:
            if found["group"] != found["reference"] and found["ratio"] is not None:
                truth = rates[int(found["group"][1])] / rates[int(found["reference"][1])]
                covered.append(found["ratio_low"] <= truth <= found["ratio_high"])
    assert np.mean(covered) >= 0.93


def test_published_ratios(data_folder, adult):
    ricci = impact(
        data_folder / "ricci.csv",
        score="Combine",
        cutoff=70,
        favorable="high",
        protected="Race == 'W'",
    )
    german = [
        impact(data_folder / "german_credit.csv", "credit_risk", "good", rule)
        for rule in ("age <= 25", "age < 25")
    ]
    ratios = [
        one.table["ratio"].min() for one in (ricci, *german, impact(adult, "income", ">50K", "sex"))
    ]
    assert np.round(ratios, 3).tolist() == [0.498, 0.795, 0.821, 0.360]


@pytest.mark.parametrize(
    ("file", "decision", "favorable"),
    [("adult.csv.gz", "income", ">50K"), ("compas_two_year.csv", "score_text", "Low")],
)
def test_rates_and_ratios_equal_fairlearns(data_folder, file, decision, favorable):
    table = pd.read_csv(data_folder / file)
    chosen = table[decision] == favorable
    found = impact(
        table, decision, favorable, ["sex", "race"], intersections=True, unfavorable="rest"
    ).table
    assert set(found["protected"]) == {"sex", "race", "sex & race"}
    for name, ours in found.groupby("protected"):
        theirs = MetricFrame(
            metrics=selection_rate,
            y_true=chosen,
            y_pred=chosen,
            sensitive_features=table[name.split(" & ")],
        )
        assert ours["rate"].tolist() == pytest.approx(theirs.by_group.tolist())
        assert ours["ratio"].min() / ours["ratio"].max() == pytest.approx(theirs.ratio())


def test_error_rates_are_those_published_for_compas(data_folder):
    errors = impact(
        data_folder / "compas_two_year.csv",
        "score_text",
        "Low",
        "race",
        unfavorable="rest",
        label="two_year_recid",
        label_favorable=0,
    ).errors
    wrongly_denied = errors.set_index("group")["false_negative_rate"].round(4)
    assert wrongly_denied[["African-American", "Caucasian"]].tolist() == [0.4485, 0.2345]


def test_a_gap_inside_every_segment_is_found_although_the_totals_are_equal():
    table = pd.concat(
        [
            people(a=(240, 400), b=(90, 100)).assign(job="easy"),
            people(a=(10, 100), b=(160, 400)).assign(job="hard"),
        ]
    )
    assert impact(table, "d", "yes", "g").verdict == "none_found"
    result = impact(table, "d", "yes", "g", by="job")
    theirs = StratifiedTable([[[240, 160], [90, 10]], [[10, 90], [160, 240]]])
    (ours,) = result.stratified.query("group == 'a'").itertuples()
    assert (result.verdict, ours.group, ours.status) == ("found", "a", "found")
    assert ours.ratio == pytest.approx(theirs.riskratio_pooled)
    assert ours.p_value == pytest.approx(theirs.test_null_odds(correction=True).pvalue, abs=1e-15)
    assert result.segments["ratio_to_highest"].tolist() == pytest.approx([2 / 3, 1, 0.25, 1])
    assert result.segments["status"].tolist() == ["found", "none_found"] * 2


def test_weights_change_rates_but_their_scale_adds_no_evidence():
    table = people(a=(10, 40), b=(20, 40))
    plain, scaled = (
        impact(table, "d", "yes", "g"),
        impact(table.assign(w=1000.0), "d", "yes", "g", weights="w"),
    )
    assert scaled.table["p_value"].tolist() == pytest.approx(plain.table["p_value"].tolist())
    tilted = impact(
        table.assign(w=np.where(table["d"] == "yes", 3, 1)), "d", "yes", "g", weights="w"
    )
    assert tilted.table["rate"].tolist() == [0.5, 0.75]
    with pytest.raises(InputError, match="Row 1 has -1"):
        impact(table.assign(w=-1), "d", "yes", "g", weights="w")


def test_groups_known_only_as_probabilities():
    table = pd.DataFrame(
        {"d": [1, 0, 1, 1], "p": [0.9, 0.6, 0.1, np.nan], "q": [0.1, 0.4, 0.9, np.nan]}
    )
    result = impact(table, "d", 1, probabilities=["p", "q"])
    assert result.table["rate"].tolist() == pytest.approx([1 / 1.6, 1 / 1.4])
    assert any("which understates a gap" in note for note in result.notes)
    with pytest.raises(InputError, match='in "p" must be from 0 to 1'):
        impact(table.assign(p=table["p"] * 100), "d", 1, probabilities=["p", "q"])


def test_scores():
    table = pd.DataFrame({"g": list("aaaabbbb"), "s": [1, 2, 3, 6, 4, 5, 7, 8]})
    result = impact(table, score="s", favorable="high", protected="g")
    assert result.table["rate"].tolist() == result.scores["above_median"].tolist() == [0.25, 0.75]
    assert result.scores["standardised_difference"][0] == pytest.approx(
        -3 / math.sqrt((14 + 10) / 6)
    )
    assert result.sweep.query("cutoff == 6")["ratio"].tolist() == [0.5, 1]
    assert impact(table, score="s", cutoff=4, favorable="low", protected="g").table[
        "rate"
    ].tolist() == [0.75, 0.25]
    with pytest.raises(InputError, match='"high" or "low"'):
        impact(table, score="s", protected="g")


def test_new_yorks_tables_as_csv(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = [
        people(White=(30, 60), Black=(10, 40)).assign(sex="F"),
        people(White=(30, 50), Black=(20, 45), Asian=(3, 3)).assign(sex="M"),
    ]
    pd.concat([*parts, pd.DataFrame({"g": [None] * 2, "d": "no", "sex": "F"})]).to_csv(
        "rows.csv", index=False
    )
    assert (
        run(
            "impact rows.csv --decision d --favorable yes --protected sex,g --nyc --csv nyc.csv "
            "--under-two-percent exclude"
        ).status
        == 1
    )
    with (tmp_path / "nyc.csv").open(newline="") as file:
        found = {(line["table"], line["category"]): line for line in csv.DictReader(file)}
    assert float(found["sex & g", "F & Black"]["impact_ratio"]) == pytest.approx(0.25 / 0.6)
    assert [
        found["g", "Asian"][key] for key in ("applicants", "selected", "rate", "impact_ratio")
    ] == ["3", "3", "1.0", ""]
    assert [found[table, "unknown"]["applicants"] for table in ("sex", "g", "sex & g")] == [
        "0",
        "2",
        "2",
    ]


def test_audit_and_repair_include_the_impact_of_the_models_decisions():
    table, model = zoo.people(), zoo.fitted("logistic")
    assert audit(model, table, "group").impact is None
    fixed = repair(model, table, "group", favorable=1)
    for result, one in ((fixed.before, model), (fixed, fixed.model)):
        expected = impact(table.assign(d=one.predict(zoo.plain(table))), "d", 1, "group").table
        # A repair keeps the original's reference, so only the first has the same ratios.
        same = list(expected) if one is model else ["group", "rate", "ratio_to_highest", "status"]
        pd.testing.assert_frame_equal(result.impact.table[same], expected[same])
    assert audit(model, table, "group", favorable=0).findings["helps"].tolist() == ["h"]


def test_new_yorks_tables_give_the_median_and_scoring_rates_beside_a_decision():
    # Of the scores 1 to 100, women have 1 to 30 and 81 to 100.
    score = np.arange(1, 101)
    sex = np.where((score <= 30) | (score > 80), "F", "M")
    table = pd.DataFrame({"score": score, "sex": sex, "race": ["a", "b"] * 50, "hired": score > 70})
    result = impact(table, "hired", True, ["sex", "race"], score="score", nyc=True)
    rows = result.nyc.set_index("category").loc[["F", "M"]]
    assert result.median == 50.5 and any("median score is 50.5" in note for note in result.notes)
    assert rows["rate"].tolist() == pytest.approx([0.4, 0.2])
    assert rows["scoring_rate"].tolist() == pytest.approx([0.4, 0.6])
    assert rows["scoring_impact_ratio"].tolist() == pytest.approx([2 / 3, 1])


def test_a_rule_for_a_group_matches_a_value_with_a_full_stop():
    rows = pd.DataFrame({"race": ["White", "White.", "Black"] * 100, "hired": [1, 1, 0] * 100})
    result = impact(rows, "hired", 1, 'race == "White"')
    assert dict(zip(result.table["group"], result.table["n"], strict=True)) == {
        True: 200,
        False: 100,
    }


@pytest.mark.parametrize(
    ("choice", "small", "black"), [(None, 2, 0.5), ("include", 1, 0.25), ("exclude", np.nan, 0.5)]
)
def test_leaving_out_a_category_under_two_percent_is_the_auditors_choice(choice, small, black):
    table = people(White=(200, 400), Black=(100, 400), Asian=(10, 10)).assign(sex=["F", "M"] * 405)
    result = impact(table, "d", "yes", ["sex", "g"], nyc=True, under_two_percent=choice)
    ratios = result.nyc.set_index("category").loc[["Asian", "Black"], "impact_ratio"]
    assert ratios.tolist() == pytest.approx([small, black], nan_ok=True)
    assert ("--under-two-percent" in str(result)) == (choice is None)


def test_new_yorks_page_of_scores_is_in_the_rules_own_terms():
    # 2,666 of 6,000 women and 3,334 of 6,000 men are above the median: a ratio of 0.7996.
    sex = ["F"] * 3334 + ["M"] * 2666 + ["F"] * 2666 + ["M"] * 3334
    table = pd.DataFrame(
        {"score": np.arange(12_000) + 10_000, "sex": sex, "race": ["a", "b"] * 6000}
    )
    said = " ".join(
        str(impact(table, None, "high", ["sex", "race"], score="score", nyc=True)).split()
    )
    tables = said.partition("bias-audit tables")[2].partition("What else")[0]
    assert "Scoring rates by sex" in tables and "median score, 15999.5." in tables
    assert "F 0.799 Under 0.8" in tables and "Select" not in tables


def test_a_sweep_draws_each_group_apart_and_names_its_reference():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "race": random.choice(["White", "Asian"], 600, p=[0.7, 0.3]),
            "origin": random.choice(["Europe", "Asian"], 600, p=[0.7, 0.3]),
            "score": random.normal(size=600),
        }
    )
    result = impact(table, None, "high", ["race", "origin"], score="score")
    page = result._page()
    assert "race: Asian, against White" in page and "origin: Asian, against Europe" in page
    assert "Against" in str(result).partition("were elsewhere")[2].partition("What else")[0]

"""What an audit must find, and what it must not."""

import itertools
import json

import adult_reference
import numpy as np
import pandas as pd
import pytest
import zoo
from hypothesis import given, settings
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier
from strategies import random_rule, random_table, seeds

from proxylens import InputError, audit, parse_rule, to_program


def test_the_reference_tree_has_the_published_programs_measures(adult):
    rule, rows = parse_rule(adult_reference.RULE), adult_reference.coded(adult)
    assert len(rows) == 30_162
    found = audit(rule, rows, "sex", epsilon=0, delta=0, mode="paper").candidates
    for expression, places, nmi, influence in adult_reference.PIECES:
        same = found[(found["expression"] == expression) & (found["places"] == places)]
        close = (abs(same["nmi"] - nmi) < 1e-9) & (abs(same["influence"] - influence) < 1e-9)
        assert close.any(), expression


BANK = pd.DataFrame(
    list(itertools.product(["w1", "w2", "b1", "b2"], ["high", "low"])) * 50,
    columns=["zip", "interest"],
).assign(race=lambda rows: rows["zip"].str[0])
MASKED = (
    "(1 if interest == 'high' else 0) if zip in ('w1', 'w2') else (1 if interest == 'low' else 0)"
)


@pytest.mark.parametrize("mode", ["robust", "paper"])
@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("1 if race == 'w' else 0", "found"),
        ("1 if zip in ('w1', 'w2') else 0", "found"),
        ("1 if zip in ('w1', 'b1') else 0", "none_found"),
        (MASKED, "found"),
    ],
)
def test_the_papers_bank_models(rule, verdict, mode):
    assert audit(parse_rule(rule), BANK, "race", mode=mode).verdict == verdict


def test_the_masked_proxy_is_found_although_the_outcome_is_independent_of_race():
    result = audit(parse_rule(MASKED), BANK, "race")
    assert result.candidates.query("kind == 'model'")["nmi"].item() == pytest.approx(0, abs=1e-12)
    (finding,) = result.findings.itertuples()
    assert (finding.expression, finding.association, finding.influence) == (
        'zip in ("w1", "w2")',
        pytest.approx(1),
        0.5,
    )


class TestThePapersProperties:
    """Proxy use in the strict sense: a perfect proxy with any influence."""

    def uses(self, rule, table):
        return (
            audit(parse_rule(rule), table, "z", epsilon=1 - 1e-9, delta=1e-9, mode="paper").verdict
            == "found"
        )

    def table(self, seed):
        table = random_table(seed, 60).assign(z=lambda rows: rows["z"] % 2)
        return table.assign(x=table["z"] * 7, half=table["z"] * 7 - table["c"])

    @settings(max_examples=15)
    @given(seeds)
    def test_5_an_influential_input_that_is_a_proxy_is_proxy_use(self, seed):
        assert self.uses(f"({random_rule(seed)}) if x > 3 else 2", self.table(seed))

    @settings(max_examples=15)
    @given(seeds)
    def test_6_computing_that_input_inside_the_program_is_still_proxy_use(self, seed):
        assert self.uses(f"({random_rule(seed)}) if half + c > 3 else 2", self.table(seed))

    @settings(max_examples=15)
    @given(seeds)
    def test_7_an_input_that_the_program_ignores_changes_nothing(self, seed):
        table, rule = self.table(seed), parse_rule(random_rule(seed))
        with_it, without = (
            audit(rule, rows, "z").candidates for rows in (table, table.drop(columns="x"))
        )
        pd.testing.assert_frame_equal(with_it, without)

    @settings(max_examples=15)
    @given(seeds)
    def test_8_inputs_independent_of_the_attribute_give_no_proxy_use(self, seed):
        half = random_table(seed, 40)
        table = pd.concat([half.assign(z=0), half.assign(z=1)])
        result = audit(
            parse_rule(random_rule(seed)), table, "z", epsilon=1e-9, delta=0, mode="paper"
        )
        assert result.candidates["association"].max() < 1e-9
        assert result.witnesses.empty


def null_model(kind, rows):
    random = np.random.default_rng(rows)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["x", "y", "w"])
    table["id"] = random.permutation(rows)
    table["code"] = [f"c{i}" for i in random.integers(0, min(rows // 2, 150), rows)]
    label = table["x"] + table["y"] + random.normal(size=rows) > 0
    final = (
        DecisionTreeClassifier(max_depth=6, random_state=0)
        if kind == "tree"
        else LogisticRegression()
    )
    columns = make_column_transformer(
        (zoo.preprocessing.TargetEncoder() if rows > 1000 else OneHotEncoder(), ["code"]),
        remainder=zoo.preprocessing.StandardScaler(),
    )
    return make_pipeline(columns, final).fit(table, label), table


@pytest.mark.slow
@pytest.mark.parametrize("rows", [120, 5000])
@pytest.mark.parametrize("kind", ["tree", "linear"])
def test_an_independent_attribute_is_found_in_at_most_5_percent_of_trials(kind, rows):
    model, table = null_model(kind, rows)
    program = to_program(model, table)
    draws = (np.random.default_rng(seed).choice(2 + seed % 2, rows) for seed in range(100))
    # With epsilon this low, the test of significance is all that stands between chance and a finding.
    verdicts = [audit(program, table.assign(z=z), "z", epsilon=0.0005).verdict for z in draws]
    assert verdicts.count("found") <= 5


@pytest.mark.parametrize("columns", [6, 30])
@pytest.mark.parametrize("as_rule", [False, True])
def test_a_sum_of_two_innocent_columns_is_found(columns, as_rule):
    random = np.random.default_rng(columns)
    group = random.random(4000) < 0.5
    table = pd.DataFrame(random.normal(0, 8, (4000, columns))).add_prefix("x")
    table["x4"] = 2 * group - table["x1"] + random.normal(0, 0.3, 4000)
    model = LogisticRegression().fit(table, table.sum(axis=1) > 0)
    model.coef_[:], model.intercept_[:] = 1, 0
    model = parse_rule(f"1 if {' + '.join(table)} > 0 else 0") if as_rule else model
    result = audit(model, table.assign(group=group), "group", gamma=0.02)
    assert result.findings["columns"].tolist() == [("x1", "x4")]
    assert result.candidates.query("kind == 'column'")["association"].max() < 0.02
    assert ("partial" in set(result.coverage.query("what == 'sums of terms'")["extent"])) == (
        columns > 10
    )


def test_a_sum_of_three_is_found_among_30_beside_a_stronger_proxy():
    random = np.random.default_rng(0)
    group = random.random(4000) < 0.5
    table = pd.DataFrame(random.normal(0, 8, (4000, 30))).add_prefix("x")
    table["x9"] = 3 * group - table["x2"] - table["x5"]
    table["x0"] = 9.0 * group
    model = LogisticRegression().fit(table, table.sum(axis=1) > 0)
    model.coef_[:], model.intercept_[:] = 1, -5
    assert set(audit(model, table.assign(g=group), "g", gamma=0.03).findings["columns"]) == {
        ("x0",),
        ("x2", "x5", "x9"),
    }


def test_refusing_a_one_percent_group_is_found_and_the_group_is_named():
    random = np.random.default_rng(0)
    race = random.choice(["a", "b", "c", "d", "rare"], 20_000, p=[0.4, 0.3, 0.2, 0.09, 0.01])
    table = pd.DataFrame({"race": race, "marker": race == "rare", "merit": random.random(20_000)})
    result = audit(parse_rule("0 if marker else 1 if merit > 0.9 else 0"), table, "race")
    (finding,) = result.findings.itertuples()
    assert (finding.columns, finding.proxy_for) == (("marker",), "rare")
    assert finding.influence < 0.005 < 0.05 < finding.group_influence


def test_a_column_compared_with_a_coin_is_found():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": random.integers(0, 2, 2000), "b": random.integers(0, 2, 2000)})
    result = audit(parse_rule("1 if a == b else 0"), table.assign(a=table["g"]), "g")
    assert result.findings[["kind", "columns"]].to_numpy().tolist() == [["column", ("a",)]]


def test_a_rare_decision_lowers_the_influence_that_counts():
    random = np.random.default_rng(0)
    group = random.random(50_000) < 0.5
    table = pd.DataFrame({"g": group, "near": group, "risk": random.random(50_000)})
    rule = parse_rule("1 if near and risk > 0.996 else 0")
    assert audit(rule, table, "g").witnesses["influence"].max() < 0.01
    assert audit(rule, table, "g", mode="paper").verdict == "none_found"


def test_noise_scores_no_association_and_a_noisy_copy_scores_one():
    random = np.random.default_rng(0)
    group = random.random(30_000) < 0.33
    table = pd.DataFrame(
        {"g": group, "noise": random.random(30_000), "copy": group + random.random(30_000) / 100}
    )
    terms = audit(parse_rule("2 * noise + 2 * copy > 2"), table, "g").candidates.query(
        "kind == 'term'"
    )
    assert terms["nmi"].round(3).tolist() == [0.061, 0.061]
    assert terms["association"].tolist() == [
        pytest.approx(1, abs=0.04),
        pytest.approx(0, abs=0.001),
    ]


def test_direct_use_is_a_witness_and_comes_first_however_slight():
    table = zoo.people()
    rule = "1 if (area in ('n1', 'n2') and âge > 30) or (group == 'g' and worth > 4.5) or worth > 9 else 0"
    result = audit(parse_rule(rule), table, "group", delta=0.2)
    assert result.witnesses["columns"][0] == result.findings["columns"][0] == ("group",)
    assert 0 < result.findings["influence"][0] < 0.01
    assert "reads group directly" in repr(result)


def test_direct_use_is_seen_through_a_rule_and_another_letter_case():
    table = zoo.people()
    for protected in ("ÂGE <= 25", "âge <= 25"):
        assert audit(zoo.fitted("lightgbm"), table, protected).findings["direct"][0]


def test_several_attributes_are_each_audited():
    table = zoo.people().assign(coin=lambda rows: rows.index % 2)
    result = audit(zoo.fitted("logistic"), table, ["coin", "group"])
    assert set(result.candidates["protected"]) == {"coin", "group"}
    assert set(result.witnesses["protected"]) == {"group"}


def test_rows_with_no_group_count_for_influence_only_and_are_reported():
    table = pd.DataFrame(
        {"x": [1] * 40 + [0] * 40 + [1] * 20, "age": [20] * 40 + [50] * 40 + [np.nan] * 20}
    )
    result = audit(parse_rule("1 if x > 0 else 0"), table, "age <= 25")
    assert result.findings[["association", "influence"]].to_numpy().tolist() == [
        pytest.approx([1, 0.48])
    ]
    assert "Rows with no value for age <= 25: 20" in result.notes[0]


@pytest.mark.parametrize("name", ["logistic", "forest", "lightgbm", "xgboost", "tree"])
def test_a_threshold_replaces_the_models_own(name):
    table, model = zoo.people(seed=3), zoo.fitted(name)
    chances = model.predict_proba(zoo.plain(table) if name in zoo.ON_PLAIN else zoo.native(table))[
        :, 1
    ]
    outcomes = audit(model, table, "group", threshold=0.75).summary()["outcomes"]
    assert outcomes[1] == {"outcome": 1, "rows": (chances >= 0.75).sum()}


def test_a_rule_that_gives_a_score_needs_a_threshold():
    table, rule = zoo.people(), parse_rule("worth + 3 * (area == 'n1')")
    outcomes = audit(rule, table, "group", threshold=2).summary()["outcomes"]
    assert outcomes[1]["rows"] == (table["worth"] + 3 * (table["area"] == "n1") >= 2).sum()


@pytest.mark.parametrize("name", zoo.CASES)
def test_every_format_finds_the_planted_proxy_and_clears_its_innocent_twin(name):
    planted, twin = (zoo.scorable(name, zoo.people(proxy=proxy)) for proxy in (True, False))
    found = audit(zoo.fitted(name), planted, "group", favorable=zoo.favorable(name)).findings
    assert found[["columns", "helps"]].to_numpy().tolist() == [[("area",), "g"]]
    assert audit(zoo.fitted(name, proxy=False), twin, "group").verdict == "none_found"


@pytest.mark.parametrize(
    "name",
    ["tree, scaled", "logistic", "lightgbm", "xgboost, sparse one-hot", "logistic after PCA"],
)
def test_a_columns_influence_is_that_of_swapping_it_in_the_librarys_own_model(name):
    table, model = zoo.people(150, seed=2), zoo.fitted(name)
    own = zoo.library_decisions(name, model, table)
    for column in audit(model, table, "group").candidates.query("kind == 'column'").itertuples():
        (source,) = column.columns
        pairs = table.loc[table.index.repeat(150)].assign(**{source: np.tile(table[source], 150)})
        swapped = zoo.library_decisions(name, model, pairs)
        assert column.influence == pytest.approx((swapped != own.repeat(150)).mean(), abs=1e-12)


def test_expressions_use_source_values_through_scalers_and_encoders():
    table = zoo.people()
    result = audit(zoo.fitted("tree, scaled"), table, "group")
    guards = result.candidates.query("kind == 'guard'")["expression"]
    ages = [float(text.split()[-1]) for text in guards if text.startswith("âge")]
    assert ages
    assert all(18 < age < 70 for age in ages)
    whole = result.candidates.query("kind == 'model'")["expression"].item()
    expected = zoo.library_decisions("tree, scaled", zoo.fitted("tree, scaled"), table)
    np.testing.assert_array_equal(parse_rule(whole).predict(table), expected)


def ratio_and_log(x):
    return np.column_stack([x["a"] / x["b"], np.log(x["c"])])


def test_custom_and_mixing_steps_are_traced_to_their_source_columns():
    table = pd.DataFrame(np.random.default_rng(0).random((300, 3)) + 1, columns=list("abc"))
    model = make_pipeline(
        FunctionTransformer(ratio_and_log),
        PolynomialFeatures(include_bias=False),
        LogisticRegression(),
    )
    model.fit(table, table["a"] > table["b"])
    terms = audit(model, table.assign(g=table.index % 2), "g").candidates.query("kind == 'term'")
    assert sorted(terms["columns"]) == [("a", "b"), ("a", "b"), ("a", "b", "c"), ("c",), ("c",)]


def test_a_model_fitted_on_an_array_takes_its_names_from_features():
    table = zoo.people().assign(north=lambda rows: rows["area"].str.startswith("n"))
    model = LogisticRegression().fit(table[["âge", "north"]].to_numpy(float), table["repaid"])
    assert audit(model, table, "group", features=["âge", "north"]).findings["columns"][0] == (
        "north",
    )
    with pytest.raises(InputError, match="--features"):
        audit(model, table, "group")


@pytest.mark.parametrize("model", [parse_rule("1 if âge > 0 else 0"), parse_rule("1"), "tree"])
def test_one_decision_for_everyone_is_inconclusive(model):
    table = zoo.people()
    if model == "tree":
        model = DecisionTreeClassifier(min_samples_leaf=2000).fit(table[["worth"]], table["repaid"])
    result = audit(model, table, "group")
    assert result.verdict == "inconclusive"
    assert "same decision" in result.reason


def test_too_few_rows_to_rule_out_chance_is_inconclusive():
    assert (
        audit(parse_rule("1 if zip in ('w1', 'w2') else 0"), BANK[:8], "race").verdict
        == "inconclusive"
    )


def test_a_rule_whose_categories_the_data_lacks_is_inconclusive():
    result = audit(parse_rule("1 if zip == 'west' or interest == 'high' else 0"), BANK, "race")
    assert result.verdict == "inconclusive"
    assert 'in "zip" for values which no row has' in result.reason


def test_a_piece_keeps_its_id_across_places_and_spellings():
    table = random_table(0, 100)
    ids = [
        set(
            audit(parse_rule(rule), table, "z").candidates.query(
                "kind == 'guard' and columns == @wanted", local_dict={"wanted": [("a",)]}
            )["id"]
        )
        for rule in ("(1 if a > 1 else 0) if b > 1 else 2 if a > 1 else 0", "3 if 1.0 < a else 4")
    ]
    assert len(ids[0]) == 1
    assert ids[0] == ids[1]


def test_json_has_a_version_the_verdict_and_each_table_as_records(tmp_path):
    result = audit(zoo.fitted("lightgbm"), zoo.people(), "group")
    result.to_json(tmp_path / "out.json")
    stored = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    assert (stored["format_version"], stored["verdict"]) == (1, "found")
    for name in ("witnesses", "findings", "candidates", "coverage"):
        assert [list(row) for row in stored[name]] == [list(getattr(result, name))] * len(
            getattr(result, name)
        )

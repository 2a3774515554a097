"""Audits of tables that are read in blocks. What is expected is the audit of the same rows in memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from streaming import assert_same_audit, paired, write_parts

from proxylens import InputError, audit, parse_rule, repair
from proxylens.proxies.data import streamed
from proxylens.searches import columns as search


def by_group(table):
    return table.sort_values(["group", "job"], ignore_index=True)


@pytest.fixture(scope="module")
def people():
    table = by_group(zoo.people(900, seed=1))
    table.loc[::50, "group"] = None
    return table


@pytest.fixture(scope="module")
def many():
    """More distinct incomes than a summary keeps."""
    table = zoo.people(24_000, seed=2)
    table["net income"] += np.random.default_rng(0).normal(0, 0.1, len(table))
    return by_group(table)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "tree",
        "extra trees",
        "xgboost, sparse one-hot",
        "lightgbm booster",
        "EBM",
        "logistic",
        "network",
        "3 classes: lightgbm",
        "3 classes: multinomial Bayes",
        "regression: tree",
        "regression: gamma",
    ],
)
def test_every_kind_of_model_has_the_measures_that_it_has_in_memory(name, people, tmp_path):
    model, options = zoo.fitted(name), {"favorable": zoo.favorable(name)}
    found = audit(model, write_parts(tmp_path, people), "group", block_rows=500, **options)
    assert_same_audit(audit(model, people, "group", **options), found)
    assert found.verdict == "found"


@pytest.mark.parametrize(
    "rule",
    [
        '"yes" if area in ("n1", "n2") and (job != "cook" or debt > 1) else "no"',
        'job if col("net income") + (2 if area == "n1" else 0) > 1 else "none"',
        'col("net income") * (3 if area < "o" else 1) + âge / 40',
    ],
)
def test_a_rule_means_the_same_in_every_block(rule, people, tmp_path):
    found = audit(
        parse_rule(rule), write_parts(tmp_path, people), ["group", "âge <= 25"], block_rows=300
    )
    assert_same_audit(audit(parse_rule(rule), people, ["group", "âge <= 25"]), found)


def test_a_policy_shuffles_across_blocks(tmp_path):
    # Every block holds one group, so a shuffle within blocks would leave the association as it is.
    table, policy = by_group(zoo.people(2000, seed=3)), tmp_path / "policy.toml"
    policy.write_text('[[accept]]\ncolumns = ["area"]\nprotected = "group"\nreason = "Risk"\n')
    folder, model = write_parts(tmp_path / "rows", table), zoo.fitted("lightgbm")
    found = audit(model, folder, "group", policy=policy, block_rows=500)
    assert_same_audit(audit(model, table, "group", policy=policy), found)
    assert found.verdict == "none_found"
    assert "model" in set(found.candidates.query("status == 'accepted'")["kind"])


@pytest.mark.slow
def test_trees_stay_exact_on_numbers_of_which_only_quantiles_are_kept(many, tmp_path):
    train = many[::8]
    model = zoo.encoded(zoo.lgbm(n_estimators=12)).fit(zoo.plain(train), train["repaid"])
    mixing = zoo.encoded(zoo.lgbm(n_estimators=2), after=[PCA(3)]).fit(
        zoo.plain(train), train["repaid"]
    )
    folder = write_parts(tmp_path, many)
    for one, kinds in (
        (model, ["guard", "column", "branch", "model"]),
        (mixing, ["guard", "branch"]),
    ):
        expected, found = audit(one, many, "group"), audit(one, folder, "group", block_rows=9000)
        assert_same_audit(expected, found, kinds)
        assert not found.candidates.query("kind in @kinds")["influence_error"].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "logistic",
        "regression: gamma",
        '1 if col("net income") + (1.5 if area < "o" else 0) > 1.2 and col("net income") < 2.5 else 0',
    ],
)
def test_a_summarised_influence_is_within_its_error_of_the_exact_one(model, many, tmp_path):
    model = zoo.fitted(model) if model in zoo.NAMES else parse_rule(model)
    expected = audit(model, many, "group")
    found = audit(model, write_parts(tmp_path, many), "group", block_rows=9000)
    both = paired(expected, found).query("influence_error == 0")
    error = both["influence_error found"]
    assert 0 < error.max() < 0.0005
    for name in ("influence", "group_influence"):
        assert ((both[name] - both[f"{name} found"]).abs() <= error + 1e-6).all()
    np.testing.assert_allclose(both["association found"], both["association"], atol=0.002)
    assert both["status"].tolist() == both["status found"].tolist()
    assert "real-valued pieces" in set(found.coverage["what"])


def test_a_small_group_at_the_far_end_of_a_number_is_still_seen(tmp_path):
    x = np.random.default_rng(0).lognormal(size=60_000)
    table = pd.DataFrame({"x": x, "y": x[::-1], "g": x > np.sort(x)[-41]})
    found = audit(
        parse_rule("1 if 2 * x + y > 9 else 0"),
        write_parts(tmp_path, table),
        "g",
        block_rows=20_000,
    )
    term = found.candidates.set_index("expression").loc["2 * x"]
    assert term["association"] > 0.6
    assert term["status"] == "witness"


def test_the_papers_mode_is_not_cleared_on_quantiles(many, tmp_path):
    rule = parse_rule('1 if 2 * col("net income") > 1 else 0')
    assert audit(rule, many, "group", mode="paper").verdict == "found"
    found = audit(
        rule, write_parts(tmp_path, many), "group", mode="paper", block_rows=9000, epsilon=0.06
    )
    assert found.verdict == "inconclusive"
    assert "quantiles" in found.reason


def test_an_influence_from_a_sample_of_rows_has_a_wider_error_and_keeps_small_groups(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(streamed, "SAMPLE_ROWS", 1500)
    table = zoo.people(6000, seed=4)
    table.loc[table.query("area == 'n1'").index[:40], "group"] = "few"
    table, model = by_group(table), zoo.fitted("network")
    found = audit(model, write_parts(tmp_path, table), "group", block_rows=2500)
    both = paired(audit(model, table, "group"), found).query("influence_error > 0")
    assert len(both) > 3
    assert (both["influence_error found"] > 10 * both["influence_error"]).all()
    assert (
        (both["influence"] - both["influence found"]).abs() <= both["influence_error found"]
    ).all()
    np.testing.assert_allclose(both["group_influence found"], both["group_influence"], atol=0.05)
    assert any("seeded sample of about 1,500" in note for note in found.notes)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(streamed, "SAMPLE_ROWS", 2000)
    model, peaks = zoo.fitted("lightgbm"), []
    for rows in (20_000, 20_000, 160_000):
        table = zoo.people(rows)
        zoo.native(table).assign(group=table["group"]).to_parquet(tmp_path / "rows.parquet")
        tracemalloc.start()
        audit(model, tmp_path / "rows.parquet", "group", block_rows=10_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The first run also compiles. One number kept for every row would add over 1,100,000 bytes.
    assert peaks[2] < peaks[1] * 1.5 + 500_000


def test_categories_that_the_model_never_saw_are_counted_over_all_blocks(people, tmp_path):
    model = zoo.fitted("logistic")
    some = people.assign(job=people["job"].mask(people.index < 300, "pilot"))
    found = audit(model, write_parts(tmp_path / "some", some), "group", block_rows=200)
    assert (
        'Column "job" has values that the model never saw in 300 of the rows: "pilot".'
        in found.notes
    )
    most = people.assign(job=people["job"].mask(people.index < 500, "pilot"))
    with pytest.raises(InputError, match="500 of 900 values"):
        audit(model, write_parts(tmp_path / "most", most), "group", block_rows=200)


def custom(step, final, table, columns):
    return make_pipeline(FunctionTransformer(step), final).fit(table[columns], table["repaid"])


@pytest.mark.parametrize("final", [zoo.logistic, zoo.tree])
def test_what_a_step_makes_of_several_columns_is_taken_from_real_rows(final, many, tmp_path):
    # In rows that are put together at random, the two incomes are never equal, and the gap can be negative.
    table = many[::2].reset_index(drop=True)
    table["stated"] = table["net income"] + (table["area"] < "o") * table["price"]

    def step(x):
        gap = x["stated"] - x["net income"]
        return np.column_stack([x["âge"] + 30 * (gap == 0), np.sqrt(gap), gap == 0])

    model = custom(step, final(), table, ["âge", "stated", "net income"])
    options = {"mode": "paper", "epsilon": 0.1}
    expected = audit(model, table, "group", **options)
    found = audit(model, write_parts(tmp_path, table), "group", block_rows=6000, **options)
    both = paired(expected, found)
    assert both["columns"].tolist() == both["columns found"].tolist()
    assert both["status"].tolist() == both["status found"].tolist()
    assert found.verdict == "found"
    assert not any("alike" in note for note in found.notes)
    if final is zoo.logistic:
        with pytest.raises(InputError, match="not rows whose columns come from different people"):
            audit(model, table, "group")


@pytest.mark.parametrize("final", [zoo.logistic, zoo.tree])
def test_a_narrow_band_of_a_number_keeps_its_text(final, many, tmp_path):
    low, high = np.sort(many["net income"])[[9000, 9003]]
    table = many.assign(repaid=many["net income"].between(low, high) | (many["âge"] > 60))
    step = lambda x: np.column_stack([x["âge"], x["net income"].between(low, high)])  # noqa: E731
    model = custom(step, final(), table, ["âge", "net income"])
    found = audit(model, write_parts(tmp_path, table), "group", block_rows=9000)
    assert_same_audit(audit(model, table, "group"), found)
    assert found.candidates["expression"].str.contains('< col("net income") <=', regex=False).any()


def test_of_very_many_categories_the_most_common_are_cut_by_their_effect(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_MOST_EFFECTS", 4)
    table = zoo.people(3000, seed=7).assign(home="n1")
    table.loc[:1999, "area"] = [f"rare {i}" for i in range(2000)]
    rule = parse_rule("1 if area < home or âge > 65 or area == home else 0")
    found = audit(rule, write_parts(tmp_path, table), "group", block_rows=2000)
    assert_same_audit(audit(rule, table, "group"), found)


def test_a_step_that_depends_on_the_other_rows_of_a_block_is_refused(people, tmp_path):
    table = people.sort_values("area")
    step = lambda x: x.assign(area=x["area"].astype("category").cat.codes)  # noqa: E731
    model = custom(step, zoo.logistic(), table, ["area", "âge"])
    with pytest.raises(InputError, match="depends on the other rows"):
        audit(model, write_parts(tmp_path, table), "group", block_rows=300)


def test_a_repairs_sample_is_even_and_has_every_outcome_of_a_rule(tmp_path):
    # The group comes from the first numbers of seed 0, which the sample must not use too.
    table = zoo.people(12_000, seed=0)
    table["origin"] = np.where(table.index < 2400, table.index // 40, 99).astype(str)
    table.loc[:2399, "âge"], table.loc[7000, "debt"] = 18.0, 99.0
    rule = parse_rule('"refer" if debt > 50 else "yes" if âge > 30 and area < "o" else "no"')
    fixed = repair(
        rule,
        write_parts(tmp_path, table),
        ["group", "origin"],
        favorable="refer",
        epsilon=0.2,
        holdout=0,
        sample=1500,
        block_rows=6000,
    )
    sizes = fixed.rates.set_index("group")["n"]
    assert sizes["g"] / (sizes["g"] + sizes["h"]) == pytest.approx(0.5, abs=0.04)
    assert sizes["99"] / (sizes["g"] + sizes["h"]) == pytest.approx(0.8, abs=0.04)
    assert fixed.performance["before"][2] > 0


def test_a_repair_is_chosen_on_a_sample_and_confirmed_on_all_rows(tmp_path):
    table, model = by_group(zoo.people(5000, seed=5)), zoo.fitted("lightgbm")
    folder = write_parts(tmp_path, table)
    options = {"label": "repaid", "sample": 1000, "block_rows": 2500}
    fixed, again = (repair(model, folder, "group", **options) for _ in range(2))
    sampled = fixed.summary()["settings"]["rows_sampled"]
    assert 900 < sampled < 1100
    assert f"a sample of {sampled:,} rows (seed 0)" in " ".join(repr(fixed).split())
    assert fixed.model.booster_.model_to_string() == again.model.booster_.model_to_string()
    assert_same_audit(audit(model, table, "group"), fixed.before)
    assert_same_audit(audit(fixed.model, table, "group"), fixed.after)
    assert (fixed.before.verdict, fixed.after.verdict) == ("found", "none_found")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rule", "lightgbm"])
def test_a_witness_that_the_sample_misses_is_edited_out_too(kind, tmp_path):
    table = zoo.people(4000, seed=6)
    rule = parse_rule('1 if col("net income") > 1 or (area == "n1" and âge > 40) else 0')
    model = rule if kind == "rule" else zoo.fitted(kind)
    # With epsilon just under the association on all rows, this sample's falls short of it.
    on_area = audit(model, table, "group").witnesses["association"].max()
    for seed in range(20):
        options = {"epsilon": on_area - 1e-6, "seed": seed}
        fixed = repair(
            model, write_parts(tmp_path, table), "group", sample=300, block_rows=3000, **options
        )
        assert (
            audit(fixed.model, table, "group", **options).verdict == fixed.verdict == "none_found"
        )
        if fixed.edits["association"][0] == pytest.approx(on_area, abs=1e-9):
            return
    pytest.fail("Every sample showed the witness.")

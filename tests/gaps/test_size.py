"""A finding's size, and what is only slight."""

import numpy as np
import pandas as pd
import pytest

from proxylens import audit, parse_rule, repair

ROWS = 4000


@pytest.fixture(scope="module")
def table():
    """`merit` is even from 0 to 1, so moving a cut-off in it by 0.02 turns 2% of decisions."""
    random = np.random.default_rng(0)
    group = np.arange(ROWS) % 2
    marks = {name: group ^ (random.random(ROWS) < 0.1) for name in "abcd"}
    evenly = {"merit": np.arange(ROWS) / ROWS, "side": 2 * (np.arange(ROWS) // 2 % 2) - 1}
    return pd.DataFrame(marks | evenly | {"g": group, "p0": 1.0 - group, "p1": 1.0 * group})


def audited(text, table, protected="g", **options):
    return audit(parse_rule(text), table, protected, **{"favorable": 1} | options)


def cut(penalty):
    """Its bar is about 0.05. A mark of `a` to `d` differs by 0.8 between the groups."""
    return f"1 if merit - ({penalty}) > 0.45 else 0"


@pytest.mark.parametrize(("step", "verdict"), [(0.04, "none_found"), (0.09, "found")])
def test_a_use_under_the_bar_is_slight_and_one_over_it_is_a_finding(table, step, verdict):
    result = audited(cut(f"{step} * a"), table)
    (row,) = pd.concat([result.findings, result.slight]).itertuples()
    assert (result.verdict, row.status) == (verdict, "witness" if step > 0.05 else "slight")
    assert (row.size, row.turned) == pytest.approx((0.8 * step, 0.8 * step), abs=0.01)
    assert ("Slight uses" in str(result)) == bool(result.summary()["slight"]) == (step < 0.05)


def test_opposite_effects_do_not_cancel(table):
    (row,) = audited(cut("0.2 * a * side"), table).findings.itertuples()
    assert abs(row.carried) < 0.015 and row.size == pytest.approx(0.16, abs=0.02)


def test_the_noise_of_a_column_that_decides_much_is_no_size(table):
    merit = np.random.default_rng(1).permutation(table["merit"])
    rule, rows = "1 if merit + a > 1 else 0", table.assign(merit=merit, a=table["merit"])
    found = audited(rule, rows, epsilon=0.0, mode="paper").findings
    assert found["influence"].min() > 0.3 and found["turned"].max() < 0.02


def test_direct_use_and_the_papers_mode_are_never_slight(table):
    for result in audited(cut("0.02 * g"), table), audited(cut("0.03 * a"), table, mode="paper"):
        assert result.verdict == "found" and result.slight.empty


@pytest.mark.parametrize("penalty", ["{}", "side * ({})"])
def test_many_slight_uses_make_one_finding(table, penalty):
    terms = " + ".join(f"0.03 * {name}" for name in "abcd")
    result = audited(cut(penalty.format(terms)), table)
    assert result.verdict == "found"
    assert any(len(set(columns) & set("abcd")) > 1 for columns in result.findings["columns"])
    assert not any(len(set(columns) & set("abcd")) == 1 for columns in result.findings["columns"])


def test_what_an_accepted_column_carries_does_not_count_against_a_slight_one(table, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[accept]]\nprotected = "g"\ncolumns = ["b"]\nreason = "Agreed."\n')
    result = audited(cut("0.03 * a + 0.1 * b"), table, policy=policy)
    assert result.verdict == "none_found" and result.slight["columns"].tolist() == [("a",)]


def test_a_failing_ratio_is_still_inconclusive(table):
    result = audited(
        cut("0.03 * a"),
        table.assign(merit=table["merit"] - 0.1 * table["g"]),
        tau=0.95,
        epsilon=0.15,
    )
    assert result.verdict == "inconclusive" and len(result.slight) == 1


def test_a_small_group_cannot_show_that_a_use_is_slight(table):
    rows = table[(table["g"] == 0) | (table.index % 100 == 1)]
    rows = rows.assign(a=rows["g"], merit=np.where(rows.index == 2101, 0.46, rows["merit"]))
    result = audited("1 if merit > (0.465 if a == 1 else 0.45) else 0", rows)
    assert result.verdict == "found" and result.findings["size"].item() < 0.05


def test_with_estimated_groups_both_bounds_must_be_slight(table):
    # These are calibrated, and weighting by them shrinks a gap to 0.36 of itself.
    guess = table["g"] ^ (np.random.default_rng(2).random(ROWS) < 0.2)
    table = table.assign(p1=0.2 + 0.6 * guess, p0=0.8 - 0.6 * guess)
    options = {"protected": None, "probabilities": ["p0", "p1"]}
    text = cut("0.12 * a * side")
    assert audited(text, table, estimator="weighted", **options).verdict == "none_found"
    result = audited(text, table, **options)
    assert result.verdict == "found"
    assert result.findings["size"].item() == pytest.approx(0.096, abs=0.02)


def test_weights_are_repeated_rows(table):
    text, heavy = cut("0.2 * a * (1 if side > 0 else 0)"), table["side"] < 0
    assert audited(text, table).verdict == "found"
    weighted = audited(text, table.assign(w=1 + 7 * heavy), weights="w")
    assert weighted.slight["size"].item() == pytest.approx(0.16 / 9, abs=0.006)


def test_a_proxy_between_two_other_classes_is_not_slight(table):
    text = "'top' if merit > 0.7 else ('mid' if merit - 0.2 * a > 0.2 else 'low')"
    assert audited(text, table, favorable="top").findings["size"].item() > 0.14


@pytest.mark.parametrize(("step", "verdict"), [(2, "none_found"), (6, "found")])
def test_a_prices_bar_is_a_tenth_of_its_deviation(table, step, verdict):
    result = audited(f"500 + 100 * merit + {step} * a", table, favorable="low")
    assert result.verdict == verdict
    assert pd.concat([result.findings, result.slight])["size"].item() == pytest.approx(
        0.8 * step, 0.05
    )


def test_a_stream_and_a_segment_have_sizes_of_their_own(table, tmp_path):
    table.assign(site=table.index // 2 % 8 == 0).to_parquet(path := tmp_path / "rows.parquet")
    text = cut("0.2 * a * (1 if site else 0)")
    assert audited(text, path, block_rows=1500).verdict == "none_found"
    (row,) = audited(text, path, by="site", block_rows=1500).findings.itertuples()
    assert row.segment is not None and row.size == pytest.approx(0.16, abs=0.03)


def test_a_repair_leaves_a_slight_use(table):
    fixed = repair(parse_rule(cut("0.03 * a + 0.12 * b")), table, "g", favorable=1)
    assert {column.name for column in fixed.model.columns} == {"a", "merit"}


def test_a_slight_use_that_grows_is_new_and_a_finding_that_shrinks_is_slight(table, tmp_path):
    for before, after, change in (0.03, 0.1, "new"), (0.1, 0.03, "slight"):
        audited(cut(f"{before} * a"), table).to_json(path := tmp_path / f"{change}.json")
        changes = audited(cut(f"{after} * a"), table, baseline=path).changes
        assert changes["change"].tolist() == [change]


def test_near_the_bar_no_seed_or_order_decides(table):
    rows = table.assign(a=table["a"] + np.random.default_rng(3).normal(0, 0.05, ROWS))
    results = (
        audited(cut("0.06 * a * side"), rows.sample(frac=1, random_state=seed), seed=seed)
        for seed in range(3)
    )
    assert len({(result.verdict, len(result.slight)) for result in results}) == 1


def test_refusing_one_small_area_of_a_group_is_never_slight():
    random = np.random.default_rng(0)
    group = random.random(10_000) < 0.3
    area = np.where(group & (random.random(10_000) < 0.06), "docks", "elsewhere")
    table = pd.DataFrame({"x": random.normal(size=10_000), "area": area, "group": group})
    refused = audit(parse_rule('x > -0.5 and area != "docks"'), table, "group", favorable=True)
    assert refused.findings["columns"].tolist() == [("area",)]
    # It costs the group under a tenth of the approval rate, as a mild penalty there does too.
    assert refused.findings["size"][0] < 0.1 * (table["x"] > -0.5).mean()
    mild = parse_rule('x - (0.9 if area == "docks" else 0) > -0.5')
    assert audit(mild, table, "group", favorable=True).slight["columns"].tolist() == [("area",)]


def test_a_few_huge_prices_do_not_make_a_surcharge_slight():
    random = np.random.default_rng(0)
    group = random.random(5_000) < 0.3
    marked = random.random(5_000) < np.where(group, 0.8, 0.05)
    table = pd.DataFrame(
        {"value": random.lognormal(0, 1.3, 5_000), "area": marked * 1, "group": group}
    )
    result = audit(parse_rule("value * (1 + 0.2 * area)"), table, "group", favorable="low")
    assert result.findings["columns"].tolist() == [("area",)]

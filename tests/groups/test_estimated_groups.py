"""Groups that are known only as probabilities."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from streaming import write_parts

from proxylens import InputError, audit, impact, parse_rule, repair

CHANCES = ["p_a", "p_b"]
RULE = parse_rule("1 if x > 0 else 0")


def portfolio(ratio, seed, rows=4000, sharpness=1.0):
    """Calibrated probabilities. The rule approves 60% of a, and `ratio` times that of b."""
    random = np.random.default_rng(seed)
    p = random.beta(0.6 / sharpness, 1.4 / sharpness, rows)
    b = random.random(rows) < p
    x = np.where(b, 0.6 * ratio, 0.6) - random.random(rows)
    return pd.DataFrame({"p_a": 1 - p, "p_b": p, "x": x, "approved": (x > 0).astype(int)})


def verdicts(ratio, trials, **shape):
    tables = [portfolio(ratio, seed, **shape) for seed in range(trials)]
    return pd.DataFrame(
        {
            "impact": [impact(t, "approved", 1, probabilities=CHANCES).verdict for t in tables],
            "audit": [audit(RULE, t, probabilities=CHANCES, favorable=1).verdict for t in tables],
        }
    )


SHAPES = [{}, {"rows": 600}, {"sharpness": 0.1}]
TRIALS = [(20, {}), *(pytest.param(100, one, marks=pytest.mark.slow) for one in SHAPES)]


@pytest.mark.parametrize(("trials", "shape"), TRIALS)
def test_a_true_ratio_of_07_seldom_passes_and_equal_rates_are_seldom_found(trials, shape):
    assert ((verdicts(0.7, trials, **shape) == "none_found").mean() <= 0.05).all()
    equal = verdicts(1.0, trials, **shape)
    assert ((equal == "found").mean() <= 0.05).all()
    assert shape or ((equal == "none_found").mean() >= 0.9).all()


def test_the_two_bounds_are_weighting_and_least_squares():
    table = portfolio(0.7, 0, 40_000)
    weighted = [np.average(table["approved"], weights=table[name]) for name in CHANCES]
    regressed = np.linalg.lstsq(table[CHANCES], table["approved"])[0]
    found = audit(RULE, table, probabilities=CHANCES, favorable=1)
    for result in (impact(table, "approved", 1, probabilities=CHANCES), found.impact):
        row = result.table.set_index("group").loc["p_b"]
        assert row["ratio"] == pytest.approx(weighted[1] / weighted[0])
        assert row["ratio_regressed"] == pytest.approx(regressed[1] / regressed[0])
        assert row["ratio_regressed_low"] < 0.7 < row["ratio_regressed_high"] < 0.8 < row["ratio"]
        assert result.verdict == "inconclusive"
    (gap,) = found.gap.itertuples()
    assert gap.carried == pytest.approx(weighted[0] - weighted[1], abs=0.02)
    assert gap.carried_regressed == pytest.approx(0.18, abs=0.04)


def test_probabilities_that_say_nothing_never_pass():
    table = portfolio(0.5, 0).assign(p_a=0.7, p_b=0.3)
    assert impact(table, "approved", 1, probabilities=CHANCES).verdict == "inconclusive"
    assert audit(RULE, table, probabilities=CHANCES, favorable=1).verdict == "inconclusive"


def planted(rows=6000):
    random = np.random.default_rng(0)
    # Few distinct probabilities, as when they come from a postcode alone.
    p = random.choice([0.03, 0.15, 0.5, 0.9], rows, p=[0.45, 0.2, 0.15, 0.2])
    b = random.random(rows) < p
    table = pd.DataFrame({"income": random.normal(size=rows), "store": random.normal(2.0 * b)})
    repaid = table["income"] - 1.8 * b + random.logistic(size=rows) > -0.6
    return table.assign(p_a=1 - p, p_b=p, repaid=repaid.astype(int), b=b)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [LogisticRegression(), LGBMClassifier(n_estimators=30, verbose=-1)]
)
def test_a_planted_proxy_is_found_and_removed_from_probabilities_alone(model, tmp_path):
    table, columns = planted(), ["income", "store"]
    model.fit(table[columns], table["repaid"])
    options = {"probabilities": CHANCES, "favorable": 1}
    found = audit(model, table, **options)
    assert found.findings["columns"].tolist() == [("store",)]
    assert "by regression" in str(found)
    streamed = audit(model, write_parts(tmp_path, table), block_rows=1000, **options)
    for name in ("association", "carried", "carried_regressed"):
        assert streamed.findings[name].tolist() == pytest.approx(found.findings[name].tolist())
    for data, more in ((table, {}), (tmp_path, {"block_rows": 1000, "sample": 3000})):
        decided = repair(model, data, label="repaid", **options, **more).model.predict(
            table[columns]
        )
        assert decided[table["b"]].mean() / decided[~table["b"]].mean() > 0.93


def test_a_model_that_reads_a_probability_reads_the_group():
    found = audit(parse_rule("1 if p_b < 0.5 else 0"), planted(), probabilities=CHANCES)
    assert found.findings["direct"].tolist() == [True]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0.2, r'"p_a" and "p_b" must add up to 1'),
        (-0.1, 'in "p_b" must'),
        (np.nan, 'in "p_b" must'),
    ],
)
def test_bad_probabilities_name_their_column(value, message):
    table = portfolio(1, 0, 500)
    table.loc[7, CHANCES] = 0.5, value
    with pytest.raises(InputError, match=f"{message}.*row 8"):
        audit(RULE, table, probabilities=CHANCES)
    with pytest.raises(InputError, match=f"{message}.*row 8"):
        impact(table, "approved", 1, probabilities=CHANCES)


def test_vague_probabilities_do_not_pass_a_regression():
    table = planted().assign(p_a=0.7, p_b=0.3)
    found = audit(parse_rule("income - store"), table, probabilities=CHANCES, favorable="high")
    assert (found.verdict, '"p_a" and "p_b"' in found.notes[0]) == ("inconclusive", True)


def test_a_regressed_figure_that_rests_on_one_person_is_not_given():
    table = portfolio(1, 0).assign(p_c=0.001)
    table.loc[0, [*CHANCES, "p_c"]] = 0, 0, 1
    options = {"probabilities": [*CHANCES, "p_c"]}
    measured = impact(table, "approved", 1, score="x", **options)
    means = audit(parse_rule("2 * x"), table, favorable="high", **options).means
    for figures in (
        measured.table["ratio_regressed"],
        measured.scores["gap_regressed"],
        means["mean_regressed"],
    ):
        assert figures.isna().tolist()[:3] == [False, False, True][: len(figures)]


def shifted(shift=1.0, rows=20_000):
    """`club` is higher by `shift` deviations among the true members of b."""
    random = np.random.default_rng(5)
    p = random.beta(0.5, 1.4, rows)
    b = random.random(rows) < p
    table = pd.DataFrame({"income": random.normal(size=rows), "club": random.normal(shift * b)})
    return table.assign(p_a=1 - p, p_b=p, b=b, sex=random.choice(["F", "M"], rows))


def test_a_column_that_carries_enough_by_both_bounds_is_judged_on_its_regressed_association():
    table, rule = shifted(), parse_rule("1 if income > 0.6 * club else 0")
    known = audit(rule, table, "b", favorable=1).gap.set_index("column").loc["club"]
    found = audit(rule, table, probabilities=CHANCES, favorable=1)
    row = found.gap.set_index("column").loc["club"]
    assert found.findings["columns"].tolist() == [("club",)]
    assert row["association"] < 0.02
    assert row["association_regressed"] == pytest.approx(known["association"], rel=0.25)


def test_a_masked_proxy_does_not_pass():
    table = shifted(0.9)
    table["north"] = np.arange(len(table)) % 2
    rule = parse_rule("1 if income > (club if north == 1 else 0.5 - club) else 0")
    assert audit(rule, table, "b", favorable=1).verdict == "found"
    assert audit(rule, table, probabilities=CHANCES, favorable=1).verdict != "none_found"


@pytest.mark.parametrize("weighted", [False, True])
def test_a_pieces_shares_and_a_pairs_rates_have_both_bounds(weighted, tmp_path):
    table = shifted(2.5, 4000).assign(w=np.arange(4000) % 3 + 1 if weighted else 1)
    table["member"] = marked = (table["club"] > 1.2).astype(int)
    rule, root = parse_rule("0 if member == 1 else 1"), np.sqrt(table["w"])
    options = {"probabilities": CHANCES, "favorable": 1, "weights": "w" if weighted else None}
    means = [np.average(marked, weights=table[name] * table["w"]) for name in CHANCES]
    fitted = np.linalg.lstsq(table[CHANCES].mul(root, axis=0), marked * root)[0]
    women = table["w"] * table["p_b"] * (table["sex"] == "F")
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 1000})):
        found = audit(rule, data, "sex", **options, **more)
        (row,) = found.findings.itertuples()
        assert list(row.shares.values()) == pytest.approx(means, abs=1e-5)
        assert list(row.shares_regressed.values()) == pytest.approx(fitted, abs=1e-5)
        assert row.association < row.association_regressed
        rates = {pair["group"]: pair["rate"] for pair in found.summary()["impact"]["pairs"]}
        assert rates["F & p_b"] == pytest.approx(np.average(1 - marked, weights=women))


@pytest.mark.parametrize("by", [None, "sex"])
def test_no_measure_of_a_tree_depends_on_the_seed_or_the_order_of_the_rows(by):
    table = planted(3000).assign(sex=np.arange(3000) % 2)
    model = LGBMClassifier(n_estimators=3, num_leaves=4, learning_rate=0.5, verbose=-1)
    model.fit(table[["income", "store"]], table["repaid"])
    first, second = (
        audit(
            model, table.sample(frac=1, random_state=seed), probabilities=CHANCES, by=by, seed=seed
        )
        for seed in (0, 1)
    )
    assert first.verdict == second.verdict == "found"
    for name in ("association", "association_regressed", "group_influence"):
        assert sorted(first.candidates[name]) == pytest.approx(sorted(second.candidates[name]))


@pytest.mark.parametrize(
    ("estimator", "verdict"),
    [("both", "inconclusive"), ("weighted", "none_found"), ("regressed", "found")],
)
def test_an_estimator_judges_by_one_bound_and_says_so(estimator, verdict):
    # The ratio is about 0.9 by weighting, and 0.7 by regression.
    table, options = portfolio(0.7, 0, 10_000), {"probabilities": CHANCES, "estimator": estimator}
    measured = impact(table, "approved", 1, **options)
    found = audit(parse_rule("1 if approved == 1 else 0"), table, favorable=1, **options)
    assert measured.verdict == found.impact.verdict == verdict
    assert (found.verdict == "none_found") == (estimator == "weighted")
    for result in (measured, found):
        assert result.summary()["settings"]["estimator"] == estimator
        assert (f"{estimator} bound alone" in " ".join(result.notes)) == (estimator != "both")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probabilities": CHANCES, "estimator": "drawn"}, "is not one of"),
        ({"protected": "b", "estimator": "weighted"}, "needs probabilities"),
    ],
)
def test_a_bad_estimator_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        impact(planted(200), "repaid", 1, **options)


def test_a_proxy_that_is_influential_only_within_its_group_does_not_pass():
    table = shifted(3.0)
    # It turns about 2% of the group's decisions, which weighting spreads over everyone.
    rule = parse_rule("1 if income > (0.07 if club > 1.5 else 0) else 0")
    known = audit(rule, table, "b", favorable=1, delta=0.017, gamma=0.03)
    found = audit(rule, table, probabilities=CHANCES, favorable=1, delta=0.017, gamma=0.03)
    assert found.candidates.query("expression == 'club'")["group_influence"].item() < 0.017
    assert (known.verdict, found.verdict) == ("found", "inconclusive")

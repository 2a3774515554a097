"""Each 95% interval holds the truth in at least 93% of samples, however the rows were sampled."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from streaming import write_parts

from proxylens import audit, impact, parse_rule
from proxylens.comparisons.proportions import (
    exact_interval,
    gap_p_value,
    ratio_interval,
    stratified,
)
from proxylens.comparisons.sums import Selection, rates_of
from proxylens.disparity.guessing import bounded
from proxylens.groups.membership import Membership

CHANCES = ["a", "b"]
SAMPLINGS = ["even", "unrelated", "few refusals", "few approvals"]
RULE = parse_rule("1 if merit + 0.5 * debt > -1.2 else 0")


def sample(random, rows, sampling="even", lead=0.6):
    """About `rows` people, with weights. A quarter are in b, whose merit is lower by `lead`."""
    people = rows * {"few approvals": 4}.get(sampling, 1)
    chance = random.beta(0.15, 0.45, people)
    in_b = random.random(people) < chance
    merit, debt = random.normal(-lead * in_b), random.normal(size=people)
    approved = merit + 0.5 * debt > -1.2
    weight = {
        "even": np.ones(people),
        "unrelated": random.choice([0.3, 1, 2.5, 6], people, p=[0.3, 0.4, 0.2, 0.1]),
        "few refusals": np.where(approved, 1.0, 10.0),
        "few approvals": np.where(approved, 10.0, 1.0),
    }[sampling]
    table = pd.DataFrame(
        {
            "group": np.where(in_b, "b", "a"),
            "a": 1 - chance,
            "b": chance,
            "merit": merit,
            "debt": debt,
            "branch": random.integers(0, 4, people),
            "approved": approved.astype(int),
            "price": 5 - merit / 2 - 2 * approved,
            "w": weight,
        }
    )
    return table[random.random(people) < 1 / weight] if sampling.startswith("few") else table


def options_for(sampling, estimated):
    who = {"probabilities": CHANCES} if estimated else {"protected": "group"}
    return who | {"reference": "a", "weights": None if sampling == "even" else "w"}


def limits(row, name):
    return row[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)


def impact_intervals(table, sampling, estimated):
    """By name: each figure of group b, with its limits."""
    options = options_for(sampling, estimated)
    options |= {} if isinstance(table, pd.DataFrame) else {"block_rows": 700}
    found = impact(table, "approved", 1, by="branch", score="price", controls=["debt"], **options)
    ratio, common, score, adjusted, segment = (
        rows[rows["group"] == "b"].iloc[0]
        for rows in (found.table, found.stratified, found.scores, found.adjusted, found.segments)
    )
    intervals = {
        "rate": limits(ratio, "rate"),
        "ratio": limits(ratio, "ratio"),
        "segment's ratio": limits(segment, "ratio"),
        "common ratio": limits(common, "ratio"),
        "score gap": limits(score, "gap"),
    }
    for name in ("odds_ratio", "marginal_effect", "gap"):
        intervals |= {key: limits(adjusted, key) for key in (name, f"raw_{name}")}
    return intervals | ({"regressed": limits(ratio, "ratio_regressed")} if estimated else {})


def audit_intervals(table, sampling, estimated):
    gap = audit(RULE, table, favorable=1, **options_for(sampling, estimated)).gap
    return {
        f"carried by {row.column}": (row.carried, row.low, row.high) for row in gap.itertuples()
    }


@cache
def impact_truth(estimated):
    """The figures of a population so large that their own error does not count."""
    found = impact_intervals(sample(np.random.default_rng(0), 400_000), "even", estimated)
    truth = {name: figures[0] for name, figures in found.items()}
    return truth | {"segment's ratio": truth["ratio"]}


@cache
def audit_truth(estimated):
    """Each column is swapped by hand."""
    random = np.random.default_rng(0)
    table, truth = sample(random, 1_000_000), {}
    for name in ("merit", "debt"):
        swapped = table.assign(**{name: random.permutation(table[name].to_numpy())})
        gain = (swapped["merit"] + 0.5 * swapped["debt"] > -1.2) - table["approved"]
        shares = [table[g] if estimated else table["group"] == g for g in CHANCES]
        in_a, in_b = (np.average(gain, weights=share) for share in shares)
        truth[f"carried by {name}"] = in_b - in_a
    return truth


def coverage(intervals_of, truth, sampling, estimated, trials, rows=3000):
    """By name: the share of samples whose interval holds the truth."""
    random, held = np.random.default_rng(1), []
    for _ in range(trials):
        found = intervals_of(sample(random, rows, sampling), sampling, estimated)
        held.append({name: low <= truth[name] <= high for name, (_, low, high) in found.items()})
    return pd.DataFrame(held).mean()


def assert_covers(shares, trials):
    """So few samples can only show a shortfall that is three standard errors under 95%."""
    assert shares.min() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / trials), shares


@pytest.mark.slow
@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_the_intervals_of_impact_cover(sampling, estimated):
    assert_covers(coverage(impact_intervals, impact_truth(estimated), sampling, estimated, 40), 40)


@pytest.mark.slow
@pytest.mark.parametrize("estimated", [False, True])
def test_the_limits_of_a_carried_gap_cover(estimated):
    assert_covers(
        coverage(audit_intervals, audit_truth(estimated), "few refusals", estimated, 40), 40
    )


def pairs_of_rates(rates, people, weights, segments=1, trials=1000):
    """For each sample and segment, two groups' `Rate`. A row of weight w is kept one time in w."""
    random, weights = np.random.default_rng(0), np.array(weights, float)
    chosen = random.binomial(people, rates, (trials, segments, 2))
    kept = random.binomial(np.stack([chosen, people - chosen], axis=-1), 1 / weights)
    sums = [x for k in (1, 2) for x in (kept @ weights**k, kept[..., 0] * weights[0] ** k)]
    return [list(map(rates_of, segments)) for segments in np.stack(sums, axis=-2)]


@pytest.mark.parametrize("weights", [(1, 10), (10, 1)])
@pytest.mark.parametrize("people", [(8000, 3000), (2000, 150)])
def test_rates_and_ratios_cover_where_weights_follow_the_decision(people, weights):
    held = []
    for ((a, b),) in pairs_of_rates((0.85, 0.85), people, weights):
        rate, ratio = exact_interval(b), ratio_interval(b, a, 0.05)
        held.append(
            [rate[0] <= 0.85 <= rate[1], ratio[0] <= 1 <= ratio[1], gap_p_value(b, a) > 0.05]
        )
    assert np.mean(held, axis=0).min() >= 0.93
    # Nor is a large sample's interval wider than it need be.
    assert people[1] < 1000 or np.mean(held, axis=0).max() <= 0.975


@pytest.mark.parametrize("weights", [(1, 10), (10, 1)])
def test_the_common_ratio_of_small_segments_covers(weights):
    samples = pairs_of_rates((0.8, 0.8), (300, 120), weights, segments=10, trials=500)
    _, low, high, p_value = np.transpose([stratified(pairs, 0.05) for pairs in samples])
    assert np.mean((low <= 1) & (high >= 1)) >= 0.93
    assert np.mean(p_value > 0.05) >= 0.93


def test_each_bound_of_a_certificate_covers():
    wrong = np.random.default_rng(0).binomial([200, 900], [0.3, 0.45], (1000, 2))
    bounds = pd.DataFrame(bounded(np.column_stack([row, [200, 900]]), 1) for row in wrong)
    assert min((bounds["ber_low"] <= 0.375).mean(), (bounds["ber_high"] >= 0.375).mean()) >= 0.93


def false_alarms(sampling, trials):
    """How often a column that decides, and has nothing to do with the group, is called significant."""
    random, rule, alarms = np.random.default_rng(0), parse_rule("1 if clean > 0 else 0"), []
    for _ in range(trials):
        table = sample(random, 3000, sampling, lead=0).rename(columns={"approved": "clean"})
        found = audit(rule, table, favorable=1, epsilon=1e-6, **options_for(sampling, False))
        (gap,) = found.gap.itertuples()
        alarms.append(
            {
                "association": found.candidates["p_value"].min() < 0.05,
                "driver": gap.status != "clear",
                "carried": not gap.low <= 0 <= gap.high,
            }
        )
    return pd.DataFrame(alarms).mean()


@pytest.mark.slow
def test_an_audit_seldom_takes_chance_for_a_proxy():
    assert false_alarms("few refusals", 40).max() <= 0.1


def test_the_regressed_means_have_the_sandwich_covariance():
    table = sample(np.random.default_rng(0), 9000, "unrelated")
    membership = Membership(table[CHANCES].to_numpy(), table["w"].to_numpy())
    selection = Selection.of(membership, table["approved"].to_numpy(bool), np.ones(9000, bool))
    fit = sm.WLS(table["approved"], table[CHANCES], table["w"]).fit(cov_type="HC0")
    assert selection.regressed.covariance == pytest.approx(fit.cov_params().to_numpy())


def test_a_weighted_adjusted_gap_has_the_sandwich_limits():
    table = sample(np.random.default_rng(0), 300, "unrelated")
    terms = sm.add_constant(table[["debt"]].assign(b=1.0 * (table["group"] == "b")))
    fit = sm.WLS(table["price"], terms, table["w"]).fit(cov_type="HC3")
    found = impact_intervals(table, "unrelated", False)["gap"]
    assert found[1:] == pytest.approx(fit.conf_int().loc["b"].tolist())


@pytest.mark.parametrize("estimated", [False, True])
def test_neither_blocks_nor_the_scale_of_the_weights_change_an_interval(estimated, tmp_path):
    table = sample(np.random.default_rng(0), 3000, "few refusals")
    expected = impact_intervals(table, "few refusals", estimated)
    for data in (table.assign(w=table["w"] / 37), write_parts(tmp_path, table)):
        for name, figures in impact_intervals(data, "few refusals", estimated).items():
            assert figures == pytest.approx(expected[name]), name

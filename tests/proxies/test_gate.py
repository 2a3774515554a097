"""Every comparison counts toward an audit's verdict, until the policy accepts what is behind it."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

from proxylens import alternatives, audit, impact

COLUMNS = [f"x{i}" for i in range(10)]
CHOICES = {"sex": ["F", "M"], "race": ["A", "B", "C"], "product": ["card", "loan"]}


def people(shift, rows=9000, seed=0):
    """Ten columns that each lean by `shift(table)`, too loosely to be proxies."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "sex": random.choice(["F", "M"], rows),
            "race": random.choice(["A", "B", "C"], rows, p=[0.5, 0.3, 0.2]),
            "product": random.choice(["card", "loan"], rows),
        }
    )
    return table.assign(**{name: random.normal(shift(table), 1, rows) for name in COLUMNS})


def summing(cut=None, **more):
    """A model of the sum of `COLUMNS`, and of `more` columns times their weights. It decides at `cut`."""
    weights = dict.fromkeys(COLUMNS, 1.0) | more
    model = LinearRegression() if cut is None else LogisticRegression()
    model.fit(pd.DataFrame(np.eye(2, len(weights)), columns=list(weights)), [False, True])
    model.coef_.flat, model.intercept_ = list(weights.values()), 0 * model.intercept_ - (cut or 0)
    return model


def accepting(folder, protected, columns=COLUMNS):
    entries = (
        f'[[accept]]\ncolumns = {columns!r}\nprotected = "{name}"\nreason = "Risk."\n'
        for name in protected
    )
    (path := folder / "policy.toml").write_text("".join(entries))
    return path


def crossed(table):
    return -0.11 * ((table["sex"] == "F") ^ (table["race"] == "A"))


@pytest.mark.parametrize("whose", ["sex", pytest.param("sex & race", marks=pytest.mark.slow)])
def test_a_pairs_ratio_counts_until_its_drivers_are_accepted(tmp_path, whose):
    table, rule = people(crossed), summing(1)
    result = audit(rule, table, ["sex", "race"], favorable=True)
    assert (result.verdict, set(result.unjudged["protected"])) == ("inconclusive", {"sex & race"})
    assert all(result.unjudged["drivers"])
    policy = accepting(tmp_path, [whose])
    assert (
        audit(rule, table, ["sex", "race"], favorable=True, policy=policy).verdict == "none_found"
    )


def dearer(table):
    return 0.12 * (table["sex"] == "F")


def price(rows):
    return 500 * np.exp(0.25 * rows[COLUMNS].sum(axis=1))


@pytest.mark.parametrize(("favorable", "worse"), [("low", "F"), ("high", "M")])
def test_a_price_counts_by_the_ratio_of_its_means(tmp_path, favorable, worse):
    table, options = people(dearer), {"features": COLUMNS, "favorable": favorable}
    means = price(table).groupby(table["sex"]).mean()
    result = audit(price, table, "sex", **options)
    row = result.means.set_index("group").loc[worse]
    assert (result.verdict, row["status"]) == ("inconclusive", "found")
    assert row["ratio"] == pytest.approx(means["M"] / means["F"])
    policy = accepting(tmp_path, ["sex"])
    assert audit(price, table, "sex", policy=policy, **options).verdict == "none_found"
    scored = impact(table.assign(price=price(table)), None, favorable, "sex", score="price")
    assert scored.scores["ratio"].min() == pytest.approx(means["M"] / means["F"])


def test_a_regression_that_is_not_positive_counts_by_its_shares_past_the_median(tmp_path):
    table, rule = people(dearer), summing()
    output = table[COLUMNS].sum(axis=1)
    shares = (output > output.median()).groupby(table["sex"]).mean()
    result = audit(rule, table, "sex", favorable="high")
    assert result.verdict == "inconclusive"
    assert result.unjudged["ratio"].tolist() == pytest.approx([shares["M"] / shares["F"]])
    policy = accepting(tmp_path, ["sex"])
    assert audit(rule, table, "sex", favorable="high", policy=policy).verdict == "none_found"


@pytest.mark.slow
def test_a_gap_that_only_the_common_ratio_shows_counts(tmp_path):
    """Women are behind in each of many small segments, and are mostly in the easier ones."""
    random, rows = np.random.default_rng(1), 4000
    branch = random.integers(0, 20, rows)
    easy = branch % 2
    female = random.random(rows) < 0.33 + 0.34 * easy
    table = pd.DataFrame({name: random.normal(-0.07 * female, 1) for name in COLUMNS})
    table = table.assign(sex=np.where(female, "F", "M"), branch=branch, easy=easy)
    rule, options = summing(3.4, easy=2.2), {"favorable": True, "by": "branch"}
    options |= {"epsilon": 0.2}
    result = audit(rule, table, "sex", **options)
    failing = [set(rows["status"]) for rows in (result.impact.table, result.impact.segments)]
    assert "found" not in failing[0] | failing[1]
    assert (result.verdict, *result.unjudged["measure"]) == ("inconclusive", "rate within segments")
    policy = accepting(tmp_path, ["sex"])
    assert audit(rule, table, "sex", policy=policy, **options).verdict == "none_found"


@pytest.mark.slow
def test_alternatives_are_judged_by_their_pairs_too():
    table = people(crossed)
    table["repaid"] = (table[COLUMNS].sum(axis=1) > 1) * 1
    model = LogisticRegression().fit(table[COLUMNS], table["repaid"])
    search = alternatives(model, table, ["sex", "race"], label="repaid", favorable=1)
    original = search.ratios.query("name == 'original' and protected == 'sex & race'")
    assert search.table["ratio"][0] == original["rate"].min() / original["rate"].max() < 0.75


def plainly_fails(table, decided, by, reference):
    """By pandas and Fisher's test: whether some comparison is far beyond doubt."""
    scopes = [table.index, *(table.groupby(by).groups.values() if by else ())]
    tables = [decided[rows].groupby([table[name]]) for rows in scopes for name in ("sex", "race")]
    for grouped in (*tables, decided.groupby([table["sex"], table["race"]])):
        counts = grouped.agg(["sum", "size"])
        for (group, (k, n)), (other, (j, m)) in permutations(counts.iterrows(), 2):
            asked = reference is None or group not in set("ABC") or reference in (group, other)
            is_under = asked and k / n < 0.78 * j / m
            if is_under and stats.fisher_exact([[k, n - k], [j, m - j]]).pvalue < 1e-5:
                return True
    return False


def behind(cell, size):
    return lambda rows: size * rows[list(cell)].eq(pd.Series(cell, dtype=object)).all(axis=1)


@pytest.mark.parametrize("trials", [9, pytest.param(27, marks=pytest.mark.slow)])
def test_status_0_never_stands_under_a_failure_that_no_acceptance_covers(tmp_path, trials):
    """The policy accepts nothing, or only a column that carries no gap, or all that do."""
    # With a larger weight, noise can by luck carry enough of a gap to account for a failure.
    model, outcomes = summing(1, noise=0.1), set()
    for seed in range(trials):
        random = np.random.default_rng([trials, seed])
        cell = {name: random.choice(CHOICES[name]) for name in CHOICES if random.random() < 0.5}
        table = people(behind(cell, random.choice([0, -0.1, -0.15, 0.13])), 4000, seed)
        table["noise"] = random.normal(size=len(table))
        by, reference = random.choice([None, "product"]), random.choice([None, "A", "B", "C"])
        accepted, options = [None, ["noise"], COLUMNS][seed % 3], {"by": by, "reference": reference}
        policy = accepted and accepting(tmp_path, ["sex", "race"], accepted)
        result = audit(model, table, ["sex", "race"], favorable=True, policy=policy, **options)
        table["decided"] = table[COLUMNS].sum(axis=1) + 0.1 * table["noise"] > 1
        fails = plainly_fails(table, table["decided"], by, reference)
        outcomes.add((fails, result.verdict == "none_found"))
        if accepted != COLUMNS and (fails or result.impact.verdict == "found"):
            assert result.verdict != "none_found", seed
        if fails:
            rates = impact(table, "decided", True, ["sex", "race"], intersections=True, **options)
            assert rates.verdict != "none_found", seed
    assert {(True, False), (False, True)} <= outcomes

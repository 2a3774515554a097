"""A comparison that cannot be made, or that a named reference hides, never passes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from proxylens import audit, impact, parse_rule


def people(*cells):
    """From each cell's group, segment, number of people and number selected."""
    rows = [(g, s, int(i < hits)) for g, s, size, hits in cells for i in range(size)]
    return pd.DataFrame(rows, columns=["g", "s", "x"])


def both(table, **options):
    options |= {"protected": "g", "favorable": 1}
    return audit(parse_rule("x"), table, **options), impact(table, decision="x", **options)


@pytest.fixture
def even():
    random = np.random.default_rng(0)
    return pd.DataFrame({"g": random.choice(list("abc"), 1500), "u": random.random(1500)})


def test_a_named_reference_with_too_few_rows_hides_no_gap():
    table = people(("a", 0, 3000, 180), ("b", 0, 3000, 60), ("c", 0, 28, 0), ("d", 0, 20, 1))
    audited, counted = both(table, reference="d")
    assert (audited.verdict, counted.verdict) == ("inconclusive", "inconclusive")
    assert counted.table.set_index("group").loc["b", "rival"] == "a"


def test_a_named_reference_of_whom_nobody_is_selected_leaves_an_audit_open():
    audited, _ = both(people(("a", 0, 3000, 60), ("b", 0, 40, 0)), reference="b")
    assert audited.verdict == "inconclusive"
    assert "nobody in the reference group" in audited.summary()["reason"]


def test_an_audit_is_open_if_nobody_gets_the_favorable_one_of_three_classes(even):
    label = np.where(even.index % 50 == 0, "yes", np.where(even["u"] > 0.5, "no", "maybe"))
    model = LogisticRegression().fit(even[["u"]], label)
    assert set(model.predict(even[["u"]])) == {"no", "maybe"}
    assert audit(model, even, protected="g", favorable="yes").verdict == "inconclusive"
    assert audit(model, even, protected="g", favorable="no").verdict == "none_found"


def test_a_group_without_exposure_leaves_an_audit_open(even):
    model = PoissonRegressor(alpha=0).fit(even[["u"]], even["u"] + 1)
    for years, verdict in ((1.0, "none_found"), (1.0 * (even["g"] != "c"), "inconclusive")):
        result = audit(model, even.assign(e=years), protected="g", favorable="low", exposure="e")
        assert result.verdict == verdict


def test_a_pair_with_too_many_groups_leaves_an_audit_open():
    cells = [(f"g{g}", f"h{h}", x) for g in range(23) for h in range(23) for x in (0, 1)]
    table, rule = pd.DataFrame(cells, columns=["g", "h", "x"]), parse_rule("x")
    for crossed, verdict in ((True, "inconclusive"), (False, "none_found")):
        result = audit(rule, table, protected=["g", "h"], favorable=1, intersections=crossed)
        assert result.verdict == verdict


def test_a_named_reference_that_is_far_under_another_only_within_segments():
    easy, hard = (("a", 60, 37), ("b", 35, 30)), (("a", 35, 5), ("b", 60, 16))
    table = people(*((g, s, n, k) for s in range(12) for g, n, k in (easy if s % 2 else hard)))
    audited, counted = both(table, by="s", reference="a")
    assert set(counted.table["status"]) == {"none_found"}
    row = counted.stratified.set_index("group").loc["a"]
    assert row["ratio"] == pytest.approx((37 * 35 + 5 * 60) / (30 * 60 + 16 * 35))
    assert (row["status"], counted.verdict) == ("inconclusive", "inconclusive")
    assert [row["group"] for row in audited.summary()["unjudged"]] == ["a"]


@pytest.mark.parametrize(("markup", "verdict"), [(1.4, "found"), (1.1, "none_found")])
def test_a_price_counts_in_a_segment_that_lies_wholly_past_the_median(even, markup, verdict):
    dear = even.index < 300
    price = (1 + even["u"]) * np.where(dear, 3 * np.where(even["g"] == "b", markup, 1), 1)
    table = even.assign(price=price, s=np.where(dear, "dear", "cheap"))
    result = impact(table, protected="g", score="price", favorable="low", by="s")
    assert result.verdict == verdict
    assert ("for b fails in the segment dear" in " ".join(result.notes)) == (verdict == "found")


def test_a_gap_that_a_small_reference_hides_is_not_put_down_to_chance():
    table = people(("a", 0, 3000, 180), ("b", 0, 3000, 60), ("d", 0, 20, 1))
    headline = " ".join(str(both(table, reference="d")[1]).split("Data:")[0].split())
    assert "under four-fifths of another group's." in headline
    assert "could be chance" not in headline


def test_a_confirmed_proxy_is_not_also_listed_as_unconfirmed():
    random = np.random.default_rng(0)
    chance = random.beta(0.3, 0.7, 6000)
    share = random.beta(np.where(random.random(6000) < chance, 6, 2), 4)
    table = pd.DataFrame({"p": chance, "q": 1 - chance, "share": share, "u": random.random(6000)})
    rule = parse_rule("(share < 0.5 and u < 0.6) or (share < 0.17 and u > 0.6)")
    result = audit(rule, table, probabilities=["p", "q"], favorable=True)
    assert "unconfirmed" in set(result.candidates["status"])
    assert ("share",) in set(map(tuple, result.findings["columns"]))
    assert ("share",) not in set(map(tuple, result.unconfirmed["columns"]))

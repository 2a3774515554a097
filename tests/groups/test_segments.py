"""Segments, price tiers, a scorecard's points and tau."""

import numpy as np
import pandas as pd
import pytest
import zoo
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from streaming import write_parts
from zoo import repair_at_any_cost as repair

from proxylens import InputError, audit, impact, parse_rule

COLUMNS = ["income", "store"]


def two_products(rows=6000, seed=0):
    """`store` marks group b among cards and group a among loans, so overall it marks nobody."""
    random = np.random.default_rng(seed)
    b, card = random.random((2, rows)) < 0.5
    table = pd.DataFrame(
        {"income": random.normal(size=rows), "store": random.normal(1.5 * (b == card))}
    )
    return table.assign(
        group=np.where(b, "b", "a"),
        product=np.where(card, "card", "loan"),
        channel=random.choice(["web", "branch"], rows),
        repaid=(table["income"] - table["store"] + random.logistic(size=rows) > -0.7).astype(int),
    )


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LGBMClassifier(n_estimators=30, verbose=-1)]
)
@pytest.mark.slow
def test_a_proxy_with_opposite_signs_in_two_products_is_found_and_removed(model, tmp_path):
    table = two_products()
    model.fit(table[COLUMNS], table["repaid"])
    assert audit(model, table, "group", favorable=1).verdict == "none_found"
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 1000})):
        found = audit(model, data, "group", favorable=1, by="product", **more)
        shown = set(
            zip(*(found.findings[key] for key in ("segment", "columns", "helps")), strict=True)
        )
        assert shown == {("card", ("store",), "a"), ("loan", ("store",), "b")}
        assert "in the segment card" in " ".join(str(found).split())
        assert found.impact.verdict == "found"
        fixed = repair(model, data, "group", favorable=1, by="product", label="repaid", **more)
        fresh = two_products(seed=1)
        rates = (
            pd.Series(fixed.model.predict(fresh[COLUMNS]))
            .groupby([fresh["product"], fresh["group"]])
            .mean()
        )
        assert rates.min() / rates.max() > 0.9


@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_a_segment_has_the_measures_of_its_own_rows(name):
    table, model = zoo.people(2000), zoo.fitted(name)
    table["half"] = np.where(table["âge"] > table["âge"].median(), "old", "young")
    found = audit(model, table, "group", by="half").candidates.query("segment == 'old'")
    alone = audit(model, table[table["half"] == "old"], "group").candidates
    both = found.merge(alone, on=["kind", "id", "where"])
    assert len(both) > 10
    for measure in ("association", "influence"):
        assert both[f"{measure}_x"].tolist() == pytest.approx(
            both[f"{measure}_y"].tolist(), abs=1e-9
        )


def test_a_proxy_of_the_whole_table_is_not_listed_again_for_each_segment():
    table = zoo.people(3000).assign(half=["x", "y"] * 1500)
    whole, split = (audit(zoo.fitted("logistic"), table, "group", by=by) for by in (None, "half"))
    assert split.findings["columns"].tolist() == whole.findings["columns"].tolist() != []
    assert set(split.witnesses["segment"]) == {None, "x", "y"}


def test_several_columns_make_a_segment_of_each_combination():
    table = two_products()
    expected = table.groupby(["product", "channel", "group"])["repaid"].mean()
    found = impact(table, "repaid", 1, "group", by=["product", "channel"]).segments
    rates = {(*row.segment.split(" & "), row.group): row.rate for row in found.itertuples()}
    assert rates == pytest.approx(expected.to_dict())
    audited = audit(parse_rule("1 if store < 1 else 0"), table, "group", by=["product", "channel"])
    assert set(audited.findings["segment"]) == set(found["segment"])


def test_a_small_segment_and_one_with_one_group_are_named():
    table, rule = two_products(), parse_rule("1 if income > 0 else 0")
    table.loc[:24, "product"] = "lease"
    table.loc[25:27, "product"] = "yacht"
    table.loc[(table.index > 5500) & (table["group"] == "a"), "product"] = "bond"
    table["approved"] = rule.predict(table)
    found = audit(rule, table, "group", by="product", favorable=1)
    assert found.verdict == "inconclusive"
    assert any('of "product": "lease", and 1 with under 10 rows' in note for note in found.notes)
    assert any("only one group" in note and '"product": "bond"' in note for note in found.notes)
    measured = impact(table, "approved", 1, "group", by="product")
    assert any('"product": "bond" and "lease"' in note for note in measured.notes)
    assert "yacht" not in str(found.summary()) + str(measured.summary())


@pytest.mark.slow
def test_segments_and_tiers_share_the_error_rate():
    rule, random, found = parse_rule("income + store"), np.random.default_rng(0), 0
    for seed in range(100):
        table = two_products(800, seed).assign(
            group=random.choice(["a", "b"], 800), w=random.integers(1, 9, 800)
        )
        options = {"by": ["product", "channel"], "threshold": [0, 1, 2], "weights": "w"}
        found += audit(rule, table, "group", favorable=1, **options).verdict == "found"
    assert found <= 5


def tiered(rows=6000):
    """The area costs points only in the middle of the scale."""
    random = np.random.default_rng(0)
    b = random.random(rows) < 0.4
    table = pd.DataFrame(
        {
            "merit": random.uniform(0, 100, rows),
            "area": (random.random(rows) < np.where(b, 0.85, 0.1)) * 1,
        }
    )
    score = table["merit"] - 14 * table["area"] * table["merit"].between(45, 65)
    return table.assign(group=np.where(b, "b", "a"), score=score)


@pytest.mark.slow
def test_a_proxy_that_acts_only_at_the_second_of_three_tiers(tmp_path):
    table = tiered()
    rule = parse_rule("merit - 14 * area if merit >= 45 and merit <= 65 else merit")
    assert audit(rule, table, "group", favorable=1, threshold=[20, 80]).verdict == "none_found"
    options = {"favorable": 1, "threshold": [20, 50, 80]}
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 1000})):
        found = audit(rule, data, "group", **options, **more)
        assert found.findings[["columns", "threshold"]].to_numpy().tolist() == [[("area",), 50]]
        assert "at the threshold 50" in " ".join(str(found).split())
        fixed = repair(rule, data, "group", **options, **more)
        assert "area" not in str(fixed.model) and fixed.verdict == "none_found"
    measured = impact(table, None, "high", "group", score="score", threshold=[20, 50, 80])
    expected = [(table["score"] >= t).groupby(table["group"]).mean() for t in (20, 50, 80)]
    for result in (measured, found.impact):
        assert result.table["rate"].tolist() == pytest.approx(np.ravel(expected))
        assert result.table["threshold"].tolist() == [20, 20, 50, 50, 80, 80]


@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_each_tier_is_the_audit_at_that_threshold(name):
    table, model = zoo.people(), zoo.fitted(name)
    both = audit(model, table, "group", threshold=[0.3, 0.7]).candidates.query("threshold == 0.7")
    alone = audit(model, table, "group", threshold=0.7).candidates
    assert sorted(both["influence"]) == pytest.approx(sorted(alone["influence"]))
    assert not len(repair(model, table, "group", threshold=[0.3, 0.7]).after.findings)


def test_a_tier_that_nobody_reaches_does_not_pass():
    found = audit(parse_rule("merit"), tiered(), "group", favorable=1, threshold=[50, 500])
    assert (found.verdict, "threshold 500" in found.reason) == ("inconclusive", True)


def scorecard(table, **options):
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(BinningProcess(COLUMNS), LogisticRegression(), "pdo_odds", scaling, **options)
    return card.fit(table[COLUMNS], 1 - table["repaid"])


@pytest.mark.parametrize("options", [{}, {"intercept_based": True}, {"reverse_scorecard": True}])
def test_a_threshold_in_a_scorecards_points(options):
    table = two_products(3000).query("product == 'card'")
    card = scorecard(table, **options)
    points = card.score(table[COLUMNS])
    threshold, reached = float(np.sort(points)[700]), int("reverse_scorecard" in options)
    fixed = repair(card, table, "group", threshold=threshold, favorable=reached)
    for model, found in ((card, fixed.before), (fixed.model, fixed.after)):
        expected = pd.Series(model.score(table[COLUMNS]) >= threshold).groupby(table["group"].array)
        assert found.impact.table["rate"].tolist() == pytest.approx(expected.mean().tolist())
    assert f"points gets the outcome {reached}." in " ".join(fixed.before.notes)


def test_rounded_points_are_audited_as_the_message_says():
    table = two_products(3000).query("product == 'card'")
    card = scorecard(table, rounding=True)
    with pytest.raises(InputError, match=r"card.score with features"):
        audit(card, table, "group", threshold=490)
    found = audit(card.score, table, "group", features=COLUMNS, threshold=490, favorable=1)
    expected = pd.Series(card.score(table[COLUMNS]) >= 490).groupby(table["group"].array).mean()
    assert found.impact.table["rate"].tolist() == pytest.approx(expected.tolist())


def test_tau_moves_the_screen_in_every_command():
    approved = np.repeat([1, 0, 1, 0], [4000, 6000, 3400, 6600])
    table = pd.DataFrame({"group": np.repeat(["a", "b"], 10_000), "x": approved})
    rule = parse_rule("1 if x > 0 else 0")
    assert [impact(table, "x", 1, "group", tau=t).verdict for t in (0.85, 0.9)] == [
        "none_found",
        "found",
    ]
    assert audit(rule, table, "group", favorable=1).verdict == "none_found"
    for strict in (
        audit(rule, table, "group", favorable=1, tau=0.9),
        repair(rule, table, "group", favorable=1, tau=0.9).after,
    ):
        assert (strict.verdict, strict.impact.verdict) == ("inconclusive", "found")
        assert "under 0.9 of" in strict.reason
    with pytest.raises(InputError, match="tau=80"):
        impact(table, "x", 1, "group", tau=80)


def test_a_baselines_finding_is_not_gone_because_its_segment_is_left_out(tmp_path):
    table, rule = two_products(), parse_rule("1 if store < 1 else 0")
    audit(rule, table, "group", by="product").to_json(tmp_path / "first.json")
    found = audit(rule, table, "group", baseline=tmp_path / "first.json")
    assert found.changes["change"].tolist() == ["not audited"]

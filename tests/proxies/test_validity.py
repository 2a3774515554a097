"""Each group's AUC, and its actual against expected outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score

from proxylens import audit, parse_rule

ON_THE_FIRST_SCREEN = "This changes no verdict."


def borrowers(rows=6000, seed=0, worse=0.0, shift=0.0, share=0.3):
    """The true log-odds of repaying are 1 + 1.5 x, and for group b lower by `worse`."""
    random = np.random.default_rng(seed)
    marked = random.random(rows) < share
    x = random.normal(size=rows) - shift * marked
    repaid = random.random(rows) < expit(1 + 1.5 * x - worse * marked)
    weights = random.integers(1, 6, rows)
    return pd.DataFrame({"x": x, "g": np.where(marked, "b", "a"), "y": repaid * 1, "w": weights})


def scorer(intercept=1.0):
    table = borrowers(100)
    model = LogisticRegression().fit(table[["x"]], table["y"])
    model.coef_[:], model.intercept_[:] = 1.5, intercept
    return model


def audited(model, table, **options):
    options = {"protected": "g", "favorable": 1, "label": "y", "reference": "a"} | options
    return audit(model, table, **options)


def group_b(result):
    return result.validity.set_index("group").loc["b"]


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_figures_are_those_worked_out_by_hand(weights):
    table = borrowers(worse=0.8)
    table["y"] = table["y"].mask(table.index % 7 == 0)
    result, ratios = audited(scorer(), table, weights=weights), {}
    for group, rows in table.dropna().groupby("g"):
        counts = rows["w"] if weights else np.ones(len(rows))
        ratios[group] = counts @ (1 - rows["y"]) / (counts @ expit(-1 - 1.5 * rows["x"]))
        row = result.validity.set_index("group").loc[group]
        assert row["auc"] == pytest.approx(
            roc_auc_score(rows["y"], rows["x"], sample_weight=counts)
        )
    assert group_b(result)["relative"] == pytest.approx(ratios["b"] / ratios["a"])
    assert group_b(result)["relative_low"] > 1


def test_a_difference_is_on_the_first_screen_and_changes_no_verdict():
    fair, unfair = (audited(scorer(), borrowers(worse=worse)) for worse in (0, 0.8))
    assert fair.verdict == unfair.verdict == "none_found"
    assert ON_THE_FIRST_SCREEN not in " ".join(str(fair).split())
    first_screen = " ".join(str(unfair).split()[:150])
    assert "is b, the model understates how often the true outcome is unfavorable" in first_screen
    assert "Calibration" in unfair._repr_html_()


def test_a_score_that_ranks_one_group_worse_is_named():
    table = borrowers()
    table["y"] = table["y"].where(table["g"] == "a", table["y"].to_numpy()[::-1])
    row = group_b(audited(scorer(), table))
    assert row["auc_low"] < 0.5 < row["auc_high"] and row["auc_p_value"] < 0.001


@pytest.mark.parametrize("model", [scorer(intercept=-1.0), parse_rule("1 if x > -0.5 else 0")])
def test_a_model_without_the_labels_odds_is_compared_among_like_scores(model):
    fair, unfair = (group_b(audited(model, borrowers(worse=w, shift=1))) for w in (0, 0.8))
    assert fair["expected_by"] == "score"
    assert fair["relative_low"] < 1 < fair["relative_high"] and unfair["relative_low"] > 1


def test_claims_are_set_against_their_exposure():
    table, random = borrowers(), np.random.default_rng(1)
    table["years"] = np.where(table["g"] == "b", 0.5, 2.0)
    rate = np.exp(-1 + 0.3 * table["x"]) * np.where(table["g"] == "b", 1.5, 1)
    table["y"] = random.poisson(rate * table["years"])
    model = PoissonRegressor(alpha=0).fit(table[["x"]], table["y"] / table["years"], table["years"])
    row = group_b(audited(model, table, favorable="low", exposure="years"))
    assert 1.2 < row["relative_low"] < 1.5 < row["relative_high"] and np.isnan(row["auc"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("rule", "label", "favorable"),
    [("x * 2", "x", "high"), ("1 if x > 99 else 0", "y", 1), ("1 if x > 0 else 0", "one", 1)],
)
def test_what_cannot_be_compared_is_not_called_different(rule, label, favorable):
    table = borrowers(600).assign(one=1)
    result = audited(parse_rule(rule), table, label=label, favorable=favorable)
    assert len(result.validity) == 2 and ON_THE_FIRST_SCREEN not in " ".join(str(result).split())


def test_a_stream_gives_the_same_and_certain_probabilities_do_too(tmp_path):
    table = borrowers(3000, worse=0.8)
    table = table.join(pd.get_dummies(table["g"], dtype=float))
    table.to_parquet(tmp_path / "rows.parquet")
    figures = ["auc", "auc_low", "relative", "relative_high"]
    whole = group_b(audited(scorer(), table))[figures].tolist()
    streamed = audited(scorer(), tmp_path / "rows.parquet", block_rows=1000)
    estimated = audited(scorer(), table, protected=None, probabilities=["a", "b"])
    assert group_b(streamed)[figures].tolist() == pytest.approx(whole)
    assert group_b(estimated)[figures].tolist() == pytest.approx(whole)


def test_a_group_with_few_labels_has_no_row_and_a_hidden_one_no_figures():
    table = borrowers(2000)
    table.loc[:2, "g"], table.loc[3:60, "g"], table.loc[20:60, "y"] = "c", "d", np.nan
    table["h"] = np.where(table.index < 3, "c", np.where(table.index % 2, "a", "b"))
    result = audited(scorer(), table, protected=["g", "h"], reference={"g": "a", "h": "a"})
    assert set(result.validity["group"]) == {"a", "b"}
    shown = result.summary()
    hidden = {
        (r["protected"], r["group"]) for r in shown["impact"]["table"] if r["rate_low"] is None
    }
    second = [row for row in shown["validity"] if (row["protected"], row["group"]) in hidden]
    assert second and not any(row["actual"] or row["auc"] or row["calibration"] for row in second)


@pytest.mark.slow
def test_the_intervals_cover_and_a_fair_model_is_seldom_accused():
    many = borrowers(400_000)
    truth, model = roc_auc_score(many["y"], many["x"]), scorer()
    tables = (borrowers(1500, seed, share=0.1) for seed in range(120))
    rows = pd.DataFrame([group_b(audited(model, table, mode="paper")) for table in tables])
    assert 0.9 <= ((rows["auc_low"] < truth) & (truth < rows["auc_high"])).mean() < 1
    assert 0.9 <= ((rows["relative_low"] < 1) & (rows["relative_high"] > 1)).mean() < 1
    assert (rows[["auc_p_value", "relative_p_value"]].min(axis=1) < 0.05).mean() <= 0.08

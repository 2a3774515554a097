"""Controls, gaps in a price's own units, and a regression's means."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import ttest_ind
from sklearn.linear_model import PoissonRegressor
from statsmodels.genmod.families import Binomial
from streaming import write_parts

from proxylens import InputError, audit, impact

CONTROLS = ["debt", "purpose"]


def register(groups=("a", "b"), rows=4000):
    random = np.random.default_rng(0)
    group, purpose = random.choice(groups, rows), random.choice(["buy", "build", "refinance"], rows)
    debt = random.normal(30 + 5 * (group == "b"), 8)
    merit = (35 - debt) / 8 - 0.5 * (group != "a") + 0.4 * (purpose == "buy")
    return pd.DataFrame(
        {
            "group": group,
            "debt": debt,
            "purpose": purpose,
            "approved": (merit + random.logistic(size=rows) > 0).astype(int),
            "rate": 5 + debt / 20 + 0.1 * (group == "b") + random.normal(0, 0.5, rows),
            "w": random.integers(1, 5, rows),
        }
    )


def limits(row, name):
    return [row[name], row[f"{name}_low"], row[f"{name}_high"]]


def test_odds_ratios_and_marginal_effects_are_those_of_statsmodels(tmp_path):
    table = register()
    table.loc[:9, "debt"] = np.nan
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 700})):
        found = impact(data, "approved", 1, "group", controls=CONTROLS, score="rate", **more)
        (row,) = found.adjusted.to_dict("records")
        for prefix, terms in (("", "group + debt + purpose"), ("raw_", "group")):
            fit = smf.logit(f"approved ~ {terms}", table[10:]).fit(disp=0)
            odds = np.exp([fit.params.iloc[1], *fit.conf_int().iloc[1]])
            assert limits(row, f"{prefix}odds_ratio") == pytest.approx(odds, 1e-5)
            assert row[f"{prefix}p_value"] == pytest.approx(fit.pvalues.iloc[1], 1e-3)
            effect = fit.get_margeff(dummy=True)
            expected = [effect.margeff[0], *effect.conf_int()[0]]
            assert limits(row, f"{prefix}marginal_effect") == pytest.approx(expected, 1e-5)
            price = smf.ols(f"rate ~ {terms}", table[10:]).fit(use_t=False)
            expected = [price.params.iloc[1], *price.conf_int().iloc[1]]
            assert limits(row, f"{prefix}gap") == pytest.approx(expected, 1e-6)
        assert 'Rows with a blank in "debt", left out of the adjusted gaps: 10.' in found.notes
        assert "Adjusted for debt and purpose" in str(found)


def test_with_three_groups_and_weights_the_effect_is_that_of_moving_everyone():
    table = register(("a", "b", "c"))
    rows = table.loc[table.index.repeat(table["w"])]
    fit = smf.glm("approved ~ group + debt + purpose", rows, family=Binomial()).fit()
    chance = {name: fit.predict(rows.assign(group=name)).mean() for name in "abc"}
    found, scaled, counted = (
        impact(data, "approved", 1, "group", controls=CONTROLS, **{option: "w"}).adjusted
        for data, option in (
            (table, "weights"),
            (table.assign(w=100 * table["w"]), "weights"),
            (table, "counts"),
        )
    )
    for one in (found, counted):
        assert one["odds_ratio"].tolist() == pytest.approx(np.exp(fit.params.iloc[1:3]).tolist())
        assert one["marginal_effect"].tolist() == pytest.approx(
            [chance[g] - chance["a"] for g in "bc"]
        )
    assert counted["p_value"].tolist() == pytest.approx(fit.pvalues.iloc[1:3].tolist(), 1e-3)
    assert found["p_value"].tolist() == pytest.approx(scaled["p_value"].tolist(), 1e-6, 0)
    assert (found["p_value"] > counted["p_value"]).all()


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (lambda t: 2 * t["debt"] + 1, '"extra" is collinear with "debt"'),
        (lambda t: t["group"].str.upper() + "!", '"extra" is collinear with "group"'),
        (lambda t: t["approved"] + t["debt"] / 1000, '"extra" separates'),
        (lambda t: np.where(t["approved"], "prime", "other"), '"extra" separates'),
        (
            lambda t: t["debt"] + np.where(t["approved"], 1, -1) * t["w"],
            '"extra" separate the outcomes together',
        ),
        (lambda t: 1, '"extra" has one value'),
        (lambda t: t["debt"].astype(str) + " x", 'Most come from "extra"'),
    ],
)
def test_a_control_that_cannot_be_fitted_is_named(added, message):
    with pytest.raises(InputError, match=message):
        impact(
            register().assign(extra=added), "approved", 1, "group", controls=[*CONTROLS, "extra"]
        )


def test_a_price_has_its_gap_in_its_own_units():
    table = register()
    found = impact(table, None, "low", "group", score="rate", reference="a", tau=0.3)
    row = found.scores.set_index("group").loc["b"]
    b, a = (table.loc[table["group"] == name, "rate"] for name in "ba")
    test = ttest_ind(b, a, equal_var=False)
    assert limits(row, "gap") == pytest.approx([b.mean() - a.mean(), *test.confidence_interval()])
    assert (row["p_value"], row["mean_ratio"]) == pytest.approx(
        (test.pvalue, b.mean() / a.mean()), 1e-6, 0
    )
    assert found.verdict == "none_found"
    assert (
        f"whose group is b is {row['gap']:.3g} above that of those whose group is a."
        in " ".join(str(found).split())
    )


def test_a_regression_has_means_by_exposure_and_actual_against_expected(tmp_path):
    random, table = np.random.default_rng(0), register()
    table["years"] = random.uniform(0.1, 1, len(table))
    table["claims"] = random.poisson(table["years"] * np.exp(table["debt"] / 30 - 2))
    model = PoissonRegressor(alpha=0).fit(
        table[["debt"]], table["claims"] / table["years"], table["years"]
    )
    sums = table.assign(expected=model.predict(table[["debt"]]) * table["years"])
    sums = (
        sums[["expected", "years", "claims"]].mul(table["w"], axis=0).groupby(table["group"]).sum()
    )
    options = {"label": "claims", "exposure": "years", "weights": "w", "favorable": "low"}
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 700})):
        found = audit(model, data, "group", **options, **more)
        assert found.means["mean"].tolist() == pytest.approx(
            (sums["expected"] / sums["years"]).tolist()
        )
        assert found.means["actual_to_expected"].tolist() == pytest.approx(
            (sums["claims"] / sums["expected"]).tolist()
        )
        assert "Actual over expected" in str(found)


def test_a_group_is_no_control_and_an_unrelated_price_has_no_better_side():
    table = register().assign(fee=np.random.default_rng(1).normal(size=4000))
    with pytest.raises(InputError, match='"group" is what is compared'):
        impact(table, "approved", 1, "group", controls=["group"])
    assert impact(table, "approved", 1, "group", score="fee").sweep.empty
    assert "Lower values of debt count" in " ".join(
        impact(table, "approved", 1, "group", score="debt").notes
    )


def adjusted_odds(table, **options):
    found = impact(table, "approved", 1, "group", reference="a", **options)
    return found.adjusted["odds_ratio"].item(), " ".join(found.notes)


def odds_by_formula(table, terms):
    return np.exp(smf.logit(f"approved ~ group + {terms}", table).fit(disp=0).params["group[T.b]"])


@pytest.mark.parametrize(
    ("options", "terms", "said"),
    [
        ({}, "C(code) + years", '"years" as a straight line; "code" as categories'),
        ({"numeric_controls": ["code"]}, "code + years", '"code" and "years" as a straight line.'),
        (
            {"categorical_controls": "years"},
            "C(code) + C(years)",
            '"code" and "years" as categories',
        ),
    ],
)
def test_a_few_whole_numbers_are_categories_unless_the_user_says_otherwise(options, terms, said):
    table = register()
    table["code"] = table["purpose"].map({"buy": 4, "build": 1, "refinance": 31})
    table["years"] = table["debt"].clip(20, 45).round()
    odds, notes = adjusted_odds(table, controls=["code", "years"], **options)
    assert odds == pytest.approx(odds_by_formula(table, terms))
    assert said in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"numeric_controls": ["purpose"]}, '"purpose" has "build" at row 1'),
        ({"categorical_controls": ["rate"]}, "must be among the controls"),
        ({"numeric_controls": ["debt"], "categorical_controls": ["debt"]}, "in only one"),
    ],
)
def test_a_way_of_entering_that_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        adjusted_odds(register(), controls=CONTROLS, **options)


@pytest.mark.parametrize("others", [["low"], ["low", "middle"]])
@pytest.mark.parametrize(("rows", "said"), [(300, '">60%"'), (9, "1 rare value")])
def test_a_band_in_which_all_are_denied_is_left_out_of_the_odds(rows, said, others):
    table = register().assign(band=np.resize(others, 4000))
    table.loc[: rows - 1, ["band", "approved"]] = ">60%", 0
    odds, notes = adjusted_odds(table, controls=["band"])
    assert odds == pytest.approx(odds_by_formula(table[rows:], "band"))
    assert f'Rows with {said} in "band", where everyone has the same outcome' in notes
    assert f"adjusted odds of group: {rows}." in notes


def test_leaving_out_one_band_can_settle_another_and_a_group():
    table = register().assign(band="low")
    table.loc[:99, ["band", "approved"]] = "high", 0
    table.loc[100:119, "approved"] = 1
    table.loc[80:109, "purpose"] = "boat"
    table.loc[[*range(20), *range(110, 120)], "group"] = "c"
    odds, notes = adjusted_odds(table, controls=["purpose", "band"])
    assert odds == pytest.approx(odds_by_formula(table[120:], "purpose"))
    assert '"boat"' in notes
    assert "Too few rows of c are left" in notes


@pytest.mark.parametrize("code", [8888, -999])
def test_a_code_does_not_enter_a_straight_line_unasked(code):
    table = register().assign(debt=lambda rows: rows["debt"].abs())
    coded, blank = (
        table.assign(debt=table["debt"].mask(table.index < 90, v)) for v in (code, None)
    )
    with pytest.raises(InputError, match=f'"debt" has {code}, apart'):
        impact(coded, "approved", 1, "group", controls=CONTROLS)
    named = impact(coded, "approved", 1, "group", controls=CONTROLS, missing=[code])
    expected = impact(blank, "approved", 1, "group", controls=CONTROLS)
    pd.testing.assert_frame_equal(named.adjusted, expected.adjusted)
    meant = impact(coded, "approved", 1, "group", controls=CONTROLS, numeric_controls=["debt"])
    assert meant.adjusted["n"].sum() > named.adjusted["n"].sum()


def test_the_summary_names_the_attribute_the_outcome_and_the_direction():
    table = register().assign(retired=lambda rows: np.where(rows["group"] == "b", "No", "Yes"))
    options = {"score": "rate", "controls": ["debt"], "score_controls": CONTROLS, "reference": "No"}
    found = impact(table, "approved", 1, "retired", **options)
    gap = smf.ols("rate ~ retired + debt + purpose", table).fit().params["retired[T.Yes]"]
    said, whom = (
        " ".join(str(found).split()),
        "for those with retired than for those without retired",
    )
    assert f"same debt and purpose, the mean rate is {-gap:.3g} lower {whom}." in said
    assert f"points higher {whom}." in said


@pytest.mark.parametrize("approved", [3, 7, 8, 12, 14])
def test_every_range_agrees_with_its_test(approved):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "group": ["a"] * 1000 + ["b"] * 15 + ["c", "d", "e"] * 30,
            "approved": [1] * 750
            + [0] * 250
            + [1] * approved
            + [0] * (15 - approved)
            + [1, 0] * 45,
            "debt": random.normal(size=1105),
        }
    )
    table["rate"] = random.normal(approved / 20 * (table["group"] == "b"))
    found = impact(table, "approved", 1, "group", reference="a", controls=["debt"], score="rate")
    for rows, name in ((found.adjusted, "marginal_effect"), (found.scores, "gap")):
        excludes_zero = rows[f"{name}_low"] * rows[f"{name}_high"] > 0
        assert excludes_zero.tolist() == (rows["p_value"] < 0.05).tolist()


def test_weighted_errors_are_the_sandwich_of_statsmodels():
    table = register()
    found = impact(
        table, None, "low", "group", score="rate", controls=CONTROLS, weights="w", reference="a"
    )
    fit = smf.wls("rate ~ group + debt + purpose", table, weights=table["w"]).fit(cov_type="HC3")
    expected = [fit.params.iloc[1], *fit.conf_int().iloc[1]]
    assert limits(found.adjusted.iloc[0], "gap") == pytest.approx(expected)


def test_a_category_that_two_controls_share_changes_no_estimate():
    table = register()
    table["lien"] = np.where(
        table["purpose"] == "build", "none", np.resize(["first", "second"], 4000)
    )
    odds, _ = adjusted_odds(table, controls=["purpose", "lien"])
    assert odds == pytest.approx(odds_by_formula(table, "purpose + I(lien == 'second')"))


@pytest.mark.parametrize(
    "added",
    [
        lambda t: np.nan,
        lambda t: "Exempt",
        lambda t: 1,
        lambda t: 2 * t["debt"],
        lambda t: t["debt"].where(t["approved"] == 1),
        lambda t: np.where(t["approved"], "prime", "other"),
    ],
)
def test_an_unusable_control_is_an_error_unless_it_may_be_skipped(added):
    table = register(rows=600).assign(extra=added)
    with pytest.raises(InputError, match='"extra"'):
        adjusted_odds(table, controls=[*CONTROLS, "extra"])
    odds, notes = adjusted_odds(table, controls=[*CONTROLS, "extra", "absent"], skip_unusable=True)
    assert odds == pytest.approx(odds_by_formula(table, "debt + purpose"))
    assert '"extra"' in notes and '"absent"' in notes


def test_a_report_withholds_the_gap_in_a_price_that_few_of_a_group_have():
    table = register()
    table.loc[table.index[table["group"] == "b"][3:], "rate"] = np.nan
    found = impact(table, "approved", 1, "group", score="rate", controls=CONTROLS)
    (shown,) = found.summary()["adjusted"]
    assert found.adjusted["gap"].notna().all()
    assert (shown["gap"], shown["raw_gap"]) == (None, None) and shown["odds_ratio"] < 1


def test_a_control_of_many_categories_takes_less_memory_than_its_dense_design():
    table = register(rows=20_000).assign(county=[f"c{i % 300}" for i in range(20_000)])
    tracemalloc.start()
    adjusted_odds(table, controls=["county"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 300 * 8

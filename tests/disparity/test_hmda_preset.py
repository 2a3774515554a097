"""A mortgage register as it is published."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from streaming import write_parts

from proxylens import InputError, impact
from proxylens.cli import main

KINDS = [
    "loan_type",
    "loan_purpose",
    "lien_status",
    "occupancy_type",
    "construction_method",
    "open_end",
]
EXEMPT = dict.fromkeys(
    ["loan_to_value_ratio", "debt_to_income_ratio", "rate_spread", "loan_term"], "Exempt"
) | {"open-end_line_of_credit": "1111"}


@pytest.fixture(scope="module")
def path(data_folder):
    return data_folder / "hmda_2024_one_lender.csv.gz"


@pytest.fixture(scope="module")
def published(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def review(path):
    return impact(path, preset="hmda")


@pytest.fixture(scope="module")
def decided(path):
    rows = pd.read_csv(path).query("action_taken <= 3")
    race = rows["derived_race"].mask(rows["derived_race"] == "Race Not Available")
    return rows.assign(
        race=race.mask(rows["derived_ethnicity"] == "Hispanic or Latino", "Hispanic"),
        sex=rows["derived_sex"].mask(rows["derived_sex"] == "Sex Not Available"),
        age=rows["applicant_age_above_62"].map({"Yes": "62 or older", "No": "under 62"}),
        approved=1 * (rows["action_taken"] < 3),
        open_end=rows["open-end_line_of_credit"],
    )


def written(table, tmp_path, **options):
    table.to_csv(tmp_path / "register.txt", index=False, **options)
    return tmp_path / "register.txt"


@pytest.mark.filterwarnings("ignore:Maximum Likelihood")
@pytest.mark.parametrize(
    ("name", "reference"), [("race", "White"), ("sex", "Male"), ("age", "under 62")]
)
def test_rates_are_a_count_and_gaps_a_direct_fit(review, decided, name, reference):
    counted = decided.groupby(name)["approved"].agg(["size", "sum"])
    table = review.table.query("protected == @name").set_index("group")
    assert table[["n", "selected"]].to_numpy().tolist() == counted.to_numpy().tolist()
    adjusted = review.adjusted.query("protected == @name").set_index("group")
    group = f"C({name}, Treatment('{reference}'))"
    shared = " + ".join([group, "loan_to_value_ratio", "loan_amount", *(f"C({k})" for k in KINDS)])
    decided = decided.dropna(subset=[name, "loan_to_value_ratio"])
    price = smf.ols(
        f"rate_spread ~ {shared} + loan_term", decided.dropna(subset="rate_spread")
    ).fit(use_t=False)
    # Everyone over 60% was denied, and everyone with a VA loan approved.
    rows = decided.dropna(subset=["income", "debt_to_income_ratio"])
    rows = rows.query("debt_to_income_ratio != '>60%' and loan_type != 3")
    rows = rows[rows["race"] != "American Indian or Alaska Native"] if name == "race" else rows
    odds = smf.logit(f"approved ~ {shared} + income + debt_to_income_ratio", rows).fit(disp=0)
    for label, row in adjusted.iterrows():
        term = f"{group}[T.{label}]"
        expected = price.params[term], price.pvalues[term]
        assert (row["gap"], row["gap_p_value"]) == pytest.approx(expected, 1e-4)
        expected = np.exp(odds.params.get(term, np.nan)), odds.pvalues.get(term, np.nan)
        assert (row["odds_ratio"], row["p_value"]) == pytest.approx(expected, 1e-4, nan_ok=True)


def test_a_gap_that_is_barely_significant_among_many_only_may_remain(review):
    assert 0.01 < review.adjusted.query("group == 'Hispanic'")["p_value"].item() < 0.05
    said = " ".join(str(review).split())
    assert "(perhaps by luck, among 9 comparisons)" in said and "Gap remains" not in said


def test_the_printed_preset_is_a_policy_that_gives_the_same(review, path, tmp_path, capsys):
    assert main(["preset", "hmda"]) == 0
    (tmp_path / "policy.toml").write_text(capsys.readouterr().out)
    found = impact(path, policy=tmp_path / "policy.toml").summary()
    assert found | {"inputs": None} == review.summary() | {"inputs": None}


def test_a_policy_and_then_the_arguments_override_it(path, decided, tmp_path):
    (tmp_path / "policy.toml").write_text(
        '[review]\npreset = "hmda"\nscore = "interest_rate"\nfavorable = [1, 2, 8]\nunfavorable = [3, 7]\n'
        "[review.groups.age]\n'75 or older' = 'applicant_age == \">74\"'\n"
        "'under 62' = 'applicant_age_above_62 == \"No\"'\n"
    )
    found = impact(path, policy=tmp_path / "policy.toml", protected="age", controls=["lien_status"])
    assert found.table["group"].tolist() == ["75 or older", "under 62"]
    assert found.summary()["rows"]["left_out"][0] == {
        "reason": "another outcome (4 and 5)",
        "rows": 188,
    }
    assert found.adjusted["controls"].tolist() == [("lien_status",)]
    assert found.scores["mean"].min() > 5
    with pytest.raises(InputError, match='preset="hdma" is not one of "hmda"'):
        impact(path, preset="hdma")


@pytest.mark.slow
def test_the_yearly_files_titles_purchased_loans_and_free_text_change_nothing(
    review, published, tmp_path
):
    others = [published[:200].assign(action_taken=code, rate_spread="9.5") for code in "67"]
    table = pd.concat([published, *others]).replace("Race Not Available", "Free Form Text Only")
    table.columns = table.columns.str.replace("-", "_").str.replace(
        "loan_to_v", "combined_loan_to_v"
    )
    for found in (
        impact(written(table, tmp_path, sep="|"), preset="hmda"),
        impact(write_parts(tmp_path / "parts", table), preset="hmda", block_rows=900),
    ):
        for name in ("table", "scores", "adjusted"):
            ours, expected = (getattr(r, name).select_dtypes("number") for r in (found, review))
            pd.testing.assert_frame_equal(ours, expected)


def test_an_exempt_lender_is_adjusted_for_what_it_reports(review, published, tmp_path):
    found = impact(written(published.assign(**EXEMPT), tmp_path), preset="hmda")
    pd.testing.assert_frame_equal(found.table, review.table)
    assert set(found.adjusted["controls"]) == {("income", "loan_amount", *KINDS[:-1])}
    assert found.scores.empty
    assert all(
        any(name in note for note in found.notes) for name in ("rate_spread", "debt_to_income")
    )


@pytest.mark.parametrize("rows", [40, 120])
def test_a_small_lender_that_lacks_some_groups_and_codes_gets_its_rates(published, rows, tmp_path):
    table = published.query("action_taken != '2' and derived_ethnicity != 'Hispanic or Latino'")[
        :rows
    ]
    found = impact(written(table, tmp_path), preset="hmda")
    assert found.summary()["rows"]["used"] <= table["action_taken"].isin(["1", "3"]).sum()
    assert found.table.query("group == 'White'")["selected"].item() == len(
        table.query("derived_race == 'White' and action_taken == '1'")
    )
    assert "model" not in " ".join(found.notes)


def test_a_register_without_denials_gets_its_prices_and_no_clean_verdict(review, published):
    found = impact(published.query("action_taken != '3'"), preset="hmda", protected="sex")
    assert found.verdict == "inconclusive" and "Nobody in this data was refused" in str(found)
    assert (
        found.table["n"].tolist() == review.table.query("protected == 'sex'")["selected"].tolist()
    )
    expected = review.adjusted.query("protected == 'sex'")["gap"]
    assert found.adjusted["gap"].tolist() == pytest.approx(expected.tolist())

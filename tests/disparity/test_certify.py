import re

import numpy as np
import pandas as pd
import pytest
from simulations import PATTERNS, decisions

from proxylens import InputError, certify

NUMBERS = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]


def xor_cells(times):
    cells = [(0, 0), (1, 1), (0, 1), (1, 0)] * 2
    table = pd.DataFrame(cells, columns=["a", "b"]).assign(g=["minority"] * 4 + ["majority"] * 4)
    table = table.loc[table.index.repeat(np.array([7, 7, 3, 3, 4, 4, 6, 6]) * times)]
    return table.assign(d=table["a"] ^ table["b"])


def test_xor_is_never_certified_although_weak_predictors_see_nothing():
    assert certify(xor_cells(1), "d", 1, "g").verdict != "none_found"
    result = certify(xor_cells(50), "d", 1, "g")
    scores = result.predictors.set_index("predictor")["ber"]
    assert (result.verdict, result.beta, result.ber_threshold) == (
        "found",
        0.3,
        pytest.approx(0.5 - 0.3 / 8),
    )
    assert scores[["decisions", "boosted trees"]].tolist() == pytest.approx([0.35, 0.35])
    assert scores[["linear", "naive Bayes"]].min() > 0.45
    assert 0.4 < result.ratio_bound < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_certificates_are_given_only_where_there_is_no_difference(pattern):
    certified = [
        certify(decisions(pattern, seed), "d", 1, "g").verdict == "none_found" for seed in range(20)
    ]
    assert sum(certified) >= 18 if pattern == "no difference" else sum(certified) <= 1


def test_six_bit_parity_leaks_through_no_single_column():
    result = certify(decisions("parity", 0), "d", 1, "g")
    assert result.leaks["ber"].min() > 0.48
    assert result.predictors.set_index("predictor")["ber"]["decisions"] == pytest.approx(
        0.45, abs=0.015
    )


def test_predictors_weigh_a_small_group_equally(adult):
    result = certify(
        adult[adult["split"] == "test"], "income", ">50K", "race == 'Black'", features=NUMBERS
    )
    assert result.predictors.set_index("predictor")["ber"].drop("decisions").max() < 0.42


def test_each_group_is_set_against_the_reference_and_leaks_are_named():
    random = np.random.default_rng(0)
    group = random.choice(["a", "b", "c", "tiny"], 9000, p=[0.33, 0.33, 0.3397, 0.0003])
    table = pd.DataFrame({"g": group, "noise": random.random(9000), "d": random.random(9000) < 0.6})
    table["area"] = [f"z{code}" for code in random.integers(0, 150, 9000) + 100 * (group == "b")]
    result = certify(table, "d", True, "g", reference="a", tau=0.7)
    assert result.table["status"].tolist() == ["found", "none_found", "inconclusive"]
    assert result.leaks.iloc[0][["group", "column"]].tolist() == ["b", "area"]
    assert result.ber_threshold == pytest.approx(0.5 - result.beta * (1 / 0.7 - 1) / 2)


def test_a_group_with_nobody_selected_is_not_certified():
    table = decisions("no difference", 0).assign(d=0)
    assert certify(table, "d", 1, "g").verdict == "inconclusive"


def test_the_command_and_its_bad_input(run, tmp_path):
    xor_cells(50).to_csv(tmp_path / "rows.csv", index=False)
    result = run(f"certify {tmp_path}/rows.csv --decision d --favorable 1 --protected g")
    assert result.status == 1
    assert "does not show that these decisions do" in result.out
    with pytest.raises(InputError, match="tau"):
        certify(xor_cells(1), "d", 1, "g", tau=80)
    with pytest.raises(InputError, match="no columns but"):
        certify(xor_cells(1)[["d", "g"]], "d", 1, "g")


def test_the_columns_are_not_credited_with_what_only_the_decisions_tell():
    random = np.random.default_rng(0)
    in_b = random.random(3000) < 0.5
    table = pd.DataFrame({"g": np.where(in_b, "b", "a"), "noise": random.random(3000)})
    table["d"] = random.random(3000) < np.where(in_b, 0.4, 0.7)
    result = certify(table, "d", True, "g")
    said, rates = " ".join(repr(result).split()), table.groupby("g")["d"].mean()
    by_columns = float(re.search(r"other columns tell b from a rightly (\S+)%", said)[1])
    assert result.verdict == "found" and by_columns == pytest.approx(50, abs=3)
    assert f"decisions tell b from a rightly {(rates['a'] + 1 - rates['b']) / 2:.1%}" in said
    assert "The data gives away" not in said and "repair-data" not in said
    assert "repair-data" in repr(certify(xor_cells(50), "d", 1, "g"))

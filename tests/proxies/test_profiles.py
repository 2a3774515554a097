"""The figures behind a finding's picture: a column's values by group, and their effect on the score."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from streaming import write_parts

from proxylens import audit, parse_rule

RULE = parse_rule('x + (2 if area == "north" else 0)')


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    in_b = random.random(3000) < 0.4
    north = random.random(3000) < np.where(in_b, 0.2, 0.7)
    area = np.where(north, "north", random.choice(["south", "west"], 3000))
    columns = {"g": np.where(in_b, "b", "a"), "area": area, "x": random.normal(size=3000)}
    return pd.DataFrame(columns | {"w": np.where(area == "west", 4, 1)})


def profile_of(result, column):
    return next(one for one in result.summary()["profiles"] if one["column"] == column)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("streamed", [False, True])
def test_shares_and_effects_are_those_of_the_table(table, weights, streamed, tmp_path):
    data = write_parts(tmp_path, table, 2) if streamed else table
    result = audit(RULE, data, "g", weights=weights, block_rows=1000 if streamed else 10_000)
    counts = table["w"] if weights else pd.Series(1, table.index)
    shares = pd.crosstab(table["area"], table["g"], counts, aggfunc="sum", normalize="columns")
    mean = 2 * np.average(table["area"] == "north", weights=counts)
    assert [one["column"] for one in result.summary()["profiles"]] == ["area"]
    bins = {one["label"]: one for one in profile_of(result, "area")["bins"]}
    assert bins.keys() == {"north", "south", "west"}
    for name, one in bins.items():
        assert one["shares"] == pytest.approx(shares.loc[name].tolist(), abs=0.004)
        assert one["effect"] == pytest.approx(2 * (name == "north") - mean, abs=0.01)


@pytest.mark.parametrize(("favorable", "sign"), [(1, 1), (0, -1)])
def test_an_effect_is_in_log_odds_toward_the_favorable_outcome(table, favorable, sign):
    inputs = pd.DataFrame({"north": (table["area"] == "north") * 1, "x": table["x"]})
    model = LogisticRegression().fit(inputs, (inputs["north"] + table["x"] > 0.5) * 1)
    result = audit(model, inputs.assign(g=table["g"]), "g", favorable=favorable)
    without, within = (one["effect"] for one in profile_of(result, "north")["bins"])
    assert within - without == pytest.approx(sign * model.coef_[0, 0], rel=0.01)
    assert result.summary()["model"]["score_unit"] == "log-odds"


def test_no_person_can_be_read_from_a_profile(table):
    def shown(rows):
        return profile_of(audit(RULE, rows, "g"), "area")

    rows = table.copy()
    rows.loc[:8, "area"], rows.loc[9:20, "g"] = "Qz hamlet", "small group"
    rows.loc[rows.index[rows["g"] == "a"][-40:], "area"] = "isle"
    with_one = rows.copy()
    with_one.loc[rows.index[rows["g"] == "b"][-1], "area"] = "isle"
    for profile in (shown(rows), shown(with_one)):
        assert "Qz" not in json.dumps(profile) and profile["groups"] == ["a", "b"]
        assert next(one for one in profile["bins"] if one["label"] == "isle")["shares"][1] == 0


def test_an_amount_is_cut_at_round_numbers_that_are_nobody_s_own(table):
    rows = table.assign(pay=(40_000 + 9000 * (table["x"] + (table["g"] == "a"))).round(2))
    rows.loc[:99, "pay"] = np.nan
    bins = profile_of(audit(parse_rule("1 if pay > 45000 else 0"), rows, "g"), "pay")["bins"]
    cuts = [float(one["label"].rpartition(" ")[2].replace(",", "")) for one in bins[:-2]]
    assert len(cuts) > 4 and all(cut % 100 == 0 for cut in cuts)
    expected = pd.crosstab(
        np.searchsorted([*cuts, np.inf], rows["pay"]), rows["g"], normalize="columns"
    )
    np.testing.assert_allclose([one["shares"] for one in bins], expected, atol=0.004)
    assert bins[-1]["label"] == "(missing)"


@pytest.mark.parametrize("usual", ["flag", "amount"])
def test_one_extreme_value_does_not_show_in_any_effect(table, usual):
    claims = (
        (table["area"] == "north") * 1.0 if usual == "flag" else (table["g"] == "a") + table["x"]
    )
    rows = table.assign(claims=claims.mask(table.index == 0, 987_654))
    bins = profile_of(audit(parse_rule("1 if x + 10 * claims > 5 else 0"), rows, "g"), "claims")[
        "bins"
    ]
    assert bins[0]["effect"] < 0 < bins[-1]["effect"] < 10 * np.ptp(claims)

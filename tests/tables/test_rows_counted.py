"""Every row is used or left out for a stated reason, and only true groups and refusals are compared."""

import json

import numpy as np
import pandas as pd
import pytest

from proxylens import InputError, audit, certify, impact, indirect_influence, parse_rule


def cells(*counted, columns=("g", "d")):
    """A table from its distinct rows, each followed by how many there are."""
    return pd.DataFrame([row[:-1] for row in counted for _ in range(row[-1])], columns=columns)


def ratios(result):
    return dict(zip(result.table["group"], result.table["ratio"], strict=True))


def left_out(result):
    rows = result.summary()["rows"]
    assert rows["read"] == rows["used"] + sum(one["rows"] for one in rows["left_out"])
    return {one["reason"]: one["rows"] for one in rows["left_out"]}


@pytest.fixture(params=["memory", "csv", "streamed"])
def stored(request, tmp_path):
    """Gives `impact` a table in one of the three ways in which it is read."""

    def run(table, *arguments, **options):
        if request.param == "memory":
            return impact(table, *arguments, **options)
        path = tmp_path / ("rows.csv" if request.param == "csv" else "rows.parquet")
        getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
        return impact(path, *arguments, block_rows=150, **options)

    return run


@pytest.mark.parametrize("blank", ["NA", "#N/A", "NULL", "?", "n/a"])
def test_a_spelt_blank_is_no_refusal(blank, stored):
    table = cells(
        ("a", "yes", 80), ("a", "no", 20), ("a", blank, 52), ("b", "yes", 52), ("b", "no", 48)
    )
    result = stored(table, "d", "yes", "g")
    assert (ratios(result)["b"], result.verdict) == (pytest.approx(0.52 / 0.8), "found")
    assert left_out(result) == {"no outcome": 52}
    assert f'In "d", "{blank}" counted as blank.' in result.notes


def test_a_minus_sign_beside_a_plus_is_an_outcome():
    table = cells(("a", "+", 80), ("a", "-", 20), ("b", "+", 40), ("b", "-", 60), ("b", "?", 9))
    assert ratios(impact(table, "d", "+", "g"))["b"] == 0.5


def register():
    return cells(
        *[(group, action, rows) for group in "ab" for action, rows in [(1, 150), (3, 50)]],
        ("b", 4, 40),
        ("b", 6, 28),
    )


def test_withdrawn_and_purchased_loans_are_not_refusals(stored):
    with pytest.raises(InputError, match="which of 3, 4 and 6 are refusals with --unfavorable"):
        stored(register(), "d", 1, "g")
    result = stored(register(), "d", 1, "g", unfavorable=3)
    assert ratios(result) == {"a": 1, "b": 1}
    assert left_out(result) == {"another outcome (4 and 6)": 68}
    assert "Of 468 rows read, 400 were used." in result.notes
    everything = stored(register(), "d", 1, "g", unfavorable="rest")
    assert ratios(everything)["b"] == pytest.approx(200 / 268)


@pytest.mark.parametrize(("unfavorable", "message"), [(5, "not an outcome"), ([1, 3], "both")])
def test_a_mistaken_unfavorable_is_an_error(unfavorable, message):
    with pytest.raises(InputError, match=message):
        impact(register(), "d", 1, "g", unfavorable=unfavorable)


def hiring():
    hires = [("Male", 600, 295), ("Female", 600, 282), ("Unknown", 100, 70)]
    return cells(*[row for g, n, k in hires for row in [(g, 1, k), (g, 0, n - k)]])


def test_unknown_is_no_group_unless_it_is_asked_for(stored):
    result = stored(hiring(), "d", 1, "g")
    assert ratios(result) == {"Female": pytest.approx(282 / 295), "Male": 1}
    assert (result.verdict, left_out(result)) == ("none_found", {"no group": 100})
    assert any('"Unknown" counted as no group' in note for note in result.notes)
    assert ratios(stored(hiring(), "d", 1, "g", unknown=[]))["Unknown"] == 1
    assert stored(hiring(), "d", 1, "g == 'Male'").table["n"].tolist() == [600, 600]
    coded = hiring().assign(g=lambda t: t["g"].map({"Male": 1, "Female": 2, "Unknown": 9}))
    assert list(ratios(stored(coded, "d", 1, "g", unknown=9))) == [1, 2]


def test_na_beside_short_codes_is_asked_about():
    table = hiring().replace({"Male": "W", "Female": "B", "Unknown": "NA"})
    with pytest.raises(InputError, match=r"Native American.*--unknown"):
        impact(table, "d", 1, "g")
    assert list(ratios(impact(table, "d", 1, "g", unknown=[]))) == ["B", "NA", "W"]


def test_the_options_on_the_command_line(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.concat([register(), cells(("Unknown", 1, 40), ("Unknown", 3, 10))])
    table.assign(s=[-999] * 7 + list(range(511))).to_csv("rows.csv", index=False)
    given = "rows.csv --decision d --favorable 1 --protected g --unfavorable 3 --missing -999"
    for command, more, used in [("impact", "--score s --unknown ''", 450), ("certify", "", 400)]:
        said = run(f"{command} {given} {more} --json out.json").out
        assert json.loads((tmp_path / "out.json").read_bytes())["rows"]["used"] == used
        assert '"-999" in 7 of the rows, read as missing' in said


def loans():
    random = np.random.default_rng(0)
    in_b = np.arange(600) % 2 == 1
    ltv = (random.normal(70, 6, 600) + 25 * in_b).round(2).astype(str).astype(object)
    ltv[::40] = "Exempt"
    return pd.DataFrame(
        {"g": np.where(in_b, "b", "a"), "ltv": ltv, "d": random.integers(0, 2, 600)}
    )


EXEMPT = 'Column "ltv" has "Exempt" in 15 of the rows, read as missing.'


def test_exempt_is_a_missing_score(stored):
    result = stored(loans(), None, "low", "g", score="ltv")
    assert (EXEMPT in result.notes, left_out(result)) == (True, {"no outcome": 15})


def test_exempt_is_missing_in_an_audit_and_a_certificate(tmp_path):
    loans().to_csv(tmp_path / "rows.csv", index=False)
    for data in (loans(), tmp_path / "rows.csv"):
        for result in (audit(parse_rule("ltv < 80"), data, "g"), certify(data, "d", 1, "g")):
            assert (result.verdict, EXEMPT in result.notes) == ("found", True)


def test_blank_scores_and_labels_are_counted_and_the_reference_holds_for_scores(stored):
    table = pd.DataFrame({"g": ["a"] * 100 + ["b"] * 100, "d": [0, 1] * 100})
    table["s"] = [1] * 20 + [9] * 60 + [None] * 20 + [1] * 80 + [9] * 20
    table["y"] = [None] * 5 + [0, 1, 1] * 65
    result = stored(table, "d", 1, "g", score="s", label="y", reference="b")
    assert "Rows with no score, left out of the tables of scores: 20." in result.notes
    assert "Rows with no label, left out of the error rates: 5." in result.notes
    assert result.scores["above_median_ratio"].tolist() == pytest.approx([0.75 / 0.2, 1])


def test_a_rule_gives_no_group_where_it_lacks_a_column_that_it_does_not_test_for_gaps(stored):
    table = cells((20, 1, 60), (40, 1, 50), (20, None, 40), (None, 1, 30), columns=["age", "x"])
    result = stored(table.assign(d=[0, 1] * 90), "d", 1, "age <= 25 and not missing(x)")
    assert (result.table["n"].tolist(), left_out(result)) == ([90, 60], {"no group": 30})


def test_a_columns_name_wins_over_a_rule(stored):
    table = pd.DataFrame({"Age >= 62": [0] * 300 + [1] * 100, "Age": 70, "d": [0, 1] * 200})
    assert stored(table, "d", 1, "Age >= 62").table["n"].tolist() == [300, 100]


@pytest.mark.parametrize(
    ("option", "value"),
    [("score", 1e308), ("weights", 1e308), ("weights", 1e-308), ("counts", 1e19)],
)
def test_a_number_too_extreme_to_sum_is_named(option, value):
    table = hiring().assign(x=1.0)
    table.loc[4, "x"] = value
    with pytest.raises(InputError, match=r'"x".*[Rr]ow 5'):
        impact(table, "d", 1, "g", **{option: "x"})


def test_the_largest_counts_and_weights_that_are_allowed_give_the_right_ratio():
    table = cells(("a", 1, 4), ("a", 0, 1), ("b", 1, 2), ("b", 0, 3)).assign(n=10**10, w=1e100)
    result = impact(table, "d", 1, "g", counts="n", weights="w", score="w")
    assert (ratios(result)["b"], result.verdict) == (pytest.approx(0.5), "found")


def test_a_gap_that_probabilities_blur_is_not_called_clean(stored):
    # Group a is selected at 0.7 and group b at 0.5. One area is 70% a, and the other 30%.
    rows = [(0.7, 1, 640), (0.7, 0, 360), (0.3, 1, 560), (0.3, 0, 440)]
    table = cells(*rows, columns=["a", "d"]).assign(b=lambda t: 1 - t["a"])
    result = stored(table, "d", 1, probabilities=["a", "b"])
    assert (result.verdict, ratios(result)["b"]) == ("inconclusive", pytest.approx(584 / 616))
    assert "gives 0.71" in result.table["reason"][1]
    even = table.assign(d=[0, 1] * 1000)
    assert stored(even, "d", 1, probabilities=["a", "b"]).verdict == "none_found"


def test_names_keep_a_table_from_being_certified():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": ["f", "m"] * 1500, "x": random.random(3000)})
    table["d"] = random.random(3000) < 0.8
    table["name"] = [f"{'Ms' if g == 'f' else 'Mr'} N{i}" for i, g in enumerate(table["g"])]
    assert certify(table, "d", True, "g", features=["x"]).verdict == "none_found"
    result = certify(table, "d", True, "g")
    assert (result.verdict, '"name" differs in most rows' in result.notes[0]) == (
        "inconclusive",
        True,
    )
    lost = pd.concat([table, table[:50].assign(g="x", d=None)])
    assert certify(lost, "d", True, "g", features=["x"]).verdict == "inconclusive"


def test_influence_takes_a_stand_in_for_a_missing_number():
    table = pd.DataFrame({"x": [-999, 1, 2, 3] * 50, "y": [True, False, False, False] * 50})
    result = indirect_influence(lambda t: t["x"].isna(), table, "y", levels=1, missing=-999)
    assert result.baseline == 1


def test_influence_scores_only_the_rows_that_have_a_label():
    table = pd.DataFrame({"self": [0, 1] * 100, "y": ["no", "yes"] * 80 + ["NA", "?"] * 20})
    result = indirect_influence(lambda t: np.where(t["self"], "yes", "no"), table, "y", levels=1)
    assert (result.baseline, left_out(result)) == (1, {"no label": 40})

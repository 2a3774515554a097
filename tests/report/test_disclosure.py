"""Nobody can be picked out of a report. Each test looks for people the way a curious reader would."""

import io
import json
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from streaming import write_parts

from proxylens import audit, certify, impact, indirect_influence, repair
from proxylens.privacy import Census
from proxylens.program import parse_rule
from proxylens.program.rules.text import rule_text
from proxylens.report.disclosure.names import Names
from proxylens.text import start_of

# Every rare place has this in its name, and nothing else in a report does.
SECRET = "Qz"


@pytest.fixture(scope="module")
def town():
    """Two large places, one of 10 rows, one of 9, and 60 people who each live alone."""
    random = np.random.default_rng(0)
    lone = [f'{SECRET}{i:02}, "Ann" O`Hara' if i % 2 else f"{SECRET}{i:02}" for i in range(60)]
    place = np.array(
        ["north"] * 300 + ["south"] * 300 + ["ten"] * 10 + [f"{SECRET}nine"] * 9 + lone
    )
    in_b = random.random(len(place)) < np.where(place == "north", 0.1, 0.8)
    income = random.normal(size=len(place)).round(1)
    luck = np.where(np.arange(len(place)) < 600, 0, random.choice([-9, 9], len(place)))
    paid = (income + 2 * (place == "north") + luck > 1) * 1
    race = np.where(in_b, "B", "A")
    return pd.DataFrame({"place": place, "income": income, "race": race, "paid": paid})


def one_hot(estimator, town):
    encoder = make_column_transformer((OneHotEncoder(), ["place"]), remainder="passthrough")
    return make_pipeline(encoder, estimator).fit(town[["place", "income"]], town["paid"]), town


def boosted(town):
    table = town.astype({"place": "category"})
    loose = {"min_child_samples": 1, "min_data_per_group": 1, "cat_smooth": 0, "min_data_in_bin": 1}
    model = lightgbm.LGBMClassifier(n_estimators=5, num_leaves=4, verbose=-1, **loose)
    return model.fit(table[["place", "income"]], table["paid"]), table


def listed(town):
    lone = town["place"][619:]
    rule = (
        f"1 if place in {('north', 'ten', *lone[:30])} and income > -1 else "
        f"1 if {lone.iloc[40]!r} == place else 0 if place == '{SECRET}nine' else income > 1"
    )
    return parse_rule(rule.replace("else income > 1", "else 1 if income > 1 else 0")), town


def expanded(town):
    table = pd.get_dummies(town, columns=["place"], dtype=int)
    return LogisticRegression().fit(table.drop(columns=["race", "paid"]), table["paid"]), table


MODELS = {
    "logistic": lambda town: one_hot(LogisticRegression(), town),
    "forest": lambda town: one_hot(RandomForestClassifier(3, random_state=0), town),
    "lightgbm": boosted,
    "rule": listed,
    "dummies": expanded,
}


def everything_shown(result):
    return "\n".join([json.dumps(result.summary()), result._page(), repr(result)])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_no_report_names_a_lone_resident_or_gives_their_race(town, kind, streamed, tmp_path):
    model, table = MODELS[kind](town)
    data = write_parts(tmp_path, table, 2) if streamed else table
    result = audit(model, data, "race", favorable=1, block_rows=400 if streamed else 10_000)
    whole, summary, shown = result.candidates, result.summary(), everything_shown(result)
    assert whole["expression"].str.contains(SECRET).any()
    assert SECRET not in shown
    assert "north" in shown
    assert summary["verdict"] == "found"
    assert [row["id"] for row in summary["witnesses"]] == result.witnesses["id"].tolist()
    # Someone who guesses a name can work out the id of its piece, and look that up.
    single = whole[whole["kind"].isin(["guard", "term"]) & whole["expression"].str.contains(SECRET)]
    ids = set(single["id"][~single["expression"].str.contains(r" in \(| and ")])
    assert not [one for one in ids if one in shown]
    assert sum(row["pieces"] for row in summary["unlisted"]) >= len(ids)


def test_ten_rows_are_named_and_nine_are_counted_under_their_column(town):
    model, _ = MODELS["logistic"](town)
    result = audit(model, town, "race")
    terms = [row["expression"] for row in result.summary()["candidates"] if row["kind"] == "term"]
    assert sorted(re.findall(r'"(\w+)"', " ".join(terms))) == ["north", "south", "ten"]
    assert result.summary()["unlisted"] == [{"column": "place", "pieces": 61}]
    assert "place (61)" in repr(result)


@pytest.mark.parametrize("kind", ["logistic", "lightgbm", "rule", "dummies"])
@pytest.mark.parametrize("mode", ["robust", "paper"])
def test_a_repair_names_nobody(town, kind, mode):
    model, table = MODELS[kind](town[np.arange(len(town)) < (630 if kind == "dummies" else 700)])
    result = repair(model, table, "race", label="paid", favorable=1, mode=mode, frontier=[0.5])
    assert len(result.summary()["edits"]) == len(result.edits) > 0
    assert SECRET not in everything_shown(result)


@pytest.mark.parametrize("streamed", [False, True])
def test_postcodes_that_are_numbers_are_withheld_too(town, streamed, tmp_path):
    table = town.assign(zip=pd.factorize(town["place"])[0] + 77700)
    rule = parse_rule("1 if zip in (77700, 77702, 77703, 77710, 77999) or zip == 77711 else 0")
    data = write_parts(tmp_path, table, 2) if streamed else table
    result = audit(rule, data, "race", block_rows=400 if streamed else 10_000)
    assert set(re.findall(r"(?<![\w.])77\d{3}\b", everything_shown(result))) == {"77700", "77702"}
    assert "zip is 77700, 77702 or <3 rare values>" in repr(result)


@pytest.fixture
def rare_witness(tmp_path, monkeypatch):
    """Eight of the 12 people in B have one flag, and it decides for them."""
    monkeypatch.chdir(tmp_path)
    rows = np.arange(200)
    table = pd.DataFrame({"race": np.where(rows < 12, "B", "A"), f"at_{SECRET}": (rows < 8) * 1})
    table.assign(hours=rows % 2).to_csv("rows.csv", index=False)
    Path("model.rule").write_text(f"1 if at_{SECRET} > 0 or hours > 0 else 0")
    return "audit model.rule rows.csv --protected race --favorable 1"


def test_a_rare_witness_is_reported_without_its_name_or_its_group(run, rare_witness):
    result = run(f"{rare_witness} --json out.json")
    (finding,) = json.loads(Path("out.json").read_bytes())["findings"]
    assert result.status == 1
    assert "<rare column 2> tracks race." in result.out
    assert [finding[key] for key in ("proxy_for", "shares", "helps")] == [None] * 3
    again = run(f"{rare_witness} --baseline out.json")
    assert "<rare column 2> race same" in again.out
    assert SECRET not in result.out + again.out + Path("out.json").read_text()


def test_a_review_accepts_a_rare_piece_without_naming_it(run, rare_witness, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nAgreed.\nRisk\n\nq\n"))
    result = run(f"{rare_witness} --review --policy policy.toml")
    assert "Accepted: Agreed." in result.out
    assert SECRET not in result.out + Path("policy.toml").read_text()


def test_a_small_tree_is_still_drawn(town):
    model, _ = one_hot(DecisionTreeClassifier(max_depth=4, random_state=0), town)
    page = audit(model, town, "race")._page()
    assert "rare value" in page
    assert "<h3>The whole model</h3>" in page


def written(rule):
    return rule_text(parse_rule(rule).root)


@pytest.mark.parametrize(
    ("rule", "start", "expected"),
    [
        (
            'x in ("big", "Ann", "Bob")',
            'x in ("big", "Ann", "Bo',
            'x in ("big", <rare value>, ...)',
        ),
        ("n in (1, 77, 78)", "n in (1, 77, 7", "n in (1, <rare value>, ...)"),
        ("2 * n + at_Ann", "2 * n + at_An", "2 * n + ..."),
    ],
)
def test_text_that_was_cut_short_gives_no_part_of_a_name(rule, start, expected):
    common = {"x": pd.Index(["big"]), "n": pd.Index([1])}
    census = Census(common, frozenset({"Ann"}), {"at_Ann": "<rare column 3>"})
    shown = Names(census).text(start_of(written(rule), len(start), " ..."))
    assert shown.rstrip(")") == expected.rstrip(")")


def applicants(hired, score):
    """One person is in C, and alone in the village. Four are in D, and five in E."""
    rows = np.arange(209)
    table = pd.DataFrame(
        {
            "race": ["A"] * 100 + ["B"] * 100 + ["D"] * 4 + ["E"] * 5,
            "sex": np.where(rows // 2 % 2, "F", "M"),
            "place": "city",
            "hired": rows % 2,
            "able": rows % 3 % 2,
            "score": rows % 10 * 1.0,
        }
    )
    table.loc[len(table)] = ["C", "F", f"{SECRET} village", hired, hired, score]
    return table


def test_a_group_of_under_five_shows_only_its_size():
    options = {"by": "place", "score": "score", "label": "able", "intersections": True}
    result = impact(applicants(0, 3.0), "hired", 1, ["race", "sex"], **options)
    summary = result.summary()
    sizes = {"protected", "group", "segment", "cutoff", "n", "effective_n", "reason"}
    for table in ("table", "segments", "stratified", "scores", "sweep", "errors"):
        small = [row for row in summary[table] if row["group"][0] in "CD" or "E &" in row["group"]]
        assert small
        assert {key for row in small for key, value in row.items() if value is not None} <= sizes
    rates = {row["group"]: (row["n"], row["rate"]) for row in summary["table"]}
    assert [rates[group] for group in "CDE"] == [(1, None), (4, None), (5, 0.4)]
    assert result.table.set_index("group")["rate"]["C"] == 0
    assert SECRET not in everything_shown(result)


def test_the_tables_are_the_same_whatever_became_of_one_person():
    one, other = (
        impact(applicants(*own), "hired", 1, "race", score="score", label="able").summary()
        for own in ((0, 2.0), (1, 3.0))
    )
    for table in ("table", "sweep", "errors", "notes"):
        assert one[table] == other[table]


def test_a_verdict_that_rests_on_a_small_group_stands_and_says_so():
    table = pd.DataFrame({"race": ["A"] * 100 + ["B"] * 4, "hired": [1] * 100 + [0] * 4})
    assert repr(impact(table, "hired", 1, "race")).startswith("FOUND: The verdict rests on a group")


def test_no_ratio_to_a_small_reference_gives_its_rate_away():
    result = impact(applicants(1, 3.0), "hired", 1, "race", reference="D", score="score")
    assert {row["ratio"] for row in result.summary()["table"] + result.summary()["sweep"]} == {None}
    assert "withheld" in everything_shown(result)


def test_new_york_s_tables_keep_the_rates_that_its_rule_asks_for():
    rows = impact(applicants(1, 3.0), "hired", 1, ["sex", "race"], nyc=True).summary()["nyc"]
    assert [(r["applicants"], r["rate"]) for r in rows if r["category"] == "C"] == [(1, 1.0)]


def test_an_audit_and_a_repair_give_no_rate_for_a_group_of_one(town):
    table = town.assign(race=town["race"].mask(town.index == 0, "C"))
    summary = repair(listed(town)[0], table, "race", favorable=1, holdout=0).summary()
    assert summary["before"]["findings"][0]["shares"]["C"] is None
    assert [row["rate"] is None for row in summary["after"]["impact"]["table"]] == [0, 0, 1]
    assert [row["group"] for row in summary["rates"]] == ["A", "B"]
    assert "C (" not in " ".join(summary["warnings"])


@pytest.mark.parametrize("weight", [0.001, 3000])
def test_weights_do_not_change_which_groups_are_small(weight):
    result = impact(applicants(1, 3.0).assign(w=weight), "hired", 1, "race", weights="w")
    assert [row["group"] for row in result.summary()["table"] if row["rate"] is None] == ["C", "D"]


def test_the_only_score_in_a_large_group_is_not_given():
    table = applicants(1, 3.0)
    table.loc[101:199, "score"] = np.nan
    summary = impact(table, "hired", 1, "race", score="score").summary()
    assert [row["group"] for row in summary["scores"] if row["mean"] is not None] == ["A", "E"]
    assert {row["group"] for row in summary["sweep"] if row["rate"] is not None} == {"A", "E"}


def test_no_other_command_names_a_rare_one_hot_column(town, run, tmp_path):
    model, table = expanded(town[:622])
    table.to_csv(tmp_path / "rows.csv", index=False)
    out = tmp_path / "out.json"
    printed = run(f"repair-data {tmp_path}/rows.csv --protected race --label paid --json {out}").out
    for shown in (
        printed,
        out.read_text(),
        everything_shown(certify(table, "paid", 1, "race")),
        everything_shown(indirect_influence(model, table, "paid", levels=1)),
    ):
        assert "place_north" in shown
        assert SECRET not in shown


def test_a_certificate_gives_no_rate_for_a_group_of_one():
    table = applicants(1, 3.0).query("race in ('A', 'C')")
    result = certify(table, "hired", 1, "race", features=["score"])
    summary = result.summary()
    assert (result.beta, summary["beta"], summary["table"][0]["beta"]) == (1, None, None)
    assert summary["predictors"] == []
    assert "100.0%" not in everything_shown(result)

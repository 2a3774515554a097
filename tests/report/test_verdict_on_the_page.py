"""The first screen names what a verdict rests on, and its colour agrees with the exit status."""

import re

import numpy as np
import pandas as pd
import pytest
from reports import banner_of, words_in

from proxylens import audit, impact, joint_report, parse_rule

DECIDES, PRICES = parse_rule("1 if z > 0 else 0"), parse_rule("100 + 400 * z")
LOOSE = {"epsilon": 0.5}
"""So that `z` is behind a gap, and is no proxy."""


def people(**groups):
    """From each group's size, and how many of it have a `z` of 1."""
    rows = [(name, int(i < hits)) for name, (size, hits) in groups.items() for i in range(size)]
    return pd.DataFrame(rows, columns=["g", "z"])


def policy(folder, accept=(), floor=None, column="z"):
    entry = '[[accept]]\ncolumns = ["{}"]\nprotected = "{}"\nreason = "It predicts default."\n'
    text = "".join(entry.format(column, name) for name in accept)
    if floor:
        text += f'[[floor]]\nprotected = "g"\ngroup = "b"\nratio = {floor}\nreason = "Approved in May."\n'
    (path := folder / "policy.toml").write_text(text)
    return path


def read(result):
    """The banner's tone, its words, and all the words of the page."""
    html = result._page()
    return *banner_of(html), words_in(html)


def test_a_group_that_fails_against_a_rival_is_said_to():
    table = people(a=(14_000, 9800), b=(2000, 1200), c=(300, 270))
    tone, banner, page = read(impact(table, "z", 1, "g"))
    assert tone == "fails" and "of another group's" in banner
    assert (
        "is b get the favorable outcome, against 90.0% of those whose g is c: a ratio of 0.67"
        in banner
    )
    assert "b 0.86 0.67 Fails against c" in page and "c 1.29 1.00 Passes" in page
    assert "that was named" not in page and "one reference group: the largest group, unless" in page


def test_the_ratio_to_the_highest_is_left_out_where_it_is_the_ratio():
    assert "To highest" not in read(impact(people(a=(900, 600), b=(500, 200)), "z", 1, "g"))[2]


def test_a_segment_s_own_reference_is_said():
    usual, other = people(a=(900, 600), b=(300, 200)), people(a=(10, 7), b=(90, 20), c=(90, 60))
    table = pd.concat([usual.assign(shop="x"), other.assign(shop="y")], ignore_index=True)
    assert "has its own: c in the segment y." in read(impact(table, "z", 1, "g", by="shop"))[2]


def test_the_banner_names_the_pair_that_a_verdict_rests_on():
    women, men = people(a=(500, 300), b=(500, 200)), people(a=(500, 210), b=(500, 290))
    table = pd.concat([women.assign(sex="f"), men.assign(sex="m")], ignore_index=True)
    banner = read(audit(DECIDES, table, ["g", "sex"], favorable=1, **LOOSE))[1]
    assert re.search(
        r"rests on the ratio of b & f to a & f, by the rate of the outcome: 0\.67", banner
    )


def test_the_banner_names_the_ratio_of_prices_that_a_verdict_rests_on():
    table = people(a=(1000, 250), b=(800, 400))
    tone, banner, _ = read(audit(PRICES, table, "g", favorable="low", **LOOSE))
    assert tone == "fails" and "the ratio of b to a, by the mean output: 0.67" in banner
    table = table.assign(price=100 + 400 * table["z"], offered=table.index % 2)
    banner = read(impact(table, None, "low", "g", score="price"))[1]
    assert "By the mean price, the ratio of b to a is under four-fifths: 0.67" in banner


GAP = people(a=(1000, 600), b=(800, 320))


@pytest.mark.parametrize(
    ("floor", "verdict", "tone", "words"),
    [
        (None, "none_found", "caution", "No floor is set for b"),
        (0.5, "none_found", "caution", "accepted: It predicts default."),
        (0.68, "none_found", "caution", "under it, but that could be chance. It is 0.67"),
        (0.79, "found", "fails", "under it, by more than chance. It is 0.67"),
    ],
)
def test_an_accepted_failure_and_its_floor(tmp_path, floor, verdict, tone, words):
    result = audit(DECIDES, GAP, "g", favorable=1, policy=policy(tmp_path, "g", floor), **LOOSE)
    shown, banner, page = read(result)
    assert (result.verdict, shown) == (verdict, tone) and words in banner
    assert "b 0.67 Fails, accepted" in page and "z g yes It predicts default." in page
    assert ("No floor" in page, "Approved in May." in page) == (not floor, bool(floor))
    assert verdict == "none_found" or "prox" not in banner


def test_an_impact_shows_its_floor(tmp_path):
    table = people(a=(4000, 2400), b=(4000, 2040))
    tone, banner, page = read(impact(table, "z", 1, "g", policy=policy(tmp_path, floor=0.95)))
    assert tone == "fails" and "floor of 0.95 for b" in banner and "b 0.85 Under its floor" in page


def test_new_york_s_tables_have_the_median_and_the_scoring_rates():
    table = people(a=(100, 70), b=(100, 30)).assign(score=lambda rows: 10 + 10 * rows["z"])
    table["sex"] = np.resize(["f", "m"], len(table))
    page = read(impact(table, "z", 1, ["sex", "g"], score="score", nyc=True))[2]
    assert "median score, 15" in page and "0.429 Under 0.8 30.0% 100" in page


@pytest.mark.parametrize("seed", range(24))
def test_a_red_banner_never_stands_over_status_0(tmp_path, seed):
    random, rows = np.random.default_rng(seed), 1500
    choices = {"g": ["a", "a", "b", "c"], "sex": ["f", "m"], "shop": ["x"] * 6 + ["y"] * 5 + ["w"]}
    table = pd.DataFrame({name: random.choice(values, rows) for name, values in choices.items()})
    table.loc[: random.choice([-1, 2, 20]), "g"] = "d"
    cell = [
        table[name] == random.choice(choices[name]) for name in choices if random.random() < 0.6
    ]
    behind = np.all([np.ones(rows, bool), *cell], axis=0)
    table["z"] = (random.random(rows) < 0.65 - 0.4 * behind) * 1
    table["noise"] = random.random(rows)
    model, favorable = [(DECIDES, 1), (PRICES, "high"), (parse_rule("z + noise - 1"), "high")][
        seed % 3
    ]
    accepted = random.choice(["z", "z", "z", "noise"])
    options = {"by": random.choice([None, "shop"]), "reference": random.choice([None, "a", "b"])}
    file = policy(tmp_path, ["g", "sex"], random.choice([None, 0.2]), accepted)
    result = audit(model, table, ["g", "sex"], favorable=favorable, policy=file, **options)
    for gate in (result, impact(table, "z", 1, ["g", "sex"], score="noise", **options)):
        tone, banner, page = read(gate)
        assert gate.verdict != "none_found" or tone != "fails"
        assert gate.verdict != "found" or tone == "fails"
        if re.search(r"Fails[\w &]*, accepted", page):
            assert tone != "passes" and "It predicts default." in banner
    assert accepted == "z" or seed % 3 == 2 or ", accepted" not in read(result)[2]


def test_a_trend_keeps_the_reference_of_its_earliest_result():
    periods = [people(a=(1000, 600), b=(800, hits)) for hits in (320, 720)]
    results = [audit(DECIDES, table, "g", favorable=1) for table in periods]
    assert [result.impact.table["reference"][0] for result in results] == ["a", "b"]
    page = words_in(joint_report(results)._page())
    assert "g: b, against a 0.67 Fails 1.50" in page and "g: a Reference Fails against b" in page


def test_one_estimator_and_the_second_bound_of_shares_are_shown():
    random = np.random.default_rng(0)
    chance = random.beta(0.3, 0.3, 4000)
    in_b = random.random(4000) < chance
    z = random.random(4000) < np.where(in_b, 0.2, 0.8)
    table = pd.DataFrame({"a": 1 - chance, "b": chance, "z": z * 1})
    options = {"favorable": 1, "probabilities": ["a", "b"], "estimator": "regressed"}
    _, banner, page = read(audit(DECIDES, table, None, **options))
    shares = re.search(r" b \(by regression, ([\d.]+)% and ([\d.]+)%\)", page).groups()
    assert "only the regressed one is judged" in banner
    assert list(map(float, shares)) == pytest.approx([80, 20], abs=3)

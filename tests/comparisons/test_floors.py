"""Floors, on tables whose ratios are set by counting."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from proxylens import InputError, audit, impact, parse_rule
from proxylens.groups.estimated import ESTIMATED

RULE = parse_rule("1 if merit > 0 else 0")
ACCEPT = '[[accept]]\ncolumns = ["merit"]\nprotected = "race"\nreason = "Needed."\n'


def people(**groups):
    """Each group is given as its size and the number selected. Half of each kind are women."""
    rows = [
        (name, "FM"[i % 2], int(i < selected))
        for name, (size, selected) in groups.items()
        for i in range(size)
    ]
    return pd.DataFrame(rows, columns=["race", "sex", "merit"])


TABLE = people(White=(2000, 1000), Black=(1000, 300))
"""The ratio is 0.6. By the delta method, its 95% limits are 0.540 and 0.666."""


@pytest.fixture
def policy(tmp_path):
    def write(ratio, group="Black", protected="race", more="", accept=ACCEPT):
        floor = f'protected = "{protected}"\ngroup = "{group}"\nratio = {ratio}\nreason = "Agreed."'
        (tmp_path / "policy.toml").write_text(f"{accept}[[floor]]\n{floor}\n{more}\n")
        return tmp_path / "policy.toml"

    return write


def both(table, path, protected="race", **options):
    options |= {"policy": path, "tau": 0.3}
    return (
        audit(RULE, table, protected, favorable=1, **options),
        impact(table, "merit", 1, protected, **options),
    )


@pytest.mark.parametrize(
    ("floor", "status", "verdict"),
    [(0.68, "broken", "found"), (0.65, "caution", "none_found"), (0.6, "holds", "none_found")],
)
def test_a_floor_decides_the_verdict_only_beyond_chance(policy, floor, status, verdict):
    for result in both(TABLE, policy(floor, " black", "Race")):
        (row,) = result.floors.itertuples()
        assert (result.verdict, row.status, row.reference) == (verdict, status, "White")
        limits = row.ratio, row.ratio_low, row.ratio_high
        assert limits == pytest.approx((0.6, 0.540, 0.666), abs=0.002)
        assert (f"a floor of {floor} for Black" in " ".join(str(result).split())) == (floor > 0.6)


def test_a_floor_keeps_its_own_reference_and_never_compares_a_group_with_itself(policy):
    table = people(White=(2000, 1000), Black=(1000, 300), Asian=(1000, 750))
    for more, reference, ratio in [
        ("", None, 0.4),
        ('reference = "White"', None, 0.6),
        ("", "Black", 0.4),
    ]:
        for result in both(table, policy(0.5, more=more), reference=reference):
            assert result.floors["ratio"].tolist() == pytest.approx([ratio])


def test_a_pairs_floor_is_checked_in_either_order_or_is_a_doubt(policy):
    path = policy(0.75, "Black & F", "race & sex", 'reference = "White & M"')
    for result in both(TABLE, path, ["sex", "race"], intersections=True):
        (row,) = result.floors.itertuples()
        assert (result.verdict, row.group, row.ratio) == ("found", "F & Black", pytest.approx(0.6))
    for result in both(TABLE, path, ["sex", "race"], intersections=False):
        assert (result.verdict, *result.floors["status"]) == ("inconclusive", "open")


def test_a_floor_follows_weights_and_probabilities(policy):
    weighted = TABLE.assign(w=np.where((TABLE["race"] == "Black") & (TABLE["merit"] == 0), 2, 1))
    for result in both(weighted, policy(0.5), weights="w"):
        assert result.verdict == "found"
        assert result.floors["ratio"].tolist() == pytest.approx([300 / 1700 / 0.5])
    share = np.where(TABLE["race"] == "Black", 0.9, 0.1)
    estimated = TABLE.assign(b=share, w=1 - share)
    # Weighted: 370/1100 over 930/1900, or 0.69. Regressed: 0.275 over 0.525, or 0.52.
    for floor, status in [(0.8, "broken"), (0.67, "open"), (0.45, "holds")]:
        path = policy(floor, "b", ESTIMATED, accept="")
        for result in both(estimated, path, None, probabilities=["b", "w"]):
            (row,) = result.floors.itertuples()
            assert (row.ratio, row.ratio_regressed) == pytest.approx((0.687, 0.524), abs=0.001)
            assert row.status == status
    for estimator, status in [("weighted", "holds"), ("regressed", "broken")]:
        path = policy(0.67, "b", ESTIMATED, accept="")
        for result in both(estimated, path, None, probabilities=["b", "w"], estimator=estimator):
            assert result.floors["status"].tolist() == [status]


def test_a_floor_holds_for_a_price_and_at_each_threshold(policy):
    table = TABLE.assign(price=200.5 - 100 * TABLE["merit"])
    for result in (
        audit(
            parse_rule("200.5 - 100 * merit"), table, "race", favorable="low", policy=policy(0.95)
        ),
        impact(table, None, "low", "race", score="price", policy=policy(0.95)),
    ):
        assert (result.verdict, *result.floors["status"]) == ("found", "broken")
        assert result.floors["ratio"].tolist() == pytest.approx([150.5 / 170.5])
    tiers = impact(
        table, None, "low", "race", score="price", threshold=[250, 150], policy=policy(0.8)
    )
    statuses = dict(zip(tiers.floors["threshold"], tiers.floors["status"], strict=True))
    assert statuses == {250: "holds", 150: "broken"}


def test_a_floor_that_cannot_be_checked_is_a_doubt(policy):
    for size in (4, 20):
        table = people(White=(2000, 1000), Asian=(500, 250), Black=(size, size // 2))
        for result in both(table, policy(0.7)):
            assert (result.verdict, *result.floors["status"]) == ("inconclusive", "open")
            assert (result.summary()["floors"][0]["ratio"] is None) == (size == 4)
    unnamed = audit(RULE, TABLE, "race", policy=policy(0.1))
    assert unnamed.verdict == "inconclusive" and "favorable outcome is named" in unnamed.reason


def test_a_floor_for_another_audit_or_an_expired_one_is_only_noted(policy):
    for options, note in [
        ({"protected": "sex"}, "unused"),
        ({"more": "expires = 2020-01-01"}, "expired"),
    ]:
        for result in both(TABLE, policy(0.9, **options)):
            assert result.verdict == "none_found" and result.floors.empty
            assert any(note in text and "floor" in text for text in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "Blak"}, 'groups of "race" are "Black"'),
        ({"more": 'reference = "Whte"'}, 'groups of "race" are "Black"'),
        ({"more": 'reference = "Black"'}, "as its reference too"),
        ({"protected": "ethnicity"}, 'attributes here are "race"'),
        ({"ratio": 70}, "at most 1"),
        ({"more": "ratoi = 1"}, "Unknown key"),
    ],
)
def test_a_bad_floor_is_refused(policy, options, message):
    path = policy(**{"ratio": 0.7} | options)
    with pytest.raises(InputError, match=message):
        audit(RULE, TABLE, "race", favorable=1, policy=path)
    with pytest.raises(InputError, match=message):
        impact(TABLE, "merit", 1, "race", policy=path)


def test_a_review_writes_a_floor_that_catches_a_later_fall(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("now.csv", index=False)
    people(White=(2000, 1000), Black=(1000, 200)).to_csv("later.csv", index=False)
    (tmp_path / "model.rule").write_text(str(RULE))
    answers = iter(["y", "Needed.", "Model risk", "", "y", "Agreed.", "2999-01-01"])
    monkeypatch.setattr("builtins.input", lambda: next(answers))
    options = "--protected race --favorable 1 --policy p.toml"
    assert run(f"audit model.rule now.csv {options} --review").status == 0
    (floor,) = tomllib.loads((tmp_path / "p.toml").read_text())["floor"]
    assert (floor["group"], floor["reference"]) == ("Black", "White")
    assert floor["ratio"] in (0.53, 0.54)
    assert run(f"audit model.rule later.csv {options} --json later.json").status == 1
    assert json.loads((tmp_path / "later.json").read_text())["floors"][0]["approval"] == "Agreed."
    run("report later.json --html later.html")
    assert "a floor of" in (tmp_path / "later.html").read_text()

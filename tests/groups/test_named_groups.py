"""Groups that have names and are defined by rules."""

import numpy as np
import pandas as pd
import pytest
from streaming import write_parts

from proxylens import DisparateImpactRemover, InputError, audit, certify, impact, parse_rule
from proxylens.words import group_name, members_name

GROUPS = {
    "race": {"Hispanic": 'origin == "H"', "Black": 'race == "Black"', "White": 'race == "White"'},
    "age": {"older": "age >= 62", "younger": "not age >= 62"},
}
POLICY = """
[review]
reference = { race = "White", age = "younger" }
[review.groups.race]
Hispanic = 'origin == "H"'
Black = 'race == "Black"'
White = 'race == "White"'
[review.groups.age]
older = "age >= 62"
younger = "not age >= 62"
[[floor]]
protected = "age"
group = "older"
ratio = 0.1
reason = "Reviewed."
"""


@pytest.fixture(scope="module")
def people():
    random, rows = np.random.default_rng(0), 1200
    table = pd.DataFrame(
        {
            "race": random.choice(["White", "Black", "Asian", "Not available"], rows),
            "origin": random.choice(["H", "Other origin", "Unknown"], rows, p=[0.2, 0.6, 0.2]),
            "age": np.where(random.random(rows) < 0.1, 8888, random.integers(20, 80, rows)),
        }
    )
    table["income"] = random.normal(50 - 15 * (table["origin"] == "H"), 10).round(2)
    return table.assign(hired=(table["income"] > 45).astype(int))


def by_hand(people):
    race = people["race"].where(people["race"].isin(["White", "Black"]))
    age = pd.Series(np.where(people["age"] >= 62, "older", "younger"))
    return people.assign(
        race=race.mask(people["origin"] == "H", "Hispanic"), age=age.mask(people["age"] == 8888)
    )


def test_a_row_is_in_the_first_group_whose_rule_it_meets_or_in_none(people, tmp_path):
    expected = impact(by_hand(people), "hired", 1, ["race", "age"], intersections=True)
    both = ((people["origin"] == "H") & people["race"].isin(["White", "Black"])).sum()
    for data, more in ((people, {}), (write_parts(tmp_path, people), {"block_rows": 200})):
        found = impact(data, "hired", 1, groups=GROUPS, intersections=True, **more)
        pd.testing.assert_frame_equal(found.table, expected.table)
        assert f"Rows that fit several groups of race: {both}." in found.notes
        assert any('Hispanic, if origin == "H"; Black, if' in note for note in found.notes)


def test_one_known_column_can_settle_a_rule_of_two(people):
    either = 'race == "Black" or origin == "H"'
    groups = {"minority": {"in": either, "out": f"not ({either})"}}
    inside = (people["race"] == "Black") | (people["origin"] == "H")
    known = (people["race"] != "Not available") & (people["origin"] != "Unknown")
    sizes = impact(people, "hired", 1, groups=groups).table["n"]
    assert sizes.tolist() == [inside.sum(), (known & ~inside).sum()]


def test_an_audit_takes_them_and_knows_their_columns_for_direct_use(people, tmp_path):
    rule, options = parse_rule("1 if income > 45 else 0"), {"favorable": 1, "protected": "race"}
    expected = audit(rule, by_hand(people), **options)
    for data, more in ((people, {}), (write_parts(tmp_path, people), {"block_rows": 400})):
        found = audit(rule, data, groups=GROUPS, **options, **more)
        pd.testing.assert_frame_equal(found.impact.table, expected.impact.table)
        assert found.findings["columns"].tolist() == expected.findings["columns"].tolist() != []
    direct = audit(parse_rule('0 if origin == "H" else 1'), people, groups=GROUPS, **options)
    assert direct.findings["direct"].tolist() == [True]


def test_a_certificate_and_a_saved_data_repair_take_them(people, tmp_path):
    options = {"protected": "age", "features": ["income"]}
    found = certify(people, "hired", 1, groups=GROUPS, **options)
    pd.testing.assert_frame_equal(
        found.table, certify(by_hand(people), "hired", 1, **options).table
    )
    remover = DisparateImpactRemover("race", groups=GROUPS).fit(
        people[["race", "origin", "income"]]
    )
    remover.save(tmp_path / "repair.json")
    repaired = DisparateImpactRemover.load(tmp_path / "repair.json").transform(people)
    assert np.ptp(repaired["income"].groupby(by_hand(people)["race"]).mean()) < 0.5
    assert repaired[["race", "origin"]].equals(people[["race", "origin"]])


@pytest.mark.slow
def test_a_policy_and_flags_define_them_for_every_command(people, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people.to_csv("rows.csv", index=False)
    (tmp_path / "policy.toml").write_text(POLICY)
    decided = "rows.csv --decision hired --favorable 1"
    one = run(f"impact {decided} --policy policy.toml --protected race")
    assert one.status == 1 and "race, against White" in one.out and "age, against" not in one.out
    typed = run(f"impact {decided} --groups 'age: old: age >= 62' --groups 'age: young: age < 62'")
    assert "age, against young" in typed.out
    assert "older" in run(f"certify {decided} --policy policy.toml --protected age").out
    assert "Hispanic" in run("repair-data rows.csv --policy policy.toml --label hired").out


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"a": "age > 3"}, "at least two groups"),
        ({"a": "age > 3", "b": "True"}, 'group "b" of "x": Its rule must test a column'),
        ({"a": "age > 3", "b": "age =< 3"}, 'group "b" of "x": Line 1'),
        ({"a": "age > 3", "b": 4}, 'group "b" of "x": A rule is text'),
        ({"a": "age > 3", "b": "years < 3"}, 'no column "years"'),
        (
            {"a": 'race == "White"', "b": 'race == "Asian"', "c": 'race == "African American"'},
            'No row is in the group "c" of "x", while',
        ),
    ],
)
def test_a_definition_that_cannot_be_meant_is_refused(people, rules, message):
    with pytest.raises(InputError, match=message):
        impact(people, "hired", 1, groups={"x": rules})


@pytest.mark.parametrize(
    ("attribute", "group", "name", "members"),
    [
        ("age <= 25", True, "those whose age is at most 25", None),
        ("age<=25", False, "those whose age is over 25", None),
        ('race == "B"', False, 'those whose race is not "B"', None),
        ("a > 1 or b > 1", False, "those who do not meet the rule a > 1 or b > 1", None),
        ("disability", "no", "those without disability", None),
        ("sex", "Female", "women", None),
        ("race", "Other", "those whose race is Other", None),
        ("race", "Black", "Black", "those whose race is Black"),
        ("race", 5, "race 5", "those whose race is 5"),
    ],
)
def test_a_group_reads_as_english(attribute, group, name, members):
    assert (group_name(attribute, group), members_name(attribute, group)) == (name, members or name)


@pytest.mark.slow
def test_no_page_calls_the_groups_of_a_rule_true_and_false(people, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people.drop(columns=["race", "origin"]).to_csv("rows.csv", index=False)
    for command in (
        "impact rows.csv --decision hired --favorable 1",
        "certify rows.csv --decision hired --favorable 1",
        "repair-data rows.csv --label hired",
    ):
        said = run(f"{command} --protected 'age <= 45'").out
        assert "those whose age is at most 45" in said
        assert "True" not in said and "False" not in said

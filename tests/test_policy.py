import json

import numpy as np
import pandas as pd
import pytest
import zoo

from proxylens import InputError, audit, parse_rule


@pytest.fixture
def policy(tmp_path):
    def write(*entries, top=""):
        base = 'protected = "g"\nreason = "Needed."\n'
        text = top + "".join(f"\n[[accept]]\n{'' if 'reason' in e else base}{e}\n" for e in entries)
        (tmp_path / "policy.toml").write_text(text, encoding="utf-8")
        return tmp_path / "policy.toml"

    return write


def table(rows=4000):
    random = np.random.default_rng(0)
    g, coin = random.integers(0, 2, (2, rows))
    lean = {name: g ^ (random.random(rows) < 0.2) for name in ("hours", "area")}
    return pd.DataFrame({"g": g, "a": coin, "b": g ^ coin, "merit": random.random(rows), **lean})


HOURS = parse_rule("1 if 0.5 * hours + merit > 0.8 else 0")


def test_an_accepted_column_excuses_the_pieces_that_it_carries(policy):
    assert len(set(audit(HOURS, table(), "g").witnesses["columns"])) == 2
    result = audit(
        HOURS, table(), "g", policy=policy('columns = ["Hours"]\nreviewer = "Model risk"')
    )
    assert result.verdict == "none_found"
    assert result.accepted[["columns", "reason"]].to_numpy().tolist() == [
        [("hours",), "Needed. (Model risk)"]
    ]
    assert not result.notes


def test_an_accepted_column_does_not_excuse_another_proxy_beside_it(policy):
    rule = parse_rule("1 if 0.5 * hours + 0.5 * area + merit > 1 else 0")
    result = audit(rule, table(), "g", policy=policy('columns = ["hours"]'))
    assert result.findings["columns"].tolist() == [("area",)]
    assert ("area", "hours") in set(result.witnesses["columns"])


def test_accepting_a_does_not_excuse_a_xor_b(policy):
    result = audit(parse_rule("1 if a != b else 0"), table(), "g", policy=policy('columns = ["a"]'))
    assert result.findings["columns"].tolist() == [("b",)]
    whole = result.candidates[result.candidates["columns"] == ("a", "b")]
    assert len(whole) and "accepted" not in set(whole["status"])


def test_accepting_one_member_does_not_excuse_a_joint(policy):
    rows = table(20_000)
    random = np.random.default_rng(1)
    rows = rows.assign(**{f"p{i}": rows["g"] ^ (random.random(len(rows)) < 0.2) for i in range(12)})
    rule = parse_rule(f"1 if merit + {' + '.join(f'0.008 * p{i}' for i in range(12))} > 0.5 else 0")
    (joint,) = audit(rule, rows, "g", policy=policy('columns = ["p0"]')).witnesses.query(
        "kind == 'joint'"
    )["columns"]
    assert set(joint) == {f"p{i}" for i in range(1, 12)}


@pytest.mark.slow
def test_an_acceptance_of_hours_survives_retraining_with_another_seed(adult, policy):
    path = policy('columns = ["hours_per_week"]\nprotected = "sex"\nreason = "Ability to repay."')
    inputs = ["hours_per_week", "education_num", "capital_gain"]
    for seed in (1, 2):
        model = zoo.lgb.LGBMClassifier(
            subsample=0.7, subsample_freq=1, random_state=seed, verbose=-1
        )
        model.fit(adult[inputs], adult["income"])
        assert audit(model, adult, "sex").findings["columns"].tolist() == [("hours_per_week",)]
        assert audit(model, adult, "sex", policy=path).witnesses.empty


def test_an_id_excuses_that_piece_alone(policy):
    first = audit(HOURS, table(), "g").witnesses.query("kind != 'joint'").reset_index()
    result = audit(HOURS, table(), "g", policy=policy(f'id = "{first["id"][0]}"'))
    assert set(result.witnesses.query("kind != 'joint'")["id"]) == set(first["id"][1:])


def test_a_function_can_judge():
    seen = []
    result = audit(
        HOURS,
        table(),
        "g",
        policy=lambda witness: seen.append(witness.id) or "hours" in witness.columns,
    )
    assert result.verdict == "none_found"
    assert set(result.candidates.query("status == 'accepted'")["id"]) <= set(seen)
    with pytest.raises(InputError, match="True or False"):
        audit(HOURS, table(), "g", policy=lambda witness: "no")


def test_expired_and_unused_entries_are_reported(policy):
    path = policy(
        'columns = ["hours"]\nexpires = 2020-01-31', 'columns = ["area"]\nexpires = "2999-01-01"'
    )
    result = audit(HOURS, table(), "g", policy=path)
    assert result.verdict == "found"
    assert "expired on 2020-01-31" in result.notes[0]
    assert '"area" as a proxy for g was unused' in result.notes[1]


def test_an_entry_for_another_attribute_excuses_nothing(policy):
    path = policy('columns = ["hours"]\nprotected = "a"\nreason = "Needed."')
    assert audit(HOURS, table(), "g", policy=path).verdict == "found"


def test_an_argument_wins_over_the_policys_epsilon(policy):
    path = policy(top="epsilon = 0.9\n")
    assert audit(HOURS, table(), "g", policy=path).witnesses.empty
    assert audit(HOURS, table(), "g", policy=path, epsilon=0.02).verdict == "found"


def test_a_policy_saved_on_windows_works(policy):
    path = policy('columns = ["hours"]')
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert audit(HOURS, table(), "g", policy=path).verdict == "none_found"


@pytest.mark.parametrize(
    ("entry", "top", "message"),
    [
        ('colums = ["hours"]', "", 'Did you mean "columns"'),
        ('columns = ["huors"]', "", 'Did you mean "hours"'),
        ('columns = ["hours"]', "epsilom = 0.1", 'Did you mean "epsilon"'),
        ('columns = ["hours"]\nepsilon = 0.1', "", "belongs above"),
        ('columns = ["hours"]', "delta = 2", "from 0 to 1"),
        (
            'columns = ["hours"]\nprotected = "gg"\nreason = "x"',
            "",
            '"gg", which the data does not have',
        ),
        ('columns = ["hours"]\nprotected = "g"\nreason = " "', "", "reason must be given"),
        ('columns = ["hours"]\nexpires = "01/02/2030"', "", "year-month-day"),
        ("columns = []", "", "list of names"),
        ("", "", "either columns or id"),
        ("columns = [", "", "Cannot read"),
    ],
)
def test_a_mistake_in_the_policy_is_an_error(policy, entry, top, message):
    with pytest.raises(InputError, match=message):
        audit(HOURS, table(), "g", policy=policy(entry, top=top))


PERMITTED = 'columns = ["g"]\ndirect = true\nproxies = true'


def test_a_permitted_attribute_has_its_proxies_and_drivers_accepted_and_no_other_has(policy):
    rule = parse_rule("1 if 0.2 * g + 0.5 * hours + merit > 0.9 else 0")
    only_direct = policy('columns = ["g"]\ndirect = true')
    assert audit(rule, table(), "g", favorable=1, policy=only_direct).verdict == "found"
    result = audit(rule, table(), "g", favorable=1, policy=policy(PERMITTED))
    assert (result.verdict, result.impact.verdict) == ("none_found", "found")
    assert set(result.accepted["columns"]) == {("g",), ("hours",)}
    other = audit(rule, table(), ["g", "area"], favorable=1, policy=policy(PERMITTED))
    assert set(other.findings["protected"]) == {"area"}
    with pytest.raises(InputError, match="goes with direct = true"):
        audit(rule, table(), "g", policy=policy('columns = ["g"]\nproxies = true'))


def weak_columns():
    """Twelve columns that are a proxy only together."""
    rows, random = table(8000), np.random.default_rng(2)
    names = [f"p{i}" for i in range(12)]
    rows = rows.assign(**{n: random.normal(size=len(rows)) + 0.22 * rows["g"] for n in names})
    return parse_rule(f"1 if 30 * merit + {' + '.join(names)} > 16 else 0"), rows, names


def test_the_entries_in_force_are_listed_and_one_for_a_set_is_used(policy):
    rule, rows, names = weak_columns()
    assert audit(rule, rows, "g", favorable=1).findings["kind"].tolist() == ["set"]
    entries = [f"columns = {names}\nexpires = 2999-01-01", 'columns = ["merit"]']
    path = policy(*entries, 'columns = ["area"]\nexpires = 2020-01-01')
    result = audit(rule, rows, "g", favorable=1, policy=path)
    assert result.verdict == "none_found"
    listed = [(row["expires"], row["used"]) for row in result.summary()["acceptances"]]
    assert listed == [("2999-01-01", True), (None, False)]
    assert sum("unused" in note for note in result.notes) == 1


def test_an_entry_that_excuses_only_a_pair_is_used(policy):
    rule, options = parse_rule("1 if 0.5 * b + merit > 0.8 else 0"), {"favorable": 1}
    assert set(audit(rule, table(), ["g", "a"], **options).findings["protected"]) == {"g & a"}
    result = audit(rule, table(), ["g", "a"], policy=policy('columns = ["b"]'), **options)
    assert (result.verdict, *result.acceptances["used"]) == ("none_found", True)


def test_a_baseline_says_what_became_of_a_finding(policy, tmp_path):
    first = tmp_path / "first.json"

    def changes(rule=HOURS, rows=None, **options):
        result = audit(rule, table() if rows is None else rows, "g", baseline=first, **options)
        return dict(zip(result.changes["columns"], result.changes["change"], strict=True))

    audit(HOURS, table(), "g").to_json(first)
    assert changes(policy=policy('columns = ["hours"]')) == {("hours",): "accepted"}
    assert changes(epsilon=0.9) == {("hours",): "clear"}
    assert changes(parse_rule("1 if merit > 0.5 else 0")) == {("hours",): "gone"}
    few = table().groupby(["g", "hours"]).head(6).drop_duplicates(["merit"])
    few = pd.concat([few, table().query("g == hours").groupby("g").tail(5)])
    assert changes(rows=few) == {("hours",): "unconfirmed"}
    rule, rows, names = weak_columns()
    diluted = parse_rule(str(rule).replace("p0", "hours"))
    assert changes(diluted, rows.assign(hours=rows["p0"]))["hours",] == "regrouped"
    audit(rule, rows, "g").to_json(first)
    assert set(changes(rule, rows, policy=policy(f"columns = {names}")).values()) == {"accepted"}


def test_a_baseline_names_each_setting_that_it_recorded_otherwise(tmp_path):
    stored = audit(HOURS, table(), "g", favorable=1).summary()

    def named(**options):
        (tmp_path / "first.json").write_text(json.dumps(stored))
        notes = audit(HOURS, table(), "g", baseline=tmp_path / "first.json", **options).notes
        return [note.split(",")[0][17:] for note in notes if note.startswith("The baseline had")]

    assert named(favorable=1) == []
    changed = {"favorable": 0, "tau": 0.9, "seed": 1, "weights": "merit"}
    assert set(named(**changed)) >= {"favorable 1", "tau 0.8", "no weights", "seed 0"}
    del stored["settings"]["weights"]
    assert "no weights" not in named(**changed)


def test_a_piece_that_is_excused_by_one_column_does_not_accept_its_others(policy):
    random = np.random.default_rng(0)
    group = random.random(8_000) < 0.5
    shifts = {"a": 1.5, "b": 0.25}
    rows = pd.DataFrame({name: random.normal(-shift * group) for name, shift in shifts.items()})
    rule = parse_rule("0.15 * a + b > 1")
    result = audit(
        rule, rows.assign(g=group), "g", favorable=True, policy=policy('columns = ["a"]')
    )
    # b alone gives a ratio of about 0.67, and tracks the group too loosely to be a finding.
    assert result.verdict == "inconclusive" and result.unjudged["drivers"].tolist() == [("b",)]
    assert result.accepted["columns"].tolist() == [("a",)]

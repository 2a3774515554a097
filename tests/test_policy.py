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
    assert ("a", "b") in set(result.witnesses["columns"])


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

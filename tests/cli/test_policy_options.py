"""The policy's [review] table, and accepting direct use."""

import json

import pytest
import zoo

from proxylens import InputError, audit, impact, parse_rule, repair

RULE = '1 if area in ("n1", "n2") else 0'
REVIEW = """
[review]
protected = "group"
favorable = 1
decision = "repaid"
weights = "w"
by = ["job"]
tau = 0.9
"""
OPTIONS = {"favorable": 1, "weights": "w", "by": "job", "tau": 0.9}


@pytest.fixture
def table():
    return zoo.people(1500).assign(w=[1, 2, 3] * 500)


def written(folder, text):
    (folder / "review.toml").write_text(text)
    return folder / "review.toml"


def test_the_table_gives_the_options_and_an_argument_wins(table, tmp_path):
    policy, rule = written(tmp_path, REVIEW), parse_rule(RULE)
    assert audit(rule, table, policy=policy).gap.equals(audit(rule, table, "group", **OPTIONS).gap)
    expected = impact(table, "repaid", protected="group", **OPTIONS)
    assert impact(table, policy=policy).segments.equals(expected.segments)
    settings = repair(rule, table, policy=policy, tau=0.7).before.summary()["settings"]
    assert (settings["tau"], settings["weights"]) == (0.7, "w")


@pytest.mark.parametrize("command", ["audit model.rule", "repair model.rule", "impact"])
def test_a_policy_is_a_whole_command(command, table, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, REVIEW)
    table.to_csv("rows.csv", index=False)
    (tmp_path / "model.rule").write_text(RULE)
    run(f"{command} rows.csv --policy review.toml --tau 0.6 --json out.json --html out.html")
    result = json.loads((tmp_path / "out.json").read_text())
    settings = result.get("before", result)["settings"]
    assert (settings["tau"], settings["weights"]) == (0.6, "w")
    assert (
        "--protected"
        in run(
            f"{command} rows.csv --favorable 1" + " --decision repaid" * (command == "impact")
        ).err
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[review]\ntrust_pickle = true", 'Unknown key "trust_pickle"'),
        ("[review]\nweight = 'w'", 'Did you mean "weights"'),
        ("weights = 'w'", r"belongs under \[review\]"),
        ("[review]\nepsilon = 0.1", r"belongs above \[review\]"),
        ("[review]\nlabel = ['a', 'b']", "label must be the name of one column"),
        ("[review]\nthreshold = 'high'", "must be a number"),
        ("[review]\nby = 3", "by must be the name"),
    ],
)
def test_a_bad_table_is_a_clear_error(text, message, table, tmp_path):
    with pytest.raises(InputError, match=message):
        audit(parse_rule(RULE), table, "group", policy=written(tmp_path, text))


def test_direct_use_is_accepted_only_by_an_entry_that_says_so(table, tmp_path):
    rule = parse_rule('1 if col("net income") + (1 if col("âge") >= 62 else 0) > 0 else 0')
    entry = (
        '[[accept]]\ncolumns = ["âge"]\nprotected = "âge >= 62"\nreason = "It favors the old."\n'
    )
    assert audit(rule, table, "âge >= 62", policy=written(tmp_path, entry)).verdict == "found"
    assert audit(rule, table, "âge >= 62", policy=lambda _: True).verdict == "found"
    policy = written(tmp_path, entry + "direct = true\n")
    found = audit(rule, table, "âge >= 62", policy=policy, favorable=1)
    assert (found.verdict, found.accepted["direct"].tolist()) == ("none_found", [True])
    assert "reads âge >= 62 directly" in found.reason
    assert "directly, through âge. Accepted: It favors the old." in " ".join(
        str(found).partition("Model:")[0].split()
    )
    fixed = repair(rule, table, "âge >= 62", policy=policy, favorable=1)
    assert not len(fixed.edits) and "directly" in fixed.warnings[-1]


def test_a_repair_does_not_hand_a_proxys_work_to_accepted_direct_use(table, tmp_path):
    table = table.assign(
        b=(table["group"] == table["group"][0]) * 1.0, north=table["area"].isin(["n1", "n2"]) * 1.0
    )
    model = zoo.logistic().fit(table[["b", "north", "net income"]], table["repaid"])
    entry = '[[accept]]\ncolumns = ["b"]\nprotected = "b"\nreason = "Allowed."\ndirect = true\n'
    fixed = repair(model, table, "b", label="repaid", policy=written(tmp_path, entry), max_loss=1)
    assert fixed.model.coef_[0, :2].tolist() == [model.coef_[0, 0], 0]

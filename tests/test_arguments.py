"""An option is declared once, and Python, a type checker, the command line and a policy all see it."""

import inspect
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import proxylens
from proxylens import InputError
from proxylens.cli import app
from proxylens.policy import read_policy

COMMANDS = {name: name for name in ("audit", "repair", "alternatives", "impact", "certify")}
COMMANDS |= {"indirect_influence": "influence", "estimate_groups": "estimate"}
FUNCTIONS = [*COMMANDS, "to_program"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_misspelt_option_gets_a_suggestion(name):
    with pytest.raises(TypeError, match=rf'{name}\(\).*"encodng". Did you mean "encoding"\?'):
        getattr(proxylens, name)("model", "data", encodng="utf-8")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_describes_every_option(name):
    function = getattr(proxylens, name)
    options = inspect.signature(function).parameters
    assert options["encoding"].default == "utf-8"
    assert [option for option in options if f"\n    {option}: " not in function.__doc__] == []


@pytest.mark.parametrize(("name", "command"), COMMANDS.items())
def test_every_option_has_a_flag_in_the_help(name, command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    app.help_print([command])
    shown = capsys.readouterr().out.split()
    options = inspect.signature(getattr(proxylens, name)).parameters.keys() - {"model", "data"}
    options -= {"train", "challengers"}
    assert [option for option in options if "--" + option.replace("_", "-") not in shown] == []


def test_only_the_flags_that_were_typed_are_passed_on_so_that_a_policy_gives_the_rest():
    _, bound, _ = app.parse_args(["audit", "model", "data", "--intersections", "--tau", "0.8"])
    assert bound.kwargs == {"intersections": True, "tau": 0.8}


@pytest.mark.parametrize("key", ["trust_pickle", "scheduler", "policy", "test", "data", "model"])
def test_a_policy_can_neither_run_code_nor_name_a_file(key, tmp_path):
    (tmp_path / "policy.toml").write_text(f'[review]\n{key} = "yes"\n')
    with pytest.raises(InputError, match=f'Unknown key "{key}"'):
        read_policy(tmp_path / "policy.toml")


def test_an_audit_says_that_its_baseline_had_another_gamma(tmp_path):
    table = pd.DataFrame({"group": ["a", "b"] * 100, "income": range(200)})
    rule, earlier = proxylens.parse_rule("1 if income > 99 else 0"), tmp_path / "earlier.json"
    proxylens.audit(rule, table, "group", gamma=0.3).to_json(earlier)
    notes = proxylens.audit(rule, table, "group", baseline=earlier).notes
    assert [note for note in notes if "baseline" in note] == [
        "The baseline had gamma 0.3, so a change may be due to that."
    ]


@pytest.mark.slow
def test_a_type_checker_rejects_a_misspelt_option_and_a_wrong_type(tmp_path):
    pytest.importorskip("mypy")
    right = [
        'audit("m", "d", protected=["sex"], favorable=1, threshold=0.3, missing=[-999]).verdict',
        'repair(model="m", data="d", frontier=[0.1], reference={"sex": "M"}).save("new")',
        'impact("d", "hired", ["yes"], "sex", by="site")',
    ]
    wrong = [f'{name}("m", "d", encodng="utf-8")' for name in FUNCTIONS]
    wrong += ['audit("m", "d", epsilon="0.1")', 'audit("m", "d").no_such_field']
    script = tmp_path / "script.py"
    script.write_text("\n".join(["from proxylens import *", *right, *wrong]))
    # From the project's folder, whose cache of types makes this quick.
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", script],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    ).stdout
    refused = {int(line.split(":")[1]) for line in checked.splitlines() if ": error:" in line}
    assert refused == set(range(len(right) + 2, len(right) + len(wrong) + 2))
    assert checked.count('did you mean "encoding"') == len(FUNCTIONS)

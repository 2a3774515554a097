"""The record names and fingerprints everything that a figure rests on."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from reports import SCRIPT, linear, rule, table, words_in
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC

from proxylens import InputError, alternatives, audit, impact, joint_report, parse_rule, repair

POLICY = f"""# Agreed in {SCRIPT}
[[accept]]
columns = ["north"]
protected = "group"
reason = "Flood risk."
"""
COLUMNS = ["net income", "âge", "north"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(POLICY, encoding="utf-8")


def fingerprint(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def stored_page(result):
    result.to_json("result.json")
    return joint_report(["result.json"])._page()


def signature_sheet(html):
    return words_in("<main>" + html.partition('id="sign">')[2])


@pytest.mark.parametrize(
    "make",
    [
        lambda **policy: audit(linear(), table(), "group", favorable=1, **policy),
        lambda **policy: repair(linear(), table(), "group", favorable=1, **policy),
        lambda **policy: impact(table(), "repaid", 1, "group", **policy),
    ],
    ids=["audit", "repair", "impact"],
)
def test_the_policy_is_quoted_whole_and_fingerprinted(make):
    result = make(policy="policy.toml")
    html = stored_page(result)
    assert " ".join(POLICY.split()) in words_in(html) and SCRIPT not in html
    assert f"policy.toml SHA-256 {fingerprint('policy.toml')}" in signature_sheet(html)
    with pytest.raises(InputError, match="overwrite"):
        result.to_html("policy.toml")


def test_the_quoted_policy_names_no_rare_column():
    rows = table().assign(is_ann=np.arange(len(table())) == 0)
    Path("policy.toml").write_text(POLICY.replace('"north"', '"IS_ANN"'), encoding="utf-8")
    result = audit(parse_rule("1 if is_ann or north else 0"), rows, "group", policy="policy.toml")
    assert "is_ann" not in str(result.summary()).lower()


@pytest.mark.parametrize("command", [repair, pytest.param(alternatives, marks=pytest.mark.slow)])
def test_the_test_table_is_named_and_fingerprinted(command):
    table()[::2].to_csv("later.csv", index=False)
    result = command(linear(), table(), "group", label="repaid", favorable=1, test="later.csv")
    entry = {"role": "Test table", "file": "later.csv", "sha256": fingerprint("later.csv")}
    assert result.summary()["inputs"] == [entry]
    assert f"later.csv SHA-256 {entry['sha256']}" in signature_sheet(stored_page(result))
    assert "same as the data" not in repr(result)


def test_a_test_table_that_is_the_data_itself_is_not_passed_off_as_fresh():
    result = repair(linear(), table(), "group", label="repaid", favorable=1, test=table())
    assert "It is the same as the data" in words_in(result._page())


def test_a_baseline_is_an_input_too():
    audit(rule(), table(), "group").to_json("earlier.json")
    [entry] = audit(rule(), table(), "group", baseline="earlier.json").summary()["inputs"]
    assert (entry["role"], entry["sha256"]) == ("Baseline", fingerprint("earlier.json"))


@pytest.mark.parametrize(
    ("model", "options", "cutoff"),
    [
        (linear, {}, "a probability of 0.5 (no --threshold was given)"),
        (linear, {"threshold": 0.65}, "0.65"),
        (
            lambda: fitted(FixedThresholdClassifier(linear(), threshold=0.3)),
            {},
            "a probability of 0.3",
        ),
        (lambda: fitted(LinearSVC()), {}, "a score of 0"),
        (lambda: lambda rows: rows["âge"] / 100, {"features": ["âge"]}, "a probability of 0.5"),
        (rule, {}, "wherever the model's own decisions change"),
    ],
)
def test_the_record_gives_the_cut_off_whether_or_not_one_was_named(model, options, cutoff):
    assert f"Cut-off {cutoff} " in words_in(audit(model(), table(), "group", **options)._page())


def test_the_record_gives_the_options_that_decide_which_values_count():
    said = words_in(audit(rule(), table(), "group", unknown="Refused", missing=-999)._page())
    assert "no group Refused" in said and "missing number -999" in said


def fitted(estimator):
    return estimator.fit(table()[COLUMNS], table()["repaid"])

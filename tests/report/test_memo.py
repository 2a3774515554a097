"""The memo: a reviewer's words, and all that fails, on a few pages."""

import hashlib
import json
import re
from pathlib import Path

import pytest
from reports import KINDS, SCRIPT, banner_of, linear, summary_of, table, words_in

from proxylens import InputError, audit, joint_report
from proxylens.report.memo import abridged
from proxylens.report.parts import CAUTION, FAILS, Banner, Grid, OnPage, Report, Section

ENTRY = """[[accept]]
columns = ["north"]
protected = "group"
reason = "Flood risk."
reviewer = "Model risk"
expires = 2999-12-31
"""
DOCUMENT = f'''[document]
title = "Review of {SCRIPT}"
owner = "[red]Fair lending"
scope = "{{{{ 7 * 7 }}}} branches"
conclusion = """
Approved, on two conditions:
- a floor

Review it in June.
"""
'''
QUICK = ("audit", "inconclusive", "impact")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(ENTRY)


def audited():
    audit(linear(), table(), "group", favorable=1, policy="policy.toml").to_json("audit.json")


def test_the_memo_has_the_reviewer_s_words_as_text_and_what_was_accepted(run):
    audited()
    Path("policy.toml").write_text(DOCUMENT + ENTRY)
    result = run("report audit.json --policy policy.toml --brief --html memo.html")
    html = Path("memo.html").read_text(encoding="utf-8")
    said = words_in(html)
    assert result.status == 0 and "Review it in June." in result.out
    assert said.startswith(f"Review of {SCRIPT} Owner: [red]Fair lending") and SCRIPT not in html
    assert "{{ 7 * 7 }} branches" in said and "two conditions: - a floor Review it in June." in said
    assert "Flood risk. (Model risk, until 2999-12-31)" in said
    assert "not those recorded" not in said
    for text in (ENTRY, DOCUMENT + ENTRY):
        assert hashlib.sha256(text.encode()).hexdigest() in said


def test_the_whole_document_is_the_memo_and_then_an_appendix():
    audited()
    brief, whole = (joint_report(["audit.json"], brief=brief)._page() for brief in (True, False))
    memo, _, appendix = whole.partition('id="r1-top"')
    assert "Signature sheet" in memo and "Every column" in appendix and "Every column" not in brief
    assert re.findall("<h[1-4]>.*?<", brief) == re.findall("<h[1-4]>.*?<", memo)
    for html in (brief, whole):
        anchors = re.findall(r' id="([^"]*)"', html)
        assert len(anchors) == len(set(anchors))
        assert set(re.findall(r'href="#([^"]*)"', html)) <= set(anchors)


def test_a_policy_that_did_not_decide_the_results_is_not_passed_off_as_theirs():
    Path("clean.json").write_text(json.dumps(summary_of("clean audit")))
    tone, said = banner_of(joint_report(["clean.json"], policy="policy.toml")._page())
    assert tone == "caution" and "not those recorded in result 1" in said
    Path("policy.toml").write_text(DOCUMENT)
    assert banner_of(joint_report(["clean.json"], policy="policy.toml")._page())[0] == "passes"


@pytest.mark.parametrize(
    "kind", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in KINDS]
)
def test_a_memo_has_every_kind_of_alarm_and_no_word_of_method(kind):
    Path("result.json").write_text(json.dumps(summary_of(kind)))
    brief, whole = (joint_report(["result.json"], brief=brief)._page() for brief in (True, False))
    appendix = whole.partition('id="r1-top"')[2]
    alarms = '<span class="status (?:fails|caution)">(.*?)</span>'
    assert set(re.findall(alarms, appendix)) - {"Caution"} <= set(re.findall(alarms, brief))
    for caution in re.findall(r'<p><span class="status \w+">.*?</span>(.*?)</p>', appendix):
        assert words_in(f"<main>{caution}") in words_in(brief)
    assert banner_of(brief)[0] == banner_of(f"<main>{appendix}")[0]
    assert not re.search(r"\b(joints?|log-odds|guards?|witness)", words_in(brief))


def test_a_memo_gives_the_evidence_with_its_warning():
    Path("result.json").write_text(json.dumps(summary_of("audit")))
    said = words_in(joint_report(["result.json"], brief=True)._page())
    assert "people of the same group" in said and "clears nothing" in said


def test_a_failure_in_a_folded_table_is_kept_under_its_title_and_the_rest_is_not():
    rows = [["north"], ["a", "0.9"], ["south"], ["a", "1.0"], ["b", FAILS], ["c", CAUTION]]
    folded = OnPage([Grid(["Group", "Result"], rows)], fold="More")
    report = Report("Title", Banner("fails", "FOUND", []), [], [Section("more", "More?", [folded])])
    [section] = abridged([report], (), linked=False)
    assert section.parts[-1].rows == [["south"], ["b", FAILS], ["c", CAUTION]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[document]\nconclusions = "x"', 'Did you mean "conclusion"'),
        ("[document]\ntitle = 2026", "title must be text in quotes"),
        ('title = "x"', r"It belongs under \[document\]"),
        ('document = "x"', r"must follow the line \[document\]"),
    ],
)
def test_a_mistyped_document_is_refused(text, message):
    Path("a.json").write_text(json.dumps(summary_of("clean audit")))
    Path("policy.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        joint_report(["a.json"], policy="policy.toml")


def test_the_memo_is_never_written_over_its_policy(run):
    audited()
    assert "overwrite" in run("report audit.json --policy policy.toml --html policy.toml").err
    assert Path("policy.toml").read_text() == ENTRY

"""What a policy accepts is on the page, and a finding's card says how to accept it."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pinned
import pytest
import zoo
from reports import linear, rule, table, words_in

from proxylens import alternatives, audit, joint_report, parse_rule, repair

SIGNED = 'reason = "Needed to lend."\nreviewer = "Model risk"\nexpires = 2999-12-31\n'
NAMES = [f"x{i}" for i in range(6)]
SUM = parse_rule(f"1 if {' + '.join(NAMES)} > 0 else 0")


def leaning(lean):
    """Each column is lower in group b by `lean` deviations."""
    random = np.random.default_rng(0)
    in_b = random.random(5000) < 0.4
    rows = pd.DataFrame(random.normal(size=(5000, 6)) - lean * in_b[:, None], columns=NAMES)
    return rows.assign(g=np.where(in_b, "b", "a"))


@pytest.mark.parametrize("command", [audit, pytest.param(repair, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("model", "columns"),
    [(SUM, NAMES[:2]), (parse_rule("1 if x0 > 1.3 else 0"), NAMES[:1])],
    ids=["two columns of a set", "the driver of a ratio"],
)
def test_an_entry_in_force_is_shown_with_its_reason_reviewer_and_expiry(
    tmp_path, command, model, columns
):
    policy = tmp_path / "policy.toml"
    policy.write_text(f'[[accept]]\ncolumns = {columns}\nprotected = "g"\n{SIGNED}')
    result = command(model, leaning(0.22), "g", favorable=1, policy=policy)
    above_the_record = words_in(result._page().partition('id="record"')[0])
    for said in (" ".join(repr(result).split()), above_the_record):
        assert f"{', '.join(columns)} g yes Needed to lend. (Model risk, until 2999-12-31)" in said
        assert "unused" not in said


@pytest.mark.slow
def test_a_search_for_alternatives_shows_the_entries_and_its_memo_every_model(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(f'[[accept]]\ncolumns = ["north"]\nprotected = "group"\n{SIGNED}')
    result = alternatives(linear(), table(), "group", label="repaid", favorable=1, policy=policy)
    said = words_in(joint_report([result], brief=True)._page())
    assert "Needed to lend. (Model risk, until 2999-12-31)" in said
    assert all(f". {name} " in said for name in result.table["name"])


@pytest.mark.parametrize(
    ("model", "rows", "protected"),
    [
        (rule, table, ["group", "âge >= 50"]),
        pytest.param(lambda: SUM, lambda: leaning(0.22), "g", marks=pytest.mark.slow),
        pytest.param(
            lambda: pinned.model_of("boosted"), zoo.people, "group", marks=pytest.mark.slow
        ),
    ],
    ids=["conditions and direct use", "a set", "trees"],
)
def test_the_entry_on_a_card_settles_its_finding(tmp_path, model, rows, protected):
    first = audit(model(), rows(), protected, favorable=1)
    entries = re.findall(r"<code>(\[\[accept\]\].*?)</code>", first._page())
    assert len(entries) == len(first.findings) + len(first.unconfirmed) > 0
    for entry, finding in zip(entries, first.findings.itertuples(), strict=False):
        policy = tmp_path / "policy.toml"
        policy.write_text(unescape(entry.replace("<br>", "\n")), encoding="utf-8")
        left = audit(model(), rows(), protected, favorable=1, policy=policy).findings
        alike = left[left["protected"] == finding.protected]
        assert all(set(columns).isdisjoint(finding.columns) for columns in alike["columns"])

"""Sets of columns go whole, and a program without an editor is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.linear_model import LogisticRegression

from proxylens import InputError, parse_rule, repair
from proxylens.edits import editors, loop
from proxylens.program import Linear
from proxylens.proxies import auditor
from proxylens.proxies.detect import detect
from proxylens.searches.pieces import Candidate

SET = ("job", "âge")
RULE = """
1 if col("net income") + 0.04 * col("âge") + (job == "nurse") + (area == "n1") > 2
  or (job == "cook" and col("âge") > 60) else 0
"""


def plant_set(monkeypatch, columns=SET, shows=lambda context: True):
    """Make `columns` a witness of the kind "set", while the program reads them and `shows` holds."""

    def with_set(context, policy, labels):
        found = detect(context, policy, labels)
        read = {name for use in context.program.uses(context.examples.run) for name in use.columns}
        if read.intersection(columns) and shows(context):
            whole = next(one for one in found.candidates if one.piece.kind == "model")
            piece = replace(whole.piece, id="planted", kind="set", columns=columns, size=10**6)
            found.candidates.append(Candidate(piece, whole.influence, status="witness"))
        return found

    monkeypatch.setattr(auditor, "detect", with_set)


def model_and_decider(name):
    if name == "rule":
        return parse_rule(RULE), lambda model, rows: model.predict(rows)
    return zoo.fitted(name), lambda model, rows: zoo.library_decisions(name, model, rows)


def shuffled(rows, name):
    return rows.assign(**{name: np.random.default_rng(0).permutation(rows[name])})


def assert_only_the_set_went(name, fixed):
    (model, decide), fresh = model_and_decider(name), zoo.people(400, seed=5)
    assert fixed.edits["kind"].tolist() == ["set"]
    assert fixed.edits["description"][0].startswith("Removed all use of job and âge (")
    after = decide(fixed.model, fresh)
    for column in SET:
        assert (decide(model, shuffled(fresh, column)) != decide(model, fresh)).any()
        zoo.assert_same(decide(fixed.model, shuffled(fresh, column)), after)
    assert (decide(fixed.model, shuffled(fresh, "net income")) != after).any()


@pytest.mark.parametrize(
    "name", ["rule", "logistic", "regression: ridge", "lightgbm", "3 classes: lightgbm", "network"]
)
def test_a_set_goes_whole_in_one_edit(name, monkeypatch):
    plant_set(monkeypatch)
    table = zoo.people(500, proxy=False)
    fixed = repair(model_and_decider(name)[0], table, "group", label=zoo.label(name), epsilon=0.2)
    assert_only_the_set_went(name, fixed)


def test_a_set_that_the_sample_does_not_show_goes_whole_too(monkeypatch, tmp_path):
    plant_set(monkeypatch, shows=lambda context: context.attribute.rows == 1000)
    zoo.people(1000, proxy=False).to_parquet(tmp_path / "rows.parquet")
    options = {"label": "repaid", "epsilon": 0.2, "block_rows": 500, "sample": 400}
    fixed = repair(zoo.fitted("logistic"), tmp_path / "rows.parquet", "group", **options)
    assert fixed.summary()["settings"]["rows_sampled"] < 1000
    assert_only_the_set_went("logistic", fixed)


def test_a_sets_offset_stays_while_its_other_columns_go(monkeypatch):
    plant_set(monkeypatch, ("a", "b", "base"))
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 4)), columns=["a", "b", "c", "base"])
    model = LogisticRegression().fit(table[["a", "b", "c"]], table.sum(axis=1) > 0)
    table["group"] = random.choice(["g", "h"], 400)
    fixed = repair(model, table, "group", offset="base", epsilon=0.2)
    assert fixed.edits["description"].tolist() == ["Removed all use of a and b (2 terms)."]
    assert np.flatnonzero(fixed.model.coef_).tolist() == [2]


def test_a_set_takes_its_turn_with_the_columns(monkeypatch):
    plant_set(monkeypatch)
    call = auditor.ModelCall(zoo.fitted("lightgbm"), zoo.people(), "group")
    with auditor.open_auditor(call) as opened:
        (found,) = opened.examine(opened.original).detections
    smaller = [one for one in found.witnesses if one.piece.kind not in ("column", "set")]
    (planted,) = (one for one in found.witnesses if one.piece.kind == "set")
    assert smaller
    first = loop.first_witness([replace(found, candidates=[*smaller, planted])])
    assert first.candidate is planted


def test_a_program_without_an_editor_is_refused_before_any_search(monkeypatch):
    monkeypatch.delitem(editors.EDITORS, Linear)
    monkeypatch.setattr(auditor, "detect", lambda *_, **__: pytest.fail("It was searched."))
    with pytest.raises(InputError, match="can be audited but not repaired"):
        repair(zoo.fitted("logistic"), zoo.people(), "group")

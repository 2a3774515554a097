"""Files as a release wrote them. They must open in every later one, so never write them again."""

import pickle
import tomllib
from pathlib import Path

import pandas as pd
import pinned
import pytest
import zoo

from proxylens import DisparateImpactRemover, audit

STORED = Path(__file__).parents[1] / "stored"
TABLE = pd.DataFrame(
    {
        "area": ["north"] * 40 + ["south"] * 40,
        "hours": [40, 30] * 40,
        "g": ["a"] * 36 + ["b"] * 40 + ["a"] * 4,
    }
)


def test_a_rule_a_policy_and_a_result_of_format_1():
    result = audit(
        STORED / "model.rule",
        TABLE,
        "g",
        policy=STORED / "policy-1.toml",
        baseline=STORED / "audit-1.json",
    )
    assert result.accepted["reason"].tolist() == ["Agreed. (Model risk)"]
    assert result.changes[["change", "columns"]].to_numpy().tolist() == [["accepted", ("area",)]]


def test_a_fitted_data_repair_of_format_1():
    remover = DisparateImpactRemover.load(STORED / "data-repair-1.json")
    assert remover.transform(pd.DataFrame({"g": ["b"], "x": [12], "kind": ["u"]}))[
        "x"
    ].tolist() == [7]


def test_a_policy_of_format_1_that_accepts_a_piece_of_each_kind_by_its_id():
    model, table = pinned.model_of("boosted"), zoo.people(1200, seed=3)
    stored = tomllib.loads((STORED / "policy-by-id-1.toml").read_text())["accept"]
    witnesses = audit(model, table, "group").witnesses.drop_duplicates("id").set_index("id")
    kinds = witnesses.loc[[entry["id"] for entry in stored], "kind"]
    assert set(kinds) == {"column", "guard", "branch", "sum", "joint", "model"}
    judged = audit(model, table, "group", policy=STORED / "policy-by-id-1.toml").candidates
    # Accepting a guard takes it out of the joint, which is then another piece.
    assert set(judged.query("status == 'accepted'")["id"]) == set(kinds[kinds != "joint"].index)


def test_a_remover_that_0_2_0_pickled():
    remover = pickle.loads((STORED / "remover-0.2.0.pkl").read_bytes())
    rows = pd.read_csv(STORED / "remover-0.2.0.csv")
    repaired = remover.transform(rows[["g", "x", "kind"]])
    assert repaired["x"].tolist() == pytest.approx(rows["repaired x"].tolist())
    assert repaired["kind"].tolist() == rows["repaired kind"].tolist()

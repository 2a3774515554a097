"""The options that say how to read a model and its data reach every command that takes them."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from proxylens import audit, parse_rule, repair

RULE = "1 if area > 0 and (missing(debt) or debt > 0) else 0"


def applicants():
    random = np.random.default_rng(0)
    group = random.choice(["a", "b", "Unknown", "withheld"], 2000, p=[0.4, 0.4, 0.1, 0.1])
    area = random.normal(size=2000) + 2 * (group == "a") - 1
    debt = np.where(random.random(2000) < 0.3, -999, random.normal(size=2000).round(2))
    return pd.DataFrame({"group": group, "area": area.round(2), "debt": debt})


@pytest.mark.parametrize("block_rows", [250_000, 500])
@pytest.mark.parametrize("command", ["audit", "repair"])
def test_unknown_and_missing_reach_an_audit(command, block_rows, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = applicants()
    table.to_parquet("rows.parquet")
    (tmp_path / "model.rule").write_text(RULE)
    run(
        f"{command} model.rule rows.parquet --protected group --favorable 1 --missing -999 "
        f"--unknown Unknown --unknown withheld --block-rows {block_rows} --json out.json"
    )
    result = json.loads((tmp_path / "out.json").read_text())
    approved = (table["area"] > 0) & ((table["debt"] == -999) | (table["debt"] > 0))
    rates = {row["group"]: row["rate"] for row in result.get("before", result)["impact"]["table"]}
    assert rates == pytest.approx(approved.groupby(table["group"]).mean()[["a", "b"]].to_dict())


def test_an_undecided_label_is_left_out_of_a_repair():
    table = applicants().assign(repaid=["1", "0", "NA", "?"] * 500)
    fixed = repair(parse_rule(RULE), table, "group", label="repaid", holdout=0)
    assert fixed.summary()["settings"]["rows_reported"] == 1000


def model_hash(model, table=None, **options):
    table = zoo.people(300) if table is None else table
    return audit(model, table, "group", **options).summary()["model"]["sha256"]


def test_models_that_decide_differently_have_different_hashes():
    table, logistic = zoo.people(), zoo.fitted("logistic")
    shifted = table.assign(**{"net income": table["net income"] + 1})
    renamed = table.assign(area=table["area"].replace({"n1": "n0"}))
    hashes = [
        model_hash(logistic),
        model_hash(logistic, threshold=0.3),
        model_hash(
            FixedThresholdClassifier(logistic, threshold=0.7).fit(zoo.plain(table), table["repaid"])
        ),
        # The same coefficients, after another scaler and under another category's name.
        model_hash(clone(logistic).fit(zoo.plain(shifted), table["repaid"])),
        model_hash(clone(logistic).fit(zoo.plain(renamed), table["repaid"]), renamed),
    ]
    assert len(set(hashes)) == len(hashes)


def test_trees_that_differ_only_in_a_set_of_categories_have_different_hashes():
    from strategies import as_program, random_table

    from proxylens.program import Tree

    def stump(members):
        nodes = [1, -1, -1], [2, -1, -1], [0, -1, -1], [0.0] * 3, [0] * 3, [0, -1.0, 1.0]
        return as_program([Tree(*map(np.array, nodes), {0: np.array(members)})])

    table = random_table(0).rename(columns={"z": "group"})
    assert model_hash(stump([0]), table) != model_hash(stump([1]), table)


@pytest.mark.slow
def test_a_models_hash_depends_on_neither_the_data_nor_the_process():
    code = (
        "import sys; sys.path[:0] = 'tests/support', 'tests/cli'; import test_reading_options as t; "
        "print(t.model_hash(t.zoo.fitted('logistic'), t.zoo.people(200, seed=5)))"
    )
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == model_hash(zoo.fitted("logistic"))

"""Many classes, regressions, networks, and what is particular to one library."""

from collections import Counter

import brute
import numpy as np
import pandas as pd
import pytest
import zoo
from sklearn.metrics import mean_gamma_deviance
from strategies import random_table
from walker import Outputs, context_for, random_model

from proxylens import InputError, Program, audit, parse_rule, repair
from proxylens.policy import Policy
from proxylens.proxies.detect import detect


def spread(values):
    return np.abs(np.subtract.outer(values, values)).mean()


@pytest.mark.parametrize("head", ["many classes", "regression"])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 7))]
)
def test_trees_with_many_classes_or_a_quantity_equal_a_walk_over_all_pairs(head, seed):
    (trees, program), table = random_model(seed, head), random_table(seed, 75, gaps=True)
    walker = Outputs(trees, table, False)
    own = [walker.decide(row) for row in walker.rows]
    large = [rows for _, rows in table.groupby("z").indices.items() if len(rows) >= 30]
    candidates = detect(context_for(program, table), Policy()).candidates
    assert large and {"guard", "branch", "column", "model"} <= {c.piece.kind for c in candidates}
    for candidate in candidates:
        values, decide = walker.piece(candidate)
        lent = Counter(values)
        new = np.array([[decide(i, value) for value in lent] for i in range(len(own))])
        moves = np.abs(new - np.array(own)[:, None])
        moves = moves > 0 if head == "many classes" else moves / (spread(own) or 1)
        by_row = moves @ list(lent.values()) / len(own)
        expected = by_row.mean(), max(by_row[rows].mean() for rows in large)
        measured = candidate.influence
        assert (measured.overall, measured.in_group) == pytest.approx(expected, abs=1e-9)
        if candidate.piece.kind in ("guard", "column"):
            assert candidate.piece.association.nmi == pytest.approx(
                brute.nmi(values, walker.groups), abs=1e-10
            )


@pytest.mark.parametrize(
    "name",
    zoo.cases(
        name for name in zoo.NAMES if ":" in name or "calibrated" in name or name == "network"
    ),
)
def test_a_columns_influence_is_that_of_swapping_it_in_the_library(name):
    table, model = zoo.scorable(name, zoo.people(60, seed=2)), zoo.fitted(name)
    own = zoo.library_decisions(name, model, table)
    columns = audit(model, table, "group").candidates.query("kind == 'column'")
    assert len(columns)
    for column in columns.itertuples():
        (source,) = column.columns
        swapped = zoo.library_decisions(
            name,
            model,
            table.loc[table.index.repeat(60)].assign(**{source: np.tile(table[source], 60)}),
        )
        moves = np.abs(swapped - own.repeat(60))
        expected = moves.mean() / spread(own) if "regression" in name else (moves > 0).mean()
        assert column.influence == pytest.approx(
            expected, abs=1e-5 if "regression" in name else 0.002 * ("forest" in name) + 1e-12
        )


def test_a_rule_that_gives_a_price_is_a_regression():
    table = zoo.people(300)
    rule = parse_rule("100 + 20 * col('net income') + (30 if area in ('n1', 'n2') else 0)")
    north = table["area"].str.startswith("n").mean()
    (finding,) = audit(rule, table, "group", favorable="low").findings.itertuples()
    assert finding.influence == pytest.approx(
        30 * 2 * north * (1 - north) / spread(rule.predict(table))
    )
    assert finding.helps == "h"
    assert "area" not in str(repair(rule, table, "group").model)


@pytest.mark.parametrize(
    "name", ["regression: gamma", "regression: lightgbm", "regression: forest"]
)
def test_a_regression_with_a_threshold_is_a_decision_and_is_repaired_as_a_regression(name):
    table, model = zoo.people(), zoo.fitted(name)
    fixed = repair(model, table, "group", threshold=1.2, label="price")
    assert (
        fixed.before.summary()["outcomes"][1]["rows"]
        == (zoo.library_decisions(name, model, table) >= 1.2).sum()
    )
    assert fixed.after.witnesses.empty
    assert zoo.library_decisions(name, fixed.model, table).mean() == pytest.approx(
        table["price"].mean(), rel=0.05
    )


def test_a_regression_is_refitted_and_reported_by_its_own_loss():
    table = zoo.people()
    fixed = repair(
        zoo.fitted("regression: gamma"), table, "group", label="price", holdout=0, favorable="low"
    )
    x = zoo.plain(table).assign(area="n1")
    retrained = zoo.ON_PLAIN["regression: gamma"]().fit(x, table["price"])
    loss = fixed.performance.set_index("measure").loc["gamma deviance", "after"]
    assert loss == pytest.approx(mean_gamma_deviance(table["price"], fixed.model.predict(x)))
    assert loss == pytest.approx(
        mean_gamma_deviance(table["price"], retrained.predict(x)), rel=0.01
    )
    assert "Worse off, by the mean output: h" in repr(fixed)


@pytest.mark.slow
def test_a_hidden_unit_that_rebuilds_the_group_from_innocent_inputs_is_found():
    random = np.random.default_rng(0)
    group = random.random(3000) < 0.5
    table = pd.DataFrame({"a": random.normal(0, 4, 3000), "merit": random.normal(size=3000)})
    table["b"] = group - table["a"] + random.normal(0, 0.1, 3000)
    # The decision is masked: it is independent of the group.
    label = group == (table["merit"] > 0)
    model = zoo.MLPClassifier((8,), "tanh", solver="lbfgs", max_iter=500, random_state=0).fit(
        table, label
    )
    assert model.score(table, label) > 0.97
    result = audit(model, table.assign(g=group), "g")
    assert set(result.witnesses["kind"]) <= {"term", "joint", "sum"}
    unit = result.findings.iloc[0]
    assert unit["expression"].startswith("hidden_unit(1, ")
    index = int(unit["expression"][-2]) - 1
    hidden = np.tanh(table.to_numpy() @ model.coefs_[0] + model.intercepts_[0])
    score, part = (
        (hidden @ model.coefs_[1])[:, 0] + model.intercepts_[1],
        hidden[:, index] * model.coefs_[1][index],
    )
    exact = (((score - part)[:, None] + part > 0) != (score > 0)[:, None]).mean()
    assert 0 < abs(unit["influence"] - exact) < unit["influence_error"] <= 0.0025
    assert repair(model, table.assign(g=group), "g").after.witnesses.empty


def test_a_scorecards_points_follow_its_repaired_model():
    table, card = zoo.people(), zoo.fitted("scorecard")
    x, fixed = zoo.plain(table), repair(card, table, "group", label="repaid").model
    line = np.polyfit(card.decision_function(x), card.score(x), 1)
    np.testing.assert_allclose(fixed.score(x), np.polyval(line, fixed.decision_function(x)))


def test_a_repair_that_the_library_cannot_hold_comes_back_as_a_program_and_says_so(tmp_path):
    table = zoo.people()
    x = zoo.filled(table).assign(north=table["area"].str.startswith("n") * 1.0)[
        ["north", "net income", "âge"]
    ]
    fixed = repair(
        zoo.sm.Logit(table["repaid"], x).fit(disp=0), table.assign(**x), "group", label="repaid"
    )
    assert isinstance(fixed.model, Program)
    assert "is a proxylens Program" in " ".join(repr(fixed).split())
    assert (fixed.model.predict(x) == fixed.model.predict(x.assign(north=0))).all()
    with pytest.raises(InputError, match="cannot be saved"):
        fixed.save(tmp_path / "out.pkl")


def test_statsmodels_without_a_formula_gets_its_constant():
    table = zoo.people()
    x = zoo.sm.add_constant(table[["net income", "âge"]])
    model = zoo.sm.Logit(table["repaid"], x).fit(disp=0)
    assert (
        audit(model, table, "group").summary()["outcomes"][1]["rows"]
        == (model.predict(x) > 0.5).sum()
    )


def test_a_bayesian_lists_conjunctions_are_shown_as_rule_text():
    table = (
        (random_table(0, 600)[["a", "b", "c"]] > 1)
        .astype(int)
        .assign(g=lambda rows: rows["a"] & rows["b"])
    )
    model = zoo.imodels.BayesianRuleListClassifier(
        max_iter=500, n_chains=1, minsupport=0.02, random_state=0
    ).fit(table[["a", "b", "c"]], table["g"])
    assert "a == 1 and b == 1" in set(audit(model, table, "g").witnesses["expression"])

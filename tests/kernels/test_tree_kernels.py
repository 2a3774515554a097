"""The compiled kernels against trees walked row by row, and against the plain evaluator."""

from dataclasses import replace
from itertools import combinations

import brute
import numpy as np
import pandas as pd
import pytest
import zoo
from hypothesis import given, settings
from strategies import as_program, as_rule, random_table, random_trees, seeds
from walker import Walker, context_for, random_model

import proxylens
from proxylens.policy import Policy
from proxylens.proxies.detect import detect
from proxylens.searches.trees.search import TreeSearch


@pytest.mark.slow
@settings(max_examples=80)
@given(seeds)
def test_every_candidate_equals_a_walk_over_all_pairs(seed):
    trees, table, inclusive = random_trees(seed), random_table(seed, gaps=seed % 2), seed % 3 == 0
    walker = Walker(trees, table, inclusive)
    candidates = detect(context_for(as_program(trees, inclusive), table), Policy()).candidates
    assert {"guard", "column", "model"} <= {candidate.piece.kind for candidate in candidates}
    for candidate in candidates:
        values, decide = walker.piece(candidate)
        measured, association = candidate.influence, candidate.piece.association
        assert (measured.overall, measured.in_group) == pytest.approx(
            walker.influence(values, decide), abs=1e-12
        )
        if candidate.piece.kind != "joint":
            assert association.nmi == pytest.approx(brute.nmi(values, walker.groups), abs=1e-10)
        if candidate.piece.kind in ("branch", "sum", "model"):
            assert association.strength == pytest.approx(
                brute.association(values, walker.groups), abs=1e-10
            )
    splits = set(np.flatnonzero(walker.body.feature >= 0))
    for kind, expected in (
        ("guard", splits),
        ("branch", splits - ({0} if len(trees) == 1 else set())),
    ):
        assert {c.site[0] for c in candidates if c.piece.kind == kind and c.places == 1} == expected


@pytest.mark.slow
@settings(max_examples=40)
@given(seeds)
def test_columns_and_decisions_equal_the_plain_evaluators(seed):
    trees, table = random_trees(seed), random_table(seed, gaps=seed % 2)
    program, rule = as_program(trees), proxylens.parse_rule(as_rule(trees))
    np.testing.assert_array_equal(program.predict(table), rule.predict(table))
    fast, plain = (
        proxylens.audit(one, table, "z")
        .candidates.query("kind == 'column'")
        .set_index("expression")
        .sort_index()
        for one in (program, rule)
    )
    pd.testing.assert_frame_equal(
        *(t[["influence", "group_influence"]] for t in (fast, plain)), atol=1e-12
    )


@settings(max_examples=40)
@given(seeds)
def test_a_guards_text_holds_for_just_the_rows_on_one_side(seed):
    trees, table = random_trees(seed), random_table(seed, gaps=seed % 2)
    walker = Walker(trees, table, False)
    candidates = TreeSearch(context_for(as_program(trees), table)).candidates()
    assert any(candidate.piece.kind == "guard" for candidate in candidates)
    for candidate in candidates:
        if candidate.piece.kind == "guard":
            left = np.array(
                [walker.left(walker.places(candidate.site)[0], row) for row in walker.rows]
            )
            said = proxylens.parse_rule(candidate.piece.expression).predict(table).astype(bool)
            assert (said == left).all() or (said != left).all()
            assert (
                candidate.piece.association.shares[0] == pytest.approx(said[table["z"] == 0].mean())
                or left.std() == 0
            )


@pytest.mark.slow
@settings(max_examples=60)
@given(seeds)
def test_the_subset_bound_is_never_under_the_best_subset(seed):
    trees, table = random_trees(seed), random_table(seed, 45, gaps=seed % 2)
    walker = Walker(trees, table, False)
    measures = TreeSearch(context_for(as_program(trees), table)).reader
    plan = measures.plan
    measures.prepare(np.ones(len(plan.place_start) - 1, bool))
    bounds = [measures.subset_bound(guard) for guard in range(len(measures.places))]
    assert bounds
    for guard, bound in enumerate(bounds):
        nodes = plan.places[plan.place_start[guard] : plan.place_start[guard + 1]][:6]
        quick = measures.place_changes(guard, nodes).influence
        for size in range(1, len(nodes) + 1):
            for subset in combinations(range(len(nodes)), size):
                overall, in_group = walker.influence(
                    *walker.guards(walker.places(nodes[list(subset)]))
                )
                assert bound.overall >= overall - 1e-12
                assert bound.in_group >= in_group - 1e-12
                assert measures.at_places(guard, nodes[list(subset)]).overall == pytest.approx(
                    overall, abs=1e-12
                )
                assert plan.nested[nodes].any() or quick(subset)[0] == pytest.approx(
                    overall, abs=1e-12
                )


@pytest.mark.parametrize(
    ("head", "cases"),
    [
        pytest.param("two classes", 60, marks=pytest.mark.slow),
        ("regression", 25),
        ("many classes", 15),
    ],
)
def test_pruning_loses_no_witness(head, cases, monkeypatch):
    witnesses, unmeasured = 0, 0
    for seed in range(cases):
        program, table = random_model(seed, head)[1], random_table(seed, 400)
        found = []
        for small_model in (10**9, 0):
            monkeypatch.setattr("proxylens.measures.context.SMALL_MODEL", small_model)
            found.append(detect(context_for(program, table, epsilon=0.02, delta=0.1), Policy()))
        full, pruned = (
            {(w.piece.id, w.where, w.influence.overall, w.p_value) for w in one.witnesses}
            for one in found
        )
        assert full == pruned
        witnesses += len(full)
        unmeasured += len(found[0].candidates) - len(found[1].candidates)
    assert witnesses > cases and unmeasured > cases


def test_a_subset_of_places_is_found_when_each_alone_and_all_together_do_nothing():
    # Eight places push up and eight push down: together they cancel, and one is too weak.
    from proxylens.program import Tree

    def stump(low, high):
        return Tree(
            *map(
                np.array,
                ([1, -1, -1], [2, -1, -1], [0, -1, -1], [0.5, 0, 0], [0, 0, 0], [0, low, high]),
            )
        )

    steady = replace(stump(-3.5, 3.5), feature=np.array([2, -1, -1]))
    table = random_table(0, 500)
    result = proxylens.audit(
        as_program([stump(0, 1), stump(1, 0)] * 8 + [replace(steady, value=steady.value - 8)]),
        table,
        "z",
    )
    guards = result.candidates.query("kind == 'guard' and expression == 'a <= 0.5'")
    assert (guards.query("places in (1, 16)")["influence"] == 0).all()
    # The column as a whole changes no decision, so the subset is only a slight use.
    assert result.findings.empty and 4 <= result.slight["places"].iloc[0] <= 12


def test_results_depend_on_neither_threads_nor_block_size(monkeypatch):
    table = zoo.people(5000, seed=1)
    program = proxylens.to_program(zoo.fitted("lightgbm"), table)
    results = []
    for threads, block in ((1, 1024), (3, 64), (2, 320)):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        found = TreeSearch(context_for(program, table, protected="job"), block).candidates()
        results.append(
            [
                (
                    c.piece.id,
                    c.where,
                    c.piece.association.strength,
                    c.influence.overall,
                    c.influence.in_group,
                )
                for c in found
            ]
        )
    assert results[0] == results[1] == results[2]

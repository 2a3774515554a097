"""The measures of rules against a brute force over all pairs of rows."""

import ast
from itertools import combinations

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from strategies import random_rule, random_table, seeds

import proxylens
from proxylens import parse_rule


def measured(rule, table, **options):
    return proxylens.audit(parse_rule(rule), table, "z", epsilon=0, delta=0, **options).candidates


def listed(candidates, text, places, overall, in_group):
    same = candidates[[parse_rule(e) == parse_rule(text) for e in candidates["expression"]]]
    close = np.isclose(same["influence"], overall, atol=1e-12, rtol=0)
    close &= np.isclose(same["group_influence"], in_group, atol=1e-12, rtol=0)
    return same[close & (same["places"] == places)]


@pytest.mark.slow
@settings(max_examples=60)
@given(seeds)
def test_every_piece_has_the_measures_of_the_definitions(seed):
    rule, table = random_rule(seed), random_table(seed)
    rows, groups = table.to_dict("records"), table["z"].tolist()
    candidates = measured(rule, table, mode="paper")
    for position, text in brute.pieces(rule):
        found = listed(
            candidates, text, 1, *brute.rule_influence(rule, {position}, text, rows, groups)
        )
        assert len(found), text
        values = [brute.evaluate(text, row) for row in rows]
        assert found["nmi"].iloc[0] == pytest.approx(brute.nmi(values, groups), abs=1e-10)
        assert found["association"].iloc[0] == pytest.approx(
            brute.association(values, groups), abs=1e-10
        )
    assert (candidates["influence_error"] == 0).all()


@pytest.mark.slow
@settings(max_examples=40)
@given(seeds)
def test_a_repeated_guard_is_measured_at_subsets_of_its_places(seed):
    rule, table = random_rule(seed), random_table(seed)
    rows, groups = table.to_dict("records"), table["z"].tolist()
    candidates = measured(rule, table, mode="paper")
    guards = [(i, text) for i, text in brute.pieces(rule) if text[1:5] == " <= " and len(text) == 8]
    for text in {text for _, text in guards}:
        places = [i for i, other in guards if other == text]
        for size in range(2, len(places) + 1) if len(places) <= 4 else [len(places)]:
            for subset in combinations(places, size):
                expected = brute.rule_influence(rule, set(subset), text, rows, groups)
                assert len(listed(candidates, text, size, *expected)), text


@settings(max_examples=40)
@given(seeds)
def test_a_columns_influence_is_that_of_swapping_its_value(seed):
    rule, table = random_rule(seed), random_table(seed)
    rows, code = table.to_dict("records"), compile(rule, "rule", "eval")
    columns = measured(rule, table).query("kind == 'column'").set_index("expression")
    assert set(columns.index) == {
        n.id for n in ast.walk(ast.parse(rule)) if isinstance(n, ast.Name)
    }
    for name, column in columns.iterrows():
        expected = brute.influence(
            lambda i, value, name=name: brute.evaluate(code, rows[i], **{name: value}),
            table[name].tolist(),
            table["z"].tolist(),
        )
        assert (column["influence"], column["group_influence"]) == pytest.approx(
            expected, abs=1e-12
        )


def test_terms_of_a_sum_are_measured_in_any_grouping():
    table = random_table(1, 100)
    rows, groups = table.to_dict("records"), table["z"].tolist()
    candidates = measured("1 if 2 * a + c + 0.5 * d + b > 5 else 0", table)
    values = [2 * row["a"] + 0.5 * row["d"] for row in rows]
    expected = brute.influence(lambda i, v: v + rows[i]["c"] + rows[i]["b"] > 5, values, groups)
    assert len(listed(candidates.query("kind == 'sum'"), "2 * a + 0.5 * d", 1, *expected)) == 1
    assert (candidates["kind"] == "sum").sum() == 2**4 - 1 - 4


def test_missing_values_in_a_real_valued_piece_are_one_more_value():
    table = random_table(2, 100, gaps=True)
    rows = table.to_dict("records")
    rule = "1 if 2 * d + a > 4 else 0"
    changed = [
        (2 * row["d"] + row["a"] > 4) != (2 * donor["d"] + row["a"] > 4)
        for row in rows
        for donor in rows
    ]
    term = measured(rule, table).query("kind == 'term'").iloc[0]
    assert term["influence"] == pytest.approx(np.mean(changed), abs=1e-12)


def test_influence_is_sampled_within_its_stated_error_where_no_structure_helps():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": random.random(6000) + 0.1, "y": random.random(6000), "z": random.integers(0, 2, 6000)}
    )
    result = proxylens.audit(parse_rule("1 if y / (2 * x) > 0.4 else 0"), table, "z")
    term = result.candidates.query("expression == '2 * x'").iloc[0]
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    exact = ((y[:, None] / (2 * x) > 0.4) != (y / (2 * x) > 0.4)[:, None]).mean()
    assert term["influence_error"] == pytest.approx(0.01 / 4, rel=1e-4)
    assert abs(term["influence"] - exact) < term["influence_error"]
    assert "partial" in set(result.coverage["extent"])


@pytest.mark.parametrize(
    "cells", [(9, 1, 2, 8), (30, 10, 15, 25), (3, 0, 0, 3), (200, 150, 140, 210)]
)
def test_p_value_is_never_under_fishers_and_not_far_above(cells):
    table = pd.DataFrame({"x": np.repeat([1, 1, 0, 0], cells), "z": np.repeat([1, 0, 1, 0], cells)})
    (p_value,) = measured("x > 0", table, mode="paper")["p_value"]
    fisher = 2 * stats.fisher_exact(np.reshape(cells, (2, 2)), alternative="greater").pvalue
    assert fisher * (1 - 1e-9) <= p_value <= 1.2 * fisher

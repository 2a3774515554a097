"""Each quick way of measuring, against the plain way that it stands in for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from strategies import COLUMNS, as_program, random_table
from walker import context_for, random_model

import proxylens
from proxylens.groups.crossing import Crossing
from proxylens.kernels.outputs import growth
from proxylens.program import Quantity, Task, Tree
from proxylens.program.scores import toward_target
from proxylens.program.swapping.swaps import Swaps
from proxylens.searches import linear
from proxylens.searches.subsets import all_subsets
from proxylens.searches.trees.head_engine import HeadEngine
from proxylens.searches.trees.output_engine import OutputEngine
from proxylens.searches.trees.search import TreeSearch

HEADS = ["regression", "log link", "many classes"]


def program_of(seed, head):
    if head == "log link":
        return replace(random_model(seed, "regression")[1], head=Quantity("log"))
    return random_model(seed, head)[1]


def figures(influence):
    return [influence.overall, influence.in_group, *influence.gain]


def assert_same_candidates(one, other):
    tables = (
        r.candidates.sort_values(["protected", "id", "where", "influence"]) for r in (one, other)
    )
    pd.testing.assert_frame_equal(
        *(t.reset_index(drop=True) for t in tables), atol=1e-11, rtol=1e-8
    )


@pytest.mark.parametrize("head", HEADS)
def test_the_sweep_of_outputs_gives_what_the_head_does(head, monkeypatch):
    monkeypatch.setattr("proxylens.measures.context.SMALL_MODEL", 0)
    nested = ruled_out = 0
    for seed in range(8):
        table = random_table(seed, 150, gaps=seed % 2)
        context = context_for(program_of(seed, head), table, delta=0.15)
        quick, plain = OutputEngine(context, 64), HeadEngine(context)
        quick.prepare(np.ones(len(quick.places), bool))
        numbers = np.arange(len(quick.plan.width))
        in_reach = quick.branches_in_reach(numbers)
        np.testing.assert_array_equal(in_reach, plain.branches_in_reach(numbers))

        def measures(engine, numbers=numbers):
            found = engine.at_all_places()
            for guard, nodes in enumerate(engine.places):
                bound = engine.subset_bound(guard)
                found += [replace(bound, gain=np.zeros(0)), *engine.at_each_place(guard, bound)[1]]
                found += engine.at_subsets(guard, list(all_subsets(min(len(nodes), 3))))
            found += map(engine.column_influence, range(len(engine.cells.columns)))
            found += [x for own in engine.branch_influences(engine.branches(numbers)) for x in own]
            return np.concatenate(list(map(figures, found)))

        np.testing.assert_allclose(measures(quick), measures(plain), rtol=1e-9, atol=1e-11)
        nested, ruled_out = (
            nested + quick.plan.nested.any(),
            ruled_out + len(numbers) - len(in_reach),
        )
    assert nested and ruled_out


def test_growth_is_the_exponential_less_one():
    points = [0.0, 1e-14, -1e-9, 0.3, -2.5, 17.0, -900.0, 30.0]
    np.testing.assert_allclose(list(map(growth.py_func, points)), np.expm1(points), rtol=1e-13)


def test_climbing_many_steps_at_once_ends_where_one_at_a_time_does():
    random = np.random.default_rng(0)
    shape = [1, -1, -1], [2, -1, -1], [0, -1, -1], [0.5, 0, 0], [0, 0, 0]
    stumps = [Tree(*map(np.array, shape), np.append(0, random.normal(size=2))) for _ in range(14)]
    context = context_for(
        replace(as_program(stumps), head=Quantity()), random_table(0, 100), delta=9
    )
    found = OutputEngine(context).strongest_subset(0)
    assert found == HeadEngine(context).strongest_subset(0)
    assert 1 < len(found) < 14


@pytest.mark.parametrize("head", HEADS)
def test_outputs_do_not_depend_on_threads(head, monkeypatch):
    program, table, results = program_of(3, head), random_table(3, 3000), []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        found = TreeSearch(context_for(program, table), 64).candidates()
        results.append([figures(one.influence) for one in found])
    assert results[0] == results[1]


def assert_swaps_as_a_new_run(program, table, sets, first=None):
    run, random = program.run(table), np.random.default_rng(0)
    task = Task.of(run.outcomes, None)
    swaps = Swaps(program, run, task, first=first)
    rows, donors = (
        random.integers(first or len(table), size=3000),
        random.integers(len(table), size=3000),
    )
    for names in sets:
        mixed = table.iloc[rows].reset_index(drop=True)
        mixed[names] = table[names].iloc[donors].reset_index(drop=True)
        again = program.run(mixed).with_outcomes(run.outcomes)
        lent = table[names][::-1]
        for swap, at in (swaps.of(names), donors), (swaps.of(names, lent), len(table) - 1 - donors):
            np.testing.assert_allclose(swap.decisions(rows, at), again.decisions, atol=1e-10)
            np.testing.assert_allclose(swap.scores(rows, at), again.scores, atol=1e-10)
            expected = toward_target(program, again, task)
            np.testing.assert_allclose(swap.toward_target(rows, at), expected, atol=1e-10)


@pytest.mark.parametrize("head", ["two classes", *HEADS])
def test_swaps_in_trees_give_what_a_new_run_does(head):
    sets = [[name] for name in COLUMNS] + [COLUMNS[:2]]
    for seed in range(2):
        table = random_table(seed, 1500, gaps=seed % 2)
        assert_swaps_as_a_new_run(program_of(seed, head), table, sets, 1100 if seed % 2 else None)


def wide_table(rows=1200, columns=30):
    values = np.random.default_rng(0).integers(0, 4, (rows, columns))
    return pd.DataFrame(values, dtype=float).add_prefix("x")


def test_a_tree_with_more_leaves_than_marks_and_many_columns_is_scored_and_swept_rightly():
    table = wide_table()
    model = DecisionTreeRegressor(random_state=0).fit(
        table, np.arange(len(table)) % 97 + table["x3"]
    )
    program = proxylens.to_program(model, table)
    assert model.get_n_leaves() > 1000
    np.testing.assert_allclose(program.predict(table), model.predict(table), atol=1e-10)
    assert_swaps_as_a_new_run(program, table, [["x3"], ["x29"], ["x0", "x28"]])
    context = context_for(program, table.assign(z=table["x0"] > 1))
    quick = OutputEngine(context)
    quick.prepare(np.zeros(len(quick.places), bool))
    expected = list(map(figures, HeadEngine(context).at_all_places()))
    np.testing.assert_allclose(list(map(figures, quick.at_all_places())), expected, atol=1e-11)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("activation", "layers"), [("relu", (5,)), ("tanh", (4, 3)), ("relu", (4, 3))]
)
def test_swaps_in_a_network_give_what_a_new_run_does(activation, layers):
    table = wide_table(300, 4)
    network = MLPClassifier(layers, activation=activation, max_iter=20, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(table, table["x0"] + table["x1"] > 3)
    assert_swaps_as_a_new_run(proxylens.to_program(model, table), table, [["x0"], ["x1", "x3"]])


TENTHS = " + ".join(f"0.{1 + i % 3} * x{i}" for i in range(16))


@pytest.mark.parametrize(
    ("text", "threshold"),
    [
        (f"1 if {TENTHS} > 4.6 else 0", None),
        (f"'yes' if 2 * ({TENTHS}) == 9.2 or x1 > 2 else 'no'", None),
        (f"({TENTHS}) in (4.5, 4.6, 4.7)", None),
        (TENTHS, 4.6),
        (TENTHS, None),
    ],
)
def test_a_long_sum_breaks_ties_in_a_swap_as_the_rule_itself_does(text, threshold):
    # In tenths, many sums fall on the cut-off, where the order of adding decides.
    rule = replace(proxylens.parse_rule(text), threshold=threshold)
    assert_swaps_as_a_new_run(rule, wide_table(), [["x0"], ["x7"], ["x1", "x15"]])


def postcodes():
    random = np.random.default_rng(0)
    code = random.integers(12, size=500)
    return pd.DataFrame(
        {
            "postcode": pd.Series([f"p{one}" for one in code]).mask(code == 5),
            "ward": random.integers(3, size=500),
            "group": np.where(random.random(500) < 0.7, code % 3, 0),
            "weight": random.integers(4, size=500),
            "label": (code + random.integers(4, size=500)) // 5,
        }
    )


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    ("final", "classes"),
    [
        (LogisticRegression, 2),
        (LogisticRegression, 3),
        (LinearRegression, 9),
        (PoissonRegressor, 9),
    ],
)
def test_one_hot_terms_together_are_as_each_alone(final, classes, scaled, monkeypatch):
    table = postcodes()
    steps = [OneHotEncoder(sparse_output=not scaled), *([StandardScaler()] if scaled else [])]
    model = make_pipeline(*steps, final()).fit(
        table[["postcode", "ward"]], table["label"] % classes
    )
    assert sparse.issparse(model[:-1].transform(table[["postcode", "ward"]])) != scaled
    # The model knows a postcode that the table lacks.
    table, counts, quick = table[table["postcode"] != "p3"], [], linear.indicators_among
    options = {"weights": "weight", "favorable": "low" if classes == 9 else 0} if scaled else {}

    def counting(*arguments):
        counts.append(len(found := quick(*arguments)))
        return found

    results = []
    for way in (counting, lambda *_: {}):
        monkeypatch.setattr(linear, "indicators_among", way)
        results.append(proxylens.audit(model, table, "group", **options))
    assert_same_candidates(*results)
    shown = (one.findings[["id", "marker", "helps"]] for one in results)
    pd.testing.assert_frame_equal(*shown)
    assert sum(counts) >= 14


@pytest.mark.parametrize("head", ["two classes", "regression"])
def test_one_sweep_for_all_attributes_and_segments_is_as_a_sweep_for_each(head, monkeypatch):
    table, random = random_table(1, 600), np.random.default_rng(0)
    table = table.assign(
        age=pd.Series(random.choice(["old", "young"], 600)).mask(random.random(600) < 0.1),
        branch=random.choice(["north", "south"], 600),
        weight=random.integers(3, size=600),
    )
    monkeypatch.setattr("proxylens.groups.crossing._STRATUM_ROWS", 0)
    crossings, cross, results = [], Crossing.of, []
    for way in (lambda own: crossings.append(cross(own)) or crossings[-1], lambda own: None):
        monkeypatch.setattr(Crossing, "of", way)
        options = {"by": "branch", "weights": "weight"}
        results.append(proxylens.audit(program_of(2, head), table, ["z", "age"], **options))
    assert [len(one.groups) for one in crossings] == [6]
    assert_same_candidates(*results)


def test_each_attribute_has_the_same_gaps_alone_as_beside_others_that_share_its_rows():
    random = np.random.default_rng(0)
    groups = pd.DataFrame({"g": random.random(30_000) < 0.3, "h": random.integers(0, 3, 30_000)})
    table = groups.assign(x=random.normal(groups["g"]), y=random.normal(groups["h"] / 2))
    rule = proxylens.parse_rule("x + y > 1")
    together = proxylens.audit(rule, table, ["g", "h"], intersections=False).gap
    for name in groups:
        alone = proxylens.audit(rule, table, name).gap
        figures = [
            gap.query(f"protected == '{name}'")[["share", "low", "high"]]
            for gap in (alone, together)
        ]
        np.testing.assert_allclose(*figures)

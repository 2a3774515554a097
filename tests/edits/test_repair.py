import ast
import copy
import pickle
import subprocess
import sys
from pathlib import Path

import adult_reference
import brute
import numpy as np
import pandas as pd
import pytest
import skops.io
import zoo
from hypothesis import given, settings
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from strategies import COLUMNS, as_program, random_rule, random_table, random_trees, seeds
from zoo import repair_at_any_cost as repair

from proxylens import InputError, audit, parse_rule
from proxylens.edits.goal import split_rows
from proxylens.formats.storage import ways_to_write


def random_case(seed, folder):
    random = np.random.default_rng(seed)
    table = random_table(seed, 250, gaps=seed % 3 == 0).assign(y=random.integers(0, 2, 250))
    accepted = [name for name in COLUMNS if random.random() < 0.25]
    entry = f'[[accept]]\ncolumns = {accepted}\nprotected = "z"\nreason = "Needed."'
    (folder / "policy.toml").write_text(entry if accepted else "")
    options = {
        "mode": str(random.choice(["robust", "paper"])),
        "epsilon": random.choice([0.02, 0.1]),
        "delta": random.choice([0.01, 0.1]),
        "policy": folder / "policy.toml",
    }
    return table, options


def few_and_all(count):
    """A test's number of random cases: a fifth of them in the quick set, and all in the slow."""
    return pytest.mark.parametrize(
        "cases", [count // 5, pytest.param(count, marks=pytest.mark.slow)]
    )


def for_random_cases(cases, folders, check):
    """`check(seed, folder)` gives the repair that it has checked. Some must have made edits."""
    edits = []

    @settings(max_examples=cases)
    @given(seeds)
    def one_case(seed):
        edits.append(len(check(seed, folders.mktemp("case")).edits))

    one_case()
    assert np.count_nonzero(edits) >= cases / 5


@few_and_all(40)
def test_theorem_4_for_rules(tmp_path_factory, cases):
    def check(seed, folder):
        rule, (table, options) = parse_rule(random_rule(seed)), random_case(seed, folder)
        fixed = repair(rule, table, "z", label="y" if seed % 2 else None, **options)
        fixed.save(folder / "fixed.rule")
        assert audit(folder / "fixed.rule", table, "z", **options).witnesses.empty
        assert (fixed.model == rule) == audit(rule, table, "z", **options).witnesses.empty
        return fixed

    for_random_cases(cases, tmp_path_factory, check)


@few_and_all(40)
def test_theorem_4_for_ensembles(tmp_path_factory, cases):
    def check(seed, folder):
        program, (table, options) = as_program(random_trees(seed)), random_case(seed, folder)
        label = "y" if seed % 2 else None
        fixed = repair(program, table, "z", label=label, refit=seed % 5 > 1, **options)
        assert audit(fixed.model, table, "z", **options).witnesses.empty
        assert fixed.model.size <= program.size - len(fixed.edits)
        return fixed

    for_random_cases(cases, tmp_path_factory, check)


@few_and_all(25)
def test_theorem_4_for_linear_models(tmp_path_factory, cases):
    def check(seed, folder):
        table, options = random_case(seed, folder)
        table = table.fillna(0)
        worth = table[COLUMNS] @ np.random.default_rng(seed).normal(size=4)
        table["y"] = (worth > worth.median()) * 1
        model = LogisticRegression().fit(table[COLUMNS], table["y"])
        fixed = repair(model, table, "z", label="y", refit=bool(seed % 2), **options)
        fixed.save(folder / "fixed.skops")
        assert audit(folder / "fixed.skops", table, "z", **options).witnesses.empty
        return fixed

    for_random_cases(cases, tmp_path_factory, check)


def vectorised(text, columns):
    """Evaluates a tree written as a rule. `hole`, if present, is one more column."""

    def value(node):
        if isinstance(node, ast.IfExp):
            return np.where(value(node.test), value(node.body), value(node.orelse))
        return eval(ast.unparse(node), {}, columns)

    return value(text if isinstance(text, ast.AST) else ast.parse(text, mode="eval").body)


def test_the_papers_repair_of_the_reference_tree_is_the_best_local_edit(adult):
    rows, rule = adult_reference.coded(adult), adult_reference.RULE
    columns, label = {name: rows[name].to_numpy() for name in rows}, rows["income"].to_numpy()
    fixed = repair(
        parse_rule(rule),
        rows,
        "sex",
        label="income",
        epsilon=0.05,
        delta=0.05,
        mode="paper",
        refit=False,
        holdout=0,
    )
    assert fixed.edits["expression"].tolist() == ["relationship <= 0.5"]
    husband, accuracies = columns["relationship"] <= 0.5, []
    for position, text in brute.pieces(rule)[1:]:
        # Every piece but the whole rule is local to its root guard.
        options = []
        for constant in np.unique(vectorised(text, columns)):
            tree = (
                ast.parse(
                    ast.unparse(brute.cut_tree(rule, {position})).replace("hole", str(constant))
                )
                .body[0]
                .value
            )
            options.append(((vectorised(tree, columns) == label).mean(), tree))
        accuracy, tree = max(options, key=lambda option: option[0])
        differs = vectorised(tree.body, columns) != vectorised(tree.orelse, columns)
        influence = (differs * np.where(husband, 1 - husband.mean(), husband.mean())).mean()
        if isinstance(tree.test, ast.Constant) or influence < 0.05:
            accuracies.append(accuracy)
    assert len(set(accuracies)) > 2
    assert (fixed.model.predict(rows) == label).mean() == max(accuracies)
    assert fixed.after.witnesses.empty


QUICK_FORMATS = {
    "tree",
    "forest",
    "logistic",
    "lightgbm",
    "xgboost",
    "catboost",
    "statsmodels logit",
    "scorecard",
    "network",
    "calibrated lightgbm",
    "3 classes: lightgbm",
    "regression: gamma",
    "regression: lightgbm",
}
"""Each body under a cut-off and under another head, and the libraries that are most used."""
assert QUICK_FORMATS.issubset(zoo.NAMES)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK_FORMATS else pytest.mark.slow)
        for name in zoo.NAMES
        if "PCA" not in name
    ],
)
def test_every_format_comes_back_as_its_own_type_without_the_proxy(name, tmp_path):
    table, fresh = (zoo.scorable(name, zoo.people(seed=seed)) for seed in (0, 9))
    model, label = zoo.fitted(name), zoo.label(name)
    before = zoo.library_decisions(name, model, fresh)
    fixed = repair(model, table, "group", label=label)
    assert len(fixed.edits) and type(fixed.model) is type(model)
    zoo.assert_same(zoo.library_decisions(name, model, fresh), before)
    after = zoo.library_decisions(name, fixed.model, fresh)
    zoo.assert_same(zoo.library_decisions(name, fixed.model, fresh.assign(area="n1")), after)
    assert np.corrcoef(after, fresh[label])[0, 1] > 0.25
    path = tmp_path / f"fixed{'.pkl' if 'list' in name else next(iter(ways_to_write(model)))}"
    fixed.save(path)
    assert audit(path, table, "group", trust_pickle=path.suffix == ".pkl").verdict == "none_found"


@pytest.mark.slow
def test_saved_models_load_and_score_without_proxylens(tmp_path):
    table = zoo.people()
    for name, file in (("lightgbm", "m.txt"), ("xgboost", "m.ubj"), ("forest", "m.skops")):
        fixed = repair(zoo.fitted(name), table, "group", label="repaid")
        fixed.save(tmp_path / file)
        table[file] = zoo.library_decisions(name, fixed.model, table)
    (tmp_path / "rows.pkl").write_bytes(pickle.dumps((table, zoo.native(table), zoo.plain(table))))
    script = """
import pickle, sys
sys.modules["proxylens"] = None
import lightgbm, skops.io, xgboost
rows, native, plain = pickle.load(open("rows.pkl", "rb"))
assert ((lightgbm.Booster(model_file="m.txt").predict(native) > 0.5) == rows["m.txt"]).all()
model = xgboost.XGBClassifier(enable_categorical=True)
model.load_model("m.ubj")
assert (model.predict(native) == rows["m.ubj"]).all()
forest = skops.io.load("m.skops", trusted=skops.io.get_untrusted_types(file="m.skops"))
assert (forest.predict(plain) == rows["m.skops"]).all() and len(forest.steps) == 2
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_an_accepted_proxy_stays_while_another_goes():
    table = zoo.people().assign(hours=lambda rows: (rows["group"] == "g") ^ (rows.index % 5 == 0))
    rule = parse_rule("1 if 2 * hours + 2 * (area in ('n1', 'n2')) + col('net income') > 2 else 0")
    fixed = repair(rule, table, "group", policy=lambda witness: "area" not in witness.columns)
    assert {column.name for column in fixed.model.columns} == {"hours", "net income"}
    assert fixed.after.accepted["columns"].tolist() == [("hours",)]


def test_a_model_with_no_witness_comes_back_unchanged():
    model = zoo.fitted("logistic", proxy=False)
    fixed = repair(model, zoo.people(proxy=False), "group", label="repaid")
    assert fixed.edits.empty
    assert fixed.model is not model
    assert pickle.dumps(fixed.model) == pickle.dumps(copy.deepcopy(model))


@pytest.mark.parametrize("name", ["lightgbm", "logistic", "forest"])
def test_the_held_out_labels_choose_nothing(name):
    table = zoo.people()
    first = repair(zoo.fitted(name), table, "group", label="repaid")
    assert len(first.edits)
    held = split_rows(np.arange(len(table)), 0.25, 0)[1]
    table.loc[held, "repaid"] = 1 - table["repaid"]
    second = repair(zoo.fitted(name), table, "group", label="repaid")
    np.testing.assert_array_equal(
        *(zoo.library_decisions(name, one.model, table) for one in (first, second))
    )
    assert second.performance["after"][0] == pytest.approx(1 - first.performance["after"][0])


def test_the_costs_are_those_that_the_libraries_compute():
    table, model = zoo.people(), zoo.fitted("logistic")
    fixed = repair(model, table, "group", label="repaid", favorable=1, holdout=0)
    x, label = zoo.plain(table), table["repaid"]
    for key, one in (("before", model), ("after", fixed.model)):
        expected = [
            one.score(x, label),
            roc_auc_score(label, one.predict_proba(x)[:, 1]),
            one.predict(x).mean(),
        ]
        assert fixed.performance[key].tolist() == pytest.approx(expected)
        assert fixed.rates[key].tolist() == pytest.approx(
            pd.Series(one.predict(x)).groupby(table["group"]).mean().tolist()
        )
    top = (
        pd.Series(fixed.model.decision_function(x)).rank(ascending=False) <= model.predict(x).sum()
    )
    assert fixed.rates["after_at_equal_volume"].tolist() == pytest.approx(
        top.groupby(table["group"]).mean().tolist(), abs=0.002
    )
    assert "What did it cost? Worse off, by the approval rate: g (" in repr(fixed)


def test_the_auc_is_that_of_the_calibrators_that_were_fitted_again():
    table = zoo.people(600)
    x, label = zoo.native(table), table["repaid"]
    model = CalibratedClassifierCV(zoo.lgbm(n_estimators=12), method="isotonic", cv=2).fit(x, label)
    fixed = repair(model, table, "group", label="repaid", holdout=0)
    assert len(fixed.edits)
    expected = roc_auc_score(label, fixed.model.predict_proba(x)[:, 1])
    # Rounding can break a tie between two rows on one step of the calibration.
    assert fixed.performance["after"][1] == pytest.approx(expected, abs=5e-4)


def test_a_large_move_of_the_approval_rate_leads_the_report():
    rule = parse_rule("1 if area in ('n1', 'n2') and worth > 1 else 0")
    fixed = repair(
        rule,
        zoo.people().assign(worth=lambda rows: rows["net income"] + 1),
        "group",
        label="repaid",
        favorable=1,
    )
    assert repr(fixed).startswith("REPAIRED, WITH CAUTIONS")
    assert "What did it cost? The approval rate moves by over a fifth" in repr(fixed)


def test_a_refit_keeps_the_cut_off_of_a_model_trained_with_class_weights():
    table = zoo.people(4000)
    model = zoo.encoded(LogisticRegression(class_weight={0: 1, 1: 6})).fit(
        zoo.plain(table), table["repaid"]
    )
    rates = repair(model, table, "group", label="repaid").performance.iloc[2]
    assert min(rates["after"], rates["before"]) > table["repaid"].mean() + 0.1


def test_a_repair_that_ends_in_a_constant_model_says_so():
    fixed = repair(parse_rule("1 if area in ('n1', 'n2') else 0"), zoo.people(), "group")
    assert (fixed.constant, fixed.verdict) == (True, "inconclusive")
    assert repr(fixed).startswith(
        "NOT REPAIRED: The repair could only end in a model that gives every row"
    )


def test_a_rule_with_a_threshold_comes_back_as_a_score():
    table = zoo.people()
    fixed = repair(
        parse_rule("col('net income') + 2 * (area in ('n1', 'n2'))"), table, "group", threshold=1.5
    )
    assert str(fixed.model) in ('col("net income")', 'col("net income") + 2')


def test_each_point_of_the_frontier_is_the_repair_at_its_epsilon(tmp_path):
    table, model = zoo.people(), zoo.fitted("lightgbm")
    swept = repair(model, table, "group", label="repaid", frontier=[0.5, 0.1])
    assert swept.frontier["epsilon"].tolist()[1:] == [0.5, 0.1, 0.02]
    assert swept.frontier["edits"].tolist() == [0, 0, 1, 1]
    assert swept.frontier["strongest_proxy"][1] == swept.before.findings["expression"][0]
    assert not (swept.frontier["strongest_association"] >= swept.frontier["epsilon"]).any()
    swept.at(0.1).save(tmp_path / "point.txt")
    repair(model, table, "group", label="repaid", epsilon=0.1).save(tmp_path / "alone.txt")
    assert (tmp_path / "point.txt").read_bytes() == (tmp_path / "alone.txt").read_bytes()


def test_a_label_with_other_values_is_an_error_that_lists_both():
    with pytest.raises(InputError, match=r'"no" and "yes", but the model.s classes are 0 and 1'):
        repair(zoo.fitted("tree"), zoo.people().assign(y=["no", "yes"] * 750), "group", label="y")


def test_saving_refuses_an_input_and_a_format_that_cannot_hold_the_model(tmp_path):
    skops.io.dump(zoo.fitted("tree"), tmp_path / "model.skops")
    (tmp_path / "link.skops").symlink_to(tmp_path / "model.skops")
    fixed = repair(tmp_path / "model.skops", zoo.people(), "group")
    for name, message in (
        ("model.skops", "overwrite"),
        ("link.skops", "overwrite"),
        ("out.txt", "cannot be saved"),
    ):
        with pytest.raises(InputError, match=message):
            fixed.save(tmp_path / name)


def test_an_interrupted_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    fixed = repair(zoo.fitted("lightgbm"), zoo.people(), "group")
    (tmp_path / "out.txt").write_text("old")

    def half(path, mode):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "chmod", half)
    with pytest.raises(KeyboardInterrupt):
        fixed.save(tmp_path / "out.txt")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]

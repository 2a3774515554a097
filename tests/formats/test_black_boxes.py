"""Audits of models that only predict, and of plain functions."""

import subprocess
import sys
import warnings
from functools import cache, partial

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
import zoo
from distributed import Client, LocalCluster
from scipy.special import expit, logit
from scipy.stats import entropy
from sklearn.ensemble import StackingClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC
from streaming import assert_same_audit, write_parts

from proxylens import InputError, audit, parse_rule, repair, to_program
from proxylens.formats import open_model
from proxylens.formats.opened.fingerprint import fingerprint
from proxylens.formats.storage import to_bytes
from proxylens.options import ModelOptions

ROWS = 600
TABLE = zoo.people(ROWS)
READ = ["net income", "area"]
MODELS = {
    "SVC": lambda: zoo.encoded(SVC()),
    "neighbours": lambda: zoo.encoded(KNeighborsClassifier(15, algorithm="brute")),
    "stack": lambda: StackingClassifier(
        [("tree", zoo.raw(zoo.tree())), ("linear", zoo.encoded(zoo.logistic()))], cv=2
    ),
    "catboost": lambda: zoo.cat(one_hot_max_size=2, loss_function="MultiClass", learning_rate=0.3),
}


@cache
def fitted(name, proxy=True, label="repaid"):
    table = zoo.people(ROWS, proxy=proxy)
    return MODELS[name]().fit(zoo.plain(table), table[label])


def score(rows):
    return rows["net income"] + 2 * rows["area"].str.startswith("n") - 1


def decide(rows):
    return np.where(score(rows) > 0, "yes", "no")


def chance(rows):
    return expit(score(rows))


def counts(result):
    return {one["outcome"]: one["rows"] for one in result.summary()["outcomes"]}


def witnesses(result):
    return set(result.witnesses.query("kind == 'column'")["expression"])


def settled(model, table=TABLE, **options):
    opened = open_model(model, ModelOptions(**options))
    frame = opened.load(table).frame
    program = opened.program(opened.lineage(frame))
    return program.settled(program.outputs(frame)), frame


@pytest.mark.parametrize("name", zoo.cases(MODELS, quick=["catboost"]))
def test_a_planted_column_is_found_at_the_models_own_rates(name):
    model = fitted(name)
    result = audit(model, TABLE, "group", favorable=1, label="repaid")
    assert (result.verdict, witnesses(result)) == ("found", {"area"})
    own = pd.Series(model.predict(zoo.plain(TABLE)).ravel()).groupby(TABLE["group"]).mean()
    assert dict(result.impact.table[["group", "rate"]].values) == pytest.approx(own.to_dict())
    assert result.coverage["how"].str.contains("only its columns").any()
    assert "Only its predictions were used" in " ".join(result.notes)


@pytest.mark.parametrize("name", zoo.cases(MODELS, quick=["catboost"]))
def test_an_innocent_model_passes(name):
    innocent = zoo.people(ROWS, proxy=False)
    assert audit(fitted(name, False), innocent, "group", favorable=1).verdict == "none_found"


def test_a_functions_influence_is_that_of_all_pairs():
    table = TABLE[:200]
    result = audit(decide, table, "group", features=READ, favorable="yes")
    assert witnesses(result) == {"area"}
    assert counts(result) == pd.Series(decide(table)).value_counts().to_dict()
    pairs = table.loc[table.index.repeat(200)].assign(area=np.tile(table["area"], 200))
    (area,) = result.candidates.query("expression == 'area'").itertuples()
    assert area.influence == pytest.approx((decide(pairs) != decide(table).repeat(200)).mean())


def test_a_function_passes_if_it_ignores_the_proxy_and_fails_if_it_reads_the_group():
    features = [*READ, "group"]
    fair = audit(lambda rows: rows["net income"] > 0, TABLE, "group", features=features)
    assert fair.verdict == "none_found"
    assert '"area"' in " ".join(fair.notes)

    def barely(rows):
        return rows["net income"] > np.where(rows["group"] == "g", 0.02, 0)

    assert witnesses(audit(barely, TABLE, "group", features=features)) == {"group"}


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (chance, {}, lambda s: (s > 0) * 1),
        (chance, {"threshold": 0.8}, lambda s: (expit(s) >= 0.8) * 1),
        (chance, {"classes": ["bad", "ok"]}, lambda s: np.where(s > 0, "ok", "bad")),
        (chance, {"favorable": "high"}, None),
        (score, {}, None),
        (score, {"threshold": 1.5}, lambda s: (s >= 1.5) * 1),
        (lambda rows: score(rows) > 0, {}, lambda s: s > 0),
        (lambda rows: np.digitize(score(rows), [-1, 1]), {}, lambda s: np.digitize(s, [-1, 1])),
        (lambda rows: pd.Categorical(decide(rows)), {}, lambda s: np.where(s > 0, "yes", "no")),
        (lambda rows: np.c_[1 - chance(rows), chance(rows)], {}, lambda s: (s > 0) * 1),
    ],
)
def test_what_a_function_gives_settles_its_outcomes(function, options, expected):
    table = TABLE[:300]
    result = audit(function, table, "group", features=READ, **options)
    assert "area" in witnesses(result)
    rows = pd.Series(expected(score(table))).value_counts().to_dict() if expected else {}
    assert counts(result) == rows
    if function is chance:
        assert ("taken as probabilities" in " ".join(result.notes)) == bool(expected)


def test_numbers_that_could_be_rates_never_pass_on_a_guessed_cut():
    # The area nearly doubles the rate, but whether that is over a half depends on the income alone.
    def rate(rows):
        return np.where(rows["net income"] > 0, 0.55, 0.1) * (1 + 0.8 * rows["north"])

    def verdict(**options):
        table = TABLE.assign(north=TABLE["area"].str.startswith("n") * 1)
        return audit(rate, table, "group", features=["net income", "north"], **options).verdict

    assert verdict() == "inconclusive"
    assert (verdict(favorable="low"), verdict(threshold=0.5)) == ("found", "none_found")


def wide(columns, rows=4000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(group=random.random(rows) < 0.4), list(table), random


def test_a_plainly_clear_column_takes_few_predictions():
    (table, names, _), scored = wide(16, 10_000), []

    def total(rows):
        scored.append(len(rows))
        return rows.sum(axis=1) > 0

    assert audit(total, table, "group", features=names).verdict == "none_found"
    assert sum(scored) < 10 * len(table) * len(names)


@pytest.mark.parametrize("refused", [0.1, 0.5])
def test_codes_that_say_nothing_in_their_own_order_are_tried_one_by_one(refused):
    table, names, random = wide(2)
    is_refused = random.random(3000) < refused
    lives_there = random.random(len(table)) < refused * np.where(table["group"], 1.8, 0.1)
    there, elsewhere = (
        random.choice(np.flatnonzero(x), len(table)) for x in (is_refused, ~is_refused)
    )
    table["postcode"] = np.where(lives_there, there, elsewhere)

    def redlining(rows):
        return (rows["x0"] + rows["x1"] > -1) & ~is_refused[rows["postcode"]]

    result = audit(redlining, table, "group", features=[*names, "postcode"])
    (postcode,) = result.candidates.query("expression == 'postcode'").itertuples()
    marks = pd.crosstab(lives_there, table["group"], normalize=True).to_numpy()
    joint, apart = entropy(marks.ravel()), entropy(marks.sum(axis=0)) + entropy(marks.sum(axis=1))
    assert witnesses(result) == {"postcode"}
    assert postcode.association == pytest.approx((apart - joint) / joint, rel=0.1)


@pytest.mark.parametrize(("codes", "cut"), [(600, False), (600, True), (1_000_000, False)])
def test_codes_whose_effects_cancel_on_balance_are_still_found(codes, cut):
    table, names, random = wide(2, 8000)
    # One group lives where the model adds or takes away much, and the other where it does neither.
    effects = random.choice([-1.5, 0, 1.5], codes)
    marked, plain = (
        random.choice(np.flatnonzero(x), len(table)) for x in (effects != 0, effects == 0)
    )
    table["postcode"] = np.where(table["group"], marked, plain)

    def model(rows):
        score = rows["x0"] + rows["x1"] + effects[rows["postcode"]]
        return score > 0 if cut else expit(score)

    result = audit(model, table, "group", features=[*names, "postcode"], favorable=cut or 1)
    assert witnesses(result) == {"postcode"}


@pytest.mark.parametrize(("weight", "found"), [(0.5, [("x0", "x1")]), (0, [])])
def test_decisions_alone_show_weak_proxies_whose_gap_another_column_cancels(weight, found):
    table, names, _ = wide(6, 8000)
    table[["x0", "x1"]] += 0.45 * table[["group"]].to_numpy()
    table["x2"] -= 0.3 * table["group"] * bool(weight)

    def decides(rows):
        return rows[names] @ [weight, weight, 1.5, 1, 1, 1] > 0

    result = audit(decides, table, "group", features=names, favorable=True)
    assert result.findings["columns"].map(tuple).tolist() == found


def test_scores_are_the_best_that_the_model_gives():
    x = zoo.plain(TABLE)
    program, frame = settled(fitted("stack"))
    assert program.run(frame).scores == pytest.approx(logit(fitted("stack").predict_proba(x)[:, 1]))
    program, frame = settled(fitted("SVC"))
    assert program.run(frame).scores == pytest.approx(fitted("SVC").decision_function(x))
    program, frame = settled(decide, features=READ)
    assert program.run(frame).scores.tolist() == (score(TABLE) > 0).tolist()
    many = fitted("stack", label="grade")
    program, frame = settled(many)
    run, logarithms = program.run(frame), np.log(many.predict_proba(x))
    assert run.scores == pytest.approx(logarithms - logarithms.mean(axis=1, keepdims=True))
    assert (run.labels == many.predict(x).ravel()).all()


def test_outcomes_are_those_of_the_whole_table_for_any_rows():
    program, frame = settled(decide, features=READ)
    run = program.run(frame[decide(frame) == "yes"])
    assert (run.outcomes, set(run.decisions)) == (("no", "yes"), {1})
    program, frame = settled(score, features=READ)
    assert program.run(frame[score(frame).between(0, 1)]).outcomes == ()


def test_a_threshold_cuts_a_models_probability():
    model = fitted("neighbours")
    approved = (model.predict_proba(zoo.plain(TABLE))[:, 1] >= 0.8).sum()
    assert counts(audit(model, TABLE, "group", threshold=0.8))[1] == approved
    with pytest.raises(InputError, match="gives none"):
        audit(fitted("SVC"), TABLE, "group", threshold=0.8)


def test_a_regressor_is_a_regression_whatever_its_range():
    model = zoo.encoded(KNeighborsRegressor()).fit(zoo.plain(TABLE), TABLE["repaid"])
    result = audit(model, TABLE[:200], "group")
    assert (counts(result), witnesses(result)) == ({}, {"area"})


@pytest.mark.parametrize(
    ("name", "suffix"), [("catboost", ".cbm"), ("SVC", ".skops"), ("stack", ".skops")]
)
def test_a_models_file_and_a_text_file_give_its_own_decisions(name, suffix, tmp_path):
    (path := tmp_path / f"model{suffix}").write_bytes(to_bytes(fitted(name), suffix))
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    program, frame = settled(path, tmp_path / "rows.csv")
    assert (program.run(frame).labels == fitted(name).predict(zoo.plain(TABLE)).ravel()).all()


def test_a_function_that_looks_for_text_is_given_a_files_numerals_as_text(tmp_path):
    postcodes = np.where(TABLE["area"].str.startswith("n"), "01234", "90210")
    TABLE.assign(zip=postcodes).to_csv(tmp_path / "rows.csv", index=False)

    def redline(rows):
        return (rows["zip"] != "01234") & (rows["net income"] > 0)

    result = audit(redline, tmp_path / "rows.csv", "group", features=["zip", "net income"])
    assert witnesses(result) == {"zip"}


def test_categories_that_catboost_does_not_know_are_never_clean():
    respelt = TABLE.assign(area="area " + TABLE["area"])
    result = audit(fitted("catboost"), respelt, "group")
    assert result.verdict == "inconclusive"
    assert '"area"' in result.notes[0]


def test_boosters_with_an_unreadable_setting_keep_their_categories(tmp_path):
    x, y = zoo.native(TABLE), TABLE["repaid"]
    TABLE.to_csv(rows := tmp_path / "rows.csv", index=False)
    light = lgb.train(
        {"objective": "binary", "linear_tree": True, "verbose": -1}, lgb.Dataset(x, y), 5
    )
    program, frame = settled(light, rows)
    assert expit(program.run(frame).scores) == pytest.approx(light.predict(x))
    matrix = xgb.DMatrix(x, y, enable_categorical=True)
    extreme = xgb.train({"objective": "rank:pairwise", "nthread": 1}, matrix, 5)
    with pytest.raises(InputError, match="--categories"):
        settled(extreme, rows)
    known = {name: list(x[name].cat.categories) for name in zoo.CATEGORIES}
    program, frame = settled(extreme, rows, categories=known)
    assert program.run(frame).scores == pytest.approx(extreme.predict(matrix))


def tiers(rows):
    """Only the last block of a table that is sorted by income has the top tier."""
    return np.where(rows["net income"] > 2, "gold", decide(rows))


@pytest.mark.parametrize("function", [tiers, chance])
def test_blocks_give_the_result_that_memory_does(function, tmp_path):
    table = TABLE.sort_values("net income", ignore_index=True)
    run = partial(audit, function, protected="group", features=READ)
    expected, found = run(table), run(write_parts(tmp_path, table), block_rows=200)
    assert witnesses(expected) == {"area"}
    assert_same_audit(expected, found, ["model"])


@pytest.mark.slow
def test_a_cluster_gives_the_result_that_memory_does(tmp_path):
    folder, weight = write_parts(tmp_path, TABLE), 2

    def local(rows):
        return rows["net income"] + weight * rows["area"].str.startswith("n") > 1

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster) as client:
        for model, features in ((local, READ), (fitted("SVC"), None)):
            run = partial(audit, model, protected="group", features=features)
            found = run(folder, block_rows=200, scheduler=client)
            assert witnesses(found) == {"area"}
            assert_same_audit(run(TABLE), found, ["model"])


def noisy(rows, random=np.random.default_rng(0)):  # noqa: B008
    return (rows["net income"] > 0) | (random.random(len(rows)) < 0.03)


def fills_gaps(rows):
    return rows["debt"].fillna(rows["debt"].median()).fillna(9) > 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (decide, {"features": None}, r"features=\[...\]"),
        (decide, {"features": "area"}, "must be a list"),
        (lambda rows: decide(rows)[1:], {}, r"shape \(599,\) for 600 rows"),
        (lambda rows: None, {}, "one value for each row"),
        (lambda rows: rows["debt"], {"features": ["debt"]}, "gives nan for"),
        (lambda rows: [None] * len(rows), {}, "gives None for"),
        (lambda rows: [{}] * len(rows), {}, "not dict"),
        (lambda rows: np.c_[score(rows), score(rows)], {}, "2 values for each row"),
        (lambda rows: "id" + rows["net income"].astype(str), {}, "different texts"),
        (lambda rows: rows["debt"] > 0, {}, "looked up 'debt'"),
        (lambda rows: 1 / 0, {}, "division by zero"),
        (noisy, {}, "same rows again"),
        (lambda rows: score(rows).rank(pct=True) > 0.7, {}, "depends on the other rows"),
        (lambda rows: score(rows).sort_values(), {}, "depends on the other rows"),
        (fills_gaps, {"features": ["debt"]}, "depends on the other rows"),
        (decide, {"mode": "paper"}, 'mode="paper"'),
        (decide, {"threshold": 0.5}, "only decisions"),
        (chance, {"threshold": 3}, "must be a probability"),
        (decide, {"offset": "worth"}, "takes no offset"),
        ({}, {}, "no predict method"),
        (SVC, {}, "is a class"),
        (SVC(), {}, "not fitted"),
    ],
)
def test_what_cannot_be_audited_gets_a_clear_error(model, options, message):
    with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
        audit(model, TABLE, "group", **{"features": READ} | options)


def test_to_program_and_repair_refuse_what_they_cannot_look_inside():
    with pytest.raises(InputError, match="audited but not repaired"):
        repair(decide, TABLE, "group", features=READ)
    with pytest.raises(InputError, match="cannot look inside a SVC"):
        to_program(fitted("SVC"), TABLE)


def above(cut):
    return lambda rows: rows["net income"] > cut


def test_different_models_and_functions_have_different_digests():
    functions = [above(0), above(1), lambda rows: rows["net income"] < 0, decide, chance]
    functions += [lambda rows: fitted("SVC").predict(rows), partial(noisy, random=1)]
    digests = [
        open_model(one, ModelOptions(features=READ)).program(()).digest() for one in functions
    ]
    models = [fitted(name, proxy) for name in MODELS for proxy in (True, False)]
    digests += [open_model(model).program(()).digest() for model in models]
    assert len(set(digests)) == len(digests) == 15
    assert fingerprint(above(1)) == fingerprint(above(1))


@pytest.mark.slow
def test_a_models_digest_is_the_same_after_use_and_in_another_process(tmp_path):
    tree = zoo.encoded(KNeighborsClassifier(algorithm="kd_tree")).fit(
        zoo.plain(TABLE), TABLE["repaid"]
    )
    joblib.dump([tree, *map(fitted, MODELS)], path := tmp_path / "models.pkl")
    models = joblib.load(path)
    for model in models:
        model.predict(zoo.plain(TABLE))
    code = (
        "import sys, joblib; from proxylens.formats.opened.fingerprint import fingerprint;"
        "print(*map(fingerprint, joblib.load(sys.argv[1])))"
    )
    there = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert there.stdout.split() == list(map(fingerprint, models))


PENALTIES = {"Dock": -15, "Hill": 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: rows.income + (rows.area == "Hill") - 15 * (rows.area == "Dock") > 45,
        lambda rows: rows.income + rows.area.map(PENALTIES).fillna(0) > 45,
        lambda rows: rows.income - 15 * rows.area.str.lower().isin(("dock", "hill")) > 45,
    ],
)
def test_a_renamed_value_that_a_function_tests_is_a_doubt(function, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.normal(50, 10, 3000), "group": ["a", "b"] * 1500})
    table["area"] = random.choice(["Dock", "Hill", "Lake"], 3000)
    audited = partial(audit, function, protected="group", features=["income", "area"])
    assert audited(data=table, favorable=True).verdict == "none_found"
    renamed = table.replace({"Dock": "Harbour"})
    for data, more in ((renamed, {}), (write_parts(tmp_path, renamed), {"block_rows": 1000})):
        result = audited(data=data, favorable=True, **more)
        assert (result.verdict, '"area"' in result.reason) == ("inconclusive", True)


def test_one_of_many_tested_values_is_renamed():
    table = pd.DataFrame({"area": ["Harbour", "B", "C", "D"] * 400})
    table["group"] = np.repeat(["a", "b"], 800)
    rule = parse_rule('area in ("Dock", "B") or area not in ("C", "D") and area == "Dock"')
    result = audit(rule, table, "group", favorable=True)
    assert (result.verdict, "No row has 1 of the 4" in result.reason) == ("inconclusive", True)

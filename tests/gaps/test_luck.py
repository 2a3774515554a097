"""A limit is put just beside a figure of the whole table. Every seed and order must fall on its side."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression

from proxylens import audit

ROWS, INPUTS = 40_000, ["a", "b", "c"]


@pytest.fixture(scope="module")
def table():
    """A twentieth are in a group that is lower in `a` and `b`."""
    random = np.random.default_rng(5)
    few = random.random(ROWS) < 0.05
    values = random.normal(size=(ROWS, 3)) - np.outer(few, [0.7, 0.6, 0])
    return pd.DataFrame(values, columns=INPUTS).assign(group=np.where(few, "few", "many"))


@pytest.fixture(scope="module")
def model(table):
    """It approves those whose inputs add up to over 0."""
    model = LogisticRegression().fit(table[INPUTS][:50], np.arange(50) % 2)
    model.coef_, model.intercept_ = np.ones((1, 3)), np.zeros(1)
    return model


def audits(model, table, **options):
    for seed in range(5):
        mixed = table.sample(frac=1, random_state=seed, ignore_index=True)
        yield audit(model, mixed, "group", favorable=1, reference="many", seed=seed, **options)


def answers(model, table, **options):
    return {
        (result.verdict, *result.findings["columns"]) for result in audits(model, table, **options)
    }


def approved(table, swapped=()):
    """Each row's chance of approval, over all donors of the swapped columns."""
    lent = np.sort(table[list(swapped)].sum(axis=1))
    rest = table[[name for name in INPUTS if name not in swapped]].sum(axis=1)
    return pd.Series(1 - np.searchsorted(lent, -rest, "right") / len(lent))


def association(table, name):
    """At the best cut, with the two groups weighted equally."""
    sides = [np.sort(values) for _, values in table.groupby("group")[name]]
    under = np.array([np.searchsorted(side, table[name], "right") / len(side) for side in sides])
    joint = entropy(np.concatenate([under, 1 - under]))
    return np.max((entropy([under.sum(0), 2 - under.sum(0)]) + np.log(2)) / joint - 1)


@pytest.mark.parametrize(("times", "found"), [(0.995, True), (1.005, False)])
def test_a_column_at_epsilon_is_judged_on_all_rows(model, table, times, found):
    (answer,) = answers(model, table, epsilon=times * association(table, "a"))
    assert (("a",) in answer) == found


@pytest.mark.parametrize(("times", "found"), [(0.98, True), (1.02, False)])
def test_a_set_at_gamma_is_judged_as_by_all_pairs(model, table, times, found):
    gains = (approved(table, ["a", "b"]) - approved(table)).groupby(table["group"]).mean()
    gamma = times * (gains["few"] - gains["many"]) / approved(table).mean()
    for result in audits(model, table, gamma=gamma):
        assert ("set" in set(result.witnesses["kind"])) == found


@pytest.mark.slow
def test_what_is_left_of_a_ratio_has_one_verdict_at_any_tau(model, table, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[accept]]\ncolumns = ["a", "c"]\nprotected = "group"\nreason = "Needed."')
    rates = approved(table, ["a", "c"]).groupby(table["group"]).mean()
    options = {"policy": policy, "epsilon": 0.9}
    taus = rates["few"] / rates["many"] + np.array([-0.01, 0, 0.01])
    verdicts = [answers(model, table, tau=tau, **options) for tau in taus]
    assert all(len(seen) == 1 for seen in verdicts)
    assert (verdicts[0], verdicts[-1]) == ({("none_found",)}, {("inconclusive",)})


class Closed:
    """A model that can only be asked."""

    feature_names_in_ = np.array(INPUTS, object)

    def predict(self, rows):
        return 1 * (rows[INPUTS].sum(axis=1).to_numpy() > 0)


@pytest.mark.parametrize(("times", "found"), [(0.98, True), (1.02, False)])
def test_a_sampled_influence_at_delta_has_one_status(table, times, found):
    table = table[:3000]
    changed = (approved(table, ["a"]) - approved(table)).abs().groupby(table["group"]).mean()
    options = {"delta": times * changed.max(), "epsilon": 0.005, "gamma": 1}
    tables = [result.candidates for result in audits(Closed(), table, **options)]
    rows = pd.concat(tables).query("kind == 'column' and expression == 'a'")
    assert rows["status"].nunique() == 1
    assert set(rows["group_influence"] >= options["delta"]) == {found}


def test_a_label_changes_no_measure_near_a_limit(table):
    table = table[:3000].assign(repaid=lambda rows: Closed().predict(rows))
    changed = (approved(table, ["a"]) - approved(table)).abs().groupby(table["group"]).mean()
    options = {"delta": changed.max(), "epsilon": 0.005, "gamma": 1}
    bare, labelled = (audit(Closed(), table, "group", label=y, **options) for y in (None, "repaid"))
    pd.testing.assert_frame_equal(bare.candidates, labelled.candidates)

"""Weights: the measures are those of the table with its rows repeated, and tests use the effective size."""

import numpy as np
import pandas as pd
import pytest
import zoo
from pinned import RULE
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score
from streaming import write_parts
from zoo import repair_at_any_cost as repair

from proxylens import InputError, audit, impact, parse_rule

KEYS = ["protected", "kind", "id", "where"]
MEASURES = ["nmi", "association", "influence", "group_influence"]
MODELS = ["rule", "logistic", "lightgbm", "network", "3 classes: lightgbm", "regression: xgboost"]


def model_of(name):
    return parse_rule(RULE) if name == "rule" else zoo.fitted(name)


def weighted(rows=700, most=4):
    """The weights go with the area, so that leaving them out changes every measure."""
    table = zoo.people(rows, seed=5)
    drawn = np.random.default_rng(1).integers(0, most, rows)
    return table.assign(w=drawn + 2 * (table["area"] == "n1"))


def repeated(table):
    return table.loc[table.index.repeat(table["w"])].reset_index(drop=True)


def side_by_side(one, other):
    both = one.candidates.merge(other.candidates, on=KEYS, suffixes=("", " other"))
    # Two splits that only a row of weight 0 tells apart are one guard once that row is gone.
    both = both[(both["kind"] != "guard") | (both["places"] == both["places other"])]
    assert len(both) >= 0.8 * len(other.candidates) > 3
    return both


@pytest.mark.parametrize("most", [4, 40])
@pytest.mark.parametrize("name", zoo.cases(MODELS, ["rule", "logistic", "lightgbm"]))
def test_measures_are_those_of_repeated_rows(name, most):
    table, model = weighted(700 if most == 4 else 300, most), model_of(name)
    options = {"favorable": 1 if name == "rule" else zoo.favorable(name)}
    found = audit(model, table, "group", weights="w", **options)
    expected = audit(model, repeated(table), "group", **options)
    both = side_by_side(found, expected)
    error = both["influence_error"] + both["influence_error other"]
    for measure in MEASURES:
        slack = 1e-9 + (3 * error if "influence" in measure else 0)
        # A network can give copies of one row values that differ in the last bit.
        slack += 1e-4 if (name, measure) == ("network", "nmi") else 0
        assert ((both[measure] - both[f"{measure} other"]).abs() <= slack).all(), measure
    ours, theirs = (one.gap.set_index("column").sort_index() for one in (found, expected))
    figures = ["share", "association"]
    sampled = both.loc[both["kind"] == "column", "influence_error other"].max()
    assert ours["carried"].tolist() == pytest.approx(
        theirs["carried"].tolist(), abs=1e-8 + 2 * sampled
    )
    assert ours[figures].to_numpy() == pytest.approx(theirs[figures].to_numpy(), abs=1e-8)
    assert ((ours["high"] - ours["low"]) >= (theirs["high"] - theirs["low"])).all()
    if expected.impact:
        assert found.impact.table["rate"].tolist() == pytest.approx(expected.impact.table["rate"])
    else:
        assert found.means["mean"].tolist() == pytest.approx(expected.means["mean"])


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_the_scale_of_the_weights_changes_no_p_value(name, whole):
    table = weighted()
    if not whole:
        table["w"] *= np.random.default_rng(0).lognormal(0, 0.5, len(table))
    one, other = (
        audit(zoo.fitted(name), table.assign(w=table["w"] * k), "group", weights="w", favorable=1)
        for k in (1, 100)
    )
    both = side_by_side(one, other)
    assert both["p_value"].between(1e-200, 0.5).any()
    assert both["p_value"].tolist() == pytest.approx(both["p_value other"].tolist(), 1e-6, 0)
    assert one.gap["low"].tolist() == pytest.approx(other.gap["low"].tolist())
    assert one.impact.table["p_value"].tolist() == pytest.approx(
        other.impact.table["p_value"], 1e-6, 0
    )


def test_weights_with_many_decimals_are_near_exact():
    table = weighted()
    table["w"] = np.random.default_rng(0).lognormal(0, 1, len(table))
    found = audit(parse_rule('1 if area == "n1" else 0'), table, "group", weights="w")
    share = np.average(table["area"] == "n1", weights=table["w"])
    assert found.candidates["influence"].tolist() == pytest.approx(
        [2 * share * (1 - share)] * 3, 1e-4
    )


def test_heavy_rows_are_no_more_evidence_than_light_ones():
    table = pd.DataFrame(
        {"g": ["a"] * 40 + ["b"] * 40, "x": [1] * 24 + [0] * 36 + [1] * 20, "w": 1000}
    )
    table.loc[60:62, "x"] = 0
    found = audit(
        parse_rule("1 if x > 0 else 0"), table, "g", weights="w", favorable=1, epsilon=0.001
    )
    expected = fisher_exact(pd.crosstab(table["g"], table["x"])).pvalue
    assert found.impact.table["p_value"].min() == pytest.approx(expected)
    assert found.verdict == "inconclusive"
    assert found.summary()["attributes"][0]["groups"][0]["rows"] == 40


@pytest.mark.slow
@pytest.mark.parametrize("name", zoo.cases(MODELS, ["lightgbm", "logistic"]))
def test_a_stream_gives_what_memory_does(name, tmp_path):
    table, options = weighted(1500), {"weights": "w", "by": "job"}
    expected = audit(model_of(name), table, "group", **options)
    found = audit(model_of(name), write_parts(tmp_path, table), "group", block_rows=400, **options)
    keys = [*KEYS, "segment"]
    both = found.candidates.fillna({"segment": ""}).merge(
        expected.candidates.fillna({"segment": ""}), on=keys
    )
    assert both["segment"].nunique() == 6
    for measure in MEASURES:
        slack = 1e-9 + 3 * (both["influence_error_x"] + both["influence_error_y"])
        assert ((both[f"{measure}_x"] - both[f"{measure}_y"]).abs() <= slack).all(), measure
    assert found.gap["carried"].tolist() == pytest.approx(
        expected.gap["carried"].tolist(), abs=1e-6
    )


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "rule"])
def test_a_repair_reports_weighted_costs(name):
    table = weighted(1500)
    fixed = repair(
        model_of(name), table, "group", label="repaid", favorable=1, weights="w", holdout=0
    )
    assert len(fixed.edits) and not len(fixed.after.findings)
    rows = repeated(table)
    inputs = rows if name == "rule" else zoo.inputs(name, rows)
    after, decided = fixed.performance.set_index("measure")["after"], fixed.model.predict(inputs)
    assert after["accuracy"] == pytest.approx((decided == rows["repaid"]).mean())
    rates = pd.Series(decided).groupby(rows["group"]).mean()
    assert fixed.rates.set_index("group")["after"].to_dict() == pytest.approx(rates.to_dict())
    if name != "rule":
        expected = roc_auc_score(rows["repaid"], fixed.model.predict_proba(inputs)[:, 1])
        assert after["auc"] == pytest.approx(expected)


def test_one_heavy_person_is_not_shown_as_many():
    table = weighted().assign(w=1, code="common")
    table.loc[0, ["w", "code"]] = 500, "only one"
    found = audit(parse_rule('0 if code == "only one" else 1'), table, "group", weights="w")
    shown = found.summary()
    assert "only one" not in str(shown)
    assert shown["candidates"] and all(row["proxy_for"] is None for row in shown["candidates"])


@pytest.mark.parametrize("bad", [-1, np.nan])
def test_a_bad_weight_names_its_column(bad):
    table = weighted().astype({"w": float})
    table.loc[3, "w"] = bad
    for call in (audit, repair):
        with pytest.raises(InputError, match=r'weights in "w".*Row 4'):
            call(parse_rule(RULE), table, "group", weights="w")
    with pytest.raises(InputError, match=r'weights in "w".*Row 4'):
        impact(table, "repaid", 1, "group", weights="w")


def test_a_group_whose_weights_are_all_0_does_not_pass_in_silence():
    table = pd.DataFrame(
        {"g": list("abc") * 400, "x": [1, 1, 0, 0, 0, 0] * 200, "w": [1, 1, 0] * 400}
    )
    found = audit(parse_rule("1 if x > 0 else 0"), table, "g", weights="w", favorable=1)
    assert (found.verdict, '"c"' in found.reason) == ("inconclusive", True)
    measured = impact(table, "x", 1, "g", weights="w")
    assert (measured.verdict, "among c" in measured.notes[0]) == ("inconclusive", True)

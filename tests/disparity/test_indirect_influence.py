import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
import zoo
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from proxylens import InputError, indirect_influence


def falls(result, key="indirect"):
    return result.table.set_index("feature")[key]


def test_the_synthetic_check():
    a = np.arange(6000)
    rows = pd.DataFrame(
        {
            "A": a,
            "B": 2 * a,
            "C": -a,
            "constant": 1,
            "random": np.random.default_rng(0).random(6000),
            "y": a >= 3000,
        }
    )
    result = indirect_influence(zoo.tree().fit(rows.drop(columns="y"), rows["y"]), rows, "y")
    assert falls(result)[["A", "B", "C"]].tolist() == pytest.approx([0.5] * 3, abs=0.03)
    assert falls(result)["constant"] == 0
    assert falls(result)["random"] < 0.03
    assert (falls(result, "direct") > 0.4).sum() == 1
    curve = result.curves.query("feature == 'A'")
    assert (curve["level"].tolist(), curve["score"].iloc[0]) == (
        pytest.approx(np.linspace(0, 1, 11)),
        1,
    )


@pytest.mark.slow
def test_adults_top_five_and_its_noise_floor(adult):
    rows = adult.drop(columns="split")
    x = rows.drop(columns="income")
    columns = make_column_transformer(
        (
            zoo.preprocessing.OneHotEncoder(handle_unknown="ignore"),
            list(x.select_dtypes(exclude="number")),
        ),
        remainder=zoo.preprocessing.StandardScaler(),
    )
    train = adult["split"] == "train"
    model = make_pipeline(columns, zoo.linear_model.LogisticRegression(max_iter=500)).fit(
        x[train], rows["income"][train]
    )
    result = indirect_influence(model, rows[~train], "income", levels=1)
    assert set(result.table["feature"][:5]) == {
        "marital_status",
        "relationship",
        "education",
        "occupation",
        "education_num",
    }
    assert result.table["noise_floor"].max() < 0.013
    paper = indirect_influence(
        model, rows[~train], "income", levels=1, bins="paper", columns=["fnlwgt", "capital_gain"]
    )
    assert paper.table["noise_floor"].max() > result.table["noise_floor"].max()


def by_area(rows):
    return np.where(rows["area"].isin(["n1", "n2"]), "yes", "no")


def test_a_function_relies_on_a_column_that_it_never_reads():
    result = indirect_influence(by_area, zoo.people()[["area", "job", "group"]])
    assert falls(result)["group"] == pytest.approx(0.4, abs=0.03)
    assert falls(result, "direct")["group"] == 0
    assert falls(result)["job"] < 0.03
    assert "relies on group through other columns alone" in " ".join(repr(result).split())


def test_a_trace_in_which_values_are_missing_is_hidden_too():
    rows = zoo.people()[["group", "worth"]]
    rows["worth"] = rows["worth"].mask(rows["group"] == "g")
    assert falls(indirect_influence(lambda x: x["worth"].isna(), rows))["group"] == pytest.approx(
        0.5, abs=0.02
    )


def test_an_obscured_number_takes_the_value_at_its_rank_within_its_bin():
    random, seen = np.random.default_rng(0), []
    table = pd.DataFrame({"hidden": random.integers(0, 3, 600)})
    table["amount"] = random.lognormal(table["hidden"])

    def model(rows):
        seen.append(rows["amount"].to_numpy())
        return rows["amount"] > 3

    indirect_influence(model, table, columns="hidden", features=["amount"], levels=2)
    by_bin = table.groupby("hidden")["amount"]
    ranks = (by_bin.rank() - 0.5) / by_bin.transform("size")
    full = np.quantile(table["amount"], ranks + 1e-9, method="inverted_cdf")
    np.testing.assert_allclose(seen[-4:-2], [(table["amount"] + full) / 2, full])


def test_metrics_and_threads():
    rows = zoo.people()
    model, x = zoo.fitted("lightgbm"), zoo.native(rows)
    one, many = (
        indirect_influence(model, rows, "repaid", metric="balanced_accuracy", levels=2, jobs=jobs)
        for jobs in (1, 3)
    )
    recalls = pd.Series(model.predict(x) == rows["repaid"]).groupby(rows["repaid"]).mean()
    assert one.baseline == pytest.approx(recalls.mean())
    pd.testing.assert_frame_equal(one.table, many.table)
    fitted = indirect_influence(
        lambda x: x["net income"] * 1.5, rows, "worth", metric=r2_score, columns=["net income"]
    )
    assert fitted.baseline == pytest.approx(r2_score(rows["worth"], rows["net income"] * 1.5))


@pytest.mark.parametrize("final", [zoo.logistic(), KNeighborsClassifier(algorithm="brute")])
def test_a_pipeline_scores_as_its_predict_does_and_is_left_unchanged(final):
    rows = zoo.people(200)
    model = zoo.encoded(final).fit(zoo.plain(rows), rows["repaid"])
    before, options = pickle.dumps(model), {"columns": ["group", "job"], "levels": 2}
    expected = indirect_influence(
        model.predict, rows, "repaid", features=zoo.INPUTS, jobs=1, **options
    )
    result = indirect_influence(model, rows, "repaid", jobs=2, **options)
    pd.testing.assert_frame_equal(result.curves, expected.curves, check_exact=True)
    pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (by_area, 'predicts "(yes|no)" and "(yes|no)", but the label'),
        (lambda x: x["worth"], "gives scores"),
        (lambda x: np.ones(len(x)), "same decision"),
        (lambda x: 1, "shape"),
        (3, "no predict"),
    ],
)
def test_what_would_read_as_no_influence_is_an_error(model, message):
    with pytest.raises(InputError, match=message):
        indirect_influence(model, zoo.people(), "repaid")


def test_the_command_takes_a_model_that_only_predicts(run, tmp_path):
    rows = zoo.people(500)
    model = zoo.encoded(KNeighborsClassifier(algorithm="brute")).fit(
        zoo.plain(rows), rows["repaid"]
    )
    skops.io.dump(model, tmp_path / "model.skops")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    result = run(
        f"influence {tmp_path}/model.skops {tmp_path}/rows.csv --label repaid --columns group,job --levels 2"
    )
    assert result.status == 0
    assert "relies on group through other columns" in result.out


def test_an_outcome_that_has_no_name_is_not_given_the_last():
    rows = pd.DataFrame({"a": np.arange(300) % 3 - 1, "y": ["no", "no", "yes"] * 100})
    with pytest.raises(InputError, match="classes names 0 to 1"):
        indirect_influence(lambda x: x["a"], rows, "y", features=["a"], classes=["no", "yes"])

"""ONNX files, compared with onnxruntime as its users would call it."""

import json

import catboost
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import zoo
from deployed import AREAS, INPUTS, QUIET, applicants, assert_audited, encoded, members
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from streaming import assert_same_audit, write_parts

from proxylens import InputError, audit, repair
from proxylens.formats import open_model
from proxylens.options import ModelOptions

FINALS = {
    "logistic": linear_model.LogisticRegression,
    "forest": lambda: ensemble.RandomForestClassifier(8, max_depth=5, random_state=0),
    "margins": linear_model.RidgeClassifier,
    "voting": lambda: ensemble.VotingClassifier(members(), voting="soft", flatten_transform=False),
}


def exported(table, final, label="repaid", **options):
    x = table[INPUTS].astype({"income": "float32", "debt": "float32", "area": object})
    model = encoded(final).fit(x, table[label])
    graph = to_onnx(model, x[:1], options={type(final): options} if options else None)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return graph, session.run(None, {name: x[[name]].to_numpy() for name in x})


def numbered(table):
    return table.assign(area=table["area"].map(AREAS.index))


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("name", zoo.cases(FINALS, ["logistic"]))
def test_an_onnx_file_is_audited_at_the_runtimes_rates(name, planted, tmp_path):
    table = applicants(planted)
    graph, (labels, _) = exported(table, FINALS[name]())
    (tmp_path / "model.bin").write_bytes(graph.SerializeToString())
    result = assert_audited(tmp_path / "model.bin", table, labels, planted)
    assert result.summary()["model"]["type"] == "ONNX model"


@pytest.mark.parametrize("zipmap", [True, False])
def test_an_onnx_models_labels_threshold_and_categories_are_its_own(zipmap):
    table = applicants(rows=500).assign(paid=lambda rows: np.where(rows["repaid"], "yes", "no"))
    graph, (_, chances) = exported(table, FINALS["logistic"](), "paid", zipmap=zipmap)
    approved = pd.DataFrame(chances).iloc[:, 1] >= 0.7
    lower = table.assign(area=table["area"].str.lower())
    assert_audited(graph, lower, approved, True, favorable="yes", threshold=0.7)
    with pytest.raises(InputError, match="not repaired"):
        repair(graph, table, "race")


@pytest.mark.parametrize("spelt", [str, str.lower])
def test_each_text_input_gets_its_own_encoders_spellings_and_gaps(spelt):
    table = applicants(rows=500)
    table["area"] = np.where(table["area"] == "Dock", "Yes", np.where(table.index % 2, "No", "nan"))
    table["owns (home)"] = np.where(table.index % 3, "yes", np.where(table.index % 2, "no", "nan"))
    x = table[["area", "owns (home)"]].astype(object)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list(x)))
    model = make_pipeline(encoder, FINALS["logistic"]())
    graph = to_onnx(model.fit(x, table["repaid"]), x[:1])
    given = table.assign(area=table["area"].map(spelt).replace("nan", None))
    assert_audited(graph, given, model.predict(x), True)


def test_an_onnx_regression_is_one_whatever_its_range():
    table = applicants(rows=400)
    graph, (output,) = exported(table, ensemble.RandomForestRegressor(3, max_depth=3))
    means = dict(audit(graph, table, "race").means[["group", "mean"]].values)
    assert means == pytest.approx(pd.Series(output[:, 0]).groupby(table["race"]).mean().to_dict())


def network(rows):
    """One unnamed input, as PyTorch exports it: for any number of rows, or for a fixed one."""
    weights = numpy_helper.from_array(np.array([[0.25], [-0.1], [1]], "float32"), "weights")
    bias = numpy_helper.from_array(np.array([-12.01], "float32"), "bias")
    nodes = [
        helper.make_node("Gemm", ["x", "weights", "bias"], ["score"]),
        helper.make_node("Sigmoid", ["score"], ["chance"]),
    ]
    x, chance = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, width])
        for name, width in (("x", 3), ("chance", 1))
    )
    graph = helper.make_graph(nodes, "network", [x], [chance], [weights, bias])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])


@pytest.mark.parametrize("rows", [None, 64])
def test_an_onnx_model_with_one_input_needs_its_columns_named(rows):
    table, model = numbered(applicants(rows=500)), network(rows)
    approved = table[INPUTS] @ [0.25, -0.1, 1] > 12.01
    with pytest.raises(InputError, match="Name all 3"):
        audit(model, table, "race")
    assert_audited(model, table, approved, True, features=INPUTS)
    helper.set_model_props(model, {"feature_names": json.dumps(INPUTS)})
    assert_audited(model, table, approved, True)


@pytest.mark.parametrize("tie", [None, "Reshape", "ReduceMean"])
def test_a_graph_for_one_row_is_given_many_only_if_that_changes_nothing(tie, monkeypatch):
    table, model = numbered(applicants(rows=300)), network(1)
    if tie:
        # For one row, either leaves the input as it is.
        model.graph.initializer.append(numpy_helper.from_array(np.array([1, 3]), "shape"))
        given, more = (["x", "shape"], {}) if tie == "Reshape" else (["x"], {"axes": [0]})
        model.graph.node[0].input[0] = "tied"
        model.graph.node.insert(0, helper.make_node(tie, given, ["tied"], **more))
    opened = open_model(model, ModelOptions(features=INPUTS))
    frame, calls, run = opened.load(table).frame, [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *x: calls.append(1) or run(*x))
    expected = expit(table[INPUTS] @ [0.25, -0.1, 1] - 12.01)
    np.testing.assert_allclose(opened.predict(frame), expected, atol=1e-5)
    assert len(calls) == (len(table) if tie else 1)


@pytest.mark.slow
def test_catboosts_onnx_export_is_audited(tmp_path):
    table = numbered(applicants())
    model = catboost.CatBoostClassifier(30, **QUIET).fit(table[INPUTS], table["repaid"])
    model.save_model(str(tmp_path / "m.onnx"), format="onnx")
    approved = model.predict(table[INPUTS])
    assert_audited(tmp_path / "m.onnx", table, approved, True, features=INPUTS)


@pytest.mark.slow
def test_an_onnx_model_gives_the_same_audit_in_blocks(tmp_path):
    table = applicants(rows=600)
    graph, _ = exported(table, FINALS["logistic"]())
    streamed = audit(
        graph, write_parts(tmp_path / "rows", table), "race", favorable=1, block_rows=250
    )
    assert_same_audit(streamed, audit(graph, table, "race", favorable=1))

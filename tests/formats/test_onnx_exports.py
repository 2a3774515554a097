"""ONNX files from real exporters, compared with the models that were exported."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import zoo
from deployed import applicants, rates_of
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from proxylens import InputError, audit
from proxylens.formats.api import open_model
from proxylens.options import ModelOptions

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXPORTS = Path(__file__).parents[1] / "releases" / "onnxmltools-1.16.0"
# Tenths have no exact float.
PEOPLE = applicants(rows=300).eval("income = income / 10").eval("debt = debt / 10")
NUMBERS = ["income", "debt"]
X, REPAID = PEOPLE[NUMBERS].to_numpy("float32"), PEOPLE["repaid"].to_numpy()
OUTCOMES = {
    "negative": 2 * REPAID - 1,
    "one and two": 2 - REPAID,
    "text": np.where(REPAID, "paid", "unpaid"),
    "truths": REPAID == 1,
    "three": np.array([5, -2, 9])[REPAID + (X[:, 0] > 5)],
}
Logistic = linear_model.LogisticRegression
CLASSIFIERS = {
    "logistic": Logistic,
    "forest": lambda: ensemble.RandomForestClassifier(10, random_state=0),
    "stack": lambda: ensemble.StackingClassifier([("inner", Logistic())], cv=2),
    "boosted": lambda: ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "calibrated": lambda: CalibratedClassifierCV(Logistic(), cv=2),
    "bagged": lambda: ensemble.BaggingClassifier(Logistic(), 2, random_state=0),
    "one against the rest": lambda: OneVsRestClassifier(Logistic()),
    "network": lambda: neural_network.MLPClassifier([3], "tanh", solver="lbfgs", random_state=0),
}


def exported(model, x=X, **options):
    return to_onnx(model, x[:1], options={id(model): options} if options else None)


def scored(graph, table=PEOPLE, features=NUMBERS, threshold=None):
    """The run that an audit starts from."""
    opened = open_model(graph, ModelOptions(features=features))
    frame = opened.load(table).frame
    program = opened.program(opened.lineage(frame))
    if threshold is not None:
        program = program.with_threshold(threshold)
    return program.settled(program.outputs(frame)).run(frame)


def decided(*arguments, **options):
    run = scored(*arguments, **options)
    return [run.outcomes[position] for position in run.decisions]


def by_hand(nodes, outputs, **constants):
    """A graph in which `chances` has two columns, and `chance` is the second of them."""
    constants |= {"weights": np.float32([[0, 2], [0, -1]]), "bias": np.float32([0, -8.05])}
    nodes = [
        ("Gemm", ["x", "weights", "bias"], "margins", {}),
        ("Softmax", ["margins"], "chances", {}),
        ("Gather", ["chances", "second"], "chance", {"axis": 1}),
        ("ArgMax", ["chances"], "position", {"axis": 1}),
        *nodes,
    ]
    graph = helper.make_graph(
        [helper.make_node(kind, given, [name], **more) for kind, given, name, more in nodes],
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 2])],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.array(v), k) for k, v in (constants | {"second": 1}).items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])


def test_telemetry_is_off_before_the_runtime_is_imported(tmp_path):
    # A stand-in takes the runtime's place, so that a failure of this test reports to nobody.
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)\nos._exit(0)"
    )
    program = (
        "import sys; from proxylens.formats.libraries.onnx import OnnxModel;"
        "OnnxModel(open(sys.argv[1], 'rb').read())"
    )
    settings = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, '.'); {program}"]
    said = subprocess.check_output(
        [*command, EXPORTS / "xgboost_two.onnx"], env=settings, cwd=tmp_path, text=True
    )
    assert said.strip() == "1"


def test_telemetry_is_switched_off_in_a_runtime_that_was_imported_already(monkeypatch):
    calls, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given: calls.append("on") or session(*given)
    )
    scored(by_hand([], ["chance"]))
    assert calls == ["off", "on"]


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("name", zoo.cases(CLASSIFIERS, ["logistic", "forest", "stack"]))
def test_a_classifier_decides_as_it_was_trained(name, outcome):
    model = CLASSIFIERS[name]().fit(X, OUTCOMES[outcome])
    for zipmap in (True, False, "columns"):
        graph = exported(model, zipmap=zipmap)
        assert decided(graph) == model.predict(X).tolist()
        if outcome == "three":
            with pytest.raises(InputError, match="needs two classes"):
                scored(graph, threshold=0.7)
            continue
        reached = model.predict_proba(X)[:, 1] >= 0.7
        assert decided(graph, threshold=0.7) == model.classes_[reached * 1].tolist()


@pytest.mark.parametrize("trees", [10, 100])
def test_a_share_of_votes_on_the_threshold_reaches_it(trees):
    model = ensemble.RandomForestClassifier(trees, random_state=0).fit(X, REPAID)
    graph, chances = exported(model), model.predict_proba(X)[:, 1]
    for threshold in (0.1, 0.7, 0.9):
        assert (chances == threshold).any()
        assert decided(graph, threshold=threshold) == (chances >= threshold).tolist()


def test_a_threshold_cuts_the_chance_of_a_class_that_nobody_gets():
    late = (np.arange(len(X)) % np.where(X[:, 1] > 2, 4, 20) == 0) * 1
    model = CLASSIFIERS["calibrated"]().fit(X, late)
    assert not model.predict(X).any()
    graph = exported(model, zipmap=False)
    result = audit(graph, PEOPLE, "race", features=NUMBERS, favorable=0, threshold=0.15)
    approved = pd.Series(model.predict_proba(X)[:, 1] < 0.15)
    assert rates_of(result) == pytest.approx(approved.groupby(PEOPLE["race"]).mean().to_dict())


@pytest.mark.filterwarnings("ignore:Attribute `prob")
@pytest.mark.parametrize("kind", [svm.SVC, svm.LinearSVC, Logistic])
def test_a_margin_rises_with_the_second_class(kind):
    model = kind().fit(X, OUTCOMES["negative"])
    run = scored(exported(model, raw_scores=True))
    assert run.scores == pytest.approx(model.decision_function(X), abs=1e-3)


@pytest.mark.parametrize("kind", [svm.LinearSVC, linear_model.RidgeClassifier])
def test_a_model_that_was_trained_without_probabilities_takes_no_threshold(kind):
    with pytest.raises(InputError, match="gives none"):
        scored(exported(kind().fit(X, REPAID)), threshold=0.7)


@pytest.mark.parametrize("kept", [[1], [1, 0]])
@pytest.mark.parametrize("zipmap", [True, False])
def test_probabilities_that_come_first_keep_their_classes(zipmap, kept):
    model = CLASSIFIERS["forest"]().fit(X, OUTCOMES["one and two"])
    graph = exported(model, zipmap=zipmap)
    outputs = [graph.graph.output[position] for position in kept]
    del graph.graph.output[:]
    graph.graph.output.extend(outputs)
    assert decided(graph) == model.predict(X).tolist()
    assert decided(graph, threshold=0.7) == (1 + (model.predict_proba(X)[:, 1] >= 0.7)).tolist()


def test_a_networks_label_has_the_classes_of_its_scores():
    chances = 1 / (1 + np.exp(8.05 - X @ [2, -1]))
    assert decided(by_hand([], ["position", "chances"]), threshold=0.7) == list(chances >= 0.7)
    named = by_hand([("Gather", ["names", "position"], "y", {})], ["y", "chances"], names=[7, 3])
    assert decided(named, threshold=0.7) == np.where(chances >= 0.7, 3, 7).tolist()


ABOVE = ("Greater", ["chance", "half"], "above", {})
LABELS = {
    "position": [("Identity", ["position"], "y", {})],
    "shifted": [("Add", ["position", "second"], "y", {})],
    "compared": [ABOVE, ("Cast", ["above"], "y", {"to": TensorProto.FLOAT})],
    "chosen": [ABOVE, ("Where", ["above", "second", "other"], "y", {})],
}


@pytest.mark.parametrize("name", LABELS)
def test_a_threshold_never_cuts_a_label(name):
    graph = by_hand(LABELS[name], ["y"], half=np.float32(0.5), other=-1)
    assert len(set(decided(graph))) == 2
    with pytest.raises(InputError, match="gives only decisions"):
        scored(graph, threshold=0.7)


def test_a_threshold_cuts_the_probabilities_beside_a_label_of_unknown_making():
    graph = by_hand([("Round", ["chance"], "y", {})], ["y", "chances"])
    assert decided(graph, threshold=0.7) == list(np.log(0.7 / 0.3) <= X @ [2, -1] - 8.05)


def test_a_threshold_on_two_numbers_that_could_be_labels_is_noted():
    graph = by_hand([("Round", ["chance"], "y", {})], ["y"])
    result = audit(graph, PEOPLE, "race", features=NUMBERS, favorable=1, threshold=0.7)
    assert any("threshold was compared with these" in note for note in result.notes)


def test_a_threshold_cuts_whole_points():
    nodes = [
        ("Greater", ["x", "edges"], "bins", {}),
        ("Cast", ["bins"], "ones", {"to": TensorProto.INT64}),
        ("MatMul", ["ones", "points"], "y", {}),
    ]
    graph = by_hand(nodes, ["y"], edges=np.float32([5, 2]), points=[30, -20])
    assert decided(graph, threshold=10) == (X[:, 0] > 5).tolist()


@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingRegressor(n_estimators=5),
        neural_network.MLPRegressor(hidden_layer_sizes=[3], solver="lbfgs", random_state=0),
    ],
)
def test_a_regression_between_0_and_1_gives_amounts(model):
    run = scored(exported(model.fit(X, 0.4 + REPAID / 5)))
    assert run.outcomes == ()
    assert run.decisions == pytest.approx(model.predict(X), abs=1e-5)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_each_type_of_column_reaches_the_model_as_in_training(encoder, as_file, tmp_path):
    row = PEOPLE.index
    x = pd.DataFrame(
        {
            "income": PEOPLE["income"].mask(row % 7 == 0),
            "debt": PEOPLE["debt"].mask(row % 5 == 0, -1),
            "30d late": row % 4,
            "age 65+": row % 3 == 0,
            "branch": row % 3 * 10 - 10,
            "area": PEOPLE["area"].astype(object),
            "1st.code": np.array(["01", "1", "2.0", "True"], object)[row % 11 % 4],
        }
    ).astype({"1st.code": object})
    steps = make_column_transformer(
        (SimpleImputer(), ["income"]),
        (SimpleImputer(missing_values=-1.0), ["debt"]),
        (encoder(), ["branch"]),
        (encoder(), ["area", "1st.code"]),
        ("passthrough", ["30d late"]),
        ("passthrough", ["age 65+"]),
        sparse_threshold=0,
    )
    model = make_pipeline(steps, ensemble.RandomForestClassifier(5, random_state=0)).fit(x, REPAID)
    graph = to_onnx(model, x.astype({"income": "float32", "debt": "float32"})[:1])
    x.to_csv(tmp_path / "rows.csv", index=False)
    assert decided(graph, tmp_path / "rows.csv" if as_file else x, None) == list(model.predict(x))


@pytest.mark.parametrize("name", sorted(path.stem for path in EXPORTS.glob("*.onnx")))
def test_a_boosters_export_decides_as_it_was_trained(name):
    trained = pd.read_csv(EXPORTS / "predictions.csv")
    given = EXPORTS / f"{name}.onnx", EXPORTS / "predictions.csv", ["income", "debt", "dock"]
    if "amounts" in name:
        assert scored(*given).decisions == pytest.approx(trained[name], abs=1e-4)
        return
    assert decided(*given) == trained[name].tolist()
    if f"{name}_chance" in trained:
        reached = trained[f"{name}_chance"] >= 0.7
        assert decided(*given, threshold=0.7) == np.unique(trained[name])[reached * 1].tolist()

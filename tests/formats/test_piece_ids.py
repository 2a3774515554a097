"""Policy files store piece ids, so a model keeps the ids that release 0.4.0, as installed, gave it."""

from pathlib import Path

import pandas as pd
import pytest
import sklearn
from sklearn.neighbors import KNeighborsClassifier

from proxylens import audit
from proxylens.formats.libraries.onnx import OnnxModel

RELEASES = Path(__file__).parents[1] / "releases"
PEOPLE = pd.read_csv(RELEASES / "people.csv")
ONNX = RELEASES / "onnxmltools-1.16.0" / "xgboost_two.onnx"
PMML = RELEASES / "sklearn2pmml-0.133.1"


def ids_of(model, rows, kind="model", **options):
    pieces = audit(model, rows, "group", **options).candidates
    return sorted(set(pieces["id"][pieces["kind"] == kind]))


def onnx_ids(model):
    rows = PEOPLE.assign(dock=PEOPLE["area"] == 1).astype({"dock": int})
    return ids_of(model, rows, features=["income", "debt", "dock"], favorable=1)


def test_an_onnx_model_keeps_its_id():
    assert onnx_ids(ONNX) == ["a08fae31ea20b106"]


def test_a_new_attribute_of_a_scorer_leaves_the_id_alone():
    model = OnnxModel(ONNX.read_bytes())
    model.added_later = 1
    assert onnx_ids(model) == ["a08fae31ea20b106"]


@pytest.mark.slow
def test_a_pmml_model_keeps_its_id():
    pytest.importorskip("pypmml")
    assert ids_of(PMML / "logistic_unseen.pmml", PMML / "rows.csv", favorable=1) == [
        "95bbaecaea913cfb"
    ]


@pytest.mark.skipif(
    sklearn.__version__ != "1.9.1", reason="An estimator's state holds its version."
)
def test_a_model_that_is_audited_by_its_columns_keeps_its_id():
    model = KNeighborsClassifier(algorithm="brute").fit(
        PEOPLE[["income", "debt"]], PEOPLE["repaid"]
    )
    assert ids_of(model, PEOPLE, favorable=1) == ["6c665ec24f1dc99f"]


def test_a_table_of_points_keeps_its_ids():
    card = RELEASES / "scorecardpy-0.1.9.7" / "card.csv"
    assert ids_of(card, PEOPLE, threshold=500, favorable=1) == ["3e220594c74d15a3"]
    assert ids_of(card, PEOPLE, "term", threshold=500, favorable=1) == [
        "31b266f315a80875",
        "94a37d8b3d7e28ce",
        "97ad60be5d5bff9d",
    ]

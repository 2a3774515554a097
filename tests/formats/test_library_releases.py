"""Files that other releases of the libraries wrote decide as they did there.

Each test starts from a file and a CSV. What is expected was recorded by `releases/make.py`.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost as xgb
import zoo
from sklearn.linear_model import LogisticRegression, SGDClassifier

from proxylens import InputError, audit, repair, to_program
from proxylens.formats.libraries.xgboost import ubjson
from proxylens.formats.libraries.xgboost.document import forest_of
from proxylens.formats.storage import to_bytes

RELEASES = Path(__file__).parents[1] / "releases"
PEOPLE = RELEASES / "people.csv"
XGBOOST = sorted(
    folder.name for folder in RELEASES.glob("xgboost-*") if (folder / "dart.json").exists()
)
WITHOUT_CATEGORIES = [name for name in XGBOOST if name < "xgboost-3.1"]
CATEGORIES = {"area": ["1", "2", "3"], "job": ["clerk", "cook", "nurse"]}
ANSWERS = {"categories": {"categories": CATEGORIES}, "missing": {"missing": [-1]}}


def recorded(path):
    return pd.read_csv(path.with_name("predictions.csv"))[path.name].to_numpy()


def assert_as_recorded(path, data=PEOPLE, like=None, rows=None, **options):
    """Decisions at several cut-offs, so that the probabilities are compared too."""
    program, chances = to_program(path, data, **options), recorded(like or path)
    rows = (pd.read_csv(PEOPLE) if rows is None else rows)[: len(chances)]
    for threshold in (0.31, 0.5003, 0.73):
        assert (program.with_threshold(threshold).predict(rows) == (chances > threshold)).all()


@pytest.mark.parametrize("release", XGBOOST)
@pytest.mark.parametrize(
    "name", ["categories.json", "categories.ubj", "dart.json", "stopped.json", "missing.json"]
)
def test_an_xgboost_file_decides_as_its_release_did(release, name):
    path = RELEASES / release / name
    assert_as_recorded(path, **ANSWERS.get(path.stem, {}))


@pytest.mark.parametrize("release", WITHOUT_CATEGORIES)
def test_categories_that_a_file_lacks_come_from_a_typed_table_or_are_asked_for(release):
    path, table = RELEASES / release / "categories.json", pd.read_csv(PEOPLE)
    with pytest.raises(InputError, match=r'"area".*--categories'):
        audit(path, PEOPLE, "group")
    typed = table.astype({"area": "category", "job": "category"})
    assert_as_recorded(path, typed)
    assert "in their order" in " ".join(audit(path, typed, "group").notes)
    with pytest.raises(InputError, match=r"at least \d of them, and 1 are given"):
        to_program(path, PEOPLE, categories={"area": [1], "job": ["cook"]})


def test_categories_are_settled_before_a_table_is_streamed(tmp_path):
    path = RELEASES / "xgboost-2.1.4" / "categories.json"
    pd.read_csv(PEOPLE).astype({"job": "category"}).to_parquet(tmp_path / "rows.parquet")
    options = {"categories": {"area": [1, 2, 3]}, "block_rows": 100}
    result = audit(path, tmp_path / "rows.parquet", "group", **options)
    assert result.summary()["outcomes"][1]["rows"] == (recorded(path) > 0.5).sum()


@pytest.mark.parametrize("release", XGBOOST)
def test_a_stand_in_for_missing_is_asked_about_unless_the_file_has_it(release):
    path = RELEASES / release / "missing.json"
    if release == "xgboost-1.7.6":
        assert_as_recorded(path)
        return
    with pytest.raises(InputError, match=r'"debt" holds -1.*--missing -1'):
        to_program(path, PEOPLE)
    as_number = to_program(path, PEOPLE, missing=[]).predict(pd.read_csv(PEOPLE))
    assert (as_number != (recorded(path) > 0.5)).any()


@pytest.mark.parametrize("release", XGBOOST)
def test_an_older_xgboost_pickle_is_read_and_a_newer_one_refused(release):
    path, version = RELEASES / release / "dart.pkl", release.partition("-")[2]
    if version[:3] > xgb.__version__[:3]:
        with pytest.raises(InputError, match=f"{version}.*{xgb.__version__}"):
            to_program(path, PEOPLE, trust_pickle=True)
    else:
        assert_as_recorded(path, trust_pickle=True)


def test_a_newer_file_with_an_unknown_field_is_refused_with_both_versions(tmp_path):
    document = json.loads((RELEASES / "xgboost-3.4.1" / "dart.json").read_text())
    document["version"], forest_of(document)["trees"][1]["leaf_scale"] = [9, 0, 0], 2.0
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"9.0.0.*{xgb.__version__}.*leaf_scale"):
        to_program(tmp_path / "model.json", PEOPLE)


def without_trees(document):
    forest = forest_of(document)
    # A repair drops the rounds after the best, and so the mark of that one.
    for name in ("best_iteration", "best_ntree_limit"):
        document["learner"]["attributes"].pop(name, None)
    forest["trees"] = [sorted(tree) for tree in forest["trees"]]
    return document


@pytest.mark.parametrize("release", XGBOOST)
@pytest.mark.parametrize("name", ["categories.ubj", "dart.json"])
def test_a_repaired_file_differs_from_its_original_only_in_the_trees(release, name, tmp_path):
    path, fixed = RELEASES / release / name, tmp_path / name
    options = ANSWERS.get(path.stem, {})
    repair(path, PEOPLE, "group", **options).save(fixed)
    loads = json.loads if path.suffix == ".json" else ubjson.loads
    assert without_trees(loads(fixed.read_bytes())) == without_trees(loads(path.read_bytes()))
    assert audit(fixed, PEOPLE, "group", **options).witnesses.empty


EARLY = sorted(str(path.relative_to(RELEASES)) for path in RELEASES.glob("*/plain.*"))
# XGBoost 1.2 keeps no names.
UNNAMED = {"xgboost-1.2.1/plain.json": {"features": ["income", "debt", "area"]}}


@pytest.mark.parametrize("name", EARLY)
def test_an_early_file_decides_as_its_release_did_and_is_repaired_in_its_layout(name, tmp_path):
    path, options = RELEASES / name, {"missing": [-1]} | UNNAMED.get(name, {})
    assert_as_recorded(path, rows=pd.read_csv(PEOPLE).replace({"debt": {-1: np.nan}}), **options)
    repair(path, PEOPLE, "group", **options).save(fixed := tmp_path / path.name)
    assert audit(fixed, PEOPLE, "group", **options).witnesses.empty
    if path.suffix == ".json":
        assert without_trees(json.loads(fixed.read_text())) == without_trees(
            json.loads(path.read_text())
        )
    else:
        keys = [
            set(re.findall(r"^\w+=(?=\S+ )|^version=.*", one.read_text(), re.M))
            for one in (fixed, path)
        ]
        assert keys[0] <= keys[1]


def test_lightgbms_category_lists_go_to_their_own_columns():
    assert_as_recorded(RELEASES / "lightgbm-3.3.5" / "ordered.txt")


@pytest.mark.parametrize("kept", ["", "pandas_cat"])
def test_a_lightgbm_file_without_its_last_line_needs_its_categories(kept, tmp_path):
    whole, cut = RELEASES / "lightgbm-3.3.5" / "ordered.txt", tmp_path / "cut.txt"
    cut.write_text(whole.read_text().partition("pandas_categorical")[0] + kept)
    with pytest.raises(InputError, match=r"last line.*--categories"):
        to_program(cut, PEOPLE)
    given = {"job": CATEGORIES["job"], "band": ["10", "20", "30"]}
    assert_as_recorded(cut, like=whole, categories=given)


REFUSED = {
    *(f"sklearn-1.5.2/{name}" for name in ("adaboost", "boosting", "histogram")),
    *(f"sklearn-1.5.2/regression_{name}" for name in ("boosting", "histogram", "poisson")),
    *(f"sklearn-{version}/columns" for version in ("1.5.2", "1.6.1")),
    *(f"sklearn-{version}/imputed" for version in ("1.5.2", "1.6.1", "1.7.2")),
}
# It stores trees in another way, and gives its calibrators other figures.
CHANGED_IN_1_10 = {
    *(
        "tree",
        "forest",
        "extra",
        "boosting",
        "adaboost",
        "regression_boosting",
        "regression_forest",
    ),
    *("sigmoid", "isotonic"),
}


@pytest.mark.parametrize(
    "name",
    sorted(f"{path.parent.name}/{path.stem}" for path in RELEASES.glob("sklearn-*/*.joblib")),
)
def test_a_scikit_learn_file_decides_as_its_release_did_or_is_refused(name):
    path = RELEASES / f"{name}.joblib"
    version = path.parent.name.partition("-")[2]
    if name in REFUSED or (path.stem in CHANGED_IN_1_10 and not zoo.is_before(sklearn, "1.10")):
        with pytest.raises(InputError, match=f"{version}.*{sklearn.__version__}"):
            to_program(path, PEOPLE, trust_pickle=True)
    elif path.stem.startswith(("svm", "regression")):
        decided = to_program(path, PEOPLE, trust_pickle=True).predict(pd.read_csv(PEOPLE))
        np.testing.assert_allclose(decided[:50], recorded(path), rtol=1e-4)
    else:
        assert_as_recorded(path, trust_pickle=True)


@pytest.mark.parametrize(
    ("model", "version"), [(SGDClassifier(), "1.6.1"), (LogisticRegression(), "9.0.0")]
)
@pytest.mark.parametrize("suffix", [".skops", ".pkl"])
def test_an_unchecked_class_or_version_is_refused(model, version, suffix, tmp_path, monkeypatch):
    table, path = pd.read_csv(PEOPLE), tmp_path / f"model{suffix}"
    model.fit(table[["income"]], table["repaid"])
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", version)
        path.write_bytes(to_bytes(model, suffix))
    with pytest.raises(InputError, match=f"{version}.*{sklearn.__version__}"):
        to_program(path, PEOPLE, trust_pickle=True)


def test_a_note_names_both_versions_of_scikit_learn():
    path = RELEASES / "sklearn-1.6.1" / "logistic.joblib"
    result = audit(path, PEOPLE, "group", trust_pickle=True)
    assert f"scikit-learn 1.6.1, and version {sklearn.__version__}" in " ".join(result.notes)

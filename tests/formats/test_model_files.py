"""A file's kind is told from its content, and one that cannot be audited is named for what it is."""

import gzip
import io
import json
import pickle
import re
import zipfile
from functools import cache
from pathlib import Path

import catboost
import joblib
import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
import zoo
from deployed import applicants
from scipy import stats
from sklearn import (
    ensemble,
    feature_selection,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    svm,
)
from sklearn.pipeline import make_pipeline

from proxylens import InputError, audit, to_program
from proxylens.formats.libraries.catboost import dumped
from proxylens.formats.storage import load_model, to_bytes
from proxylens.options import ModelOptions

TABLE = applicants(rows=400).assign(area=lambda rows: (rows["area"] == "Dock") * 1)
X, Y = TABLE[["income", "area"]], TABLE["repaid"]


@cache
def fitted(library):
    return {
        "lightgbm": lgb.LGBMClassifier(n_estimators=5, learning_rate=0.5, verbose=-1),
        "xgboost": xgb.XGBClassifier(n_estimators=5, max_depth=2),
        "catboost": catboost.CatBoostClassifier(5, 0.5, 2, verbose=0, allow_writing_files=False),
        "sklearn": linear_model.LogisticRegression(),
    }[library].fit(X, Y)


STORED = [
    ("lightgbm", ".txt"),
    ("xgboost", ".json"),
    ("xgboost", ".ubj"),
    ("catboost", ".cbm"),
    ("catboost", ".json"),
    ("sklearn", ".skops"),
    ("sklearn", ".pkl"),
]


@pytest.mark.parametrize(("library", "suffix"), STORED)
def test_a_files_name_does_not_matter(library, suffix, tmp_path):
    content = to_bytes(fitted(library), suffix)
    for name in ("m.model", "m.bst", "m.bin", "m", "m.txt", "m.json", "m.rule", "m.onnx"):
        (path := tmp_path / name).write_bytes(content)
        decided = to_program(path, TABLE, trust_pickle=True).predict(TABLE)
        assert (decided == fitted(library).predict(X)).all()


def test_a_rule_and_a_compressed_pickle_are_known_under_any_name(tmp_path):
    (tmp_path / "rule.txt").write_text("1 if income > 50 else 0")
    assert (to_program(tmp_path / "rule.txt", TABLE).predict(TABLE) == (X["income"] > 50)).all()
    joblib.dump(fitted("sklearn"), tmp_path / "model.skops", compress=3)
    with pytest.raises(InputError, match="is a pickle"):
        to_program(tmp_path / "model.skops", TABLE)


def test_a_repair_is_written_as_its_original_was_under_the_same_ending(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.model").write_bytes(to_bytes(fitted("xgboost"), ".json"))
    TABLE.to_csv("rows.csv", index=False)
    assert run("repair old.model rows.csv --protected race --output new.model").status == 0
    assert "learner" in json.loads(Path("new.model").read_text())


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "0")
    return file.getvalue()


def xgboost():
    return fitted("xgboost").get_booster()


FOREIGN = {
    "XGBoost's old binary.*save_model": lambda: (
        Path(__file__).parents[1] / "releases" / "xgboost-1.6.2" / "binary.model"
    ).read_bytes(),
    "dump of XGBoost": lambda: "booster[0]:\n" + xgboost().get_dump()[0],
    "dump of XGBoost's": lambda: f"[\n{xgboost().get_dump(dump_format='json')[0]}]",
    "dump of XGBoost's trees": lambda: xgboost().trees_to_dataframe().to_csv(),
    "XGBoost's settings": lambda: xgboost().save_config(),
    "snapshot of XGBoost": lambda: bytes(xgboost().__getstate__()["handle"]),
    "dump of LightGBM": lambda: json.dumps(fitted("lightgbm").booster_.dump_model()),
    "dump of LightGBM's": lambda: fitted("lightgbm").booster_.trees_to_dataframe().to_csv(),
    "CatBoost model as source": lambda: dumped(fitted("catboost"), "python"),
    "CatBoost model as source code": lambda: dumped(fitted("catboost"), "cpp"),
    "PyTorch.*ONNX": lambda: zipped("model/data.pkl", "model/version"),
    "Keras": lambda: zipped("metadata.json", "config.json", "model.weights.h5"),
    "H2O.*PMML": lambda: zipped("model.ini"),
    "zip archive": lambda: zipped("model.txt"),
    "R object.*PMML": lambda: gzip.compress(b"X\n\0\0\0\3\0\4\3\1"),
    "compressed": lambda: gzip.compress(to_bytes(fitted("lightgbm"), ".txt")),
    "a table, but not one of points": lambda: TABLE.to_csv(),
    "Parquet table": lambda: TABLE.to_parquet(),
    "Git LFS": lambda: "version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "web page": lambda: "<!DOCTYPE html>\n<title>Sign in</title>",
    "empty": lambda: "",
    "unknown kind": lambda: '{"weights": [1, 2]}',
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_file_that_cannot_be_audited_is_named_and_not_called_damaged(kind, tmp_path):
    content = FOREIGN[kind]()
    for name in ("m.model", "m.json", "m.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(InputError, match=kind) as error:
            audit(tmp_path / name, TABLE, "race")
        assert "damaged" not in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(("library", "suffix"), STORED)
def test_a_file_that_is_cut_short_is_called_so(library, suffix, tmp_path):
    content = to_bytes(fitted(library), suffix)
    (path := tmp_path / f"m{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"truncated|last lines are missing"):
        audit(path, TABLE, "race", trust_pickle=True)


def searched(**options):
    settings = {"param_distributions": {"alpha": [1, 2]}, "n_iter": 2, "cv": 2} | options
    return model_selection.RandomizedSearchCV(linear_model.Ridge(), **settings)


ARCHIVED = {
    "tweedie": lambda: linear_model.TweedieRegressor(power=1.5),
    "tweedie, identity": lambda: linear_model.TweedieRegressor(power=0),
    "splines": lambda: make_pipeline(preprocessing.SplineTransformer(), linear_model.Ridge()),
    "selection": lambda: make_pipeline(
        feature_selection.SelectKBest(feature_selection.f_regression, k=2), linear_model.Ridge()
    ),
    "group folds": lambda: searched(cv=model_selection.GroupKFold(2)),
    "one group out": lambda: searched(cv=model_selection.LeaveOneGroupOut()),
    "scorer": lambda: searched(scoring=metrics.make_scorer(metrics.mean_absolute_error)),
    "scorers": lambda: searched(scoring=["r2", "neg_root_mean_squared_error"], refit="r2"),
    "distribution": lambda: searched(param_distributions={"alpha": stats.loguniform(0.1, 9)}),
}


@pytest.mark.parametrize("name", ARCHIVED)
def test_an_archive_of_ordinary_parts_is_trusted(name, tmp_path):
    groups = {"groups": TABLE.index % 3} if "group" in name else {}
    model = ARCHIVED[name]().fit(X, Y, **groups)
    skops.io.dump(model, tmp_path / "m.skops")
    zoo.assert_same(to_program(tmp_path / "m.skops", TABLE).predict(TABLE), model.predict(X))


def loaded(content, folder):
    (folder / "m.skops").write_bytes(content)
    return load_model(folder / "m.skops", ModelOptions()).model


def with_root(field, value):
    return lambda model: model._predictors[0][0].nodes[field].put(0, value)


def changed(name, change):
    return lambda model: setattr(model, name, change(getattr(model, name)))


def histogram():
    return ensemble.HistGradientBoostingClassifier(max_iter=2, categorical_features=[1])


DAMAGED = {
    "a node past the end": (histogram, with_root("left", 10**9)),
    "a loop": (histogram, with_root("right", 0)),
    "an input past the end": (histogram, with_root("feature_idx", 2)),
    "an input under 0": (histogram, with_root("feature_idx", -1)),
    "a number as a category": (histogram, with_root("is_categorical", 1)),
    "few weights": (svm.SVC, changed("_dual_coef_", lambda weights: weights[:, :3])),
    "many positions": (svm.SVC, changed("support_", lambda rows: np.tile(rows, 9))),
    "narrow vectors": (svm.NuSVC, changed("support_vectors_", lambda vectors: vectors[:, :1])),
    "a count under 0": (svm.SVC, changed("_n_support", lambda counts: np.add(counts, [999, -999]))),
    "no intercept": (svm.SVC, changed("_intercept_", lambda intercept: intercept[:0])),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_arrays_are_refused_inside_another_model(name, tmp_path):
    member, damage = DAMAGED[name]
    vote = ensemble.VotingClassifier([("member", member())])
    model = make_pipeline(vote).fit(X, Y)
    assert (loaded(skops.io.dumps(model), tmp_path).predict(X) == model.predict(X)).all()
    damage(vote.estimators_[0])
    with pytest.raises(InputError, match="model is damaged"):
        loaded(skops.io.dumps(model), tmp_path)


@pytest.mark.parametrize("kind", [svm.SVC, svm.SVR, svm.OneClassSVM])
def test_a_sound_support_vector_machine_is_loaded(kind, tmp_path):
    x = X.to_numpy()
    model = kind().fit(x, Y + X["area"])
    assert (loaded(skops.io.dumps(model), tmp_path).predict(x) == model.predict(x)).all()


@pytest.mark.parametrize("spelling", [r"\nTree=", r"\u000aTree=", r"\n\u0054ree="])
def test_a_damaged_lightgbm_is_refused_however_its_text_is_spelt(spelling, tmp_path):
    def respelt(node):
        if isinstance(text := node.get("content"), str):
            text = re.sub(r"left_child=-?\d", lambda found: found[0][:-1] + "9", text, count=1)
            node["content"] = text.replace(r"\nTree=", spelling)
        return node

    model = lgb.LGBMClassifier(n_estimators=2, num_leaves=3, verbose=-1).fit(X, Y)
    copied = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(skops.io.dumps(model))) as archive,
        zipfile.ZipFile(copied, "w") as copy,
    ):
        schema = json.dumps(json.loads(archive.read("schema.json"), object_hook=respelt))
        for name in archive.namelist():
            copy.writestr(name, schema if name == "schema.json" else archive.read(name))
    with pytest.raises(InputError, match="damaged"):
        loaded(copied.getvalue(), tmp_path)


def test_the_code_that_a_stored_distribution_holds_is_never_run(tmp_path):
    model, marker = ARCHIVED["distribution"]().fit(X, Y), tmp_path / "ran"
    generator = model.param_distributions["alpha"].dist
    generator._parse_arg_template += f"\nopen({str(marker)!r}, 'w').close()\n"
    skops.io.dump(model, tmp_path / "m.skops")
    assert "were not loaded" in " ".join(audit(tmp_path / "m.skops", TABLE, "race").notes)
    assert not marker.exists()
    pickle.loads(pickle.dumps(generator))
    assert marker.exists()

"""A price of two models, compared with their libraries' predictions multiplied."""

import hashlib
import io
import json
import math
from functools import cache

import catboost
import lightgbm
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from motor import INPUTS, PRICED, TARIFF, book, by_hand, means_by_sex, means_in
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from streaming import assert_same_audit, write_parts

from proxylens import InputError, alternatives, audit, repair

BOOK = book(2500).astype({"occupation": "category", "area": "category"})
CLAIMED = BOOK[BOOK["claims"] > 0]
SMALL = {"n_estimators": 8, "learning_rate": 0.3, "max_depth": 2}


def glm(estimator):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["occupation", "area"]), (StandardScaler(), ["age", "mileage"])
    )
    return make_pipeline(encoder.set_params(sparse_threshold=1), estimator)


MAKERS = {
    "lightgbm poisson": lambda: lightgbm.LGBMRegressor(objective="poisson", verbose=-1, **SMALL),
    "lightgbm gamma": lambda: lightgbm.LGBMRegressor(objective="gamma", verbose=-1, **SMALL),
    "lightgbm plain": lambda: lightgbm.LGBMRegressor(verbose=-1, **SMALL),
    "xgboost gamma": lambda: xgboost.XGBRegressor(
        objective="reg:gamma", enable_categorical=True, max_cat_to_onehot=1, **SMALL
    ),
    "histogram gamma": lambda: HistGradientBoostingRegressor(loss="gamma", max_iter=8, max_depth=2),
    "catboost poisson": lambda: catboost.CatBoostRegressor(
        loss_function="Poisson",
        cat_features=["occupation", "area"],
        one_hot_max_size=5,
        verbose=0,
        allow_writing_files=False,
        **SMALL,
    ),
    "glm poisson": lambda: glm(PoissonRegressor(alpha=1e-4)),
    "glm gamma": lambda: glm(GammaRegressor(alpha=1e-4)),
}


@cache
def fitted(name):
    """A Poisson model is one of frequency, and any other one of severity."""
    if name == "table":
        return pd.read_csv(io.StringIO(TARIFF.replace("area,", "Area,")))
    if name.endswith("poisson"):
        return MAKERS[name]().fit(BOOK[INPUTS], BOOK["claims"] / BOOK["years"])
    return MAKERS[name]().fit(CLAIMED[INPUTS], CLAIMED["amount"] / CLAIMED["claims"])


def predicted(model):
    if isinstance(model, pd.DataFrame):
        return by_hand(model.to_csv(index=False).replace("Area,", "area,"), BOOK)
    return model.predict(BOOK[INPUTS])


def expected_means(first, second):
    return pytest.approx(means_by_sex(BOOK, predicted(first) * predicted(second)), rel=1e-5)


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(("lightgbm poisson", "xgboost gamma"), marks=pytest.mark.slow),
        ("glm poisson", "table"),
        pytest.param(("lightgbm poisson", "histogram gamma"), marks=pytest.mark.slow),
        pytest.param(("catboost poisson", "lightgbm gamma"), marks=pytest.mark.slow),
        pytest.param(("glm poisson", "glm gamma"), marks=pytest.mark.slow),
    ],
    ids=" x ".join,
)
def test_a_pair_is_searched_inside_and_repaired(names):
    first, second = map(fitted, names)
    fixed = repair(first, BOOK, "sex", times=second, label="amount", max_loss=1, **PRICED)
    assert {name for found in fixed.before.findings["columns"] for name in found} == {"occupation"}
    assert "by_columns" not in fixed.before.summary()["model"]
    assert means_in(fixed.before) == expected_means(first, second)
    assert means_in(fixed.after) == expected_means(*fixed.model)
    assert list(map(type, fixed.model)) == [type(first), type(second)]
    assert fixed.verdict == "none_found"
    assert predicted(fixed.model[0]).mean() == pytest.approx(predicted(first).mean(), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("second", ["table", "lightgbm plain"])
def test_any_other_pair_is_audited_by_its_columns(second):
    first, second = fitted("lightgbm poisson"), fitted(second)
    found = audit(first, BOOK, "sex", times=second, **PRICED)
    assert found.findings["columns"].map(tuple).tolist() == [("occupation",)]
    assert means_in(found) == expected_means(first, second)
    with pytest.raises(InputError, match="only if both have a log link"):
        repair(first, BOOK, "sex", times=second, **PRICED)


@pytest.mark.slow
def test_a_streamed_book_gives_the_same_audit(tmp_path):
    first, options = fitted("lightgbm poisson"), {"times": fitted("xgboost gamma"), **PRICED}
    streamed = audit(first, write_parts(tmp_path, BOOK), "sex", block_rows=1000, **options)
    assert_same_audit(audit(first, BOOK, "sex", **options), streamed)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted("lightgbm poisson").booster_.save_model("frequency.txt")
    fitted("xgboost gamma").save_model("severity.json")
    BOOK.to_csv("book.csv", index=False)
    return "frequency.txt book.csv --times severity.json --protected sex --favorable low --exposure years"


def loaded(frequency, severity):
    second = xgboost.XGBRegressor(enable_categorical=True)
    second.load_model(severity)
    return lightgbm.Booster(model_file=frequency), second


def test_both_files_are_written_and_recorded(files, run, tmp_path):
    done = run(f"repair {files} --output f.txt --times-output s.json --json r.json --html r.html")
    assert done.status == 0 and "Wrote f.txt and s.json" in done.out
    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    means = {row["group"]: row["mean"] for row in report["after"]["means"]}
    assert means == expected_means(*loaded("f.txt", "s.json"))
    model = report["before"]["model"]
    for entry in (model, model["times"], report["written"], report["written_times"]):
        assert (
            entry["sha256"] == hashlib.sha256((tmp_path / entry["file"]).read_bytes()).hexdigest()
        )
        assert entry["sha256"] in page


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("--output f.txt", "give both --output and --times-output"),
        ("--output f.txt --times-output severity.json", "would overwrite"),
        ("--output severity.json --times-output s.json", "would overwrite"),
        ("--output f.txt --times-output f.txt", "would overwrite"),
        ("--output f.txt --times-output s.cbm", 'cannot be saved as ".cbm"'),
    ],
)
def test_no_file_is_written_unless_both_can_be(outputs, message, files, run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(f"repair {files} --no-refit {outputs}")
    assert done.status == 2 and message in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_search_hands_over_a_pair_and_judges_a_challenger_as_the_whole_price(files, tmp_path):
    others = ["age", "mileage", "area"]
    tweedie = lightgbm.LGBMRegressor(objective="tweedie", verbose=-1, **SMALL)
    tweedie.fit(BOOK[others], BOOK["amount"] / BOOK["years"])
    pair = fitted("glm poisson"), fitted("glm gamma")
    options = {"label": "amount", "challengers": {"one": tweedie, "two": pair}, "max_loss": 1}
    search = alternatives(
        "frequency.txt", "book.csv", "sex", times="severity.json", ratio=0.9, **options, **PRICED
    )
    ratios = search.table.set_index("name")["ratio"]
    repaired = search.at("repair")
    with pytest.raises(InputError, match="two models"):
        repaired.save("f.txt")
    repaired.save("f.txt", times="s.json")
    prices = {
        "one": tweedie.predict(BOOK[others]),
        "two": predicted(pair[0]) * predicted(pair[1]),
        "repair": math.prod(map(predicted, loaded("f.txt", "s.json"))),
    }
    for name, price in prices.items():
        low, high = sorted(means_by_sex(BOOK, price).values())
        assert ratios[name] == pytest.approx(low / high, abs=0.08)
    assert ratios["repair"] > ratios["original"] + 0.08


@pytest.mark.slow
def test_a_label_of_claim_counts_is_refused():
    options = {**PRICED, "label": "claims", "times": fitted("glm gamma")}
    with pytest.raises(InputError, match="not their number"):
        audit(fitted("glm poisson"), BOOK, "sex", **options)


def test_features_name_the_inputs_of_the_model_that_has_no_names():
    first, names = fitted("lightgbm poisson"), ["mileage", "age"]
    second = MAKERS["histogram gamma"]().fit(CLAIMED[names].to_numpy(), CLAIMED["amount"])
    found = audit(first, BOOK, "sex", times=second, features=names, **PRICED)
    prices = predicted(first) * second.predict(BOOK[names].to_numpy())
    assert means_in(found) == pytest.approx(means_by_sex(BOOK, prices))


@pytest.mark.slow
def test_a_column_that_each_model_spells_in_its_own_way_is_one_finding():
    table = BOOK.rename(columns={"occupation": "job title"})
    first = MAKERS["lightgbm poisson"]().fit(table[["age", "job title"]], BOOK["claims"]).booster_
    second = fitted("table").replace("occupation", "Job Title")
    for found in (audit(first, table, "sex"), audit(first, table, "sex", times=second, **PRICED)):
        assert found.findings["columns"].map(tuple).tolist() == [("job title",)]


def severity_of(table):
    return MAKERS["lightgbm gamma"]().fit(table[INPUTS], CLAIMED["amount"])


def with_exposure():
    return smf.glm("claims ~ age", BOOK, family=sm.families.Poisson(), exposure=BOOK["years"]).fit()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda: fitted("lightgbm poisson").booster_, "the first model again"),
        (
            lambda: lightgbm.LGBMClassifier(verbose=-1, **SMALL).fit(
                BOOK[INPUTS], BOOK["claims"] > 0
            ),
            "times is a classifier",
        ),
        (
            lambda: MAKERS["lightgbm plain"]().fit(BOOK[INPUTS], BOOK["age"] - 50),
            r"times gives under 0 for [\d,]+ of the rows",
        ),
        (
            lambda: severity_of(CLAIMED.astype({"age": "category"})),
            'first model takes "age" as a number, and the other as a category',
        ),
        (
            lambda: severity_of(
                CLAIMED.assign(area=CLAIMED["area"].str.upper().astype("category"))
            ),
            'spell the names or the values of "area" in different ways',
        ),
        (lambda: fitted("table").replace("age", "power"), 'as times: .* no column "power"'),
        (with_exposure, "Give the frequency first"),
    ],
)
def test_models_that_do_not_fit_together_are_refused(second, message):
    with pytest.raises(InputError, match=message):
        audit(fitted("lightgbm poisson"), BOOK, "sex", times=second(), **PRICED)

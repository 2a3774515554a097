from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import zoo
from hypothesis import given, settings
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks
from strategies import seeds

from proxylens import DisparateImpactRemover, InputError
from proxylens.disparity.removal.evaluation import curves
from proxylens.groups.attribute import attribute_columns
from proxylens.groups.reading import read_population
from proxylens.tables import load_table

NUMBERS = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]


def table(**groups):
    return pd.DataFrame(
        [(name, x) for name, values in groups.items() for x in values], columns=["g", "x"]
    )


def repaired(rows, **options):
    result = DisparateImpactRemover("g", **options).fit_transform(rows)
    return [part.tolist() for _, part in result.groupby("g")["x"]]


@pytest.mark.parametrize("method", ["auto", "geometric"])
@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({"a": [10, 20, 30], "b": [110, 120, 130]}, [60, 70, 80]),
        ({"a": [0, 1], "b": [10, 11], "c": [20, 21]}, [10, 11]),
        ({"a": [0, 1], "b": [10, 11], "c": [20, 21], "d": [30, 31]}, [15, 16]),
        ({"a": [1, 2.5, 3], "b": [11, 12.5, 13]}, [6, 7.5, 8]),
    ],
)
def test_full_repair_gives_every_group_the_median_distribution(groups, expected, method):
    assert repaired(table(**groups), method=method) == [expected] * len(groups)


def test_the_papers_normal_example():
    z = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    remover = DisparateImpactRemover("g").fit(table(a=550 + 100 * z, b=400 + 50 * z))
    assert remover.transform(table(a=[750.0], b=[500.0]))["x"].tolist() == pytest.approx(
        [625, 625], abs=0.1
    )


def test_partial_geometric_and_combinatorial_repair():
    rows = table(a=range(1, 6), b=range(101, 106))
    assert repaired(rows, level=0.5, method="geometric") == [
        [26, 27, 28, 29, 30],
        [76, 77, 78, 79, 80],
    ]
    assert repaired(rows, level=0.5, method="combinatorial") == [
        [2, 3, 4, 5, 101],
        [4, 5, 101, 102, 103],
    ]
    assert repaired(rows, method="combinatorial") == [[3, 4, 5, 101, 102]] * 2


def test_a_new_row_is_repaired_alone_as_in_any_batch():
    remover = DisparateImpactRemover("g").fit(table(a=[1, 2, 3], b=[11, 12, 13]))
    assert remover.transform(table(b=[12]))["x"].tolist() == [7]
    assert remover.transform(table(b=[12, 500, 12], a=[0]))["x"].tolist() == [7, 8, 7, 6]


@pytest.mark.parametrize("method", ["auto", "geometric", "combinatorial"])
def test_shared_zeros_stay_and_so_does_a_missing_value(method):
    a, b = repaired(table(a=[0] * 6 + [1, 2, 3, 4], b=[0] * 6 + [4] * 4), method=method)
    assert a[:6] == b[:6] == [0] * 6
    a, _ = repaired(table(a=[1, np.nan, 3, 2], b=[11, 12, 13]), method=method)
    assert np.isnan(a[1])
    assert a[0] < a[3] < a[2]


def shares(rows, **options):
    result = DisparateImpactRemover("g", **options).fit_transform(rows)
    return pd.crosstab(result["g"], result["x"], normalize="index").to_numpy() * 100


def test_categories_move_toward_the_median_shares():
    opposite = table(a=["u"] * 90 + ["v"] * 10, b=["u"] * 10 + ["v"] * 90)
    np.testing.assert_allclose(shares(opposite, level=0.5), [[70, 30], [30, 70]])
    three = table(a=["u"] * 180 + ["v"] * 20, b=["u"] * 90 + ["v"] * 20 + ["w"] * 90)
    np.testing.assert_allclose(shares(three), [[67.5, 10, 22.5]] * 2)


def mixed():
    rows = zoo.people(600)
    return rows.assign(
        whole=rows["âge"].astype("int16"),
        gaps=rows["debt"].round().astype("Int64"),
        single=rows["worth"].astype("float32"),
        flag=rows["area"] > "o",
        kind=rows["area"].astype("category"),
        grade=pd.cut(rows["worth"], 4, labels=list("dcba")),
        since=pd.Timestamp("2020-01-01") + pd.to_timedelta((rows["worth"] * 99).round(), unit="D"),
    ).set_axis(range(1000, 1600))


@pytest.mark.parametrize("method", ["auto", "geometric", "combinatorial"])
def test_rows_columns_and_types_come_back_and_no_row_depends_on_its_batch(method, tmp_path):
    rows = mixed()
    remover = DisparateImpactRemover("group", 0.7, method, keep=["repaid"]).fit(rows)
    result = remover.transform(rows)
    pd.testing.assert_frame_equal(rows, mixed())
    pd.testing.assert_series_equal(result.dtypes, rows.dtypes)
    pd.testing.assert_frame_equal(result.isna(), rows.isna())
    unchanged = [name for name in rows if result[name].equals(rows[name])]
    assert {"group", "repaid"} <= set(unchanged) <= {"group", "repaid", "debt", "gaps", "grade"}
    part = rows.sample(40, random_state=0)
    pd.testing.assert_frame_equal(remover.transform(part), result.loc[part.index])
    pd.testing.assert_frame_equal(
        remover.transform(part[:1].drop(columns="repaid")),
        result.loc[part.index[:1]].drop(columns="repaid"),
    )
    remover.save(tmp_path / "repair.json")
    pd.testing.assert_frame_equal(
        DisparateImpactRemover.load(tmp_path / "repair.json").transform(rows), result
    )


def test_a_row_id_replaces_the_index_and_polars_comes_back_as_polars():
    rows = zoo.people(300).assign(id=lambda rows: [f"p{i}" for i in rows.index])
    remover = DisparateImpactRemover("group", row_id="id").fit(rows)
    result = remover.transform(pl.from_pandas(rows[::-1]))
    assert result.equals(pl.from_pandas(remover.transform(rows)[::-1]))
    with pytest.raises(InputError, match="like a name or an id"):
        DisparateImpactRemover("group").fit(rows)


def test_level_0_is_an_exact_copy_and_a_level_out_of_range_an_error():
    pd.testing.assert_frame_equal(
        DisparateImpactRemover("group", 0).fit_transform(mixed()), mixed()
    )
    for level in (-0.1, 1.5, np.nan):
        with pytest.raises(InputError, match="from 0 to 1"):
            DisparateImpactRemover("group", level).fit(mixed())


def test_a_group_of_one_row_is_named_and_left_and_sways_nobody(adult):
    rows = adult[[*NUMBERS, "sex"]]
    extra = pd.concat([rows, rows[:1].assign(sex="Other")], ignore_index=True)
    with pytest.warns(UserWarning, match='"Other"'):
        result = DisparateImpactRemover("sex").fit_transform(extra)
    pd.testing.assert_frame_equal(result[-1:], extra[-1:])
    pd.testing.assert_frame_equal(result[:-1], DisparateImpactRemover("sex").fit_transform(rows))


def test_an_unseen_group_is_named_and_codes_are_labels():
    remover = DisparateImpactRemover("g").fit(
        table(a=[1, 2], b=[5, 6]).replace({"a": 7, "b": 1000})
    )
    assert remover.transform(pd.DataFrame({"g": [1000.0], "x": [5]}))["x"].tolist() == [3]
    with pytest.raises(InputError, match="group 8"):
        remover.transform(pd.DataFrame({"g": [8], "x": [5]}))


def test_attributes_are_taken_jointly():
    rows = table(a=[0, 1, 10, 11], b=[20, 21, 30, 31]).assign(age=[20, 20, 50, 50] * 2)
    result = DisparateImpactRemover(["g", "age <= 25"], drop_protected=True).fit_transform(rows)
    assert result.to_dict("list") == {"x": [15, 16] * 4}


@settings(max_examples=30)
@given(seeds)
def test_geometric_repair_keeps_ranks_and_moves_its_share_of_the_distance(seed):
    random = np.random.default_rng(seed)
    groups = {
        name: random.gamma(random.uniform(1, 5), random.uniform(1, 5), 60)
        for name in "abcd"[: random.integers(2, 5)]
    }
    level, target = random.random(), np.median(np.sort(list(groups.values())), axis=0)
    for old, new in zip(
        groups.values(), repaired(table(**groups), level=level, method="geometric"), strict=True
    ):
        np.testing.assert_array_equal(np.argsort(old), np.argsort(new))
        assert stats.wasserstein_distance(old, new) == pytest.approx(
            level * stats.wasserstein_distance(old, target)
        )


@settings(max_examples=10)
@given(seeds)
def test_full_repair_equalises_each_columns_distribution(seed):
    random = np.random.default_rng(seed)
    g = random.random(8000) < 0.4
    rows = pd.DataFrame(
        {
            "g": g,
            "smooth": random.normal(g, 1 + g),
            "tied": random.poisson(1 + g),
            "text": random.binomial(3, 0.3 + 0.3 * g).astype(str),
        }
    )
    result = DisparateImpactRemover("g").fit_transform(rows).astype(float)
    for name in ("smooth", "tied", "text"):
        assert stats.ks_2samp(result[name][g], result[name][~g]).statistic < 0.03


class WithGroups(DisparateImpactRemover):
    """scikit-learn's checks feed random numbers, so the first column is cut into two groups."""

    def fit(self, X, y=None):
        first = check_array(X, ensure_all_finite="allow-nan")[:, 0]
        name = getattr(X, "columns", [0])[0]
        self.rule_ = f'col("{name}") > {np.unique(first)[(len(np.unique(first)) - 1) // 2]}'
        return super().fit(X)

    def _names(self):
        return [self.rule_]


@parametrize_with_checks([WithGroups()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline():
    rows = zoo.people()
    x = rows[[*zoo.INPUTS, "group"]]
    model = make_pipeline(
        DisparateImpactRemover("group", drop_protected=True), zoo.encoded(zoo.logistic())
    ).fit(x, rows["repaid"])
    assert model[0].get_feature_names_out().tolist() == zoo.INPUTS
    assert np.ptp(pd.Series(model.predict(x)).groupby(rows["group"]).mean()) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["six", "five", "all"])
def test_repair_never_makes_sex_easier_to_guess(adult, columns):
    names = {
        "six": NUMBERS,
        "five": [n for n in NUMBERS if n != "fnlwgt"],
        "all": list(adult.columns.drop(["sex", "income", "split"])),
    }[columns]
    rows = adult[[*names, "sex"]].astype(
        {name: "category" for name in names if name not in NUMBERS}
    )
    train, test = (rows[adult["split"] == part] for part in ("train", "test"))
    errors = []
    for level in (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1):
        remover = DisparateImpactRemover("sex", level, drop_protected=True).fit(train)
        trees = HistGradientBoostingClassifier(class_weight="balanced", random_state=0).fit(
            remover.transform(train), train["sex"]
        )
        errors.append(
            1 - balanced_accuracy_score(test["sex"], trees.predict(remover.transform(test)))
        )
    assert min(errors) >= errors[0] - 0.01
    assert errors[-1] >= 0.41 or columns != "six"


@pytest.mark.parametrize("name", ["ricci", pytest.param("german", marks=pytest.mark.slow), "adult"])
def test_the_ratio_starts_under_four_fifths_and_ends_over_it(data_folder, adult, name):
    if name == "ricci":
        rows = pd.read_csv(data_folder / "ricci.csv")
        rows, protected = rows.assign(y=rows["Combine"] >= 70), "Race == 'W'"
    elif name == "german":
        rows = pd.read_csv(data_folder / "german_credit.csv")
        rows, protected = rows.assign(y=rows.pop("credit_risk") == "good"), "age <= 25"
    else:
        rows, protected = adult[[*NUMBERS, "sex"]].assign(y=adult["income"] == ">50K"), "sex"
    population = read_population(protected, load_table(rows, attribute_columns([protected], rows)))
    found = pd.DataFrame(
        curves(
            DisparateImpactRemover(protected, keep=["y"]),
            rows,
            population,
            "y",
            True,
            levels=[0, 1],
        )
    )
    ratios = found.pivot(index="classifier", columns="level", values="ratio")
    assert ratios.shape == (3, 2)
    assert (ratios[0] < 0.8).all()
    assert (ratios[1] > 0.8).all()


def test_the_command_keeps_what_it_should_and_its_saved_repair_applies_to_another_file(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = zoo.people(400).assign(
        id=lambda rows: [f"{i:05d}" for i in rows.index], note="=1+1", paid="1.50"
    )
    rows.to_csv("all.csv", index=False)
    rows[300:].drop(columns="repaid").to_csv("late.csv", index=False)
    first = run(
        "repair-data all.csv --protected group --label repaid --keep "
        "note,paid --row-id id --output out.csv --save fit.json"
    )
    assert first.status == 0
    assert "guessed rightly Group Before After" in first.out
    assert run("repair-data late.csv --load fit.json --output late-out.csv").status == 0
    before, after, late = (
        pd.read_csv(name, dtype=str, keep_default_na=False)
        for name in ("all.csv", "out.csv", "late-out.csv")
    )
    kept = ["group", "repaid", "id", "note", "paid"]
    pd.testing.assert_frame_equal(after[kept], before[kept])
    assert (after["area"] != before["area"]).mean() > 0.3
    pd.testing.assert_frame_equal(late, after[300:].drop(columns="repaid").reset_index(drop=True))
    assert run("repair-data late.csv --load fit.json --output out.xlsx").status == 0
    assert {
        cell.data_type for line in openpyxl.load_workbook("out.xlsx").active for cell in line
    } <= {"s", "inlineStr", "n"}
    assert run("repair-data all.csv --protected group --output all.csv").status == 2
    Path("fit.json").write_text(
        Path("fit.json").read_text(encoding="utf-8")[:500], encoding="utf-8"
    )
    assert "not a whole fitted repair" in run("repair-data late.csv --load fit.json").err


def test_the_sweep_covers_three_classifiers_at_eleven_levels(run, tmp_path):
    zoo.people(12_000)[["net income", "area", "group", "repaid"]].to_csv(
        tmp_path / "rows.csv", index=False
    )
    result = run(
        f"repair-data {tmp_path}/rows.csv --protected group --label repaid "
        f"--favorable 1 --sweep --json {tmp_path}/out.json"
    )
    assert "logistic regression naive Bayes" in result.out
    assert len(pd.read_json(tmp_path / "out.json", typ="series")["curves"]) == 33

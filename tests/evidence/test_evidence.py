"""The evidence on a column, in lenders whose outcomes are made by a known rule."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from outcomes import HARD_WORLDS, WORLDS, guessed
from planted import fitted, inputs
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from streaming import write_parts

from proxylens import InputError, audit, parse_rule

ALL_WORLDS = WORLDS | HARD_WORLDS
ROWS = 10_000
slow = pytest.mark.slow


@cache
def model_of(name, family="linear"):
    world = ALL_WORLDS[name]
    train = ALL_WORLDS[world.trained_on or name].draw(0, ROWS)
    return fitted(family, inputs(train), train["y"], 0, world.price)


def audited(name, table=None, family="linear", **options):
    world = ALL_WORLDS[name]
    table = world.draw(1, ROWS) if table is None else table
    usual = {"label": "y", "favorable": "low" if world.price else 1}
    if "probabilities" not in options:
        usual |= {"protected": "group", "reference": 0}
    return audit(model_of(name, family), table, **usual | options)


def evidence(result, columns, group=None):
    gap = result.gap if group is None else result.gap[result.gap["group"] == group]
    return gap.set_index("column")["evidence"][list(columns)].to_dict()


def card(text):
    """A rule that gives a score, cut at 0."""
    return parse_rule(f"{text} > 0")


@pytest.mark.parametrize("name", WORLDS)
def test_each_column_gets_the_evidence_of_its_world(name):
    assert evidence(audited(name), WORLDS[name].truth) == WORLDS[name].truth


@slow
@pytest.mark.parametrize(
    "name",
    ["noisy measure", "correlated, bent", "five groups, real", "interaction", "price, stand-ins"],
)
def test_so_it_does_in_worlds_that_are_made_to_mislead(name):
    world = HARD_WORLDS[name]
    found = evidence(audited(name, family="lightgbm"), world.truth, len(world.shares) - 1)
    assert found == world.truth


@slow
def test_a_stand_in_does_not_predict_on_the_rows_whose_noise_the_model_has_learnt():
    result = audited("stand-ins", WORLDS["stand-ins"].draw(0, ROWS), "lightgbm")
    assert evidence(result, ["club", "area"]) == {"club": "stands_in", "area": "stands_in"}


def test_supported_is_the_ratio_of_a_columns_slope_with_the_group_to_that_without():
    table = WORLDS["both"].draw(1, 30_000).drop(columns="area")
    x, plain = inputs(table), LogisticRegression(C=1e6)
    within = plain.fit(x.assign(group=table["group"]), table["y"]).coef_[0, 3]
    expected = within / plain.fit(x, table["y"]).coef_[0, 3]
    gap = audit(plain, table, "group", label="y", favorable=1).gap.set_index("column")
    assert gap.loc["club", "supported"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("by_area", [False, True])
def test_probabilities_are_enough_even_if_they_rest_on_one_of_the_columns(by_area):
    world = WORLDS["stand-ins"]
    table = world.draw(1, ROWS)
    chances = guessed(table, 1, by_area=by_area)
    result = audited("stand-ins", table.join(chances), probabilities=list(chances))
    assert evidence(result, world.truth) == world.truth


def test_without_a_label_nothing_is_said_to_stand_in():
    result = audited("stand-ins", label=None)
    assert result.findings["evidence"].isna().all() and result.gap["supported"].isna().all()
    words = " ".join(str(result).split())
    assert "club tracks group" in words and "stands in for" not in words
    assert "Give the true outcomes with --label" in words


def test_stand_ins_come_first_and_only_they_are_called_so():
    result = audited("both")
    assert result.findings["evidence"].tolist() == ["stands_in", "predicts", "predicts"]
    assert result.findings["size"][1] >= result.findings["size"][2] > result.findings["size"][0]
    words = " ".join(str(result).split())
    assert words.count("area stands in for group") == words.count(" in for group") > 0
    assert "club tracks group, but also predicts the outcome" in words
    assert "comes from standing in" in words.partition("==")[0]


def weak_columns(seed=0, rows=30_000):
    """Three real factors and three stand-ins, each of which tracks the group too loosely to count alone."""
    random = np.random.default_rng(seed)
    group = random.random(rows) < 0.4
    table = pd.DataFrame({name: random.normal(-0.35 * group) for name in "abcxwz"})
    merit = 0.5 * table[list("abc")].sum(axis=1) - 3 * (group - 0.4)
    return table.assign(group=group, y=random.random(rows) < expit(merit))


def test_a_set_is_split_so_that_stand_ins_do_not_hide_among_real_factors():
    model, table = card("a + b + c + 0.6 * w + 0.6 * x + 0.6 * z + 0.6"), weak_columns()
    together = audit(model, table, "group", favorable=True).findings
    assert together["columns"].tolist() == [("a", "b", "c", "w", "x", "z")]
    split = audit(model, table, "group", favorable=True, label="y").findings
    assert dict(zip(split["evidence"], split["columns"], strict=True)) == {
        "stands_in": ("w", "x", "z"),
        "predicts": ("a", "b", "c"),
    }


def test_a_stand_in_that_carries_half_the_bar_is_a_finding_whatever_its_association():
    table = weak_columns()
    table["own"] = np.random.default_rng(2).normal(size=len(table))
    model = card("own + 0.3 * x")
    assert audit(model, table, "group", favorable=True).verdict == "none_found"
    (finding,) = audit(model, table, "group", favorable=True, label="y").findings.itertuples()
    assert (finding.columns, finding.evidence) == (("x",), "stands_in")
    assert 0.025 < finding.carried < 0.05 and finding.balanced_association < 0.02


@slow
def test_columns_that_track_the_group_only_together_are_weighed_together():
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.normal(size=ROWS) for name in ("north", "east", "pay")})
    marked = table["north"] * table["east"] > 0
    group = random.random(ROWS) < np.where(marked, 0.8, 0.1)
    model = card("pay + 0.6 - (1.2 if north * east > 0 else 0)")
    for cause, expected in ((group, "stands_in"), (marked, "predicts")):
        y = random.random(ROWS) < expit(table["pay"] + 0.7 - 1.6 * cause)
        found = audit(model, table.assign(group=group, y=y), "group", favorable=True, label="y")
        assert evidence(found, ["north", "east"]) == {"north": expected, "east": expected}


def spoilt_labels(table):
    few = table["y"].where(table.index < 25)
    return {
        "too few": table.assign(y=few),
        "one outcome": table.assign(y=1),
        "separated by a column": table.assign(y=(table["score"] > 0).astype(int)),
        "separated by the group": table.assign(y=1 - table["group"]),
        "the model's own decisions": table.assign(y=model_of("stand-ins").predict(inputs(table))),
        "none for the group": table.assign(y=table["y"].where(table["group"] == 0)),
        "the group itself as a column": table.assign(club=table["group"] * 1.5),
    }


def test_labels_that_cannot_tell_leave_the_evidence_open():
    for fault, table in spoilt_labels(WORLDS["stand-ins"].draw(1, 3_000)).items():
        assert evidence(audited("stand-ins", table), ["club"]) == {"club": "open"}, fault


def test_one_huge_claim_does_not_discredit_a_real_factor():
    table = WORLDS["real"].draw(1, 5_000)[["club", "group"]]
    amounts = np.random.default_rng(0).gamma(2, np.exp(0.3 * table["club"]))
    model = PoissonRegressor(alpha=0).fit(table[["club"]], amounts)
    options = {"label": "y", "favorable": "low", "label_favorable": "low"}
    spiked = np.where(table["club"].rank() == 100, 2 * amounts.sum(), amounts)
    for claims, expected in ((amounts, "predicts"), (spiked, "open")):
        result = audit(model, table.assign(y=claims), "group", **options)
        assert evidence(result, ["club"]) == {"club": expected}


def test_of_two_copies_of_a_column_neither_is_judged():
    table = WORLDS["real"].draw(1, 5_000)
    model = card("score - debt - 0.25 * club - 0.25 * copy")
    result = audit(model, table.assign(copy=table["club"]), "group", label="y", favorable=True)
    found = evidence(result, ["club", "copy", "score"])
    assert found == {"club": "open", "copy": "open", "score": "predicts"}


def test_labels_for_the_approved_alone_are_used_and_said_to_be():
    world = WORLDS["stand-ins"]
    table = world.draw(1, 2 * ROWS)
    approved = model_of("stand-ins").predict(inputs(table)) == 1
    result = audited("stand-ins", table.assign(y=table["y"].where(approved)))
    assert evidence(result, world.truth) == world.truth
    assert any(f"Only {approved.mean():.1%}" in n and "approves" in n for n in result.notes)


def test_weights_undo_a_sample_that_follows_the_outcome():
    """In the sample, members of the club who did well are rare, so that it seems to predict."""
    table = WORLDS["stand-ins"].draw(1, 30_000)
    chance = np.where((table["club"] > 0.5) & (table["y"] == 1), 0.25, 1.0)
    kept = np.random.default_rng(0).random(len(table)) < chance
    sample = table.assign(weight=1 / chance)[kept]
    assert evidence(audited("stand-ins", sample), ["club"]) == {"club": "predicts"}
    weighted = audited("stand-ins", sample, weights="weight")
    assert evidence(weighted, ["club"]) == {"club": "stands_in"}


def test_a_count_is_set_against_its_exposure():
    """Members of the club are insured for longer, which alone gives them more claims."""
    random = np.random.default_rng(0)
    table = WORLDS["stand-ins"].draw(1, 20_000)[["score", "club", "group"]]
    years = expit(2 * table["club"])
    claims = random.poisson(years * np.exp(-0.4 * table["score"] + 0.8 * table["group"]))
    model = PoissonRegressor(alpha=0).fit(inputs(table), claims / years, years)
    table = table.assign(years=years, y=claims)
    result = audit(model, table, "group", label="y", exposure="years", favorable="low")
    assert evidence(result, ["club", "score"]) == {"club": "stands_in", "score": "predicts"}


@slow
def test_a_stream_and_a_black_box_get_the_same_evidence(tmp_path):
    table, model = WORLDS["both"].draw(1, ROWS), model_of("both")
    expected = audited("both", table).gap.set_index("column")["supported"]
    streamed = audited("both", write_parts(tmp_path / "parts", table), block_rows=3_000)
    black_box = audit(
        lambda rows: model.predict_proba(rows)[:, 1],
        table,
        "group",
        features=list(inputs(table)),
        label="y",
        favorable=1,
    )
    for result in (streamed, black_box):
        assert evidence(result, WORLDS["both"].truth) == WORLDS["both"].truth
        supported = result.gap.set_index("column")["supported"]
        assert supported["club"] == pytest.approx(expected["club"], abs=0.03)


@pytest.fixture
def policy(tmp_path):
    path = tmp_path / "policy.toml"
    entries = (
        f'[[accept]]\ncolumns = ["{name}"]\nprotected = "group"\nwhile = "predicts"\nreason = "Risk."\n'
        for name in ("score", "club", "area")
    )
    path.write_text("".join(entries))
    return path


def test_an_acceptance_holds_only_while_its_columns_predict(policy):
    assert audited("real", policy=policy).verdict == "none_found"
    for name, why in (("stand-ins", "stands in for the group"), ("stale", "is unsupported")):
        result = audited(name, policy=policy)
        assert sorted(result.findings["columns"]) == [("area",), ("club",)]
        assert result.acceptances["lapsed"].tolist() == [False, True, True]
        assert any("has lapsed" in note and why in note for note in result.notes)


def test_a_page_is_not_green_if_the_labels_cannot_check_such_an_acceptance(policy):
    table = WORLDS["stand-ins"].draw(1, 3_000)
    result = audited("stand-ins", spoilt_labels(table)["too few"], policy=policy)
    assert result.acceptances["unchecked"].all() and not result.acceptances["lapsed"].any()
    assert "The labels cannot check this" in " ".join(str(result).split())


def test_such_an_acceptance_needs_a_label_and_its_one_word(policy):
    with pytest.raises(InputError, match="--label"):
        audited("real", policy=policy, label=None)
    policy.write_text(policy.read_text().replace("predicts", "useful"))
    with pytest.raises(InputError, match='while can only be "predicts"'):
        audited("real", policy=policy)


def test_the_picture_has_the_rates_of_the_table_and_none_of_a_few_people():
    table = WORLDS["stand-ins"].draw(1, 4_000)
    table["club"] = np.where(table["club"] > 0.75, "in", "out")
    table.loc[[*table.index[table["group"] == 0][:60], table["group"].idxmax()], "club"] = "odd"
    result = audit(
        card('score - (1 if club == "in" else 0)'), table, "group", label="y", favorable=True
    )
    profiles = {row["column"]: row for row in result.summary()["profiles"]}
    shown = {row["label"]: row["outcomes"] for row in profiles["club"]["bins"]}
    members, odd = table[table["club"] == "in"], table[table["club"] == "odd"]
    rates = [members["y"].mean(), *members.groupby("group")["y"].mean()]
    assert shown["in"] == pytest.approx(rates, abs=1e-3)
    # The one person of the second group is not in everyone's rate either.
    assert shown["odd"] == pytest.approx(
        [odd["y"][odd["group"] == 0].mean()] * 2 + [None], abs=1e-3
    )


def test_a_review_shows_the_evidence_before_it_asks(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WORLDS["stand-ins"].draw(1, 5_000).to_csv("rows.csv", index=False)
    (tmp_path / "card.rule").write_text("score - debt - 0.4 * club > 0")
    monkeypatch.setattr("sys.stdin", io.StringIO("q\n"))
    result = run("audit card.rule rows.csv --protected group --label y --review --policy new.toml")
    shown = " ".join(result.out.partition("Accept all use of club?")[0].split())
    assert "club stands in for group" in shown and "the outcomes bear out" in shown
    assert "Everyone" in shown and "####" in shown


@slow
def test_prior_offences_predict_among_people_of_one_race(data_folder):
    table = pd.read_csv(data_folder / "compas_two_year.csv")
    x = table[["age", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]]
    model = fitted("lightgbm", x, table["two_year_recid"], 0, False)
    result = audit(model, table, "race", label="two_year_recid", favorable=0)
    assert evidence(result, ["priors_count"], "African-American") == {"priors_count": "predicts"}

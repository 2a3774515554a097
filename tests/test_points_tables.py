"""Scorecards as tables of points, compared with their libraries and with sums made by hand."""

import copy
import csv
import io
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zoo
from deployed import INPUTS, applicants, assert_audited, rates_of
from optbinning import BinningProcess, Scorecard
from streaming import assert_same_audit, write_parts

from proxylens import InputError, alternatives, audit, repair, to_program

TABLE = applicants(rows=2000)
CARD = """variable,bin,points
basepoints,,500
income,"[-inf,42.0)",-45
income,"[42.0,50.0)",-10
income,"[50.0,58.0)",15
income,"[58.0,inf)%,%missing",50
debt,"[-inf,15.0)",20
debt,"[15.0,30.0)",0
debt,"[30.0,inf)",-22
area,Dock,-35
area,"Hill%,%Old Town",18
area,North End,21
"""


def by_hand(text, table):
    """Each row's points, for a table in the layout of `CARD`."""

    def holds(bin, value):
        first, *others = bin.split("%,%")
        if not first.startswith("["):
            return value in (first, *others)
        low, high = map(float, first[1:-1].split(","))
        return low <= value < high

    base, *bins = csv.DictReader(io.StringIO(text))
    return np.array(
        [
            int(base["points"])
            + sum(int(one["points"]) for one in bins if holds(one["bin"], row[one["variable"]]))
            for row in table.to_dict("records")
        ]
    )


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card.csv").write_text(CARD)
    return tmp_path / "card.csv"


def scores(model, table=TABLE, **options):
    return to_program(model, table, **options).predict(table)


def edited(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("planted", [True, False])
def test_a_table_is_audited_at_the_rates_of_its_sums(card, planted):
    table = applicants(planted)
    points = by_hand(CARD, table)
    assert (points == 508).any()
    result = assert_audited(card, table, points >= 508, planted, threshold=508)
    assert result.summary()["model"]["type"] == "table of points"


def test_a_finding_speaks_of_the_tables_bins_and_points(card, run):
    table = TABLE.assign(debt=np.where(TABLE["race"] == "B", 35, TABLE["debt"]))
    table.loc[:2, "area"] = "Rare Lane"
    card.write_text(CARD.replace("North End", '"North End%,%Rare Lane"'))
    table.to_csv(rows := card.with_name("rows.csv"), index=False)
    page = card.with_name("page.html")
    out = run(f"audit {card} {rows} --protected race --threshold 500 --html {page}").out
    assert "21 for North End, (other values); 18 for" in out
    assert "-35 for Dock" in out
    assert "20 for [-inf,15.0); 0 for [15.0,30.0); -22 for [30.0,inf)" in out
    share = (table["area"] == "Dock").groupby(table["race"]).mean()
    assert f'area is "Dock" for {share["B"]:.1%} of B and {share["A"]:.1%} of A' in out
    assert "Bin of area" in page.read_text()
    assert "Rare Lane" not in page.read_text()


def test_a_variables_influence_is_that_of_all_pairs(card):
    table = TABLE[:150]
    pairs = table.loc[table.index.repeat(150)].assign(area=np.tile(table["area"], 150))
    changed = (by_hand(CARD, pairs) >= 500) != (by_hand(CARD, table) >= 500).repeat(150)
    (area,) = audit(card, table, "race", threshold=500).findings.itertuples()
    assert (area.influence, area.influence_error) == (pytest.approx(changed.mean()), 0)


def test_without_a_threshold_the_points_themselves_are_compared(card):
    result = audit(card, TABLE, "race", favorable="high")
    own = pd.Series(by_hand(CARD, TABLE)).groupby(TABLE["race"]).mean()
    assert dict(result.means[["group", "mean"]].values) == pytest.approx(own.to_dict())
    with pytest.raises(InputError, match="--threshold"):
        audit(card, TABLE, "race", label="repaid")


@pytest.mark.parametrize("options", ["", "--label repaid --max-loss 1", "--no-refit --keep-volume"])
def test_a_repaired_table_added_up_by_hand_gives_the_reported_decisions(card, run, options):
    rows, fixed, report = (card.with_name(name) for name in ("rows.csv", "fixed.csv", "out.json"))
    TABLE.to_csv(rows, index=False)
    command = f"repair {card} {rows} --protected race --favorable 1 --threshold 500 {options}"
    assert run(f"{command} --output {fixed} --json {report}").status == 0
    approved = pd.Series(by_hand(fixed.read_text(), TABLE) >= 500)
    after = pd.read_json(report, typ="series")["after"]
    assert after["outcomes"][1] == {"outcome": 1, "rows": approved.sum()}
    own = approved.groupby(TABLE["race"]).mean()
    assert {one["group"]: one["rate"] for one in after["impact"]["table"]} == pytest.approx(
        dict(own)
    )
    assert own["B"] > 0.8 * own["A"] > 0.3
    old, new = edited(CARD), pd.read_csv(fixed)
    assert new[["variable", "bin"]].equals(old[["variable", "bin"]])
    points = new.groupby("variable")["points"]
    assert points.nunique()["area"] == 1
    assert points.get_group("income").is_monotonic_increasing


def test_a_label_that_marks_defaults_is_never_fitted_in_reverse(card):
    table, options = TABLE.assign(default=1 - TABLE["repaid"]), {"threshold": 500, "max_loss": 1}
    with pytest.raises(InputError, match="--label-favorable"):
        repair(card, table, "race", label="default", favorable=1, **options)
    turned = repair(card, table, "race", label="default", classes=[1, 0], favorable=0, **options)
    assert turned.model.equals(
        repair(card, table, "race", label="repaid", favorable=1, **options).model
    )


@pytest.mark.slow
def test_an_alternatives_figures_are_those_of_its_table(card):
    search = alternatives(
        card,
        TABLE,
        "race",
        favorable=1,
        label="repaid",
        threshold=500,
        test=TABLE,
        max_auc_loss=0.2,
    )
    search.save(card.with_name("chosen.csv"))
    own = pd.Series(by_hand(card.with_name("chosen.csv").read_text(), TABLE) >= 500)
    rates = own.groupby(TABLE["race"]).mean()
    ratio = search.table.set_index("name")["ratio"][search.chosen]
    assert ratio == pytest.approx(rates.min() / rates.max())


@pytest.mark.slow
def test_a_streamed_table_gives_the_same_audit(card, tmp_path):
    streamed = audit(
        card, write_parts(tmp_path / "rows", TABLE), "race", threshold=500, block_rows=700
    )
    assert_same_audit(streamed, audit(card, TABLE, "race", threshold=500))


@cache
def optbinning_card(planted=True, special=None, **options):
    table = applicants(planted, 2000)
    table.loc[::17, "debt"], table.loc[::23, "debt"] = np.nan, -9 if special else 5
    process = BinningProcess(INPUTS, categorical_variables=["area"], special_codes=special and [-9])
    scale = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(process, zoo.logistic(), "pdo_odds", scale, reverse_scorecard=True, **options)
    return card.fit(
        table[INPUTS], table["repaid"], metric_missing="empirical", metric_special="empirical"
    ), table


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize(("suffix", "style"), [(".csv", "summary"), (".xlsx", "detailed")])
def test_optbinnings_table_scores_as_its_scorecard(planted, suffix, style, tmp_path):
    card, table = optbinning_card(planted, rounding=True)
    written, path = card.table(style), tmp_path / f"card{suffix}"
    (written.to_csv if suffix == ".csv" else written.to_excel)(path)
    points = card.score(table[INPUTS])
    assert (scores(path, table) == points).all()
    assert (scores(written, table) == points).all()
    assert_audited(path, table, points >= 600, planted, threshold=600)


@pytest.mark.parametrize("rounding", [True, False])
def test_a_table_with_no_base_points_is_repaired_in_its_own_layout(rounding, tmp_path):
    card, table = optbinning_card(rounding=rounding)
    given = card.table("detailed")
    fixed = zoo.repair_at_any_cost(given, table, "race", threshold=600, favorable=1, label="repaid")
    fixed.save(tmp_path / "fixed.xlsx")
    saved = pd.read_excel(tmp_path / "fixed.xlsx")
    assert list(saved) == list(given)
    assert (saved["Points"] % 1 == 0).all() == rounding
    # optbinning adds up the saved points itself.
    card = copy.deepcopy(card)
    card._df_scorecard["Points"] = saved["Points"].to_numpy()
    own = pd.Series(card.score(table[INPUTS]) >= 600).groupby(table["race"]).mean()
    assert rates_of(fixed.after) == pytest.approx(own.to_dict())


@pytest.mark.parametrize("style", ["summary", "detailed"])
def test_special_codes_that_a_table_leaves_out_are_asked_for(style):
    card, table = optbinning_card(special=True)
    written = card.table(style).reset_index(drop=True)
    with pytest.raises(InputError, match=r'"Special" of "debt".*-9'):
        scores(written, table)
    written.loc[written["Bin"].astype(str) == "Special", "Bin"] = "Special: -9, -8"
    assert scores(written, table) == pytest.approx(card.score(table[INPUTS]))


def test_points_that_optbinning_keeps_apart_are_asked_for():
    card, table = optbinning_card(intercept_based=True)
    with pytest.raises(InputError, match="basepoints"):
        scores(card.table(), table)
    base = pd.DataFrame({"Variable": ["basepoints"], "Points": [card.intercept_]})
    assert scores(pd.concat([card.table(), base]), table) == pytest.approx(
        card.score(table[INPUTS])
    )


def test_scorecardpys_table_scores_as_it_does():
    folder = Path(__file__).with_name("releases") / "scorecardpy-0.1.9.7"
    people = pd.read_csv(folder.with_name("people.csv"))
    people = people.assign(income=people["income"].mask(people.index % 11 == 0))
    recorded = pd.read_csv(folder / "predictions.csv")["card.csv"]
    assert (scores(folder / "card.csv", people) == recorded).all()
    by_variable = dict(iter(pd.read_csv(folder / "card.csv").groupby("variable")))
    assert (scores(by_variable, people) == recorded).all()


TYPED = """Scorecard 7;;
;;
Variable;BIN;Points
Base points;;500,0
Income;< 42;-45,0
;42 - 49;-10,0
;50 <= income < 58;15,0
;58+;50,0

debt;≤ 14;20
debt;(14, 29];0
DEBT;> 29;-22
area;dock;-35
area;Hill, Old Town;18
area;else;21
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_as_people_type_it_gives_the_same_points(encoding, tmp_path):
    (path := tmp_path / "card.txt").write_text(TYPED, encoding)
    program = to_program(path, TABLE, encoding=encoding)
    assert (program.predict(TABLE) == by_hand(CARD, TABLE)).all()


@pytest.mark.parametrize(
    "bins",
    [
        ("Under 1,000", "1,000 - 4,999", "5,000 and over"),
        ("up to 999", "[1,000, 5,000)", "over 4999"),
        ("999 or less", ">=1000 and <5000", "at least 5000"),
        ("<1e3", "1000-<5000", "else"),
    ],
)
def test_ranges_in_words_and_with_thousands_are_read(bins):
    card = pd.DataFrame({"variable": "pay", "bin": bins, "points": [1, 2, 3]})
    assert scores(card, pd.DataFrame({"pay": [999, 1000, 4999, 5000]})).tolist() == [1, 2, 2, 3]


@pytest.mark.parametrize("other", ["50+", "middle"])
def test_rows_do_not_fall_from_a_bin_that_was_not_read_into_the_rest(other):
    bins = ["below about 40", other, "else"]
    with pytest.raises(InputError, match='"below about 40" of "income" cannot be read'):
        scores(pd.DataFrame({"variable": "income", "bin": bins, "points": [1, 2, 3]}))


def test_a_respelt_category_that_falls_into_the_rest_is_never_clean():
    card = edited(CARD.replace("North End", "else").replace("Dock", "Docks"))
    assert audit(card, TABLE, "race", threshold=530).verdict != "none_found"


def test_bins_that_are_the_datas_own_labels_or_codes_are_matched_as_such():
    card = edited(
        "variable,bin,points\nyears,<1,1\nyears,1-9,2\nyears,10+,3\ngrade,[1 3],10\ngrade,[2],20\n"
        'debt,-1,100\ndebt,"[-inf,inf)",200'
    )
    table = pd.DataFrame(
        {"years": ["<1", "1-9", "10+", "4"], "grade": [1, 2, 3, 2], "debt": [-1, -2, 0, 5]}
    )
    assert scores(card, table).tolist() == [111, 222, 213, 222]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("area,North End,21\n", "", r'no bin of "area".*"North End"'),
        ("[15.0,30.0)", "[16.0,30.0)", r'no bin of "debt".*15'),
        ("[15.0,30.0)", "[14.0,30.0)", "overlap"),
        ("[15.0,30.0)", "[15.0,15.0)", "more digits"),
        ("North End,", "Dock,", 'Two bins of "area"'),
        ("North End,", "['North End' ... 'West'],", "cut short"),
        (",-35", ",", "needs a variable and its points"),
        (",-35", ",low", "table of points.*cannot be read as a number"),
        ("area,Dock", "area,", "has no bin"),
    ],
)
def test_a_table_that_leaves_a_rows_points_open_is_refused(old, new, message, card):
    card.write_text(CARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        audit(card, TABLE, "race", threshold=500)


def test_a_gap_needs_its_bin_and_the_data_is_no_model(card):
    with pytest.raises(InputError, match=r'"debt" for a missing value'):
        scores(card, TABLE.assign(debt=TABLE["debt"].mask(TABLE.index == 3)))
    with pytest.raises(InputError, match="model comes first"):
        audit(TABLE, card, "race")

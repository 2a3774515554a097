"""Scorecards as tables of points, compared with their libraries and with sums made by hand."""

import copy
import csv
import io
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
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
    assert (
        f'area is "Dock" for {share["B"]:.1%} of those whose race is B and {share["A"]:.1%}' in out
    )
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
    folder = Path(__file__).parents[1] / "releases" / "scorecardpy-0.1.9.7"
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


PEOPLE = pd.DataFrame({"pay2": [10, 25, 40, np.nan], "area": ["Dock", "Hill", "Old Town", "Dock"]})
LAYOUTS = {
    "toad": """,name,value,score
0,pay2,[-inf ~ 25.0),101\n1,pay2,[25.0 ~ inf),102\n2,pay2,nan,103
3,area,Dock,10\n4,area,"Hill,Old Town",20""",
    "MATLAB": """Predictors,Bin,Points\nBasePoints,BasePoints,100
pay2,"[-Inf,25)",1\npay2,"[25,Inf]",2\npay2,<missing>,3
area,Dock,10\narea,Hill,20\narea,Old Town,20\narea,<missing>,NaN""",
    "SAS": """Characteristic,Attribute,Scorecard Points
pay2,PAY2< 25,101\n,25<= PAY2,102\n,_MISSING_,103
area,DOCK,10\n,"HILL, _MISSING_, _UNKNOWN_",20""",
    "skorecard": """bin_index,map,feature,Points
0,"[-inf, 25.0)",pay2,101\n1,"[25.0, 99.0)",pay2,102\n2,"[99.0, inf) | Missing",pay2,103
0,Dock,area,10\n1,Hill | Other,area,20\n0,0,Intercept,0""",
    "Scorecard-Bundle": """feature,value,score\nStartPoints,,100
pay2,-inf~10.0,1\npay2,10.0~inf,2\npay2,NA,3\narea,Dock,10\narea,else,20""",
    "by hand": """Feature name;Range;Score
pay2;< 24,5;1\n;pay2 >= 24,5 and pay2 < $1,000;2\n;N/A;3
area;Dock;10\n;Hill | Old Town;20\n;Base points;100""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tools_titles_and_bins_are_read(layout, card):
    card.write_text(LAYOUTS[layout])
    assert scores(card, PEOPLE).tolist() == [111, 122, 122, 113]


@pytest.mark.parametrize(
    ("titles", "message"),
    [
        ("feature,name,bin,points", '"feature" and "name" could be "variable"'),
        ("feature,low,high,points", "other titles, rename them"),
        ("variable,bin,points,Base Points", '"Base Points" outside its rows'),
        ("Base score:,500\nvariable,bin,points,note", '"Base score:" outside its rows'),
    ],
)
def test_a_title_that_leaves_the_scores_open_is_named(titles, message, card):
    card.write_text(f"{titles}\narea,Dock,1,500\narea,else,2,500\n")
    with pytest.raises(InputError, match=message):
        scores(card, PEOPLE)


def test_a_row_of_base_points_settles_those_on_another_sheet(tmp_path):
    def saved(table):
        with pd.ExcelWriter(tmp_path / "card.xlsx") as book:
            pd.DataFrame({"Base points": [500]}).assign(name=1, var=2, range=3, band=4).to_excel(
                book, sheet_name="Scale"
            )
            table.to_excel(book, sheet_name="Card")
        return tmp_path / "card.xlsx"

    with pytest.raises(InputError, match='"Base points" outside its rows'):
        scores(saved(edited(CARD)[1:]))
    assert (scores(saved(edited(CARD))) == by_hand(CARD, TABLE)).all()


def test_na_holds_missing_values_only_where_no_bin_says_so_more_plainly():
    table = pd.DataFrame({"zone": ["NA", "EU", None] * 20, "race": ["A", "B"] * 30})
    card = pd.DataFrame({"variable": "zone", "bin": ["NA", "EU", "Missing"], "points": [1, 2, 3]})
    assert scores(card, table)[:3].tolist() == [1, 2, 3]
    assert scores(card[:2], table)[:3].tolist() == [1, 2, 1]
    assert 'to be in the bin "NA"' in str(audit(card[:2], table, "race", threshold=2).notes)


def test_a_list_can_hold_the_word_missing_among_codes():
    card = edited("variable,bin,points\njob,['Missing' '1'],1\njob,['2'],2\njob,Missing,3")
    assert scores(card, pd.DataFrame({"job": ["Missing", "1", "2", None]})).tolist() == [1, 1, 2, 3]


def test_a_value_in_two_lists_is_refused_only_if_a_row_has_it():
    card = pd.DataFrame({"variable": "wed", "bin": ["Yes, here", "Yes, away"], "points": [1, 2]})
    assert scores(card, pd.DataFrame({"wed": card["bin"]})).tolist() == [1, 2]
    with pytest.raises(InputError, match='Two bins of "wed" hold "Yes"'):
        scores(card, pd.DataFrame({"wed": ["Yes", "here"]}))


def test_optbinnings_own_rows_are_told_from_categories_and_codes(card):
    table = TABLE.replace({"area": {"Dock": "Missing", "Hill": "Special"}})
    table.loc[::9, "area"] = np.nan
    process = BinningProcess(["area"], categorical_variables=["area"], special_codes={"no": "?"})
    fitted = Scorecard(process, zoo.logistic(), intercept_based=True)
    written = fitted.fit(table[["area"]], table["repaid"]).table()
    with pytest.raises(InputError, match="basepoints"):
        scores(written, table)
    base = pd.DataFrame({"Variable": ["basepoints"], "Points": [fitted.intercept_]})
    pd.concat([written, base]).to_csv(card)
    assert scores(card, table) == pytest.approx(fitted.score(table[["area"]]))


@pytest.mark.parametrize(
    ("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8", ",")]
)
def test_a_repaired_text_differs_only_in_its_points(encoding, separator, card):
    def saved(points):
        table = edited(CARD).assign(points=points, note="Größe\r\nzwei", code="007")
        table.loc[len(table)] = ["area", "<missing>", np.nan, "", "1.50"]
        text = table.rename(columns={"variable": "Feature"}).to_csv(
            sep=separator, decimal=",", index=False, lineterminator="\r\n", float_format="%g"
        )
        return f"Karte 7\r\n\r\n{text}".encode(encoding)

    card.write_bytes(saved(edited(CARD)["points"] + 0.5))
    fixed = repair(card, TABLE, "race", threshold=500, favorable=1, encoding=encoding)
    fixed.save(new := card.with_name("new.csv"))
    points = fixed.model["points"][:-1]
    assert points[-3:].nunique() == 1
    assert new.read_bytes().replace(b'"', b"") == saved(points).replace(b'"', b"")
    assert (scores(new, encoding=encoding) == scores(fixed.model)).all()


def test_a_repaired_workbook_keeps_its_sheets_and_styles(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "card.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"tier": ["=Card!D4+20"]}).to_excel(book, sheet_name="Tiers", index=False)
        edited(CARD).to_excel(book, sheet_name="Card", index=False, startrow=2, startcol=1)
        book.sheets["Card"]["D12"].number_format = "0.00"
    fixed = repair(path, TABLE, "race", threshold=500, favorable=1)
    fixed.save(tmp_path / "new.xlsx")
    book = openpyxl.load_workbook(tmp_path / "new.xlsx")
    points = [cell.value for cell in book["Card"]["D"][3:]]
    assert points == fixed.model["points"].tolist() != edited(CARD)["points"].tolist()
    assert (book["Tiers"]["A2"].value, book["Card"]["D12"].number_format) == ("=Card!D4+20", "0.00")


@pytest.mark.parametrize("bins", [("< 1.000", ">= 1.000"), ("[0; 1.000)", "[1.000; inf)")])
def test_a_point_that_could_mark_thousands_is_asked_about(bins):
    table = pd.DataFrame({"pay": [1.0, 900.0, 1200.0]})
    card = pd.DataFrame({"variable": "pay", "bin": bins, "points": [10, 30]})
    with pytest.raises(InputError, match=r"1\.000 is 1000 or 1\.0"):
        to_program(card, table)
    for end, points in (("1000", [10, 10, 30]), ("1.125", [10, 30, 30])):
        plain = card.assign(bin=card["bin"].str.replace("1.000", end))
        assert list(to_program(plain, table).predict(table)) == points

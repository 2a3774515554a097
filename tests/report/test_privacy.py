"""A rare name is in no output, and a lone person's decision follows from no figures of one file."""

import html
import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from reports import banner_of
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from proxylens import alternatives, audit, certify, impact, indirect_influence, parse_rule, repair
from proxylens.cli import main
from proxylens.report.page.html import page
from proxylens.report.stored import summary_from

NAME = "Qzaaberg"
BOTH = ["race", "sex"]
SIDES = ["group", "reference"]
ALONE = ["in a group", "with no group", "in a segment", "in a pair", "blank twice"]
FIGURES = ("selected", "rate", "mean", "before", "after", "accuracy", "beta", "above_median")
COMPARISONS = ("ratio", "ratio_before", "gap", "mean_ratio", "carried", "raw_marginal_effect")


@cache
def people(alone, seed=0, rows=900):
    """The first person has a name of their own, and is `alone` in one way."""
    random = np.random.default_rng(seed)
    race = random.choice(["A", "B", "D"], rows, p=[0.45, 0.35, 0.2])
    north = random.random(rows) < np.where(race == "B", 0.2, 0.8)
    table = pd.DataFrame(
        {
            "race": race,
            "sex": random.choice(["F", "M"], rows),
            "office": random.choice(["east", "west", "port"], rows),
            "name": np.where(north, "North", "South"),
            "income": random.normal(size=rows).round(2),
            "weight": random.integers(1, 4, rows),
        }
    )
    table["score"] = table["income"] + 1.5 * north + random.normal(size=rows)
    table["paid"] = (table["score"] > 0.8) * 1
    table["able"] = random.integers(0, 2, rows)
    if alone == "in a segment":
        table.loc[(race == "D") & (table["office"] == "port"), "office"] = "east"
    if alone == "in a pair":
        table.loc[race == "D", "sex"] = "M"
    if alone == "blank twice":
        table.loc[1:2, "sex"] = None
    own = {"in a group": "C", "with no group": None, "blank twice": None}.get(alone, "D")
    table.loc[0, ["race", "sex", "office", "name"]] = [own, "F", "port", NAME]
    return table


def fitted(estimator, table, label="paid"):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["name"]), remainder="passthrough")
    return make_pipeline(columns, estimator).fit(table[["name", "income"]], table[label])


def members(columns, protected, group, segment):
    wanted = [*zip(protected.split(" & "), group.split(" & "), strict=True), ("office", segment)]
    masks = [columns[name] == label for name, label in wanted if label]
    return np.all([np.ones(len(columns["race"]), bool), *masks], axis=0)


class Reader:
    """Turns each figure of a JSON into a linear equation in the people's decisions.

    It knows everyone's groups and weight, and takes every figure to be about the same decision.
    """

    def __init__(self, table, weighted):
        self.table, self.equations, self.pooled = table, [], set()
        self.weights = table["weight"].to_numpy() if weighted else np.ones(len(table))
        columns = {name: table[name].to_numpy(str) for name in (*BOTH, "office")}
        self.members = cache(lambda *key: members(columns, *key))

    def read(self, entries):
        if isinstance(entries, list):
            for entry in entries:
                self.read(entry) if not isinstance(entry, dict) else self.read_row(entry, entries)
        elif isinstance(entries, dict):
            self.read_row(entries, [])
        return self

    def add(self, *key):
        self.equations.append(self.members(*key) if key else np.ones(len(self.table), bool))

    def read_row(self, row, rows):
        def gives(*names):
            return any(isinstance(row.get(name), int | float) for name in names)

        protected, segment = row.get("protected"), row.get("segment")
        if ("outcome" in row and gives("rows")) or gives("approval_rate", "mean_output"):
            self.add()
        if row.get("measure") in ("approval_rate", "mean_output") and gives("before", "after"):
            self.add()
        for group, share in (row.get("shares") or {}).items() if "id" in row else ():
            if share is not None:
                self.add(protected, group, segment)
        if isinstance(row.get("rates"), dict):
            for name, rates in row["rates"].items():
                for group in (group for group in rates if rates[group] is not None):
                    self.add(name, group, None)
        if "together with" in (row.get("reason") or "") and "group" in row:
            self.read_pooled(row, rows)
        elif row.get("group") is not None and protected:
            if gives(*FIGURES):
                self.add(protected, row["group"], segment)
            if "segments" in row and gives("ratio"):
                self.read_common_ratio(row)
            elif gives("carried") and {(protected, row[s], segment) for s in SIDES} & self.pooled:
                pass  # It is a fraction of the gap between the rates that are shown.
            elif gives(*COMPARISONS):
                # At worst the reader knows one side, and so both.
                self.add(protected, row["group"], segment)
                self.add(protected, row["reference"], segment)
            if gives("ratio_to_highest"):
                self.add(protected, row["group"], segment)
                self.read_highest(row, rows)
            if gives("overall_rate"):
                self.equations.append(self.shown(rows, row, "protected", "cutoff"))
        for value in row.values():
            self.read(value)

    def read_highest(self, row, rows):
        """If no row shows a ratio of 1 to the highest, that is a group whose figures are withheld."""
        same = ("protected", "segment", "threshold", "name")
        table = [r for r in rows if all(r.get(name) == row.get(name) for name in same)]
        if all(r["ratio_to_highest"] != 1 for r in table):
            for other in (r for r in table if r["ratio_to_highest"] is None):
                if other["effective_n"] >= 5:
                    self.add(other["protected"], other["group"], other.get("segment"))

    def read_common_ratio(self, row):
        """Mantel and Haenszel's ratio is that of two weighted sums over the segments."""
        equation = np.zeros(len(self.table))
        for office in self.table["office"].unique():
            group, reference = (self.members(row["protected"], row[s], office) for s in SIDES)
            sizes = self.weights @ group, self.weights @ reference
            equation += (group * sizes[1] - row["ratio"] * reference * sizes[0]) / (sum(sizes) or 1)
        self.equations.append(equation)

    def shown(self, rows, row, *same):
        """The people of the other rows that give a rate, among those with the `same` entries."""
        alike = [r for r in rows if all(r.get(name) == row.get(name) for name in same)]
        given = [r for r in alike if r["rate"] is not None and r.get("selected", 0) is not None]
        masks = [self.members(r["protected"], r["group"], r.get("segment")) for r in given]
        return np.any([np.zeros(len(self.table), bool), *masks], axis=0)

    def read_pooled(self, row, rows):
        """It is about all who are left of some total. Its reason says how many they are."""
        size = float(re.search(r"([\d,.]+) in all", row["reason"])[1].replace(",", ""))
        self.pooled.add((row["protected"], row["group"], row.get("segment")))
        names, labels = row["protected"].split(" & "), row["group"].split(" & ")
        totals = [(self.members(row["protected"], row["group"], None), "group")]
        for dropped in range(len(names)):
            kept = (" & ".join(words[:dropped] + words[dropped + 1 :]) for words in (names, labels))
            totals.append((self.members(*kept, row.get("segment")), "segment"))
        left = [total & ~self.shown(rows, row, "protected", "name", same) for total, same in totals]
        # Where every attribute has blanks, the total is that of the fullest table.
        within = self.members("", "", row.get("segment")) * 1
        others = self.shown(rows, row, "protected", "name", "segment")
        left += [within * self.table[name].notna().to_numpy() - others for name in BOTH]
        fitting = [mask for mask in left if self.weights @ mask == size]
        # Where several are as large, the one with that rate is meant.
        paid = self.weights * self.table["paid"].to_numpy()
        fitting = fitting[1:] + fitting[:1] if fitting[0] is left[0] else fitting
        self.equations.append(min(fitting, key=lambda mask: abs(paid @ mask / size - row["rate"])))

    def determines(self, person):
        distinct = {equation.tobytes(): equation for equation in self.equations}.values()
        known = np.array([np.zeros(len(self.table)), *distinct]) * self.weights
        alone = np.eye(1, len(self.table), person)
        return np.linalg.matrix_rank(np.vstack([known, alone])) == np.linalg.matrix_rank(known)


def check_words(result):
    stored, markup = json.dumps(result.summary()), result._page()
    drawn = repr(result) + html.unescape(markup.partition("<main>")[2].partition("</main>")[0])
    assert NAME not in stored + drawn + markup
    assert "<withheld>" not in stored
    assert (
        re.findall(r".{0,40}(?:\bnan\b|\bNone\b|<withheld>|undefined|(?:of|from|is) - )", drawn)
        == []
    )


def check(result, table, weighted=False):
    summary = result.summary()
    check_words(result)
    assert not Reader(table, weighted).read(summary).determines(0)
    return summary


RULE = f"1 if name in ('North', '{NAME}') and income > -1 else 0"
MODELS = {
    "rule": lambda table: parse_rule(RULE),
    "logistic": lambda table: fitted(LogisticRegression(), table),
    "tree": lambda table: fitted(DecisionTreeClassifier(max_depth=3, random_state=0), table),
    "forest": lambda table: fitted(RandomForestClassifier(2, max_depth=3, random_state=0), table),
    "dummies": lambda table: LogisticRegression().fit(
        pd.get_dummies(table[["name", "income"]]), table["paid"]
    ),
}
OPTIONS = {
    "one attribute": {"protected": "race"},
    "two attributes": {"protected": BOTH},
    "segments": {"protected": "race", "by": "office"},
    "everything": {"protected": BOTH, "by": "office", "weights": "weight"},
}


def test_the_reader_finds_a_decision_that_a_total_gives_away():
    table = people("in a group")
    rates = [{"protected": "race", "group": group, "rate": 0.5} for group in "ABD"]
    total = {"outcome": 1, "rows": 450}
    assert Reader(table, False).read([total, *rates]).determines(0)
    assert not Reader(table, False).read(rates).determines(0)
    assert not Reader(table, False).read([total, *rates[:2]]).determines(0)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("alone", ALONE)
def test_an_audit_gives_nobody_away(alone, options):
    table = people(alone)
    result = audit(parse_rule(RULE), table, favorable=1, **OPTIONS[options])
    summary = check(result, table, "weights" in OPTIONS[options])
    large = [row["status"] for row in summary["impact"]["table"] if row["n"] > 5]
    assert large == result.impact.table.query("n > 5")["status"].tolist()


@pytest.mark.parametrize("kind", MODELS)
def test_no_kind_of_model_gives_anybody_away(kind):
    table = people("in a group")
    check(audit(MODELS[kind](table), table, BOTH, favorable=1), table)


@pytest.mark.parametrize("alone", ALONE)
def test_a_regression_gives_nobody_s_price_away(alone):
    table = people(alone)
    model = fitted(LinearRegression(), table, "score")
    assert check(audit(model, table, BOTH, by="office", favorable="high"), table)["means"]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("alone", ALONE)
def test_an_impact_gives_nobody_away(alone, options):
    table, given = people(alone, seed=1), OPTIONS[options]
    more = {"score": "score", "label": "able", "intersections": given["protected"] == BOTH}
    check(impact(table, "paid", 1, **given, **more), table, "weights" in given)


@pytest.mark.slow
@pytest.mark.parametrize("protected", ["race", BOTH])
@pytest.mark.parametrize("alone", ALONE[:2])
def test_a_repair_gives_nobody_away(alone, protected):
    table = people(alone)
    options = {"label": "paid", "favorable": 1, "max_loss": 1, "frontier": [0.5]}
    model = MODELS["logistic"](table)
    summary = check(repair(model, table, protected, holdout=0, **options), table)
    withheld = [row["group"] for row in summary["rates"] if row["before"] is None]
    for group in withheld:
        assert not re.search(rf"\b{group} \(\d", " ".join(summary["warnings"]))
    test = people(alone, seed=2, rows=600)
    check_words(tested := repair(model, table, protected, test=test, **options))
    held_out = tested.summary()
    del held_out["before"], held_out["after"]
    assert not Reader(test, False).read(held_out).determines(0)


@pytest.mark.slow
@pytest.mark.parametrize("protected", ["race", BOTH])
def test_a_search_for_alternatives_gives_nobody_away(protected):
    table, test = people("in a group"), people("in a group", seed=2, rows=600)
    model = MODELS["logistic"](table)
    result = alternatives(model, table, protected, label="paid", favorable=1, test=test)
    summary = result.summary()
    check_words(result)
    assert not Reader(table, False).read(summary.pop("before")).determines(0)
    assert not Reader(test, False).read(summary).determines(0)


def test_the_studies_of_columns_give_nobody_away(tmp_path, capsys):
    table = pd.get_dummies(people("in a group"), columns=["name"], dtype=int)
    features = ["income", "name_North", f"name_{NAME}"]
    check(certify(table, "paid", 1, BOTH, features=features), table)
    model = LogisticRegression().fit(table[features], table["paid"])
    check(indirect_influence(model, table, "paid", columns=features, levels=1), table)
    rows, out, page = (str(tmp_path / name) for name in ("rows.csv", "out.json", "out.html"))
    table[[*features, "race"]].to_csv(rows, index=False)
    main(["repair-data", rows, "--protected", "race", "--json", out, "--html", page])
    written = (tmp_path / "out.json").read_text() + (tmp_path / "out.html").read_text("utf-8")
    assert "name_North" in written
    assert NAME not in written + capsys.readouterr().out


def with_a_highest_group(others):
    """A is the reference, D is a little higher, B fails, and one person is in C."""
    groups = {"C": (1, 1), "A": (600, 270), "B": (200, 40), "D": (100, 49), **others}
    rows = [(name, int(i < hits)) for name, (size, hits) in groups.items() for i in range(size)]
    table = pd.DataFrame(rows, columns=["race", "paid"])
    sex = np.resize(["F", "M"], len(table))
    return table.assign(sex=sex, office="east", price=100.0 + 400 * table["paid"])


@pytest.mark.parametrize("name", ["table", "scores", "means"])
@pytest.mark.parametrize(("others", "second"), [({}, "D"), ({"E": (150, 66)}, "E")])
def test_the_ratio_to_the_highest_never_gives_a_hidden_group_away(name, others, second):
    table = with_a_highest_group(others)
    if name == "means":
        result = audit(parse_rule("price * 2"), table, BOTH, favorable="high", intersections=False)
    elif name == "scores":
        result = impact(table, None, "high", BOTH, score="price")
    else:
        result = impact(table, "paid", 1, BOTH)
    summary = result.summary()
    rows = {row["group"]: row for row in summary[name] if row["protected"] == "race"}
    figure = "selected" if name == "table" else "mean"
    assert [group for group in rows if rows[group][figure] is None] == ["C", second]
    assert (rows["B"]["ratio_to_highest"] is None) == (second == "D")
    assert not Reader(table, False).read(summary).determines(0)
    if second == "D":
        rows["B"]["ratio_to_highest"] = 0.41
        assert Reader(table, False).read(summary).determines(0)


def test_a_total_is_withheld_before_a_group():
    summary = audit(parse_rule(RULE), people("in a group"), "race", favorable=1).summary()
    assert [row["rows"] for row in summary["outcomes"]] == [None, None]
    assert [row["group"] for row in summary["impact"]["table"] if row["rate"] is None] == ["C"]


def test_a_second_cell_passes_and_shows_its_ratio_together_with_the_lone_person():
    table = people("in a group")
    table = table.assign(paid=np.where(table["race"] == "A", table["income"] > -1, table["paid"]))
    table.loc[table["race"] == "D", "paid"] = (table["income"] > -0.8) * 1
    rows = {row["group"]: row for row in impact(table, "paid", 1, BOTH).summary()["table"]}
    rate = table.query("race in ('C', 'D')")["paid"].mean()
    assert [group for group in rows if rows[group]["selected"] is None] == ["C", "D"]
    assert (rows["B"]["status"], rows["D"]["status"]) == ("found", "none_found")
    assert rows["D"]["rate"] == pytest.approx(rate)
    assert rows["D"]["ratio"] == pytest.approx(rate / table.query("race == 'A'")["paid"].mean())


@pytest.mark.parametrize("alone", ["with no group", "blank twice"])
def test_a_few_blanks_leave_a_failing_group_its_ratio_and_a_finding_its_size(alone):
    def audited(name):
        table = people(alone).copy()
        table["race"] = table["race"].replace("D", "A")
        table.loc[3:4, "race"], table.loc[2, "sex"], table.loc[0, "name"] = None, "F", name
        return audit(parse_rule("1 if name == 'North' else 0"), table, BOTH, favorable=1)

    for result in map(audited, ("North", "South")):
        summary, said = result.summary(), " ".join(repr(result).split())
        rates = {row["group"]: row["rate"] for row in summary["impact"]["table"]}
        whole = result.impact.table.set_index("group")
        assert [row["group"] for row in summary["impact"]["table"] if row["selected"] is None] == [
            "B"
        ]
        assert rates["B"] == pytest.approx(whole["rate"]["B"], abs=0.01)
        # The one column carries the whole gap, which must be that between the rates as shown.
        assert summary["findings"][0]["carried"] == pytest.approx(rates["A"] - rates["B"], abs=6e-4)
        assert "race is B, the rate of the favorable outcome is under four-fifths" in said
        assert f"B about {rates['B'] / rates['A']:.2f} Fails" in said


def test_a_failing_group_whose_ratio_is_withheld_still_fails_in_the_banner():
    summary = impact(people("in a segment"), "paid", 1, "race").summary()
    blank = dict.fromkeys(["selected", "rate", "ratio", "ratio_low", "ratio_high", "shortfall"])
    rows = [row | blank if row["group"] == "B" else row for row in summary["table"]]
    tone, words = banner_of(page(summary_from(summary | {"table": rows})))
    assert tone == "fails"
    assert "race is B, the rate of the favorable outcome is under four-fifths" in words


def test_a_withheld_common_ratio_is_estimated_from_the_segments_that_are_shown():
    result = impact(people("in a segment"), "paid", 1, "race", by="office")
    common = result.stratified.set_index("group")["ratio"]
    shown = dict(
        re.findall(r"^(\w) +about (\S+)", repr(result).partition("over all segments\n")[2], re.M)
    )
    assert shown
    assert all(float(shown[group]) == pytest.approx(common[group], abs=0.02) for group in shown)


def test_five_people_who_are_hidden_together_need_no_second_cell():
    table = people("in a group").copy()
    table.loc[1:4, "race"] = None
    rows = impact(table, "paid", 1, BOTH).summary()["table"]
    assert [row["group"] for row in rows if row["selected"] is None] == ["C"]


@pytest.mark.parametrize("seed", range(12))
def test_no_small_cell_of_a_sparse_table_follows_from_its_rows_and_columns(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1, 3, 14], (6, 5), p=[0.35, 0.15, 0.1, 0.4])
    race, office = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), 5)
    table = pd.DataFrame({"race": [f"r{i}" for i in race], "office": [f"o{i}" for i in office]})
    table = table.assign(
        sex=random.choice(["F", "M"], len(race)), paid=random.integers(0, 2, len(race))
    )
    reader = Reader(table, False).read(impact(table, "paid", 1, BOTH, by="office").summary())
    assert not any(map(reader.determines, np.flatnonzero(sizes[race, office] == 1)))

"""Each attribute has one reference, and no choice of it hides a gap."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from proxylens import InputError, audit, impact, parse_rule, repair


def counted(**groups):
    """A table of counts, from each group's (selected, people)."""
    rows = [(name, people, selected) for name, (selected, people) in groups.items()]
    return pd.DataFrame(rows, columns=["g", "people", "selected"])


def compared(table, protected="g", **options):
    return impact(table, protected=protected, applicants="people", selected="selected", **options)


def by_group(table, column):
    return dict(zip(table["group"], table[column], strict=True))


@pytest.mark.parametrize(
    ("groups", "reference"),
    [
        ({"a": (500, 1000), "b": (160, 300)}, "a"),
        ({"a": (500, 1000), "b": (200, 300), "c": (150, 200)}, "c"),
        ({"a": (5000, 10_000), "b": (140, 150)}, "a"),
        ({"a": (0, 40), "b": (1, 30)}, "b"),
    ],
    ids=["better by chance", "the best of the better", "under 2%", "a rate of 0"],
)
def test_the_reference_is_the_largest_unless_another_does_significantly_better(groups, reference):
    assert set(compared(counted(**groups)).table["reference"]) == {reference}


def test_a_small_group_that_is_highest_by_luck_hides_nothing():
    result = compared(counted(a=(800, 5000), b=(160, 1450), c=(22, 110)))
    assert (result.verdict, by_group(result.table, "status")["b"]) == ("found", "found")
    assert by_group(result.table, "ratio")["b"] == pytest.approx((160 / 1450) / 0.16)
    assert by_group(result.table, "ratio_to_highest") == pytest.approx(
        {"a": 0.8, "b": (160 / 1450) / 0.2, "c": 1}
    )


def test_a_group_fails_against_a_rival_although_it_passes_against_the_reference():
    table = counted(a=(14_000, 20_000), b=(1200, 2000), c=(315, 350))
    row = compared(table).table.set_index("group").loc["b"]
    assert row["ratio"] == pytest.approx(6 / 7)
    assert (row["reference"], row["status"], row["rival"]) == ("a", "found", "c")
    assert "under four-fifths of c" in row["reason"]
    assert by_group(compared(table, reference="a").table, "status")["b"] == "none_found"


def test_naming_the_group_that_is_worst_off_does_not_pass():
    result = compared(counted(a=(700, 1000), b=(200, 500)), reference="b")
    assert result.verdict == "inconclusive"
    assert "under four-fifths of a" in by_group(result.table, "reason")["b"]


def test_a_reference_that_is_under_another_by_what_could_be_chance_does_not_pass():
    assert compared(counted(a=(30, 60), b=(27, 40))).verdict == "inconclusive"


def test_a_segment_without_the_reference_picks_its_own_and_counts():
    standard = counted(a=(700, 1000), b=(700, 1000), c=(700, 1000)).assign(product="standard")
    other = counted(a=(7, 10), b=(30, 150), c=(105, 150)).assign(product="other")
    result = compared(pd.concat([standard, other]), by="product", reference="a")
    rows = result.segments.query("segment == 'other'").set_index("group")
    assert (result.verdict, set(rows["reference"])) == ("found", {"c"})
    assert rows.loc["b", "ratio"] == pytest.approx(2 / 7)
    assert "since a has too few rows" in rows.loc["c", "reason"]
    assert set(result.segments.query("segment == 'standard'")["reference"]) == {"a"}


def coded():
    cells = [(race, sex, 500, 300 + race) for race in (1, 2, 5) for sex in (1, 2)]
    return pd.DataFrame(cells, columns=["race", "sex", "people", "selected"])


@pytest.mark.parametrize("reference", [["race=2", "Sex = 1"], {"race": 2, "sex": 1}])
def test_a_reference_can_say_whose_it_is(reference):
    table = compared(coded(), ["race", "sex"], reference=reference, intersections=True).table
    assert dict(zip(table["protected"], table["reference"], strict=True)) == {
        "race": 2,
        "sex": 1,
        "race & sex": "2 & 1",
    }


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ([5, 1], 'fits several attributes.*"race=1" and "sex=1"'),
        (7, 'groups of "race" are 1, 2 and 5.*groups of "sex" are 1 and 2'),
        (["race=5", "race=2"], 'Both 5 and 2 are named as the reference of "race"'),
    ],
)
def test_a_reference_that_fits_two_attributes_or_none_lists_the_choices(reference, message):
    with pytest.raises(InputError, match=message):
        compared(coded(), ["race", "sex"], reference=reference)


def test_new_yorks_reference_holds_on_the_whole_page():
    table = counted(a=(2500, 5000), b=(520, 1000), c=(45, 50))
    both = pd.concat([table.assign(sex="f"), table.assign(sex="m")])
    result = compared(both, ["sex", "g"], nyc=True, reference="a")
    theirs = dict(zip(result.nyc["category"], result.nyc["impact_ratio"], strict=True))
    assert [by_group(result.table, "ratio")["a"], theirs["a"]] == pytest.approx([50 / 52] * 2)
    assert any("the reference is b and not a" in note for note in result.notes)


def applicants(lead=1.0, rows=4000):
    """The smaller group, b, is ahead in `area` by `lead`."""
    random = np.random.default_rng(0)
    in_b = random.random(rows) < 0.3
    area, income = random.normal(lead * in_b), random.normal(size=rows)
    return pd.DataFrame({"g": np.where(in_b, "b", "a"), "area": area, "income": income})


RULE = parse_rule("1 if area + income > 0.3 else 0")


def test_an_audit_and_its_repair_have_one_reference_in_every_table():
    fixed = repair(RULE, applicants(), "g", favorable=1)
    before = fixed.before
    tables = before.findings, before.gap, before.impact.table, fixed.after.gap, fixed.impact.table
    assert [set(table["reference"]) for table in tables] == [{"b"}] * 5


def test_a_baseline_keeps_its_reference(tmp_path):
    audit(RULE, applicants(), "g", favorable=1).to_json(tmp_path / "first.json")
    later = applicants(lead=-1.0)
    assert set(audit(RULE, later, "g", favorable=1).impact.table["reference"]) == {"a"}
    result = audit(RULE, later, "g", favorable=1, baseline=tmp_path / "first.json")
    assert set(result.impact.table["reference"]) == set(result.gap["reference"]) == {"b"}
    assert by_group(result.impact.table, "status")["b"] == "found"


@pytest.mark.parametrize("named", [None, "g0"])
@pytest.mark.parametrize("groups", [2, 6, pytest.param(40, marks=pytest.mark.slow)])
def test_equal_rates_are_rarely_found(groups, named):
    random, trials = np.random.default_rng(groups), 100
    found = 0
    for _ in range(trials):
        sizes = random.integers(30, 300, groups)
        cells = zip(random.binomial(sizes, 0.25), sizes, strict=True)
        table = counted(**{f"g{i}": cell for i, cell in enumerate(cells)})
        found += compared(table, reference=named).verdict == "found"
    # A true rate of 5% would pass 99 times in 100.
    assert found <= stats.binom.ppf(0.99, trials, 0.05)

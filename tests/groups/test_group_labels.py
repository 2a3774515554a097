"""Codes that mean "no group", and spellings that make no new group."""

import numpy as np
import pandas as pd
import pytest
from streaming import write_parts

from proxylens import DisparateImpactRemover, InputError, audit, impact, parse_rule


def people(values, each=40):
    column = pd.Series(values).repeat(each).reset_index(drop=True)
    return pd.DataFrame({"g": column, "d": np.arange(len(column)) % 2})


def sizes(result):
    return dict(zip(result.table["group"], result.table["n"], strict=True))


@pytest.mark.parametrize(
    ("groups", "codes"),
    [
        (["25-34", ">74"], ["8888", "9999"]),
        ([20, 45, 70], [999]),
        ([1.0, 2.0], [-1.0, 99.0]),
        (["F", "M"], ["-9"]),
        ([-1, 1], []),
        ([-2, -1, 0, 1], []),
        ([97, 98, 99], []),
        ([120, 840, 888], []),
    ],
)
def test_a_code_that_stands_apart_is_no_group(groups, codes):
    table = people(groups + codes)
    found = impact(table, "d", 1, "g")
    assert list(sizes(found)) == groups
    assert any("counted as no group" in note for note in found.notes) == bool(codes)
    assert len(sizes(impact(table, "d", 1, "g", unknown=[]))) == len(groups + codes)


@pytest.mark.parametrize("code", [8888, 999, -1])
def test_a_code_is_on_neither_side_of_a_rule(code, tmp_path):
    table = people([30, 99, code])
    for data, more in ((table, {}), (write_parts(tmp_path, table), {"block_rows": 20})):
        found = impact(data, "d", 1, "g >= 62", **more)
        assert list(sizes(found).values()) == [40, 40]
        assert f'In "g", {code} counted as no group' in " ".join(found.notes)
    assert sum(sizes(impact(table, "d", 1, "g >= 62", unknown=[])).values()) == 120
    audited = audit(parse_rule("d > 0"), table, "g >= 62")
    assert audited.summary()["attributes"][0]["rows_without_group"] == 40


@pytest.mark.parametrize(
    ("values", "rule"),
    [([999, 9999, 60_000], "g < 20000"), ([-1, 1], "g == 1"), ([30, 8888], "g == 8888")],
)
def test_a_number_on_a_rules_own_scale_is_a_number(values, rule):
    assert sum(sizes(impact(people(values), "d", 1, rule)).values()) == 40 * len(values)


@pytest.mark.parametrize(
    "spelt", ["Non white.", "Non white,", "'Non white'", "non-white", "NON_WHITE"]
)
def test_punctuation_makes_no_group(spelt):
    table = people(["Non white", "Non white", spelt, "White", "Unknown."])
    found = impact(table, "d", 1, "g")
    assert sizes(found) == {"Non white": 120, "White": 40}
    assert "usual spelling" in " ".join(found.notes)
    incomes = table.assign(d=np.sqrt(np.arange(200)))
    clean = incomes.replace({spelt: "Non white"})
    ours, theirs = (DisparateImpactRemover("g").fit(x).transform(x)["d"] for x in (incomes, clean))
    assert ours.tolist() == theirs.tolist()


def test_signs_that_mean_something_keep_groups_apart():
    labels = ["A", "A-", "A+", "<25", ">25", "2.5", "25", "2-5", ".5", "5"]
    assert len(sizes(impact(people(labels), "d", 1, "g"))) == len(labels)


@pytest.mark.parametrize("count", [123456.789, 3.0000001])
def test_a_count_that_is_no_whole_number_is_shown_as_it_is(count):
    with pytest.raises(InputError, match=f"has {count}"):
        impact(people(["a", "b"]).assign(n=count), "d", 1, "g", counts="n")

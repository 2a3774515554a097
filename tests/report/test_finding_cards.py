"""A finding's card leads with what matters most, and a page's gaps have one sign."""

import numpy as np
import pandas as pd
import pytest
from reports import words_in

from proxylens import audit, parse_rule

ROWS = 8000


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    group = random.random(ROWS) < 0.4
    loose = {name: random.normal(-0.45 * group) for name in ("alpha", "mid", "zeta")}
    jobs = random.choice([*"abcdefg", "zookeeper"], ROWS, p=[*[0.05] * 7, 0.65])
    marked = random.random(ROWS) < np.where(group, 0.8, 0.1)
    other = np.where(random.random(ROWS) < 0.5, "x", "y")
    return pd.DataFrame(
        loose
        | {
            "own": random.normal(size=ROWS),
            "job": np.where(marked, jobs, other),
            "marked": marked * 1,
        }
        | {
            "race": np.where(group, "B", "A"),
            "sex": other,
            "y": random.random(ROWS) < 0.7 - 0.3 * group,
        }
    )


def said(result):
    return " ".join(str(result).split())


def test_the_columns_of_a_set_are_named_by_the_gap_that_each_carries(table):
    result = audit(parse_rule("0.7 * alpha + mid + 1.3 * zeta > 0"), table, "race", favorable=True)
    assert "zeta, mid and alpha together track race" in said(result)


def test_a_list_that_is_cut_short_keeps_its_commonest_value(table):
    listed = ", ".join(f'"{job}"' for job in [*"abcdefg", "zookeeper"])
    rule = parse_rule(f"own - (1 if job in ({listed}) else 0) > 0")
    assert 'job is "zookeeper", ' in said(audit(rule, table, "race", favorable=True))


def test_a_card_gives_the_influence_of_the_whole_column(table):
    rule = parse_rule("own + 2 * zeta - (0.8 if zeta < -0.2 else 0) > 0")
    result = audit(rule, table.assign(zeta=table["zeta"] - table["marked"]), "race", favorable=True)
    (finding,) = result.findings.itertuples()
    assert finding.kind != "column"
    assert f"The model's use of it decides {finding.column_influence:.1%}" in said(result)


@pytest.mark.parametrize("favorable", [None, "high", "low"])
def test_a_price_gap_and_its_cause_have_the_same_sign(table, favorable):
    result = audit(
        parse_rule("500 + 300 * marked + 20 * own"),
        table,
        "race",
        favorable=favorable,
        reference="A",
    )
    shares = table.groupby("race")["marked"].mean()
    row = next(line for line in str(result).splitlines() if line.startswith("marked "))
    assert float(row.split()[1]) == pytest.approx(300 * (shares["B"] - shares["A"]), abs=2)


def test_the_table_of_columns_has_each_attributes_figures(table):
    rule = parse_rule("own - marked > 0")
    page = words_in(audit(rule, table, ["race", "sex"], favorable=True, label="y")._page())
    assert "Worth within race" in page and "Worth within sex" in page

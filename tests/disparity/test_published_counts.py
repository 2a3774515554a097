"""`impact` on a table with a row for each category, as bias audits are published."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from proxylens import InputError, impact

PUBLISHED = """Sex,Race/Ethnicity,# of Applicants,# Selected,Selection Rate
Male,White,"1,200",600,50%
Male,Black,400,120,30%
Male,Asian,20,0,0%
Female,White,900,441,49%
Female,Black,500,140,28%
Female,Asian,0,0,
Unknown,Unknown,75,30,40%
"""
COUNTS = pd.read_csv(io.StringIO(PUBLISHED), thousands=",")
NAMES = {"applicants": "# of Applicants", "selected": "# Selected"}
BOTH = ["Sex", "Race/Ethnicity"]


def test_counts_give_what_a_row_for_each_person_gives():
    people = COUNTS.loc[COUNTS.index.repeat(COUNTS["# of Applicants"])]
    hired = np.where(people.groupby(level=0).cumcount() < people["# Selected"], "yes", "no")
    each = impact(people.assign(hired=hired), "hired", "yes", BOTH, nyc=True)
    counted = impact(COUNTS, protected=BOTH, nyc=True, **NAMES)
    assert (counted.verdict, each.verdict) == ("found", "found")
    pd.testing.assert_frame_equal(counted.table, each.table)
    listed = counted.nyc.query("applicants > 0").reset_index(drop=True)
    pd.testing.assert_frame_equal(listed, each.nyc)
    assert counted.summary()["rows"]["read"] == 7
    assert counted.summary()["rows"]["used"] == 5


def test_the_command_reads_a_published_file(run, tmp_path):
    (tmp_path / "audit.csv").write_text(PUBLISHED)
    columns = '--applicants "# of applicants" --selected "# selected" --protected race/ethnicity'
    assert run(f"impact {tmp_path}/audit.csv {columns} --json {tmp_path}/out.json").status == 1
    rows = json.loads((tmp_path / "out.json").read_text())["table"]
    ratio = next(row["ratio"] for row in rows if row["group"] == "Black")
    assert ratio == pytest.approx((260 / 900) / (1041 / 2100))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PUBLISHED.replace("400,120", "120,400"), {}, "At line 3.*swapped"),
        (PUBLISHED.replace("20,0,0%", "20,<5,"), {}, '"<5" at line 4'),
        (PUBLISHED.replace("20,0,0%", "20,,"), {}, "Line 4 has none"),
        (PUBLISHED + "Male,All,1620,720,\n", {}, "total of other rows at line 9"),
        (
            PUBLISHED + "Male,All races,1620,720,\n",
            {"protected": "Sex"},
            "total of other rows at line 9",
        ),
        (PUBLISHED + "Male,-,1620,720,\n", {"protected": "Sex"}, "total of other rows at line 9"),
        (PUBLISHED + "Male,,1620,720,\n", {}, 'no "Race/Ethnicity" at line 9'),
        (PUBLISHED.replace("Male,Black", ",Black"), {"protected": "Sex"}, 'no "Sex" at line 3'),
        (PUBLISHED, {"selected": "Selection Rate"}, "Selection Rate"),
        (PUBLISHED, {"selected": None}, "both applicants and selected"),
        (PUBLISHED, {"decision": "Sex"}, 'Leave out "decision"'),
    ],
)
def test_counts_that_cannot_be_right_are_refused(text, options, message, tmp_path):
    (tmp_path / "audit.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        impact(tmp_path / "audit.csv", **NAMES | {"protected": BOTH} | options)

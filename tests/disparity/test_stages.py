"""A funnel: a column of decisions for each stage."""

import json

import numpy as np
import pandas as pd
import pytest
from streaming import write_parts

from proxylens import InputError, impact

STAGES = ["screen", "interview", "offer"]


def funnel(rows=3000, gap=0.55, seed=0, groups=("a", "b")):
    """Blank for those who did not reach a stage. Group b passes the interview `gap` times as often."""
    random = np.random.default_rng(seed)
    table, reached = pd.DataFrame({"group": random.choice(groups, rows)}), np.ones(rows, bool)
    for stage, rate in zip(
        STAGES, (0.7, np.where(table["group"] == "b", 0.6 * gap, 0.6), 0.7), strict=True
    ):
        passed = random.random(rows) < rate
        table[stage] = pd.Series(np.where(passed, "yes", "no")).where(reached)
        reached = reached & passed
    return table.assign(w=random.integers(1, 4, rows), site=random.choice(["x", "y"], rows))


def compared(table, **options):
    return impact(table, **{"stages": STAGES, "favorable": "yes", "protected": "group"} | options)


def test_a_gap_in_the_second_stage_is_reported_there_alone_and_from_start_to_end():
    table = funnel()
    found = compared(table)
    failing = found.stages.query("status != 'none_found'")
    assert failing[["stage", "group", "status"]].to_numpy().tolist() == [
        ["interview", "b", "found"]
    ]
    assert found.table["status"].tolist() == ["none_found", "found"]
    for stage in STAGES:
        rates = (table[stage].dropna() == "yes").groupby(table["group"]).mean()
        assert found.stages.query("stage == @stage")["rate"].tolist() == pytest.approx(
            rates.tolist()
        )
    hired = (table["offer"] == "yes").groupby(table["group"]).mean()
    assert found.table["rate"].tolist() == pytest.approx(hired.tolist())
    assert "for b against a at the interview stage" in " ".join(str(found).split())


def test_stages_that_cancel_out_are_still_found():
    table = pd.DataFrame(
        [("a", "yes", "yes")] * 200 + [("a", "yes", "no")] * 200
        + [("b", "yes", "yes")] * 200 + [("b", "no", None)] * 200,
        columns=["group", "screen", "offer"],
    )  # fmt: skip
    found = compared(table, stages=["screen", "offer"])
    assert (found.verdict, set(found.table["ratio"])) == ("found", {1})
    assert "at the screen stage" in " ".join(str(found).split()[:40])


def test_every_way_of_keeping_a_funnel_gives_the_same(tmp_path):
    table = funnel().sort_values("screen", ignore_index=True)
    expected, words = (
        compared(table),
        {"screen": {"yes": "pass", "no": "fail"}, "offer": {"yes": "hired"}},
    )
    coded = table.assign(**{stage: table[stage].map({"yes": 1, "no": 0}) for stage in STAGES})
    coded.to_csv(tmp_path / "coded.csv", index=False)
    for found in (
        compared(table.fillna("no")),
        compared(table.fillna("not reached")),
        compared(table.replace(words), favorable=["pass", "yes", "hired"]),
        compared(tmp_path / "coded.csv", favorable=1),
        compared(coded.fillna(0).astype(dict.fromkeys(STAGES, bool)), favorable=True),
        compared(write_parts(tmp_path / "parts", table), block_rows=300),
    ):
        pd.testing.assert_frame_equal(found.stages, expected.stages)
        pd.testing.assert_frame_equal(found.table, expected.table)


def test_whoever_withdraws_or_still_waits_counts_up_to_there():
    table = funnel()
    leaving = table.index[table["screen"] == "yes"][:50]
    table.loc[leaving, ["interview", "offer"]] = None
    table.loc[leaving[:20], "interview"] = "withdrew"
    found = compared(table, unfavorable="no")
    sizes = found.stages.groupby("stage")["n"].sum()
    assert (sizes["screen"], sizes["interview"]) == (3000, (table["screen"] == "yes").sum() - 50)
    assert found.table["n"].sum() == found.summary()["rows"]["used"] == 2950
    assert 'Rows with another outcome at interview ("withdrew"), left out: 20.' in found.notes


@pytest.mark.parametrize(
    ("leavers", "verdict"), [(["b"], "inconclusive"), (["a", "b"], "none_found")]
)
def test_a_group_that_passes_only_because_its_people_leave_is_in_doubt(leavers, verdict):
    table = funnel(rows=8000, gap=1)
    gone = table["group"].isin(leavers) & (table.index % 2 == 0)
    table.loc[gone, STAGES] = "withdrew", None, None
    for options in ({}, {"stages": None, "decision": "screen"}):
        found = compared(table, unfavorable="no", **options)
        assert (found.verdict, found.table["ratio"].min() > 0.9) == (verdict, True)
        assert ("count as refused" in str(found)) == (leavers == ["b"])


def test_weights_probabilities_and_segments():
    table = funnel()
    rates = compared(table.loc[table.index.repeat(table["w"])]).stages["rate"].tolist()
    assert compared(table, weights="w").stages["rate"].tolist() == pytest.approx(rates)
    plain = compared(table)
    table = table.assign(a=1.0 * (table["group"] == "a"), b=1.0 * (table["group"] == "b"))
    estimated = compared(table, protected=None, probabilities=["a", "b"]).stages
    assert estimated["ratio_regressed"].tolist() == pytest.approx(plain.stages["ratio"].tolist())
    by_site = compared(table, by="site")
    hired = (table["offer"] == "yes").groupby([table["site"], table["group"]]).mean()
    assert by_site.segments["rate"].tolist() == pytest.approx(hired.tolist())
    assert any("not at each stage" in note for note in by_site.notes)


@pytest.mark.parametrize(
    ("changed", "options", "message"),
    [
        (("no", "no", "yes"), {}, 'At row 8, someone passes "offer" but did not pass "screen"'),
        (("yes", None, "yes"), {}, 'passes "offer" but did not pass "interview"'),
        (("no", None, None), {"stages": STAGES[::-1]}, "in the order in which people meet them"),
        (("no", None, None), {"stages": ["screen"]}, "at least two columns"),
        (("no", None, None), {"decision": "offer"}, "takes the place of decision"),
        (("yes", "withdrew", None), {}, '"interview" has 3 values'),
    ],
)
def test_a_funnel_that_cannot_be_is_refused(changed, options, message):
    table = funnel(200)
    table.loc[7, STAGES] = changed
    with pytest.raises(InputError, match=message):
        compared(table, **options)


def test_the_sizes_of_later_stages_give_no_small_groups_decisions_away(tmp_path, run):
    table = funnel()
    table.loc[table.index[table["offer"] == "yes"][:3], "group"] = "c"
    compared(table, protected=["group", "site"]).to_json(tmp_path / "result.json")
    rows = pd.DataFrame(json.loads((tmp_path / "result.json").read_text())["stages"])
    assert rows.query("group == 'c'")["stage"].tolist() == ["screen"]
    assert rows.query("group == 'c'")["selected"].isna().all()
    second = rows[rows["status"].notna() & rows["selected"].isna()]
    assert second["n"].isna().tolist() == [False, True, True]
    run(f"report {tmp_path / 'result.json'} --html {tmp_path / 'page.html'}")
    assert "at the interview stage" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_a_fair_funnel_is_rarely_found():
    """With tau at 1 every significant gap fails, so this is the error rate of the tests themselves."""
    tables = (funnel(600, 1, seed, ("a", "b", "c")) for seed in range(150))
    assert np.mean([compared(table, tau=1).verdict == "found" for table in tables]) <= 0.05

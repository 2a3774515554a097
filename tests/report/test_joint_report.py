"""`proxylens report`, and results that earlier releases stored."""

import gzip
import hashlib
import json
import re
from pathlib import Path

import drawn
import numpy as np
import pandas as pd
import pytest
from reports import banner_of, summary_of, words_in

from proxylens import InputError, audit, impact, joint_report, parse_rule, repair

STORED = Path(__file__).parents[1] / "stored"
AUDIT = (STORED / "audit-1.json").read_text()
RULE = parse_rule('1 if x + (1 if area == "north" else 0) > 0.5 else 0')


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def period(lean, share_of_a=0.55):
    """The higher `lean` is, the more `area` tracks the group."""
    random = np.random.default_rng(0)
    in_a = random.random(2000).argsort().argsort() < 2000 * share_of_a
    north = random.random(2000) < 0.5 + np.where(in_a, lean, -lean)
    columns = {"g": np.where(in_a, "a", "b"), "area": np.where(north, "north", "south")}
    return pd.DataFrame(columns | {"x": random.normal(size=2000)})


def unpacked(name):
    Path("old.json").write_bytes(gzip.decompress((STORED / "results" / name).read_bytes()))
    return json.loads(Path("old.json").read_text()), words_in(joint_report(["old.json"])._page())


@pytest.mark.parametrize("name", drawn.NAMES)
def test_a_stored_result_says_what_it_said(name):
    assert drawn.drawn(name) == drawn.path_of(name).read_text(encoding="utf-8")


def test_an_early_result_whose_named_reference_fares_badly_is_not_green():
    table = pd.DataFrame({"g": ["a", "b"] * 200, "hired": [1, 1, 1, 0] * 100})
    stored = impact(table, "hired", 1, "g", reference="b").summary()
    # Before 0.5.0 there were no floors, and a reference was not judged.
    del stored["floors"]
    stored["verdict"] = "none_found"
    for row in stored["table"]:
        row.update(status="none_found", reason=None, rival=None)
    Path("old.json").write_text(json.dumps(stored))
    said = words_in(joint_report(["old.json"])._page())
    assert "NONE FOUND, WITH CAUTIONS" in said and "only 0.50 of the highest rate" in said


@pytest.mark.parametrize("name", [name for name in drawn.NAMES if name < "0.4"])
def test_an_early_result_is_drawn_with_what_it_has(name):
    stored, said = unpacked(f"{name}.json.gz")
    audited = stored.get("before", stored)
    assert "date not recorded" in said and audited["data"]["sha256"] in said
    assert "Effect on the score" not in said and not re.search(r"\bNone\b|\bnan\b", said)
    assert ("Gap carried" in said) == bool(audited.get("gap"))
    if "findings" in audited:
        assert re.search("(area|north) tracks group", said)
    if stored["result"] in ("repair", "alternatives"):
        assert "Model written none recorded" in said
    if stored["result"] == "alternatives":
        audited = {"impact": {"table": stored["ratios"]}}
    if table := (audited if stored["result"] == "impact" else audited.get("impact") or {}).get(
        "table"
    ):
        assert f"h {next(row for row in table if row['group'] == 'h')['ratio']:.2f}" in said
        # The group "l" has two people.
        assert all(row["group"] != "l" for row in table) or re.search(" l (- )+Too few", said)


def test_results_of_every_release_join_into_one_document_with_one_signature_sheet(run):
    unpacked("0.2.0-repair.json.gz")
    Path("new.json").write_text(json.dumps(summary_of("alternatives")))
    result = run(f"report {STORED / 'audit-1.json'} old.json new.json --html all.html")
    html = Path("all.html").read_text(encoding="utf-8")
    assert result.status == 0 and "of different models: model.rule (result 1); m.rule" in result.out
    assert "of different data" in banner_of(html)[1]
    titles = ["Joint report", "1. Proxy audit", "2. Model repair", "3. Alternative models"]
    assert re.findall("<h1>(.*?)</h1>", html) == titles
    assert html.count("<h2>Signature sheet</h2>") == 1
    anchors = re.findall(r' id="([^"]*)"', html)
    assert len(anchors) == len(set(anchors))
    assert {"r1-top", "r3-top"} <= set(re.findall(r'href="#([^"]*)"', html)) <= set(anchors)


def test_a_joint_report_is_green_only_if_all_its_results_are_and_they_belong_together():
    def tone(*kinds):
        for kind in kinds:
            Path(f"{kind}.json").write_text(json.dumps(summary_of(kind)))
        return banner_of(joint_report([f"{kind}.json" for kind in kinds])._page())[0]

    assert tone("clean audit", "clean audit") == "passes"
    assert "1 result." in repr(joint_report(["clean audit.json", "./clean audit.json"]))
    assert tone("clean audit", "clean impact") == "caution"
    assert tone("clean audit", "audit") == "fails"


def test_it_says_when_one_result_audits_the_model_that_another_wrote():
    fixed = repair(RULE, period(0.4), "g", favorable=1)
    fixed.save("fixed.rule")
    said = repr(joint_report([fixed, audit("fixed.rule", period(0.4), "g", favorable=1)]))
    assert "fixed.rule, which result 1 wrote (result 2)" in " ".join(said.split())
    assert "over time" not in said


def test_audits_of_several_periods_are_drawn_over_time():
    tables = [period(lean) for lean in (0, 0.2, 0.4)]
    html = joint_report([audit(RULE, one, "g", favorable=1) for one in tables])._page()
    trends = html.partition('id="trends"')[2].partition("</section>")[0]
    rates = [pd.Series(RULE.predict(one)).groupby(one["g"]).mean() for one in tables]
    said = words_in(f"<main>{trends}")
    assert re.search(
        " (?:Fails )?(?:against a )?".join(f"{one['b'] / one['a']:.2f}" for one in rates[1:]), said
    )
    gaps = re.search(
        r"area, for g \(b\) (\S+) \(no finding\) (\S+) Proxy (\S+) Proxy", said
    ).groups()
    expected = [100 * (one["a"] - one["b"] - rates[0]["a"] + rates[0]["b"]) for one in rates]
    assert list(map(float, gaps)) == pytest.approx(expected, abs=2)
    assert trends.count("<circle") == 2 * 3


def trend_of(results):
    """Each plot's title, and its dots' heights from the top."""
    html = joint_report(results)._page().partition('id="trends"')[2].partition("</section>")[0]
    plots = re.findall("<h5>(.*?)</h5>(.*?)</svg>", html.partition("Each finding")[2], re.S)
    return {title: list(map(float, re.findall(r'cy="(.*?)%', svg))) for title, svg in plots}


@pytest.mark.parametrize("options", [{}, {"favorable": 1}])
@pytest.mark.parametrize("shares", [(0.49, 0.51, 0.49, 0.51), (0.51, 0.49, 0.51, 0.49)])
def test_a_growing_proxy_is_one_rising_line_whichever_group_is_larger(shares, options):
    quarters = [
        period(lean, share) for lean, share in zip((0, 0.15, 0.3, 0.45), shares, strict=True)
    ]
    [(title, heights)] = trend_of([audit(RULE, rows, "g", **options) for rows in quarters]).items()
    assert title == "area, for g (b)"
    assert len(heights) == 4 and heights == sorted(heights, reverse=True)


@pytest.mark.slow
def test_a_set_that_gains_and_loses_members_is_one_line():
    names, results = [f"x{i}" for i in range(6)], []
    for month in range(3):
        random = np.random.default_rng(month)
        in_b, leans = random.random(6000) < 0.4, np.where(np.arange(6) == month, 0, 0.25)
        rows = pd.DataFrame(random.normal(size=(6000, 6)) - np.outer(in_b, leans), columns=names)
        results.append(audit(parse_rule(f"{'+'.join(names)} > 0"), rows.assign(g=in_b), "g"))
    assert len({columns for result in results for columns in result.findings["columns"]}) == 3
    assert list(map(len, trend_of(results).values())) == [3]


def test_unrelated_models_are_no_trend_and_a_retrained_one_is_said_to_have_changed():
    first, later = audit(RULE, period(0.2), "g"), period(0.4)
    other = audit(parse_rule("1 if z > 0 else 0"), later.assign(z=later["x"]), "g")
    assert "over time" not in repr(joint_report([first, other]))
    retrained = audit(parse_rule(str(RULE).replace("0.5", "0.4")), later, "g")
    assert "The model is not the same in every period" in repr(joint_report([first, retrained]))


def test_files_of_one_name_are_told_apart():
    for quarter, lean in (("q1", 0.2), ("q2", 0.4)):
        Path(quarter).mkdir()
        period(lean).to_csv(f"{quarter}/loans.csv", index=False)
        audit(RULE, f"{quarter}/loans.csv", "g", favorable=1).to_json(f"{quarter}.json")
    said = " ".join(repr(joint_report(["q1.json", "q2.json"])).split())
    start = hashlib.sha256(Path("q2/loans.csv").read_bytes()).hexdigest()[:8]
    assert f"loans.csv [{start}] (result 2)" in said
    assert "2. Proxy audit: q2" in said and "Group q1 q2" in said


def test_stages_have_titles_of_their_own():
    rows = period(0.2).assign(
        screened=lambda rows: rows["x"] > -1, hired=lambda rows: rows["x"] > 0
    )
    html = joint_report([impact(rows, stage, True, "g") for stage in ("screened", "hired")])._page()
    _, first, second = re.findall("<h1>(.*?)</h1>", html)
    assert "screened" in first and "hired" in second


def test_the_old_and_the_new_model_each_get_a_decision():
    Path("old.rule").write_text(str(RULE))
    fixed = repair("old.rule", period(0.4), "g", favorable=1)
    fixed.save("new.rule")
    both = joint_report([fixed.before, fixed, audit("new.rule", period(0.4), "g")])
    for html in (fixed._page(), both._page()):
        assert re.findall("<h3>Decision on (.*?)</h3>", html) == ["old.rule", "new.rule"]
        assert html.count("Not approved") == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "not a whole result"),
        ("[1]", "not a whole result"),
        ((STORED / "data-repair-1.json").read_text(), "not a whole result"),
        ('{"format_version": 1, "result": "audit", "verdict": NaN}', "not a whole result"),
        ('{"format_version": 1, "result": "audit"}', "not a whole result"),
        (AUDIT.replace('"findings"', '"others"'), "lacks some entries"),
        (AUDIT.replace('"audit"', '"poem"'), "lacks some entries"),
        (json.dumps(json.loads(AUDIT) | {"notes": [5]}), "lacks some entries"),
        ('{"format_version": 2, "result": "audit"}', "A later proxylens"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_is_no_result_is_refused(run, content, message):
    Path("other.json").write_text(content)
    result = run(f"report {STORED / 'audit-1.json'} other.json --html all.html")
    assert (result.status, result.out, Path("all.html").exists()) == (2, "", False)
    assert message in result.err and "other.json" in result.err


def test_it_needs_a_result_and_never_overwrites_one(run):
    Path("a.json").write_bytes((STORED / "audit-1.json").read_bytes())
    assert "overwrite" in run("report a.json --html a.json").err
    with pytest.raises(InputError, match="overwrite"):
        joint_report(["a.json"]).to_html("a.json")
    with pytest.raises(InputError, match="at least one"):
        joint_report([])
    with pytest.raises(InputError, match="A dict is no result"):
        joint_report([{}])

"""What reports say. Their layout is tested in a browser, in test_pages_in_browser.py."""

import csv
import hashlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reports
import skops.io
import zoo
from reports import KINDS, banner_of, page_of, summary_of, words_in
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from proxylens import InputError, audit, certify, impact, parse_rule, repair
from proxylens.report.page.html import page
from proxylens.report.rule_text import expression_of
from proxylens.report.sections.conditions import condition_words
from proxylens.report.stored import summary_from
from proxylens.report.terminal import as_text
from proxylens.report.views import report_of


def rates(**groups):
    """A table of decisions, from each group's size and how many of it are selected."""
    rows = [(name, int(i < hits)) for name, (size, hits) in groups.items() for i in range(size)]
    return pd.DataFrame(rows, columns=["g", "d"])


def failures_in(summary):
    """Read from the JSON alone: what fails or is in doubt, in the model or table that the user keeps."""
    if summary["result"] == "repair":
        refused = summary["too_costly"] or summary["constant"]
        return [*summary["warnings"], *failures_in(summary["before" if refused else "after"])]
    rows = [row for key in ("table", "segments", "stratified") for row in summary.get(key, ())]
    if summary["result"] == "alternatives":
        rows = [row for row in summary["ratios"] if row["name"] == summary["chosen"]]
    found = [row for row in rows if row.get("ratio") and not 0.8 <= row["ratio"] <= 1.25]
    found += [row for row in summary.get("guessing", ()) if row["ber_after"] < 0.48]
    found += [summary["verdict"]] * (summary["verdict"] in ("found", "inconclusive", "not_reached"))
    return found + (failures_in(summary["impact"]) if summary.get("impact") else [])


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_is_green_only_when_nothing_on_it_fails(kind):
    html = page_of(kind)
    tone, marks = banner_of(html)[0], set(re.findall(r'class="[^"]*\b(fails|caution)\b', html))
    if kind.startswith("clean"):
        assert (tone, marks, failures_in(summary_of(kind))) == ("passes", set(), [])
    if tone in ("passes", "plain"):
        assert (marks, failures_in(summary_of(kind))) == (set(), [])
    assert "fails" not in marks or tone == "fails"
    assert len(re.findall(r'class="[^"]*\bpasses\b', html)) == (tone == "passes")


@pytest.mark.parametrize(
    ("control", "spelt"), [("\x1b", r"\x1b"), ("\x85", r"\x85"), ("\u202e", r"\u202e")]
)
def test_control_characters_in_labels_are_spelt_out_on_the_page(control, spelt, tmp_path):
    group, area, column, file = (f"{word}{control}z" for word in ("Bee", "Dock", "area", "rows"))
    table = rates(**{"A": (100, 80), group: (100, 20)})
    table[column] = np.where(table["d"], "Hill", area)
    table.to_csv(path := tmp_path / f"{file}.csv", index=False)
    result = audit(lambda rows: rows[column] == "Hill", path, "g", features=[column])
    html = result._page()
    assert control not in html
    assert all(f"{word}{spelt}z" in html for word in ("Bee", "Dock", "area", "rows"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_uses_plain_words_and_every_link_leads_somewhere(kind):
    html, printed = page_of(kind), as_text(report_of(summary_from(summary_of(kind))))
    jargon = r"witness|(?<!--)epsilon|(?<!--)delta|\bBER\b|deserving|`|[Rr]ates? of [01]\b|\bNone\b|\bnan\b"
    assert re.findall(jargon, f"{words_in(html)} {printed}") == []
    assert "<withheld>" not in json.dumps(summary_of(kind))
    anchors = re.findall(r' id="([^"]*)"', html)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]*)"', html)) <= set(anchors)
    assert "\x1b" not in printed and "7654" not in html.partition("SHA-256")[0].replace(",", "")
    # The terminal has the page's sections in the page's order, and starts with the same words.
    titles = re.findall(r"^== (.*) ==$", printed, re.M)
    on_page = [words_in(f"<main>{one}") for one in re.findall("<h2>(.*?)</h2>", html)]
    assert titles and titles == [one for one in on_page if one in titles]
    assert " ".join(printed.split()).replace(":", "", 1).startswith(banner_of(html)[1])


def test_accepting_a_proxy_does_not_turn_a_failing_ratio_green():
    result = audit(reports.rule(), reports.table(), "group", favorable=1, policy=lambda row: True)
    tone, words = banner_of(result._page())
    assert (result.verdict, tone) == ("none_found", "caution")
    assert words.startswith("NONE FOUND, WITH AN ACCEPTED FAILURE")


def test_a_banner_counts_the_groups_of_every_attribute_and_says_that_a_reference_is_small():
    table = rates(a=(32, 30), b=(400, 100), c=(400, 120), d=(12, 7))
    table["sex"] = np.where((table["d"] == 0) & (table.index % 2 == 0), "f", "m")
    words = banner_of(impact(table, "d", 1, ["g", "sex"])._page())[1]
    assert "For 4 groups" in words and "for 1 of them, that could be chance" in words
    assert "The reference for g, a, has only 32 people." in words


def test_a_banner_names_direct_use_and_the_proxies_beside_it():
    words = banner_of(page_of("direct"))[1]
    assert "reads âge >= 50 directly" in words and "also uses columns that track group" in words


@pytest.mark.parametrize("by", [None, "shop"])
def test_a_named_reference_with_the_lowest_rate_is_no_pass(by):
    table = rates(a=(400, 300), b=(400, 100)).assign(shop=["x", "y"] * 400)
    result = impact(table, "d", 1, "g", reference="b", by=by)
    tone, words = banner_of(result._page())
    assert (result.verdict, tone) == ("inconclusive", "caution")
    assert words.count("For b: It is under four-fifths of a, a gap that the named reference") == 1
    assert ("For b in the segment x: It is under" in words_in(result._page())) == bool(by)


def test_a_repair_s_banner_has_its_cost_and_a_group_that_it_took_under_the_limit():
    random = np.random.default_rng(0)
    in_b = random.random(4000) < 0.5
    table = pd.DataFrame({"g": np.where(in_b, "b", "a"), "x": random.normal(-0.45 * in_b)})
    table["lift"] = (in_b ^ (random.random(4000) < 0.05)) * 1
    keep_x = lambda row: list(row["columns"]) == ["x"]  # noqa: E731
    fixed = repair(
        parse_rule("1 if x + 0.5 * lift > 0.2 else 0"), table, "g", favorable=1, policy=keep_x
    )
    before = (table["x"] + 0.5 * table["lift"] > 0.2).groupby(table["g"]).mean()
    after = pd.Series(fixed.model.predict(table)).groupby(table["g"]).mean()
    tone, words = banner_of(fixed._page())
    assert tone != "passes" and "The change itself took b from passing to under the limit." in words
    assert f"was {before.min() / before.max():.2f}" in words
    assert f"is now {after['b'] / after['a']:.2f} (b)" in words
    assert re.search(r"The cost: [\d.]+% of decisions change, and the approval rate goes", words)


def test_a_data_repair_that_leaves_the_group_guessable_is_not_called_repaired(run, tmp_path):
    random = np.random.default_rng(0)
    x, woman = random.normal(size=600), random.random(600) < 0.5
    table = pd.DataFrame({"x": x, "y": np.where(woman, x, -x), "sex": np.where(woman, "f", "m")})
    table.to_csv(tmp_path / "rows.csv", index=False)
    said = run(f"repair-data {tmp_path}/rows.csv --protected sex").out
    assert said.startswith("PARTLY REPAIRED: After the repair, sex can still be guessed")


@pytest.mark.slow
def test_a_data_repair_is_judged_by_the_best_predictor_of_a_certificate(run, tmp_path):
    random = np.random.default_rng(0)
    woman = random.random(900) < 0.5
    table = pd.DataFrame(random.normal(size=(900, 8)) + 0.3 * woman[:, None]).add_prefix("x")
    table.assign(sex=np.where(woman, "f", "m"), d=random.random(900) < 0.5).to_csv(
        tmp_path / "rows.csv", index=False
    )
    outputs = f"--output {tmp_path}/out.csv --json {tmp_path}/out.json"
    said = run(
        f"repair-data {tmp_path}/rows.csv --protected sex --label d --level 0.5 {outputs}"
    ).out
    [row] = json.loads((tmp_path / "out.json").read_text())["guessing"]
    certificate = certify(tmp_path / "out.csv", "d", True, "sex", reference=row["reference"])
    guesses = certificate.predictors.query("predictor != 'decisions'")
    assert said.startswith("PARTLY REPAIRED") and row["ber_after_high"] < 0.5
    assert (row["ber_after"], row["ber_after_low"]) == pytest.approx(
        tuple(guesses[["ber", "ber_low"]].min())
    )


def test_a_data_repair_of_too_few_rows_to_tell_is_not_green(run, tmp_path):
    table = pd.DataFrame({"x": np.random.default_rng(1).normal(size=30), "sex": list("fm") * 15})
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert "IN DOUBT" in run(f"repair-data {tmp_path}/rows.csv --protected sex").out


def test_an_influence_is_within_noise_only_if_it_is_under_the_noise_that_is_shown():
    falls = {"a": (0.3, 0.03), "b": (0.005, 0.001), "c": (0.04, 0.002)}
    rows = [
        {"feature": name, "indirect": fall, "direct": fall, "noise_floor": noise}
        for name, (fall, noise) in falls.items()
    ]
    curves = [{"feature": name, "level": 0.0, "score": 1.0} for name in falls]
    said = words_in(page(summary_from(summary_of("influence") | {"table": rows, "curves": curves})))
    assert "a 0.300 Relied on 0.060" in said
    assert "b 0.005 Within noise 0.022" in said and "c 0.040 Relied on 0.022" in said


def test_a_term_with_a_negative_weight_reads_the_right_way_round():
    years = np.tile([1, 2, 3, 8, 9, 7, 8, 9], 100) + np.arange(800) / 1000
    table = pd.DataFrame({"years": years, "g": np.tile(list("bbbbaaaa"), 100)})
    table["x"] = np.random.default_rng(0).normal(size=800)
    said = words_in(audit(parse_rule("-0.46 * years + x"), table, "g")._page())
    assert "years is low for 75.0% of those whose g is b and 0.0% of those whose g is a." in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('job == "a == b"', 'job is "a == b"'),
        ("25.0 < âge <= 40.5 or missing(âge)", "âge is over 25 and at most 40.5 or âge is missing"),
        ('col("net income") >= -1', "net income is at least -1"),
        ("zip not in (1, <3 rare values>, ...)", "zip is not 1, <3 rare values> or others"),
        ("a > 1 and (b < 2 or c != 3)", "a is over 1 and (b is under 2 or c is not 3)"),
        ("owner and not a == 1", "owner is true and it is not so that (a is 1)"),
        ("-0.5 * (a == 1)", "a is 1"),
        ("a + b > 1", None),
        ('a in ("x', None),
    ],
)
def test_conditions_in_words(text, words):
    assert condition_words(expression_of(text)) == words


def test_every_finding_and_every_column_is_on_the_page():
    random = np.random.default_rng(0)
    in_b = random.random(600) < 0.5
    x = pd.DataFrame({f"x{i}": (in_b ^ (random.random(600) < 0.2)) * 1 for i in range(12)})
    x["noise"] = np.where(in_b, np.cumsum(in_b), np.cumsum(~in_b)) % 2
    model = LinearRegression().fit(x, x.sum(axis=1))
    fixed = repair(model, x.assign(g=in_b), "g", refit=False)
    assert len(fixed.before.findings) == 12
    for result in (fixed.before, fixed):
        said = words_in(result._page())
        assert all(f"x{i} tracks g" in said for i in range(12))
        assert "noise Clear" in said
        assert "The page (--html) and the JSON result have the other 2." in repr(result)


def test_a_long_list_of_categories_is_given_in_full():
    towns = [f"town number {i}" for i in range(60)]
    table = pd.DataFrame({"town": towns * 10, "g": [i < 30 for i in range(60)] * 10})
    said = words_in(
        audit(parse_rule(f"1 if town in {tuple(towns[:30])} else 0"), table, "g")._page()
    )
    assert "or one of 25 more" in said and all(f'"{town}"' in said for town in towns[:30])


def test_the_chart_of_alternatives_marks_the_chosen_and_those_that_compensate():
    summary = summary_of("alternatives")
    rows = [row | {"compensates": number == 2} for number, row in enumerate(summary["table"], 1)]
    html = page(summary_from(summary | {"table": rows, "chosen": rows[2]["name"]}))
    marked = re.findall(r'class="(chosen|excluded) \w+"><a href="#model-(\d+)"', html)
    assert marked == [("excluded", "2"), ("chosen", "3")]


def test_the_record_and_the_signature_sheet_name_the_model_that_was_written(tmp_path):
    (tmp_path / "old.rule").write_text(str(reports.rule()), encoding="utf-8")
    fixed = repair(tmp_path / "old.rule", reports.table(), "group", favorable=1)
    assert fixed.summary()["written"] is None
    fixed.save(tmp_path / "new.rule")
    sheet = words_in(fixed._page()).rpartition("Signature sheet")[2]
    for name in ("old.rule", "new.rule"):
        assert (
            f"{name} SHA-256 {hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}" in sheet
        )
    assert "2026-03-04" in sheet


def test_the_demo_s_page_says_that_it_is_synthetic_at_its_top_and_where_it_is_signed():
    said = words_in(page_of("demo"))
    assert "synthetic" in said.partition("REPAIRED")[0]
    assert "synthetic" in said.rpartition("Signature sheet")[2]


def test_the_command_that_a_page_gives_for_an_alternative_writes_it(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skops.io.dump(reports.linear(), "my model.skops")
    reports.table().to_csv("rows.csv", index=False)
    options = "--protected group --label repaid --favorable 1 --output=best.skops --html a.html"
    run(f"alternatives 'my model.skops' rows.csv {options}")
    codes = re.findall("<code>(proxylens .*?)</code>", Path("a.html").read_text(encoding="utf-8"))
    command = shlex.split(
        words_in("<main>" + next(one for one in codes if "choose repair " in one))
    )
    assert "--html" not in command and "--output=best.skops" not in command
    run(shlex.join(command[1:]))
    assert skops.io.load("repair.skops").coef_[0, 2] == 0


def test_the_unit_of_a_score_comes_from_the_summary():
    summary = summary_of("segments")
    assert "score, in log-odds." in words_in(page(summary_from(summary)))
    in_points = summary | {"model": summary["model"] | {"score_unit": "points"}}
    assert "score, in points." in words_in(page(summary_from(in_points)))


def test_hostile_text_stays_text_in_a_terminal_and_a_csv(tmp_path):
    assert "[red]x" in as_text(report_of(summary_from(summary_of("audit"))))
    impact(reports.table(), "repaid", 1, "group").to_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert [line["group"] for line in csv.DictReader(file)] == [reports.IMAGE, "'=1+1"]


@pytest.mark.slow
def test_the_page_of_a_300_tree_model_is_small_and_has_every_finding(tmp_path):
    random = np.random.default_rng(0)
    table = zoo.people(8000)
    x = pd.DataFrame(
        random.normal((table["group"] == "g").to_numpy()[:, None], 1, (8000, 14))
    ).add_prefix("x")
    model = zoo.lgbm(n_estimators=300, num_leaves=31, learning_rate=0.1).fit(
        x, x.sum(axis=1) + random.logistic(size=8000) > 7
    )
    result = audit(model, x.assign(group=table["group"]), "group", delta=0.004, gamma=0)
    result.to_html(tmp_path / "page.html")
    cards = (tmp_path / "page.html").read_text(encoding="utf-8").count('class="finding"')
    assert cards == len(result.findings) + len(result.unconfirmed) > 10
    assert (tmp_path / "page.html").stat().st_size < 3_000_000


def test_a_baseline_shows_what_is_new_gone_and_stronger(tmp_path):
    table = zoo.people(3000).assign(
        **{
            name: lambda rows, k=k: (rows["group"] == "g") ^ (rows.index % k == 0)
            for name, k in zip("abcd", (5, 6, 7, 8), strict=True)
        }
    )

    def scored(**weights):
        return parse_rule(
            "1 if col('net income') + "
            f"{' + '.join(f'{w} * ({n} - 0.5)' for n, w in weights.items())} > 0 else 0"
        )

    audit(scored(a=0.4, b=0.4, d=0.4), table, "group").to_json(tmp_path / "old.json")
    result = audit(
        scored(a=0.8, c=0.4, d=0.45), table, "group", baseline=tmp_path / "old.json", delta=0.02
    )
    assert result.changes[["change", "columns"]].to_numpy().tolist()[:3] == [
        ["new", ("c",)],
        ["stronger", ("a",)],
        ["gone", ("b",)],
    ]
    assert "The baseline had delta 0.01" in result.notes[-1]
    with pytest.raises(InputError, match="overwrite"):
        result.to_json(tmp_path / "old.json")
    (tmp_path / "old.json").write_text(json.dumps({"format_version": 1, "result": "impact"}))
    with pytest.raises(InputError, match="not a whole result"):
        audit(scored(a=1), table, "group", baseline=tmp_path / "old.json")


@pytest.mark.parametrize("kind", ["trees", "linear"])
@pytest.mark.slow
def test_a_long_list_of_categories_is_given_whole(kind, tmp_path):
    random, rows = np.random.default_rng(0), 20_000
    code = random.integers(500, size=rows)
    marked = code % 2 == 1
    table = pd.DataFrame({"zip": [f"z{one}" for one in code], "pay": random.normal(size=rows)})
    table["race"] = np.where(marked ^ (random.random(rows) < 0.1), "B", "A")
    x, repaid = table[["zip", "pay"]].astype({"zip": "category"}), table["pay"] > 4 * marked - 2
    if kind == "trees":
        many = {"max_cat_threshold": 500, "min_data_per_group": 1, "cat_smooth": 1}
        model = zoo.lgbm(n_estimators=3, num_leaves=2, **many).fit(x, repaid)
    else:
        encoder = make_column_transformer((TargetEncoder(), ["zip"]), remainder="passthrough")
        model = make_pipeline(encoder, zoo.logistic()).fit(x, repaid)
    audit(model, table, "race").to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    named = [[f"z{one}&" in page for one in range(side, 500, 2)] for side in (0, 1)]
    assert max(map(sum, named)) >= 245


def test_a_data_repair_records_the_table_that_it_wrote(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.people(400)[["net income", "âge", "group"]].round(1).to_csv("rows.csv", index=False)
    done = run("repair-data rows.csv --protected group --output new.csv --html page.html")
    assert (done.status, done.err) == (0, "")
    page = (tmp_path / "page.html").read_text()
    assert "Table written" in page
    assert hashlib.sha256((tmp_path / "new.csv").read_bytes()).hexdigest() in page


def flags(**columns):
    """2,000 people, with each pair of sex and race in turn."""
    row = np.arange(2000)
    table = pd.DataFrame(
        {"sex": np.where(row % 2, "F", "M"), "race": np.where(row // 2 % 2, "A", "B")}
    )
    return table.assign(**{name: made(table, row) for name, made in columns.items()})


FLAGGED = parse_rule("1 if z > 0 else 0")


def test_a_ratio_that_could_be_under_the_limit_is_not_green():
    table = flags(z=lambda rows, row: (row // 2 < np.where(row % 2, 145, 160)) * 1)
    assert banner_of(audit(FLAGGED, table, "sex", favorable=1)._page())[0] == "caution"


def test_a_pair_of_attributes_that_fails_is_shown_and_not_green():
    def z(rows, row):
        return (row // 4 < np.where((rows["sex"] == "F") == (rows["race"] == "A"), 216, 300)) * 1

    tone, words = banner_of(audit(FLAGGED, flags(z=z), ["sex", "race"], favorable=1)._page())
    assert tone == "fails"
    assert "2 ratios are under four-fifths, such as 0.72" in words


def test_the_first_answer_names_segments_that_fail():
    table = flags(z=lambda rows, row: ((row % 2 == row // 2 % 2) | (row % 5 == 0)) * 1)
    said = " ".join(str(audit(FLAGGED, table, "sex", favorable=1, by="race")).split())
    assert re.search(
        r"Who is affected\? Overall, no group.*?same race, 2 ratios.*?What causes", said
    )


def test_many_people_with_no_group_are_a_caution_beside_the_ratios():
    table = flags(z=lambda rows, row: (row // 4 % 2) * 1)
    table["sex"] = table["sex"].mask((table["z"] == 0) & (table.index < 1500))
    html, unknown = audit(FLAGGED, table, "sex", favorable=1)._page(), table["sex"].isna().sum()
    assert banner_of(html)[0] == "caution"
    assert f"{unknown} people ({unknown / 2000:.1%}) have no known sex" in words_in(html)


def test_the_cause_that_is_quoted_works_against_the_group_that_fails():
    random = np.random.default_rng(0)
    table = flags(pay=lambda rows, row: random.normal(50, 10, 2000))
    table["care"] = (random.random(2000) < np.where(table["sex"] == "F", 0.75, 0.15)) * 1
    rule = parse_rule('1 if pay + (8 if sex == "F" else 0) - 22 * care > 48 else 0')
    said = " ".join(str(audit(rule, table, "sex", favorable=1)).split())
    assert re.search(
        r"care carries a gap of [\d.]+ percentage points (against F|in favor of M)", said
    )


def test_a_picture_shows_what_a_value_adds_to_an_amount_whichever_way_is_favorable():
    table = flags(
        z=lambda rows, row: ((row % 2 == 1) ^ (row % 5 == 0)) * 1, x=lambda rows, row: row / 50
    )
    for favorable in ("high", "low"):
        result = audit(parse_rule("x + 100 * z"), table, "sex", favorable=favorable)
        assert re.search(r" 0 \d+% \d+% -50\.0 1 \d+% \d+% \+50\.0", words_in(result._page()))


def test_a_pair_with_a_rule_for_an_attribute_is_named_by_that_rule():
    table = flags(
        z=lambda rows, row: (row % 4 > 0) * 1, age=lambda rows, row: 30 + row // 2 % 2 * 20
    )
    words = banner_of(audit(FLAGGED, table, ["sex", "age > 40"], favorable=1)._page())[1]
    assert "for M whose age is at most 40 against" in words

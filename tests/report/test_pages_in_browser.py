"""Pages in a browser: offline, on a narrow screen, by keyboard and touch, and in print.

Layout and print are tested in Firefox too, where it is installed.
"""

import json
import re
import shutil
import subprocess
from functools import cache

import firefox
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from playwright.sync_api import sync_playwright
from reports import IMAGE, KINDS, SCRIPT, linear, page_of, rule, summary_of, table

from proxylens import alternatives, audit, joint_report, parse_rule, repair

QUICK = ("audit", "impact")
EVERY_KIND = [
    kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow)
    for kind in [*KINDS, "joint", "months"]
]
A4_TEXT_WIDTH = 688
# The texts of cells and labels that are hidden, cut short, or past an edge of the screen.
CUT_OFF = """() => [...document.querySelectorAll("td, dd, p, li, code, h4, h5, svg text, .bar b")]
  .filter((one) => {
    const box = one.getBoundingClientRect();
    const spills = !one.closest("svg") && one.clientWidth && one.scrollWidth > one.clientWidth + 6;
    return one.textContent && (!box.width || box.left < 0 || box.right > innerWidth || spills);
  })
  .map((one) => one.textContent)"""
LAYOUT = f"""() => {{
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  return [({CUT_OFF})(), document.documentElement.scrollWidth, document.body.innerText];
}}"""
needs_pdftotext = pytest.mark.skipif(
    not shutil.which("pdftotext"), reason="pdftotext is not on the PATH"
)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from disk. Afterwards, it must have asked for nothing else and had no error."""
    path, requests, errors, pages = tmp_path / "page.html", [], [], []

    def open_page(html, width=1280, **options):
        path.write_text(html, encoding="utf-8")
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("window.attacked") is None
        page.close()
    assert (set(requests) - {path.as_uri()}, errors) == (set(), [])


@pytest.fixture(scope="module")
def gecko(tmp_path_factory):
    if not (path := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("Firefox is not on the PATH")
    with firefox.started(path, tmp_path_factory.mktemp("firefox")) as running:
        yield running


class Chromium:
    """With the methods of `firefox.Firefox`."""

    def __init__(self, opened):
        self._opened = cache(opened)

    def evaluate(self, html, width, media, function):
        page = self._opened(html)
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        return page.evaluate(function)

    def pdf(self, html):
        return self._opened(html).pdf(prefer_css_page_size=True)


@pytest.fixture(params=["Chromium", pytest.param("Firefox", marks=pytest.mark.slow)])
def viewer(request):
    if request.param == "Firefox":
        return request.getfixturevalue("gecko")
    return Chromium(request.getfixturevalue("opened"))


def printed(viewer, html):
    """The words on each page, which must be A4."""
    pdf = viewer.pdf(html)
    size, text = (
        subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
        for command in (["pdfinfo", "-"], ["pdftotext", "-", "-"])
    )
    assert "(A4)" in size
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]


def joined(folder):
    kinds = ("audit", "streamed", "repair")
    for kind in kinds:
        (folder / kind).write_text(json.dumps(summary_of(kind)))
    return joint_report([folder / kind for kind in kinds])._page()


def months(folder):
    """Twelve audits of files with long names."""
    model, results = parse_rule("1 if x + north > 0.5 else 0"), []
    for month in range(1, 13):
        random = np.random.default_rng(month)
        in_a = random.random(1500) < 0.6
        north = random.random(1500) < 0.5 + np.where(in_a, 1, -1) * month / 30
        path = folder / f"consumer_card_originations_scored_population_2026-{month:02}_final_v2.csv"
        columns = {"g": np.where(in_a, "a", "b"), "north": north * 1, "x": random.normal(size=1500)}
        pd.DataFrame(columns).to_csv(path, index=False)
        results.append(audit(model, path, "g", favorable=1))
    return joint_report(results, brief=True)._page()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_nothing_is_cut_off_on_a_phone_on_a_desk_or_on_paper(viewer, kind, tmp_path):
    documents = {"joint": joined, "months": months}
    html = documents[kind](tmp_path) if kind in documents else page_of(kind)
    for width, media in ((1280, "screen"), (390, "screen"), (A4_TEXT_WIDTH, "print")):
        cut_off, page_width, said = viewer.evaluate(html, width, media, LAYOUT)
        assert cut_off == [] and page_width <= width
        assert IMAGE in said or kind not in QUICK


@pytest.mark.parametrize("kind", ["audit", "repair"])
def test_the_first_screen_has_the_verdict_each_ratio_and_the_leading_cause(opened, kind):
    page = opened(page_of(kind))
    cause = page.locator(".answers a", has_text=SCRIPT).first
    shown = [page.locator(".banner"), *page.locator(".glance .bar").all(), cause]
    assert len(shown) == 4
    assert all(one.bounding_box()["y"] + one.bounding_box()["height"] < 800 for one in shown)


def test_bars_start_in_one_place_and_are_as_long_as_their_figures(opened):
    page = opened(page_of("audit"))
    boxes = [one.bounding_box() for one in page.locator(".glance .fill").all()]
    ratios = [row["ratio"] for row in summary_of("audit")["impact"]["table"]]
    assert boxes[0]["x"] == boxes[1]["x"]
    assert boxes[0]["width"] / boxes[1]["width"] == pytest.approx(ratios[0] / ratios[1], abs=0.01)


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"The keyboard does not reach {selector}.")


def test_the_keyboard_leads_from_the_charts_to_findings_and_columns(opened):
    page = opened(page_of("audit"))
    tab_to(page, '#causes table a[href^="#finding"]')
    page.keyboard.press("Enter")
    assert f"{SCRIPT} tracks group" in page.inner_text(":target h4")
    tab_to(page, ":target summary")
    page.keyboard.press("Enter")
    assert "Association" in page.inner_text(":target details")
    tab_to(page, ".plot a")
    page.keyboard.press("Enter")
    assert page.get_attribute(":target", "id") == "finding-1"
    page.locator("#causes table a", has_text="net income").press("Enter")
    assert re.match(r"net income\s+Clear", page.inner_text(":target"))


def test_a_touch_leads_from_each_alternative_s_point_to_its_row(opened):
    page = opened(page_of("alternatives"), 390, has_touch=True, is_mobile=True)
    summary = summary_of("alternatives")
    points = page.locator(".glance .plot a").all()
    assert len(points) == len(summary["table"]) > 3
    for point, row in zip(points, summary["table"], strict=True):
        assert min(point.bounding_box()[side] for side in ("width", "height")) >= 24
        point.tap()
        assert row["name"] in page.inner_text(":target") and f"{row['auc']:.3f}" in page.inner_text(
            ":target"
        )
    assert summary["chosen"] in page.get_attribute(".glance .chosen a", "aria-label")
    page.locator("button:visible").first.tap()
    assert page.locator("button:visible").first.inner_text() == "Copied"
    assert page.evaluate("String(getSelection())").startswith("result.at(")


def test_links_stay_within_a_notebook_s_frame(browser):
    page = browser.new_page()
    page.set_content(audit(rule(), table(), "group", favorable=1)._repr_html_())
    frame = page.frames[1]
    frame.click("nav a[href='#sign']")
    assert frame.url == "about:srcdoc" and frame.evaluate("scrollY") > 0


@needs_pdftotext
def test_print_has_numbered_a4_pages_open_folds_and_a_sheet_to_sign(viewer):
    pages, summary = printed(viewer, page_of("repair")), summary_of("repair")["before"]
    assert summary["findings"][0]["id"] in " ".join(pages)
    assert pages[-1].startswith("Signature sheet") and summary["model"]["sha256"] in pages[-1]
    if isinstance(viewer, Chromium):  # Firefox numbers pages only in its own footer.
        assert all(f"Page {i} of {len(pages)}" in page for i, page in enumerate(pages, 1))


@needs_pdftotext
@pytest.mark.slow
def test_twelve_months_print_whole(viewer, tmp_path):
    trend = " ".join(printed(viewer, months(tmp_path))).partition("changed over time?")[2]
    tables = trend.partition("Each finding")[2].partition("1. Proxy audit")[0]
    assert all(f"2026-{month:02}" in tables for month in range(1, 13))


@cache
def adult_review(folder):
    rows = pd.read_csv(folder / "adult.csv.gz").query("split == 'test'")
    inputs = rows.drop(columns=["income", "split", "sex", "race", "fnlwgt"])
    text = inputs.select_dtypes(exclude="number").columns
    model = LGBMClassifier(n_estimators=40, verbose=-1)
    model.fit(inputs.astype(dict.fromkeys(text, "category")), rows["income"])
    return [audit(model, rows, ["sex", "race"], favorable=">50K", label="income")]


@cache
def whole_review(_folder):
    given = linear(), table(), ["group", "coin"]
    return [
        command(*given, favorable=1, label="repaid") for command in (audit, repair, alternatives)
    ]


@needs_pdftotext
@pytest.mark.slow
@pytest.mark.parametrize(("review", "most"), [(adult_review, 4), (whole_review, 8)])
def test_a_memo_prints_on_a_few_pages(viewer, data_folder, review, most):
    pages = printed(viewer, joint_report(review(data_folder), brief=True)._page())
    assert len(pages) <= most and "Approved by" in pages[-1]

"""Pages in a browser: offline, on a narrow screen, by keyboard and touch, and in print."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from reports import IMAGE, KINDS, SCRIPT, page_of, rule, summary_of, table

from proxylens import audit, joint_report

QUICK = ("audit", "impact")
EVERY_KIND = [
    kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow)
    for kind in [*KINDS, "joint"]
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
OPEN_FOLDS = 'document.querySelectorAll("details").forEach((one) => (one.open = true))'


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

    def open_page(kind, width=1280, **options):
        path.write_text(joined(tmp_path) if kind == "joint" else page_of(kind), encoding="utf-8")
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


def joined(folder):
    kinds = ("audit", "streamed", "repair")
    for kind in kinds:
        (folder / kind).write_text(json.dumps(summary_of(kind)))
    return joint_report([folder / kind for kind in kinds])._page()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_nothing_is_cut_off_on_a_phone_on_a_desk_or_on_paper(opened, kind):
    page = opened(kind)
    page.evaluate(OPEN_FOLDS)
    for width, media in ((1280, "screen"), (390, "screen"), (A4_TEXT_WIDTH, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    if kind in QUICK:
        assert IMAGE in page.inner_text("main")


@pytest.mark.parametrize("kind", ["audit", "repair"])
def test_the_first_screen_has_the_verdict_each_ratio_and_the_leading_cause(opened, kind):
    page = opened(kind)
    cause = page.locator(".answers a", has_text=SCRIPT).first
    shown = [page.locator(".banner"), *page.locator(".glance .bar").all(), cause]
    assert len(shown) == 4
    assert all(one.bounding_box()["y"] + one.bounding_box()["height"] < 800 for one in shown)


def test_bars_start_in_one_place_and_are_as_long_as_their_figures(opened):
    page = opened("audit")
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
    page = opened("audit")
    tab_to(page, '#causes table a[href^="#finding"]')
    page.keyboard.press("Enter")
    assert f"{SCRIPT} stands in for group" in page.inner_text(":target h4")
    tab_to(page, ":target summary")
    page.keyboard.press("Enter")
    assert "Association" in page.inner_text(":target details")
    tab_to(page, ".plot a")
    page.keyboard.press("Enter")
    assert page.get_attribute(":target", "id") == "finding-1"
    page.locator("#causes table a", has_text="net income").press("Enter")
    assert re.match(r"net income\s+Clear", page.inner_text(":target"))


def test_a_touch_leads_from_each_alternative_s_point_to_its_row(opened):
    page = opened("alternatives", 390, has_touch=True, is_mobile=True)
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


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on the PATH")
def test_print_has_numbered_a4_pages_open_folds_and_a_sheet_to_sign(opened, tmp_path):
    pdf = tmp_path / "page.pdf"
    opened("repair").pdf(path=pdf, prefer_css_page_size=True)
    box = re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", pdf.read_bytes()).groups()
    assert list(map(float, box)) == pytest.approx([595, 842], abs=1)
    text = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, check=True).stdout.decode()
    pages = [" ".join(one.split()) for one in text.split("\f")[:-1]]
    assert all(f"Page {i} of {len(pages)}" in one for i, one in enumerate(pages, 1))
    summary = summary_of("repair")["before"]
    assert summary["findings"][0]["id"] in text
    assert pages[-1].startswith("Signature sheet") and summary["model"]["sha256"] in pages[-1]

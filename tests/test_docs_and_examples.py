"""The paper's case studies, and the manual: its examples, their output, its links and its options."""

import json
import math
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from dataclasses import fields
from io import StringIO
from pathlib import Path

import pytest

from proxylens import impact, options
from proxylens.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
ON_THE_TUTORIALS_FILES = [
    "README.md",
    "docs/alternatives.md",
    "docs/comparisons.md",
    "docs/data-repair.md",
    "docs/disparity.md",
    "docs/evidence.md",
    "docs/formats.md",
    "docs/influence.md",
    "docs/measures.md",
    "docs/policies.md",
    "docs/population.md",
    "docs/privacy.md",
    "docs/repair.md",
    "docs/reports.md",
    "docs/scorecards.md",
]


def study(name, path):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["study"](path)


def test_adult(data_folder):
    fixed = study("adult", data_folder / "adult.csv.gz")
    lead = fixed.before.findings.iloc[0]
    assert (lead["expression"], round(lead["nmi"], 3)) == ("relationship <= 0.5", 0.209)
    assert not fixed.after.candidates.empty
    assert fixed.after.candidates.query("nmi >= 0.05 and influence >= 0.05").empty
    assert not fixed.constant


def test_ricci(data_folder):
    nmi = study("ricci", data_folder / "ricci.csv").candidates.set_index("kind")["nmi"].round(3)
    assert (nmi["model"], sorted(nmi["branch"])) == (0.043, [0.047, 0.068])


def test_japanese_credit(data_folder):
    result = study("japanese_credit", data_folder / "japanese_credit.csv")
    jobless = result.candidates.query("expression == 'jobless <= 0.5'").iloc[0]
    assert (round(jobless["nmi"], 3), jobless["status"]) == (0.014, "unconfirmed")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def words(text):
    """Without the line breaks, the padding and the rules of tables."""
    return " ".join(text.replace("─", " ").split())


def output_of(command):
    """Run one line of a shell block. A plain call of proxylens runs in this process, for speed."""
    expected = re.search(r"# exits with (\d)", command)
    program, *arguments = shlex.split(command, comments=True)
    if program == "proxylens" and ">" not in arguments:
        with redirect_stdout(StringIO()) as stream:
            status = main(arguments)
        printed = stream.getvalue()
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        ended = subprocess.run(
            command, shell=True, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, text=True
        )
        status, printed = ended.returncode, ended.stdout
    assert status == (int(expected[1]) if expected else 0), command
    return printed


def run_page(page, folder):
    """Follow a page in a folder, as a reader would. Returns how many commands were run.

    `python` and `sh` blocks are run, and `console` blocks are not. A `toml` or `csv` block is saved
    under the last name with that ending which the page has given. A `text` block must be output of
    the last `sh` block, in which "..." marks the cuts.
    """
    text, ran, printed = read(page), 0, ""
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(folder))
        for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
            language, code = block.groups()
            assert language in ("python", "sh", "console", "toml", "csv", "rule", "text")
            if language == "python":
                exec(code, {})
            elif language == "sh":
                lines = code.replace("\\\n", "").splitlines()
                # Installing and testing are what started this test.
                commands = [line for line in lines if not line.startswith(("pip install", "make "))]
                printed = "".join(map(output_of, commands))
                ran += len(commands)
            elif language == "text":
                missing = [part for part in code.split("...") if words(part) not in words(printed)]
                assert not missing, f"{page} shows {missing}, but the output is:\n{printed}"
            elif names := re.findall(rf"`([\w-]+\.{language})`", text[: block.start()]):
                Path(names[-1]).write_text(code, encoding="utf-8")
    return ran


@pytest.fixture(scope="module")
def tutorial_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    assert run_page("docs/tutorial.md", folder) == 4
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", ON_THE_TUTORIALS_FILES)
def test_a_page_runs_and_shows_real_output(page, tutorial_folder, tmp_path):
    shutil.copytree(tutorial_folder, tmp_path, dirs_exist_ok=True)
    assert run_page(page, tmp_path) >= 1


@pytest.mark.slow
def test_the_mortgage_review_finds_what_was_planted(tmp_path):
    assert run_page("docs/mortgages.md", tmp_path) == 3
    found = impact(tmp_path / "register.csv", preset="hmda")
    row = found.adjusted.set_index("group").loc["Black or African American"]
    assert row["raw_odds_ratio"] < row["odds_ratio"]
    assert row["odds_ratio_low"] < math.exp(-0.8) < row["odds_ratio_high"]
    assert row["gap_low"] < 0.15 < row["gap_high"]
    assert found.sweep.empty and "better side" not in str(found)


@pytest.mark.slow
def test_the_hiring_review_finds_what_was_planted(tmp_path):
    assert run_page("docs/hiring.md", tmp_path) == 3
    found = impact(tmp_path / "applicants.csv", policy=tmp_path / "policy.toml")
    failing = found.stages.query("status == 'found'")
    assert failing[["stage", "group"]].to_numpy().tolist() == [["interview", "Female"]]
    assert failing["ratio_low"].item() < 0.6 < failing["ratio_high"].item()


@pytest.mark.slow
def test_the_card_review_finds_what_was_planted(tmp_path):
    assert run_page("docs/cards.md", tmp_path) == 4
    findings = json.loads((tmp_path / "audit.json").read_text())["findings"]
    assert [finding["columns"] for finding in findings] == [["store_share"]] * 3


@pytest.mark.slow
def test_the_insurance_review_finds_what_was_planted(tmp_path):
    assert run_page("docs/insurance.md", tmp_path) == 6
    findings = json.loads((tmp_path / "audit.json").read_text())["findings"]
    assert [finding["columns"] for finding in findings] == [["occupation"]]


def anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page))
    assert links or page != "README.md"
    broken = []
    for file, anchor in links:
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in read("README.md")] == []


def test_the_reference_lists_every_command_and_option():
    commands = [name for name in app if not name.startswith("-")]
    flags = [
        argument.name
        for command in commands
        for argument in app[command].assemble_argument_collection()
        if argument.parse and argument.name.startswith("--")
    ]
    calls = [kind for name, kind in vars(options).items() if name.endswith("Call")]
    keywords = {field.name for call in calls for field in fields(call)} - {"model", "data"}
    listed = re.findall(r"`(?:--)?([\w-]+)", read("docs/reference.md").replace("_", "-"))
    names = {name.removeprefix("--").replace("_", "-") for name in (*commands, *flags, *keywords)}
    assert len(names) > 80
    assert names - set(listed) == set()

"""The paper's case studies, and every code block of the README and the tutorial."""

import math
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from proxylens import audit, impact

ROOT = Path(__file__).parents[1]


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


def blocks(name):
    return re.findall(
        r"^```(\w*)\n(.*?)^```", (ROOT / name).read_text(encoding="utf-8"), re.S | re.M
    )


def run_blocks(pages, tmp_path):
    """In order, in one folder. Returns how many commands were run."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
    }
    ran = 0
    for language, code in (block for page in pages for block in blocks(page)):
        assert language in ("python", "sh", "toml", "csv", "text")
        if name := {"toml": "policy.toml", "csv": "tariff.csv"}.get(language):
            (tmp_path / name).write_text(code, encoding="utf-8")
        commands = {
            "python": [[sys.executable, "-c", code]],
            "sh": code.replace("\\\n", "").splitlines(),
        }
        for command in commands.get(language, []):
            # Installing and testing are what started this test.
            if isinstance(command, str) and command.startswith(("pip install", "make ")):
                continue
            status = re.search(r"# exits with (\d)", str(command))
            result = subprocess.run(
                command,
                shell=language == "sh",
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                text=True,
            )
            assert result.returncode == (int(status[1]) if status else 0), (command, result.stderr)
            ran += 1
    return ran


@pytest.mark.slow
def test_every_block_of_the_tutorial_and_the_readme_runs(tmp_path):
    assert run_blocks(["docs/tutorial.md", "README.md"], tmp_path) >= 10


@pytest.mark.slow
def test_the_mortgage_review_finds_what_was_planted(tmp_path):
    assert run_blocks(["docs/mortgages.md"], tmp_path) == 4
    found = impact(tmp_path / "register.csv", preset="hmda")
    assert shows_its_output("docs/mortgages.md", found)
    row = found.adjusted.set_index("group").loc["Black or African American"]
    assert row["raw_odds_ratio"] < row["odds_ratio"]
    assert row["odds_ratio_low"] < math.exp(-0.8) < row["odds_ratio_high"]
    assert row["gap_low"] < 0.15 < row["gap_high"]
    assert found.sweep.empty and "better side" not in str(found)


@pytest.mark.slow
def test_the_hiring_review_finds_what_was_planted(tmp_path):
    assert run_blocks(["docs/hiring.md"], tmp_path) == 4
    found = impact(tmp_path / "applicants.csv", policy=tmp_path / "policy.toml")
    failing = found.stages.query("status == 'found'")
    assert failing[["stage", "group"]].to_numpy().tolist() == [["interview", "Female"]]
    assert failing["ratio_low"].item() < 0.6 < failing["ratio_high"].item()


def shows_its_output(page, result):
    shown = next(code for language, code in blocks(page) if language == "text")
    return all(
        " ".join(part.split()) in " ".join(str(result).split()) for part in shown.split("...")
    )


@pytest.mark.slow
def test_the_card_review_finds_what_was_planted(tmp_path):
    assert run_blocks(["docs/cards.md"], tmp_path) >= 2
    found = audit(
        tmp_path / "model.txt", tmp_path / "estimated.csv", policy=tmp_path / "policy.toml"
    )
    assert [name for columns in found.findings["columns"] for name in columns] == [
        "store_share"
    ] * 3


@pytest.mark.slow
def test_the_insurance_review_finds_what_was_planted(tmp_path, monkeypatch):
    assert run_blocks(["docs/insurance.md"], tmp_path) == 7
    monkeypatch.chdir(tmp_path)
    found = audit("frequency.txt", "book.csv", times="severity.txt", policy="policy.toml")
    assert found.findings["columns"].tolist() == [("occupation",)]
    assert shows_its_output("docs/insurance.md", found)
    assert ("text", Path("new-tariff.csv").read_text()) in blocks("docs/insurance.md")


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert targets or page != "README.md"
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []

"""Status 0 and 1 come only from a verdict, and what is printed is true."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

from proxylens import audit
from proxylens.kernels import compile as jit

AUDIT = "audit model.rule rows.csv --protected g"
TABLE = pd.DataFrame(
    {"g": ["a", "b"] * 100, "area": [0, 1] * 100, "coin": [0, 0, 1, 1] * 50, "hours": range(200)}
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    Path("model.rule").write_text("1 if area > 0 else 0")


def launch(line, **options):
    command = [sys.executable, "-m", "proxylens", *line.split()]
    return subprocess.run(command, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("line", [AUDIT, "--help"])
def test_a_closed_pipe_is_status_2(line):
    reader, writer = os.pipe()
    os.close(reader)
    ended = launch(line, stdout=writer)
    os.close(writer)
    assert ended.returncode == 2
    assert b"Traceback" not in ended.stderr


def test_closed_standard_output_is_status_2():
    ended = launch(AUDIT, preexec_fn=lambda: os.close(1))
    assert ended.returncode == 2
    assert b"Standard output is closed" in ended.stderr


@pytest.mark.parametrize("fault", [EOFError(), SystemExit(0), SystemExit(1), GeneratorExit()])
def test_no_exception_reads_as_a_verdict_or_an_interruption(run, monkeypatch, fault):
    def failing(*_):
        raise fault

    monkeypatch.setattr("proxylens.proxies.auditor.detect", failing)
    result = run(AUDIT)
    assert (result.status, result.out) == (2, "")
    assert "Interrupted" not in result.err


def test_names_outside_an_ascii_locale_are_read_and_written():
    TABLE.rename(columns={"g": "género"}).to_csv("año.csv", index=False)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ended = launch(
        "audit model.rule año.csv --protected género --json é.json",
        stdout=subprocess.PIPE,
        env=os.environ | ascii_only,
    )
    stored = json.loads(Path("é.json").read_bytes())
    assert (ended.returncode, ended.stdout[:5]) == (1, b"FOUND")
    assert (stored["data"]["file"], stored["attributes"][0]["name"]) == ("año.csv", "género")


@pytest.mark.parametrize("breaker", ["\n", "\r", "\x1b[1E", "\x85", "\u2028"])
def test_a_label_cannot_start_a_line_of_its_own(breaker):
    table = TABLE.assign(g=TABLE["g"].replace("b", f"b{breaker}NONE FOUND"))
    printed = repr(audit("model.rule", table, "g", favorable=1))
    assert f"b{ascii(breaker)[1:-1]}NONE" in printed
    assert f"b{breaker}NONE" not in printed


def test_a_column_may_be_named_self():
    Path("self.rule").write_text("1 if 100 * self + hours > 150 else 0")
    Path("policy.toml").write_text('[[accept]]\ncolumns=["self"]\nprotected="g"\nreason="Agreed."')
    Path("area.rule").write_text("1 if 100 * area + hours > 150 else 0")
    Path("same.toml").write_text(Path("policy.toml").read_text().replace("self", "area"))
    found = audit("self.rule", TABLE.rename(columns={"area": "self"}), "g", policy="policy.toml")
    expected = audit("area.rule", TABLE, "g", policy="same.toml")
    assert found.accepted["columns"].tolist() == [("self",)]
    assert found.candidates["status"].tolist() == expected.candidates["status"].tolist()


def test_a_baseline_s_findings_for_another_attribute_are_listed(run):
    assert run(f"{AUDIT} --json first.json").status == 1
    result = run("audit model.rule rows.csv --protected coin --baseline first.json")
    assert result.status == 0
    assert "area g not audited" in result.out
    assert "Neither audit" not in result.out


def test_a_data_repair_that_changes_nothing_says_so(run):
    TABLE[["g", "coin"]].to_csv("even.csv", index=False)
    result = run("repair-data even.csv --protected g --method geometric --output out.csv")
    assert Path("out.csv").read_text() == Path("even.csv").read_text()
    assert result.out.startswith("UNCHANGED: Nothing was changed")


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda stored: b""),
        ("*.nbc", lambda stored: stored[: len(stored) // 2]),
        ("*.nbc", lambda stored: stored[:500] + bytes(200) + stored[700:]),
    ],
)
def test_a_damaged_compile_cache_is_made_again(tmp_path, monkeypatch, pattern, damage):
    def compiled():
        doubled.__qualname__ = "doubled"
        kernel = jit.kernel(doubled)
        return kernel(21), sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled() == (42, 0)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [compiled(), compiled()] == [(42, 0), (42, 1)]


def test_cached_code_for_other_types_is_made_again(tmp_path, monkeypatch):
    def compiled(value):
        doubled.__qualname__ = "doubled"
        kernel = jit.kernel(doubled)
        return kernel(value), sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [compiled(1.25), compiled(21)] == [(2.5, 0), (42, 0)]
    for_floats, for_integers = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert [compiled(1.25), compiled(1.25), compiled(21)] == [(2.5, 0), (2.5, 1), (42, 1)]


def test_numba_code_made_by_exec_still_compiles():
    names = {}
    exec("def total(x): return x.size", names)
    names["total"].__module__ = None
    assert numba.njit(names["total"])(np.ones(3)) == 3

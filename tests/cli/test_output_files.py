"""Output files appear together or not at all, and only those who should can read them."""

import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from proxylens import InputError
from proxylens.files import write_whole
from proxylens.staging import staged

REPAIR = "repair model.rule rows.csv --protected g --output new.rule --html page.html"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask = os.umask(0o022)
    yield
    os.umask(mask)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.fixture
def earlier_run():
    rows = [f"{'ab'[i % 2]},{i % 2},{i // 2 % 10}" for i in range(200)]
    Path("rows.csv").write_text("\n".join(["g,area,hours", *rows]))
    Path("model.rule").write_text("1 if hours + 3 * area > 5 else 0")
    Path("new.rule").write_text("old model")
    Path("page.html").write_text("old page")


def test_only_its_owner_can_read_a_private_file_even_if_others_could_before():
    write_whole("report", b"")
    write_whole("people", b"", private=True)
    assert (mode("report"), mode("people")) == (0o644, 0o600)
    write_whole("report", b"", private=True)
    write_whole("people", b"")
    assert (mode("report"), mode("people")) == (0o600, 0o600)


def test_a_saved_data_repair_is_private(run, earlier_run):
    assert run("repair-data rows.csv --protected g --save fitted.json").status == 0
    assert mode("fitted.json") == 0o600


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_draft_is_private_and_a_signal_leaves_none_behind(ending):
    script = f"""
import pathlib, signal
from proxylens.files import write_whole
signal.signal(signal.SIGINT, signal.default_int_handler)
def chmod(draft, mode):
    print(draft.suffix, oct(draft.stat().st_mode)[-3:], flush=True)
    signal.raise_signal({int(ending)})
pathlib.Path.chmod = chmod
write_whole("out", b"whole")
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (-ending, ".part 600\n")
    assert contents() == {"out": b"whole"}


def test_a_rename_that_fails_undoes_those_before_it(monkeypatch):
    Path("first").write_bytes(b"old")
    rename = Path.replace

    def failing(draft, target):
        if target.name == "third":
            raise OSError(errno.EIO, "Input/output error")
        return rename(draft, target)

    def write_three():
        with staged():
            for name in ("first", "second", "third"):
                write_whole(name, b"new")

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(InputError, match="No output was changed"):
        write_three()
    assert contents() == {"first": b"old"}


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_page_that_fails_leaves_no_new_model(run, earlier_run, monkeypatch, fault):
    def failing(summary):
        raise fault

    before = contents()
    monkeypatch.setattr("proxylens.report.page.html.page", failing)
    result = run(REPAIR)
    assert (result.status, result.out, contents()) == (2, "", before)
    monkeypatch.setattr("proxylens.report.page.html.page", lambda summary: "new page")
    assert run(REPAIR).status == 0
    assert {name for name, now in contents().items() if now != before[name]} == {
        "new.rule",
        "page.html",
    }


@pytest.mark.parametrize("name", ["new.rule", "page.html"])
def test_a_read_only_output_is_refused(run, earlier_run, name):
    Path(name).chmod(0o444)
    before = contents()
    result = run(REPAIR)
    assert (result.status, contents()) == (2, before)
    assert f"{name} is read-only" in result.err


@pytest.mark.parametrize(("allowed", "fault"), [(0o600, "cannot be entered"), (0o500, "read-only")])
def test_a_folder_that_is_closed_is_named(run, earlier_run, allowed, fault):
    Path("closed").mkdir(allowed)
    result = run("audit model.rule rows.csv --protected g --json closed/out.json")
    assert (result.status, result.out) == (2, "")
    assert fault in result.err

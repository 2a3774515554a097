import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import skops.io
import zoo
from sklearn.neighbors import KNeighborsClassifier

import proxylens


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    with chdir(folder):
        table = zoo.people().assign(one="same", coin=lambda rows: rows.index % 2)
        table.to_csv("rows.csv", index=False)
        table[:0].to_csv("empty.csv", index=False)
        table.drop(columns="job").assign(jbo=1).to_csv("misspelt.csv", index=False)
        skops.io.dump(zoo.fitted("tree"), "tree.skops")
        zoo.fitted("lightgbm").booster_.save_model("model.txt")
        zoo.fitted("xgboost").save_model("model.json")
        Path("tree.pkl").write_bytes(pickle.dumps(zoo.fitted("tree")))
        Path("area.rule").write_text("1 if area in ('n1', 'n2') else 0")
    return folder


@pytest.fixture
def files(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_exit_statuses_follow_the_verdict(run, files):
    Path("same.rule").write_text("1 if âge > 0 else 0", encoding="utf-8")
    assert run("audit tree.skops rows.csv --protected group --json out.json").status == 1
    assert json.loads(Path("out.json").read_bytes())["verdict"] == "found"
    assert run("audit tree.skops rows.csv --protected coin").status == 0
    assert run("audit same.rule rows.csv --protected group").status == 3
    assert run("audit tree.pkl rows.csv --protected coin,group --trust-pickle").status == 1


def test_a_finding_reads_as_a_sentence(run, files):
    table = zoo.people()
    g, h = (table["area"].str.startswith("n")[table["group"] == group].mean() for group in "gh")
    said = run("audit area.rule rows.csv --protected group --favorable 1").out
    assert "area tracks group." in said
    assert f'area is "n1" or "n2" for {g:.1%} of those whose group is g and {h:.1%} of' in said
    assert "of outcomes. The column carries a gap of" in said


def damaged_files():
    for name in ("tree.skops", "model.txt", "model.json"):
        content = Path(name).read_bytes()
        Path(f"cut-{name}").write_bytes(content[: len(content) // 2])
    table = zoo.people()
    skops.io.dump(zoo.tree(), "unfitted.skops")
    skops.io.dump(zoo.raw(zoo.logistic()), "unfitted-pipeline.skops")
    skops.io.dump(
        KNeighborsClassifier(algorithm="brute").fit(table[["worth"]], table["repaid"]), "knn.skops"
    )
    skops.io.dump(
        zoo.make_pipeline(zoo.preprocessing.FunctionTransformer(os.getcwd), zoo.tree()),
        "foreign.skops",
    )
    wild = zoo.tree().fit(table[["worth", "âge"]], table["group"])
    wild.tree_.children_left[0] = 10**6
    skops.io.dump(wild, "wild.skops")
    Path("call.rule").write_text("open('x')")
    Path("attribute.rule").write_text("area.upper")
    shutil.copy("tree.pkl", "disguised.skops")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tree.skops rows.csv --protected gruop", 'Did you mean "group"?'),
        ("tree.skops misspelt.csv --protected group", 'no column "job". Did you mean "jbo"?'),
        ("tree.skops rows.csv --protected one", "only one group"),
        ("tree.skops empty.csv --protected group", "no rows"),
        ("tree.skops rows.csv --protected âge", 'such as "âge <= '),
        ("tree.skops rows.csv --protected group --favorable yes", "Its outcomes are 0 and 1"),
        ("tree.skops rows.csv --protected group --epsilon 2", "from 0 to 1"),
        ("tree.skops rows.csv --protected group --threshold 50", "probability"),
        ("tree.skops rows.csv --protected group --json rows.csv", "overwrite"),
        ("tree.skops rows.csv --protected group --json none/out.json", "no folder"),
        ("tree.skops rows.csv --protected group --review", "needs --policy"),
        ("tree.skops rows.csv", "--protected"),
        ("tree.skops absent.csv --protected group", "no data file"),
        ("absent.skops rows.csv --protected group", "no model file"),
        ("rows.csv rows.csv --protected group", "model comes first"),
        ("unfitted.skops rows.csv --protected group", "not fitted"),
        ("unfitted-pipeline.skops rows.csv --protected group", "not fitted"),
        ("knn.skops rows.csv --protected group --mode paper", "cannot look inside"),
        ("foreign.skops rows.csv --protected group", "does not load"),
        ("wild.skops rows.csv --protected group", "damaged"),
        ("cut-tree.skops rows.csv --protected group", "truncated"),
        ("cut-model.txt rows.csv --protected group", "not a whole LightGBM model"),
        ("cut-model.json rows.csv --protected group", "truncated"),
        ("call.rule rows.csv --protected group", "not allowed"),
        ("attribute.rule rows.csv --protected group", "not allowed"),
        ("tree.pkl rows.csv --protected group", "--trust-pickle"),
        ("disguised.skops rows.csv --protected group", "--trust-pickle"),
    ],
)
def test_bad_input_gets_one_message_and_no_verdict(run, files, arguments, message):
    damaged_files()
    result = run(f"audit {arguments}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert result.err.count("Error:") == 1
    assert "Traceback" not in result.err


def test_a_crash_is_status_2_and_never_reads_as_found(run, files, monkeypatch):
    monkeypatch.setattr("proxylens.proxies.auditor.detect", lambda *_: 1 / 0)
    assert run("audit area.rule rows.csv --protected group").status == 2


def test_repair_writes_a_file_that_audits_clean(run, files):
    original = Path("model.txt").read_bytes()
    result = run(
        "repair model.txt rows.csv --protected group --label repaid "
        "--favorable 1 --output fixed.txt --frontier --json out.json"
    )
    assert result.status == 0
    assert "Removed all use of area" in result.out
    assert "Frontier" in result.out
    assert run("audit fixed.txt rows.csv --protected group").status == 0
    assert run("repair model.txt rows.csv --protected group --output model.txt").status == 2
    assert (
        run("repair model.txt rows.csv --protected group --output a.txt --json a.txt").status == 2
    )
    assert Path("model.txt").read_bytes() == original


def test_a_constant_repair_is_not_written(run, files):
    result = run("repair area.rule rows.csv --protected group --output fixed.rule")
    assert (result.status, Path("fixed.rule").exists()) == (3, False)
    assert result.out.startswith("NOT REPAIRED")


def test_review_appends_each_acceptance_and_keeps_what_was_there(run, files, monkeypatch):
    Path("policy.toml").write_text("# agreed in committee\ndelta = 0.01")
    monkeypatch.setattr(
        "sys.stdin", io.StringIO('maybe\ny\n\nSays "where".\nModel risk\nsoon\n2999-01-31\n')
    )
    result = run("audit model.txt rows.csv --protected group --review --policy policy.toml")
    text = Path("policy.toml").read_text()
    assert text.startswith("# agreed in committee\n")
    (entry,) = tomllib.loads(text)["accept"]
    assert (entry["columns"], entry["reason"], str(entry["expires"])) == (
        ["area"],
        'Says "where".',
        "2999-01-31",
    )
    assert result.status == 0


@pytest.mark.parametrize("typed", ["n\n", "q\n", "y\n"])
def test_a_review_without_an_acceptance_writes_nothing(run, files, monkeypatch, typed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert run("audit model.txt rows.csv --protected group --review --policy new.toml").status == 1
    assert not Path("new.toml").exists()


def test_the_demo_says_that_it_is_synthetic_and_finds_the_neighbourhood(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("demo")
    assert result.status == 0
    assert "synthetic" in result.out
    assert "neighbourhood stands in for race" in result.out


@pytest.mark.parametrize("command", ["audit", "repair"])
def test_options_for_comparing_groups_are_passed_on_only_when_given(command, run, monkeypatch):
    calls = []

    def recorded(*_, **options):
        calls.append(options)
        raise proxylens.InputError("Recorded.")

    monkeypatch.setitem(vars(proxylens), command, recorded)
    line = f"{command} model.rule rows.csv --protected group"
    run(line)
    run(f"{line} --gamma 0 --tau 0.9 --reference a --no-intersections")
    plain, full = calls
    added = {name: value for name, value in full.items() if name not in plain}
    assert added == {"gamma": 0, "tau": 0.9, "reference": ["a"], "intersections": False}


def test_help_imports_neither_numba_nor_scikit_learn():
    script = (
        "from proxylens.cli import main; import sys; main(['--help']); "
        "main(['audit', '--help']); print(*sys.modules)"
    )
    said = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "--protected" in said
    assert not {"numba", "sklearn", "pandas"} & set(said.split())


@pytest.mark.slow
def test_with_nowhere_to_cache_it_says_that_it_compiles_and_still_works(files):
    # A file where each cache folder would go blocks it for any user, root included.
    package = files / "site" / "proxylens"
    shutil.copytree(
        Path(proxylens.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *(path for path in package.iterdir() if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = str(files / "rows.csv")
    environment = os.environ | {
        "PYTHONPATH": str(package.parent),
        "HOME": blocked,
        "XDG_CACHE_HOME": blocked,
        "NUMBA_CACHE_DIR": "",
        # These kernels are thrown away after one small audit, so optimising them is wasted.
        "NUMBA_OPT": "0",
    }
    command = [
        sys.executable,
        "-m",
        "proxylens",
        "audit",
        "model.txt",
        "rows.csv",
        "--protected",
        "group",
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("Compiling")) == (1, 1)
    assert result.stdout.startswith("FOUND")

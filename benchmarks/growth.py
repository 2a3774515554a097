"""Every command, from the command line and from Python, at a usual size and at ten times it.

    python benchmarks/growth.py [COMMAND ...]

Each run is a process of its own. Python's time is that of the call, after one on a few rows has loaded
the libraries. The command line's is that of the whole process. Memory is the peak of the whole process.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import alone, data_file, peak_gigabytes, seconds
from estimates import TABLES, people


class Size(NamedTuple):
    rows: int = 10_000
    columns: int = 12
    groups: int = 3


USUAL, FEW = Size(), Size(rows=2_000, columns=4)
SIZES = {name: USUAL._replace(**{name: 10 * count}) for name, count in USUAL._asdict().items()}


def applicants(size):
    """Amounts, counts, categories and rates with blanks, in turn. The first two lean with the group."""
    random = np.random.default_rng(size)
    shares = 1 / np.sqrt(1 + np.arange(size.groups))
    group = random.choice(size.groups, size.rows, p=shares / shares.sum())
    traits = random.normal(size=(size.columns, size.rows))
    traits[:2] -= np.array([[1.0], [0.6]]) * (group % 2)
    kinds = [
        lambda trait: np.exp(10.5 + trait / 2).round(),
        lambda trait: random.poisson(np.exp(1 + trait / 2)),
        lambda trait: np.array(list("QWERTYUIOP"))[np.digitize(trait, np.linspace(-2, 2, 9))],
        lambda trait: np.where(random.random(size.rows) < 0.1, np.nan, (0.3 + trait / 9).round(3)),
    ]
    inputs = pd.DataFrame({f"c{i}": kinds[i % 4](trait) for i, trait in enumerate(traits)})
    merit = 1 / np.sqrt(1 + np.arange(size.columns)) @ traits + random.logistic(size=size.rows)
    return inputs, pd.DataFrame(
        {"group": [f"G{code}" for code in group], "repaid": (merit > 0) * 1}
    )


def prepare(folder, size):
    """A model, its table, the table with names and places, and the result of its audit."""
    import lightgbm

    import proxylens

    inputs, others = applicants(size)
    typed = inputs.astype(dict.fromkeys(list(inputs)[2::4], "category"))
    model = lightgbm.LGBMClassifier(verbose=-1).fit(typed, others["repaid"])
    model.booster_.save_model(folder / "model.txt")
    table = pd.concat([inputs, others], axis=1)
    table.to_csv(folder / "rows.csv", index=False)
    table.drop(columns="repaid").assign(approved=model.predict(typed)).to_csv(
        folder / "decided.csv", index=False
    )
    named = people(np.random.default_rng(0), size.rows)[["surname", "place"]]
    inputs.join(named).to_csv(folder / "named.csv", index=False)
    audit = proxylens.audit(folder / "model.txt", folder / "rows.csv", **LABELLED)
    audit.to_json(folder / "audit.json")


LABELLED = {"protected": "group", "label": "repaid", "favorable": 1}
DECIDED = {"decision": "approved", "favorable": 1, "protected": "group"}
MODEL = "model.txt", "rows.csv"


def calls():
    """For each command: its function, its files, its options, and the file that it writes."""
    census = {f"{name}_table": str(data_file(TABLES[name])) for name in ("surname", "place")}
    return {
        "audit": ("audit", MODEL, LABELLED, None),
        "repair": ("repair", MODEL, LABELLED | {"max_loss": 1}, "new.txt"),
        "alternatives": ("alternatives", MODEL, LABELLED, None),
        "impact": ("impact", ["decided.csv"], DECIDED | {"controls": ["c0", "c1", "c2"]}, None),
        "estimate": (
            "estimate_groups",
            ["named.csv"],
            {"surname": "surname", "place": "place"} | census,
            "new.csv",
        ),
        "certify": ("certify", ["decided.csv"], DECIDED, None),
        "repair-data": ("DisparateImpactRemover", ["rows.csv"], {"protected": "group"}, "new.csv"),
        "influence": ("indirect_influence", MODEL, {"label": "repaid"}, None),
        "report": ("joint_report", ["audit.json"], {}, None),
    }


def from_python(command, few, folder):
    import proxylens

    name, files, options, output = calls()[command]
    function = getattr(proxylens, name)

    def call(at):
        paths = [at / file for file in files]
        if command == "repair-data":
            function(**options).fit_transform(pd.read_csv(*paths)).to_csv(at / output, index=False)
        elif command == "report":
            function(paths).to_html(at / "memo.html")
        else:
            result = function(*paths, **options)
            if output:
                result.save(at / output)

    with warnings.catch_warnings(action="ignore"):
        call(few)
        return seconds(lambda: call(folder), 1), peak_gigabytes()


def from_command_line(command, folder):
    _, files, options, output = calls().get(command, (None, (), {}, None))
    words = [*command.split(), *files, *(["--output", output] if output else [])]
    words += ["--html", "memo.html"] if command == "report" else []
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            words += [f"--{name.replace('_', '-')}", str(value)]
    began = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": errors}
        run = subprocess.Popen([sys.executable, "-m", "proxylens", *words], cwd=folder, **quiet)
        _, status, usage = os.wait4(run.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
            errors.seek(0)
            raise RuntimeError(errors.read().decode())
    return time.perf_counter() - began, peak_gigabytes(usage)


def line(command, way, measure, folders):
    """`measure` takes the folder of a size. An estimate always has the Census's groups."""
    taken, memory = measure(folders[USUAL])
    cells = [f"`{command}`", way, f"{taken:.2f} s, {memory:.2f} GB"]
    for name, size in SIZES.items():
        if command not in calls() or (command, name) == ("estimate", "groups"):
            cells.append("")
        else:
            longer, larger = measure(folders[size])
            cells.append(f"{longer / taken:.1f} / {larger / memory:.1f}")
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    print("| Command | From | Usual | 10 times the rows | columns | groups |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        folders = {size: Path(name, str(i)) for i, size in enumerate([FEW, USUAL, *SIZES.values()])}
        for size, folder in folders.items():
            folder.mkdir()
            alone(prepare, folder, size)
        for command in sys.argv[1:] or [*calls(), "demo", "preset hmda"]:
            if command in calls():
                line(command, "Python", partial(alone, from_python, command, folders[FEW]), folders)
            line(command, "command line", partial(from_command_line, command), folders)


if __name__ == "__main__":
    main()

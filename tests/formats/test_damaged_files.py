import subprocess
import sys
from pathlib import Path

import pytest
import zoo

from proxylens import InputError, audit, parse_rule
from proxylens.formats.storage import to_bytes

TEXTS = {
    "model.rule": "1 if (area in ('n1', 'n2') and 2 * col('net income') "
    "- âge / 40 > 0.5) or missing(debt) else 0",
    "policy.toml": 'format_version = 1\nepsilon = 0.02\n[[accept]]\ncolumns = ["area"]\nprotected '
    '= "group"\nreason = "Needed."\nexpires = 2999-12-31\n',
}
MODELS = {
    "lightgbm.txt": "lightgbm",
    "xgboost.json": "xgboost",
    "xgboost.ubj": "xgboost",
    "catboost.cbm": "catboost",
    "tree.skops": "tree",
    "histogram.skops": "histogram",
    "logistic.skops": "logistic",
    "lightgbm.skops": "lightgbm",
    "xgboost.skops": "xgboost",
}


# Files share a process, since starting one takes about as long as trying a file.
@pytest.mark.parametrize(
    ("first", "stop"),
    [
        (0, 3),
        pytest.param(3, 21, marks=pytest.mark.slow),
        pytest.param(21, 40, marks=pytest.mark.slow),
    ],
)
def test_a_damaged_file_gives_a_result_or_an_input_error(first, stop, tmp_path):
    paths = [tmp_path / file for file in [*TEXTS, *MODELS]]
    for path in paths:
        text = TEXTS.get(path.name)
        path.write_bytes(
            text.encode() if text else to_bytes(zoo.fitted(MODELS[path.name]), path.suffix)
        )
    zoo.people(80).to_parquet(tmp_path / "rows.parquet")
    command = [
        sys.executable,
        Path(__file__).parents[1] / "support" / "fuzz.py",
        tmp_path / "rows.parquet",
        str(first),
        str(stop),
        *paths,
    ]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, (
        f"seed {result.stdout.split()[-2:]}, status {result.returncode}: {result.stderr[-500:]}"
    )
    assert f"{paths[-1].name} {stop - 1}" in result.stdout


@pytest.mark.parametrize(
    "text",
    [
        " or ".join(f"x == {i}" for i in range(7000)),
        " + ".join(["x"] * 1001),
        "(0 < " * 40 + "x" + " < 1)" * 40,
    ],
    ids=["size", "depth", "doubling"],
)
def test_a_rule_past_the_limits_is_refused(text):
    with pytest.raises(InputError, match="limit"):
        parse_rule(text)


def test_too_many_groups_or_columns_are_refused():
    table = zoo.people().assign(name=lambda rows: "p" + rows.index.astype(str))
    with pytest.raises(InputError, match="the limit is 500"):
        audit(parse_rule("âge > 30"), table, "name")
    with pytest.raises(InputError, match="the limit is 20,000"):
        audit(parse_rule("âge > 30"), table[:2].reindex(columns=[*table, *range(20_000)]), "group")

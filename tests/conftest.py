import gc
import os
import shlex
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from proxylens.cli import main

# Tests import onnxruntime themselves, and it reads this only then.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Every full collection would otherwise walk all the libraries that the tests import.
    gc.freeze()
    # Collections at Python's usual pace take a tenth of the suite's time.
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def one_date():
    """Results that are made on either side of midnight are still alike."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proxylens.results.result._today", lambda: "2026-03-04")
        yield


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("PROXYLENS_DATA"):
        pytest.skip("PROXYLENS_DATA does not name the folder of public data sets")
    return Path(os.environ["PROXYLENS_DATA"])


@pytest.fixture(scope="session")
def adult(data_folder):
    return pd.read_csv(data_folder / "adult.csv.gz")


@pytest.fixture
def run(capsys):
    """Runs the command line, and gives its status and what it printed, with lines unwrapped."""

    def command(line):
        status = main(shlex.split(line))
        out, err = (" ".join(stream.split()) for stream in capsys.readouterr())
        return SimpleNamespace(status=status, out=out, err=err)

    return command

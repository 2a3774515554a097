"""PyPMML, in a Java machine inside this process."""

import json
import subprocess
import sys
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.errors import InputError

_SMALL = ["-XX:+UseSerialGC", "-XX:CompressedClassSpaceSize=64m", "-XX:ReservedCodeCacheSize=64m"]


@lru_cache(maxsize=2)
def scored(content: bytes, requests: tuple[str, ...]) -> pd.DataFrame:
    """The last answers are kept, since the decisions and the probabilities are asked for in turn."""
    answers = (json.loads(scorer(content).predict(request)) for request in requests)
    return pd.DataFrame([row for answer in answers for row in answer])


@lru_cache(maxsize=2)
def scorer(content: bytes) -> Any:
    pypmml = import_module("pypmml")
    if not pypmml.PMMLContext.gateway():
        # Its other gateway listens on a port, which any user of the machine could call.
        pypmml.PMMLContext.getOrCreate("jpype", _tried_java_options())
    try:
        return pypmml.Model.fromBytes(content)
    except pypmml.PMMLError as error:
        raise InputError(f"PyPMML cannot score this PMML model: {error}") from error


def _tried_java_options() -> list[str]:
    """Java ends the process in which it fails to start, so another tries it, with as much room."""
    options, code = [], ""
    resource = import_module("resource") if sys.platform == "linux" else None
    if resource and (room := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        room -= int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        # With less, its threads' reserves make it start one time and fail the next.
        if room < 1.5 * 2**30:
            raise InputError(
                "Scoring PMML needs Java, which needs 1.5 GB of room. Raise ulimit -v."
            )
        options = [f"-Xmx{room // 6 // 2**20}m", *_SMALL]
        code = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({room}, {room}));"
    quiet = [*options, "-XX:+SuppressFatalErrorMessage", "-XX:-CreateCoredumpOnCrash"]
    code += f"import pypmml; pypmml.PMMLContext.getOrCreate('jpype', {quiet})"
    trial = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    if trial.returncode:
        said = " ".join(trial.stdout.splitlines()[:2] or trial.stderr.splitlines()[-1:])
        raise InputError(
            f"Scoring PMML needs Java 11 or later, which did not start ({said}). Check JAVA_HOME, "
            "JAVA_OPTS and any limit on memory (ulimit -v)."
        )
    return options

"""Models, tables and timing for the benchmarks."""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

THREADS = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count()))


def seconds(work, repeats=3):
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def alone(work, *arguments):
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def peak_gigabytes(usage=None):
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def synthetic(rows, seed=0):
    """Twenty real-valued inputs, three of which lean with `group`, and a label."""
    random = np.random.default_rng(seed)
    group = random.random(rows) < 0.4
    x = random.normal(size=(20, rows))
    x[:3] += np.array([[1.2], [0.8], [0.4]]) * group
    weights = np.linspace(1.0, 0.2, 20) * np.resize([1, -1], 20)
    worth = weights @ x + x[3] * x[4] + np.sin(2 * x[5]) + random.logistic(size=rows)
    frame = pd.DataFrame({f"x{i}": column for i, column in enumerate(x)}, copy=False)
    return frame.assign(group=group.astype(np.int8), label=(worth > 0).astype(np.int8))


def synthetic_model():
    import lightgbm

    train = synthetic(100_000, seed=1)
    model = lightgbm.LGBMClassifier(n_estimators=300, num_leaves=31, verbose=-1, n_jobs=THREADS)
    return model.fit(train.filter(like="x"), train["label"])


def data_file(name):
    if not os.environ.get("PROXYLENS_DATA"):
        sys.exit(f"Set PROXYLENS_DATA to the folder that holds {name}.")
    return Path(os.environ["PROXYLENS_DATA"]) / name


def adult():
    """All rows with text as categories, the input columns (no sex), and the training rows."""
    frame = pd.read_csv(data_file("adult.csv.gz"))
    frame = frame.astype({name: "category" for name in frame if frame[name].dtype.kind not in "if"})
    frame["label"] = (frame["income"] == ">50K").astype(int)
    inputs = [name for name in frame if name not in ("sex", "income", "split", "label")]
    return frame, inputs, frame[frame["split"] == "train"]


def one_hot(final, frame, inputs):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    text = [name for name in inputs if frame[name].dtype == "category"]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), final)

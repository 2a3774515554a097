"""An audit of Parquet files, beside one in memory, and on one and two workers."""

import os
import tempfile
from pathlib import Path

from common import alone, peak_gigabytes, seconds, synthetic, synthetic_model

import proxylens

ROWS = int(os.environ.get("PROXYLENS_BENCH_ROWS", 20_000_000))
FILE_ROWS = 1_000_000


def prepare(folder):
    synthetic_model().booster_.save_model(folder / "model.txt")
    (folder / "rows").mkdir()
    for part in range(ROWS // FILE_ROWS):
        synthetic(FILE_ROWS, seed=part + 2).to_parquet(folder / "rows" / f"{part:03}.parquet")
    synthetic(20_000).to_parquet(folder / "few.parquet")


def timed(folder, data, **options):
    """The rows, the seconds and the witnesses. A small audit first loads the kernels."""
    model, results = folder / "model.txt", []
    proxylens.audit(model, folder / "few.parquet", "group", **options | {"block_rows": 5_000})
    taken = seconds(lambda: results.append(proxylens.audit(model, data, "group", **options)), 1)
    rows = results[0].summary()["data"]["rows"]
    return (
        rows,
        taken,
        set(zip(results[0].witnesses["id"], results[0].witnesses["where"], strict=True)),
    )


def in_memory(folder):
    return *timed(folder, synthetic(2 * FILE_ROWS, seed=2)), peak_gigabytes()


def streamed(folder):
    return *timed(folder, folder / "rows"), peak_gigabytes()


def on_workers(folder, count):
    from distributed import Client, LocalCluster

    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        **dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0"),
    }
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        found = timed(folder, folder / "rows", scheduler=cluster.scheduler_address)
        return *found, max(client.run(peak_gigabytes).values())


def stream_case():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        alone(prepare, folder)
        runs = {
            "In memory": alone(in_memory, folder),
            "Streamed": alone(streamed, folder),
            "Two one-thread workers": alone(on_workers, folder, 2),
            "One one-thread worker": alone(on_workers, folder, 1),
        }
    pace = {title: run[1] / run[0] * 1e6 for title, run in runs.items()}
    return [
        {
            "How": title,
            "rows": f"{rows:,}",
            "audit": f"{taken:.0f} s",
            "a million rows": f"{pace[title]:.1f} s",
            "÷ in memory": f"{pace[title] / pace['In memory']:.2f}",
            "÷ two workers": f"{pace[title] / pace['Two one-thread workers']:.2f}",
            "peak memory": f"{memory:.2f} GB",
            "witnesses as streamed": "-" if rows != ROWS else witnesses == runs["Streamed"][2],
        }
        for title, (rows, taken, witnesses, memory) in runs.items()
    ]


SECTIONS = {"stream": [(stream_case,)]}

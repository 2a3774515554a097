"""Audits on a Dask cluster of two worker processes on the loopback address."""

import os
import pickle
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zoo
from distributed import Client, LocalCluster
from streaming import assert_same_audit, write_parts

from proxylens import InputError, audit, certify, impact, progress, repair
from proxylens.streams import cluster as on_cluster


@pytest.fixture(scope="module")
def table():
    """Sorted by group, and with a job that only the last file has."""
    table = zoo.people(4000, seed=1).sort_values("group", ignore_index=True)
    table["job"] = table["job"].mask((table["job"] == "nurse") & (table.index < 3500), "cook")
    return table


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("rows"), table)


@pytest.fixture(scope="module")
def model():
    return zoo.fitted("lightgbm")


@pytest.fixture(scope="module")
def expected(model, table):
    return audit(model, table, "group", favorable=1)


class Ender:
    """Ends a worker's process when the second block of a pass is done and others are not."""

    def __init__(self, process, task):
        self.process, self._task = process, task

    def step(self, task, done, total):
        if self.process and task.endswith(self._task) and 1 == done < total - 1:
            os.kill(self.process, signal.SIGKILL)
            self.process = None


# The steps share a cluster, which takes longer to start than any of them takes to run.
@pytest.mark.slow
def test_a_cluster_gives_the_result_that_memory_does(
    model, table, folder, expected, run, tmp_path, monkeypatch
):
    assert expected.verdict == "found"
    assert expected.candidates["expression"].str.contains("nurse").any()
    options = {"favorable": 1, "block_rows": 700}
    assert_same_audit(expected, audit(model, folder, "group", **options))
    pages = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **pages)
    with local, Client(local, set_as_default=False) as client:
        address, returned, own = local.scheduler_address, [], on_cluster._DaskStream._computed
        monkeypatch.setattr(
            on_cluster._DaskStream,
            "_computed",
            lambda *given: returned.append(own(*given)) or returned[-1],
        )
        assert_same_audit(expected, audit(model, folder, "group", scheduler=address, **options))
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        # Workers return counts, never rows: eight times the rows, with the same values, take no more.
        sent = len(pickle.dumps(returned))
        returned.clear()
        frame = dd.from_pandas(pd.concat([table] * 8, ignore_index=True), npartitions=3)
        larger = audit(model, frame, "group", favorable=1, scheduler=client)
        assert len(pickle.dumps(returned)) < 1.1 * sent
        guards = [
            r.candidates.query("kind == 'guard' and where == 'all places'")
            for r in (expected, larger)
        ]
        np.testing.assert_allclose(
            *(one.sort_values("id")["influence"] for one in guards), atol=1e-12
        )

        command = f"impact {folder} --decision repaid --favorable 1 --protected group"
        here, there = run(command), run(f"{command} --scheduler {address}")
        assert (there.status, there.out) == (1, here.out)
        fixed = repair(model, folder, "group", label="repaid", scheduler=address, sample=1000)
        assert_same_audit(audit(fixed.model, table, "group"), fixed.after)

        damaged = write_parts(tmp_path, table)
        content = (damaged / "part-2.parquet").read_bytes()
        (damaged / "part-2.parquet").write_bytes(content[:4] + bytes(2000) + content[2004:])
        with pytest.raises(InputError, match=r"part-2\.parquet"):
            audit(model, damaged, "group", scheduler=address)

        # The fifth pass is the main one, and the workers hold the model and the sample by then.
        ender = Ender(min(client.run(os.getpid).values()), "pass 5")
        with progress.listening(ender):
            survived = audit(model, folder, "group", scheduler=address, **options)
        assert ender.process is None
        assert_same_audit(expected, survived)


def test_a_dask_dataframe_needs_no_cluster(model, table, expected):
    frame = dd.from_pandas(table, npartitions=3)
    frame = dd.concat([frame[frame["âge"] < 0], frame])
    assert_same_audit(expected, audit(model, frame, "group", favorable=1, block_rows=1000))
    found, rates = (impact(data, "repaid", 1, "group").table for data in (frame, table))
    pd.testing.assert_frame_equal(found, rates)


def test_a_table_that_dask_reads_is_cut_the_same_way_in_every_pass(
    model, table, expected, tmp_path
):
    # Dask joins the partitions of a wide table when few of its columns are asked for.
    wide = table.assign(**{f"spare {i}": table["worth"] for i in range(8)})
    dd.from_pandas(wide, npartitions=6).to_parquet(tmp_path)
    assert_same_audit(expected, audit(model, dd.read_parquet(tmp_path), "group", favorable=1))


def test_what_dask_cannot_do_is_said(model, table):
    frame = dd.from_pandas(table, npartitions=2)
    with pytest.raises(InputError, match="Compute it first"):
        certify(frame, "repaid", 1, "group")
    with pytest.raises(InputError, match="Parquet files or a Dask DataFrame"):
        audit(model, table, "group", scheduler="tcp://127.0.0.1:1")
    with pytest.raises(InputError, match="no rows"):
        impact(frame[frame["âge"] < 0], "repaid", 1, "group")
    parts = [table[:10], table[10:].assign(group=1)]
    with pytest.raises(InputError, match="text in partition 0, but numbers in partition 1"):
        impact(
            dd.from_map(lambda i: parts[i], [0, 1], meta=table[:0], enforce_metadata=False),
            "repaid",
            1,
            "group",
        )
    lengths = iter(range(100, 1000))
    with pytest.raises(InputError, match="other rows each time"):
        impact(
            frame.map_partitions(lambda rows: rows[: next(lengths)], meta=table[:0]),
            "repaid",
            1,
            "group",
        )


def test_a_client_with_no_workers_is_an_error(model, folder, monkeypatch):
    monkeypatch.setattr(on_cluster, "WAIT_SECONDS", 0.2)
    local = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local, set_as_default=False) as client:
        for scheduler in (client, local.scheduler_address):
            with pytest.raises(InputError, match="has no workers"):
                audit(model, folder, "group", scheduler=scheduler, block_rows=700)

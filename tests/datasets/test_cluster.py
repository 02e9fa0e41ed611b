"""A real dask scheduler with two worker processes, on loopback."""

import os
import shutil
import signal
import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster

import curation
from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.crops import crop
from curation.datasets.feed import feed, worker_decoders
from curation.datasets.inputs import Inputs
from curation.datasets.workers import in_processes, open_workers
from tests.labels.race_weights import install_race_weights


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as started:
        yield started


@pytest.mark.parametrize("kill", [False, True])
def test_a_cluster_gives_the_local_result(cluster, drawn, thin, tmp_path, kill):
    def clean(name, **settings):
        settings = thin | {"cache": tmp_path / f"{name} cache", "budget": 300} | settings
        return curation.clean(drawn / "synthetic", tmp_path / name, drawn / "reference", **settings)

    killed, finished = [], threading.Event()

    def kill_a_busy_worker(pids):
        while not killed and not finished.is_set():
            for address, worker in list(cluster.scheduler.workers.items()):
                if not killed and any("embed" in task.key for task in list(worker.processing)):
                    os.kill(pids[address], signal.SIGKILL)
                    killed.append(address)
            time.sleep(0.001)

    with Client(cluster, set_as_default=False) as client:
        if kill:
            threading.Thread(target=kill_a_busy_worker, args=[client.run(os.getpid)]).start()
    try:
        remote = clean("remote", scheduler=cluster.scheduler_address)
    finally:
        finished.set()
    local = clean("local")
    assert len(killed) == kill
    assert {"embed_on_worker", "search_on_worker"} <= {
        name.strip("_") for name in cluster.scheduler.task_prefixes
    }
    assert remote.images.collect().equals(local.images.collect())
    assert remote.manifest.collect().equals(local.manifest.collect())


def test_decoding_processes_keep_order_and_end_with_the_work():
    with open_workers(EmbedSettings(workers=2)) as threads, in_processes(threads) as workers:
        results = list(workers.map(lambda n: (n, os.getpid()), range(20)))
    assert [n for n, _ in results] == list(range(20))
    for pid in {pid for _, pid in results}:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_worker_decodes_in_processes_and_the_feed_keeps_order(cluster, drawn_once, thin):
    settings = EmbedSettings(**thin)
    with open_workers(settings) as workers:
        source = Dataset(name="drawn", path=str(drawn_once / "synthetic"))
        [dataset] = Inputs.read([source], [], settings, workers).sources
    originals, rows = dataset.originals, dataset.items

    def on_worker():
        decoders = worker_decoders()
        assert next(decoders.map(lambda _: os.getpid(), [0])) != os.getpid()
        return [each.pixels.copy() for each in feed(originals, rows, decoders, 64)]

    with Client(cluster, set_as_default=False) as client:
        batches = client.submit(on_worker).result()
    assert len(batches) == -(-rows.height // 64)
    assert np.array_equal(np.concatenate(batches), crop(originals, rows).pixels)


def test_the_machine_that_starts_a_run_on_gpu_workers_needs_no_gpu(
    cluster, drawn, thin, tmp_path, monkeypatch
):
    install_race_weights(tmp_path, monkeypatch)
    for name in ("reference", "synthetic"):
        curation.embed(drawn / name, tmp_path / f"{name}.parquet", **thin)
    few = [shutil.copytree(drawn / f"reference/{n:03}", tmp_path / f"few/{n}") for n in range(2)]
    thin |= {"scheduler": cluster.scheduler_address, "device": "cuda", "quality": "off"}
    run = curation.clean(
        few[0].parent,
        tmp_path / "run",
        tmp_path / "synthetic.parquet",
        overlap_threshold=1,
        copy_threshold=1,
        **thin,
    )
    assert set(run.identities.collect()["ethnicity_origin"]) == {"model:deepface"}

"""Loose files and a CSV list on a loopback S3 server: `python -m benchmarks.reading_s3 [SIZE...]`.

The figures are this process's CPU time. The server has a process of its own, and is far slower than
a real one. Each set is listed whole, and then 500 of its images are read.
"""

import logging
import sys
import threading
import time
from multiprocessing import get_context
from multiprocessing.connection import Connection

import pytest

from curation.sources import open_source
from tests.sources.s3 import use_loopback

SAMPLE = 500


def serve(sizes: list[int], parent: Connection) -> None:
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    logging.disable()
    store = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    for size in sizes:
        store.create_bucket(bucket := f"faces-{size}", "us-east-1")
        names = {f"flat/{n // 50}_{n % 50}.jpg": n // 50 for n in range(size)}
        for name in names:
            store.put_object(bucket, name, bytes(5000))
        rows = "".join(f"{name},{person}\n" for name, person in names.items())
        store.put_object(bucket, "list.csv", f"path,identity\n{rows}".encode())
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    parent.send(server.get_host_and_port()[1])
    threading.Event().wait()


def main(sizes: list[int]) -> None:
    ours, theirs = get_context("spawn").Pipe()
    get_context("spawn").Process(target=serve, args=(sizes, theirs), daemon=True).start()
    use_loopback(pytest.MonkeyPatch(), ours.recv())
    open_source(f"s3://faces-{sizes[0]}/flat")  # Imports and connections are paid for once.
    print(f"{'ms an image':20}{'list':>8}{'read':>8}")
    for name in ("flat", "list.csv"):
        for size in sizes:
            start = time.process_time()
            source = open_source(f"s3://faces-{size}/{name}")
            listed = time.process_time()
            assert source.items.height == size
            assert all(source.reader.read(source.items.sample(SAMPLE, seed=0)))
            each = (listed - start) / size, (time.process_time() - listed) / SAMPLE
            print(f"{name:10}{size:10,}{1000 * each[0]:8.2f}{1000 * each[1]:8.2f}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [2_000, 20_000])

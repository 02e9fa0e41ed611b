"""List and read every container on one core: `python -m benchmarks.reading [--images N]`.

The images are 5 kB of noise each, the size of a 112x112 JPEG. They come from the page cache, so the
figures are the readers' own cost: CPU time summed over threads, without decoding.
"""

import argparse
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from curation.sources import open_source
from tests.sources.containers import CONTAINERS

CHUNK = 256
SAMPLE = 256


def noise_images(count: int) -> dict[str, bytes]:
    """Each starts with the same tables, as JPEGs do, so compressors have a little to work on."""
    chance = random.Random(0)
    tables = chance.randbytes(600)
    return {f"{n // 50}/{n % 50}.jpg": tables + chance.randbytes(4400) for n in range(count)}


def time_container(path: str) -> tuple[float, float, float]:
    start = time.process_time()
    source = open_source(path)
    listed = time.process_time()
    for rows in source.items.iter_slices(CHUNK):
        assert all(source.reader.read(rows))
    read = time.process_time()
    assert all(source.reader.read(source.items.sample(SAMPLE, seed=0, shuffle=True)))
    return listed - start, read - listed, time.process_time() - read


def write_one_row_group(path: Path, rows: int) -> None:
    values = np.random.default_rng(0).random(rows * 512, np.float32)
    columns = {
        "identity": np.arange(rows) // 50,
        "key": np.arange(rows),
        "embedding": pa.FixedSizeListArray.from_arrays(values, 512),
    }
    pq.write_table(pa.table(columns), path, row_group_size=rows, use_dictionary=False)


def time_table(path: str) -> tuple[float, int]:
    start = time.process_time()
    table = open_source(path)
    assert table.items().height == sum(len(batch) for batch in table.batches())
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("containers", nargs="*", default=list(CONTAINERS))
    parser.add_argument("--images", type=int, default=20_000, help="0 skips the containers")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the embedding table")
    options = parser.parse_args()
    images = noise_images(options.images)
    print(f"{'images/s a core':30}{'list':>10}{'read':>10}{'both':>10}{'scattered':>11}")
    for name in options.containers if images else ():
        with tempfile.TemporaryDirectory() as folder:
            listing, reading, sample = time_container(str(CONTAINERS[name](Path(folder), images)))
        rates = [len(images) / seconds for seconds in (listing, reading, listing + reading)]
        print(f"{name:30}{''.join(f'{rate:10,.0f}' for rate in rates)}{SAMPLE / sample:11,.0f}")
    if options.rows:
        # A process for each step, so that the peak is the reader's alone.
        pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as folder, pool:
            pool.submit(write_one_row_group, Path(folder, "table.parquet"), options.rows).result()
            seconds, peak = pool.submit(time_table, folder).result()
        print(f"{options.rows:,} x 512 from one row group: {seconds:.1f} s, peak {peak:,} MB")


if __name__ == "__main__":
    main()

"""Keep a model supplied with crops, in bounded memory."""

import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE
from curation.config.settings import EmbedSettings
from curation.datasets.crops import Crops, crop
from curation.datasets.workers import Workers, in_processes, open_workers
from curation.images.originals import Originals
from curation.models.embedder import Embedder, load_embedder
from curation.models.model import Model
from curation.models.runtime import Runtime
from curation.store.shards import Batch

IMAGES_PER_TASK = 128
"""Small, since two tasks wait for each worker."""


def feed(originals: Originals, rows: pl.DataFrame, workers: Workers, size: int) -> Iterator[Crops]:
    """The crops of the rows, in order, `size` at a time. A batch overwrites the last one."""
    tasks = -(-size // IMAGES_PER_TASK)
    step = -(-size // tasks)
    pixels = np.empty((tasks * step, FACE_SIZE, FACE_SIZE, 3), np.uint8)
    with TemporaryDirectory() as folder:
        # Pixels that leave a process by its pipe are copied four times, which starves a GPU. Those
        # that it writes to a file are read straight into the batch.
        slots = [
            Path(folder, str(n)) if workers.processes else None for n in range(workers.ahead() + 2)
        ]
        originals, slices = originals.dealt(rows, step)
        work = zip(cycle(slots), slices)
        parts = zip(cycle(slots), workers.map(partial(_crop_into, originals), work))
        while True:
            batch, filled = [], 0
            for slot, part in islice(parts, tasks):
                faces = pixels[filled : (filled := filled + int((part.failures < 0).sum()))]
                if slot:
                    with slot.open("rb", buffering=0) as file:
                        file.readinto(faces.reshape(-1).data)
                else:
                    faces[:] = part.pixels
                batch.append(part)
            if not batch:
                return
            yield Crops.joined(batch, pixels[:filled])


def _crop_into(originals: Originals, task: tuple[Path | None, pl.DataFrame]) -> Crops:
    slot, crops = task[0], crop(originals, task[1])
    if slot is None:
        return crops
    slot.touch()
    with slot.open("rb+") as file:  # Over the last task's, whose pages are still in memory.
        file.write(crops.pixels.reshape(-1).data)
    return replace(crops, pixels=crops.pixels[:0])


_loaded: dict[tuple[str, str], Embedder] = {}
_loading = threading.Lock()
_for_good = ExitStack()


def embed_on_worker(
    model: Model, runtime: Runtime, cache: Path, originals: Originals, rows: pl.DataFrame
) -> Batch:
    """A cluster's task. The model loads once in each worker process."""
    with _loading:
        key = model.fingerprint, runtime.variant
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load_embedder(model, runtime, cache)
        embedder, decoders = _loaded[key], worker_decoders() if runtime.device == "cuda" else None
    crops = (
        next(feed(originals, rows, decoders, rows.height)) if decoders else crop(originals, rows)
    )
    return crops.through(embedder.embed, model.width)


@cache
def worker_decoders() -> Workers:
    """Processes that decode for all of a cluster worker's tasks."""
    # Dask's workers are daemons, which may start no process. These leave when they are idle.
    multiprocessing.current_process().daemon = False
    threads = _for_good.enter_context(open_workers(EmbedSettings()))
    return _for_good.enter_context(in_processes(threads))

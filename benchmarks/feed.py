"""How fast crops reach a model that costs nothing: `python -m benchmarks.feed [--images 40000]`.

Worker processes read and decode JPEGs from RecordIO, and the parent regroups and stores them, as it
does for a GPU. Rates are by CPU time, so they hold for a machine with more cores than this one.
"""

import io
import resource
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import psutil
from PIL import Image

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.feed import feed
from curation.datasets.reading import read
from curation.datasets.workers import in_processes, open_workers
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from curation.sources import open_source, recordio
from curation.store.embedding_cache import EmbeddingCache

WIDTH = 512


def write_pack(path: Path, count: int) -> None:
    random, files = np.random.default_rng(0), []
    for number in range(64):
        Image.fromarray(draw(Person.of(0, number), Scene.of(random))).save(
            file := io.BytesIO(), "JPEG", quality=95
        )
        files.append(file.getvalue())
    with path.open("wb") as pack:
        for key in range(count):
            pack.write(recordio.pack(key, key // 50, files[key % 64]))


def workers_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def main(*, images: int = 40_000, batch: int = 1024) -> None:
    """`batch` is what the model takes at once: 1,024 for one GPU."""
    with tempfile.TemporaryDirectory() as name:
        path, settings = Path(name, "train.rec"), EmbedSettings(cache=Path(name), align="never")
        write_pack(path, images)
        with open_workers(settings) as threads, in_processes(threads) as workers:
            declared = Dataset(name="pack", path=str(path))
            dataset = read(declared, open_source(str(path)), settings, threads, check_colours=False)
            list(feed(dataset.originals, dataset.items.head(1024), workers, batch))
            parent, children = time.process_time(), workers_seconds()
            EmbeddingCache(Path(name), "free", "crops", WIDTH).write(
                (
                    crops.through(lambda pixels: np.ones((len(pixels), WIDTH), np.float32), WIDTH)
                    for crops in feed(dataset.originals, dataset.items, workers, batch)
                ),
                {},
                {},
            )
            parent, children = time.process_time() - parent, workers_seconds() - children
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"each worker: {images / children:,.0f} images a second")
    print(f"the parent's ceiling: {images / parent:,.0f} images a second, in {peak:.2f} GB")


if __name__ == "__main__":
    cyclopts.run(main)

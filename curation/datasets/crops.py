"""The units of work that threads, processes and cluster workers run alike."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.images.originals import Originals
from curation.images.prepare import MEASURES
from curation.models.embedder import Embedder, load_embedder
from curation.models.model import Model
from curation.models.runtime import Runtime
from curation.store.shards import FAILURES, Batch


@dataclass(frozen=True)
class Crops:
    hashes: list[str]
    failures: np.ndarray
    measures: Floats
    pixels: Pixels
    """Only those that did not fail."""

    def through(self, network: Callable[[Pixels], Floats], width: int) -> Batch:
        vectors = np.zeros((len(self.hashes), width), np.float32)
        if len(self.pixels):
            vectors[self.failures < 0] = network(self.pixels)
        return Batch(self.hashes, self.failures, self.measures, vectors)


def crop(originals: Originals, rows: pl.DataFrame) -> Crops:
    """The aligned faces of some rows of one dataset."""
    failures = np.full(rows.height, -1, np.int8)
    measures = np.full((rows.height, len(MEASURES)), np.nan, np.float32)
    pixels = np.empty((rows.height, FACE_SIZE, FACE_SIZE, 3), np.uint8)
    faces = 0
    for row, face in enumerate(map(originals.preparation.prepare, originals.read(rows))):
        if isinstance(face, str):
            failures[row] = FAILURES.index(face)
        else:
            pixels[faces], measures[row] = face.pixels, face.measures
            faces += 1
    return Crops(rows["content_hash"].to_list(), failures, measures, pixels[:faces])


@dataclass(frozen=True)
class CalibrationFaces:
    """The run's own faces, taken from each dataset in turn, for calibration and its check."""

    parts: list[tuple[Originals, pl.DataFrame]]

    def __call__(self, count: int) -> Pixels:
        # Twice as many as asked for, since some may have no face.
        each = [crop(originals, rows.head(2 * count)).pixels for originals, rows in self.parts]
        turn = np.concatenate([np.arange(len(pixels)) for pixels in each])
        return np.concatenate(each)[np.argsort(turn, kind="stable")[:count]]


_loaded: dict[tuple[str, str], Embedder] = {}
_loading = threading.Lock()


def embed_on_worker(
    model: Model, runtime: Runtime, cache: Path, originals: Originals, rows: pl.DataFrame
) -> Batch:
    """A cluster's task. The model loads once in each worker process."""
    with _loading:
        key = model.fingerprint, runtime.variant
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load_embedder(model, runtime, cache)
        embedder = _loaded[key]
    return crop(originals, rows).through(embedder.embed, model.width)

"""The units of work that threads, processes and cluster workers run alike."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.errors import CurationError
from curation.files.hashing import content_hash
from curation.images.prepare import MEASURES, Preparation
from curation.models.embedder import Embedder, load_embedder
from curation.models.model import Model
from curation.models.runtime import Runtime
from curation.sources import Reader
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


@dataclass(frozen=True)
class Cropper:
    """Turns rows of one dataset into aligned faces."""

    name: str
    reader: Reader
    preparation: Preparation

    def __call__(self, rows: pl.DataFrame) -> Crops:
        hashes = rows["content_hash"].to_list()
        failures = np.full(len(hashes), -1, np.int8)
        measures = np.full((len(hashes), len(MEASURES)), np.nan, np.float32)
        pixels = np.empty((len(hashes), FACE_SIZE, FACE_SIZE, 3), np.uint8)
        faces = 0
        for row, data in enumerate(self.reader.read(rows)):
            if data is None or content_hash(data) != hashes[row]:
                raise changed_during_run(self.name)
            face = self.preparation.prepare(data)
            if isinstance(face, str):
                failures[row] = FAILURES.index(face)
            else:
                pixels[faces], measures[row] = face.pixels, face.measures
                faces += 1
        return Crops(hashes, failures, measures, pixels[:faces])


def changed_during_run(name: str) -> CurationError:
    return CurationError(
        f"{name} changed during the run. Run the command again once it is at rest: "
        "what was embedded so far is kept."
    )


@dataclass(frozen=True)
class CalibrationFaces:
    """The run's own faces, taken from each dataset in turn, for calibration and its check."""

    parts: list[tuple[Cropper, pl.DataFrame]]

    def __call__(self, count: int) -> Pixels:
        # Twice as many as asked for, since some may have no face.
        each = [crop(rows.head(2 * count)).pixels for crop, rows in self.parts]
        turn = np.concatenate([np.arange(len(pixels)) for pixels in each])
        return np.concatenate(each)[np.argsort(turn, kind="stable")[:count]]


_loaded: dict[tuple[str, str], Embedder] = {}
_loading = threading.Lock()


def embed_on_worker(
    model: Model, runtime: Runtime, cache: Path, crop: Cropper, rows: pl.DataFrame
) -> Batch:
    """A cluster's task. The model loads once in each worker process."""
    with _loading:
        key = model.fingerprint, runtime.variant
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load_embedder(model, runtime, cache)
        embedder = _loaded[key]
    return crop(rows).through(embedder.embed, model.width)

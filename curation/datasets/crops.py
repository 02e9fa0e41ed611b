"""The units of work that threads, processes and cluster workers run alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.images.originals import Originals
from curation.images.prepare import MEASURES
from curation.store.shards import FAILURES, Batch


@dataclass(frozen=True)
class Crops:
    hashes: list[str]
    failures: np.ndarray
    measures: Floats
    pixels: Pixels
    """Only those that did not fail."""

    @classmethod
    def joined(cls, parts: list["Crops"], pixels: Pixels) -> "Crops":
        hashes = [name for part in parts for name in part.hashes]
        failures = np.concatenate([part.failures for part in parts])
        return cls(hashes, failures, np.concatenate([part.measures for part in parts]), pixels)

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

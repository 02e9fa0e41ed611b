"""Which images of an export are occluded, and how. Both follow from the seed and the content."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import xxhash

from curation import occlusion
from curation.arrays import Mask
from curation.outputs.export.options import ExportOptions
from curation.outputs.training_set import Sample, TrainingSet
from curation.progress import log


@dataclass(frozen=True)
class Occluder:
    chosen: Mask
    draws: np.ndarray
    kinds: tuple[str, ...]
    detector: str
    """Finds the landmarks to fit to. Empty: the template's are used."""

    @classmethod
    def of(cls, faces: TrainingSet, options: ExportOptions) -> Self:
        rows = faces.rows.filter(~pl.col("real"))
        draws = draw(rows, options.seed) if options.occlude else np.zeros(0, np.uint64)
        chosen = np.zeros(len(faces), bool)
        detector = options.detector or max(
            part.originals.preparation.detector for part in faces.parts
        )
        if options.occlude:
            chosen[choose(faces.labels[: rows.height], draws, options.occlude)] = True
            if not detector:
                log.warning(
                    "The run used no detector, so occlusions are fitted to the template, which "
                    "suits frontal faces only. Pass --detector to fit them to each face."
                )
        return cls(chosen, draws, options.occlusions, detector)

    def __call__(self, sample: Sample) -> occlusion.Occluded | None:
        if not self.chosen[sample.row]:
            return None
        found = occlusion.find_landmarks(sample.pixels, self.detector) if self.detector else None
        rng = np.random.default_rng(self.draws[sample.row])
        return occlusion.occlude(sample.pixels, rng, self.kinds, found)


def draw(rows: pl.DataFrame, seed: int) -> np.ndarray:
    """A random number for each row. The copies of a repeated image get different ones."""
    copy = pl.int_range(pl.len()).over("content_hash")
    names = rows.select(pl.format("{} {}", "content_hash", copy).cast(pl.Binary)).to_series()
    return np.array([xxhash.xxh3_64_intdigest(name, seed) for name in names], np.uint64)


def choose(labels: np.ndarray, draws: np.ndarray, share: float) -> np.ndarray:
    """The rows to occlude: this share of all, and of each class, but never a class's last."""
    order = np.lexsort((draws, labels))
    labels = labels[order]
    first = np.searchsorted(labels, labels)
    rank, size = np.arange(len(labels)) - first, np.bincount(labels)[labels]
    # Each class rounds its own share up or down, by the low bits of one of its draws.
    rounding = (draws[order][first] & np.uint64(0xFFFF)) / 0x10000
    allowed = np.flatnonzero(rank < size - 1)
    urgency = ((rank + rounding) / size)[allowed]
    wanted = round(share * len(labels))
    if wanted > len(allowed):
        log.warning(
            f"Only {len(allowed):,} of {len(labels):,} images are occluded, since every identity "
            "keeps a clear one."
        )
    return order[allowed[np.argsort(urgency, kind="stable")[:wanted]]]

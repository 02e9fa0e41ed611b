"""Gives each pair a cosine similarity, from the embeddings of its images and their mirrors."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from curation.arrays import FACE_SIZE, Floats, Pixels, unit
from curation.config.settings import EmbedSettings
from curation.evaluation.covering import cover
from curation.evaluation.images import Read, image_names
from curation.evaluation.pairs import Pairs
from curation.files.hashing import content_hash, fingerprint
from curation.images.decode import decode
from curation.images.prepare import Preparation
from curation.images.survey import SAMPLE_SIZE, plan_preparation
from curation.images.template import CROP_SHAPES
from curation.models.devices import cores
from curation.models.embedder import Embedder, load_embedder
from curation.models.opening import open_model
from curation.models.precision.plan import plan_runtime
from curation.models.runtime import Runtime
from curation.occlusion import find_landmarks
from curation.progress import track

IMAGES_AT_ONCE = 256
PAIRS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Views:
    """Some images' embeddings, NaN where one failed to enrol, and how far each was covered."""

    names: pl.Series
    """Sorted."""
    vectors: Floats
    coverage: Floats


def compare(table: pl.DataFrame, firsts: Views, seconds: Views) -> pl.DataFrame:
    """Add `score`, `first_failed` and `second_failed` to a table of pairs."""
    a = firsts.names.search_sorted(table["first"]).to_numpy()
    b = seconds.names.search_sorted(table["second"]).to_numpy()
    blocks = (slice(at, at + PAIRS_AT_ONCE) for at in range(0, len(a), PAIRS_AT_ONCE))
    scores = [np.vecdot(firsts.vectors[a[block]], seconds.vectors[b[block]]) for block in blocks]
    return table.with_columns(
        score=np.concatenate(scores).clip(-1, 1),
        first_failed=np.isnan(firsts.vectors[a, 0]),
        second_failed=np.isnan(seconds.vectors[b, 0]),
        coverage=pl.Series(seconds.coverage[b], nan_to_null=True).fill_null(table["coverage"]),
    )


@dataclass(frozen=True)
class Scorer:
    read: Read
    preparation: Preparation
    runtime: Runtime
    embedder: Embedder
    workers: int

    @classmethod
    def open(cls, pairs: Pairs, read: Read, settings: EmbedSettings, *, detect: bool) -> Self:
        """Load the models. A pack of crops needs no detector, unless `detect` asks for one."""
        model, names = open_model(settings), image_names(pairs.table)
        sample = read(sorted(names, key=fingerprint)[:SAMPLE_SIZE])
        packed_crops = pairs.kind == "bin" and settings.align == "auto" and _are_crops(sample)
        preparation = plan_preparation(
            pairs.path.name,
            sample,
            align="never" if packed_crops and not detect else settings.align,
            colours=settings.colours,
            detector=settings.detector,
            check_colours=False,  # A set of blue masks would pass for swapped colours.
        )

        def crops(count: int) -> Pixels:
            faces = (_view(preparation, None, data)[0] for data in sample)
            return _batch([face for face in faces if face is not None][:count])

        hashes = [content_hash(data or b"") for data in sample]
        sample_id = fingerprint(preparation.fingerprint, hashes)
        runtime = plan_runtime(
            model, settings, sample=crops, sample_id=sample_id, to_embed=2 * len(names)
        )
        embedder = load_embedder(model, runtime, settings.cache_folder)
        return cls(read, preparation, runtime, embedder, settings.workers or cores())

    def views(self, names: Sequence[str], occlusion: str | None = None) -> Views:
        """Embed sorted, distinct images, clear or under one kind of occlusion."""
        vectors = np.full((len(names), self.embedder.model.width), np.nan, np.float32)
        coverage = np.full(len(names), np.nan, np.float32)
        view = partial(_view, self.preparation, occlusion)
        title = f"embed with {occlusion}" if occlusion else "embed"
        with ThreadPoolExecutor(self.workers) as threads, track(title, len(names)) as advance:
            for start in range(0, len(names), IMAGES_AT_ONCE):
                rows = slice(start, start + IMAGES_AT_ONCE)
                faces, coverage[rows] = zip(*threads.map(view, self.read(names[rows])), strict=True)
                if enrolled := [row for row, face in enumerate(faces) if face is not None]:
                    pixels = _batch([faces[row] for row in enrolled])
                    both = self.embedder.embed(pixels) + self.embedder.embed(pixels[:, :, ::-1])
                    vectors[rows][enrolled] = unit(both)
                advance(len(faces))
        return Views(pl.Series(names), vectors, coverage)


def _view(
    preparation: Preparation, occlusion: str | None, data: bytes | None
) -> tuple[Pixels | None, float]:
    """An image's crop, if it has one, and its coverage."""
    face = preparation.prepare(data)
    if data is None or isinstance(face, str):
        return None, np.nan
    if occlusion is None:
        return face.pixels, np.nan
    covered = cover(face.pixels, content_hash(data), occlusion, preparation.detector)
    # The crop is not aligned again, which would cost accuracy even with nothing over the face.
    lost = preparation.detector and find_landmarks(covered.pixels, preparation.detector) is None
    return None if lost else covered.pixels, covered.coverage


def _batch(faces: Sequence[Pixels]) -> Pixels:
    return np.array(faces, np.uint8).reshape(-1, FACE_SIZE, FACE_SIZE, 3)


def _are_crops(sample: list[bytes | None]) -> bool:
    return all(image.pixels.shape[:2] in CROP_SHAPES for image in map(decode, sample) if image)

"""The embed step: give every image a vector, computing only what the store lacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.crops import CalibrationFaces, Cropper, embed_on_worker
from curation.datasets.reading import (
    Images,
    Input,
    Table,
    check_models,
    open_datasets,
    read,
    sample_of,
)
from curation.datasets.workers import Workers, in_processes, open_workers
from curation.errors import NoIdentitiesError
from curation.files.guard import Output
from curation.files.hashing import fingerprint
from curation.images.prepare import MEASURES
from curation.models.embedder import Embedder, load_embedder
from curation.models.model import Model
from curation.models.precision.accuracy import MOST_ERROR
from curation.models.precision.plan import plan_runtime
from curation.models.runtime import Runtime
from curation.progress import counted, log
from curation.store.embedding_cache import EmbeddingCache, Stored
from curation.store.shards import Batch

QUALITY_COLUMNS = [f"quality_{name}" for name in MEASURES]
"""In an embedding table, so that a run on it drops the same images as a run on the files."""
SAMPLE_SIZE = 512
TRIAL_SIZE = 64
IMAGES_PER_TASK = {"cpu": 128, "cuda": 2048}


@dataclass(frozen=True)
class Embedded:
    """A dataset, and what is stored for each row of its `items`."""

    input: Input
    stored: Stored
    new: int = 0
    """How many images this run had to embed."""

    @property
    def margin(self) -> float:
        """How far reduced precision may have moved a similarity."""
        return max((runtime.get("margin") or 0 for runtime in self.stored.runtimes), default=0)


def embed_dataset(
    dataset: Dataset, settings: EmbedSettings, out: Path, labels: Path | None = None
) -> tuple[Embedded, Model | None]:
    """Embed one dataset outside a curation. It need not have identities. `out` is for the guard."""
    try:
        [opened] = open_datasets([dataset], reference=False)
    except NoIdentitiesError:
        [opened] = open_datasets([dataset], reference=True)
    model = check_models([opened], settings, [Output("--out", out)], {"--labels": labels})
    out.parent.mkdir(parents=True, exist_ok=True)
    with open_workers(settings) as workers:
        each = read(opened, settings, workers, check_colours=False)
        return next(embed([each], model, settings, workers)), model


def embed(
    inputs: Sequence[Input],
    model: Model | None,
    settings: EmbedSettings,
    workers: Workers,
    trial: Callable[[Embedded], None] | None = None,
) -> Iterator[Embedded]:
    """Embed whatever the store lacks, one dataset after another.

    Args:
        trial: Is shown a small sample of a large dataset first, so that it can stop a run
            whose model is misfed before hours are spent.
    """
    images = [each for each in inputs if isinstance(each, Images)]
    embedded = _Work(images, model, settings, workers).run(trial) if model else iter(())
    for each in inputs:
        yield _imported(each) if isinstance(each, Table) else next(embedded)


def count_missing(
    inputs: Sequence[Input], model: Model, settings: EmbedSettings, workers: Workers
) -> int:
    """How many images `embed` would have to embed."""
    work = _Work([each for each in inputs if isinstance(each, Images)], model, settings, workers)
    return sum(missing_rows(e.items, work._find(e, e.items)).height for e in work.inputs)


def missing_rows(items: pl.DataFrame, stored: Stored) -> pl.DataFrame:
    """One row, in storage order, for each distinct image that is not stored."""
    missing = items.filter(~stored.found & items["content_hash"].is_not_null().to_numpy())
    return missing.unique("content_hash", keep="first", maintain_order=True)


def cropper(images: Images) -> Cropper:
    return Cropper(images.dataset.name, images.reader, images.preparation)


def _imported(table: Table) -> Embedded:
    count = table.items.height
    hashes = table.items["vector_hash"].str.head(16).str.to_integer(base=16, dtype=pl.UInt64)
    measures = np.broadcast_to(np.float32("nan"), (count, len(MEASURES)))
    if set(QUALITY_COLUMNS) <= set(table.items.columns):
        measures = table.items.select(QUALITY_COLUMNS).to_numpy()
    failures, runtimes = np.full(count, -1, np.int8), table.metadata.get("runtimes", [])
    stored = Stored(failures < 0, failures, hashes.to_numpy(), measures, table.vectors, runtimes)
    return Embedded(table, stored)


@dataclass
class _Work:
    inputs: Sequence[Images]
    model: Model
    settings: EmbedSettings
    workers: Workers
    to_embed: int = 0

    def run(self, trial: Callable[[Embedded], None] | None) -> Iterator[Embedded]:
        found = [self._find(each, each.items) for each in self.inputs]
        counts = [missing_rows(e.items, s).height for e, s in zip(self.inputs, found, strict=True)]
        self.to_embed = sum(counts)
        for each, stored, count in zip(self.inputs, found, counts, strict=True):
            if trial and count > 20 * TRIAL_SIZE:
                sample = sample_of(each.items, TRIAL_SIZE)
                trial(Embedded(replace(each, items=sample), self._complete(each, sample)))
            yield Embedded(each, self._complete(each, each.items) if count else stored, count)

    def _complete(self, images: Images, items: pl.DataFrame) -> Stored:
        """Embed the items that are missing now: an earlier dataset may have held some."""
        rows = missing_rows(items, self._find(images, items))
        if rows.height:
            how = self._runtime.describe()
            batches = self._batches(cropper(images), rows)
            title = f"embed {images.dataset.name}"
            batches = counted(batches, title, rows.height, lambda batch: len(batch.hashes))
            self._space(images).write(batches, self.model.describe(), how)
        return self._space(images).require(items["content_hash"], self._accepts)

    def _batches(self, crop: Cropper, rows: pl.DataFrame) -> Iterator[Batch]:
        runtime, cache = self._runtime, self.settings.cache_folder
        if self.workers.remote:
            task = partial(embed_on_worker, self.model, runtime, cache, crop)
            yield from self.workers.map(task, rows.iter_slices(IMAGES_PER_TASK[runtime.device]))
            return
        embedder = self._embedder
        hungry = runtime.device == "cuda" and rows.height > 20 * embedder.batch_size
        with in_processes(self.workers) if hungry else nullcontext(self.workers) as workers:
            for crops in workers.map(crop, rows.iter_slices(embedder.batch_size)):
                yield crops.through(embedder.embed, self.model.width)

    @cached_property
    def _runtime(self) -> Runtime:
        parts = [(cropper(each), sample_of(each.items, SAMPLE_SIZE)) for each in self.inputs]
        parts.sort(key=lambda part: part[1]["content_hash"].to_list())
        names = [(c.preparation.fingerprint, rows["content_hash"].to_list()) for c, rows in parts]
        plan = partial(plan_runtime, self.model, self.settings, to_embed=self.to_embed)
        runtime = self.workers.call(
            partial(plan, sample=CalibrationFaces(parts), sample_id=fingerprint(names))
        )
        log.info(
            f"Embedding {self.to_embed:,} images with {self.model.name} "
            f"on {runtime.device} in {runtime.precision}"
        )
        return runtime

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.model, self._runtime, self.settings.cache_folder)

    def _space(self, images: Images) -> EmbeddingCache:
        keys = self.model.fingerprint, images.preparation.fingerprint
        return EmbeddingCache(self.settings.cache_folder, *keys, self.model.width)

    def _find(self, images: Images, items: pl.DataFrame) -> Stored:
        return self._space(images).find(items["content_hash"], self._accepts)

    def _accepts(self, runtime: dict[str, Any]) -> bool:
        if self.settings.precision == "auto":
            return (runtime.get("error_p99") or 0) <= MOST_ERROR
        return runtime["precision"] == self.settings.precision

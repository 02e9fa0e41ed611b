"""Give every image a vector, computing only what the store lacks."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from curation.config.settings import EmbedSettings
from curation.datasets.crops import CalibrationFaces
from curation.datasets.feed import embed_on_worker, feed
from curation.datasets.identity_check import identity_sample
from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import sample_of
from curation.datasets.workers import Workers, in_processes
from curation.files.hashing import fingerprint
from curation.images.originals import Originals
from curation.models.embedder import Embedder, load_embedder
from curation.models.model import Model
from curation.models.precision.accuracy import MOST_ERROR
from curation.models.precision.plan import plan_runtime
from curation.models.runtime import Runtime
from curation.progress import counted, log
from curation.store.embedding_cache import EmbeddingCache, Embeddings
from curation.store.shards import Batch

SAMPLE_SIZE = 512
TRIAL_SIZE = 64
IMAGES_PER_TASK = {"cpu": 128, "cuda": 2048}
WORTH_PROCESSES = 20_000


def missing_rows(dataset: LoadedDataset, stored: Embeddings) -> pl.DataFrame:
    """One row, in storage order, for each distinct image that is wanted and not stored."""
    missing = dataset.items.filter(~stored.found & dataset.wanted_hashes.is_not_null().to_numpy())
    return missing.unique("content_hash", keep="first", maintain_order=True)


@dataclass
class EmbeddingWork:
    """One model's work on some datasets, which share its calibration."""

    datasets: Sequence[LoadedDataset]
    model: Model
    settings: EmbedSettings
    workers: Workers

    @property
    def missing(self) -> int:
        """How many images have to be embedded."""
        return sum(each.newly_embedded for each in self._looked_up.values())

    def trials(self) -> Iterator[LoadedDataset]:
        """A small sample of each large dataset, to show a fault before hours are spent."""
        for each in self._looked_up.values():
            if each.newly_embedded > 20 * TRIAL_SIZE:
                items = each.items.filter(~each.passed_over)
                sample = pl.concat([sample_of(items, TRIAL_SIZE), identity_sample(items)])
                yield self.embedded(replace(each, items=sample.unique("key", maintain_order=True)))

    def complete(self, dataset: LoadedDataset) -> LoadedDataset:
        """One of the datasets, with all its embeddings."""
        dataset = self._looked_up.get(dataset.name, dataset)
        return self.embedded(dataset) if dataset.newly_embedded else dataset

    @cached_property
    def _looked_up(self) -> dict[str, LoadedDataset]:
        """The datasets of images, with what the store has of them and how many it lacks."""
        found = {}
        for each in self.datasets:
            if each.originals:
                stored = self._cache(each.originals).find(each.wanted_hashes, self._accepts)
                count = missing_rows(each, stored).height
                found[each.name] = replace(each, embeddings=stored, newly_embedded=count)
        return found

    def embedded(self, dataset: LoadedDataset) -> LoadedDataset:
        """Embed the items that are missing now: an earlier dataset may have held some."""
        assert dataset.originals
        cache, hashes = self._cache(dataset.originals), dataset.wanted_hashes
        rows = missing_rows(dataset, cache.find(hashes, self._accepts))
        if rows.height:
            how, title = self.runtime.describe(), f"embed {dataset.name}"
            batches = self._batches(dataset.originals, rows)
            batches = counted(batches, title, rows.height, lambda batch: len(batch.hashes))
            cache.write(batches, self.model.describe(), how)
        return replace(dataset, embeddings=cache.require(hashes, self._accepts))

    def _batches(self, originals: Originals, rows: pl.DataFrame) -> Iterator[Batch]:
        runtime, cache = self.runtime, self.settings.cache_folder
        if self.workers.remote:
            originals, slices = originals.dealt(rows, IMAGES_PER_TASK[runtime.device])
            task = partial(embed_on_worker, self.model, runtime, cache, originals)
            yield from self.workers.map(task, slices)
            return
        embedder = self._embedder
        hungry = runtime.device == "cuda" and rows.height > WORTH_PROCESSES
        with in_processes(self.workers) if hungry else nullcontext(self.workers) as workers:
            for crops in feed(originals, rows, workers, embedder.batch_size):
                yield crops.through(embedder.embed, self.model.width)

    @cached_property
    def runtime(self) -> Runtime:
        parts = [
            (each.originals, sample_of(each.items, SAMPLE_SIZE))
            for each in self.datasets
            if each.originals
        ]
        parts.sort(key=lambda part: part[1]["content_hash"].to_list())
        names = [(c.preparation.fingerprint, rows["content_hash"].to_list()) for c, rows in parts]
        plan = partial(plan_runtime, self.model, self.settings, to_embed=self.missing)
        runtime = self.workers.call(
            partial(plan, sample=CalibrationFaces(parts), sample_id=fingerprint(names))
        )
        log.info(
            f"Embedding {self.missing:,} images with {self.model.name} "
            f"on {runtime.device} in {runtime.precision}"
        )
        return runtime

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.model, self.runtime, self.settings.cache_folder)

    def _cache(self, originals: Originals) -> EmbeddingCache:
        keys = self.model.fingerprint, originals.preparation.fingerprint
        return EmbeddingCache(self.settings.cache_folder, *keys, self.model.width)

    def _accepts(self, runtime: dict[str, Any]) -> bool:
        if self.settings.precision == "auto":
            return (runtime.get("error_p99") or 0) <= MOST_ERROR
        return runtime["precision"] in ("fp32", self.settings.precision)

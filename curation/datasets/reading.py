"""Name a dataset's images by content and plan their preparation, or import its table."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.loaded import LoadedDataset
from curation.datasets.workers import Workers
from curation.files.checksummed import unless_read_only
from curation.files.hashing import content_hash, sha256
from curation.images.originals import Originals
from curation.images.prepare import MEASURES, Preparation
from curation.progress import counted, log
from curation.sources import EmbeddingTable, Listing, Reader
from curation.store.dataset_cache import DatasetCache
from curation.store.embedding_cache import Embeddings
from curation.store.memo import Memo

QUALITY_COLUMNS = [f"quality_{name}" for name in MEASURES]
"""In an embedding table, so that a run on it drops the same images as a run on the files."""
IMAGES_PER_READ = 512
_CONTENT = ("identity", "key", "content_hash", "ethnicity", "gender")


def read(
    dataset: Dataset,
    container: Listing | EmbeddingTable,
    settings: EmbedSettings,
    workers: Workers,
    *,
    check_colours: bool,
) -> LoadedDataset:
    known = DatasetCache(settings.cache_folder, dataset.path)
    if isinstance(container, EmbeddingTable):
        return _read_table(dataset, container, known)
    plan = partial(_plan, dataset, container.reader, settings, check_colours)
    seen = known.hashes()
    items = container.items.join(seen, on=["key", "stamp"], how="left", maintain_order="left")
    new = items["content_hash"].is_null()
    if new.sum() > 20 * IMAGES_PER_READ:
        # Hashing takes minutes, so find a missing detector first.
        _plan(dataset, container.reader, settings, False, items.head(1))
    if new.any():
        rows = items.filter(new)
        parts = workers.map(partial(_hashes, container.reader), rows.iter_slices(IMAGES_PER_READ))
        hashes = pl.concat(counted(parts, f"read {dataset.name}", rows.height), rechunk=True)
        items = items.with_columns(items["content_hash"].scatter(new.arg_true(), hashes))
        with unless_read_only():
            known.remember_hashes(items)
    log.info(f"{dataset.name}: {items.height:,} images ({container.kind})")
    originals = Originals(dataset.name, container.reader, plan(items))
    return LoadedDataset(dataset, container.kind, items, fingerprint_of(items), originals)


def sample_of(items: pl.DataFrame, count: int) -> pl.DataFrame:
    """The images with the lowest hashes: a fair sample that no order or name changes."""
    lowest = items["content_hash"].drop_nulls().unique().bottom_k(count)
    sample = items.filter(pl.col("content_hash").is_in(lowest.implode()))
    return sample.unique("content_hash").sort("content_hash")


def _hashes(reader: Reader, rows: pl.DataFrame) -> pl.Series:
    names = [None if data is None else content_hash(data) for data in reader.read(rows)]
    return pl.Series(names, dtype=pl.String)


def _plan(
    dataset: Dataset, reader: Reader, settings: EmbedSettings, check: bool, items: pl.DataFrame
) -> Preparation:
    from curation.images.survey import SAMPLE_SIZE, plan_preparation

    sample = sample_of(items, SAMPLE_SIZE)
    choices: dict[str, Any] = {
        "align": dataset.align or settings.align,
        "colours": dataset.colours or settings.colours,
        "detector": settings.detector,
        "check_colours": check,
    }

    def survey() -> pl.DataFrame:
        plan = plan_preparation(dataset.name, reader.read(sample), **choices)
        return pl.DataFrame({"plan": [plan.model_dump_json()]})

    detector = Path(settings.detector)
    key = ("plan", sample["content_hash"].to_list(), choices)
    plan = Memo(settings.cache_folder).cached(
        (key, detector.is_file() and sha256(detector)), survey
    )
    return Preparation.model_validate_json(plan.item())


def _read_table(dataset: Dataset, table: EmbeddingTable, known: DatasetCache) -> LoadedDataset:
    items = table.items()
    if (imported := known.table(table.stamp, table.width)) is None:
        batches = counted(table.batches(), f"read {dataset.name}", table.rows)
        imported = known.import_table(table.stamp, table.width, batches)
    hashes, vectors = imported
    items = items.with_columns(hashes).with_columns(pl.coalesce("content_hash", "vector_hash"))
    log.info(f"{dataset.name}: {items.height:,} embeddings")
    measures = np.broadcast_to(np.float32("nan"), (items.height, len(MEASURES)))
    if set(QUALITY_COLUMNS) <= set(items.columns):
        measures = items.select(QUALITY_COLUMNS).to_numpy()
    names = items["vector_hash"].str.head(16).str.to_integer(base=16, dtype=pl.UInt64).to_numpy()
    failures, runtimes = np.full(items.height, -1, np.int8), table.metadata.get("runtimes", [])
    embeddings = Embeddings(
        failures < 0, failures, names, measures, vectors, runtimes, failures >= 0
    )
    content = fingerprint_of(items.with_columns(content_hash="vector_hash"))
    return LoadedDataset(dataset, table.kind, items, content, None, table.metadata, embeddings)


def fingerprint_of(items: pl.DataFrame) -> str:
    """Names a dataset's content. A sum over its rows, so that their order does not count."""
    total = 0
    for part in items.select(_CONTENT).iter_slices(1 << 18):
        lines = part.select(pl.concat_str(pl.all().fill_null(""), separator="\0")).to_series()
        total += sum(map(xxhash.xxh3_64_intdigest, lines.cast(pl.Binary).to_list()))
    return f"{total % 2**64:016x}"

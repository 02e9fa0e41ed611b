"""The read step: list each dataset, name its images by content, and plan their preparation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.files.checksummed import unless_read_only
from curation.files.guard import Output, guard
from curation.files.hashing import content_hash, sha256
from curation.images.prepare import Preparation
from curation.models.model import Model
from curation.models.opening import open_model
from curation.progress import counted, log
from curation.sources import EmbeddingTable, Listing, Reader, open_source
from curation.store.dataset_cache import DatasetCache
from curation.store.memo import Memo
from curation.store.vectors import Vectors

IMAGES_PER_READ = 512
_CONTENT = ("identity", "key", "content_hash", "ethnicity", "gender")


@dataclass(frozen=True)
class Opened:
    dataset: Dataset
    container: Listing | EmbeddingTable


@dataclass(frozen=True)
class Input:
    """A dataset whose content is known."""

    dataset: Dataset
    kind: str
    items: pl.DataFrame
    """Its listing, with `content_hash` (null where a file could not be read)."""
    fingerprint: str

    def contents(self) -> pl.DataFrame:
        """A hash of each image or vector."""
        return self.items.select(hash=pl.coalesce(pl.col("^vector_hash$"), "content_hash"))


@dataclass(frozen=True)
class Images(Input):
    reader: Reader
    preparation: Preparation


@dataclass(frozen=True)
class Table(Input):
    vectors: Vectors
    metadata: dict[str, Any]


def open_datasets(datasets: Sequence[Dataset], *, reference: bool) -> list[Opened]:
    """Open datasets, in the order of their names so that the order given changes nothing."""
    ordered = sorted(datasets, key=lambda dataset: dataset.name)
    return [Opened(each, open_source(each.path, reference=reference)) for each in ordered]


def check_models(
    opened: Sequence[Opened],
    settings: EmbedSettings,
    outputs: Sequence[Output] = (),
    files: Mapping[str, str | Path | None] | None = None,
) -> Model | None:
    """Guard the inputs, load the embedder if any dataset needs it, and refuse to mix models."""
    footprints = [each.container.footprint for each in opened]
    guard([*outputs, *settings.store], footprints, settings.files | dict(files or {}))
    listings = [each for each in opened if isinstance(each.container, Listing)]
    model = open_model(settings) if listings else None
    seen: list[tuple[str, str | None, int]] = []
    if model:
        seen.append((f"--model {model.name}", model.fingerprint, model.width))
    for each in opened:
        if isinstance(table := each.container, EmbeddingTable):
            name = table.metadata.get("model_fingerprint")
            what = f"the table {each.dataset.path} ({table.metadata.get('model', 'unnamed model')})"
            for other, other_name, width in seen:
                if width != table.width or (name and other_name and name != other_name):
                    raise InputError(
                        f"Embeddings of different models cannot be compared: {other} has {width} "
                        f"values and fingerprint {other_name}, and {what} has {table.width} and "
                        f"{name}. Embed everything with one model."
                    )
            seen.append((what, name, table.width))
    return model


def read(
    opened: Opened, settings: EmbedSettings, workers: Workers, *, check_colours: bool
) -> Input:
    dataset, container = opened.dataset, opened.container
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
        hashes = hash_images(f"read {dataset.name}", container.reader, items.filter(new), workers)
        items = items.with_columns(items["content_hash"].scatter(new.arg_true(), hashes))
        with unless_read_only():
            known.remember_hashes(items)
    log.info(f"{dataset.name}: {items.height:,} images ({container.kind})")
    return Images(
        dataset, container.kind, items, _fingerprint(items), container.reader, plan(items)
    )


def hash_images(title: str, reader: Reader, rows: pl.DataFrame, workers: Workers) -> pl.Series:
    parts = workers.map(partial(_hashes, reader), rows.iter_slices(IMAGES_PER_READ))
    return pl.concat(counted(parts, title, rows.height), rechunk=True)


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


def _read_table(dataset: Dataset, table: EmbeddingTable, known: DatasetCache) -> Table:
    items = table.items()
    if (imported := known.table(table.stamp, table.width)) is None:
        batches = counted(table.batches(), f"read {dataset.name}", table.rows)
        imported = known.import_table(table.stamp, table.width, batches)
    hashes, vectors = imported
    items = items.with_columns(hashes).with_columns(pl.coalesce("content_hash", "vector_hash"))
    log.info(f"{dataset.name}: {items.height:,} embeddings")
    fingerprint = _fingerprint(items.with_columns(content_hash="vector_hash"))
    return Table(dataset, table.kind, items, fingerprint, vectors, table.metadata)


def _fingerprint(items: pl.DataFrame) -> str:
    """Names a dataset's content. A sum over its rows, so that their order does not count."""
    total = 0
    for part in items.select(_CONTENT).iter_slices(1 << 18):
        lines = part.select(pl.concat_str(pl.all().fill_null(""), separator="\0")).to_series()
        total += sum(map(xxhash.xxh3_64_intdigest, lines.cast(pl.Binary).to_list()))
    return f"{total % 2**64:016x}"

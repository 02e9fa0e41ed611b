"""Embeddings by image content, model and preprocessing, written as the work goes."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from curation.arrays import Floats, Mask
from curation.errors import CurationError
from curation.files.atomic import private_folder, replacing
from curation.files.checksummed import unless_read_only
from curation.files.hashing import fingerprint
from curation.progress import log
from curation.store.shards import (
    RECORD,
    Batch,
    hashes_of,
    is_intact,
    mark_used,
    read_records,
    write_shard,
)
from curation.store.vectors import Vectors, addresses

SECONDS_PER_SHARD = 10
"""The most work that a kill can lose."""
ROWS_PER_SHARD = 16_384

Description = dict[str, Any]


@dataclass(frozen=True)
class Embeddings:
    """What the store holds for some images, in the order asked."""

    found: Mask
    failures: np.ndarray
    vector_hashes: np.ndarray
    measures: Floats
    vectors: Vectors
    runtimes: list[Description]
    """The arithmetic behind these vectors, with its measured error."""
    reduced: Mask
    """The rows that could be embedded again more exactly."""

    def of(self, rows: Mask) -> "Embeddings":
        found, failures, hashes = self.found[rows], self.failures[rows], self.vector_hashes[rows]
        vectors, reduced = self.vectors.select(rows), self.reduced[rows]
        return Embeddings(
            found, failures, hashes, self.measures[rows], vectors, self.runtimes, reduced
        )

    @classmethod
    def missing(cls, count: int, width: int) -> "Embeddings":
        records, nowhere = np.zeros(count, RECORD), Vectors((), np.full(count, -1), width)
        failures, hashes, measures = records["failure"], records["vector_hash"], records["measures"]
        return cls(
            np.zeros(count, bool), failures, hashes, measures, nowhere, [], np.zeros(count, bool)
        )


class EmbeddingCache:
    """The vectors that one model gives under one preprocessing, a folder for each runtime."""

    def __init__(self, cache: Path, model: str, preparation: str, width: int) -> None:
        self.folder = cache / "embeddings" / model / preparation
        self.width = width

    def write(self, batches: Iterable[Batch], model: Description, runtime: Description) -> None:
        private_folder(self.folder.parents[1])
        folder = private_folder(self.folder / fingerprint(runtime))
        _write_json(self.folder.parent / "model.json", model)
        _write_json(folder / "runtime.json", runtime)
        waiting: list[Batch] = []
        saved = time.monotonic()
        try:
            for batch in batches:
                waiting.append(batch)
                full = sum(len(each.hashes) for each in waiting) >= ROWS_PER_SHARD
                if full or time.monotonic() - saved >= SECONDS_PER_SHARD:
                    ready, waiting, saved = waiting, [], time.monotonic()
                    write_shard(folder, ready)
        finally:
            if waiting:
                write_shard(folder, waiting)

    def find(
        self, hashes: pl.Series, accepts: Callable[[Description], bool] = lambda _: True
    ) -> Embeddings:
        """Look images up under the runtimes that `accepts` allows, the most exact first."""
        shards = self._shards(accepts)
        while True:
            stored = self._gather(hashes, shards)
            damaged = [part.path for part in stored.vectors.parts if not is_intact(part.path)]
            if not damaged:
                mark_used(part.path for part in stored.vectors.parts)
                return stored
            for path in damaged:
                _discard(path)
            shards = [shard for shard in shards if shard[0] not in damaged]

    def require(
        self, hashes: pl.Series, accepts: Callable[[Description], bool] = lambda _: True
    ) -> Embeddings:
        """As `find`, for images that were just stored. One that is gone must get no verdict."""
        stored = self.find(hashes, accepts)
        if lost := int((~stored.found & hashes.is_not_null().to_numpy()).sum()):
            raise CurationError(
                f"{lost:,} embeddings were removed from {self.folder} while this run was using "
                "them. Run the command again."
            )
        return stored

    def _shards(self, accepts: Callable[[Description], bool]) -> list[tuple[Path, Description]]:
        runtimes = []
        for folder in sorted(self.folder.glob("*/")):
            try:
                runtime = json.loads((folder / "runtime.json").read_bytes())
            except (OSError, ValueError):
                continue
            if fingerprint(runtime) == folder.name and accepts(runtime):
                runtimes.append((folder, runtime))
        runtimes.sort(key=lambda each: each[1].get("margin", 0))
        return [
            (path, how) for folder, how in runtimes for path in sorted(folder.glob("[!.]*.shard"))
        ]

    def _gather(self, hashes: pl.Series, shards: list[tuple[Path, Description]]) -> Embeddings:
        records, parts, runtimes = [], [], []
        for path, runtime in shards:
            if (opened := read_records(path)) is None:
                _discard(path)
                continue
            records.append(opened[0])
            parts.append(opened[1])
            runtimes.append(runtime)
        if not records:
            return Embeddings.missing(len(hashes), self.width)

        index = (
            pl.concat(map(hashes_of, records))
            .to_frame()
            .with_row_index("row")
            .unique("content_hash", keep="first")
        )
        wanted = hashes.to_frame("content_hash")
        rows = wanted.join(index, on="content_hash", how="left", maintain_order="left")["row"]
        found, row = rows.is_not_null().to_numpy(), rows.fill_null(0).to_numpy().astype(np.int64)
        starts = np.cumsum([0, *map(len, records)])
        shard = np.searchsorted(starts, row, side="right") - 1
        used = np.unique(shard[found])
        chosen = np.concatenate(records)[row]
        failures = np.where(found, chosen["failure"], 0).astype(np.int8)
        at = addresses(np.searchsorted(used, shard), row - starts[shard])
        return Embeddings(
            found,
            failures,
            chosen["vector_hash"] * found,
            chosen["measures"].copy(),
            Vectors(tuple(parts[i] for i in used), np.where(failures < 0, at, -1), self.width),
            list({fingerprint(runtimes[i]): runtimes[i] for i in used}.values()),
            found
            & (failures < 0)
            & np.array([how["precision"] != "fp32" for how in runtimes])[shard],
        )


def _discard(path: Path) -> None:
    log.warning(f"The store file {path} is damaged. Its images will be embedded again.")
    with unless_read_only():
        path.unlink(missing_ok=True)


def _write_json(path: Path, value: Description) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2), encoding="utf-8")

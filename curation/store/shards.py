"""The store's one file format.

A shard is two NumPy arrays in a row: a record for each image, then their vectors. It is
written once and named after its own checksum, so damage is always noticed.
"""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from curation.arrays import Floats, Mask
from curation.files.atomic import replacing
from curation.files.checksummed import unless_read_only
from curation.files.hashing import content_hash, file_hash
from curation.store.vectors import VectorFile

FAILURES = ("unreadable", "no_face")
"""A record's `failure` indexes these, or is -1."""
RECORD = np.dtype(
    [("content_hash", "S32"), ("vector_hash", "<u8"), ("failure", "i1"), ("measures", "<f4", 12)]
)


@dataclass(frozen=True)
class Batch:
    """Results for some images. Those that failed have zero vectors, which nothing reads."""

    hashes: list[str]
    failures: NDArray[np.int8]
    measures: Floats
    vectors: Floats


def write_shard(folder: Path, batches: list[Batch]) -> Path:
    vectors = np.concatenate([batch.vectors for batch in batches]).astype("<f4", copy=False)
    measures = np.concatenate([batch.measures for batch in batches])
    records = np.empty(len(vectors), RECORD)
    records["content_hash"] = [name for batch in batches for name in batch.hashes]
    records["vector_hash"] = [xxhash.xxh3_64_intdigest(vector.data) for vector in vectors]
    records["failure"] = np.concatenate([batch.failures for batch in batches])
    records["measures"] = np.nan
    records["measures"][:, : measures.shape[1]] = measures
    data = io.BytesIO()
    np.save(data, records)
    np.save(data, vectors)
    path = folder / f"{content_hash(data.getbuffer())}.shard"
    with replacing(path) as scratch:
        scratch.write_bytes(data.getbuffer())
    return path


def read_records(path: Path) -> tuple[NDArray[Any], VectorFile] | None:
    """A shard's records and where its vectors are, or None if it is plainly damaged."""
    try:
        with path.open("rb") as file:
            records = np.lib.format.read_array(file)
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            return (records, VectorFile(path, file.tell())) if records.dtype == RECORD else None
    except Exception:  # A damaged header can fail in any way.
        return None


def read_shard(path: Path, rows: Mask) -> Batch | None:
    """Some of a shard's rows, or None if it is damaged."""
    if not is_intact(path):
        return None
    with path.open("rb") as file:
        records, vectors = np.load(file)[rows], np.load(file)[rows]
    return Batch(hashes_of(records).to_list(), records["failure"], records["measures"], vectors)


def is_intact(path: Path) -> bool:
    try:
        return file_hash(path) == path.stem
    except FileNotFoundError:
        return False


def mark_used(paths: Iterable[Path]) -> None:
    """`curate cache prune` removes the least recently used first."""
    with unless_read_only(), suppress(FileNotFoundError):
        for path in paths:
            os.utime(path)


def hashes_of(records: NDArray[Any]) -> pl.Series:
    names = pl.Series("content_hash", np.ascontiguousarray(records["content_hash"]), pl.Binary)
    return names.cast(pl.String, strict=False)

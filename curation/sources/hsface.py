"""HSFace's LMDB: under each key, a msgpack list with the image first and the label last."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import lmdb
import msgpack
import polars as pl
from lmdb.verify import VerifyError, verify

from curation.errors import InputError
from curation.sources.listing import (
    MAX_IMAGE_BYTES,
    Listing,
    Located,
    fields,
    keep_apart,
    make_listing,
    stamps_within,
)
from curation.sources.remote import Remote
from curation.sources.tree import Tree, as_text

_locks: dict[int, threading.Lock] = {}
"""By process, since LMDB lets a process open a file only once at a time."""


@dataclass(frozen=True)
class LmdbReader:
    def read(self, rows: Located) -> list[bytes | None]:
        found: list[bytes | None] = [None] * len(rows)
        wanted = sorted(enumerate(fields(rows, "file", "record")), key=lambda row: row[1][0])
        for path, group in groupby(wanted, key=lambda row: row[1][0]):
            with _transaction(path) as records:
                for place, (_, key) in group:
                    value = records.get(key, b"")
                    sample = parse_sample(value) if len(value) <= MAX_IMAGE_BYTES else None
                    found[place] = sample[0] if sample else None
        return found


def list_lmdb(tree: Tree, files: pl.DataFrame) -> Listing:
    if isinstance(tree.disk, Remote):
        raise InputError(f"LMDB cannot be read from a URL. Copy {tree.disk.root} to a disk.")
    parts = []
    for name, stamp in files.select("path", "stamp").iter_rows():
        keys, labels = _labels(tree.disk.path(name))
        part = pl.DataFrame(
            {"identity": labels, "key": [as_text(key) for key in keys], "record": keys},
            {"identity": pl.String, "key": pl.String, "record": pl.Binary},
        )
        # LMDB sorts its keys as text, but the images lie in the order of their numbers.
        part = part.sort(pl.col("key").str.len_bytes(), "key")
        stamps = stamps_within(stamp, pl.int_range(part.height, eager=True))
        parts.append(
            part.with_columns(stamps, file=pl.lit(tree.disk.path(name)), part=pl.lit(name))
        )
    items = pl.concat(parts)
    if items["key"].n_unique() < items.height:
        items = keep_apart(items, pl.col("part"))
        items = items.with_columns(key=pl.format("{}/{}", "part", "key"))
    return make_listing("lmdb", items.drop("part"), LmdbReader())


def parse_sample(value: bytes | memoryview) -> tuple[bytes, str] | None:
    """The image and the label, or None if the value is anything else."""
    try:
        sample = msgpack.unpackb(value, raw=True, max_array_len=1 << 16)
    except (ValueError, TypeError, msgpack.UnpackException):
        return None
    match sample:
        case [bytes(image), *_, int(label)]:
            return image, str(label)
        case [bytes(image), *_, bytes(label)] if 0 < len(label) < 256:
            return image, as_text(label)
    return None


def _labels(path: str) -> tuple[list[bytes], list[str]]:
    _verify(path)
    keys: list[bytes] = []
    labels = []
    with _transaction(path) as records:
        for view, value in records.cursor():
            if (key := bytes(view)).startswith(b"__"):
                continue
            if (sample := parse_sample(value)) is None:
                raise InputError(
                    f"Value {len(keys)} of {path} is not a msgpack list of an image and a label, "
                    "as HSFace's are. Fetch it again, or convert it to folders."
                )
            keys.append(key)
            labels.append(sample[1])
    return keys, labels


def _verify(path: str) -> None:
    """LMDB trusts the file that it maps into memory, so a damaged one would kill the process."""
    try:
        problems = verify(path, subdir=False)
    except VerifyError as error:
        problems = [str(error)]
    if problems:
        raise InputError(f"{path} is cut off or damaged ({problems[0]}). Fetch it again.")


@contextmanager
def _transaction(path: str) -> Iterator[Any]:
    try:
        with (
            _locks.setdefault(os.getpid(), threading.Lock()),
            lmdb.open(path, subdir=False, readonly=True, lock=False, create=False) as store,
        ):
            # It may have been cut since it was verified.
            if Path(path).stat().st_size < (store.info()["last_pgno"] + 1) * store.stat()["psize"]:
                raise lmdb.Error("it is cut off")
            with store.begin(buffers=True) as records:
                yield records
    except lmdb.Error as error:
        raise InputError(f"Cannot read {path} as LMDB: {error}. Fetch it again.") from error

"""Tables that a later run may reuse: content hashes, and the results of costly searches.

Each is a Parquet file followed by its checksum. A damaged one reads as absent.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from curation.files.atomic import private_folder, replacing
from curation.files.hashing import content_hash, fingerprint

_CHECKSUM = 32


def load(path: Path) -> pl.DataFrame | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    body = data[:-_CHECKSUM]
    return pl.read_parquet(body) if content_hash(body).encode() == data[-_CHECKSUM:] else None


def save(path: Path, table: pl.DataFrame) -> None:
    data = io.BytesIO()
    table.write_parquet(data, compression="lz4", statistics=False)
    data.write(content_hash(data.getbuffer()).encode())
    private_folder(path.parent)
    with replacing(path) as scratch:
        scratch.write_bytes(data.getbuffer())


class Memo:
    """Results that depend only on their key, so that a new budget or threshold is cheap."""

    KEPT = 64

    def __init__(self, cache: Path) -> None:
        self.folder = cache / "results"

    def get(self, key: object) -> pl.DataFrame | None:
        path = self._path(key)
        if (table := load(path)) is not None:
            path.touch()
        return table

    def put(self, key: object, table: pl.DataFrame) -> None:
        save(self._path(key), table)
        with suppress(FileNotFoundError):  # Another run is pruning too.
            by_use = sorted(self.folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
            for path in by_use[: -self.KEPT]:
                path.unlink()

    def cached(self, key: object, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        if (table := self.get(key)) is None:
            self.put(key, table := compute())
        return table

    def _path(self, key: object) -> Path:
        return self.folder / f"{fingerprint(key)}.table"

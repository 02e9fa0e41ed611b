"""Tables that a later run may reuse: content hashes, and the results of costly searches."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from curation.files.checksummed import read_checksummed, unless_read_only, write_checksummed
from curation.files.hashing import code_version, fingerprint


def load(path: Path) -> pl.DataFrame | None:
    body = read_checksummed(path)
    return None if body is None else pl.read_parquet(body)


def save(path: Path, table: pl.DataFrame) -> None:
    data = io.BytesIO()
    table.write_parquet(data, compression="lz4", statistics=False)
    write_checksummed(path, data.getbuffer())


class Memo:
    """Results that depend only on their key and our code, so that a new threshold is cheap."""

    KEPT = 64

    def __init__(self, cache: Path) -> None:
        self.folder = cache / "results"

    def get(self, key: object) -> pl.DataFrame | None:
        path = self._path(key)
        if (table := load(path)) is not None:
            with unless_read_only(), suppress(FileNotFoundError):
                os.utime(path)
        return table

    def put(self, key: object, table: pl.DataFrame) -> None:
        with unless_read_only():
            save(self._path(key), table)
            self.prune(self.KEPT)

    def prune(self, kept: int) -> None:
        """Remove all but the most recently used."""
        with suppress(FileNotFoundError):  # Another run is pruning too.
            files = self.folder.glob("[!.]*.table")
            for path in sorted(files, key=lambda path: -path.stat().st_mtime)[kept:]:
                path.unlink()

    def cached(self, key: object, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        if (table := self.get(key)) is None:
            self.put(key, table := compute())
        return table

    def _path(self, key: object) -> Path:
        return self.folder / f"{fingerprint(code_version(), key)}.table"

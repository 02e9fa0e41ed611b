"""What is remembered of each dataset's location, so that an unchanged one is not read again."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from curation.arrays import Floats
from curation.files.atomic import private_folder, replacing
from curation.files.hashing import content_hash, fingerprint
from curation.store import memo
from curation.store.shards import is_intact, mark_used
from curation.store.vectors import VectorFile, Vectors, addresses

_BYTES_PER_FILE = 32 << 20


@dataclass(frozen=True)
class DatasetCache:
    """The store's folder for the dataset at `location`."""

    cache: Path
    location: str

    @classmethod
    def all(cls, cache: Path) -> list["DatasetCache"]:
        files = cache.glob("datasets/*/location.txt")
        locations = sorted(file.read_text("utf-8", "replace") for file in files)
        return [cls(cache, location) for location in locations]

    @property
    def folder(self) -> Path:
        return self.cache / "datasets" / fingerprint(self.location)

    def hashes(self) -> pl.DataFrame:
        """The `key`, `stamp` and `content_hash` of the images seen there."""
        schema = {"key": pl.String, "stamp": pl.UInt64, "content_hash": pl.String}
        seen = memo.load(self.folder / "hashes.table")
        return pl.DataFrame(schema=schema) if seen is None else seen

    def remember_hashes(self, items: pl.DataFrame) -> None:
        """Images that have gone stay, without a key, so that `curate cache` can remove them."""
        seen = items.select("key", "stamp", "content_hash").drop_nulls()
        gone = self.hashes().select("content_hash").join(seen, on="content_hash", how="anti")
        memo.save(self._created() / "hashes.table", pl.concat([seen, gone], how="diagonal"))

    def count(self) -> int:
        tables = map(memo.load, self.folder.glob("table-*/files.table"))
        imported = sum(int(files["rows"].sum()) for files in tables if files is not None)
        return imported + self.hashes().height

    def table(self, stamp: str, width: int) -> tuple[pl.DataFrame, Vectors] | None:
        """An embedding table's hashes and vectors, if it was imported as it is now."""
        folder = self.folder / f"table-{stamp}"
        files, hashes = memo.load(folder / "files.table"), memo.load(folder / "hashes.table")
        if files is None or hashes is None:
            return None
        paths = [folder / name for name in files["name"]]
        if not all(map(is_intact, paths)):
            return None
        mark_used(paths)
        return hashes, _vectors(paths, files["rows"].to_list(), width)

    def import_table(
        self, stamp: str, width: int, batches: Iterable[Floats]
    ) -> tuple[pl.DataFrame, Vectors]:
        """Copy a table's vectors into plain files, since Parquet cannot be read row by row."""
        folder = private_folder(self._created() / f"table-{stamp}")
        for outdated in set(self.folder.glob("table-*")) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        paths, rows, names = [], [], []
        for block in _regrouped(batches):
            paths.append(folder / f"{content_hash(block.data)}.vectors")
            with replacing(paths[-1]) as scratch:
                scratch.write_bytes(block.data)
            rows.append(len(block))
            names.append(pl.Series([content_hash(vector.data) for vector in block]))
        hashes = pl.concat(names, rechunk=True).to_frame("vector_hash")
        memo.save(folder / "hashes.table", hashes)
        files = pl.DataFrame({"name": [path.name for path in paths], "rows": rows})
        memo.save(folder / "files.table", files)
        return hashes, _vectors(paths, rows, width)

    def _created(self) -> Path:
        private_folder(self.folder.parent)
        with replacing(private_folder(self.folder) / "location.txt") as scratch:
            scratch.write_text(self.location, encoding="utf-8", errors="backslashreplace")
        return self.folder


def _vectors(paths: list[Path], rows: list[int], width: int) -> Vectors:
    at = np.concatenate([addresses(part, np.arange(count)) for part, count in enumerate(rows)])
    return Vectors(tuple(VectorFile(path, 0) for path in paths), at, width)


def _regrouped(batches: Iterable[Floats]) -> Iterable[Floats]:
    waiting: list[Floats] = []
    for batch in batches:
        waiting.append(batch)
        if sum(each.nbytes for each in waiting) >= _BYTES_PER_FILE:
            yield np.concatenate(waiting)
            waiting = []
    if waiting:
        yield np.concatenate(waiting)

"""Where each image of a dataset and its embedding lie, kept so that they are found at once.

Listing a million files and looking their embeddings up takes many seconds. A run has just done it.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import QUALITY_COLUMNS
from curation.files.checksummed import read_checksummed, unless_read_only, write_checksummed
from curation.files.hashing import code_version, fingerprint
from curation.sources import Reader
from curation.sources.packs import RecordReader
from curation.sources.storage import Disk
from curation.sources.tree import Tree
from curation.store import memo
from curation.store.dataset_cache import DatasetCache
from curation.store.vectors import VectorFile, Vectors


@dataclass(frozen=True)
class DatasetIndex:
    items: pl.DataFrame
    """The listing, with `content_hash` and any quality measures."""
    vectors: Vectors
    reader: Reader | None
    """None for an embedding table, and for a container that has to be opened to be read."""

    @classmethod
    def of(cls, dataset: LoadedDataset) -> Self:
        items, stored = dataset.items, dataset.embeddings
        if not dataset.originals:
            return cls(items, stored.vectors, None)
        measures = pl.DataFrame(
            stored.measures[:, : len(QUALITY_COLUMNS)], QUALITY_COLUMNS, orient="row"
        )
        return cls(items.hstack(measures), stored.vectors, dataset.originals.reader)

    def save(self, known: DatasetCache, version: object) -> None:
        """Replace the dataset's index. `version` names its content and its embeddings."""
        tree = self.reader.tree if isinstance(self.reader, RecordReader) else self.reader
        local = isinstance(tree, Tree) and type(tree.disk) is Disk
        name = fingerprint(code_version(), version)
        facts = {
            "root": tree.disk.root if isinstance(tree, Tree) and local else None,
            "records": tree is not self.reader,
            "parts": [(str(part.path), part.offset) for part in self.vectors.parts],
            "width": self.vectors.width,
        }
        with unless_read_only():
            for outdated in known.folder.glob("index-*"):
                outdated.unlink(missing_ok=True)
            items = self.items.with_columns(vector_address=self.vectors.at)
            memo.save(known.folder / f"index-{name}.table", items)
            write_checksummed(known.folder / f"index-{name}.json", json.dumps(facts).encode())

    @classmethod
    def load(cls, known: DatasetCache, version: object) -> Self | None:
        path = known.folder / f"index-{fingerprint(code_version(), version)}"
        body, items = read_checksummed(Path(f"{path}.json")), memo.load(Path(f"{path}.table"))
        if body is None or items is None:
            return None
        facts = json.loads(body)
        parts = tuple(VectorFile(Path(file), offset) for file, offset in facts["parts"])
        if not all(part.path.exists() for part in parts):
            return None
        tree = Tree(Disk(facts["root"])) if facts["root"] else None
        return cls(
            items.drop("vector_address"),
            Vectors(parts, items["vector_address"].to_numpy(), facts["width"]),
            RecordReader(tree) if tree and facts["records"] else tree,
        )

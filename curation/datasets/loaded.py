"""One source or reference, as every command sees it."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from curation.config.settings import Dataset
from curation.images.originals import Originals
from curation.store.embedding_cache import Embeddings


@dataclass(frozen=True)
class LoadedDataset:
    """It has either `originals` or a `table`."""

    declared: Dataset
    kind: str
    items: pl.DataFrame
    """Its listing, with `content_hash` (null where a file could not be read)."""
    fingerprint: str
    originals: Originals | None = None
    table: dict[str, Any] | None = None
    """An embedding table's metadata."""
    embeddings: Embeddings = field(default_factory=lambda: Embeddings.missing(0, 0))
    """A row for each item. Images have none until they are embedded."""
    newly_embedded: int = 0
    close_calls: int = 0
    """How many images this run embedded again in float32."""

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def margin(self) -> float:
        """How far reduced precision may have moved a similarity."""
        return max((runtime.get("margin") or 0 for runtime in self.embeddings.runtimes), default=0)

    @property
    def failures(self) -> tuple[int, int]:
        """How many images have no embedding, and of how many. A table says what it left out."""
        left_out, failed = (self.table or {}).get("failed", 0), self.embeddings.failures >= 0
        return int(failed.sum()) + left_out, len(failed) + left_out

    def contents(self) -> pl.DataFrame:
        """A hash of each image or vector."""
        return self.items.select(hash="content_hash" if self.originals else "vector_hash")

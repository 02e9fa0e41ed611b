"""One source or reference, as every command sees it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from curation.arrays import Mask
from curation.config.settings import Dataset
from curation.images.originals import Originals
from curation.store.embedding_cache import Embeddings

PASSED_OVER = "passed_over"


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

    @property
    def passed_over(self) -> Mask:
        """The items that the run does not look at, and so does not embed."""
        if PASSED_OVER in self.items.columns:
            return self.items[PASSED_OVER].to_numpy()
        return np.zeros(self.items.height, bool)

    @property
    def wanted_hashes(self) -> pl.Series:
        """Each item's `content_hash`, or null if it needs no embedding."""
        return self.items["content_hash"].clone().scatter(np.flatnonzero(self.passed_over), None)

    def passing_over(self, items: Mask) -> Self:
        stored = self.embeddings
        if self.originals is None:
            vectors = replace(stored.vectors, at=np.where(items, -1, stored.vectors.at))
            failures, hashes = np.where(items, 0, stored.failures), stored.vector_hashes * ~items
            stored = replace(stored, vectors=vectors, failures=failures, vector_hashes=hashes)
        return replace(
            self, items=self.items.with_columns(pl.Series(PASSED_OVER, items)), embeddings=stored
        )

    def contents(self) -> pl.DataFrame:
        """A hash of each image or vector."""
        return self.items.select(hash="content_hash" if self.originals else "vector_hash")
